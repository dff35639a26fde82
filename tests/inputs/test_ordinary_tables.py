"""Tables as they come: text that is a factor, spellings from R, lags, and long integers."""

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.formula.api as smf
from cases import draw, frame
from numpy.testing import assert_allclose

import robpen

ML = {"alpha": 0, "penalty": None}
N = 120


@pytest.fixture
def data():
    return frame(*draw(n=N, p=2)).assign(g=np.resize(list("abc"), N))


@pytest.mark.parametrize(
    "levels",
    [
        ["0", "1", "2", "3+"],
        ["3", "4", "5", "6", "8", "rotary"],
        ["<6", "7", ">8"],
        [*"123456789", *(f"{k}, 12" for k in range(10))],
        ["0.5", "1", "2", "placebo"],
        ["100m", "200m", "400m", "800m", "1500m", "5000m", "Mile"],
        [*map(str, range(100, 130)), "136A"],
        [f"county {k}" for k in range(90)],
        ["A", "A+", "A-", "A*", "C", "C++", "C#"],
        ["HER2", "HER2+", "HER2-", "v1.5", "v15"],
    ],
)
def test_repeated_text_is_a_factor(data, levels):
    names = robpen.dpd("y ~ .", data.assign(g=np.resize(levels, N))).exog_names
    assert sum(name.startswith("g[") for name in names) == len(levels) - 1


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([*map(str, range(18, 48)), "unknown"], "numbers as text.*'unknown'"),
        ([*(f"{k / 7:.2f}" for k in range(N - 1)), "high"], "numbers as text.*'high'"),
        (["1", "2", "3", "n/a"], "numbers as text.*'n/a'"),
        ([f"id{k}" for k in range(N - 3)], "identifier"),
        ([f"3/{k}/20" for k in range(1, 31)], "dates"),
        (["yes", "no"] * 59 + ["no.", "yes"], "'no' and 'no.'"),
        (["north", "south"] * 59 + ['"north"', "south"], "spell each level in one way"),
    ],
)
def test_measurements_identifiers_and_respellings_are_refused(data, cells, message):
    with pytest.raises(ValueError, match=message):
        robpen.dpd("y ~ .", data.assign(g=np.resize(cells, N)))


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        *(
            (f"y ~ {right}", "no meaning outside a call")
            for right in ("x0 | g", ". | g", "(1 | g)")
        ),
        ("y ~ (x0 > 0) | (x1 > 0)", r"I\(a \| b\)"),
        ("log(y) ~ x0", r"np\.log"),
        ("Surv(y, x0) ~ x1", "status="),
        ("cbind(y, x0) ~ x1", r"successes \+ failures"),
        ("y ~ ns(x0, 3)", r"cr\(x"),
    ],
)
def test_other_packages_spellings_are_answered_with_ours(data, formula, message):
    with pytest.raises(ValueError, match=message):
        robpen.dpd(formula, data)


def test_a_bar_in_a_call_or_in_a_name_keeps_its_meaning(data):
    model = robpen.dpd("y ~ I((x0 > 0) | (x1 > 0)) + a|b", data.assign(**{"a|b": data.x0}))
    assert model.exog[:, 1].tolist() == ((data.x0 > 0) | (data.x1 > 0)).tolist()
    assert model.exog_names[2] == "a|b"


def test_the_source_of_a_status_is_no_predictor(data):
    code = np.resize([1, 2, 2, 0], N)
    data = data.assign(y=np.exp(data.y), code=code, died_on=data.x1.where(code == 2))
    with pytest.raises(ValueError, match=r"status=data\[name\] == 2"):
        robpen.dpd("y ~ x0", data, family="weibull", status="code")
    arguments = {"family": "weibull", "status": code == 2}
    results = robpen.dpd("y ~ .", data, **arguments).fit()
    assert results.params.equals(robpen.dpd("y ~ x0 + x1 + g", data, **arguments).fit().params)
    assert "source of the censoring status: code, died_on" in results.summary().extra_txt
    with pytest.raises(ValueError, match="'code' determines status"):
        robpen.dpd("y ~ x0 + C(code)", data, **arguments)
    with pytest.raises(ValueError, match="'x2' determines status"):
        robpen.DPD(data.y, data[["x0", "code"]].to_numpy(), **arguments)


def test_a_strong_predictor_of_the_censoring_stays(data):
    data["y"] = 5 * (data.g == "a") + 0.1 * data.y + np.resize([0, 0, 0, 3], N)
    model = robpen.dpd("y ~ .", data.assign(y=data.y.clip(lower=2)), left_censored=data.y < 2)
    assert "g[T.b]" in model.exog_names


def test_a_column_that_matches_the_left_censoring_stays_only_if_it_is_named(data):
    data["vaccine"], below = (data.y > 1) * 1, data.y <= 1
    names = [
        robpen.dpd(each, data, left_censored=below).exog_names for each in ("y ~ .", "y ~ vaccine")
    ]
    assert ["vaccine" in each for each in names] == [False, True]


def test_empty_limits_and_misplaced_exposures_are_refused(data):
    y, below = data.y.where(data.y > 0), data.y <= 0
    with pytest.raises(ValueError, match="Put the detection limit in those cells"):
        robpen.dpd("y ~ x0", data.assign(y=y), left_censored=below)
    with pytest.raises(ValueError, match="Put the detection limit in those cells"):
        robpen.DPD(y, data.x0, left_censored=below, missing="drop")
    with pytest.raises(ValueError, match="exposure needs the log link"):
        robpen.DPD(below, data.x0, family="binomial", exposure=2.0)
    with pytest.raises(ValueError, match="exposure needs the log link"):
        robpen.dpd("y ~ x0", data).fit().predict(data, exposure=2.0)


@pytest.mark.parametrize("missing", ["available", "drop"])
@pytest.mark.parametrize(
    "right", ["x0.shift(1)", "x1.diff(2)", "x0.groupby(g).shift(1)", "np.roll(x1, 1)", "center(x0)"]
)
def test_code_sees_all_the_rows_as_in_patsy(data, right, missing):
    data.loc[::17, "y"] = np.nan
    data.loc[[30, 50], "x1"] = np.nan
    ours = robpen.dpd(f"y ~ {right}", data, missing=missing, **ML).fit()
    theirs = smf.ols(f"y ~ {right}", data).fit()
    assert_allclose(ours.params, theirs.params)
    assert ours.resid.index.equals(theirs.resid.index)


@pytest.mark.parametrize(
    ("first", "convert"),
    [
        (10**17, dict),
        (10**17, pl.DataFrame),
        (10**17, pa.table),
        (2**63, lambda of: pl.DataFrame(of, schema_overrides={"id": pl.UInt64})),
        (2**63, lambda of: pa.table(of | {"id": pa.array(of["id"], pa.uint64())})),
        (2**63, lambda of: pd.DataFrame(of | {"id": pd.array(of["id"], "UInt64")})),
        (10**17, lambda of: duckdb.from_arrow(pa.table(of))),
    ],
)
def test_long_integers_stay_exact(data, first, convert):
    firm = np.arange(N) // 6
    ids = [None, *(first + k for k in firm[1:].tolist())]
    table = convert({"x0": data.x0.tolist(), "y": [None, *data.y[1:]], "id": ids})
    results = robpen.dpd("y ~ C(id)", table, **ML).fit()
    assert results.params.index[-1] == f"C(id)[T.{first + 19}]"
    assert_allclose(results.predict(table)[1:], data.y[1:].groupby(firm[1:]).transform("mean"))
    clustered = (
        robpen.dpd("y ~ x0", rows).fit(cov_type="cluster", cov_kwds={"groups": groups}).bse
        for rows, groups in ((table, "id"), (data[1:], firm[1:]))
    )
    assert_allclose(*clustered)


def test_long_integers_stay_apart_as_classes(data):
    labels = 10**17 + np.digitize(data.y + data.x1, [0, 2])
    results = robpen.dpd("k ~ x0", data.assign(k=labels), family="multinomial").fit()
    assert results.params.columns.tolist() == [10**17 + 1, 10**17 + 2]


def test_a_null_in_a_mask_is_false_and_a_relation_is_a_table(data):
    mask = pl.Series([None, *(data.x0 > 0)[1:]])
    expected = robpen.dpd("y ~ .", data[1:].query("x0 > 0")).fit().params
    for table in (pl.from_pandas(data), duckdb.from_df(data.astype({"g": object}))):
        assert_allclose(robpen.dpd("y ~ .", table, subset=mask).fit().params, expected)


def test_odd_new_rows_never_fail_the_batch(data):
    results = robpen.dpd("y ~ bs(x0, df=4) + pd.cut(x1, [-9, 0, 9])", data, penalty=None).fit()
    top, bottom = data.x0.max(), data.x0.min()
    new = pd.DataFrame({"x0": [top, 99, bottom, -99, 0, 0], "x1": [0, 0, 0, 0, 50, np.nan]})
    found = results.predict(new).to_numpy()
    assert_allclose(found[[1, 3]], found[[0, 2]])
    assert np.isnan(found).tolist() == [False] * 4 + [True] * 2


def test_the_average_of_a_spline_with_a_knot_at_the_median_is_near_its_fit(data):
    results = robpen.dpd("y ~ bs(x0, df=4) + x1", data).fit()
    assert_allclose(results.average().predict(), results.predict(), atol=0.3)
