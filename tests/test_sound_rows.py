"""The default is right whether or not the sound rows are of the textbook kind."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from cases import draw
from matplotlib import pyplot
from numpy.testing import assert_allclose
from scipy import special

import robpen
from robpen.datasets import simulate
from robpen.sklearn import DPDRegressor


def words(results):
    return " ".join(str(results.summary()).split())


def columns(seed, n=500, p=8):
    rng = np.random.default_rng(seed)
    return rng, rng.standard_normal((n, p))


def noisy_group():
    rng, X = columns(12, 400)
    data = pd.DataFrame(X).add_prefix("x").assign(site=np.repeat(list("abcd"), 100))
    return data.assign(y=X[:, 0] + rng.standard_normal(400) * np.where(data.site == "c", 5, 1))


def test_a_factor_that_changes_only_the_variance():
    data = noisy_group()
    results = robpen.dpd("y ~ .", data).fit()
    assert results.support.tolist() == ["x0"]
    assert_allclose(results.spread_params, [0, np.log(5), 0], atol=0.25)
    assert results.outliers.mean() < 0.01
    assert "Sigma varies with site" in words(results)
    assert "log sigma: site[T.c]" in words(robpen.dpd("y ~ .", data, spread="site").fit())
    assert len(results.predict({"x0": [0.0]})) == 1
    bounds = results.get_prediction({"x0": [0, 0], "site": ["a", "c"]}).conf_int(obs=True)
    assert_allclose(bounds, [[-2, 2], [-10, 10]], rtol=0.2)


def test_sigma_may_grow_with_the_fitted_value():
    rng, X = columns(1, 3000)
    mean = X[:, :4].sum(axis=1)
    y = mean + np.exp(0.3 * mean) * rng.standard_normal(3000)
    results = robpen.DPD(y[:600], X[:600]).fit()
    assert results.spread_params.to_dict() == {"fitted": pytest.approx(0.3, abs=0.05)}
    low, high = results.get_prediction(X[600:]).conf_int(obs=True).to_numpy().T
    inside = (low < y[600:]) & (y[600:] < high)
    assert min(inside[mean[600:] > 1].mean(), inside[mean[600:] < -1].mean()) > 0.9


@pytest.mark.parametrize("errors", ["auto", "skewed"])
@pytest.mark.parametrize("side", [1, -1])
def test_skewed_errors_keep_their_mean_beside_outliers(side, errors):
    rng, X = columns(2, 1500)
    y = X[:, 0] + side * (rng.exponential(size=1500) - 1) + 30 * (np.arange(1500) < 100)
    results = robpen.DPD(y, X, errors=errors).fit()
    assert results.skewness is None if errors == "auto" else side * results.skewness > 1.8
    assert results.params["Intercept"] == pytest.approx(0, abs=0.08)
    assert results.outliers[:100].all()
    assert results.outliers[100:].mean() < 0.01
    assert results.check_optimality()


def test_a_column_that_spreads_skewed_errors_gets_no_slope():
    rng, X = columns(3, 800)
    results = robpen.DPD(X[:, 0] + (rng.gamma(2, size=800) - 2) * np.exp(0.5 * X[:, 3]), X).fit()
    assert results.support.tolist() == ["x1"]
    assert results.spread_params.to_dict() == {"x4": pytest.approx(0.5, abs=0.08)}


@pytest.mark.parametrize("shift", [5, 6])
@pytest.mark.parametrize("n", [200, 3000])
def test_a_shifted_tenth_is_outliers_and_not_skew(n, shift):
    rng, X = columns(4, n)
    wrong = np.arange(n) % 10 == 0
    results = robpen.DPD(X[:, 0] + rng.standard_normal(n) + shift * wrong, X).fit()
    assert results.outliers[wrong].mean() > 0.85
    assert abs(results.params["Intercept"]) < 3 * n**-0.5


@pytest.mark.parametrize("where", ["anywhere", "at one end"])
def test_many_rows_a_few_sigma_out_do_not_drag_the_fit(where):
    rng, X = columns(5, 1500, 4)
    wrong = rng.random(1500) < 0.25 if where == "anywhere" else X[:, 0] > 0.8
    y = X[:, 0] + rng.standard_normal(1500) + 6 * wrong
    results = robpen.DPD(y, X).fit()
    assert results.outliers[wrong].mean() > 0.98
    assert_allclose(results.params[:2], [0, 1], atol=0.12)
    assert robpen.DPD(y, X, alpha=0.3).fit().alpha == 0.3


@pytest.mark.parametrize("kind", ["rounded", "mostly zero"])
def test_a_tied_response(kind):
    rng, X = columns(6, 300)
    latent = 0.8 * X[:, 0] + 0.6 * X[:, 1] + 0.7 * rng.standard_normal(300)
    y = np.round(latent / 2) if kind == "rounded" else np.maximum(latent - 0.3, 0)
    results = robpen.DPD(y, X).fit()
    assert results.support.tolist()[:2] == ["x1", "x2"]
    assert_allclose(results.params[:3], sm.OLS(y, sm.add_constant(X[:, :2])).fit().params, atol=0.1)
    assert np.isfinite(results.bse).all()


@pytest.mark.parametrize(
    ("family", "dispersion", "zeros"),
    [
        ("gamma", 5, 0),
        ("gamma", 0.5, 0.4),
        ("negative_binomial", 6, 0),
        ("negative_binomial", 0.5, 0.3),
        ("poisson", 0.5, 0),
        ("poisson", 0.5, 0.3),
        ("poisson", 1e-9, 0.2),
    ],
)
def test_dispersed_and_zero_heavy_responses_keep_their_mean(family, dispersion, zeros):
    rng, X = columns(7, 1200)
    y = rng.gamma(1 / dispersion, dispersion * 50 * np.exp(0.7 * X[:, 0]))
    y = (y if family == "gamma" else rng.poisson(y)) * (rng.random(1200) >= zeros)
    results = robpen.DPD(y, X, family=family).fit()
    assert results.support.tolist() == ["x1"]
    assert results.fittedvalues.mean() == pytest.approx(y.mean(), rel=0.1)
    assert (results.dispersion or 0) == pytest.approx(dispersion, rel=0.15, abs=1e-3)
    assert (results.zero_share or 0) == pytest.approx(zeros, abs=0.04)
    assert results.outliers.mean() < 0.01
    other = DPDRegressor(model_params={"family": family}).fit(X, y)
    assert_allclose(other.predict(X), results.fittedvalues)


def overdispersed_trials():
    rng, X = columns(8, 200)
    hits = rng.binomial(80, special.expit(0.5 * X[:, 0] + 0.5 * rng.standard_normal(200)))
    return np.c_[hits, 80 - hits], X


def test_overdispersed_binomial_counts():
    y, X = overdispersed_trials()
    results = robpen.DPD(y, X, family="binomial").fit()
    assert results.support.tolist() == ["x1"]
    assert results.dispersion == pytest.approx(0.06, abs=0.02)
    assert results.outliers.mean() <= 0.01
    strict = robpen.DPD(y, X, family="binomial", dispersion=0, alpha=0.3).fit()
    assert strict.outliers.mean() > 0.1
    assert robpen.DPD(y, X, family="binomial", dispersion=0.2).fit().dispersion == 0.2
    with pytest.raises(ValueError, match="single trials"):
        robpen.DPD(y[:, 0] > 40, X, family="binomial", dispersion=0.2)


def test_rare_events_are_kept_and_debias_holds_its_level():
    rejected = []
    for seed in range(4):
        rng, X = columns(seed, 1500, 16)
        y = rng.random(1500) < special.expit(-5 + X[:, 0] + 0.7 * X[:, 1])
        results = robpen.DPD(y, X, family="binomial").fit()
        assert results.fittedvalues.sum() == pytest.approx(y.sum(), rel=0.15)
        assert results.outliers[y].mean() < 0.1
        rejected += list(results.debias(list(range(2, 16)))["pvalue"] < 0.05)
    assert np.mean(rejected) < 0.1


def test_alpha_rises_for_flipped_labels_but_not_for_events_that_the_columns_miss():
    flipped, clean = (simulate(f"logit-{s}", p=20, random_state=0) for s in ("flip", "clean"))
    assert robpen.DPD(flipped.y, flipped.X, family="binomial").fit().alpha == 0.7
    assert robpen.DPD(clean.y, clean.X, family="binomial").fit().alpha <= 0.3
    rng, X = columns(9, 2000)
    y = (X[:, 0] + 0.2 * rng.standard_normal(2000) > 1.5) | (rng.random(2000) < 0.07)
    assert robpen.DPD(y, X, family="binomial").fit().fittedvalues.mean() > 0.92 * y.mean()


@pytest.mark.parametrize(
    ("family", "level", "dispersion"),
    [("poisson", 0.2, 0), ("negative_binomial", 300, 8), ("gamma", 1e4, 6), ("binomial", 0.03, 0)],
)
def test_on_clean_data_the_default_is_close_to_maximum_likelihood(family, level, dispersion):
    found = []
    for seed in range(25):
        rng, X = columns(seed, 600, 4)
        mean = level * np.exp(0.7 * X[:, 0])
        y = rng.gamma(1 / dispersion, dispersion * mean) if dispersion else mean
        y = {"gamma": y, "binomial": rng.random(600) < y / (1 + y)}.get(family, rng.poisson(y))
        ours, ml = (robpen.DPD(y, X, family=family, alpha=a, penalty=None).fit() for a in (None, 0))
        ours_off, ml_off = (fit.params.to_numpy()[1:] - [0.7, 0, 0, 0] for fit in (ours, ml))
        covered = np.mean(np.abs(ours_off) < 1.96 * ours.bse.to_numpy()[1:])
        found.append([ours_off @ ours_off, ml_off @ ml_off, covered, ours.outliers.mean()])
    error, least, coverage, flagged = np.mean(found, axis=0)
    assert error < 1.4 * least
    assert coverage > 0.89
    assert flagged < 0.005


@pytest.mark.parametrize("scenario", ["B-clean", "B-y", "B-x", "B-lev", "poisson-y"])
def test_textbook_data_get_the_textbook_fit(scenario):
    sample, poisson = simulate(scenario, p=60, random_state=1), "poisson" in scenario
    strict = {"dispersion": 0, "zero_inflation": False} if poisson else {"errors": "normal"}
    options = {"family": "poisson" if poisson else "gaussian"}
    results = robpen.DPD(sample.y, sample.X, **options).fit()
    other = robpen.DPD(sample.y, sample.X, alpha=results.alpha, spread=None, **strict, **options)
    assert results.params.equals(other.fit().params)
    assert (results.skewness, results.zero_share, len(results.spread_params)) == (None, None, 0)
    assert results.alpha in (0.2, 0.3)


@pytest.mark.parametrize(
    ("options", "fitting"),
    [
        ({"alpha": 0}, {}),
        ({"spread": None}, {}),
        ({"penalty": None}, {"normalize_loss": False}),
    ],
)
def test_an_explicit_choice_is_used_as_given(options, fitting):
    rng, X = columns(10)
    y = X[:, 0] + rng.exponential(size=500) * np.exp(0.5 * X[:, 1])
    results = robpen.DPD(y, X, **options).fit(**fitting)
    assert results.skewness is None
    assert results.spread_params.empty


def test_compare_sets_the_fit_beside_least_squares_and_tests_the_difference():
    found = []
    for seed in range(40):
        y, X = draw(n=150, p=2, seed=seed)
        table = robpen.DPD(y, X, penalty=None).fit().compare()
        found.append(table[["difference", "std_err"]].to_numpy()[1:])
    ols = sm.OLS(y, sm.add_constant(X)).fit(cov_type="HC2")
    assert_allclose(table[["ml", "ml_std_err"]].T, [ols.params, ols.bse], rtol=1e-6)
    differences, errors = np.concatenate(found).T
    assert differences.std() == pytest.approx(np.sqrt(np.mean(errors**2)), rel=0.25)
    assert (robpen.DPD(y, X, alpha=0).fit().compare()["pvalue"] == 1).all()


def test_the_summary_gives_both_answers_if_a_long_tail_changes_one():
    rng, X = columns(11, 2000, 3)
    X[:, 1] = X[:, 1] > 0
    tail = (rng.random(2000) < 0.05 + 0.2 * X[:, 1]) * np.exp(1 + rng.standard_normal(2000))
    y = X[:, 0] + rng.standard_normal(2000) + tail
    results = robpen.DPD(y, X, unpenalized="x2").fit()
    ours, typical = results.compare().loc["x2", ["coef", "dpd"]]
    given = robpen.DPD(y, X[:, :2], alpha=0.3, spread=None, penalty=None).fit()
    assert typical == pytest.approx(given.params["x2"], rel=1e-4)
    assert ours == pytest.approx(0.2 * np.exp(1.5), abs=0.3)
    assert f"{ours:.3g} against {typical:.3g} for x2" in words(results)


def wider_fits():
    y, X = draw("negative_binomial")
    yield robpen.dpd("y ~ .", noisy_group(), errors="skewed", spread="site")
    yield robpen.dpd("y ~ .", noisy_group().eval("y = y + x0 + 90 * (index < 9)"))
    yield robpen.DPD(y * (np.arange(200) > 60), X, family="negative_binomial")
    yield robpen.LogDPD(draw("gamma")[0] * (np.arange(200) > 60), X, family="gamma")
    yield robpen.DPD(*overdispersed_trials(), family="binomial")


@pytest.mark.parametrize(
    "model", [*wider_fits()], ids=["skewed", "spread", "counts", "gamma", "trials"]
)
def test_a_wider_model_has_every_report(model):
    results = model.fit()
    assert "nan" not in words(results).split()
    assert np.isfinite(results.get_influence().gross_error_sensitivity).all()
    assert not results.get_influence().summary_frame().isna().any().any()
    assert np.isfinite(results.compare()).all().all()
    assert np.isfinite(results.get_prediction().summary_frame()).all().all()
    assert np.isfinite(results.debias(results.params.index[3])).all().all()
    assert results.multi_split(2)["frequency"].max() == 1
    assert results.check_optimality()
    for plot in ("path", "outlier_map", "diagnostics", "influence"):
        pyplot.close(getattr(results, f"plot_{plot}")())
    for other in ({"criterion": "cv", "cv": 3}, {"refit": False}, {"cov_type": "model"}):
        assert_allclose(model.fit(**other).bse.iloc[1], results.bse.iloc[1], rtol=0.35)


def test_real_counts_and_labels_keep_their_totals(real_data):
    visits = real_data("nmes.csv.gz")
    fitted = robpen.dpd("visits ~ .", visits, family="poisson").fit().fittedvalues
    assert fitted.mean() == pytest.approx(visits["visits"].mean(), rel=0.1)
    churn = real_data("suite/churn.csv.gz")
    fitted = robpen.dpd("y ~ .", churn, family="binomial").fit().fittedvalues
    assert fitted.mean() == pytest.approx(churn["y"].mean(), rel=0.1)


def test_a_given_spread_allows_for_a_rare_reference_level_but_not_for_a_constant():
    data = noisy_group()
    data.loc[0, "site"] = "A"
    results = robpen.dpd("y ~ .", data, spread="site", unpenalized="site").fit()
    assert_allclose(results.spread_params, [0, np.log(5), 0], atol=0.3)
    with pytest.raises(ValueError, match="spread: its columns are constant"):
        robpen.dpd("y ~ .", data.assign(k=2.0), spread="k").fit()


@pytest.mark.parametrize("named", [{}, {"errors": "skewed", "spread": "x2"}])
def test_a_wider_fit_is_equivariant_and_counts_frequency_weights(named):
    rng, X = columns(13, 300, 4)
    y = X[:, 0] + (rng.gamma(2, size=300) - 2) * np.exp(0.5 * X[:, 1])
    counts = rng.integers(0, 4, 300)
    one = robpen.Renyi(y, X, freq_weights=counts, **named).fit()
    y, X = 7 - 1e6 * np.repeat(y, counts), np.repeat(X, counts, axis=0) / 100
    other = robpen.LogDPD(y, X, **named).fit()
    assert (other.skewness or 0) == pytest.approx(-(one.skewness or 0), rel=1e-4)
    assert_allclose(other.spread_params, 100 * one.spread_params, rtol=1e-4)
    assert_allclose(other.bse[1:], 1e8 * one.bse[1:], rtol=1e-3)


def test_tails_that_are_heavy_on_both_sides_keep_the_more_precise_divergence():
    rng, X = columns(14, 3000, 3)
    y = X[:, 0] + rng.standard_t(3, 3000)
    results = robpen.DPD(y, X).fit()
    assert results.params.equals(robpen.DPD(y, X, alpha=0.3, spread=None).fit().params)
    assert results.outliers.mean() < 0.005
    bounds = results.get_prediction(np.zeros((1, 3))).conf_int(obs=True)
    assert_allclose(bounds, [[-3.18, 3.18]], rtol=0.1)


@pytest.mark.parametrize("far", [15, 1e6])
def test_a_few_far_cells_do_not_hold_a_logistic_slope(far):
    rng = np.random.default_rng(1)
    X = rng.uniform(-1, 1, (800, 6))
    y = 1.0 * (rng.logistic(size=800) < X[:, :2] @ [1.2, -0.8])
    clean = robpen.DPD(y, X, family="binomial").fit()
    wrong = np.flatnonzero(y == 0)[:2]
    X[wrong, 0] = far
    results = robpen.DPD(y, X, family="binomial").fit()
    assert results.params["x1"] == pytest.approx(clean.params["x1"], rel=0.05)
    assert np.flatnonzero(results.outliers).tolist() == wrong.tolist()


@pytest.mark.parametrize("seed", range(3))
def test_rows_beyond_a_jump_in_the_mean_are_sound(seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((1500, 2))
    y = 3 * X[:, 0] + (X[:, 0] < -1.3) * rng.normal(9, 1, 1500) + 0.7 * rng.standard_t(5, 1500)
    assert robpen.DPD(y, X).fit().outliers.sum() < 10


@pytest.mark.parametrize("seed", range(3))
def test_rare_events_that_gather_where_they_are_least_likely_are_resisted(seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((2000, 5))
    eta = -4 + X[:, :2] @ [1.5, -1]
    y = 1.0 * (rng.logistic(size=2000) < eta)
    y[(eta < np.quantile(eta, 0.15)) & (rng.random(2000) < 0.1)] = 1
    assert robpen.DPD(y, X, family="binomial").fit().params["x1"] == pytest.approx(1.5, abs=0.35)


@pytest.mark.parametrize("family", ["gamma", "negative_binomial"])
def test_the_order_of_the_rows_of_a_tall_table_does_not_matter(family):
    y, X = draw(family, n=9000)
    y[::12] = 5 * y[::12] + 10
    order = np.random.default_rng(0).permutation(9000)
    fits = (
        robpen.DPD(y, X, family=family).fit(),
        robpen.DPD(y[order], X[order], family=family).fit(),
    )
    assert fits[0].outliers.to_numpy()[order].tolist() == fits[1].outliers.tolist()
    assert_allclose(fits[0].summary_frame(), fits[1].summary_frame(), rtol=1e-6, atol=1e-12)
