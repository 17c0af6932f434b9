import numpy as np
from checker import case, check, check_mistake, complex_, each, python, real

CASES = [
    case(np.atleast_1d, python(real())),
    case(np.atleast_2d, real(3), 1.0, complex_(2, 2)),
    case(np.atleast_3d, real(), real(2), real(2, 3), real(1, 2, 1, 2)),
    case(np.broadcast_arrays, real(2, 1), complex_(3), 2),
    case(np.meshgrid, real(2), real(3)),
    case(np.meshgrid, real(2), [1, 2, 3], complex_(2, 2), indexing="ij"),
    case(np.meshgrid, real(2), real(3), real(), sparse=True),
    case(np.meshgrid, real(2), real(3), copy=False),
    case(np.meshgrid, real(2)),
    case(np.hstack, [real(2), 1.0, python(real()), [3, 2]]),
    case(np.hstack, (real(2, 1), complex_(2, 3))),
    case(np.hstack, real(2, 3)),
    case(np.hstack, [real(2), real(1)], dtype=complex, casting="safe"),
    case(np.vstack, [real(3), np.ones((2, 3), int), complex_(1, 3)]),
    case(np.vstack, [real(), real()], dtype=np.float32),
    case(np.dstack, [real(3), real(1, 3), real(1, 3, 2)]),
    case(np.column_stack, [real(2), real(2, 3), [1, 2]]),
    case(np.column_stack, [real(), complex_()]),
    case(np.append, real(2, 2), python(real())),
    case(np.append, [[1, 2]], complex_(2, 2), axis=0),
    case(np.block, [[real(2, 2), np.eye(2)], [real(3), complex_()]]),
    case(np.block, [real(2, 1, 2), real(2, 1, 1)]),
    case(np.block, [[[real()]], [[1]]]),
    case(np.block, real(2)),
    case(np.split, real(6), 3),
    case(np.split, complex_(2, 5), [3, 1, -1, 9], axis=-1),
    case(np.split, real(3), []),
    case(np.array_split, real(2, 5), 3, 1),
    case(np.array_split, real(2), 4),
    case(np.hsplit, real(4), 2),
    case(np.hsplit, real(2, 4), np.array([1])),
    case(np.vsplit, real(4, 2), 2),
    case(np.dsplit, real(1, 2, 3), (1, 2)),
]
MISTAKES = [
    case(np.broadcast_arrays, real(2), real(3)),
    case(np.meshgrid, real(2), indexing="ji"),
    case(np.hstack, [real(2), real(2, 2)]),
    case(np.vstack, [real(2), real(3)]),
    case(np.vstack, [real(2)], dtype=int),
    case(np.append, real(2, 2), real(2), axis=0),
    case(np.block, [[real(2)], real(2)]),
    case(np.block, [real(2), []]),
    case(np.block, [real(2), (1, 2)]),
    case(np.split, real(5), 2),
    case(np.array_split, real(5), 0),
    case(np.vsplit, real(4), 2),
]
if hasattr(np, "unstack"):
    CASES += [case(np.unstack, real(3)), case(np.unstack, complex_(2, 3), axis=-1)]
    MISTAKES += [case(np.unstack, real())]


@each(CASES)
def test_rule(case):
    check(case)


@each(MISTAKES)
def test_a_mistake_raises_what_numpy_raises(case):
    check_mistake(case)
