"""The run that is explained: an ordinary JVP, or an ordinary tape and its transposition."""

from __future__ import annotations

from ..linear.tape import Step, Tape
from ..linear.transpose import Cotangents, transposed
from ..observers import observing
from ..operators.boundary import Call
from ..operators.forward import along
from ..operators.linear_map import record
from ..singular.findings import Findings
from ..singular.wary import WaryTrace
from .log import Log
from .observer import Explainer
from .origins import Situation
from .steps import Report


def explained(call: Call, v: object, mode: str) -> Report:
    tape = Tape()  # first, so that its level lies beneath that of the trace
    log = Log(trace := WaryTrace(), call, is_reverse=mode == "reverse")
    with Findings() as findings, observing(Explainer(trace, log, Situation())):
        if log.is_reverse:
            recorded = record(call, tape=tape, trace=trace)
        else:
            along(call, v, trace)
    if log.is_reverse:
        cotangents = recorded.output.accept(v, "The cotangent")
        transposed(recorded.recording, cotangents, found=_Adjoints(log))
    findings.pass_on()
    return log.report(findings.certain)


class _Adjoints(Cotangents):
    """When the backward sweep comes to a step, all later ones have added to its adjoint."""

    def __init__(self, log: Log) -> None:
        super().__init__()
        self._log = log

    def pass_back(self, step: Step) -> None:
        if step in self.totals:
            self._log.add_adjoint(step, self.totals[step])
        super().pass_back(step)
