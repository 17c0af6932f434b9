"""What `explain` returns."""

from __future__ import annotations

import importlib.util
import os
from pathlib import Path

from . import texts
from .steps import Report


class Explanation:
    """The steps of a JVP or a VJP. It prints as a table."""

    def __init__(self, report: Report) -> None:
        self._report = report

    def __repr__(self) -> str:
        return texts.table(self._report)

    def _repr_html_(self) -> str:
        svg = self._picture("svg").decode() if _can_draw() else ""
        return texts.html(self._report, svg[svg.find("<svg") :])  # without the XML prologue

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the graph (.svg, .png, .pdf, .dot), the table (.txt) or both (.html)."""
        path = Path(path)
        match kind := path.suffix.lower().removeprefix("."):
            case "svg" | "png" | "pdf":
                content = self._picture(kind)
            case "dot":
                content = texts.dot(self._report).encode()
            case "html":
                content = (
                    f'<!DOCTYPE html>\n<meta charset="utf-8">\n{self._repr_html_()}\n'.encode()
                )
            case "txt":
                content = f"{self}\n".encode()
            case _:
                raise ValueError(
                    f"Cannot tell a format from the name {path.name!r}. End it in .svg, .png, .pdf, "
                    ".dot, .html or .txt."
                )
        path.write_bytes(content)

    def _picture(self, kind: str) -> bytes:
        if not _can_draw():
            raise ImportError(
                "Pictures need matplotlib: pip install 'fwdgrad[plot]'. Without it, save as .dot, "
                ".html or .txt."
            )
        from .picture import draw

        return draw(self._report, kind)


def _can_draw() -> bool:
    return importlib.util.find_spec("matplotlib") is not None
