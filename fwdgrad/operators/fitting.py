"""A Jacobian in the form that `scipy.optimize.curve_fit` asks for."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ..numpy.arrays import Array
from ..rewriting.calls import call as call_followed
from ..rule_types import Function, Value
from .boundary import Call, Derived
from .jacobians import jacfwd


def curve_fit_jacobian(model: Callable[..., Any]) -> Callable[..., Any]:
    """For ``curve_fit(model, ..., jac=)``: the slopes of ``model(x, *params)`` in its parameters.

    >>> import numpy as np
    >>> curve_fit_jacobian(lambda t, slope, start: slope * t + start)(np.array([2.0, 3.0]), 1.0, 0.0)
    array([[2., 1.],
           [3., 1.]])
    """
    return Derived(_curve_fit_jacobian, model, -1)


def _curve_fit_jacobian(call: Call) -> Array:
    if len(call.args) < 2:
        raise TypeError("curve_fit_jacobian(model) takes the data and then each parameter.")
    x, *params = call.args
    return jacfwd(functools.partial(_predicted, call.f), 1)(x, np.stack(params), **call.kwargs)


def _predicted(model: Function, x: Value, params: Array, /, **kwargs: Value) -> Array:
    return call_followed(np.asarray, call_followed(model, x, *params, **kwargs))
