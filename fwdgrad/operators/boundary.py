"""What every operator does on the way into the user's function, and on the way out."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Sequence, Set
from copy import copy as shallow_copy
from typing import Any

import numpy as np

from ..blame import pointing_at_user
from ..containers import Structure, flatten, leaves_like, map_leaves, unflatten
from ..errors import DifferentiationError
from ..labelled.wrappers import open_any
from ..library.cupy_functions import connect as connect_cupy
from ..mutable.leftovers import unmarked
from ..mutable.opening import opened, wrapped
from ..numpy.arrays import PYTHON_DTYPES, dtype_of, order_to_keep, shape_of, zeros
from ..numpy.devices import is_array
from ..numpy.integers import counting, is_integral
from ..numpy.linear_core import copy, to_dtype
from ..numpy.numpy_vspaces import ArrayVSpace
from ..numpy.numpy_wrapper import asarray
from ..tracer import Box, active_traces, current, peek
from ..vspace import PointVSpace, vspace
from ..wrappers import FunctionLike, name_of, require_function
from .calling import call_user, private_copies
from .with_autograd import refuse_outer_autograd

Argnum = int | Sequence[int]


class Derived(FunctionLike):
    """What an operator returns. Unlike a closure, it can be pickled if ``f`` can."""

    def __init__(self, run: Callable[..., Any], f: Callable[..., Any], argnum: Argnum) -> None:
        name = getattr(run, "func", run).__name__.lstrip("_")
        require_function(f, name)
        self._run, self._f, self._argnum = run, f, argnum
        self.__name__ = f"{name}({name_of(f)})"

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        try:
            return self._run(Call(self._f, self._argnum, args, kwargs))
        except DifferentiationError as error:
            raise pointing_at_user(error) from error.__cause__

    def __repr__(self) -> str:
        return self.__name__


class Tree:
    """A nested value, seen as the list of those of its leaves that can vary."""

    integers: Set[int] = frozenset()  # a pickle from the first release has none

    def __init__(self, value: Any) -> None:
        connect_cupy()
        leaves, self.structure = flatten(value, open_any)
        refuse_outer_autograd(*leaves)
        self.all_leaves = [unmarked(opened(leaf)) for leaf in leaves]
        spaces = [vspace(leaf) for leaf in self.all_leaves]
        self.varying = [i for i, space in enumerate(spaces) if not isinstance(space, PointVSpace)]
        self.spaces = [spaces[i] for i in self.varying]
        self.leaves = [_as_float(current(self.all_leaves[i]), spaces[i]) for i in self.varying]
        self.integers = {k for k, i in enumerate(self.varying) if is_integral(self.all_leaves[i])}

    def array_spaces(self) -> list[ArrayVSpace]:
        if not all(isinstance(space, ArrayVSpace) for space in self.spaces):
            raise DifferentiationError(
                "Only forward mode takes types of your own. Use scalars and arrays, or containers "
                "of them, for Jacobians and reverse mode."
            )
        return self.spaces  # type: ignore[return-value]

    def rebuild(self, leaves: Iterable[Any]) -> Any:
        """The value, with ``leaves`` in place of those that can vary."""
        merged = list(self.all_leaves)
        for i, leaf in zip(self.varying, leaves):
            merged[i] = leaf
        return unflatten(self.structure, merged)

    def accept(self, vector: Any, name: str) -> list[Any]:
        """The leaves of a user's tangent or cotangent of this value."""
        given = leaves_like(self.structure, vector, name)
        refuse_outer_autograd(*given)
        return [
            space._accept(current(unmarked(opened(given[i]))), name)
            for i, space in zip(self.varying, self.spaces)
        ]


class Call(Tree):
    """A call of ``f``, seen as a function of the leaves of the arguments that are differentiated."""

    def __init__(self, f: Any, argnum: Argnum, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
        self.f, self.argnum, self.args, self.kwargs = f, argnum, args, kwargs
        self.single = not isinstance(argnum, tuple | list)
        self.argnums = positions([argnum] if self.single else argnum, len(args), "argnum")
        chosen = tuple(args[i] for i in self.argnums)
        refuse_outer_autograd(*args)
        super().__init__(chosen[0] if self.single else chosen)
        self.leaves = private_copies(self.leaves)
        if self.all_leaves and not self.varying:
            raise DifferentiationError(
                f"There is nothing to differentiate in argument {argnum}: strings, None and "
                "booleans cannot vary. Pass numbers, or choose another argnum."
            )

    def of(self, operator: Callable[..., Any]) -> Call:
        """The same call of a derivative of ``f``."""
        derived = shallow_copy(self)  # the leaves are our own already
        derived.f = operator(self.f, self.argnum)
        return derived

    def run(self, leaves: Iterable[Any]) -> Any:
        if self.integers:
            leaves = [counting(x) if i in self.integers else x for i, x in enumerate(leaves)]
        args, chosen = list(self.args), self.rebuild(leaves)
        for i, arg in zip(self.argnums, [chosen] if self.single else chosen):
            args[i] = arg
        if type(self.f) is Derived:  # it will make the call of the user's function
            return self.f(*args, **self.kwargs)
        return call_user(self.f, args, self.kwargs)


def output_and_aux(
    values: list[Any], structure: Structure | None, has_aux: bool
) -> tuple[Tree, Any]:
    """From the leaves of what a function has returned. Those of the output come first."""
    result = unflatten(structure, values)
    if not has_aux:
        return Tree(result), None
    if not isinstance(result, tuple | list) or len(result) != 2:
        raise TypeError("With has_aux=True the function must return a pair (value, aux).")
    aux = map_leaves(lambda x: Results().give(x, fresh=False), result[1], open_any)
    return Tree(result[0]), aux


def positions(numbers: Any, count: int, name: str) -> list[int]:
    """Argument positions, counted from zero."""
    try:
        found = [operator.index(number) for number in numbers]
    except TypeError:
        raise TypeError(f"{name} must be an int or a tuple of ints, not {numbers!r}.") from None
    for number in found:
        if not -count <= number < count:
            raise TypeError(
                f"{name} names argument {number}, but the call has {count} positional "
                "argument(s). Pass that argument by position."
            )
    found = [number % count for number in found]
    if len(set(found)) < len(found):
        raise ValueError(f"{name} names an argument twice: {tuple(numbers)}.")
    return found


def _as_float(leaf: Any, space: Any) -> Any:
    leaf = np.asarray(leaf) if type(leaf) is np.memmap else leaf
    if not isinstance(space, ArrayVSpace) or dtype_of(leaf) == space.dtype:
        return leaf
    return leaf * 1.0 if type(peek(leaf)) is int else to_dtype(leaf, space.dtype)


def zero_tangent(value: Any) -> Any:
    """The tangent of a result that does not depend on the input."""
    space = vspace(value)  # refuses an object that may hide traced values
    if isinstance(space, ArrayVSpace | PointVSpace) and asarray(peek(value)).dtype.kind in "biufc":
        return zeros(shape_of(value), value)
    return space.zeros()


class Results:
    """Turns what the engine computed into ordinary arrays that share memory with nothing else."""

    def __init__(self, *arguments: Any) -> None:
        self.taken = {id(peek(argument)) for argument in arguments}

    def give(self, x: Any, like: Any = None, fresh: bool = True) -> Any:
        """``x`` as a result. It is a 0-d array or a scalar as ``like`` is."""
        return self.wrap(self.own(x, like, fresh))

    @staticmethod
    def wrap(x: Any) -> Any:
        """Inside another operator, the user's function goes on with a handle."""
        return wrapped(x) if isinstance(x, Box) or active_traces.get() else x

    def own(self, x: Any, like: Any = None, fresh: bool = True) -> Any:
        if isinstance(x, Box):
            return x
        if type(x) in PYTHON_DTYPES:
            return PYTHON_DTYPES[type(x)].type(x) if type(x) in (float, complex) else x
        if not (is_array(x) or isinstance(x, np.generic)):
            return x
        if not is_array(peek(x if like is None else like)):
            return x[()] if isinstance(x, np.ndarray) else x
        if not fresh or not is_array(x) or x.base is not None or id(x) in self.taken:
            x = copy(x, order_to_keep(x))
        self.taken.add(id(x))
        return x
