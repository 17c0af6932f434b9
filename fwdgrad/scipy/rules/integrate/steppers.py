"""The classes `ode` and `complex_ode` are refused. Their compiled steps would garble the error."""

from __future__ import annotations

import functools
from typing import Any

from scipy import integrate

from fwdgrad.definitions import Kind, define
from fwdgrad.errors import DifferentiationError, refusal
from fwdgrad.library.numpy_calls import replaces
from fwdgrad.rule_types import Function

from ..refusals import call_or_refuse

_FIX = "Use solve_ivp or odeint"


def _began_as_ours(error: BaseException | None) -> bool:
    while error is not None and not isinstance(error, DifferentiationError):
        error = error.__cause__
    return error is not None


def _refusing(kind: type, name: str) -> Function:
    original, what = getattr(kind, name), f"scipy.integrate.{kind.__name__}"

    @functools.wraps(original)
    def method(*args: object, **kwargs: object) -> Any:
        try:
            return call_or_refuse(original, args, kwargs, what, _FIX)
        except Exception as error:
            if _began_as_ours(error):
                raise refusal(what, _FIX) from error
            raise

    return method


for _kind in (integrate.ode, integrate.complex_ode):
    for _name in ("set_initial_value", "integrate"):
        replaces(getattr(_kind, _name))(_refusing(_kind, _name))
    define(_kind, Kind.REFUSED, reason="its algorithm cannot be traced")
