"""Finding the Python code behind a step: a special method, a property or another descriptor."""

from __future__ import annotations

import collections
import functools
import types
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numpy as np

from ..mutable.handles import HANDLES
from ..mutable.leftovers import MARKED_TYPES
from ..mutable.sequences import is_subclass
from ..numpy.arrays import SCALAR_TYPES
from ..numpy.devices import ARRAY_TYPES
from .calls import call, chooser_of
from .choosers import class_member
from .code import Hook
from .copies import hook_makers
from .learning import learn, until_forgotten
from .unfollowed import runs_as_is

# Every step on these runs as it is. Handles do their own tracing.
PLAIN_TYPES = frozenset(
    {*SCALAR_TYPES, *HANDLES, str, bytes, type(None), list, tuple, dict, set, frozenset, range}
    | {collections.deque, types.GeneratorType, zip, enumerate, map}
)

_NEED_NO_VALUES = {"__array_ufunc__", "__array_function__", "__array_wrap__", "__len__"}

_methods: dict[tuple[type, str], FunctionType | None] = {}


def def_hook(step: str, ask: Callable[..., Any], plain: set[type]) -> None:
    hook_makers[step] = lambda _: Hook(ask, plain)


def learn_plain(plain: set[type], kind: type) -> None:
    """Remember, until the outermost call ends, that a hook has nothing to do for a class."""
    if kind not in plain and not may_have_shadow(kind):
        until_forgotten(functools.partial(plain.discard, kind))
        plain.add(kind)


def may_have_shadow(kind: type) -> bool:
    """Whether `seen` may replace a value of this class, or what it leads to."""
    return kind in ARRAY_TYPES or kind in MARKED_TYPES or issubclass(kind, np.ndarray | np.flatiter)


def is_followed(function: Any) -> bool:
    """Whether it is Python code of which we may run something else than the original."""
    return type(function) is FunctionType and chooser_of(function) not in runs_as_is


def python_method(kind: type, name: str) -> FunctionType | None:
    """Or one that a subclass of ``ndarray`` inherits, since we define those too."""
    if (method := _methods.get((kind, name), ...)) is not ...:
        return method
    member = class_member(kind, name)
    if type(member) is property and is_followed(getter := member.fget):  # it returns the method
        by_property: Any = lambda x, *args: call(call(getter, x), *args)  # noqa: E731
        return learn(_methods, (kind, name), by_property)
    is_inherited = (
        is_subclass(kind) and name not in _NEED_NO_VALUES and member is vars(np.ndarray).get(name)
    )
    return learn(_methods, (kind, name), member if is_inherited or is_followed(member) else None)
