"""Finds the rule cases, in whichever folder their test module is."""

import re
import runpy
from pathlib import Path

TESTS = Path(__file__).parents[1]
CASE_MODULES = [
    path
    for path in sorted(TESTS.rglob("test_*.py"))
    if path.parent.name != "gpu"  # those are the same cases again
    and re.search(r"^CASES\b", path.read_text(), re.MULTILINE)
]


def cases_in(path):
    return runpy.run_path(str(path))["CASES"]
