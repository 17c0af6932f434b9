"""Runs an ``if``: as a branch of the graph if it can be, and else as one side under a guard."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from types import CellType, CodeType

import numpy as np

from ...mutable.handles import Handle
from ...mutable.opening import opened
from ...rewriting.calls import call
from ...rule_types import Function, Value
from ...user_code import PACKAGE
from ..control.tracing import Mismatch, Restart, Unstageable
from .changes import Changes
from .merging import Merge, SideFailed

_RECURSIONS = 2  # of a function into one of its own branches


class Branches:
    def __init__(self, changes: Changes) -> None:
        self._changes, self._trace = changes, changes.trace
        self._open: list[CodeType] = []

    def run(self, test: Handle, sides: Sequence[Function], dead: Sequence[CellType]) -> Value:
        site = sides[0].__code__
        if self._open.count(site) >= _RECURSIONS and not site.co_filename.startswith(PACKAGE):
            self._trace.cannot_stage(
                "it recurses to a depth that depends on the data; write a loop"
            )
        self._open.append(site)
        try:
            runs = [functools.partial(call, side) for side in sides]
            return Merge(self._changes, runs, dead).run(opened(test))
        except SideFailed as failure:
            failed, error = failure.side, failure.error
        except Unstageable as mismatch:
            failed, error = None, mismatch
        finally:
            self._open.pop()
        if isinstance(self._trace.problem, Restart):
            raise self._trace.problem
        return call(sides[self._side_to_guard(test, sides, failed, error)])

    def _side_to_guard(
        self, test: Handle, sides: Sequence[Function], failed: int | None, error: BaseException
    ) -> int:
        """One side has ``failed``, or else the two cannot be merged."""
        trace, box = self._trace, opened(test)
        is_fixed = box._graph_node.region is trace.graph.root
        if is_fixed and not (box._is_example and not isinstance(error, Unstageable)):
            return 0 if test else 1
        if failed is None:
            trace.cannot_stage(str(error), type(error))
        if isinstance(error, Unstageable) and trace.is_taken and failed == (0 if box._value else 1):
            trace.cannot_stage(str(error), Mismatch)  # perhaps only in the first step
        if not trace.assumption:
            what = str(error) if isinstance(error, Unstageable) else f"it raises {error!r}"
            code = sides[failed].__code__
            trace.assumption = f"it takes a branch at line {code.co_firstlineno}, in which {what}"
        self._changes.require(test if failed else np.logical_not(test))
        return 1 - failed
