"""Compiled functions that iterate over a value or call a function, and so have to be given ours."""

from __future__ import annotations

import collections
import functools
import itertools
import math
import operator
from collections.abc import Iterable, Iterator
from types import FunctionType
from typing import Any

from ..mutable.handles import HANDLES, seen
from ..mutable.scopes import open_scope
from ..numpy.arrays import SCALAR_TYPES
from ..rewriting.calls import call, choose_copy, chooser_of
from ..rewriting.choosers import Function, chooses_for
from ..rewriting.copies import copy_of, hook
from ..rewriting.protocols import condition, iterable, plain_iterables

_NUMBERS = {*SCALAR_TYPES, *HANDLES}
_CALLBACK_NAMES = ("key", "func")


def callback(f: Any) -> Any:
    """What compiled code is to call in the place of ``f``."""
    if type(f) is FunctionType and chooser_of(f) is choose_copy:
        return copy_of(f)
    return functools.partial(call, f) if callable(f) else f


def _compared(values: Any) -> Any:
    """For a function that compares the items, where the NaN behind a shadow would go unnoticed."""
    has_shadows = (scope := open_scope()) and scope.restores
    return map(seen, iterable(values)) if has_shadows or type(values) is not list else values


def _same(x: Any) -> Any:
    return x


def _converted(f: Function, roles: tuple[Function, ...], /, *args: Any, **kwargs: Any) -> Any:
    given = [roles[min(i, len(roles) - 1)](x) for i, x in enumerate(args)]
    named = {name: callback(x) if name in _CALLBACK_NAMES else x for name, x in kwargs.items()}
    return f(*given, **named)


def _def_roles(functions: Iterable[Any], *roles: Function) -> None:
    """``roles`` convert the positional arguments. The last one is also for all further ones."""

    @chooses_for(*functions)
    def choose(f: Any, args: tuple[Any, ...]) -> Function:
        if plain_iterables.issuperset(map(type, args)):
            return f
        return functools.partial(_converted, f, roles)


def _named(names: str) -> list[Any]:
    return [getattr(itertools, name) for name in names.split() if hasattr(itertools, name)]


_def_roles([zip, *_named("chain product zip_longest compress")], iterable)
_def_roles([list, tuple, set, frozenset, enumerate, collections.deque], iterable, _same)
_def_roles(_named("islice cycle tee pairwise batched combinations permutations"), iterable, _same)
_def_roles([list.extend, collections.deque.extend, collections.deque.extendleft], _same, iterable)
_def_roles([list.sort], _same)
_def_roles([map, filter, *_named("starmap takewhile dropwhile filterfalse")], callback, iterable)
_def_roles(_named("accumulate groupby"), iterable, callback)
_def_roles([functools.reduce], callback, iterable, _same)
_def_roles([functools.cmp_to_key], callback)


def _extreme(f: Function, /, *args: Any, **kwargs: Any) -> Any:
    return _converted(f, (_compared if len(args) == 1 else seen,), *args, **kwargs)


@chooses_for(min, max, sorted)
def _choose_extreme(f: Any, args: tuple[Any, ...]) -> Function:
    return f if _NUMBERS.issuperset(map(type, args)) else functools.partial(_extreme, f)


chooses_for(any, all)(lambda f, args: lambda items, /: f(map(condition, iterable(items))))


def _fold(native: Function, step: str, items: Any, /, *args: Any, **kwargs: Any) -> Any:
    """`sum` or `math.prod`. Leading numbers are left to Python, which may round them better."""
    items, others = iter(iterable(items)), []

    def numbers() -> Iterator[Any]:
        for item in items:
            if type(item) not in _NUMBERS:
                others.append(item)
                return
            yield item

    start = (*args, *kwargs.values())
    is_number = _NUMBERS.issuperset(map(type, start))
    total, choose = native(numbers() if is_number else (), *args, **kwargs), hook(step).ask
    for item in itertools.chain(others, items):
        total = choose(total, item)(total, item)
    return total


def _def_fold(native: Function, step: Any) -> None:
    fold = functools.partial(_fold, native, step.__name__)

    @chooses_for(native)
    def choose(f: Any, args: tuple[Any, ...]) -> Function:
        is_list = len(args) == 1 and type(args[0]) in (list, tuple)
        return f if not args or (is_list and _NUMBERS.issuperset(map(type, args[0]))) else fold


_def_fold(sum, operator.add)
_def_fold(math.prod, operator.mul)
