"""Python's operators on traced values. Each is a spelling of a ufunc, and has that ufunc's rules."""

from __future__ import annotations

import operator

import numpy as np

from ..definitions import as_primitive
from ..rule_types import Value
from ..tracer import Box, Primitive

_MIRRORED = {"eq": "eq", "ne": "ne", "lt": "gt", "le": "ge", "gt": "lt", "ge": "le"}


class Operator(Primitive):
    """It is faster on scalars than its ufunc, and Python floats stay what they are."""

    def __init__(self, method: str, ufunc: np.ufunc) -> None:
        fun = divmod if method == "divmod" else getattr(operator, f"__{method}__")
        super().__init__(fun, ufunc.__name__, as_primitive(ufunc).rules)
        self.method, self.ufunc = method, ufunc
        self.is_comparison = method in _MIRRORED
        self.reflected_method = _MIRRORED.get(method, f"r{method}")  # of the right operand


ADD = Operator("add", np.add)
SUB = Operator("sub", np.subtract)
MUL = Operator("mul", np.multiply)
TRUEDIV = Operator("truediv", np.divide)
FLOORDIV = Operator("floordiv", np.floor_divide)
MOD = Operator("mod", np.remainder)
DIVMOD = Operator("divmod", np.divmod)
POW = Operator("pow", np.power)
MATMUL = Operator("matmul", np.matmul)
AND = Operator("and", np.bitwise_and)
OR = Operator("or", np.bitwise_or)
XOR = Operator("xor", np.bitwise_xor)
LSHIFT = Operator("lshift", np.left_shift)
RSHIFT = Operator("rshift", np.right_shift)
EQ = Operator("eq", np.equal)
NE = Operator("ne", np.not_equal)
LT = Operator("lt", np.less)
LE = Operator("le", np.less_equal)
GT = Operator("gt", np.greater)
GE = Operator("ge", np.greater_equal)
NEG = Operator("neg", np.negative)
POS = Operator("pos", np.positive)
INVERT = Operator("invert", np.invert)
ABS = Operator("abs", np.absolute)

COMPARISONS = EQ, NE, LT, LE, GT, GE
ARITHMETIC = (
    ADD,
    SUB,
    MUL,
    TRUEDIV,
    FLOORDIV,
    MOD,
    DIVMOD,
    POW,
    MATMUL,
    AND,
    OR,
    XOR,
    LSHIFT,
    RSHIFT,
)
BINARY = ARITHMETIC + COMPARISONS
UNARY = NEG, POS, INVERT, ABS


class Operators(Box):
    """Boxes and handles have the same operators. They differ in how they take a step."""

    __slots__ = ()

    def _binary(self, op: Operator, other: Value, is_reflected: bool = False) -> Value:
        raise NotImplementedError

    def _unary(self, op: Operator) -> Value:
        raise NotImplementedError

    def __add__(self, other: Value) -> Value:
        return self._binary(ADD, other)

    def __radd__(self, other: Value) -> Value:
        return self._binary(ADD, other, True)

    def __sub__(self, other: Value) -> Value:
        return self._binary(SUB, other)

    def __rsub__(self, other: Value) -> Value:
        return self._binary(SUB, other, True)

    def __mul__(self, other: Value) -> Value:
        return self._binary(MUL, other)

    def __rmul__(self, other: Value) -> Value:
        return self._binary(MUL, other, True)

    def __truediv__(self, other: Value) -> Value:
        return self._binary(TRUEDIV, other)

    def __rtruediv__(self, other: Value) -> Value:
        return self._binary(TRUEDIV, other, True)

    def __floordiv__(self, other: Value) -> Value:
        return self._binary(FLOORDIV, other)

    def __rfloordiv__(self, other: Value) -> Value:
        return self._binary(FLOORDIV, other, True)

    def __mod__(self, other: Value) -> Value:
        return self._binary(MOD, other)

    def __rmod__(self, other: Value) -> Value:
        return self._binary(MOD, other, True)

    def __divmod__(self, other: Value) -> Value:
        return self._binary(DIVMOD, other)

    def __rdivmod__(self, other: Value) -> Value:
        return self._binary(DIVMOD, other, True)

    def __pow__(self, other: Value) -> Value:
        return self._binary(POW, other)

    def __rpow__(self, other: Value) -> Value:
        return self._binary(POW, other, True)

    def __matmul__(self, other: Value) -> Value:
        return self._binary(MATMUL, other)

    def __rmatmul__(self, other: Value) -> Value:
        return self._binary(MATMUL, other, True)

    def __and__(self, other: Value) -> Value:
        return self._binary(AND, other)

    def __rand__(self, other: Value) -> Value:
        return self._binary(AND, other, True)

    def __or__(self, other: Value) -> Value:
        return self._binary(OR, other)

    def __ror__(self, other: Value) -> Value:
        return self._binary(OR, other, True)

    def __xor__(self, other: Value) -> Value:
        return self._binary(XOR, other)

    def __rxor__(self, other: Value) -> Value:
        return self._binary(XOR, other, True)

    def __lshift__(self, other: Value) -> Value:
        return self._binary(LSHIFT, other)

    def __rlshift__(self, other: Value) -> Value:
        return self._binary(LSHIFT, other, True)

    def __rshift__(self, other: Value) -> Value:
        return self._binary(RSHIFT, other)

    def __rrshift__(self, other: Value) -> Value:
        return self._binary(RSHIFT, other, True)

    def __eq__(self, other: Value) -> Value:
        return self._binary(EQ, other)

    def __ne__(self, other: Value) -> Value:
        return self._binary(NE, other)

    def __lt__(self, other: Value) -> Value:
        return self._binary(LT, other)

    def __le__(self, other: Value) -> Value:
        return self._binary(LE, other)

    def __gt__(self, other: Value) -> Value:
        return self._binary(GT, other)

    def __ge__(self, other: Value) -> Value:
        return self._binary(GE, other)

    def __neg__(self) -> Value:
        return self._unary(NEG)

    def __pos__(self) -> Value:
        return self._unary(POS)

    def __invert__(self) -> Value:
        return self._unary(INVERT)

    def __abs__(self) -> Value:
        return self._unary(ABS)


class InPlaceOperators(Box):
    """Without these, as for a scalar, Python turns ``a += b`` into ``a = a + b``."""

    __slots__ = ()

    def _in_place(self, op: Operator, other: Value) -> Value:
        raise NotImplementedError

    def __iadd__(self, other: Value) -> Value:
        return self._in_place(ADD, other)

    def __isub__(self, other: Value) -> Value:
        return self._in_place(SUB, other)

    def __imul__(self, other: Value) -> Value:
        return self._in_place(MUL, other)

    def __itruediv__(self, other: Value) -> Value:
        return self._in_place(TRUEDIV, other)

    def __ifloordiv__(self, other: Value) -> Value:
        return self._in_place(FLOORDIV, other)

    def __imod__(self, other: Value) -> Value:
        return self._in_place(MOD, other)

    def __ipow__(self, other: Value) -> Value:
        return self._in_place(POW, other)

    def __imatmul__(self, other: Value) -> Value:
        return self._in_place(MATMUL, other)

    def __iand__(self, other: Value) -> Value:
        return self._in_place(AND, other)

    def __ior__(self, other: Value) -> Value:
        return self._in_place(OR, other)

    def __ixor__(self, other: Value) -> Value:
        return self._in_place(XOR, other)

    def __ilshift__(self, other: Value) -> Value:
        return self._in_place(LSHIFT, other)

    def __irshift__(self, other: Value) -> Value:
        return self._in_place(RSHIFT, other)
