"""Adding primitives, rules and types."""

import pickle

import numpy as np
import pytest
from checker import case, check, check_spellings, each, real
from numpy.testing import assert_allclose, assert_array_equal

from fwdgrad import DifferentiationError, deriv, jvp, make_jvp
from fwdgrad.extend import (
    Box,
    JVPNode,
    VSpace,
    def_linear,
    defjvp,
    defjvp_argnum,
    defjvp_argnums,
    deftranspose,
    notrace_primitive,
    primitive,
    register_notrace,
    scale,
)

# The bodies call np.asarray, which fails on a traced value.


@primitive
def blend(a, b, weight=1.0):
    """A weighted value and a square."""
    return np.asarray(a) * weight + np.asarray(b) ** 2


@primitive
def product(a, b):
    return np.asarray(a) * np.asarray(b)


@primitive
def power(n, x):
    return np.asarray(x) ** n


@primitive
def times_floor(a, b):
    return np.asarray(a) * np.floor(np.asarray(b))


@primitive
def squares(*xs):
    return sum(np.asarray(x) ** 2 for x in xs)


@primitive
def total(*xs):
    return sum(map(np.asarray, xs))


@primitive
def waves(x):
    return {"sin": np.sin(np.asarray(x)), "cos": np.cos(np.asarray(x))}


@primitive
def area(sides):
    return np.asarray(sides[0]) * np.asarray(sides[1])


@primitive
def bucket(x):
    return np.floor(np.asarray(x))


defjvp(blend, lambda g, ans, a, b, weight=1.0: g * weight, lambda g, ans, a, b, **_: 2 * g * b)
def_linear(product)
deftranspose(product, lambda ct, a, b: ct * b, lambda ct, a, b: ct * a)
defjvp(power, lambda g, ans, n, x: scale(g, n * power(n - 1, x)), argnums=[1])
defjvp(times_floor, "same", None)
deftranspose(times_floor, lambda ct, a, b: ct * np.floor(b))
defjvp_argnum(squares, lambda argnum, g, ans, args, kwargs: 2 * g * args[argnum])
defjvp_argnums(total, lambda argnums, gs, ans, args, kwargs: sum(gs))
defjvp(waves, lambda g, ans, x: {"cos": -g * ans["sin"], "sin": g * ans["cos"]})
defjvp(area, lambda g, ans, sides: g[0] * sides[1] + sides[0] * g[1])
register_notrace(JVPNode, bucket)


@each(
    [
        case(blend, real(3), real(2, 1), weight=3.0),
        case(product, real(3), real()),
        case(lambda x: power(3, x), real(3)),
        case(times_floor, real(3), real(3)),
        case(squares, real(3), 2.0, real()),
        case(total, real(3), real(2, 3), 1.0),
        case(waves, real(3)),
        case(area, [real(3), real()]),
        case(lambda x: x * bucket(x), real(3)),
        case(notrace_primitive(lambda x: np.floor(np.asarray(x))), real(3)),
    ]
)
def test_each_way_to_give_a_rule(case):
    check(case.without(check_spellings))  # a traced keyword is refused


def test_a_primitive_passes_for_its_function():
    assert (blend.__name__, blend.__doc__) == ("blend", "A weighted value and a square.")
    assert blend(1.0, 2.0) == 5.0


def test_a_primitive_is_pickled_by_name(monkeypatch):
    monkeypatch.setattr(np.testing, "blend", blend, raising=False)
    monkeypatch.setattr(blend, "__module__", "numpy.testing")  # test modules cannot be imported
    assert pickle.loads(pickle.dumps(blend)) is blend


def test_a_primitive_as_a_method():
    class Amplifier:
        gain = 3.0

        @primitive
        def apply(self, x):
            return self.gain * np.asarray(x)

    defjvp(Amplifier.apply, "same", argnums=[1])
    assert deriv(Amplifier().apply)(1.0) == 3.0


def test_scale_keeps_a_zero_tangent_zero():
    assert_array_equal(scale(np.array([0.0, 0.0, 2.0]), np.array([np.nan, 3.0, 3.0])), [0, 0, 6])
    assert_allclose(jvp(lambda x: power(0.5, x), (np.array([0.0, 4.0]),), ([0, 1],))[1], [0, 0.25])


def test_a_new_type():
    class Length:
        def __init__(self, metres):
            self.metres = metres

    class LengthBox(Box):
        pass

    class LengthSpace(VSpace):
        def zeros(self):
            return Length(0.0)

    LengthBox.register(Length)
    LengthSpace.register(Length)
    metres = primitive(lambda length: length.metres)
    def_linear(metres)
    assert make_jvp(lambda x: metres(x) ** 2)(Length(3.0))(Length(1.0)) == (9.0, 6.0)


def test_a_box_of_the_users_is_made_by_its_own_class():
    class Mass:
        def __init__(self, kg):
            self.kg = kg

    class MassBox(Box):
        def __init__(self, value, trace, node):
            Box.__init__(self, value, trace, node)
            self.unit = "kg"

    def f(x):
        mass = weighed(x)
        assert type(mass) is MassBox and mass.unit == "kg"
        assert isinstance(x, Box) and not isinstance(x, MassBox)
        return kilograms(mass)

    MassBox.register(Mass)
    weighed, kilograms = primitive(lambda x: Mass(2 * x)), primitive(lambda mass: mass.kg)
    def_linear(weighed), def_linear(kilograms)
    assert deriv(f)(1.0) == 2


def test_a_primitive_without_a_rule_is_named():
    @primitive
    def mystery(a):
        return a

    with pytest.raises(DifferentiationError, match=r"mystery.*defjvp"):
        deriv(mystery)(1.0)


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (lambda x: power(x, 2.0), "argument 0 of power"),
        (lambda x: blend(1.0, 1.0, x), "argument 2 of blend"),
        (lambda x: blend(1.0, 1.0, weight=x), "weight="),
        (lambda x: blend(x, 1.0, weight=x), "weight="),
    ],
)
def test_an_argument_that_no_rule_sees_is_refused(f, message):
    with pytest.raises(DifferentiationError, match=message):
        deriv(f)(1.0)


@pytest.mark.parametrize("where", ["body", "rule"])
def test_a_traced_value_in_a_closure_is_refused(where):
    def f(x):
        op = primitive(lambda y: y * (x if where == "body" else 2.0))
        defjvp(op, lambda g, ans, y: g * (x if where == "rule" else 2.0))
        return op(x)

    with pytest.raises(DifferentiationError, match="closure"):
        deriv(f)(2.0)


@pytest.mark.parametrize(
    ("rule", "message"),
    [(lambda g, ans, x: None, "returned None"), (lambda g, ans, x: g[:2], r"\(2,\).*\(3,\)")],
)
def test_a_rule_that_returns_no_tangent_of_the_answer_is_refused(rule, message):
    op = primitive(lambda x: x)
    defjvp(op, rule)
    with pytest.raises(DifferentiationError, match=message):
        deriv(op)(np.ones(3))


def test_a_rule_that_would_never_be_used_is_refused():
    with pytest.raises(DifferentiationError, match=r"extend\.primitive"):
        defjvp(lambda x: x, "same")


@pytest.mark.parametrize(
    ("register", "error"),
    [
        (lambda op: defjvp(op, "linear"), TypeError),
        (lambda op: defjvp(op, "same", argnums=[0, 1]), ValueError),
        (lambda op: register_notrace(Box, op), TypeError),
        (lambda op: primitive(3), TypeError),
    ],
)
def test_a_malformed_registration_is_refused(register, error):
    with pytest.raises(error):
        register(primitive(lambda x: x))
