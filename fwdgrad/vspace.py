"""Vector spaces: where the tangents of a value live.

`vspace(x)` knows the zero of that space, how to add in it, and what belongs to it. Scalars and
arrays have theirs in `numpy/numpy_vspaces.py`; a container's is the product of its leaves' spaces.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, ClassVar

from .containers import flatten, is_container, leaves_like, unflatten
from .errors import DifferentiationError
from .tracer import Box, peek


class VSpace:
    """The tangents of one value. Subclass it and `register` it to differentiate a new type."""

    _makers: ClassVar[dict[type, Callable[[Any], VSpace]]] = {}

    def __init__(self, value: Any) -> None:
        pass

    @classmethod
    def register(
        cls, value_type: type, vspace_maker: Callable[[Any], VSpace] | None = None
    ) -> None:
        VSpace._makers[value_type] = vspace_maker or cls

    @property
    def size(self) -> int:
        """The dimension over the reals."""
        return sum(1 for _ in self.standard_basis())

    def zeros(self) -> Any:
        raise NotImplementedError

    def ones(self) -> Any:
        raise NotImplementedError

    def randn(self, rng: Any = None) -> Any:
        raise NotImplementedError

    def standard_basis(self) -> Iterator[Any]:
        raise NotImplementedError

    def add(self, x: Any, y: Any) -> Any:
        return x + y

    def scalar_mul(self, x: Any, a: Any) -> Any:
        return x * a

    def inner_prod(self, x: Any, y: Any) -> Any:
        raise NotImplementedError

    def covector(self, x: Any) -> Any:
        return x

    def _accept(self, vector: Any, name: str) -> Any:
        """A vector from the user as a member of this space, or an error that calls it ``name``."""
        return vector

    def __eq__(self, other: object) -> bool:
        return type(self) is type(other) and vars(self) == vars(other)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({vars(self)})"


class PointVSpace(VSpace):
    """Strings, None and booleans cannot vary: the space has one member, which passes through."""

    def __init__(self, value: Any) -> None:
        self._value = value

    def _only_member(self, *args: Any) -> Any:
        return self._value

    zeros = ones = randn = add = scalar_mul = _accept = _only_member  # type: ignore[assignment]

    def standard_basis(self) -> Iterator[Any]:
        return iter(())

    def inner_prod(self, x: Any, y: Any) -> float:
        return 0.0


class ContainerVSpace(VSpace):
    """Every operation works leaf by leaf."""

    def __init__(self, value: Any) -> None:
        leaves, self._structure = flatten(value)
        self._spaces = [vspace(leaf) for leaf in leaves]

    def _each(self, fun: Callable[..., Any], *vectors: Any, name: str = "a vector") -> list[Any]:
        columns = [leaves_like(self._structure, vector, name) for vector in vectors]
        return [fun(*row) for row in zip(self._spaces, *columns)]

    def _map(self, fun: Callable[..., Any], *vectors: Any, name: str = "a vector") -> Any:
        return unflatten(self._structure, self._each(fun, *vectors, name=name))

    @property
    def size(self) -> int:
        return sum(space.size for space in self._spaces)

    def zeros(self) -> Any:
        return self._map(lambda space: space.zeros())

    def ones(self) -> Any:
        return self._map(lambda space: space.ones())

    def randn(self, rng: Any = None) -> Any:
        return self._map(lambda space: space.randn(rng))

    def standard_basis(self) -> Iterator[Any]:
        for i, space in enumerate(self._spaces):
            for unit in space.standard_basis():
                leaves = [unit if i == j else other.zeros() for j, other in enumerate(self._spaces)]
                yield unflatten(self._structure, leaves)

    def add(self, x: Any, y: Any) -> Any:
        return self._map(lambda space, x, y: space.add(x, y), x, y)

    def scalar_mul(self, x: Any, a: Any) -> Any:
        return self._map(lambda space, x: space.scalar_mul(x, a), x)

    def inner_prod(self, x: Any, y: Any) -> Any:
        return sum(self._each(lambda space, x, y: space.inner_prod(x, y), x, y))

    def covector(self, x: Any) -> Any:
        return self._map(lambda space, x: space.covector(x), x)

    def _accept(self, vector: Any, name: str) -> Any:
        return self._map(lambda space, x: space._accept(x, name), vector, name=name)


def vspace(value: Any) -> VSpace:
    """The vector space that the tangents of ``value`` belong to."""
    kind: Any = type(value)
    if kind in VSpace._makers:
        return VSpace._makers[kind](value)
    if isinstance(value, Box):
        return vspace(peek(value))
    if is_container(kind):
        return ContainerVSpace(value)
    if isinstance(value, str | bytes | None):
        return PointVSpace(value)
    raise DifferentiationError(
        f"Cannot differentiate a value of type {kind.__name__}. Use scalars and plain arrays, or "
        "tuples, lists, dicts, named tuples and dataclasses of them."
    )
