"""Compiles an elementwise formula, such as a rule of ours, to one CuPy kernel for eager calls.

The formula is recorded on small NumPy arrays. CuPy does the broadcasting and the strides, and every
number is a parameter, so a kernel serves all shapes and is not compiled again for a new number.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Sequence

import numpy as np

from ..numpy.arrays import Array
from ..numpy.kernels.fusing import HostNumber, Signature
from ..rule_types import Function
from . import cuda
from .elementwise import ELEMENTWISE
from .graph import Node
from .program import Program
from .record import RecordTrace
from .statements import c_type

_DTYPES = {np.dtype(name) for name in ("bool", "int32", "int64", "float32", "float64")}


def compiled(formula: Function, signature: Signature) -> Function | None:
    """A function that launches the formula, or None if that cannot be done or saves nothing."""
    if not _DTYPES.issuperset(x for x in signature if not isinstance(x, HostNumber)):
        return None
    nodes = _recorded(formula, signature)
    inputs = [x for x in nodes if x.op == "input"]
    numbers = [x for x in nodes if x.is_uniform]
    steps = [x for x in nodes if x.op != "input" and not x.is_uniform]
    if len(steps) < 2 or not all(x.op in ELEMENTWISE for x in steps):
        return None
    if not _DTYPES.issuperset(x.dtype for x in nodes):
        return None
    kernel = _kernel(*_source([*inputs, *numbers], steps))
    positions, values = [x.attr for x in inputs], [x.attr for x in numbers]

    def launch(*operands: Array) -> Array:
        return kernel(*[operands[i] for i in positions], *values)

    return launch


def _recorded(formula: Function, signature: Signature) -> list[Node]:
    """The nodes that the result needs, with any guards and calls, and then the result."""
    with RecordTrace(for_device=False) as trace, np.errstate(all="ignore"):
        operands = [
            x.value if isinstance(x, HostNumber) else trace.input(np.ones(2, x), i)
            for i, x in enumerate(signature)
        ]
        result = formula(*operands)
    if trace.failure or not trace.owns(result):
        return []
    nodes = Program(trace.graph.root, [result._graph_node]).nodes_of(trace.graph.root)
    return nodes if nodes[-1] is result._graph_node else []


def _source(parameters: Sequence[Node], steps: Sequence[Node]) -> tuple[str, str, str]:
    """The inputs, the output and the body, as `cupy.ElementwiseKernel` takes them."""
    names = {x: f"v{k}" for k, x in enumerate([*parameters, *steps])}
    lines = [
        f"const {c_type(x.dtype)} {names[x]} = {_expression(x, [names[y] for y in x.inputs])};"
        for x in steps
    ]
    return (
        ", ".join(f"{x.dtype} {names[x]}" for x in parameters),
        f"{steps[-1].dtype} result",
        "\n".join([*lines, f"result = {names[steps[-1]]};"]),
    )


def _expression(node: Node, operands: list[str]) -> str:
    typed = node.inputs[-1].dtype  # a comparison's own type says nothing of it
    code = ELEMENTWISE[node.op].code_for(typed.kind).replace("__builtin_", "")
    return code.format(*operands, f="f" * (typed.itemsize == 4), pick="pick", math="")


@functools.cache
def _kernel(inputs: str, output: str, body: str) -> Function:
    return sys.modules["cupy"].ElementwiseKernel(
        inputs, output, body, "fwdgrad_formula", preamble=cuda.PRELUDE, options=cuda.OPTIONS
    )
