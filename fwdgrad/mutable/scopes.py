"""What we keep from the start of the outermost call of a user's function until its end."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from contextvars import ContextVar
from typing import NamedTuple

from ..tracer import Trace


class Printed(NamedTuple):
    """The traced values that have been turned into text, and the levels of their traces."""

    numbers: set[float]
    text: bytearray
    levels: set[float]


class Scope:
    """Nested operators, and the threads that the function starts, share the scope of that call."""

    def __init__(self) -> None:
        self.first_level = Trace().level  # below that of every trace inside the scope
        self.traces: weakref.WeakSet[Trace] = weakref.WeakSet()  # one lives while a box of it does
        self.restores: dict[int, Callable[[], None]] = {}  # one for each array that has a shadow
        self.kept_alive: list[object] = []  # those of them whose memory would outlive them
        self.has_shadowed = False
        self.printed: Printed | None = None
        self.has_ended = False


current_scope: ContextVar[Scope | None] = ContextVar("current_scope", default=None)
# Set while code runs that has not been rewritten, and so cannot read an array through its shadow.
is_unseen: ContextVar[bool] = ContextVar("is_unseen", default=False)


def open_scope() -> Scope | None:
    """A thread or a generator may outlive the call that it belongs to."""
    scope = current_scope.get()
    return None if scope is None or scope.has_ended else scope
