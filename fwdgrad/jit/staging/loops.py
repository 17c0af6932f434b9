"""Runs a ``for`` or a ``while``: as one loop of the graph if it can be, and else step by step."""

from __future__ import annotations

import collections
import contextlib
import functools
import itertools
import os
from collections.abc import Callable, Iterator, Sequence
from types import CellType, CodeType

from ...mutable.handles import Handle
from ...mutable.opening import opened
from ...rewriting.calls import call
from ...rule_types import Function, Value
from ...tracer import Box
from .. import record
from ..control.tracing import Again, Mismatch, Restart, Unstageable
from .carrying import BetterUnrolled, Carry, Constant, LoopBody
from .changes import Changes
from .journal import Frame
from .lists import Lists
from .sequences import Sequences, iterated

_SHORT = 8  # steps; such a loop is better unrolled...
_SHORT_NEST = 64  # ...unless those around it multiply that beyond this
_PEELED = 3  # steps that may run by themselves, before the types of the state have settled
_ENDLESS = 2**62
_TRIES = 8
_SAMPLE = 32  # steps, from which we foresee the size of an unrolled loop
_WORTH_A_WARNING = 20_000  # operations
_MOST_UNFORESEEN = 1000  # steps inside a region, which may be one that Python would never enter
_END = object()

Advance = Callable[[], bool]  # takes one step as Python does, and says whether the loop goes on


class LoopStager:
    def __init__(self, changes: Changes, lists: Lists, sequences: Sequences) -> None:
        self._changes, self._trace = changes, changes.trace
        self._lists, self._sequences = lists, sequences
        self.may_unroll, self._unrolled = True, 1  # also outside any region
        self._failures = collections.Counter[CodeType]()
        self._reasons: dict[CodeType, str] = {}

    def each(
        self,
        items: Value,
        step: Function,
        stop: Function | None,
        unset: Sequence[CellType],
        dead: Sequence[CellType],
    ) -> None:
        source = self._sequences.items_of(items)

        @functools.cache
        def native_items() -> Iterator[Value]:
            self._changes.require_new_iterator(items)
            return iterated(items if source is None else source.native())

        def advance() -> bool:
            if (item := next(native_items(), _END)) is _END:
                return False
            call(step, item)
            return stop is None or not stop()

        def staged_step(done: int, i: Value) -> Value:
            assert source is not None
            call(step, source.at(i + done))
            if not self._changes.journal.frames[-1].appended.keys().isdisjoint(source.lists):
                self._trace.cannot_stage("it appends to the list that it runs over")
            return False if stop is None else stop()

        def staged(done: int) -> LoopBody:
            return LoopBody(functools.partial(staged_step, done), unset, dead)

        if source is None:
            why = f"it runs over a {type(items).__name__}; loop over a range, an array or a list"
            self._unroll(step.__code__, advance, None, why)
        else:
            self._run(step.__code__, source.count, stop is not None, advance, staged)

    def repeat(
        self, step: Function, stop: Function, unset: Sequence[CellType], dead: Sequence[CellType]
    ) -> None:
        def run(i: Value = None) -> Value:
            call(step)
            return stop()

        self._run(
            step.__code__,
            _ENDLESS,
            True,
            lambda: not run(),
            lambda done: LoopBody(run, unset, dead),
        )

    def _run(
        self,
        site: CodeType,
        count: Value,
        may_stop: bool,
        advance: Advance,
        staged: Function,
    ) -> None:
        is_known, why = type(count) is int, self._reasons.get(site, "")
        foreseen = count if is_known and not may_stop else None
        is_short = is_known and (
            count < 2
            or (count <= _SHORT and count * self._unrolled <= _SHORT_NEST and not may_stop)
        )
        if self._changes.is_staging and not is_short and self._failures[site] < _TRIES:
            for done in range(_PEELED):
                try:
                    self._stage(count - done if done else count, staged(done))
                    return
                except BetterUnrolled as error:
                    is_constant = isinstance(error, Constant)  # and so is all that is inside it
                    with self._changes.paused() if is_constant else contextlib.nullcontext():
                        self._unroll(site, advance, foreseen, "")
                    return
                except (Exception, Unstageable) as error:
                    if isinstance(self._trace.problem, Restart):
                        raise self._trace.problem from None
                    why = self._reasons[site] = _explained(error)
                    may_settle = isinstance(error, Exception | Mismatch)
                if not may_settle or (is_known and count - done <= 2):
                    break
                if not advance():
                    return
            self._failures[site] += 1
            if not (self.may_unroll or self._trace.is_in_region):
                raise Restart(why)
        self._unroll(site, advance, foreseen, why)

    def _stage(self, count: Value, body: LoopBody) -> None:
        trace, lists = self._trace, self._lists
        limit = (
            count if type(count) is int else trace.graph.bounds_of(opened(count)._graph_node).high
        )
        needs: dict[int, int] = {}
        lengths: dict[int, Value] = {}
        converted: list[tuple[list[Value], list[Value]]] = []

        def after_pass(frame: Frame) -> None:
            needs.update(lists.needs(frame, limit))
            if needs:
                raise Again

        def step(i: Box) -> Value:
            stop = body.step(Handle(i))
            return opened(stop)

        outer, self._unrolled, size = self._unrolled, 1, trace.graph.size
        trace.tripwires.loop_lengths.append(limit if limit < _ENDLESS // 2 else 0)
        try:
            for _ in range(_TRIES):
                carry = Carry(self._changes, body._replace(step=step), after_pass)
                with contextlib.suppress(Again):
                    is_exact = carry.run(opened(count))
                    lists.finish(carry.frame, limit * is_exact, limit, lengths)
                    trace.unrolled_size += (trace.graph.size - size) // 3 * min(limit, 10**6)
                    return
                converted.extend(lists.prepare(needs))
                lengths |= {key: lists.length(lists.converted[key][0]) for key in needs}
                needs.clear()
            raise Unstageable("it keeps finding other lists to append to")
        except BaseException:
            lists.finish(None, 0, 0, lengths)
            for items, before in reversed(converted):
                items[:] = before
            raise
        finally:
            self._unrolled = outer
            trace.tripwires.loop_lengths.pop()
            if not trace.is_in_region:
                trace.graph.unchanging.clear()

    def _unroll(self, site: CodeType, advance: Advance, count: int | None, why: str) -> None:
        trace, outer = self._trace, self._unrolled
        start, self._unrolled = trace.graph.size, outer * (count or 1)
        place = f"{os.path.basename(site.co_filename)}, line {site.co_firstlineno}"
        why = why and f"the loop at {place} is recorded step by step, as {why}"
        around, trace.unrolling = trace.unrolling, why or trace.unrolling
        try:
            for done in itertools.count(1):
                if not advance():
                    break
                size = trace.graph.size - start
                if done == _SAMPLE and count and size * count > record.MAX_NODES * done:
                    trace.give_up(record.too_large())
                if done == _MOST_UNFORESEEN and count is None and trace.is_in_region:
                    trace.cannot_stage(why or "a loop inside it may never end")
            if why and trace.graph.size - start > _WORTH_A_WARNING:
                trace.slow_loop = trace.slow_loop or why
        finally:
            self._unrolled, trace.unrolling = outer, around
        if why and trace.graph.size > start:
            trace.last_unrolled = why


def _explained(error: BaseException) -> str:
    return (
        str(error)
        if isinstance(error, Unstageable)
        else f"a step raises {error!r} when its state is unknown"
    )
