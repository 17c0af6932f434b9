"""The methods of NumPy's random generators, which are compiled and cannot take a traced value.

`sampling` has the draws with traced parameters.
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from ..containers import map_leaves
from ..mutable.calls import call_function
from ..mutable.opening import boxes_in, opened, seen, wrapped
from ..mutable.subscripts import assign
from ..numpy.arrays import Array
from ..numpy.numpy_wrapper import static
from ..rewriting.choosers import chooses_for
from ..rule_types import Function
from .numpy_calls import replaces
from .sampling import SAMPLERS, fixed

_GENERATORS = (np.random.Generator, np.random.RandomState)
_SOURCES = [
    getattr(np.random, name)
    for name in ("SeedSequence", "MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")
]


def _permutation(
    generator: np.random.Generator | np.random.RandomState, x: object, axis: int = 0
) -> Array:
    x = call_function(np.asarray, (x,), {})
    return np.take(x, generator.permutation(x.shape[axis]), axis)


def _shuffle(generator: np.random.Generator | np.random.RandomState, x: Any, axis: int = 0) -> None:
    x[...] = _permutation(generator, x, axis)


def _choose_shuffle(f: Function, args: tuple[object, ...]) -> Function:
    """A list is shuffled as it is, whatever it holds."""
    is_traced = any(type(x) is not list and boxes_in([x]) for x in args)
    return (lambda generator, x, axis=0: _shuffle(generator, seen(x), axis)) if is_traced else f


def _draw(
    name: str, generator: np.random.Generator | np.random.RandomState, /, *args: Any, **kwargs: Any
) -> Any:
    real = getattr(generator, name)
    if not boxes_in((*args, *kwargs.values())):
        return real(*args, **kwargs)
    if name == "permutation":
        return _permutation(generator, *args, **kwargs)
    out, args = kwargs.get("out"), opened(args)
    kwargs = {key: opened(x) for key, x in kwargs.items()}
    if name in SAMPLERS:
        drawn = SAMPLERS[name](generator, *args, **kwargs)
    else:
        if out is not None:
            kwargs["out"] = np.empty(out.shape, out.dtype, "C" if out.flags.c_contiguous else "F")
        args, kwargs = fixed((args, kwargs), f"a traced parameter for {name}")
        drawn = real(*args, **kwargs)
    if out is None:
        return wrapped(drawn)
    assign(out, ..., drawn, f"with {name}")
    return out


def _seeded(make: Function, /, *args: object, **kwargs: object) -> Any:
    args, kwargs = static(map_leaves(opened, (args, kwargs)), "a seed")  # jit traces integers
    return make(*args, **kwargs)


for _kind in _GENERATORS:
    for _name, _member in vars(_kind).items():
        if _name[0] != "_" and _name != "shuffle" and callable(_member):
            replaces(_member)(functools.partial(_draw, _name))
    chooses_for(vars(_kind)["shuffle"])(_choose_shuffle)
for _make in (np.random.default_rng, *_GENERATORS, *_SOURCES):
    replaces(_make)(functools.partial(_seeded, _make))
