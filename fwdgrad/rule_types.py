"""What a primitive can know about its own derivative. It is all data, which `explain` can show."""

from __future__ import annotations

from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

# The engine is open to the user's own types, so it cannot say more of a value or its tangent.
Value: TypeAlias = Any
Tangent: TypeAlias = Any
Function: TypeAlias = Callable[..., Any]
Arguments: TypeAlias = Sequence[Value]
Keywords: TypeAlias = dict[str, Value]

# What the author of a rule gives for one argument: see `core.defjvp`.
Term: TypeAlias = Function | Literal["same"] | None

Form: TypeAlias = Literal[
    "constant",
    "joint",  # one function for all arguments at once
    "any argument",  # one function, which is told the position of the argument
    "by argument",  # a term for each argument
    "partials",  # a partial derivative for each argument
    "jointly linear",  # the primitive itself, applied to all the tangents
    "regrouped",  # another rule, whose arguments are containers
]


@dataclass(frozen=True, slots=True)
class JVPRule:
    """``apply(argnums, gs, ans, args, kwargs)`` is the tangent of ``ans``.

    ``gs`` are the tangents of the arguments at ``argnums``. ``written(argnum)`` is what the rule's
    author gave for that argument, in the ``form`` that they chose.
    """

    apply: Callable[[list[int], list[Tangent], Value, Arguments, Keywords], Tangent]
    form: Form
    written: Callable[[int], Term] = lambda argnum: None


@dataclass(frozen=True, slots=True)
class TransposeRule:
    """``apply(argnums, cotangent, args, kwargs)`` is a cotangent for each of ``argnums``."""

    apply: Callable[[list[int], Tangent, Arguments, Keywords], Sequence[Tangent]]
    argnums: Container[int]  # those that it has a transpose for


@dataclass(frozen=True, slots=True)
class Linearity:
    """How a linear primitive treats a tangent that is no array: see `numpy.linear_maps`."""

    op: Any  # the `Primitive`; for an operator, that of its ufunc
    argnums: range  # of the arguments that it is linear in
    jointly: bool  # in all of them together, as a sum is; else one by one, as a product is
    elementwise: bool
    batch: Function
    sparsity: Function
    sparsity_reads_options: bool


@dataclass(eq=False, slots=True)
class Rules:
    """All spellings of an operation share these, as ``np.add`` and ``+`` do."""

    jvp: JVPRule | None = None
    transpose: TransposeRule | None = None
    linearity: Linearity | None = None
    may_be_linear: bool = False  # whether a rule may apply the primitive to a tangent, on trust
