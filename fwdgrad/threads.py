"""How many threads large computations use, and the pool that eager ones share."""

from __future__ import annotations

import contextlib
import contextvars
import functools
import os
import sys
import threading
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any

_MOST_THREADS = 4  # of an eager step; more would only wait for the interpreter lock


def thread_count() -> int:
    chosen = os.environ.get("FWDGRAD_NUM_THREADS", "")
    if chosen and not (chosen.isdecimal() and int(chosen) > 0):
        raise ValueError(f"FWDGRAD_NUM_THREADS must be a positive integer, not {chosen!r}.")
    available = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return int(chosen or min(available or 1, 32))


def start_thread(work: Callable[[], None]) -> threading.Thread:
    """It is not alive if Python is shutting down, or has no threads to spare."""
    thread = threading.Thread(target=work, name="fwdgrad", daemon=True)
    with contextlib.suppress(RuntimeError):
        if not sys.is_finalizing():  # Python 3.11 would wait for ever
            thread.start()
    return thread


class _Pool:
    """A ThreadPoolExecutor would take about as long over a task as a pass over a large array does."""

    def __init__(self) -> None:
        self.tasks: SimpleQueue[Callable[[], None]] = SimpleQueue()
        wanted = min(thread_count(), _MOST_THREADS) - 1
        self.helpers = sum(start_thread(self._serve).is_alive() for _ in range(wanted))

    def _serve(self) -> None:
        while True:
            self.tasks.get()()


@functools.cache
def _pool(process: int) -> _Pool:  # keyed by process, since a child of fork has none of the threads
    return _Pool()


def in_threads(work: Callable[[slice], Any], length: int, blocks: int = 0) -> list[Any]:
    """What ``work`` gives for slices that cover ``range(length)``: by default, one for each thread.

    This thread takes whichever of them no other has got to in time.
    """
    pool = _pool(os.getpid())
    step = -(-length // (blocks or 1 + pool.helpers))
    starts, results = range(0, length, step), {}
    remaining = iter(starts)
    outcomes: SimpleQueue[BaseException | None] = SimpleQueue()

    def drain() -> None:
        for start in remaining:
            try:
                results[start] = work(slice(start, start + step))
                outcomes.put(None)
            except BaseException as error:
                outcomes.put(error)

    for _ in range(pool.helpers):
        pool.tasks.put(functools.partial(contextvars.copy_context().run, drain))
    drain()
    for error in [outcomes.get() for _ in starts]:
        if error is not None:
            raise error
    return [results[start] for start in starts]
