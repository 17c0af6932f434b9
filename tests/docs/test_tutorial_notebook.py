"""The tutorial's notebook is current, runs in a real kernel, and has links that lead somewhere."""

import re

import nbclient
import nbformat
import pytest
import tutorial_notebook
from tutorial_notebook import NOTEBOOK


@pytest.fixture
def notebook():
    return nbformat.read(NOTEBOOK, as_version=4)


def outputs(notebook):
    """All that each cell of code shows. A warning or a displayed value counts too."""
    return [
        [(output.get("name"), output.get("text")) for output in cell.outputs]
        for cell in notebook.cells
        if cell.cell_type == "code"
    ]


def test_is_current(notebook):
    nbformat.validate(notebook)
    advice = "Run: python tools/tutorial_notebook.py > docs/tutorial/tutorial.ipynb"
    assert notebook.cells == tutorial_notebook.notebook().cells, advice


def test_has_every_block_of_every_chapter(notebook):
    text = "".join(page.read_text("utf-8") for page in NOTEBOOK.parent.glob("*.md"))
    assert len(outputs(notebook)) == text.count("```python")
    assert sum(map(len, outputs(notebook))) == text.count("```text")


def test_a_kernel_prints_what_is_shown(notebook, tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))  # without the user's settings and history
    shown = outputs(notebook)
    client = nbclient.NotebookClient(notebook, timeout=300, coalesce_streams=True)
    assert outputs(client.execute(cwd=tmp_path)) == shown


def test_links_and_images_lead_somewhere(notebook):
    prose = "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "markdown")
    anchors = {"#" + title.replace(" ", "-") for title in re.findall(r"^#+ (.*)", prose, re.M)}
    links = re.findall(r"\]\((.*?)\)", prose)
    assert anchors.intersection(links)
    for link in set(links) - anchors:
        path = NOTEBOOK.parent / link.partition("#")[0]
        assert path.is_file(), link
        assert path not in tutorial_notebook.pages(), f"{link} leaves the notebook"
