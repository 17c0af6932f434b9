"""Recording inside loops and branches, where the true values are not known.

A loop is recorded without being run, so the boxes in it and after it hold examples. Where Python
needs a true value after all, the program so far is compiled and run: see `StagingTrace.settle`.
"""

from __future__ import annotations

import contextlib
import re
import threading
import warnings
import weakref
from collections.abc import Iterator
from typing import NoReturn

import numpy as np

from ...checked import CheckedPrimitive
from ...containers import flatten, leaves_of, unflatten
from ...numpy import linear_core as core
from ...numpy.arrays import PYTHON_DTYPES, dtype_of, shape_of
from ...numpy.operators import Operator
from ...rule_types import Arguments, Keywords, Value
from ...tracer import Box, Primitive, current
from ..boxes import RecordedBox
from ..build import BuildError
from ..graph import BOOL, GuardFailed, Node, Region
from ..hosts import OnHost, own_memory
from ..lower import lowerings
from ..lower_matrices import matrix_rules
from ..lower_numbers import is_exact_integer, special_function
from ..python_calls import restorer
from ..record import RecordTrace, is_numeric
from ..residuals import LeftItsRegion
from .mixed import narrower_type, would_differ
from .tripwires import Tripwires

_MOST_ASSUMPTIONS = 2000
_MOST_SETTLEMENTS = 6  # since each is a compilation
# For any other function whose result has a size that depends on the values, a guard fails.
_SIZED_BY_VALUES = re.compile(
    "nonzero|argwhere|unique|(diff|sect|union|xor)1d|bincount|trim_zeros|compress|extract|repeat|"
    "arange|roots|find_peaks"
)


class Unstageable(BaseException):
    """The innermost loop or branch cannot be recorded as one. No ``except Exception`` stops this."""


class Mismatch(Unstageable):
    """A value is of another type after a step than before. After the first step, it may not be."""


class Again(BaseException):
    """Something had to be prepared outside a loop, which can now be recorded."""


class Restart(BaseException):
    """What has been staged cannot stand, so the function has to run again without staging."""


class StagingTrace(RecordTrace):
    def __init__(self) -> None:
        super().__init__(for_device=False)
        self.thread = threading.get_ident()
        self.has_regions = self.has_examples = self.has_taped_regions = False
        self.is_taken = True  # whether the examples lead into the current region
        self.assumption = ""  # the first that a guard inside a region stands for
        self.problem: BaseException | None = None  # kept, since a bare except may swallow it
        self.unrolled_size = 0  # roughly, of the graph if its loops were not staged
        # Why the loop that is now being unrolled is, the last one was, and the first long one was.
        self.unrolling = self.last_unrolled = self.slow_loop = ""
        self.tripwires = Tripwires()
        self._settlements = 0
        self._inputs: list[Value] = []
        self._examples: list[weakref.ref[RecordedBox]] = []
        self._used_stand_ins = False

    @property
    def is_in_region(self) -> bool:
        return self.graph.region is not self.graph.root

    def cannot_stage(self, reason: str, kind: type[BaseException] = Unstageable) -> NoReturn:
        error = kind(reason) if self.is_in_region or kind is Restart else Restart(reason)
        if not isinstance(self.problem, Restart):
            self.problem = error
        raise error

    @contextlib.contextmanager
    def region(self, is_loop: bool, replays: Region | None, is_taken: bool) -> Iterator[Region]:
        region, was_taken = Region(self.graph.region, is_loop, replays), self.is_taken
        region.is_open, self.is_taken = False, was_taken and is_taken
        # A side that is not taken must not warn.
        quiet = {} if "raise" in np.geterr().values() else {"all": "ignore"}
        try:
            with self.graph.inside(region), np.errstate(**quiet):  # type: ignore[arg-type]
                yield region
            if self.problem is not None:
                raise self.problem
        finally:
            self.is_taken = was_taken
            if not isinstance(self.problem, Restart):
                self.problem = None

    def example(self, value: Value, node: Node, is_true: bool = False) -> RecordedBox:
        box = RecordedBox(value, self, node)
        if not is_true:
            self._mark(box)
        return box

    def _mark(self, box: RecordedBox) -> None:
        box._is_example = True
        if box._graph_node.region is self.graph.root:
            self._examples.append(weakref.ref(box))

    def knows(self, box: Box) -> bool:
        return self.is_taken and not getattr(box, "_is_example", False)

    def compares(self, a: Value, b: Value, is_equality: bool) -> None:
        if not self.failure and not all(self.knows(x) for x in (a, b) if self.owns(x)):
            with contextlib.suppress(LeftItsRegion):  # the comparison itself will say so
                self.tripwires.add(self.graph, a, b, is_equality)

    def input(self, value: Value, position: int) -> Box:
        self._inputs.append(value)
        return super().input(value, position)

    # ----- Steps -----

    def process(self, op: Primitive, args: Arguments, kwargs: Keywords) -> Value:
        if self.failure or (op.expansion is not None and op.rules not in lowerings):
            return super().process(op, args, kwargs)
        if self.is_in_region and threading.get_ident() != self.thread:
            self.cannot_stage("another thread takes part in it", Restart)
        own = [x for x in map(current, args) if self.owns(x)]
        if _needs_true_values(op, args, self.is_in_region):
            for box in own:
                self._require_true(
                    box, f"the result of {op.name} has a size that depends on the data"
                )
        self._used_stand_ins, was_example = False, any(x._is_example for x in own)
        try:
            result = super().process(op, args, kwargs)
        except LeftItsRegion:
            self.cannot_stage(
                "a value leaves a loop or a branch in a way that we cannot see", Restart
            )
        if was_example and self.failure:  # to give up has made the operands true
            return super().process(op, args, kwargs)
        for box in leaves_of(result) if was_example or self._used_stand_ins else ():
            if self.owns(box):
                self._mark(box)
        return result

    def _evaluate(self, op: Primitive, values: list[Value], kwargs: Keywords) -> Value:
        """An example may be outside the domain of a step. A guard sees to the true values."""
        if not (self.is_in_region or self._examples):
            return super()._evaluate(op, values, kwargs)
        with contextlib.suppress(Exception), np.errstate(all="ignore"):
            if _is_ordinary(ans := self._quietly(op, values, kwargs), values):
                return ans
        self._used_stand_ins = True
        for number in (0, 1, 0.5, 2):
            with contextlib.suppress(Exception), np.errstate(all="ignore"):
                stand_ins = [_stand_in(x, number, op) for x in values]
                if _is_ordinary(ans := self._quietly(op, stand_ins, kwargs), stand_ins):
                    return ans
        return op.kernel(*values, **kwargs)

    def _quietly(self, op: Primitive, values: list[Value], kwargs: Keywords) -> Value:
        if op.rules in lowerings:
            return op.kernel(*values, **kwargs)
        with warnings.catch_warnings(action="ignore"):
            return self._watched(op, values, kwargs)

    def _lowered(self, op: Primitive, ans: Value, args: Arguments, kwargs: Keywords) -> Value:
        if self.is_in_region and op.rules not in lowerings:
            rule = matrix_rules.get(op) or special_function(op)
            if rule is None or (nodes := rule(self.graph, ans, *args, **kwargs)) is None:
                return None
            values, structure = flatten(ans)
            boxes = [RecordedBox(x, self, node) for x, node in zip(values, leaves_of(nodes))]
            return unflatten(structure, boxes)
        if not any(self.owns(x) and x._may_be for x in args):
            return super()._lowered(op, ans, args, kwargs)
        if would_differ(op, args):
            self.cannot_stage(
                "a number is of one type on some paths, and of another on others", Mismatch
            )
        kind = narrower_type(op, ans, args) if is_numeric(ans) else None
        is_scalar_step = kind is not None and isinstance(op, Operator) and not shape_of(ans)
        like = (
            (1j if dtype_of(ans).kind == "c" else 1.0) if is_scalar_step else ans
        )  # for Python's guards
        if (box := super()._lowered(op, like, args, kwargs)) is not None:
            box._value, box._may_be = ans, kind
            if kind is int and is_scalar_step:
                self.graph.guard(is_exact_integer(self.graph, box._graph_node))
        return box

    # ----- Where Python needs a value -----

    def escape(self, box: Box, action: str, fix: str) -> Value:
        assert isinstance(box, RecordedBox)
        is_outside = box._graph_node.region is self.graph.root
        if self.is_in_region and not is_outside and box.dtype == BOOL and not box.shape:
            self.assumption = self.assumption or "it takes a branch that cannot be staged"
            if len(self.graph.region.effects) > _MOST_ASSUMPTIONS:  # it may never end
                self.cannot_stage("it keeps testing its data in code that cannot be staged")
        else:
            self._require_true(
                box, f"{action[0].lower()}{action[1:]} needs a value that changes in it"
            )
        with self.graph.inside(self.graph.root if is_outside else self.graph.region):
            return super().escape(box, action, fix)

    def _require_true(self, box: RecordedBox, reason: str) -> None:
        if box._is_example and box._graph_node.region is not self.graph.root:
            self.cannot_stage(reason)
        if box._is_example:
            self.settle()

    def release(self, box: Box) -> Value:
        self.settle(box)
        return super().release(box)

    def settle(self, box: Box | None = None) -> None:
        """Put the true value into each box that is still in use outside the regions."""
        if isinstance(box, RecordedBox):
            if not self.ended and box._graph_node.region is not self.graph.root:
                self.cannot_stage("it turns a value into text")
            if _may_be_key(box._graph_node) and self.has_regions and not self.ended:
                self.escape(box, "Text", "")  # it may name a key or an attribute
            else:
                super().settle(box)
            if not box._is_example:
                return
        boxes = [x for ref in self._examples if (x := ref()) is not None and x._is_example]
        self._examples = []
        if not boxes:
            return
        self._settlements += 1
        if self._settlements > _MOST_SETTLEMENTS and not self.ended:
            self.cannot_stage(
                self.unrolling or "Python keeps needing the results of its loops", Restart
            )
        with self.graph.inside(self.graph.root):
            outputs: list[Node] = []
            for x in boxes:
                outputs.append(own_memory(self.graph, x._graph_node, outputs))
        try:
            arrays = OnHost(self.graph.root, outputs, is_staged=True).run(self._inputs)
        except (GuardFailed, BuildError):
            if self.ended:
                return
            self.cannot_stage(self.why_it_failed, Restart)
        for x, array in zip(boxes, arrays):
            if isinstance(x._value, np.ndarray):  # in the same memory order
                (value := np.empty_like(x._value))[...] = array
            else:
                value = restorer(x._value)(array)
            x._value, x._is_example = value, False

    def abandon(self) -> None:
        """Its values no longer matter."""
        self._examples = []

    @property
    def why_it_failed(self) -> str:
        return self.assumption or (
            "a step in a loop raises, gives infinity or NaN in Python's own numbers, or gives an "
            "integer beyond 64 bits"
        )

    def give_up(self, reason: str) -> None:
        if not self.failure and not self.ended:
            if self.is_in_region or self.has_taped_regions:
                self.cannot_stage(reason)
            self.settle()
        if not (self.ended and self._examples):  # which may still have to be settled
            super().give_up(
                f"{reason}: {self.unrolling}"
                if self.unrolling and "operations" in reason
                else reason
            )


def _may_be_key(node: Node) -> bool:
    """Whether it is a number that, without staging, might have been a plain one."""
    if node.op == "outcome" and node.inputs[0].op == "branch":
        results = [side.results[node.attr] for side in node.inputs[0].attr]
        if all(x.is_uniform or _may_be_key(x) for x in results):
            return True
    return node.dtype.kind in "biu" and node.op != "input" and not node.shape


def _needs_true_values(op: Primitive, args: Arguments, is_in_region: bool) -> bool:
    """Whether the shape of the result may depend on them."""
    if op is core.getitem or op is core.scatter:
        masks = args[1 + (op is core.scatter) :]
        return any(isinstance(x, Box) and dtype_of(x) == BOOL for x in masks)
    if isinstance(op, CheckedPrimitive):  # the user's routine should see sensible numbers
        return not is_in_region
    return op.rules not in lowerings and _SIZED_BY_VALUES.search(op.name) is not None


def _is_ordinary(ans: Value, operands: Arguments) -> bool:
    """Python's own numbers may become infinite, complex, or too long for the type of a node."""
    if type(ans) is complex and not any(dtype_of(x).kind == "c" for x in operands if _is_number(x)):
        return False
    if type(ans) is int:
        return abs(ans) < 2**63
    return type(ans) not in (float, complex) or bool(np.isfinite(ans))


def _is_number(x: Value) -> bool:
    return type(x) in PYTHON_DTYPES or isinstance(x, np.ndarray | np.generic)


def _stand_in(x: Value, number: float, op: Primitive) -> Value:
    """Of the same type. A square matrix becomes a multiple of the identity."""
    if not _is_number(x) or dtype_of(x).kind == "b":
        return x
    if type(x) is int and op.rules not in lowerings:  # an axis or a size
        return x
    if not isinstance(x, np.ndarray):
        return type(x)(number)
    shape, result = shape_of(x), np.full_like(x, number)
    return (
        result * np.eye(shape[-1], dtype=x.dtype)
        if x.ndim > 1 and shape[-1] == shape[-2]
        else result
    )
