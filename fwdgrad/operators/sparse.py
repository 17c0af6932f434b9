"""Sparse Jacobians and Hessians: find the pattern, colour it, and push one tangent per colour."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..errors import DifferentiationError
from ..linear import colouring, sparsity
from ..linear.batch import Batch
from ..linear.colouring import Group
from ..linear.outline import StructureTape, TapeOutline
from ..linear.probe import Probe
from ..linear.transpose import ReverseOnly, can_transpose, transposed
from ..memory import refusing_if_short
from ..mutable.handles import ArrayHandle
from ..numpy import linear_core as core
from ..numpy.arrays import Array
from ..numpy.dependence import WITHOUT_THE_MATRIX
from ..rewriting import calls
from ..rule_types import Arguments, Keywords, Value
from ..singular.wary import WaryTrace
from ..tracer import Box, Primitive, active_traces, is_differentiated, true_value
from .boundary import Argnum, Call, Derived
from .chunks import Linear, apply_to_batch
from .flattening import Layout
from .jacobians import real_spaces
from .linear_map import record
from .reverse import grad

_BATCH_ELEMENTS = 1 << 23  # in the widest array of a batch of colours
_KEPT = 4  # patterns, for a function that takes turns between a few branches


def sparse_jacobian(f: Callable[..., Any], argnum: Argnum = 0) -> Callable[..., Any]:
    """The Jacobian as a ``scipy.sparse.csr_array`` of shape ``(f(x).size, x.size)``.

    Keep the returned function: later calls reuse the pattern and its colouring while they hold.

    >>> sparse_jacobian(lambda x: x[1:] * x[:-1])(np.array([2.0, 3.0, 4.0])).toarray()
    array([[3., 2., 0.],
           [0., 4., 3.]])
    """
    return Derived(functools.partial(_sparse_jacobian, known=_Patterns()), f, argnum)


def sparse_hessian(f: Callable[..., Any], argnum: Argnum = 0) -> Callable[..., Any]:
    """The Hessian of a scalar ``f`` as a ``csr_array`` of shape ``(x.size, x.size)``.

    >>> sparse_hessian(lambda x: np.sum(x**3))(np.array([1.0, 2.0])).toarray()
    array([[ 6.,  0.],
           [ 0., 12.]])
    """
    return Derived(functools.partial(_sparse_hessian, known=_Patterns()), f, argnum)


def jacobian_sparsity(f: Callable[..., Any], argnum: Argnum = 0) -> Callable[..., Any]:
    """Where the Jacobian can be other than zero, as a boolean ``csr_array``.

    >>> jacobian_sparsity(lambda x: x[1:] * x[:-1])(np.zeros(3)).toarray()
    array([[ True,  True, False],
           [False,  True,  True]])
    """
    return Derived(functools.partial(_jacobian_sparsity, known=_Patterns()), f, argnum)


class _StructureTrace(WaryTrace):
    def __init__(self, tape: StructureTape) -> None:
        super().__init__()
        self._tape = tape
        self._masks: set[tuple[int, int]] = set()  # ndim and size of each plain result, as x > 0 is

    def process(self, op: Primitive, args: Arguments, kwargs: Keywords) -> Value:
        arrays = [x for x in args if type(x) is np.ndarray and x.ndim]
        self._tape.constants = [x for x in arrays if not self._may_come_from_mask(x)]
        ans = super().process(op, args, kwargs)
        self._tape.constants = ()
        if type(ans) is np.ndarray:
            self._masks.add((ans.ndim, ans.size))
        return ans

    def _may_come_from_mask(self, x: Array) -> bool:
        """We do not see what is computed from a mask, as ``(x > 0) * 2.0`` is. So an array counts as a
        constant only if it has more axes than every mask so far, and another size.
        """
        return any(x.dtype == bool or x.ndim <= ndim or x.size == n for ndim, n in self._masks)


class _Pattern:
    @refusing_if_short("This sparsity pattern", WITHOUT_THE_MATRIX)
    def __init__(self, key: tuple[Any, ...], shape: tuple[int, int]) -> None:
        """``key`` has the arguments of `sparsity.entries`, which are all that it depends on."""
        from scipy.sparse import csr_array

        self.key, self.shape = key, shape
        rows, columns = sparsity.entries(*key)
        small = np.int32 if max(*self.shape, len(rows)) < 2**31 else np.int64
        places = rows.astype(small), columns.astype(small)
        self._matrix = csr_array((np.ones(len(rows), bool), places), self.shape)
        self._groups: dict[Any, Any] = {}

    def with_data(self, data: Array | None, is_recorded: bool) -> Any:
        own = self._matrix
        data, places = (
            own.data.copy() if data is None else data,
            (own.indices.copy(), own.indptr.copy()),
        )
        if is_recorded:  # as a traced matrix, of which jit makes a real one at the end
            return calls.call(type(own), (ArrayHandle(data), *places), self.shape)
        return type(own)((data, *places), self.shape)

    @refusing_if_short("To colour this sparsity pattern", WITHOUT_THE_MATRIX)
    def grouped(self, how: Callable[..., Any]) -> Any:
        if how not in self._groups:
            rows = np.repeat(np.arange(self.shape[0]), np.diff(self._matrix.indptr))
            self._groups[how] = how(rows, self._matrix.indices, self.shape)
        return self._groups[how]

    @property
    def count(self) -> int:
        return self._matrix.nnz


class _Patterns(list[_Pattern]):
    """The last few patterns of one function. They are left behind when it is pickled."""

    def __reduce__(self) -> Any:
        return _Patterns, ()


class _Run:
    """One recorded run of ``f``, and its pattern."""

    def __init__(self, call: Call, known: _Patterns) -> None:
        if any(space._example.__class__ is not np.ndarray for space in real_spaces(call)):
            raise DifferentiationError(
                "Sparse Jacobians are SciPy's arrays, which live on the host. Pass NumPy arrays, or "
                "use jacfwd or linearize on the GPU."
            )
        _outermost(*call.leaves)
        self._is_recorded = not all(trace.differentiates for trace in active_traces.get())
        if self._is_recorded and self._has_one_pattern(call, known):
            self.recorded = record(call)  # in which jit may stage the loops
        else:
            self._find_pattern(call, known)

    def _has_one_pattern(self, call: Call, known: _Patterns) -> bool:
        """Whether the pattern that it finds holds for all inputs."""
        with Probe() as probe:
            trial = copy.copy(call)
            trial.leaves = [probe.box(true_value(x)) for x in call.leaves]
            self._find_pattern(trial, known)
        return not probe.was_asked

    def _find_pattern(self, call: Call, known: _Patterns) -> None:
        tape = StructureTape()
        self.recorded = record(call, tape=tape, trace=_StructureTrace(tape))
        recording = self.recorded.recording
        _outermost(
            *self.recorded.output.leaves, *[x for step in recording.steps for x in step.args]
        )
        self.inputs, self.outputs = Layout(call), Layout(self.recorded.output)
        outline = TapeOutline(recording, tape.structural)
        key = (
            outline,
            [x.shape for x in self.outputs.spaces],
            self.inputs.order,
            self.outputs.order,
        )
        found = next((pattern for pattern in known.copy() if pattern.key == key), None)
        self.pattern = found or _Pattern(key, (self.outputs.size, self.inputs.size))
        known[:] = [self.pattern, *[x for x in known if x is not self.pattern]][:_KEPT]
        sizes = [getattr(step.example, "size", 1) for step in recording.steps]
        self._width = max(1, self.inputs.size, self.outputs.size, *sizes)

    def matrix(self, columns: Group | None, rows: Group | None) -> Any:
        recording, found = self.recorded.recording, list[tuple[Array, Array]]()
        if columns is not None:
            found += self._read(columns, recording, self.inputs, self.outputs)
        if rows is not None:
            pull = functools.partial(transposed, recording)
            found += self._read(rows, pull, self.outputs, self.inputs)
        data = np.zeros(self.pattern.count, self.outputs.dtype)
        for entries, values in found:
            data = core.scatter(data, core.to_dtype(values, data.dtype), entries, in_place=True)
        return self.result(data)

    def result(self, data: Array | None = None) -> Any:
        return self.pattern.with_data(data, self._is_recorded)

    def _read(
        self, group: Group, linear: Linear, source: Layout, target: Layout
    ) -> Iterator[tuple[Array, Array]]:
        """Some of the entries of the matrix, and their values."""
        total, size = group.colours.max(initial=-1) + 1, max(1, _BATCH_ELEMENTS // self._width)
        entries = np.arange(self.pattern.count)[group.entries]
        for start in range(0, total, size):
            colours = np.arange(start, min(start + size, total))
            vectors = group.colours == colours[:, None]
            seeds = [
                vectors[:, source.slices[i]].astype(space.dtype).reshape(len(colours), *space.shape)
                for i, space in enumerate(source.spaces)
            ]
            products = apply_to_batch(linear, seeds, Batch(len(colours)))
            for i, found in enumerate(products):
                part = target.slices[i]
                now: Array | slice = slice(None)
                if total > size or len(products) > 1:
                    is_here = (group.places >= part.start) & (group.places < part.stop)
                    now = np.flatnonzero(is_here & (group.products // size == start // size))
                if found is not None:
                    index = group.products[now] - start, group.places[now] - part.start
                    yield entries[now], core.getitem(found.reshape(len(colours), -1), *index)


def _outermost(*values: Any) -> None:
    if any(isinstance(x, Box) and is_differentiated(x) for x in values):
        raise DifferentiationError(
            "A sparse operator has to be the outermost one, but for jit. Use jacfwd, hessian or "
            "linearize inside another operator."
        )


def _jacobian_sparsity(call: Call, known: _Patterns) -> Any:
    return _Run(call, known).result()


def _sparse_jacobian(call: Call, known: _Patterns) -> Any:
    run = _Run(call, known)
    if run.outputs.dtype.kind == "c" or not can_transpose(run.recorded.recording):
        return run.matrix(run.pattern.grouped(colouring.by_columns), None)
    try:
        return run.matrix(*run.pattern.grouped(colouring.by_both))
    except ReverseOnly:
        return run.matrix(None, run.pattern.grouped(colouring.by_rows))


def _sparse_hessian(call: Call, known: _Patterns) -> Any:
    run = _Run(call.of(grad), known)
    return run.matrix(run.pattern.grouped(colouring.by_symmetry), None)
