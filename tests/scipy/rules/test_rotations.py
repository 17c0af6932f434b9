"""`scipy.spatial.transform`. A false warning at the identity would fail these tests."""

import numpy as np
import pytest
from checker import case, check_first_order, check_transposed, each, exactly, positive, real
from checker.checks import check_compiled, check_second_order
from numpy.testing import assert_allclose
from scipy.spatial import transform
from scipy.spatial.transform import Rotation, Slerp

from fwdgrad import DifferentiationError, SingularPointWarning, grad, hessian

IS_FOLLOWED = hasattr(transform, "_rotation_xp")
pytestmark = pytest.mark.skipif(not IS_FOLLOWED, reason="Rotation is a compiled class")

ZERO, AXES = exactly(np.zeros(3)), np.eye(3)
turn = Rotation.from_rotvec


def forms(r):
    return r.as_quat(True), r.as_matrix(), r.as_rotvec(degrees=True), r.as_mrp(), r.as_euler("ZYX")


def halfway(vectors, time):
    return Slerp([0, 1, 3], turn(vectors))(time).as_rotvec()


def aligned(a, b, weights=None):
    r, misfit = Rotation.align_vectors(a, b, weights)
    return r.as_quat(), misfit


def replaced(a, b):
    both = Rotation.concatenate([turn(a), Rotation.identity()])
    both[1] = turn(b).inv()
    return both.as_quat()


def rigid(twist, point):
    move = transform.RigidTransform.from_exp_coords(twist)
    other = transform.RigidTransform.from_components(point, turn(point))
    return (move * other).inv().apply(point), move.as_exp_coords(), move.as_dual_quat()


AT_THE_IDENTITY = [
    case(lambda v: forms(turn(v)), ZERO),
    case(lambda m: Rotation.from_matrix(m).as_rotvec(), exactly(AXES)),
    case(lambda v: turn(v).mean().as_matrix(), exactly(np.zeros((2, 3)))),
    case(lambda a: aligned(a, AXES)[0], exactly(AXES)),
    case(halfway, exactly(np.zeros((3, 3))), exactly(0.4)),
    case(rigid, exactly(np.zeros(6)), np.ones(3)),
]
ELSEWHERE = [
    case(lambda v: forms(turn(v)), real(2, 3, low=-0.05, high=0.05)),
    case(lambda v: forms(turn(v)), real(2, 1, 3)),
    case(lambda q: Rotation.from_quat(q, scalar_first=True).as_davenport(AXES, "e"), real(4)),
    case(lambda a, x: Rotation.from_euler("xyz", a).apply(x, inverse=True), real(3), real(2, 3)),
    case(lambda a: Rotation.from_euler("z", a, degrees=True).apply([1, 2, 3]), real()),
    case(lambda x: turn([0.1, 0.2, 0.3]).apply(x), real(3)),
    case(lambda a: Rotation.from_davenport(AXES, "i", a).as_quat(), real(3)),
    case(lambda a, b: (Rotation.from_mrp(a) * turn(b)).magnitude(), real(3), real(2, 3)),
    case(lambda m: Rotation.from_matrix(AXES + m / 9).as_quat(), real(2, 3, 3)),
    case(lambda v: Rotation.from_matrix(turn(v).as_matrix(), assume_valid=True).as_quat(), real(3)),
    case(lambda v, n: (turn(v) ** n).as_matrix(), real(3), exactly(1.0)),
    case(lambda v, w: turn(v).mean(w).as_matrix(), real(3, 3), positive(3)),
    case(lambda v: turn(v).reduce(Rotation.create_group("T")).as_quat(), real(2, 3)),
    case(aligned, real(4, 3), real(4, 3), positive(4)),
    case(aligned, real(3), real(3)),
    case(halfway, real(3, 3), positive(2)),
    case(replaced, real(3), real(3)),
    case(rigid, real(6), real(3)),
]
CASES = AT_THE_IDENTITY + ELSEWHERE if IS_FOLLOWED else []


@each(CASES)
def test_slopes(case):
    check_first_order(case)
    check_transposed(case)


@each(AT_THE_IDENTITY)
def test_curvature_at_the_identity(case):
    check_second_order(case)


def test_compiled():
    check_compiled(case(lambda v, x: turn(v).apply(x), real(3), real(3)))


def test_the_squared_angle_is_smooth_at_the_identity():
    assert_allclose(hessian(lambda v: turn(v).magnitude() ** 2)(np.zeros(3)), 2 * AXES)


def test_slerp_has_a_slope_at_its_first_time():
    assert_allclose(grad(lambda t: halfway(np.outer([0, 0.5, 1], AXES[0]), t)[0])(0.0), 0.5)


def test_leaving_a_gimbal_lock_warns():
    with pytest.warns(SingularPointWarning, match="gimbal"):
        grad(lambda v: turn(v).as_euler("zxz", suppress_warnings=True).sum())(np.zeros(3))


def test_a_mean_of_opposite_rotations_is_refused():
    with pytest.raises(DifferentiationError, match="not unique"):
        grad(lambda q: Rotation.from_quat(q).mean().as_quat()[0])(np.eye(4))
