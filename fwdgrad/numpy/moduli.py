"""Keeps the curvature of ``abs(x)**2`` and ``norm(x)**2`` at zero.

A modulus has a kink at zero, where we give it the slope 0, and the chain rule would then find no
curvature in its square. So under nested derivatives a modulus remembers how to compute its square
smoothly, and an even power of it takes its derivatives from there.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ..core import defjvp, detach
from ..definitions import as_primitive, define
from ..rule_types import Function, Value
from ..tracer import is_differentiated
from .arrays import Array, is_complex
from .numpy_boxes import JVPArrayBox
from .numpy_wrapper import inline_primitive
from .operators import ABS, MUL, POW, Operator


@inline_primitive
def with_tangent_of(value: Array, twin: Array) -> Array:
    """``value``, with the derivatives of ``twin``, which is the same function in another form."""
    return value


defjvp(with_tangent_of, None, lambda g, ans, value, twin: g)


class RootBox(JVPArrayBox):
    __slots__ = ("_square",)
    _square: Callable[[], Array]

    def _even_power(self, exponent: Value, rounded: Array) -> Array:
        if not isinstance(exponent, int | float | np.number) or exponent not in range(2, 65, 2):
            return rounded
        with np.errstate(all="ignore"):
            return with_tangent_of(detach(rounded), self._square() ** (int(exponent.real) // 2))

    def _binary(self, op: Operator, other: Value, is_reflected: bool = False) -> Value:
        result = super()._binary(op, other, is_reflected)
        if op is MUL and other is self:
            return self._even_power(2, result)
        return self._even_power(other, result) if op is POW and not is_reflected else result

    def __array_ufunc__(
        self, ufunc: Value, method: str, /, *inputs: Value, **kwargs: Value
    ) -> Value:
        result = super().__array_ufunc__(ufunc, method, *inputs, **kwargs)
        if method != "__call__" or kwargs or inputs[0] is not self:
            return result
        if ufunc is np.square or (ufunc is np.multiply and inputs[1] is self):
            return self._even_power(2, result)
        return (
            self._even_power(inputs[1], result) if ufunc in (np.power, np.float_power) else result
        )


def as_root(root: Value, square: Function, *operands: Value) -> Value:
    """``root``, knowing that its square is the smooth function ``square(*operands)``."""
    if type(root) is not JVPArrayBox or not is_differentiated(root._value):
        return root
    # Without their own squares, so that a chain of roots does not keep every step alive.
    kept = [JVPArrayBox(x._value, x._trace, x._node) if type(x) is RootBox else x for x in operands]
    box = RootBox(root._value, root._trace, root._node)
    box._square = lambda: square(*kept)
    return box


def squared_modulus(x: Array) -> Array:
    return np.square(np.real(x)) + np.square(np.imag(x)) if is_complex(x) else np.square(x)


def _modulus(op: Callable[..., Array]) -> Callable[..., Array]:
    def modulus(*sides: Array) -> Array:
        return as_root(op(*sides), lambda *sides: sum(map(squared_modulus, sides)), *sides)

    return modulus


for _ufunc in (np.absolute, np.fabs, np.hypot):
    define(_ufunc, on_boxes=_modulus(as_primitive(_ufunc)))
define(ABS.fun, on_boxes=_modulus(ABS))
