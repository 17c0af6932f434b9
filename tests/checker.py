"""The one checker for every rule. A test module lists its cases, one line for each rule:

    CASES = [
        case(np.sum, real(2, 3), axis=-1, keepdims=True),
        case(np.concatenate, [real(2), np.ones(3), complex_(1)]),
        case(lambda x: x[::2], exactly([0.0, 1.0, 0.0])),
    ]

    @each(CASES)
    def test_rule(case):
        check(case)

A marker (`real`, `positive`, `complex_`, `exactly`, `python`) stands for an argument that is
differentiated, also inside a list, tuple or keyword. Every other argument is a constant.
"""

import copy
import dataclasses
import inspect
import itertools
import warnings
from collections.abc import Callable

import numpy as np
import pytest
import scipy
from backends import BACKENDS, using
from numpy.lib import NumpyVersion
from numpy.testing import assert_allclose, assert_array_equal

from fwdgrad import DifferentiationError, custom_jvp, jacfwd, jit, jvp, linearize, make_vjp

# ----- Markers -----


@dataclasses.dataclass(frozen=True)
class Marker:
    label: str
    draw: Callable  # from a random generator to a value

    def __repr__(self):
        return self.label


def real(*shape, low=-2.0, high=2.0):
    """Uniform random numbers. With no shape, a NumPy scalar."""
    return Marker(f"real{list(shape)}", lambda rng: np.asarray(rng.uniform(low, high, shape))[()])


def positive(*shape):
    return real(*shape, low=0.5, high=2.5)


def complex_(*shape, low=-1.5, high=1.5):
    def draw(rng):
        return np.asarray(rng.uniform(low, high, shape) + 1j * rng.uniform(low, high, shape))[()]

    return Marker(f"complex{list(shape)}", draw)


def exactly(values):
    """These very numbers, in their memory order. A 0-d array stays one."""
    array = np.asarray(values)
    array = array if array.dtype.kind in "fc" else array.astype(float)
    value = array if isinstance(values, np.ndarray) else array[()]
    return Marker(f"exactly{list(array.shape)}", lambda rng: copy.deepcopy(value))


def python(marker):
    """A scalar marker as a Python float or complex."""
    return Marker(f"python_{marker}", lambda rng: marker.draw(rng).item())


# ----- Cases -----


@dataclasses.dataclass(frozen=True)
class Case:
    """A call. Called itself, it takes one value for each marker."""

    fun: Callable
    args: tuple
    kwargs: dict
    skipped: tuple = ()

    def without(self, *checks):
        """The same case, for a call to which some of `CHECKS` do not apply. Say why beside it."""
        return dataclasses.replace(self, skipped=self.skipped + checks)

    def inputs(self):
        rng = np.random.default_rng(0)
        return [marker.draw(rng) for marker in _markers((self.args, self.kwargs))]

    def __call__(self, *inputs):
        given = iter(inputs)
        args, kwargs = map_leaves(
            lambda x: next(given) if isinstance(x, Marker) else x, (self.args, self.kwargs)
        )
        return self.fun(*args, **kwargs)

    def __str__(self):
        name = getattr(self.fun, "__name__", type(self.fun).__name__)
        if name == "<lambda>" and hasattr(self.fun, "__code__"):
            name = f"line{self.fun.__code__.co_firstlineno}"
        args, kwargs = map_leaves(_label, (self.args, self.kwargs))
        words = [*map(str, args), *(f"{key}={value}" for key, value in kwargs.items())]
        return f"{name}({','.join(words)})".replace(" ", "").replace("'", "")


def case(fun, /, *args, **kwargs):
    return Case(fun, args, kwargs)


# The cases were written for these versions or later, where none is ever left out.
OLDER_LIBRARY = NumpyVersion(np.__version__) < "2.4.0" or NumpyVersion(scipy.__version__) < "1.17.0"


def is_too_new(case):
    """Whether an older NumPy or SciPy cannot make the call even with nothing traced."""
    if OLDER_LIBRARY:
        try:
            with warnings.catch_warnings(action="ignore"):
                case(*case.inputs())
        except (AttributeError, NotImplementedError, TypeError, ValueError):
            return True
    return False


def each(cases):
    return pytest.mark.parametrize("case", cases, ids=str)


def check(case):
    assert case.inputs(), "a case needs at least one marker"
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # check_warnings compares them with NumPy's
        for one_check in CHECKS:
            if one_check not in case.skipped:
                one_check(case)


def check_mistake(case):
    """A call that NumPy rejects raises NumPy's error, and is not taken for a missing rule."""
    with pytest.raises((ValueError, TypeError, IndexError)) as expected:
        case(*case.inputs())
    with pytest.raises(expected.type) as found:
        forward(case, case.inputs())
    assert not isinstance(found.value, DifferentiationError)


def _label(x):
    if isinstance(x, np.ndarray):
        return f"array{list(x.shape)}"
    return getattr(x, "__name__", type(x).__name__) if callable(x) else x


# ----- Nested values, without the help of the code under test -----


def map_leaves(fun, tree):
    if isinstance(tree, dict):
        return {key: map_leaves(fun, value) for key, value in tree.items()}
    if not isinstance(tree, tuple | list):
        return fun(tree)
    parts = [map_leaves(fun, part) for part in tree]
    return type(tree)(*parts) if hasattr(tree, "_fields") else type(tree)(parts)


def leaves(tree):
    found = []
    map_leaves(found.append, tree)
    return found


def outline(tree):
    """The containers of ``tree`` as text, with a shape and dtype for each leaf."""
    return repr(map_leaves(lambda x: f"{np.asarray(x).dtype}{list(np.shape(x))}", tree))


def varies(x):
    return (x.dtype if hasattr(x, "dtype") else np.asarray(x).dtype).kind in "fc"


def epsilon(*trees):
    """The rounding error of the least precise number in ``trees``, and at least that of a double."""
    dtypes = [np.asarray(x).dtype for x in leaves(trees) if varies(x)]
    return max(float(np.finfo(dtype).eps) for dtype in [np.float64, *dtypes])


def assert_close(found, expected, tolerance, what, scale=0.0):
    """Leaf by leaf, relative to the largest finite entry of the leaf or to ``scale``."""
    for a, b in zip(leaves(found), leaves(expected), strict=True):
        if not varies(b):
            assert_array_equal(a, b, err_msg=what)
            continue
        size = max(scale, _largest(b))
        assert_allclose(a, b, rtol=0, atol=tolerance * size, err_msg=what)


def assert_same_value(found, expected, what):
    assert outline(found) == outline(expected), f"{what}: {outline(found)} != {outline(expected)}"
    assert_close(found, expected, 100 * epsilon(expected), what, scale=1.0)


def _largest(x):
    return float(np.max(np.abs(np.asarray(x)), where=np.isfinite(x), initial=0))


# ----- Directions and finite differences -----


def directions(inputs, seed):
    """A random tangent for each input."""
    rng = np.random.default_rng(seed)

    def draw(x):
        shape, dtype = (
            getattr(x, "shape", ()),
            x.dtype if hasattr(x, "dtype") else np.dtype(type(x)),
        )
        re, im = rng.uniform(0.5, 1, (2, *shape)) * rng.choice([-1, 1], (2, *shape))
        return np.asarray(re + 1j * im if dtype.kind == "c" else re, dtype)[()]

    return [draw(x) for x in inputs]


def traced_sets(count):
    """All the inputs together, and then each alone."""
    return [tuple(range(count))] + ([(i,) for i in range(count)] if count > 1 else [])


def push(f, inputs, vs, traced):
    """``jvp`` of ``f(*inputs)`` in which only the inputs at the positions ``traced`` are traced."""

    def partial(*chosen):
        given = dict(zip(traced, chosen))
        return f(*[given.get(i, x) for i, x in enumerate(inputs)])

    return jvp(partial, [inputs[i] for i in traced], [vs[i] for i in traced])


def difference(f, vs, traced, step):
    """The central difference of ``f``, as a function of the same inputs. Only NumPy takes part."""

    def moved(x, shift):
        if not isinstance(x, np.ndarray):
            return type(x)(x + shift)
        return np.add(x, shift, out=np.empty_like(x))  # in the memory order of x

    def slope(*inputs):
        ahead, behind = (
            leaves(f(*[moved(x, h * vs[i]) if i in traced else x for i, x in enumerate(inputs)]))
            for h in (step, -step)
        )
        return [
            np.subtract(a, b) / (2 * step) if varies(a) else np.zeros_like(a)
            for a, b in zip(ahead, behind)
        ]

    return slope


def assert_matches_differences(tangent, slopes, value, tolerance, what):
    for found, slope, y in zip(leaves(tangent), slopes, leaves(value), strict=True):
        expected = np.where(np.isfinite(y), slope, found)  # infinity and NaN have no differences
        assert_close(found, expected, tolerance, what, scale=max(1.0, _largest(y)))


def forward(case, inputs):
    return jvp(case, inputs, directions(inputs, 1))


# ----- The checks -----


def check_first_order(case):
    if is_too_new(case):
        pytest.skip("the installed NumPy or SciPy cannot make this call")
    inputs = case.inputs()
    vs, expected = directions(inputs, 1), case(*inputs)
    eps = epsilon(inputs, expected)
    for traced in traced_sets(len(inputs)):
        value, tangent = push(case, inputs, vs, traced)
        what = f"tracing inputs {traced}"
        assert_same_value(value, expected, f"value, {what}")
        assert outline(tangent) == outline(expected), f"tangent is {outline(tangent)}, {what}"
        slopes = difference(case, vs, traced, eps ** (1 / 3))(*inputs)
        assert_matches_differences(tangent, slopes, expected, eps**0.4, f"tangent, {what}")


def check_second_order(case):
    """Also with two inputs at different levels, and always with an inner tangent that is traced."""
    inputs = case.inputs()
    count, value = len(inputs), case(*inputs)
    us, vs, ws = (directions(inputs, seed) for seed in (2, 3, 4))
    eps = epsilon(inputs, value)
    pairs = [(traced, traced) for traced in traced_sets(count)]
    pairs += [((i,), ((i + 1) % count,)) for i in range(count) if count > 1]
    for inner, outer in pairs:

        def tangent(*both, inner=inner):
            return push(case, both[:count], both[count:], inner)[1]

        traced = (*outer, *range(count, 2 * count))
        found = push(tangent, inputs + vs, ws + us, traced)[1]
        what = f"second derivative, inputs {outer} over {inner}"
        assert outline(found) == outline(value), f"{what} is {outline(found)}"
        step = eps ** (1 / 4)
        curvatures = difference(difference(case, vs, inner, step), ws, outer, step)(*inputs)
        slopes = difference(case, us, inner, eps ** (1 / 3))(*inputs)
        expected = [a + b for a, b in zip(curvatures, slopes)]
        assert_matches_differences(found, expected, value, eps**0.28, what)


def check_spellings(case):
    """Passing the arguments by keyword, or by position, changes nothing."""
    inputs = case.inputs()
    for spelling in _spellings(case):
        try:
            spelling(*inputs)
        except TypeError:
            continue  # NumPy does not take all that its signatures promise
        value, tangent = forward(spelling, inputs)
        assert_same_value(value, spelling(*inputs), f"value of {spelling}")
        assert_same_value(tangent, forward(case, inputs)[1], f"tangent of {spelling}")


def _spellings(case):
    try:
        signature = inspect.signature(case.fun)
        given = signature.bind(*case.args, **case.kwargs).arguments
    except (TypeError, ValueError):
        return
    parameters = signature.parameters.values()
    if any(p.kind is p.VAR_POSITIONAL for p in parameters):
        return
    positional = [p for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
    fixed = sum(p.kind is p.POSITIONAL_ONLY for p in positional)
    named = {p.name: arg for p, arg in zip(positional[fixed:], case.args[fixed:])}
    candidates = [(case.args[:fixed], named | case.kwargs)]

    def can_be_spelled(p):
        return p.name in given or p.default is not np._NoValue

    leading = list(itertools.takewhile(can_be_spelled, positional))
    while leading and leading[-1].name not in given:
        leading.pop()
    rest = {k: v for k, v in case.kwargs.items() if k not in [p.name for p in leading]}
    candidates.append((tuple(given.get(p.name, p.default) for p in leading), rest))
    for args, kwargs in candidates:
        same_inputs = _markers((args, kwargs)) == _markers((case.args, case.kwargs))
        if same_inputs and len(args) != len(case.args):
            yield Case(case.fun, args, kwargs)


def _markers(tree):
    return [x for x in leaves(tree) if isinstance(x, Marker)]


def check_single_precision(case):
    def single(x):
        if type(x) in (float, complex):
            return x
        return x.astype(np.complex64 if x.dtype.kind == "c" else np.float32)

    doubles = case.inputs()
    inputs = [single(x) for x in doubles]
    vs, expected = directions(doubles, 1), case(*inputs)
    for traced in traced_sets(len(inputs)):
        value, tangent = push(case, inputs, vs, traced)
        what = f"in single precision, tracing inputs {traced}"
        assert_same_value(value, expected, f"value {what}")
        assert outline(tangent) == outline(expected), f"tangent is {outline(tangent)} {what}"
        precise = push(case, doubles, vs, traced)[1]
        assert_close(tangent, precise, epsilon(inputs, value) ** 0.45, f"tangent {what}", 1.0)


def check_arguments_are_unmodified(case):
    inputs = case.inputs()
    vs = directions(inputs, 1)
    arrays = [x for x in leaves((inputs, vs, case.args, case.kwargs)) if isinstance(x, np.ndarray)]
    before = [x.copy() for x in arrays]
    results = leaves(jvp(case, inputs, vs))
    for array, original in zip(arrays, before):
        assert_array_equal(array, original, err_msg="an argument was modified")
    for result, argument in itertools.product(results, inputs + vs):
        assert not np.shares_memory(result, argument), "a result shares an argument's memory"


def check_warnings(case):
    def emitted(run):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            run(case.inputs())
        return {warning.category: str(warning.message) for warning in caught}

    allowed = emitted(lambda inputs: case(*inputs))
    ours = emitted(lambda inputs: forward(lambda *xs: forward(case, xs), inputs))
    assert ours.keys() <= allowed.keys(), f"NumPy does not warn: {ours}"


def assert_compiles(f, inputs, vs):
    """The compiled ``f`` is run at another point than it was recorded at, on each backend."""
    nearby = [type(x)(x * 0.999) if type(x) in (float, complex) else x * 0.999 for x in inputs]
    nearby = [np.asarray(y) if isinstance(x, np.ndarray) else y for x, y in zip(inputs, nearby)]
    expected = f(inputs, vs)
    for backend in BACKENDS:
        with using(backend):
            compiled = jit(f)
            compiled(nearby, directions(vs, 5))
            found = compiled(inputs, vs)
        assert outline(found) == outline(expected), f"compiled ({backend}) is {outline(found)}"
        assert_close(
            found, expected, 1000 * epsilon(inputs, expected), f"compiled ({backend})", 1.0
        )


def check_compiled(case):
    def every_mode(inputs, vs):
        return jvp(case, inputs, vs), pull(case, inputs, us), push_two(case, inputs, vs, ws)

    inputs = case.inputs()
    us, ws = cotangents(case(*inputs), 6), directions(inputs, 2)
    assert_compiles(every_mode, inputs, directions(inputs, 1))


def push_two(f, inputs, vs, ws, traced=None):
    """The tangents along ``vs`` and ``ws``, from one batch."""

    def along(t):
        moved = [
            _with_tangent(x, t[0], v, t[1], w) if traced is None or i in traced else x
            for i, (x, v, w) in enumerate(zip(inputs, vs, ws))
        ]
        return [y for y in leaves(f(*moved)) if varies(y)]

    return jacfwd(along)(np.zeros(2))


@custom_jvp
def _with_tangent(x, s, v, t, w):
    return x


_with_tangent.defjvp(lambda p, g: (_with_tangent(*p), g[0] + g[1] * p[2] + g[3] * p[4]))


def cotangents(value, seed):
    return directions([y for y in leaves(value) if varies(y)], seed)


def pull(f, inputs, us, traced=None):
    traced = range(len(inputs)) if traced is None else traced

    def varying(*inputs):
        return [y for y in leaves(f(*inputs)) if varies(y)]

    return make_vjp(varying, tuple(traced))(*inputs)[0](us)


def pairing(us, vs):
    """The terms of the product of a cotangent and a tangent, in autograd's complex convention."""
    return np.concatenate([np.zeros(0), *[np.real(np.ravel(u * v)) for u, v in zip(us, vs)]])


def assert_transposed(us, tangent, cotangent, vs, eps, what):
    ahead = pairing(us, [g for g in leaves(tangent) if varies(g)])
    back = pairing(cotangent, vs)
    if np.all(np.isfinite(ahead)):
        tolerance = 1e4 * eps * max(1.0, np.abs(ahead).sum(), np.abs(back).sum())
        assert abs(ahead.sum() - back.sum()) <= tolerance, f"{what}: {ahead.sum()} != {back.sum()}"


def check_batched(case):
    inputs = case.inputs()
    vs, ws, eps = directions(inputs, 1), directions(inputs, 2), epsilon(inputs, case(*inputs))
    for traced in traced_sets(len(inputs)):
        batches = push_two(case, inputs, vs, ws, traced)
        for k, along in enumerate((vs, ws)):
            expected = [g for g in leaves(push(case, inputs, along, traced)[1]) if varies(g)]
            found = [batch[..., k] for batch in batches]
            assert outline(found) == outline(expected), f"batched is {outline(found)}"
            assert_close(found, expected, 1000 * eps, f"batched, inputs {traced}", 1.0)


def check_batched_twice(case):
    """The inner batch is then one more axis of the values, which the outer one must stay clear of."""
    inputs = case.inputs()
    vs, ws, every = directions(inputs, 3), directions(inputs, 4), tuple(range(len(inputs)))
    second = jvp(lambda *xs: jvp(case, xs, vs)[1], inputs, ws)[1]
    both = push_two(lambda *xs: push_two(case, xs, ws, vs, every), inputs, ws, vs, every)
    found, expected = [x[..., 1, 0] for x in both], [g for g in leaves(second) if varies(g)]
    assert_close(found, expected, epsilon(inputs, case(*inputs)) ** 0.6, "batched twice", 1.0)


def check_transposed(case):
    """The recorded map gives the same tangent, and its transpose the same dot product."""
    inputs = case.inputs()
    value, vs = case(*inputs), directions(inputs, 1)
    us, eps = cotangents(value, 6), epsilon(inputs, value)
    for traced in traced_sets(len(inputs)):
        chosen, tangent = [vs[i] for i in traced], push(case, inputs, vs, traced)[1]
        replayed = linearize(case, traced)(*inputs)[1](chosen)
        assert outline(replayed) == outline(tangent), f"replayed is {outline(replayed)}"
        assert_close(replayed, tangent, 1000 * eps, f"replayed, inputs {traced}", 1.0)
        cotangent = pull(case, inputs, us, traced)
        assert outline(list(cotangent)) == outline(chosen), f"cotangent is {outline(cotangent)}"
        assert_transposed(us, tangent, cotangent, chosen, eps, f"transposed, inputs {traced}")


def check_forward_over_reverse(case):
    """Against forward over forward, which is checked against differences."""
    inputs = case.inputs()
    value, vs, ws = case(*inputs), directions(inputs, 3), directions(inputs, 4)
    us = cotangents(value, 6)
    second = jvp(lambda *xs: jvp(case, xs, vs)[1], inputs, ws)[1]
    product = jvp(lambda *xs: pull(case, xs, us), inputs, ws)[1]
    assert_transposed(us, second, product, vs, epsilon(inputs, value), "forward over reverse")


CHECKS = [
    check_first_order,
    check_second_order,
    check_spellings,
    check_single_precision,
    check_arguments_are_unmodified,
    check_warnings,
    check_batched,
    check_batched_twice,
    check_transposed,
    check_forward_over_reverse,
    check_compiled,
]
