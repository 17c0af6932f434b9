"""Every example runs: those in docstrings, in the README and the manual, and in examples/."""

import doctest
import importlib
import os
import pkgutil
import re
import subprocess
import sys
from pathlib import Path

import api_reference
import numpy as np
import pytest

import fwdgrad

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted([*ROOT.glob("docs/*.md"), *ROOT.glob("docs/recipes/*.md")])]


def python_blocks(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def run(script, folder, **variables):
    environment = os.environ | {"MPLBACKEND": "agg"} | variables
    done = subprocess.run(
        [sys.executable, script], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def words(output):
    """Without the line numbers, which move with every edit, and so without the alignment."""
    return " ".join(re.sub(r"(?<=\.py):\d+", "", output).split())


@pytest.mark.filterwarnings("ignore:fwdgrad.jit replays")
def test_docstrings():
    names = [module.name for module in pkgutil.walk_packages(fwdgrad.__path__, "fwdgrad.")]
    results = [doctest.testmod(importlib.import_module(name)) for name in names]
    assert sum(result.attempted for result in results) > 0
    assert sum(result.failed for result in results) == 0


@pytest.mark.parametrize(
    "page", [page for page in PAGES if python_blocks(page)], ids=lambda page: page.name
)
def test_page(page, tmp_path):
    (tmp_path / "page.py").write_text("\n".join(python_blocks(page)))
    path = [str(ROOT / "tests" / "gpu" / "stand_in"), *filter(None, [os.getenv("PYTHONPATH")])]
    variables = {"PYTHONPATH": os.pathsep.join(path)} if page.name == "gpu.md" else {}
    printed = words(run("page.py", tmp_path, **variables))
    for shown in re.findall(r"^```\n\n```text\n(.*?)^```", page.read_text(), re.S | re.M):
        assert words(shown) in printed


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_example(script, tmp_path):
    run(script, tmp_path)


def test_the_api_reference_is_current():
    advice = "Run: python tools/api_reference.py > docs/api.md"
    assert (ROOT / "docs" / "api.md").read_text() == api_reference.page() + "\n", advice


@pytest.mark.filterwarnings("ignore:fwdgrad.jit replays")
@pytest.mark.parametrize("module", api_reference.MODULES, ids=lambda module: module.__name__)
def test_every_public_name_has_an_example_that_runs_as_the_reference_shows_it(module):
    public = api_reference.public(module)
    for name in public:
        text, names = api_reference.documentation(module, name), public | {"np": np}
        test = doctest.DocTestParser().get_doctest(text, names, name, None, 0)
        assert any(name in example.source for example in test.examples), f"{name} has no example"
        assert doctest.DocTestRunner().run(test).failed == 0


def test_every_page_is_in_the_readme_and_the_navigation():
    pages = {page.relative_to(ROOT / "docs").as_posix() for page in ROOT.glob("docs/**/*.md")}
    assert set(re.findall(r"\S+\.md", (ROOT / "mkdocs.yml").read_text())) == pages
    table = re.findall(r"^\| \[.+?\]\(docs/(.+?)\)", PAGES[0].read_text(), re.MULTILINE)
    assert set(table) == {page for page in pages if "/" not in page or page.endswith("/index.md")}
