"""The vector spaces of real and complex scalars and arrays."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..errors import DifferentiationError
from ..tracer import peek
from ..vspace import PointVSpace, VSpace
from .arrays import SCALAR_TYPES, Array, array_module, dtype_of, shape_of
from .devices import upload
from .linear_core import to_dtype
from .numpy_wrapper import asarray


class ArrayVSpace(VSpace):
    """A complex array counts as twice as many real numbers. Integers vary as float64."""

    def __init__(self, value: Array) -> None:
        dtype = dtype_of(value)
        self.shape = shape_of(value)
        self.dtype = dtype if dtype.kind in "fc" else np.dtype(float)
        self.iscomplex = dtype.kind == "c"
        self._library = array_module(value).__name__  # a module could not be pickled

    @property
    def _xp(self) -> Any:
        return sys.modules[self._library]

    @property
    def _example(self) -> Array:
        """A small array of this dtype and library."""
        return self._xp.empty(0, self.dtype)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape) * (1 + self.iscomplex)

    def zeros(self) -> Array:
        return self._xp.zeros(self.shape, self.dtype)[()]

    def ones(self) -> Array:
        return self._xp.ones(self.shape, self.dtype)[()]

    def randn(self, rng: Any = None) -> Array:
        real, imaginary = np.random.default_rng(rng).normal(size=(2, *self.shape))
        return self._xp.asarray(real + 1j * imaginary if self.iscomplex else real, self.dtype)[()]

    def standard_basis(self) -> Iterator[Array]:
        for index in np.ndindex(self.shape):
            for unit in (1, 1j) if self.iscomplex else (1,):
                vector = self._xp.zeros(self.shape, self.dtype)
                vector[index] = unit
                yield vector[()]

    def inner_prod(self, x: Array, y: Array) -> Array:
        return np.sum(np.real(np.conj(x) * y))

    def covector(self, x: Array) -> Array:
        return np.conj(x) if self.iscomplex else x

    def _accept(self, vector: Any, name: str) -> Array:
        array = asarray(vector)
        if array.dtype.kind not in "biufc" or hasattr(peek(vector), "mask"):
            raise TypeError(
                f"{name} must be numbers of shape {self.shape}, not a {type(vector).__name__}."
            )
        if array.shape != self.shape:
            raise ValueError(
                f"{name} has shape {array.shape}, but must have the shape of its value, {self.shape}."
            )
        if array.dtype.kind == "c" and not self.iscomplex:
            raise TypeError(
                f"{name} is complex, but its value is real. Make the value complex too."
            )
        if array_module(array) is not self._xp:
            if (
                self.shape and isinstance(peek(vector), np.ndarray | self._xp.ndarray)
            ) or self._xp is np:
                raise DifferentiationError(
                    f"{name} is a {array_module(array).__name__} array, but its value is a "
                    f"{self._library} one. Move it with cupy.asarray or cupy.asnumpy."
                )
            array = upload(array)
        array = to_dtype(array, self.dtype)
        return array if self.shape else array[()]


def _space_of(value: Array) -> VSpace:
    kind = dtype_of(value).kind
    if kind in "iufc":
        return ArrayVSpace(value)
    if kind in "bSU":
        return PointVSpace(value)
    raise DifferentiationError(
        f"Cannot differentiate an array of dtype {value.dtype}. Use a floating-point array."
    )


def register(value_type: type) -> None:
    VSpace.register(value_type, _space_of)


for _type in (np.ndarray, np.memmap, *SCALAR_TYPES):
    register(_type)
