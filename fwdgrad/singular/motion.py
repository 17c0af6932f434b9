"""How fast a value moves when each input changes by its own size.

Mostly its tangent says so. But the tangent of ``x * x`` or ``norm(x)`` is zero at zero, just as that of
``0 * x`` is. So such a zero remembers its `Recipe`, from which it is computed again at a nudged point.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..containers import map_leaves
from ..core import JVPBox, JVPNode
from ..linear.batch import BatchBox
from ..linear.tape import Step, TapeBox, steps_to
from ..numpy.arrays import Array
from ..numpy.numpy_boxes import JVPArrayBox
from ..rule_types import Arguments, Keywords, Tangent, Value
from ..tracer import Primitive, Trace, peek

_NUDGE = 1e-4
_DEEPEST = 6  # steps that a zero remembers


class Recipe(NamedTuple):
    op: Primitive
    args: Arguments
    kwargs: Keywords
    depth: int


class MarkedNode(JVPNode):
    """``taint`` is NaN where the value depends on a step that is in one of the ``doubts``."""

    __slots__ = ("doubts", "recipe", "taint")

    def __init__(self, g: Tangent) -> None:
        self.g = g
        self.recipe: Recipe | None = None
        self.taint: Array | None = None
        self.doubts: frozenset[Value] = frozenset()


def marked(box: JVPBox) -> MarkedNode:
    if not isinstance(box._node, MarkedNode):
        box._node = MarkedNode(box._node.g)
    return box._node


def recipe_of(x: Value) -> Recipe | None:
    node = x._node if isinstance(x, JVPBox) else None
    return node.recipe if isinstance(node, MarkedNode) else None


def remember(box: JVPBox, op: Primitive, args: Arguments, kwargs: Keywords) -> None:
    kept, depth = list(args), 0
    for i, x in enumerate(args):
        if box._trace.owns(x) and (recipe := recipe_of(x)):
            if recipe.depth < _DEEPEST:
                depth = max(depth, recipe.depth)
            else:
                kept[i] = JVPArrayBox(x._value, x._trace, JVPNode(x._node.g))
    marked(box).recipe = Recipe(op, kept, kwargs, depth + 1)


def is_surely_still(box: JVPBox) -> bool:
    """A quick test, for the zeros that a simulation meets in every step."""
    g = box._node.g
    g = g._rows if type(g) is BatchBox else g
    return isinstance(g, np.generic | np.ndarray) and not (recipe_of(box) or np.count_nonzero(g))


class Motion:
    """Along one direction: the user's tangent, or a mixture of all that a batch or a tape has."""

    def __init__(self, trace: Trace, inputs: Sequence[Value]) -> None:
        self._trace, self._since = trace, Step.next_number()
        self._inputs = [x for x in inputs if isinstance(x, JVPArrayBox)]
        self.has_to_wait = any(type(x._node.g) is TapeBox for x in self._inputs)  # for `run_tape`
        self._on_tape: dict[Step, Array] = {}

    def of(self, x: Value) -> Array:
        """It is zero for a value that this trace does not follow."""
        if not self._trace.owns(x):
            return np.zeros(())
        if recipe_of(x) is None:
            return self.tangent_of(x)
        return (self._nudged(x, {}) - np.asarray(peek(x))) / _NUDGE

    def tangent_of(self, box: JVPBox) -> Array:
        g = box._node.g
        if type(g) is TapeBox:
            return self._on_tape.get(g._step, np.zeros(()))
        weights, rows = self._weights, _rows(g)
        if isinstance(rows, dict):
            return sum(
                (weights[k] * row for k, row in rows.items() if k < len(weights)), np.zeros(g.shape)
            )
        return np.tensordot(weights[: len(rows)], rows[: len(weights)], 1)

    def has_input_near(self, size: float) -> bool:
        sizes = [np.abs(peek(x)) for x in self._inputs]
        return any(np.any((size / 100 <= x) & (x <= 100 * size)) for x in sizes)

    def _nudged(self, x: Value, known: dict[int, Value]) -> Value:
        if not self._trace.owns(x):
            return peek(x)
        if id(x) not in known:
            known[id(x)] = (peek(x) + _NUDGE * self.tangent_of(x))[()]
            if recipe := recipe_of(x):
                args = [self._nudged(arg, known) for arg in recipe.args]
                with contextlib.suppress(ArithmeticError, ValueError):  # as `math` raises
                    known[id(x)] = recipe.op.kernel(*args, **recipe.kwargs)
        return known[id(x)]

    @functools.cached_property
    def _weights(self) -> Array:
        """For each tangent: a step that moves no input by much more than its size."""
        stacks = [(x, _rows(x._node.g)) for x in self._inputs]
        stacks = [(x, rows) for x, rows in stacks if not isinstance(rows, dict)]
        steps = np.full(max([len(rows) for _, rows in stacks], default=1), np.inf)
        for box, rows in stacks:
            sizes, speeds = np.abs(np.ravel(peek(box))), np.abs(rows).reshape(len(rows), -1)
            moved = np.max(sizes * (speeds > 0), 1, initial=0)
            moved = np.where(moved > 0, moved, _size_for_zeros(sizes))
            steps[: len(rows)] = np.fmin(steps[: len(rows)], moved / np.max(speeds, 1, initial=0))
        return np.where(np.isfinite(steps), steps, 0) * irregular(0, len(steps))

    def run_tape(self, boxes: Iterable[Value]) -> None:
        """One forward pass, which finds the tangents that `of` needs for these boxes."""
        tangents = [x._node.g for box in boxes for x in self._with_sources(box)]
        wanted = {g._step for g in tangents if type(g) is TapeBox}
        taped = [x for x in self._inputs if type(x._node.g) is TapeBox]
        values = {x._node.g._step: _seed(x, 1000 * k) for k, x in enumerate(taped)}
        same = taped[0]._node.g._trace.in_example
        steps = steps_to(wanted, self._since)
        while inside := {same.get(step) for step in steps} - {None, *steps}:
            steps = steps_to([*steps, *inside], self._since)
        last_uses = {step.args[i]: step for step in steps for i in step.argnums}
        last_uses |= dict.fromkeys(same.values())
        for step in steps:
            if step in same:
                values[step] = np.array(values.get(same[step], np.zeros_like(step.example)))
            elif step not in values:
                values[step] = self._result(step, values)
            if step in wanted:
                self._on_tape[step] = np.array(values[step])  # a later step may overwrite it
            for i in step.argnums:
                if last_uses[step.args[i]] is step:
                    values.pop(step.args[i], None)

    def _result(self, step: Step, values: dict[Step, Value]) -> Value:
        if step.op is not None and step.number >= self._since:
            args = [values[x] if i in step.argnums else peek(x) for i, x in enumerate(step.args)]
            with contextlib.suppress(Exception):  # a reverse rule has no way forward
                return map_leaves(peek, step.op(*args, **step.kwargs))
        return map_leaves(np.zeros_like if step.op is None else np.ones_like, step.example)

    def _with_sources(self, x: Value) -> Iterator[JVPBox]:
        if self._trace.owns(x):
            yield x
            for arg in recipe.args if (recipe := recipe_of(x)) else ():
                yield from self._with_sources(arg)


def _rows(g: Tangent) -> Value:
    """A stack of plain tangents, or a dict of those that are not zero."""
    if type(g) is not BatchBox:
        return np.asarray(peek(g))[None]
    return map_leaves(peek, g._rows)


def _size_for_zeros(sizes: Array) -> float:
    """An input that is zero has no size, so it takes that of its neighbours if they are small."""
    return min(np.max(sizes, where=np.isfinite(sizes), initial=0), 1) or 1


def _seed(box: JVPBox, first: int) -> Array:
    sizes = np.abs(value := np.asarray(peek(box)))
    sizes = np.where((sizes > 0) & np.isfinite(sizes), sizes, _size_for_zeros(sizes))
    seed = sizes * irregular(first, sizes.size).reshape(sizes.shape)
    return (seed * (1 + 0.5j if value.dtype.kind == "c" else 1)).astype(value.dtype)[()]


def irregular(first: int, count: int) -> Array:
    """Numbers between 0.5 and 1.5, among which no simple sum cancels."""
    return 0.5 + np.sqrt(np.arange(first, first + count) * np.pi + 1) * 1e3 % 1
