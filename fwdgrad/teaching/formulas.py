"""The formula of a rule, read from its source, with only the branch that a step took."""

from __future__ import annotations

import ast
import copy
import functools
import inspect
import linecache
import os
from collections.abc import Sequence
from types import CodeType
from typing import Any

from .. import checked, core
from ..numpy.linear_core import where
from ..numpy.numpy_wrapper import is_complex
from ..tracer import Primitive

_LONGEST = 72  # characters; the name of a rule says more than a longer formula
_ROOT = os.path.dirname(os.path.dirname(core.__file__)) + os.sep


def formula(op: Primitive, argnums: list[int], args: Sequence[Any]) -> tuple[str, str]:
    """What the rule of ``op`` does with tangents at ``argnums``, and where it is written."""
    rule = op.rules[core.JVPNode]
    if rule is None:
        return "piecewise constant", ""
    if getattr(rule, "func", None) is checked._regroup:  # the tangents were inside containers
        return f"the rule of {op.name}", ""
    # Where a rule has no names of its own, arguments are x and y, and tangents g, or g_x and g_y.
    names = list("xyz")[: len(args)] if len(args) <= 3 else [f"x{i}" for i in range(len(args))]
    gs = [f"g_{names[i]}" for i in argnums] if len(argnums) > 1 else ["g"]
    if rule_for := _wrapped_by_core(rule, "rule_for"):
        terms = [
            (_applied(op, [*names[:i], g, *names[i + 1 :]]), location(part))
            if _wrapped_by_core(part := rule_for(i), "op")
            else _term(part, i, args, len(argnums) > 1)
            for i, g in zip(argnums, gs)
        ]
        return _sum(terms)
    if op is where:
        x, y = (dict(zip(argnums, gs)).get(i, "0") for i in (1, 2))
        return f"where(x, {x}, {y})", location(rule)
    if "partials" in getattr(_code(rule), "co_freevars", ()):  # a rule of scipy.special
        partials = inspect.getclosurevars(rule).nonlocals["partials"]
        used = [partials[i] for i in argnums]
        slopes = [_read(p, dict(zip(_parameters(p)[1:], names)), {}) for p in used]
        return _sum([(f"scale({g}, {text})", at) for g, (text, at) in zip(gs, slopes)])
    if "with_zeros" in getattr(_code(rule), "co_names", ()):  # linear in its arguments together
        return f"{op.name} of the tangents", location(rule)
    spelled = dict(zip(_parameters(rule), [argnums, gs, None, names]))
    return _read(rule, {name: x for name, x in spelled.items() if x is not None}, {})


def _sum(terms: list[tuple[str, str]]) -> tuple[str, str]:
    terms = [term for term in terms if term[0] not in ("0", "ZERO")] or [("0", terms[0][1])]
    return " + ".join(text for text, _ in terms), terms[0][1]


def _applied(op: Primitive, operands: list[str]) -> str:
    """A linear function is its own rule."""
    if op.name == "matmul":
        return " @ ".join(operands)
    if op.name == "getitem":
        return "g[...]"
    if operands[0] == "g" and len(operands) > 1:
        return f"{op.name.removeprefix('reduce_')}(g, ...)"
    return f"{op.name}({', '.join(operands)})"


def _term(rule: Any, argnum: int, args: Sequence[Any], is_one_of_several: bool) -> tuple[str, str]:
    if jvpmaker := _wrapped_by_core(rule, "jvpmaker"):
        return _read(jvpmaker, {}, {})
    if getattr(rule, "__module__", None) == core.__name__:
        return "0", ""
    parameters = _parameters(rule)
    renamed = {}
    if is_one_of_several and len(parameters) > 2 + argnum and parameters[0] == "g":
        renamed["g"] = f"g_{parameters[2 + argnum]}"
    return _read(rule, renamed, dict(zip(parameters[2:], args)))


def _wrapped_by_core(rule: Any, name: str) -> Any:
    """The registry keeps the rules that it is given in closures."""
    if not inspect.isfunction(rule) or rule.__module__ != core.__name__:
        return None
    return inspect.getclosurevars(rule).nonlocals.get(name)


def _code(rule: Any) -> CodeType | None:
    return getattr(rule, "__code__", None)


def _parameters(rule: Any) -> tuple[str, ...]:
    code = _code(rule)
    return code.co_varnames[inspect.ismethod(rule) : code.co_argcount] if code else ()


def _named(rule: Any) -> str:
    rule = getattr(rule, "func", rule)
    return f"{getattr(rule, '__name__', type(rule).__name__)}(...)"


def location(rule: Any) -> str:
    code = _code(getattr(rule, "func", rule))
    return place(code.co_filename, code.co_firstlineno) if code else ""


def place(file: str, line: int) -> str:
    ours = file.startswith(_ROOT + "fwdgrad" + os.sep)
    return f"{file.removeprefix(_ROOT) if ours else os.path.basename(file)}:{line}"


def custom_formula(function: Any) -> tuple[str, str]:
    """That of a `custom_jvp`, or of a `custom_vjp`, whose second rule is the backward one."""
    text, at = _read(function._rules[-1], {}, {})
    return text if len(function._rules) == 1 else f"the transpose of {text}", at


def _read(rule: Any, spelled: dict[str, Any], values: dict[str, Any]) -> tuple[str, str]:
    code = _code(rule)
    node = copy.deepcopy(_definition(code)) if code else None
    folder = _Folder(spelled, values)
    if isinstance(node, ast.Lambda):
        return ast.unparse(folder.visit(node.body)), location(rule)
    result = folder.returned(node.body) if node else None
    text = ast.unparse(result) if result else ""
    return text if 0 < len(text) <= _LONGEST else _named(rule), location(rule)


@functools.lru_cache(maxsize=256)
def _definitions(source: str) -> list[Any]:
    try:
        nodes = ast.walk(ast.parse(source))
    except SyntaxError:  # the file has changed since it was run
        return []
    return [node for node in nodes if isinstance(node, ast.Lambda | ast.FunctionDef)]


def _definition(code: CodeType) -> Any:
    """Several lambdas may share a line. The right one is the innermost to span all of the code."""
    spans = [
        ((line, start), (last, end))
        for line, last, start, end in code.co_positions()
        if start is not None and (line, start) != (last, end)
    ]
    found = None
    for node in _definitions("".join(linecache.getlines(code.co_filename))):
        if isinstance(node, ast.FunctionDef):
            first = min([node.lineno, *[part.lineno for part in node.decorator_list]])
            if (node.name, first) == (code.co_name, code.co_firstlineno):
                return node
        elif (code.co_name, code.co_firstlineno) == ("<lambda>", node.lineno) and spans:
            begins, ends = (node.lineno, node.col_offset), (node.end_lineno, node.end_col_offset)
            if all(begins <= start and end <= ends for start, end in spans):
                found = node
    return found


class _Folder(ast.NodeTransformer):
    """Writes a function as one expression: it inlines variables and decides the simple tests."""

    def __init__(self, spelled: dict[str, Any], values: dict[str, Any]) -> None:
        self._spelled = spelled  # a new name for a parameter, or a list of names or numbers
        self._known = {"__builtins__": {"len": len}, "is_complex": is_complex, **values, **spelled}
        self._variables: dict[str, ast.expr] = {}

    def returned(self, body: list[ast.stmt]) -> ast.expr | None:
        for i, statement in enumerate(body):
            match statement:
                case ast.Expr(ast.Constant()):
                    pass  # a docstring
                case ast.Assign([ast.Name(name)], value) if len(self._variables) < 4:
                    self._variables[name] = self.visit(value)
                    self._known.pop(name, None)
                case ast.If(test, then, otherwise) if (holds := self._decide(test)) is not None:
                    return self.returned((then if holds else otherwise) + body[i + 1 :])
                case ast.Return(ast.expr() as result):
                    return self.visit(result)
                case _:
                    break
        return None

    def _decide(self, node: ast.expr) -> Any:
        """The truth or the number that ``node`` stands for, or None. It runs no code of the rule's."""
        for part in ast.walk(node):
            is_call = isinstance(part, ast.Call)
            if isinstance(part, ast.Attribute) or (
                is_call and ast.unparse(part.func) not in ("len", "is_complex")  # type: ignore[attr-defined]
            ):
                return None
        try:
            found = eval(ast.unparse(node), dict(self._known))
        except Exception:  # it depends on something that we do not know
            return None
        return found if isinstance(found, int) else None

    def visit_IfExp(self, node: ast.IfExp) -> Any:
        if (holds := self._decide(node.test)) is None:
            return self.generic_visit(node)
        return self.visit(node.body if holds else node.orelse)

    def visit_Subscript(self, node: ast.Subscript) -> Any:
        entries = self._spelled.get(getattr(node.value, "id", ""))
        index = self._decide(node.slice) if isinstance(entries, list) else None
        if entries and index is not None and index < len(entries):
            return ast.Name(str(entries[index]))
        return self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> Any:
        if ast.unparse(node.func) == "like" and ast.unparse(node).endswith(", ans)"):
            return self.visit(node.args[0])  # it only sets the dtype
        return self.generic_visit(node)

    def visit_Name(self, node: ast.Name) -> Any:
        if node.id in self._variables:
            return self._variables[node.id]
        name = self._spelled.get(node.id)
        return ast.Name(name) if isinstance(name, str) else node
