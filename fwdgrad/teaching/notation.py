"""Short text for numbers and operations."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..numpy.devices import download, is_array
from ..rule_types import Keywords

_MOST_WRITTEN_OUT = 4  # elements
_INFIX = {"add": "+", "subtract": "-", "multiply": "*", "divide": "/", "power": "**"}
_INFIX |= {"matmul": "@", "less": "<", "less_equal": "<=", "greater": ">", "greater_equal": ">="}
_INFIX |= {"equal": "==", "not_equal": "!=", "remainder": "%", "floor_divide": "//"}


def shortened(text: str, width: int) -> str:
    """On one line, and without the control characters that a terminal or XML would act on."""
    text = "".join(c if c.isprintable() else " " for c in text[: width + 1])
    return text if len(text) <= width else text[: width - 3] + "..."


def is_numeric(x: Any) -> bool:
    if is_array(x) or isinstance(x, np.generic):
        return x.dtype.kind in "biufc"
    return isinstance(x, int | float | complex)


def summary(x: object) -> str:
    """A number, a small array in full, or the shape and range of a larger one."""
    if not is_numeric(x):
        return type(x).__name__
    x = np.asarray(download(x))
    if x.ndim == 0:
        return _number(x.item(), 6)
    if 0 < x.size <= _MOST_WRITTEN_OUT:
        return _written_out(x.tolist())
    if x.dtype.kind == "b":
        return f"{_shape(x)} {np.count_nonzero(x)} true"
    finite, nans = x[np.isfinite(x)], np.count_nonzero(np.isnan(x))
    parts = []
    if finite.size:
        prefix, finite = ("abs ", abs(finite)) if x.dtype.kind == "c" else ("", finite)
        parts.append(prefix + _range(finite.min().item(), finite.max().item()))
    parts += [f"{n} {kind}" for n, kind in [(nans, "nan"), (np.isinf(x).sum(), "inf")] if n]
    return f"{_shape(x)} {', '.join(parts) or 'empty'}"


def _written_out(x: object) -> str:
    return f"[{', '.join(map(_written_out, x))}]" if isinstance(x, list) else _number(x, 4)


def _range(low: float, high: float) -> str:
    """With as many digits as tell the ends apart."""
    for digits in range(4, 18):
        if _number(low, digits) != _number(high, digits):
            return f"{_number(low, digits)} to {_number(high, digits)}"
    return f"all {_number(low, 4)}"


def _number(x: Any, digits: int) -> str:
    return str(x) if isinstance(x, int) else format(x + 0, f".{digits}g")  # without -0


def _shape(x: Any) -> str:
    return f"<{'x'.join(map(str, x.shape))}>"


def constant(x: object) -> str:
    """An operand that carries no tangent."""
    if isinstance(x, slice):
        ends = ":".join("" if end is None else str(end) for end in (x.start, x.stop))
        return ends if x.step in (None, 1) else f"{ends}:{x.step}"
    if isinstance(x, complex | np.complexfloating):
        return f"({summary(x)})"
    if is_numeric(x):
        return summary(x) if getattr(x, "size", 1) <= _MOST_WRITTEN_OUT else f"const{_shape(x)}"
    if isinstance(x, tuple) and all(isinstance(entry, int) for entry in x):
        return shortened(str(x), 24)
    if x is None or isinstance(x, str | np.dtype):
        return shortened(repr(x) if isinstance(x, str) else str(x), 24)
    return "..." if x is Ellipsis else type(x).__name__


def short_name(primitive: str) -> str:
    """What a user would call it."""
    return "stop_gradient" if primitive == "detach" else primitive.removeprefix("reduce_")


def operation(name: str, operands: Sequence[str], kwargs: Keywords) -> str:
    if name in _INFIX and len(operands) == 2 and not kwargs:
        left, right = operands
        left = f"({left})" if name == "power" and left.startswith("-") else left
        return f"{left} {_INFIX[name]} {right}"
    match name, operands:
        case "negative", [x]:
            return f"-{x}"
        case "getitem", [x, *index]:
            return x + _subscript(index)
        case "scatter", [x, value, *index]:
            return (
                f"{x} with {_subscript(index)} {'+=' if kwargs.get('accumulate') else '='} {value}"
            )
        case "reduce_sum" | "reduce_max" | "reduce_min" | "reduce_prod", [x, axes, *_]:
            axes = axes[1:-2] if axes.endswith(",)") else axes
            return f"{short_name(name)}({x}, axis={axes})"
        case "copy", [x, _]:
            return f"copy({x})"
        case "scale", [g, partial]:
            return f"scale({g}, {partial})"
    options = [f"{key}={constant(x)}" for key, x in kwargs.items() if x is not False]
    return f"{short_name(name)}({', '.join([*operands, *options])})"


def _subscript(index: Sequence[str]) -> str:
    return f"[{', '.join(index).removesuffix(', ...') or '()'}]"
