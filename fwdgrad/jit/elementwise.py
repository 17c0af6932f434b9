"""The elementwise operations of the graph: what each is in NumPy, and in C and CUDA."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..numpy.linear_core import scale


class Operation(NamedTuple):
    evaluate: Callable[..., Any]
    kinds: str  # of the operands that ``code`` is right for: b, i, f as in dtype.kind
    code: str  # with {0}, {1}, {2} for the operands and {f} for the suffix of float functions
    cost: int = 1


# The C library's name for each ufunc that is a call into it.
LIBRARY = {name: name for name in "exp exp2 expm1 log log2 log10 log1p cbrt hypot fmod".split()}
LIBRARY |= {name: name for name in "sin cos tan sinh cosh tanh".split()}
LIBRARY |= {f"arc{name}": f"a{name}" for name in "sin cos tan sinh cosh tanh tan2".split()}
LIBRARY |= {"power": "pow"}

_UFUNC_CODE = {
    "add": ("if", "{0} + {1}"),
    "subtract": ("if", "{0} - {1}"),
    "multiply": ("bif", "{0} * {1}"),
    "divide": ("f", "{0} / {1}"),
    "negative": ("if", "-{0}"),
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
    "equal": ("bif", "{0} == {1}"),
    "not_equal": ("bif", "{0} != {1}"),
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
}

UFUNCS = {name: Operation(getattr(np, name), *entry) for name, entry in _UFUNC_CODE.items()}
for _name, _function in LIBRARY.items():
    _ufunc = getattr(np, _name)
    UFUNCS[_name] = Operation(
        _ufunc, "f", _function + ("{f}({0})", "{f}({0}, {1})")[_ufunc.nin - 1], 15
    )

ELEMENTWISE = UFUNCS | {
    "copy": Operation(np.array, "bif", "{0}"),
    "cast": Operation(np.asarray, "bif", "{0}"),  # assigning to the node's type converts
    "where": Operation(np.where, "bif", "{pick}({0}, {1}, {2})"),
    "wrap": Operation(np.mod, "i", "({0} % {1} + {1}) % {1}"),  # for a positive divisor
    "scale": Operation(scale, "f", "{pick}({0} == 0, 0, {0} * {1})"),
    "scale_either": Operation(
        lambda g, partial: scale(g, partial, either=True),
        "f",
        "{pick}(({0} == 0) | ({1} == 0), 0, {0} * {1})",
    ),
}
