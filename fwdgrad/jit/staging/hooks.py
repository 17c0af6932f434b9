"""The hooks of watched code. Each notes what a step is about to change, and then asks the usual one."""

from __future__ import annotations

import collections
import functools
import operator
import sys
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from ...mutable.handles import HANDLES, ArrayHandle, Handle
from ...mutable.opening import opened
from ...numpy.arrays import SCALAR_TYPES
from ...rewriting.choosers import class_member
from ...rewriting.code import Hook, Hooks, rewritten
from ...rewriting.members import python_method
from ...rule_types import Function, Value
from ..control.tracing import Mismatch, Restart, Unstageable
from ..graph import BOOL
from . import spans
from .journal import attribute_place, class_place, item_place, slot_place
from .parts import Parts, current_parts
from .rows import rows_of
from .spans import Span
from .trees import is_number

_UNCHANGING = {*SCALAR_TYPES, Handle, str, bytes, type(None)}
_IN_PLACE = {
    f"i{name}"
    for name in "add sub mul matmul truediv floordiv mod pow and or xor lshift rshift".split()
}
_DICTS = dict, collections.OrderedDict, collections.defaultdict
_SPURIOUS = TypeError, IndexError, ValueError, Unstageable, Restart

Step = Callable[..., Any]  # (stager, usual hook, *operands)


def watched(usual: Hooks, is_library: bool) -> Hooks:
    def hook(step: str, name: str) -> Hook:
        if step in _REPORTS:
            ask = (lambda _: None) if is_library and step == "caught" else _REPORTS[step]
            return Hook(ask, {*_UNCHANGING, ArrayHandle, tuple})
        if step.startswith("call"):  # which ask the watcher themselves, and must not remember
            choose = usual("call" if step == "call at site" else step, name).ask
            asks = {"call": choose, "call at site": lambda site, *args: choose(*args)}
            return Hook(asks.get(step) or functools.partial(_starred, choose), set())
        if step == "is":
            return Hook(functools.partial(_ask, _identity, lambda a, b: operator.is_), set())
        if step == "getattr":
            return usual(step, name)
        ours = _STEPS.get(step) or functools.partial(_operator, step)
        if step in ("setattr", "delattr"):
            ours = functools.partial(_attribute, step)
        plain = usual(step, name).plain & _UNCHANGING if "attr" not in step else set()
        return Hook(functools.partial(_ask, ours, usual(step, name).ask), plain)

    return hook


def _ask(ours: Step, usual: Function, *operands: Value) -> Value:
    """A function that has left its recording, as a generator may, runs as any other."""
    stager = current_parts()
    return usual(*operands) if stager is None or stager.is_idle else ours(stager, usual, *operands)


def _made(x: object) -> None:
    """An object to which only the stack refers is new."""
    if sys.getrefcount(x) <= _UNSHARED and (stager := current_parts()):
        stager.note_new(x)
        if type(x) is np.ndarray and x.base is not None and sys.getrefcount(x.base) <= 2:
            stager.note_new(x.base)  # as after np.zeros(4).reshape(2, 2)


def _own(x: object) -> None:
    if stager := current_parts():
        stager.note_new(x)


def _references_from_the_stack() -> int:
    found: list[int] = []

    def count(x: object) -> None:
        found.append(sys.getrefcount(x))

    code = rewritten((lambda: []).__code__, lambda step, name: Hook(count, set()), is_watched=True)
    types.FunctionType(code, {})()
    return found[0]


_UNSHARED = _references_from_the_stack()


def _caught(_: None) -> None:
    """Code may take another way because a value is recorded, as if it were of the wrong type."""
    stager = current_parts()
    if stager is not None and isinstance(error := sys.exception(), _SPURIOUS):
        if str(error).startswith("unhashable"):  # as the plain array is
            return
        trace, why = stager.trace, f"it catches a {type(error).__name__}"
        if trace.is_in_region:
            trace.problem = trace.problem or Mismatch(why)
        elif trace.has_examples and not trace.failure:
            trace.problem = trace.problem or Restart(why)


def _starred(usual: Function, f: Value, args: Value, *kwargs: Value) -> Value:
    if stager := current_parts():
        args = _iterate(stager, lambda x: x, args)
    return usual(f, args, *kwargs)


def _iterate(stager: Parts, usual: Function, x: Value) -> Value:
    if type(x) is Span:
        spans.applied(iter, (x,), {})
    stager.lists.expand(x)
    stager.require_new_iterator(x)
    return usual(x)


def _truth(stager: Parts, usual: Function, x: Value) -> Value:
    if type(x) is Span:
        spans.applied(bool, (x,), {})
    return rows.length if (rows := rows_of(x)) else usual(x)


def _text(stager: Parts, usual: Function, x: Value) -> Value:
    if type(x) is Span:
        spans.applied(format, (x,), {})
    stager.expand_lists_in([x])
    return usual(x)


def _with(stager: Parts, usual: Function, x: Value) -> Value:
    is_followed = type(x) is np.errstate or python_method(type(x), "__exit__")
    if stager.trace.is_in_region and not is_followed:
        stager.trace.cannot_stage(f"it enters a {type(x).__name__}; put the with outside the loop")
    return usual(x)


def _identity(stager: Parts, usual: Function, a: Value, b: Value) -> Function:
    if a is b or a is None or b is None:
        return operator.is_
    for x, other in (a, b), (b, a):
        if type(other) is bool and type(x) is Handle and x.dtype == BOOL:
            if isinstance(x, bool):
                return operator.eq
            if getattr(opened(x), "_may_be", None) is None:
                return operator.is_
    if a.__class__ is b.__class__ or (is_number(a) and is_number(b)):
        stager.require_own_identity((a, b))
    return operator.is_


def identified(values: Iterable[Value]) -> Iterator[Value]:
    """Those among the values, and inside the short ones, that are equal only to themselves."""
    for x in values:
        if type(x) in (list, tuple) and len(x) <= 1000:
            yield from identified(x)
        elif type(x).__eq__ is object.__eq__:
            yield x


def _operator(step: str, stager: Parts, usual: Function, *operands: Value) -> Function:
    first = operands[0]
    if Span in map(type, operands):
        return functools.partial(spans.operated, step)
    if step == "iadd" and type(first) is list and type(operands[1]) in (list, tuple):
        return stager.extended
    stager.expand_lists_in(operands)
    if step in ("eq", "ne", "contains") and stager.trace.has_regions | stager.trace.is_in_region:
        stager.require_own_identity(identified(operands))
    if step == "contains":
        stager.require_new_iterator(first)
    elif step in _IN_PLACE and type(first) is np.ndarray:
        stager.before_real_write(first)
    elif step in _IN_PLACE and type(first) not in HANDLES:
        name = f"__{step}__"
        if class_member(type(first), name) and not python_method(type(first), name):
            stager.before_unknown_change(first)
    return usual(*operands)


def _getitem(stager: Parts, usual: Function, x: Value, index: Value) -> Function:
    kind = type(x)
    if kind is Span:
        return lambda x, index: spans.applied(operator.getitem, (x, index), {})
    if kind is list or kind is tuple:
        is_example = type(index) is Handle and stager.is_varying(index)
        if is_example or (rows_of(x) and type(index) is not slice):
            return stager.lists.item
        return stager.lists.sliced if rows_of(x) else usual(x, index)
    if (kind is np.ndarray or kind is ArrayHandle) and stager.takes_over(x, index):
        return stager.subscripts.read
    if kind in _DICTS:
        stager.require_own_identity(identified([index]))
    if kind is collections.defaultdict and index not in x:
        stager.before_change(item_place(x, index))
    stager.expand_lists_in([index])
    return usual(x, index)


def _setitem(stager: Parts, usual: Function, x: Value, index: Value, value: Value) -> Function:
    kind = type(x)
    if kind is np.ndarray or kind is ArrayHandle:
        stager.expand_lists_in([index, value])
        if stager.takes_over(x, index) or type(value) is Span:
            return stager.subscripts.write
        if kind is np.ndarray:
            stager.before_real_write(x)
    elif kind is list and type(index) is not slice:
        if rows_of(x) or (type(index) is Handle and stager.is_varying(index)):
            return stager.lists.set_item
        stager.before_change(item_place(x, range(len(x))[index]))
    elif kind in _DICTS:
        stager.require_own_identity(identified([index]))
        stager.before_change(item_place(x, index))
    elif not python_method(kind, "__setitem__"):
        stager.expand_lists_in([x, value])
        stager.before_unknown_change(x)
    return usual(x, index, value)


def _delitem(stager: Parts, usual: Function, x: Value, index: Value) -> Function:
    if not python_method(type(x), "__delitem__"):
        stager.lists.expand(x)
        stager.before_unknown_change(x)
    return usual(x, index)


def _attribute(
    step: str, stager: Parts, usual: Function, x: Value, name: str, *value: Value
) -> Function:
    chosen = usual(x, name, *value)
    if chosen is setattr or chosen is delattr:
        before_attribute_change(stager, x, name)
    elif type(x) is np.ndarray:
        stager.before_real_write(x)
    return chosen


def before_attribute_change(stager: Parts, x: Value, name: str) -> None:
    member = class_member(type(x), name)
    if type(member) is types.MemberDescriptorType:
        stager.before_change(slot_place(x, member))
    elif type(x) is ArrayHandle and name in ("real", "imag", "flat"):
        pass  # which write to its buffer
    elif issubclass(type(x), type):
        stager.before_change(class_place(x, name))
    elif hasattr(type(member), "__set__") or not hasattr(x, "__dict__"):
        stager.before_unknown_change(x)
    else:
        stager.before_change(attribute_place(x, name))


_REPORTS: dict[str, Function] = {"made": _made, "own": _own, "caught": _caught}
_STEPS: dict[str, Step] = {
    "iterate": _iterate,
    "unpack": _iterate,
    "truth": _truth,
    "text": _text,
    "with": _with,
    "getitem": _getitem,
    "setitem": _setitem,
    "delitem": _delitem,
}
