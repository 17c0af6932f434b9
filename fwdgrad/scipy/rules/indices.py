"""Functions that return only indices or ranks, and so are piecewise constant."""

from __future__ import annotations

from fwdgrad.core import CONSTANT
from fwdgrad.definitions import define
from fwdgrad.rule_types import Function, Rules
from fwdgrad.tracer import Primitive


def def_piecewise_constant(*funcs: Function) -> None:
    """SciPy hands its calls to no protocol, but rewritten code finds the primitive all the same."""
    for func in funcs:
        define(func).primitive = Primitive(func, rules=Rules(CONSTANT))
