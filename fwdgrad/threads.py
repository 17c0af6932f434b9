"""How many threads large computations use, and the pool that eager ones share."""

from __future__ import annotations

import contextvars
import functools
import os
from collections.abc import Callable, Iterable
from typing import Any


def thread_count() -> int:
    chosen = os.environ.get("FWDGRAD_NUM_THREADS", "")
    if chosen and not (chosen.isdecimal() and int(chosen) > 0):
        raise ValueError(f"FWDGRAD_NUM_THREADS must be a positive integer, not {chosen!r}.")
    available = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return int(chosen or min(available or 1, 32))


@functools.cache
def _pool(process: int) -> Any:  # keyed by process, since a child of fork has none of the threads
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(thread_name_prefix="fwdgrad")


def share_out(work: Callable[[Any], None], items: Iterable[Any], most_threads: int) -> None:
    """Call ``work`` on each item, in this thread and in as many others as get there in time."""
    remaining = iter(items)

    def drain() -> None:
        for item in remaining:
            work(item)

    helpers = []
    try:
        for _ in range(min(thread_count(), most_threads) - 1):
            helpers.append(_pool(os.getpid()).submit(contextvars.copy_context().run, drain))
    except RuntimeError:  # the interpreter is shutting down, or has no threads
        pass
    drain()
    for helper in helpers:
        if not helper.cancel():
            helper.result()
