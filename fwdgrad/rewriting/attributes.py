"""The hooks for attributes, which follow properties, other descriptors and ``__getattr__``."""

from __future__ import annotations

import functools
import operator
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from ..mutable.flat import Flat, put
from ..mutable.leftovers import MARKED_TYPES
from ..mutable.opening import boxes_in, seen
from ..mutable.sequences import is_subclass
from ..mutable.subscripts import assign
from ..numpy.devices import ARRAY_TYPES
from ..rule_types import Function
from .calls import call, callee
from .choosers import chooses_for, class_member, has_member
from .code import Hook
from .copies import hook, hook_makers, hot_copies
from .learning import forget, learn
from .members import (
    PLAIN_TYPES,
    def_hook,
    is_followed,
    learn_plain,
    python_method,
)
from .operations import as_traced_array

# The other attributes of an array say nothing of its values, or are views or methods.
_EXPOSE_MEMORY = {"flat", "data", "ctypes", "__array_interface__", "__array_struct__"}
_EXPOSE_MEMORY |= {"__cuda_array_interface__"}
_STORE_VALUES = {"flat", "real", "imag"}
compiled_getters: dict[
    type, Function
] = {}  # our ``__get__``, for a descriptor that calls Python code


def _accessor(member: Any, role: str) -> FunctionType | None:
    """The Python function by which a member of a class does its "get" or its "set"."""
    kind = type(member)
    if (
        issubclass(kind, property)
        and class_member(kind, f"__{role}__") is vars(property)[f"__{role}__"]
    ):
        function = getattr(member, f"f{role}")
        return function if is_followed(function) else None
    if role == "get" and kind in compiled_getters:
        return compiled_getters[kind]  # type: ignore[return-value]
    return python_method(kind, f"__{role}__")


def _member(x: Any, name: str) -> Any:
    if type(x) is not super or x.__self_class__ is None:  # type: ignore[attr-defined]
        return class_member(type(x), name)
    bases = x.__self_class__.__mro__  # type: ignore[attr-defined]
    later = bases[bases.index(x.__thisclass__) + 1 :]  # type: ignore[attr-defined]
    return next((vars(base)[name] for base in later if name in vars(base)), None)


def _getattr_hook(name: str) -> Hook:
    plain = {*PLAIN_TYPES, ModuleType, FunctionType, type}
    if name not in _EXPOSE_MEMORY:
        plain |= {np.ndarray}

    native = operator.attrgetter(name) if "." not in name else lambda x: getattr(x, name)
    properties: dict[type, FunctionType] = {}

    def choose(x: Any) -> Function:
        if (kind := type(x)) in plain:
            return native
        if kind in properties:
            return hot_copies.get(properties[kind]) or callee(properties[kind], x)
        member = _member(x, name)
        overrides = python_method(kind, "__getattribute__") or python_method(kind, "__getattr__")
        if (getter := _accessor(member, "get")) or overrides:
            is_simple = type(member) is property and not overrides and kind is not super
            if getter and is_simple and class_member(kind, "__getattr__") is None:
                return callee(learn(properties, kind, getter), x)
            return lambda x: _getattr(x, name)
        if (
            name == "flat" and kind in ARRAY_TYPES and kind is not np.ndarray
        ):  # CuPy's own would hide the array from us
            return Flat
        if (name in _EXPOSE_MEMORY or kind in MARKED_TYPES) and seen(x) is not x:
            return lambda x: getattr(seen(x), name)
        if kind is not super:
            learn_plain(plain, kind)
        return native

    return Hook(choose, plain)


def _getattr(x: Any, name: str) -> Any:
    try:
        if method := python_method(type(x), "__getattribute__"):
            return call(method, x, name)
        return _getattribute(x, name, class_member(type(x), "__getattribute__"))
    except AttributeError:
        if (fallback := class_member(type(x), "__getattr__")) is None:
            raise
    return call(fallback.__get__(x, type(x)), name)


def _getattribute(x: Any, name: str, native: Function = object.__getattribute__) -> Any:
    member = _member(x, name)
    owner = x.__self__ if type(x) is super else x  # type: ignore[attr-defined]
    if (getter := _accessor(member, "get")) is None or isinstance(owner, type):
        return native(x, name)
    if type(member) in compiled_getters:
        return getter(member, owner, type(owner))
    if getter is not class_member(type(member), "__get__"):
        return call(getter, owner)
    is_data = any(class_member(type(member), role) for role in ("__set__", "__delete__"))
    if not is_data and owner is x and name in _instance_dict(x):
        return native(x, name)
    return call(getter, member, owner, type(owner))


def _instance_dict(x: Any) -> Any:
    return object.__getattribute__(x, "__dict__") if type(x).__dictoffset__ else ()


def _setattr_hook(name: str) -> Hook:
    plain = {*PLAIN_TYPES, ModuleType}

    def choose(x: Any, name: str, value: Any) -> Function:
        if (kind := type(x)) in plain:
            return setattr
        if kind is FunctionType or issubclass(kind, type):
            if _changes_code(x, name, value):
                hot_copies.clear()
                forget()
        elif method := python_method(kind, "__setattr__"):
            return functools.partial(call, method)
        elif _accessor(class_member(kind, name), "set"):
            return _setattr
        elif (kind in ARRAY_TYPES or is_subclass(kind)) and name in _STORE_VALUES:
            return _store_values if boxes_in([x, as_traced_array(value)]) else setattr
        else:
            learn_plain(plain, kind)
        return setattr

    return Hook(choose, plain)


def _changes_code(x: Any, name: str, value: Any) -> bool:
    """Whether to set this on a function or a class may undo what we have learned."""
    if type(x) is FunctionType:
        return name in ("__code__", "__defaults__", "__kwdefaults__")
    members = value, class_member(x, name)
    return name == "__bases__" or any(has_member(type(member), "__get__") for member in members)


def _setattr(x: Any, name: str, value: Any) -> None:
    member = class_member(type(x), name)
    setter = _accessor(member, "set")
    call(setter, *[member] * (setter is class_member(type(member), "__set__")), x, value)


def _store_values(array: Any, name: str, value: Any) -> None:
    if name == "flat":
        put(array, np.arange(array.size), as_traced_array(value))
    elif name == "imag" and array.dtype.kind != "c":
        array.imag = 0  # NumPy's error
    else:
        assign(getattr(array, name), ..., as_traced_array(value), f"through .{name}")


def _choose_delattr(x: Any, name: str) -> Function:
    if issubclass(type(x), type):
        forget()
    method = python_method(type(x), "__delattr__")
    return delattr if method is None else callee(method, x, name)


def load_attribute(x: Any, name: str) -> Any:
    return hook("getattr", name).ask(x)(x)


def _has_name(args: tuple[Any, ...], count: int) -> bool:
    return len(args) == count and type(args[1]) is str


@chooses_for(setattr)
def _choose_setattr(f: Any, args: tuple[Any, ...]) -> Function:
    return hook("setattr", args[1]).ask(*args) if _has_name(args, 3) else f


@chooses_for(object.__setattr__)
def _choose_object_setattr(f: Any, args: tuple[Any, ...]) -> Function:
    is_python = _has_name(args, 3) and _accessor(class_member(type(args[0]), args[1]), "set")
    return _setattr if is_python else f


@chooses_for(object.__getattribute__)
def _choose_object_getattribute(f: Any, args: tuple[Any, ...]) -> Function:
    return _getattribute if _has_name(args, 2) and type(args[0]) is not super else f


chooses_for(delattr)(lambda f, args: _choose_delattr(*args) if _has_name(args, 2) else f)
def_hook("delattr", _choose_delattr, set())
hook_makers.update(getattr=_getattr_hook, setattr=_setattr_hook)
