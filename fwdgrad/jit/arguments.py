"""The arguments of a compiled function: which are inputs, and which select a recording."""

from __future__ import annotations

import dataclasses
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from ..containers import Structure, flatten, is_container, unflatten
from ..labelled.wrappers import open_labelled
from ..numpy.arrays import SCALAR_TYPES
from ..numpy.devices import DEVICE_TYPES
from ..operators.boundary import positions
from ..tracer import Box, current


class Uncompilable(Exception):
    """The arguments are not ones that a recording can stand for."""


class Arguments:
    """The arguments of a call, split into the numbers that are inputs and all else, its signature."""

    def __init__(self, args: Sequence[Any], kwargs: dict[str, Any], static: Sequence[int]) -> None:
        self.static, self.inputs, self.traced = {}, [], []
        signature: list[Any] = []
        if static:
            self.static = {i: args[i] for i in positions(static, len(args), "static_argnums")}
            args = [None if i in self.static else arg for i, arg in enumerate(args)]
            signature += [_static_key(i, arg) for i, arg in self.static.items()]
        self.leaves, self.structure = flatten((tuple(args), kwargs), open_labelled)
        for i, leaf in enumerate(self.leaves):
            leaf = current(leaf) if isinstance(leaf, Box) else leaf
            kind = type(leaf)
            if kind is np.ndarray and leaf.dtype.kind in "biufc":
                signature.append((leaf.shape, leaf.strides, leaf.dtype))  # order="K" reads strides
            elif kind in (bool, str, bytes, type(None)) or (kind is int and leaf.bit_length() > 63):
                signature.append((kind, leaf))
                continue
            elif kind in SCALAR_TYPES:
                signature.append(kind)
            elif kind in DEVICE_TYPES:
                signature.append((leaf.shape, leaf.strides, leaf.dtype, leaf.device.id))
            elif isinstance(leaf, Box):  # of an operator that runs in another thread
                raise Uncompilable
            else:
                raise Uncompilable(
                    f"an argument is of type {kind.__name__} "
                    "(name it in static_argnums if it never changes)"
                )
            self.inputs.append(leaf)
            self.traced.append(i)
        if kwargs or any(is_container(type(arg)) for arg in args):
            signature += _static_parts(self.structure)
        flat = None if kwargs or static else flat_signature(args)
        self.signature = (self.structure, *signature) if flat is None else flat
        try:
            hash(self.signature)
        except TypeError:
            raise Uncompilable("a static field of an argument is not hashable") from None

    def rebuild(self, inputs: Sequence[Any]) -> tuple[list[Any], dict[str, Any]]:
        given = dict(zip(self.traced, inputs))
        args, kwargs = unflatten(
            self.structure, [given.get(i, x) for i, x in enumerate(self.leaves)]
        )
        return [self.static.get(i, arg) for i, arg in enumerate(args)], kwargs


def flat_signature(args: Sequence[Any]) -> tuple[Any, ...] | None:
    """The signature of a call whose arguments are all arrays or floats, and else None."""
    signature: list[Any] = []
    for x in args:
        if type(x) is np.ndarray:
            signature += x.shape, x.strides, x.dtype
        elif type(x) is float or type(x) is np.float64:
            signature.append(type(x))
        elif type(x) in DEVICE_TYPES:
            signature += x.shape, x.strides, x.dtype, x.device.id
        else:
            return None
    return tuple(signature)


def _static_key(position: int, arg: Any) -> Any:
    try:
        hash(arg)
    except TypeError:
        raise TypeError(
            f"Static argument {position} must be hashable, but is a {type(arg).__name__}. "
            "Use a tuple, or take it out of static_argnums."
        ) from None
    return _exact(arg)


def _static_parts(structure: Structure | None) -> list[Any]:
    """The dict keys and static fields in nested containers."""
    if structure is None:
        return []
    parts = [_exact(key) for key in structure.keys if type(key) is not str]
    if structure.static:
        parts.append(_exact(structure.static))
    for child in structure.children:
        parts += _static_parts(child)
    return parts


def _exact(value: Any) -> Any:
    """A key that tells 1 from 1.0 and True, and 0.0 from -0.0, all of which are equal."""
    kind = type(value)
    if kind in SCALAR_TYPES:
        return kind, repr(value)
    if isinstance(value, tuple):
        return kind, *map(_exact, value)
    if dataclasses.is_dataclass(kind) and kind.__eq__ is not object.__eq__:
        fields = [getattr(value, field.name, None) for field in dataclasses.fields(kind)]
        return value, *[_exact(x) for x in fields if isinstance(x, Hashable)]
    return kind, value


def own_copy(x: Any) -> Any:
    """An argument that the function may write into. It keeps its strides, which order="A" reads."""
    if not isinstance(x, np.ndarray):
        return x.copy("K") if type(x) in DEVICE_TYPES else x
    if type(x) is not np.ndarray or x.flags.forc or x.dtype.hasobject:
        return x.copy("K")
    start, stop = np.lib.array_utils.byte_bounds(x)
    memory = np.empty(stop - start, np.uint8)
    copy = np.ndarray(x.shape, x.dtype, memory, x.ctypes.data - start, x.strides)
    copy[...] = x
    return copy
