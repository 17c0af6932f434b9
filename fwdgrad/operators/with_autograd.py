"""Forward mode over autograd's reverse mode: our values travel inside autograd's boxes."""

from __future__ import annotations

import importlib
import sys
from typing import Any

from ..dropin.functions import substitute_for
from ..errors import DifferentiationError
from ..imports import always_swap
from ..mutable.handles import HANDLES
from ..numpy.numpy_boxes import foreign_boxes
from ..tracer import peek

# autograd's rules call the real NumPy here, to convert values and to accumulate in place.
_RULE_MODULES = ("numpy_vjps", "numpy_vspaces", "numpy_wrapper")
_SWAPPED_NAMES = ("np", "_np", "onp", "parse_einsum_input")


def connect_autograd() -> None:
    """Do this once autograd has been imported. We never import it ourselves."""
    if foreign_boxes or "autograd" not in sys.modules:
        return
    extend = importlib.import_module("autograd.extend")
    their_value = importlib.import_module("autograd.tracer").getval
    their_box = importlib.import_module("autograd.numpy.numpy_boxes").ArrayBox
    for kind in HANDLES:
        their_box.register(kind)
        extend.VSpace.register(kind, lambda handle: extend.vspace(peek(handle)))
    # Their einsum rule takes only the subscripts from this parser, so plain operands will do.
    parse = importlib.import_module("autograd.numpy.numpy_wrapper").parse_einsum_input
    substitute_for(parse)(lambda *args: parse(*(peek(their_value(x)) for x in args)))
    for name in _RULE_MODULES:
        always_swap(importlib.import_module(f"autograd.numpy.{name}"), only=_SWAPPED_NAMES)
    foreign_boxes.update(extend.Box.types)


def refuse_outer_autograd(*values: Any) -> None:
    connect_autograd()
    if foreign_boxes and not foreign_boxes.isdisjoint(map(type, values)):
        raise DifferentiationError(
            "autograd cannot differentiate through fwdgrad, since their levels cannot be compared. "
            "Put fwdgrad outside, as in make_jvp(autograd.grad(f)), or use fwdgrad.grad."
        )
