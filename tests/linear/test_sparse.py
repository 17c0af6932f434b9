"""Sparse Jacobians and Hessians, against dense ones and closed forms."""

import pickle
from unittest import mock

import numpy as np
import pytest
from case_modules import CASE_MODULES, cases_in
from checker import is_too_new, leaves, varies
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage, sparse

import fwdgrad
from fwdgrad import (
    DifferentiationError,
    custom_vjp,
    hessian,
    jacfwd,
    jacobian_sparsity,
    sparse_hessian,
    sparse_jacobian,
)
from fwdgrad.extend import def_linear, primitive
from fwdgrad.linear import colouring, sparsity

RNG = np.random.default_rng(0)
N = 12
BAND = np.eye(N) + np.diag(RNG.normal(size=N - 1), 1)
PLACES = np.array([0, 3, 3, 5, -1] + [7] * (N - 5))


def five_points(u):
    n = round(u.size**0.5)
    grid = np.zeros((n + 2, n + 2))
    grid[1:-1, 1:-1] = u.reshape(n, n)
    around = grid[2:, 1:-1] + grid[:-2, 1:-1] + grid[1:-1, 2:] + grid[1:-1, :-2]
    return around.ravel() - 4 * u + np.exp(u)


def by_elements(x):
    out = np.zeros(len(x))
    for i in range(1, len(x)):
        out[i] = x[i] * x[i - 1]
        out[i - 1] += np.sin(x[i])
    return out


def added_at(x):
    out = x**2
    np.add.at(out, PLACES, np.sin(x))
    return out


def arrow(x):
    return np.concatenate([[np.sum(x**2)], x[1:] * x[0]])


TIGHT = [
    by_elements,
    added_at,
    arrow,
    lambda x: x * np.roll(x, 1),
    lambda x: BAND @ x**2,
    lambda x: np.sin(x) @ BAND,
    lambda x: BAND[:4, :4] @ x.reshape(4, 3) ** 2 @ BAND[:3, :3],
    lambda x: (BAND * (x[:, None] + 2 * x) ** 2).sum(1),
    lambda x: sparse.csr_array(BAND) @ x,
    lambda x: np.where(np.arange(N) % 2, x, x[::-1]),
    lambda x: np.cumsum(x.reshape(3, 4) ** 2, 1),
    lambda x: np.prod(x.reshape(3, 4), 0),
    lambda x: np.convolve(x**2, [1, -2, 3], "same"),
    lambda x: ndimage.correlate(x.reshape(3, 4), np.array([[1.0, 2], [3, 4]])),
    lambda x: np.linalg.solve(np.ones((3, 3)) + np.eye(3), x.reshape(3, 4)),
    lambda x: np.fft.fft(x.reshape(4, 3)),
    lambda x: np.tile(x[:2], 3),
    lambda x: np.sum(x**2),
    lambda x: np.ones(3),
    lambda x: x[:0],
]


@pytest.mark.parametrize("f", TIGHT)
def test_the_pattern_is_that_of_a_generic_point_even_at_zero(f):
    x = RNG.uniform(1, 2, N)
    dense = jacfwd(f)(x).reshape(-1, N)
    assert_array_equal(jacobian_sparsity(f)(np.zeros(N)).toarray(), dense != 0)
    found = sparse_jacobian(f)(x)
    assert type(found) is sparse.csr_array
    assert_allclose(found.toarray(), dense, atol=1e-12, strict=True)


@pytest.mark.parametrize("f", TIGHT[:-2])
def test_hessians(f):
    def loss(x):
        return np.sum(np.abs(f(x) + 1) ** 3)

    x = RNG.uniform(1, 2, N)
    assert_allclose(sparse_hessian(loss)(x).toarray(), hessian(loss)(x), rtol=1e-11, atol=1e-9)


@pytest.mark.parametrize("f", [np.abs, lambda x: np.maximum(x, 0), lambda x: (x > 0) * 2.0 * x])
@pytest.mark.filterwarnings("ignore::fwdgrad.SingularPointWarning")
def test_an_entry_that_is_zero_on_this_side_of_a_kink_stays(f):
    assert_array_equal(jacobian_sparsity(f)(np.array([-1, 0, 1.0])).toarray(), np.eye(3))


def rule_cases():
    cases = [case for path in CASE_MODULES for case in cases_in(path)]
    return [case for case in cases if not is_too_new(case)]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("part", range(4))
def test_no_rule_loses_an_entry(part):
    for case in rule_cases()[part::4]:
        inputs = case.inputs()
        if any(map(np.iscomplexobj, inputs)) or not 0 < sum(map(np.size, inputs)) < 200:
            continue
        x, unflatten = fwdgrad.flatten(inputs)

        def f(x, case=case, unflatten=unflatten):
            parts = [np.ravel(y) for y in leaves(case(*unflatten(x))) if varies(y)]
            return np.concatenate([x[:0], *parts])

        dense, found = jacfwd(f)(x), sparse_jacobian(f)(x).toarray()
        known = np.isfinite(dense).all(1)  # a NaN spreads along a row
        tolerance = np.finfo(np.float32).eps ** 0.5
        assert_allclose(found[known], dense[known], tolerance, tolerance, err_msg=str(case))


@pytest.mark.parametrize(
    "f",
    [
        lambda x, a: np.sort(x) * x,
        lambda x, a: x[np.argmax(x)] * x,
        lambda x, a: x[x > 0] ** 2,
        lambda x, a: x * x[1] if x[0] > 0 else x[::-1],
        lambda x, a: np.where(x > 0, np.roll(x, 2), x),
        lambda x, a: a @ x,
        lambda x, a: (a * x).sum(1),
        lambda x, a: sparse.csr_array(a) @ x,
        lambda x, a: np.where(a[0] != 0, x, x[0]),
    ],
)
@pytest.mark.filterwarnings("ignore::fwdgrad.SingularPointWarning")
def test_a_pattern_is_dropped_when_what_it_relied_on_changes(f):
    operator = sparse_jacobian(f)
    points = RNG.normal(size=(5, N))
    for x in [np.zeros(N), *points, points[0], points[0, :4]]:
        a = RNG.normal(size=(len(x),) * 2) * (RNG.random((len(x),) * 2) < 0.2)
        assert_allclose(operator(x, a).toarray(), jacfwd(f)(x, a), atol=1e-14)


def test_a_pattern_is_found_and_coloured_once_and_results_are_independent():
    operator = sparse_jacobian(lambda x, t: t * np.where(x > 0, five_points(x), x))
    with mock.patch.object(sparsity, "entries", wraps=sparsity.entries) as spy:
        for t in (0.0, 1.0, 2.0):
            x = RNG.normal(size=16)
            found = operator(x, t)
            assert_allclose(found.toarray()[x > 0], t * jacfwd(five_points)(x)[x > 0])
            found.eliminate_zeros()
    assert spy.call_count == 1


def colours(groups):
    return sum(group.colours.max() + 1 for group in groups if group)


def entries(f, n):
    pattern = jacobian_sparsity(f)(np.ones(n))
    return *pattern.nonzero(), pattern.shape


def test_how_many_colours():
    assert colours(colouring.by_both(*entries(five_points, 40 * 40))) <= 7
    assert colours(colouring.by_both(*entries(lambda x: x.reshape(2, -1).sum(1), 500))) == 1
    assert colours(colouring.by_both(*entries(arrow, 500))) == 3
    assert colours([colouring.by_symmetry(*entries(arrow, 500))]) == 2


def test_a_large_grid():
    u, line = (
        np.linspace(0, 1, 200**2),
        sparse.diags_array([1.0, -2, 1], offsets=[-1, 0, 1], shape=(200, 200)),
    )
    expected = sparse.kronsum(line, line) + sparse.diags_array(np.exp(u))
    assert abs(sparse_jacobian(five_points)(u) - expected).max() < 1e-12


def test_containers_are_laid_out_as_by_flatten():
    def f(p, s):
        return {"z": p["b"] * s, "y": (p["a"] ** 2, "text")}

    found = sparse_jacobian(f, (0, 1))({"b": 3.0, "a": np.array([1.0, 2.0])}, 5)
    assert_allclose(found.toarray(), [[2, 0, 0, 0], [0, 4, 0, 0], [0, 0, 5, 3]])


def test_an_opaque_primitive_is_dense():
    doubled = primitive(lambda x: 2 * x)
    def_linear(doubled)
    found = sparse_jacobian(lambda x: np.append(doubled(x[:3]).sum() * x[3:], x[0]))(np.ones(5))
    assert_allclose(found.toarray(), [[2, 2, 2, 6, 0], [2, 2, 2, 0, 6], [1, 0, 0, 0, 0]])
    assert jacobian_sparsity(doubled)(np.ones(3)).nnz == 9


def test_a_backward_rule_that_needs_numbers():
    squared = custom_vjp(np.square)
    squared.defvjp(lambda x: (x**2, x), lambda x, ct: (2 * x * [*map(float, ct)],))
    assert_allclose(sparse_jacobian(squared)(np.arange(3.0)).toarray(), np.diag([0, 2, 4]))


def test_pickling_after_a_call():
    operator = sparse_jacobian(five_points)
    expected = operator(np.ones(9)).toarray()
    assert_array_equal(pickle.loads(pickle.dumps(operator))(np.ones(9)).toarray(), expected)


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: sparse_jacobian(np.sin)(np.ones(2, complex)), "real inputs"),
        (lambda: sparse_hessian(np.sin)(np.ones(2)), "scalar"),
        (lambda: fwdgrad.deriv(sparse_jacobian(np.sin))(np.ones(2)), "outermost"),
        (
            lambda: fwdgrad.deriv(lambda a: sparse_jacobian(lambda x: a * x)(np.ones(2)))(1.0),
            "outermost",
        ),
        (lambda: sparse_jacobian(lambda x: x / x.sum())(np.ones(10**6)), r"GB.*linearize"),
        (lambda: jacfwd(np.sin)(np.ones(10**6)), r"1,000,000 by 1,000,000.*sparse_jacobian"),
        (lambda: fwdgrad.jacrev(np.sin)(np.ones(10**6)), r"16,000.0 GB"),
        (lambda: hessian(lambda x: x @ x)(np.ones(10**6)), "sparse_hessian"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(DifferentiationError, match=message):
        call()


@pytest.mark.parametrize(
    "upwind",
    [
        lambda u, ahead, behind: np.where((u > 0)[1:-1], behind, ahead),
        lambda u, ahead, behind: 1.0 * (u > 0)[1:-1] * behind + 1.0 * (u <= 0)[1:-1] * ahead,
    ],
)
def test_a_part_of_a_mask_is_no_constant(upwind):
    def f(u):
        return upwind(u, u[2:] - u[1:-1], u[1:-1] - u[:-2])

    expected = sum(np.eye(3, 5, k) for k in range(3)) > 0
    assert_array_equal(jacobian_sparsity(f)(np.ones(5)).toarray(), expected)


def defects(z):
    out = np.zeros(39)
    for k in range(39):
        out[k] = z[k + 1] - z[k] - 0.1 * np.sin(z[k])
    return out


def upwinded(z):
    return np.array([z[k] * (z[k - 1] if z[0] > 0 else z[k + 1]) for k in range(1, 39)])


@pytest.mark.parametrize(
    "f", [defects, upwinded, np.diff, lambda z: z[:3] * z[np.argmax(z[:2])], lambda z: np.ones(2)]
)
def test_under_jit(f, backend):
    def total(z):
        return np.sum(f(z) ** 2)

    compiled = fwdgrad.jit(lambda z: (sparse_jacobian(f)(z), {"H": sparse_hessian(total)(z)}))
    for z in np.random.default_rng(0).normal(size=(6, 40)):
        first, second = compiled(z)
        assert type(first) is type(second["H"]) is type(sparse_jacobian(f)(z))
        assert_allclose(first.toarray(), jacfwd(f)(z), atol=1e-14)
        assert_allclose(second["H"].toarray(), hessian(total)(z), atol=1e-13)


def test_a_pattern_that_cannot_fit_is_refused():
    with pytest.raises(MemoryError, match=r"sparsity pattern.*linearize") as caught:
        sparse_jacobian(np.cumsum)(np.ones(1_000_000))
    assert isinstance(caught.value, DifferentiationError)
