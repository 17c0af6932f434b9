"""The derivative at one point, recorded so that it can be applied and transposed many times."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..containers import unflatten
from ..core import ZERO
from ..linear.tape import Recording, Tape
from ..linear.transpose import transposed
from ..numpy.arrays import Array
from ..singular.wary import WaryTrace
from .boundary import Call, Results, Tree, output_and_aux, zero_tangent
from .flattening import Layout
from .forward import push_forward


class Recorded:
    """A run of ``f``. Its linear map goes between the leaves of ``input`` and ``output`` that vary."""

    def __init__(self, input: Tree, output: Tree, recording: Recording, aux: Any) -> None:
        self.input, self.output, self.recording, self.aux = input, output, recording, aux

    def value(self) -> Any:
        results = Results()
        leaves = [results.give(x, fresh=False) for x in self.output.all_leaves]
        return unflatten(self.output.structure, leaves)

    def push(self, tangents: Sequence[Array]) -> Any:
        found = dict(zip(self.output.varying, self.recording(tangents)))
        results = Results(*tangents)
        leaves = [
            results.give(zero_tangent(x) if found.get(i) is None else found[i], x)
            for i, x in enumerate(self.output.all_leaves)
        ]
        return unflatten(self.output.structure, leaves)

    def pull(self, cotangents: Sequence[Array], once: bool = False) -> Any:
        results = Results(*cotangents)
        return self.input.rebuild(
            results.give(zero_tangent(x) if ct is None else ct, x)
            for x, ct in zip(self.input.leaves, transposed(self.recording, cotangents, once))
        )


def record(
    call: Call, has_aux: bool = False, tape: Tape | None = None, trace: WaryTrace | None = None
) -> Recorded:
    """Run ``f`` once, with a tape for a tangent."""
    with tape or Tape() as tape:
        seeds = [tape.input(space.shape, space._example) for space in call.array_spaces()]
        values, gs, structure = push_forward(call, seeds, trace)
        output, aux = output_and_aux(values, structure, has_aux)
        steps = [None if gs[i] is ZERO else tape.step_of(gs[i]) for i in output.varying]
    return Recorded(call, output, Recording([seed._step for seed in seeds], steps), aux)


class LinearMap:
    """A derivative ``J``: ``J(v)`` is a Jacobian-vector product, and ``J.T(u)`` the transposed one."""

    def __init__(self, recorded: Recorded, is_transposed: bool = False) -> None:
        self._recorded, self._is_transposed = recorded, is_transposed

    def __call__(self, vector: Any) -> Any:
        recorded = self._recorded
        if self._is_transposed:
            return recorded.pull(recorded.output.accept(vector, "The cotangent"))
        return recorded.push(recorded.input.accept(vector, "The tangent"))

    @property
    def T(self) -> LinearMap:
        return LinearMap(self._recorded, not self._is_transposed)

    def as_operator(self) -> Any:
        """A SciPy LinearOperator on vectors laid out as by `flatten`. ``rmatvec`` is the adjoint."""
        from scipy.sparse.linalg import LinearOperator

        recorded = self._recorded
        columns, rows = Layout(recorded.input), Layout(recorded.output)

        def forward(v: Array) -> Array:
            return rows.join(recorded.recording(columns.split(v)))

        def backward(u: Array) -> Array:
            return columns.join(transposed(recorded.recording, rows.split(u)))

        def matvec(v: Array) -> Array:
            v = np.ravel(np.asarray(v))
            if np.iscomplexobj(v) and columns.dtype.kind != "c":
                return forward(v.real) + 1j * forward(v.imag)
            return forward(v)

        def rmatvec(u: Array) -> Array:
            u = np.conj(np.ravel(np.asarray(u)))
            if columns.dtype.kind != "c" and (np.iscomplexobj(u) or rows.dtype.kind == "c"):
                return backward(u) + 1j * backward(1j * u)  # each gives only a real part
            return np.conj(backward(u))

        dtype = np.result_type(rows.dtype, columns.dtype)
        operator = LinearOperator((rows.size, columns.size), matvec, rmatvec, dtype=dtype)
        return operator.T if self._is_transposed else operator
