"""Calls of code that runs as it is: compiled code, most of the standard library, and our own.

Such code gets handles in the place of arrays that have a shadow. If it needs plain numbers, the
handle raises. What it does behind our back is checked for afterwards.
"""

from __future__ import annotations

import collections
import contextlib
import functools
import inspect
import numbers
import re
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..checked import UserPrimitive, holds_box
from ..containers import is_container, leaves_of
from ..definitions import Chooser
from ..errors import DifferentiationError, Suspicion, needs_plain_numbers
from ..mutable.handles import HANDLES
from ..mutable.opening import CONSTANT_TYPES, seen, seen_inside
from ..mutable.poison import refuse_poison, unseen_read
from ..mutable.scopes import is_unseen, open_scope
from ..mutable.shadows import shadow_of
from ..mutable.text import has_printed, numbers_in, read_from_text, refuse_printed, was_printed
from ..names import dotted_name
from ..numpy.devices import ARRAY_TYPES
from ..rule_types import Function
from .choosers import chooses_for
from .reach import reaches_shadow, refuse_hidden_shadows

_CONTAINERS = list, tuple, dict, set, collections.deque
_SEEN_ALREADY = {*CONSTANT_TYPES, *HANDLES}
_MENTIONS_HANDLE = re.compile(r"\b(Array)?Handle\b|\btraced\(")
_ALSO_IF_PLAIN = re.compile(
    "not (iterable|subscriptable|callable)|has no|unsupported operand|unhashable"
)


def call_seen(run: Function, /, *args: Any, **kwargs: Any) -> Any:
    """Call a function of ours on what its arguments stand for."""
    if not kwargs and _SEEN_ALREADY.issuperset(map(type, args)):
        return run(*args)
    given, named = seen_inside((args, kwargs))
    result = run(*given, **named)
    for original, handle in zip((*args, *kwargs.values()), (*given, *named.values())):
        if result is handle and type(original) in ARRAY_TYPES:  # as for out= and np.asarray
            return original
    return result


def choose_original(f: Any, args: tuple[Any, ...]) -> Function:
    return f


@chooses_for("fwdgrad")
def choose_ours(f: Any, args: tuple[Any, ...]) -> Function:
    return f if _SEEN_ALREADY.issuperset(map(type, args)) else functools.partial(call_seen, f)


@chooses_for(UserPrimitive.__call__)
def _choose_primitive(f: Any, args: tuple[Any, ...]) -> Function:
    """Its body only ever sees plain values, so it is not followed."""
    refuse_hidden_shadows([args[0]._primitive.body])
    return choose_ours(f, args)


@chooses_for(" ".join(sys.stdlib_module_names))
def choose_standard(f: Any, args: tuple[Any, ...]) -> Function:
    """The standard library passes containers on without looking inside, so they stay themselves."""
    if not CONSTANT_TYPES.issuperset(map(type, args)):
        if any(type(x) in HANDLES or seen(x) is not x for x in args):
            return functools.partial(_call_standard, f)
        if reaches_shadow(
            [x for x in args if not issubclass(type(x), _CONTAINERS)], reads_all=False
        ):
            unseen_read(Suspicion)  # it may call a function or a special method of the user's
    return checking_text(f, args)


def _call_standard(f: Function, /, *args: Any, **kwargs: Any) -> Any:
    try:
        return f(*map(seen, args), **{name: seen(x) for name, x in kwargs.items()})
    except Exception as error:
        refuse_if_about_handle(error, f, True)
        raise


@chooses_for("jax jaxlib numba torch matplotlib pickle _pickle ctypes _ctypes numpy.testing")
def choose_unseen(f: Any, args: tuple[Any, ...]) -> Function:
    """For code that may compute with whatever it can reach."""
    scope = open_scope()
    if (scope and scope.restores) or choose_standard(f, args) is not f:
        return functools.partial(call_unseen, checking_text(f, args))
    return f


runs_as_is: set[Chooser] = {choose_original, choose_ours, choose_standard, choose_unseen}


def call_unseen(f: Function, /, *args: Any, **kwargs: Any) -> Any:
    with contextlib.ExitStack() as stack:
        for x in (*args, *kwargs.values()):
            if type(x) is np.ndarray and (shadow := shadow_of(x)) and not shadow.is_traced:
                stack.enter_context(shadow.uncovered())
        return _call_unseen(f, args, kwargs)


def _call_unseen(f: Function, args: Any, kwargs: Any) -> Any:
    args, kwargs = seen_inside((args, kwargs))
    refuse_hidden_shadows([*args, *kwargs.values()])
    token = is_unseen.set(True)
    try:
        result = f(*args, **kwargs)
    except Exception as error:
        # Compiled code has its own words for a type that it does not know.
        is_mistyped = isinstance(error, TypeError) or type(error).__name__ == "TypingError"
        is_traced = holds_box((args, kwargs))
        refuse_if_about_handle(error, f, is_traced, is_certain=is_traced and is_mistyped)
        raise
    finally:
        is_unseen.reset(token)
    if (scope := open_scope()) and scope.restores:
        for leaf in _leaves(result):
            refuse_poison(seen(leaf))
    return result


def raise_hidden_refusal(error: BaseException) -> None:
    """NumPy reports any failure to store an element as "setting an element with a sequence"."""
    if type(error) is ValueError and isinstance(error.__cause__, DifferentiationError):
        raise error.__cause__.with_traceback(error.__traceback__) from None


def refuse_if_about_handle(
    error: Exception, f: Any, is_possible: bool, is_certain: bool = False
) -> None:
    """Raise our own error in the place of one that only tracing has caused."""
    raise_hidden_refusal(error)
    is_about_handle = _MENTIONS_HANDLE.search(text := str(error)) and not _ALSO_IF_PLAIN.search(
        text
    )
    if isinstance(error, DifferentiationError):
        return
    name = dotted_name(inspect.unwrap(f)).removeprefix("builtins.")  # as for Numba's functions
    if is_certain or is_about_handle:
        raise needs_plain_numbers(name) from error
    if is_possible and not isinstance(error, TypeError | StopIteration):  # those are mostly tests
        needs_plain_numbers(name, Suspicion)


def checking_text(f: Function, args: tuple[Any, ...]) -> Function:
    """``f``, but it refuses to turn text that shows a traced value into numbers."""
    shown = has_printed() and printed_in(args)
    return functools.partial(_parse, f, shown) if shown else f


def printed_in(values: Any) -> list[str]:
    return [number for text in _texts(values) for number in numbers_in(text) if was_printed(number)]


def _parse(f: Function, shown: list[str], /, *args: Any, **kwargs: Any) -> Any:
    try:
        result = f(*args, **kwargs)
    except Exception:
        if any(map(_MENTIONS_HANDLE.search, _texts(args))):  # as the text of a list does
            read_from_text(Suspicion)
        raise
    if any(map(_has_fractions, _leaves(result))):
        refuse_printed(shown)
    return result


def _texts(values: Any) -> Iterator[str]:
    for x in values:
        if isinstance(x, str | bytes):
            yield x if isinstance(x, str) else x.decode("latin-1")
        elif type(x) is np.ndarray and x.dtype.kind in "SUTO":
            yield from _texts(x.ravel().tolist())
        elif type(x) in (list, tuple) and x and not isinstance(x[0], numbers.Number):
            yield from _texts(x)


def _leaves(result: Any) -> list[Any]:
    return (
        leaves_of(result)
        if isinstance(result, tuple | list | dict) and is_container(type(result))
        else [result]
    )


def _has_fractions(x: Any) -> bool:
    if isinstance(x, np.ndarray):
        return x.dtype.kind in "fc"
    return isinstance(x, numbers.Number) and not isinstance(x, numbers.Integral)
