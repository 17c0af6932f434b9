"""Stand-ins for NumPy's random generators, whose compiled methods cannot take a traced value.

Each draws from the generator that it stands in for. `sampling` has the draws with traced parameters.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from ..containers import map_leaves
from ..mutable.calls import call_function
from ..mutable.handles import boxes_in, is_plain, opened, wrapped
from ..mutable.subscripts import assign
from ..mutable.untraced import call_plain
from ..numpy.arrays import Array
from ..numpy.numpy_wrapper import static
from .functions import replaces, replaces_class
from .sampling import SAMPLERS, fixed

_GENERATORS = (np.random.Generator, np.random.RandomState)
_SOURCES = [
    getattr(np.random, name)
    for name in ("SeedSequence", "MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")
]


def _permutation(generator: Any, x: Any, axis: int = 0) -> Array:
    x = call_function(np.asarray, (x,), {})
    return np.take(x, generator.permutation(x.shape[axis]), axis)


def _shuffle(generator: Any, x: Any, axis: int = 0) -> None:
    if isinstance(x, list):
        generator.shuffle(x)
    else:
        x[...] = _permutation(generator, x, axis)


# For when an argument is traced. These take handles, where those in `SAMPLERS` take boxes.
_SHUFFLERS: dict[str, Callable[..., Any]] = {"permutation": _permutation, "shuffle": _shuffle}


def _method(name: str) -> Callable[..., Any]:
    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        real, boxes = getattr(self._original, name), boxes_in((*args, *kwargs.values()))
        if all(map(is_plain, boxes)):
            result = call_plain(real, args, kwargs, boxes)
            return [*map(generator_like, result)] if name == "spawn" else result
        if name in _SHUFFLERS:
            return _SHUFFLERS[name](self._original, *args, **kwargs)
        out, args = kwargs.get("out"), opened(args)
        kwargs = {key: opened(x) for key, x in kwargs.items()}
        if name in SAMPLERS:
            drawn = SAMPLERS[name](self._original, *args, **kwargs)
        else:
            if out is not None:
                kwargs["out"] = np.empty(
                    out.shape, out.dtype, "C" if out.flags.c_contiguous else "F"
                )
            args, kwargs = fixed((args, kwargs), f"a traced parameter for {name}")
            drawn = real(*args, **kwargs)
        if out is None:
            return wrapped(drawn)
        assign(out, ..., drawn, f"with {name}")
        return out

    method.__name__ = name
    return method


def _subclass(kind: type) -> type:
    """A subclass, since SciPy and NumPy's compiled code accept nothing else."""
    public = [name for name in dir(kind) if name[0] != "_" and callable(getattr(kind, name))]
    members: dict[str, Any] = {name: _method(name) for name in public}
    members["__reduce__"] = lambda self: self._original.__reduce__()
    return type(kind.__name__, (kind,), members)


_SUBCLASSES = {kind: _subclass(kind) for kind in _GENERATORS}
_made: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()  # so that `is` holds


def generator_like(generator: Any) -> Any:
    if type(generator) not in _SUBCLASSES:
        return generator
    if (ours := _made.get(id(generator))) is None:
        ours = _made[id(generator)] = _SUBCLASSES[type(generator)](generator._bit_generator)
        ours._original = generator
    return ours


def _making(make: Callable[..., Any]) -> Callable[..., Any]:
    def seeded(*args: Any, **kwargs: Any) -> Any:
        args, kwargs = static(map_leaves(opened, (args, kwargs)), "a seed")  # jit traces integers
        return generator_like(make(*args, **kwargs))

    return seeded


replaces(np.random.default_rng)(_making(np.random.default_rng))
for _kind in (*_GENERATORS, *_SOURCES):
    replaces_class(_kind)(_making(_kind))
