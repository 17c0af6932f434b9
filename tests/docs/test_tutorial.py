"""The tutorial prints what it shows, builds a correct engine, and cites code that exists."""

import functools
import importlib
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

ROOT = Path(__file__).parents[2]
INDEX = ROOT / "docs" / "tutorial" / "index.md"
CHAPTERS = [INDEX.with_name(name) for name in re.findall(r"\]\(([\w-]+\.md)\)", INDEX.read_text())]
ENGINE = "# engine.py\n"
END = "-- end of block --\n"

each_chapter = pytest.mark.parametrize("page", CHAPTERS, ids=lambda page: page.stem)


def blocks(page):
    """Each block of Python, with the output that is shown below it."""
    return re.findall(
        r"^```python\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", page.read_text(), re.S | re.M
    )


def engine_source(pages):
    codes = [code for page in pages for code, _ in blocks(page)]
    return "".join(code.removeprefix(ENGINE) for code in codes if code.startswith(ENGINE))


BLOCKS = [block for page in CHAPTERS for block in blocks(page)]


def test_blocks_print_what_is_shown(tmp_path):
    script = tmp_path / "tutorial.py"
    script.write_text("".join(f"{code}print({END!r}, end='')\n" for code, _ in BLOCKS))
    done = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.split(END)[:-1] == [shown for _, shown in BLOCKS]


@pytest.mark.parametrize("pages", [CHAPTERS[:7], CHAPTERS[7:]], ids=["first seven", "last two"])
def test_engine_is_under_200_lines(pages):
    assert 0 < len(engine_source(pages).splitlines()) < 200


@pytest.fixture(scope="module")
def toy():
    """The engine's blocks alone, without the experiments between them."""
    module = type(sys)("toy")
    exec(engine_source(CHAPTERS), vars(module))
    return module


A = np.random.default_rng(0).normal(size=(4, 3))
X, V = np.random.default_rng(1).normal(size=(2, 3))

SCALAR_FUNCTIONS = {
    "elementwise": lambda x: np.sum(np.exp(-x) * np.cos(x) - np.sin(x * x)),
    "matrix": lambda x: np.sum(np.sin(A @ x) * (A @ np.exp(x))),
    "broadcast": lambda x: np.sum(np.cos(np.sum(x) * x - np.sum(x * x)) + np.sum(x)),
    "constants": lambda x: np.sum((2 - x) * (V + np.sum(x)) * 3),
    "unused": lambda x: (np.exp(x), np.sum(x * x), np.sin(x))[1],
    "linear": np.sum,
    "constant": lambda x: 2.0,
}
FUNCTIONS = SCALAR_FUNCTIONS | {
    "vector": lambda x: np.sin(A @ x) * np.sum(x),
    "identity": lambda x: x,
    "constant vector": lambda x: A[:, 0],
}


def differences(f, h=1e-4):
    return lambda x: np.stack([f(x + e) - f(x - e) for e in h * np.eye(len(x))], -1) / (2 * h)


def assert_close(found, expected):
    assert np.shape(found) == np.shape(expected)
    assert_allclose(found, expected, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_forward_mode(toy, name):
    f = FUNCTIONS[name]
    value, tangent = toy.make_jvp(f)(X)(V)
    assert_close(value, f(X))
    assert_close(tangent, differences(f)(X) @ V)
    assert_close(toy.jacfwd(f)(X), differences(f)(X))


@pytest.mark.parametrize("name", SCALAR_FUNCTIONS)
def test_reverse_mode(toy, name):
    f = SCALAR_FUNCTIONS[name]
    hessian = differences(differences(f))(X)
    assert_close(toy.grad(f)(X), differences(f)(X))
    assert_close(toy.hvp(f)(X, V), hessian @ V)
    assert_close(toy.jacfwd(toy.grad(f))(X), hessian)
    assert_close(toy.grad(lambda x: np.sum(toy.grad(f)(x) * V))(X), hessian @ V)


@pytest.mark.parametrize("name", SCALAR_FUNCTIONS)
def test_jit_holds_at_another_point(toy, name):
    f = SCALAR_FUNCTIONS[name]
    gradient, product = toy.jit(toy.grad(f)), toy.jit(lambda x: toy.hvp(f)(x, V))
    for x in (V, X):
        assert_close(gradient(x), differences(f)(x))
        assert_close(product(x), differences(differences(f))(x) @ V)


@pytest.mark.parametrize("outer", ["deriv", "grad"])
@pytest.mark.parametrize("inner", ["deriv", "grad"])
def test_perturbations_are_not_confused(toy, outer, inner):
    outer, inner = getattr(toy, outer), getattr(toy, inner)
    assert outer(lambda x: x * inner(lambda y: x + y)(1.0))(1.0) == 1
    assert outer(lambda x: x * inner(lambda y: x * y)(2.0))(3.0) == 6


def test_what_the_toy_cannot_do_raises(toy):
    for f, x in [(np.sum, A), (np.sin, X), (lambda x: np.sum(x * V), X[:1])]:
        with pytest.raises(AssertionError):
            toy.grad(f)(x)


def test_index_lists_every_chapter():
    assert sorted([INDEX, *CHAPTERS]) == sorted(INDEX.parent.glob("*.md"))


@each_chapter
def test_chapter_is_complete(page):
    text = page.read_text()
    assert re.findall(r"^## (.*)", text, re.M)[-2:] == ["In fwdgrad", "Exercise"]
    assert text.count("```text") == sum(bool(shown) for _, shown in blocks(page))
    for link in re.findall(r"\]\(([\w./-]+\.md)\)", text):
        assert (page.parent / link).is_file(), link


@each_chapter
def test_cited_code_exists(page):
    text = page.read_text()
    rows = re.findall(r"^\| `(fwdgrad/[\w/]+)\.py` \|(.*?)\|", text, re.M)
    assert 0 < len(rows) == text.count("`fwdgrad/")
    for path, names in rows:
        module = importlib.import_module(path.replace("/", "."))
        for name in re.findall(r"`(.*?)`", names):
            found = functools.reduce(getattr, name.split("."), module)
            home = getattr(found, "__module__", "")  # defined there, and not just imported
            assert home == module.__name__ or not home.startswith("fwdgrad"), name
