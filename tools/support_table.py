"""Prints the manual's support table: python tools/support_table.py > docs/support.md"""

import importlib
import re
from collections import defaultdict

import numpy as np
import scipy
from scipy import interpolate, stats

from fwdgrad.definitions import Kind, definition_of
from fwdgrad.scipy.rules.stats.families import FAMILIES

DISPATCHING = ["numpy", "numpy.linalg", "numpy.fft"]
SCIPY = """special stats linalg optimize integrate interpolate fft signal ndimage sparse
    sparse.linalg"""
OTHERS = ["numpy.lib.scimath", "numpy.lib.stride_tricks", "numpy.polynomial.polynomial"]
OTHERS += [f"scipy.{name}" for name in SCIPY.split()]
MISSING = "Missing"
# The table of definitions has the methods of these, or needs no entry for them.
BY_METHODS = [np.poly1d, np.vectorize, np.polynomial.Polynomial, interpolate.CubicSpline]
BY_METHODS += [interpolate.interp1d, stats.multivariate_normal, stats.dirichlet]
BY_METHODS += [getattr(stats, name) for name in FAMILIES]

INTRODUCTION = """# Supported functions

This page is generated from the table of definitions by `python tools/support_table.py`, with
{versions}. Each function works in every mode. [Notes on functions](functions.md) has their
conventions and limits.

| Kind | Meaning |
|---|---|
| Rule | It has a tangent rule of its own |
| Linear | It is linear, or only rearranges elements |
| Composite | It is defined by other functions |
| Followed | The library's own Python code runs on the traced values |
| Constant | It is piecewise constant or only describes its argument, so its result has no tangent |
| Integers only | NumPy itself rejects floats |
| Refused | It raises `DifferentiationError` for a traced argument |

Every ufunc also has its methods (`reduce`, `accumulate`, `reduceat`, `outer`, `at`) and keywords. A
function that is not listed works if it is Python code over listed ones, and otherwise raises
`DifferentiationError`."""


def kind_of(func):
    definition = definition_of(func)
    if definition.kind is Kind.REFUSED:
        return f"Refused: {definition.reason}"
    if definition.kind is not None:
        return definition.kind.name.capitalize()
    if isinstance(func, np.ufunc) and not any("d" in t.split("->")[0] for t in func.types):
        return "Integers only"
    return "Composite" if func in BY_METHODS else MISSING


def survey(module_name):
    """The names of a module, by kind. Of those without a definition, only the ones that dispatch."""
    module, found = importlib.import_module(module_name), defaultdict(list)
    for name in sorted(set(getattr(module, "__all__", dir(module)))):
        func = getattr(module, name, None)
        if not callable(func) or name.startswith("_"):
            continue
        dispatches = isinstance(func, np.ufunc) or hasattr(func, "_implementation")
        kind = kind_of(func)
        if kind not in (MISSING, "Integers only") or (dispatches and module_name in DISPATCHING):
            found[kind].append(name)
    return found


def versions():
    numpy_version, scipy_version = (".".join(m.__version__.split(".")[:2]) for m in (np, scipy))
    return f"NumPy {numpy_version} and SciPy {scipy_version}"


def page():
    lines = [INTRODUCTION.format(versions=versions())]
    for module_name in DISPATCHING + OTHERS:
        lines += ["", f"## {module_name}", "", "| Kind | Functions |", "|---|---|"]
        for kind, names in sorted(survey(module_name).items()):
            lines.append(f"| {kind} | {', '.join(f'`{name}`' for name in names)} |")
    return "\n".join(lines)


def entries(text):
    """The kind of each function on such a page."""
    found = {}
    for section in text.split("\n## ")[1:]:
        for kind, names in re.findall(r"^\| (.+?) \| (`.*`) \|$", section, re.MULTILINE):
            found |= {(section.split()[0], name.strip("`")): kind for name in names.split(", ")}
    return found


if __name__ == "__main__":
    print(page())
