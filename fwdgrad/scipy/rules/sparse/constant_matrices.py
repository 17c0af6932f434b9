"""The operators of SciPy's own sparse matrices, when the other operand is traced."""

from __future__ import annotations

import functools
import types
from typing import Any

from scipy import sparse

from fwdgrad.containers import map_leaves
from fwdgrad.library.numpy_calls import own_code, replaces
from fwdgrad.mutable.opening import opened
from fwdgrad.rewriting.reach import refuse_hidden_shadows
from fwdgrad.rule_types import Function
from fwdgrad.tracer import plain

from .matrices import ASSEMBLE, is_traced, operation


def _def_operator(name: str) -> None:
    for special, is_reflected in (f"__{name}__", False), (f"__r{name}__", True):
        for original in _methods_of_scipy(special):
            replaces(original)(functools.partial(_call_operator, original, name, is_reflected))


def _methods_of_scipy(name: str) -> set[Any]:
    kinds = [
        getattr(sparse, kind) for kind in sparse.__all__ if kind.endswith(("_array", "_matrix"))
    ]
    methods = {getattr(kind, name, None) for kind in kinds if isinstance(kind, type)}
    return {method for method in methods if type(method) is types.FunctionType}


def _call_operator(
    original: Function, name: str, is_reflected: bool, matrix: object, other: object
) -> Any:
    if is_traced(other):
        refuse_hidden_shadows([matrix])
        return operation(name, other, matrix) if is_reflected else operation(name, matrix, other)
    return own_code(original)(matrix, other)


def _store_in_constant_matrix(
    original: Function, matrix: object, index: object, value: object
) -> None:
    action = "Storing in a constant sparse matrix"
    index, value = map_leaves(lambda x: plain(opened(x), action, f"{ASSEMBLE}."), (index, value))
    own_code(original)(matrix, index, value)


for _name in "add sub mul truediv matmul pow eq ne lt le gt ge".split():
    _def_operator(_name)
for _original in _methods_of_scipy("__setitem__"):
    replaces(_original)(functools.partial(_store_in_constant_matrix, _original))
