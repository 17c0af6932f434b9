"""The formula of a step's rule, and its place. It finds the rule, however that was registered."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from typing import Any

from .. import checked, core
from ..numpy.linear_core import scale_primitive, where
from ..tracer import Primitive
from .notation import short_name
from .sources import code_of, expression, location, parameters


def formula(op: Primitive, argnums: list[int], args: Sequence[Any]) -> tuple[str, str]:
    """What the rule of ``op`` does with tangents at ``argnums``, and where it is written."""
    rule = op.rules[core.JVPNode]
    if rule is None:
        return "a constant" if op is core.detach else "piecewise constant", ""
    if inspect.getmodule(getattr(rule, "func", None)) is checked:  # the tangents are in containers
        return f"the rule of {op.name}", ""
    # Where a rule has no names of its own, arguments are x and y, and tangents g, or g_x and g_y.
    names = list("xyz")[: len(args)] if len(args) <= 3 else [f"x{i}" for i in range(len(args))]
    gs = {i: f"g_{names[i]}" if len(argnums) > 1 else "g" for i in argnums}
    if rule_for := _wrapped_by_core(rule, "rule_for"):
        if op is scale_primitive:  # its own first argument is called g
            return _sum(
                [(f"scale({g}, {names[1 - i]})", location(rule_for(i))) for i, g in gs.items()]
            )
        return _sum([_term(op, rule_for(i), i, g, names, args) for i, g in gs.items()])
    if op is where:
        return f"where(x, {gs.get(1, 0)}, {gs.get(2, 0)})", location(rule)
    if "partials" in getattr(code_of(rule), "co_freevars", ()):  # a rule of scipy.special
        partials = inspect.getclosurevars(rule).nonlocals["partials"]
        return _sum([_scaled(g, partials[i], names) for i, g in gs.items()])
    if "with_zeros" in getattr(code_of(rule), "co_names", ()):  # linear in its arguments together
        return f"{op.name} of the tangents", location(rule)
    spelled = dict(zip(parameters(rule), [argnums, list(gs.values()), None, names]))
    return _read(rule, {name: x for name, x in spelled.items() if x is not None}, {})


def custom_formula(function: Any) -> tuple[str, str]:
    """That of a `custom_jvp`, or of a `custom_vjp`, whose second rule is the backward one."""
    text, at = _read(function._rules[-1], {}, {})
    return text if len(function._rules) == 1 else f"the transpose of {text}", at


def _sum(terms: list[tuple[str, str]]) -> tuple[str, str]:
    terms = [term for term in terms if term[0] not in ("0", "ZERO")] or [("0", terms[0][1])]
    return " + ".join(text for text, _ in terms), terms[0][1]


def _term(
    op: Primitive, rule: Any, argnum: int, g: str, names: list[str], args: Sequence[Any]
) -> tuple[str, str]:
    """What one argument adds to the tangent."""
    if _wrapped_by_core(rule, "op"):
        return _applied(op, [*names[:argnum], g, *names[argnum + 1 :]]), location(rule)
    if jvpmaker := _wrapped_by_core(rule, "jvpmaker"):
        return _read(jvpmaker, {}, {})
    if getattr(rule, "__module__", None) == core.__name__:  # it was given as None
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


def _scaled(g: str, partial: Any, names: list[str]) -> tuple[str, str]:
    text, at = _read(partial, dict(zip(parameters(partial)[1:], names)), {})
    return f"scale({g}, {text})", at


def _read(rule: Any, spelled: dict[str, Any], values: dict[str, Any]) -> tuple[str, str]:
    return expression(rule, spelled, values), location(rule)


def _wrapped_by_core(rule: Any, name: str) -> Any:
    """The registry keeps the rules that it is given in closures."""
    if not inspect.isfunction(rule) or rule.__module__ != core.__name__:
        return None
    return inspect.getclosurevars(rule).nonlocals.get(name)
