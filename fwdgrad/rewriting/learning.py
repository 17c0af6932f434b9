"""What the hooks find out about classes and callables. It holds until the outermost call ends.

After that the user may change any of them, and we must not keep them alive.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")

_MOST_FACTS = 50_000  # a loop may make classes without end

_undo: list[Callable[[], object]] = []


def until_forgotten(undo: Callable[[], object]) -> None:
    if len(_undo) >= _MOST_FACTS:
        forget()
    _undo.append(undo)


def learn(table: dict[Any, T], key: Any, value: T) -> T:
    until_forgotten(functools.partial(table.pop, key, None))
    table[key] = value
    return value


def forget() -> None:
    while True:
        try:
            undo = _undo.pop()
        except IndexError:  # asking first would race with other threads
            return
        undo()
