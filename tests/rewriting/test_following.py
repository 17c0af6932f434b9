"""Code is followed wherever it is kept or installed, and none of its names change."""

import collections
import colorsys
import dataclasses
import functools
import importlib
import math
import os
import subprocess
import sys
import threading
import traceback
import types
import warnings
from math import exp
from pathlib import Path

import numpy as np
import pytest
from numpy import zeros
from numpy.testing import assert_allclose

import fwdgrad
from fwdgrad import DifferentiationError, deriv, grad, jacfwd

SETTINGS = {"function": None}
FILL = "import numpy as np\ndef fill(x):\n    a = np.zeros(2)\n    a[0] = x * x\n    return a[0]\n"


def names():
    return [id(x) for x in (np, zeros, math, exp, np.zeros, math.sin)]


ORIGINAL_NAMES = names()


@pytest.fixture(autouse=True)
def names_are_unchanged():
    yield
    assert names() == ORIGINAL_NAMES


def square(x):
    out = zeros(2)
    out[0] = math.sqrt(x) ** 4
    return np.array([out[0], exp(0.0)])[0]


def run(folder, *arguments):
    environment = os.environ | {"IPYTHONDIR": str(folder)}
    done = subprocess.run(
        [sys.executable, *arguments], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Writes files and imports the module of the first."""
    roots = []

    def load(files, folder="project"):
        for name, text in files.items():
            (path := tmp_path / folder / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
            roots.append(Path(name).parts[0].removesuffix(".py"))
        monkeypatch.syspath_prepend(tmp_path / folder)
        return importlib.import_module(next(iter(files)).removesuffix(".py").replace("/", "."))

    yield load
    for name in [name for name in sys.modules if name.partition(".")[0] in roots]:
        del sys.modules[name]


# ----- What it reaches -----


def test_a_script_that_does_not_load_random_numbers(tmp_path):
    script = FILL + "import fwdgrad, sys\nprint(fwdgrad.grad(fill)(3.0), np.__name__)\n"
    (tmp_path / "script.py").write_text(script + "print('numpy.random' in sys.modules)")
    assert run(tmp_path, "script.py").split() == ["6.0", "numpy", "False"]


def test_an_ipython_shell(tmp_path):
    pytest.importorskip("IPython")
    cells = [
        FILL,
        "from fwdgrad import grad\nassert grad(fill)(3.0) == 6",
        "from math import sin\nclass Model:\n    def f(self, x): return sin(x) + fill(x)",
        "assert grad(Model().f)(0.0) == 1",
        "def fill(x): return np.array([x, 2 * x]).sum()",
        "assert grad(Model().f)(0.0) == 4",
        "import numpy, math\nassert np is numpy and sin is math.sin",
        "try: grad(lambda x: x.hex())(1.0)\nexcept TypeError as error: message = str(error)",
        "assert 'line 1: try: grad(lambda x: x.hex())' in message",
    ]
    program = "from IPython.core.interactiveshell import InteractiveShell\n"
    program += f"for cell in {cells!r}:\n"
    program += "    InteractiveShell.instance().run_cell(cell, store_history=True).raise_error()"
    run(tmp_path, "-c", program)


def test_a_package(load):
    model = load(
        {
            "orbit/model.py": "from .parts.inner import fill\nimport orbit.other\n"
            "def f(x):\n    from . import late\n"
            "    return fill(x) + orbit.other.fill(x) + late.fill(x)",
            "orbit/__init__.py": "from . import late",
            **dict.fromkeys(["orbit/parts/inner.py", "orbit/other.py", "orbit/late.py"], FILL),
        }
    )
    assert grad(model.f)(3.0) == 18
    assert sys.modules["orbit.parts.inner"].np is np


def test_an_installed_module_with_and_without_include(load):
    library = load({"installed_helper.py": FILL}, "site-packages")
    assert grad(lambda x: library.fill(x))(3.0) == 6
    fwdgrad.include("installed_helper")
    assert grad(lambda x: library.fill(x))(3.0) == 6
    assert library.np is np


def test_the_package_of_f_counts_even_if_installed(load):
    assert grad(load({"installed_model.py": FILL}, "site-packages").fill)(3.0) == 6


def test_a_module_of_the_users_with_the_name_of_a_standard_one(load):
    assert "sched" not in sys.modules
    assert grad(load({"sched.py": FILL}).fill)(3.0) == 6


def test_include_refuses_what_it_cannot_do():
    with pytest.raises(ValueError, match="never changes"):
        fwdgrad.include(np.linalg)
    with pytest.raises(TypeError, match="module"):
        fwdgrad.include(colorsys.rgb_to_hls)


def test_the_former_opt_out_is_accepted(monkeypatch):
    monkeypatch.setenv("FWDGRAD_SWAP_IMPORTS", "0")
    assert deriv(lambda x: np.sin(x) * (names() == ORIGINAL_NAMES))(0.0) == 1
    assert_allclose(deriv(square)(3.0), 6)
    assert deriv(lambda x: fwdgrad.numpy.array([x, x]).sum())(3.0) == 2


class Holder:
    plain, static = math.sin, staticmethod(math.sin)

    def __init__(self):
        self.module = math

    def with_default(self, x, sin=math.sin):
        return sin(x)

    def __call__(self, x):
        return self.with_default(x)


@dataclasses.dataclass(frozen=True, slots=True)
class Slotted:
    sin: object = math.sin


def closure(held, use):
    return lambda x: use(held)(x)


KEPT_IN = {
    "f itself": math.sin,
    "closure": closure(math.sin, lambda held: held),
    "default": lambda x, sin=math.sin: sin(x),
    "keyword default": lambda x, *, sin=math.sin: sin(x),
    "method default": Holder(),
    "attribute": closure(Holder(), lambda held: held.module.sin),
    "class attribute": lambda x: Holder.plain(x),
    "static method": lambda x: Holder().static(x),
    "slot": closure(Slotted(), lambda held: held.sin),
    "list": closure([1.0, math.sin], lambda held: held[1]),
    "tuple": closure((1.0, (math.sin,)), lambda held: held[1][0]),
    "named tuple": closure(collections.namedtuple("Pair", "f")(math.sin), lambda held: held.f),
    "dict": closure({"f": math.sin}, lambda held: held["f"]),
    "ordered dict": closure(collections.OrderedDict(f=math.sin), lambda held: held["f"]),
    "partial": closure(functools.partial(math.sin), lambda held: held),
    "partial argument": functools.partial(lambda sin, x: sin(x), math.sin),
    "partial keyword": functools.partial(lambda x, sin: sin(x), sin=math.sin),
    "decorated": functools.singledispatch(lambda x: math.sin(x)),
    "named after NumPy's": functools.wraps(np.sum)(lambda x, sin=math.sin: sin(x)),
}


@pytest.mark.parametrize("place", KEPT_IN)
def test_a_function_kept_in(place):
    assert_allclose(deriv(KEPT_IN[place])(0.5), math.cos(0.5))
    assert_allclose(deriv(deriv(KEPT_IN[place]))(0.5), -math.sin(0.5))


@pytest.mark.parametrize("pack", [lambda f: (f,), lambda f: [f], lambda f: {0: f}])
def test_is_still_recognizes_a_function(pack):
    """Otherwise the function would take another branch, and silently so."""

    def f(x, given, packed, named):
        return x * (given is np.tanh) * (packed[0] is np.tanh) * (named is np)

    packed = pack(np.tanh)
    assert deriv(f)(1.0, np.tanh, packed, named=np) == 1
    assert packed[0] is np.tanh


def test_a_setting_that_changes_between_calls():
    for function, slope in [(abs, 1.0), (math.exp, math.e), (math.log, 1.0)]:
        SETTINGS["function"] = function
        assert_allclose(deriv(lambda x: SETTINGS["function"](x))(1.0), slope)
        assert SETTINGS["function"] is function


def test_a_global_that_changes_between_calls(load):
    module = load({"changing.py": "g = 1.0\ndef f(x): return g(x) if callable(g) else g * x"})
    for module.g, slope in [(2.0, 2.0), (3.0, 3.0), (math.exp, math.e), (math.sqrt, 0.5)]:
        assert_allclose(deriv(module.f)(1.0), slope)


# ----- Leaving no mark -----


@pytest.mark.parametrize("error", [KeyError, KeyboardInterrupt])
def test_names_are_the_same_during_and_after(error):
    def f(x):
        assert names() == ORIGINAL_NAMES
        raise error

    with pytest.raises(error):
        deriv(deriv(f))(1.0)


def test_what_f_changes_stays_changed(load):
    module = load(
        {"rebinding.py": "from math import sin as g\ndef f(x):\n global g; g = 7; return x"}
    )
    queue = [math.sin, math.cos]

    def f(x):
        queue.insert(0, None)
        return module.f(x)

    deriv(f)(1.0)
    assert module.g == 7
    assert list(map(id, queue)) == list(map(id, [None, math.sin, math.cos]))


def test_following_outlasts_an_inner_call():
    functions = [math.sin]
    inner = deriv(lambda y: functions[0](y) + square(y))
    assert_allclose(
        deriv(lambda x: inner(x) + functions[0](x) + square(x))(1.0), 4 + math.cos(1) - math.sin(1)
    )


def test_following_outlasts_a_call_in_another_thread():
    entered, may_leave, functions = threading.Event(), threading.Event(), [math.sin]

    def first(x):
        entered.set()
        may_leave.wait(30)
        return functions[0](x)

    def second(x):
        may_leave.set()
        thread.join()
        return square(x) + functions[0](x)

    thread = threading.Thread(target=deriv(first), args=[1.0])
    thread.start()
    entered.wait(30)
    assert type(np.zeros(2)) is np.ndarray  # in this thread nothing is traced
    assert_allclose(deriv(second)(3.0), 6 + math.cos(3))
    assert functions[0] is math.sin


def test_the_search_for_leftovers_runs_no_code_of_the_users():
    class Touchy:
        def __getattribute__(self, name):
            raise RuntimeError(name)

        def __call__(self):
            pass

    class LazyModule(Touchy, types.ModuleType):
        pass

    held = [Touchy(), LazyModule("lazy")]
    kept = {"held": held}
    assert deriv(lambda x: kept.update(value=lambda: x) or x * len(held))(1.0) == 2


def test_the_libraries_are_not_patched():
    cmath_names, real = vars(importlib.import_module("cmath")), sys.modules
    before = [dict(cmath_names), dict(vars(real["math"])), real["numpy"].zeros]

    def f(x):
        now = [cmath_names, vars(real["math"]), real["numpy"].zeros]
        return x * (type(now[0]["sin"]) is type(now[1]["sin"]) is type(now[2]) is type(len))

    assert deriv(f)(1.0) == 1
    assert before[0] == cmath_names


# ----- Errors -----


@pytest.mark.parametrize("operator", [jacfwd, grad, fwdgrad.hessian])
def test_an_error_gives_the_users_line_the_librarys_line_and_the_fix(operator, load):
    library = load({"packing.py": "def pack(x):\n    return x.tobytes()"}, "site-packages")

    def f(x):
        return library.pack(x)

    with pytest.raises(DifferentiationError) as caught:
        operator(f)(np.ones(3))
    message, frames = str(caught.value), traceback.extract_tb(caught.tb)
    assert f'At "{__file__}", line {frames[-2].lineno}: return library.pack(x)' in message
    assert f'In "{library.__file__}", line 2: return x.tobytes()' in message
    assert message.count(__file__) == 1
    assert "stop_gradient" in message
    assert [frame.name for frame in frames[-2:]] == ["f", "pack"]
    assert len([frame for frame in frames[:-1] if frame.filename != __file__]) <= 1  # the operator


class Deprecated:
    def __init__(self):
        warnings.warn("made", stacklevel=2)

    def __add__(self, other):
        warnings.warn("added", stacklevel=2)

    @property
    def broken(self):
        raise KeyError(sys._getframe(1).f_code.co_name)


def test_methods_that_python_calls_see_their_callers():
    def f(x):
        np.log(np.zeros(1))
        old = Deprecated()
        old + x
        return old.broken

    with pytest.warns(Warning) as caught, pytest.raises(KeyError, match="'f'") as error:
        deriv(f)(1.0)
    first = f.__code__.co_firstlineno
    assert [(w.filename, w.lineno - first) for w in caught] == [(__file__, i) for i in (1, 2, 3)]
    assert [frame.name for frame in traceback.extract_tb(error.tb)][-2:] == ["f", "broken"]


def test_a_debugger_steps_through_the_users_lines():
    def f(x):
        y = float(x)
        for _ in range(1):
            y *= 2
        return y

    def lines_of(run):
        lines, before = [], sys.gettrace()

        def trace(frame, event, arg):
            if frame.f_code.co_name == "f" and event == "line":
                lines.append((frame.f_lineno, sorted(frame.f_locals)))
            return trace

        sys.settrace(trace)
        try:
            run(1.0)
        finally:
            sys.settrace(before)
        return lines

    assert lines_of(deriv(f)) == lines_of(f) != []
