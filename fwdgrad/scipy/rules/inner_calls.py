"""Definitions for what SciPy's own Python code calls, while that code is followed.

These functions are private and differ between versions, so each is looked up by name, and one
that is absent is skipped. Compiled code that has no definition refuses a traced value.
"""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable
from types import ModuleType
from typing import Any

from fwdgrad.checked import holds_box
from fwdgrad.containers import map_leaves
from fwdgrad.core import detach
from fwdgrad.library.numpy_calls import own_code, replaces
from fwdgrad.mutable.opening import opened, opened_call, wrapped
from fwdgrad.numpy.numpy_wrapper import F
from fwdgrad.numpy.rules.twins import twinned
from fwdgrad.rewriting.attributes import load_attribute
from fwdgrad.rule_types import Function
from fwdgrad.singular.findings import quiet
from fwdgrad.tracer import Box, plain

from .refusals import constants


def private_module(*names: str) -> ModuleType | None:
    """The first of these modules that this version of SciPy has."""
    for name in names:
        try:
            return importlib.import_module(name)
        except ImportError:
            continue
    return None


def members(owner: object, names: str) -> list[Function]:
    return [getattr(owner, name) for name in names.split() if hasattr(owner, name)]


def attributes(instance: object, names: str) -> list[Any]:
    """As the engine sees them. They may be properties, whose code has to be followed."""
    return [opened(load_attribute(instance, name)) for name in names.split()]


def fixed(x: object, what: str) -> Any:
    """The plain value, for a search whose result is constant nearby."""
    fix = "Call it outside fwdgrad.jit."
    return map_leaves(lambda leaf: plain(detach(leaf), f"Calling {what}", fix), opened(x))


def def_on_contents(func: Function, definition: Function) -> None:
    """If an argument is traced, ``definition`` takes the call, with boxes in place of handles."""

    @replaces(func)
    def on_handles(*args: object, **kwargs: object) -> Any:
        given, named = opened_call(args, kwargs)
        if not holds_box((given, named)):
            return func(*given, **named)
        return wrapped(definition(*given, **named))


def stands_for(*funcs: Function) -> Callable[[F], F]:
    """The decorated function computes both the value and the derivatives."""

    def register(definition: F) -> F:
        for func in funcs:
            def_on_contents(func, definition)
        return definition

    return register


def inner_twin(
    *funcs: Function, through: Callable[[Function], Function] = lambda func: func
) -> Callable[[F], F]:
    """SciPy computes the value, and the decorated twin the derivatives: see `twin_of`."""

    def register(twin: F) -> F:
        for func in funcs:
            def_on_contents(func, twinned(through(func), twin))
        return twin

    return register


def initialises(kind: Any) -> Callable[[F], F]:
    """Replace a compiled ``__init__``, which a call of the class would run unseen."""

    def register(init: F) -> F:
        @replaces(kind)
        def construct(*args: object, **kwargs: object) -> object:
            init(self := kind.__new__(kind), *args, **kwargs)
            return self

        replaces(kind.__init__)(init)
        return init

    return register


def newton_steps(*values: object) -> range:
    """From an exact solution, each step of Newton's doubles the orders of derivative that are right.

    These are as many as it takes for all the traces of the values.
    """
    traces = set()
    for x in values:
        while isinstance(x, Box):
            traces |= {x._trace} if x._trace.differentiates else set()
            x = x._value
    return range(len(traces).bit_length())


def def_plain_only(funcs: list[Function], what: str, fix: str) -> None:
    """For compiled code that would meet a traced value with an error of its own."""

    def run(func: Function, /, *args: object, **kwargs: object) -> Any:
        args, kwargs = constants(what, fix, (args, kwargs))
        return func(*args, **kwargs)

    for func in funcs:
        replaces(func)(functools.partial(run, func))


def def_quiet(*funcs: Function) -> None:
    """Follow code whose tests, such as those of its bounds, leave its result smooth."""

    def run(func: Function, /, *args: object, **kwargs: object) -> Any:
        with quiet():
            return own_code(func)(*args, **kwargs)

    for func in funcs:
        replaces(func)(functools.partial(run, func))
