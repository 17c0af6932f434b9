"""Columns of a Jacobian on threads, on processes and on a Dask cluster, and the progress bar."""

import io
import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
from distributed import Client
from numpy.testing import assert_allclose

from fwdgrad import DifferentiationError, deriv, jacfwd
from fwdgrad.operators import progress

X = np.linspace(0.0, 1.0, 40)
EXPECTED = [np.cos(X), 2 * X, np.eye(40)[0]]


def make_f():
    """A local function, which Dask sends by value, since its workers cannot import this module."""

    def f(x, before=None):
        if before:
            before()
        out = np.zeros(3)
        out[:] = np.sum(np.sin(x)), x @ x, x[0]
        return out

    return f


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    with Client(n_workers=2, threads_per_worker=1, silence_logs=50, **options) as client:
        yield client


@pytest.fixture(scope="module")
def cluster(client):
    return client.get_executor()


@pytest.mark.parametrize("chunk", [None, 7, 100])
def test_threads(chunk):
    with ThreadPoolExecutor(3) as pool:
        assert_allclose(jacfwd(make_f(), chunk=chunk, executor=pool)(X), EXPECTED)


def test_processes():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert_allclose(jacfwd(np.cumsum, chunk=9, executor=pool)(X), np.tri(40))


@pytest.mark.filterwarnings("ignore")  # Dask's own
class TestCluster:
    def test_containers(self, cluster):
        f = make_f()
        found = jacfwd(lambda p: {"y": p["a"] * f(p["x"])}, executor=cluster)({"a": 2.0, "x": X})
        assert_allclose(found["y"]["x"], 2 * np.array(EXPECTED))
        assert_allclose(found["y"]["a"], f(X))

    def test_each_jacobian_is_computed_afresh(self, client, tmp_path):
        path = tmp_path / "gain"
        jacobian = jacfwd(lambda x: float(path.read_text()) * x, executor=client)
        for gain in range(1, 11):
            path.write_text(str(gain))
            assert_allclose(jacobian(np.ones(4)), gain * np.eye(4))

    def test_an_error_reaches_the_caller(self, cluster):
        with pytest.raises(ZeroDivisionError):
            jacfwd(make_f(), chunk=7, executor=cluster)(X, lambda: 1 / 0)
        with pytest.raises(DifferentiationError, match="tobytes"):
            jacfwd(lambda x: x.tobytes(), chunk=7, executor=cluster)(X)

    def test_a_worker_dies_mid_run(self, cluster, tmp_path):
        def die_once():
            try:
                (tmp_path / "died").touch(exist_ok=False)
            except FileExistsError:
                return
            os._exit(1)

        assert_allclose(jacfwd(make_f(), chunk=7, executor=cluster)(X, die_once), EXPECTED)
        assert (tmp_path / "died").exists()


def test_an_error_cancels_the_remaining_chunks():
    calls = []

    def fail(x):
        calls.append(sum(range(10**5)))
        raise KeyError

    with ThreadPoolExecutor(1) as pool, pytest.raises(KeyError):
        jacfwd(fail, chunk=1, executor=pool)(np.ones(2000))
    assert len(calls) < 2000


def test_chunks_of_a_random_function_do_not_belong_together():
    rng = np.random.default_rng(0)
    with (
        ThreadPoolExecutor(1) as pool,
        pytest.raises(DifferentiationError, match="different values"),
    ):
        jacfwd(lambda x: x + rng.random(), chunk=7, executor=pool)(X)


def test_inside_another_operator_the_chunks_run_in_place():
    with ThreadPoolExecutor(1) as pool:
        assert_allclose(deriv(jacfwd(np.sin, chunk=7, executor=pool))(X), np.diag(-np.sin(X)))


@pytest.mark.parametrize("options", [{"executor": 4}, {"progress": "yes"}])
def test_bad_options(options):
    with pytest.raises(TypeError, match=next(iter(options))):
        jacfwd(np.sin, **options)


@pytest.mark.parametrize(
    "wanted, on_terminal, patience, is_shown",
    [
        (True, False, 99, True),
        (False, True, -1, False),
        (None, True, -1, True),
        (None, True, 99, False),
        (None, False, -1, False),
    ],
)
def test_the_progress_bar(wanted, on_terminal, patience, is_shown, monkeypatch):
    class Screen(io.StringIO):
        def isatty(self):
            return on_terminal

    monkeypatch.setattr(sys, "stderr", screen := Screen())
    monkeypatch.setattr(progress, "_PATIENCE", patience)
    assert_allclose(jacfwd(make_f(), chunk=7, progress=wanted)(X), EXPECTED)
    assert "40/40" in screen.getvalue() if is_shown else not screen.getvalue()
