"""What watched code calls in the place of a function that we do not follow."""

from __future__ import annotations

import collections
import functools
import math
import operator
import random
import sys
from typing import Any

import numpy as np

from ...core import detach
from ...library.math_functions import exactly
from ...mutable.handles import ArrayHandle, Handle
from ...mutable.opening import opened, seen, wrapped
from ...names import dotted_name
from ...numpy.arrays import SCALAR_TYPES
from ...rewriting.calls import call, chooser_of
from ...rule_types import Arguments, Function, Keywords, Value
from ..boxes import recorded_in
from ..control.tracing import Mismatch
from ..lower_numbers import truncated
from . import library, spans
from .aliases import memory_of
from .hooks import before_attribute_change, identified
from .journal import Place
from .parts import Parts
from .purity import is_pure
from .rows import rows_of
from .spans import Span

_ROUNDING: dict[Any, Function] = {int: operator.pos, math.trunc: operator.pos, round: np.rint}
_ROUNDING |= {math.floor: np.floor, math.ceil: np.ceil}
_CONTAINERS = list, dict, set, collections.deque, collections.OrderedDict, collections.defaultdict
_JOINING = {np.concatenate: 1, np.hstack: 1, np.vstack: 2}  # with the axes of items that they join
_ASK_FOR_IDENTITY = id, operator.is_, operator.is_not, np.shares_memory, np.may_share_memory
_WRITERS = {
    *"at copyto fill fill_diagonal partition place put put_along_axis putmask shuffle sort".split()
}
_STARTING_THREADS = "threading.", "concurrent.", "multiprocessing.", "_thread."
_THE_SAME_AS_A_STEP = {operator.setitem: "setitem", operator.getitem: "getitem"}


def run(stager: Parts, f: Value, /, *args: Value, **kwargs: Value) -> Value:
    """Call ``f``, in one of the ways below if that applies."""
    for way in (_on_types, _as_loop_or_branch, _on_numbers, _on_lists):
        if (result := way(stager, f, args, kwargs)) is not NotImplemented:
            return result
    if Span in map(type, args):
        return spans.applied(f, args, kwargs)
    given = [*args, *kwargs.values()]
    stager.expand_lists_in(given)
    if not _is_noted(stager, f, args) and not is_pure(f):
        _before_side_effect(stager, f, given)
    for x in given:
        stager.require_new_iterator(x)
    return _watching_arrays(stager, f, args, kwargs)


def _usually(f: Value, args: Arguments, kwargs: Keywords) -> Value:
    return chooser_of(f)(f, (*args, *kwargs.values()))(*args, **kwargs)


def _as_loop_or_branch(stager: Parts, f: Value, args: Arguments, kwargs: Keywords) -> Value:
    if not (args and (f is min or f is max or f is sum or f is math.fsum)) or kwargs:
        return NotImplemented
    items = args if f in (min, max) and len(args) > 1 else args[0]
    is_long = rows_of(items) or (
        type(items) is ArrayHandle and items.ndim and stager.is_recorded(items)
    )
    if f is math.fsum:
        return _exact_sum(stager, items) if is_long and len(args) == 1 else NotImplemented
    if f is sum:
        return call(library.total, *args) if is_long and len(args) < 3 else NotImplemented
    if type(items) in (list, tuple) and not rows_of(items):
        are_scalars = {Handle, *SCALAR_TYPES}.issuperset(map(type, items))
        if not (are_scalars and any(map(stager.is_recorded, items))):
            return NotImplemented
    elif not is_long or not len(items):
        return NotImplemented
    return call(library.smallest if f is min else library.largest, items)


def _exact_sum(stager: Parts, items: Value) -> Value:
    array = opened(stager.lists.as_array(items) if rows_of(items) else items)
    if getattr(array, "ndim", 0) != 1 or array.dtype.kind != "f":
        return NotImplemented
    return wrapped(exactly(math.fsum, [array], np.sum(array)))


def _on_types(stager: Parts, f: Value, args: Arguments, kwargs: Keywords) -> Value:
    """Refuses a question whose answer depends on the path."""
    if any(f is known for known in _ASK_FOR_IDENTITY):
        stager.require_own_identity(args)
    elif getattr(f, "__objclass__", None) in _CONTAINERS and f is not list.append:
        stager.require_own_identity(identified(args))
    elif (f is isinstance or f is type) and args and type(args[0]) is Handle:
        other = getattr(recorded_in(opened(args[0])), "_may_be", None)
        if other is not None and (f is type or isinstance(other(), *args[1:]) != f(*args)):
            stager.trace.cannot_stage("it asks for a type that depends on the path", Mismatch)
    return NotImplemented


def _on_numbers(stager: Parts, f: Value, args: Arguments, kwargs: Keywords) -> Value:
    """These give a recorded number, where they would otherwise need a plain one."""
    if kwargs or not any(type(x) is Handle and stager.is_recorded(x) for x in args):
        return NotImplemented
    if f is divmod and len(args) == 2:
        return args[0] // args[1], args[0] % args[1]
    if f is bool and len(args) == 1:
        return wrapped(opened(stager.truth(args[0]) != 0).item())
    if len(args) == 1 and any(f is known for known in _ROUNDING) and args[0].dtype.kind in "biuf":
        x = opened(args[0])
        return wrapped(truncated(detach(_ROUNDING[f](x) if x.dtype.kind == "f" else x)))
    return NotImplemented


def _on_lists(stager: Parts, f: Value, args: Arguments, kwargs: Keywords) -> Value:
    first: Value = args[0] if args else None
    if f is list.append and len(args) == 2 and type(first) is list:
        return stager.lists.append(*args)
    if (
        f is list.extend
        and len(args) == 2
        and type(first) is list
        and type(args[1]) in (list, tuple)
    ):
        stager.extended(*args)
        return None
    if any(f is known for known in _THE_SAME_AS_A_STEP) and len(args) == 2 + (
        f is operator.setitem
    ):
        return stager.step(_THE_SAME_AS_A_STEP[f], *args)
    if not any(map(rows_of, args)) and not (
        type(first) in (list, tuple) and any(map(rows_of, first[:64]))
    ):
        return NotImplemented
    if f is len or f is isinstance:
        return stager.lists.length(first) if f is len else f(*args)
    if (
        not dotted_name(f).startswith("numpy.")
        or f is np.block
        or dotted_name(f).startswith("numpy.random")
    ):
        return NotImplemented
    is_total = rows_of(first) and len(args) == 1 and not kwargs and f in (np.sum, np.mean)
    if is_total and (span := stager.lists.as_span(first)) is not None:
        return spans.applied(f, (span,), {})
    arrays = [_with_arrays(stager, x) for x in args]
    if rows_of(first) and len(args) == 1 and not kwargs and type(arrays[0]) is ArrayHandle:
        if f is np.stack or (f is np.vstack and arrays[0].ndim == 2):
            return arrays[0]
        if f in _JOINING and (
            arrays[0].ndim == 1 + _JOINING[f] or (f is np.concatenate and arrays[0].ndim > 1)
        ):
            return arrays[0].reshape(-1, *arrays[0].shape[2:])
    return call(f, *arrays, **kwargs)


def _with_arrays(stager: Parts, x: Value) -> Value:
    if rows_of(x):
        if (array := stager.lists.as_array(x)) is not None:
            return array
        stager.lists.expand(x)
    elif type(x) in (list, tuple) and any(map(rows_of, x)):
        return type(x)(_with_arrays(stager, part) for part in x)
    return x


def _is_noted(stager: Parts, f: Value, args: Arguments) -> bool:
    """Whether the call changes one object, and the journal now knows of that."""
    if any(f is known for known in (setattr, object.__setattr__)) and len(args) == 3:
        if type(args[1]) is str and chooser_of(f)(f, tuple(args)) is f:
            before_attribute_change(stager, args[0], args[1])
        return True
    if args and getattr(f, "__objclass__", None) in _CONTAINERS and not is_pure(f):
        stager.before_unknown_change(args[0], f"calls {dotted_name(f).removeprefix('builtins.')}")
        return True
    return False


def _before_side_effect(stager: Parts, f: Value, given: Arguments) -> None:
    name = dotted_name(f).removeprefix("builtins.")
    generators = [x for x in (getattr(f, "__self__", None), *given[:1]) if _is_generator(x)]
    if stager.trace.is_in_region:
        fix = "draw all the numbers before the loop" if generators else "move that out of the loop"
        stager.trace.cannot_stage(f"it calls {name}, which may have a side effect; {fix}")
    for x in given:
        stager.require_unfrozen(x)
    for x in generators:
        stager.journal.note(_state_of(x))
    if name.startswith(_STARTING_THREADS):  # whose code is not watched
        stager.lists.expand_those_in_use(0)


def _is_generator(x: object) -> bool:
    numpys = sys.modules.get("numpy.random")
    kinds = (numpys.Generator, numpys.RandomState) if numpys else ()
    return type(x) in (random.Random, *kinds)


def _state_of(generator: Value) -> Place:
    if bits := getattr(generator, "bit_generator", None):
        return Place(generator, None, lambda: bits.state, functools.partial(setattr, bits, "state"))
    if type(generator) is random.Random:
        return Place(generator, None, generator.getstate, generator.setstate)
    return Place(generator, None, generator.get_state, generator.set_state)


def _watching_arrays(stager: Parts, f: Value, args: Arguments, kwargs: Keywords) -> Value:
    """Compiled code may write into a real array. If we did not foresee that, we call it again."""
    for x in _written_by(f, args, kwargs):
        if type(x) is np.ndarray:
            stager.before_real_write(x)
    may_write = stager.trace.is_in_region and not dotted_name(f).startswith("builtins.")
    arrays = [x for x in (*args, *kwargs.values()) if may_write and type(seen(x)) is np.ndarray]
    arrays = [x for x in arrays if not (x.dtype.hasobject or stager.journal.is_new(memory_of(x)))]
    copies = [(x, x.tobytes()) for x in arrays if x.flags.writeable]
    result = _usually(f, args, kwargs)
    written = [(x, copy) for x, copy in copies if seen(x) is x and x.tobytes() != copy]
    for x, copy in written:
        x[...] = np.frombuffer(copy, x.dtype).reshape(x.shape)
        stager.before_real_write(x)
    return _usually(f, args, kwargs) if written else result


def _written_by(f: Value, args: Arguments, kwargs: Keywords) -> list[Value]:
    name = dotted_name(f)
    if not name.startswith(("numpy.", "scipy.")):
        return []
    if type(f) is np.ufunc:
        found = [*args[f.nin :]]
    elif name.rpartition(".")[2] in _WRITERS and f is not np.sort and f is not np.partition:
        found = [x for x in args if type(x) is np.ndarray][:1]
    else:
        found = []
    out = kwargs.get("out")
    return [*found, *(out if type(out) is tuple else [out])]
