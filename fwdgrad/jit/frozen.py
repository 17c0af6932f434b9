"""What a recording has read from outside its arguments, and whether any of that has changed since.

From the function, we follow the globals, closure variables and attributes that its code names.
"""

from __future__ import annotations

import dis
import functools
import operator
import time
import zlib
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from types import CellType, CodeType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import NamedTuple

import numpy as np

from ..containers import COMPILED_FIELDS
from ..mutable.leftovers import unmarked
from ..numpy.arrays import SCALAR_TYPES, Array
from ..rewriting.choosers import class_member
from ..rewriting.copies import Visit
from ..rule_types import Value
from ..user_code import ENGINES, is_users
from ..wrappers import FunctionLike

_MOST_OBJECTS = 5000
_QUICK_PLACES, _QUICK_BYTES = 48, 4096  # so much is looked at on every call
_SAMPLED = 16  # entries of each other array, likewise
_PATIENCE = 30  # the rest waits until that many times its cost has passed
_ATOMS = {*SCALAR_TYPES, str, bytes, type(None)}
_BY_ANY_NAME = {"getattr", "vars", "__dict__", "asdict", "astuple", "attrgetter"}
_GONE = object()


class Names:
    """Those in the code that ran. Those of NumPy's and SciPy's own code do not count."""

    def __init__(self, ran: Iterable[Visit]) -> None:
        self.codes: set[int] = set()
        self.attributes: set[str] = set()
        self.stored: set[str] = set()
        self.globals: list[tuple[dict[str, Value], str]] = []
        self._keys: dict[str, set[Hashable]] = defaultdict(set)  # that follow a name; else _GONE
        for visit in ran:
            self.codes.add(id(visit.code))
            if str(visit.namespace.get("__name__")).partition(".")[0] not in ENGINES:
                steps = list(_instructions(visit.code))
                for step, key, use in zip(steps, [*steps[1:], None], [*steps[2:], None, None]):
                    self._note(step.opname, step.argval, visit)
                    if "LOAD_" in step.opname and step.opname != "LOAD_CONST":
                        is_pair = type(step.argval) is tuple
                        for name in step.argval if is_pair else [step.argval]:
                            self._keys[name].add(_GONE if is_pair else _constant_key(key, use))

    def _note(self, kind: str, name: str, visit: Visit) -> None:
        if kind in ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR"):
            self.attributes.add(name)
        elif kind in ("LOAD_GLOBAL", "LOAD_NAME"):
            self.attributes.update(_BY_ANY_NAME & {name})
            if is_users(visit.namespace):
                self.globals.append((visit.namespace, name))
        elif kind in ("STORE_ATTR", "STORE_GLOBAL", "STORE_DEREF"):
            self.stored.update([] if visit.code.co_name.endswith("init__") else [name])

    def only_keys(self, name: str) -> set[Hashable]:
        """If the code mentions that name only as in ``name["key"]``, those keys."""
        keys = self._keys.get(name, set())
        return set() if _GONE in keys or self.attributes & _BY_ANY_NAME else keys

    def has_global(self, *names: str) -> bool:
        return any(name in names for _, name in self.globals)


def _constant_key(key: dis.Instruction | None, use: dis.Instruction | None) -> Hashable:
    is_subscript = use is not None and (use.opname.endswith("_SUBSCR") or use.argrepr == "[]")
    return (
        key.argval
        if key and is_subscript and key.opname == "LOAD_CONST" and type(key.argval) is str
        else _GONE
    )


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if type(constant) is CodeType:
            yield from _instructions(constant)


class _Reading(NamedTuple):
    """``look()`` gave ``found`` when the function was recorded."""

    name: str
    look: Callable[[], Value]
    found: Value


# Whether the function itself writes a key of an object, or else an array or a container as a whole.
IsWritten = Callable[[object, Hashable, str], bool]


class FrozenState:
    def __init__(self, roots: Sequence[tuple[str, object]], names: Names, is_written: IsWritten):
        self._names, self._is_written = names, is_written
        self._bindings: list[_Reading] = []  # what is found is an object
        self._contents: list[_Reading] = []  # it is bytes, or a number for them
        self._costly: list[_Reading] = []
        self._queue, self._bytes = deque(roots), 0
        for namespace, name in {(id(x), name): (x, name) for x, name in names.globals}.values():
            if name in namespace:
                self._bind(name, namespace, name, functools.partial(namespace.get, name, _GONE))
        visited: dict[int, object] = {}
        while self._queue and len(visited) < _MOST_OBJECTS:
            name, x = self._queue.popleft()
            if type(x) is dict and (keys := names.only_keys(name.rpartition(".")[2])):
                self._bind_keys(name, x, keys)
            elif type(x) not in _ATOMS and id(x) not in visited:
                visited[id(x)] = x
                self._visit(name, x)
        del self._names, self._is_written, self._queue
        self._costly += self._bindings[_QUICK_PLACES:]
        del self._bindings[_QUICK_PLACES:]
        self._quick = [*self._bindings, *self._contents]
        self._looks = [x.look for x in self._bindings]
        self._objects = [x.found for x in self._bindings]
        self._due = 0.0

    def changed(self, is_thorough: bool) -> str:
        """The name of something that has changed, or the empty string."""
        is_same = all(map(operator.is_, map(operator.call, self._looks), self._objects))
        for reading in self._contents if is_same else self._quick:
            if not _is_same(reading.look(), reading.found):
                return reading.name
        if self._costly and (is_thorough or time.perf_counter() > self._due):
            start = time.perf_counter()
            name = next((x.name for x in self._costly if not _is_same(x.look(), x.found)), "")
            self._due = start + _PATIENCE * (time.perf_counter() - start)
            return name
        return ""

    def _bind(self, name: str, owner: object, key: Hashable, look: Callable[[], Value]) -> None:
        if not self._is_written(owner, key, name.rpartition(".")[2]):
            if not issubclass(type(found := look()), ModuleType):
                self._bindings.append(_Reading(name, look, found))
            self._queue.append((name, found))

    def _bind_keys(self, name: str, x: dict[Hashable, Value], keys: Iterable[Hashable]) -> None:
        for key in keys:
            self._bind(f"{name}[{key!r}]", x, key, functools.partial(dict.get, x, key, _GONE))

    def _visit(self, name: str, x: Value) -> None:
        kind = type(x)
        if kind is np.ndarray:
            self._visit_array(name, x)
        elif issubclass(kind, np.ndarray):
            self._visit_array(name, np.asarray(x))
            self._visit_object(name, x)
        elif kind is FunctionType:
            self._visit_function(x)
        elif kind is MethodType:
            self._queue += [("self", x.__self__), (name, x.__func__)]
        elif kind is functools.partial:
            self._queue += [(name, x.func), *x.keywords.items()]
            self._queue += [
                (f"argument {i} of the partial {name}", y) for i, y in enumerate(x.args)
            ]
        elif issubclass(kind, FunctionLike):  # one of our operators
            self._queue += [("self", y) for y in vars(x).values() if callable(y)]
        elif issubclass(kind, list | tuple | dict | set | deque):
            self._visit_container(name, x)
        elif issubclass(kind, ModuleType):
            self._visit_attributes(name, x.__dict__ if is_users(x.__dict__) else {}, x.__dict__)
        else:
            self._visit_object(name, x)

    def _visit_function(self, f: FunctionType) -> None:
        code = f.__code__
        if id(code) in self._names.codes:
            for name, cell in zip(code.co_freevars, f.__closure__ or ()):
                self._bind(name, cell, None, functools.partial(_in_cell, cell))
            defaults = zip(code.co_varnames[: code.co_argcount][::-1], (f.__defaults__ or ())[::-1])
            self._queue += [*defaults, *(f.__kwdefaults__ or {}).items()]
        elif "__wrapped__" in vars(f):
            self._queue.append((f.__name__, f.__wrapped__))  # type: ignore[attr-defined]

    def _visit_array(self, name: str, array: Array) -> None:
        if array.dtype.hasobject or not array.size or self._is_written(array, None, ""):
            return
        if self._bytes + array.nbytes <= _QUICK_BYTES:
            self._bytes += array.nbytes
            self._contents.append(_Reading(name, array.tobytes, array.tobytes()))
            return
        self._costly.append(_Reading(name, functools.partial(_checksum, array), _checksum(array)))
        if len(self._contents) < _QUICK_PLACES and array.flags.forc:
            sample = array.ravel("K")[:: max(1, array.size // _SAMPLED) | 1]
            self._contents.append(_Reading(name, sample.tobytes, sample.tobytes()))

    def _visit_container(self, name: str, x: Value) -> None:
        if self._is_written(x, ..., ""):
            return
        is_dict = isinstance(x, dict)
        if is_dict and len(x) <= _MOST_OBJECTS // 10:
            self._contents.append(_Reading(name, x.__len__, len(x)))
            self._bind_keys(name, x, list(x))
            return
        items = list(x.values() if is_dict else x)
        if not isinstance(x, tuple):
            if len(x) < 500 and any(self._is_written(x, i, "") for i in range(len(x))):
                return
            look: Callable[[], Value] = functools.partial(list, x.values() if is_dict else x)
            is_quick = len(x) <= _QUICK_PLACES and len(self._contents) < _QUICK_PLACES
            (self._contents if is_quick else self._costly).append(_Reading(name, look, items))
        if not _ATOMS.issuperset(map(type, items)):
            self._queue += [(f"{name}[{i}]", y) for i, y in enumerate(items[:_MOST_OBJECTS])]

    def _visit_object(self, name: str, x: Value) -> None:
        is_class = issubclass(type(x), type)
        kind = x if is_class else type(x)
        own = {} if is_class or not kind.__dictoffset__ else object.__getattribute__(x, "__dict__")
        if str(kind.__module__).partition(".")[0] in ENGINES:  # a spline, or a sparse matrix
            self._queue += [(f"{name}.{k}", y) for k, y in own.items() if type(y) is np.ndarray]
            return
        self._visit_attributes(name, own, x)
        for base in kind.__mro__[:-1]:
            for key in () if is_class else COMPILED_FIELDS.get(base, ()):
                self._bind(f"{name}.{key}", x, key, functools.partial(getattr, x, key))
            named = self._names.attributes | {"__call__"}
            named |= set(getattr(base, "__slots__", ())) if named & _BY_ANY_NAME else set()
            for key in named & vars(base).keys() - own.keys():
                member = class_member(kind, key)
                if type(member) is MemberDescriptorType and not is_class:
                    self._bind(f"{name}.{key}", x, key, functools.partial(getattr, x, key, _GONE))
                elif type(member) is FunctionType or type(member) is property:
                    self._queue.append((key, getattr(member, "fget", member)))
                elif not hasattr(type(member), "__get__") and not self._is_written(base, key, key):
                    self._bind(f"{name}.{key}", x, key, functools.partial(getattr, x, key, _GONE))

    def _visit_attributes(self, name: str, own: dict[str, Value], owner: object) -> None:
        named = self._names.attributes
        for key in [key for key in own if key in named or named & _BY_ANY_NAME]:
            self._bind(f"{name}.{key}", owner, key, functools.partial(own.get, key, _GONE))


def _in_cell(cell: CellType) -> Value:
    try:
        return cell.cell_contents
    except ValueError:
        return _GONE


def _checksum(array: Array) -> int:
    return zlib.crc32(array.ravel("K").view(np.uint8))  # type: ignore[arg-type]


def _is_same(now: Value, then: Value) -> bool:
    """An equal number or array in the place of the old one changes nothing."""
    if now is then:
        return True
    now, then = unmarked(now), unmarked(then)
    if type(now) is not type(then):
        return False
    if type(now) in (list, tuple):
        is_identical = len(now) == len(then) and all(map(operator.is_, now, then))
        return is_identical or (len(now) == len(then) and all(map(_is_same, now, then)))
    if type(now) is np.ndarray:
        return now.dtype == then.dtype and np.array_equal(now, then)
    return type(now) in _ATOMS and bool(now == then)
