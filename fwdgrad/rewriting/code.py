"""Rewriting a code object, so that it asks a hook before each step.

The rewritten code is the original with these changes, where ``choose`` and ``replace`` are hooks:

    a + b            choose(a, b)(a, b)        likewise subscripts and attributes
    f(x, y)          choose(f, x, y)(x, y)
    for x in xs:     for x in replace(xs):     likewise unpacking, ``if``, ``with`` and formatting

A hook has returned before the step is taken, so the step runs directly beneath the user's frame,
with the user's line number. That keeps ``super()``, warnings and tracebacks as they were.

A hook takes several times as long as adding two integers. So where code runs often, each step
first tests ``type(a) in hook.plain``, and for those types runs the original instruction. A call
there first tests whether its callee is the one that its `CallSite` remembers.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Container, Iterator, Sequence
from types import CodeType
from typing import Any

from bytecode import Bytecode, CellVar, Instr, Label
from bytecode.instr import InstrLocation

from .. import speed_ups
from . import versions
from .versions import JUMP_IF_FALSE, JUMP_IF_TRUE, call, constant


class Hook:
    """``ask`` would change nothing if the operands that it looks at all have ``plain`` types."""

    __slots__ = ("ask", "plain")

    def __init__(self, ask: Callable[..., Any], plain: set[type]) -> None:
        self.ask, self.plain = ask, plain


class CallSite:
    """``callee`` becomes ``chosen``, and ``original`` runs as it is on arguments of ``plain`` types.

    ``for_handles`` is a callee, and what it becomes if it is given a handle and numbers.
    """

    __slots__ = ("callee", "chosen", "for_handles", "is_blank", "original", "plain")

    def __init__(self) -> None:
        self.plain: Container[type] = ()
        self.clear()

    def clear(self) -> None:
        self.callee: object = _NOTHING
        self.original: object = _NOTHING
        self.chosen: object = _NOTHING
        self.for_handles: tuple[object, Any] = _NOTHING, _NOTHING
        self.is_blank = True


_NOTHING = object()

Hooks = Callable[[str, str], Hook]  # by the name of a step, and of the attribute if it has one

# For the steps that choose a function: how many operands they have on the stack, and the depths of
# those whose type matters. Any that is not listed is a binary operator.
_OPERANDS = {
    "getitem": (2, [2]),
    "setitem": (3, [2]),
    "delitem": (2, [2]),
    "getattr": (1, [1]),
    "setattr": (2, [1]),
    "delattr": (1, [1]),
    **dict.fromkeys(["neg", "pos", "invert"], (1, [1])),
}
# What puts the operands in the order in which the functions of `operator` take them.
_SWAPS = {"setitem": (2, 3), "setattr": (2, 3), "contains": (2,)}
_STATEMENTS = {"setitem", "delitem", "setattr", "delattr"}  # they leave no result
_REPLACING = {"iterate", "unpack", "truth", "text", "with"}
_COMPREHENSIONS = {"<listcomp>", "<setcomp>", "<dictcomp>", "<genexpr>"}
_MAY_MAKE_OBJECTS = {"CALL", "CALL_KW", "CALL_FUNCTION_EX", "BINARY_OP"}
_MAY_MAKE_OBJECTS |= {"BUILD_LIST", "BUILD_SET", "BUILD_MAP", "BUILD_CONST_KEY_MAP"}
_GIVE_NEW_VALUES = {"COMPARE_OP", "IS_OP", "CONTAINS_OP", "CHECK_EXC_MATCH", "UNARY_NOT"}


def rewritten(
    code: CodeType, hooks: Hooks, is_hot: bool = False, is_watched: bool = False
) -> CodeType:
    """``is_hot`` says that all of the code runs often, and not only its loops.

    Code that ``is_watched`` has a hook for ``is`` too, and reports each object that may be new and
    each error that it catches.
    """
    program = Bytecode.from_code(code, conserve_exception_block_stackdepth=True)
    _drop_far_columns(program)
    items = [part for item in program for part in versions.simplified(item)]
    in_loops, nulls = _positions_in_loops(items), _Nulls()
    result: list[Any] = []
    for i, item in enumerate(items):
        parts, step = [item], versions.step_of(item) if isinstance(item, Instr) else None
        if is_watched and getattr(item, "name", "") == "IS_OP":
            step = "is"
        is_frequent = speed_ups.are_on and (is_hot or i in in_loops)
        if step in ("call", "call*"):
            if not versions.continues_call(items[i - 1]):
                parts = [
                    *_choose_callee(item, items[i + 1], nulls.depths, hooks, is_frequent),
                    item,
                ]
        elif step == "truth" and getattr(items[i - 1], "name", "") in _GIVE_NEW_VALUES:
            pass
        elif step is not None:
            parts = _hooked(step, item, items[max(i - 2, 0) : i], hooks, is_frequent)
        elif _loads_comprehension(item):
            item.arg = rewritten(item.arg, hooks, is_hot, is_watched)  # no hook sees its call
        if is_watched and isinstance(item, Instr):
            parts = _reported(item, step, parts, items[i + 1 : i + 2], hooks)
            if item.name == "RESUME" and not item.arg & 3:  # type: ignore[operator]
                parts += _keywords_reported(code, hooks)
        if parts[0] is not item:
            parts[0].location = item.location  # those after it inherit this
        nulls.advance(item)
        result += parts
    program[:] = result
    # A hook is called on copies of the operands, so the stack may be twice as deep.
    return program.to_code(
        stacksize=2 * code.co_stacksize + 6, compute_exception_stack_depths=False
    )


def _reported(
    item: Instr, step: str | None, parts: list[Any], following: list[Any], hooks: Hooks
) -> list[Any]:
    if item.name == "POP_EXCEPT" and getattr(following[0], "name", "") != "RERAISE":
        return [*_ask(hooks("caught", ""), [], None), Instr("POP_TOP"), *parts]
    if item.name not in _MAY_MAKE_OBJECTS or step == "getitem":
        return parts
    hook, done = hooks("made", ""), Label()
    return [*parts, *_guard(hook, [1], done), *_ask(hook, [1]), Instr("POP_TOP"), done]


def _keywords_reported(code: CodeType, hooks: Hooks) -> list[Instr]:
    """The dict of ``**kwargs`` is new in each call."""
    if not code.co_flags & inspect.CO_VARKEYWORDS:
        return []
    count = code.co_argcount + code.co_kwonlyargcount + bool(code.co_flags & inspect.CO_VARARGS)
    name = code.co_varnames[count]
    load = (
        Instr("LOAD_DEREF", CellVar(name)) if name in code.co_cellvars else Instr("LOAD_FAST", name)
    )
    return [constant(hooks("own", "").ask), load, *call(1), Instr("POP_TOP")]


def _drop_far_columns(program: Bytecode) -> None:
    """`bytecode` 0.19 packs columns from 128 on in a form that shifts all later line numbers.

    Nor can it pack several lines without their columns.
    """
    for item in program:
        if isinstance(item, Instr) and (at := item.location) and at.lineno is not None:
            is_far = at.lineno == at.end_lineno and (at.end_col_offset or 0) >= 128
            if is_far or at.col_offset is None:
                item.location = InstrLocation(at.lineno, at.lineno, None, None)


def _loads_comprehension(item: Any) -> bool:
    arg = getattr(item, "arg", None)
    return isinstance(arg, CodeType) and arg.co_name in _COMPREHENSIONS


def _positions_in_loops(items: Sequence[Any]) -> set[int]:
    labels: dict[Label | None, int] = {}
    found: set[int] = set()
    for i, item in enumerate(items):
        if isinstance(item, Label):
            labels[item] = i
        elif (start := labels.get(versions.jump_target(item))) is not None:
            found.update(range(start, i + 1))
    return found


class _Nulls:
    """Follows the NULLs on the stack through the code, since to copy one would crash Python."""

    def __init__(self) -> None:
        self.depths: set[int] = set()
        self._at_labels: dict[Label, set[int]] = {}

    def advance(self, item: Any) -> None:
        if isinstance(item, Label):
            self.depths = self._at_labels.get(item, self.depths)
        if not isinstance(item, Instr):
            return
        if target := versions.jump_target(item):
            self._at_labels[target] = self._moved(item.stack_effect(jump=True))
        if item.is_final():
            self.depths = set()
        elif item.name == "SWAP":
            self.depths = {{1: item.arg, item.arg: 1}.get(n, n) for n in self.depths}  # type: ignore[misc]
        elif self.depths:
            self.depths = self._moved(item.stack_effect(jump=False))
            if item.name in ("CALL", "CALL_KW", "CALL_FUNCTION_EX"):
                self.depths.discard(1)  # the result has taken its place
        if depth := versions.null_pushed_by(item):
            self.depths = {*self.depths, depth}

    def _moved(self, pushed: int) -> set[int]:
        return {depth + pushed for depth in self.depths if depth + pushed > 0}


def _choose_callee(
    first: Instr, following: Any, nulls: set[int], hooks: Hooks, is_hot: bool
) -> list[Any]:
    """What goes before the instructions of a call."""
    callee, null, arguments = versions.call_slots(first, following)
    if null not in nulls:  # Python's own call of a decorator, a comprehension or __exit__
        return []
    given = [depth for depth in arguments if depth not in nulls]
    if first.name == "CALL_FUNCTION_EX":
        # To look at starred arguments uses up an iterator, so this hook hands them back.
        pair = [*_ask(hooks("call*", ""), [callee, *given]), Instr("UNPACK_SEQUENCE", 2)]
        return [*pair, *_put(callee + 1), *_put(given[0])]
    if not is_hot:
        return [*_ask(hooks("call", ""), [callee, *given]), *_put(callee)]
    site, hook = CallSite(), hooks("call at site", "")
    is_other, asking, is_chosen, done = Label(), Label(), Label(), Label()
    return [
        *_unless_same(callee, site, "callee", is_other),
        *_load(site, "chosen"),
        Instr("JUMP_FORWARD", is_chosen),
        is_other,
        *_unless_same(callee, site, "original", asking),
        *(_guard(site, given, done) if given else [Instr("JUMP_FORWARD", done)]),
        asking,
        *_ask(hook, [callee, *given], site),
        is_chosen,
        *_put(callee),
        done,
    ]


def _unless_same(depth: int, site: CallSite, name: str, otherwise: Label) -> list[Instr]:
    return [
        Instr("COPY", depth),
        *_load(site, name),
        Instr("IS_OP", 0),
        Instr(JUMP_IF_FALSE, otherwise),
    ]


def _load(owner: Hook | CallSite, name: str) -> list[Instr]:
    return [constant(owner), versions.load_attribute(name)]


def _hooked(step: str, item: Instr, before: list[Any], hooks: Hooks, is_hot: bool) -> list[Any]:
    """What takes the place of an instruction. ``before`` are the two that precede it."""
    name = versions.attribute_name(item) if step.endswith("attr") else ""
    hook, done = hooks(step, name), Label()
    if step in _REPLACING:
        depth = versions.operand_depth(item)
        first, last = versions.around_with(item)
        asking = [*first, *_ask(hook, [depth]), *_put(depth), *last]
        return [*_guard(hook, [depth], done), *asking, done, item] if is_hot else [*asking, item]
    count, tested = _OPERANDS.get(step, (2, [2, 1]))
    asking = [constant(name)] if step in ("setattr", "delattr") else []
    count += len(asking)
    asking += [Instr("SWAP", depth) for depth in _SWAPS.get(step, ())]
    asking += [*_ask(hook, range(count, 0, -1)), *_sink(count), *call(count)]
    if step in _STATEMENTS:
        asking.append(Instr("POP_TOP"))
    elif step in ("contains", "is") and item.arg:  # not in, is not
        asking += versions.negation()
    if step == "setitem" and _is_slice(before[-1]):  # a list would iterate over the value
        tested = [3, 2]
    if not is_hot:
        return asking
    constants = _constants(before)
    tested = [depth for depth in tested if constants.get(depth) not in hook.plain]
    original = Label()
    asking.append(Instr("JUMP_FORWARD", done))
    return [*_guard(hook, tested, original), *asking, original, item, done] if tested else [item]


def _is_slice(item: Any) -> bool:
    return getattr(item, "name", "") == "BUILD_SLICE" or type(getattr(item, "arg", 0)) is slice


def _constants(before: list[Any]) -> dict[int, type]:
    """The types of those of the top values that are constants, by their depth."""
    found = {}
    for depth, item in enumerate(reversed(before), 1):
        if getattr(item, "name", "") not in versions.LOADS:
            break
        if item.name in versions.CONSTANT_LOADS:
            found[depth] = type(item.arg)
    return found


def _guard(owner: Hook | CallSite, depths: list[int], if_plain: Label) -> Iterator[Any]:
    otherwise = Label()
    for depth in depths:
        yield from versions.type_of(depth)
        yield from _load(owner, "plain")
        yield Instr("CONTAINS_OP", 0)
        is_last = depth == depths[-1]
        yield Instr(JUMP_IF_TRUE, if_plain) if is_last else Instr(JUMP_IF_FALSE, otherwise)
    yield otherwise


def _ask(hook: Hook, depths: Sequence[int], *constants: object) -> list[Instr]:
    """Push the hook's answer for the constants and the values at those depths."""
    loads = [constant(x) for x in (hook.ask, *constants)]
    copies = [Instr("COPY", depth + pushed) for pushed, depth in enumerate(depths, len(loads))]
    return [*loads, *copies, *call(len(constants) + len(copies))]


def _put(depth: int) -> list[Instr]:
    """Pop the top value into the place of the one that is then at that depth."""
    return [Instr("SWAP", depth + 1), Instr("POP_TOP")]


def _sink(count: int) -> list[Instr]:
    """Move the top value beneath the next ``count``."""
    return [Instr("SWAP", depth) for depth in range(count + 1, 1, -1)]
