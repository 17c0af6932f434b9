"""The graph of the steps, drawn with matplotlib but without pyplot. One unit is one point."""

from __future__ import annotations

import io
import itertools
import textwrap
import warnings
from typing import Any

from matplotlib import style
from matplotlib.figure import Figure
from matplotlib.patches import FancyBboxPatch, PathPatch, Polygon
from matplotlib.path import Path

from .layout import ROW_GAP, Card, Size, lay_out
from .notation import shortened
from .steps import COLOURS, STEP_LIMIT, ListedStep, Report, equation

_FONT, _LINE, _PAD, _MARGIN = 10.0, 13.5, 7.0, 16.0
_LETTER = 0.605 * _FONT  # the width of one, in a monospaced font
_INK, _FAINT, _EDGE, _TANGENT = "#1f2933", "#64707d", "#8b96a3", "#b4500a"
_ALARM = COLOURS["NaN or infinite"][0]
_SETTINGS = {
    "font.family": "monospace",
    "font.monospace": ["DejaVu Sans Mono", "Menlo", "Consolas"],
    "text.parse_math": False,  # a $ in the user's text is a $
    "svg.fonttype": "none",
    "svg.hashsalt": "fwdgrad",  # so that one graph always gives one file
    "pdf.fonttype": 42,
}
_WITHOUT_DATE: dict[str, Any] = {
    "svg": dict.fromkeys(["Creator", "Date", "Format", "Type"]),
    "pdf": {"CreationDate": None},
}


def draw(report: Report, kind: str) -> bytes:
    """The content of an SVG, PNG or PDF file."""
    file = io.BytesIO()
    with style.context(["default", _SETTINGS]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = _Drawing(report).figure
        dpi = min(200, 6000 / max(figure.get_size_inches()))
        figure.savefig(file, format=kind, dpi=dpi, metadata=_WITHOUT_DATE.get(kind))
    return file.getvalue()


class _Drawing:
    def __init__(self, report: Report) -> None:
        self.report, self.is_nested = report, report.is_nested
        steps = {step.name: step for step in report.steps}
        operands = {name: [x for x in step.operands if x in steps] for name, step in steps.items()}
        sizes = {name: self._card_size(step) for name, step in steps.items()}
        phases = {name: _phase(step) for name, step in steps.items()}
        rows, (width, height) = lay_out(operands, phases, sizes, _tag_size)

        kinds = [kind for kind in COLOURS if kind in map(report.kind, report.steps)]
        title = ("VJP of " if report.is_reverse else "JVP of ") + shortened(report.title, 60)
        legend_width = sum(len(kind) * _LETTER + 28 for kind in [*kinds, "result"])
        width = max(width, len(title) * _LETTER * 1.3 + 30 + legend_width)
        notes = [
            line
            for note in report.notes
            for line in textwrap.wrap(shortened(note, 400), int(width / _LETTER))
        ]
        top, bottom = -_MARGIN - 34, height + _MARGIN + (len(notes) + bool(notes)) * _LINE
        self.figure = Figure(((width + 2 * _MARGIN) / 72, (bottom - top) / 72))
        self.axes = self.figure.add_axes((0, 0, 1, 1))
        self.axes.set(xlim=(-_MARGIN, width + _MARGIN), ylim=(bottom, top))
        self.axes.set_axis_off()

        self._text(0, -26, title, _INK, size=1.3 * _FONT, weight="bold")
        self._legend(kinds, width - legend_width + 12, -26)
        for row in rows[1:]:
            y = min(node.y - node.height / 2 for node in row) - ROW_GAP / 2
            self._add(PathPatch(Path([(0, y), (width, y)]), edgecolor="#dde2e8", linewidth=0.8))
        for node in itertools.chain(*rows):
            self._edges_to(node)
            if node.kind == "card":
                self._card(node, steps[node.name])
            elif node.kind == "tag":
                self._tag(node, steps[node.name])
        for i, line in enumerate(notes):
            self._text(0, height + (i + 1.5) * _LINE, line, _INK)

    def _lines(self, step: ListedStep) -> tuple[str, str, str, str]:
        role = f"level {step.level}: {step.role}" if self.is_nested else ""
        return shortened(equation(step), 34), shortened(role, 44), step.value, step.tangent

    def _card_size(self, step: ListedStep) -> Size:
        head, role, value, tangent = self._lines(step)
        letters = max(len(head), 0.8 * len(role), 7 + len(value), 7 + len(tangent))
        return letters * _LETTER + 2 * _PAD, (3 + 0.8 * bool(role)) * _LINE + 12

    def _card(self, node: Card, step: ListedStep) -> None:
        head, role, value, tangent = self._lines(step)
        dark, light = COLOURS[self.report.kind(step)]
        is_result = step.name in self.report.results
        x, top, band = node.x + _PAD, node.y - node.height / 2, node.height - 2 * _LINE - 7
        self._box(node.x, top, node.width, node.height, "white", "none")
        self._box(node.x, top, node.width, band, dark if is_result else light, "none")
        self._box(node.x, top, node.width, node.height, "none", dark, 2 if is_result else 1)
        self._text(x, top + 10, head, "white" if is_result else dark, weight="bold")
        if role:
            self._text(x, top + 21.5, role, "white" if is_result else dark, size=0.8 * _FONT)
        rows = [("value", value, _INK), (self.report.derivative, tangent, _TANGENT)]
        for i, (label, text, colour) in enumerate(rows):
            is_finite = not ("nan" in text or "inf" in text)
            colour, weight = (colour, "normal") if is_finite else (_ALARM, "bold")
            y = top + band + 3 + (i + 0.5) * _LINE
            self._text(x, y, label, _FAINT, size=0.8 * _FONT)
            self._text(x + 7 * _LETTER, y, text, colour, weight=weight)

    def _tag(self, node: Card, step: ListedStep) -> None:
        dark, light = COLOURS[self.report.kind(step)]
        self._box(node.x, node.y - node.height / 2, node.width, node.height, light, dark, 0.6)
        self._text(node.x + _PAD, node.y, shortened(node.name, 20), dark)

    def _edges_to(self, node: Card) -> None:
        is_wire, spacing = node.kind == "wire", min(12, node.height / (len(node.before) + 1))
        for i, start in enumerate(sorted(node.before, key=lambda start: start.y)):
            x0, y0 = start.x + start.width, start.y
            x1, y1 = (
                node.x - (0 if is_wire else 6),
                node.y + (i - (len(node.before) - 1) / 2) * spacing,
            )
            middle, end = (x0 + x1) / 2, x1 + node.width * is_wire
            points = [(x0, y0), (middle, y0), (middle, y1), (x1, y1), (end, y1)]
            path = Path(points, [Path.MOVETO, *[Path.CURVE4] * 3, Path.LINETO])
            self._add(PathPatch(path, fill=False, edgecolor=_EDGE, linewidth=1.1))
            if self.report.is_reverse and start.kind != "wire":  # the adjoint goes the other way
                tip = [(x0 + 7, y0 - 3.2), (x0 + 1, y0), (x0 + 7, y0 + 3.2)]
                self._add(Polygon(tip, facecolor=_TANGENT, edgecolor="none", zorder=2))
            if not is_wire:
                tip = [(x1, y1 - 2.8), (x1 + 6, y1), (x1, y1 + 2.8)]
                self._add(Polygon(tip, facecolor=_EDGE, edgecolor="none"))

    def _legend(self, kinds: list[str], x: float, y: float) -> None:
        entries = {kind: COLOURS[kind] for kind in kinds}
        if results := [step for step in self.report.steps if step.name in self.report.results]:
            entries["result"] = (COLOURS[self.report.kind(results[-1])][0],) * 2
        for kind, (dark, light) in entries.items():
            self._box(x, y - 5.5, 11, 11, light, dark)
            self._text(x + 15, y, kind, _FAINT)
            x += len(kind) * _LETTER + 28

    def _box(
        self, x: float, y: float, width: float, height: float, fill: str, edge: str, line: float = 1
    ) -> None:
        shape = "round,pad=0,rounding_size=3"
        self._add(FancyBboxPatch((x, y), width, height, shape, fc=fill, ec=edge, linewidth=line))

    def _add(self, patch: Any) -> None:
        patch.set_clip_on(False)
        self.axes.add_artist(patch)

    def _text(
        self,
        x: float,
        y: float,
        text: str,
        colour: str,
        size: float = _FONT,
        weight: str = "normal",
    ) -> None:
        self.axes.text(x, y + 0.35 * size, text, color=colour, size=size, weight=weight)


def _phase(step: ListedStep) -> int:
    """The backward pass is drawn after the forward one, and steps beyond the cut come last."""
    return step.number if step.number >= STEP_LIMIT else int("backward pass" in step.role)


def _tag_size(name: str) -> Size:
    return len(shortened(name, 20)) * _LETTER + 2 * _PAD, _LINE + 3
