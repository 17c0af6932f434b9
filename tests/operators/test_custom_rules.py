"""A user's rules in every mode: custom_jvp, custom_vjp, and primitives with a transpose."""

import ctypes
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, special

from fwdgrad import (
    DifferentiationError,
    custom_jvp,
    custom_vjp,
    deriv,
    grad,
    hessian,
    hvp,
    jacfwd,
    jacobian,
    jacrev,
    jit,
    linearize,
    make_jvp,
)
from fwdgrad.extend import def_linear, defjvp, deftranspose, primitive
from fwdgrad.test_util import check_grads

X = np.array([0.5, -1.0, 2.0, 0.3])
V = np.array([1.0, 2.0, 3.0, -1.0])


def total(f):
    return lambda x: np.sum(f(x))


def assert_slopes(f, x, first, second):
    """``f`` is elementwise, and has these derivatives in every mode."""
    ones = np.ones_like(x)
    for found in (deriv(f)(x), grad(total(f))(x), linearize(f)(x)[1](ones)):
        assert_allclose(found, first)
    for operator in (jacfwd, jacrev, jacobian):
        assert_allclose(operator(f)(x), np.diag(first))
    for found in (deriv(deriv(f))(x), hvp(total(f))(x, ones), grad(total(grad(total(f))))(x)):
        assert_allclose(found, second, atol=1e-14)
    assert_allclose(hessian(total(f))(x), np.diag(second), atol=1e-14)


# ----- custom_jvp -----


@custom_jvp
def softplus(x):
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))


@softplus.defjvp
def _softplus_jvp(primals, tangents):
    return softplus(*primals), tangents[0] * np.exp(-softplus(-primals[0]))


def test_stable_softplus():
    x = np.array([-800.0, -1.0, 0.0, 30.0, 800.0])
    assert_slopes(softplus, x, special.expit(x), special.expit(x) * special.expit(-x))


def test_stable_binary_cross_entropy():
    @custom_jvp
    def loss(logit, label):
        return softplus(logit) - label * logit

    @loss.defjvp
    def _(primals, tangents):
        (logit, label), (dlogit, dlabel) = primals, tangents
        return loss(logit, label), dlogit * (np.exp(-softplus(-logit)) - label) - dlabel * logit

    logits, labels = np.array([-800.0, 0.0, 1.0, 800.0]), np.array([1, 0, 1, 0])
    p = special.expit(logits)
    assert_slopes(lambda z: loss(z, label=labels), logits, p - labels, p * (1 - p))
    check_grads(loss, (0, 1))(X, special.expit(V))


def test_straight_through_clip():
    clip = custom_jvp(lambda low, x, high: np.clip(x, low, high), nondiff_argnums=(0, 2))
    clip.defjvp(lambda low, high, primals, tangents: (clip(low, *primals, high), tangents[0]))
    assert_slopes(lambda x: clip(0.4, x, 1) ** 2, X, 2 * np.clip(X, 0.4, 1), np.full(4, 2.0))
    with pytest.raises(DifferentiationError, match="nondiff_argnums"):
        grad(lambda low: clip(low, 0.0, 1.0))(0.4)


def test_a_transform_whose_derivative_is_the_identity():
    wrapped = custom_jvp(lambda angle: np.array([float(a) % (2 * np.pi) for a in angle]))
    wrapped.defjvp(lambda primals, tangents: (wrapped(*primals), tangents[0]))
    assert_slopes(lambda x: np.sin(wrapped(10 * x)), X, 10 * np.cos(10 * X), -100 * np.sin(10 * X))


def test_a_compiled_routine_with_a_rule():
    erf = custom_jvp(lambda x: special.erf(np.asarray(x)))
    erf.defjvp(lambda p, t: (erf(*p), t[0] * np.exp(-(p[0] ** 2)) * 2 / np.sqrt(np.pi)))
    check_grads(erf)(X)


def test_containers_and_defaults_reach_the_rule():
    f = custom_jvp(lambda p, k=2.0: {"y": k * p["a"] * p["b"]})
    f.defjvp(lambda p, t: (f(*p), {"y": p[1] * (t[0]["a"] + 10 * t[0]["b"])}))
    assert jacrev(f)({"a": 1.0, "b": 1.0}) == {"y": {"a": 2, "b": 20}}
    assert jacfwd(f)({"a": 1.0, "b": 1.0}, k=3.0) == {"y": {"a": 3, "b": 30}}


def test_the_undefined_partial_of_a_constant_does_not_spoil_a_gradient():
    power = custom_jvp(lambda x, p: x**p)

    @power.defjvp
    def _(primals, tangents):
        (x, p), (dx, dp) = primals, tangents
        with np.errstate(invalid="ignore"):
            return x**p, dx * p * x ** (p - 1) + dp * np.log(x) * x**p

    assert_allclose(grad(lambda x: power(x, 3.0).sum())(X), 3 * X**2)


@pytest.mark.parametrize("operator", [deriv, grad])
@pytest.mark.parametrize("argument", [lambda a: a, lambda a: 1.0])
def test_a_traced_value_in_a_closure_is_refused(operator, argument):
    def f(a):
        scaled = custom_jvp(lambda x: a * x)
        scaled.defjvp(lambda p, t: (scaled(*p), a * t[0]))
        return scaled(argument(a))

    with pytest.raises(DifferentiationError, match="closure"):
        operator(f)(2.0)


def test_mistakes_are_named():
    f = custom_jvp(lambda x, g=None: x)
    with pytest.raises(DifferentiationError, match="defjvp"):
        grad(f)(1.0)
    f.defjvp(lambda primals, tangents: tangents[0])
    with pytest.raises(TypeError, match="pair"):
        grad(f)(1.0)
    with pytest.raises(DifferentiationError, match="nondiff_argnums"):
        grad(f)(1.0, np.sin)


# ----- custom_vjp -----


@custom_vjp
def sine(x):
    return np.sin(x)


sine.defvjp(lambda x: (sine(x), np.cos(x)), lambda cos, ct: (cos * ct,))


def test_a_linear_backward_rule_serves_every_mode():
    assert_slopes(sine, X, np.cos(X), -np.sin(X))
    check_grads(sine)(X + 1j * V)
    tripled = custom_vjp(np.sin)
    tripled.defvjp(lambda x: (np.sin(x), np.cos(x)), lambda cos, ct: (3 * cos * ct,))
    assert_allclose(deriv(tripled)(X), 3 * np.cos(X))


def test_containers_and_none_in_a_backward_rule():
    f = custom_vjp(lambda p, n: (p["a"] * p["b"] * n, p["a"]))
    f.defvjp(
        lambda p, n: (f(p, n), (p, n)),
        lambda r, ct: (
            {"b": r[1] * ct[0] @ r[0]["a"], "a": r[1] * ct[0] * r[0]["b"] + ct[1]},
            None,
        ),
    )
    check_grads(f)({"a": X, "b": 2.0}, 3)
    assert grad(lambda n: f({"a": X, "b": 2.0}, n)[0].sum())(3.0) == 0


@pytest.mark.parametrize("size", [2, 6])
def test_gradient_clipping_works_in_reverse_mode_only(size):
    clipped = custom_vjp(lambda limit, x: x, nondiff_argnums=(0,))
    clipped.defvjp(lambda limit, x: (x, None), lambda limit, _, ct: (np.clip(ct, -limit, limit),))
    x = np.linspace(0.2, 2, size)

    def f(x):
        return clipped(1.0, x) ** 2

    for gradient in (grad(total(f)), jit(grad(total(f)))):
        assert_allclose(gradient(x), np.minimum(2 * x, 1))
    for operator in (jacrev, jacobian):
        assert_allclose(operator(f)(x), np.diag(np.minimum(2 * x, 1)))
    assert_allclose(hessian(total(f))(x), np.diag(2.0 * (2 * x < 1)))
    with pytest.raises(DifferentiationError, match="Use reverse mode"):
        deriv(f)(x)


def test_a_backward_rule_may_treat_its_cotangent_as_its_own_memory():
    def backward(_, ct):
        memory = (ctypes.c_double * ct.size).from_buffer(ct)
        memory[:] = [2 * entry for entry in memory]
        return (ct,)

    doubled = custom_vjp(lambda x: 2 * x)
    doubled.defvjp(lambda x: (2 * x, None), backward)
    assert_allclose(grad(total(doubled))(X), np.full(4, 2))
    assert_allclose(grad(lambda x: (x + doubled(x)) @ V)(X), 3 * V)
    assert_allclose(jacobian(doubled)(X), 2 * np.eye(4))


def test_a_backward_rule_of_the_wrong_form_is_named():
    f = custom_vjp(np.sin)
    f.defvjp(lambda x: (np.sin(x), None), lambda _, ct: ct)
    with pytest.raises(TypeError, match="tuple of 1"):
        grad(total(f))(X)
    f.defvjp(lambda x: (np.sin(x), None), lambda _, ct: (ct[:2],))
    with pytest.raises(ValueError, match="shape"):
        grad(total(f))(X)


@pytest.mark.parametrize(("f", "slope"), [(softplus, special.expit), (sine, np.cos)])
def test_custom_functions_compile_and_pickle(f, slope, backend):
    compiled = jit(grad(total(f)))
    for x in (X, V):
        assert_allclose(compiled(x), slope(x))
    assert_allclose(pickle.loads(pickle.dumps(jacrev(f)))(X), np.diag(slope(X)))


# ----- Primitives -----


def test_a_forward_rule_serves_every_mode():
    f = primitive(lambda x: np.logaddexp(0.0, np.asarray(x)))
    defjvp(f, lambda g, ans, x: g * np.exp(x - ans))
    assert_slopes(f, X, special.expit(X), special.expit(X) * special.expit(-X))


@pytest.mark.parametrize("operator", [jacfwd, jacrev])
@pytest.mark.parametrize(
    "rule", [lambda g: g * g, lambda g: g + 1, lambda g: 1 / g, np.sin, np.abs, lambda g: X]
)
def test_a_rule_that_is_not_linear_is_refused(operator, rule):
    odd = primitive(lambda x: x)
    defjvp(odd, lambda g, ans, x: rule(g))
    with pytest.raises(DifferentiationError, match="not linear"):
        operator(odd)(X)


def test_an_opaque_map_needs_a_transpose_only_for_reverse_mode():
    matrix = np.eye(6) + np.tri(6)
    solve = primitive(lambda b: linalg.solve(matrix, b)[:2])
    def_linear(solve)
    x, expected = np.ones(6), np.linalg.inv(matrix)[:2]
    for operator in (jacfwd, jacobian):
        assert_allclose(operator(solve)(x), expected, atol=1e-14)
    with pytest.raises(DifferentiationError, match="deftranspose"):
        jacrev(solve)(x)
    deftranspose(solve, lambda ct, b: linalg.solve(matrix.T, np.pad(ct, (0, 4))))
    for operator in (jacrev, jacobian):
        assert_allclose(operator(solve)(x), expected, atol=1e-14)


def test_an_opaque_map_with_several_results():
    parts = primitive(lambda x: (2 * x, {"sum": x.sum()}))
    def_linear(parts)
    deftranspose(parts, lambda ct, x: 2 * ct[0] + ct[1]["sum"])
    check_grads(lambda x: parts(x**3))(X)
    assert_array_equal(hessian(lambda x: parts(x * x)[1]["sum"])(X), 2 * np.eye(4))


def test_an_opaque_map_of_a_container_is_refused_in_reverse_mode():
    mix = primitive(lambda pair: pair[0] + 2 * pair[1])
    def_linear(mix)
    assert make_jvp(lambda x: mix((x, x * x)))(2.0)(1.0)[1] == 9
    assert jacfwd(lambda x: mix((x, x * x)))(2.0) == 9
    with pytest.raises(DifferentiationError, match="by position"):
        grad(lambda x: mix((x, x * x)))(2.0)


@pytest.mark.parametrize("wrap", [primitive, custom_jvp])
def test_a_routine_may_return_its_own_work_array(wrap, backend):
    work, x = np.zeros(2), np.array([0.7, 1.3])
    routine = wrap(lambda a: np.sin(a, out=work))
    if wrap is primitive:
        defjvp(routine, lambda g, ans, a: g * np.cos(a))
    else:
        routine.defjvp(lambda a, g: (routine(a[0]), g[0] * np.cos(a[0])))

    def f(x):
        kept = np.zeros(2)
        kept[:] = routine(x)
        return kept * routine(3 * x).copy() - routine(2 * x)

    def push(x):
        return make_jvp(f)(x)(x)

    expected, compiled = (f(x), (f(x + 1e-6 * x) - f(x - 1e-6 * x)) / 2e-6), jit(push)
    assert routine(x) is work
    for run in (push, compiled, compiled):
        assert_allclose(run(x), expected, rtol=1e-7)
