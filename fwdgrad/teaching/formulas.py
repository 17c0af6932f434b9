"""The formula of a step's rule, and where that is written."""

from __future__ import annotations

from typing import Any

from .. import core
from ..numpy.linear_core import scale_primitive, where
from ..rule_types import Arguments, Function, Term
from ..tracer import Primitive
from .notation import short_name
from .sources import expression, location, parameters


def formula(op: Primitive, argnums: list[int], args: Arguments) -> tuple[str, str]:
    """What the rule of ``op`` does with tangents at ``argnums``."""
    rule = op.rules.jvp
    assert rule is not None
    # Where a rule has no names of its own, arguments are x and y, and tangents g, or g_x and g_y.
    names = list("xyz")[: len(args)] if len(args) <= 3 else [f"x{i}" for i in range(len(args))]
    gs = {i: f"g_{names[i]}" if len(argnums) > 1 else "g" for i in argnums}
    first = rule.written(argnums[0])
    match rule.form:
        case "constant":
            return "a constant" if op is core.detach else "piecewise constant", ""
        case "regrouped":
            return f"the rule of {op.name}", ""
        case "jointly linear":
            return f"{op.name} of the tangents", location(rule.apply)
        case "partials":
            return _sum([_scaled(g, rule.written(i), names) for i, g in gs.items()])
        case "any argument":
            return _sum([_read(first, {}, {})] * len(gs))
        case "by argument" if op is scale_primitive:  # its own first argument is called g
            terms = [f"scale({g}, {names[1 - i]})" for i, g in gs.items()]
            return " + ".join(terms), location(first)
        case "by argument":
            return _sum([_term(op, rule.written(i), i, g, names, args) for i, g in gs.items()])
        case "joint" if op is where:
            return f"where(x, {gs.get(1, 0)}, {gs.get(2, 0)})", location(first)
    spelled = dict(zip(parameters(first), [argnums, list(gs.values()), None, names]))
    return _read(first, {name: x for name, x in spelled.items() if x is not None}, {})


def custom_formula(rules: tuple[Function, ...]) -> tuple[str, str]:
    """That of a `custom_jvp`, or of a `custom_vjp`, whose second rule is the backward one."""
    text, at = _read(rules[-1], {}, {})
    return text if len(rules) == 1 else f"the transpose of {text}", at


def _sum(terms: list[tuple[str, str]]) -> tuple[str, str]:
    terms = [term for term in terms if term[0] not in ("0", "ZERO")] or [("0", terms[0][1])]
    return " + ".join(text for text, _ in terms), terms[0][1]


def _term(
    op: Primitive, rule: Term, argnum: int, g: str, names: list[str], args: Arguments
) -> tuple[str, str]:
    """What one argument adds to the tangent."""
    if rule == "same":
        operands = [*names[:argnum], g, *names[argnum + 1 :]]
        return _applied(op, operands), location(core.same_function)
    if rule is None:
        return "0", ""
    own, renamed = parameters(rule), {}
    if g != "g" and len(own) > 2 + argnum and own[0] == "g":
        renamed["g"] = f"g_{own[2 + argnum]}"
    return _read(rule, renamed, dict(zip(own[2:], args)))


def _applied(op: Primitive, operands: list[str]) -> str:
    """A linear function is its own rule."""
    if op.name == "matmul":
        return " @ ".join(operands)
    if op.name == "getitem":
        return "g[...]"
    if operands[0] == "g" and len(operands) > 1:
        return f"{short_name(op.name)}(g, ...)"
    return f"{op.name}({', '.join(operands)})"


def _scaled(g: str, partial: object, names: list[str]) -> tuple[str, str]:
    text, at = _read(partial, dict(zip(parameters(partial)[1:], names)), {})
    return f"scale({g}, {text})", at


def _read(rule: object, spelled: dict[str, Any], values: dict[str, Any]) -> tuple[str, str]:
    return expression(rule, spelled, values), location(rule)
