import numpy as np
import pytest
from checker import case, check, check_compiled, each, positive, real
from numpy.testing import assert_allclose, assert_array_equal

from fwdgrad import DifferentiationError, deriv, grad, hessian, jacfwd, jacrev, jit, jvp

METHODS = ["svd", "eigh", "cholesky", "legacy"]
X = np.array([0.5, 1.0, 2.0])


def draw(name, *args, **kwargs):
    return getattr(np.random.default_rng(0), name)(*args, **kwargs)


def multivariate(cov, method, mean=(0, 0, 0), size=4):
    if method == "legacy":
        return np.random.RandomState(0).multivariate_normal(mean, cov, size)
    return draw("multivariate_normal", mean, cov, size, method=method)


def correlated(mean, root, method):
    return multivariate(root @ root.T + np.eye(3), method, mean, (2, 1))


# Compiling is slow, and these differ only in their arithmetic.
CASES = [case(draw, "normal", real(2), scale=positive(), size=(3, 2))] + [
    one.without(check_compiled)
    for one in [
        case(draw, "lognormal", real(), positive(2)),
        case(lambda s: multivariate(s * s * np.diag([1, 1, 2]), "svd"), positive()),
        *[case(correlated, real(3), real(3, 3), method) for method in METHODS],
    ]
]


@each(CASES)
def test_rule(case):
    check(case)


def permuted_in_place(rng, x):
    rows = np.outer(x, X + 1).T
    assert rng.permuted(rows, out=rows) is rows
    return rows


DRAWS = [
    lambda rng, x: rng.normal(x[0], x[1]) * np.ones(2, np.float32),
    lambda rng, x: rng.normal(scale=[x[0], 0.0, 2.0], size=(3, 3)),
    lambda rng, x: rng.uniform(-x, x[:, None]),
    lambda rng, x: rng.uniform(high=x[0], size=2),
    lambda rng, x: rng.exponential(x),
    lambda rng, x: rng.lognormal(x, x[0]),
    lambda rng, x: rng.laplace(x, x[0]),
    lambda rng, x: rng.logistic(x, x[0]),
    lambda rng, x: rng.gumbel(x, x[0]),
    lambda rng, x: rng.rayleigh(x[1], 5),
    lambda rng, x: rng.gamma([[0.5], [3.0]], x),
    lambda rng, x: rng.multivariate_normal(x, np.ones((3, 3))),
    lambda rng, x: rng.choice(x),
    lambda rng, x: rng.choice([x[0], 1.0, x[2]], (2, 3), p=[0.5, 0.1, 0.4]),
    lambda rng, x: rng.choice(x, 2, False),
]
NEW_DRAWS = [
    lambda rng, x: rng.choice(np.outer(x, X + 1), 2, replace=False, axis=1),
    lambda rng, x: rng.permuted(np.outer(x, X + 1), axis=0),
    lambda rng, x: rng.permuted(np.outer(x, X + 1).T),
    permuted_in_place,
]
GENERATORS = [
    lambda: np.random.default_rng(1),
    lambda: np.random.RandomState(2),
    lambda: np.random.seed(3) or np.random,  # noqa: NPY002
]


@pytest.mark.parametrize(
    ("make", "sample"),
    [(make, f) for make in GENERATORS for f in DRAWS] + [(GENERATORS[0], f) for f in NEW_DRAWS],
)
def test_the_same_draws_and_the_same_state(make, sample):
    def f(x):
        rng = make()
        return sample(rng, x), rng.normal(size=3)

    v, expected = np.array([1.0, -2.0, 0.5]), f(X)
    (value, later), (tangent, _) = jvp(f, (X,), (v,))
    assert np.asarray(value).dtype == np.asarray(expected[0]).dtype
    assert_allclose(value, expected[0], rtol=1e-14, strict=True)
    assert_array_equal(later, expected[1])
    assert_allclose(tangent, (f(X + 1e-3 * v)[0] - f(X - 1e-3 * v)[0]) / 2e-3, 1e-3, 1e-9)


@pytest.mark.parametrize("method", METHODS)
def test_a_multiple_of_the_identity(method):
    def f(variance):
        return multivariate(variance * np.eye(3), method).sum()

    assert_allclose([deriv(f)(4.0), grad(f)(4.0), jit(grad(f))(4.0)], f(1.0) / 4)
    assert_allclose(hessian(f)(4.0), -f(1.0) / 32)


@pytest.mark.parametrize("method", METHODS)
def test_repeated_eigenvalues_keep_the_covariance_of_the_draws_right(method):
    rng = np.random.RandomState(0) if method == "legacy" else np.random.default_rng(0)
    whiten = np.linalg.inv(rng.standard_normal((3, 3)))

    def covariance(x):
        return np.eye(3) + 0.5 + np.outer(np.sin(x), X) + np.outer(X, np.sin(x)) + np.outer(x, x)

    def implied(x):
        factor = whiten @ multivariate(covariance(x), method, size=3)
        return factor.T @ factor

    for operator in (jacfwd, jacrev, lambda f: jacfwd(jacrev(f))):
        assert_allclose(operator(implied)(0 * X), operator(covariance)(0 * X), atol=1e-10)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: draw("poisson", x),
        lambda x: draw("beta", 1.0, b=x[0]),
        lambda x: draw("dirichlet", [x[0], 1.0]),
        lambda x: draw("choice", X, p=x / x.sum()),
        lambda x: np.random.triangular(0, x, 3),  # noqa: NPY002
    ],
)
def test_other_parameters_are_refused(f):
    with pytest.raises(DifferentiationError, match=r"Drawing random numbers.*stop_gradient"):
        deriv(f)(X)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: draw("normal", 0, -x),
        lambda x: draw("exponential", -x[0]),
        lambda x: draw("uniform", x, 0),
        lambda x: draw("normal", x[None], size=3),
        lambda x: draw("multivariate_normal", x, np.eye(2)),
        lambda x: draw("multivariate_normal", x, -np.diag(x), check_valid="raise"),
    ],
)
def test_bad_parameters_raise_as_in_numpy(f):
    for call in (f, deriv(f)):
        with pytest.raises(ValueError):
            call(X)


def test_compiled_code_still_checks_its_parameters():
    f = jit(lambda x: draw("normal", 0, x))
    assert_allclose([f(X), f(2 * X) / 2], [draw("normal", 0, X)] * 2)
    with pytest.raises(ValueError, match="scale"):
        f(-X)
