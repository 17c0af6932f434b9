"""Gradients and Hessian-vector products: forward rules, recorded and transposed."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from ..containers import Wrapper
from ..errors import DifferentiationError
from ..numpy.numpy_vspaces import ArrayVSpace
from .boundary import Argnum, Call, Derived
from .forward import along
from .linear_map import LinearMap, record


def linearize(f: Callable[..., Any], argnum: Argnum = 0) -> Callable[..., Any]:
    """``linearize(f)(x)`` is ``f(x)`` and its derivative ``J`` there, as a linear map.

    ``J(v)`` and ``J.T(u)`` do not run ``f`` again. ``J.as_operator()`` is a SciPy LinearOperator.

    >>> value, J = linearize(lambda x: (x**2, 5 * x))(3.0)
    >>> print(*J(1.0), J.T((1.0, 1.0)))
    6.0 5.0 11.0
    """
    return Derived(_linearize, f, argnum)


def make_vjp(f: Callable[..., Any], argnum: Argnum = 0) -> Callable[..., Any]:
    """``make_vjp(f)(x)`` is a function from cotangents of ``f(x)`` to those of ``x``, and ``f(x)``.

    >>> vjp, value = make_vjp(lambda x: x**2)(3.0)
    >>> print(value, vjp(10.0))
    9.0 60.0
    """
    return Derived(_make_vjp, f, argnum)


def grad(f: Callable[..., Any], argnum: Argnum = 0, *, has_aux: bool = False) -> Callable[..., Any]:
    """The gradient of a real scalar ``f``.

    With ``has_aux``, ``f`` returns a pair ``(value, aux)``, and the result is ``(gradient, aux)``.

    >>> print(grad(lambda x, y: x * y**2, 1)(2.0, 3.0))
    12.0
    """
    return Derived(functools.partial(_grad, has_aux=has_aux), f, argnum)


def value_and_grad(
    f: Callable[..., Any], argnum: Argnum = 0, *, has_aux: bool = False
) -> Callable[..., Any]:
    """What ``f`` returns and its gradient, from one run. It fits SciPy's ``jac=True``.

    >>> print(*value_and_grad(lambda x: x**2)(3.0))
    9.0 6.0
    """
    return Derived(functools.partial(_value_and_grad, has_aux=has_aux), f, argnum)


def elementwise_grad(f: Callable[..., Any], argnum: Argnum = 0) -> Callable[..., Any]:
    """The gradient of the sum of all outputs, which is ``f'(x)`` for an elementwise ``f``.

    >>> import numpy as np
    >>> elementwise_grad(np.square)(np.arange(3.0))
    array([0., 2., 4.])
    """
    return Derived(_elementwise_grad, f, argnum)


def hvp(f: Callable[..., Any]) -> Callable[..., Any]:
    """``hvp(f)(x, v, *args)`` is the Hessian of ``f`` at ``x``, times ``v``: SciPy's ``hessp=``.

    >>> print(hvp(lambda x: x**3)(2.0, 10.0))
    120.0
    """
    return Derived(_hvp, f, 0)


def make_hvp(f: Callable[..., Any], argnum: Argnum = 0) -> Callable[..., Any]:
    """``make_hvp(f)(x)`` is the Hessian at ``x``, as a function of a vector, and the gradient.

    All that does not depend on the vector is computed once.

    >>> product, gradient = make_hvp(lambda x: x**3)(2.0)
    >>> print(product(10.0), gradient)
    120.0 12.0
    """
    return Derived(_make_hvp, f, argnum)


def _linearize(call: Call) -> tuple[Any, LinearMap]:
    recorded = record(call)
    return recorded.value(), LinearMap(recorded)


def _make_vjp(call: Call) -> tuple[LinearMap, Any]:
    value, derivative = _linearize(call)
    return derivative.T, value


def _value_and_grad(call: Call, has_aux: bool) -> tuple[Any, Any]:
    recorded = record(call, has_aux)
    output = recorded.output
    is_bare = output.structure is None or output.structure.kind is Wrapper
    space = output.spaces[0] if is_bare and len(output.spaces) == 1 else None
    if not isinstance(space, ArrayVSpace) or space.size != 1:
        kind = f"a {type(output.rebuild(output.leaves)).__name__}"
        if isinstance(space, ArrayVSpace):
            kind = f"{space.dtype}{list(space.shape)}"
        raise DifferentiationError(
            f"grad needs a function with a real scalar result, but it returned {kind}. Use "
            "jacobian or elementwise_grad, or has_aux=True if it returns (scalar, anything)."
        )
    gradient = recorded.pull([space.ones()], once=True)
    return (recorded.value(), recorded.aux) if has_aux else recorded.value(), gradient


def _grad(call: Call, has_aux: bool) -> Any:
    value, gradient = _value_and_grad(call, has_aux)
    return (gradient, value[1]) if has_aux else gradient


def _elementwise_grad(call: Call) -> Any:
    recorded = record(call)
    if any(space.iscomplex for space in recorded.output.array_spaces()):
        raise DifferentiationError("elementwise_grad needs real results. Use deriv or make_vjp.")
    return recorded.pull([space.ones() for space in recorded.output.spaces], once=True)


def _hvp(call: Call) -> Any:
    if len(call.args) < 2:
        raise TypeError("hvp(f) takes a point and a vector: hvp(f)(x, v, *args).")
    x, v, *rest = call.args
    gradient = call.of(grad)
    gradient.args = x, *rest
    return along(gradient, v)[1]


def _make_hvp(call: Call) -> tuple[LinearMap, Any]:
    gradient, hessian = _linearize(call.of(grad))
    return hessian, gradient
