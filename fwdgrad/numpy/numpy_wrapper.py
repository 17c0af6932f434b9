"""NumPy's functions as primitives and composites, and what those make of their arguments."""

from __future__ import annotations

import functools
from collections.abc import Callable, Container, Sequence
from typing import Any, TypeVar

import numpy as np

from ..checked import call_checked, holds_box
from ..containers import leaves_of, map_leaves
from ..core import defjvp_argnums
from ..definitions import Kind, define, definition_of
from ..errors import DifferentiationError, UnsupportedOption, refusal
from ..names import full_name
from ..tracer import Box, Primitive, plain
from .arrays import Array, ArrayLike, Axis, dtype_of
from .devices import ARRAY_TYPES, any_on_device, on_one_side, to_device
from .signatures import Named, Parameters

F = TypeVar("F", bound=Callable[..., Any])

_NO_VALUE = np._NoValue  # type: ignore[attr-defined]


def asarray(x: Any) -> Array:
    """Like `np.asarray`, but boxes stay boxes, and nested lists of them become one."""
    if isinstance(x, tuple | list):
        on_host = not (holds_box(x) or any_on_device(x))
        return np.asarray(x) if on_host else definition_of(np.array).on_boxes(x)  # type: ignore[misc]
    if type(x) in ARRAY_TYPES or isinstance(x, Box | np.generic):
        return x
    refuse_own_arithmetic(x)
    return np.asarray(x)


def refuse_own_arithmetic(x: object) -> None:
    """Rewritten code gives these classes their say. One that gets this far would lose it."""
    if isinstance(x, np.ndarray) and (hasattr(x, "mask") or isinstance(x, np.matrix)):
        raise DifferentiationError(
            f"A {type(x).__name__} has arithmetic of its own, which this function would ignore. "
            "Pass np.asarray of it, or its .filled()."
        )


def static(option: Any, name: str) -> Any:
    """The plain value of an option, such as an axis or a count, that has no derivative."""
    if type(option) is int or not holds_box(option):
        return option
    fix = "Wrap it in fwdgrad.stop_gradient if it is meant as a constant."
    return map_leaves(lambda leaf: plain(as_integer(leaf), f"Using it as {name}", fix), option)


def converted(given: Named, arrays: Container[str], kept: Container[str] = ()) -> Named:
    """The arguments that ``arrays`` names become arrays. The rest, unless ``kept``, are options."""

    def convert(name: str, x: Any) -> Any:
        if name in kept or x is None:
            return x
        return asarray(x) if name in arrays else static(x, f"{name}=")

    return {name: convert(name, x) for name, x in given.items()}


def as_integer(x: Any) -> Any:
    """An input that was an integer is one again where it counts or indexes: see `integers`."""
    return x.as_integer() if hasattr(type(x), "as_integer") else x


def composite(*funcs: Any, integers: bool = False) -> Callable[[F], F]:
    """Define NumPy functions by other NumPy functions, from which every mode follows.

    Parameters annotated `ArrayLike` arrive as arrays or boxes, and those annotated `Axis`, `int` or
    `bool` as plain values. A keyword that the definition lacks is refused, and ``out`` is always
    None, since the dispatcher deals with it. Only `jit` traces integers and booleans; calls on
    those alone are left to NumPy unless ``integers`` is set.
    """

    def register(definition: F) -> F:
        for func in funcs:
            define(func, Kind.COMPOSITE, on_boxes=_Composite(func, definition, integers))
        return definition

    return register


class _Composite:
    def __init__(self, func: Any, definition: Callable[..., Any], integers: bool) -> None:
        self.func, self.definition, self.integers = func, definition, integers
        self.parameters = Parameters(definition)

    @functools.cached_property
    def converters(self) -> dict[int | str, Callable[[Any], Any]]:
        """For each parameter that is converted, by position and by name."""
        arrays = self.parameters.annotated(ArrayLike)
        options = self.parameters.annotated(Axis, int, bool)
        return dict.fromkeys(arrays, asarray) | {
            key: functools.partial(static, name=f"{name}=") for key, name in options.items()
        }

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if not self.integers and not traces_floats(args, kwargs):
            return call_opaque(self.func, args, kwargs)
        convert, kwargs = self.converters, kwargs and given_keywords(kwargs)
        if any_on_device((args, kwargs)):
            args, kwargs = on_one_side((args, kwargs))
            convert = {key: _as_device_array if f is asarray else f for key, f in convert.items()}
        given = [convert[i](x) if i in convert and x is not None else x for i, x in enumerate(args)]
        named = kwargs and {
            k: convert[k](x) if k in convert and x is not None else x for k, x in kwargs.items()
        }
        try:
            return self.definition(*given, **named)
        except UnsupportedOption as error:
            option = str(error)
        except TypeError:
            option = self.parameters.not_accepted(args, kwargs)
            if not option:
                raise
        return call_opaque(self.func, args, kwargs, option)


def _as_device_array(x: Any) -> Array:
    return to_device(asarray(x))


def traces_floats(args: Sequence[Any], kwargs: dict[str, Any]) -> bool:
    if args and isinstance(args[0], Box) and dtype_of(args[0]).kind in "fc":
        return True
    return any(isinstance(x, Box) and dtype_of(x).kind in "fc" for x in leaves_of((args, kwargs)))


def call_opaque(func: Any, args: Sequence[Any], kwargs: dict[str, Any], option: str = "") -> Any:
    """Call a function that has no derivative here. `jit` can still record it as one step."""
    op = Primitive(func, full_name(func))
    if option:

        def refuse(*_: Any) -> None:
            raise refusal(f"{op.name} with {option}", "Leave that out")

        defjvp_argnums(op, refuse)
    return call_checked(op, args, kwargs)


def call_writer(func: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Call a function that writes into a plain array, which can hold no derivative."""
    action = f"Writing into a plain array with {full_name(func)}"
    fix = "Use the value that the function returns: write a = a + b for a += b."
    args, kwargs = map_leaves(lambda x: plain(x, action, fix), (tuple(args), kwargs))
    return func(*args, **kwargs)


def given_keywords(kwargs: dict[str, Any]) -> dict[str, Any]:
    """Without the keywords that NumPy's own code passes on to say that they were left out."""
    return {name: x for name, x in kwargs.items() if x is not _NO_VALUE}


def inline_primitive(fun: Callable[..., Any]) -> Primitive:
    """A primitive written in NumPy calls: a rule of its own, but no barrier to the compiler."""
    op = Primitive(fun, fun.__name__.lstrip("_"))
    op.expansion = fun
    return op
