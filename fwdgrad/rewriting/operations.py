"""The hooks for operators and subscripts.

Each returns the function of the `operator` module, unless an operand has a shadow, a real array
meets a traced value, or the operand's class defines the step in Python.
"""

from __future__ import annotations

import collections
import functools
import operator
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numpy as np

from ..mutable.calls import call_function
from ..mutable.flat import Flat, unflat
from ..mutable.handles import CONSTANT_TYPES, boxes_in, seen
from ..mutable.sequences import listed
from ..mutable.shadows import any_shadow_of, note_overwritten, shadows
from ..mutable.subscripts import assign, read_real
from ..numpy.arrays import SEQUENCES
from ..numpy.devices import ARRAY_TYPES, is_array
from ..numpy.numpy_boxes import ARITHMETIC, COMPARISONS
from .calls import call, callee
from .choosers import Function, chooses_for, class_member, has_member
from .copies import hot_copies
from .learning import learn
from .members import PLAIN_TYPES, def_hook, learn_plain, python_method
from .protocols import percent_format

_SYMBOLS = dict(
    zip(
        "add sub mul matmul truediv floordiv mod pow and or xor lshift rshift".split(),
        "+ - * @ / // % ** & | ^ << >>".split(),
    )
)
_COMPARISONS = dict(zip("lt le eq ne gt ge".split(), "< <= == != > >=".split()))
_MIRRORED = dict(zip("lt le eq ne gt ge".split(), "gt ge eq ne lt le".split()))
_UFUNCS = ARITHMETIC | COMPARISONS
_BUILTIN_SEQUENCES = list, tuple, str, bytes, bytearray, collections.deque
_SIMPLE = PLAIN_TYPES - {*SEQUENCES, str, bytes}  # to an array, or to each other


def as_traced_array(x: Any) -> Any:
    """A handle for a sequence or an object with ``__array__`` that holds traced values, else ``x``."""
    if isinstance(x, SEQUENCES):
        parts = listed(x)
        return call_function(np.asarray, (parts,), {}) if boxes_in([parts]) else x
    if method := python_method(type(x), "__array__"):
        array = seen(call(method, x))
        return array if boxes_in([array]) else x
    return unflat(seen_flat(x))


def seen_flat(x: Any) -> Any:
    """`seen`, also for ``array.flat``."""
    if type(x) is np.flatiter and (handle := seen(x.base)) is not x.base:
        flat = Flat(handle)
        flat.index = x.index
        return flat
    return seen(x)


def _as_operand(x: Any, other: Any) -> Any:
    defers = any(hasattr(type(x), name) for name in ("__array_ufunc__", "__array_priority__"))
    return as_traced_array(x) if is_array(other) and not defers else seen(x)


def _def_step(step: str, native: Function, choose: Function, plain: set[type], count: int) -> None:
    """``operator.add(a, b)`` takes the same way as ``a + b``."""
    def_hook(step, choose, plain)
    chooses_for(native)(lambda f, args: choose(*args) if len(args) == count else f)


def _def_binary(step: str, symbol: str, own: list[str], reflected: str) -> None:
    """``own`` are the methods of the left operand, in the order in which Python tries them."""
    native, plain = getattr(operator, f"__{step}__"), set(PLAIN_TYPES)
    if is_remainder := step in ("mod", "imod"):
        plain -= {str, bytes}
    by_types: dict[tuple[type, type], Function] = {}

    def choose(a: Any, b: Any) -> Function:
        left, right = type(a), type(b)
        if left in plain and right in plain:
            return native
        if (left, right) in by_types:
            return by_types[left, right]
        if (left in _SIMPLE or left is np.ndarray) and (right in _SIMPLE or right is np.ndarray):
            if not shadows or (seen(a) is a and seen(b) is b):
                return native
        elif is_remainder and (left is str or left is bytes):
            return native if right in CONSTANT_TYPES else percent_format
        elif any([python_method(left, name) for name in own] + [python_method(right, reflected)]):
            return learn(by_types, (left, right), by_methods(left, right))
        else:
            for kind in {left, right} - {str, bytes}:
                if not any(python_method(kind, name) for name in (*own, reflected, "__array__")):
                    learn_plain(plain, kind)
        is_changed = _as_operand(a, b) is not a or _as_operand(b, a) is not b
        return on_handles if is_changed else native

    def on_handles(a: Any, b: Any) -> Any:
        result = native(left := _as_operand(a, b), _as_operand(b, a))
        return a if result is left and type(a) in ARRAY_TYPES else result

    def by_methods(left: type, right: type) -> Function:
        attempts = []
        for is_reflected, name in _methods_in_order(left, right, own, reflected, step in _MIRRORED):
            kind, other = (right, left) if is_reflected else (left, right)
            if has_member(kind, name):
                attempts.append((is_reflected, _attempt(kind, other, name, step)))

        def run(a: Any, b: Any) -> Any:
            for is_reflected, attempt in attempts:
                result = attempt(b, a) if is_reflected else attempt(a, b)
                if result is not NotImplemented:
                    return result
            return _by_default(step, symbol, a, b)

        return run

    _def_step(step, native, choose, plain, 2)


def _attempt(kind: type, other: type, name: str, step: str) -> Function:
    """A call of one method of an operator, on operands of these types."""
    method = class_member(kind, name)
    if type(method) is FunctionType and kind not in _SIMPLE and kind not in ARRAY_TYPES:
        return lambda x, y: (hot_copies.get(method) or callee(method, x, y))(x, y)

    def attempt(x: Any, y: Any) -> Any:
        is_ufunc = (
            name == f"__{step}__" and step in _UFUNCS and (is_array(x) or isinstance(x, np.generic))
        )
        if is_ufunc and python_method(other, "__array_ufunc__"):
            return call(_UFUNCS[step], x, y)
        if kind in ARRAY_TYPES or kind in _SIMPLE:  # NumPy converts the other operand
            result = getattr(handle := seen(x), name)(_as_operand(y, x))
            return x if result is handle else result
        return call(method.__get__(x, kind) if hasattr(method, "__get__") else method, y)

    return attempt


def _methods_in_order(
    left: type, right: type, own: list[str], reflected: str, compares: bool
) -> list[tuple[bool, str]]:
    """The methods that Python tries for an operator, and whether each is the right operand's."""
    methods = [(False, name) for name in own]
    if left is right and not compares:
        return methods
    position = len(own)
    if left is not right and left in right.__mro__:
        if compares or class_member(right, reflected) is not class_member(left, reflected):
            position = len(own) - 1  # a subclass goes first
    elif issubclass(left, _BUILTIN_SEQUENCES) and own[-1] in ("__add__", "__mul__"):
        position = len(own) * any(python_method(left, name) for name in own)  # as a last resort
    methods.insert(position, (True, reflected))
    return methods


def _by_default(step: str, symbol: str, a: Any, b: Any) -> bool:
    """What Python does if neither operand takes the step."""
    if step in ("eq", "ne"):
        return (a is b) == (step == "eq")
    types = f"{type(a).__name__!r} and {type(b).__name__!r}"
    if step in _COMPARISONS:
        raise TypeError(f"{symbol!r} not supported between instances of {types}")
    raise TypeError(f"unsupported operand type(s) for {symbol}: {types}")


for _step, _symbol in _SYMBOLS.items():
    _own, _reflected = f"__{_step}__", f"__r{_step}__"
    _def_binary(_step, "** or pow()" if _step == "pow" else _symbol, [_own], _reflected)
    _def_binary(f"i{_step}", f"{_symbol}=", [f"__i{_step}__", _own], _reflected)
for _step, _symbol in _COMPARISONS.items():
    _def_binary(_step, _symbol, [f"__{_step}__"], f"__{_MIRRORED[_step]}__")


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
    _def_step(_step, _native, by_first_operand(_native, f"__{_step}__", _plain), _plain, _count)

_plain_containers, _plain_sources, _plain_targets = (set(PLAIN_TYPES) for _ in range(3))
_choose_test = by_first_operand(operator.contains, "__contains__", _plain_containers)
_choose_source = by_first_operand(operator.getitem, "__getitem__", _plain_sources)
_choose_target = by_first_operand(operator.setitem, "__setitem__", _plain_targets)


def _choose_contains(container: Any, item: Any) -> Function:
    chosen = _choose_test(container, item)
    if chosen is operator.contains and type(container) not in ARRAY_TYPES:
        return chosen
    return functools.partial(_contains, chosen)


def _contains(test: Function, container: Any, item: Any) -> bool:
    return bool(test(container, seen(item)))


def _choose_getitem(x: Any, index: Any) -> Function:
    if type(x) in _plain_sources:
        return operator.getitem
    if type(x) not in ARRAY_TYPES:
        return _choose_source(x, index)
    is_traced = type(index) not in CONSTANT_TYPES and boxes_in([index])
    return _getitem if is_traced or (shadows and any_shadow_of(x)) else operator.getitem


def _getitem(array: Any, index: Any) -> Any:
    handle = seen(array)
    return read_real(array, index) if handle is array else handle[index]


def _choose_setitem(x: Any, index: Any, value: Any) -> Function:
    kind = type(x)
    if kind in ARRAY_TYPES and not x.dtype.hasobject:
        if shadows and any_shadow_of(x):
            return _setitem
        if type(value) in CONSTANT_TYPES and type(index) in CONSTANT_TYPES:
            return operator.setitem
        return _setitem if boxes_in([index, as_traced_array(value)]) else operator.setitem
    if kind is np.flatiter and boxes_in([x.base, as_traced_array(value)]):
        return lambda flat, index, value: Flat(flat.base).__setitem__(index, as_traced_array(value))
    if kind is list and type(index) is slice and seen(value) is not value:
        return lambda items, index, value: items.__setitem__(index, seen(value))
    return _choose_target(x, index, value)


def _setitem(array: Any, index: Any, value: Any) -> None:
    value = value if type(value) in _SIMPLE else as_traced_array(value)
    if not boxes_in([index, value]):
        note_overwritten(array, index)
    assign(array, index, value, "by assignment")


_def_step("contains", operator.contains, _choose_contains, _plain_containers, 2)
_def_step("getitem", operator.getitem, _choose_getitem, _plain_sources, 2)
_def_step("setitem", operator.setitem, _choose_setitem, _plain_targets, 3)
