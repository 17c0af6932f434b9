"""A record of what a loop or a branch changes, by which it is undone, and then carried or merged.

Objects that are made inside it need no record, so we note when each was made.
"""

from __future__ import annotations

import contextlib
import functools
import weakref
from collections.abc import Callable, Hashable, Iterator, MutableMapping
from types import CellType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from ...mutable.buffers import Buffer
from ...mutable.shadows import Shadow
from ...mutable.subscripts import assign
from ...mutable.watching import clock
from ...numpy.arrays import Array
from ...rule_types import Value


class _Absent:
    def __init__(self, name: str) -> None:
        self._name = name

    def __repr__(self) -> str:
        return self._name


MISSING = _Absent("nothing")  # of a variable that is unbound, or a key that is not there
DEAD = _Absent("a value that is never read")


class Place(NamedTuple):
    """Somewhere that holds one value. ``owner`` is the object that it is a part of."""

    owner: object
    name: Hashable
    get: Callable[[], Value]
    set: Callable[[Value], None]

    @property
    def key(self) -> Hashable:
        return id(self.owner), self.name


def _place(owner: object, name: Hashable, get: Any, put: Any, remove: Any) -> Place:
    def value() -> Value:
        try:
            return get()
        except (LookupError, AttributeError, ValueError):
            return MISSING

    def store(new: Value) -> None:
        if new is not MISSING:
            put(new)
        elif value() is not MISSING:
            remove()

    return Place(owner, name, value, store)


def cell_place(cell: CellType) -> Place:
    steps = [functools.partial(f, cell, "cell_contents") for f in (getattr, setattr, delattr)]
    return _place(cell, None, *steps)


def item_place(
    items: MutableMapping[Any, Any] | list[Any], key: Any, owner: object = None
) -> Place:
    get = functools.partial(dict.get, items, key, MISSING) if isinstance(items, dict) else None
    steps = [
        functools.partial(f, key) for f in (items.__getitem__, items.__setitem__, items.__delitem__)
    ]
    return _place(items if owner is None else owner, key, get or steps[0], *steps[1:])


def attribute_place(owner: Any, name: str) -> Place:
    """One in its ``__dict__``. That of a module is also a place for its globals."""
    namespace = owner.__dict__
    return item_place(namespace, name, namespace if type(owner) is ModuleType else owner)


def class_place(kind: type, name: str) -> Place:
    put, remove = (functools.partial(f, kind, name) for f in (type.__setattr__, type.__delattr__))
    return _place(kind, name, lambda: vars(kind)[name], put, remove)


def slot_place(owner: object, member: Any) -> Place:
    steps = [
        functools.partial(f, owner) for f in (member.__get__, member.__set__, member.__delete__)
    ]
    return _place(owner, member.__name__, *steps)


def whole_place(x: Any) -> Place:
    """All the items of a list, a dict, a set or a deque."""
    refill = x.update if isinstance(x, dict | set) else x.extend

    def store(items: Value) -> None:
        x.clear()
        refill(items)

    return Place(x, ..., x.copy, store)


def array_place(array: Array) -> Place:
    """All of a real array, which it does not keep alive."""
    alive = weakref.ref(array)

    def store(old: Array) -> None:
        if (memory := alive()) is not None:
            assign(memory, ..., old, "to undo a write")

    return Place(alive, None, lambda: np.copy(alive()), store)  # type: ignore[arg-type]


def contents_place(buffer: Buffer) -> Place:
    def store(value: Value) -> None:
        buffer.contents, buffer.private, buffer.version = value, False, buffer.version + 1

    return Place(buffer, None, lambda: buffer.contents, store)


class Frame:
    """The changes since a time."""

    def __init__(self, is_loop: bool = False) -> None:
        clock.now += 1
        self.started, self.is_loop = clock.now, is_loop
        self.changes: dict[Hashable, tuple[Place, Value]] = {}  # with the value before
        self.read: set[Buffer] = set()  # their views may now hold values from inside the region
        self.appended: dict[
            int, tuple[int, int]
        ] = {}  # to each list, the fewest and the most items

    def count_appended(self, key: int, fewest: int, most: int) -> None:
        low, high = self.appended.get(key, (0, 0))
        self.appended[key] = low + fewest, high + most

    def undo(self) -> None:
        for place, before in reversed(self.changes.values()):
            place.set(before)
        for buffer in self.read:
            buffer.version += 1


class Journal:
    """Its first frame is for the whole recording, which may have to be started again."""

    def __init__(self) -> None:
        self.frames = [Frame()]
        self._births: dict[int, int] = {}  # by id: whatever gets the id of a dead object is younger

    def note_new(self, x: object, birth: int | None = None) -> None:
        self._births[id(x)] = clock.now if birth is None else birth

    def birth_of(self, x: object) -> int:
        if isinstance(x, Shadow):
            return self._births.get(id(x.root and x.root()), 0)
        return x.born if isinstance(x, Buffer) else self._births.get(id(x), 0)

    def is_new(self, x: object) -> bool:
        """Whether it was made since the innermost frame began."""
        return self.birth_of(x) >= self.frames[-1].started

    def note(self, place: Place) -> None:
        """Before it changes."""
        changes = self.frames[-1].changes
        if place.key not in changes and not self.is_new(place.owner):
            changes[place.key] = place, place.get()
            if isinstance(place.owner, Buffer):
                place.owner.private = False  # we hold its contents too

    def store(self, place: Place, value: Value) -> None:
        self.note(place)
        place.set(value)

    @contextlib.contextmanager
    def frame(self, is_loop: bool = False) -> Iterator[Frame]:
        """All that it changes is undone at its end."""
        self.frames.append(frame := Frame(is_loop))
        try:
            yield frame
        finally:
            self.frames.pop().undo()
