"""The linear core, read on dependences: a tangent is an array of nodes of a `Dependence`."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from ..numpy.arrays import Shape
from ..numpy.dependence import Dependence, Nodes, SparsityStep
from ..rule_types import Arguments
from .outline import StepOutline, TapeOutline


def entries(
    tape: TapeOutline, output_shapes: Sequence[Shape], columns: Sequence[int], rows: Sequence[int]
) -> tuple[Nodes, Nodes]:
    """The row and the column of each entry, given in what order the leaves are laid out."""
    graph = Dependence(sum(map(math.prod, tape.inputs)))
    values: dict[int | None, Nodes] = {}
    for i in columns:
        start = 1 + sum(x.size for x in values.values())
        values[i] = start + np.arange(math.prod(tape.inputs[i])).reshape(tape.inputs[i])
    last_use = {step.args[i]: step for step in tape.steps for i in step.argnums}
    for position, step in enumerate(tape.steps, len(tape.inputs)):
        args = [values[x] if i in step.argnums else x for i, x in enumerate(step.args)]
        for earlier in {step.args[i] for i in step.argnums} - set(tape.outputs):
            if last_use[earlier] is step:
                del values[earlier]
        nodes = np.asarray(_nodes(graph, step, args))
        values[position] = (
            nodes if nodes.shape == step.shape else np.broadcast_to(nodes, step.shape)
        )
    flat = [np.broadcast_to(values.get(tape.outputs[i], 0), output_shapes[i]).ravel() for i in rows]
    return graph.entries(np.concatenate([np.zeros(0, np.int64), *flat]))


def _nodes(graph: Dependence, step: StepOutline, args: Arguments) -> Nodes:
    """What the result of a step depends on, in an array that broadcasts to its shape."""
    if step.op is None or (linearity := step.op.rules.linearity) is None:
        return graph.along(np.concatenate([np.ravel(args[i]) for i in step.argnums]), [0])[0]
    return linearity.sparsity(SparsityStep(graph, step.argnums, step.shape), *args, **step.kwargs)
