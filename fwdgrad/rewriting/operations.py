"""The hooks for binary operators.

Each returns the function of the `operator` module, unless an operand has a shadow, a real array
meets a traced value, or the operand's class defines the step in Python.
"""

from __future__ import annotations

import collections
import functools
import operator
from types import FunctionType
from typing import Any

import numpy as np

from ..mutable.calls import call_function
from ..mutable.flat import seen_flat, unflat
from ..mutable.objects import holds_handles
from ..mutable.opening import CONSTANT_TYPES, boxes_in, is_traced_instance, seen, without_class
from ..mutable.sequences import converters, has_a_say, has_own_arithmetic, is_subclass, listed
from ..mutable.shadows import shadows
from ..numpy.arrays import PYTHON_DTYPES, SEQUENCES
from ..numpy.devices import ARRAY_TYPES, is_array
from ..numpy.operators import BINARY, COMPARISONS
from ..rule_types import Function
from .calls import call, callee
from .choosers import chooses_for, class_member, has_member
from .copies import hook, hot_copies
from .learning import learn
from .members import PLAIN_TYPES, def_hook, learn_plain, may_have_shadow, python_method
from .protocols import percent_format

_SYMBOLS = dict(
    zip(
        "add sub mul matmul truediv floordiv mod pow and or xor lshift rshift".split(),
        "+ - * @ / // % ** & | ^ << >>".split(),
    )
)
_COMPARISONS = dict(zip("lt le eq ne gt ge".split(), "< <= == != > >=".split()))
_MIRRORED = {op.method: op.reflected_method for op in COMPARISONS}
_BUILTIN_SEQUENCES = list, tuple, str, bytes, bytearray, collections.deque
_SIMPLE = PLAIN_TYPES - {*SEQUENCES, str, bytes}  # to an array, or to each other
_SCALARS = _SIMPLE | {str, bytes, type}


# What each special method of an array does.
AS_UFUNCS: dict[str, Function] = {}
for _op in BINARY:
    AS_UFUNCS[f"__{_op.method}__"] = functools.partial(call, _op.ufunc)
    if not _op.is_comparison:
        AS_UFUNCS[f"__r{_op.method}__"] = lambda x, y, f=_op.ufunc: call(f, y, x)
        AS_UFUNCS[f"__i{_op.method}__"] = lambda x, y, f=_op.ufunc: call(f, x, y, out=(x,))


def as_traced_array(x: Any) -> Any:
    """A handle for a sequence or an object with ``__array__`` that holds traced values, else ``x``."""
    if isinstance(x, SEQUENCES):
        parts = listed(x)
        return call_function(np.asarray, (parts,), {}) if boxes_in([parts]) else x
    if is_subclass(type(x)):
        return without_class(x) if is_traced_instance(x) else x
    if method := python_method(type(x), "__array__"):
        array = as_traced_array(call(method, x))
        return array if boxes_in([array]) or holds_handles(array) else x
    return unflat(seen_flat(x))


def _as_operand(x: Any, other: Any) -> Any:
    return as_traced_array(x) if is_array(other) and not has_own_arithmetic(type(x)) else seen(x)


converters.append(as_traced_array)


def def_step(step: str, native: Function, choose: Function, plain: set[type], count: int) -> None:
    """``operator.add(a, b)`` takes the same way as ``a + b``."""
    def_hook(step, choose, plain)
    chooses_for(native)(lambda f, args: choose(*args) if len(args) == count else f)


def _def_binary(step: str, symbol: str, own: list[str], reflected: str) -> None:
    """``own`` are the methods of the left operand, in the order in which Python tries them."""
    native, plain = getattr(operator, f"__{step}__"), set(PLAIN_TYPES)
    if is_remainder := step in ("mod", "imod"):
        plain -= {str, bytes}
    if is_comparison := step in _COMPARISONS:
        plain -= {list, tuple}
    by_types: dict[tuple[type, type], Function] = {}

    def choose(a: Any, b: Any) -> Function:
        left, right = type(a), type(b)
        if left in plain and right in plain:
            return native
        if known := by_types.get((left, right)):
            return known
        if (left in _SIMPLE or left is np.ndarray) and (right in _SIMPLE or right is np.ndarray):
            if not shadows or (seen(a) is a and seen(b) is b):
                return native
        elif is_remainder and (left is str or left is bytes):
            return native if right in CONSTANT_TYPES else percent_format
        elif is_comparison and left is right and (left is list or left is tuple):
            return native if compares_plainly((a, b)) else functools.partial(_compare_items, step)
        elif has_a_say(right) or any(
            [python_method(left, name) for name in own] + [python_method(right, reflected)]
        ):
            return learn(by_types, (left, right), by_methods(left, right))
        else:
            for kind in {left, right} - {str, bytes, list, tuple}:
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

    def_step(step, native, choose, plain, 2)


def compares_plainly(x: Any) -> bool:
    """Whether Python can compare it, and its items if it is a list or a tuple, without our hooks."""
    if type(x) is list or type(x) is tuple:
        return _SCALARS.issuperset(map(type, x)) or all(map(compares_plainly, x))
    return type(x) in _SCALARS or all(type(x) in hook(step).plain for step in ("eq", "lt"))


def is_same(item: Any, wanted: Any) -> bool:
    """The test by which Python searches a sequence."""
    return item is wanted or bool(hook("eq").ask(item, wanted)(item, wanted))


def _compare_items(step: str, a: Any, b: Any) -> Any:
    if step in ("eq", "ne") and type(a) is list and len(a) != len(b):
        return step == "ne"
    for x, y in zip(a, b):
        if not is_same(x, y):
            return step == "ne" if step in ("eq", "ne") else hook(step).ask(x, y)(x, y)
    return getattr(operator, step)(len(a), len(b))


def _attempt(kind: type, other: type, name: str, step: str) -> Function:
    """A call of one method of an operator, on operands of these types."""
    method = python_method(kind, name) or class_member(kind, name)
    if kind in PYTHON_DTYPES and not may_have_shadow(other):
        return method
    if type(method) is FunctionType and kind not in _SIMPLE and kind not in ARRAY_TYPES:
        return lambda x, y: (hot_copies.get(method) or callee(method, x, y))(x, y)

    is_numpys = kind is np.ndarray or issubclass(kind, np.generic)

    def attempt(x: Any, y: Any) -> Any:
        if is_numpys and has_a_say(other) and getattr(other, "__array_ufunc__", ...) is not None:
            return AS_UFUNCS[name](x, y)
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
