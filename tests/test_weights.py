"""The three kinds of weights."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.ensemble import AdaBoostClassifier

import robpen
from robpen.sklearn import DPDClassifier, DPDRegressor


def survey():
    """Numbers that R can make too, so that svyglm's output can stand in this file."""
    i = np.arange(1, 121)
    data = pd.DataFrame({"a": np.sin(i), "b": np.cos(i**2), "w": 1 + i % 7 * 3.5, "psu": i % 15})
    return data.assign(y=data.a + np.sin(i**3), z=1 * (data.a + 2 * np.sin(i**3) > 0))


# survey::svyglm(y ~ a + b, svydesign(~1 or ~psu, weights=~w)): coefficients, then errors.
SVYGLM = {
    ("y", False): ([0.138535, 0.9380514, -0.02508203], [0.0739942, 0.104204, 0.103319]),
    ("y", True): ([0.138535, 0.9380514, -0.02508203], [0.0915336, 0.105173, 0.104585]),
    ("z", False): ([0.4108903, 0.4845814, -0.01893141], [0.225301, 0.320107, 0.320301]),
    ("z", True): ([0.4108903, 0.4845814, -0.01893141], [0.278444, 0.286398, 0.34354]),
}


@pytest.mark.parametrize(("response", "clustered"), SVYGLM)
def test_sampling_weights_give_svyglm_up_to_one_factor(response, clustered):
    coef, errors = SVYGLM[response, clustered]
    family = "gaussian" if response == "y" else "binomial"
    options = {"family": family, "alpha": 0, "penalty": None, "sampling_weights": "w"}
    model = robpen.dpd(f"{response} ~ a + b", survey(), **options)
    results = (
        model.fit(cov_type="cluster", cov_kwds={"groups": "psu"}) if clustered else model.fit()
    )
    assert_allclose(results.params, coef, rtol=1e-5)
    ratios = results.bse / errors
    assert_allclose(ratios, ratios.iloc[0], rtol=1e-4)
    assert 1 <= ratios.iloc[0] < 1.02
    assert results.nobs == 120


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.integers(0, 100), st.floats(-8, 8), st.sampled_from(["sampling_weights", "var_weights"]))
def test_the_scale_of_the_weights_changes_no_coefficient_or_error(seed, power, kind):
    sample = robpen.datasets.simulate("B-y", 150, 20, random_state=seed)
    weights = np.random.default_rng(seed).uniform(1, 3, 150)
    one, other = (
        robpen.DPD(sample.y, sample.X, **{kind: weights * s}).fit() for s in (1, 10**power)
    )
    assert_allclose(other.summary_frame(), one.summary_frame(), rtol=1e-5, atol=1e-12)
    assert_allclose(other.sigma / one.sigma, 10 ** (power / 2) if kind == "var_weights" else 1)


def test_heavy_weights_do_not_pass_for_evidence():
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(600, 60)), np.exp(1.3 * rng.normal(size=600))
    y = X[:, 0] + rng.normal(size=600)
    results = robpen.DPD(y, X, sampling_weights=weights).fit()
    assert results.support.tolist() == ["x1"]
    kish = weights.sum() ** 2 / (weights**2).sum()
    assert f"Effective size: {kish:.1f}" in " ".join(str(results.summary()).split())
    assert len(robpen.DPD(y, X, freq_weights=np.ceil(weights), alpha=0).fit().support) > 3


FAMILIES = {
    "gaussian": (sm.families.Gaussian(), lambda g, eta, w: eta + g.normal(size=200) / w**0.5),
    "poisson": (sm.families.Poisson(), lambda g, eta, w: g.poisson(np.exp(eta))),
    "rates": (sm.families.Poisson(), lambda g, eta, w: g.poisson(w * np.exp(eta)) / w),
    "binomial": (sm.families.Binomial(), lambda g, eta, w: g.binomial(1, expit(eta))),
    "shares": (sm.families.Binomial(), lambda g, eta, w: g.binomial(w, expit(eta)) / w),
    "gamma": (
        sm.families.Gamma(sm.families.links.Log()),
        lambda g, e, w: g.gamma(w, np.exp(e) / w),
    ),
}


@pytest.mark.parametrize("name", FAMILIES)
@pytest.mark.parametrize("cov_type", ["nonrobust", "HC0"])
def test_var_weights_give_statsmodels_glm(name, cov_type):
    (family, draw), rng = FAMILIES[name], np.random.default_rng(1)
    X, weights = rng.normal(size=(200, 2)), rng.integers(1, 9, 200)
    y = draw(rng, 0.3 + X @ [0.5, -0.4], weights)
    ours = robpen.DPD(y, X, family=family, alpha=0, penalty=None, var_weights=weights)
    theirs = sm.GLM(y, sm.add_constant(X), family, var_weights=weights)
    ours, theirs = ours.fit(cov_type=cov_type), theirs.fit(cov_type=cov_type, tol=1e-13)
    for part in ("params", "bse", "scale", "fittedvalues"):
        assert_allclose(getattr(ours, part), getattr(theirs, part), rtol=1e-5)
    if name != "gaussian":
        assert_allclose(ours.resid_pearson, theirs.resid_pearson, atol=1e-6)


@pytest.mark.parametrize("model", [robpen.dpd, robpen.bregman])
def test_var_weights_give_weighted_least_squares(model):
    data, options = survey(), {"alpha": 0} if model is robpen.dpd else {}
    ours = model("y ~ a + b", data, penalty=None, var_weights="w", **options)
    theirs = smf.wls("y ~ a + b", data, weights=data.w)
    assert_allclose(ours.fit().bse, theirs.fit(cov_type="HC2").bse, rtol=1e-6)
    ours, theirs = ours.fit(cov_type="nonrobust"), theirs.fit()
    assert_allclose([ours.llf, *ours.resid_pearson], [theirs.llf, *theirs.resid_pearson])
    found = ours.get_prediction(data[:4], var_weights=data.w[:4]).summary_frame()
    assert_allclose(found, theirs.get_prediction(data[:4], weights=data.w[:4]).summary_frame())


def test_a_noisy_row_of_low_weight_is_no_outlier():
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(300, 20)), np.where(np.arange(300) < 60, 0.01, 1.0)
    y = X[:, 0] + rng.normal(size=300) / weights**0.5 + 10 * (np.arange(300) >= 290)
    results = robpen.DPD(y, X, var_weights=weights).fit()
    assert results.support.tolist() == ["x1"]
    assert results.outliers[290:].all()
    assert results.outliers[:290].sum() <= 2


@pytest.mark.parametrize(
    ("given", "error", "words"),
    [
        ({"weights": "w"}, TypeError, "freq_weights.*sampling_weights.*var_weights"),
        ({"freq_weights": "w"}, ValueError, "whole.* 4.5 in row 0.*sampling_weights.*var_weights"),
        ({"sampling_weights": "a"}, ValueError, "sampling_weights must be 0 or more"),
        ({"var_weights": "psu"}, ValueError, "var_weights must be above 0.*row 14"),
    ],
)
def test_weights_of_the_wrong_kind_are_refused(given, error, words):
    with pytest.raises(error, match=words):
        robpen.dpd("y ~ b", survey(), **given)


def test_scikit_learn_takes_fractions_for_sampling_weights():
    data = survey()
    X = data[["a", "b"]].to_numpy()
    ours = DPDRegressor().fit(X, data.y, sample_weight=data.w / data.w.sum()).results_
    assert_allclose(ours.bse, robpen.DPD(data.y, X, sampling_weights=data.w).fit().bse)
    labels = data.y + data.a > 0
    boosted = AdaBoostClassifier(DPDClassifier(), n_estimators=3, random_state=0).fit(X, labels)
    assert boosted.score(X, labels) > 0.8
