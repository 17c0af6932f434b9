"""`checkpoint`: reverse mode runs a function's steps again, instead of keeping what they need.

The first run notes each step. Its results then get their tangents from one step of the tape, which
holds that list and the values that came from outside, whether as arguments or through a closure.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..containers import flatten, leaves_of, with_leaves_replaced
from ..core import ZERO, JVPBox, JVPNode, JVPTrace
from ..linear.tape import Recording, Tape, TapeBox
from ..linear.transpose import Cotangents, Nested, transposed
from ..mutable.opening import CONSTANT_TYPES, opened
from ..mutable.scopes import open_scope
from ..numpy import linear_core as core
from ..numpy.arrays import Array, zeros
from ..observers import Observation, Observer, observers, observing
from ..rewriting.calls import call
from ..rule_types import Arguments, Function, Keywords, TransposeRule, Value
from ..tracer import Primitive, Trace, active_traces, current
from ..wrappers import FunctionLike, require_function


def checkpoint(f: Function) -> Function:
    """``f``, but reverse mode computes its steps again instead of keeping their values on the tape.

    Cut a long simulation into pieces of about equal length, and memory falls to that of one piece
    and of the states between them. ``f`` may reach traced values through a closure.

    >>> import numpy as np
    >>> from fwdgrad import grad
    >>> twice = checkpoint(lambda x: np.sin(np.sin(x)))
    >>> print(grad(lambda x: twice(twice(x)))(0.0))
    1.0
    """
    return Checkpointed(f)


class Checkpointed(FunctionLike):
    def __init__(self, f: Function) -> None:
        require_function(f, "checkpoint")
        functools.update_wrapper(self, f, updated=())
        self._f = f

    def __call__(self, /, *args: Value, **kwargs: Value) -> Value:
        if open_scope() is None:
            return self._f(*args, **kwargs)
        is_compiled = not all(trace.differentiates for trace in active_traces.get())
        if is_compiled or any(x.needs_whole_tape for x in observers.get()):  # jit has its own plan
            return call(self._f, *args, **kwargs)
        with observing(notes := _Notes()):
            result = call(self._f, *args, **kwargs)
        boxes: list[Value] = []
        with_leaves_replaced(lambda x: boxes.append(opened(x)) or x, result, CONSTANT_TYPES)  # type: ignore[func-returns-value]
        while notes.logs:
            notes.logs.popitem()[1].cut(boxes)
        return result


class _Earlier(NamedTuple):
    """Stands for an input or for the result of an earlier step."""

    position: int


class _LoggedStep(NamedTuple):
    op: Primitive
    args: Arguments
    kwargs: Keywords
    results: list[int | None]  # the position of each leaf that has a tangent


class _Notes(Observer):
    def __init__(self) -> None:
        self.logs: dict[Trace, _Log] = {}

    def notice(self, step: Observation) -> None:
        if step.kind == "primitive":
            tangents = [x._node.g for x in step.args if step.trace.owns(x)]
            tape = getattr(tangents[0], "_trace", None)
            if type(tape) is Tape and all(map(tape.owns, tangents)):
                if step.trace not in self.logs:
                    self.logs[step.trace] = _Log(step.trace, tape)
                self.logs[step.trace].add(step)


class _Log:
    def __init__(self, trace: Trace, tape: Tape) -> None:
        self._trace, self._tape = trace, tape
        self._positions: dict[JVPNode, int] = {}
        self._inputs: dict[int, tuple[Value, TapeBox]] = {}
        self._steps: list[_LoggedStep] = []

    def add(self, step: Observation) -> None:
        if step.op in (core.getitem, core.scatter) and not self._is_result(step.args[0]):
            return  # that array may be overwritten in place, so the tape keeps this step as usual
        results = [self._number(x) if self._trace.owns(x) else None for x in leaves_of(step.result)]
        if any(position is not None for position in results):
            args = [
                self._earlier(x) if self._trace.owns(x) else self._tape.keep(x) for x in step.args
            ]
            self._steps.append(_LoggedStep(step.op, args, self._tape.keep(step.kwargs), results))  # type: ignore[arg-type]

    def _is_result(self, x: Value) -> bool:
        position = self._positions.get(x._node) if self._trace.owns(x) else None
        return position is not None and position not in self._inputs

    def _number(self, box: JVPBox) -> int:
        return self._positions.setdefault(box._node, len(self._positions))

    def _earlier(self, box: JVPBox) -> _Earlier:
        if box._node not in self._positions:
            self._inputs[self._number(box)] = box._value, box._node.g
        return _Earlier(self._positions[box._node])

    def cut(self, results: list[Value]) -> None:
        """Give the results tangents that lead straight to the inputs, which frees all between."""
        boxes = {x._node: x for result in results for x in _layers(result) if self._is_result(x)}
        nodes = [node for node in boxes if self._tape.owns(node.g)]
        if nodes:
            values = {position: value for position, (value, _) in self._inputs.items()}
            tangents = [g for _, g in self._inputs.values()]
            op = _Rerun(self._steps, values, [self._positions[node] for node in nodes], tangents)
            examples = [node.g._value for node in nodes]
            found = self._tape.record(op, list(range(len(tangents))), tangents, {}, examples)
            for node, g in zip(nodes, found):
                node.g = g


def _layers(x: Value) -> Iterator[JVPBox]:
    if isinstance(x, JVPBox):
        yield x
        yield from _layers(x._value)
        yield from _layers(x._node.g)


class _Rerun(Nested):
    def __init__(
        self,
        steps: list[_LoggedStep],
        values: dict[int, Value],
        outputs: list[int],
        tangents: Sequence[TapeBox],
    ) -> None:
        super().__init__(self.__call__, "checkpoint")
        self._steps, self._values, self._outputs = steps, values, outputs
        self._inputs = [g._step for g in tangents]
        self.rules.transpose = TransposeRule(NotImplemented, range(len(tangents)))
        self._last_uses = {
            x.position: k for k, step in enumerate(steps) for x in step.args if type(x) is _Earlier
        } | dict.fromkeys(outputs)

    def __call__(self, /, *tangents: Value, **_: Value) -> list[Array]:
        with JVPTrace() as trace:
            pairs = zip(self._values.items(), tangents)
            known = {position: trace.box(current(x), g, self.name) for (position, x), g in pairs}
            for k, step in enumerate(self._steps):
                args = [known[x.position] if type(x) is _Earlier else x for x in step.args]
                known |= zip(step.results, flatten(step.op(*args, **step.kwargs))[0])  # type: ignore[arg-type]
                for x in step.args:
                    if type(x) is _Earlier and self._last_uses[x.position] == k:
                        known.pop(x.position, None)
            found = [trace.unbox(known[position]) for position in self._outputs]
        return [zeros(getattr(x, "shape", ()), x) if g is ZERO else g for x, g in found]

    def pass_back(self, found: Cotangents, cts: dict[int, Array]) -> None:
        if not cts:
            return
        with Tape() as tape:
            seeds = [tape.input(step.example.shape, step.example) for step in self._inputs]
            outputs = [tape.step_of(g) for g in self(*seeds)]
        recording = Recording([seed._step for seed in seeds], outputs)
        given = [cts.get(j) for j in range(len(outputs))]
        for step, ct in zip(self._inputs, transposed(recording, given, once=True)):
            if ct is not None:
                found.add(step, ct)
