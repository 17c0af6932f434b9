"""Calls of NumPy and SciPy in rewritten code, and the ways to define one of their functions.

A call that can involve nothing traced runs as it is. Otherwise our definition runs, if there is one,
and else a copy of the library's own Python code, like any user's.
"""

from __future__ import annotations

import contextvars
import functools
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numpy as np

from ..containers import leaves_of, map_leaves
from ..definitions import Kind, define, definition_of
from ..mutable.calls import call_function, call_ufunc
from ..mutable.handles import NUMBER_TYPES
from ..mutable.objects import holds_handles
from ..mutable.opening import boxes_in, opened, seen, seen_inside, wrapped
from ..mutable.poison import refuse_poison
from ..mutable.scopes import open_scope
from ..mutable.sequences import followed_call, has_a_say, is_subclass, listed
from ..names import dotted_name
from ..numpy.arrays import SCALAR_TYPES, array_module
from ..numpy.devices import any_on_device
from ..numpy.numpy_boxes import ArrayBox
from ..rewriting import copies
from ..rewriting.call_sites import CALL_STEPS, call_hook
from ..rewriting.calls import call, callee
from ..rewriting.choosers import choosers_by_type, chooses_for
from ..rewriting.code import Hook
from ..rewriting.contents import are_inert
from ..rewriting.members import PLAIN_TYPES
from ..rewriting.operations import as_traced_array
from ..rewriting.running import Running
from ..rewriting.unfollowed import (
    call_seen,
    call_unseen,
    checking_text,
    choose_unseen,
    refuse_if_about_handle,
    runs_as_is,
)
from ..rule_types import Function
from .overrides import any_has_a_say, function_with_overrides, operands_of, ufunc_with_overrides

_UFUNC_OPTIONS = {
    "reduce": ("axis", "dtype", "out", "keepdims", "initial", "where"),
    "accumulate": ("axis", "dtype", "out"),
    "reduceat": ("axis", "dtype", "out"),
}


@chooses_for("numpy scipy")
def choose_for_library(f: Function, args: tuple[object, ...]) -> Function:
    if (f is np.isnan or f is np.isfinite or f is np.nan_to_num) and args:
        _refuse_poison_as_missing(args[0])
    if NUMBER_TYPES.issuperset(map(type, args)):  # the commonest call, in which nothing can hide
        is_traced = not SCALAR_TYPES.issuperset(map(type, args))
        if type(f) is np.ufunc:
            return functools.partial(_call_ufunc, f) if is_traced else f
        if is_traced and has_definition(f):
            return lambda *args, **kwargs: call_function(f, args, kwargs)
    if are_inert(args) and (type(f) is not FunctionType or are_inert(f.__closure__ or ())):
        return checking_text(f, args)
    if type(f) is FunctionType and not has_definition(f):
        return copy_of(f)
    if "like" in (getattr(getattr(f, "_implementation", None), "__kwdefaults__", None) or ()):
        return f  # it only hands the call to the class of its like=
    return functools.partial(call_seen, _call_library, f)


choosers_by_type.add(choose_for_library)
followed_call.append(call)


def _refuse_poison_as_missing(x: object) -> None:
    """Code that skips NaN would wipe out the sign that compiled code has read a shadowed array."""
    if (scope := open_scope()) and scope.has_shadowed and type(x := seen(x)) is np.ndarray:
        refuse_poison(x)


def has_definition(f: Function) -> bool:
    return definition_of(f).takes_traced_values


def _call_library(f: Function, /, *args: object, **kwargs: object) -> Any:
    for x in operands_of(args, kwargs):
        if type(x) not in PLAIN_TYPES and type(x) is not np.ndarray:
            if any_has_a_say(args, kwargs) and (
                type(f) is np.ufunc or dotted_name(f).startswith("numpy")
            ):
                if type(f) is np.ufunc:
                    return ufunc_with_overrides(f, "__call__", args, kwargs)
                return function_with_overrides(f, args, kwargs)
            args = tuple(map(_with_traced_arrays, args))
            kwargs = {name: _with_traced_arrays(x) for name, x in kwargs.items()}
            break
    if f in (np.array, np.asarray, np.asanyarray) and args and holds_handles(args[0]):
        dtype = args[1] if len(args) > 1 else kwargs.get("dtype")
        if dtype is not None and np.dtype(dtype) != object:  # type: ignore[call-overload]
            return call(np.array, args[0].tolist(), dtype)  # type: ignore[attr-defined]
    if not boxes_in(listed((*args, *kwargs.values()))):
        return call_unseen(checking_text(f, args), *args, **kwargs)
    if type(f) is np.ufunc:
        return _call_ufunc(f, *args, **kwargs)
    try:
        return call_function(f, args, kwargs)
    except (TypeError, ValueError) as error:
        # SciPy's compiled code has its own words for an argument that is not a real array.
        is_kernel = type(f) is not FunctionType and dotted_name(f).startswith("scipy.")
        if not has_definition(f) and (is_kernel or isinstance(error, TypeError)):
            refuse_if_about_handle(error, f, True, is_certain=is_kernel)
        raise


def _with_traced_arrays(x: Any) -> Any:
    return type(x)(map(_with_traced_arrays, x)) if type(x) in (list, tuple) else as_traced_array(x)


def _call_ufunc(ufunc: np.ufunc, /, *args: object, **kwargs: object) -> Any:
    return call_ufunc(ufunc, "__call__", args, kwargs)


def call_ufunc_method(name: str, ufunc: Any, /, *args: object, **kwargs: object) -> Any:
    if not args and "array" in kwargs:
        args = (kwargs.pop("array"),)
    options = _UFUNC_OPTIONS.get(name, ())
    count = 1 + (name == "reduceat") if options else len(args)
    kwargs = dict(zip(options, args[count:])) | kwargs
    if any_has_a_say(args, kwargs):
        return ufunc_with_overrides(ufunc, name, args[:count], kwargs)
    return call_ufunc(ufunc, name, tuple(map(_with_traced_arrays, args[:count])), kwargs)


def without_labels(x: Any) -> Any:
    """A handle for a Series or the like that holds traced values, as SciPy would convert it."""
    return as_traced_array(x) if has_a_say(type(x)) and not is_subclass(type(x)) else x


def call_on_arrays(ours: Function, /, *args: object, **kwargs: object) -> Any:
    named = {name: x if name == "args" else without_labels(x) for name, x in kwargs.items()}
    return call_seen(ours, *map(without_labels, args), **named)


def replaces(
    *originals: object, kind: Kind = Kind.COMPOSITE, reason: str = ""
) -> Callable[[Function], Function]:
    """Take the calls of a function, method or class that may involve something traced."""

    def register(ours: Function) -> Function:
        is_scipys = all(dotted_name(x).startswith("scipy") for x in originals)
        run = functools.partial(call_on_arrays if is_scipys else call_seen, ours)
        for original in originals:
            define(
                original, kind, reason=reason, choose=lambda f, args: f if are_inert(args) else run
            )
        return ours

    return register


for _name in ("__call__", "reduce", "accumulate", "reduceat", "outer", "at"):
    replaces(vars(np.ufunc)[_name])(functools.partial(call_ufunc_method, _name))


@chooses_for(
    """scipy.optimize scipy.odr scipy.differentiate scipy._lib._elementwise_iterative_method
    scipy.integrate._ivp scipy.integrate._bvp scipy.integrate._ode scipy.integrate._tanhsinh
    scipy.sparse.linalg._isolve scipy.sparse.linalg._eigen"""
)
def _choose_for_solver(f: Function, args: tuple[object, ...]) -> Function:
    """An iteration stops once its value has converged, which its derivative may not have.

    So it is not followed: it has a rule by its equation, or refuses a traced value.
    """
    return (choose_for_library if has_definition(f) else choose_unseen)(f, args)


runs_as_is.add(_choose_for_solver)
_INTERPOLANTS = "base. base.Constant rk.Rk rk.Dop853 radau.Radau bdf.Bdf lsoda.Lsoda"
chooses_for(
    *[f"scipy.optimize._optimize.rosen{end}" for end in ("", "_der", "_hess", "_hess_prod")],
    "scipy.optimize._optimize.OptimizeResult",
    *[f"scipy.integrate._ivp.{name}DenseOutput" for name in _INTERPOLANTS.split()],
    "scipy.integrate._ivp.common.OdeSolution",
)(choose_for_library)


def copy_of(func: Any) -> Function:
    """The Python code of a library's function, followed."""
    return copies.copy_of(getattr(func, "_implementation", func), is_library=True)


def _call_copy(func: Function, /, *args: object, **kwargs: object) -> Any:
    return seen_inside(copy_of(func)(*args, **kwargs))


def own_code(func: Function) -> Function:
    """For a definition of ours to call: the library's code for ``func``, once it is needed."""
    return functools.partial(_call_copy, func)


_helpers: dict[int, tuple[str, Function]] = {}  # by the id of what they replace


def def_helper(func: Function, ours: Function, within: str) -> None:
    """The library's code in the modules whose names start so calls ``ours`` for ``func``."""
    _helpers[id(func)] = within, functools.partial(call_seen, ours)


def _library_hook(step: str, module: str) -> Hook:
    def choose(f: Function, /, *args: object) -> Function:
        if _library.get() is not np and (ours := _among_cupy_arrays(f, args)):
            return ours
        chosen = callee(f, *args)  # which loads our definitions for that part of the library
        helper = _helpers.get(id(f))
        return helper[1] if helper and module.startswith(helper[0]) else chosen

    return call_hook(choose, step)


for _step in CALL_STEPS:
    copies.hook_makers[f"library {_step}"] = functools.partial(_library_hook, _step)

_library: contextvars.ContextVar[Any] = contextvars.ContextVar("library", default=np)
_MAKING = {id(f) for f in (np.zeros, np.ones, np.empty, np.eye)}
_CONVERTING = {id(f) for f in (np.array, np.asarray, np.asanyarray)}


def _among_cupy_arrays(f: Function, args: tuple[object, ...]) -> Function | None:
    """The library's code has to make its constants on the device, and to leave them there."""
    is_given_one = _library.get().ndarray in map(type, args)
    if id(f) in _MAKING or (is_given_one and id(f) in _CONVERTING):
        return callee(getattr(_library.get(), f.__name__), *args)
    is_helper = type(f) is FunctionType and dotted_name(f).startswith("numpy.")
    return copy_of(f) if is_given_one and is_helper and not has_definition(f) else None


def beside_arguments(definition: Function, /, *args: object, **kwargs: object) -> Any:
    """Call it so that the library's code within works with NumPy or CuPy, as the arguments do."""
    if not any_on_device((args, kwargs)):
        return definition(*args, **kwargs)
    token = _library.set(array_module(*leaves_of((args, kwargs))))
    try:
        return definition(*args, **kwargs)
    finally:
        _library.reset(token)


def def_on_handles(func: Function, definition: Function, kind: Kind = Kind.COMPOSITE) -> None:
    """Define ``func`` by code that takes handles, also for the rules and composites that call it."""

    on_handles = functools.partial(beside_arguments, definition)

    def on_boxes(*args: object, **kwargs: object) -> Any:
        args, kwargs = map_leaves(
            lambda x: wrapped(x) if isinstance(x, ArrayBox) else x, (args, kwargs)
        )
        with Running():  # a backward pass comes after the user's function has returned
            return map_leaves(opened, on_handles(*args, **kwargs))

    define(func, kind, on_handles=on_handles, on_boxes=on_boxes)

    @replaces(func)
    def in_rewritten_code(*args: object, **kwargs: object) -> Any:
        if hasattr(func, "_implementation") and any_has_a_say(args, kwargs):
            return function_with_overrides(func, args, kwargs)
        return on_handles(*args, **kwargs)


def def_followed(*funcs: Function) -> None:
    """Declare that the library's own code for each function can be traced as it is."""
    for func in funcs:
        def_on_handles(func, own_code(func), Kind.FOLLOWED)
