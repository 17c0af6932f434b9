"""Nested tuples, lists, dicts, named tuples and dataclasses, as a structure and a list of leaves."""

from __future__ import annotations

import copy
import dataclasses
import functools
import operator
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from .errors import DifferentiationError

_DICTS = (dict, OrderedDict, defaultdict)


# The attributes of compiled classes that hold the user's data, which `vars` does not show.
COMPILED_FIELDS: dict[type, list[str]] = {}


class Wrapper:
    """All but the numbers of an object such as a Series. Only operators take those apart."""

    def around(self, parts: Sequence[Any]) -> Any:
        raise NotImplementedError

    def parts_of(self, other: Any, name: str) -> list[Any]:
        """The numbers of a tangent, in the order of our own."""
        raise NotImplementedError


Opener = Callable[[Any], tuple[Wrapper, list[Any]] | None]


class Structure(NamedTuple):
    """A container without its leaves. A leaf's own structure is ``None``."""

    kind: type
    keys: tuple[Any, ...]  # of a dict or a dataclass
    static: Any  # what else it takes to rebuild the container
    children: tuple[Structure | None, ...]


def flatten(tree: Any, opener: Opener | None = None) -> tuple[list[Any], Structure | None]:
    leaves: list[Any] = []
    return leaves, _take_apart(tree, leaves, opener)


def unflatten(structure: Structure | None, leaves: Iterable[Any]) -> Any:
    return _put_together(structure, iter(leaves))


def leaves_of(tree: Any) -> list[Any]:
    return flatten(tree)[0]


def map_leaves(fun: Callable[[Any], Any], tree: Any, opener: Opener | None = None) -> Any:
    leaves, structure = flatten(tree, opener)
    return unflatten(structure, map(fun, leaves))


def with_leaves_replaced(
    replace: Callable[[Any], Any], tree: Any, skipped: set[type], done: dict[int, Any] | None = None
) -> Any:
    """Like `map_leaves`, but a container in which nothing changes, such as a log, stays itself.

    One that is reached twice, or from inside itself, becomes one copy. Leaves of the ``skipped``
    types stay as they are.
    """
    kind: Any = type(tree)
    if not is_container(kind):
        return tree if kind in skipped else replace(tree)
    if isinstance(tree, tuple | list) and skipped.issuperset(map(type, tree)):
        return tree
    done = {} if done is None else done
    if id(tree) in done:
        return done[id(tree)]
    if isinstance(tree, tuple):
        parts = [with_leaves_replaced(replace, part, skipped, done) for part in tree]
        return tree if all(map(operator.is_, parts, tree)) else tuple.__new__(kind, parts)
    if issubclass(kind, list | dict):
        named, store = enumerate(tree) if kind is list else tree.items(), kind.__setitem__  # type: ignore[union-attr]
    else:
        fields = [field for field in dataclasses.fields(tree) if not field.metadata.get("static")]
        named, store = [(f.name, getattr(tree, f.name, None)) for f in fields], object.__setattr__
    result, own = (
        tree,
        done.setdefault(id(tree), tree.copy() if kind in (list, dict) else copy.copy(tree)),
    )
    for name, old in named:
        if (new := with_leaves_replaced(replace, old, skipped, done)) is not old:
            store(result := own, name, new)
    done[id(tree)] = result
    return result


def leaves_like(structure: Structure | None, tree: Any, name: str) -> list[Any]:
    """The parts of ``tree`` that stand where ``structure`` has leaves. Dicts match by key."""
    if structure is None:
        return [tree]
    kind, keys, static, children = structure
    if kind is Wrapper:
        return static.parts_of(tree, name)
    if issubclass(kind, tuple | list):
        other_fields = getattr(tree, "_fields", None) not in (None, getattr(kind, "_fields", None))
        if not isinstance(tree, tuple | list) or len(tree) != len(children) or other_fields:
            raise _mismatch(name, f"a {kind.__name__} of {len(children)} items", tree)
        parts = {f"{name}[{i}]": part for i, part in enumerate(tree)}.items()
    elif kind in _DICTS:
        if not isinstance(tree, dict) or tree.keys() != set(keys):
            raise _mismatch(name, f"a dict with the keys {list(keys)}", tree)
        parts = {f"{name}[{key!r}]": tree[key] for key in keys}.items()
    else:
        if not isinstance(tree, kind):
            raise _mismatch(name, f"a {kind.__name__}", tree)
        parts = {f"{name}.{key}": getattr(tree, key) for key in keys}.items()
    return [
        leaf
        for child, (path, part) in zip(children, parts)
        for leaf in leaves_like(child, part, path)
    ]


def _is_container(kind: type) -> bool:
    named_tuple = issubclass(kind, tuple) and hasattr(kind, "_fields")
    return kind in (tuple, list, *_DICTS) or named_tuple or dataclasses.is_dataclass(kind)


is_container: Callable[[type], bool] = functools.lru_cache(maxsize=512)(_is_container)


def _mismatch(name: str, expected: str, found: Any) -> TypeError:
    detail = ""
    if isinstance(found, dict):
        detail = f" with the keys {list(found)}"
    elif isinstance(found, tuple | list):
        detail = f" of {len(found)} items"
    return TypeError(
        f"{name} must have the structure of its value, {expected}, "
        f"but is a {type(found).__name__}{detail}."
    )


def _take_apart(tree: Any, leaves: list[Any], opener: Opener | None) -> Structure | None:
    kind: Any = type(tree)
    if not is_container(kind):
        if opener and (found := opener(tree)):
            leaves += found[1]
            return Structure(Wrapper, (), found[0], (None,) * len(found[1]))
        leaves.append(tree)
        return None
    keys: tuple[Any, ...]
    if isinstance(tree, tuple | list):
        keys, static, parts = (), None, tree
    elif kind in _DICTS:
        keys, static, parts = tuple(tree), getattr(tree, "default_factory", None), [*tree.values()]
    else:
        fields = [field for field in dataclasses.fields(tree) if hasattr(tree, field.name)]
        keys = tuple(field.name for field in fields if not field.metadata.get("static"))
        static = tuple((f.name, getattr(tree, f.name)) for f in fields if f.name not in keys)
        parts = [getattr(tree, key) for key in keys]
        static += _other_attributes(tree, {field.name for field in fields}, parts)
    return Structure(
        kind, keys, static, tuple([_take_apart(part, leaves, opener) for part in parts])
    )


def _other_attributes(instance: Any, fields: set[str], parts: Any) -> tuple[tuple[str, Any], ...]:
    """What a dataclass holds beside its fields. A number there may be derived from them."""
    kind, others = type(instance), []
    for name, value in getattr(instance, "__dict__", {}).items():
        if name in fields or isinstance(getattr(kind, name, None), functools.cached_property):
            continue
        # An integer, such as a length, has no derivative unless it comes from integers that vary.
        if not isinstance(value, int | str | None) or (type(value) is int and _has_integers(parts)):
            raise DifferentiationError(
                f"{kind.__name__}.{name} is not a field, so its derivative would be lost. "
                'Make it a property, or a field with metadata={"static": True} if it is a constant.'
            )
        others.append((name, value))
    return tuple(others)


def _has_integers(tree: Any) -> bool:
    return any(type(leaf) is int for leaf in leaves_of(tree))


def _put_together(structure: Structure | None, leaves: Iterator[Any]) -> Any:
    if structure is None:
        return next(leaves)
    kind: Any = structure.kind
    parts = [_put_together(child, leaves) for child in structure.children]
    if kind is tuple or kind is list:
        return kind(parts)
    if kind is Wrapper:
        return structure.static.around(parts)
    if issubclass(kind, tuple):
        return tuple.__new__(kind, parts)
    if kind is defaultdict:
        return defaultdict(structure.static, zip(structure.keys, parts))
    if kind in _DICTS:
        return kind(zip(structure.keys, parts))
    instance = object.__new__(kind)  # __post_init__ may check or convert, which no tangent survives
    for name, value in (*zip(structure.keys, parts), *structure.static):
        object.__setattr__(instance, name, value)
    return instance
