"""Refuses a result that cannot fit in memory, before the system ends the process for it."""

from __future__ import annotations

import contextlib
import math
import os
from collections.abc import Iterator
from pathlib import Path

from .errors import DifferentiationError

_SURELY_FITS = 1 << 27  # bytes
_CONTAINER_LIMITS = "/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"


class TooLarge(DifferentiationError, MemoryError):
    """A Jacobian needs more memory than there is."""


def memory_size() -> float:
    """In bytes: that of the machine, or less if a container or ``ulimit -v`` says so."""
    limits = [math.inf]
    with contextlib.suppress(AttributeError, ImportError, ValueError):  # not on every system
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
        import resource

        limits.append(resource.getrlimit(resource.RLIMIT_AS)[0])
    for path in _CONTAINER_LIMITS:
        with contextlib.suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text()))
    return min(limit for limit in limits if limit > 0)


@contextlib.contextmanager
def refusing_if_short(what: str, instead: str) -> Iterator[None]:
    """For work whose need cannot be foreseen exactly."""
    try:
        yield
    except MemoryError as error:
        if isinstance(error, TooLarge):
            raise
        raise TooLarge(f"{what} needs more memory than there is. Use {instead}.") from error


def check_fits(needed: float, what: str, instead: str) -> None:
    if needed > _SURELY_FITS and needed > (size := memory_size()):
        raise TooLarge(
            f"{what} needs about {needed / 1e9:,.1f} GB of memory, but there are only "
            f"{size / 1e9:,.1f} GB. Use {instead}."
        )
