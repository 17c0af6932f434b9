"""The response of a linear system. SciPy goes by its poles, which have no slope where they coincide."""

from __future__ import annotations

from scipy import signal

from fwdgrad.library.numpy_calls import own_code, replaces
from fwdgrad.numpy.arrays import Array
from fwdgrad.rewriting.calls import call
from fwdgrad.rule_types import Value


@replaces(signal.freqresp)
def _freqresp(system: Value, w: Array | None = None, n: int = 10000) -> tuple[Array, Array]:
    if not isinstance(system, signal.lti | signal.dlti):
        system = call(signal.lti, *system)
    if isinstance(system, signal.StateSpace) and system.inputs == system.outputs == 1:
        system = call(system.to_tf)
    return own_code(signal.freqresp)(system, w, n)
