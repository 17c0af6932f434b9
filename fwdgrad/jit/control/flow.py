"""`loop` and `branch`: a body, recorded once, whose values are carried part by part.

The state is a dict, in which a missing key or None stands for zero, or for a value of no interest.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from ...linear.tape import Step, Tape, TapeBox
from ...rule_types import Value
from ...tracer import Box, active_traces, peek
from ..bounds import Bounds
from ..boxes import RecordedBox
from ..graph import BOOL, INDEX, Node, Region
from ..lower import node_of
from ..lower_numbers import is_exact_integer
from ..residuals import block_length
from .forms import Form, Number, Part, Taped, assembled, example_of, form_of, joined, parts
from .tracing import StagingTrace, Unstageable

State: TypeAlias = dict[Hashable, Value]
# It runs a side, and returns what gives that side's results once both sides have run.
Side: TypeAlias = Callable[[], Callable[[], State]]

_MOST_PASSES = 24  # over a body, each of which finds more that changes
_MOST_PARTS = 2000


class Pass(NamedTuple):
    """What one run of a loop's body has found."""

    state: State  # at least all that has changed
    stop: Value = False  # whether this step is the last
    is_complete: bool = True  # else the body has to run again, although no form has changed


class Stretch(NamedTuple):
    """A region, the numbers of the steps of any tape in it, and its parts at its start and end."""

    region: Region
    steps: range
    given: list[Box]
    results: list[Part]


class Flow(StagingTrace):
    def loop(
        self,
        count: Value,
        body: Callable[[RecordedBox, State], Pass],
        first: Callable[[Hashable], Value],
        check: Callable[[], None] = lambda: None,
        replays: Region | None = None,
        is_reversed: bool = False,
        block_forms: dict[Hashable, Form] | None = None,
    ) -> State:
        """The state after up to ``count`` steps of ``body(index, state)``, from ``first(key)``.

        The body is given only what is known to change. It runs until the forms of that are stable,
        and then ``check`` may still raise. ``block_forms`` are for `_in_blocks`.
        """
        graph, forms = self.graph, dict(block_forms or {})
        initial = {key: first(key) for key in forms}
        limit = node_of(graph, count, INDEX)
        for _ in range(_MOST_PASSES):
            firsts, since = _parts_of(initial, forms), Step.next_number()
            with self.region(True, replays, True) as region:
                region.index = graph.add("index", (), (), INDEX, key=region)
                graph.bounds[region.index] = Bounds(0, max(graph.bounds_of(limit).high - 1, 0))
                given = [self._carried(region, *part) for part in firsts]
                found = body(self.example(0, region.index), _assembled(forms, given))
                found_forms = {key: form_of(x) for key, x in found.state.items() if x is not None}
            initial |= {key: first(key) for key in found_forms if key not in forms}
            wanted = {
                k: joined(forms.get(k) or form_of(initial[k]), x) for k, x in found_forms.items()
            }
            if found.is_complete and wanted.items() <= forms.items():
                break
            forms |= wanted
        else:
            raise Unstageable("its steps keep changing other values")
        check()
        is_taped = any(isinstance(form, Taped) for _, form in firsts)
        may_split = is_taped and type(count) is int and found.stop is False and block_forms is None
        if may_split and replays is None and (length := block_length(region, count)):
            return self._in_blocks(count, length, body, initial, forms)
        with graph.inside(region):
            lasts = _parts_of(found.state, forms)
            region.results, region.is_reversed = self._nodes_of(lasts), is_reversed
            if found.stop is not False:
                region.stop = node_of(graph, found.stop, BOOL)
        stretch = Stretch(region, range(since, Step.next_number()), given, lasts)
        owner = self._closed("loop", [limit, *self._nodes_of(firsts)], [region])
        if region.stop is not None:
            count = self.example(1, graph.add("steps", [owner], (), INDEX))
        boxes = self._outcomes(owner, count, firsts, [stretch], lasts, False)
        for box, (last, _) in zip(boxes, lasts) if graph.bounds_of(limit).low > 0 else ():
            if isinstance(box, RecordedBox) and isinstance(
                last, RecordedBox
            ):  # not the first value
                box._may_be = last._may_be if type(last._value) is type(box._value) else box._may_be
        return _assembled(forms, boxes)

    def _in_blocks(
        self,
        count: int,
        length: int,
        body: Callable[[RecordedBox, State], Pass],
        initial: State,
        forms: dict[Hashable, Form],
    ) -> State:
        """The same loop, of which reverse mode keeps only the state at the start of each block."""

        def block(k: RecordedBox, given: State) -> Pass:
            def step(i: RecordedBox, state: State) -> Pass:
                self.graph.region.is_run_again = True
                return body(k * length + i, state)

            steps = np.minimum(count - k * length, length)
            return Pass(self.loop(steps, step, given.get, block_forms=forms))

        return self.loop(-(-count // length), block, initial.get, block_forms=forms)

    def branch(
        self,
        condition: Value,
        sides: Sequence[Side],
        replays: Sequence[Region | None] = (None, None),
    ) -> State:
        """The results of the first side if the condition holds, and else those of the second."""
        graph, taken = self.graph, 0 if peek(condition) else 1
        test, regions, steps, collectors = node_of(graph, condition, BOOL), [], [], []
        for k, side in enumerate(sides):
            since = Step.next_number()
            with self.region(False, replays[k], k == taken) as region:
                collectors.append(side())
            regions.append(region)
            steps.append(range(since, Step.next_number()))
        states, found_forms = [], []
        for region, collect in zip(regions, collectors):
            with graph.inside(region):
                states.append(collect())
                found_forms.append({k: form_of(x) for k, x in states[-1].items() if x is not None})
        then, otherwise = found_forms
        forms = {key: joined(then.get(key), otherwise.get(key)) for key in then | otherwise}
        stretches = []
        for region, numbers, state in zip(regions, steps, states):
            with graph.inside(region):
                stretches.append(Stretch(region, numbers, [], _parts_of(state, forms)))
                region.results = self._nodes_of(stretches[-1].results)
        owner, is_true = self._closed("branch", [test], regions), not _is_example(condition)
        boxes = self._outcomes(owner, condition, [], stretches, stretches[taken].results, is_true)
        return _assembled(forms, boxes)

    def _carried(self, region: Region, first: Value, form: Number | Taped) -> Box:
        if isinstance(form, Taped):
            tape = form.trace
            return tape.note_example(tape.input(form.shape, np.zeros((), form.dtype)), first)
        j = len(region.carried)
        region.carried.append(self.graph.add("carried", (), form.shape, form.dtype, j, (region, j)))
        return self._typed(first, form, region.carried[j], False)

    def _typed(self, x: Value, form: Number, node: Node, is_true: bool) -> RecordedBox:
        box = self.example(example_of(x, form), node, is_true)
        box._may_be = form.may_be
        return box

    def _nodes_of(self, found: list[Part]) -> list[Node]:
        graph = self.graph
        for x, form in found:
            if isinstance(x, RecordedBox) and x.dtype == INDEX and form.dtype != INDEX:
                graph.guard(is_exact_integer(graph, node_of(graph, x)))
        return [
            graph.zero(form.shape, form.dtype) if x is None else node_of(graph, x, form.dtype)
            for x, form in found
            if isinstance(form, Number)
        ]

    def _closed(self, op: str, inputs: list[Node], regions: list[Region]) -> Node:
        graph, self.has_regions = self.graph, True
        owner = graph.add(op, inputs, (), None, tuple(regions))
        for region in regions:
            region.owner, region.row = owner, graph.add("row", [owner], (), INDEX)
        if any(region.effects for region in regions):
            graph.region.effects.append(owner)
        return owner

    def _outcomes(
        self,
        owner: Node,
        test: Value,
        firsts: list[Part],
        stretches: list[Stretch],
        examples: list[Part],
        is_true: bool,
    ) -> list[Box]:
        boxes: dict[int, Box] = {}
        numbers = [(i, x, form) for i, (x, form) in enumerate(examples) if isinstance(form, Number)]
        for j, (i, x, form) in enumerate(numbers):
            node = self.graph.add("outcome", [owner], form.shape, form.dtype, j)
            boxes[i] = self._typed(x, form, node, is_true and not _is_example(x))
        self.has_examples |= not is_true or any(_is_example(x) for _, x, _ in numbers)
        tapes = [form.trace for _, form in examples if isinstance(form, Taped)]
        tapes += [x for x in active_traces.get() if isinstance(x, Tape) and x.level > self.level]
        for tape in dict.fromkeys(tapes):
            own = [
                i for i, (_, form) in enumerate(examples) if getattr(form, "trace", None) is tape
            ]
            for i, box in zip(own, self._on_tape(tape, own, test, firsts, stretches)):
                boxes[i] = tape.note_example(box, examples[i][0])
        return [boxes[i] for i in range(len(examples))]

    def _on_tape(
        self, tape: Tape, own: list[int], test: Value, firsts: list[Part], stretches: list[Stretch]
    ) -> list[TapeBox]:
        """The results at the positions ``own``, which are tangents on that tape."""
        raise NotImplementedError


def _is_example(x: Value) -> bool:
    return isinstance(x, RecordedBox) and x._is_example


def _parts_of(state: Mapping[Hashable, Value], forms: dict[Hashable, Form]) -> list[Part]:
    found = [part for key, form in forms.items() for part in parts(state.get(key), form)]
    if len(found) > _MOST_PARTS:
        raise Unstageable("it changes too many separate numbers; keep them in an array")
    return found


def _assembled(forms: dict[Hashable, Form], boxes: list[Box]) -> State:
    remaining = iter(boxes)
    return {key: assembled(form, remaining) for key, form in forms.items()}
