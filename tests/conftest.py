import os

# Before NumPy is loaded: under pytest -n, the spinning threads of BLAS would fight for the cores.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, settings

from fwdgrad import speed_ups
from fwdgrad.mutable.scopes import open_scope

_shared = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
# Shrinking a program takes minutes, so only the long run does it.
settings.register_profile(
    "quick", max_examples=60, derandomize=True, phases=[Phase.explicit, Phase.generate], **_shared
)
settings.register_profile("long", max_examples=int(os.environ.get("EXAMPLES", 3000)), **_shared)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


def pytest_addoption(parser):
    parser.addoption("--speed-ups", default="on", choices=["on", "off", "forced"])


@pytest.fixture(scope="session", autouse=True)
def chosen_speed_ups(request):
    with speed_ups.switched(request.config.getoption("--speed-ups")):
        yield


def pytest_itemcollected(item):
    if item.path.is_relative_to(Path(__file__).parent / "gpu"):
        item.add_marker("cupy")


def pytest_terminal_summary(terminalreporter):
    reports = [*terminalreporter.getreports("passed"), *terminalreporter.getreports("failed")]
    if any(report.nodeid.startswith("tests/gpu/") for report in reports):
        from device import where_tests_ran

        terminalreporter.write_line(where_tests_ran())


@pytest.fixture(scope="session", autouse=True)
def private_build_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FWDGRAD_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def no_call_is_left_open():
    """Or a later test would fail in its place."""
    yield
    assert open_scope() is None


@pytest.fixture(params=["c", "numpy"])
def backend(request):
    """Runs a test with the C compiler, and again without one."""
    from backends import using

    with using(request.param):
        yield request.param
