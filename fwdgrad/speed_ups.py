"""When the speed-ups apply. None of them changes a result, so the tests can switch them."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator
from typing import Literal

are_on = True
# From how many elements an array is worth...
sizable: float = 256  # ...a look at its shape,
long: float = 1 << 13  # ...a look at its layout, or other arithmetic than the plainest,
large: float = 1 << 18  # ...and cutting into blocks for several threads.
worth_sharing = 1.2e-4  # seconds of work; to wake a thread and wait for it takes half as long

_SETTINGS = {
    "on": (are_on, sizable, long, large, worth_sharing),
    "off": (False, math.inf, math.inf, math.inf, math.inf),
    "forced": (True, 1, 1, 4, 0),  # so that the small arrays of a test take the ways of large ones
}


@contextlib.contextmanager
def switched(setting: Literal["on", "off", "forced"]) -> Iterator[None]:
    """For all threads, until the block ends."""
    global are_on, sizable, long, large, worth_sharing
    before = are_on, sizable, long, large, worth_sharing
    are_on, sizable, long, large, worth_sharing = _SETTINGS[setting]
    try:
        yield
    finally:
        are_on, sizable, long, large, worth_sharing = before
