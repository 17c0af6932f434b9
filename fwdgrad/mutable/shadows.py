"""Shadows: how a real array comes to hold traced values.

Real memory has no room for a derivative. So the first traced write gives it a `Shadow`, a buffer
through which rewritten code reads that array and all its views from then on. Meanwhile the memory
holds a NaN of our own, by which we recognise the result of a read that we did not see.

When the outermost call ends, the plain values are written back. The shadow then stays dormant for
as long as the array lives, to tell a later differentiation which entries are `leftovers`.
"""

from __future__ import annotations

import contextlib
import gc
import threading
import weakref
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..errors import DifferentiationError
from ..numpy.arrays import Array, array_module, is_complex
from ..numpy.devices import (
    ARRAY_TYPES,
    address,
    can_read_without_waiting,
    download,
    overlap,
    view_of_memory,
)
from ..numpy.indexing import Index
from ..rule_types import Value
from ..tracer import Box, active_traces, peek, refuse_if_stale, true_value
from .buffers import Buffer
from .leftovers import is_left_over, left_over
from .locations import is_nested
from .poison import is_poison, is_untouched, poison_for
from .scopes import Scope, is_unseen, open_scope

_CHECKED_AT_EACH_READ = 256  # bytes; larger arrays are checked for unseen writes at the end

shadows: dict[int, Shadow] = {}  # by the id of the array that owns the memory
_lock = threading.RLock()


class Shadow(Buffer):
    """The buffer for the memory of ``root``, which it sees in the shape of the view ``whole``.

    The layout has memory of its own, so that a shadow does not keep its array alive. That memory
    notes which trace wrote each entry: see `note_write`.
    """

    __slots__ = ()

    def __init__(self, root: Array, whole: Array, scope: Scope) -> None:
        memory = array_module(root).zeros(root.nbytes, np.uint8)
        super().__init__(same_view(whole, root, memory), whole.copy("K"))
        self.attach(root, memory, scope)

    def attach(self, root: Array, memory: Array, scope: Scope) -> None:
        key, self._memory = id(root), memory
        self.root: Any = weakref.ref(root, lambda _: self._forget(key))
        self.scope = scope
        self.handle: Any = None  # for the root itself, once it has been asked for
        self._poisoned = b""

    def _forget(self, key: int) -> None:
        if shadows.get(key) is self:
            del shadows[key]
            self.scope.restores.pop(key, None)
        self.handle = self.root = None  # both lead back to us

    def dissolve(self) -> None:
        """End now, and leave the memory as it is."""
        self._forget(id(self.root()))

    def layout_of(self, view: Array) -> Array:
        """The part of the layout that corresponds to a view of the real memory."""
        layout = same_view(view, self.root(), self._memory)
        if (
            isinstance(view, np.ndarray) and view.__array_interface__["data"][1]
        ):  # read-only; the flag may warn
            layout.flags.writeable = False
        return layout

    def real_view(self, layout: Array) -> Value:
        """The inverse of `layout_of`, if the array is still alive."""
        if (root := self.root and self.root()) is None:
            return None
        view = same_view(layout, self._memory, root)
        return root if has_same_form(view, root) and address(view) == address(root) else view

    def note_write(self, view: Array, index: Index, value: Array, accumulate: bool) -> None:
        """Note the level of the value's trace, counted within the scope, or 0 for a constant."""
        level = None
        while isinstance(value, Box) and level is None:
            if is_left_over(value):
                level = value._trace.source_level
            elif value._trace.differentiates:
                level = value._trace.level
            value = value._value
        if level is not None or not accumulate:
            mark = 0 if level is None else self._counted(level)
            view[index] = complex(mark, mark) if is_complex(view) else mark

    def _counted(self, level: float) -> float:
        return max(level - self.scope.first_level, 0) + 1

    def _written_since(self, mark: float) -> Array:
        marks = download(self.layout)
        return (
            (marks.real >= mark) + 1j * (marks.imag >= mark) if is_complex(marks) else marks >= mark
        )

    def age(self) -> None:
        """Once an inner operator has ended, the entries that it wrote are leftovers too."""
        contents, level = self.contents, None
        while isinstance(contents, Box) and contents._trace.ended:
            if contents._trace.differentiates:
                level = contents._trace.level
            contents = contents._value
        if level is not None:
            mask = self._written_since(self._counted(level))
            if is_left_over(self.contents):
                mask = mask + self.contents._stale
            self.contents, self.private = left_over(contents, mask, level), False
            self.version += 1

    def poison(self) -> None:
        root = self.root()
        shadows[id(root)], self.scope.restores[id(root)] = self, self.restore
        self.scope.has_shadowed = True
        if not root.flags.owndata:
            self.scope.kept_alive.append(root)
        self._write_real(array_module(root).asarray(poison_for(self.layout.dtype)))
        if root.nbytes <= _CHECKED_AT_EACH_READ and can_read_without_waiting(root):
            self._poisoned = np.ndarray.tobytes(root)

    @property
    def is_traced(self) -> bool:
        contents = self.contents
        return isinstance(contents._value if is_left_over(contents) else contents, Box)

    @property
    def is_kept_by_user(self) -> bool:
        """Whether it holds values that only `jit` follows."""
        return self.is_traced and not self.layout.any()

    @contextlib.contextmanager
    def uncovered(self) -> Iterator[None]:
        """While it holds nothing traced, compiled code may use the memory, but not its leftovers."""
        real: Array = self.real_view(self.layout)
        values = peek(self.contents)
        stale = (
            self.contents._stale != 0
            if is_left_over(self.contents)
            else np.zeros(values.shape, bool)
        )
        self._write_real(np.where(stale, poison_for(values.dtype), values))
        del shadows[id(self.root())]
        try:
            yield
        finally:
            spoiled = is_poison(real) & ~is_untouched(real)
            stale = np.asarray(stale & is_poison(real))
            contents = real.copy("K")
            np.copyto(contents, values, where=stale | spoiled)
            self.contents = left_over(contents, stale)
            self.layout[...], self.private, self.version = stale, False, self.version + 1
            self.poison()
        if spoiled.any():
            refuse_if_stale(-1)

    def check_untouched(self, root: Array) -> None:
        if self._poisoned and np.ndarray.tobytes(root) != self._poisoned:
            raise _unseen_write()

    def restore(self) -> None:
        """Write the plain values back, and go dormant."""
        if (real := self.real_view(self.layout)) is None:
            return
        values, untouched = true_value(self.contents), is_untouched(np.asarray(download(real)))
        self._write_real(values)
        self.scope.restores.pop(id(self.root()), None)
        self.contents = left_over(values.copy("K"), self._written_since(1))
        self.handle, self.private, self.version = None, False, self.version + 1
        if not is_left_over(self.contents):
            self.dissolve()
        if not untouched.all():
            raise _unseen_write()

    def _write_real(self, values: Array) -> None:
        root = self.root()
        is_locked = not getattr(root.flags, "writeable", True)  # as a cache may have done since
        if is_locked:
            root.flags.writeable = True
        same_view(self.layout, self._memory, root)[...] = values
        if is_locked:
            root.flags.writeable = False

    def stale_entries(self) -> Array:
        """Of a dormant shadow: the entries that were traced, and have not changed since."""
        unchanged = self.real_view(self.layout) == peek(self.contents)
        return download(unchanged) * self._written_since(1)


def has_same_form(a: Array, b: Array) -> bool:
    return a.shape == b.shape and a.strides == b.strides and a.dtype == b.dtype


def same_view(view: Array, source: Array, target: Array) -> Array:
    """The view of the memory of ``target`` that ``view`` is of the memory of ``source``."""
    offset = 0 if view is source or not view.size else address(view) - address(source)
    return view_of_memory(target, offset, view)


def root_of(array: Array) -> Array:
    """The last array in the chain of bases, which may lead through `as_strided` or a memoryview."""
    link, passed = array.base, {}
    while link is not None and id(link) not in passed:  # an array of Cython's is its own base
        passed[id(link)] = link
        if type(link) in ARRAY_TYPES or isinstance(link, np.ndarray):
            array = link
        if type(link) is np.nditer:
            link = next((x for x in link.operands if overlap(x, array)), None)
            continue
        link = link.obj if type(link) is memoryview else getattr(link, "base", None)
    return array


def any_shadow_of(array: Array) -> Shadow | None:
    """The shadow of the array's memory, even if it is dormant."""
    root = array if array.base is None else root_of(array)
    shadow = shadows.get(id(root))
    if shadow is None and (root.base is not None or type(root) is not np.ndarray):
        # Two arrays can share the memory of a foreign object or of a GPU, and name no common base.
        for other in list(shadows.values()):
            if (real := other.root and other.root()) is not None and overlap(root, real):
                return other
    return shadow


def shadow_of(array: Array) -> Shadow | None:
    """The shadow through which an array has to be read now, if there is one."""
    if (shadow := any_shadow_of(array)) is None:
        return None
    scope = open_scope()
    if shadow.scope.has_ended:
        is_needed = scope is not None and any(t.differentiates for t in active_traces.get())
        return _awakened(shadow, scope) if is_needed else None  # type: ignore[arg-type]
    if scope is not shadow.scope and scope is not None:
        raise DifferentiationError(
            "Another thread is differentiating a function that has written traced values into "
            "this array. Give each thread an array of its own."
        )
    shadow.check_untouched(shadow.root())
    shadow.age()
    return shadow


def _awakened(dormant: Shadow, scope: Scope) -> Shadow | None:
    with _lock:
        root = dormant.root and dormant.root()
        if root is None or shadows.get(id(root)) is not dormant:  # another thread was quicker
            return None if root is None else shadow_of(root)
        stale, whole = dormant.stale_entries(), dormant.real_view(dormant.layout)
        dormant.dissolve()
        if not stale.any():
            return None
        shadow = Shadow(root, whole, scope)
        shadow.layout[...] = array_module(root).asarray(stale)
        shadow.contents = left_over(shadow.contents, stale)
        shadow.poison()
        return shadow


def give_shadow(array: Array) -> Shadow:
    """The shadow of a float or complex array that is about to be given a traced value."""
    scope = open_scope()
    if scope is None or is_unseen.get():
        raise DifferentiationError(
            "Code that fwdgrad does not follow writes a traced value into a plain array, which "
            "would drop its derivative. Give that code a rule with fwdgrad.custom_jvp."
        )
    with _lock:
        shadow = shadow_of(array)
        if shadow is None and (dormant := any_shadow_of(array)):
            shadow = _awakened(dormant, scope)
        if shadow is None:
            root = root_of(array)
            shadow = Shadow(root, _whole_of(root, array), scope)
            shadow.poison()
        return shadow


def _whole_of(root: Array, view: Array) -> Array:
    """All of the memory of ``root``, as numbers of the kind that the view shows."""
    if isinstance(root, np.ndarray) and type(root) is not np.ndarray and root.flags.owndata:
        root = np.asarray(root)
    is_dense = root.flags.forc or np.may_share_memory(root.ravel("K"), root)
    if is_dense and type(root) in ARRAY_TYPES and not root.dtype.names:
        if view.dtype in (root.dtype, root.real.dtype):
            return root
        if view.nbytes == root.nbytes and is_nested(view):
            return view
    raise DifferentiationError(
        "This array is a part of memory that cannot hold traced values, such as a mapped file or a "
        "structured array. Write into a copy of it."
    )


def note_overwritten(array: Array, index: Any) -> None:
    """Constants are about to be stored in ``array[index]``, so those entries are no leftovers."""
    if (shadow := any_shadow_of(array)) and shadow.scope.has_ended:
        shadow.layout_of(array)[index] = 0


def leave(array: Array, scope: Scope) -> None:
    """Note that all entries of a new array are left over from a scope that has ended."""
    shadow = shadows[id(array)] = Shadow(array, array, scope)
    shadow.layout[...] = 1 + 1j if is_complex(array) else 1


def recorded_state(scope: Scope) -> list[Value]:
    """The values from jit that arrays of the user's hold, which a compiled call would not store.

    Values that were being differentiated do not count: they are leftovers, of no further use.
    """

    def found() -> list[Value]:
        own = [shadow for shadow in list(shadows.values()) if shadow.scope is scope]
        return [shadow.contents for shadow in own if shadow.is_kept_by_user]

    if found():
        gc.collect()  # the array may belong to objects that only refer to each other
    return found()


def _unseen_write() -> DifferentiationError:
    return DifferentiationError(
        "Code that fwdgrad cannot follow has written into an array that holds traced values. Give "
        "that code an array of its own, and copy its results over."
    )
