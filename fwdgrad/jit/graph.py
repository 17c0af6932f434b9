"""The recorded program: small nodes, each made once, in the order in which they ran.

| op | inputs | attr |
|---|---|---|
| input, constant | | the argument's position; the array |
| literal, zero | | the one value of all elements; zero is a tangent known to vanish |
| an entry of `ELEMENTWISE` | operands of the node's shape, already cast | |
| view | a source that is no view | a `View` |
| reduce | operand | the operation, and the axes that disappear |
| gather | source, flat positions | |
| join | pieces | the `View` of the result that each fills |
| update | base, value | the `View` of the result to write, and whether to add |
| scatter | base, value, flat positions | whether to add |
| call, result | the traced operands; the call | a `Call`; which of its results |
| guard | a condition that must hold everywhere | |
"""

from __future__ import annotations

import math
import operator
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from ..containers import flatten
from ..numpy.devices import DEVICE_TYPES
from ..numpy.numpy_boxes import PLAIN_TYPES
from ..numpy.numpy_wrapper import PYTHON_DTYPES, Array, Shape, dtype_of, shape_of
from .views import View

BOOL, INDEX, DOUBLE = np.dtype(bool), np.dtype(np.int64), np.dtype(np.float64)


class GuardFailed(Exception):
    """The arguments lead the function down another path than the recorded one."""


class Node:
    __slots__ = ("attr", "dtype", "inputs", "op", "shape")

    def __init__(
        self, op: str, inputs: Sequence[Node], shape: Shape, dtype: Any, attr: Any
    ) -> None:
        self.op, self.inputs, self.shape, self.dtype, self.attr = op, inputs, shape, dtype, attr

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def source(self) -> Node:
        """The node whose memory this one reads."""
        return self.inputs[0] if self.op == "view" else self

    @property
    def view(self) -> View:
        return self.attr if self.op == "view" else View.whole(self.shape)

    @property
    def is_uniform(self) -> bool:
        return self.op in ("literal", "zero")


class Graph:
    def __init__(self) -> None:
        self._nodes: dict[Any, Node] = {}
        self.effects: list[Node] = []  # needed even if no output depends on them

    def __len__(self) -> int:
        return len(self._nodes)

    def add(
        self,
        op: str,
        inputs: Sequence[Node],
        shape: Shape,
        dtype: Any,
        attr: Any = None,
        key: Any = None,
    ) -> Node:
        """The one node with these parts: that is all it takes to share common subexpressions."""
        identity = op, tuple(inputs), shape, dtype, attr if key is None else key
        return self._nodes.setdefault(identity, Node(op, identity[1], shape, dtype, attr))

    def needed_for(self, outputs: Iterable[Node]) -> list[Node]:
        """The nodes without dead code, in order."""
        needed = {*outputs, *self.effects}
        for node in reversed(self._nodes.values()):
            if node in needed:
                needed.update(node.inputs)
        return [node for node in self._nodes.values() if node in needed]


def last_readers(nodes: Sequence[Node], outputs: Iterable[Node]) -> dict[Node, Node | None]:
    """For each source, the node after which its memory is free. None if it is an output."""
    last: dict[Node, Node | None] = {
        operand.source: node for node in nodes if node.op != "view" for operand in node.inputs
    }
    return last | {output.source: None for output in outputs}


def restorer(value: Any) -> Callable[[Array], Any]:
    """What turns the array of a node back into the kind of object that was recorded."""
    if isinstance(value, np.ndarray):
        return np.asarray
    if type(value) in DEVICE_TYPES:
        return sys.modules["cupy"].asarray
    return (
        operator.methodcaller("item") if type(value) in PYTHON_DTYPES else operator.itemgetter(())
    )


def contiguous(x: Any) -> Array:
    return (sys.modules["cupy"] if type(x) in DEVICE_TYPES else np).asarray(x, order="C")


def _read_only(array: Array) -> Array:
    if type(array) in DEVICE_TYPES:  # CuPy has no such flag
        return array
    view = array.view()
    view.flags.writeable = False
    return view


class Call:
    """A step that stays in Python. Its results have to have the shapes that they had at first."""

    def __init__(self, name: str, fun: Any, arguments: Any, traced: list[int], ans: Any) -> None:
        self.name, self.fun = name, fun
        args, self.kwargs = arguments
        self.slots = [(i, restorer(args[i])) for i in traced]
        self.args = [None if i in traced else arg for i, arg in enumerate(args)]
        leaves, self.structure = flatten(ans)
        self.types = [None if x is None else (shape_of(x), dtype_of(x)) for x in leaves]
        # Some of NumPy's functions write only for some data. Others' may refuse a read-only array.
        self.protects_operands = name.startswith("numpy.")
        self.is_harmless = False  # whether it may run although an earlier guard has failed

    def __call__(self, operands: Sequence[Array]) -> list[Array]:
        """Return each result as a contiguous array that shares no memory with an operand."""
        args = self.args.copy()
        for (i, restore), operand in zip(self.slots, operands):
            args[i] = restore(_read_only(operand) if self.protects_operands else operand)
        try:
            ans = self.fun(*args, **self.kwargs)
            leaves, structure = flatten(ans) if type(ans) not in PLAIN_TYPES else ([ans], None)
            results: list[Any] = [x if x is None else contiguous(x) for x in leaves]
        except Exception as error:  # the function itself gets to meet the error, and may catch it
            raise GuardFailed from error
        if structure != self.structure:
            raise GuardFailed
        for i, x in enumerate(results):
            if (x if x is None else (x.shape, x.dtype)) != self.types[i]:
                raise GuardFailed
            for operand in operands if x is not None else ():
                may_be_view = x.base is not None or type(x) in DEVICE_TYPES  # CuPy's may lack one
                if x is operand or (
                    may_be_view and type(x) is type(operand) and np.may_share_memory(x, operand)
                ):
                    x = results[i] = x.copy()
        return results
