"""The derivative of a root, by the implicit function theorem."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ..core import detach
from ..errors import DifferentiationError
from ..numpy.numpy_wrapper import Array, asarray
from ..operators.forward import deriv
from ..operators.jacobians import jacfwd
from .callbacks import bare, not_converged, order_of

_FAR = 0.1  # a Newton step of this relative size shows that a point is no root, whatever was asked


def traced_root(
    solver: Any, residual: Callable[[Array], Array], root: Any, elementwise: bool = False
) -> Array:
    """``root``, with the derivatives that keep ``residual`` at zero as its traced values change.

    A Newton step from the root does not move it, but gives it its first derivative. Each further
    step with the same Jacobian makes one more order right.
    """
    x = np.asarray(root)[()]
    error = residual(x)
    if error.size != x.size:
        raise DifferentiationError(
            f"{solver.__name__} can only be differentiated with as many equations as unknowns."
        )
    slope = np.asarray(bare((deriv if elementwise else jacfwd)(residual)(x)))

    def newton_step(error: Array) -> Array:
        if elementwise:
            return np.reshape(error / slope, x.shape)
        return np.linalg.solve(slope.reshape(x.size, x.size), np.ravel(error)).reshape(x.shape)

    try:
        with np.errstate(all="ignore"):
            remaining = np.abs(newton_step(asarray(bare(error))))
    except np.linalg.LinAlgError:
        remaining = np.full(x.shape, np.nan)
    if not np.all(np.isfinite(remaining)):
        raise DifferentiationError(
            f"The Jacobian is singular or not finite where {solver.__name__} stopped, so that "
            "point has no derivative. Make the root simple and isolated."
        )
    if np.max(remaining, initial=0) > _FAR * (1 + np.max(np.abs(x), initial=0)):
        raise not_converged(solver, "It stopped far from a root.")
    for done in range(order_of(error)):
        error = residual(x) if done else error
        x = x - newton_step(error - detach(error))
    return x
