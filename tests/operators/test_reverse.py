"""Gradients, linear maps and Hessian-vector products."""

import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize
from scipy.sparse.linalg import lsqr

from fwdgrad import (
    DifferentiationError,
    custom_vjp,
    deriv,
    elementwise_grad,
    flatten,
    grad,
    hvp,
    jacfwd,
    jacrev,
    jit,
    linearize,
    make_hvp,
    make_jvp,
    make_vjp,
    value_and_grad,
)

X = np.array([0.5, -1.0, 2.0, 0.3])
V = np.array([1.0, 2.0, 3.0, -1.0])


def rosenbrock(x, stiffness=100.0):
    return np.sum(stiffness * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def peak_memory(f, *args):
    tracemalloc.start()
    try:
        f(*args)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


# ----- Gradients -----


def test_a_gradient_has_the_structure_and_dtypes_of_its_argument():
    point = {"n": 3, "w": X.astype(np.float32), "name": "a", "unused": (np.arange(2), None)}
    found = grad(lambda p: p["n"] * np.sum(p["w"] * V))(point)
    assert_allclose(found["n"], X @ V, rtol=1e-6)
    assert_array_equal(found["w"], (3 * V).astype(np.float32), strict=True)
    assert_array_equal(found["unused"][0], np.zeros(2), strict=True)
    assert found["name"] == "a" and found["unused"][1] is None


def test_argnum_tuples_and_keywords():
    assert grad(lambda a, b, c, *, k: a * b * c**k, (2, 0))(2.0, 3.0, 4.0, k=2) == (48, 48)


def test_aux_comes_back_plain():
    (value, aux), gradient = value_and_grad(lambda x: (x @ x, {"half": x / 2}), has_aux=True)(X)
    assert type(aux["half"]) is np.ndarray
    assert_allclose(value, X @ X)
    assert_allclose(gradient, 2 * X)
    assert grad(lambda x: (x * x, "note"), has_aux=True)(3.0) == (6, "note")
    with pytest.raises(TypeError, match="pair"):
        grad(np.sum, has_aux=True)(X)


@pytest.mark.parametrize(
    ("f", "returned"),
    [
        (np.sin, r"float64\[4\]"),
        (lambda x: 1j * x[0], "complex128"),
        (lambda x: (x[0], x[1]), "a tuple"),
        (lambda x: None, "a NoneType"),
    ],
)
def test_grad_needs_a_real_scalar(f, returned):
    with pytest.raises(DifferentiationError, match=f"returned {returned}.*jacobian"):
        grad(f)(X)


def test_elementwise_grad():
    assert_allclose(elementwise_grad(elementwise_grad(np.sin))(X), -np.sin(X))


def test_complex_cotangents_are_not_conjugated():
    z, u = 1 + 2j, 3 - 1j
    assert_allclose(grad(lambda z: np.abs(z) ** 2)(z), 2 * np.conj(z))
    assert_allclose(make_vjp(np.exp)(z)[0](u), u * np.exp(z))
    assert_allclose(make_vjp(lambda x: z * x)(1.0)[0](u), (u * z).real)


@pytest.mark.parametrize("outer", [grad, deriv])
@pytest.mark.parametrize("inner", [grad, deriv])
def test_nested_operators_keep_their_perturbations_apart(outer, inner):
    assert outer(lambda x: x * inner(lambda y: x * y)(1.0))(3.0) == 6


@pytest.mark.parametrize(
    ("f", "x", "expected"),
    [
        (lambda d: np.sqrt(d * np.array([0.0, 1, 4])).sum(), 4.0, 0.75),
        (lambda x: np.sqrt((x - 1) * (x > 1)).sum(), np.array([0.5, 2]), [0, 0.5]),
        (
            lambda p: np.sqrt(((p[:, None] - p) ** 2).sum(-1)).sum(),
            np.array([[0.0, 0], [3, 4]]),
            [[-1.2, -1.6], [1.2, 1.6]],
        ),
    ],
)
def test_a_zero_factor_before_an_infinite_partial_gives_zero_in_both_modes(f, x, expected, backend):
    for operator in (jacfwd, grad, jacrev):
        derivative = jit(operator(f))
        assert_allclose([operator(f)(x), derivative(x), derivative(x)], [expected] * 3)


@pytest.mark.filterwarnings("ignore::fwdgrad.SingularPointWarning")
def test_an_unselected_branch_adds_nothing():
    def f(x):
        with np.errstate(all="ignore"):
            return np.sum(np.where(x > 0, x * np.log(x), 0))

    x = np.array([0.0, -1.0, 1.0])
    assert_array_equal(grad(f)(x), [0, 0, 1])
    assert_array_equal(hvp(f)(x, np.ones(3)), [0, 0, 1])


# ----- Hessian-vector products -----


@pytest.mark.parametrize(
    "product",
    [
        hvp(rosenbrock),
        lambda x, v: make_jvp(grad(rosenbrock))(x)(v)[1],
        lambda x, v: make_hvp(rosenbrock)(x)[0](v),
        lambda x, v: grad(lambda x: grad(rosenbrock)(x) @ v)(x),
        lambda x, v: grad(lambda x: make_jvp(rosenbrock)(x)(v)[1])(x),
    ],
)
def test_hessian_vector_products(product, backend):
    for f in (product, jit(product)):
        assert_allclose(f(X, V), optimize.rosen_hess_prod(X, V))
        assert_allclose(f(V, X), optimize.rosen_hess_prod(V, X))


def test_make_hvp_runs_f_once():
    calls = []
    product, gradient = make_hvp(lambda x: calls.append(1) or rosenbrock(x))(X)
    assert_allclose([product(v) for v in np.eye(4)], optimize.rosen_hess(X))
    assert_allclose(gradient, optimize.rosen_der(X))
    assert len(calls) == 1


@pytest.mark.parametrize("method", ["trust-krylov", "Newton-CG"])
def test_minimize_takes_them_as_they_are(method):
    f, hessp = value_and_grad(rosenbrock), hvp(rosenbrock)
    result = optimize.minimize(f, np.zeros(6), (50.0,), method, jac=True, hessp=hessp)
    assert_allclose(result.x, 1.0, atol=1e-3)


def test_operators_pickle():
    assert_allclose(pickle.loads(pickle.dumps(grad(rosenbrock)))(X), optimize.rosen_der(X))


# ----- Linear maps -----


def test_linearize_runs_f_once_and_keeps_its_point():
    calls, x = [], X.copy()
    _, J = linearize(lambda x: calls.append(1) or np.cumsum(x**2))(x)
    x[:] = 0.0
    dense = np.tril(np.ones((4, 4))) * 2 * X
    assert_allclose(J(V), dense @ V)
    assert_allclose(J.T(V), dense.T @ V)
    assert_allclose(lsqr(J.as_operator(), dense @ V, atol=1e-14, btol=1e-14)[0], V, rtol=1e-6)
    assert len(calls) == 1


@pytest.mark.parametrize("x", [X, X + 1j * V])
def test_rmatvec_is_the_adjoint(x):
    A = np.outer(V[:3], X) + 1j * np.eye(3, 4)
    J, u = linearize(lambda x: A @ x)(x)[1], V[:3] + 1j * X[:3]
    assert_allclose(J.as_operator() @ np.eye(4), A)
    assert_allclose(J.as_operator().rmatvec(u), A.conj().T @ u)
    assert_allclose(J.T.as_operator() @ u, A.T @ u)


def test_an_operator_on_containers_is_laid_out_as_by_flatten():
    J = linearize(lambda p: p["b"] * p["a"])({"b": 2.0, "a": X})[1].as_operator()
    assert_allclose(J @ np.eye(5), np.column_stack([2 * np.eye(4), X]))


def test_flatten_is_differentiable_both_ways():
    tree = {"b": 3.0, "a": X.reshape(2, 2), "name": "kept"}
    vector, unflatten = flatten(tree)
    assert unflatten(vector)["name"] == "kept"
    gradient = grad(lambda v: unflatten(v)["a"].sum() * unflatten(v)["b"])(vector)
    assert_allclose(gradient, [3, 3, 3, 3, X.sum()])
    assert_allclose(grad(lambda p: flatten(p)[0] @ np.arange(5))(tree)["a"], [[0, 1], [2, 3]])
    with pytest.raises(ValueError, match="shape"):
        unflatten(X)


# ----- Memory -----


def test_a_constant_overwritten_later_is_remembered():
    weights, index = np.ones(4), np.array([0, 1])

    def f(x):
        y = np.sum(np.broadcast_to(weights, (2, 4)) * x) + np.sum(x[index])
        weights[:], index[:] = 5.0, 3
        return y

    assert_allclose(grad(f)(X), [3, 3, 2, 2])


def test_results_share_no_memory():
    value, J = linearize(lambda x: (x, x, np.exp(x)))(X)
    arrays = [X, V, *value, *J(V), J.T((V, V, V)), *grad(lambda a, b: V @ (a + b), (0, 1))(X, X)]
    assert not any(np.shares_memory(a, b) for i, a in enumerate(arrays) for b in arrays[:i])
    value[2][:] = 0
    assert_allclose(J(V)[2], np.exp(X) * V)


def test_a_cotangent_is_not_written_to():
    u = V.copy()
    assert_allclose(make_vjp(lambda x: x[0] + x)(X)[0](u), V + V.sum() * np.eye(4)[0])
    assert_array_equal(u, V)


def test_a_long_tape_does_not_overflow_the_stack():
    def f(x):
        for _ in range(10_000):
            x = x + 1e-5 * x
        return x

    assert_allclose(grad(f)(1.0), (1 + 1e-5) ** 10_000)
    assert_allclose(linearize(f)(1.0)[1](1.0), (1 + 1e-5) ** 10_000)


def test_the_tape_keeps_only_the_partials_that_the_result_needs():
    x = np.linspace(0, 1, 50_000)

    def f(x):
        for _ in range(40):
            np.sin(x)
            x = 0.5 * (x + np.roll(x, 1))
        return x.sum()

    assert peak_memory(grad(f), x) < 10 * x.nbytes


def test_grad_frees_the_tape_on_the_way_back():
    x, held = np.linspace(0, 1, 50_000), []

    def note_memory(_, ct):
        held.append(tracemalloc.get_traced_memory()[0])
        return (ct,)

    probe = custom_vjp(lambda x: x)
    probe.defvjp(lambda x: (x, None), note_memory)

    def f(x):
        x = probe(x)
        for _ in range(40):
            x = np.sin(x)
        return probe(x).sum()

    peak_memory(grad(f), x)
    assert held[0] > 40 * x.nbytes and held[1] < 10 * x.nbytes


def test_scalar_reads_are_transposed_into_one_array():
    x = np.ones(200_000)
    vjp, _ = make_vjp(lambda x: sum(x[i] ** 2 for i in range(50)))(x)
    assert vjp(1.0).sum() == 100
    assert peak_memory(vjp, 1.0) < 1.5 * x.nbytes  # a copy for each read would need two at once


def test_a_scaled_loss_in_half_precision_keeps_its_curvature():
    x = np.array([0.125], np.float16)
    assert hvp(lambda x: 40000.0 * np.sum(x**2))(x, x) == 10000
