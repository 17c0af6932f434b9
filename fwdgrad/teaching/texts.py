"""The steps as an aligned table, as HTML and as Graphviz text."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from html import escape
from typing import NamedTuple

from .notation import shortened
from .steps import COLOURS, ListedStep, Report, equation

_CELL = "text-align:left;padding:2px 10px;white-space:nowrap"


class _Sweep(NamedTuple):
    """One table. A row without a step is one line of source, above its steps."""

    title: str
    header: list[str]
    rows: list[tuple[ListedStep | None, list[str]]]


def _sweeps(report: Report) -> list[_Sweep]:
    if not report.is_reverse:
        columns = {
            "value": "value",
            "tangent": "tangent",
            "rule": "rule",
            "rule is at": "rule_location",
        }
        return [_sweep(report, "", report.steps, columns)]
    columns = {"adjoint": "tangent", "passes back": "rule", "rule is at": "rule_location"}
    return [
        _sweep(report, "Forward sweep", report.steps, {"value": "value"}),
        _sweep(report, "Backward sweep", report.steps[::-1], columns),
    ]


def _sweep(
    report: Report, title: str, steps: Sequence[ListedStep], columns: dict[str, str]
) -> _Sweep:
    """``columns`` has the field of a step that goes under each heading."""
    columns = ({"level": "level", "role": "role"} if report.is_nested else {}) | columns
    rows: list[tuple[ListedStep | None, list[str]]] = []
    line = "", ""
    for before, step in zip([*steps[:1], *steps], steps):
        if (skipped := abs(step.number - before.number) - 1) > 0:
            rows.append((None, [f"... {skipped} steps ..."]))
        if line != (step.source_location, step.source):
            line = step.source_location, step.source
            otherwise = "(the inputs)" if step.role == "input" else "(no line of yours)"
            rows.append((None, [shortened("  ".join(line).strip() or otherwise, 120)]))
        cells = [str(getattr(step, name)).removeprefix("fwdgrad/") for name in columns.values()]
        cells = [equation(step), *cells, _mark(report, step)]
        rows.append((step, [shortened(cell, 80) for cell in cells]))
    return _Sweep(title, ["step", *columns, ""], rows)


def _mark(report: Report, step: ListedStep) -> str:
    marks = {"not finite": report.faults, "singular": report.in_doubt, "result": report.results}
    return " ".join(f"<- {mark}" for mark, names in marks.items() if step.name in names)


def table(report: Report) -> str:
    notes = "\n".join(shortened(note, 400) for note in report.notes)
    return "\n\n".join(filter(None, [*map(_aligned, _sweeps(report)), notes]))


def _aligned(sweep: _Sweep) -> str:
    columns = zip(sweep.header, *[cells for step, cells in sweep.rows if step])
    widths = [max(map(len, column)) for column in columns]

    def padded(cells: list[str]) -> str:
        return ("  " + "  ".join(map(str.ljust, cells, widths))).rstrip()

    lines = [padded(cells) if step else cells[0] for step, cells in sweep.rows]
    return "\n".join(filter(None, [sweep.title, padded(sweep.header), *lines]))


def html(report: Report, svg: str) -> str:
    parts = [
        '<div class="tex2jax_ignore mathjax_ignore" style="overflow-x:auto">',  # $ is no formula
        *[line for sweep in _sweeps(report) for line in _html_table(report, sweep)],
        *[f"<p>{escape(shortened(note, 400))}</p>" for note in report.notes],
        svg.replace("<svg ", '<svg style="max-width:100%;height:auto" ', 1),
        "</div>",
    ]
    return "\n".join(parts)


def _html_table(report: Report, sweep: _Sweep) -> Iterator[str]:
    yield '<table style="font-family:monospace;border-collapse:collapse">'
    if sweep.title:
        yield f"<caption>{sweep.title}</caption>"
    yield "<tr>" + "".join(f'<th style="{_CELL}">{name}</th>' for name in sweep.header) + "</tr>"
    for step, cells in sweep.rows:
        if step is None:
            look, span = "font-weight:bold", f' colspan="{len(sweep.header)}"'
        else:
            look, span = f"color:#1f2933;background:{COLOURS[report.kind(step)][1]}", ""
        row = "".join(f'<td{span} style="{_CELL}">{escape(cell)}</td>' for cell in cells)
        yield f'<tr style="{look}">{row}</tr>'
    yield "</table>"


def dot(report: Report) -> str:
    numbers = {step.name: step.number for step in report.steps}
    lines = [
        f"label={_label([report.title, *report.notes])}; rankdir=LR;",
        'node [shape=box, style="rounded,filled", fontname="monospace"];',
    ]
    for step in report.steps:
        label = [equation(step), f"value   {step.value}", f"{report.derivative} {step.tangent}"]
        label += [f"level {step.level}: {step.role}"] if report.is_nested else []
        dark, light = COLOURS[report.kind(step)]
        look = f'color="{dark}", fillcolor="{light}", penwidth={1 + (step.name in report.results)}'
        lines.append(f"n{step.number} [label={_label(label)}, {look}];")
        lines += [f"n{numbers[x]} -> n{step.number};" for x in step.operands if x in numbers]
    return "digraph {\n" + "".join(f"  {line}\n" for line in lines) + "}\n"


def _label(lines: list[str]) -> str:
    special = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
    return '"' + "".join(shortened(line, 300).translate(special) + "\\l" for line in lines) + '"'
