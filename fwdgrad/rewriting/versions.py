"""All that differs between the bytecode of Python 3.11, 3.12, 3.13 and 3.14.

`simplified` splits the instructions that do two things, `step_of` says what an instruction does,
and the rest builds instructions for the running version.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from typing import Any

from bytecode import BinaryOp, Compare, Instr, Label

_VERSION = sys.version_info[:2]
_FORWARD = "FORWARD_" if _VERSION < (3, 12) else ""
JUMP_IF_TRUE, JUMP_IF_FALSE = f"POP_JUMP_{_FORWARD}IF_TRUE", f"POP_JUMP_{_FORWARD}IF_FALSE"
CONSTANT_LOADS = {"LOAD_CONST", "LOAD_SMALL_INT"}
LOADS = {*CONSTANT_LOADS, "LOAD_FAST", "LOAD_FAST_BORROW", "LOAD_FAST_CHECK", "LOAD_DEREF"}

# A call has two slots beneath its arguments. Except in a call of a method, one of them is NULL.
_NULL_IS_ON_TOP = _VERSION >= (3, 13)

_OPERATORS = """add and floordiv lshift matmul mul mod or pow rshift sub truediv xor""".split()
_OPERATORS += [f"i{name}" for name in _OPERATORS]
_STEPS = {
    "BINARY_SUBSCR": "getitem",
    "STORE_SUBSCR": "setitem",
    "DELETE_SUBSCR": "delitem",
    "LOAD_ATTR": "getattr",
    "STORE_ATTR": "setattr",
    "DELETE_ATTR": "delattr",
    "UNARY_NEGATIVE": "neg",
    "UNARY_POSITIVE": "pos",
    "UNARY_INVERT": "invert",
    "CONTAINS_OP": "contains",
    "BEFORE_WITH": "with",
    "CALL_FUNCTION_EX": "call*",
    **dict.fromkeys(["KW_NAMES", "PRECALL", "CALL", "CALL_KW"], "call"),
    **dict.fromkeys(["GET_ITER", "GET_YIELD_FROM_ITER"], "iterate"),
    **dict.fromkeys(["UNPACK_SEQUENCE", "UNPACK_EX", "LIST_EXTEND", "SET_UPDATE"], "unpack"),
    **dict.fromkeys(["FORMAT_VALUE", "FORMAT_SIMPLE", "FORMAT_WITH_SPEC", "CONVERT_VALUE"], "text"),
}
if _VERSION >= (3, 13):
    _STEPS["TO_BOOL"] = "truth"
else:
    _TESTS = [
        JUMP_IF_TRUE,
        JUMP_IF_FALSE,
        "POP_JUMP_BACKWARD_IF_TRUE",
        "POP_JUMP_BACKWARD_IF_FALSE",
    ]
    _STEPS |= dict.fromkeys([*_TESTS, "UNARY_NOT"], "truth")


def step_of(instruction: Instr) -> str | None:
    """The name of the hook for a simplified instruction, if it has one."""
    name = instruction.name
    arg: Any = instruction.arg
    if name == "BINARY_OP":
        return "getitem" if BinaryOp(arg).name == "SUBSCR" else _OPERATORS[BinaryOp(arg)]
    if name == "COMPARE_OP":
        return Compare(arg).name.lower()
    if name == "CALL_INTRINSIC_1":
        return "pos" if getattr(arg, "name", "") == "INTRINSIC_UNARY_POSITIVE" else None
    if name == "LOAD_SPECIAL":
        return "with" if getattr(arg, "name", "") == "EXIT" else None
    return _STEPS.get(name)


def simplified(item: Any) -> Iterator[Any]:
    """The same work in instructions that each take one step. A method is bound before its call."""
    parts = _parts(item.name, item.arg) if isinstance(item, Instr) else None
    for part in parts or [item]:
        if parts and isinstance(part, Instr):
            part.location = item.location
        yield part


def _parts(name: str, arg: Any) -> list[Any] | None:
    if name == "LOAD_METHOD":
        return [load_attribute(arg), *_add_null()]
    if name == "LOAD_ATTR" and _VERSION >= (3, 12) and arg[0]:
        return [load_attribute(arg[1]), *_add_null()]
    if name == "LOAD_SUPER_ATTR":
        return [*call(2), load_attribute(arg[2]), *(_add_null() if arg[0] else [])]
    if name == "BINARY_SLICE":
        return [Instr("BUILD_SLICE", 2), _subscript()]
    if name == "STORE_SLICE":
        return [Instr("BUILD_SLICE", 2), Instr("STORE_SUBSCR")]
    if name == "COMPARE_OP" and arg.name.endswith("_CAST"):
        return [Instr(name, Compare[arg.name.removesuffix("_CAST")]), Instr("TO_BOOL")]
    if name in ("JUMP_IF_TRUE_OR_POP", "JUMP_IF_FALSE_OR_POP"):
        jump = JUMP_IF_TRUE if "TRUE" in name else JUMP_IF_FALSE
        return [Instr("COPY", 1), Instr(jump, arg), Instr("POP_TOP")]
    return None


def _subscript() -> Instr:
    return Instr("BINARY_OP", BinaryOp["SUBSCR"]) if _VERSION >= (3, 14) else Instr("BINARY_SUBSCR")


def _add_null() -> list[Instr]:
    return [Instr("PUSH_NULL")] if _NULL_IS_ON_TOP else [Instr("PUSH_NULL"), Instr("SWAP", 2)]


def constant(value: Any) -> Instr:
    return Instr("LOAD_CONST", value)


def load_attribute(name: str) -> Instr:
    return Instr("LOAD_ATTR", name if _VERSION < (3, 12) else (False, name))


def attribute_name(instruction: Instr) -> str:
    arg: Any = instruction.arg
    return arg if isinstance(arg, str) else arg[1]


def call(count: int) -> list[Instr]:
    """Call what lies beneath the top ``count`` values on them, as a method of the first."""
    before = [Instr("PRECALL", count - 1)] if _VERSION < (3, 12) else []
    return [*before, Instr("CALL", count - 1)]


def type_of(depth: int) -> list[Instr]:
    """Push the type of a value on the stack, by the kind of call that CPython makes fastest."""
    slots = [Instr("PUSH_NULL"), constant(type)][:: -1 if _NULL_IS_ON_TOP else 1]
    return [*slots, Instr("COPY", depth + 2), *call(2)]


def negation() -> list[Instr]:
    return [Instr("TO_BOOL"), Instr("UNARY_NOT")] if _VERSION >= (3, 13) else [Instr("UNARY_NOT")]


def null_pushed_by(instruction: Instr) -> int | None:
    """How deep in the stack an instruction leaves a NULL, counted from 1 at the top."""
    if instruction.name == "PUSH_NULL":
        return 1
    if instruction.name == "LOAD_GLOBAL" and instruction.arg[0]:  # type: ignore[index]
        return 1 if _NULL_IS_ON_TOP else 2
    return None


def call_slots(instruction: Instr, following: Any) -> tuple[int, int, range]:
    """The depths of a call's callee, of its NULL if it has one, and of its arguments.

    ``instruction`` is the first of the call's. A call with stars has a tuple and perhaps a dict.
    """
    arg: Any = (following if instruction.name == "KW_NAMES" else instruction).arg
    if instruction.name == "CALL_FUNCTION_EX":
        count, beneath = (2, 0) if _VERSION >= (3, 14) else (1 + (arg & 1), 0)
    else:
        count, beneath = arg, int(instruction.name == "CALL_KW")  # the names are on top
    upper = beneath + count + 1
    callee, null = (upper + 1, upper) if _NULL_IS_ON_TOP else (upper, upper + 1)
    return callee, null, range(beneath + count, beneath, -1)


def continues_call(previous: Any) -> bool:
    """Whether the instruction after this one belongs to the same call."""
    return isinstance(previous, Instr) and previous.name in ("KW_NAMES", "PRECALL")


def operand_depth(instruction: Instr) -> int:
    """Where the value lies that an instruction formats, iterates over or tests."""
    has_spec = instruction.name == "FORMAT_VALUE" and instruction.arg & 4  # type: ignore[operator]
    return 2 if has_spec or instruction.name == "FORMAT_WITH_SPEC" else 1


def around_with(instruction: Instr) -> tuple[list[Instr], list[Instr]]:
    """What goes before and after replacing a context manager, which may have been duplicated."""
    is_duplicated = instruction.name == "LOAD_SPECIAL"
    return ([Instr("POP_TOP")], [Instr("COPY", 1)]) if is_duplicated else ([], [])


def jump_target(item: Any) -> Label | None:
    return item.arg if isinstance(item, Instr) and isinstance(item.arg, Label) else None
