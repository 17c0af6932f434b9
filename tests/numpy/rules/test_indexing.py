import numpy as np
from checker import case, check, check_mistake, complex_, each, real
from hypothesis import given, settings
from hypothesis import strategies as st

from fwdgrad.numpy.indexing import coordinates, normal_index
from fwdgrad.numpy.linear_core import scatter

MASK = np.array([[True, False, True], [False, False, True]])
INDICES = [
    1,
    (-1, np.int8(2), 3),
    np.s_[::-1, 1:, 9:0:-2],
    np.s_[None, ..., 0, None],
    (),
    MASK,
    np.s_[:, [True, False, True]],
    (MASK, [0, 1, 1]),
    True,
    (0, np.False_),
    np.s_[[0, 1], :, [3, 0]],
    np.s_[:, [0, 1], ..., [3, 0]],
    np.s_[0, :, [1, 2]],
    np.s_[:, [[0], [2]], [1, -1]],
    [1, 1, 0, 1],
    np.array(1),
    [],
    np.s_[:, 2:1],
]


def indexed(x, index):
    return x[index]


CASES = [
    *[case(indexed, real(2, 3, 4), index) for index in INDICES],
    *[case(indexed, real(), index) for index in [(), ..., None, True]],
    case(indexed, complex_(3), [2, 2]),
    case(lambda x: x[x > 0], real(2, 3)),
    case(lambda x: x[np.argmax(x)], real(4)),
    case(lambda a, v: scatter(a, v, slice(1, None)), real(3, 2), real(2)),
    case(lambda a, v: scatter(a, v, 1, 0), real(3, 2), real()),
    case(lambda a, v: scatter(a, v, np.array([2, 0, 2])), real(3, 2), real(3, 1)),
    case(lambda a, v: scatter(a, v, np.array([2, 0, 2]), accumulate=True), real(3), real(3)),
    case(lambda a, v: scatter(a, v, np.array([True, False, True])), complex_(3), complex_(2)),
    case(lambda a, v: scatter(a, v, ..., 1, accumulate=True), real(3, 2), real(3)),
]
MISTAKES = [case(indexed, real(2), index) for index in [2, [2], (0, 0), 1.0, [True], (..., ...)]]


@st.composite
def shapes_and_indices(draw):
    """Each entry of the index is drawn together with the axes that it consumes."""
    length, gathered = st.integers(1, 3), draw(st.integers(0, 2))
    rng = np.random.default_rng(draw(st.integers(0, 99)))
    kinds = st.sampled_from(["int", "slice", "none", "array", "mask", "flag", "ellipsis"])
    shape, index, has_ellipsis = [], [], False
    for kind in draw(st.lists(kinds, max_size=5)):
        if kind in ("none", "flag"):
            index.append(None if kind == "none" else bool(gathered))
        elif kind == "ellipsis" and not has_ellipsis:
            shape += draw(st.lists(length, max_size=2))
            index.append(...)
            has_ellipsis = True
        elif kind == "mask":
            axes = draw(st.lists(st.integers(2, 3), min_size=1, max_size=2))
            shape += axes
            index.append((rng.permutation(np.prod(axes)) < gathered).reshape(axes))
        else:
            shape.append(n := draw(length))
            if kind == "array":
                size = draw(st.sampled_from([(), (1,), (gathered,), (2, 1), (2, gathered)]))
                index.append(rng.integers(-n, n, size))
            else:
                index.append(draw(st.integers(-n, n - 1) if kind == "int" else st.slices(n)))
    if not has_ellipsis:
        shape += draw(st.lists(length, max_size=1))
    return tuple(shape), tuple(index)


@settings(derandomize=True, database=None, deadline=None, max_examples=400)
@given(shapes_and_indices())
def test_coordinates_name_the_elements_that_numpy_selects(shape_and_index):
    shape, index = shape_and_index
    found, found_shape = coordinates(normal_index(index), shape)
    assert found_shape == np.empty(shape)[index].shape
    for along, positions, length in zip(found, np.indices(shape), shape, strict=True):
        np.testing.assert_array_equal(
            np.broadcast_to(along, found_shape) % length, positions[index]
        )


@each(CASES)
def test_rule(case):
    check(case)


@each(MISTAKES)
def test_a_mistake_raises_what_numpy_raises(case):
    check_mistake(case)
