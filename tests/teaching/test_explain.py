"""explain: its numbers, its text, its pictures, and what it keeps."""

import itertools
import pickle
import subprocess
import sys
import tracemalloc
from xml.etree import ElementTree

import numpy as np
import pytest
from device import cp
from numpy.testing import assert_allclose
from scipy import integrate, optimize, special

import fwdgrad
from fwdgrad import DifferentiationError, deriv, explain, extend, grad, make_jvp, stop_gradient
from fwdgrad.teaching.layout import lay_out

X = np.array([0.5, 1.5, 2.0, 0.3])


def textbook(x, y):
    a = np.log(x) + x * y
    return a - np.sin(y)


def wave(x):
    a = np.sin(x)
    return a * np.exp(x)


def filled(x):
    out = np.zeros(len(x))
    for i in range(len(x)):
        out[i] = x[i] * out[i - 1] + np.linalg.norm(x)
    return np.sum(out)


def steps(explained):
    return explained._report.steps


def column(explained, field):
    return [getattr(step, field) for step in steps(explained)]


def assert_shows(texts, numbers, digits=6):
    """Each text is its number, but for rounding."""
    assert_allclose([complex(text) for text in texts], numbers, rtol=5 * 10.0**-digits)


def assert_result(explained, value, tangent):
    (result,) = [step for step in steps(explained) if step.name in explained._report.results]
    assert_shows([result.value, result.tangent], [value, tangent])


def test_steps_of_a_textbook_function():
    explained = explain(textbook, (0, 1))(2.0, 5.0)((1.0, 3.0))
    assert column(explained, "name") == ["x", "y", "v1", "v2", "v3", "v4", "v5"]
    assert column(explained, "operation")[2:] == ["log(x)", "x * y", "v1 + v2", "sin(y)", "v3 - v4"]
    a = np.log(2) + 10
    assert_shows(column(explained, "value"), [2, 5, np.log(2), 10, a, np.sin(5), a - np.sin(5)])
    slope = 3 * np.cos(5)
    assert_shows(column(explained, "tangent"), [1, 3, 0.5, 11, 11.5, slope, 11.5 - slope])
    assert steps(explained)[3].rule == "scale(g_x, y) + scale(g_y, x)"
    sine = steps(explained)[5]
    assert (sine.rule, sine.source) == ("scale(g, np.cos(y))", "return a - np.sin(y)")
    assert sine.source_location == f"test_explain.py:{textbook.__code__.co_firstlineno + 2}"
    file, line = sine.rule_location.split(":")
    with open(f"{fwdgrad.__path__[0]}/../{file}") as source:
        assert sine.rule.replace("(y)", "(x)") in source.readlines()[int(line) - 1]
    header, *rows = [row for row in str(explained).splitlines() if row.startswith(" ")]
    assert rows[5][header.index("value") :].startswith("-0.958924")
    assert rows[5][header.index("rule") :].startswith(sine.rule)


def decay(x):
    return integrate.solve_ivp(lambda t, y: -x[0] * y, (0, 1), x[1:]).y[:, -1]


@pytest.mark.parametrize(
    "f",
    [
        filled,
        grad(filled),
        fwdgrad.hessian(filled),
        fwdgrad.jit(wave),
        lambda x: np.linalg.eigh(np.outer(x, x) + np.diag(x))[0],
        lambda x: np.fft.fft(x.astype(np.float32)) * (x > 1),
        lambda x: special.gammaln(np.sort(x)[[0, 0, 2]]),
        lambda x: x[:0] * 2,
        lambda x: x,
        decay,
        grad(lambda x: decay(x).sum()),
        lambda x: integrate.quad(lambda t: np.sin(x[0] * t), 0, x[1])[0],
        lambda x: optimize.brentq(lambda t: t**3 - x[2], 0, 5),
    ],
)
def test_agrees_with_make_jvp(f, monkeypatch):
    def weighted(x):  # a scalar, since the table shows more of its digits
        y = np.ravel(f(x))
        return np.sum(y * np.sqrt(1 + np.arange(y.size)))

    monkeypatch.setattr("fwdgrad.teaching.log.STEP_LIMIT", 1000)  # so that the result is listed
    explained = explain(weighted)(X)(X[::-1])
    assert_result(explained, *make_jvp(weighted)(X)(X[::-1]))
    assert "not finite" not in str(explained)


def test_a_solver_is_one_step():
    def solves(a):
        area = integrate.quad(lambda t: a * t, 0, a)[0]
        root = optimize.brentq(lambda t: t**3 - area, 0, 5)
        return integrate.solve_ivp(lambda t, y: [a], (0, 1), [root], t_eval=[1]).y

    explained = explain(solves)(2.0)(1.0)
    operations = ["integral(a)", "root(v1)", "solution(a, v2)"]
    assert column(explained, "operation")[1:] == operations
    assert [step.source[:4] for step in steps(explained)[1:]] == ["area", "root", "retu"]
    _, area, root, solution = column(explained, "tangent")
    assert_shows([area, root], [6, 2 ** (-1 / 3)])
    assert_shows([solution.strip("[]")], [2 ** (-1 / 3) + 1], digits=4)
    assert set(column(explained, "level")) == {1}


def test_a_solver_inside_another_operator_has_several_results():
    explained = explain(deriv(lambda a: optimize.brentq(lambda t: t**2 - a, 0, 5)))(4.0)(1.0)
    (step,) = steps(explained)[1:]
    assert (step.operation, step.level) == ("part of root(a)", 2)
    assert_result(explained, 1 / 4, -1 / 32)


def test_a_librarys_code_is_listed_under_the_line_that_calls_it():
    explained = explain(lambda x: np.polynomial.polynomial.polyval(2.0, x))(X)(X)
    files = {step.source_location.partition(":")[0] for step in steps(explained)[1:]}
    assert files == {"test_explain.py"}


def test_inputs_are_named_by_their_path():
    p = {"w": X, "label": "a", "pair": (1.0, 2)}
    explained = explain(lambda t, p: t * p["w"] * p["pair"][1], 1)(2.0, p)(p)
    assert column(explained, "name")[:3] == ["p['w']", "p['pair'][0]", "p['pair'][1]"]
    assert steps(explain(fwdgrad.jit(grad(wave)))(1.0)(1.0))[0].name == "x"


@pytest.mark.parametrize(
    ("x", "text"),
    [
        (np.eye(2) / 3, "[[0.3333, 0], [0, 0.3333]]"),
        (np.full((2, 3), 2.0), "<2x3> all 2"),
        (1000 + np.arange(5) / 100, "<5> 1000 to 1000.04"),
        (np.array([3j, 4, 5, np.nan, np.inf]), "<5> abs 3 to 5, 1 nan, 1 inf"),
    ],
)
def test_an_array_is_written_out_or_summarised(x, text):
    assert f" {text} " in str(explain(lambda x: x)(x)(np.ones_like(x)))


@pytest.mark.parametrize(
    ("f", "operation"),
    [
        (lambda x: (1 + 2j) * x, "(1+2j) * x"),
        (lambda x: (-2) ** x, "(-2) ** x"),
        (lambda x: x[::2], "x[::2]"),
        (lambda x: x.__imul__(2), "x * 2"),
        (lambda x: x.__setitem__(slice(1, 3), 0), "x with [1:3] = 0"),
        (stop_gradient, "stop_gradient(x)"),
    ],
)
def test_an_operation_reads_as_python(f, operation):
    assert operation in column(explain(f)(np.ones(5))(np.ones(5)), "operation")


def test_rules_of_the_user():
    product = extend.primitive(lambda a, b: a * b)
    extend.defjvp(product, lambda u, ans, a, b: u * b, lambda w, ans, a, b: a * w)
    rounded = fwdgrad.custom_jvp(np.round)
    rounded.defjvp(lambda xs, gs: (np.round(xs[0]), 7 * gs[0]))
    explained = explain(lambda x: rounded(product(2.0, x)))(1.2)(1.0)
    assert column(explained, "rule")[1:] == ["2 * g", "(np.round(xs[0]), 7 * gs[0])"]
    assert steps(explained)[2].operation == "round(v1)"
    assert_result(explained, 2, 14)
    backward = steps(explain(grad(lambda x: rounded(x) * x))(1.2)(1.0))[-1]
    assert backward.role == "backward pass of round"


def test_only_our_own_helpers_are_spelled_out():
    def inverse(y):
        return np.log(y)

    op = extend.primitive(lambda x: x * np.log(x) - x)
    extend.defjvp(op, lambda g, ans, x: g * inverse(x))
    assert steps(explain(op)(2.0)(1.0))[-1].rule == "g * inverse(x)"


@pytest.mark.parametrize(
    ("f", "rule"),
    [
        (lambda x: 1 / x, "scale(g, -v1 / x)"),
        (lambda x: 1 - x, "-g"),
        (lambda x: x @ x, "g_x @ x + x @ g_x"),
        (lambda x: np.where(x[0] > 1, 0.0, x), "where(False, 0, g)"),
        (lambda x: np.abs(x), "scale(g, np.sign(x))"),
        (np.floor, "piecewise constant"),
        (lambda x: np.log(x), "scale(g, 1 / x)"),
        (np.sqrt, "scale(g, 0.5 / v1)"),
        (np.tanh, "scale(g, 1 - v1 ** 2)"),
        (lambda x: np.arcsin(x / 3), "scale(g, 1 / np.sqrt(1 - v1 ** 2))"),
        (lambda x: x**3, "scale(g, 3 * x ** (3 - 1))"),
        (lambda x: extend.scale(x, 2 * x), "scale(g_x, v1) + scale(g_v1, x)"),
        (lambda y: 0.1 * y, "scale(g, 0.1)"),
        (lambda y: y**-1.5, "scale(g, -1.5 * y ** (-1.5 - 1))"),
        (lambda x: special.gammaln(x), "scale(g, special.psi(x))"),
    ],
)
def test_a_formula_shows_the_branch_that_was_taken(f, rule):
    assert steps(explain(f)(X)(X))[-1].rule == rule


def test_forward_over_reverse():
    explained = explain(grad(wave))(1.0)(1.0)
    assert_result(explained, (np.sin(1) + np.cos(1)) * np.e, 2 * np.cos(1) * np.e)
    by_role = {step.role: step for step in steps(explained)}
    assert by_role["rule of sin"].operation == "cos(x)"
    assert by_role["backward pass of sin"].source == "a = np.sin(x)"
    assert by_role["backward pass of exp"].source == "return a * np.exp(x)"
    assert column(explained, "level") == [1] + [2] * (len(steps(explained)) - 1)


def test_levels():
    explained = explain(lambda x: 2 * deriv(deriv(np.sin))(x))(1.0)(1.0)
    rows = [(step.operation, step.level, step.role) for step in steps(explained)]
    assert rows[1:3] == [("sin(x)", 3, "function"), ("cos(x)", 2, "rule of sin")]
    assert ("cos(x)", 3, "rule of sin") in rows
    assert ("sin(x)", 2, "rule of cos in rule of sin") in rows
    assert rows[-1][1:] == (1, "function")


def kink(x):
    return np.sqrt(x - stop_gradient(x))


@pytest.mark.filterwarnings("ignore::fwdgrad.SingularPointWarning")
def test_the_first_bad_tangent_is_found_beyond_the_limit():
    def long(x):
        for _ in range(300):
            x = np.sin(x)
        return kink(x) * 0 + 1

    explained = explain(long)(1.0)(1.0)
    assert len(steps(explained)) == 101
    assert steps(explained)[-1].tangent == "inf"
    assert "cut at 100 of 306 steps" in str(explained)
    assert "becomes infinite in v303 = sqrt(v302) at test_explain.py" in str(explained)
    assert "where v302 = 0" in str(explained)


def test_a_discarded_bad_tangent_is_told_from_the_one_that_matters():
    def discards(x):
        return np.where(x > 5, kink(x), x)

    assert "finite all the same" in str(explain(discards)(1.0)(1.0))
    text = str(explain(lambda x: np.cbrt(discards(x) - 1))(1.0)(1.0))
    assert "first becomes infinite in v4 = sqrt" in text
    assert "reaches the result becomes infinite in v7 = cbrt" in text


@pytest.mark.filterwarnings("ignore::fwdgrad.SingularPointWarning")
def test_a_bad_gradient_is_followed_back_to_its_rule():
    def length(x):
        return np.sqrt(np.sum(x**2))

    *_, note = str(explain(grad(length))(0 * X)(X)).splitlines()
    assert "a value becomes infinite in" in note
    assert "(rule of sqrt) at test_explain.py" in note


def test_a_bad_value_is_pointed_out_only_if_it_reaches_the_result():
    with np.errstate(invalid="ignore"):
        kept = str(explain(lambda x: np.log(-x) + 1)(1.0)(1.0))
        discarded = str(explain(lambda x: np.where(x < 0, np.log(-x), x))(1.0)(1.0))
    assert "a value becomes NaN in v2 = log(v1)" in kept
    assert "becomes" not in discarded


@pytest.mark.parametrize("f", [np.floor, lambda x: 3.0])
def test_a_constant_result_is_pointed_out(f):
    assert "No tangent reaches the result" in str(explain(f)(1.5)(1.0))


def test_a_step_shows_an_array_as_it_was_then():
    def writes(x):
        x[0] = 7.0
        x[0] = 8.0
        return x

    x = X.copy()
    explained = explain(writes)(x)(x)
    x[:] = 0
    arrays = [text for text in column(explained, "value") if text.startswith("[")]
    assert arrays == [f"[{first}, 1.5, 2, 0.3]" for first in (0.5, 7, 8)]


def test_no_array_is_kept():
    large = np.linspace(1, 2, 200_000)
    explain(grad(lambda x: wave(x).sum()))(X)(X)  # fills the cache of sources
    tracemalloc.start()
    try:
        explained = explain(grad(lambda x: wave(wave(x) / 9).sum()))(large)(large)
        assert tracemalloc.get_traced_memory()[0] < large.nbytes
    finally:
        tracemalloc.stop()
    assert steps(explained)[0].value == "<200000> 1 to 2"


@pytest.mark.parametrize("outer", [deriv, grad, fwdgrad.jit])
def test_outermost_only(outer):
    along = explain(wave)(1.0)
    for inside in (lambda x: explain(wave)(x)(1.0), along):
        with pytest.raises(DifferentiationError, match="outermost"):
            outer(inside)(1.0)


def test_pickling():
    operator = pickle.loads(pickle.dumps(explain(np.sin)))
    explained = pickle.loads(pickle.dumps(operator(1.0)))(2.0)
    assert_result(explained, np.sin(1), 2 * np.cos(1))
    assert str(pickle.loads(pickle.dumps(explained))) == str(explained)


def test_cupy():
    x = cp.asarray(X)
    explained = explain(grad(lambda x: cp.sum(cp.sqrt(x - 0.3) * cp.asarray(X))))(x)(x)
    assert steps(explained)[0].value == "[0.5, 1.5, 2, 0.3]"
    assert "infinite in v2 = sqrt(v1)" in str(explained)


def test_files_and_escaping(tmp_path):
    key = '<script>&"$\\frac$ 漢'

    def f(p):
        return np.sin(p[key])  # </td><b>

    f.__name__ = "<i>\x00$^$"
    explained = explain(f)({key: 1.0})({key: 1.0})
    for kind in ("svg", "png", "pdf", "dot", "html", "txt"):
        explained.save(tmp_path / f"f.{kind}")
    assert (tmp_path / "f.png").read_bytes().startswith(b"\x89PNG")
    assert (tmp_path / "f.pdf").read_bytes().startswith(b"%PDF")
    assert (tmp_path / "f.txt").read_text("utf-8") == f"{explained}\n"
    assert f"p[{key!r}]" in "".join(ElementTree.parse(tmp_path / "f.svg").getroot().itertext())
    page = ElementTree.fromstring(explained._repr_html_())
    tags = {element.tag.rpartition("}")[2] for element in page.iter()}
    assert {"table", "svg"} <= tags
    assert not {"script", "b", "i"} & tags
    assert "# </td><b>" in "".join(page.itertext())
    dot = (tmp_path / "f.dot").read_text("utf-8")
    assert r"""p['<script>&amp;\"$\\\\frac$ 漢']""" in dot
    assert "n0 -> n1;" in dot
    with pytest.raises(ValueError, match=r"\.svg"):
        explained.save(tmp_path / "f.gif")


def test_without_matplotlib(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    explained = explain(wave)(1.0)(1.0)
    assert "<table" in explained._repr_html_()
    assert "<svg" not in explained._repr_html_()
    with pytest.raises(ImportError, match=r"fwdgrad\[plot\]"):
        explained.save(tmp_path / "f.png")


def test_imports_on_demand_and_leaves_pyplot_alone():
    program = """if True:
        import sys, fwdgrad
        assert "fwdgrad.teaching.trace" not in sys.modules
        explained = fwdgrad.explain(abs)(1.0)(1.0)
        assert str(explained) and "matplotlib" not in sys.modules
        import matplotlib
        matplotlib.rcParams["text.usetex"] = True
        assert "<svg" in explained._repr_html_()
        assert matplotlib.rcParams["text.usetex"] and "matplotlib.pyplot" not in sys.modules
    """
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize("count", [0, 1, 12, 80])
def test_layout_has_every_edge_and_no_overlap(count):
    rng = np.random.default_rng(count)
    operands = {
        str(i): sorted({str(j) for j in rng.integers(max(0, i - 6), i, 2)}) if i > 1 else []
        for i in range(count)
    }
    sizes = {name: (rng.uniform(60, 200), 50) for name in operands}
    phases = {name: 2 * int(name) // count for name in operands}
    nodes = list(itertools.chain(*lay_out(operands, phases, sizes, lambda name: (30, 16))[0]))
    cards = {
        node.name: sorted(x.name for x in node.before) for node in nodes if node.kind == "card"
    }
    assert cards == operands
    for a, b in itertools.combinations(nodes, 2):
        apart = a.x + a.width < b.x or b.x + b.width < a.x
        assert apart or abs(a.y - b.y) > (a.height + b.height) / 2


def test_a_rule_whose_tangent_alone_is_traced():
    explained = explain(lambda v: make_jvp(lambda x: x * x)(3.0)(v)[1])(1.0)(1.0)
    assert {(step.level, step.role) for step in steps(explained)[-2:]} == {(2, "rule of multiply")}
    assert_result(explained, 6, 6)
