"""Sparse matrices: constant ones, those assembled from traced entries, and solves."""

import itertools

import numpy as np
import pytest
import scipy.sparse as sp
from checker import case, check, check_compiled, complex_, each, exactly, positive, real
from numpy.testing import assert_allclose
from scipy.sparse import csr_array
from scipy.sparse.linalg import MatrixRankWarning, factorized, splu, spsolve

from fwdgrad import DifferentiationError, grad, jacfwd, jacrev, jit, jvp, linearize, stop_gradient

DENSE = np.array([[2.0, 0.0, -1.0], [0.0, 0.0, 0.0], [0.5, 3.0, 0.0], [0.0, 1.0, 4.0]])
A = csr_array(DENSE)
SQUARE = sp.csc_array(DENSE[[0, 2, 3]])
ROWS, COLUMNS = [0, 1, 2, 0, 2, 0], [0, 1, 2, 2, 1, 0]
FREE = np.array([0, 2])
X = np.array([0.5, -1.0, 2.0])
MODES = pytest.mark.parametrize("jacobian", [jacfwd, jacrev])


def assembled(data):
    return sp.coo_array((data, (ROWS, COLUMNS)), shape=(3, 3))


def bar(stiffness):
    """Finite elements, with one end held."""
    rows, columns, entries = [], [], []
    for e, k in enumerate(stiffness):
        rows += [e, e, e + 1, e + 1]
        columns += [e, e + 1, e, e + 1]
        entries += [k, -k, -k, k]
    K, free = sp.csr_matrix((entries, (rows, columns))), np.arange(1, len(stiffness) + 1)
    return spsolve(K[free][:, free], np.ones(len(free), stiffness.dtype))


def with_a_row_replaced(data):
    K = assembled(data).tolil()
    K[0, :] = 0
    K[0, 0] = 1
    K[1, 2] += data[0]
    return K


CASES = [
    case(lambda x, y: (A @ x, y @ A), real(3), real(2, 4)),
    case(lambda x: (A * (1 + 2j)).tocsc() @ x, real(3, 2)),
    case(lambda d, x: assembled(d) @ x, exactly([1.0, 0, 2, 0, 3, -1]), complex_(3)),
    case(lambda d, b: spsolve(assembled(d).tocsc(), b), positive(6), real(3, 2)),
    case(bar, positive(3)),
    *[
        one.without(check_compiled)  # the same steps as above
        for one in [
            case(lambda b: spsolve(SQUARE, b), complex_(3, 1)),
            case(lambda b: factorized(SQUARE)(b), real(3)),
            case(lambda s, b: splu(s * SQUARE).solve(b, "H"), complex_(), real(3)),
        ]
    ],
]


@each(CASES)
def test_rule(case):
    check(case)


def assert_derivative(f, x):
    """Against SciPy's own values and their differences."""

    def as_dense(x):
        y = f(x)
        classes.append(y.__class__ if sp.issparse(y) else None)
        return y.toarray() if sp.issparse(y) else y

    classes = []
    steps = 1e-6 * np.eye(x.size).reshape(-1, *x.shape)
    slopes = np.stack([(as_dense(x + h) - as_dense(x - h)) / 2e-6 for h in steps], -1)
    assert_allclose(jvp(as_dense, (x,), (x,))[0], as_dense(x), atol=1e-12, strict=True)
    for jacobian in (jacfwd, jacrev):
        assert_allclose(jacobian(as_dense)(x).reshape(slopes.shape), slopes, atol=1e-6)
    assert len(set(classes)) == 1


@pytest.mark.parametrize("family", ["array", "matrix"])
@pytest.mark.parametrize("format", ["csr", "csc", "coo", "dia", "lil", "dok", "bsr"])
def test_constant_matrices(format, family):
    M = getattr(sp, f"{format}_{family}")(DENSE)
    for f in [
        lambda x: M @ x,
        lambda x: M.dot(x),
        lambda x: M * x,
        lambda x: M @ np.outer(x, x[:2]),
        lambda x: x @ M.T,
        lambda x: x * (M.T if family == "matrix" else M),
        lambda x: x[0] * M - M * x[1],
        lambda x: M + M / x[2],
    ]:
        assert_derivative(f, X)


OPERATIONS = [
    lambda K: K.tocsc().T.tocoo(),
    lambda K: SQUARE - 2 * K + K.T / 3 - (-K),
    lambda K: sum([K, K]),
    lambda K: SQUARE @ K @ K @ A.T,
    lambda K: DENSE @ K + K.dot(X) + X @ K,
    lambda K: K.diagonal() * K.sum() + K.diagonal(-1)[1],
    lambda K: csr_array(K).sum(0) * csr_array(K).sum(axis=-1),
    lambda K: K.tocsr()[FREE][:, FREE],
    lambda K: K.tocsc()[np.ix_(FREE, FREE)],
    lambda K: K.tocsr()[1:, ::-1],
    lambda K: K.tocsr()[X > 0][:, [2, 2, 0]],
    lambda K: K.tocsr()[0, 0] + K.tocsr()[1, 0],
    lambda K: K.multiply(X),
    lambda K: sp.bmat([[K, None], [A, A @ K]], format="csr"),
    lambda K: sp.triu(K),
    lambda K: K.multiply(K.T) + SQUARE.multiply(K) + K.power(3) + K**2,
    lambda K: (1j * K).conj().imag.reshape(1, 9),
    lambda K: np.sum(K.mean()),
    lambda K: sp.kronsum(K, K) * sp.linalg.norm(K),
]


@pytest.mark.parametrize("kind", ["coo_array", "csr_matrix", "csc_array"])
@pytest.mark.parametrize("operation", OPERATIONS)
def test_operations_keep_entries_that_are_zero(kind, operation):
    data = np.array([1.0, 0.0, 2.0, 0.0, 3.0, -1.0])
    assert_derivative(lambda d: operation(getattr(sp, kind)((d, (ROWS, COLUMNS)))), data)


@pytest.mark.parametrize(
    "make",
    [
        lambda d: csr_array((d, [2, 0, 0, 1, 2, 1], [0, 3, 3, 6])),
        lambda d: sp.csc_matrix((d, [2, 0, 0, 1, 2, 1], [0, 3, 3, 6]), shape=(4, 3)).tocsr(),
        lambda d: sp.coo_array(d.reshape(2, 3)),
        lambda d: csr_array([[d[0], 0], [1, d[1]]]),
        lambda d: sp.diags(d),
        lambda d: sp.diags([d[1:], d, np.ones(5)], [-1, 0, 1], format="csc"),
        lambda d: sp.diags_array([d[0], -2, d[1]], offsets=[-1, 0, 1], shape=(4, 4)),
        lambda d: sp.spdiags(d.reshape(2, 3), [0, 1], 3, 3),
        lambda d: sp.dia_array((d.reshape(2, 3), [0, -1]), shape=(3, 3)),
        lambda d: (K := assembled(d).tocsr()).data * K.indices + K.indptr[1],
        lambda d: A + np.outer(d[:4], d[3:]),
        with_a_row_replaced,
    ],
)
def test_ways_to_assemble(make):
    assert_derivative(make, np.array([1.0, 0.0, 2.0, 0.0, 3.0, -2.0]))


def test_a_sparse_vector():
    v = sp.coo_array(np.array([1.0, 0.0, 2.0]))
    assert_derivative(lambda x: v @ np.outer(x, x[:2]) + x @ v, X)


@pytest.mark.parametrize("kind", ["csr_array", "csc_array"])
def test_entries_are_shared_where_scipy_shares_them(kind):
    def f(x):
        data = x * 1
        K = getattr(sp, kind)((data, [0, 1, 2], [0, 1, 2, 3]))
        others = [K.T, K.tocoo(), K.tocsr(), K.copy(), csr_array(K)]
        data[0] = x[1] ** 2
        K *= x[2]
        return np.stack([M @ x for M in others])

    assert_derivative(f, X)


def test_stop_gradient_reaches_the_entries():
    assert_allclose(jacfwd(lambda x: stop_gradient(sp.diags(x)) @ x)(X), np.diag(X))


def test_a_sparse_result_has_a_tangent_but_no_jacobian():
    assert_allclose(jvp(lambda x: sp.diags(x**2), (X,), (X,))[1].toarray(), np.diag(2 * X**2))
    with pytest.raises(DifferentiationError, match="toarray"):
        jacfwd(lambda x: sp.diags(x))(X).toarray()


def test_recorders_copy_the_matrix():
    def f(x):
        M = SQUARE.copy()
        y = M @ x + spsolve(M, x)
        M.data *= 10
        M.indices[:] = 0
        return y

    expected = SQUARE.toarray() + np.linalg.inv(SQUARE.toarray())
    assert_allclose(jacrev(f)(X), expected)
    assert_allclose(linearize(f)(X)[1](X), expected @ X)
    compiled = jit(f)
    for x in (X, X + 1):
        assert_allclose(compiled(x), expected @ x)


@MODES
def test_a_solve_factorises_once(jacobian, monkeypatch):
    calls, original = [], sp.csc_array
    monkeypatch.setattr("scipy.sparse.csc_array", lambda *a: calls.append(1) or original(*a))
    k = np.array([1.0, 2.0, 4.0])
    assert_allclose(jacobian(bar)(k), np.tri(3) * -np.array([3, 2, 1]) / k**2, atol=1e-12)
    assert len(calls) == 1


def test_a_singular_matrix_gives_nan():
    with pytest.warns(MatrixRankWarning):
        assert np.isnan(jvp(bar, (np.array([1.0, 0.0]),), (np.ones(2),))).all()


@pytest.mark.parametrize(
    "f",
    [
        lambda x: (A + x[0]).sum(),
        lambda x: sp.linalg.cg(sp.linalg.aslinearoperator(sp.diags(x)), X)[0],
        lambda x: sp.linalg.lsqr(sp.diags(x), X)[0],
        lambda x: sp.diags(x).tocsr().max(),
        lambda x: np.asarray(sp.diags(x)),
        lambda x: splu(sp.diags(x).tocsc()).U.sum(),
    ],
)
def test_the_rest_is_refused(f):
    with pytest.raises(DifferentiationError):
        jvp(f, (X,), (X,))


@pytest.mark.parametrize(
    "f",
    [
        lambda x: A @ [x[0], x[1], x[2]],
        lambda x: A.multiply(x).sum(),
        lambda x: A.copy().__imul__(x[0]).sum(),
        lambda x: sp.linalg.aslinearoperator(A) @ x,
        lambda x: sp.kron(sp.diags(x), A).sum(),
    ],
)
def test_scipys_own_python_is_followed(f):
    expected = (f(X * (1 + 1e-6)) - f(X * (1 - 1e-6))) / 2e-6
    np.testing.assert_allclose(jvp(f, (X,), (X,))[1], expected, rtol=1e-6)


@pytest.mark.parametrize("format", ["csr", "csc", "bsr", "dia", "lil", "dok"])
def test_a_conversion_shares_its_entries_only_where_scipys_does(format):
    def f(x):
        matrix = sp.diags_array(x).asformat(format)
        converted = [matrix.tocoo(), matrix.asformat("coo")]
        matrix *= 2
        return np.array([y.sum() for y in converted])

    assert_allclose(jvp(f, (X,), (X,)), [f(X.copy())] * 2)


@MODES
def test_a_product_of_diagonal_matrices(jacobian):
    def f(x):
        return (sp.diags(x) @ sp.eye(3, k=1) * sp.diags(x)).toarray()[[0, 1], [1, 2]]

    assert_allclose(jacobian(f)(X), [[X[1], X[0], 0], [0, X[2], X[1]]])


# ----- Writing -----


def elements(K, x):
    K[0, 0] += x[0]
    K[1, -1] = x[1] - X[1]  # zero, but with a tangent
    K[1, -1] *= 3
    K[2, 2] = 0


def blocks(K, x):
    K[np.ix_(FREE, FREE)] = K[np.ix_(FREE, FREE)].toarray() + np.outer(x[:2], x[1:] + 1)
    K[1, :] = x
    K[:, 0] = 0
    K[[0, 2], [0, 0]] = [x[0], 4.0]
    K[1:, 1:] = K[:2, :2] * x[2]


def diagonals(K, x):
    K.setdiag(x**2)
    K.setdiag(x[0], -2)
    K.setdiag([7.0, 0.0], k=1)


def scaling(K, x):
    K *= x[0]
    K.setdiag(K.diagonal() + x)


@pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning")
@pytest.mark.parametrize("is_traced", [False, True])
@pytest.mark.parametrize(
    ("kind", "write"),
    [
        *itertools.product(
            ["lil_array", "dok_matrix", "csr_matrix", "csc_array"],
            [elements, blocks, diagonals, scaling],
        ),
        *itertools.product(["coo_array", "dia_matrix"], [diagonals, scaling]),
    ],
)
def test_writing(kind, write, is_traced):
    def f(x):
        K = getattr(sp, kind)(SQUARE * x[2] if is_traced else SQUARE.copy())
        write(K, x)
        return K.toarray() + (K @ x) + K.tocsc().T.sum()

    assert_derivative(f, X)


def assembled_by_blocks(x):
    K = sp.lil_matrix((3, 3))
    for e in range(2):
        K[np.ix_([e, e + 1], [e, e + 1])] += x[e] * DENSE[2:, 1:]
    return K.todense()


@pytest.mark.filterwarnings("ignore:the matrix subclass")
@pytest.mark.parametrize(
    "f",
    [
        assembled_by_blocks,
        lambda x: sp.diags(x).tocsr().mean(1),
        lambda x: sp.diags(x).tocsr()[[0, 2], [0, 1]],
        lambda x: sp.diags(x) * sp.diags(x).todense() - sp.diags(x),
    ],
)
def test_the_older_classes_give_a_matrix(f):
    assert_derivative(lambda x: np.asarray(f(x) * f(x).T), X)


def test_a_write_reaches_the_matrices_that_share_the_entries():
    def f(x):
        K = SQUARE.copy()
        transpose = K.T
        K[0, 0] = x[0]
        K.data[1:3] *= x[1:]
        K.eliminate_zeros()
        return spsolve(transpose, x)

    assert_derivative(f, X)


@pytest.mark.parametrize("kind", [sp.lil_array, sp.dok_array, sp.csr_array])
def test_a_matrix_that_is_kept_holds_plain_numbers_and_cannot_pass_for_a_constant(kind):
    K = kind(SQUARE, copy=True)

    def f(x):
        K[0, 0] = x[0] ** 2
        return (K @ X)[0]

    for x in (X, 3 * X):
        assert_allclose(grad(f)(x), [x[0], 0, 0])
        assert K.toarray()[0, 0] == x[0] ** 2
    with pytest.raises(DifferentiationError, match="earlier"):
        grad(lambda x: (K @ x)[0])(X)


@pytest.mark.filterwarnings("ignore:.*(unroll|stage)")
@pytest.mark.parametrize("kind", [sp.lil_array, sp.csr_array])
def test_a_compiled_assembly(kind):
    def f(x):
        K = kind(SQUARE, copy=True)
        for _ in range(40):
            K[0, 0] += x[0]
        return (K @ x)[0]

    compiled = jit(grad(f))
    for x in (X, 3 * X):
        assert_allclose(compiled(x), [2 + 80 * x[0], 0, -1])


# ----- Other solvers -----


def stiffness(x):
    return sp.diags([x[:2], 4 + x**2, x[:2]], [-1, 0, 1], format="csc")


@pytest.mark.parametrize(
    "f",
    [
        lambda x: sp.linalg.cg(stiffness(x), x, x, M=sp.diags(1 / (4 + x**2)), rtol=1e-12)[0],
        lambda x: sp.linalg.minres(stiffness(x).toarray(), X, shift=0.5, rtol=1e-12)[0],
        lambda x: sp.linalg.gmres(SQUARE + stiffness(x), X, rtol=1e-12)[0],
        lambda x: sp.linalg.bicgstab(SQUARE, x, rtol=1e-12)[0],
        lambda x: sp.linalg.eigsh(stiffness(x), 2, which="BE", return_eigenvectors=False),
        lambda x: sp.linalg.eigsh(stiffness(x), 1, stiffness(x / 2), 0)[1] ** 2,
        lambda x: sp.linalg.qmr(SQUARE, x, rtol=1e-12)[0],
        lambda x: sp.linalg.inv(stiffness(x)),
        lambda x: sp.linalg.spsolve_triangular(sp.tril(stiffness(x), format="csr"), x),
        lambda x: sp.linalg.spsolve_triangular(
            sp.triu(stiffness(x), format="csr"), X, False, unit_diagonal=True
        ),
        lambda x: sp.linalg.expm(-stiffness(x)),
        lambda x: sp.linalg.expm_multiply(1j * stiffness(x), X).real,
        lambda x: sp.linalg.expm_multiply(-SQUARE, np.outer(x, X[:2]), 0.1, x[0], 3),
    ],
)
def test_solvers(f):
    assert_derivative(f, X)


def test_an_iteration_has_higher_derivatives_and_compiles():
    def work(solve):
        return lambda x: x @ solve(stiffness(x), x)

    compiled = jit(jacfwd(grad(work(lambda K, b: sp.linalg.cg(K, b)[0]))))
    for x in (X, X + 0.3):
        assert_allclose(compiled(x), jacfwd(grad(work(spsolve)))(x), atol=1e-8)


def test_an_iteration_that_has_not_converged_raises():
    with pytest.raises(DifferentiationError, match="cg has not converged"):
        jvp(lambda x: sp.linalg.cg(stiffness(x), X, maxiter=1)[0], (X,), (X,))
