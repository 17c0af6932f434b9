"""The manual's support table is current, and leaves no dispatching NumPy function out."""

import subprocess
import sys
from pathlib import Path

import pytest
import support_table
from support_table import MISSING, entries, versions

PUBLISHED = (Path(__file__).parents[2] / "docs" / "support.md").read_text()


@pytest.fixture(scope="module")
def generated():
    # In a process of its own, where no test has registered a rule.
    return subprocess.check_output([sys.executable, support_table.__file__], text=True)


def test_every_dispatching_function_is_handled(generated):
    found = entries(generated)
    assert len(found) > 351
    assert [name for name, kind in found.items() if kind == MISSING] == []


def test_the_table_is_current(generated):
    advice = "Run: python tools/support_table.py > docs/support.md"
    if versions() in PUBLISHED:
        assert generated == PUBLISHED, advice
    found, published = entries(generated), entries(PUBLISHED)  # other versions have other names
    changed = {name for name in found.keys() & published.keys() if found[name] != published[name]}
    assert {name for name in changed if name[0] in support_table.DISPATCHING} == set(), advice
