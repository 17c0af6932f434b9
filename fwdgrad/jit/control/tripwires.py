"""Tells the first call of a staged loop whether it has met a singular point.

The recording sees only examples of a loop's values. So a comparison in it gets a guard that fails at
a near tie. The guards are armed for one run. If that fails, the function runs once more in Python,
where `singular` can examine the tie.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

import numpy as np

from ...numpy.arrays import dtype_of, shape_of
from ...rule_types import Value
from ...tracer import Box
from ..graph import BOOL, DOUBLE, Node, Region
from ..lower import node_of
from ..simplify import Builder

_LONGEST_BISECTION = 300  # steps
# Within another loop there are many more comparisons, which must not come that near by chance.
_NEAR, _NEAR_IF_NESTED = 1e-5, 1e-9


class Tripwires:
    def __init__(self) -> None:
        self.loop_lengths: list[float] = []  # of the loops being recorded; 0 for a `while`
        self._armed = np.zeros(())  # the compiled code reads this very array
        self._for_equality: list[tuple[Region, Node]] = []
        self.exist = False

    def add(self, graph: Builder, a: Value, b: Value, is_equality: bool) -> None:
        if shape_of(a) or shape_of(b) or dtype_of(a).kind == "c" or dtype_of(b).kind == "c":
            return
        constant = next((abs(x) for x in (a, b) if not isinstance(x, Box)), None)
        is_tolerance = constant is not None and 0 < constant <= 1e-4
        if not is_equality and (is_tolerance or (self.loop_lengths and not self._may_bisect)):
            return
        x, y = node_of(graph, a, DOUBLE), node_of(graph, b, DOUBLE)
        gap = _apply(graph, "absolute", _apply(graph, "subtract", x, y))
        size: Node | float = 1
        if constant != 0:
            size = _apply(graph, "add", _apply(graph, "absolute", x), is_equality * 1e-300)
        trips = _apply(graph, "less", gap, _apply(graph, "multiply", self._margin(graph), size))
        if not is_equality:
            nears_zero = (x if isinstance(a, Box) else y) if constant == 0 else None
            for sign in self._signs_of_bisection(graph, gap, nears_zero):
                trips = _apply(graph, "logical_and", trips, sign)
        before = len(graph.region.effects)
        graph.guard(_apply(graph, "logical_not", trips))
        if is_equality:
            self._for_equality += [(graph.region, x) for x in graph.region.effects[before:]]
        self.exist = True

    @property
    def _may_bisect(self) -> bool:
        return bool(self.loop_lengths) and self.loop_lengths[-1] <= _LONGEST_BISECTION

    def _margin(self, graph: Builder) -> Node:
        """The relative gap that counts as a near tie. It is zero unless the guards are armed."""
        near = _NEAR if self._may_bisect and len(self.loop_lengths) == 1 else _NEAR_IF_NESTED
        armed = graph.add("constant", (), (), DOUBLE, self._armed, key=id(self._armed))
        return _apply(graph, "multiply", armed, near)

    def _signs_of_bisection(
        self, graph: Builder, gap: Node, nears_zero: Node | None
    ) -> Iterator[Node]:
        """What also has to hold for a near tie in ``<`` or ``>`` to be suspect."""
        # An exact tie is mostly an empty store, whose zero does not move.
        yield _apply(graph, "less", 0, gap)
        if self.loop_lengths[-1:] == [0]:
            # As in `while t < end`, a long loop comes near to its limit without any bisection.
            step = next(x.index for x in graph.region.ancestors() if x.is_loop)
            yield _apply(graph, "less", graph.cast(step, DOUBLE), _LONGEST_BISECTION)
        if nears_zero is not None and len(self.loop_lengths) > 1:
            # A bisection nears zero from both sides, and an amount that dies out only from above.
            yield _apply(graph, "less", nears_zero, 0)

    def drop_those_for_equality(self) -> None:
        """For a long run. It is apt to meet a harmless one, and would take long to run in Python."""
        for region, guard in self._for_equality:
            if guard in region.effects:
                region.effects.remove(guard)

    @contextlib.contextmanager
    def armed(self) -> Iterator[None]:
        self._armed[...] = 1
        try:
            yield
        finally:
            self._armed[...] = 0


def _apply(graph: Builder, op: str, *operands: Node | float) -> Node:
    nodes = [x if isinstance(x, Node) else graph.literal(x, (), DOUBLE) for x in operands]
    return graph.apply(op, BOOL if op.startswith(("less", "logical")) else DOUBLE, *nodes)
