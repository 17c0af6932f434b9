"""NumPy's functions as primitives and composites: where a call on a box ends up."""

from __future__ import annotations

import functools
import importlib
import inspect
import sys
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np

from ..checked import call_checked, holds_box
from ..containers import leaves_of, map_leaves
from ..core import JVPNode, defjvp_argnums
from ..errors import DifferentiationError, UnsupportedOption
from ..tracer import Box, Primitive, as_primitive, dispatched, peek, plain
from .blocks import for_large_arrays, is_large
from .devices import ARRAY_TYPES, DEVICE_TYPES, on_device, on_one_side, to_device

Array: TypeAlias = Any  # an array or a scalar, plain or in a box
ArrayLike: TypeAlias = Any  # a composite's parameter that is converted to an Array on the way in
Axis: TypeAlias = Any  # None, an int or a tuple of ints
Shape: TypeAlias = tuple[int, ...]
F = TypeVar("F", bound=Callable[..., Any])

composites: dict[Any, Callable[..., Any]] = {}
ufunc_methods: dict[str, Callable[..., Any]] = {}  # by name; each takes the ufunc first

PYTHON_DTYPES: dict[type, np.dtype[Any]] = {
    kind: np.dtype(kind) for kind in (bool, int, float, complex)
}

_OPERANDS = (Box, int, float, complex)
_NO_VALUE = np._NoValue  # type: ignore[attr-defined]

# These write into an argument.
_WRITERS = {np.copyto, np.put, np.putmask, np.place, np.put_along_axis, np.fill_diagonal}


def shape_of(x: Array) -> Shape:
    return getattr(x, "shape", ())


def dtype_of(x: Array) -> np.dtype[Any]:
    return PYTHON_DTYPES[type(x)] if type(x) in PYTHON_DTYPES else x.dtype


def is_complex(x: Array) -> bool:
    return dtype_of(x).kind == "c"


def array_module(*arrays: Array) -> Any:
    """NumPy or CuPy, for making constants that can be combined with the arrays."""
    return sys.modules["cupy"] if DEVICE_TYPES and any(map(on_device, arrays)) else np


def zeros(shape: Shape, like: Array) -> Array:
    """Read-only zeros of the dtype of ``like``, which take no memory."""
    xp, dtype = array_module(like), dtype_of(like)
    if xp is not np:
        return xp.broadcast_to(_device_zero(dtype, peek(like).device.id), (1, *shape))[0]
    return np.broadcast_to(np.zeros((), dtype), shape) if shape else dtype.type(0)


@functools.cache
def _device_zero(dtype: np.dtype[Any], device: int) -> Array:
    return sys.modules["cupy"].zeros(1, dtype)


def is_device_zero(x: Array) -> bool:
    """Whether it comes from `zeros`, which we can tell without waiting for the device."""
    if type(x) not in DEVICE_TYPES:
        return False
    return not x.size or x.data.ptr == _device_zero(x.dtype, x.device.id).data.ptr


def asarray(x: Any) -> Array:
    """Like `np.asarray`, but boxes stay boxes, and nested lists of them become one."""
    if isinstance(x, tuple | list):
        on_host = not (holds_box(x) or (DEVICE_TYPES and any(map(on_device, leaves_of(x)))))
        return np.asarray(x) if on_host else composites[np.array](x)
    if type(x) in ARRAY_TYPES or isinstance(x, Box | np.generic):
        return x
    if isinstance(x, np.ndarray) and (hasattr(x, "mask") or isinstance(x, np.matrix)):
        raise DifferentiationError(
            f"A {type(x).__name__} has arithmetic of its own, which cannot be traced. "
            "Use a plain array, and np.where for a mask."
        )
    return np.asarray(x)


def static(option: Any, name: str) -> Any:
    """The plain value of an option, such as an axis or a count, that has no derivative."""
    if not holds_box(option):
        return option
    fix = "Wrap it in fwdgrad.stop_gradient if it is meant as a constant."
    return map_leaves(lambda leaf: plain(leaf, f"Using it as {name}", fix), option)


def full_name(func: Any) -> str:
    module, name = getattr(func, "__module__", None), getattr(func, "__name__", repr(func))
    return f"{module}.{name}" if module else name


def composite(*funcs: Any, integers: bool = False) -> Callable[[F], F]:
    """Define NumPy functions by other NumPy functions, from which every mode follows.

    Parameters annotated `ArrayLike` arrive as arrays or boxes, and those annotated `Axis`, `int` or
    `bool` as plain values. A keyword that the definition lacks is refused. Only `jit` traces
    integers and booleans; calls on those alone are left to NumPy unless ``integers`` is set.
    """

    def register(definition: F) -> F:
        for func in funcs:
            composites[func] = _Composite(func, definition, integers)
        return definition

    return register


class _Composite:
    def __init__(self, func: Any, definition: Callable[..., Any], integers: bool) -> None:
        self.func, self.definition, self.integers = func, definition, integers

    @functools.cached_property
    def converters(self) -> dict[int | str, Callable[[Any], Any]]:
        """For each parameter that is converted, by position and by name."""
        found: dict[int | str, Callable[[Any], Any]] = {}
        for i, (name, p) in enumerate(inspect.signature(self.definition).parameters.items()):
            kind = str(p.annotation).removesuffix(" | None")
            if p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD):
                continue
            if kind == "ArrayLike":
                found[name] = asarray
            elif kind in ("Axis", "int", "bool"):
                found[name] = functools.partial(static, name=f"{name}=")
            if name in found and p.kind is not p.KEYWORD_ONLY:
                found[i] = found[name]
        return found

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if not self.integers and not _traces_floats(args, kwargs):
            return call_opaque(self.func, args, kwargs)
        convert, kwargs = self.converters, kwargs and _given(kwargs)
        if DEVICE_TYPES and any(map(on_device, leaves_of((args, kwargs)))):
            args, kwargs = on_one_side((args, kwargs))
            convert = {key: _as_device_array if f is asarray else f for key, f in convert.items()}
        given = [convert[i](x) if i in convert and x is not None else x for i, x in enumerate(args)]
        named = {
            k: convert[k](x) if k in convert and x is not None else x for k, x in kwargs.items()
        }
        try:
            return self.definition(*given, **named)
        except UnsupportedOption as error:
            option = str(error)
        except TypeError:
            option = self._unknown_option(args, kwargs)
            if not option:
                raise
        return call_opaque(self.func, args, kwargs, option)

    def _unknown_option(self, args: Sequence[Any], kwargs: dict[str, Any]) -> str:
        signature = inspect.signature(self.definition)
        try:
            signature.bind(*args, **kwargs)
        except TypeError:
            unknown = [f"{name}=" for name in kwargs if name not in signature.parameters]
            return ", ".join(unknown) or f"{len(args)} positional arguments"
        return ""


def _as_device_array(x: Any) -> Array:
    return to_device(asarray(x))


def _traces_floats(args: Sequence[Any], kwargs: dict[str, Any]) -> bool:
    if args and isinstance(args[0], Box) and dtype_of(args[0]).kind in "fc":
        return True
    return any(isinstance(x, Box) and dtype_of(x).kind in "fc" for x in leaves_of((args, kwargs)))


def refuse_out(out: Any) -> None:
    """For a composite that NumPy's signature obliges to take ``out`` by position."""
    if out is not None:
        raise UnsupportedOption("out=")


def call_opaque(func: Any, args: Sequence[Any], kwargs: dict[str, Any], option: str = "") -> Any:
    """Call a function that has no derivative here. `jit` can still record it as one step."""
    if option == "out=":
        return _call_writer(func, args, kwargs)
    op = Primitive(func, full_name(func))
    if option:

        def refuse(*_: Any) -> None:
            raise DifferentiationError(
                f"Cannot differentiate {op.name} with {option}. Leave that out, or, if no "
                "derivative should flow through the call, wrap its arguments in "
                "fwdgrad.stop_gradient."
            )

        defjvp_argnums(op, refuse)
    return call_checked(op, args, kwargs)


def _call_writer(func: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    action = f"Writing into a plain array with {full_name(func)}"
    fix = "Use the value that the function returns: write a = a + b for a += b."
    args, kwargs = map_leaves(lambda x: plain(x, action, fix), (tuple(args), kwargs))
    return func(*args, **kwargs)


def call_function(func: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """A NumPy function, called with a box somewhere among its arguments."""
    if func in _WRITERS or kwargs.get("out") is not None:
        return _call_writer(func, args, kwargs)
    op = dispatched.get(func)
    if op is not None and JVPNode in op.rules:
        if _has_positional_out(func, args):
            return _call_writer(func, args, kwargs)
        return call_checked(op, args, kwargs)
    if func in composites:
        return composites[func](*args, **kwargs)
    return call_opaque(func, args, kwargs, "out=" if _has_positional_out(func, args) else "")


def _has_positional_out(func: Any, args: Sequence[Any]) -> bool:
    position = out_position(func)
    return position is not None and position < len(args) and args[position] is not None


@functools.cache
def out_position(func: Any) -> int | None:
    try:
        parameters = inspect.signature(func).parameters.values()
    except ValueError:  # older NumPy has no signatures for its compiled functions
        return 2 if func in (np.dot, np.concatenate) else None
    positional = [p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
    return positional.index("out") if "out" in positional else None


def call_ufunc(ufunc: Any, method: str, inputs: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """A ufunc, or one of its methods, called with a box among its arguments."""
    if ufunc not in dispatched:
        _first_call(ufunc)
    if method == "__call__" and not kwargs:
        operands = [x if isinstance(x, _OPERANDS) else asarray(x) for x in inputs]
        if DEVICE_TYPES:
            operands = on_one_side(operands)
        if ufunc in composites:
            return composites[ufunc](*operands)
        op = dispatched[ufunc]
        return (for_large_arrays(op, operands) if is_large(operands[0]) else op)(*operands)
    func = ufunc if method == "__call__" else getattr(ufunc, method)
    if "out" in kwargs or method == "at":
        return _call_writer(func, inputs, kwargs)
    if func is ufunc and ufunc.signature and ufunc in composites:
        return composites[ufunc](*inputs, **kwargs)
    is_constant = as_primitive(ufunc).rules.get(JVPNode, ...) is None
    if (is_constant or not _traces_floats(inputs, kwargs)) and not (
        func is ufunc and "where" in kwargs
    ):
        op = Primitive(func, ufunc.__name__)
        op.rules[JVPNode] = None
        return call_checked(op, inputs, kwargs)
    try:
        return ufunc_methods[method](ufunc, *inputs, **_given(kwargs))
    except UnsupportedOption as error:
        return call_opaque(func, inputs, kwargs, str(error))


def _first_call(ufunc: Any) -> None:
    """SciPy's ufuncs dispatch as NumPy's do, but their rules are only loaded once one is met."""
    if getattr(sys.modules.get("scipy.special"), ufunc.__name__, None) is ufunc:
        importlib.import_module("fwdgrad.scipy.support").load("scipy.special")
    as_primitive(ufunc)


def _given(kwargs: dict[str, Any]) -> dict[str, Any]:
    """Without the keywords that NumPy's own code passes on to say that they were left out."""
    return {name: x for name, x in kwargs.items() if x is not _NO_VALUE}


def inline_primitive(fun: Callable[..., Any]) -> Primitive:
    """A primitive written in NumPy calls: a rule of its own, but no barrier to the compiler."""
    op = Primitive(fun, fun.__name__.lstrip("_"))
    op.expansion = fun
    return op
