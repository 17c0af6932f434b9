"""How one of pandas's compiled kernels is defined.

Its kernels differ between versions, so we find them by name. Any other refuses a derivative.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import ModuleType

from ...containers import map_leaves
from ...definitions import define
from ...mutable.objects import holds_handles
from ...mutable.opening import boxes_in, seen_inside
from ...rewriting.choosers import chooses_for
from ...rewriting.unfollowed import call_seen, call_unseen, choose_unseen
from ...rule_types import Function, Value
from ...tracer import Box, is_differentiated, plain


def named(module: ModuleType, *starts: str) -> list[Function]:
    return [f for name, f in vars(module).items() if name.startswith(starts) and callable(f)]


def kernel(module: ModuleType, names: str) -> Callable[[Function], Function]:
    """Define those that exist as ``ours(kernel, *args)``, for the calls that have a traced argument."""

    def register(ours: Function) -> Function:
        def choose(f: Function, args: tuple[Value, ...]) -> Function:
            is_traced = boxes_in(args) or any(map(holds_handles, args))
            return functools.partial(call_seen, ours, f) if is_traced else f

        for name in names.split():
            found = named(module, name[:-1]) if name.endswith("*") else [vars(module).get(name)]
            for f in filter(None, found):
                define(f, choose=choose)
        return ours

    return register


def untraced(x: Value) -> Value:
    """What only `jit` follows becomes a guard."""
    return x if not isinstance(x, Box) or is_differentiated(x) else plain(x, "A step of pandas", "")


@chooses_for("pandas._libs")
def _choose_compiled(f: Function, args: tuple[Value, ...]) -> Function:
    return functools.partial(_call_compiled, f) if boxes_in(args) else choose_unseen(f, args)


def _call_compiled(f: Function, /, *args: Value, **kwargs: Value) -> Value:
    args, kwargs = map_leaves(untraced, seen_inside((args, kwargs)))
    return call_unseen(f, *args, **kwargs)
