"""Rewritten copies of functions. A copy shares the globals and the closure of its original."""

from __future__ import annotations

import functools
import warnings
import weakref
from collections.abc import Callable
from types import CodeType, FunctionType
from typing import Any, NamedTuple

from .. import speed_ups
from ..mutable.watching import watcher, watchers
from .code import Hook, Hooks, rewritten

_HOT = 2000  # calls, after which it pays to rewrite a function again, for speed

# By the name of a step, what makes its hook from the name of the attribute, if the step has one.
hook_makers: dict[str, Callable[[str], Hook]] = {}
_hooks: dict[tuple[str, str], Hook] = {}


class _Rewritings:
    """Of one code object. They must not refer to it, so that they end with it."""

    def __init__(self, code: CodeType) -> None:
        key = id(code)  # code objects from different files can be equal
        self._alive = weakref.ref(code, lambda _, table=_rewritings: table.pop(key, None))  # type: ignore[misc]
        self.versions: dict[tuple[bool, bool], CodeType | None] = {}
        self.calls = 0


class Visit(NamedTuple):
    """The function of some code that ran last, which may be gone by now, and its globals."""

    code: CodeType
    namespace: dict[str, Any]
    function: weakref.ref[FunctionType]


_rewritings: dict[int, _Rewritings] = {}
# These two are emptied after each outermost call, since the user may change a function in between.
hot_copies: dict[Any, FunctionType] = {}
visits: dict[int, Visit] = {}  # by the id of the code


def hook(step: str, name: str = "") -> Hook:
    return _hooks.get((step, name)) or _hooks.setdefault((step, name), hook_makers[step](name))


def _library_hook(module: str, step: str, name: str) -> Hook:
    return hook(f"library {step}", module) if step.startswith("call") else hook(step, name)


def hooks_for(function: FunctionType, is_library: bool) -> Hooks:
    module = function.__globals__.get("__name__", "")
    return functools.partial(_library_hook, module) if is_library else hook


def rewritten_code(code: CodeType, hooks: Hooks = hook) -> tuple[CodeType, bool]:
    """The code to run in the place of ``code``, and whether it is the version for hot code."""
    if (known := _rewritings.get(id(code))) is None:
        known = _rewritings[id(code)] = _Rewritings(code)
    known.calls += 1
    is_hot = known.calls > _HOT
    if (version := (is_hot, speed_ups.are_on)) not in known.versions:
        has_failed = None in known.versions.values()
        known.versions[version] = None if has_failed else _try_rewriting(code, hooks, is_hot)
    return known.versions[version] or code, is_hot


def _try_rewriting(code: CodeType, hooks: Hooks, is_hot: bool) -> CodeType | None:
    try:
        return rewritten(code, hooks, is_hot)
    except RecursionError:
        raise
    except Exception as error:
        message = (
            f"fwdgrad cannot rewrite {code.co_qualname} ({type(error).__name__}: {error}), so it "
            "runs as it is. It will refuse to convert a traced value or to store one in an array."
        )
        warnings.warn_explicit(message, RuntimeWarning, code.co_filename, code.co_firstlineno)
        return None


def copy_of(function: FunctionType, is_library: bool = False) -> FunctionType:
    """``is_library`` marks NumPy's and SciPy's code, whose calls `def_helper` may redirect."""
    original = function.__code__
    if watchers and (own := watcher.get()):
        code, is_hot = own.code_for(function, is_library), False
    else:
        code, is_hot = rewritten_code(original, hooks_for(function, is_library))
    if code is original:
        return function
    copy = FunctionType(
        code, function.__globals__, function.__name__, function.__defaults__, function.__closure__
    )
    copy.__kwdefaults__, copy.__qualname__ = function.__kwdefaults__, function.__qualname__
    earlier = visits.get(id(original))
    if earlier is None or earlier.function() is not function:
        if earlier is not None:  # a loop that makes closures must not pile them up
            hot_copies.pop(earlier.function(), None)
        visits[id(original)] = Visit(original, function.__globals__, weakref.ref(function))
    if is_hot and not is_library and not watchers:
        hot_copies[function] = copy
    return copy
