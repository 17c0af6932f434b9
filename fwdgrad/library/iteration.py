"""Compiled functions that iterate over a value or call a function, and so have to be given ours."""

from __future__ import annotations

import builtins
import collections
import functools
import itertools
import math
import operator
import re
from collections.abc import Iterable, Iterator
from types import FunctionType
from typing import Any

import numpy as np

from ..mutable.handles import NUMBER_TYPES
from ..numpy.devices import ARRAY_TYPES
from ..rewriting.calls import call, choose_copy, chooser_of
from ..rewriting.choosers import chooses_for, has_member
from ..rewriting.copies import copy_of, hook
from ..rewriting.members import PLAIN_TYPES, python_method
from ..rewriting.protocols import condition, followed_iterator, iterable, plain_iterables, unpacked
from ..rule_types import Function

_GETTERS = operator.attrgetter, operator.itemgetter, operator.methodcaller
_CALLBACK_NAMES = ("key", "func")


def callback(f: object) -> Any:
    """What compiled code is to call in the place of ``f``."""
    if type(f) is FunctionType and chooser_of(f) is choose_copy:
        return copy_of(f)
    return functools.partial(call, f) if callable(f) else f


def _same(x: object) -> Any:
    return x


def _converted(f: Function, roles: tuple[Function, ...], /, *args: object, **kwargs: object) -> Any:
    given = [roles[min(i, len(roles) - 1)](x) for i, x in enumerate(args)]
    named = {name: callback(x) if name in _CALLBACK_NAMES else x for name, x in kwargs.items()}
    return f(*given, **named)


def _def_roles(functions: Iterable[Function], *roles: Function) -> None:
    """``roles`` convert the positional arguments. The last one is also for all further ones."""

    @chooses_for(*functions)
    def choose(f: Function, args: tuple[object, ...]) -> Function:
        if plain_iterables.issuperset(map(type, args)):
            return f
        return functools.partial(_converted, f, roles)


def _named(names: str) -> list[Function]:
    return [getattr(itertools, name) for name in names.split() if hasattr(itertools, name)]


_def_roles([zip, *_named("chain product zip_longest compress")], iterable)
_def_roles([list, tuple, set, frozenset, collections.deque], unpacked, _same)
_def_roles([enumerate], iterable, _same)
_def_roles(_named("islice cycle tee pairwise batched combinations permutations"), iterable, _same)
_def_roles([list.extend, collections.deque.extend, collections.deque.extendleft], _same, unpacked)
_def_roles([map, filter, *_named("takewhile dropwhile filterfalse")], callback, iterable)
_def_roles([itertools.starmap], callback, lambda rows: map(unpacked, iterable(rows)))
_def_roles([builtins.__build_class__], callback, _same)
_def_roles(_named("groupby"), iterable, callback)
_def_roles([functools.reduce], callback, iterable, _same)
_def_roles([functools.cmp_to_key, np.frompyfunc], callback, _same)
_def_roles([re.sub, re.subn, re.Pattern.sub, re.Pattern.subn], _same, callback, _same)


def _accumulate(
    iterable: Iterable[object], func: Function | None = None, **options: object
) -> Iterator[Any]:
    return itertools.accumulate(_iter(iterable), callback(func or operator.add), **options)


def _iter(x: object, /, *sentinel: object) -> Iterator[Any]:
    if method := not sentinel and python_method(type(x), "__iter__"):
        return call(method, x)  # which may return ``x`` itself
    return (
        iter(callback(x), *sentinel)
        if sentinel
        else x
        if type(x) is np.flatiter
        else iter(iterable(x))
    )


def _next(iterator: Iterator[object], /, *default: object) -> Any:
    return next(
        iterable(iterator) if type(iterator) is np.flatiter else followed_iterator(iterator),
        *default,
    )


def _reversed(x: Any, /) -> Iterator[Any]:
    if type(x) in ARRAY_TYPES and x.ndim:
        return iter(iterable(x[::-1]))
    if method := python_method(type(x), "__reversed__"):
        return call(method, x)
    if not has_member(type(x), "__reversed__") and python_method(type(x), "__getitem__"):
        return (call(x.__getitem__, i) for i in reversed(range(call(len, x))))
    return reversed(x)


def _unless_plain(target: object, ours: Function) -> None:
    chooses_for(target)(
        lambda f, args: (
            f if args and len(args) < 2 + (f is next) and type(args[0]) in PLAIN_TYPES else ours
        )
    )


_unless_plain(iter, _iter)
_unless_plain(next, _next)
_unless_plain(reversed, _reversed)
chooses_for(itertools.accumulate)(lambda f, args: _accumulate)
chooses_for("itertools.chain.from_iterable")(
    lambda f, args: lambda parts, /: f(map(iterable, iterable(parts)))
)
chooses_for(operator.call)(lambda f, args: call)


@chooses_for("operator.attrgetter operator.itemgetter operator.methodcaller")
def _choose_getter(f: Any, args: tuple[object, ...]) -> Function:
    """What such an object was made from shows in how it is pickled."""
    if type(f) not in _GETTERS or len(args) != 1 or type(args[0]) in PLAIN_TYPES:
        return f
    maker, given = f.__reduce__()
    if type(f) is operator.methodcaller:
        name, *rest = list(getattr(maker, "args", [])) + list(given)
        named = getattr(maker, "keywords", {})
        return lambda x: call(call(getattr, x, name), *rest, **named)

    def part(x: Any, key: Any) -> Any:
        if type(f) is operator.itemgetter:
            return call(operator.getitem, x, key)
        return functools.reduce(functools.partial(call, getattr), key.split("."), x)

    return lambda x: part(x, *given) if len(given) == 1 else tuple(part(x, key) for key in given)


chooses_for(any, all)(lambda f, args: lambda items, /: f(map(condition, iterable(items))))


def _fold(
    native: Function, step: str, items: Iterable[object], /, *args: object, **kwargs: object
) -> Any:
    """`sum` or `math.prod`. Leading numbers are left to Python, which may round them better."""
    items, others = iter(unpacked(items)), []

    def numbers() -> Iterator[Any]:
        for item in items:
            if type(item) not in NUMBER_TYPES:
                others.append(item)
                return
            yield item

    start = (*args, *kwargs.values())
    is_number = NUMBER_TYPES.issuperset(map(type, start))
    total, choose = native(numbers() if is_number else (), *args, **kwargs), hook(step).ask
    for item in itertools.chain(others, items):
        total = choose(total, item)(total, item)
    return total


def _def_fold(native: Function, step: Any) -> None:
    fold = functools.partial(_fold, native, step.__name__)

    @chooses_for(native)
    def choose(f: Function, args: tuple[Any, ...]) -> Function:
        is_list = len(args) == 1 and type(args[0]) in (list, tuple)
        return f if not args or (is_list and NUMBER_TYPES.issuperset(map(type, args[0]))) else fold


_def_fold(sum, operator.add)
_def_fold(math.prod, operator.mul)
