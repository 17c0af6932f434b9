"""Where two values differ, inside the tuples, lists, dicts and small objects that hold numbers.

A path is the keys that lead to one of those numbers.
"""

from __future__ import annotations

import types
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np

from ...mutable.handles import HANDLES
from ...mutable.leftovers import MARKED_TYPES
from ...numpy.arrays import SCALAR_TYPES
from ...numpy.devices import is_array
from ...rule_types import Value
from ...tracer import Box
from ..control.tracing import Mismatch
from .journal import DEAD, MISSING

Path: TypeAlias = tuple[Hashable, ...]

_DEEPEST = 8
_USERS = {np.ndarray, *SCALAR_TYPES, *HANDLES}  # unlike the contents of a buffer


def is_number(x: object) -> bool:
    """A scalar or an array."""
    if type(x) is np.ndarray:
        return x.dtype.kind in "biufc"
    return (
        type(x) in SCALAR_TYPES
        or type(x) in MARKED_TYPES
        or type(x) in HANDLES
        or issubclass(type(x), Box)
    )


def _slots(kind: type) -> list[Any]:
    members = [member for base in kind.__mro__ for member in vars(base).values()]
    return [member for member in members if type(member) is types.MemberDescriptorType]


def children(x: Value) -> dict[Hashable, Value] | None:
    kind: Any = type(x)
    if kind is list or (issubclass(kind, tuple) and (kind is tuple or hasattr(kind, "_fields"))):
        return dict(enumerate(x))
    if kind is dict:
        return x
    if kind is types.SimpleNamespace:
        return x.__dict__
    is_plain_object = kind.__new__ is object.__new__ and not kind.__module__.startswith("fwdgrad.")
    if not is_plain_object or kind is object:
        return None
    filled = {slot: slot.__get__(x) for slot in _slots(kind) if hasattr(x, slot.__name__)}
    return filled | getattr(x, "__dict__", {})


def differences(
    a: Value, b: Value, is_new: Callable[[object], bool], path: Path = ()
) -> Iterator[Path]:
    """``a`` may be DEAD, from which each number differs."""
    if a is b or b is DEAD:
        return
    if is_number(b) and (a is DEAD or is_number(a)):
        if a is not DEAD and type(a) in _USERS and type(b) in _USERS and is_array(a) != is_array(b):
            raise Mismatch("a value is an array at one time and a scalar at another")
        if not (type(a) is type(b) and type(a) in SCALAR_TYPES and repr(a) == repr(b)):
            yield path
        return
    if type(a) is type(b) and type(a) in (str, bytes) and a == b:
        return
    is_value = isinstance(b, tuple) or is_new(a) or is_new(b)  # else it matters which object it is
    theirs = children(b) if is_value and len(path) < _DEEPEST else None
    if a is DEAD:
        ours = dict.fromkeys(theirs or (), DEAD)
    else:
        ours = children(a) if type(a) is type(b) and theirs is not None else None  # type: ignore[assignment]
        if ours is None or list(ours) != list(theirs or ()):
            raise Mismatch(f"a value changes from {_described(a)} to {_described(b)}")
    for key, part in (theirs or {}).items():
        yield from differences(ours[key], part, is_new, (*path, key))


def _described(x: Value) -> str:
    if x is MISSING or x is None:
        return repr(x)
    if is_number(x):
        return "a number"
    return f"a {type(x).__name__}" + (f" of {len(x)}" if isinstance(x, list | tuple | dict) else "")


def at(x: Value, path: Path) -> Value:
    for key in path:
        x = DEAD if x is DEAD else children(x)[key]  # type: ignore[index]
    return x


def holders(x: Value, path: Path) -> list[Value]:
    """The objects along a path that could be changed in place."""
    found = [at(x, path[:length]) for length in range(len(path))]
    return [part for part in found if part is not DEAD and not isinstance(part, tuple)]


def replaced(x: Value, new: Mapping[Path, Value]) -> Value:
    """A copy of ``x`` with other values at those paths. None of the user's code runs."""
    if not new or () in new:
        return new.get((), x)
    by_child: dict[Hashable, dict[Path, Value]] = {}
    for (key, *rest), value in new.items():
        by_child.setdefault(key, {})[tuple(rest)] = value
    kind: Any = type(x)
    parts = {
        key: replaced(part, by_child.get(key, {})) for key, part in (children(x) or {}).items()
    }
    if issubclass(kind, tuple | list):
        return list(parts.values()) if kind is list else tuple.__new__(kind, parts.values())
    if kind is dict:
        return parts
    copy = kind.__new__(kind)
    for key, part in parts.items():
        if type(key) is types.MemberDescriptorType:
            key.__set__(copy, part)
        else:
            vars(copy)[key] = part
    return copy
