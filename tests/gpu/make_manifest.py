"""Describes the real CuPy, for the stand-in. It needs the wheel, but no GPU.

python tests/gpu/make_manifest.py > tests/gpu/stand_in/cupy/manifest.json
"""

import ast
import contextlib
import inspect
import json
import re
import warnings
from pathlib import Path

import cupy
import cupyx.scipy.special
import numpy as np

MODULES = cupy, cupy.linalg, cupy.fft, cupy.lib.stride_tricks, cupyx.scipy.special
CLASSES = cupy.ufunc, cupy.RawKernel, cupy.cuda.Device, cupy.cuda.Stream, cupy.cuda.Event
NOT_PROBED = re.compile("load|save|from|gen|show|who|disp|set_|get_|safe_eval|is_available")


class Text(str):
    __repr__ = str.__str__


class Foreign:
    """Has an array's methods, and each returns the text of its call."""

    def __getattr__(self, name):
        if name.startswith("_") or not callable(getattr(cupy.ndarray, name, None)):
            raise AttributeError(name)

        def method(*args, **kwargs):
            parts = [*map(repr, args), *(f"{key}={x!r}" for key, x in kwargs.items())]
            return Text(f"{name}({', '.join(parts)})")

        return method


def plain(signature):
    """The parameters as Python source, with `...` for each default that is not a literal."""
    parameters = []
    for p in signature.parameters.values():
        literal = p.default is p.empty or type(p.default) in (
            bool,
            int,
            float,
            str,
            tuple,
            type(None),
        )
        default = p.default if literal else Text("...")
        parameters.append(p.replace(annotation=p.empty, default=default))
    return str(inspect.Signature(parameters))[1:-1]


def on_foreign(function):
    """Which arguments a function converts to arrays, or else the method that it leaves the job to."""
    parameters = inspect.signature(function).parameters
    body = ast.unparse(ast.parse(inspect.getsource(inspect.unwrap(function)).strip()))
    converted = re.findall(r"(\w+) = (?!numpy)[\w.]*\b(?:as|asany)?array\(\1\b", body)
    if converts := [name for name in parameters if name in converted]:
        return {"converts": converts}
    with contextlib.suppress(Exception):
        result = function(Foreign(), **{name: Text(name) for name in list(parameters)[1:]})
        if type(result) is Text and "(" in result:
            return {"forwards": result}
    return {}


def describe(name, value, ufuncs):
    if isinstance(value, cupy.ufunc):
        home = ufuncs.setdefault(id(value), name)  # aliases share one object
        types = " ".join(x for x in value.types if "E" not in x)  # bfloat16 comes with ml_dtypes
        return {
            "ufunc": value.name,
            "home": home,
            "nin": value.nin,
            "nout": value.nout,
            "types": types,
        }
    if any(
        vars(module).get(name.rpartition(".")[2], ufuncs) is value for module in (np, np.linalg)
    ):
        return "numpy"
    if inspect.isfunction(value):
        probed = {} if NOT_PROBED.match(value.__name__) else on_foreign(value)
        return {"parameters": plain(inspect.signature(value)), **probed}
    return "other"


def describe_attribute(name):
    value = getattr(cupy.ndarray, name)
    if name.startswith("_") or not callable(value):
        return "other"
    parameters = re.search(r"\(self,? ?(.*)\)", value.__doc__.strip().splitlines()[0])[1]
    return {"parameters": re.sub(r"\w+ (?=\w)", "", parameters)}  # without the C types


def triangular_solver():
    """Read from the source, since importing it needs cuBLAS."""
    path = Path(cupyx.__file__).parent / "scipy" / "linalg" / "_solve_triangular.py"
    nodes = ast.parse(path.read_text()).body
    (node,) = (n for n in nodes if getattr(n, "name", "") == "solve_triangular")
    return {"parameters": ast.unparse(node.args)}


def public(owner):
    return [name for name in dir(owner) if not name.startswith("_")]


def manifest():
    entries, ufuncs = {"version": cupy.__version__}, {}
    for module in MODULES:
        for name in public(module):
            path = f"{module.__name__}.{name}"
            entries[path] = describe(path, getattr(module, name), ufuncs)
    entries["cupyx.scipy.linalg.solve_triangular"] = triangular_solver()
    for name in dir(cupy.ndarray):
        if not name.startswith("_") or (name.endswith("__") and name not in dir(object)):
            entries[f"ndarray.{name}"] = describe_attribute(name)
    for owner in *CLASSES, cupy.cuda, cupy.cuda.runtime, cupyx:
        entries[f"dir({owner.__name__.rpartition('.')[2]})"] = " ".join(public(owner))
    return entries


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in manifest().items())
    print("{", ",\n".join(lines), "}", sep="\n")
