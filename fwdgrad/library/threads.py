"""Threads that the user's function starts run rewritten code too, in the scope of its call."""

from __future__ import annotations

import contextvars
import functools
import sys
from typing import Any

from ..errors import listener
from ..mutable.scopes import current_scope
from ..observers import observers
from ..rewriting.calls import call
from ..rewriting.choosers import chooses_for
from ..rewriting.copies import copy_of
from ..rewriting.protocols import iterable
from ..rewriting.unfollowed import choose_standard
from ..rule_types import Function
from ..tracer import active_traces

# Only ours: the user's context variables, and NumPy's error state, do not pass to a thread.
_CARRIED: tuple[Any, ...] = current_scope, active_traces, listener, observers
_POOLS = {"concurrent.futures.thread": "ThreadPoolExecutor", "multiprocessing.pool": "ThreadPool"}


def _carrying(f: object) -> Function:
    values = [variable.get() for variable in _CARRIED]

    def task(*args: object, **kwargs: object) -> Any:
        tokens = [variable.set(value) for variable, value in zip(_CARRIED, values)]
        try:
            return call(f, *args, **kwargs)
        finally:
            for variable, token in zip(_CARRIED, tokens):
                variable.reset(token)

    return task


def _start(start: Function, thread: Any) -> None:
    own = vars(thread).get("run")
    task = _carrying(thread.run)

    def run() -> None:
        del thread.run
        if own is not None:
            thread.run = own
        task()

    thread.run = run  # `start` takes no function, and looks this one up in the new thread
    start(thread)


def _submit(method: Function, pool: Any, /, *args: Any, **kwargs: Any) -> Any:
    if not args:
        name = "func" if "func" in kwargs else "fn"
        return method(pool, **kwargs | {name: _carrying(kwargs.get(name))})
    rest = map(iterable, args[1:]) if "map" in method.__name__ else args[1:]
    return method(pool, _carrying(args[0]), *rest, **kwargs)


def _run_in_context(
    context: contextvars.Context, f: Function, /, *args: object, **kwargs: object
) -> Any:
    return context.run(_carrying(f), *args, **kwargs)


chooses_for(contextvars.Context.run)(lambda f, args: _run_in_context)
chooses_for("threading.Thread.start")(lambda f, args: functools.partial(_start, f))
chooses_for("threading.Thread.run threading.Timer.run")(lambda f, args: copy_of(f))


@chooses_for(
    "concurrent.futures.thread.ThreadPoolExecutor.submit concurrent.futures._base.Executor.map",
    *[f"multiprocessing.pool.Pool.{name}" for name in "apply map starmap imap".split()],
    *[f"multiprocessing.pool.Pool.{name}_async" for name in "apply map starmap".split()],
    "multiprocessing.pool.Pool.imap_unordered",
)
def _choose_submit(f: Function, args: tuple[object, ...]) -> Function:
    """A pool of processes gets the function itself, which it has to pickle."""
    pools = tuple(getattr(sys.modules[m], name) for m, name in _POOLS.items() if m in sys.modules)
    is_threaded = args and isinstance(args[0], pools)
    return functools.partial(_submit, f) if is_threaded else choose_standard(f, args)
