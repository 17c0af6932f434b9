"""The linear core, read on dependences: a tangent is an array of nodes of a `Dependence`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..numpy import linear_core as core
from ..numpy import solves
from ..numpy.arrays import Array, Shape
from ..numpy.devices import download, upload
from ..numpy.indexing import coordinates, is_basic
from ..numpy.linear_maps import LINKS, TRAILING_AXES, Linearity
from .dependence import Dependence
from .skeleton import Bone, Ignored, Skeleton

_MOVERS = {core.reshape, core.transpose, core.broadcast_to, core.roll, core.getitem}
_MOVERS |= {core.concatenate, core.stack, core.copy, core.scatter}


def entries(
    skeleton: Skeleton, output_shapes: Sequence[Shape], columns: Any, rows: Any
) -> tuple[Array, Array]:
    """The row and the column of each entry, given in what order the leaves are laid out."""
    graph = Dependence(sum(map(math.prod, skeleton.inputs)))
    values: dict[int | None, Array] = {}
    for i in columns:
        start = 1 + sum(x.size for x in values.values())
        values[i] = start + np.arange(math.prod(skeleton.inputs[i])).reshape(skeleton.inputs[i])
    last = {bone.args[i]: bone for bone in skeleton.bones for i in bone.argnums}
    for position, bone in enumerate(skeleton.bones, len(skeleton.inputs)):
        args = [values[x] if i in bone.argnums else x for i, x in enumerate(bone.args)]
        for earlier in {bone.args[i] for i in bone.argnums} - set(skeleton.outputs):
            if last[earlier] is bone:
                del values[earlier]
        nodes = np.asarray(_nodes(graph, bone, args))
        values[position] = (
            nodes if nodes.shape == bone.shape else np.broadcast_to(nodes, bone.shape)
        )
    flat = [
        np.broadcast_to(values.get(skeleton.outputs[i], 0), output_shapes[i]).ravel() for i in rows
    ]
    return graph.entries(np.concatenate([np.zeros(0, np.int64), *flat]))


def _nodes(graph: Dependence, bone: Bone, args: list[Any]) -> Array:
    """What the result of a step depends on, in an array that broadcasts to its shape."""
    op, tangents = bone.op, [args[i] for i in bone.argnums]
    x = tangents[0]
    if op is None:
        return graph.along(np.concatenate([np.ravel(x) for x in tangents]), [0])[0]
    if op.rules[Linearity].elementwise:
        return _elementwise(graph, bone, args)
    if op in _MOVERS:
        args = [np.broadcast_to(0, x.shape) if type(x) is Ignored else x for x in args]
        if bone.kwargs.get("accumulate"):
            return _added_at(graph, *args, in_place=bone.kwargs.get("in_place", False))
        return op(*args, **bone.kwargs)
    if op in (core.cast, upload, download):
        return x.copy()
    if op is core.reduce_sum:
        return graph.along(x, args[1]).reshape(bone.shape)
    if op is core.cumsum:
        return _running(graph, x, args[1])
    if op is core.matmul:
        return _matmul(graph, bone, *args)
    if op in (solves.solve, solves.solve_triangular):
        return graph.along(x, [-2])
    axes = op.rules[TRAILING_AXES]
    if LINKS not in op.rules:
        return graph.along(x, range(-axes, 0))
    flat = x.reshape(*x.shape[:-axes], math.prod(x.shape[-axes:]))
    outs, ins = op.rules[LINKS](*args, **bone.kwargs)
    return graph.linked(flat, outs, ins, math.prod(bone.shape[-axes:])).reshape(bone.shape)


def _elementwise(graph: Dependence, bone: Bone, args: list[Any]) -> Array:
    tangents = [args[i] for i in bone.argnums]
    masks = [x for i, x in enumerate(args) if i not in bone.argnums and type(x) is not Ignored]
    if bone.op is core.where and type(args[0]) is not Ignored:
        return np.where(args[0], *[args[i] if i in bone.argnums else 0 for i in (1, 2)])
    if masks and bone.op is not core.where:
        return np.where(masks[0], tangents[0], 0)
    return tangents[0] if len(tangents) == 1 else graph.either(*tangents)


def _added_at(graph: Dependence, base: Array, value: Array, *index: Any, in_place: bool) -> Array:
    if is_basic(index):
        return core.scatter(base, graph.either(base[index], value), *index, in_place=in_place)
    along_axes, shape = coordinates(index, base.shape)
    flat = np.ravel_multi_index(along_axes, base.shape, "wrap") if base.ndim else 0
    places, targets = np.unique(np.broadcast_to(flat, shape), return_inverse=True)
    added = graph.gathered(targets.ravel(), np.broadcast_to(value, shape).ravel(), len(places))
    index = np.unravel_index(places, base.shape) if base.ndim else (len(places) > 0,)
    return core.scatter(base, graph.either(base[index], added), *index, in_place=in_place)


def _running(graph: Dependence, x: Array, axis: int) -> Array:
    """Each round doubles how far back an entry reaches."""
    x, reach = np.moveaxis(x, axis, 0).copy(), 1
    while reach < len(x):
        x[reach:], reach = graph.either(x[reach:], x[:-reach]), 2 * reach
    return np.moveaxis(x, 0, axis)


def _matmul(graph: Dependence, bone: Bone, a: Any, b: Any) -> Array:
    on_left = bone.argnums == [0]
    x, other = (a, b) if on_left else (b, a)
    summed = -1 if on_left or x.ndim == 1 else -2
    if type(other) is Ignored or other.ndim > 2 or other.all():
        found = graph.along(x, [summed])
        if x.ndim == 1:
            return found[0]
        return found.squeeze(summed) if len(other.shape) == 1 else found
    matrix = np.atleast_2d(other.T if on_left else other)
    outs, ins = np.nonzero(matrix)
    found = graph.linked(np.moveaxis(x, summed, -1), outs, ins, len(matrix))
    return np.moveaxis(found, -1, summed).reshape(bone.shape)
