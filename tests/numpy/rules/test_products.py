import tracemalloc

import numpy as np
import pytest
from checker import case, check, check_mistake, complex_, each, python, real
from numpy.testing import assert_allclose

from fwdgrad import jvp

CASES = [
    case(np.dot, real(3), real(3)),
    case(np.dot, real(2, 3), complex_(3)),
    case(np.dot, complex_(2, 3), complex_(3, 4)),
    case(np.dot, real(2, 3, 4), real(4)),
    case(np.dot, real(4), real(2, 4, 3)),
    case(np.dot, real(2, 3, 4), real(2, 4, 5)),
    case(np.dot, python(real()), real(3)),
    case(np.dot, real(3), 2),
    case(np.dot, real(2), [[1, 2], [3, 4]]),
    case(np.dot, real(2, 0), real(0, 3)),
    case(lambda a, b: a.T.dot(b), real(3, 2), np.arange(3)),
    case(np.vdot, complex_(2, 3), complex_(3, 2)),
    case(np.vdot, python(real()), real()),
    case(np.inner, complex_(3), complex_(3)),
    case(np.inner, real(2, 3), real(4, 2, 3)),
    case(np.inner, real(), real(2, 3)),
    case(np.outer, real(2, 2), complex_(3)),
    case(np.outer, python(real()), real(3)),
    case(np.tensordot, real(2, 3, 4), complex_(3, 4, 2)),
    case(np.tensordot, real(2, 3), real(2, 3)),
    case(np.tensordot, real(2), real(3, 2), 0),
    case(np.tensordot, real(2, 3, 4), real(4, 5, 2), ([-1, 0], [0, 2])),
    case(np.tensordot, real(2, 3), real(2, 4), axes=(0, 0)),
    case(np.kron, real(2, 3), complex_(3, 2)),
    case(np.kron, real(2), real(2, 1, 3)),
    case(np.kron, python(real()), real(2)),
    case(np.cross, complex_(3), real(3)),
    case(np.cross, real(3, 2), real(4, 1, 3), axisa=0, axisc=1),
    case(np.cross, real(3, 2), real(3, 2), axis=0),
    case(np.diagonal, real(3, 4), 1),
    case(np.diagonal, complex_(4, 2, 3), -2, -1, 0),
    case(np.diagonal, real(2, 2), offset=5),
    case(np.trace, real(3, 3)),
    case(np.trace, complex_(2, 3, 4), 1, 1, 2),
    case(np.trace, real(3, 3), dtype=complex),
    case(np.vecdot, complex_(2, 1, 3), complex_(4, 3)),
    case(np.vecdot, complex_(2, 3), real(3)),
    case(np.linalg.vecdot, complex_(3, 2), complex_(3), axis=0),
    case(np.linalg.matmul, real(2, 2, 3), real(3)),
    case(np.linalg.outer, real(2), real(3)),
    case(np.linalg.cross, real(3, 2), real(3, 1), axis=0),
    case(np.linalg.tensordot, real(2, 3), real(3, 2), axes=1),
    case(np.linalg.diagonal, real(2, 3, 4), offset=1),
    case(np.linalg.trace, real(2, 3, 4), offset=-1),
    case(np.einsum, "ij,jk->ik", real(2, 3), complex_(3, 4)),
    case(np.einsum, "ba, aC", real(2, 3), real(3, 4)),
    case(np.einsum, "i,i", real(3), real(3)),
    case(np.einsum, "ii", real(3, 3)),
    case(np.einsum, "ijii->ji", real(2, 3, 2, 2)),
    case(np.einsum, "...ij,j...->i...", real(5, 1, 2, 3), real(3, 4)),
    case(np.einsum, "ij,ij->i", real(2, 1), real(1, 3)),
    case(np.einsum, "ij,jk", real(2, 0), real(0, 3)),
    case(np.einsum, ",i", python(real()), real(3)),
    case(np.einsum, "ij,k->k", np.ones((2, 3), bool), real(2)),
    case(np.einsum, "i,j->ij", real(2), real(3), dtype=complex, order="F"),
    case(np.einsum, "ij,jk,kl,l", real(2, 3), real(3, 4), real(4, 2), real(2), optimize=True),
    case(np.einsum, "i,i,i", real(2), real(2), real(2), optimize=["einsum_path", (0, 1, 2)]),
    case(np.einsum, real(2, 3), [27, 1], real(3, 4), [1, 2]),
    case(np.einsum, real(2, 3), [..., 1], real(3, 4), [1, 2], [2, ...]),
]
if hasattr(np, "matvec"):
    CASES += [
        case(np.matvec, complex_(2, 3, 4), complex_(4)),
        case(np.vecmat, complex_(2, 3), complex_(3, 4)),
    ]

MISTAKES = [
    case(np.dot, real(2), real(3)),
    case(np.dot, real(2, 2, 3), real(2, 3)),
    case(np.vdot, real(2), real(1)),
    case(np.inner, real(2, 3), real(3, 2)),
    case(np.tensordot, real(2, 3), real(3, 2)),
    case(np.tensordot, real(2), real(2), 2),
    case(np.cross, real(4), real(3)),
    case(np.cross, real(), real(3)),
    case(np.diagonal, real(3)),
    case(np.trace, real(2, 2), 0, 1, 1),
    case(np.vecdot, real(), real(1)),
    case(np.vecdot, real(2, 1), real(2, 3)),
    case(np.linalg.outer, real(2, 2), real(2)),
    case(np.linalg.cross, real(2), real(2)),
    case(np.einsum, "ij,jk", real(2, 3), real(2, 3)),
    case(np.einsum, "ii", real(3, 1)),
    case(np.einsum, "i->j", real(3)),
    case(np.einsum, "i,i", real(3)),
    case(np.einsum, "i,i", real(3), real(3), dtype=np.float32),
    case(np.einsum, real(3), [52]),
]


@each(CASES)
def test_rule(case):
    check(case)


@each(MISTAKES)
def test_a_mistake_raises_what_numpy_raises(case):
    check_mistake(case)


@pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) >= "2.5.0", reason="NumPy may refuse it")
@each([case(np.cross, real(4, m), real(n)) for m, n in [(2, 2), (2, 3), (3, 2)]])
def test_cross_of_vectors_in_the_plane(case):
    check(case)


def test_random_einsums_match_numpy():
    rng = np.random.default_rng(0)
    for _ in range(300):
        sizes = dict(zip("abcdE", rng.choice(5, 5, p=[0.04, 0.16, 0.3, 0.3, 0.2])))
        terms = [
            "".join(rng.choice(list(sizes), n)) for n in rng.integers(0, 4, rng.integers(1, 5))
        ]
        own_sizes = [{k: 1 if rng.random() < 0.15 else n for k, n in sizes.items()} for _ in terms]
        shapes = [[own[label] for label in term] for term, own in zip(terms, own_sizes)]
        xs, vs = ([rng.normal(size=shape) for shape in shapes] for _ in range(2))
        kept = [label for label in sorted(set("".join(terms))) if rng.random() < 0.5]
        spec = ",".join(terms) + rng.choice(["", "->" + "".join(rng.permutation(kept))])
        value, tangent = jvp(lambda *xs, spec=spec: np.einsum(spec, *xs), xs, vs)
        slope = sum(np.einsum(spec, *xs[:i], v, *xs[i + 1 :]) for i, v in enumerate(vs))
        assert_allclose(value, np.einsum(spec, *xs), atol=1e-11, err_msg=spec, strict=True)
        assert_allclose(tangent, slope, atol=1e-11, err_msg=spec, strict=True)


def test_einsum_avoids_a_large_intermediate():
    a, v = np.ones((2000, 2)), np.ones(2000)
    tracemalloc.start()
    try:
        _, tangent = jvp(lambda a: np.einsum("ij,kj,k->i", a, a, v), (a,), (a,))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert_allclose(tangent, 8000)
    assert peak < 2000 * 2000  # an eighth of a @ a.T
