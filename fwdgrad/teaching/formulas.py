"""The formula of a step's rule, and where that is written."""

from __future__ import annotations

import re
from typing import Any

import numpy as np

from .. import core
from ..numpy.linear_core import where
from ..rule_types import Arguments, Function, Term
from ..tracer import Primitive
from .notation import short_name
from .sources import expression, location, parameters

_PLACEHOLDER = re.compile(r"\b_(g?)(\d+|ans)_\b")


def formula(
    op: Primitive, argnums: list[int], args: Arguments, texts: list[str], name: str
) -> tuple[str, str]:
    """What the rule of ``op`` does with tangents at ``argnums``, in terms of the step's own names."""
    text, at = _with_placeholders(op, argnums, args)
    gs = [f"g_{x}" if len(argnums) > 1 else "g" for x in texts]
    return _filled(text, texts, gs, name), at


def backward_formula(
    op: Primitive, argnums: list[int], args: Arguments, texts: list[str], name: str
) -> tuple[str, str]:
    """What the step adds to the adjoint of each traced operand."""
    terms, at, adjoint = [], "", f"bar({name})"
    is_elementwise = op.rules.linearity.elementwise if op.rules.linearity else _is_elementwise(op)
    for i in argnums:
        text, at = _with_placeholders(op, [i], args)
        if op.rules.jvp is core.CONSTANT:
            return text, at
        takes_parts = np.iscomplexobj(args[i]) and re.search("real|imag|conj", text)
        only_scales = is_elementwise and not takes_parts and (f"_g{i}_" in text or text == "0")
        if only_scales:  # such a rule is its own transpose
            text = _filled(text, texts, [adjoint] * len(texts), name)
            is_broadcast = np.shape(args[i]) != np.broadcast_shapes(*map(np.shape, args))
            text = f"sum({text})" if is_broadcast else text
        else:
            text = f"transpose of {_filled(text, texts, ['g'] * len(texts), name)}"
        terms.append(f"bar({texts[i]}) += {text}")
    return "; ".join(terms), at


def _is_elementwise(op: Primitive) -> bool:
    ufunc = getattr(op, "ufunc", op.fun)
    return isinstance(ufunc, np.ufunc) and ufunc.signature is None and ufunc.nout == 1


def _filled(text: str, texts: list[str], gs: list[str], name: str) -> str:
    def spelled(found: re.Match[str]) -> str:
        is_tangent, which = found.groups()
        part = name if which == "ans" else (gs if is_tangent else texts)[int(which)]
        needs_brackets = text[: found.start()].endswith("-") or text[found.end() :].startswith(
            " **"
        )
        return f"({part})" if part.startswith("-") and needs_brackets else part

    return _PLACEHOLDER.sub(spelled, text)


def _with_placeholders(op: Primitive, argnums: list[int], args: Arguments) -> tuple[str, str]:
    """The formula is parsed on the way, which a text such as ``const<3x3>`` would not survive."""
    rule = op.rules.jvp
    assert rule is not None
    names, gs = [f"_{i}_" for i in range(len(args))], {i: f"_g{i}_" for i in argnums}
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
        case "by argument":
            return _sum([_term(op, rule.written(i), i, g, names, args) for i, g in gs.items()])
        case "joint" if op is where:
            return f"where(_0_, {gs.get(1, 0)}, {gs.get(2, 0)})", location(first)
    return _read(
        first, dict(zip(parameters(first), [argnums, list(gs.values()), "_ans_", names])), {}
    )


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
    own = parameters(rule)
    return _read(rule, dict(zip(own, [g, "_ans_", *names])), dict(zip(own[2:], args)))


def _applied(op: Primitive, operands: list[str]) -> str:
    """A linear function is its own rule."""
    if op.name == "matmul":
        return " @ ".join(operands)
    if op.name == "getitem":
        return f"{operands[0]}[...]"
    if operands[0] == "_g0_" and len(operands) > 1:
        return f"{short_name(op.name)}(_g0_, ...)"
    return f"{op.name}({', '.join(operands)})"


def _scaled(g: str, partial: object, names: list[str]) -> tuple[str, str]:
    text, at = _read(partial, dict(zip(parameters(partial), ["_ans_", *names])), {})
    return f"scale({g}, {text})", at


def _read(rule: object, spelled: dict[str, Any], values: dict[str, Any]) -> tuple[str, str]:
    return expression(rule, spelled, values), location(rule)
