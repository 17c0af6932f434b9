"""Functions that return only indices or ranks, and so are piecewise constant."""

from __future__ import annotations

from typing import Any

from fwdgrad.core import JVPNode, register_notrace
from fwdgrad.tracer import Primitive, dispatched


def def_piecewise_constant(*funcs: Any) -> None:
    """SciPy hands its calls to no protocol, but rewritten code finds the primitive all the same."""
    for func in funcs:
        register_notrace(JVPNode, dispatched.setdefault(func, Primitive(func)))
