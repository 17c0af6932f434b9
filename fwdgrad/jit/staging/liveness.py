"""Which variables a piece of code assigns, and which may still be read after it.

A loop or a branch need not carry the others, which may well be unbound or of another type.
"""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

Names = frozenset[str]

SCOPES = ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef
COMPREHENSIONS = ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp
_CONSUMERS = {"sum", "min", "max", "list", "tuple", "fsum"}  # of all of a generator, at once


class Exits(NamedTuple):
    """What is live where ``break`` and ``continue`` lead, and wherever an exception may."""

    on_break: Names = frozenset()
    on_continue: Names = frozenset()
    always: Names = frozenset()


def own_nodes(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """All that lies under them, but not inside the functions and classes that they define."""
    for node in nodes:
        yield node
        if not isinstance(node, SCOPES):
            yield from own_nodes(ast.iter_child_nodes(node))


def assigned(nodes: Iterable[ast.AST]) -> Names:
    parts = list(own_nodes(nodes))
    local = {
        x for part in parts if isinstance(part, ast.comprehension) for x in ast.walk(part.target)
    }
    found = set()
    for node in parts:
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load) and node not in local:
            found.add(node.id)
        elif isinstance(node, ast.alias):
            found.add(node.asname or node.name.partition(".")[0])
        elif name := getattr(node, "name", None) or getattr(node, "rest", None):
            found.add(name)  # of a definition, a pattern or a caught exception
    return frozenset(found)


def read(*nodes: ast.AST | None) -> Names:
    found = set()
    for node in (part for whole in nodes if whole is not None for part in ast.walk(whole)):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Store):
            found.add(node.id)
        elif isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
            found.add(node.target.id)
    return frozenset(found)


def consumer_of(node: ast.AST) -> str | None:
    """For a call such as ``sum(x for x in xs)``, the name of the function."""
    if isinstance(node, ast.Call) and node.args and isinstance(node.args[0], ast.GeneratorExp):
        name = getattr(node.func, "id", None) or getattr(node.func, "attr", None)
        is_builtin = isinstance(node.func, ast.Name) != (name == "fsum")
        return name if name in _CONSUMERS and is_builtin else None
    return None


def captured(body: Sequence[ast.stmt]) -> Names:
    """The names that a function or a generator may use at any later time."""
    nodes = list(own_nodes(body))
    consumed = {node.args[0] for node in nodes if consumer_of(node)}  # type: ignore[attr-defined]
    lazy = [x for x in nodes if isinstance(x, (*SCOPES, ast.GeneratorExp)) and x not in consumed]
    parts = [part for scope in lazy for part in ast.walk(scope)]
    shared = [name for part in parts if isinstance(part, ast.Nonlocal) for name in part.names]
    return read(*lazy).union(shared)


def live_before(block: Sequence[ast.stmt], after: Names, exits: Exits) -> Names:
    for statement in reversed(block):
        after = _live_before(statement, after, exits) | exits.always
    return after


def live_at_head(loop: ast.For | ast.While, after: Names, exits: Exits) -> Names:
    """Where the loop decides whether to take another step."""
    leaving = frozenset() if is_endless(loop) else live_before(loop.orelse, after, exits)
    inside = live_before(loop.body, leaving, exits._replace(on_break=after, on_continue=leaving))
    if isinstance(loop, ast.While):
        return leaving | inside | read(loop.test)
    return leaving | (inside - assigned([loop.target])) | read(loop.target)


def may_catch(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.With):
        return not all("errstate(" in ast.unparse(item.context_expr) for item in statement.items)
    return isinstance(statement, ast.Try)


def _live_before(statement: ast.stmt, after: Names, exits: Exits) -> Names:
    match statement:
        case ast.Break():
            return exits.on_break
        case ast.Continue():
            return exits.on_continue
        case ast.Return() | ast.Raise():
            return read(statement)
        case ast.If(test, body, orelse):
            return read(test) | live_before(body, after, exits) | live_before(orelse, after, exits)
        case ast.For() | ast.While():
            return live_at_head(statement, after, exits) | read(getattr(statement, "iter", None))
        case ast.Assign(targets):
            names = [x for target in targets for x in ast.walk(target) if isinstance(x, ast.Name)]
            return (after - {x.id for x in names if isinstance(x.ctx, ast.Store)}) | read(statement)
        case ast.With(items, body) if not may_catch(statement):
            return live_before(body, after, exits) | read(*items)
        case ast.With() | ast.Try() | ast.Match():
            return after | read(statement) | exits.on_break | exits.on_continue
    return after | read(statement)


def is_endless(loop: ast.stmt) -> bool:
    test = getattr(loop, "test", None)
    return isinstance(test, ast.Constant) and bool(test.value)


def jumps_in(nodes: Iterable[ast.AST]) -> set[type]:
    """The kinds of statement by which control can leave these before their end."""
    found: set[type] = set()
    for node in nodes:
        if isinstance(node, ast.Return | ast.Break | ast.Continue):
            found.add(type(node))
        elif isinstance(node, ast.For | ast.While):
            found |= (jumps_in(node.body) & {ast.Return}) | jumps_in(node.orelse)
        elif not isinstance(node, (*SCOPES, ast.expr)):
            found |= jumps_in(ast.iter_child_nodes(node))
    return found


def can_complete(block: Sequence[ast.stmt]) -> bool:
    """Whether control may reach the end of a block."""
    for statement in block:
        match statement:
            case ast.Return() | ast.Raise() | ast.Break() | ast.Continue():
                return False
            case ast.If(_, body, orelse) if not (can_complete(body) or can_complete(orelse)):
                return False
            case ast.While() | ast.For() if ast.Break not in jumps_in(statement.body):
                if is_endless(statement) or not can_complete(statement.orelse):
                    return False
            case ast.With(_, body) if not may_catch(statement) and not can_complete(body):
                return False
            case ast.Try(body, handlers, orelse):
                if not any(map(can_complete, [body + orelse, *[x.body for x in handlers]])):
                    return False
    return True
