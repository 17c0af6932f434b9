"""Makes each block of a function a function of its own, which `statements` can run as it sees fit.

    for x in xs:              def body(item):
        if x < 0:                 x = item
            break                 def then(): stopped = True
        total += x                branch(x < 0, then, None)
                                  def rest(): total += x
                                  branch(not stopped, rest, None)
                              each(xs, body, lambda: stopped)

So all variables become cells, which the journal can read and set. A jump becomes a flag, which is
merged after a branch like any other variable.
"""

from __future__ import annotations
import __future__

import ast
import copy
import functools
import itertools
import warnings
from collections.abc import Sequence
from types import CodeType, FunctionType, ModuleType
from typing import NamedTuple

from . import liveness, source
from .expressions import Expressions
from .liveness import Exits, Names, assigned, jumps_in, live_before, own_nodes
from .syntax import (
    STATEMENTS,
    assign,
    call,
    cells,
    function,
    load,
    located,
    ours,
    parameters,
    thunk,
)

_READ_THEIR_FRAME = {"locals", "vars", "dir", "eval", "exec", "_getframe", "currentframe"}
_READ_THEIR_FRAME |= {"NameError", "UnboundLocalError"}  # an empty cell raises only the first
_UNSUPPORTED = ast.Yield, ast.YieldFrom, ast.Await, ast.TryStar
_RESULT, _RETURNED = "<result>", "<returned>"


class Loop(NamedTuple):
    """The names of a loop's flags, and of the variables that it assigns."""

    skipped: str  # the rest of this step
    stopped: str  # this step is the last
    broken: str  # and the loop's ``else`` does not run
    variables: Names


class Context(NamedTuple):
    exits: Exits
    loops: tuple[Loop, ...] = ()

    @property
    def skip_flag(self) -> str:
        return self.loops[-1].skipped if self.loops else _RETURNED


def transformed(original: FunctionType, statements: ModuleType) -> CodeType | None:
    """Code with the same parameters and closure, or None if there is no source that we can use."""
    code, node = original.__code__, source.definition_of(original)
    if node is None or not _is_supported(node):
        return None
    node = copy.deepcopy(node)
    body: list[ast.stmt] = (
        [ast.copy_location(ast.Return(node.body), node.body)]
        if isinstance(node, ast.Lambda)
        else node.body
    )
    for argument in ast.walk(node.args):
        if isinstance(argument, ast.arg):
            argument.annotation = None
    node.args.defaults, node.args.kw_defaults = [], [None] * len(node.args.kwonlyargs)
    _spell_out_super(body, code)
    hidden = {*code.co_varnames, *code.co_cellvars, *code.co_freevars, *original.__globals__}
    builtins = frozenset({"sum", "min", "max", "list", "tuple"} - hidden | {"fsum"})
    ours_ = _Function(function("<function>", node.args, body), builtins).result()
    try:
        return _compiled(ours_, code, statements)
    except SyntaxError:  # as for a name that a class and the function inside it both declare
        return None


def _is_supported(node: source.Definition) -> bool:
    parts = list(own_nodes([node.body] if isinstance(node, ast.Lambda) else node.body))
    names = {getattr(part, "id", None) or getattr(part, "attr", None) for part in parts}
    if names & _READ_THEIR_FRAME or any(isinstance(part, _UNSUPPORTED) for part in parts):
        return False
    return not any(jumps_in(part.finalbody) for part in parts if isinstance(part, ast.Try))


def _spell_out_super(body: list[ast.stmt], code: CodeType) -> None:
    for node in own_nodes(body) if "__class__" in code.co_freevars and code.co_argcount else ():
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "super" and not node.args:
            node.args = [load("__class__"), load(code.co_varnames[0])]


def _compiled(node: ast.FunctionDef, original: CodeType, statements: ModuleType) -> CodeType | None:
    """Inside a function that has its free variables, and a class that mangles its private names."""
    outer: ast.stmt = function("<closure>", parameters(original.co_freevars), [node])
    scopes = [*original.co_qualname.split(".")[:-1], ""]
    if classes := [a for a, b in itertools.pairwise(scopes) if "<locals>" not in (a, b)]:
        outer, inner = ast.parse("class C: pass").body[0], outer
        outer.name, outer.body = classes[-1], [inner]  # type: ignore[attr-defined]
    node.lineno = node.end_lineno = original.co_firstlineno
    node.col_offset = node.end_col_offset = 0
    flags = original.co_flags & __future__.annotations.compiler_flag
    with warnings.catch_warnings(action="ignore"):
        module = compile(
            ast.Module(located([outer], node), []), original.co_filename, "exec", flags, True
        )
    code = next(x for x in source.nested_code(module) if x.co_name == node.name)
    code = _with_statements(code, statements)
    source.trusted.update(source.nested_code(code))
    if code.co_freevars != original.co_freevars:
        return None
    return code.replace(co_name=original.co_name, co_qualname=original.co_qualname)


def _with_statements(code: CodeType, statements: ModuleType) -> CodeType:
    def replaced(x: object) -> object:
        if isinstance(x, CodeType):
            return _with_statements(x, statements)
        return statements if type(x) is str and x == STATEMENTS else x

    return code.replace(co_consts=tuple(map(replaced, code.co_consts)))


class _Function:
    def __init__(self, node: ast.FunctionDef, builtins: frozenset[str]) -> None:
        self._node, self._builtins = node, builtins
        self._numbers = itertools.count()
        self._declared: dict[type, set[str]] = {ast.Global: set(), ast.Nonlocal: set()}
        for part in own_nodes(node.body):
            if isinstance(part, ast.Global | ast.Nonlocal):
                self._declared[type(part)].update(part.names)
        self._parameters = {x.arg for x in ast.walk(node.args) if isinstance(x, ast.arg)}
        outer = self._declared[ast.Global] | self._declared[ast.Nonlocal]
        self._users = assigned(node.body) - outer
        self._variables = {*self._users, _RESULT, _RETURNED}
        self._always_live = liveness.captured(node.body) | outer
        self._definitions: list[ast.stmt] = []  # of the comprehensions in the current statement
        self._expressions = Expressions(self._define, builtins)

    def result(self) -> ast.FunctionDef:
        node, body = self._node, self._node.body
        if liveness.can_complete(body):
            body = [*body, ast.copy_location(ast.Return(None), body[-1])]
        steps = self._block(body, frozenset(), Context(Exits(always=self._always_live)))
        bare = sorted(self._variables - self._parameters)
        start = [
            *[kind(sorted(names)) for kind, names in self._declared.items() if names],
            *[ast.AnnAssign(ast.Name(x, ast.Store()), ast.Constant(0), None, 1) for x in bare],
            ast.Expr(call("enter", cells(self._variables))),
            assign(_RESULT, ours("DEAD")),
            assign(_RETURNED, False),
        ]
        node.body = [
            *located(start, body[0]),
            *steps,
            *located([ast.Return(load(_RESULT))], body[-1]),
        ]
        return node

    def _define(self, comprehension: ast.FunctionDef) -> str:
        comprehension.name = f"<comprehension {next(self._numbers)}>"
        self._definitions.append(_Function(comprehension, self._builtins).result())
        return comprehension.name

    def _closure(self, kind: str, steps: list[ast.stmt], *arguments: str) -> ast.FunctionDef:
        names = assigned(steps)
        shared = names & (self._variables | self._declared[ast.Nonlocal])
        declared = (ast.Nonlocal, shared), (ast.Global, names & self._declared[ast.Global])
        start: list[ast.stmt] = [word(sorted(found)) for word, found in declared if found]
        return function(f"<{kind} {next(self._numbers)}>", parameters(arguments), start + steps)

    def _dead(self, names: Names, live: Names) -> ast.expr:
        return cells((names & self._variables) - live - self._always_live)

    # ----- Statements -----

    def _block(self, block: Sequence[ast.stmt], after: Names, context: Context) -> list[ast.stmt]:
        count = next((i + 1 for i, x in enumerate(block) if jumps_in([x])), len(block))
        first, rest = block[:count], block[count:] if liveness.can_complete(block[:count]) else []
        lives = [live_before(rest, after, context.exits) | context.exits.always]
        for statement in first[:0:-1]:
            lives.append(live_before([statement], lives[-1], context.exits))
        steps = []
        for statement, live in zip(first, reversed(lives)):
            outer, self._definitions = self._definitions, []
            found = self._statement(statement, live, context)
            steps += located([*self._definitions, *found], statement)
            self._definitions = outer
        return steps + self._unless(context.skip_flag, rest, after, context)

    def _unless(
        self, flag: str, block: Sequence[ast.stmt], after: Names, context: Context
    ) -> list[ast.stmt]:
        if not block:
            return []
        return located(
            self._branch(call("negated", load(flag)), block, [], after, context), block[0]
        )

    def _branch(
        self,
        test: ast.expr,
        then: Sequence[ast.stmt],
        otherwise: Sequence[ast.stmt],
        after: Names,
        context: Context,
    ) -> list[ast.stmt]:
        dead = self._dead(assigned([*then, *otherwise]) & self._users, after.union(*context.exits))
        sides = [self._closure("branch", self._block(x, after, context)) for x in (then, otherwise)]
        return [*sides, ast.Expr(call("branch", test, *[load(side.name) for side in sides], dead))]

    def _statement(self, node: ast.stmt, after: Names, context: Context) -> list[ast.stmt]:
        expressions = self._expressions
        match node:
            case ast.If(test, body, orelse):
                return self._branch(expressions.condition(test), body, orelse, after, context)
            case ast.For() | ast.While():
                return self._loop(node, after, context)
            case ast.Return() | ast.Break() | ast.Continue():
                return self._jump(node, context)
            case ast.With() | ast.Try() | ast.Match():
                return self._compound(node, after, context)
            case ast.Assert(test):
                node.test = ast.Constant(False)
                otherwise = self._closure("branch", [node])
                return [
                    otherwise,
                    ast.Expr(call("check", expressions.condition(test), load(otherwise.name))),
                ]
            case ast.AnnAssign(target, _, value):  # a closure may not annotate what it shares
                return [] if value is None else [expressions.visit(ast.Assign([target], value))]  # type: ignore[list-item]
            case ast.Global() | ast.Nonlocal():
                return []
        return [expressions.visit(node)]  # type: ignore[list-item]

    def _jump(
        self, node: ast.Return | ast.Break | ast.Continue, context: Context
    ) -> list[ast.stmt]:
        if isinstance(node, ast.Return):
            value: ast.expr = self._expressions.visit(node.value or ast.Constant(None))  # type: ignore[assignment]
            steps = [assign(_RESULT, value)]
            flags = [_RETURNED, *[flag for loop in context.loops for flag in loop[:3]]]
            dead = self._dead(self._users, context.exits.always)
        else:
            loop, is_break = context.loops[-1], isinstance(node, ast.Break)
            steps, flags = [], list(loop[:3]) if is_break else [loop.skipped]
            live = context.exits.on_break if is_break else context.exits.on_continue
            dead = self._dead(loop.variables, live | context.exits.always)
        return [*steps, *[assign(flag, True) for flag in flags], ast.Expr(call("forget", dead))]

    def _loop(self, node: ast.For | ast.While, after: Names, context: Context) -> list[ast.stmt]:
        n, exits = next(self._numbers), context.exits
        loop = Loop(f"<skipped {n}>", f"<stopped {n}>", f"<broken {n}>", assigned([node]))
        self._variables.update(loop[:3])
        head = liveness.live_at_head(node, after, exits) | exits.always
        inner = Context(exits._replace(on_break=after, on_continue=head), (*context.loops, loop))
        later = head | (after if ast.Break in jumps_in(node.body) else frozenset())
        # The first has no value that matters when the loop starts, and the second after any step.
        unset = self._dead(loop.variables | {loop.skipped, loop.stopped}, head)
        dead = self._dead(loop.variables | {loop.skipped, loop.stopped}, later)
        start, stop = [assign(flag, False) for flag in loop[:2]], thunk(load(loop.stopped))
        if isinstance(node, ast.For):
            items = self._expressions.iterable(node.iter)
            stop = stop if jumps_in(node.body) - {ast.Continue} else ast.Constant(None)
            steps = [
                ast.Assign([node.target], load("<item>")),
                *self._block(node.body, head, inner),
            ]
            body = self._closure("step", start + steps, "<item>")
            run = call("each", items, load(body.name), stop, unset, dead)
        else:
            outer, self._definitions = self._definitions, []
            test = self._expressions.condition(node.test)
            finish = ast.copy_location(assign(loop.stopped, True), node)
            steps = self._branch(test, node.body, [finish], head, inner)
            body = self._closure("step", [*start, *self._definitions, *steps])
            self._definitions, run = outer, call("repeat", load(body.name), stop, unset, dead)
        steps = [assign(loop.broken, False), body, ast.Expr(run)]
        steps += self._unless(loop.broken, node.orelse, after, context)
        return steps + [assign(flag, ours("DEAD")) for flag in loop[:3]]

    def _compound(
        self, node: ast.With | ast.Try | ast.Match, after: Names, context: Context
    ) -> list[ast.stmt]:
        """It stays as it is, around blocks that are transformed."""
        if not isinstance(node, ast.With) or liveness.may_catch(node):
            after = live_before([node], after, context.exits)
            context = context._replace(exits=context.exits._replace(always=after))
        block = functools.partial(self._block, after=after, context=context)
        if isinstance(node, ast.Try):
            has_jumps, node.finalbody = jumps_in(node.body), block(node.finalbody)
            guarded = (
                self._unless(context.skip_flag, node.orelse, after, context) if has_jumps else None
            )
            node.orelse = block(node.orelse) if guarded is None else guarded
            if not node.handlers:
                node.finalbody = node.finalbody or [ast.Pass()]
        for part in (node, *getattr(node, "handlers", ()), *getattr(node, "cases", ())):
            if hasattr(part, "body"):
                part.body = block(part.body) or [ast.Pass()]
        return [node]
