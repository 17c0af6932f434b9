"""What becomes of a call in rewritten code.

A chooser is given a callable and the values of its arguments, and returns what to call in its place.
That of a single function is in the table of definitions. The rest go by where they are defined.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from types import FunctionType
from typing import Any, TypeVar

from ..definitions import Chooser, define, definition_of, load_definitions
from ..names import dotted_name
from ..user_code import is_users

C = TypeVar("C", bound=Chooser)

by_name: dict[str, Chooser] = {}  # by a dotted name, such as that of a package
choosers_by_type: set[Chooser] = set()  # given a handle and numbers, these look only at their types


def chooses_for(*targets: object) -> Callable[[C], C]:
    """Register a chooser for objects, or for all that is defined under the names in a string."""

    def register(chooser: C) -> C:
        for target in targets:
            if isinstance(target, str):
                by_name.update(dict.fromkeys(target.split(), chooser))
            else:
                define(target, choose=chooser)
        return chooser

    return register


def registered_chooser(f: Any) -> Chooser | None:
    """The one for ``f`` itself, or else for the longest start of its name."""
    name = dotted_name(f)
    load_definitions(name)
    if chooser := definition_of(f).choose:
        return chooser
    is_namesake = type(f) is FunctionType and name.partition(".")[0] in sys.stdlib_module_names
    if is_namesake and is_users(f.__globals__):  # the user's own code.py or queue.py
        return None
    while name and name not in by_name:
        name = name.rpartition(".")[0]
    return by_name.get(name)


def class_member(kind: type, name: str) -> Any:
    """What a class or its bases hold under a name, without binding it, or None."""
    for base in kind.__mro__:
        if name in base.__dict__:
            return base.__dict__[name]
    return None


def has_member(kind: type, name: str) -> bool:
    """A class may set a special method to None, to say that it does not support it."""
    return any(name in base.__dict__ for base in kind.__mro__)
