"""The items of a list as arrays: one for each number in an item, with a row for each item."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ...mutable.handles import ArrayHandle
from ...mutable.opening import opened
from ...numpy import linear_core as core
from ...numpy.arrays import SCALAR_TYPES, dtype_of, shape_of
from ...rule_types import Value
from ...tracer import Box, peek
from ..control.forms import Number, form_of_plain, joined_numbers
from ..control.tracing import Mismatch
from . import trees
from .journal import DEAD
from .trees import Path


class ItemLayout:
    """What the items have in common: where their numbers are, and of what type."""

    def __init__(self, template: Value, forms: dict[Path, Number]) -> None:
        self.template, self.forms = template, forms

    @staticmethod
    def of(item: Value) -> ItemLayout:
        forms = {}
        for path in trees.differences(DEAD, item, lambda part: True):
            x = opened(trees.at(item, path))
            is_traced = isinstance(x, Box)
            forms[path] = (
                Number(type(peek(x)), shape_of(x), dtype_of(x)) if is_traced else form_of_plain(x)
            )
        return ItemLayout(trees.replaced(item, dict.fromkeys(forms, 0)), forms)

    @staticmethod
    def of_all(items: Sequence[Value]) -> ItemLayout:
        are_scalars = SCALAR_TYPES.issuperset(map(type, items))
        layout, *others = map(
            ItemLayout.of, {type(x): x for x in items}.values() if are_scalars else items
        )
        for other in others:
            layout = layout.joined(other)
        return layout

    def joined(self, other: ItemLayout) -> ItemLayout:
        differences = trees.differences(self.template, other.template, lambda part: True)
        if list(differences) or self.forms.keys() != other.forms.keys():
            raise Mismatch("the items of a list differ in what they hold")
        forms = {path: joined_numbers(x, other.forms[path]) for path, x in self.forms.items()}
        return ItemLayout(self.template, forms)

    @property
    def is_flat(self) -> bool:
        """Whether an item is a tuple or a list of numbers."""
        is_sequence = isinstance(self.template, tuple | list)
        return is_sequence and list(self.forms) == [(k,) for k in range(len(self.template))]


class Rows:
    """The arrays may have room for more than ``length`` items, which may be a recorded number."""

    def __init__(self, layout: ItemLayout, arrays: dict[Path, Value], length: Value) -> None:
        self.layout, self.arrays, self.length = layout, arrays, length

    @staticmethod
    def of(items: Sequence[Value], layout: ItemLayout) -> Rows:
        arrays = {}
        for path, form in layout.forms.items():
            column = opened([trees.at(item, path) for item in items] if path else list(items))
            if any(isinstance(x, Box) for x in column):
                array = core.stack(*[core.to_dtype(x, form.dtype) for x in column])
            else:
                array = np.array(column, form.dtype).reshape(len(items), *form.shape)
            arrays[path] = ArrayHandle(array)
        return Rows(layout, arrays, len(items))

    def widened(self, layout: ItemLayout) -> Rows:
        layout = layout.joined(self.layout)
        arrays = {
            k: core.to_dtype(opened(x), layout.forms[k].dtype) for k, x in self.arrays.items()
        }
        return Rows(layout, {path: ArrayHandle(x) for path, x in arrays.items()}, self.length)

    def admit(self, item: Value) -> bool:
        """Whether the arrays can hold such an item as they are."""
        try:
            layout = self.layout.joined(ItemLayout.of(item))
        except Mismatch:
            return False
        if fits := all(layout.forms[path].dtype == x.dtype for path, x in self.arrays.items()):
            self.layout = layout
        return fits

    def __repr__(self) -> str:
        raise TypeError("The items of this list are still being recorded by fwdgrad.jit.")


def rows_of(x: Value) -> Rows | None:
    return x[0] if type(x) is list and x and type(x[0]) is Rows else None
