"""Prints the manual's API reference: python tools/api_reference.py > docs/api.md"""

import inspect
import re

import fwdgrad
from fwdgrad import extend, test_util

MODULES = [fwdgrad, extend, test_util]

INTRODUCTION = """# API reference

This page is generated from the docstrings by `python tools/api_reference.py > docs/api.md`.

The names here and the three drop-in namespaces are the whole public interface. **Every other module is
internal** and may change in any release, as may any attribute that the manual does not mention.

| Drop-in | Has the names of |
|---|---|
| `fwdgrad.numpy` | NumPy: see [unmodified code](unmodified-code.md) |
| `fwdgrad.scipy` | [SciPy](scipy.md) |
| `fwdgrad.cupy` | CuPy: see [GPU](gpu.md) |

`f` takes and returns scalars, arrays or [containers](forward-mode.md#arguments-and-containers) of them.
`argnum` is a position or a tuple of positions. `grad(f)` and the like can be pickled if `f` can.
The examples assume `import numpy as np` and the names of their own module."""


def public(module):
    return {name: getattr(module, name) for name in sorted(module.__all__, key=str.lower)}


def signature(x):
    """Without annotations. Only the engine calls these classes' constructors, so they show none."""
    if x in (
        fwdgrad.DifferentiationError,
        fwdgrad.SingularPointWarning,
        extend.Box,
        extend.JVPNode,
    ):
        return ""
    parameters = [p.replace(annotation=p.empty) for p in inspect.signature(x).parameters.values()]
    return str(inspect.Signature(parameters))


def documentation(module, name):
    """The docstring, and the example that the module keeps for it in doctest's `__test__`."""
    texts = getattr(module, name).__doc__, vars(module).get("__test__", {}).get(name, "")
    return "\n\n".join(inspect.cleandoc(text).strip() for text in texts if text)


def markdown(docstring):
    paragraphs = docstring.split("\n\n")
    return [
        f"```pycon\n{p}\n```" if p.startswith(">>>") else p.replace("``", "`") for p in paragraphs
    ]


def methods(x):
    """The public methods of a class that have a docstring."""
    members = vars(x) if inspect.isclass(x) else {}
    found = {name: getattr(x, name) for name in members if not name.startswith("_")}
    return {name: f for name, f in found.items() if inspect.isroutine(f) and f.__doc__}


def page():
    parts = [INTRODUCTION]
    for module in MODULES:
        parts += [f"## {module.__name__}", module.__doc__]
        for name, x in public(module).items():
            parts += [f"### {name}", f"`{name}{signature(x)}`"]
            parts += markdown(documentation(module, name))
            for method, f in methods(x).items():
                call = re.sub(r"^\(self(, )?", "(", signature(f))
                first, *rest = markdown(inspect.cleandoc(f.__doc__))
                parts += [f"`.{method}{call}`: {first}", *rest]
    return "\n\n".join(parts)


if __name__ == "__main__":
    print(page())
