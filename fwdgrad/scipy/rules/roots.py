"""The derivative of a root, by the implicit function theorem."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from fwdgrad.core import detach
from fwdgrad.errors import DifferentiationError
from fwdgrad.numpy.arrays import Array
from fwdgrad.numpy.numpy_wrapper import asarray
from fwdgrad.operators.forward import make_jvp
from fwdgrad.operators.jacobians import jacfwd
from fwdgrad.rule_types import Function
from fwdgrad.singular.findings import quiet

from .callbacks import bare, differ, not_converged, not_repeatable, order_of

_FAR = 0.1  # a Newton step of this relative size shows that a point is no root, whatever was asked
_NEAR = 1e-3  # below this, a step that fails to help may be a nested solver's error


def traced_root(
    solver: Function,
    residual: Callable[[Array], Array],
    root: Array | float,
    elementwise: bool = False,
) -> Array:
    """``root``, with the derivatives that keep ``residual`` at zero as its traced values change.

    A Newton step from the root does not move it, but gives it its first derivative. Each further
    step with the same Jacobian makes one more order right.
    """
    x = np.asarray(root)[()]
    with quiet(solver.__name__ == "solve_ivp"):  # whose events lie on thresholds
        error = residual(x)
    if error.size != x.size:
        raise DifferentiationError(
            f"{solver.__name__} can only be differentiated with as many equations as unknowns."
        )

    def along(direction: Array, at: Array = x) -> Array:
        return np.asarray(bare(make_jvp(residual)(at)(direction)[1]))

    # Only the function as the solver left it matters, so two calls from now on have to agree.
    (value, rise), (value_again, rise_again) = (
        [np.asarray(bare(y)) * 1.0 for y in make_jvp(residual)(x)(np.ones_like(x))]
        for _ in range(2)
    )
    if elementwise:
        slope = rise
        if x.size > 1 or x.dtype.kind == "c":  # the entries, or a number's parts, may be coupled
            probe = np.exp(1j * np.arange(1, x.size + 1)).reshape(x.shape)
            probe = (probe if x.dtype.kind == "c" else probe.real).astype(x.dtype)
            elementwise = np.allclose(along(probe), slope * probe, rtol=1e-5, atol=0)
    if not elementwise and x.dtype.kind == "c":

        def split(z: Array) -> Array:
            return np.stack([np.real(z), np.imag(z)])

        parts = traced_root(solver, lambda u: split(residual(u[0] + 1j * u[1])), split(x))
        return parts[0] + 1j * parts[1]
    if not elementwise:
        slope = np.asarray(bare(jacfwd(residual)(x)))

    def newton_step(error: Array) -> Array:
        if elementwise:
            return np.reshape(error / slope, x.shape)
        return np.linalg.solve(slope.reshape(x.size, x.size), np.ravel(error)).reshape(x.shape)

    try:
        with np.errstate(all="ignore"):
            remaining = newton_step(asarray(bare(error)))
    except np.linalg.LinAlgError:
        remaining = np.full(x.shape, np.nan)
    distance, size = _largest(remaining), _largest(x)
    if not np.isfinite(distance):
        raise _singular(solver)
    steepest = _largest(slope)
    if differ(value, value_again, steepest * (1 + size)) or differ(rise, rise_again, steepest):
        raise not_repeatable(solver)
    if distance > _FAR * (1 + size) or (
        distance > _NEAR * (1 + size)
        and _largest(newton_step(bare(residual(x - remaining)))) > distance / 2
    ):
        raise not_converged(solver, "It stopped far from a root, or at a jump.")
    if distance > 1e-12 * size:
        # Close to a multiple root, the slope falls by 5% or more in a tenth of a Newton step.
        direction = (remaining / distance).astype(x.dtype)
        change = along(direction, (x - remaining / 10).astype(x.dtype)) - along(direction)
        if _largest(newton_step(change)) > 0.04:
            raise _singular(solver)
    for done in range(order_of(error)):
        error = residual(x) if done else error
        x = x - newton_step(error - detach(error))
    return x


def _largest(x: Array) -> float:
    return np.max(np.abs(x), initial=0)


def _singular(solver: Function) -> DifferentiationError:
    return DifferentiationError(
        f"The Jacobian is singular or not finite where {solver.__name__} stopped, so that point "
        "has no derivative. Make the root simple and isolated, or tighten the tolerances."
    )
