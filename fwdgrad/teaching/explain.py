"""The operator `explain`. The rest of this package is loaded when it first runs."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ..errors import DifferentiationError
from ..observers import observing
from ..operators.boundary import Argnum, Call, Derived
from ..operators.forward import along
from ..rule_types import Function
from ..singular.wary import WaryTrace
from ..tracer import active_traces

if TYPE_CHECKING:
    from .explanation import Explanation


def explain(f: Function, argnum: Argnum = 0) -> Function:
    """``explain(f)(x)(v)`` lists the steps of ``make_jvp(f)(x)(v)``, and the rule for each.

    The result prints as a table, which points out the first tangent that is NaN or infinite. Its
    ``save(path)`` writes the graph as a picture (.svg, .png, .pdf) or as Graphviz text (.dot).

    >>> import numpy as np
    >>> print(explain(lambda x: 3 * np.sin(x))(0.0)(1.0))  # doctest: +ELLIPSIS
      step         value  tangent  rule                 rule is at
      x            0      1        given...
      v1 = sin(x)  0      1        scale(g, np.cos(x))  ...
      v2 = 3 * v1  0      3        scale(g, x)          ...  <- result
    """
    return Derived(_explain, f, argnum)


def _explain(call: Call) -> Callable[[Any], Explanation]:
    _check_outermost()
    return functools.partial(_along, call)


def _along(call: Call, v: object) -> Explanation:
    from .explanation import Explanation
    from .log import Log
    from .observer import Explainer
    from .origins import Situation

    _check_outermost()
    log = Log(trace := WaryTrace(), call)
    with observing(Explainer(trace, log, Situation())):
        along(call, v, trace)
    return Explanation(log.report())


def _check_outermost() -> None:
    if active_traces.get():
        raise DifferentiationError(
            "explain has to be the outermost operator, since it shows plain numbers. Put the other "
            "operator inside it, as in explain(grad(f)), and do not call it under jit."
        )
