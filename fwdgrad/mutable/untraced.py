"""Calls in which nothing is traced: NumPy computes, on the real memory of the handles."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..containers import is_container, map_leaves
from ..numpy.arrays import Array
from ..numpy.devices import ARRAY_TYPES, on_device, shows
from ..tracer import Box, active_traces
from ..user_code import caller, is_users
from .handles import (
    NOTHING_INSIDE,
    Arguments,
    ArrayHandle,
    Keywords,
    buffer_of,
    opened_call,
    view_on,
    wants_handle,
)


def call_plain(func: Any, args: Arguments, kwargs: Keywords, handles: list[ArrayHandle]) -> Any:
    """NumPy itself, on the real memory of the handles."""
    if handles:
        args, kwargs = opened_call(args, kwargs)
    return _adopted(func(*args, **kwargs), handles, (*args, *kwargs.values()))


def _adopted(result: Any, handles: list[ArrayHandle], args: Arguments) -> Any:
    """Fresh float arrays become handles, and views of a handle stay tied to it."""
    kind: Any = type(result)
    if kind in ARRAY_TYPES:
        return _adopted_array(result, handles, args, {})
    if kind in NOTHING_INSIDE or isinstance(result, Box):
        return result
    if not isinstance(result, tuple | list) or not is_container(kind):
        if not isinstance(result, bytes | np.dtype):
            for handle in handles:  # an object that may have kept the array
                if not isinstance(result, np.ndarray) or np.may_share_memory(result, handle._value):
                    buffer_of(handle).lent_to(result)
        return result
    if NOTHING_INSIDE.issuperset(kinds := set(map(type, result))) and ARRAY_TYPES.isdisjoint(kinds):
        return result
    fresh: dict[int, ArrayHandle] = {}
    return map_leaves(
        lambda x: _adopted_array(x, handles, args, fresh) if type(x) in ARRAY_TYPES else x, result
    )


def _adopted_array(
    x: Array, handles: list[ArrayHandle], args: Arguments, fresh: dict[int, ArrayHandle]
) -> Array:
    for handle in handles:
        if shows(x, handle._value):
            if active_traces.get() and not is_users(caller().f_globals):
                return buffer_of(handle).lend(x)
            if x is handle._value:
                return handle
            buffer = buffer_of(handle)
            same_kind = x.dtype in (buffer.layout.dtype, buffer.layout.real.dtype)
            return view_on(buffer, x) if same_kind and active_traces.get() else buffer.lend(x)
    if handles and not x.size and wants_handle(x):  # an empty view overlaps nothing
        return ArrayHandle(x)
    owner = x if x.base is None else x.base
    if not wants_handle(x) or type(owner) not in ARRAY_TYPES or not owner.flags.owndata:
        return x
    if any(_holds_memory(arg, owner) for arg in args):
        return x
    if x.dtype not in (owner.dtype, owner.real.dtype):
        x = owner = x.copy("K")
    root = fresh.setdefault(id(owner), ArrayHandle(owner))
    return root if x is owner else view_on(buffer_of(root), x)


def _holds_memory(arg: Any, owner: Array) -> bool:
    if type(arg) in ARRAY_TYPES:
        return shows(arg, owner)
    if type(arg) in NOTHING_INSIDE or isinstance(arg, Box | type) or not hasattr(arg, "__array__"):
        return False
    return not on_device(owner) and np.may_share_memory(arg, owner)
