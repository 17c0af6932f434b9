"""Tuples, lists, dicts, named tuples and dataclasses, as arguments and as results."""

import dataclasses
import functools
from collections import OrderedDict, defaultdict, namedtuple

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fwdgrad import DifferentiationError, deriv, make_jvp
from fwdgrad.extend import vspace

Pair = namedtuple("Pair", "left right")
Point = namedtuple("Point", "x y")


@dataclasses.dataclass(frozen=True)
class Spring:
    stiffness: float
    ends: Pair
    coils: int = dataclasses.field(default=3, metadata={"static": True})

    def __post_init__(self):
        if self.stiffness <= 0:
            raise ValueError("stiffness must be positive")

    @functools.cached_property
    def force(self):
        return self.stiffness * (self.ends.right - self.ends.left)


@dataclasses.dataclass(slots=True)
class Slotted:
    a: float
    b: float


@pytest.mark.parametrize(
    "build",
    [
        lambda a, b: (a, b),
        lambda a, b: [a, [(), {}, (b,)]],
        lambda a, b: {"a": a, 2: b, None: "text"},
        lambda a, b: OrderedDict(z=a, a=b),
        lambda a, b: defaultdict(list, a=a, b=b),
        lambda a, b: Spring(a, Pair(b, a), coils=7),
        Pair,
        Slotted,
    ],
)
def test_a_container_keeps_its_type_in_both_directions(build):
    value, tangent = make_jvp(lambda tree: tree)(build(1.0, 2.0))(build(3.0, 4.0))
    assert (value, tangent) == (build(1.0, 2.0), build(3.0, 4.0))
    assert type(value) is type(tangent) is type(build(1.0, 2.0))
    assert deriv(lambda x: build(x * x, x**3))(2.0) == build(4.0, 12.0)


def test_dicts_match_by_key_and_not_by_order():
    assert make_jvp(lambda p: p["a"] - p["b"])({"a": 1.0, "b": 2.0})({"b": 1.0, "a": 5.0})[1] == 4.0


def test_what_cannot_vary_passes_through():
    def f(p):
        assert p["flag"] is True
        return p["x"] ** 2, p["name"], p["missing"]

    p = {"x": 3.0, "name": "run", "missing": None, "flag": True}
    assert make_jvp(f)(p)(p | {"x": 1.0}) == ((9.0, "run", None), (6.0, "run", None))


def test_a_static_field_stays_an_integer():
    assert deriv(lambda s: sum(s.stiffness for _ in range(s.coils)))(Spring(2.0, Pair(0, 1))) == 3


def test_a_tangent_need_not_pass_the_checks_of_its_dataclass():
    assert deriv(lambda x: Spring(5 - x, Pair(x, x)))(1.0).stiffness == -1.0


def test_a_cached_property_is_computed_afresh():
    spring = Spring(2.0, Pair(1.0, 4.0))
    assert spring.force == 6.0
    assert make_jvp(lambda s: s.force)(spring)(Spring(1.0, Pair(0.0, 5.0))) == (6.0, 13.0)


@pytest.mark.parametrize("radius", [1.0, 1])
def test_an_attribute_derived_from_the_fields_is_refused(radius):
    @dataclasses.dataclass
    class Circle:
        radius: float

        def __post_init__(self):
            self.area = 3 * self.radius**2

    with pytest.raises(DifferentiationError, match=r"Circle\.area"):
        deriv(lambda circle: circle.area)(Circle(radius))


@dataclasses.dataclass
class Body:
    place: np.ndarray
    neighbours: list


def test_a_constant_argument_keeps_its_shared_and_circular_references():
    def stretch(x, left, *, right):
        left.place = left.place + x
        return np.sum((right.neighbours[0].place - left.neighbours[0].place) ** 2)

    left, right = Body(np.zeros(2), []), Body(np.ones(2), [])
    left.neighbours, right.neighbours = [right], [left]
    assert make_jvp(stretch)(3.0, left, right=right)(1.0) == (8, 8)
    assert_array_equal(left.place, 0)


def test_the_function_cannot_change_the_callers_container():
    p = {"x": [1.0, 2.0]}
    assert deriv(lambda p: p["x"].pop() * 3)(p) == 3.0
    assert p == {"x": [1.0, 2.0]}


def test_containers_under_nested_derivatives():
    def slopes(p):
        return deriv(lambda q: {"product": q.left * q.right**2})(p)

    assert make_jvp(slopes)(Pair(2.0, 3.0))(Pair(0.0, 1.0))[1] == {"product": 10.0}


@pytest.mark.parametrize(
    ("x", "v", "message"),
    [
        ((1.0, 2.0), (1.0,), "2 items"),
        ([1.0, 2.0], 1.0, "list of 2 items"),
        ({"a": 1.0}, {"b": 1.0}, r"keys \['a'\].*keys \['b'\]"),
        ({"a": 1.0}, {"a": 1.0, "b": 1.0}, "keys"),
        ({"a": [1.0, np.ones(2)]}, {"a": [1.0]}, r"\['a'\]"),
        (Pair(1.0, 2.0), Point(1.0, 2.0), "Pair"),
        (Slotted(1.0, 2.0), (1.0, 2.0), "Slotted"),
        (1.0, {"a": 1.0}, "dict"),
    ],
)
def test_a_tangent_of_another_structure_is_refused(x, v, message):
    with pytest.raises(TypeError, match=message):
        make_jvp(lambda x: x)(x)(v)


def test_the_vector_space_of_a_container():
    x = {"a": np.array([1.0, 2.0]), "b": (3 + 4j, "label")}
    space = vspace(x)
    basis = list(space.standard_basis())
    assert space.size == 4
    assert_array_equal([[space.inner_prod(u, v) for u in basis] for v in basis], np.eye(4))
    assert [space.inner_prod(x, u) for u in basis] == [1, 2, 3, 4]
    assert space.inner_prod(space.add(x, space.scalar_mul(x, 2.0)), x) == 90
    assert space.inner_prod(space.zeros(), x) == 0
    assert space == vspace(space.randn(0)) != vspace(x["a"])
