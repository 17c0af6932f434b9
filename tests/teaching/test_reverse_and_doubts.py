"""explain in reverse mode, against adjoints worked out by hand, and its marks at singular points."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import brentq

from fwdgrad import SingularPointWarning, checkpoint, custom_vjp, explain, grad


def adjoints(f, x, u=1.0):
    steps = explain(f, mode="reverse")(x)(u)._report.steps
    return [float(step.tangent) for step in steps]


def textbook(p):
    a = np.log(p["x"]) + p["x"] * p["y"]
    return a - np.sin(p["y"])


def test_each_step_has_its_adjoint():
    found = adjoints(textbook, {"x": 2.0, "y": 5.0}, 3.0)
    assert_allclose(found, 3 * np.array([5.5, 2 - np.cos(5), 1, 1, 1, -1, 1]), rtol=1e-5)


def test_steps_that_share_a_tangent_do_not_share_an_adjoint():
    assert adjoints(lambda x: (x + 1) * (x - 2), 5.0) == [9, 3, 6, 1]


def test_taking_a_part_of_a_complex_number_is_not_its_own_transpose():
    assert "+= transpose of imag(g)" in str(explain(np.imag, mode="reverse")(1 + 2j)(2.0))
    assert "+= scale(bar(v1), v1)" in str(explain(np.exp, mode="reverse")(1 + 2j)(2j))


def test_an_unused_step_has_none():
    assert adjoints(lambda x: [np.sin(x), 2 * x][1], 5.0) == [2, 0, 1]


def test_a_solver_a_checkpoint_and_a_backward_rule():
    assert_allclose(adjoints(lambda a: 3 * brentq(lambda y: y * y - a, 0, 9), 4.0), [0.75, 3, 1])
    assert adjoints(lambda x: 2 * checkpoint(lambda y: 3 * (y * y))(x), 4.0) == [48, 6, 2, 1]
    clipped = custom_vjp(lambda x: x)
    clipped.defvjp(lambda x: (x, None), lambda _, ct: (np.clip(ct, -1, 1),))
    assert adjoints(lambda x: 5 * clipped(x), 2.0) == [1, 5, 1]


def test_the_inputs_get_all_of_a_run_that_is_cut():
    def long(x):
        for _ in range(150):
            x = 1.01 * x
        return x

    assert_allclose(adjoints(long, 1.0)[:2], [1.01**150, 1.01**149], rtol=1e-5)


def test_the_two_sweeps_and_their_files(tmp_path):
    explained = explain(textbook, mode="reverse")({"x": 2.0, "y": 5.0})(1.0)
    forward, backward = str(explained).split("Backward sweep")
    assert forward.index("v1 = log") < forward.index("v5 = v3 - v4")
    assert backward.index("v1 = log") > backward.index("bar(v3) += bar(v5); bar(v4) += -bar(v5)")
    for kind in ("svg", "dot", "html", "txt"):
        explained.save(tmp_path / f"graph.{kind}")
        text = (tmp_path / f"graph.{kind}").read_text()
        assert "adjoint" in text and "1.71634" in text


def test_bad_input():
    with pytest.raises(ValueError, match="mode"):
        explain(np.sin, mode="backward")
    with pytest.raises(ValueError, match="cotangent has shape"):
        explain(np.sum, mode="reverse")(np.ones(3))(np.ones(3))


@pytest.mark.parametrize(("mode", "word"), [("forward", " tangent"), ("reverse", "cotangent")])
def test_a_missing_vector_is_hinted_at(mode, word):
    waiting = explain(np.sin, mode=mode)(1.0)
    assert word in repr(waiting)
    with pytest.raises(TypeError, match=word):
        waiting.save("graph.svg")


def shortcut(r):
    twice = 2 * r
    return twice + 1 if r == 0 else np.expm1(twice) / r


@pytest.mark.parametrize("mode", ["forward", "reverse"])
@pytest.mark.parametrize("wrap", [lambda f: f, grad])
@pytest.mark.parametrize(
    ("f", "step"), [(shortcut, "r == 0"), (lambda x: 2 * np.cbrt(x**3), "cbrt(")]
)
def test_the_step_behind_a_warning_is_marked(f, step, wrap, mode):
    with pytest.warns(SingularPointWarning):
        text = str(explain(wrap(f), mode=mode)(0.0)(1.0))
    marked = [line for line in text.splitlines() if "<- singular" in line]
    assert marked and all(step in line for line in marked)
    assert "is in doubt" in text and "in doubt" not in str(explain(wrap(f), mode=mode)(1.0)(1.0))
