"""The trace of the operators: forward mode, which also keeps the doubts about its result."""

from __future__ import annotations

import collections
import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import ClassVar, NamedTuple, Self

import numpy as np

from ..checked import CheckedPrimitive
from ..containers import flatten, leaves_like, map_leaves
from ..core import ZERO, JVPBox, JVPTrace
from ..numpy.arrays import SCALAR_TYPES, Array
from ..numpy.kernels.blocks import any_equal
from ..numpy.linear_core import has_met_pole
from ..observers import Observation, report
from ..rule_types import Arguments, Function, Keywords, Rules, Tangent, Value
from ..source_lines import only_validates
from ..tracer import Box, Primitive, current, peek
from ..user_code import Namespace
from .findings import Finding, found_here, gathering, is_quiet
from .motion import MarkedNode, Motion, marked, recipe_of, remember

_MOST_TAINTED_STEPS = 1000  # after that many, we take it that they matter to the result
_KEPT = 8  # the first and the last so many questions about arrays, for each line


class Question(NamedTuple):
    """Whether a step is singular, or which entries are. ``answer`` may ask how ``operands`` move."""

    answer: Callable[[Motion], object]
    operands: Arguments


class Doubt:
    """About one line. It stands if a question is answered with yes, and it matters to the result."""

    def __init__(self, namespace: Namespace, awaits_curve: bool, awaits_kink: bool) -> None:
        self.namespace, self.awaits_curve, self.awaits_kink = namespace, awaits_curve, awaits_kink
        self.is_confirmed = self.is_certain = self.matters = False
        self.waiting: list[tuple[Question, bool]] = []  # for the tape, and whether it is certain
        self.latest: collections.deque[tuple[Question, bool]] = collections.deque(maxlen=_KEPT)
        self.results: list[tuple[JVPBox, Array]] = []  # that it has reached, and which entries


class WaryTrace(JVPTrace):
    # What to call for a step that may be singular, and from how many traced operands on: see `steps`.
    checks: ClassVar[dict[Rules, Function]] = {}
    least_traced: ClassVar[dict[Rules, int]] = {}

    def __init__(self) -> None:
        super().__init__()
        self.inspected = self.least_traced
        self._motion: Motion | None = None
        self._doubts: dict[Finding, Doubt] = {}
        self._tainted_steps = 0
        self.close_calls: collections.deque[Value] = collections.deque()  # see `decisions`
        self.decision_count = 0
        self.has_met_kink = False

    def __enter__(self) -> Self:
        super().__enter__()
        self._quiet.run(is_quiet.set, True)  # the steps of a rule are none of the user's
        return self

    def __exit__(self, *exception: object) -> None:
        super().__exit__(*exception)
        self._motion = None  # these hold boxes
        self._doubts.clear()
        self.close_calls.clear()

    def begin(self, inputs: Sequence[Value]) -> None:
        self._motion = Motion(self, inputs)

    # ----- Raising a doubt -----

    def may_hold(self, question: Question) -> bool:
        motion = self._motion
        return motion is not None and (motion.has_to_wait or bool(_ask(question, motion).any()))

    def suspect(
        self,
        cause: str,
        question: Question,
        tainted: Sequence[tuple[Value, Array]] = (),
        if_curved: bool = False,
        if_kinked: bool = False,
    ) -> bool:
        """Raise a doubt, and return whether it is confirmed already.

        With ``tainted`` entries of some boxes, it matters only if those reach the result, and
        ``if_curved``, only if they pass through a step that is not linear. ``if_kinked``, it
        matters only in a run that takes ``abs`` or a norm of zero.
        """
        if (motion := self._motion) is None:
            return False
        if not np.any(holds := motion.has_to_wait or _ask(question, motion)):
            return False
        finding, namespace = found_here(cause)
        report(Observation("doubt", self, question.operands, finding))
        doubt = self._doubts.get(finding) or self._doubts.setdefault(
            finding, Doubt(namespace, if_curved, if_kinked)
        )
        is_certain = all(map(_is_true, question.operands))
        if not motion.has_to_wait:
            doubt.is_confirmed, doubt.is_certain = True, doubt.is_certain or is_certain
        elif len(doubt.waiting) < _KEPT or not any(np.ndim(peek(x)) for x in question.operands):
            doubt.waiting.append((question, is_certain))
        else:
            doubt.latest.append((question, is_certain))
        doubt.matters |= not tainted
        for box, entries in () if doubt.matters else tainted:
            if self.owns(box):
                self._taint(box, np.where(entries & holds, np.nan, 0), frozenset([doubt]))
        return not motion.has_to_wait

    def meet_pole(self) -> None:
        self._quiet.run(has_met_pole.set, True)

    def remember(self, box: JVPBox, op: Primitive, args: Arguments, kwargs: Keywords) -> None:
        if not kwargs.get("in_place"):
            self.is_alert = True
            remember(box, op, args, kwargs)

    # ----- Following marked values -----

    def inspect(self, op: Primitive, args: Arguments, kwargs: Keywords, result: Value) -> None:
        if self.is_alert:
            for x in args:
                if isinstance(x, JVPBox) and isinstance(x._node, MarkedNode) and x._trace is self:
                    self._pass_marks_on(op, args, kwargs, result)
                    break
        if (look := self.checks.get(op.rules)) is not None:
            look(self, op, args, kwargs, result)

    def _pass_marks_on(
        self, op: Primitive, args: Arguments, kwargs: Keywords, result: Value
    ) -> None:
        own = {i: x for i, x in enumerate(args) if self.owns(x)}
        if self.owns(result) and all(map(recipe_of, own.values())) and has_entry(peek(result), 0):
            self.remember(result, op, args, kwargs)
        nodes = {i: x._node for i, x in own.items() if getattr(x._node, "doubts", None)}
        doubts = frozenset(x for node in nodes.values() for x in node.doubts if not x.matters)
        if not doubts:
            return
        self._tainted_steps += 1
        if self._tainted_steps > _MOST_TAINTED_STEPS or _finds_tainted_nan(op, nodes, args):
            for doubt in doubts:
                doubt.matters = True
        leaves, structure = flatten(result)
        taints: list[Value] = [np.nan] * len(leaves)
        if not isinstance(op, CheckedPrimitive):  # the user's rule is not ours to call once more
            with contextlib.suppress(Exception):
                found = self._quiet.copy().run(_taint_of, op, nodes, args, kwargs, result)
                taints = [] if found is ZERO else leaves_like(structure, found, op.name)
        for box, taint in zip(leaves, taints):
            if self.owns(box) and np.any(is_nan := np.not_equal(taint, taint)):
                self._taint(box, np.where(is_nan, np.nan, 0), doubts)
                for doubt in doubts if _is_curved(op, list(own)) else ():
                    doubt.awaits_curve = False

    def _taint(self, box: JVPBox, taint: Array, doubts: frozenset[Doubt]) -> None:
        node, value = marked(box), np.asarray(peek(box))
        taint = taint if node.taint is None else taint + node.taint
        if value.dtype.kind == "c":
            taint = taint * (1 + 1j)
        node.taint = np.broadcast_to(taint, value.shape).astype(value.dtype)[()]
        node.doubts, self.is_alert = node.doubts | doubts, True

    def unbox(self, x: Value) -> tuple[Value, Tangent]:
        """For the result, and for a custom rule or a solver, in which a taint would be lost."""
        if self.is_alert and self.owns(x := current(x)) and isinstance(x._node, MarkedNode):
            for doubt in x._node.doubts:
                if len(doubt.results) < _MOST_TAINTED_STEPS:
                    doubt.results.append(
                        (x, (x._node.taint != x._node.taint) & np.isfinite(peek(x)))
                    )
        return super().unbox(x)

    # ----- The verdict -----

    def finish(self) -> None:
        """Hand over the doubts that stand."""
        motion, findings = self._motion, gathering.get()
        doubts = {x: doubt for x, doubt in self._doubts.items() if doubt.matters or doubt.results}
        doubts = {x: doubt for x, doubt in doubts.items() if not doubt.awaits_curve}
        doubts = {
            x: doubt for x, doubt in doubts.items() if self.has_met_kink or not doubt.awaits_kink
        }
        if not doubts or motion is None or findings is None:
            return
        with np.errstate(all="ignore"):
            if motion.has_to_wait:
                motion.run_tape(x for doubt in doubts.values() for x in _boxes_in(doubt))
            for finding, doubt in doubts.items():
                if _stands(doubt, motion) and (doubt.results or not only_validates(finding.step)):
                    if doubt.is_certain:
                        findings.certain[finding] = doubt.namespace
                    findings.has_uncertain |= not doubt.is_certain


def _ask(question: Question, motion: Motion) -> Array:
    with np.errstate(all="ignore"):
        return np.asarray(question.answer(motion))


def _boxes_in(doubt: Doubt) -> Iterator[Value]:
    for question, _ in (*doubt.waiting, *doubt.latest):
        yield from question.operands
    yield from (box for box, _ in doubt.results)


def _stands(doubt: Doubt, motion: Motion) -> bool:
    for question, is_certain in (*doubt.waiting, *doubt.latest):
        if not doubt.is_certain and _ask(question, motion).any():
            doubt.is_confirmed, doubt.is_certain = True, is_certain
    # An infinite slope, as that of sqrt(0), speaks for itself.
    reached = [entries & ~np.isinf(motion.tangent_of(box)) for box, entries in doubt.results]
    return doubt.is_confirmed and (doubt.matters or any(map(np.any, reached)))


def _taint_of(
    op: Primitive, nodes: dict[int, MarkedNode], args: Arguments, kwargs: Keywords, result: Value
) -> Tangent:
    """The rule carries a NaN to just the entries that depend on it."""
    assert op.rules.jvp is not None
    leaves = functools.partial(map_leaves, peek)
    options = kwargs | {"in_place": False} if "in_place" in kwargs else kwargs
    taints = [node.taint for node in nodes.values()]
    has_met_pole.set(True)
    return op.rules.jvp.apply(list(nodes), taints, leaves(result), [*map(peek, args)], options)


def _finds_tainted_nan(op: Primitive, nodes: dict[int, MarkedNode], args: Arguments) -> bool:
    """Code that looks for a 0 / 0 is about to put a constant in its place."""
    is_test = op.fun is np.isnan or op.fun is np.isfinite
    return is_test and bool(np.any((nodes[0].taint != nodes[0].taint) & np.isnan(peek(args[0]))))


def _is_curved(op: Primitive, argnums: list[int]) -> bool:
    if (linearity := op.rules.linearity) is None:
        return True
    return argnums[-1] not in linearity.argnums or (len(argnums) > 1 and not linearity.jointly)


def _is_true(x: Value) -> bool:
    while isinstance(x, Box):
        if not x._trace.knows(x):
            return False
        x = x._value
    return True


def has_entry(value: Value, number: float) -> bool:
    """To look at an array on a GPU would make the host wait, so there we do not."""
    if type(value) is not np.ndarray:
        return type(value) in SCALAR_TYPES and value == number
    if value.size < 512:
        return bool(np.count_nonzero(value != number if number else value) < value.size)
    return any_equal(value, number)
