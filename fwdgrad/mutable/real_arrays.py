"""A real array for a handle, which is what an instance of a subclass of ``ndarray`` needs.

Such an instance is always a real one, with its own attributes and methods. Its traced values lie in
the shadow of its memory, and we compute with the handle for that.
"""

from __future__ import annotations

import numpy as np

from ..errors import DifferentiationError
from ..numpy.arrays import Array, array_module
from ..numpy.devices import address
from ..rule_types import Value
from ..tracer import Box, plain
from .leftovers import is_left_over
from .opening import BaseArrayHandle, buffer_of, contents, opened, wrapped
from .scopes import open_scope
from .shadows import Shadow, leave, same_view
from .windows import Window


class _LateShadow(Shadow):
    """A buffer that got its real memory afterwards. Its layout holds values, and cannot take notes."""

    __slots__ = ()
    is_traced, is_kept_by_user = True, False  # type: ignore[assignment]

    def note_write(self, view: Array, index: Value, value: Array, accumulate: bool) -> None:
        pass

    def _written_since(self, mark: float) -> Array:
        return np.full(self.layout.shape, 1 + 1j if self.layout.dtype.kind == "c" else True)

    def restore(self) -> None:
        root, value, has_derivative = self.root and self.root(), self.contents, False
        while isinstance(value, Box):
            has_derivative |= value._trace.differentiates or is_left_over(value)
            value = value._value
        try:
            super().restore()
        finally:
            if root is not None:
                self.dissolve()
                if has_derivative:
                    leave(root, self.scope)


def real_array(x: Value) -> Array:
    """A real array that shares its values with the handle ``x``, as a view would."""
    if not isinstance(x, Box):
        return np.asarray(x)
    if not issubclass(type(x), BaseArrayHandle):
        x = wrapped(opened(x)[...])
    if x.dtype.kind not in "fc" or not x.size:
        return (
            np.array(plain(contents(x), "A subclass of ndarray", ""))
            if x.size
            else np.empty(x.shape, x.dtype)
        )
    buffer, scope = buffer_of(x), open_scope()
    if isinstance(buffer, Shadow) and (view := buffer.real_view(x._array)) is not None:
        return view
    if scope is None or array_module(x) is not np or type(buffer) is Window:
        raise DifferentiationError(
            "This traced array cannot become an instance of a subclass of ndarray. Use a copy of it."
        )
    memory = _span_of(buffer.layout)
    root = np.empty_like(memory)
    buffer.__class__ = _LateShadow  # in place, since all its views hold on to it
    buffer.attach(root, memory, scope)  # type: ignore[attr-defined]
    buffer.poison()  # type: ignore[attr-defined]
    view = same_view(x._array, memory, root)
    view.flags.writeable = x._array.flags.writeable
    return view


def _span_of(array: Array) -> Array:
    """The memory from its first element to its last, as a vector."""
    forwards = np.flip(array[None], tuple(i + 1 for i, n in enumerate(array.strides) if n < 0))
    length = np.lib.array_utils.byte_bounds(array)[1] - address(forwards)
    return np.lib.stride_tricks.as_strided(forwards, (length // array.itemsize,), (array.itemsize,))


def like(template: Array, x: Value) -> Array:
    """``x`` as an instance of the template's class, which takes its attributes from the template."""
    return np.ndarray.__array_wrap__(template, real_array(x), None, False)
