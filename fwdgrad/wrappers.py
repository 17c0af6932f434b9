"""What the objects that we return in place of the user's function have in common."""

from __future__ import annotations

import sys
import types
from typing import Any


def require_function(f: Any, needed_by: str) -> None:
    if not callable(f):
        raise TypeError(f"{needed_by} needs a function, not a {type(f).__name__}.")


def name_of(f: Any) -> str:
    return getattr(f, "__name__", type(f).__name__)


class FunctionLike:
    """In a class it binds as a method, and as a decorator it is pickled by name, as a function is."""

    __slots__ = ()

    def __get__(self: Any, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce_ex__(self, protocol: Any) -> Any:
        name = getattr(self, "__qualname__", "")
        found = sys.modules.get(self.__module__)
        for part in name.split("."):
            found = getattr(found, part, None)
        # If it has taken the function's name, that function can no longer be pickled.
        return name if found is self else super().__reduce_ex__(protocol)
