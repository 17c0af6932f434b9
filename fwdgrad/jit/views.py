"""Views: where in a contiguous source each element of an array is found."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..numpy.arrays import Array, Shape, array_module
from ..numpy.indexing import without_ellipsis


class View(NamedTuple):
    """Element ``i`` lies at ``offset + sum(stride * ((i - shift) % length))``, over the axes.

    A method returns None if the result is no view of the same source.
    """

    shape: Shape
    offset: int
    strides: Shape
    shifts: Shape

    @staticmethod
    def of_axes(offset: int, axes: list[tuple[int, int, int]]) -> View:
        """From each axis's length, stride and shift, in the one form that equal views share."""
        axes = [(n, stride, shift) if n > 1 and stride else (n, 0, 0) for n, stride, shift in axes]
        shape, strides, shifts = zip(*axes) if axes else ((), (), ())
        return View(shape, offset, strides, shifts)

    @staticmethod
    def whole(shape: Shape) -> View:
        return View.of_axes(0, [(n, math.prod(shape[i + 1 :]), 0) for i, n in enumerate(shape)])

    @property
    def axes(self) -> list[tuple[int, int, int]]:
        return list(zip(self.shape, self.strides, self.shifts))

    def squeezed(self) -> View:
        return View.of_axes(self.offset, [axis for axis in self.axes if axis[0] != 1])

    def transposed(self, order: Shape) -> View:
        axes = self.axes
        return View.of_axes(self.offset, [axes[i] for i in order])

    def broadcast(self, shape: Shape) -> View:
        axes = [(1, 0, 0)] * (len(shape) - len(self.shape)) + self.axes
        return View.of_axes(self.offset, [(n, *axis[1:]) for n, axis in zip(shape, axes)])

    def rolled(self, shift: int, axis: int) -> View:
        axes = self.axes
        n, stride, earlier = axes[axis]
        axes[axis] = n, stride, (earlier + shift) % max(n, 1)
        return View.of_axes(self.offset, axes)

    def indexed(self, index: tuple[Any, ...]) -> View | None:
        offset, old, new = self.offset, iter(self.axes), []
        for entry in without_ellipsis(index, len(self.shape)):
            if entry is None:
                new.append((1, 0, 0))
            elif entry is not ...:
                n, stride, shift = next(old)
                taken = range(n)[entry]
                if isinstance(taken, int):
                    offset += (taken - shift) % n * stride
                elif shift and taken != range(n):
                    return None
                else:
                    offset += taken.start * stride
                    new.append((len(taken), stride * taken.step, shift))
        return View.of_axes(offset, new)

    def reshaped(self, shape: Shape) -> View | None:
        """Merge the axes that are contiguous into runs, then cut the new axes from those."""
        if 0 in shape:
            return View.whole(shape)
        runs: list[tuple[int, int, int]] = []
        for n, stride, shift in self.squeezed().axes:
            if runs and runs[-1][1:] == (n * stride, 0) and not shift:
                n *= runs.pop()[0]
            runs.append((n, stride, shift))
        new = []
        for length in reversed(shape):
            n, stride, shift = runs.pop() if length > 1 else (1, 0, 0)
            if n % length or (shift and n != length):
                return None
            new.append((length, stride, shift))
            if n > length:
                runs.append((n // length, stride * length, 0))
        return View.of_axes(self.offset, new[::-1])


def viewer(view: View, dtype: np.dtype[Any]) -> Callable[[Array], Array]:
    """What finds the elements of ``view`` in a contiguous array: in place, unless it rolls."""
    offset, strides = view.offset * dtype.itemsize, [n * dtype.itemsize for n in view.strides]

    def unrolled(array: Array) -> Array:
        if type(array) is np.ndarray:
            return np.ndarray(view.shape, dtype, array, offset, strides)
        start = array.ravel()[view.offset :]
        return array_module(array).lib.stride_tricks.as_strided(start, view.shape, strides)

    if not any(view.shifts):
        return unrolled
    return lambda array: np.roll(unrolled(array), view.shifts, tuple(range(len(view.shape))))


def strided(array: Array, view: View) -> Array:
    return viewer(view, array.dtype)(array)
