"""Python's operators on a handle."""

from __future__ import annotations

import importlib
import operator
from collections.abc import Callable
from typing import Any

from ..numpy.arrays import SCALAR_TYPES
from ..numpy.numpy_boxes import ARITHMETIC, COMPARISONS, OPERATORS, UNARY, is_foreign_box
from ..tracer import Box
from .calls import call_ufunc
from .handles import ArrayHandle, Handle, boxes_in, contents, opened, wrapped
from .sequences import listed
from .shortcuts import shortcut, with_shortcut
from .subscripts import store


def _binary(name: str, reflected: bool) -> Callable[[Any, Any], Any]:
    op = divmod if name == "divmod" else getattr(operator, f"__{name}__")
    special = f"__r{name}__" if reflected else f"__{name}__"

    def method(self: Any, other: Any) -> Any:
        a, kind = self._value if self._node is None else contents(self), type(other)
        if kind is Handle:
            b = other._value
        elif kind in SCALAR_TYPES:
            b = other
        elif is_foreign_box(other):
            return NotImplemented
        elif hasattr(kind, "nnz"):
            sparse = importlib.import_module("fwdgrad.scipy.rules.sparse")
            return sparse.operation(name, *((other, self) if reflected else (self, other)))
        else:
            if type(self) is ArrayHandle:  # a scalar may leave the step to a user's vector class
                kind = type(other := listed(other))
            b = opened(other)
        if isinstance(a, Box) or isinstance(b, Box):
            if kind is list and name == "mul" and not self.shape and self.dtype.kind == "i":
                return other * operator.index(self)  # under jit
            if isinstance(a, Box) and not isinstance(b, Box):  # it may leave the step to ``other``
                return wrapped(getattr(a, special)(b))
            return wrapped(op(b, a) if reflected else op(a, b))
        if kind in (list, tuple) and boxes_in(b):
            inputs = (other, self) if reflected else (self, other)
            return call_ufunc((ARITHMETIC | COMPARISONS)[name], "__call__", inputs, {})
        return op(b, a) if reflected else op(a, b)

    return method


def _in_place(name: str, ufunc: Any) -> Callable[[Any, Any], Any]:
    op = getattr(operator, f"__{name}__")

    def method(self: Any, other: Any) -> Any:
        if is_foreign_box(other):
            return NotImplemented
        return store(self, op(self, listed(other)), ufunc)

    return method


def _unary(name: str) -> Callable[[Any], Any]:
    general, op = getattr(operator, name), OPERATORS[name]

    def method(self: Any) -> Any:
        result = shortcut(op, (self,))
        return wrapped(general(contents(self))) if result is None else result

    return method


def _def_operator(name: str, reflected: bool) -> None:
    method, special = _binary(name, reflected), f"__r{name}__" if reflected else f"__{name}__"
    setattr(Handle, special, with_shortcut(method, OPERATORS[name], reflected))


for _name in ARITHMETIC | COMPARISONS:
    _def_operator(_name, reflected=False)
for _name, _ufunc in ARITHMETIC.items():
    _def_operator(_name, reflected=True)
    if _name != "divmod":
        setattr(ArrayHandle, f"__i{_name}__", _in_place(_name, _ufunc))
for _name in UNARY:
    setattr(Handle, f"__{_name}__", _unary(_name))
