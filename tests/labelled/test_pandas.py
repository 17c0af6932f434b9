"""Series and DataFrames in a model, against finite differences of plain pandas."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal, assert_series_equal

from fwdgrad import (
    DifferentiationError,
    flatten,
    grad,
    hessian,
    hessian_diagonal,
    jacfwd,
    jit,
    make_jvp,
    stop_gradient,
    value_and_grad,
)

P = np.array([0.7, 1.3])
DAYS = pd.date_range("2020-01-01", periods=7)
TABLE = pd.DataFrame(
    {
        "t": np.arange(7.0),
        "q": [1.0, 0.8, np.nan, 0.3, 0.4, 0.1, 0.6],
        "n": [3, 1, 4, 1, 5, 9, 2],
        "site": list("abababc"),
    },
    DAYS,
)


def curve(p):
    """It has a gap, and rises and falls."""
    return p[0] * np.sin(TABLE.t * p[1] + 1) + TABLE.q * p[1]


def fitted(p):
    return TABLE.assign(fit=curve(p), other=p[0] ** TABLE.t)


def written(p):
    table = TABLE.copy()
    table["k"], table["z"] = p[0], 0.0
    table.loc[DAYS[1], "q"] = p[1] ** 2
    table.loc[table.n > 3, "t"] *= p[0]
    table.iloc[0, 0] = table.at[DAYS[1], "q"]
    for day in DAYS[:3]:
        table.at[day, "z"] = p[0] * table.t[day]
    return table.drop(columns="site").sum(axis=1) + table.groupby("site").q.transform("mean")


def in_place(p):
    x = curve(p)
    before = x.copy()
    x *= p[0]
    x.iloc[0] = p[1]
    x[x < 0] = 2 * p[0]
    return x + before


def grown(p):
    x = pd.Series(dtype=float)
    x["a"], x["b"] = p[0], p[0] * p[1]
    return x


MODELS = {
    "reflected": lambda p: 1 / (p[0] + TABLE.t) ** p[1] - TABLE.n / p[0],
    "array and column": lambda p: (p[0] * np.arange(7) - TABLE.q) * np.cos(p[1] * TABLE.t.values),
    "frame": lambda p: (p * TABLE[["t", "q"]] - p[0]).mean() + (TABLE[["t", "n"]] @ p).sum(),
    "alignment": lambda p: curve(p).iloc[::-2] * curve(p).iloc[1:],
    "fill value": lambda p: curve(p).iloc[:4].add(curve(p).iloc[3:], fill_value=p[0]),
    "ufuncs": lambda p: np.maximum(curve(p), p[0]) + np.hypot(p[1], TABLE.t) + abs(-curve(p)),
    "reductions": lambda p: [
        getattr(curve(p), name)() for name in "sum mean std var min max prod median sem".split()
    ],
    "NumPy's reductions": lambda p: [
        np.sum(curve(p)),
        np.mean(curve(p)),
        np.std(curve(p)),
        np.max(curve(p)),
    ],
    "of a frame": lambda p: fitted(p).std(numeric_only=True) + fitted(p).max(numeric_only=True),
    "quantile": lambda p: [curve(p).quantile(0.3), curve(p).describe()["75%"]],
    "correlation": lambda p: fitted(p)[["fit", "other", "t"]].corr() + curve(p).cov(TABLE.t),
    "covariance": lambda p: fitted(p)[["fit", "other"]].cov() * curve(p).corr(TABLE.t),
    "selection": lambda p: fitted(p).query("site == 'a'").loc[lambda x: x.fit > 0, ["fit", "t"]],
    "by value": lambda p: [
        curve(p)[curve(p).idxmax()],
        curve(p).sort_values().iloc[1],
        *curve(p).nlargest(2),
    ],
    "gaps": lambda p: (
        curve(p).fillna(p[0]) + curve(p).ffill() * curve(p).bfill() + curve(p).interpolate()
    ),
    "dropping": lambda p: fitted(p).dropna().fit + curve(p).dropna(),
    "where": lambda p: (
        curve(p).where(curve(p) > 0, p[1])
        + curve(p).clip(-0.1, p[0])
        + TABLE.q.mask(TABLE.n > 3, p[0])
    ),
    "shifts": lambda p: (
        curve(p).shift(2, fill_value=p[0]) * curve(p).diff()
        + curve(p).pct_change(-1, fill_method=None)
    ),
    "shifts of a frame": lambda p: (
        fitted(p)[["fit", "other"]].diff(-2) + fitted(p)[["fit", "other"]].shift()
    ),
    "running": lambda p: curve(p).cumsum() + curve(p).cumprod() + curve(p).cummax(),
    "groups": lambda p: (
        fitted(p).groupby("site")[["fit", "other"]].agg(["sum", "mean", "std", "var", "sem"])
    ),
    "picks in groups": lambda p: (
        curve(p).groupby(TABLE.site).agg(["min", "max", "first", "last", "median", "prod"])
    ),
    "along groups": lambda p: sum(
        getattr(curve(p).groupby(TABLE.site), name)()
        for name in "cumsum cumprod cummax shift diff".split()
    ),
    "callbacks of groups": lambda p: (
        fitted(p).groupby("site").fit.apply(lambda x: (x**2).sum() * p[0])
        + TABLE.groupby("site").t.agg(lambda x: np.exp(p[1] * x).mean())
    ),
    "resample": lambda p: curve(p).resample("3D").mean() + curve(p).resample("3D").sum(),
    "upsample": lambda p: curve(p).resample("12h").interpolate() + curve(p).resample("12h").ffill(),
    "rolling": lambda p: (
        curve(p).rolling(3, min_periods=2).agg(["sum", "mean", "std", "min", "max", "median"])
    ),
    "rolling by time": lambda p: (
        fitted(p)[["fit", "other"]].rolling("2D").mean()
        + fitted(p)[["fit", "other"]].expanding().sum()
    ),
    "rolling callback": lambda p: (
        TABLE.q.rolling(2).apply(lambda x: x @ p, raw=True)
        + curve(p).rolling(2).apply(lambda x: x.prod())
    ),
    "ewm": lambda p: (
        curve(p).ewm(span=3).mean()
        + curve(p).ewm(alpha=0.3, adjust=False).mean()
        + curve(p).ewm(com=2).sum()
    ),
    "ewm in its rate": lambda p: (
        TABLE.q.ewm(alpha=p[0], ignore_na=True).mean()
        + curve(p).ewm(halflife=p[1], adjust=False).mean()
    ),
    "from numbers": lambda p: (
        pd.Series([p[0], 2, p[1] ** 2]) * pd.Series({0: p[1], 1: p[0], 2: None})
    ),
    "from records": lambda p: pd.DataFrame(
        [{"a": p[0] * k, "b": "x", "c": p[1]} for k in range(3)]
    )[["a", "c"]],
    "from rows": lambda p: (
        pd.DataFrame([p * k for k in range(3)])
        + pd.DataFrame([(p[1], k) for k in range(3)])
        + pd.DataFrame({0: [p[0]] * 3, 1: p[1]})
    ),
    "callbacks": lambda p: (
        TABLE.t.apply(lambda t: t ** p[0] if t else 0)
        + curve(p).map(np.exp)
        + fitted(p).apply(lambda row: row.fit * row.n, axis=1)
    ),
    "lookup": lambda p: TABLE.site.map({"a": p[0], "b": p[1] ** 2}),
    "rows": lambda p: (
        [row.other * row["t"] for _, row in fitted(p).iterrows()]
        + [row.other for row in fitted(p).itertuples()]
    ),
    "joins": lambda p: (
        pd.concat([fitted(p), fitted(2 * p)])
        .merge(pd.DataFrame({"site": ["a", "b"], "w": p}), how="left")
        .eval("fit * w")
    ),
    "reshaping": lambda p: (
        fitted(p).pivot_table("fit", "n", "site").stack()
        + fitted(p).set_index(["n", "site"], append=True).other.unstack().sum().sum()
    ),
    "transposed": lambda p: (
        fitted(p)[["fit", "n"]].T.sum() + fitted(p).melt("site", ["other"]).value.sum()
    ),
    "written": written,
    "grown": grown,
    "nullable": lambda p: (TABLE.q.convert_dtypes() * p[0]).fillna(p[1]),
    "in place": in_place,
}


def as_numbers(name):
    return lambda p: np.nan_to_num(np.ravel(np.asarray(MODELS[name](p), float)))


def differences(f):
    return np.stack([(f(P + h) - f(P - h)) / 2e-6 for h in 1e-6 * np.eye(2)], -1)


@pytest.mark.parametrize("name", MODELS)
def test_against_differences(name):
    f = as_numbers(name)

    def loss(p):
        return np.sum(np.sin(f(p)))

    value, gradient = value_and_grad(loss)(P)
    expected = differences(f)
    assert_allclose([value, *gradient], [loss(P), *np.cos(f(P)) @ expected], rtol=1e-6, atol=1e-6)
    assert_allclose(jacfwd(f)(P), expected, rtol=1e-6, atol=1e-7)
    if name in ("correlation", "groups", "rolling", "ewm in its rate", "written"):
        assert_allclose(hessian(loss)(P), differences(grad(loss)), rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize(
    "name", ["frame", "reductions", "gaps", "groups", "rolling", "ewm", "written"]
)
def test_compiled(name):
    f = as_numbers(name)
    compiled = jit(jacfwd(f))
    compiled(1.001 * P)
    assert_allclose(compiled(P), differences(f), rtol=1e-6, atol=1e-7)


def test_a_loop_over_a_column_is_staged():
    def source_for(days):
        data = pd.DataFrame({"rain": np.linspace(0, 1, days), "flow": 0.5})
        data.loc[3, "flow"] = np.nan

        def loss(p):
            store, flows = 0.0, np.zeros(days)
            for day, rain in enumerate(data.rain):
                flows[day] = store = p[0] * store + p[1] * rain
            return ((pd.Series(flows) - data.flow).dropna() ** 2).mean()

        compiled = jit(grad(loss))
        compiled(1.01 * P)
        assert_allclose(compiled(P), differences(loss), rtol=1e-6)
        return compiled.source(P)

    assert len(source_for(400)) < 1.1 * len(source_for(200))


NAMED = pd.Series(P, ["top", "half"], name="rates")


@pytest.mark.parametrize("wrap", [lambda g: g, jit])
def test_a_gradient_keeps_its_labels(wrap):
    gradient = wrap(grad(lambda p: p["top"] ** 2 * p.half))
    for p in (NAMED, 2 * NAMED, NAMED[::-1]):
        expected = pd.Series({"top": 2 * p.top * p.half, "half": p.top**2}, name="rates")
        assert_series_equal(gradient(p), expected[p.index])
    found = wrap(grad(lambda table: (table.t * table.q)[table.site == "a"].sum()))(TABLE)
    is_counted = (TABLE.site == "a") & TABLE.q.notna()
    expected = TABLE.assign(t=TABLE.q.where(is_counted, 0), q=TABLE.t.where(is_counted, 0), n=0.0)
    assert_frame_equal(found, expected)


def test_a_tangent_keeps_its_labels_and_is_aligned():
    value, slope = make_jvp(lambda p: fitted(p.to_numpy()))(NAMED)(pd.Series({"half": 0, "top": 1}))
    assert_frame_equal(value, fitted(P))
    assert_series_equal(slope.other, TABLE.t * P[0] ** (TABLE.t - 1), check_names=False)
    assert slope.site.equals(TABLE.site) and not slope.n.any()
    with pytest.raises(ValueError, match="labels"):
        make_jvp(np.sum)(NAMED)(pd.Series({"top": 1.0, "other": 0.0}))


def test_nullable_columns_vary_too():
    table = pd.DataFrame({"a": [1.5, None], "n": [2, 3]}).convert_dtypes()
    assert_frame_equal(make_jvp(lambda k: table * k)(2.0)(1.0)[1], table.astype("Float64"))
    expected = pd.DataFrame({"a": [6, None], "n": [2.25, 0]}, dtype="Float64")
    assert_frame_equal(grad(lambda x: (x.a**2 * x.n).sum())(table), expected)
    assert_series_equal(grad(lambda x: (x**2).sum())(table.a), 2 * table.a)


@pytest.mark.parametrize("x", [NAMED, NAMED.to_frame()])
def test_attrs_stay(x):
    compiled = jit(grad(lambda x: x.attrs["gain"] * x.to_numpy().sum()))
    for gain in (2, 3):
        (x := x.copy()).attrs["gain"] = gain
        assert_allclose(compiled(x), gain)


def test_the_diagonal_of_a_hessian_has_the_labels():
    found = hessian_diagonal(lambda x: (x.t**2 * x.n).sum())(TABLE[["t", "n"]])
    assert_frame_equal(found, pd.DataFrame({"t": 2.0 * TABLE.n, "n": 0.0}))


def test_a_jacobian_is_an_array():
    assert_allclose(jacfwd(lambda p: p**2)(NAMED), np.diag(2 * P))
    assert_allclose(hessian(lambda p: p.prod())(NAMED), [[0, 1], [1, 0]])


def test_flatten_and_stop_gradient():
    vector, unflatten = flatten(NAMED)
    assert_series_equal(unflatten(2 * vector), 2 * NAMED)
    assert_series_equal(grad(lambda p: (p * stop_gradient(p)).sum())(NAMED), NAMED)


def test_a_table_that_is_kept_holds_plain_numbers():
    log = TABLE.copy()

    def f(p):
        log["fit"] = curve(p)
        return log.fit.sum()

    grad(f)(P)
    assert_series_equal(log.fit, curve(P), check_names=False)
    assert type(log.fit.to_numpy()) is np.ndarray


def test_jit_notices_a_new_column():
    table = TABLE.copy()
    compiled = jit(grad(lambda k: (k * table.t).sum()), frozen=False)
    assert compiled(1.0) == 21
    table["t"] = 2 * table.t
    assert compiled(1.0) == 42


@pytest.mark.parametrize(
    "step",
    [lambda x: x.rolling(3).skew(), lambda x: x.unique(), lambda x: TABLE.t.groupby(x).sum()],
)
def test_other_kernels_are_refused(step):
    with pytest.raises(DifferentiationError):
        grad(lambda p: step(curve(p)).sum())(P)
