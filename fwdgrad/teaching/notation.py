"""Short text for numbers, operations and inputs."""

from __future__ import annotations

import inspect
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..containers import Structure
from ..numpy.devices import download, is_array
from ..operators.boundary import Call, Derived
from .steps import COPY_LIMIT, shortened

_INFIX = {"add": "+", "subtract": "-", "multiply": "*", "divide": "/", "power": "**"}
_INFIX |= {"matmul": "@", "less": "<", "less_equal": "<=", "greater": ">", "greater_equal": ">="}
_INFIX |= {"equal": "==", "not_equal": "!=", "remainder": "%", "floor_divide": "//"}


def is_numeric(x: Any) -> bool:
    if is_array(x) or isinstance(x, np.generic):
        return x.dtype.kind in "biufc"
    return isinstance(x, int | float | complex)


def small_copy(x: Any) -> Any:
    if not is_numeric(x) or getattr(x, "size", 1) > COPY_LIMIT:
        return None
    return np.array(download(x))[()]


def summary(x: Any) -> str:
    """A number, a short vector in full, or the shape and range of an array."""
    if not is_numeric(x):
        return type(x).__name__
    x = np.asarray(download(x))
    if x.ndim == 0:
        return _number(x.item(), 6)
    if x.ndim == 1 and x.size <= 3:
        return f"[{', '.join(_number(entry, 4) for entry in x.tolist())}]"
    if x.dtype.kind == "b":
        return f"{_shape(x)} {np.count_nonzero(x)} true"
    finite, nans = x[np.isfinite(x)], np.count_nonzero(np.isnan(x))
    parts = []
    if finite.size:
        prefix, finite = ("abs ", abs(finite)) if x.dtype.kind == "c" else ("", finite)
        low, high = _number(finite.min().item(), 4), _number(finite.max().item(), 4)
        parts.append(f"{prefix}all {low}" if low == high else f"{prefix}{low} to {high}")
    parts += [f"{n} {kind}" for n, kind in [(nans, "nan"), (np.isinf(x).sum(), "inf")] if n]
    return f"{_shape(x)} {', '.join(parts) or 'empty'}"


def _number(x: Any, digits: int) -> str:
    return str(x) if isinstance(x, int) else format(x + 0, f".{digits}g")  # without -0


def _shape(x: Any) -> str:
    return f"<{'x'.join(map(str, x.shape))}>"


def constant(x: Any) -> str:
    """An operand that carries no tangent."""
    if isinstance(x, slice):
        ends = ["" if end is None else str(end) for end in (x.start, x.stop, x.step)]
        return ":".join(ends).removesuffix(":")
    if is_numeric(x):
        is_short = getattr(x, "ndim", 0) <= 1 and getattr(x, "size", 1) <= 3
        return summary(x) if is_short else f"const{_shape(x)}"
    if isinstance(x, tuple) and all(isinstance(entry, int) for entry in x):
        return shortened(str(x), 24)
    if x is None or isinstance(x, str | np.dtype):
        return shortened(repr(x) if isinstance(x, str) else str(x), 24)
    return "..." if x is Ellipsis else type(x).__name__


def operation(name: str, operands: Sequence[str], kwargs: dict[str, Any]) -> str:
    if name in _INFIX and len(operands) == 2 and not kwargs:
        return f" {_INFIX[name]} ".join(operands)
    if name == "negative":
        return f"-{operands[0]}"
    if name == "getitem":
        return f"{operands[0]}[{', '.join(operands[1:]) or '()'}]"
    if name == "scatter" and len(operands) > 2:
        sign = "+=" if kwargs.get("accumulate") else "="
        return f"{operands[0]} with [{', '.join(operands[2:])}] {sign} {operands[1]}"
    if name in ("reduce_sum", "reduce_max", "reduce_min", "reduce_prod"):
        axes = operands[1].replace(",)", ")")
        axes = axes if "," in axes or axes == "()" else axes.strip("()")
        return f"{name.removeprefix('reduce_')}({operands[0]}, axis={axes})"
    options = [f"{key}={constant(x)}" for key, x in kwargs.items() if x is not False]
    return f"{name}({', '.join([*operands, *options])})"


def input_names(call: Call) -> list[str]:
    """A name such as ``p['w']`` for each leaf that varies."""
    f = call.f
    while isinstance(f, Derived):
        f = f._f
    try:
        parameters = list(inspect.signature(f).parameters.values())
    except (TypeError, ValueError):  # compiled code
        parameters = []
    known = [p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
    names = [known[i] if i < len(known) else f"arg{i}" for i in call.argnums]
    structures = [call.structure] if call.single else call.structure.children  # type: ignore[union-attr]
    paths = [path for name, part in zip(names, structures) for path in _paths(name, part)]
    return [paths[i] for i in call.varying]


def _paths(name: str, structure: Structure | None) -> Iterator[str]:
    if structure is None:
        yield name
        return
    fields = structure.keys or getattr(structure.kind, "_fields", ())
    for i, child in enumerate(structure.children):
        if issubclass(structure.kind, dict):
            yield from _paths(f"{name}[{fields[i]!r}]", child)
        else:
            yield from _paths(f"{name}.{fields[i]}" if fields else f"{name}[{i}]", child)
