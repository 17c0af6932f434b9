"""Forward mode over autograd's reverse mode: our values travel inside autograd's boxes."""

from __future__ import annotations

import importlib
import sys
from typing import Any

from ..errors import DifferentiationError
from ..mutable.handles import HANDLES
from ..numpy.numpy_boxes import foreign_boxes
from ..tracer import peek


def connect_autograd() -> None:
    """Do this once autograd has been imported. We never import it ourselves."""
    if foreign_boxes or "autograd" not in sys.modules:
        return
    extend = importlib.import_module("autograd.extend")
    their_box = importlib.import_module("autograd.numpy.numpy_boxes").ArrayBox
    for kind in HANDLES:
        their_box.register(kind)
        extend.VSpace.register(kind, lambda handle: extend.vspace(peek(handle)))
    foreign_boxes.update(extend.Box.types)


def refuse_outer_autograd(*values: Any) -> None:
    connect_autograd()
    if foreign_boxes and not foreign_boxes.isdisjoint(map(type, values)):
        raise DifferentiationError(
            "autograd cannot differentiate through fwdgrad, since their levels cannot be compared. "
            "Put fwdgrad outside, as in make_jvp(autograd.grad(f)), or use fwdgrad.grad."
        )
