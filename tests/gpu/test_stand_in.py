"""The stand-in is as strict and as awkward as the tests that rely on it assume."""

import numpy as np
import pytest
import scipy.special
from device import counting, cp, cupyx, no_syncs, stand_in_only

from fwdgrad.user_code import is_users

HOST = np.array([[2.0, 1.0], [1.0, 3.0]])

SUM = """
typedef double real;
extern "C" __global__ void total(const real* __restrict__ x, real* sums, long long n) {
  __shared__ real part[64];
  real sum = 0;
  for (long long i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)
    sum += x[i];
  part[threadIdx.x] = sum;
  for (int half = 32; half; half /= 2) {
    __syncthreads();
    if (threadIdx.x < half) part[threadIdx.x] += part[threadIdx.x + half];
  }
  if (!threadIdx.x) sums[blockIdx.x] = part[0];
}
"""


def total(source=SUM, block=64, n=1000, dtype=float):
    sums = cp.empty(3)
    cp.RawKernel(source, "total")((3,), (block,), (cp.arange(1000, dtype=dtype), sums, n))
    return float(sums.sum())


@pytest.mark.parametrize(
    "f",
    [
        lambda a: np.sum(np.sin(a) @ a.T - 1, axis=0),
        lambda a: np.where(a > 1, a, 0.5)[[1, 0], 1],
        lambda a: np.linalg.solve(a, np.concatenate([a, a], axis=1)),
        lambda a: np.fft.rfft(a.astype(np.float32) * 2).real,
        lambda a: np.argmax(a, axis=1, keepdims=True),
        lambda a: scipy.special.erf(a[0, 0]),
    ],
)
def test_results_are_numpys_but_stay_on_the_device(f):
    a = cp.asarray(HOST)
    with no_syncs():
        result = f(a)
    assert type(result) is cp.ndarray
    assert result.dtype == f(HOST).dtype
    np.testing.assert_allclose(result.get(), f(HOST), rtol=1e-6)


def test_writes_go_through_views():
    a = cp.zeros((2, 2))
    element = a[1, 0]
    element += 1
    a.diagonal()[...] = 2
    assert a.tolist() == [[2, 0], [1, 2]]


@pytest.mark.parametrize(
    "f",
    [
        lambda a: a + HOST,
        lambda a: a * np.array(2.0),
        lambda a: a + [1.0, 2.0],  # noqa: RUF005
        lambda a: np.concatenate([a, HOST]),
        lambda a: np.where(a > 0, a, HOST),
        lambda a: a.astype(object),
        lambda a: cp.zeros(2, "U1"),
        lambda a: cp.floor(a + 1j),
        lambda a: np.add.at(a + 1j, cp.arange(2), 1.0),
    ],
)
def test_host_operands_and_missing_dtypes_are_refused(f):
    with pytest.raises((TypeError, ValueError)):
        f(cp.asarray(HOST))


@stand_in_only
def test_nothing_holds_that_cupy_does_not_promise():
    a, repeated = cp.arange(6.0)[::-1], cp.zeros(2, int)
    assert np.isnan(cp.empty(2).get()).all()
    assert np.isnan(np.linalg.cholesky(-cp.eye(2)).get()).all()
    assert np.log(-a[0]).shape == ()  # and gives no warning
    assert np.partition(a, 2).tolist() == [0, 1, 2, 3, 4, 5]
    assert a[np.argpartition(a, 2)].tolist() == [1, 0, 2, 5, 4, 3]
    with pytest.raises(IndexError):
        a[repeated + 6]
    winners = set()
    for _ in range(2):
        a[repeated] = cp.arange(2.0)
        winners.add(float(a[0]))
    assert winners == {0, 1}


def test_syncs_and_transfers_are_counted():
    with counting() as counted:
        a = cp.asarray(HOST)
        a[[1, 0]], a[a > 1], np.nonzero(a), float(a[0, 0]), a + cp.asarray(1.0)
    assert vars(counted) == {"syncs": 3, "downloads": 1, "uploads": 2, "launches": 5}
    with pytest.raises(cupyx.DeviceSynchronized), no_syncs():
        bool(a[0, 0])


def test_cupy_does_not_count_as_the_users_code():
    assert not any(
        is_users(vars(module)) for module in (cp, cp.cuda, cp.linalg, cupyx.scipy.special)
    )


def test_a_kernel_runs():
    assert total() == 999 * 1000 / 2


@stand_in_only
def test_faults_in_a_kernel_or_its_launch_show():
    assert total(SUM.replace("__syncthreads();", "")) != 999 * 1000 / 2
    with pytest.raises(RuntimeError, match="only some threads"):
        total(SUM.replace("real sum = 0;", "real sum = 0; if (threadIdx.x > 9) return;"))
    with pytest.raises(RuntimeError, match="INVALID_VALUE"):
        total(block=1025)
    for wrong in {"n": np.int32(1000)}, {"n": 1000.0}, {"dtype": np.float32}:
        with pytest.raises(TypeError, match="was passed for"):
            total(**wrong)
