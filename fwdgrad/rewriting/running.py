"""The start and the end of a call of the user's code."""

from __future__ import annotations

import functools
from typing import Any

from ..mutable.opening import seen_inside
from ..mutable.scopes import Scope, current_scope, is_unseen, open_scope
from ..rule_types import Function
from ..tracer import active_traces
from .calls import call
from .copies import hot_copies, visits
from .learning import forget
from .sweep import sweep


class Running:
    """A context in which rewritten code may run. The outermost one opens a scope, and closes it.

    Traced values are looked for afterwards in what the ``roots`` and the code that ran lead to.
    """

    def __init__(self, *roots: object) -> None:
        self._roots = roots
        self._before = current_scope.get(), active_traces.get(), is_unseen.get()
        self._own: Scope | None = None

    def __enter__(self) -> Scope:
        is_unseen.set(False)
        if (scope := open_scope()) is None:
            scope = self._own = Scope()
            current_scope.set(scope)
        return scope

    def __exit__(self, kind: type | None, *exception: object) -> None:
        error = self.close()
        if error is not None and kind is None:
            raise error

    def close(self) -> Exception | None:
        """Ctrl-C can cut this short, even at its start. So the operators call it a second time."""
        is_unseen.set(self._before[2])
        if (scope := self._own) is None:
            return None
        errors = []
        for restore in list(scope.restores.values()):
            try:
                restore()
            except Exception as error:  # the scope has to end all the same, or later calls join it
                errors.append(error)
        scope.has_ended = True
        scope.kept_alive.clear()
        current_scope.set(self._before[0])
        active_traces.set(self._before[1])
        ran = list(visits.values())
        visits.clear()
        hot_copies.clear()
        forget()
        if scope.traces:
            sweep(scope, self._roots, ran)
        self._own = None
        return errors[0] if errors else None


def followed(f: Any) -> Function:
    """``f``, for code that is not rewritten to call. It sees handles for arrays with a shadow."""

    @functools.wraps(f)  # an event of solve_ivp keeps its attributes
    def run(*args: Any, **kwargs: Any) -> Any:
        with Running(f):
            return seen_inside(call(f, *args, **kwargs))

    return run
