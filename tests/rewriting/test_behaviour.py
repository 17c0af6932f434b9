"""With nothing traced, rewritten code does just what the original does."""

import dis
import importlib
import os
import re
import subprocess
import sys
import types
import warnings
from pathlib import Path

import pytest
import random_programs

from fwdgrad import deriv
from fwdgrad.rewriting import copies
from fwdgrad.rewriting.code import rewritten

SUITES = [
    "numpy.polynomial.tests.test_chebyshev",
    "numpy.lib.tests.test_index_tricks",
    "numpy.lib.tests.test_shape_base",
    "numpy.lib.tests.test_recfunctions",
    "scipy.interpolate.tests.test_pade",
    "scipy.sparse.tests.test_matrix_io",
]


@pytest.fixture(params=["cold", "hot"])
def heat(request, monkeypatch):
    """Code that runs often is rewritten a second time, with guards."""
    if request.param == "hot":
        monkeypatch.setattr(copies, "_HOT", 0)


def inside_a_trace(f):
    results = []
    deriv(lambda x: results.append(f()) or x)(1.0)
    return results[0]


def outcome(seed, run):
    namespace = {"__name__": "program"}
    with warnings.catch_warnings(action="ignore"):
        exec(random_programs.source(seed), namespace)
        result = run(namespace["main"])
    return [re.sub("0x[0-9a-f]+", "", str(entry)) for entry in (*namespace["log"], result)]


@pytest.mark.usefixtures("heat")
@pytest.mark.parametrize("seed", range(int(os.environ.get("PROGRAMS", 40))))
def test_a_random_program(seed, monkeypatch):
    failures = []
    monkeypatch.setattr(warnings, "warn_explicit", lambda *args: failures.append(args))
    assert outcome(seed, inside_a_trace) == outcome(seed, lambda main: main())
    assert failures == []


def test_the_tests_of_numpy_and_scipy(tmp_path):
    (tmp_path / "pytest.ini").write_text("[pytest]")
    command = [sys.executable, "-m", "pytest", "-q", "-p", "suite_plugin", "-c", "pytest.ini"]
    done = subprocess.run(
        [*command, "--noconftest", "--pyargs", *SUITES],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": os.pathsep.join([str(Path(__file__).parent), *sys.path])},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-5000:]
    assert int(re.search(r"(\d+) passed", done.stdout)[1]) > 200


def code_in(code):
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from code_in(constant)


@pytest.mark.parametrize("name", ["asyncio.tasks", "contextlib", "dataclasses"])
def test_code_keeps_its_lines_and_its_variables(name):
    path = Path(importlib.import_module(name).__file__)
    for code in code_in(compile(path.read_text(), path, "exec")):
        copy = rewritten(code, copies.hook)
        lines = [{x.positions.lineno for x in dis.get_instructions(c)} for c in (code, copy)]
        assert lines[0] - {None} == lines[1] - {None}
        for attribute in ("co_filename", "co_qualname", "co_flags", "co_freevars", "co_argcount"):
            assert getattr(copy, attribute) == getattr(code, attribute)


def test_a_long_line_shifts_no_line_number():
    namespace = {"sys": sys}
    long_lines = "".join(f"    y = {' ' * n}abs(x)\n" for n in range(110, 130))
    exec(f"def f(x):\n{long_lines}    return x * sys._getframe().f_lineno", namespace)
    assert deriv(namespace["f"])(1.0) == namespace["f"](1.0) == 22


def test_code_that_cannot_be_rewritten_runs_as_it_is_with_one_warning(monkeypatch):
    def fail(*args):
        raise ValueError("an unknown instruction")

    def f(x):
        return x * x

    monkeypatch.setattr(copies, "rewritten", fail)
    with pytest.warns(RuntimeWarning, match="cannot rewrite .*f .*unknown instruction") as caught:
        assert [deriv(f)(x) for x in (1.0, 2.0)] == [2, 4]
    assert [warning.lineno for warning in caught] == [f.__code__.co_firstlineno]
