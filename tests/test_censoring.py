"""Survival times and detection limits."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from cases import frame
from numpy.testing import assert_allclose
from scipy import special, stats

import robpen
from robpen.families import Rows
from robpen.families.kaplan_meier import uncensored_location
from robpen.inference.survival import kaplan_meier

# From survreg in R's survival package, on `known()`: the coefficients and sigma; their model-based
# and robust errors, with that of log sigma; and the log-likelihood.
SURVREG = {
    "weibull": (
        [1.3932607, 0.9551013, -0.2971735, 0.6090143],
        [0.0918775, 0.1340725, 0.1264970, 0.1244850],
        [0.0944986, 0.1375955, 0.1529193, 0.1042500],
        -94.8323464,
    ),
    "lognormal": (
        [1.0885164, 0.9646601, -0.3147661, 0.7048674],
        [0.0984761, 0.1376484, 0.1412466, 0.1171824],
        [0.0985859, 0.1401216, 0.1555094, 0.1033293],
        -93.5248701,
    ),
    "gaussian": (
        [4.6328184, 3.4308294, -1.2555671, 3.5803787],
        [0.5007378, 0.7004170, 0.7178161, 0.1170604],
        [0.5355099, 0.7224258, 0.7795874, 0.1963912],
        -118.5035360,
    ),
}


def known():
    i = np.arange(1, 61)
    data = pd.DataFrame({"x1": np.sin(i), "x2": np.cos(2.7 * i), "event": 1 * (i % 4 != 0)})
    data["t"] = np.exp(1 + data.x1 - 0.5 * data.x2 + 0.6 * special.ndtri(i * 37 % 61 / 61))
    return data.assign(below=(i % 7 == 1) & (data.event == 1))


def draw(n=300, p=10, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p))
    times = np.exp(X[:, 0] - 0.5 * X[:, 1]) * rng.weibull(2, n)
    ends = rng.lognormal(0.7, 1, n)
    return frame(np.minimum(times, ends), X).assign(event=times <= ends)


def fit(data, **options):
    return robpen.dpd("y ~ .", data, **{"family": "weibull", "status": "event"} | options).fit()


@pytest.mark.parametrize("family", SURVREG)
def test_maximum_likelihood_equals_survreg(family):
    given = {"status": "event", "left_censored": "below", "alpha": 0, "penalty": None}
    model = robpen.dpd("t ~ .", known(), family=family, **given)
    estimates, *errors, llf = SURVREG[family]
    for cov_type, expected in zip(("model", "HC0"), errors, strict=True):
        found = model.fit(cov_type=cov_type)
        assert_allclose([*found.params, found.sigma], estimates, rtol=1e-6)
        assert_allclose([*found.bse, found.scale_bse / found.sigma], expected, rtol=1e-4)
        assert found.llf == pytest.approx(llf)


def test_the_concordance_the_median_and_the_curve_equal_those_of_r():
    data = known()
    given = {"family": "weibull", "status": "event", "alpha": 0, "penalty": None}
    results = robpen.dpd("t ~ x1 + x2", data, **given).fit()
    assert results.concordance == pytest.approx(0.7912585)
    assert_allclose(results.predict(which="median")[:2], [10.42973, 6.596459], rtol=1e-6)
    curve = kaplan_meier(data.t.to_numpy(), 1.0 - data.event.to_numpy(), np.ones(60))[1]
    assert_allclose(curve[[4, 19, 39]], [0.9166667, 0.6435746, 0.1875145], rtol=1e-5)


def test_predictions_and_ratios_are_those_of_a_weibull_distribution():
    data = draw()
    results = fit(data)
    new, ratios = data[:4], results.ratios()
    law = stats.weibull_min(1 / results.sigma, scale=np.exp(results.predict(new, which="linear")))
    assert_allclose(results.predict(new), law.mean())
    assert_allclose(results.fittedvalues[:4], law.mean())
    assert_allclose(results.predict(new, which="survival", times=[0, 1.5])[1.5], law.sf(1.5))
    assert_allclose(ratios["hazard_ratio"], ratios["ratio"] ** (-1 / results.sigma))
    assert ratios.loc["x0", "hazard_lower"] < np.exp(-2) < ratios.loc["x0", "hazard_upper"]
    fresh = draw(3000, seed=1).assign(y=np.random.default_rng(2).weibull(2, 3000))
    fresh["y"] *= np.exp(fresh.x0 - 0.5 * fresh.x1)
    for model in (results, results.average()):
        bounds = model.get_prediction(fresh).conf_int(obs=True)
        assert 0.92 < fresh.y.between(bounds[0], bounds[1]).mean() < 0.98


@pytest.mark.parametrize("factor", [365, 1 / 365])
def test_times_in_another_unit_are_flagged_and_do_no_harm(factor):
    data = draw(seed=3)
    data.loc[:23, "y"] *= factor
    results = fit(data)
    assert results.support.tolist() == ["x0", "x1"]
    assert_allclose([*results.params[1:3], results.sigma], [1, -0.5, 0.5], atol=0.12)
    assert results.outliers[:24][data.event[:24]].mean() > 0.9
    assert f"Events: {data.event.sum()}" in " ".join(str(results.summary()).split())


def test_the_unit_of_time_moves_only_the_intercept():
    data = draw()
    change = fit(data.assign(y=1e6 * data.y)).params - fit(data).params
    assert_allclose(change, np.log(1e6) * (change.index == "Intercept"), atol=1e-6)


@pytest.mark.parametrize("share", [0.3, 0.8])
def test_a_detection_limit_is_censoring_on_the_other_side(share):
    rng = np.random.default_rng(5)
    X = rng.standard_normal((500, 20))
    y = X[:, 0] - X[:, 1] + 0.5 * rng.standard_normal(500)
    y[:15] += 30
    limit = np.quantile(y, share)
    y, below = np.maximum(y, limit), y < limit
    left, right = (
        robpen.DPD(y, X, left_censored=below).fit(),
        robpen.DPD(-y, X, status=~below).fit(),
    )
    assert left.converged
    assert left.support.tolist() == ["x1", "x2"]
    assert_allclose(left.params[1:3], [1, -1], atol=0.2)
    assert_allclose(left.params, -right.params, atol=1e-6)


@pytest.mark.parametrize(
    ("change", "options", "words"),
    [
        ({"y": np.arange(300.0)}, {}, "positive time"),
        ({"event": np.arange(300) % 2 + 1}, {}, "status must be 1"),
        ({"event": 0}, {}, "no event"),
        ({}, {"family": "gamma"}, "status and left_censored are for"),
    ],
)
def test_bad_input_is_named(change, options, words):
    with pytest.raises(ValueError, match=words):
        fit(draw().assign(**change), **options)


def test_the_diagnostics_set_the_fit_against_the_kaplan_meier_curve():
    pyplot = pytest.importorskip("matplotlib.pyplot")
    lines = fit(draw(1000)).plot_diagnostics().axes[3].lines
    x, y = lines[0].get_data()
    assert_allclose(y, stats.gumbel_l.sf(x), atol=0.05)
    assert_allclose(lines[-1].get_ydata(), stats.gumbel_l.sf(lines[-1].get_xdata()), atol=1e-6)
    pyplot.close("all")


@pytest.mark.filterwarnings("ignore::robpen.exceptions.CollapseWarning")
def test_a_fold_in_which_every_time_is_censored_still_predicts():
    rng = np.random.default_rng(0)
    X, events = rng.normal(size=(14, 3)), np.arange(14) < 2
    model = robpen.DPD(rng.weibull(1, 14), X, family="weibull", status=events)
    results = model.fit(criterion="cv", cv=[(np.arange(2, 14), np.arange(2))])
    assert np.isfinite(results.predict()).all()


def censored_times(rng, n):
    x = rng.normal(size=n)
    life, end = np.exp(1 + x) * rng.weibull(2, n), rng.exponential(2, n)
    return pd.DataFrame({"x": x, "time": np.minimum(life, end), "died": life <= end})


def test_the_flags_expected_by_chance_allow_for_the_censoring():
    data = censored_times(np.random.default_rng(0), 60_000)
    results = robpen.dpd("time ~ x", data, family="weibull", status="died", alpha=0, penalty=None)
    results = results.fit()
    expected = float(results.summary().tables[2].data[0][3])
    assert expected < 0.65 * 0.0027 * 60_000
    assert abs(results.outliers.sum() - expected) < 3 * expected**0.5


def test_the_intervals_of_medians_and_survival_are_those_of_survreg():
    """R's survreg gave the log quantiles at x = 0 and 1, and their errors."""
    data = censored_times(np.random.default_rng(0), 200)
    model = robpen.dpd("time ~ x", data, family="weibull", status="died", alpha=0, penalty=None)
    predicted = model.fit(cov_type="model").get_prediction({"x": [0.0, 1.0]})
    median, error = np.array([[0.781014, 1.784423], [0.069117, 0.123922]])
    bounds = np.exp(median + 1.959964 * np.outer([-1, 1], error)).T
    assert_allclose(predicted.conf_int(which="median"), bounds, rtol=1e-4)
    # At the estimated 10% quantile, the standardized residual errs by that error over sigma.
    time, error, sigma = np.exp(-0.132469), 0.103604, 0.484901
    found = predicted.conf_int(which="survival", times=[time]).iloc[0]
    assert_allclose(found, 0.9 ** np.exp(1.959964 * error / sigma * np.array([1, -1])), rtol=1e-4)


@pytest.mark.parametrize("family", ["weibull", "lognormal"])
@pytest.mark.parametrize("alpha", [0, 0.3])
def test_a_study_that_ends_after_few_events_needs_few_steps(family, alpha):
    rng = np.random.default_rng(3)
    X = rng.normal(size=(1500, 2))
    life = np.exp(X @ [1, 0.7]) * rng.weibull(1.2, 1500)
    end = np.quantile(life, 0.03)
    options = {"family": family, "status": life < end, "alpha": alpha, "penalty": None}
    assert robpen.DPD(np.minimum(life, end), X, **options).fit(maxiter=40).converged


@pytest.mark.parametrize("seed", range(6))
def test_a_censored_panel_converges_and_keeps_a_clear_column(seed):
    rng = np.random.default_rng(seed)
    unit = np.repeat(np.arange(100), 5)
    data = pd.DataFrame(rng.normal(size=(500, 3)), columns=["a", "b", "c"])
    effects = rng.normal(size=100)
    effects[0] = -20  # All the rows of this unit are censored.
    y = (data.a + effects[unit]) / 2 + rng.normal(size=500)
    data = data.assign(y=y.clip(lower=-0.5), unit=pd.Categorical(unit))
    results = robpen.dpd("y ~ .", data, left_censored=y < -0.5, unpenalized="unit").fit()
    assert results.converged
    assert results.params["a"] == pytest.approx(0.5, abs=0.2)


@pytest.mark.parametrize("side", [-1, 1])
@pytest.mark.parametrize("limits_sd", [0, 3])
def test_the_contaminant_is_placed_as_if_nothing_were_censored(side, limits_sd):
    rng = np.random.default_rng(0)
    y = rng.normal(10, 3, 20_000)
    limits = rng.normal(10 - 2 * side, limits_sd, len(y))
    censored = side * (y - limits) > 0
    rows = Rows.of(np.where(censored, limits, y))
    rows = replace(rows, censored=side * censored.astype(float))
    assert_allclose(uncensored_location(rows), [10, 3], atol=0.2)
