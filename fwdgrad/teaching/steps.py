"""What is kept of a run: text, and nothing that the function can still reach."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

STEP_LIMIT = 100


@dataclass(frozen=True, eq=False)
class ListedStep:
    """``name = operation``, with its value and its tangent as they are shown."""

    number: int
    name: str
    operation: str
    operands: tuple[str, ...]  # the names of the steps that it reads
    value: str
    tangent: str
    rule: str
    rule_location: str
    source: str
    source_location: str
    level: int
    role: str


class Report(NamedTuple):
    title: str
    steps: tuple[ListedStep, ...]
    results: frozenset[str]
    faults: frozenset[str]  # the steps that are pointed out
    in_doubt: frozenset[str]  # those behind a SingularPointWarning
    notes: tuple[str, ...]
    is_reverse: bool

    @property
    def derivative(self) -> str:
        """What the ``tangent`` of a step holds."""
        return "adjoint" if self.is_reverse else "tangent"

    @property
    def is_nested(self) -> bool:
        return any(step.level > 1 for step in self.steps)

    def kind(self, step: ListedStep) -> str:
        """The key of its colours."""
        if step.name in self.faults:
            return "NaN or infinite"
        if step.name in self.in_doubt:
            return "singular"
        return step.role.partition(" of ")[0]


# The dark and the light colour of each kind of step.
COLOURS = {
    "input": ("#475569", "#e8ecf1"),
    "function": ("#1d5fa8", "#e1eefb"),
    "rule": ("#1a7a55", "#def4e8"),
    "backward pass": ("#7443b0", "#eee5fa"),
    "singular": ("#a35a00", "#fdf0d5"),
    "NaN or infinite": ("#c62828", "#fde3e1"),
}


def equation(step: ListedStep) -> str:
    return step.name if step.role == "input" else f"{step.name} = {step.operation}"
