"""The linear core, read on dependences: a tangent is an array of nodes of a `Dependence`.

First a tape is cut down to its skeleton, which has only what the pattern may rely on. So two runs
with equal skeletons have one pattern, whatever their numbers.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..containers import leaves_of
from ..core import JVPTrace
from ..numpy import linear_core as core
from ..numpy import solves
from ..numpy.devices import download, upload
from ..numpy.indexing import coordinates, is_basic
from ..numpy.linear_maps import LINKS, TRAILING_AXES, Linearity
from ..numpy.numpy_wrapper import Array, Shape, dtype_of, shape_of
from ..tracer import Primitive, peek
from .dependence import Dependence
from .tape import Recording, Step, Tape, pick

_MOVERS = {core.reshape, core.transpose, core.broadcast_to, core.roll, core.getitem}
_MOVERS |= {core.concatenate, core.stack, core.copy, core.scatter}
_PRODUCTS = {core.multiply, core.scale, core.matmul, core.where}  # a zero in these cuts a link
_WITHOUT_INDICES = {core.matmul, core.concatenate, core.stack}


class StructureTape(Tape):
    """Notes which coefficients are constants of ``f``. A zero in a partial is only an accident."""

    def __init__(self) -> None:
        super().__init__()
        self.constants: Sequence[Any] = ()  # of the step whose rule is running
        self.structural: set[int] = set()  # the numbers of the steps that have one of those

    def apply(self, linearity: Linearity, argnums: list[int], args: Any, kwargs: Any) -> Any:
        result = super().apply(linearity, argnums, args, kwargs)
        if linearity.op in _PRODUCTS and any(x is y for x in args for y in self.constants):
            self.structural.add(result._node.number)
        return result


class StructureTrace(JVPTrace):
    def __init__(self, tape: StructureTape) -> None:
        super().__init__()
        self._tape = tape
        # What is computed from a mask such as x > 0 is no constant either. We know it by its size.
        self._masks: set[int] = set()

    def process(self, op: Primitive, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        arrays = [x for x in args if type(x) is np.ndarray and x.ndim]
        self._tape.constants = [x for x in arrays if x.size not in self._masks]
        ans = super().process(op, args, kwargs)
        self._tape.constants = ()
        if type(ans) is np.ndarray:
            self._masks.add(ans.size)
        return ans


class Bone(NamedTuple):
    """A step without its numbers. A tangent among ``args`` is the position of an earlier bone."""

    op: Primitive | None  # None if all of the result may depend on all of the tangents
    argnums: list[int]
    args: list[Any]
    kwargs: dict[str, Any]
    shape: Shape


class Skeleton:
    def __init__(self, recording: Recording, structural: set[int]) -> None:
        steps = [*recording.inputs, *recording.steps]
        self._positions: dict[Any, int] = {step: i for i, step in enumerate(steps)}
        self.inputs = [step.example.shape for step in recording.inputs]
        self.bones = [self._bone(step, step.number in structural) for step in recording.steps]
        self.outputs = [self._positions.get(step) for step in recording.outputs]
        self._positions = {}

    def _bone(self, step: Step, is_structural: bool) -> Bone:
        linearity, args = step.op.rules.get(Linearity), list(map(peek, step.args))
        is_known = linearity is not None and step.op is not pick
        for i, x in enumerate(args):
            if i in step.argnums:
                args[i] = self._positions[x]
            elif not is_known or (TRAILING_AXES in step.op.rules and LINKS not in step.op.rules):
                args[i] = None
            elif is_structural and shape_of(x):
                args[i] = x != 0
            elif linearity.elementwise or step.op in _WITHOUT_INDICES or _is_float(x):
                args[i] = _Ignored(shape_of(x))
        shape = shape_of(step.example) if len(leaves_of(step.example)) == 1 else ()
        return Bone(
            step.op if is_known else None,
            step.argnums,
            args,
            step.kwargs if is_known else {},
            shape,
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Skeleton) and _equal(
            list(vars(self).values()), list(vars(other).values())
        )

    def entries(
        self, output_shapes: Sequence[Shape], columns: Any, rows: Any
    ) -> tuple[Array, Array]:
        """The row and the column of each entry, given in what order the leaves are laid out."""
        graph = Dependence(sum(map(math.prod, self.inputs)))
        values: dict[int | None, Array] = {}
        for i in columns:
            start = 1 + sum(x.size for x in values.values())
            values[i] = start + np.arange(math.prod(self.inputs[i])).reshape(self.inputs[i])
        last = {bone.args[i]: bone for bone in self.bones for i in bone.argnums}
        for position, bone in enumerate(self.bones, len(self.inputs)):
            args = [values[x] if i in bone.argnums else x for i, x in enumerate(bone.args)]
            for earlier in {bone.args[i] for i in bone.argnums} - set(self.outputs):
                if last[earlier] is bone:
                    del values[earlier]
            nodes = np.asarray(_nodes(graph, bone, args))
            values[position] = (
                nodes if nodes.shape == bone.shape else np.broadcast_to(nodes, bone.shape)
            )
        flat = [
            np.broadcast_to(values.get(self.outputs[i], 0), output_shapes[i]).ravel() for i in rows
        ]
        return graph.entries(np.concatenate([np.zeros(0, np.int64), *flat]))


class _Ignored(NamedTuple):
    """A coefficient whose numbers do not matter."""

    shape: Shape


def _is_float(x: Any) -> bool:
    return isinstance(x, float | complex | np.generic | np.ndarray) and dtype_of(x).kind in "fc"


def _equal(a: Any, b: Any) -> bool:
    if type(a) is not type(b):
        return False
    if isinstance(a, list | tuple):
        return len(a) == len(b) and all(map(_equal, a, b))
    if isinstance(a, np.ndarray):
        return a.dtype == b.dtype and np.array_equal(a, b)
    return a is b or bool(a == b)


def _nodes(graph: Dependence, bone: Bone, args: list[Any]) -> Array:
    """What the result of a step depends on, in an array that broadcasts to its shape."""
    op, tangents = bone.op, [args[i] for i in bone.argnums]
    x = tangents[0]
    if op is None:
        return graph.along(np.concatenate([np.ravel(x) for x in tangents]), [0])[0]
    if op.rules[Linearity].elementwise:
        return _elementwise(graph, bone, args)
    if op in _MOVERS:
        args = [np.broadcast_to(0, x.shape) if type(x) is _Ignored else x for x in args]
        if bone.kwargs.get("accumulate"):
            return _added_at(graph, *args, in_place=bone.kwargs.get("in_place", False))
        return op(*args, **bone.kwargs)
    if op in (core.cast, upload, download):
        return x.copy()
    if op is core.reduce_sum:
        return graph.along(x, args[1]).reshape(bone.shape)
    if op is core.cumsum:
        return _running(graph, x, args[1])
    if op is core.matmul:
        return _matmul(graph, bone, *args)
    if op in (solves.solve, solves.solve_triangular):
        return graph.along(x, [-2])
    axes = op.rules[TRAILING_AXES]
    if LINKS not in op.rules:
        return graph.along(x, range(-axes, 0))
    flat = x.reshape(*x.shape[:-axes], math.prod(x.shape[-axes:]))
    outs, ins = op.rules[LINKS](*args, **bone.kwargs)
    return graph.linked(flat, outs, ins, math.prod(bone.shape[-axes:])).reshape(bone.shape)


def _elementwise(graph: Dependence, bone: Bone, args: list[Any]) -> Array:
    tangents = [args[i] for i in bone.argnums]
    masks = [x for i, x in enumerate(args) if i not in bone.argnums and type(x) is not _Ignored]
    if bone.op is core.where and type(args[0]) is not _Ignored:
        return np.where(args[0], *[args[i] if i in bone.argnums else 0 for i in (1, 2)])
    if masks and bone.op is not core.where:
        return np.where(masks[0], tangents[0], 0)
    return tangents[0] if len(tangents) == 1 else graph.either(*tangents)


def _added_at(graph: Dependence, base: Array, value: Array, *index: Any, in_place: bool) -> Array:
    if is_basic(index):
        return core.scatter(base, graph.either(base[index], value), *index, in_place=in_place)
    along_axes, shape = coordinates(index, base.shape)
    flat = np.ravel_multi_index(along_axes, base.shape, "wrap") if base.ndim else 0
    places, targets = np.unique(np.broadcast_to(flat, shape), return_inverse=True)
    added = graph.gathered(targets.ravel(), np.broadcast_to(value, shape).ravel(), len(places))
    index = np.unravel_index(places, base.shape) if base.ndim else (len(places) > 0,)
    return core.scatter(base, graph.either(base[index], added), *index, in_place=in_place)


def _running(graph: Dependence, x: Array, axis: int) -> Array:
    """Each round doubles how far back an entry reaches."""
    x, reach = np.moveaxis(x, axis, 0).copy(), 1
    while reach < len(x):
        x[reach:], reach = graph.either(x[reach:], x[:-reach]), 2 * reach
    return np.moveaxis(x, 0, axis)


def _matmul(graph: Dependence, bone: Bone, a: Any, b: Any) -> Array:
    on_left = bone.argnums == [0]
    x, other = (a, b) if on_left else (b, a)
    summed = -1 if on_left or x.ndim == 1 else -2
    if type(other) is _Ignored or other.ndim > 2 or other.all():
        found = graph.along(x, [summed])
        if x.ndim == 1:
            return found[0]
        return found.squeeze(summed) if len(other.shape) == 1 else found
    matrix = np.atleast_2d(other.T if on_left else other)
    outs, ins = np.nonzero(matrix)
    found = graph.linked(np.moveaxis(x, summed, -1), outs, ins, len(matrix))
    return np.moveaxis(found, -1, summed).reshape(bone.shape)
