"""The methods and attributes of traced arrays and scalars."""

import copy
import math

import numpy as np
import pytest
from checker import case, check, complex_, each, exactly, positive, python, real

from fwdgrad import deriv, stop_gradient


def method(name, x, /, *args, **kwargs):
    def call(x, /, *args, **kwargs):
        return getattr(x, name)(*args, **kwargs)

    call.__name__ = f".{name}"
    return case(call, x, *args, **kwargs)


def attribute(name, x):
    def read(x):
        return getattr(x, name)

    read.__name__ = f".{name}"
    return case(read, x)


ALONG_AN_AXIS = "all any argmax argmin argsort cumprod cumsum max mean min prod std sum var"
WITHOUT_ARGUMENTS = "conj conjugate copy flatten nonzero ravel round squeeze tolist transpose"


def with_imaginary_part(z, y):
    z = np.copy(z)
    z.imag = y
    return z


def by_the_array_api(x):
    xp = x.__array_namespace__()
    return xp.concat([xp.sin(x.to_device(x.device)), xp.asarray([x[0], 1.0])])


CASES = [
    case(by_the_array_api, real(2)),
    case(with_imaginary_part, complex_(2), real(2)),
    *[method(name, real(2, 3), axis=0) for name in ALONG_AN_AXIS.split()],
    *[method(name, real(2, 3)) for name in f"{ALONG_AN_AXIS} {WITHOUT_ARGUMENTS}".split()],
    *[method(name, complex_()) for name in "conj copy item max ravel sum tolist".split()],
    *[attribute(name, complex_(2, 3, 4)) for name in ("T", "mT", "real", "imag")],
    *[attribute(name, real(2, 3)) for name in ("shape", "ndim", "size", "itemsize", "nbytes")],
    *[attribute(name, python(complex_())) for name in ("real", "imag")],
    attribute("imag", real(3)),
    attribute("T", real()),
    method("conjugate", python(complex_())),
    method("argpartition", real(5), 2),
    *[method("astype", real(3), dtype) for dtype in (float, np.float32, complex, int, bool)],
    method("astype", complex_(3), float),
    method("astype", real(2, 3), np.float32, order="F", copy=False),
    method("astype", real(), np.float32),
    method("clip", real(6), real(low=-1, high=0), 1.0),
    method("clip", real(6), max=real()),
    method("clip", np.arange(-2.0, 3), real(low=-1, high=0), positive()),
    method("compress", real(2, 3), [True, False, True], axis=1),
    method("copy", real(2, 3), order="F"),
    method("diagonal", real(3, 4), 1),
    case(lambda x: x.dot(x[0]), real(2, 3)),
    method("flatten", real(2, 3), "F"),
    method("item", real(1, 1)),
    method("item", real(2, 3), -2),
    method("item", real(2, 3), 1, 2),
    method("item", real(2, 3), (1, 2)),
    method("repeat", real(2, 3), 2, axis=1),
    method("reshape", real(2, 3), 3, 2),
    method("reshape", real(2, 3), (3, -1), order="F"),
    method("reshape", real(2, 3), -1),
    method("reshape", real(1), ()),
    method("searchsorted", exactly([-1.0, 0.0, 1.0]), [0.5, -3.0]),
    method("squeeze", real(1, 3, 1), axis=-1),
    method("std", real(2, 3), 1, ddof=1, keepdims=True),
    method("swapaxes", real(2, 3, 4), 0, -1),
    method("take", real(2, 3), [2, 0, 2], axis=1),
    method("trace", real(3, 3)),
    method("transpose", real(2, 3, 4), 1, 2, 0),
    method("transpose", real(2, 3, 4), (1, 2, 0)),
    *[case(f, real(3, 2)) for f in (len, list, sum, copy.copy, copy.deepcopy)],
    *[case(f, real(4)) for f in (max, min, sorted, math.prod)],
    *[case(f, real()) for f in (bool, int, round, math.floor, math.ceil)],
    case(math.trunc, python(real())),
    case(round, python(real()), 1),
    case(lambda x: list(reversed(x)), real(3)),
    case(lambda x: (x[1] in x, 7.0 in x), real(3)),
]


@each(CASES)
def test_rule(case):
    check(case)


@pytest.mark.parametrize("x", [1.25, np.float32(1.25), np.array([1.25, 2.0])])
def test_text_shows_the_value(x):
    seen = []
    deriv(lambda x: seen.extend([str(x), f"{x}", repr(x)]) or x)(x)
    assert seen[:2] == [str(x), f"{x}"]
    assert repr(x) in seen[2]


def test_an_unknown_attribute_is_an_attribute_error():
    with pytest.raises(AttributeError, match="no_such_thing"):
        deriv(lambda x: x.no_such_thing)(np.ones(2))


@pytest.mark.parametrize("f", [len, iter, hash, range, lambda x: [0, 1][x]])
def test_a_traced_scalar_is_no_sequence_key_or_index(f):
    with pytest.raises(TypeError):
        deriv(lambda x: (f(x), x)[1])(1.0)


def test_the_truth_of_an_array_is_ambiguous():
    with pytest.raises(ValueError, match="ambiguous"):
        deriv(lambda x: x if x else -x)(np.ones(2))


def test_stop_gradient_gives_access_to_the_memory():
    x = np.array([1.0, 2.0])
    assert list(deriv(lambda x: x * np.frombuffer(stop_gradient(x).tobytes()))(x)) == [1.0, 2.0]
