"""Refusing a call of SciPy that has a derivative among its arguments or in its callback's results.

Most functions need no help: they convert their arguments, and that raises. But an iteration written
in Python can be traced, to a wrong result, since it stops once the value alone has converged.
"""

from __future__ import annotations

import functools
from types import ModuleType
from typing import Any

from fwdgrad.checked import holds_box
from fwdgrad.containers import leaves_of, map_leaves
from fwdgrad.definitions import Kind
from fwdgrad.errors import refusal
from fwdgrad.library.numpy_calls import replaces
from fwdgrad.mutable.opening import opened, seen_inside
from fwdgrad.mutable.scopes import is_unseen
from fwdgrad.rewriting.reach import refuse_hidden_shadows
from fwdgrad.rewriting.running import followed
from fwdgrad.rule_types import Arguments, Function, Keywords
from fwdgrad.tracer import is_differentiated, plain

from .callbacks import DerivativeFound, stopping

_CALLBACK_NAMES = ("f", "fun", "func")


def constants(what: str, fix: str, arguments: object) -> Any:
    """The plain values of the arguments of something that has no derivative here."""
    if any(is_differentiated(opened(x)) for x in leaves_of(arguments)):
        raise refusal(what, fix)
    return map_leaves(lambda x: plain(opened(x), f"Calling {what}", f"{fix}."), arguments)


def call_or_refuse(func: Function, args: Arguments, kwargs: Keywords, what: str, fix: str) -> Any:
    """SciPy's own result, unless it turns out to depend on a value that has a derivative."""
    args, kwargs = seen_inside((args, kwargs))
    if holds_box((args, kwargs)):
        args, kwargs = constants(what, fix, (args, kwargs))
    refuse_hidden_shadows(x for x in args if _watched(x) is x)
    refuse_hidden_shadows(x for name, x in kwargs.items() if name not in _CALLBACK_NAMES)
    args = [_watched(x) for x in args]
    kwargs = {name: _watched(x) if name in _CALLBACK_NAMES else x for name, x in kwargs.items()}
    token = is_unseen.set(True)
    try:
        return func(*args, **kwargs)
    except DerivativeFound:
        raise refusal(what, fix) from None
    finally:
        is_unseen.reset(token)


def _watched(x: object) -> Any:
    """A callback stays fit to be pickled for SciPy's workers. A linear operator is no callback."""
    if not callable(x) or hasattr(x, "shape"):
        return x
    return functools.update_wrapper(functools.partial(_call_back, x), x)


def _call_back(fun: Function, /, *args: object, **kwargs: object) -> Any:
    return stopping.bare(followed(fun)(*args, **kwargs))


def def_refused(module: ModuleType, names: str, fix: str) -> None:
    """Refuse those of the functions that this version of SciPy has."""

    def refusing(name: str, func: Function, /, *args: object, **kwargs: object) -> Any:
        return call_or_refuse(func, args, kwargs, f"{module.__name__}.{name}", fix)

    for name in names.split():
        if func := getattr(module, name, None):
            refused = replaces(func, kind=Kind.REFUSED, reason="its algorithm cannot be traced")
            refused(functools.partial(refusing, name, func))
