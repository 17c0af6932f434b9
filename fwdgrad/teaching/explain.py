"""The operator `explain`. The rest of this package is loaded when it first runs."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Literal, NoReturn, TypeAlias

from ..errors import DifferentiationError
from ..operators.boundary import Argnum, Call, Derived
from ..rule_types import Function
from ..tracer import active_traces

if TYPE_CHECKING:
    from .explanation import Explanation

Mode: TypeAlias = Literal["forward", "reverse"]


def explain(f: Function, argnum: Argnum = 0, *, mode: Mode = "forward") -> Function:
    """``explain(f)(x)(v)`` lists the steps of ``make_jvp(f)(x)(v)``, and the rule for each.

    With ``mode="reverse"``, ``v`` is a cotangent of the result, and the list has a forward sweep with
    the values and then a backward sweep with the adjoints.

    The result prints as a table, which points out where a NaN or a `SingularPointWarning` comes from.
    Its ``save(path)`` writes the graph as a picture (.svg, .png, .pdf) or as Graphviz text (.dot).

    >>> import numpy as np
    >>> print(explain(lambda x: 3 * np.sin(x))(0.0)(1.0))  # doctest: +ELLIPSIS
      step         value  tangent  rule                 rule is at
      x            0      1        given...
      v1 = sin(x)  0      1        scale(g, np.cos(x))  ...
      v2 = 3 * v1  0      3        scale(g, 3)          ...  <- result
    """
    if mode not in ("forward", "reverse"):
        raise ValueError(f'mode must be "forward" or "reverse", not {mode!r}.')
    return Derived(functools.partial(_explain, mode=mode), f, argnum)


def _explain(call: Call, mode: Mode = "forward") -> AwaitingVector:
    _check_outermost()
    return AwaitingVector(call, mode)


class AwaitingVector:
    """What ``explain(f)(x)`` is. It is easily taken for the explanation, so it says what is missing."""

    def __init__(self, call: Call, mode: Mode) -> None:
        self._call, self._mode = call, mode

    def __call__(self, v: object) -> Explanation:
        from .explanation import Explanation
        from .sweeps import explained

        _check_outermost()
        return Explanation(explained(self._call, v, self._mode))

    def __repr__(self) -> str:
        if self._mode == "forward":
            return "explain needs a tangent, shaped like x, too: explain(f)(x)(v)."
        return 'explain needs a cotangent, shaped like f(x), too: explain(f, mode="reverse")(x)(u).'

    def save(self, path: object) -> NoReturn:
        raise TypeError(repr(self))


def _check_outermost() -> None:
    if active_traces.get():
        raise DifferentiationError(
            "explain has to be the outermost operator, since it shows plain numbers. Put the other "
            "operator inside it, as in explain(grad(f)), and do not call it under jit."
        )
