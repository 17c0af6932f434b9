"""How `jit` learns of every change that a loop or a branch makes: see `jit.staging`."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from types import CodeType, FunctionType

from ..rule_types import Function, Value


class Watcher:
    def before_read(self, buffer: Value) -> None:
        """A view is about to take its contents from its buffer."""
        raise NotImplementedError

    def before_write(self, buffer: Value) -> None:
        raise NotImplementedError

    def note_new(self, x: object) -> None:
        raise NotImplementedError

    def callee(self, f: Value, args: tuple[Value, ...]) -> Function | None:
        """What to call in the place of ``f``, or None for the usual choice."""
        raise NotImplementedError

    def code_for(self, function: FunctionType, is_library: bool) -> CodeType:
        """The code to run in the place of that of a function that is about to be called."""
        raise NotImplementedError


class Clock:
    """It advances whenever a loop or a branch begins, so that we can tell what is older."""

    __slots__ = ("now",)

    def __init__(self) -> None:
        self.now = 0


clock = Clock()
watchers: list[Watcher] = []  # of all threads; to test this is quicker than to ask for our own
watcher: ContextVar[Watcher | None] = ContextVar("watcher", default=None)


@contextlib.contextmanager
def watched_by(chosen: Watcher | None) -> Iterator[None]:
    token = watcher.set(chosen)
    watchers.extend(filter(None, [chosen]))
    try:
        yield
    finally:
        watcher.reset(token)
        if chosen is not None:
            watchers.remove(chosen)
