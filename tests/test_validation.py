"""Held-out performance, and the other figures that sum up a fit."""

import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from cases import FAMILIES, draw, frame
from numpy.testing import assert_allclose
from sklearn.metrics import roc_auc_score

import robpen

ML = {"alpha": 0, "penalty": None}


def test_leaving_out_single_rows_gives_the_press_residuals():
    y, X = draw(n=25, p=2)
    found = robpen.DPD(y, X, **ML).fit().validate(cv=25)
    press = sm.OLS(y, sm.add_constant(X)).fit().get_influence().resid_press
    assert_allclose(found.predicted, y - press, rtol=1e-6)
    assert found.error == pytest.approx(np.sqrt(np.mean(press**2)))
    assert found.summary_frame().loc["calibration_slope", "apparent"] == pytest.approx(1)


def test_a_binary_response_has_briers_score_the_roc_area_and_the_logistic_slope():
    y, X = draw("binomial", n=1000)
    found = robpen.DPD(y, X, family="binomial", **ML).fit().validate()
    p = found.predicted.to_numpy()
    slope = sm.Logit(y, sm.add_constant(np.log(p / (1 - p)))).fit(disp=0).params[1]
    assert found.error**2 == pytest.approx(np.mean((y - p) ** 2))
    # Those two do not take the folds' own intercepts out of the predictions.
    assert found.concordance == pytest.approx(roc_auc_score(y, p), abs=0.003)
    assert found.calibration_slope == pytest.approx(slope, abs=0.01)


def test_a_fit_to_noise_is_seen_through():
    rng = np.random.default_rng(0)
    table = robpen.DPD(rng.normal(size=100), rng.normal(size=(100, 40)), **ML).fit().validate()
    table = table.summary_frame()
    assert table.loc["concordance", "apparent"] > 0.68
    assert table.loc["concordance", "held_out"] == pytest.approx(0.5, abs=0.1)
    assert table.loc["calibration_slope", "held_out"] < 0.3


def test_an_empty_model_orders_nothing():
    y, X = draw()
    found = robpen.DPD(y, X[:, 2:]).fit(lam=100).validate()
    assert found.concordance == 0.5
    assert np.isnan(found.calibration_slope)


def test_each_fold_selects_for_itself():
    """The best of many noise columns looks good only to the rows that chose it."""
    rng = np.random.default_rng(1)
    y, X = rng.normal(size=60), rng.normal(size=(60, 400))
    results = robpen.DPD(y, X, alpha=0, penalty="lasso").fit(lam=0.22)
    assert results.concordance > 0.7
    assert results.validate(cv=5).concordance < 0.6


@pytest.mark.parametrize("family", [each for each in FAMILIES if each != "binomial"])
def test_wrong_rows_do_not_spoil_the_figures(family):
    y, X = draw(family, n=400)
    clean, spoiled = (
        robpen.DPD(y + shift * (np.arange(400) < 20), X, family=family).fit().validate(cv=4)
        for shift in (0, 10_000)
    )
    assert spoiled.nobs <= 380
    assert spoiled.error == pytest.approx(clean.error, rel=0.2)
    assert spoiled.calibration_slope == pytest.approx(1, abs=0.1)


def test_clusters_are_held_out_whole():
    """A column that numbers the clusters at random predicts only within them."""
    rng, site = np.random.default_rng(0), np.arange(300) // 10
    y, X = rng.normal(size=30)[site] + 0.1 * rng.normal(size=300), rng.normal(size=(30, 20))[site]
    model = robpen.DPD(y, X, **ML)
    apart = model.fit(cov_type="cluster", cov_kwds={"groups": site}).validate()
    assert apart.error > 2 * model.fit().validate().error


def test_classes_censored_times_and_gaps_are_validated():
    rng = np.random.default_rng(0)
    data = frame(*draw(n=300)).drop(columns="y")
    label = (np.outer(2 * data.x0, [0, 1, -1]) + rng.gumbel(size=(300, 3))).argmax(axis=1)
    found = robpen.dpd("y ~ .", data.assign(y=label), family="multinomial").fit().validate(cv=3)
    areas = roc_auc_score(label, found.predicted, multi_class="ovr")
    assert found.concordance == pytest.approx(areas, abs=0.02)

    life, end = np.exp(data.x0 + 0.5 * rng.normal(size=300)), rng.exponential(3, 300)
    data = data.assign(y=np.minimum(life, end), x0=data.x0.mask(data.index < 9))
    found = robpen.dpd("y ~ .", data, family="lognormal", status=life <= end).fit().validate(cv=3)
    assert len(found.predicted) == 291
    assert found.error == pytest.approx(0.5, abs=0.06)
    assert found.calibration_slope == pytest.approx(1, abs=0.1)


def test_rsquared_under_inverse_variances_is_that_of_wls():
    rng, data = np.random.default_rng(0), frame(*draw())
    weights = np.exp(1.5 * rng.normal(size=200))
    data["y"] = data.x0 + rng.normal(size=200) / weights**0.5
    found = robpen.dpd("y ~ x0", data, var_weights=weights, **ML).fit().rsquared
    assert found == pytest.approx(smf.wls("y ~ x0", data, weights=weights).fit().rsquared)


def test_the_concordance_of_counts_and_of_identical_rows_is_the_roc_area():
    data = frame(*draw("binomial", n=1001, p=7))
    names = [f"x{j}" for j in range(7)]
    data[names] = 0.3 * np.sign(data[names]) + 0.1
    table = data.groupby(names)["y"].agg(yes="sum", n="size").reset_index()
    single = robpen.dpd("y ~ .", data, family="binomial", **ML).fit()
    counts = robpen.dpd("yes + I(n - yes) ~ .", table, family="binomial", **ML).fit()
    area = roc_auc_score(data.y, single.fittedvalues.round(10))
    assert single.concordance == pytest.approx(area, abs=1e-9)
    assert counts.concordance == pytest.approx(area, abs=1e-9)
