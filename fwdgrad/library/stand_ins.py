"""The base of our objects that pass for an object of a library."""

from __future__ import annotations

import operator
from typing import Any, SupportsIndex


class StandIn:
    """Passes for its original: equal to it, with its attributes, and pickled as it."""

    def __init__(self, original: Any) -> None:
        self._original = original
        self.__doc__ = getattr(original, "__doc__", None)
        self.__module__ = getattr(original, "__module__", None)  # type: ignore[assignment]

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._original)

    def __getattr__(self, name: str) -> Any:
        if name == "_original":
            raise AttributeError(name)
        return self._original if name == "__wrapped__" else getattr(self._original, name)

    def __eq__(self, other: object) -> bool:
        return self._original is getattr(other, "_original", other)

    def __hash__(self) -> int:
        return hash(self._original)

    def __repr__(self) -> str:
        return repr(self._original)

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        return operator.getitem, ((self._original,), 0)
