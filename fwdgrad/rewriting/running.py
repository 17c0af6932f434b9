"""The start and the end of a call of the user's code."""

from __future__ import annotations

import functools
from typing import Any

from ..mutable.handles import seen_inside
from ..mutable.scopes import Scope, current_scope, is_unseen, open_scope
from .calls import call
from .choosers import Function
from .copies import hot_copies, visits
from .learning import forget
from .sweep import sweep


class Running:
    """A context in which rewritten code may run. The outermost one opens a scope, and closes it.

    Traced values are looked for afterwards in what the ``roots`` and the code that ran lead to.
    """

    def __init__(self, *roots: object) -> None:
        self._roots = roots

    def __enter__(self) -> Scope:
        self._was_unseen = is_unseen.set(False)
        outer = open_scope()
        self._scope = outer or Scope()
        self._token = None if outer else current_scope.set(self._scope)
        return self._scope

    def __exit__(self, kind: type | None, *exception: object) -> None:
        try:
            if self._token is not None:
                self._close(has_failed=kind is not None)
        finally:
            is_unseen.reset(self._was_unseen)

    def _close(self, has_failed: bool) -> None:
        scope, errors = self._scope, []
        while scope.restores:  # also after Ctrl-C, no array may be left without its values
            try:
                for key, restore in list(scope.restores.items()):
                    restore()
                    scope.restores.pop(key, None)
            except (KeyboardInterrupt, TypeError) as error:
                errors.append(error)
        scope.has_ended = True
        scope.kept_alive.clear()
        current_scope.reset(self._token)  # type: ignore[arg-type]
        ran = list(visits.values())
        visits.clear()
        hot_copies.clear()
        forget()
        if scope.traces:
            sweep(scope, self._roots, ran)
        if errors and not has_failed:
            raise errors[0]


def followed(f: Any) -> Function:
    """``f``, for code that is not rewritten to call. It sees handles for arrays with a shadow."""

    @functools.wraps(f)  # an event of solve_ivp keeps its attributes
    def run(*args: Any, **kwargs: Any) -> Any:
        with Running(f):
            return seen_inside(call(f, *args, **kwargs))

    return run
