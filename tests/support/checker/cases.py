"""A case is a call in which markers stand for the arguments that are differentiated."""

import copy
import dataclasses
import warnings
from collections.abc import Callable

import numpy as np
import pytest
import scipy
from numpy.lib import NumpyVersion

from .nested import leaves, map_leaves


@dataclasses.dataclass(frozen=True)
class Marker:
    label: str
    draw: Callable  # from a random generator to a value

    def __repr__(self):
        return self.label


def real(*shape, low=-2.0, high=2.0):
    """Uniform random numbers. With no shape, a NumPy scalar."""
    return Marker(f"real{list(shape)}", lambda rng: np.asarray(rng.uniform(low, high, shape))[()])


def positive(*shape):
    return real(*shape, low=0.5, high=2.5)


def complex_(*shape, low=-1.5, high=1.5):
    def draw(rng):
        return np.asarray(rng.uniform(low, high, shape) + 1j * rng.uniform(low, high, shape))[()]

    return Marker(f"complex{list(shape)}", draw)


def exactly(values):
    """These very numbers, in their memory order. A 0-d array stays one."""
    array = np.asarray(values)
    array = array if array.dtype.kind in "fc" else array.astype(float)
    value = array if isinstance(values, np.ndarray) else array[()]
    return Marker(f"exactly{list(array.shape)}", lambda rng: copy.deepcopy(value))


def python(marker):
    """A scalar marker as a Python float or complex."""
    return Marker(f"python_{marker}", lambda rng: marker.draw(rng).item())


def markers_in(tree):
    return [x for x in leaves(tree) if isinstance(x, Marker)]


@dataclasses.dataclass(frozen=True)
class Case:
    """A call. Called itself, it takes one value for each marker."""

    fun: Callable
    args: tuple
    kwargs: dict
    skipped: tuple = ()
    stated_tangent: Callable | None = None
    recordings: int = 1  # how often jit runs the Python function, for two points that are close

    def without(self, *checks):
        """The same case, for a call to which some of `CHECKS` do not apply. Say why beside it."""
        return dataclasses.replace(self, skipped=self.skipped + checks)

    def where_not_finite(self, tangent):
        """The same case, with the tangent of those entries of its value that are infinite or NaN.

        They have no finite differences, so a case that has any must state it: as one number for
        all of them, or as a linear function from the inputs' tangents to a whole tangent.
        """

        def everywhere(*vs):
            return map_leaves(lambda y: tangent, self(*self.inputs()))

        stated = tangent if callable(tangent) else everywhere
        return dataclasses.replace(self, stated_tangent=stated)

    def recording_twice(self):
        """The same case, where inputs that are 0.1% smaller rightly fail a guard. Say which."""
        return dataclasses.replace(self, recordings=2)

    def inputs(self):
        rng = np.random.default_rng(0)
        return [marker.draw(rng) for marker in markers_in((self.args, self.kwargs))]

    def __call__(self, *inputs):
        given = iter(inputs)
        args, kwargs = map_leaves(
            lambda x: next(given) if isinstance(x, Marker) else x, (self.args, self.kwargs)
        )
        return self.fun(*args, **kwargs)

    def __str__(self):
        name = getattr(self.fun, "__name__", type(self.fun).__name__)
        if name == "<lambda>" and hasattr(self.fun, "__code__"):
            name = f"line{self.fun.__code__.co_firstlineno}"
        args, kwargs = map_leaves(_label, (self.args, self.kwargs))
        words = [*map(str, args), *(f"{key}={value}" for key, value in kwargs.items())]
        return f"{name}({','.join(words)})".replace(" ", "").replace("'", "")


def _label(x):
    if isinstance(x, np.ndarray):
        return f"array{list(x.shape)}"
    return getattr(x, "__name__", type(x).__name__) if callable(x) else x


def case(fun, /, *args, **kwargs):
    return Case(fun, args, kwargs)


def each(cases):
    return pytest.mark.parametrize("case", cases, ids=str)


# The cases were written for these versions or later, where none is ever left out.
OLDER_LIBRARY = NumpyVersion(np.__version__) < "2.4.0" or NumpyVersion(scipy.__version__) < "1.17.0"


def since(version, *cases):
    """The cases, unless this SciPy is older than that version."""
    return cases if NumpyVersion(scipy.__version__) >= version else ()


def is_too_new(case):
    """Whether an older NumPy or SciPy cannot make the call even with nothing traced."""
    if OLDER_LIBRARY:
        try:
            with warnings.catch_warnings(action="ignore"):
                case(*case.inputs())
        except (AttributeError, NotImplementedError, TypeError, ValueError):
            return True
    return False
