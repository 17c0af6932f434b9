"""Who is asking a handle, read from the call stack, for the few callers that no protocol tells apart.

Each test looks at the frame above the method that calls it.
"""

from __future__ import annotations

import dis
import sys
from types import FrameType
from typing import Any

from ..tracer import plain

_OPERATORS = {"__matmul__", "__mul__", "__truediv__", "__add__", "__sub__"}
# What these call to sort out their operand.
_HELPERS = {"isscalar", "isscalarlike", "isdense", "issparse", "__instancecheck__", "_divide"}
_HELPERS |= {"_matmul_dispatch", "multiply", "_multiply_2d_with_broadcasting"}
_ASKING = {*_OPERATORS, *_HELPERS, "__setitem__"}
_OPERATOR_CODES = {dis.opmap["BINARY_OP"], dis.opmap["COMPARE_OP"]}
_REMAINDER_CODES = {
    bytes([x.opcode, x.arg or 0]) for x in dis.Bytecode("a % b; a %= b") if x.opname == "BINARY_OP"
}
_CALL_CODES = {code for name, code in dis.opmap.items() if name.startswith(("CALL", "PRECALL"))}

ASSEMBLE = (
    "Collect the entries and their places in lists, and make the matrix in one call: "
    "scipy.sparse.coo_array((entries, (rows, columns))) sums those that share a place."
)


def is_sparse_operand(x: Any) -> bool:
    """Whether an operator of a sparse matrix is asking about its operand ``x``.

    SciPy leaves ``A @ x`` to ``x`` only if that is no array or scalar, and converts to a 0-d array
    of objects. So that is what a traced value tells it, and nobody else. All that such an answer
    can lead to is `NotImplemented`, and with that to our reflected operator.
    """
    frame: FrameType | None = sys._getframe(1).f_back
    if frame is None or frame.f_code.co_name not in _ASKING:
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
    """Whether an operator of a CuPy array is asking.

    In ``a @ x`` and ``a < x``, CuPy dispatches only if ``x`` does not pass for one of its own.
    """
    return _is_in_operator(sys._getframe(1).f_back)


def is_asked_by_cupy() -> bool:
    """The same for ``__class__``, which CuPy also reads in a call such as ``operator.lt(a, x)``."""
    frame = sys._getframe(2)
    return _is_in_operator(frame) or (
        _instruction(frame) in _CALL_CODES and "isinstance" not in frame.f_code.co_names
    )


def _is_in_operator(frame: FrameType | None) -> bool:
    while frame is not None:
        if _instruction(frame) in _OPERATOR_CODES:
            return True
        frame = frame.f_back if frame.f_globals.get("__name__", "").startswith("cupy.") else None
    return False


def _instruction(frame: FrameType) -> int:
    return frame.f_code.co_code[frame.f_lasti]


def is_called_by_format() -> bool:
    """Whether it is ``"%f" % x`` that asks for a float: no arithmetic of an operator does."""
    frame = sys._getframe(2)
    return frame.f_code.co_code[frame.f_lasti : frame.f_lasti + 2] in _REMAINDER_CODES


def is_called_by_store() -> bool:
    """Whether it is ``a[i] = x`` that converts ``x``."""
    return _instruction(sys._getframe(2)) == dis.opmap["STORE_SUBSCR"]


def is_called_by_shuffle() -> bool:
    """A generator that the swap did not reach shuffles by a[i], a[j] = a[j], a[i], as for a list.

    It is compiled, so the frame above is the user's, which is in a call and not in a subscript.
    """
    frame = sys._getframe(2)
    return "shuffle" in frame.f_code.co_names and _instruction(frame) in _CALL_CODES
