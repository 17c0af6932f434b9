"""`Rotation`, `Slerp` and `RigidTransform`, from SciPy 1.17 on.

These classes hand their work to a compiled backend, and have one in Python for other array
libraries. We follow that one, except where its code is singular at an ordinary rotation.
A quaternion is ``(x, y, z, w)``, along the last axis.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation, Slerp

from fwdgrad.checked import holds_box
from fwdgrad.core import detach
from fwdgrad.errors import refusal
from fwdgrad.library.numpy_calls import own_code, replaces
from fwdgrad.mutable.opening import opened, wrapped
from fwdgrad.numpy.arrays import Array, Axis
from fwdgrad.numpy.linear_core import getitem
from fwdgrad.numpy.numpy_wrapper import asarray
from fwdgrad.rewriting.calls import call
from fwdgrad.rule_types import Function, Value
from fwdgrad.singular.decisions import note_comparison

from ..inner_calls import def_quiet, inner_twin, members, newton_steps, private_module, stands_for

_COMPILED, _PYTHON, _RIGID_COMPILED, _RIGID_PYTHON = (
    private_module(f"scipy.spatial.transform._{kind}_{backend}")
    for kind in ("rotation", "rigid_transform")
    for backend in ("cy", "xp")
)
_defined: set[Function] = set()


def _in_both(name: str) -> list[Function]:
    found = members(_COMPILED, name) + members(_PYTHON, name)
    _defined.update(found)
    return found


def _giving_arrays(func: Function) -> Function:
    """The compiled backend returns some results as views of memory."""

    def run(*args: object, **kwargs: object) -> tuple[Array | None, ...]:
        return tuple(x if x is None else np.asarray(x)[()] for x in func(*args, **kwargs))

    return run


def _dot(a: Array, b: Array) -> Array:
    return np.sum(a * b, -1, keepdims=True)


def _unit(a: Array) -> Array:
    return a / np.sqrt(_dot(a, a))


def _product(p: Array, q: Array) -> Array:
    (u, a), (v, b) = ((x[..., :3], x[..., 3:]) for x in (p, q))
    return np.concatenate([a * v + b * u + np.cross(u, v), a * b - _dot(u, v)], -1)


def _signed_as(ans: Array, quat: Array) -> Array:
    """A quaternion and its negative are the same rotation."""
    quat = np.reshape(quat, ans.shape)
    return np.where(_dot(ans, detach(quat)) < 0, -quat, quat)


# ----- Rotation vectors. Near zero, series in the square of the angle avoid the kink of a norm -----

_SMALL = 0.0025  # the square of half an angle, below which the series are exact to rounding
_COSINE = [(-1) ** n / math.factorial(2 * n) for n in range(6)]
_SINE_RATIO = [(-1) ** n / math.factorial(2 * n + 1) for n in range(6)]
_ARCSINE_RATIO = [math.comb(2 * n, n) / 4**n / (2 * n + 1) for n in range(8)]


def _series(terms: Sequence[float], x: Array) -> Value:
    return functools.reduce(lambda total, term: total * x + term, reversed(terms))  # type: ignore[arg-type, return-value]


@stands_for(*_in_both("from_rotvec"))
def _from_rotvec(rotvec: Array, degrees: bool = False) -> Array:
    if rotvec.shape[-1:] != (3,):
        raise ValueError(f"A rotation vector has three entries, but the shape is {rotvec.shape}.")
    half = rotvec * (np.pi / 360 if degrees else 0.5)
    square = _dot(half, half)
    is_small = square < _SMALL
    angle = np.sqrt(np.where(is_small, 1, square))
    ratio = np.where(is_small, _series(_SINE_RATIO, square), np.sin(angle) / angle)
    cosine = np.where(is_small, _series(_COSINE, square), np.cos(angle))
    return np.concatenate([ratio * half, cosine], -1)


@stands_for(*_in_both("as_rotvec"))
def _as_rotvec(quat: Array, degrees: bool = False) -> Array:
    leading = detach(quat)[..., 2:3]  # the first of w, x, y and z that is not zero gives the sign
    for i in (1, 0, 3):
        entry = detach(quat)[..., i : i + 1]
        leading = np.where(entry == 0, leading, entry)
    quat = np.where(leading < 0, -quat, quat)
    vector = quat[..., :3]
    square = _dot(vector, vector)
    is_small = square < _SMALL
    sine = np.sqrt(np.where(is_small, 1, square))
    ratio = np.arctan2(sine, quat[..., 3:]) / sine
    ratio = np.where(is_small, _series(_ARCSINE_RATIO, square), ratio)
    return vector * ratio * (360 / np.pi if degrees else 2)


@inner_twin(*_in_both("pow"))
def _power(ans: Array, quat: Array, n: Array) -> Array:
    """SciPy's shortcuts for 0, 1 and -1 would lose the derivative in ``n``."""
    return _signed_as(ans, _from_rotvec(n * _as_rotvec(quat)))


def _magnitude(self: Rotation) -> Any:
    """As a norm, so that its square is smooth at the identity."""
    if not holds_box(quat := opened(call(self.as_quat))):
        return own_code(Rotation.magnitude)(self)
    return wrapped(np.linalg.norm(_as_rotvec(quat), axis=-1))


@replaces(*(_angles := members(_PYTHON, "_get_angles")))
def _euler_angles(*args: Value) -> Array:
    """In a gimbal lock, two of the four terms vanish. If they move, the angles jump."""
    a, b, c, d = opened(args[4:8])
    for pair in (a, b), (c, d):
        is_locked = np.hypot(*map(detach, pair)) < 1e-7
        for term in pair:
            note_comparison(np.where(is_locked, term, 1), 0.0, "test for a gimbal lock")
    return own_code(_angles[0])(*args)


# ----- Best fits: each is the unit quaternion q that makes some q @ form @ q largest -----


def _best(ans: Array, form: Array, what: str) -> Array:
    """By Newton's steps from the solution.

    The rule of `eigh` will not do, since the other three eigenvalues often coincide.
    """
    q = np.reshape(ans, form.shape[:-1])
    form = form / np.max(np.abs(detach(form)), (-2, -1), keepdims=True)
    for step in newton_steps(form):
        image = (form @ q[..., None])[..., 0]
        value = _dot(q, image)
        stiffness = value[..., None] * np.eye(4) - form + q[..., None] * q[..., None, :]
        if not step and not np.all(np.linalg.det(detach(stiffness)) > 1e-14):
            raise refusal(f"{what} where the best rotation is not unique", "Give it more data")
        q = _unit(q + np.linalg.solve(stiffness, (image - value * q)[..., None])[..., 0])
    return q


def _nearest_rotation(ans: Array, m: Array, what: str) -> Array:
    """The form is that of the inner product of ``m`` with the matrix of q."""
    trace = np.trace(m, axis1=-2, axis2=-1)[..., None, None]
    transposed = np.swapaxes(m, -2, -1)
    axial = (m - transposed)[..., [2, 0, 1], [1, 2, 0]]
    upper = np.concatenate([m + transposed - trace * np.eye(3), axial[..., None]], -1)
    lower = np.concatenate([axial[..., None, :], trace], -1)
    return _best(ans, np.concatenate([upper, lower], -2), what)


@inner_twin(*_in_both("from_matrix"))
def _from_matrix(ans: Array, matrix: Array, assume_valid: bool = False) -> Array:
    if assume_valid:
        own = own_code(members(_PYTHON, "from_matrix")[0])
        return _signed_as(ans, opened(own(wrapped(matrix), assume_valid=True)))
    return _nearest_rotation(ans, matrix, "Rotation.from_matrix")


@inner_twin(*_in_both("mean"))
def _mean(ans: Array, quat: Array, weights: Value = None, axis: Axis = None) -> Array:
    terms = quat[..., None] * quat[..., None, :]
    terms = terms if weights is None else terms * asarray(weights)[..., None, None]
    axes = range(quat.ndim - 1) if axis is None else np.atleast_1d(axis) % (quat.ndim - 1)
    return _best(ans, np.sum(terms, tuple(map(int, axes))), "Rotation.mean")


@inner_twin(*_in_both("align_vectors"), through=_giving_arrays)
def _align_vectors(
    ans: tuple[Array, ...], a: Array, b: Array, weights: Value, return_sensitivity: bool
) -> tuple[Array, Value]:
    a, b = np.atleast_2d(a), np.atleast_2d(b)
    weights = np.ones((len(a), 1)) if weights is None else weights[:, None]
    if return_sensitivity or np.any(np.isinf(weights)):
        what = "Rotation.align_vectors with return_sensitivity=True or an infinite weight"
        raise refusal(what, "Leave that out")
    if len(a) == 1:  # the shortest turn
        u, v = _unit(b), _unit(a)
        q = _signed_as(ans[0], _unit(np.concatenate([np.cross(u, v), 1 + _dot(u, v)], -1)))
    else:
        q = _nearest_rotation(ans[0], (weights * a).T @ b, "Rotation.align_vectors")
    twist = 2 * np.cross(q[..., :3], b)
    misfit = a - b - q[..., 3:] * twist - np.cross(q[..., :3], twist)
    return q, np.linalg.norm(np.sqrt(weights) * misfit)


@inner_twin(*_in_both("reduce"), through=_giving_arrays)
def _reduce(ans: tuple[Array, ...], quat: Array, left: Value = None, right: Value = None) -> Array:
    if left is not None:
        quat = _product(getitem(np.atleast_2d(left), ans[1]), quat)
    if right is not None:
        quat = _product(quat, getitem(np.atleast_2d(right), ans[2]))
    return _signed_as(ans[0], quat)


# ----- The rest is followed -----


def _follow_python_backend(compiled: object, python: object) -> None:
    for name, func in vars(compiled).items():
        is_own = getattr(func, "__module__", None) == getattr(compiled, "__name__", "")
        if is_own and func not in _defined and hasattr(python, name):
            replaces(func)(functools.partial(call, getattr(python, name)))


if _COMPILED and _PYTHON:
    _follow_python_backend(_COMPILED, _PYTHON)
    replaces(Rotation.magnitude)(_magnitude)
    def_quiet(Slerp.__call__, *members(_PYTHON, "_quat_canonical"))
if _RIGID_COMPILED and _RIGID_PYTHON:
    _follow_python_backend(_RIGID_COMPILED, _RIGID_PYTHON)
    for _map in ("exp", "log"):  # near zero they take only even powers of a norm
        def_quiet(*members(_RIGID_PYTHON, f"_compute_se3_{_map}_translation_transform"))
