"""On a GPU, a formula that treats each entry by itself takes one launch, and no temporaries.

`jit.formulas` writes the kernel. What it cannot write, such as complex arithmetic, runs step by step.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable
from typing import NamedTuple, TypeAlias

import numpy as np

from ... import speed_ups
from ...rule_types import Arguments, Function, Keywords, Tangent, Value
from ..arrays import SCALAR_TYPES
from ..devices import DEVICE_TYPES
from ..linear_core import fades


class HostNumber(NamedTuple):
    """An operand from the host. A formula may look at its value, as that of a power does."""

    value: complex
    text: str  # tells 1 from 1.0, and 0.0 from -0.0


Signature: TypeAlias = tuple[np.dtype | HostNumber, ...]

compilers: list[Callable[[Function, Signature], Function | None]] = []  # `jit` adds its own


def in_one_launch(formula: Function, fixed: tuple[Hashable, ...], *operands: Value) -> Value:
    """``formula(*fixed, *operands)``, for operands of which at least one is on the device."""
    signature = tuple(map(_described, operands))
    can_fuse = speed_ups.are_on and not any(x is None for x in signature)
    launch = can_fuse and _launcher(formula, fixed, signature, fades())
    return launch(*operands) if launch else formula(*fixed, *operands)


def rule_in_one_launch(
    ufunc: np.ufunc,
    rule: Function,
    argnums: list[int],
    gs: list[Tangent],
    ans: Value,
    args: Arguments,
    kwargs: Keywords,
) -> Tangent:
    """Our rule for a ufunc whose answer is on the device."""
    if _has_one_step(ufunc, argnums, args):
        return rule(argnums, gs, ans, args, kwargs)
    return in_one_launch(_rule_on_operands, (rule, tuple(argnums)), ans, *gs, *args)


def _has_one_step(ufunc: np.ufunc, argnums: list[int], args: Arguments) -> bool:
    """Whether the rule is one launch as it is. Then it need not be recorded for each new number."""
    if ufunc is np.divide:
        return type(args[1]) in SCALAR_TYPES
    return ufunc in (np.add, np.subtract) or (ufunc is np.multiply and len(argnums) == 1)


def _rule_on_operands(
    rule: Function, argnums: tuple[int, ...], ans: Value, *rest: Value
) -> Tangent:
    return rule(list(argnums), list(rest[: len(argnums)]), ans, rest[len(argnums) :], {})


def _described(x: Value) -> np.dtype | HostNumber | None:
    if type(x) in DEVICE_TYPES:
        return x.dtype
    return HostNumber(x, repr(x)) if type(x) in SCALAR_TYPES else None


@functools.lru_cache(maxsize=4096)
def _launcher(
    formula: Function, fixed: tuple[Hashable, ...], signature: Signature, is_fading: bool
) -> Function | None:
    """``is_fading`` is only a part of the key: the formula asks `fades` for itself."""
    return compilers[-1](functools.partial(formula, *fixed), signature)
