"""The manual's support table is current, and leaves no dispatching NumPy function out."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy_survey
import support_table
from scipy_samples import Call
from support_table import MISSING, SURVEY, entries, versions

from fwdgrad import stop_gradient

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


def test_the_saved_survey_found_nothing_wrong():
    assert not {scipy_survey.WRONG, scipy_survey.CRASHED} & set(SURVEY["verdicts"].values())


def test_a_sample_of_the_survey_is_current():
    sample = ["fft.dct", "linalg.polar", "linalg.schur", "signal.butter", "sparse.linalg.spilu"]
    for name, verdict, reason in scipy_survey.survey(sample):
        assert verdict == SURVEY["verdicts"][name], f"Run: python tools/scipy_survey.py. {reason}"


@pytest.mark.parametrize(
    ("func", "verdict"),
    [
        (lambda x: x * stop_gradient(x), scipy_survey.WRONG),
        (lambda x: 1 / 0 if repr(x).startswith("traced") else x, scipy_survey.CRASHED),
        (lambda x: x * np.random.default_rng().random(), scipy_survey.NOT_TRIED),
    ],
)
def test_the_survey_notices_faults(func, verdict):
    assert scipy_survey.verdict_in(func, Call(np.arange(1.0, 3.0)), [0])[0] == verdict
