"""The elementwise operations of the graph: what each is in NumPy, and in C and CUDA."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..numpy.arrays import Array
from ..numpy.linear_core import scale


class Operation(NamedTuple):
    evaluate: Callable[..., Any]
    kinds: str  # of the operands that ``code`` is right for: b, i, f, c as in dtype.kind
    code: str  # with {0}, {1}, {2} for the operands and {f} for the suffix of float functions
    cost: int = 1
    complex_code: str = ""  # where that differs; see complex.c

    def code_for(self, kind: str) -> str:
        return self.complex_code if kind == "c" and self.complex_code else self.code


# The C library's name for each ufunc that is a call into it.
LIBRARY = {name: name for name in "exp exp2 expm1 log log2 log10 log1p cbrt hypot fmod".split()}
LIBRARY |= {name: name for name in "sin cos tan sinh cosh tanh".split()}
LIBRARY |= {f"arc{name}": f"a{name}" for name in "sin cos tan sinh cosh tanh tan2".split()}
LIBRARY |= {"power": "pow"}

_UFUNC_CODE = {
    "add": ("ifc", "{0} + {1}"),
    "subtract": ("ifc", "{0} - {1}"),
    "multiply": ("bif", "{0} * {1}"),
    "divide": ("f", "{0} / {1}"),
    "negative": ("ifc", "-{0}"),
    "reciprocal": ("f", "1 / {0}"),
    "square": ("if", "{0} * {0}"),
    "sqrt": ("f", "__builtin_sqrt{f}({0})"),
    "absolute": ("f", "__builtin_fabs{f}({0})"),
    "fabs": ("f", "__builtin_fabs{f}({0})"),
    "floor": ("f", "__builtin_floor{f}({0})"),
    "ceil": ("f", "__builtin_ceil{f}({0})"),
    "trunc": ("f", "__builtin_trunc{f}({0})"),
    "rint": ("f", "__builtin_rint{f}({0})"),
    "copysign": ("f", "__builtin_copysign{f}({0}, {1})"),
    "sign": ("f", "{pick}({0} > 0, 1, {pick}({0} < 0, -1, {pick}({0} == 0, 0, {0})))"),
    "maximum": ("if", "{pick}(({0} > {1}) | ({0} != {0}), {0}, {1})"),
    "minimum": ("if", "{pick}(({0} < {1}) | ({0} != {0}), {0}, {1})"),
    "fmax": ("if", "{pick}(({0} > {1}) | ({1} != {1}), {0}, {1})"),
    "fmin": ("if", "{pick}(({0} < {1}) | ({1} != {1}), {0}, {1})"),
    "equal": ("bifc", "{0} == {1}"),
    "not_equal": ("bifc", "{0} != {1}"),
    "less": ("bif", "{0} < {1}"),
    "less_equal": ("bif", "{0} <= {1}"),
    "greater": ("bif", "{0} > {1}"),
    "greater_equal": ("bif", "{0} >= {1}"),
    "isnan": ("f", "{0} != {0}"),
    "isinf": ("f", "__builtin_fabs{f}({0}) == __builtin_inf{f}()"),
    "isfinite": ("f", "__builtin_fabs{f}({0}) < __builtin_inf{f}()"),
    "logical_and": ("bif", "({0} != 0) & ({1} != 0)"),
    "logical_or": ("bif", "({0} != 0) | ({1} != 0)"),
    "logical_xor": ("bif", "({0} != 0) ^ ({1} != 0)"),
    "logical_not": ("bif", "{0} == 0"),
    "bitwise_and": ("bi", "{0} & {1}"),
    "bitwise_or": ("bi", "{0} | {1}"),
    "bitwise_xor": ("bi", "{0} ^ {1}"),
    "invert": ("b", "{0} == 0"),
    "conjugate": ("c", "~{0}"),
    # C rounds towards zero, and traps where the divisor is 0 or the quotient overflows.
    "floor_divide": (
        "i",
        "{1} == 0 ? 0 : {1} == -1 ? -{0} : {0} / {1} - ({0} % {1} != 0 && ({0} ^ {1}) < 0)",
    ),
    "remainder": (
        "i",
        "{1} == 0 || {1} == -1 ? 0 : {0} % {1} + ({0} % {1} != 0 && ({0} ^ {1}) < 0 ? {1} : 0)",
    ),
    "right_shift": ("i", "{0} >> ({1} < 0 || {1} >= 8 * sizeof {0} ? 8 * sizeof {0} - 1 : {1})"),
    "left_shift": ("i", "{1} < 0 || {1} >= 8 * sizeof {0} ? 0 : {0} << {1}"),
}

UFUNCS = {name: Operation(getattr(np, name), *entry) for name, entry in _UFUNC_CODE.items()}
for _name, _function in LIBRARY.items():
    _ufunc = getattr(np, _name)
    _operands = ("({0})", "({0}, {1})")[_ufunc.nin - 1]
    UFUNCS[_name] = Operation(_ufunc, "f", "__builtin_" + _function + "{f}" + _operands, 15)

_COMPLEX_CODE = {
    "multiply": "times({0}, {1})",
    "square": "times({0}, {0})",
    "divide": "over({0}, {1})",
    "reciprocal": "over(1, {0})",
    "sin": "complex_sin({0})",
    "cos": "complex_cos({0})",
    "isfinite": "__builtin_isfinite(re {0}) && __builtin_isfinite(im {0})",
    "isinf": "__builtin_isinf(re {0}) || __builtin_isinf(im {0})",
    "isnan": "{0} != {0}",
} | {name: f"__builtin_c{name}({{0}})" for name in "exp log sqrt tan sinh cosh tanh".split()}
for _name, _code in _COMPLEX_CODE.items():
    UFUNCS[_name] = UFUNCS[_name]._replace(kinds=UFUNCS[_name].kinds + "c", complex_code=_code)


def _from_parts(real: Array, imag: Array) -> Array:
    z = np.array(real, complex)
    z.imag = imag
    return z


def _through_pointer(count: int) -> Operation:
    """A compiled function of doubles from SciPy, whose address is the first operand."""
    operands = "".join(f"{{{i + 1}}}, " for i in range(count))
    return Operation(
        NotImplemented, "f", f"((double (*)({'double, ' * count}int)){{0}})({operands}0)", 40
    )


ELEMENTWISE = UFUNCS | {
    "copy": Operation(np.array, "bif", "{0}"),
    "cast": Operation(np.asarray, "bif", "{0}"),  # assigning to the node's type converts
    "where": Operation(np.where, "bif", "{pick}({0}, {1}, {2})"),
    "wrap": Operation(np.mod, "i", "({0} % {1} + {1}) % {1}"),  # for a positive divisor
    "real": Operation(np.real, "c", "re {0}"),
    "imag": Operation(np.imag, "c", "im {0}"),
    "from_parts": Operation(_from_parts, "f", "from_parts({0}, {1})"),
    **{f"special{count}": _through_pointer(count) for count in range(1, 5)},
    "scale": Operation(
        scale, "fc", "{pick}({0} == 0, 0, {0} * {1})", 1, "{0} == 0 ? 0 : times({0}, {1})"
    ),
    "scale_either": Operation(
        lambda g, partial: scale(g, partial, either=True),
        "fc",
        "{pick}(({0} == 0) | ({1} == 0), 0, {0} * {1})",
        complex_code="{0} == 0 || {1} == 0 ? 0 : times({0}, {1})",
    ),
}
