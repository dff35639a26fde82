"""Links other than a family's usual one."""

import io

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from cases import frame
from numpy.testing import assert_allclose
from scipy import optimize

import robpen
from robpen.sklearn import DPDClassifier, DPDRegressor

pytestmark = pytest.mark.filterwarnings("ignore:::statsmodels")
F, L = sm.families, sm.families.links
ML = {"alpha": 0, "penalty": None}


def binary(mean, rng):
    return 1.0 * (rng.random(len(mean)) < mean)


def count(mean, rng):
    return 1.0 * rng.poisson(mean)


def overdispersed(mean, rng):
    return count(mean * rng.gamma(5, 0.2, len(mean)), rng)


def positive(mean, rng):
    return rng.gamma(5, mean / 5)


def measurement(mean, rng):
    return mean + 3 * rng.standard_normal(len(mean))


# A family, its coefficients, and what draws a response.
CASES = {
    "binomial log": (F.Binomial(L.Log()), [-1.3, 0.6, -0.5], binary),
    "binomial identity": (F.Binomial(L.Identity()), [0.5, 0.2, -0.2], binary),
    "binomial cauchy": (F.Binomial(L.Cauchy()), [0, 2, -1.5], binary),
    "poisson identity": (F.Poisson(L.Identity()), [10, 4, -3], count),
    "poisson sqrt": (F.Poisson(L.Sqrt()), [3, 1, -0.7], count),
    "negative binomial": (F.NegativeBinomial(L.Identity(), 0.2), [20, 8, -7], overdispersed),
    "gamma inverse": (F.Gamma(), [0.01, 0.004, -0.003], positive),
    "gamma identity": (F.Gamma(L.Identity()), [100, 40, -30], positive),
    "gaussian log": (F.Gaussian(L.Log()), [3, 0.8, -0.5], measurement),
}
EACH = pytest.mark.parametrize("name", CASES)
NUMBERS = pytest.mark.parametrize("name", [name for name in CASES if CASES[name][2] is not binary])


def sample(name, n=600, p=2):
    (family, coef, respond), rng = CASES[name], np.random.default_rng(1)
    X = rng.uniform(-1, 1, (n, p))
    return family, frame(respond(family.link.inverse(coef[0] + X[:, :2] @ coef[1:]), rng), X)


@EACH
def test_maximum_likelihood_equals_statsmodels(name):
    family, data = sample(name)
    ours = robpen.dpd("y ~ .", data, family=family, **ML).fit(cov_type="HC0")
    model = smf.glm("y ~ x0 + x1", data, family=family)
    start = model.fit(start_params=CASES[name][1], tol=1e-13).params
    theirs = model.fit(start, method="newton", cov_type="HC0", max_start_irls=0)
    assert_allclose(ours.params, theirs.params, rtol=1e-5)
    assert_allclose(ours.bse, theirs.bse, rtol=1e-3)
    assert ours.llf == pytest.approx(theirs.llf, rel=1e-5)
    found, expected = (each.get_prediction(data[:4]).summary_frame() for each in (ours, theirs))
    assert_allclose(found[["mean", "mean_se"]], expected[["mean", "mean_se"]], rtol=1e-3)
    bounds = ["mean_ci_lower", "mean_ci_upper"]
    assert_allclose(found[bounds], np.sort(expected[bounds]), rtol=1e-3)
    assert ours.concordance > 0.6


@NUMBERS
def test_wrong_responses_leave_the_selection_and_the_fit(name):
    family, data = sample(name, p=30)
    clean = robpen.dpd("y ~ x0 + x1", data, family=family, **ML).fit()
    data.loc[:39, "y"] = 30 * data.y.max()
    results = robpen.dpd("y ~ .", data, family=family).fit()
    assert results.support.tolist() == ["x0", "x1"]
    assert results.outliers[:40].all()
    assert (abs(results.params[:3] - clean.params) < 1.5 * clean.bse).all()
    bounds = results.get_prediction(data[40:]).conf_int(obs=True)
    assert 0.92 < data.y[40:].between(bounds[0], bounds[1]).mean() < 0.99


@EACH
def test_the_average_and_a_saved_fit_predict_like_the_fit(name):
    (family, data), file = sample(name, p=5), io.BytesIO()
    results = robpen.dpd("y ~ .", data, family=family).fit()
    expected = results.predict(data)
    assert abs(results.average().predict(data) - expected).mean() < 0.15 * expected.std()
    results.save(file)
    loaded = robpen.Results.load(io.BytesIO(file.getvalue()))
    assert_allclose(loaded.predict(data), expected)
    assert_allclose(
        loaded.get_influence().summary_frame().cooks_d,
        results.get_influence().summary_frame().cooks_d,
        atol=1e-9,
    )
    kind = DPDClassifier if CASES[name][2] is binary else DPDRegressor
    estimator = kind(model_params={"family": family}).fit(data.drop(columns="y"), data.y)
    assert_allclose(np.ravel(estimator.coef_), results.params[1:])


@pytest.mark.parametrize("name", ["gamma inverse", "gamma identity", "gaussian log"])
@pytest.mark.parametrize("unit", [1e-9, 1e12])
def test_the_units_of_the_response_do_not_matter(name, unit):
    family, data = sample(name, p=10)
    results = robpen.dpd("y ~ .", data, family=family).fit()
    scaled = robpen.dpd("y ~ .", data.assign(y=data.y * unit), family=family).fit()
    assert_allclose(scaled.predict(data), results.predict(data) * unit, rtol=1e-6)


def test_a_mean_stays_in_range_where_the_line_would_leave_it():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 2, 500)
    data = pd.DataFrame({"x": x, "y": rng.poisson(np.maximum(5 * x, 0))})
    results = robpen.dpd("y ~ x", data, family=F.Poisson(L.Identity()), **ML).fit()

    def minus_log_likelihood(coef):
        mean = np.maximum(coef[0] + coef[1] * x, 1e-300)
        return np.sum(mean - data.y * np.log(mean))

    best = optimize.minimize(minus_log_likelihood, [0.5, 4], method="Nelder-Mead", tol=1e-8)
    assert_allclose(results.params, best.x, atol=0.01)
    assert results.predict(pd.DataFrame({"x": [-50.0]})).item() == pytest.approx(0)


def test_a_fit_returns_from_means_that_are_out_of_range():
    distance = np.geomspace(0.1, 100, 40)
    time = distance * np.random.default_rng(0).gamma(50, 1 / 50, 40)
    data, family = pd.DataFrame({"y": time, "x": distance}), F.Gamma()
    ours = robpen.dpd("y ~ x", data, family=family, **ML).fit(maxiter=60)
    # Under this link, the residuals are orthogonal to the columns.
    assert_allclose([ours.resid.sum(), ours.resid @ distance], 0, atol=1e-4)


def test_the_log_link_gives_risk_ratios():
    data = pd.DataFrame({"y": [1, 1, 1, 0, 1, 0, 0, 0], "treated": [1, 1, 1, 1, 0, 0, 0, 0]})
    results = robpen.dpd("y ~ treated", data, family=F.Binomial(L.Log()), **ML).fit()
    assert results.ratios().ratio["treated"] == pytest.approx(3)


def test_what_a_link_cannot_take_is_refused():
    _, data = sample("gaussian log")
    with pytest.raises(ValueError, match="log link needs a positive mean"):
        robpen.dpd("y ~ .", data.eval("y = -y"), family=F.Gaussian(L.Log()))
    with pytest.raises(ValueError, match="log link needs normal errors"):
        robpen.dpd("y ~ .", data, family=F.Gaussian(L.Log()), errors="t")
    with pytest.raises(ValueError, match="exposure needs the log link"):
        robpen.dpd("y ~ x0", data, family=F.Poisson(L.Identity()), exposure="y")
