"""DataArrays and Datasets in a model, against finite differences of plain xarray."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose

from fwdgrad import grad, jacfwd, jit, make_jvp

P = np.array([0.7, 1.3])
FIELD = xr.DataArray(
    [[0.2, 1.0], [0.5, np.nan], [0.9, 0.4], [0.1, 0.8]],
    coords={"time": pd.date_range("2020-01-30", periods=4), "lat": [10.0, 40.0]},
    name="rain",
)


def flux(p):
    return p[0] * np.exp(-FIELD * p[1])


def written(p):
    field = FIELD.copy()
    field.loc[{"lat": 40.0}] = p[0]
    field[0] *= p[1]
    return field


MODELS = {
    "reductions": lambda p: flux(p).mean("time") + flux(p).std("time") * np.sum(flux(p)),
    "alignment": lambda p: flux(p)[1:].T * flux(p).isel(time=[2, 1]) + xr.DataArray(p, dims="k"),
    "selection": lambda p: flux(p).sel(lat=35, method="nearest").where(FIELD[:, 0] > 0.3, p[0]),
    "shifts": lambda p: flux(p).shift(time=1) * flux(p).diff("time") + flux(p).cumsum("time"),
    "groups": lambda p: flux(p).groupby("time.month").mean(),
    "resample": lambda p: flux(p).resample(time="2D").sum(),
    "rolling": lambda p: flux(p).rolling(time=2, min_periods=1).mean(),
    "weighted": lambda p: flux(p).weighted(FIELD.lat * p[0] + 1).mean("lat"),
    "calculus": lambda p: flux(p).fillna(p[1]).integrate("lat") + flux(p).interp(lat=20.0),
    "dot": lambda p: xr.dot(flux(p).fillna(0), xr.DataArray(p, dims="lat")),
    "dataset": lambda p: (xr.Dataset({"a": flux(p), "b": FIELD}) * p[0]).max().to_dataarray(),
    "join": lambda p: xr.concat([flux(p), xr.apply_ufunc(np.sin, flux(p))], "run").to_series(),
    "written": written,
}


@pytest.mark.parametrize("name", MODELS)
def test_against_differences(name):
    def f(p):
        return np.nan_to_num(MODELS[name](p).values).ravel()

    expected = np.stack([(f(P + h) - f(P - h)) / 2e-6 for h in 1e-6 * np.eye(2)], -1)
    assert_allclose(jacfwd(f)(P), expected, rtol=1e-6, atol=1e-7)
    assert_allclose(grad(lambda p: f(p).sum())(P), expected.sum(0), rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("wrap", [lambda g: g, jit])
def test_a_gradient_keeps_its_labels(wrap):
    gradient = wrap(grad(lambda field: (field**2).sum()))
    for field in (FIELD.fillna(1), 2 * FIELD.fillna(1)):
        xr.testing.assert_identical(gradient(field), 2 * field)
    data = xr.Dataset({"a": FIELD.fillna(1), "k": 3.0})
    found = wrap(grad(lambda data: (data.a * data.k).sum()))(data)
    xr.testing.assert_allclose(found, data.assign(a=0 * data.a + 3, k=data.a.sum()))


def test_a_tangent_is_matched_by_its_dimensions():
    field = FIELD.fillna(1)
    _, slope = make_jvp(np.square)(field)(field.T)
    xr.testing.assert_allclose(slope, 2 * field**2)
    with pytest.raises(ValueError, match="coordinates"):
        make_jvp(np.square)(field)(field[::-1])
