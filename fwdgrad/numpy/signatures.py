"""Matching the arguments of a call with the parameters of a function, a library's or our own."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

Named: TypeAlias = dict[str, Any]  # the arguments of a call, by the names of their parameters


class Parameters:
    """The parameters of a function. Reading them is slow, so it waits until they are needed."""

    def __init__(self, func: Callable[..., object]) -> None:
        self._func = func

    @functools.cached_property
    def _signature(self) -> inspect.Signature:
        return inspect.signature(self._func)

    def by_name(
        self, args: Sequence[object], kwargs: Mapping[str, object], *, defaults: bool = False
    ) -> Named:
        """The arguments of a call, in the order of the parameters, and with ``defaults`` those too."""
        bound = self._signature.bind(*args, **kwargs)
        if defaults:
            bound.apply_defaults()
        named: Named = {}
        for name, value in bound.arguments.items():
            is_rest = self._signature.parameters[name].kind is inspect.Parameter.VAR_KEYWORD
            named |= value if is_rest else {name: value}
        return named

    def by_position(self, named: Named) -> tuple[tuple[Any, ...], Named]:
        """The same call, with as many arguments as possible passed by position."""
        bound = self._signature.bind(**named)
        return bound.args, bound.kwargs

    def not_accepted(self, args: Sequence[object], kwargs: Mapping[str, object]) -> str:
        """What is wrong with a call, such as ``"mode="``. It is empty if the call fits."""
        try:
            self._signature.bind(*args, **kwargs)
        except TypeError:
            unknown = [f"{name}=" for name in kwargs if name not in self._signature.parameters]
            return ", ".join(unknown) or f"{len(args)} positional arguments"
        return ""

    def annotated(self, *kinds: Any) -> dict[int | str, str]:
        """The names of the parameters of one of those types, or of that type or None.

        Each is listed under its name and under its position, so that a call needs no binding.
        """
        wanted = [*kinds, *(kind | None for kind in kinds)]
        found: dict[int | str, str] = {}
        for i, p in enumerate(self._with_types):
            if p.annotation in wanted and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD):
                found[p.name] = p.name
                if p.kind is not p.KEYWORD_ONLY:
                    found[i] = p.name
        return found

    @functools.cached_property
    def _with_types(self) -> list[inspect.Parameter]:
        """Apart from `_signature`, since a library's annotations may name what it never imports."""
        return list(inspect.signature(self._func, eval_str=True).parameters.values())
