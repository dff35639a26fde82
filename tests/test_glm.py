"""Generalized linear models against statsmodels and scikit-learn, and under contamination."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from cases import FAMILIES, MODELS, draw, draw_for, frame, label
from numpy.testing import assert_allclose
from scipy import special, stats
from sklearn.linear_model import LogisticRegression

import robpen
from robpen.datasets import simulate
from robpen.exceptions import SeparationWarning
from robpen.families import NegativeBinomial, Rows

links = sm.families.links
STATSMODELS = {
    "logit": ("binomial", sm.families.Binomial(), None),
    "probit": ("binomial", sm.families.Binomial(links.Probit()), None),
    "cloglog": ("binomial", sm.families.Binomial(links.CLogLog()), None),
    "loglog": ("binomial", sm.families.Binomial(links.LogLog()), None),
    "poisson": ("poisson", sm.families.Poisson(), None),
    "gamma": ("gamma", sm.families.Gamma(links.Log()), 0.3),
    "negative_binomial": ("negative_binomial", sm.families.NegativeBinomial(alpha=0.3), 0.3),
    "gaussian": ("gaussian", sm.families.Gaussian(), None),
}


@pytest.mark.parametrize("key", STATSMODELS)
@pytest.mark.parametrize(
    ("model", "options"), [(robpen.DPD, {"alpha": 0}), (robpen.Bregman, {"q": "deviance"})]
)
def test_the_likelihood_fit_equals_statsmodels(model, options, key):
    name, family, dispersion = STATSMODELS[key]
    y, X = draw(name, p=3)
    rng = np.random.default_rng(1)
    offset, weights = 0.3 * rng.standard_normal(200), rng.integers(1, 4, 200)
    rows = np.repeat(np.arange(200), weights)
    reference = sm.GLM(y[rows], sm.add_constant(X[rows]), family, offset=offset[rows])
    truth = reference.fit(reference.fit().params, method="newton", tol=1e-13, cov_type="HC0")
    results = model(
        y,
        X,
        family=family,
        dispersion=dispersion,
        penalty=None,
        offset=offset,
        freq_weights=weights,
        **options,
    ).fit(cov_type="HC0")
    assert_allclose(results.params, truth.params, rtol=1e-7)
    assert_allclose(results.bse, truth.bse, rtol=1e-6)
    assert_allclose(results.predict(X[rows], offset=offset[rows]), truth.fittedvalues, rtol=1e-6)


def test_grouped_counts_equal_statsmodels():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.standard_normal(40), "m": rng.integers(1, 3000, 40)})
    data["s"] = rng.binomial(data.m, special.expit(data.x))
    data["f"] = data.m - data.s
    truth = sm.GLM(data[["s", "f"]], sm.add_constant(data.x), sm.families.Binomial()).fit()
    results = robpen.dpd("s + f ~ x", data, family="binomial", alpha=0, penalty=None).fit(
        cov_type="model"
    )
    assert_allclose(results.params, truth.params, rtol=1e-7)
    assert_allclose(results.bse, truth.bse, rtol=1e-5)
    data.loc[:3, ["s", "f"]] = [900, 5]
    robust = robpen.dpd("s + f ~ x", data, family="binomial").fit()
    assert_allclose(robust.params, [0, 1], atol=0.05)
    assert robust.outliers[:4].all()


def test_the_estimated_dispersion_is_the_maximum_likelihood_one():
    y, X = draw("negative_binomial", p=2)
    truth = sm.NegativeBinomial(y, sm.add_constant(X)).fit(method="newton", disp=0, cov_type="HC0")
    results = robpen.DPD(y, X, family="negative_binomial", alpha=0, penalty=None).fit(
        cov_type="HC0"
    )
    assert_allclose([*results.params, results.dispersion], truth.params, rtol=1e-6)
    assert_allclose([*results.bse, results.scale_bse], truth.bse, rtol=1e-5)


def test_the_logistic_lasso_equals_scikit_learn():
    y, X = draw("binomial", p=30)
    net = {"l1_ratio": 1} if LogisticRegression().penalty != "l2" else {"penalty": "l1"}
    truth = LogisticRegression(C=1 / (200 * 0.03), solver="saga", tol=1e-12, max_iter=10_000, **net)
    truth.fit(X, y)
    model = robpen.DPD(y, X, family="binomial", alpha=0, penalty="lasso", standardize=False)
    assert_allclose(
        model.fit(0.03, refit=False).params, np.r_[truth.intercept_, truth.coef_[0]], atol=1e-7
    )


@pytest.mark.parametrize("model", MODELS, ids=label)
@pytest.mark.parametrize("refit", [True, False])
def test_frequency_weights_equal_repeated_rows(model, refit):
    y, X = draw_for(model, n=120)
    weights = np.random.default_rng(2).integers(0, 4, 120)
    rows = np.repeat(np.arange(120), weights)
    weighted = model[0](y, X, freq_weights=weights, **model[1]).fit(refit=refit)
    repeated = model[0](y[rows], X[rows], **model[1]).fit(refit=refit)
    assert_allclose(weighted.params, repeated.params, rtol=1e-5)
    assert_allclose(weighted.bse, repeated.bse, rtol=1e-4)
    assert weighted.nobs == len(rows)


def test_exposure_is_a_logged_offset_and_may_be_a_column():
    y, X = draw("poisson")
    time = np.linspace(1, 3, 200)
    named = robpen.dpd("y ~ .", frame(y, X).assign(t=time), family="poisson", exposure="t").fit()
    logged = robpen.DPD(y, X, family="poisson", offset=np.log(time)).fit()
    assert_allclose(named.params, logged.params)
    assert_allclose(np.exp(named.predict(which="linear")), named.predict())
    assert_allclose(named.ratios()[["lower", "upper"]], np.exp(named.conf_int()))
    assert_allclose(named.ratios()["pvalue"], named.pvalues)


@pytest.mark.parametrize(
    ("scenario", "family"), [("poisson-y", "poisson"), ("logit-flip", "binomial")]
)
def test_the_default_finds_the_support_among_many_columns(scenario, family):
    sample = simulate(scenario, random_state=0)
    results = robpen.DPD(sample.y, sample.X, family=family).fit()
    assert np.flatnonzero(results.params[1:]).tolist() == sample.support.tolist()
    assert results.outliers[sample.outliers].mean() > 0.9


@pytest.mark.parametrize("family", FAMILIES[2:])
@pytest.mark.parametrize("model", [robpen.DPD, robpen.LogDPD])
@pytest.mark.parametrize("criterion", ["ebic", "hbic"])
def test_gross_responses_leave_the_fit_and_the_dispersion_alone(model, family, criterion):
    y, X = draw(family, p=40)
    clean = model(y[20:], X[20:], family=family).fit(criterion=criterion)
    y[:20] = 50 * y[:20] + 1000
    results = model(y, X, family=family).fit(criterion=criterion)
    assert_allclose(results.params, clean.params, atol=0.1)
    assert results.outliers[:20].all()
    assert (results.dispersion or 1) == pytest.approx(clean.dispersion or 1, rel=0.2)


@pytest.mark.parametrize("level", [-2.5, 7, 15])
def test_poisson_means_may_be_tiny_or_huge(level):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((600, 30))
    y = rng.poisson(np.exp(level + X[:, 0] - 0.7 * X[:, 1]))
    y[:30] = 3 * y[:30] + 40
    results = robpen.DPD(y, X, family="poisson").fit()
    assert results.support.tolist() == ["x1", "x2"]
    assert np.abs((results.params[:3] - [level, 1, -0.7]) / results.bse).max() < 3.5


def test_flags_follow_the_tail_probability():
    y, X = draw("poisson")
    y[:10] += np.arange(10) * 3
    results = robpen.DPD(y, X, family="poisson").fit()
    law = stats.poisson(results.fittedvalues)
    assert (
        results.outliers.tolist() == (2 * np.minimum(law.cdf(y), law.sf(y - 1)) < 0.0027).tolist()
    )
    y, X = draw("binomial")
    y[np.argmax(X[:, 0] - X[:, 1])] = 0
    results = robpen.DPD(y, X, family="binomial").fit()
    assert results.outliers.any()
    assert results.outliers.tolist() == (results.resid.abs() > 0.975).tolist()


@pytest.mark.parametrize("penalty", ["scad", None])
@pytest.mark.parametrize("model", [robpen.DPD, robpen.Bregman])
def test_separation_is_named_and_has_no_p_values(model, penalty):
    X = draw(n=60)[1]
    with pytest.warns(SeparationWarning, match="Separation: x1"):
        results = model(X[:, 0] > 0, X, family="binomial", penalty=penalty).fit()
    assert results.pvalues.isna().all()
    assert np.isfinite(results.params).all()
    assert "Separation" in str(results.summary())


def test_the_lasso_stays_finite_under_separation():
    X = draw(n=60)[1]
    results = robpen.DPD(X[:, 0] > 0, X, family="binomial", penalty="lasso").fit(refit=False)
    assert results.converged
    assert 0 < results.params["x1"] < 1e3


def test_separation_costs_no_true_column():
    X = draw(n=100)[1]
    with pytest.warns(SeparationWarning, match="Separation: x1, x2 can predict"):
        results = robpen.DPD(2 * X[:, 0] + X[:, 1] > 0, X, family="binomial").fit()
    assert results.support.tolist() == ["x1", "x2"]
    assert 1.5 < results.params["x1"] / results.params["x2"] < 2.7
    assert np.isfinite(results.conf_int()).all().all()


def test_a_level_with_only_zero_counts_is_separation():
    y, X = draw("poisson")
    dummy = np.arange(200) < 15
    with pytest.warns(SeparationWarning):
        results = robpen.DPD(y * ~dummy, np.c_[X, dummy], family="poisson", penalty=None).fit()
    assert results.pvalues.isna().tolist() == [False] * 7 + [True]
    assert -30 < results.params["x7"] < -3


def test_overdispersed_counts_are_described_as_negative_binomial():
    y, X = draw("poisson")
    assert robpen.DPD(y, X, family="poisson").fit().family.name == "poisson"
    rng = np.random.default_rng(0)
    y = rng.poisson(20 * np.exp(X[:, 0]) * rng.gamma(2, 0.5, 200))
    assert robpen.DPD(y, X, family="poisson").fit().family.name == "negative_binomial"
    results = robpen.DPD(y, X, family="negative_binomial").fit()
    assert results.dispersion == pytest.approx(0.5, abs=0.12)


@pytest.mark.parametrize(
    ("family", "value"),
    [("poisson", -1), ("poisson", -1.5), ("negative_binomial", 0.5), ("gamma", -2)],
)
def test_a_response_out_of_range_names_its_row(family, value):
    data = frame(*draw(family)).rename(index="r{}".format)
    data.loc["r7", "y"] = value
    with pytest.raises(ValueError, match=f"'y' is {value} in row 'r7'"):
        robpen.dpd("y ~ .", data, family=family)


def test_an_unsupported_link_is_refused():
    with pytest.raises(ValueError, match="takes the link identity or log, not inverse"):
        robpen.DPD(*draw("gamma"), family=sm.families.Gaussian(sm.families.links.InversePower()))


@pytest.mark.parametrize("seed", range(8))
def test_a_logistic_fit_keeps_no_noise_column_that_only_explains_awkward_rows(seed):
    sample = simulate("logit-clean", random_state=seed)
    results = robpen.DPD(sample.y, sample.X, family="binomial").fit()
    assert results.support.tolist() == ["x1", "x2", "x4", "x7", "x11"]


@pytest.mark.parametrize("largest", [30, 3000])
def test_the_negative_binomial_density_and_tails_equal_scipys(largest):
    rng = np.random.default_rng(0)
    y, eta = rng.integers(largest, size=200).astype(float), rng.normal(np.log(largest / 2), 1, 200)
    family, law = NegativeBinomial(), stats.nbinom(2, 2 / (2 + np.exp(eta)))
    assert_allclose(family.likelihood(Rows.of(y), eta, 0.5).log_f, law.logpmf(y))
    assert_allclose(family.tails(Rows.of(y), eta, 0.5), [law.cdf(y), law.sf(y - 1)])
