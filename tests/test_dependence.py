"""Rows that depend on each other: along time, in clusters, and in a survey's strata."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from cases import draw, frame
from numpy.testing import assert_allclose
from scipy import signal

import robpen
from robpen.exceptions import InferenceWarning

ML = {"alpha": 0, "penalty": None}


def words(results):
    return " ".join(str(results.summary()).split())


def clustered(groups, **more):
    return {"cov_type": "cluster", "cov_kwds": {"groups": groups, **more}}


def series(seed, n=200, p=21):
    noise = np.random.default_rng(seed).normal(size=(n + 100, p))
    return pd.DataFrame(signal.lfilter([1], [1, -0.8], noise, axis=0)[100:]).add_prefix("x")


@pytest.mark.parametrize("lags", [0, 3, 20])
@pytest.mark.parametrize("family", ["gaussian", "poisson", "binomial"])
def test_hac_errors_equal_statsmodels(family, lags):
    data, hac = frame(*draw(family)), {"cov_type": "HAC", "cov_kwds": {"maxlags": lags}}
    peer = {"gaussian": smf.ols, "poisson": smf.poisson, "binomial": smf.logit}[family]
    quiet = {} if family == "gaussian" else {"disp": 0}
    expected = peer("y ~ x0 + x1", data).fit(**hac, **quiet).bse
    assert_allclose(
        robpen.dpd("y ~ x0 + x1", data, family=family, **ML).fit(**hac).bse, expected, 1e-5
    )


def test_unrelated_series_are_selected_only_if_their_dependence_is_ignored():
    models = [robpen.dpd("x0 ~ .", series(seed)) for seed in range(8)]
    plain = [model.fit() for model in models]
    assert sum(fit.df_model > 0 for fit in plain) >= 5
    assert all('cov_type="HAC"' in words(fit) for fit in plain)
    allowed = [model.fit(cov_type="HAC") for model in models]
    assert sum(fit.df_model > 0 for fit in allowed) <= 2
    assert "No. Lags: 18" in words(allowed[0])


def test_independent_rows_get_no_advice_even_if_sorted_by_the_response():
    data = frame(*draw())
    for rows in (data, data.sort_values("y")):
        assert "HAC" not in words(robpen.dpd("y ~ .", rows).fit())


def survey():
    rng, n = np.random.default_rng(0), 600
    stratum, unit = np.arange(n) // 60, np.arange(n) // 20 % 3
    x = rng.normal(size=n) + rng.normal(size=30)[np.arange(n) // 20]
    y = x + stratum / 3 + rng.normal(size=30)[np.arange(n) // 20] + rng.normal(size=n)
    columns = {"x": x, "y": y, "stratum": stratum, "unit": unit, "weight": rng.lognormal(size=n)}
    return pd.DataFrame(columns).assign(high=(y > 1.5) * 1)


@pytest.mark.parametrize(
    ("formula", "family", "units", "svyglm"),
    [
        ("y ~ x", "gaussian", "unit", [0.1847826, 0.1246692]),
        ("high ~ x", "binomial", "unit", [0.2029608, 0.1590907]),
        ("y ~ x", "gaussian", None, [0.0902474, 0.0596912]),
    ],
)
def test_stratified_errors_are_those_of_svyglm_times_the_stated_factor(
    formula, family, units, svyglm
):
    """R's survey package gave these errors, with nest=TRUE."""
    model = robpen.dpd(formula, survey(), family=family, sampling_weights="weight", **ML)
    results = model.fit(**clustered(units, strata="stratum"))
    assert_allclose(results.bse, np.array(svyglm) * np.sqrt(599 / 598), rtol=1e-5)
    assert "No. Strata: 10" in words(results)


def test_strata_with_one_unit_are_named_or_refused():
    data = survey().query("stratum > 0 or unit == 0")
    model = robpen.dpd("y ~ x", data, **ML)
    assert "Strata with one primary unit: 1." in words(
        model.fit(**clustered("unit", strata="stratum"))
    )
    with pytest.raises(ValueError, match="Every stratum has one primary unit"):
        model.fit(**clustered("stratum", strata="stratum"))


def test_few_clusters_get_the_errors_of_leaving_out_each_in_turn():
    y, X = draw(n=160, p=2)
    X, site = sm.add_constant(X), np.arange(160) // 20
    whole = sm.OLS(y, X).fit().params
    moves = np.array([sm.OLS(y[site != g], X[site != g]).fit().params - whole for g in range(8)])
    results = robpen.DPD(y, X, **ML).fit(**clustered(site))
    assert_allclose(results.bse, np.sqrt((moves**2).sum(axis=0)), rtol=1e-5)
    assert "(CR3)" in words(results)


def test_clusters_that_can_give_no_error_are_warned_of():
    data = frame(*draw()).assign(treated=np.arange(200) < 10)
    model = robpen.dpd("y ~ x0 + treated", data, **ML)
    with pytest.warns(InferenceWarning, match=r"one side of treated\[T.True\] \(1\)"):
        model.fit(**clustered(np.arange(200) // 10))
    with pytest.warns(InferenceWarning, match="rest on 2 degrees of freedom"):
        model.fit(**clustered(np.arange(200) % 3))


def test_classes_are_selected_with_their_clusters_in_mind():
    rng, firm = np.random.default_rng(0), np.arange(800) // 20
    X = np.c_[rng.normal(size=(800, 5)), rng.normal(size=(40, 15))[firm]]
    logits = np.outer(X[:, 0], [0, 1, -1]) + 1.5 * rng.normal(size=(40, 3))[firm]
    y = (logits + rng.gumbel(size=(800, 3))).argmax(axis=1)
    model = robpen.DPD(y, X, family="multinomial")
    assert model.fit().df_model > 1
    assert model.fit(**clustered(firm)).support.tolist() == ["x1"]


@pytest.mark.parametrize(
    ("cov_kwds", "message"),
    [({"maxlags": 200}, "less than the 200 rows"), ({"lags": 2}, "no other keys")],
)
def test_bad_lags_are_refused(cov_kwds, message):
    with pytest.raises(ValueError, match=message):
        robpen.DPD(*draw()).fit(cov_type="HAC", cov_kwds=cov_kwds)
