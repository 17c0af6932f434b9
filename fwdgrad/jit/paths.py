"""One path through a function: from its recording to something that runs it again."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ..containers import Structure, flatten, unflatten
from ..labelled.wrappers import open_any
from ..numpy import linear_core as core
from ..numpy.arrays import array_module
from ..numpy.devices import is_array
from ..tracer import Box, Primitive, current
from . import record as record_module
from .arguments import own_copy
from .build import BuildError
from .device import OnDevice
from .frozen import FrozenState
from .graph import Node
from .hosts import OnHost, own_memory
from .lower import node_of
from .program import Program
from .python_calls import restorer
from .record import RecordTrace, is_numeric
from .simplify import Builder

_fresh_copy = Primitive(lambda x: array_module(x).array(x), "copy")


class Path:
    """Running it on the inputs of another call gives that call's result, or `GuardFailed`."""

    def __init__(
        self, trace: RecordTrace, result: Any, leaves: list[Any], structure: Structure | None
    ) -> None:
        self._makers: dict[int, Callable[[Any], Any]] = {}  # of sparse matrices, from their entries
        self._structure = self._without_matrices(structure, itertools.count())
        self._outputs: list[Node] = []
        self._constants: list[Any] = []
        self._traced: list[tuple[int, Callable[[Any], Any]]] = []
        for i, leaf in enumerate(map(current, leaves)):
            if trace.owns(leaf):
                leaf, restore = _untransposed(leaf)
                self._traced.append((i, restore))
                self._outputs += self._own_memory(trace, leaf)
            elif not (is_numeric(leaf) or isinstance(leaf, int | str | bytes | None)):
                trace.give_up(f"it returns a {type(leaf).__name__}")
            self._constants.append(None if isinstance(leaf, Box) else _copy_if_array(leaf))
        self._has_arrays = any(is_array(x) for x in self._constants)
        parts = result if type(result) is tuple else [result]
        self._is_flat = all(isinstance(x, Box) and trace.owns(current(x)) for x in parts)
        self._graph: Builder | None = trace.graph
        self.is_staged = getattr(trace, "has_regions", False)
        self.is_long = getattr(trace, "unrolled_size", 0) > record_module.MAX_NODES
        self.why_it_fails = getattr(trace, "why_it_failed", "")
        self.slow_loop = getattr(trace, "slow_loop", "")
        self.last_unrolled = getattr(trace, "last_unrolled", "")
        self.source, self.build_failure = "", ""
        self.frozen: FrozenState | None = None  # unless there is no need to look at it any more
        self._run: Callable[[Sequence[Any]], list[Any]]

    def _without_matrices(
        self, structure: Structure | None, positions: Iterator[int]
    ) -> Structure | None:
        if structure is None or hasattr(structure.kind, "_maker"):
            position = next(positions)
            if structure is not None:
                self._makers[position] = unflatten(structure, [None])._maker()
            return None
        return structure._replace(
            children=tuple(self._without_matrices(x, positions) for x in structure.children)
        )

    def rebuilt(self, leaves: list[Any]) -> Any:
        for i, make in self._makers.items():
            leaves[i] = make(leaves[i])
        return unflatten(self._structure, leaves)

    def _own_memory(self, trace: RecordTrace, leaf: Any) -> list[Node]:
        """A node for the leaf that shares its memory with no argument, constant or other output."""
        if trace.failure:
            return []
        if not trace.can_compile(leaf) or leaf.size == 0 or trace.stays_on_host(leaf):
            copied = _fresh_copy(leaf)
            return [copied._graph_node] if trace.owns(copied) else []
        return [own_memory(trace.graph, node_of(trace.graph, leaf), self._outputs)]

    def compile(self) -> None:
        graph, outputs = self._graph, self._outputs
        assert graph is not None
        self._graph, self._outputs = None, []
        if graph.for_device:
            nodes = Program(graph.root, outputs).nodes_of(graph.root)
            on_device = OnDevice(nodes, outputs, graph.on_host)
            self._run, self.source = on_device.run, on_device.source
        else:
            on_host = OnHost(graph.root, outputs, self.is_staged)
            self._run, self.source = on_host.run, on_host.source
            self.build_failure = on_host.build_failure

    def __call__(self, inputs: Sequence[Any]) -> Any:
        arrays = self._run(inputs)
        if self._is_flat:  # most results are, and a small kernel is quicker than unflatten
            leaves = [restore(x) for (_, restore), x in zip(self._traced, arrays)]
            return leaves[0] if self._structure is None else tuple(leaves)
        leaves = self._constants.copy()
        if self._has_arrays:
            leaves = [_copy_if_array(leaf) for leaf in leaves]
        for (i, restore), array in zip(self._traced, arrays):
            leaves[i] = restore(array)
        return self.rebuilt(leaves)


def _untransposed(leaf: Any) -> tuple[Box, Callable[[Any], Any]]:
    """A result that is a transpose, as a Jacobian is, is stored as it was before, and then viewed."""
    strides = leaf._graph_node.view.strides
    order = tuple(sorted(range(len(strides)), key=lambda axis: -strides[axis]))
    if leaf._graph_node.op != "view" or 0 in strides or order == tuple(sorted(order)):
        return leaf, restorer(leaf._value)
    stored = core.transpose(leaf, order)
    back = operator.methodcaller("transpose", [order.index(axis) for axis in sorted(order)])
    return (stored, back) if isinstance(stored, Box) else (leaf, restorer(leaf._value))


def _copy_if_array(x: Any) -> Any:
    return x.copy("K") if is_array(x) else x


def record(
    run: Callable[[list[Any]], Any], inputs: Sequence[Any], trace: RecordTrace
) -> tuple[Any, Path | str]:
    """Run a function of ``inputs``. Return its result, and its path or why there is none."""
    with trace:
        result = run([trace.input(own_copy(x), position) for position, x in enumerate(inputs)])
        trace.check_escaped()
        leaves, structure = flatten(result, open_any)
        path = Path(trace, result, leaves, structure)
        values = [leaf._value if trace.owns(leaf) else leaf for leaf in map(current, leaves)]
    result = path.rebuilt([*map(_copy_if_array, values)])
    failure = trace.failure
    del leaves
    trace.give_up("it has ended")  # so that a value that outlives the trace does not hold the graph
    if failure:
        return result, failure
    try:
        path.compile()
    except BuildError as error:
        return result, str(error)
    return result, path
