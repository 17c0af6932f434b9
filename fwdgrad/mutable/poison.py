"""The NaN that fills the memory of a shadowed array, by which we know a read that we did not see."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from ..errors import DifferentiationError
from ..numpy.arrays import Array
from ..numpy.devices import (
    download,
    is_array,
)
from ..tracer import peek

# Arithmetic passes the payload of a NaN on, and this one fits into every precision. In memory it is
# a signalling NaN, which arithmetic makes quiet: so even an unseen ``a *= 2`` shows.
_QUIET_BITS = 0x7FDA6000
_SIGNALLING_BITS = {4: np.uint32(0x7F9A6000), 8: np.uint64(0x7FF34C0000000000)}


@functools.cache
def poison_for(dtype: Any) -> Array:
    if dtype.kind in "bi":  # only a loop that jit stages gives these a shadow
        return np.array(dtype.kind == "b" or np.iinfo(dtype).min, dtype)
    parts = 1 + (dtype.kind == "c")
    if dtype.isnative and (bits := _SIGNALLING_BITS.get(dtype.itemsize // parts)):
        return np.full(parts, bits).view(dtype).reshape(())
    return np.array(_QUIET_BITS, np.uint32).view(np.float32).astype(dtype)


def is_untouched(values: Array) -> Array:
    if values.dtype.kind in "bi":
        return values == poison_for(values.dtype)
    bits: Any = _SIGNALLING_BITS.get(values.real.itemsize)
    if bits and values.dtype.isnative:
        return values.real.view(bits.dtype) == bits
    return np.isnan(values)


def is_poison(values: Array) -> Array:
    with np.errstate(all="ignore"):
        return (
            np.asarray(values.real * 1).astype(np.float32).view(np.uint32) & 0x7FFFFFFF
            == _QUIET_BITS
        )


def refuse_poison(value: Any) -> None:
    """Raise if a number or an array was computed from the real memory behind a shadow."""
    value = peek(value)
    is_number = isinstance(value, float | complex | np.inexact) or is_array(value)
    if is_number and getattr(value, "dtype", np.dtype(float)).kind in "fc":
        numbers = np.asarray(download(value))
        if (nans := np.isnan(numbers)).any() and is_poison(numbers[nans]).any():
            raise unseen_read()


def unseen_read(kind: type[DifferentiationError] = DifferentiationError) -> DifferentiationError:
    return kind(
        "Code that fwdgrad cannot follow reads an array into which traced values were written, and "
        "would miss their derivatives. Write them into a copy that this code does not hold, or "
        "give this code a rule with fwdgrad.custom_jvp."
    )
