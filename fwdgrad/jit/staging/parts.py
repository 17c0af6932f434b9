"""The parts that stage one recording, and what the hooks and the statements ask of them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import cast

from ...mutable.handles import HANDLES, ArrayHandle
from ...mutable.opening import opened, wrapped
from ...mutable.watching import watcher
from ...rule_types import Value
from ..boxes import recorded_in
from ..control.taped import ControlTrace
from .branches import Branches
from .changes import Changes
from .journal import whole_place
from .lists import Lists
from .loops import LoopStager
from .rows import rows_of
from .sequences import Sequences
from .subscripts import Subscripts, is_recorded_index


def current_parts() -> Parts | None:
    return cast("Parts | None", watcher.get())


class Parts(Changes):
    def __init__(self, trace: ControlTrace) -> None:
        super().__init__(trace)
        self.subscripts = Subscripts(self)
        self.lists = Lists(self, self.subscripts)
        self.sequences = Sequences(self.journal, self.subscripts, self.lists)
        self.loops, self.branches = LoopStager(self, self.lists, self.sequences), Branches(self)

    @property
    def is_idle(self) -> bool:
        """The recording has been given up, and the function only has to get to its end."""
        return bool(self.trace.failure) and not self.lists.converted

    def is_recorded(self, x: Value) -> bool:
        box = recorded_in(opened(x)) if type(x) in HANDLES and self.is_staging else None
        return box is not None and box._trace is self.trace

    def is_varying(self, x: Value) -> bool:
        """Whether it may change from step to step of a loop around us."""
        box = recorded_in(opened(x))
        return box is not None and box._graph_node.region is not self.trace.graph.root

    def takes_over(self, array: Value, index: Value) -> bool:
        may_matter = self.trace.is_in_region or self.trace.has_examples
        return may_matter and array.dtype.kind in "biufc" and is_recorded_index(index)

    def truth(self, x: Value) -> Value:
        x = self.ask("truth", x)
        if type(x) not in HANDLES or x.size != 1 or not self.is_recorded(x):
            return bool(x)
        test = opened(x).reshape(())[()] if type(x) is ArrayHandle else opened(x)
        return wrapped(test if test.dtype.kind == "b" else test != 0)

    def extended(self, items: list[Value], more: Sequence[Value]) -> list[Value]:
        self.lists.expand(more)
        for item in list(more):
            self.lists.append(items, item)
        return items

    def expand_lists_in(self, values: Iterable[Value], depth: int = 3) -> None:
        for x in values if self.lists.converted else ():
            if rows_of(x):
                self.lists.expand(x)
            elif depth and type(x) in (list, tuple, dict) and len(x) <= 1000:
                self.expand_lists_in(x.values() if type(x) is dict else x, depth - 1)

    def before_unknown_change(self, x: Value, what: str = "") -> None:
        """Of another kind than that one item or attribute is set."""
        self.require_unfrozen(x)
        if self.journal.is_new(x):
            return
        if self.trace.is_in_region:
            what = what or f"changes a {type(x).__name__} in place"
            self.trace.cannot_stage(f"it {what}; keep its state in variables, attributes or arrays")
        if hasattr(x, "clear") and hasattr(x, "copy"):
            self.journal.note(whole_place(x))
