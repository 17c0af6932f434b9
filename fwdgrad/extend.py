"""What it takes to add a primitive, a rule or a type, under autograd's names."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from . import core, tracer
from .checked import notrace_primitive, primitive
from .core import JVPNode, def_linear, register_notrace
from .numpy import linear_core, linear_maps
from .rewriting.running import followed
from .vspace import VSpace, vspace

__all__ = [
    "Box",
    "JVPNode",
    "VSpace",
    "def_linear",
    "defjvp",
    "defjvp_argnum",
    "defjvp_argnums",
    "deftranspose",
    "notrace_primitive",
    "primitive",
    "register_notrace",
    "scale",
    "vspace",
]


def __dir__() -> list[str]:
    return __all__


class _OfEveryTrace(type):
    def __instancecheck__(cls, x: object) -> bool:
        is_base = cls.__base__ is core.JVPBox
        return isinstance(x, tracer.Box) if is_base else super().__instancecheck__(x)


class UsersBox(core.JVPBox, metaclass=_OfEveryTrace):
    """The base of the box for a type of your own. Every traced value is an instance of it.

    ``register(value_type)`` makes a subclass the box in which forward mode carries that type.
    """

    __slots__ = ()


Box = UsersBox


def _with_rules_followed(define: Callable[..., None]) -> Callable[..., None]:
    """A rule is the user's code too, and may build its tangent by any means."""

    @functools.wraps(define)
    def defining(fun: Any, *rules: Any, **options: Any) -> None:
        named = {name: followed(x) if callable(x) else x for name, x in options.items()}
        define(fun, *[followed(x) if callable(x) else x for x in rules], **named)

    defining.__module__ = __name__
    return defining


defjvp = _with_rules_followed(core.defjvp)
defjvp_argnum = _with_rules_followed(core.defjvp_argnum)
defjvp_argnums = _with_rules_followed(core.defjvp_argnums)
deftranspose = _with_rules_followed(linear_maps.deftranspose)


def scale(g: Any, partial: Any) -> Any:
    """``g * partial``, except that a zero ``g`` gives zero even against infinity or NaN.

    >>> print(scale(2.0, 3.0), scale(0.0, float("inf")))
    6.0 0.0
    """
    product = linear_core.scale(g, partial)
    return np.require(product, requirements="O") if type(product) is np.ndarray else product


# Examples for the API reference, which doctest runs. They are here to keep the engine's files short.
__test__ = {
    "primitive": """
        >>> from fwdgrad import deriv
        >>> cube = primitive(lambda x: float(x) ** 3)
        >>> defjvp(cube, lambda g, ans, x: scale(g, 3 * x**2))
        >>> print(deriv(cube)(2.0))
        12.0
    """,
    "notrace_primitive": """
        >>> from fwdgrad import deriv
        >>> tens = notrace_primitive(lambda x: float(x) // 10)
        >>> print(deriv(lambda x: x * tens(x))(25.0))
        2.0
    """,
    "defjvp": """
        >>> from fwdgrad import grad
        >>> ratio = primitive(lambda x, y: x / y)
        >>> defjvp(ratio, lambda g, ans, x, y: g / y, lambda g, ans, x, y: scale(g, -ans / y))
        >>> print(*grad(ratio, (0, 1))(1.0, 2.0))
        0.5 -0.25
    """,
    "defjvp_argnum": """
        >>> from fwdgrad import grad
        >>> squares = primitive(lambda *xs: sum(x**2 for x in xs))
        >>> defjvp_argnum(squares, lambda i, g, ans, args, kwargs: scale(g, 2 * args[i]))
        >>> print(*grad(squares, (0, 2))(1.0, 2.0, 3.0))
        2.0 6.0
    """,
    "defjvp_argnums": """
        >>> from fwdgrad import deriv
        >>> total = primitive(lambda *xs: sum(xs))
        >>> defjvp_argnums(total, lambda argnums, gs, ans, args, kwargs: sum(gs[1:], gs[0]))
        >>> print(deriv(lambda x: total(x, 5.0, x**2))(3.0))
        7.0
    """,
    "def_linear": """
        >>> from fwdgrad import deriv
        >>> area = primitive(lambda width, height: width * height)
        >>> def_linear(area)
        >>> print(deriv(lambda x: area(x, x))(3.0))
        6.0
    """,
    "register_notrace": """
        >>> from fwdgrad import deriv
        >>> step = primitive(lambda x: float(x > 0))
        >>> register_notrace(JVPNode, step)
        >>> print(deriv(lambda x: x * step(x))(3.0))
        1.0
    """,
    "JVPNode": """
        >>> register_notrace(JVPNode, primitive(round))  # names the mode that the call is about
    """,
    "vspace": """
        >>> import numpy as np
        >>> space = vspace({"weights": np.ones(2), "bias": 1.0})
        >>> space.size, space.zeros()["weights"]
        (3, array([0., 0.]))
    """,
    "VSpace": """
        >>> from fractions import Fraction
        >>> class Exact(Fraction):
        ...     pass
        >>> class ExactSpace(VSpace):
        ...     def zeros(self):
        ...         return Exact(0)
        >>> ExactSpace.register(Exact)
        >>> vspace(Exact(1, 3)).zeros()
        Exact(0, 1)
    """,
    "Box": """
        >>> from fwdgrad import make_jvp
        >>> class Length:
        ...     def __init__(self, metres):
        ...         self.metres = metres
        >>> class LengthBox(Box):
        ...     pass
        >>> LengthBox.register(Length)
        >>> VSpace.register(Length)
        >>> metres = primitive(lambda length: length.metres)
        >>> def_linear(metres)
        >>> print(*make_jvp(lambda x: metres(x) ** 2)(Length(3.0))(Length(1.0)))
        9.0 6.0
    """,
}
