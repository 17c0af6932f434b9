"""Subclasses of ndarray keep their attributes, methods and arithmetic while they are traced."""

import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fwdgrad import DifferentiationError, grad, hessian, jacfwd, jit, make_jvp, value_and_grad

P = np.array([0.7, 1.3, 0.4])
GAPS = np.ma.array([1.0, 0.0, 3.0], mask=[0, 1, 0])
SQUARE = np.array([[2.0, 0.3, 0.1], [0.2, 1.5, 0.4], [0.0, 0.6, 1.0]])


class Tagged(np.ndarray):
    def __new__(cls, values, tag):
        self = np.asarray(values, float).view(cls)
        self.tag = tag
        return self

    def __array_finalize__(self, source):
        self.tag = getattr(source, "tag", None)

    def power(self):
        return np.asarray(self * self).sum() * self.tag


class Degrees(np.ndarray):
    def __array_ufunc__(self, ufunc, method, *inputs, out=(), **kwargs):
        inputs = [x.view(np.ndarray) if isinstance(x, Degrees) else x for x in inputs]
        if ufunc is np.sin:
            return np.sin(np.radians(inputs[0]))
        kwargs |= {"out": tuple(np.asarray(x) for x in out)} if out else {}
        result = super().__array_ufunc__(ufunc, method, *inputs, **kwargs)
        return np.asarray(result).view(Degrees)

    def __array_function__(self, func, types, args, kwargs):
        result = super().__array_function__(func, types, args, kwargs)
        return result.view(Degrees) if func is np.concatenate else result


class Reversed(np.ndarray):
    def __getitem__(self, index):
        return super().__getitem__(-1 - index)


ANGLES, WEIGHTS = np.array([30.0, 60.0, 45.0]).view(Degrees), Tagged([1, 2, 3], 5.0)


def shared_memory(p):
    base = p * 2
    tail = base[1:]
    tagged = base.view(Tagged)
    tagged[1] = p[0] ** 2
    tail[1] *= 3
    return tagged.sum() * tail[0]


def filled(p):
    out = np.zeros_like(WEIGHTS)
    out[:2] = p[:2]
    out += p
    out[out > 2] = 1.0
    return out.power()


def masked_write(p):
    gaps = GAPS.copy()
    gaps[1], gaps[2] = p[0], np.ma.masked
    gaps *= p
    return gaps.sum()


def matrix(x):
    return np.asarray(x).view(np.matrix)


def pairs(p):
    x = np.concatenate([p, p * p])
    z = x.view(complex)
    z[0] *= 1j * p[2]
    x[3] = p[1]
    return abs(z).sum() + x[0] + (z * z).view(float)[1]


def imaginary_part(p):
    z = (p + 0j).view(Tagged)
    z.imag = p**2
    return abs(z.conj()).sum()


LOSSES = {
    "own method": lambda p: (Tagged(p, 3.0)[::-1] + 1).power(),
    "traced attribute": lambda p: Tagged(p, p[0]).reshape(3, 1).T.copy().power(),
    "constant on the right": lambda p: (p * WEIGHTS).power() + (p[0] * WEIGHTS).power(),
    "constant on the left": lambda p: (WEIGHTS / p).power() + (SQUARE @ Tagged(p, 2.0)).power(),
    "reductions": lambda p: Tagged(p, 2.0).std().power() + np.mean(Tagged(p, 3.0)).power(),
    "functions": lambda p: np.diff(np.sort(np.tile(Tagged(p, 2.0), 2))).power(),
    "broadcasting": lambda p: (
        np.broadcast_arrays(Tagged(p, 2.0), SQUARE, subok=True)[0].power()
        + sum(a * b for a, b in np.broadcast(p, SQUARE))
    ),
    "stripping": lambda p: np.linalg.norm(Tagged(p, 2.0)) + np.interp(0.5, [0, 1, 2], p * WEIGHTS),
    "gathering": lambda p: (
        (-Tagged(p, 2.0))[[0, 2]].power() + abs(Tagged(p, 3.0)).take([1]).power()
    ),
    "iterating": lambda p: sum(x * x for x in Tagged(p, 2.0)) + max(Tagged(p, 2.0).tolist()),
    "copying": lambda p: copy.deepcopy(Tagged(p, 2.0)).power() + copy.copy(p * WEIGHTS).power(),
    "shared memory": shared_memory,
    "filled": filled,
    "own subscripts": lambda p: p.view(Reversed)[0] ** 2,
    "unit": lambda p: np.sin(p * ANGLES).sum() + np.sin(ANGLES + p[0]).sum(),
    "unit of a sum": lambda p: np.sin((p * ANGLES).mean()) + np.sin(np.cumsum(p * ANGLES))[1],
    "unit of a join": lambda p: np.sin(np.concatenate([ANGLES, p])).sum(),
    "masked": lambda p: ((p - GAPS) ** 2).mean() + np.sum(GAPS * p) + np.multiply(p, GAPS).max(),
    "masked scalar": lambda p: np.std(p[0] * GAPS + np.exp(GAPS / p)),
    "masked by value": lambda p: np.ma.masked_greater(p, 1).prod() + np.ma.log(p - 0.5).sum(),
    "masked domain": lambda p: np.sqrt(np.ma.array(p - 0.5)).filled(2.0) @ p,
    "masked functions": lambda p: np.ma.average(GAPS, weights=p) + np.ma.dot(p * GAPS, p),
    "masked others": lambda p: np.ma.median(p * GAPS) + np.ma.concatenate([p, GAPS]).cumsum()[-1],
    "compressed": lambda p: (p * GAPS).compressed().prod() + np.average(p * GAPS),
    "masked write": masked_write,
    "matrix": lambda p: (matrix(p) * matrix(SQUARE) ** 2 * matrix(p).T)[0, 0],
    "matrix inverse": lambda p: (matrix(SQUARE * p).I * p[:, None]).sum(0)[0, 0],
    "array times matrix": lambda p: (
        (p * matrix(SQUARE)).max() + np.linalg.inv(matrix(SQUARE + p)).A1[0]
    ),
    "matrix of numbers": lambda p: (np.matrix([[p[0], 1.0], [0, p[1]]]) ** 2).sum(),
    "as an output": lambda p: np.cumsum(p, out=np.zeros_like(WEIGHTS)).power(),
    "imaginary part": imaginary_part,
    "pairs as complex numbers": pairs,
}


@pytest.mark.filterwarnings("ignore:invalid value", "ignore:the matrix subclass")
@pytest.mark.parametrize("name", LOSSES)
def test_against_differences(name):
    def f(p):
        return float(LOSSES[name](p))

    def slopes(g):
        return np.array([(g(P + h) - g(P - h)) / 2e-6 for h in 1e-6 * np.eye(3)])

    assert_allclose(value_and_grad(f)(P)[0], f(P))
    compiled = jit(grad(f))
    compiled(1.01 * P)
    for gradient in (grad(f), jacfwd(f), compiled):
        assert_allclose(gradient(P), slopes(f), rtol=1e-6, atol=1e-7)
    assert_allclose(hessian(f)(P), slopes(grad(f)), rtol=1e-5, atol=1e-5)


def test_they_go_in_and_come_out():
    value, slope = make_jvp(lambda p: p * GAPS)(P)(np.ones(3))
    assert value.tolist() == (P * GAPS).tolist() and slope.tolist() == [1, None, 3]
    gradient = grad(Tagged.power)(WEIGHTS)
    assert type(gradient) is Tagged and gradient.tag == 5 and gradient.tolist() == [10, 20, 30]
    assert grad(lambda x: (x**2).sum())(GAPS).tolist() == [2, None, 6]
    compiled = jit(lambda p: p * GAPS)
    assert [compiled(k * np.ones(3)).tolist() for k in (1, 2)] == [[1, None, 3], [2, None, 6]]


def test_one_that_is_kept_holds_plain_values_and_is_a_leftover():
    kept = []
    grad(lambda p: kept.append(Tagged(p * 2, 1.0)) or p.sum())(P)
    assert kept[0].tolist() == (2 * P).tolist()
    with pytest.raises(DifferentiationError, match="earlier differentiation"):
        grad(lambda p: (kept[0] * p).power())(P)


def test_a_tangent_is_converted_as_its_class_stores_it():
    class Scaled(Tagged):
        def __setitem__(self, index, other):
            super().__setitem__(index, np.asarray(other) * other.tag / self.tag)

    assert make_jvp(np.asarray)(Scaled(P, 1.0))(Scaled([1, 2, 3], 10.0))[1].tolist() == [10, 20, 30]


def test_a_masked_one_can_be_printed(capsys):
    grad(lambda k: print(k * GAPS) or k)(2.0)
    assert "--" in (text := capsys.readouterr().out) and "6.0" in text


def test_compiled_code_cannot_read_one():
    with pytest.raises(DifferentiationError):
        grad(lambda p: np.frombuffer(Tagged(p, 1.0).tobytes())[0])(P)


def test_a_refusal_that_a_class_turns_into_another_error():
    class Choosy(np.ndarray):
        def __array_ufunc__(self, ufunc, method, x):
            try:
                return np.frombuffer(np.asarray(x).tobytes())
            except TypeError:
                return NotImplemented

    with pytest.raises(DifferentiationError, match="tobytes"):
        jacfwd(lambda p: np.sin(p.view(Choosy)))(P)


def test_a_method_has_its_name_and_a_special_one_may_be_a_property():
    class Cell:
        def __init__(self):
            self.array = np.zeros(3)

        __setitem__ = property(lambda self: self.array.__setitem__)

    def f(p):
        (cell := Cell())[:] = p
        return {"std": 2, "var": 3}[p.std.__name__] * cell.array.sum()

    assert grad(f)(P).tolist() == [2, 2, 2]


def test_what_compiled_code_has_read_cannot_pass_for_missing():
    def f(p):
        tagged = Tagged(p, 1.0)
        view = memoryview(buffer := np.zeros(3))
        buffer[:] = tagged
        return np.nan_to_num(np.array(view.tolist())).sum()

    with pytest.raises(DifferentiationError):
        grad(f)(P)
