"""Declaring a primitive linear, so that it may be applied to a tangent in every mode."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from ..core import defjvp
from ..tracer import Primitive, as_primitive
from .arrays import Array

# Keys in the rules of a primitive.
TRANSPOSE = "transpose"  # (argnums, cotangent, args, kwargs) -> a cotangent for each of argnums
TRAILING_AXES = "trailing axes"  # how many it works on; all axes before those index a stack
# (*args) -> (outs, ins): along those axes, flattened, entry outs[k] depends on entry ins[k]. Of a
# float array it may read only the shape. Without this, each entry depends on all.
LINKS = "links"


class Linearity(NamedTuple):
    """In which arguments a primitive is linear. It is kept in its rules, under this class."""

    op: Primitive  # an operator shares its rules with a ufunc; this is the ufunc
    argnums: range
    jointly: bool = False  # in all of them together, as a sum is; else one by one, as a product
    elementwise: bool = False


def deftranspose(fun: Any, *rules: Callable[..., Any] | None) -> None:
    """Give a linear primitive its transpose, which is all that reverse mode needs of it.

    There is one rule ``(cotangent, *args, **kwargs)`` for each argument, or None for one that
    ``fun`` is not linear in. The argument that a rule is for arrives as zeros of its shape.

    >>> import numpy as np
    >>> from fwdgrad import grad
    >>> from fwdgrad.extend import def_linear, primitive
    >>> twice = primitive(lambda x: np.tile(x, 2))
    >>> def_linear(twice)
    >>> deftranspose(twice, lambda ct, x: ct[: len(x)] + ct[len(x) :])
    >>> grad(lambda x: twice(x) @ np.arange(4.0))(np.ones(2))
    array([2., 4.])
    """
    op = as_primitive(fun)
    if not all(rule is None or callable(rule) for rule in rules):
        raise TypeError(f"Each transpose of {op.name} must be a function or None.")
    op.rules[TRANSPOSE] = _ByArgument(rules)
    op.may_be_linear = True


class _ByArgument(NamedTuple):
    rules: tuple[Callable[..., Any] | None, ...]

    def covers(self, argnums: list[int]) -> bool:
        return all(i < len(self.rules) and self.rules[i] for i in argnums)

    def __call__(self, argnums: list[int], ct: Array, args: Any, kwargs: Any) -> list[Array]:
        return [self.rules[i](ct, *args, **kwargs) for i in argnums]  # type: ignore[misc]


def has_transpose(op: Primitive, argnums: list[int]) -> bool:
    rule = op.rules.get(TRANSPOSE)
    return rule.covers(argnums) if isinstance(rule, _ByArgument) else rule is not None


def def_linear_map(op: Primitive, transpose: Callable[..., Array], axes: int = 1) -> None:
    """Declare ``op(x, *options)`` linear in ``x``, with ``transpose(cotangent, x, *options)``.

    It works on the last ``axes`` axes of ``x``, and accepts any others before them, even empty ones.
    No option may have more such axes than ``x``: a batch, which goes first, would meet the wrong one.
    """
    defjvp(op, "same")
    deftranspose(op, transpose)
    op.rules[Linearity] = Linearity(op, range(1))
    op.rules[TRAILING_AXES] = axes
