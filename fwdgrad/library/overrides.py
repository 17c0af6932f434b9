"""NumPy's calls on arrays that have a say of their own: its subclasses, and classes such as Series.

NumPy's compiled code would ask such an operand, but would not run our copy of its methods. So these
functions ask in its place, in the same order.
"""

from __future__ import annotations

import functools
from types import FunctionType

import numpy as np

from ..containers import flatten, map_leaves, unflatten
from ..errors import refusal
from ..mutable.calls import call_function, call_ufunc
from ..mutable.objects import holds_handles
from ..mutable.opening import boxes_in, opened, seen, without_class
from ..mutable.real_arrays import like, real_array
from ..mutable.sequences import has_a_say, is_subclass
from ..names import full_name
from ..numpy.numpy_wrapper import given_keywords
from ..rewriting import copies
from ..rewriting.calls import call
from ..rewriting.members import python_method
from ..rewriting.operations import as_traced_array
from ..rewriting.reach import names_in
from ..rewriting.unfollowed import call_unseen
from ..rule_types import Arguments, Function, Keywords, Value
from ..tracer import Box, peek

# The functions of these modules call the method or read the attribute of their name.
_ASKING_MODULES = {"numpy._core.fromnumeric", "numpy.lib._type_check_impl"}


def operands_of(args: Arguments, kwargs: Keywords) -> list[Value]:
    given = (*args, *kwargs.values())
    return [part for x in given for part in (x if type(x) in (list, tuple) else [x])]


def any_has_a_say(args: Arguments, kwargs: Keywords) -> bool:
    return any(map(has_a_say, map(type, operands_of(args, kwargs))))


def _overriding(operands: Arguments, name: str) -> list[Value]:
    """One for each class, from left to right, except that a subclass goes before its base."""
    found: list[Value] = []
    for x in operands:
        if python_method(type(x), name) and type(x) not in map(type, found):
            bases = (i for i, y in enumerate(found) if issubclass(type(x), type(y)))
            found.insert(next(bases, len(found)), x)
    return found


def _first_answer(
    asked: list[Value], name: str, func: Function, *args: Value, **kwargs: Value
) -> Value:
    for x in asked:
        if (result := call(getattr(x, name), func, *args, **kwargs)) is not NotImplemented:
            return result
    kinds = ", ".join(type(x).__name__ for x in asked)
    raise TypeError(f"{name} of {kinds} returned NotImplemented for {func.__name__}")


def as_plain_class(x: Value) -> Value:
    """The array or the handle that NumPy would convert an operand to."""
    if type(x) in (list, tuple):
        return type(x)(map(as_plain_class, x))
    return without_class(x) if is_subclass(type(x)) else as_traced_array(x)


# ----- Ufuncs -----


def ufunc_with_overrides(
    ufunc: np.ufunc, method: str, inputs: Arguments, kwargs: Keywords
) -> Value:
    if method == "__call__" and len(inputs) > ufunc.nin:
        inputs, kwargs = inputs[: ufunc.nin], kwargs | {"out": tuple(inputs[ufunc.nin :])}
    out = kwargs.get("out")
    outs = out if type(out) is tuple else () if out is None or out is ... else (out,)
    if asked := _overriding([*inputs, *outs], "__array_ufunc__"):
        kwargs = {name: x for name, x in given_keywords(kwargs).items() if name != "out"}
        kwargs |= {"out": outs} if any(x is not None for x in outs) else {}
        return _first_answer(asked, "__array_ufunc__", ufunc, method, *inputs, **kwargs)
    options = {name: as_plain_class(x) for name, x in kwargs.items()}
    result = call_ufunc(ufunc, method, as_plain_class(tuple(inputs)), options)
    if method == "at":
        return result
    wrappers = [x for x in inputs if is_subclass(type(x)) and kwargs.get("subok", True)]
    first = max(wrappers, key=lambda x: x.__array_priority__, default=None)
    results = []
    for i, x in enumerate(result if type(result) is tuple else [result]):
        context = (ufunc, (*inputs, *outs), i) if method in ("__call__", "outer") else None
        if outs and (target := outs[i]) is not None:
            wraps = python_method(type(target), "__array_wrap__")
            x = call(target.__array_wrap__, target, context, False) if wraps else target
        elif first is not None:
            x = call(first.__array_wrap__, call(np.asarray, x), context, not np.ndim(x))
        results.append(x)
    return tuple(results) if type(result) is tuple else results[0]


def array_wrap(self: Value, array: Value, /, *options: Value) -> Value:
    """``ndarray.__array_wrap__``."""
    result = np.ndarray.__array_wrap__(self, real := real_array(array), *options)
    return result if isinstance(result, np.ndarray) else seen(np.asarray(real))[()]


# ----- Other functions -----


def function_with_overrides(f: Function, args: Arguments, kwargs: Keywords) -> Value:
    operands = [x for x in operands_of(args, kwargs) if hasattr(type(x), "__array_function__")]
    if hasattr(f, "_implementation") and (asked := _overriding(operands, "__array_function__")):
        kinds = tuple({x.__class__: None for x in operands})
        return _first_answer(asked, "__array_function__", f, kinds, args, kwargs)
    return function_without_overrides(f, args, kwargs)


def function_without_overrides(f: Function, args: Arguments, kwargs: Keywords) -> Value:
    code = getattr(f, "_implementation", f)
    subclasses = [x for x in operands_of(args, kwargs) if is_subclass(type(x))]
    if type(code) is FunctionType and str(code.__module__).startswith("numpy"):
        if code.__globals__["__name__"] in _ASKING_MODULES:
            is_followed = has_a_say(type(args[0] if args else next(iter(kwargs.values()))))
        else:
            is_followed = bool(subclasses) and _keeps_subclasses(code)
        if is_followed:
            return copies.copy_of(code, is_library=True)(*args, **kwargs)
    return by_plain_arrays(f, functools.partial(_call_converted, f), args, kwargs)


def _call_converted(f: Function, /, *args: Value, **kwargs: Value) -> Value:
    if boxes_in((*args, *kwargs.values())) or any(map(holds_handles, args)):
        return (
            call(f, *args, **kwargs)
            if not any_has_a_say(args, kwargs)
            else call_function(f, args, kwargs)
        )
    return call_unseen(f, *args, **kwargs)


@functools.cache
def _keeps_subclasses(code: FunctionType) -> bool:
    """Whether its steps see the class of an argument. Most others begin with ``asarray``."""
    if not (module := code.__globals__["__name__"]).startswith(("numpy._core", "numpy.lib")):
        return False
    names = set(names_in(code.__code__))
    for helper in [code.__globals__.get(name) for name in names if name.startswith("_")]:
        if type(helper) is FunctionType and helper.__module__ == module:
            names.update(names_in(helper.__code__))
    return (
        "asanyarray" in names
        or "subok" in code.__code__.co_varnames
        or not {"asarray", "array", "_makearray", "c_einsum"} & names
    )


def by_plain_arrays(native: Function, ours: Function, args: Arguments, kwargs: Keywords) -> Value:
    """We compute on plain arrays, and NumPy shows on untraced copies what class the result has."""
    given = as_plain_class(tuple(args))
    named = {name: as_plain_class(x) for name, x in kwargs.items()}
    if not (boxes_in((*given, *named.values())) or any(map(holds_handles, given))):
        return call_unseen(native, *args, **kwargs)
    if native is np.asarray or not any(is_subclass(type(x)) for x in operands_of(args, kwargs)):
        return ours(*given, **named)
    originals: dict[int, Value] = {}
    copies_, options = map_leaves(functools.partial(_untraced, originals), (tuple(args), kwargs))
    with np.errstate(all="ignore"):
        expected, structure = flatten(native(*copies_, **options))
    results = flatten(ours(*given, **named))[0]
    for i, (x, model) in enumerate(zip(results, expected, strict=True)):
        if id(model) in originals:
            results[i] = originals[id(model)]
        elif is_subclass(type(model)):
            if np.size(x) == model.size and np.shape(x) != model.shape:  # a matrix has two axes
                x = np.reshape(x, model.shape)
            results[i] = like(model, x)
        if isinstance(x, Box) and not _is_same(peek(opened(x)), np.asarray(model)):
            raise refusal(
                f"{full_name(native)} of an array that has arithmetic of its own",
                "Convert that array with np.asarray",
            )
    return unflatten(structure, results)


def _is_same(a: Value, b: Value) -> bool:
    size = np.max(np.abs(b), where=np.isfinite(b), initial=0)
    return np.shape(a) == b.shape and np.allclose(a, b, 1e-5, 1e-5 * size, equal_nan=True)


def _untraced(originals: dict[int, Value], x: Value) -> Value:
    values = as_plain_class(x)
    if isinstance(values, Box):
        values = peek(opened(values))
    if not isinstance(values, np.ndarray):
        return values
    copy = np.array(values) if not is_subclass(type(x)) else like(x, np.array(values))
    originals[id(copy)] = x
    return copy
