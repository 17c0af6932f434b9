"""The fields of a solver's result: each is traced, is a report on the search, or refuses to be used."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import NoReturn

import numpy as np

from fwdgrad.errors import refusal
from fwdgrad.mutable.opening import wrapped
from fwdgrad.numpy.arrays import Array
from fwdgrad.numpy.moduli import with_tangent_of
from fwdgrad.numpy.signatures import Named
from fwdgrad.rule_types import Function, Value
from fwdgrad.tracer import is_differentiated

Twins = Mapping[str, Callable[[], Array]]  # how to compute each field from the traced solution

_REPORTS = """success status message method nit niter nfev njev nhev funcalls warnflag task maxcv
    active_mask optimality constr_violation constr_nfev constr_njev constr_nhev cg_niter cg_stop_cond
    execution_time _order_keys""".split()


class Byproduct:
    """Stands for a field that depends on the path of the search, such as an estimated Hessian."""

    def __init__(self, solver: Function, name: str, value: Value) -> None:
        self._what, self._estimate = f"{name} in the result of {solver.__name__}", value

    def __repr__(self) -> str:
        return f"<{self._what}, which has no derivative>"

    def _refuse(self, *args: object, **kwargs: object) -> NoReturn:
        raise refusal(self._what, "It depends on the path of the search, so compute it from x")

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        self._refuse()

    __array__ = __float__ = __getitem__ = __len__ = __neg__ = __abs__ = __pow__ = _refuse
    __add__ = __sub__ = __mul__ = __truediv__ = __matmul__ = __lt__ = __gt__ = _refuse
    __radd__ = __rsub__ = __rmul__ = __rtruediv__ = __rmatmul__ = __le__ = __ge__ = _refuse


def as_guess(x: Value) -> Value:
    """A byproduct, such as a bracket, may start another search, whose goal does not depend on it."""
    return x._estimate if isinstance(x, Byproduct) else x


def moving_like(value: Value, twin: Array) -> Value:
    """SciPy's ``value``, for the user, with the derivatives of ``twin``."""
    if not is_differentiated(twin):
        return value
    own = np.asarray(value, np.result_type(value, 1.0))
    own = own if isinstance(value, np.ndarray) and own.ndim else own[()]
    return wrapped(with_tangent_of(own, np.reshape(twin, own.shape)))


def traced_fields(solver: Function, fields: Mapping[str, Value], twins: Twins) -> Named:
    def traced(name: str, value: Value) -> Value:
        if name in _REPORTS or value is None:
            return value
        if name in twins:
            return moving_like(value, twins[name]())
        if isinstance(value, tuple):
            return tuple(Byproduct(solver, name, part) for part in value)
        return Byproduct(solver, name, value)

    return {name: traced(name, value) for name, value in fields.items()}
