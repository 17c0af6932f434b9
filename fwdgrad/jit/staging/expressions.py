"""Makes calls of `statements` from the expressions that branch or loop."""

from __future__ import annotations

import ast
from collections.abc import Callable

from .liveness import COMPREHENSIONS, SCOPES, consumer_of
from .syntax import call, function, load, ours, parameters, thunk

_ITERATORS = {"range", "zip", "enumerate", "reversed", "product", "ndindex"}


def _cannot_move(node: ast.AST) -> bool:
    """Whether it would mean something else inside a function of its own."""
    return any(isinstance(part, ast.NamedExpr) for part in ast.walk(node))


def _has_closures(node: ast.expr) -> bool:
    consumed = {part.args[0] for part in ast.walk(node) if consumer_of(part)}  # type: ignore[attr-defined]
    lazy = [x for x in ast.walk(node) if isinstance(x, ast.Lambda | ast.GeneratorExp)]
    return any(x is not node and x not in consumed for x in lazy)


class Expressions(ast.NodeTransformer):
    """``define`` is given the function for each comprehension, and returns its name."""

    def __init__(self, define: Callable[[ast.FunctionDef], str], builtins: frozenset[str]) -> None:
        self._define, self._builtins = define, builtins

    def visit(self, node: ast.AST) -> ast.AST:
        if isinstance(node, (*SCOPES, *COMPREHENSIONS)) and not isinstance(node, ast.ListComp):
            return node
        if isinstance(node, ast.expr) and _cannot_move(node):
            return node
        found = super().visit(node)
        return (
            found
            if found is node or not hasattr(node, "lineno")
            else ast.copy_location(found, node)
        )

    def condition(self, node: ast.expr) -> ast.expr:
        """For a place where only its truth matters."""
        if isinstance(node, ast.BoolOp) and not _cannot_move(node):
            return self._chain(node.op, [call("truth", self.condition(x)) for x in node.values])
        return self.visit(node)  # type: ignore[return-value]

    def iterable(self, node: ast.expr) -> ast.expr:
        """An iterator such as that of `zip` does not tell what it was made from, so we ask first."""
        if isinstance(node, ast.Call) and not any(isinstance(x, ast.Starred) for x in node.args):
            name = getattr(node.func, "id", None) or getattr(node.func, "attr", None)
            if name in _ITERATORS and not _cannot_move(node):
                args = [self.visit(node.func), *map(self.iterable, node.args)]
                keywords = [self.visit(keyword) for keyword in node.keywords]
                return ast.copy_location(ast.Call(ours("iterator"), args, keywords), node)  # type: ignore[arg-type]
        return self.visit(node)  # type: ignore[return-value]

    def _chain(self, op: ast.boolop, values: list[ast.expr]) -> ast.expr:
        if len(values) == 1:
            return values[0]
        name = "both" if isinstance(op, ast.And) else "either"
        return call(name, values[0], thunk(self._chain(op, values[1:])))

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        return self._chain(node.op, [self.visit(x) for x in node.values])  # type: ignore[misc]

    def visit_IfExp(self, node: ast.IfExp) -> ast.expr:
        sides = [thunk(self.visit(x)) for x in (node.body, node.orelse)]  # type: ignore[arg-type]
        return call("choose", self.condition(node.test), *sides)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        if isinstance(node.op, ast.Not):
            return call("negated", self.condition(node.operand))
        return self.generic_visit(node)

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        self.generic_visit(node)
        if len(node.ops) == 1:
            return node
        tests = [
            ast.Lambda(parameters("ab"), ast.Compare(load("a"), [op], [load("b")]))
            for op in node.ops
        ]
        steps = [
            x for test, operand in zip(tests, node.comparators) for x in (test, thunk(operand))
        ]
        return call("compared", node.left, *steps)

    def visit_ListComp(self, node: ast.ListComp) -> ast.AST:
        return node if _has_closures(node) else self._loops(node, ast.List([], ast.Load()))

    def visit_Call(self, node: ast.Call) -> ast.AST:
        name, items = consumer_of(node), node.args[0] if node.args else None
        if (
            name in self._builtins
            and isinstance(items, ast.GeneratorExp)
            and not _has_closures(items)
        ):
            if name == "sum":
                rest = (
                    [self.visit(x) for x in node.args[1:]],
                    [self.visit(x) for x in node.keywords],
                )
                total = self._loops(items, ast.Call(ours("Sum"), *rest))  # type: ignore[arg-type]
                return ast.Call(ast.Attribute(total, "result", ast.Load()), [], [])
            node.args[0] = ast.copy_location(ast.ListComp(items.elt, items.generators), items)
        return self.generic_visit(node)

    def _loops(self, node: ast.ListComp | ast.GeneratorExp, empty: ast.expr) -> ast.expr:
        """A call of a function that appends each item to ``empty``, and returns that."""
        append = ast.Attribute(load("<items>"), "append", ast.Load())
        body: ast.stmt = ast.Expr(ast.Call(append, [node.elt], []))
        for clause in reversed(node.generators):
            for test in reversed(clause.ifs):
                body = ast.If(test, [body], [])
            source = load("<source>") if clause is node.generators[0] else clause.iter
            body = ast.For(clause.target, source, [body], [], None)
        steps = [body, ast.Return(load("<items>"))]
        definition = function("<comprehension>", parameters(["<source>", "<items>"]), steps)
        for part in ast.walk(definition):
            if isinstance(part, ast.stmt):
                ast.copy_location(part, node)
        return ast.Call(
            load(self._define(definition)), [self.iterable(node.generators[0].iter), empty], []
        )
