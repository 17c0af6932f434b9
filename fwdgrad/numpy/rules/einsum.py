"""`np.einsum`, as a sequence of contractions of two operands, each one matrix product."""

from __future__ import annotations

import itertools
import math
import string
from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .. import linear_core as core
from ..arrays import Array
from ..devices import has_numpy_layout
from ..numpy_wrapper import asarray, composite, static
from .common import corner, permuted, reshaped
from .products import diagonal

_LETTERS = string.ascii_uppercase + string.ascii_lowercase  # what 0 to 51 mean in a sublist
_ELLIPSIS_LABELS = "".join(map(chr, range(256, 320)))  # one for each of NumPy's 64 axes

Sizes = dict[str, int]


class Term(NamedTuple):
    """An array, and one character for each of its axes."""

    array: Array
    labels: str

    def arranged(self, labels: str) -> Array:
        return permuted(self.array, [self.labels.index(label) for label in labels])


@composite(np.einsum)
def _einsum(*arguments: object, out: None = None, optimize: Any = False, **options: Any) -> Array:
    subscripts, operands = _in_string_form(arguments)
    # On one element of each operand, NumPy checks the subscripts and options, and finds the dtype.
    probes = [np.zeros((1,) * x.ndim, x.dtype) for x in operands]
    dtype = np.einsum(subscripts, *probes, optimize=optimize, **options).dtype
    inputs, output = _parse(subscripts, [x.ndim for x in operands])
    terms = [Term(core.to_dtype(x, dtype), labels) for x, labels in zip(operands, inputs)]
    sizes = _sizes(terms)
    result = _contract_all([_simplified(term) for term in terms], output, sizes)
    array = result.arranged(_among(output, result.labels))
    array = core.to_dtype(reshaped(array, [sizes[label] for label in output]), dtype)
    if not output:
        return array[()]
    if options.get("order") in ("C", "F"):
        return core.copy(array, options["order"])
    if len(output) < 2 or not has_numpy_layout(array):
        return array
    with np.errstate(all="ignore"):
        like = np.einsum(subscripts, *map(corner, operands), optimize=optimize, **options)
    return core.laid_out_as(array, like)


def _in_string_form(arguments: Sequence[Any]) -> tuple[str, list[Array]]:
    """The subscripts and operands, also of ``einsum(a, [0, 1], b, [1], [0])``."""
    if isinstance(arguments[0], str | bytes):
        text = arguments[0] if isinstance(arguments[0], str) else arguments[0].decode()
        return text, [asarray(x) for x in arguments[1:]]
    subscripts = ",".join(map(_spelled, arguments[1::2]))
    if len(arguments) == 1:
        raise ValueError("einsum needs subscripts for its operand.")
    if len(arguments) % 2:
        subscripts += "->" + _spelled(arguments[-1])
    return subscripts, [asarray(x) for x in arguments[:-1:2]]


def _spelled(sublist: Iterable[object]) -> str:
    sublist = static(sublist, "a subscript")
    if any(entry is not ... and not 0 <= entry < len(_LETTERS) for entry in sublist):
        raise ValueError(f"Each subscript must be from 0 to {len(_LETTERS) - 1}: {sublist}.")
    return "".join("..." if entry is ... else _LETTERS[entry] for entry in sublist)


def _parse(subscripts: str, ndims: list[int]) -> tuple[list[str], str]:
    """The labels of each operand and of the output, with every ellipsis written out."""
    left, arrow, output = subscripts.replace(" ", "").partition("->")
    inputs = left.split(",")
    if not arrow:
        once = [label for label in left if label in _LETTERS and left.count(label) == 1]
        output = "..." + "".join(sorted(once))
    unnamed = [ndim - len(labels.replace("...", "")) for labels, ndim in zip(inputs, ndims)]
    shared = _ELLIPSIS_LABELS[: max(unnamed)]  # aligned at the right, as broadcasting is
    inputs = [
        labels.replace("...", shared[len(shared) - n :]) for labels, n in zip(inputs, unnamed)
    ]
    return inputs, output.replace("...", shared)


def _sizes(terms: list[Term]) -> Sizes:
    """The length of each label. A length of 1 broadcasts between operands, but not within one."""
    sizes: Sizes = {}
    for array, labels in terms:
        own: Sizes = {}
        for label, length in zip(labels, array.shape):
            known = sizes.get(label, 1)
            if own.setdefault(label, length) != length or len({known, length} - {1}) > 1:
                shapes = ", ".join(str(term.array.shape) for term in terms)
                raise ValueError(f"The shapes {shapes} do not fit the subscripts of einsum.")
            sizes[label] = known if length == 1 else length
    return sizes


def _simplified(term: Term) -> Term:
    """Without axes of length 1, which settles broadcasting, and with no label twice."""
    array, labels = term
    if 1 in array.shape:
        labels = "".join(label for label, n in zip(labels, array.shape) if n != 1)
        array = reshaped(array, [n for n in array.shape if n != 1])
    for label in sorted(set(labels)):
        while labels.count(label) > 1:
            first = labels.index(label)
            array = diagonal(array, 0, first, labels.index(label, first + 1))
            labels = labels.replace(label, "", 2) + label
    return Term(array, labels)


def _among(labels: str, wanted: Collection[str]) -> str:
    return "".join(label for label in labels if label in wanted)


def _without(labels: str, unwanted: Collection[str]) -> str:
    return "".join(label for label in labels if label not in unwanted)


def _contract_all(terms: list[Term], output: str, sizes: Sizes) -> Term:
    """Always contract the cheapest pair, and leave outer products to the end."""

    def needed_beyond(*chosen: int) -> str:
        return output + "".join(term.labels for i, term in enumerate(terms) if i not in chosen)

    def cost(pair: tuple[int, int]) -> tuple[bool, int]:
        a, b = (set(terms[i].labels) for i in pair)
        return a.isdisjoint(b), math.prod(sizes[label] for label in a | b)

    terms = [_summed(term, needed_beyond(i)) for i, term in enumerate(terms)]
    while len(terms) > 1:
        i, j = min(itertools.combinations(range(len(terms)), 2), key=cost)
        terms[i] = _contract(terms[i], terms[j], needed_beyond(i, j), sizes)
        del terms[j]
    return terms[0]


def _summed(term: Term, needed: str) -> Term:
    axes = tuple(axis for axis, label in enumerate(term.labels) if label not in needed)
    if not axes:
        return term
    return Term(np.sum(term.array, axes, term.array.dtype), _among(term.labels, needed))


def _contract(a: Term, b: Term, needed: str, sizes: Sizes) -> Term:
    """Multiply two terms, and sum over the labels that they share and that are not ``needed``."""
    shared = _among(a.labels, b.labels)
    batch, summed = _among(shared, needed), _without(shared, needed)
    rows, columns = _without(a.labels, shared), _without(b.labels, shared)

    def as_matrices(term: Term, down: str, across: str) -> Array:
        groups = [*batch, down, across]
        shape = [math.prod(sizes[label] for label in group) for group in groups]
        return reshaped(term.arranged(batch + down + across), shape)

    left, right = as_matrices(a, rows, summed), as_matrices(b, summed, columns)
    labels = batch + rows + columns
    product = core.matmul(left, right) if summed else left * right
    return Term(reshaped(product, [sizes[label] for label in labels]), labels)
