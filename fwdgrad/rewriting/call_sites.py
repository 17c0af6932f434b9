"""The hooks for calls. A call that runs often remembers what became of its last callee."""

from __future__ import annotations

from types import BuiltinFunctionType, FunctionType, MethodType
from typing import Any

from ..mutable.handles import HANDLES, NUMBER_TYPES
from ..numpy.arrays import SCALAR_TYPES
from ..rule_types import Function
from .calls import (
    LOOKING_INSIDE,
    MOVING_OWNERS,
    callee,
    choose_construction,
    remembered_chooser,
)
from .choosers import choosers_by_type, has_member
from .code import CallSite, Hook
from .copies import hook_makers, hot_copies
from .learning import until_forgotten
from .members import PLAIN_TYPES
from .protocols import unpacked
from .unfollowed import choose_original

_SIZED = PLAIN_TYPES | MOVING_OWNERS


def call_hook(choose: Function, step: str) -> Hook:
    """The hook for one of the three kinds of call, from a function such as `callee`."""

    def choose_starred(f: Any, args: Any, kwargs: dict[str, Any] | None = None) -> Any:
        if type(args) is not tuple:
            if not (has_member(type(args), "__iter__") or has_member(type(args), "__getitem__")):
                return f, args  # for Python's own error
            args = tuple(unpacked(args))
        return choose(f, *args, *(kwargs or {}).values()), args

    def choose_at(site: CallSite, f: Any, /, *args: Any) -> Function:
        # A bound method is a new object each time, so these two are the quick answers of `callee`.
        kind = type(f)
        if kind is MethodType:
            if type(function := f.__func__) is FunctionType and (copy := hot_copies.get(function)):
                return MethodType(copy, f.__self__)
        elif kind is BuiltinFunctionType and type(f.__self__) in MOVING_OWNERS:  # noqa: SIM102
            if f.__name__ not in LOOKING_INSIDE:
                return f
        known, chosen = site.for_handles
        if f is known and _are_handle_and_numbers(args):
            return chosen
        chosen = choose(f, *args)
        if kind is FunctionType and hot_copies.get(f) is chosen:
            _renewed(site).chosen, site.callee = chosen, f
        elif chooser := remembered_chooser(f):
            if chooser in (choose_original, choose_construction):  # whatever the arguments
                _renewed(site).chosen, site.callee = chosen, f
            elif chosen is f and (plain := _plain_types(f)).issuperset(map(type, args)):
                _renewed(site).plain, site.original = plain, f
            elif chooser in choosers_by_type and _are_handle_and_numbers(args):
                _renewed(site).for_handles = f, chosen
        return chosen

    return Hook({"call": choose, "call*": choose_starred, "call at site": choose_at}[step], set())


def _are_handle_and_numbers(args: tuple[object, ...]) -> bool:
    if not (args and type(args[0]) in HANDLES):
        return False
    return len(args) == 1 or NUMBER_TYPES.issuperset(map(type, args))


def _plain_types(f: Any) -> set[type] | frozenset[type]:
    """If a chooser leaves ``f`` as it is for some arguments of these types, it does so for all."""
    return _SIZED if f is len else SCALAR_TYPES


def _renewed(site: CallSite) -> CallSite:
    """Without its callee, so that another thread never finds that with the choice for the next."""
    if site.is_blank:
        until_forgotten(site.clear)
    site.clear()
    site.is_blank = False
    return site


CALL_STEPS = "call", "call*", "call at site"
for _step in CALL_STEPS:
    hook_makers[_step] = lambda _, step=_step: call_hook(callee, step)  # type: ignore[misc]
