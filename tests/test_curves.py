"""Smooth terms: which columns bend, the fit and its errors, and every way to use them."""

import io

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import robpen
from robpen import dpd
from robpen.inputs.curves import basis_of
from robpen.sklearn import DPDClassifier, DPDRegressor

RIGHT = {"a": "linear", "b": "curved", "c": "out"}


def mean_of(data):
    return 0.8 * data.a + 0.7 * data.b**2 - 1


def sample(n=300, seed=0, wrong=0.0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.uniform(-2, 2, (n, 3)), columns=list("abc"))
    return data.assign(y=mean_of(data) + 0.5 * rng.normal(size=n) + 20 * (np.arange(n) < wrong * n))


def error(fit, which="mean"):
    new = sample(500, 99)
    return np.std(fit.predict(new, which=which) - mean_of(new))


@given(st.integers(0, 10**6), st.sampled_from([0.3, 1.0, 3.0]), st.sampled_from([1, 8]))
def test_a_basis_is_uncorrelated_with_the_line_and_within_itself(seed, skew, digits):
    rng = np.random.default_rng(seed)
    x = rng.lognormal(0, skew, 80).round(digits)
    weights = rng.integers(1, 4, 80) * 1.0
    basis = basis_of(x, weights, weights.sum())
    columns = np.column_stack([x.clip(*basis.knots[[0, -1]]), basis.at(x)])
    covariance = np.cov(columns.T, aweights=weights, ddof=0)
    deviations = np.sqrt(covariance.diagonal())
    assert_allclose(
        covariance / deviations / deviations[:, None], np.eye(len(deviations)), atol=1e-5
    )
    assert_allclose(covariance.diagonal()[1:].mean(), 1.0, rtol=1e-6)


@pytest.mark.parametrize("wrong", [0.0, 0.1])
def test_each_column_is_out_linear_or_curved(wrong):
    results = dpd("y ~ s(.)", sample(wrong=wrong)).fit()
    assert results.shapes.to_dict() == RIGHT
    assert error(results) < 0.12
    assert error(results.average()) < 0.12
    assert results.inclusion.index.tolist() == ["a", "b", "c", "s(a)", "s(b)", "s(c)"]
    assert set(results.discoveries(0.01).index) == {"a", "b", "s(b)"}


def test_the_fit_and_its_errors_are_those_of_penalized_least_squares():
    results = dpd("y ~ a + s(b)", sample(), alpha=0, penalty=None).fit(cov_type="nonrobust")
    X = results.model.exog
    y = results.model.endog
    coef = results.params.to_numpy()
    curved = results.params.index.str.startswith("s(")
    # The normal equations give the one penalty that the curve's coefficients share.
    penalties = (X.T @ (y - X @ coef) / coef)[curved]
    assert_allclose(penalties, penalties[0], rtol=1e-3)
    inverse = np.linalg.inv(X.T @ X + np.diag(curved * penalties[0]))
    freedom = np.trace(inverse @ X.T @ X)
    assert_allclose(results.df_resid, len(y) - freedom, rtol=1e-5)
    variance = np.sum((y - X @ coef) ** 2) / (len(y) - freedom)
    assert_allclose(results.bse, np.sqrt(variance * inverse.diagonal()), rtol=0.01)
    # The penalty is near the one that restricted maximum likelihood gives.
    spent = freedom - 3
    assert_allclose(penalties[0], variance * spent / np.sum(coef[curved] ** 2), rtol=0.3)


def test_a_straight_truth_gives_the_straight_fit():
    data = sample().eval("y = y - 0.7 * b**2 + b")
    straight = dpd("y ~ .", data).fit()
    smooth = dpd("y ~ s(.)", data).fit()
    assert_allclose(smooth.params[straight.params.index], straight.params, rtol=1e-6)
    far = pd.DataFrame({"a": [50.0], "b": [-9.0]})
    assert_allclose(smooth.predict(far), straight.predict(far), rtol=1e-6)


def test_a_curve_is_level_beyond_the_data():
    data = sample().eval("y = y + 2 * b")
    results = dpd("y ~ s(.)", data).fit()
    new = pd.DataFrame({"a": 0.0, "b": [data.b.max(), 5, 1e6], "c": 0.0})
    for fit in (results, results.average()):
        assert np.ptp(fit.predict(new)) < 1e-6
    assert_allclose(results.predict(data), results.fittedvalues)


@pytest.mark.parametrize(("b", "y"), [(8.0, -15.0), (-999.0, 0.0), (1.9, 15.0)])
def test_a_curve_does_not_chase_a_cluster_of_wrong_rows(b, y):
    data = sample()
    noise = np.random.default_rng(1).normal(0, 0.05, (2, 24))
    data.loc[:23, "b"] = b + noise[0] * (b > 0)
    data.loc[:23, "y"] = y + noise[1]
    assert error(dpd("y ~ s(.)", data).fit()) < 0.2


def test_a_skewed_column_gets_its_logarithm():
    rng = np.random.default_rng(2)
    data = pd.DataFrame({"x": rng.lognormal(0, 1.2, 500)})
    results = dpd("y ~ s(x)", data.assign(y=np.log(data.x) + 0.3 * rng.normal(size=500))).fit()
    assert np.std(results.fittedvalues - np.log(data.x)) < 0.1
    assert results.outliers.mean() < 0.02


def test_units_and_the_order_of_rows_change_nothing():
    data = sample(wrong=0.05)
    first = dpd("y ~ s(.)", data).fit()
    other = data.assign(b=5e8 - 1e6 * data.b, y=data.y * 1e-4).sample(frac=1, random_state=0)
    second = dpd("y ~ s(.)", other).fit()
    assert_allclose(second.fittedvalues.sort_index() * 1e4, first.fittedvalues, atol=2e-3)


def test_frequency_weights_are_repeated_rows():
    data = sample(150).assign(w=np.arange(150) % 3)
    weighted = dpd("y ~ s(a) + s(b)", data, freq_weights="w").fit()
    repeated = dpd("y ~ s(a) + s(b)", data.loc[data.index.repeat(data.w)]).fit()
    assert_allclose(weighted.params, repeated.params, atol=2e-3)
    assert_allclose(weighted.bse, repeated.bse, rtol=0.01)


def responses(eta, rng):
    latent = 2 * eta + rng.logistic(size=len(eta))
    times = np.exp(eta) * rng.weibull(2, len(eta))
    return {
        "binomial": {"y": 1 * (latent > 0)},
        "poisson": {"y": rng.poisson(np.exp(eta + 1))},
        "negative_binomial": {"y": rng.poisson(np.exp(eta + 1) * rng.gamma(4, 0.25, len(eta)))},
        "gamma": {"y": np.exp(eta) * rng.gamma(4, 0.25, len(eta))},
        "tweedie": {"y": rng.gamma(rng.poisson(np.exp(eta / 2)), np.exp(eta / 2))},
        "ordinal": {"y": np.digitize(latent, [-1, 1])},
        "multinomial": {"y": np.array(list("uvw"))[np.digitize(latent, [-1, 1])]},
        "weibull": {"y": np.minimum(times, 3), "seen": times < 3},
    }


@pytest.mark.parametrize("family", responses(np.zeros(1), np.random.default_rng(0)))
def test_every_family_finds_the_curve(family):
    data = sample(400)
    data = data.assign(**responses(mean_of(data), np.random.default_rng(3))[family])
    status = {"status": "seen"} if family == "weibull" else {}
    results = dpd("y ~ s(.)", data, family=family, **status).fit()
    assert results.shapes.to_dict() == RIGHT
    assert results.inclusion["s(b)"] > 0.99
    assert results.terms().loc["s(b)", "pvalue"] < 1e-6
    assert "s(b)[" not in str(results.summary()) + str(results.average().summary())
    assert set(results.ratios().index.get_level_values(-1)) == {"Intercept", "a", "b"}
    assert len(results.plot_effect("b").axes[0].lines) > 1


@pytest.mark.parametrize(
    ("model", "fit"),
    [
        ({"sampling_weights": "w"}, {}),
        ({"var_weights": "w"}, {}),
        ({}, {"cov_type": "cluster", "cov_kwds": {"groups": "g"}}),
        ({}, {"cov_type": "HAC"}),
        ({"alpha": "auto"}, {}),
        ({"errors": "t"}, {}),
        ({"spread": "a"}, {}),
        ({"penalty": "scad"}, {}),
        ({"groups": False}, {}),
    ],
)
def test_curves_go_with_the_other_arguments(model, fit):
    data = sample(wrong=0.05).assign(w=1 + np.arange(300) % 3 / 2, g=np.arange(300) % 50)
    results = dpd("y ~ s(a) + s(b) + s(c)", data, **model).fit(**fit)
    assert results.shapes.to_dict() == RIGHT
    assert error(results) < 0.13
    assert np.isfinite(results.bse).all()


def test_a_curve_goes_with_fixed_effects():
    data = sample(600).assign(g=np.arange(600) % 100)
    data["y"] += np.sin(data.g)
    results = dpd("y ~ s(a) + s(b) + s(c) + C(g)", data, unpenalized="C(g)").fit()
    assert results.shapes.to_dict() == RIGHT
    assert_allclose(results.params["a"], 0.8, atol=0.06)
    assert results.plot_effect("b").axes[0].get_xlabel() == "b"


def test_a_missing_cell_costs_a_row_only_in_a_selected_column():
    data = sample()
    data.loc[:9, "b"] = np.nan
    data.loc[100:199, "c"] = np.nan
    results = dpd("y ~ s(.)", data).fit()
    assert results.shapes.to_dict() == RIGHT
    assert results.nobs == 290
    assert results.predict(data).isna().sum() == 10
    assert results.average().predict(data).notna().all()


def test_a_kept_curve_is_smoothed_even_if_it_is_straight():
    results = dpd("y ~ s(.)", sample(), unpenalized="s(c)").fit()
    assert results.shapes["c"] == "curved"
    test = results.terms().loc["s(c)"]
    assert test["pvalue"] > 0.01
    assert test["df"] < len(test["columns"]) / 2


def test_a_kept_treatment_is_adjusted_for_a_curved_confounder():
    rng = np.random.default_rng(4)
    data = sample(300)
    data["dose"] = data.c**2 + 0.3 * rng.normal(size=300)
    data["y"] += 0.15 * data.c**2
    results = dpd("y ~ s(.)", data, unpenalized="dose").fit()
    reference = smf.ols("y ~ dose + a + I(b**2) + I(c**2)", data).fit()
    assert results.shapes["c"] == "curved"
    assert_allclose(results.params["dose"], reference.params["dose"], atol=reference.bse["dose"])
    assert_allclose(results.bse["dose"], reference.bse["dose"], rtol=0.35)


def test_the_marginal_effect_of_a_curve_is_its_mean_derivative():
    data = sample().query("b > -1")
    results = dpd("y ~ s(.)", data).fit()
    margins = results.get_margeff()
    assert margins.names == ["a", "b"]
    assert_allclose(margins.margeff, [0.8, 1.4 * data.b.mean()], atol=0.15)


@pytest.mark.parametrize("remove_data", [False, True])
def test_a_saved_curve_comes_back_whole(remove_data):
    results = dpd("y ~ s(a) + s(np.abs(b) ** 0.5) + s(c)", sample(wrong=0.05)).fit()
    results.average()
    file = io.BytesIO()
    results.save(file, remove_data)
    file.seek(0)
    loaded = robpen.Results.load(file)
    new = sample(20, 5) * 1.5
    assert loaded.shapes.equals(results.shapes)
    assert str(loaded.summary(alpha=0.1)) == str(results.summary(alpha=0.1))
    for one, other in ((loaded, results), (loaded.average(), results.average())):
        frames = (each.get_prediction(new).summary_frame() for each in (one, other))
        assert_allclose(*frames, rtol=1e-6)
    if not remove_data:
        influences = (each.get_influence().influence for each in (loaded, results))
        assert_allclose(*influences, atol=1e-6)


def test_what_fits_again_keeps_the_curves():
    results = dpd("y ~ s(.)", sample(wrong=0.05)).fit()
    assert results.validate(3).concordance > 0.8
    assert results.multi_split(4).loc["a", "pvalue"] < 1e-6
    assert_allclose(results.debias("a").loc["a", "coef"], 0.8, atol=0.08)
    assert results.compare().loc["a", "ml_std_err"] > results.bse["a"]
    assert results.check_optimality()


def test_the_estimators_take_curves_and_pairs():
    data = sample(wrong=0.05).eval("y = y + a * b")
    X = data[["a", "b", "c"]].to_numpy()
    estimator = DPDRegressor(curves=True, pairs=True).fit(X, data.y)
    assert_allclose(
        estimator.predict(X), dpd("y ~ s(.) + .**2", data).fit().fittedvalues, atol=1e-3
    )
    assert estimator.coef_.shape == (3,)
    labels = data.b.abs() + np.random.default_rng(0).normal(0, 0.3, 300) > 1
    assert DPDClassifier(curves=True, average=True).fit(X, labels).score(X, labels) > 0.8


def test_the_summary_has_one_line_for_a_curve():
    results = dpd("y ~ s(.)", sample()).fit()
    names = [row[0] for row in results.summary().coefficients[1:]]
    assert names == ["Intercept", "a", "b", f"s(b) ({results.df_model - 2:.1f} df)"]
    assert [t.get_text() for t in results.plot_coefficients().axes[0].get_yticklabels()] == [
        "a",
        "b",
    ]


def test_a_plain_formula_says_which_column_bends():
    data = sample(wrong=0.05).rename(columns={"b": "dose (mg)"})
    formula = "y ~ . + s(Q('dose (mg)'))"
    results = dpd("y ~ .", data).fit()
    assert results.shapes.empty
    assert any(f"Try the formula {formula}," in note for note in results.summary().notes)
    assert not any("bends" in note for note in dpd(formula, data).fit().summary().notes)


def test_columns_that_cannot_bend_enter_as_they_are():
    data = sample().assign(f=list("uv") * 150, flag=[0, 0, 1] * 100, same=1.0)
    names = dpd("y ~ s(.) - c", data).design.terms
    assert list(names) == ["f", "s(a)", "s(b)"]
    assert list(dpd("y ~ s(.) - s(a) + a - f", data).design.terms) == ["s(b)", "s(c)"]


def test_the_callers_own_function_s_comes_first():
    def s(x):
        return x**2

    assert_allclose(dpd("y ~ a + s(b)", sample()).fit().params["s(b)"], 0.7, atol=0.05)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ s(f)", "'f' is a factor"),
        ("y ~ s(a):b", "inside an interaction"),
        ("y ~ s(.)**2", "inside an interaction"),
        ("y ~ s(a, k=5)", "no other argument"),
        ("s(y) ~ a", "on the left"),
    ],
)
def test_a_misused_curve_is_refused(formula, message):
    with pytest.raises(ValueError, match=message):
        dpd(formula, sample().assign(f=list("uv") * 150))


def test_a_column_cannot_have_the_name_of_a_curve():
    with pytest.raises(ValueError, match="both named 's\\(a\\)'"):
        dpd("y ~ s(.)", sample().rename(columns={"c": "s(a)"}))


def test_the_papers_literal_objective_takes_no_curves():
    with pytest.raises(ValueError, match="normalize_loss=True"):
        dpd("y ~ s(.)", sample()).fit(normalize_loss=False)


def drawn(ax, gid):
    return [line.get_xydata() for line in ax.lines if line.get_gid() == gid]


def test_the_plot_of_an_effect_has_the_fit_its_band_and_the_flagged_rows():
    data = sample(wrong=0.05)
    results = dpd("y ~ s(.)", data).fit()
    ax = results.plot_effect("s(b)").axes[0]
    b, line = drawn(ax, "effect")[0].T
    typical = pd.DataFrame({"a": data.a[~results.outliers].mean(), "b": b})
    prediction = results.get_prediction(typical)
    assert_allclose(line, prediction.predicted_mean, atol=1e-8)
    band = ax.collections[0].get_paths()[0].vertices[:, 1]
    assert_allclose([band.min(), band.max()], np.quantile(prediction.conf_int(), [0, 1]))
    assert sum(map(len, drawn(ax, "flagged"))) == results.outliers.sum()
    b, partial = drawn(ax, "rows")[0].T
    assert_allclose(np.std(partial - 0.7 * b**2), 0.5, rtol=0.15)


def test_the_plot_of_a_pair_has_a_line_for_each_level():
    data = sample().assign(f=list("uvw") * 100)
    data["y"] += data.a * (data.f == "v")
    results = dpd("y ~ s(b) + a * f", data).fit()
    slopes = [
        np.polyfit(*line.T, 1)[0] for line in drawn(results.plot_effect("f:a").axes[0], "effect")
    ]
    assert_allclose(slopes, [0.8, 1.8, 0.8], atol=0.12)


def test_the_probabilities_can_follow_the_columns():
    results = dpd("y ~ c + a + b + I(b**2)", sample()).fit()
    ax = results.plot_inclusion(order="columns").axes[0]
    tips = sorted(tuple(each[1]) for spikes in ax.collections for each in spikes.get_segments())
    assert_allclose([height for _, height in tips], results.inclusion)
