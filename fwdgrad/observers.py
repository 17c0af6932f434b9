"""The engine's one hook. An observer is told of each step of forward mode, and of what it is part of.

`explain` lists the steps. An ODE solver watches for steps such as ``t < a``, at which its callback
may jump.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Literal, NamedTuple, TypeAlias

from .rule_types import Arguments, Function, Keywords, Tangent, Value
from .tracer import Primitive, Trace


class Observation(NamedTuple):
    """One step of a JVP trace. Its arguments and its result are in the boxes of that trace."""

    kind: Literal["input", "primitive", "custom rule", "solver", "doubt", "result"]
    trace: Trace
    args: Arguments = ()
    result: Value = None
    name: str = ""
    op: Primitive | None = None
    kwargs: Keywords | None = None
    tangent: Tangent = None  # as the rule returned it
    rules: tuple[Function, ...] = ()  # those of a custom_jvp, or the two of a custom_vjp


class Phase(NamedTuple):
    """A piece of work that takes steps of its own, as a rule does under a second derivative."""

    kind: Literal["function", "rule", "backward pass", "solver"]
    name: str = ""  # of the operation whose rule runs, or of what a solver finds
    trace: Trace | None = None  # that runs the function or the rule
    origin: Observers = ()  # of a step of the backward pass: the observers when it was taped
    method: str = ""  # by which a solver is differentiated
    definition: Function | None = None  # of a solver


class Observer:
    needs_whole_tape = False  # which `checkpoint` would cut

    def notice(self, step: Observation) -> None:
        raise NotImplementedError

    def within(self, phase: Phase) -> Observer:
        """The observer that takes this one's place during the phase."""
        return self


Observers: TypeAlias = tuple[Observer, ...]

observers: ContextVar[Observers] = ContextVar("observers", default=())


def report(step: Observation) -> None:
    for observer in observers.get():
        observer.notice(step)


def observers_within(phase: Phase) -> Observers:
    return tuple([observer.within(phase) for observer in observers.get()])


@contextlib.contextmanager
def _observed_by(chosen: Observers) -> Iterator[None]:
    token = observers.set(chosen)
    try:
        yield
    finally:
        observers.reset(token)


def observing(observer: Observer) -> contextlib.AbstractContextManager[None]:
    """It takes the place of another of its class: a solver inside a solver has its own jumps."""
    others = [other for other in observers.get() if type(other) is not type(observer)]
    return _observed_by((*others, observer))


def during(phase: Phase) -> contextlib.AbstractContextManager[None]:
    return _observed_by(observers_within(phase)) if observers.get() else contextlib.nullcontext()
