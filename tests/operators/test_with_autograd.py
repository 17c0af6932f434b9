"""Forward mode over autograd's reverse mode, against autograd's own Hessian-vector product."""

import numpy as np
import pytest

import fwdgrad
from fwdgrad import DifferentiationError, deriv, jacfwd, make_jvp

autograd = pytest.importorskip("autograd")
anp = pytest.importorskip("autograd.numpy")

RNG = np.random.default_rng(0)
X, V = RNG.uniform(0.5, 1.5, (2, 6))
A = RNG.normal(size=(6, 6))


def positive_definite(x):
    return anp.outer(x, x) + anp.diag(x)


def branches(x):
    while anp.sum(x) > 1:
        x = x * x / 3 if x[0] > 0 else -x
    return anp.sum(x)


LOSSES = {
    "elementwise": lambda x: anp.sum(anp.tanh(x) * anp.exp(-x) / anp.sqrt(x)),
    "operators": lambda x: anp.sum(2**x + x**x - 1 / x + (-x) % 0.7 * abs(x)),
    "linear": lambda x: anp.sum(3 * x),
    "reused": lambda x: anp.sum(x) + anp.sum(x) + anp.sum(x * x) + anp.sum(anp.sin(x)),
    "constant_last": lambda x: anp.sum(x**3) + anp.sum(x) + anp.sum(2 * x) + x[0],
    "elements": lambda x: x[0] * x[1] ** 2 + x[-1] * x[0] + x[2],
    "slices": lambda x: anp.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2),
    "repeated_index": lambda x: anp.sum(x[np.array([0, 0, 3])] ** 3) + anp.sum(x[[1, 1]] ** 2),
    "mask": lambda x: anp.sum(x[x > 1] ** 3),
    "iteration": lambda x: sum(a * a * b for a, b in zip(x, x[::-1], strict=True)),
    "dot": lambda x: anp.dot(x, anp.dot(A, x)) ** 2,
    "dot_matrices": lambda x: anp.sum(anp.dot(x.reshape(2, 3), x.reshape(3, 2)) ** 2),
    "matmul": lambda x: anp.sum(anp.tanh(A @ x) * (x @ A)) + x @ x,
    "tensordot": lambda x: anp.tensordot(anp.outer(x, x), A, 2) * anp.inner(x, x),
    "einsum": lambda x: anp.einsum("i,ij,j->", x, A, x**2),
    "broadcast": lambda x: anp.sum(anp.sin(x[:, None] * x + A)),
    "sum_axis": lambda x: anp.sum(anp.sum(x.reshape(2, 3) ** 2, axis=1) ** 2),
    "mean": lambda x: anp.mean(x**2) * x.mean(),
    "prod": lambda x: anp.prod(x),
    "max_min": lambda x: anp.max(x**2) * anp.min(x),
    "var_std": lambda x: anp.var(x) * anp.std(x),
    "cumsum": lambda x: anp.sum(anp.cumsum(x) ** 3),
    "array": lambda x: anp.sum(anp.array([x[0] * x[1], 2.0, x[2] ** 2]) ** 2),
    "nested_array": lambda x: anp.sum(anp.array([[x[0], 1.0], [x[1], x[0] * x[2]]]) ** 3),
    "array_of_array": lambda x: anp.sum(anp.array(x) ** 3),
    "concatenate": lambda x: anp.sum(anp.concatenate([x, V, x[:2] ** 2]) ** 3),
    "stack": lambda x: anp.sum(anp.stack([x, x**2]) ** 2 * anp.vstack([V, x])),
    "hstack": lambda x: anp.sum(anp.hstack([x, x**2]) ** 3),
    "movers": lambda x: anp.sum(anp.roll(x, 1) * anp.tile(x[:2], 3) * anp.repeat(x[:3], 2)),
    "transpose": lambda x: anp.sum(anp.ravel(x.reshape(2, 3).T) ** 2 * x),
    "where": lambda x: anp.sum(anp.where(x > 1, x**3, anp.sin(x))),
    "maximum_clip": lambda x: anp.sum(anp.maximum(x, 1.0) ** 3 * anp.clip(x, 0.7, 1.2)),
    "sort": lambda x: anp.sum(anp.sort(x) ** 3 * V),
    "trace": lambda x: anp.trace(anp.outer(x, x**2)),
    "norm": lambda x: anp.linalg.norm(x) ** 3,
    "solve": lambda x: anp.sum(anp.linalg.solve(positive_definite(x), x**2)),
    "branches": branches,
}


@pytest.mark.parametrize("name", LOSSES)
@pytest.mark.filterwarnings("ignore:Output seems independent")
def test_hessian_vector_product(name):
    loss = LOSSES[name]
    gradient, product = make_jvp(autograd.grad(loss))(X)(V)
    assert type(gradient) is type(product) is np.ndarray
    np.testing.assert_allclose(gradient, autograd.grad(loss)(X), atol=1e-12)
    np.testing.assert_allclose(product, autograd.hessian_vector_product(loss)(X, V), atol=1e-12)


@pytest.mark.parametrize("name", ["slices", "dot", "nested_array", "concatenate", "einsum"])
@pytest.mark.parametrize("operator", [jacfwd, fwdgrad.jacrev])
def test_hessian(operator, name):
    loss = LOSSES[name]
    np.testing.assert_allclose(operator(autograd.grad(loss))(X), autograd.hessian(loss)(X))


def test_scalars_to_third_order():
    assert np.isclose(deriv(autograd.grad(anp.sin))(0.3), -np.sin(0.3))
    assert np.isclose(deriv(deriv(autograd.grad(anp.sin)))(0.3), -np.cos(0.3))
    assert np.isclose(deriv(autograd.grad(autograd.grad(anp.sin)))(0.3), -np.cos(0.3))


def test_containers():
    def loss(p):
        return anp.sum(p["w"] ** 2) * p["b"][0]

    direction = {"w": V, "b": (1.0,)}
    _, product = make_jvp(autograd.grad(loss))({"w": X, "b": (2.0,)})(direction)
    np.testing.assert_allclose(product["w"], 4 * V + 2 * X)
    np.testing.assert_allclose(product["b"][0], 2 * X @ V)


@pytest.mark.parametrize(
    "term",
    [
        lambda p, x: p * x * x,
        lambda p, x: x * x * p,
        lambda p, x: anp.multiply(p, x * x),
        lambda p, x: anp.dot(p, x * x),
        lambda p, x: p @ (x * x),
        lambda p, x: (x * x) @ p,
        lambda p, x: sum(p[i] * x[i] * x[i] for i in range(6)),
        lambda p, x: anp.array([p[i] for i in range(6)]) * x * x,
        lambda p, x: anp.concatenate([p[:2], p[2:]]) * x * x,
    ],
)
def test_each_engine_differentiates_its_own_variable(term):
    def gradient(p):
        return autograd.grad(lambda x: anp.sum(term(p, x)))(X)

    np.testing.assert_allclose(make_jvp(gradient)(A[0])(V)[1], 2 * X * V)


def test_no_perturbation_confusion():
    assert deriv(lambda x: x * autograd.grad(lambda y: x + y)(1.0))(1.0) == 1


@pytest.mark.parametrize(
    "outer",
    [
        deriv(anp.sin),
        fwdgrad.grad(anp.sin),
        jacfwd(anp.sin),
        lambda a: deriv(lambda x, a: x * a)(1.0, a),
        lambda a: deriv(lambda x: a * x)(1.0),
        lambda a: deriv(lambda x: anp.sin(x * a))(1.0),
        lambda a: fwdgrad.grad(lambda x: x * a)(1.0),
    ],
)
def test_autograd_outside_raises(outer):
    with pytest.raises(DifferentiationError, match="autograd cannot differentiate through"):
        autograd.grad(outer)(0.5)


@pytest.mark.parametrize(
    "outer",
    [
        lambda a: make_jvp(anp.sin)(1.0)(a)[1],
        lambda a: fwdgrad.make_vjp(anp.sin)(1.0)[0](a),
        lambda a: deriv(lambda p: p["a"] ** 2)({"a": a}),
        lambda a: a * fwdgrad.stop_gradient(a),
        fwdgrad.custom_jvp(lambda a: a * a),
    ],
)
def test_autograd_is_refused_in_tangents_containers_and_rules(outer):
    with pytest.raises(DifferentiationError, match="autograd cannot"):
        autograd.grad(outer)(0.5)


def test_autograd_between_two_of_our_operators_raises():
    with pytest.raises(DifferentiationError, match="autograd cannot differentiate through"):
        deriv(autograd.grad(deriv(lambda x: x**4)))(3.0)


def test_autograd_is_left_as_it_was():
    modules = anp, anp.numpy_wrapper, anp.numpy_vjps, anp.numpy_vspaces
    before = [dict(vars(module)) for module in modules]
    make_jvp(autograd.grad(LOSSES["einsum"]))(X)(V)
    for module, names in zip(modules, before, strict=True):
        assert all(vars(module)[name] is value for name, value in names.items())
