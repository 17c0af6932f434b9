"""Prints the tutorial as a notebook: python tools/tutorial_notebook.py > docs/tutorial/tutorial.ipynb

The notebook lies beside the chapters, so their relative links to other pages and to images still hold.
"""

import re
from collections.abc import Iterator
from pathlib import Path

import nbformat
from nbformat import NotebookNode
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output

INDEX = Path(__file__).parents[1] / "docs" / "tutorial" / "index.md"
NOTEBOOK = INDEX.with_name("tutorial.ipynb")

CHAPTER_LINK = re.compile(r"(?<=\]\()[\w-]+\.md(?=\))")
CODE_AND_OUTPUT = re.compile(r"^```python\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.S | re.M)
METADATA = {
    "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
    "language_info": {"name": "python"},
}


def pages() -> list[Path]:
    return [INDEX, *map(INDEX.with_name, CHAPTER_LINK.findall(INDEX.read_text("utf-8")))]


def anchor(link: re.Match[str]) -> str:
    """Jupyter names a heading by its text, with hyphens for the spaces."""
    title = INDEX.with_name(link[0]).read_text("utf-8").splitlines()[0]
    return "#" + title.removeprefix("# ").replace(" ", "-")


def prose_cell(text: str) -> NotebookNode:
    return new_markdown_cell(CHAPTER_LINK.sub(anchor, text.strip()))


def cells_of(page: Path) -> Iterator[NotebookNode]:
    """A cell of code gets the output that the page shows, so the notebook can be read unrun."""
    text, position = page.read_text("utf-8"), 0
    for block in CODE_AND_OUTPUT.finditer(text):
        code, shown = block.groups()
        outputs = [new_output("stream", name="stdout", text=shown)] if shown else []
        yield prose_cell(text[position : block.start()])
        yield new_code_cell(code.rstrip(), outputs=outputs)
        position = block.end()
    yield prose_cell(text[position:])


def notebook() -> NotebookNode:
    cells = []
    for page in pages():
        for number, cell in enumerate(cell for cell in cells_of(page) if cell.source):
            cell.id = f"{page.stem}-{number}"  # the default is random
            cells.append(cell)
    return new_notebook(cells=cells, metadata=METADATA)


if __name__ == "__main__":
    print(nbformat.writes(notebook(), ensure_ascii=True))
