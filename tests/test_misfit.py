"""Lack of fit is not contamination: the default gives the textbook answer on the sound rows."""

import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from matplotlib import pyplot
from numpy.testing import assert_allclose
from scipy import special

import robpen
from robpen.datasets import simulate


def words(results):
    return " ".join(str(results.summary()).split())


def table(seed, n=500, p=5):
    rng = np.random.default_rng(seed)
    return rng, pd.DataFrame(rng.standard_normal((n, p))).add_prefix("x")


def skewed_trial(seed=0, wrong=12):
    rng, arm = np.random.default_rng(seed), np.arange(400) % 2
    y = rng.exponential(10 - 4 * arm) + 800 * (np.arange(400) < wrong)
    return pd.DataFrame({"y": y, "arm": arm})


RESPONSES = {
    "floor": lambda rng, d: np.maximum(d.x0 + 0.5 * d.x1 + 0.7 * rng.standard_normal(len(d)), 0),
    "top code": lambda rng, d: np.minimum(d.x0 + d.x1 + rng.standard_normal(len(d)), 0.5),
    "rare ones": lambda rng, d: 1.0 * (rng.random(len(d)) < special.expit(d.x0 + d.x1 - 4)),
    "growth": lambda rng, d: np.exp(0.6 * (d.x0 + d.x1) + 0.2 * rng.standard_normal(len(d))),
    "lognormal": lambda rng, d: d.x0 + d.x1 + rng.lognormal(size=len(d)),
}


@pytest.mark.parametrize("spoiled", [False, True])
@pytest.mark.parametrize("kind", RESPONSES)
def test_a_misfit_gets_least_squares_on_the_sound_rows(kind, spoiled):
    rng, data = table(1, 1500)
    data["y"] = RESPONSES[kind](rng, data)
    wrong = spoiled & (data.index % 50 == 0)
    data["y"] += 100 * data.y.std() * wrong
    results = robpen.dpd("y ~ .", data).fit()
    ols = smf.ols("y ~ x0 + x1", data[~wrong]).fit()
    assert results.support.tolist() == ["x0", "x1"]
    assert results.outliers[wrong].all()
    assert results.outliers[~wrong].mean() < 0.005
    assert (np.abs(results.params[:3] - ols.params) < ols.HC2_se).all()


def test_every_report_follows_the_rows_that_are_set_aside():
    data = skewed_trial()
    results = robpen.dpd("y ~ arm", data, penalty=None).fit()
    ols = smf.ols("y ~ arm", data[12:]).fit(cov_type="HC2")
    assert_allclose([results.params, results.bse], [ols.params, ols.bse], rtol=1e-6)
    assert_allclose([results.llf, results.rsquared], [ols.llf, ols.rsquared], rtol=1e-6)
    assert (results.nobs, results.df_resid, results.alpha) == (400, 386, 0)
    assert results.outliers.tolist() == [True] * 12 + [False] * 388
    assert_allclose(results.robustness_weights, ~results.outliers)
    assert "Fit shown: least squares on the sound rows; 12 rows set aside" in words(results)
    assert_allclose(results.compare()["ml"], smf.ols("y ~ arm", data).fit().params, rtol=1e-6)

    influence = results.get_influence()
    assert not influence.influence[:12].to_numpy().any()
    assert_allclose(influence.function(data.y, data), influence.influence, atol=1e-8)
    assert np.isfinite(influence.gross_error_sensitivity).all()
    lines = results.plot_outlier_map().axes[0].lines
    guides = [line.get_ydata() for line in lines if line.get_gid() is None]
    cutoff = np.concatenate(guides).max()
    assert (influence.summary_frame()["std_resid"] > cutoff).equals(results.outliers)
    pyplot.close("all")


def test_a_number_for_alpha_gives_the_fit_of_the_typical_row():
    data = skewed_trial()
    results = robpen.dpd("y ~ arm", data, alpha=0.3, penalty=None).fit()
    weights = np.exp(-0.3 * (results.resid / results.sigma) ** 2 / 2)
    assert_allclose(smf.wls("y ~ arm", data, weights=weights).fit().params, results.params)
    assert results.params["Intercept"] < 0.9 * data.y[12::2].mean()
    assert "Fit shown: minimum DPD" in words(results)


@pytest.mark.parametrize("scenario", ["B-clean", "B-y", "B-x", "B-lev", "B-y-30", "B-near-20"])
def test_where_the_model_holds_the_divergence_is_shown(scenario):
    sample = simulate(scenario, p=60, random_state=2)
    results = robpen.DPD(sample.y, sample.X).fit()
    given = robpen.DPD(sample.y, sample.X, alpha=0.3, spread=None).fit()
    assert results.params.equals(given.params)
    assert results.outliers[sample.outliers].all()


def test_a_column_that_acts_only_in_its_far_tail_is_kept():
    rng = np.random.default_rng(2)
    frost = rng.exponential(12, 800) * (rng.random(800) < 0.08)
    y = 0.5 * frost + rng.standard_t(3, 800) * (1 + frost / 5)
    assert robpen.DPD(y, frost).fit().params["x1"] == pytest.approx(0.5, abs=0.15)


@pytest.mark.parametrize(
    ("low", "high", "pattern"), [(1, np.inf, r"x0 > (\S+)"), (0.5, 1, r"(\S+) < x0 < (\S+)")]
)
def test_a_region_of_discarded_rows_is_named(low, high, pattern):
    rng, data = table(3)
    data["y"] = 6 * data.x0.between(low, high) + data.x1 + 0.5 * rng.standard_normal(500)
    ends = re.search(f"concentrate where {pattern}", words(robpen.dpd("y ~ .", data).fit()))
    assert_allclose(np.array(ends.groups(), float), [low, high][: len(ends.groups())], atol=0.03)


@pytest.mark.parametrize("family", ["poisson", "gamma"])
@pytest.mark.parametrize("kind", ["long tail", "zeros"])
def test_counts_and_amounts_get_the_named_familys_estimates(family, kind):
    rng, data = table(4, 1500)
    y = 30 * np.exp(0.5 * data.x0) * rng.lognormal(0, 1 if kind == "long tail" else 0.3, 1500)
    y = y if family == "gamma" else rng.poisson(y)
    y *= rng.random(1500) < (special.expit(1.5 * data.x0) if kind == "zeros" else 1)
    results = robpen.dpd("y ~ .", data.assign(y=y), family=family).fit()
    law = (
        sm.families.Poisson() if family == "poisson" else sm.families.Gamma(sm.families.links.Log())
    )
    if (family, kind) == ("gamma", "zeros"):
        law = sm.families.Tweedie(var_power=1.5)
    X = sm.add_constant(data.x0)
    score = sm.GLM(y, X, family=law).score_obs(results.params[:2].to_numpy(), scale=1)
    assert results.support.tolist() == ["x0"]
    assert_allclose(score.sum(axis=0) / np.abs(score).sum(axis=0), 0, atol=1e-6)
    bounds = results.get_prediction().conf_int(obs=True)
    assert 0.92 < pd.Series(y).between(bounds[0], bounds[1]).mean() < 0.995


def test_a_mean_that_the_log_link_overshoots_keeps_its_row():
    rng, data = table(5, 400)
    data["size"] = rng.lognormal(0, 1, 400)
    data["y"] = rng.poisson(5 * data["size"])
    results = robpen.dpd("y ~ size", data, family="poisson").fit()
    theirs = smf.poisson("y ~ size", data).fit(disp=0)
    assert_allclose(results.params, theirs.params, rtol=1e-5)


def test_those_who_never_fail_are_sound():
    rng, data = table(6, 800, 1)
    life = 30 * np.exp(data.x0 / 2) * rng.weibull(1.3, 800) + 1e9 * (rng.random(800) < 0.15)
    model = {"family": "weibull", "status": life < 2000}
    data["y"] = np.minimum(life, 2000)
    ours, ml = (robpen.dpd("y ~ x0", data, alpha=a, penalty=None, **model).fit() for a in (None, 0))
    assert_allclose(ours.params, ml.params, rtol=1e-6)
    assert not ours.outliers.any()


@pytest.mark.parametrize("alpha", [None, 0.3])
def test_overdispersion_beside_a_large_factor_selects_no_noise(alpha):
    rng, data = table(7, 400, 10)
    data["unit"] = pd.Categorical(data.index // 5)
    mean = np.exp(2 + (data.x0 + rng.standard_normal(80)[data.index // 5]) / 2)
    data["y"] = rng.poisson(mean * rng.gamma(2, 0.5, 400))
    results = robpen.dpd("y ~ .", data, family="poisson", unpenalized="unit", alpha=alpha).fit()
    assert [name for name in results.support if name.startswith("x")] == ["x0"]
    assert results.outliers.mean() < 0.02


def test_a_noisy_group_pays_for_its_own_variance():
    selected = []
    for seed in range(12):
        rng, data = table(seed, 400, 3)
        data["x0"] = 1.0 * (data.index < 40)
        data["y"] = data.x1 + rng.standard_normal(400) * (1 + 7 * data.x0)
        selected.append("x0" in robpen.dpd("y ~ .", data).fit().support)
    assert sum(selected) <= 1


def test_intervals_follow_a_spread_whose_column_has_a_gap():
    rng, data = table(8, 4400)
    data["y"] = data.x0 + rng.standard_normal(4400) * np.exp(0.5 * data.x3)
    data.loc[0, "x3"] = np.nan
    results = robpen.dpd("y ~ .", data[:400]).fit()
    assert results.nobs == 400
    for fit in (results, results.average()):
        assert np.isfinite(fit.get_prediction(data[:1]).summary_frame()).all().all()
        for new in (data[400:].query("x3 > 1"), data[400:].query("x3 < -1")):
            bounds = fit.get_prediction(new).conf_int(obs=True)
            assert 0.89 < new.y.between(bounds[0], bounds[1]).mean() < 0.995


def test_the_average_estimates_the_mean_of_the_sound_rows():
    data = skewed_trial()
    average = robpen.dpd("y ~ arm", data).fit().average()
    assert_allclose(average.params, smf.ols("y ~ arm", data[12:]).fit().params, atol=0.3)
    fresh = skewed_trial(1, wrong=0)
    bounds = average.get_prediction(fresh).conf_int(obs=True)
    assert 0.92 < fresh.y.between(bounds[0], bounds[1]).mean() < 0.99


@pytest.mark.parametrize("kind", ["a gross cell", "a leverage cluster", "a twentieth x10"])
def test_wrong_rows_are_set_aside_beside_skewed_errors(kind):
    rng, data = table(9, 1000)
    data["y"] = 10 + 2 * data.x0 + rng.exponential(size=1000)
    wrong = data.index < {"a gross cell": 1, "a leverage cluster": 100}.get(kind, 50)
    ols = smf.ols("y ~ x0", data[~wrong]).fit()
    if kind == "a twentieth x10":
        data.loc[wrong, "y"] *= 10
    else:
        data.loc[wrong, "x0"] += -999 if kind == "a gross cell" else 12
    results = robpen.dpd("y ~ .", data).fit()
    assert results.outliers.tolist() == wrong.tolist()
    assert_allclose(results.params[:2], ols.params, rtol=1e-6)


def test_the_near_side_of_the_wrong_rows_is_wrong_too():
    rng, data = table(10, 300, 2)
    data["y"] = np.exp(data.x0) * rng.weibull(2, 300)
    data.loc[:14, "y"] = np.exp(data.x0[:15] + np.linspace(1.6, 5, 15))
    results = robpen.dpd("y ~ .", data, family="weibull").fit()
    assert results.outliers[:15].all()
    assert results.sigma == pytest.approx(0.5, abs=0.06)


def test_an_averaged_count_does_not_explode_with_the_error_of_its_log():
    rng, data = table(11, 200, 2)
    data["y"] = rng.poisson(np.exp(1 + 0.5 * data.x0))
    average = robpen.dpd("y ~ .", data, family="poisson", unpenalized="x1").fit().average()
    far = {"x0": [0.0], "x1": [300.0]}
    assert average.predict(far)[0] < 2 * np.exp(average.predict(far, which="linear")[0])


def test_a_few_large_rows_that_a_column_explains_keep_it():
    rng, data = table(12, 200, 2)
    large = data.index < 25
    data["x0"] += large * rng.lognormal(1.5, 0.8, 200)
    data["y"] = 2 * large * data.x0 + 0.8 * rng.standard_normal(200)
    results = robpen.dpd("y ~ .", data).fit()
    assert results.params["x0"] > 1.3
    assert results.outliers.mean() < 0.05
