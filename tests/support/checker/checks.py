"""What is checked of every case. `CHECKS` lists it all."""

import functools
import inspect
import itertools
import warnings

import numpy as np
import pytest
from backends import BACKENDS, using
from numpy.testing import assert_array_equal

from fwdgrad import DifferentiationError, jit, jvp, linearize, speed_ups

from .cases import Case, is_too_new, markers_in
from .differences import assert_matches_differences, difference, stated_tangent
from .modes import cotangents, directions, forward, pull, push, push_two, traced_sets
from .nested import assert_close, assert_same_value, epsilon, leaves, outline, varies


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
        stated = stated_tangent(case, vs, traced)
        assert_matches_differences(tangent, slopes, stated, expected, eps**0.4, f"tangent, {what}")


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
        stated = stated_tangent(case, us, inner)  # it is linear, so it has no curvature
        assert_matches_differences(found, expected, stated, value, eps**0.28, what)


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
        same_inputs = markers_in((args, kwargs)) == markers_in((case.args, case.kwargs))
        if same_inputs and len(args) != len(case.args):
            yield Case(case.fun, args, kwargs)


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


def check_memory_order(case):
    """It decides whether a write through `ravel` or `reshape` reaches the array."""

    def orders(*inputs):
        arrays = [x for x in leaves(case(*inputs)) if np.ndim(x) > 1 and varies(x)]
        seen.append([(x.flags.c_contiguous, x.flags.f_contiguous) for x in arrays])
        return 0.0

    for order in "CF":
        inputs = [np.asarray(x, order=order) if np.ndim(x) > 1 else x for x in case.inputs()]
        seen = []
        orders(*[x.copy("K") if np.ndim(x) else x for x in inputs])
        forward(orders, inputs)
        assert seen[1] == seen[0], f"(C, F) is {seen[1]} for NumPy's {seen[0]}, inputs in {order}"


def check_warnings(case):
    def emitted(run):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            run(case.inputs())
        return {warning.category: str(warning.message) for warning in caught}

    allowed = emitted(lambda inputs: case(*inputs))
    ours = emitted(lambda inputs: forward(lambda *xs: forward(case, xs), inputs))
    assert ours.keys() <= allowed.keys(), f"NumPy does not warn: {ours}"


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


def pairing(us, vs):
    """The terms of the product of a cotangent and a tangent, in autograd's complex convention."""
    return np.concatenate([np.zeros(0), *[np.real(np.ravel(u * v)) for u, v in zip(us, vs)]])


def assert_transposed(transpose, us, tangent, vs, eps, what):
    """``tangent`` is the image of ``vs`` under a map, so ``us . tangent == transpose(us) . vs``.

    An infinite or NaN tangent must spoil the right side too. A zero cotangent times such a partial
    is zero, so with zeros in those entries of ``us`` both sides must be finite again, and equal.
    """
    tangents = [g for g in leaves(tangent) if varies(g)]
    if not all(np.all(np.isfinite(g)) for g in tangents):
        is_hidden = np.all(np.isfinite(pairing(transpose(us), vs)))
        assert not is_hidden, f"{what}: the cotangent is finite, although the tangent is not"
        us = [np.where(np.isfinite(g), u, 0)[()] for u, g in zip(us, tangents)]
        tangents = [np.where(np.isfinite(g), g, 0) for g in tangents]
    cotangent = list(transpose(us))
    assert outline(cotangent) == outline(vs), f"{what}: the cotangent is {outline(cotangent)}"
    ahead, back = pairing(us, tangents), pairing(cotangent, vs)
    assert np.all(np.isfinite(back)), f"{what}: the cotangent of finite tangents is {cotangent}"
    tolerance = 1e4 * eps * max(1.0, np.abs(ahead).sum(), np.abs(back).sum())
    assert abs(ahead.sum() - back.sum()) <= tolerance, f"{what}: {ahead.sum()} != {back.sum()}"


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
        transpose = functools.partial(pull, case, inputs, traced=traced)
        assert_transposed(transpose, us, tangent, chosen, eps, f"transposed, inputs {traced}")


def check_forward_over_reverse(case):
    """Against forward over forward, which is checked against differences."""
    inputs = case.inputs()
    value, vs, ws = case(*inputs), directions(inputs, 3), directions(inputs, 4)
    us = cotangents(value, 6)
    second = jvp(lambda *xs: jvp(case, xs, vs)[1], inputs, ws)[1]

    def transpose(us):
        return jvp(lambda *xs: pull(case, xs, us), inputs, ws)[1]

    assert_transposed(transpose, us, second, vs, epsilon(inputs, value), "forward over reverse")


def assert_compiles(f, inputs, vs, recordings):
    """The compiled ``f`` is run at another point than it was recorded at, on each backend.

    If that point takes a second recording, it is run once more: the result that is compared
    always comes from compiled code.
    """
    runs = []

    def counted(inputs, vs):
        runs.append(None)
        return f(inputs, vs)

    nearby = [type(x)(x * 0.999) if type(x) in (float, complex) else x * 0.999 for x in inputs]
    nearby = [np.asarray(y) if isinstance(x, np.ndarray) else y for x, y in zip(inputs, nearby)]
    expected = f(inputs, vs)
    for backend in BACKENDS:
        runs.clear()
        with using(backend):
            compiled = jit(counted)
            compiled(nearby, directions(vs, 5))
            for _ in range(recordings - 1):
                compiled(inputs, vs)
            recorded = len(runs)
            found = compiled(inputs, vs)
        assert len(runs) == recorded, f"compiled ({backend}) ran the Python function again"
        assert recorded == recordings, f"compiled ({backend}): {recorded} runs, not {recordings}"
        assert outline(found) == outline(expected), f"compiled ({backend}) is {outline(found)}"
        assert_close(
            found, expected, 1000 * epsilon(inputs, expected), f"compiled ({backend})", 1.0
        )


def check_compiled(case):
    def every_mode(inputs, vs):
        return jvp(case, inputs, vs), pull(case, inputs, us), push_two(case, inputs, vs, ws)

    inputs = case.inputs()
    us, ws = cotangents(case(*inputs), 6), directions(inputs, 2)
    assert_compiles(every_mode, inputs, directions(inputs, 1), case.recordings)


def check_speed_ups(case):
    """Each mode gives the same with all speed-ups off, and with those of large arrays forced on."""
    inputs = case.inputs()
    value, vs, ws = case(*inputs), directions(inputs, 1), directions(inputs, 2)
    us, eps = cotangents(value, 6), epsilon(inputs, value)

    def every_mode():
        second = jvp(lambda *xs: jvp(case, xs, vs)[1], inputs, ws)
        return jvp(case, inputs, vs), pull(case, inputs, us), push_two(case, inputs, vs, ws), second

    with speed_ups.switched("off"):
        expected = every_mode()
    for setting in ("on", "forced"):
        with speed_ups.switched(setting):
            found = every_mode()
        assert outline(found) == outline(expected), f"with speed-ups {setting}: {outline(found)}"
        assert_close(found, expected, 1000 * eps, f"speed-ups {setting}", 1.0)


CHECKS = [
    check_first_order,
    check_second_order,
    check_spellings,
    check_single_precision,
    check_arguments_are_unmodified,
    check_memory_order,
    check_warnings,
    check_batched,
    check_batched_twice,
    check_transposed,
    check_forward_over_reverse,
    check_compiled,
    check_speed_ups,
]
