"""The steps as an aligned table, as HTML and as Graphviz text."""

from __future__ import annotations

from collections.abc import Iterator
from html import escape

from .notation import shortened
from .steps import COLOURS, ListedStep, Report, equation

_CELL = "text-align:left;padding:2px 10px;white-space:nowrap"


def _header(report: Report) -> list[str]:
    nesting = ["level", "role"] if report.is_nested else []
    return ["step", *nesting, "value", "tangent", "rule", "rule is at", ""]


def _rows(report: Report) -> Iterator[tuple[ListedStep | None, list[str]]]:
    """The cells of each step. A row without a step is one line of source, above its steps."""
    line, number, is_nested = ("", ""), 0, report.is_nested
    for step in report.steps:
        if step.number > number:
            yield None, [f"... {step.number - number} steps ..."]
        if line != (step.source_location, step.source):
            line = step.source_location, step.source
            yield None, [shortened("  ".join(line).strip() or "(no line of yours)", 120)]
        number = step.number + 1
        nesting = [str(step.level), step.role] if is_nested else []
        cells = [equation(step), *nesting, step.value, step.tangent, step.rule]
        cells += [step.rule_location.removeprefix("fwdgrad/"), _mark(report, step)]
        yield step, [shortened(cell, 80) for cell in cells]


def _mark(report: Report, step: ListedStep) -> str:
    marks = {"not finite": report.faults, "result": report.results}
    return " ".join(f"<- {mark}" for mark, names in marks.items() if step.name in names)


def table(report: Report) -> str:
    header, rows = _header(report), list(_rows(report))
    columns = zip(header, *[cells for step, cells in rows if step])
    widths = [max(map(len, column)) for column in columns]

    def aligned(cells: list[str]) -> str:
        return ("  " + "  ".join(map(str.ljust, cells, widths))).rstrip()

    lines = [aligned(cells) if step else cells[0] for step, cells in rows]
    notes = [shortened(note, 300) for note in report.notes]
    return "\n".join([aligned(header), *lines, *([""] if notes else []), *notes])


def html(report: Report, svg: str) -> str:
    header = _header(report)
    rows = ["<tr>" + "".join(f'<th style="{_CELL}">{name}</th>' for name in header) + "</tr>"]
    for step, cells in _rows(report):
        if step is None:
            look, span = "font-weight:bold", f' colspan="{len(header)}"'
        else:
            look, span = f"color:#1f2933;background:{COLOURS[report.kind(step)][1]}", ""
        row = "".join(f'<td{span} style="{_CELL}">{escape(cell)}</td>' for cell in cells)
        rows.append(f'<tr style="{look}">{row}</tr>')
    parts = [
        '<div class="tex2jax_ignore mathjax_ignore" style="overflow-x:auto">',  # $ is no formula
        '<table style="font-family:monospace;border-collapse:collapse">',
        *rows,
        "</table>",
        *[f"<p>{escape(shortened(note, 300))}</p>" for note in report.notes],
        svg.replace("<svg ", '<svg style="max-width:100%;height:auto" ', 1),
        "</div>",
    ]
    return "\n".join(parts)


def dot(report: Report) -> str:
    numbers = {step.name: step.number for step in report.steps}
    lines = [
        f"label={_label([report.title, *report.notes])}; rankdir=LR;",
        'node [shape=box, style="rounded,filled", fontname="monospace"];',
    ]
    for step in report.steps:
        label = [equation(step), f"value   {step.value}", f"tangent {step.tangent}"]
        label += [f"level {step.level}: {step.role}"] if report.is_nested else []
        dark, light = COLOURS[report.kind(step)]
        look = f'color="{dark}", fillcolor="{light}", penwidth={1 + (step.name in report.results)}'
        lines.append(f"n{step.number} [label={_label(label)}, {look}];")
        lines += [f"n{numbers[x]} -> n{step.number};" for x in step.operands if x in numbers]
    return "digraph {\n" + "".join(f"  {line}\n" for line in lines) + "}\n"


def _label(lines: list[str]) -> str:
    special = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
    return '"' + "".join(shortened(line, 300).translate(special) + "\\l" for line in lines) + '"'
