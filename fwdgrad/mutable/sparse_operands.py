"""How ``A @ x`` reaches a traced ``x``, although SciPy's sparse operators know no protocol.

They leave an operation to their right operand only if it is no array or scalar, and converts to a
0-d array of objects. So that is what a traced value tells them, and nobody else: all that such an
answer can lead to is `NotImplemented`, and with that to the reflected operator of the traced value.
"""

from __future__ import annotations

import dis
import importlib
import sys
from types import FrameType
from typing import Any

from ..numpy.devices import DEVICE_TYPES
from ..tracer import peek, plain
from .handles import is_plain

_OPERATORS = {"__matmul__", "__mul__", "__truediv__", "__add__", "__sub__"}
# What these call to sort out their operand.
_HELPERS = {"isscalar", "isscalarlike", "isdense", "issparse", "__instancecheck__", "_divide"}
_HELPERS |= {"_matmul_dispatch", "multiply", "_multiply_2d_with_broadcasting"}
_ASKING = {*_OPERATORS, *_HELPERS, "__setitem__"}
_OPERATOR_CODES = {dis.opmap["BINARY_OP"], dis.opmap["COMPARE_OP"]}
CALL_CODES = {code for name, code in dis.opmap.items() if name.startswith(("CALL", "PRECALL"))}

ASSEMBLE = (
    "Collect the entries and their places in lists, and make the matrix in one call: "
    "scipy.sparse.coo_array((entries, (rows, columns))) sums those that share a place."
)


def is_sparse_operand(x: Any) -> bool:
    """Whether the method of ``x`` that calls this was called by a sparse operator, about ``x``."""
    frame: FrameType | None = sys._getframe(1).f_back
    if frame is None or frame.f_code.co_name not in _ASKING or is_plain(x):
        return False
    while frame.f_code.co_name in _HELPERS and frame.f_back is not None:
        frame = frame.f_back
    if not frame.f_globals.get("__name__", "").startswith("scipy.sparse."):
        return False
    if frame.f_code.co_name == "__setitem__":
        plain(x, "Storing in a constant sparse matrix", ASSEMBLE)
    names = frame.f_locals if frame.f_code.co_name in _OPERATORS else {}
    return any(other is x for other in (names.get("other"), *names.get("args", ())))


def is_cupys_operand() -> bool:
    """Whether the method that calls this was called by an operator of a CuPy array.

    In ``a @ x`` and ``a < x``, CuPy dispatches only if ``x`` does not pass for one of its own.
    """
    frame: FrameType | None = sys._getframe(1).f_back
    while frame is not None:
        if frame.f_code.co_code[frame.f_lasti] in _OPERATOR_CODES:
            return True
        frame = frame.f_back if frame.f_globals.get("__name__", "").startswith("cupy.") else None
    return False


def apparent_class(handle: Any) -> type:
    kind = type(peek(handle))
    if kind not in DEVICE_TYPES:
        return type(handle) if is_sparse_operand(handle) else kind
    frame = sys._getframe(1)  # in a call such as operator.lt(a, x), it is CuPy that asks
    is_call = frame.f_code.co_code[frame.f_lasti] in CALL_CODES
    hides = is_cupys_operand() or (is_call and "isinstance" not in frame.f_code.co_names)
    return type(handle) if hides else kind


def sparse_operation(name: str, left: Any, right: Any) -> Any:
    return importlib.import_module("fwdgrad.scipy.sparse_arithmetic").operation(name, left, right)
