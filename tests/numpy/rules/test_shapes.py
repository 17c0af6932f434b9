import numpy as np
from checker import case, check, check_mistake, complex_, each, exactly, python, real

import fwdgrad.numpy as fnp

FORTRAN = exactly(np.asfortranarray(np.arange(6.0).reshape(2, 3)))

CASES = [
    *[
        case(lambda x, ask=ask: x * np.sum(ask(x)), complex_(2, 3))
        for ask in (np.shape, np.ndim, np.size, np.iscomplexobj, np.isrealobj)
    ],
    case(lambda x: x * np.ones(2, np.result_type(x, np.float32)), python(real())),
    case(fnp.array, [[real(), 1], complex_(2)]),
    case(fnp.array, real(2), np.float32, ndmin=3),
    case(lambda x: fnp.array(x, order="F").ravel("K"), real(2, 3)),
    case(np.copy, complex_(2)),
    case(lambda x: np.copy(x, "C").ravel("K"), FORTRAN),
    case(np.astype, real(2), complex),
    case(np.astype, real(2), int),
    case(lambda x: x.astype(float), complex_(2)),
    case(np.reshape, real(2, 3), -1),
    case(np.reshape, python(real()), (1, 1)),
    *[case(np.reshape, FORTRAN, (3, -1), order=order) for order in "CFA"],
    *[case(np.ravel, FORTRAN, order) for order in "CFAK"],
    case(lambda x: np.ravel(x.transpose(1, 2, 0)[::-1], "K"), real(2, 3, 2)),
    case(lambda x: np.ravel(np.broadcast_to(x.T, (2, 3, 2)), "K"), real(2, 3)),
    case(np.transpose, real(2, 3, 1)),
    case(np.transpose, complex_(2, 3, 4), (1, -1, 0)),
    case(np.swapaxes, real(2, 3, 4), -1, 0),
    case(np.matrix_transpose, real(2, 3, 4)),
    case(np.linalg.matrix_transpose, complex_(2, 3)),
    case(np.moveaxis, real(2, 3, 4), [0, 1], [-1, 0]),
    case(np.rollaxis, real(2, 3, 4), 2, 1),
    case(np.expand_dims, real(2), (0, -1)),
    case(np.squeeze, real(1, 2, 1)),
    case(np.squeeze, real(1, 2, 1), -1),
    case(np.broadcast_to, real(2, 1), (2, 2, 3)),
    case(np.broadcast_to, python(real()), 2),
    case(np.flip, real(2, 3)),
    case(np.flip, real(2, 3, 2), (0, -1)),
    case(np.flip, real()),
    case(np.roll, real(2, 3), 8),
    case(np.roll, complex_(2, 3), (1, -1, 3), (0, 1, 1)),
    case(np.roll, real(0), 1, 0),
    case(np.concatenate, [real(2), np.ones(3), complex_(1)]),
    case(np.concatenate, (real(2, 1), real(2, 2)), -1, dtype=np.float32),
    case(np.concatenate, [real(2, 2), python(real())], axis=None),
    case(np.concatenate, [real(2), 1, 2.0], None),
    case(np.stack, [real(), python(real()), 1]),
    case(np.stack, [real(2, 3), np.ones((2, 3))], -1, dtype=complex),
    case(np.take_along_axis, real(2, 3), np.array([[0, 0], [2, -2]]), 1),
    case(np.take_along_axis, real(2, 3), np.array([5, 0]), None),
]
MISTAKES = [
    case(np.reshape, real(3), (2, -1)),
    case(np.broadcast_to, real(), (-1,)),
    case(np.reshape, real(3), 3, order="K"),
    case(np.transpose, real(2, 2), (0, 0)),
    case(np.swapaxes, real(2), 0, 1),
    case(np.matrix_transpose, real(2)),
    case(np.squeeze, real(2), 0),
    case(np.broadcast_to, real(2), 3),
    case(np.roll, real(2), [[1]], 0),
    case(np.concatenate, [real(), real()]),
    case(np.stack, [real(2), real(3)]),
    case(np.take_along_axis, real(2), np.array([0.0]), 0),
]


@each(CASES)
def test_rule(case):
    check(case)


@each(MISTAKES)
def test_a_mistake_raises_what_numpy_raises(case):
    check_mistake(case)
