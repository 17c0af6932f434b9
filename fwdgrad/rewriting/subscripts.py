"""The hooks for subscripts, ``in`` and the unary operators, which their first operand decides."""

from __future__ import annotations

import collections
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from ..mutable.flat import Flat, seen_flat
from ..mutable.handles import HANDLES
from ..mutable.objects import object_array
from ..mutable.opening import CONSTANT_TYPES, boxes_in, seen
from ..mutable.shadows import any_shadow_of, note_overwritten, shadows
from ..mutable.subscripts import assign, read_real
from ..mutable.text import has_printed, refuse_printed
from ..numpy.devices import ARRAY_TYPES
from ..rule_types import Function
from .calls import call, callee
from .choosers import class_member, has_member
from .members import PLAIN_TYPES, learn_plain, python_method
from .operations import as_traced_array, compares_plainly, def_step, is_same
from .protocols import iterable
from .unfollowed import printed_in


def by_first_operand(native: Function, name: str, plain: set[type]) -> Callable[..., Function]:
    """The hook for a step that the special method ``name`` of its first operand takes."""

    def on_handle(x: Any, *others: Any) -> Any:
        return native(seen_flat(x), *others)

    def choose(x: Any, *others: Any) -> Function:
        if (kind := type(x)) in plain:
            return native
        if method := python_method(kind, name):
            return callee(method, x, *others)
        learn_plain(plain, kind)
        return native if seen_flat(x) is x else on_handle

    return choose


for _step, _count in ("neg", 1), ("pos", 1), ("invert", 1), ("delitem", 2):
    _native, _plain = getattr(operator, _step), set(PLAIN_TYPES)
    def_step(_step, _native, by_first_operand(_native, f"__{_step}__", _plain), _plain, _count)

_plain_containers, _plain_sources, _plain_targets = (set(PLAIN_TYPES) for _ in range(3))
_choose_test = by_first_operand(operator.contains, "__contains__", _plain_containers)
_choose_source = by_first_operand(operator.getitem, "__getitem__", _plain_sources)
_choose_target = by_first_operand(operator.setitem, "__setitem__", _plain_targets)


def _choose_contains(container: Any, item: Any) -> Function:
    chosen, kind = _choose_test(container, item), type(container)
    if chosen is not operator.contains or kind in ARRAY_TYPES:
        return lambda container, item: bool(chosen(container, seen(item)))
    is_searched = kind in (list, tuple, collections.deque) and not compares_plainly(item)
    if is_searched or (not has_member(kind, "__contains__") and kind not in PLAIN_TYPES):
        return lambda items, wanted: any(is_same(item, wanted) for item in iterable(items))
    return chosen


def _choose_getitem(x: Any, index: Any) -> Function:
    if (kind := type(x)) in _plain_sources:
        return operator.getitem
    if kind in ARRAY_TYPES:
        is_traced = type(index) not in CONSTANT_TYPES and boxes_in([index])
        return _getitem if is_traced or (shadows and any_shadow_of(x)) else operator.getitem
    if kind is collections.defaultdict or _fills_in_python(kind):
        return operator.getitem if dict.__contains__(x, index) else _missing
    return _choose_source(x, index)


def _fills_in_python(kind: type) -> bool:
    is_dict = issubclass(kind, dict) and class_member(kind, "__getitem__") is dict.__getitem__
    return is_dict and python_method(kind, "__missing__") is not None


def _missing(mapping: Any, key: Any) -> Any:
    if type(mapping) is not collections.defaultdict:
        return call(mapping.__missing__, key)
    if mapping.default_factory is None:
        raise KeyError(key)
    mapping[key] = value = call(mapping.default_factory)
    return value


def _getitem(array: Any, index: Any) -> Any:
    handle = seen(array)
    return read_real(array, index) if handle is array else handle[index]


def _choose_setitem(x: Any, index: Any, value: Any) -> Function:
    kind = type(x)
    if kind in ARRAY_TYPES and not x.dtype.hasobject:
        if has_printed() and x.dtype.kind in "fc":
            refuse_printed(printed_in([value]))
        if shadows and any_shadow_of(x):
            return _setitem
        if type(value) in CONSTANT_TYPES and type(index) in CONSTANT_TYPES:
            return operator.setitem
        return _setitem if boxes_in([index, as_traced_array(value)]) else operator.setitem
    if kind is np.ndarray and x.dtype == object and _spreads_handles(x, index, value):
        return _store_objects
    if kind is np.flatiter and boxes_in([x.base, as_traced_array(value)]):
        return lambda flat, index, value: Flat(flat.base).__setitem__(index, as_traced_array(value))
    if kind is list and type(index) is slice and seen(value) is not value:
        return lambda items, index, value: items.__setitem__(index, seen(value))
    return _choose_target(x, index, value)


def _spreads_handles(array: Any, index: Any, value: Any) -> bool:
    """Whether NumPy would take the value apart, and so ask the handles in it for plain numbers."""
    is_element = all(
        isinstance(i, int | np.integer) for i in (index if type(index) is tuple else [index])
    )
    return bool(boxes_in([value])) and not (is_element and np.size(index) == array.ndim)


def _store_objects(array: Any, index: Any, value: Any) -> None:
    if type(value) in (list, tuple) and np.ndim(array[index]) == 1:
        array[index] = np.fromiter(map(seen, value), object, len(value))
    else:
        array[index] = object_array(value)


def _setitem(array: Any, index: Any, value: Any) -> None:
    if type(value) not in HANDLES and not boxes_in([index, value := as_traced_array(value)]):
        note_overwritten(array, index)
    assign(array, index, value, "by assignment")


def_step("contains", operator.contains, _choose_contains, set(PLAIN_TYPES), 2)
def_step("getitem", operator.getitem, _choose_getitem, _plain_sources, 2)
def_step("setitem", operator.setitem, _choose_setitem, _plain_targets, 3)
