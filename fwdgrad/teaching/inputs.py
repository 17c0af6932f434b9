"""The names of the inputs, from the function's signature and their paths in containers."""

from __future__ import annotations

import inspect
from collections.abc import Iterator

from ..containers import Structure, Wrapper
from ..jit.function import Jitted
from ..operators.boundary import Call, Derived


def input_names(call: Call) -> list[str]:
    """A name such as ``p['w']`` for each leaf that varies."""
    f = call.f
    while isinstance(f, Derived | Jitted):
        f = f._f
    try:
        parameters = list(inspect.signature(f).parameters.values())
    except (TypeError, ValueError):  # compiled code
        parameters = []
    known = [p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
    names = [known[i] if i < len(known) else f"arg{i}" for i in call.argnums]
    structures = [call.structure] if call.single else call.structure.children  # type: ignore[union-attr]
    paths = [path for name, part in zip(names, structures) for path in _paths(name, part)]
    return [paths[i] for i in call.varying]


def _paths(name: str, structure: Structure | None) -> Iterator[str]:
    if structure is None or (structure.kind is Wrapper and len(structure.children) == 1):
        yield name
        return
    fields = structure.keys or getattr(structure.kind, "_fields", ())
    for i, child in enumerate(structure.children):
        if issubclass(structure.kind, dict):
            yield from _paths(f"{name}[{fields[i]!r}]", child)
        else:
            yield from _paths(f"{name}.{fields[i]}" if fields else f"{name}[{i}]", child)
