"""Responses that are no counts, under the Poisson and binomial families."""

import io

import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from cases import frame
from numpy.testing import assert_allclose
from scipy import special

import robpen
from robpen.sklearn import DPDRegressor

ML = {"alpha": 0, "penalty": None}
# A family, and what draws a response at some eta.
CASES = {
    "amounts": (sm.families.Poisson(), lambda eta, rng: rng.gamma(3, np.exp(eta))),
    "amounts with zeros": (
        sm.families.Poisson(),
        lambda eta, rng: rng.gamma(3, np.exp(eta)) * (rng.random(len(eta)) < 0.5),
    ),
    "shares": (
        sm.families.Binomial(),
        lambda eta, rng: rng.beta(30 * special.expit(eta - 1), 30 * special.expit(1 - eta)),
    ),
    "fifths": (
        sm.families.Binomial(),
        lambda eta, rng: rng.binomial(5, special.expit(eta + 2)) / 5,
    ),
}
EACH = pytest.mark.parametrize("name", CASES)


def sample(name, n=800, p=2):
    (family, respond), rng = CASES[name], np.random.default_rng(2)
    X = rng.uniform(-1, 1, (n, p))
    return family, frame(respond(X[:, :2] @ [1.0, -0.8], rng), X)


@EACH
@pytest.mark.parametrize("cov_type", ["HC0", "nonrobust"])
def test_the_quasi_likelihood_equals_statsmodels(name, cov_type):
    family, data = sample(name)
    weights = np.random.default_rng(0).uniform(0.5, 2, len(data))
    given = {"var_weights": weights} if name == "shares" else {}
    ours = robpen.dpd("y ~ .", data, family=family, **given, **ML).fit(cov_type=cov_type)
    model = smf.glm("y ~ x0 + x1", data, family=family, **given)
    theirs = model.fit(cov_type=cov_type, scale="X2" if cov_type == "nonrobust" else None)
    assert_allclose(ours.params, theirs.params, rtol=1e-6)
    assert_allclose(ours.bse, theirs.bse, rtol=1e-5)
    assert ours.scale == pytest.approx(theirs.pearson_chi2 / theirs.df_resid)


@EACH
def test_the_default_on_clean_data_is_the_textbook_fit(name):
    family, data = sample(name, p=30)
    results = robpen.dpd("y ~ .", data, family=family).fit()
    theirs = smf.glm("y ~ x0 + x1", data, family=family).fit(cov_type="HC0")
    assert results.support.tolist() == ["x0", "x1"]
    assert (abs(results.params[:3] - theirs.params) < 0.5 * theirs.bse).all()
    assert "quasi-likelihood on the sound rows" in str(results.summary())


@pytest.mark.parametrize(
    ("name", "wrong"), [("amounts", 900), ("amounts with zeros", 900), ("shares", 0.999)]
)
@pytest.mark.parametrize("alpha", [None, 0.3])
def test_wrong_responses_are_set_aside(name, wrong, alpha):
    family, data = sample(name, p=20)
    theirs = smf.glm("y ~ x0 + x1", data[50:], family=family).fit(cov_type="HC0")
    data.loc[:49, "y"] = wrong
    results = robpen.dpd("y ~ .", data, family=family, alpha=alpha).fit()
    assert results.support.tolist() == ["x0", "x1"]
    assert results.outliers[:50].mean() > 0.9
    assert (abs(results.params[1:3] - theirs.params[1:]) < 2 * theirs.bse[1:]).all()


@pytest.mark.parametrize("unit", [1e-10, 1e10])
@pytest.mark.parametrize("alpha", [None, 0])
def test_the_units_of_an_amount_do_not_matter(unit, alpha):
    _, data = sample("amounts with zeros", p=30)
    results = robpen.dpd("y ~ .", data, family="poisson", alpha=alpha).fit()
    scaled = robpen.dpd("y ~ .", data.assign(y=data.y * unit), family="poisson", alpha=alpha).fit()
    assert results.support.tolist() == ["x0", "x1"]
    assert_allclose(scaled.summary_frame()[1:], results.summary_frame()[1:], rtol=1e-5)


@pytest.mark.parametrize("name", ["amounts", "amounts with zeros", "shares"])
def test_prediction_intervals_cover(name):
    family, data = sample(name, n=3000)
    results, new = robpen.dpd("y ~ .", data[:1000], family=family).fit(), data[1000:]
    bounds = results.get_prediction(new).conf_int(obs=True)
    assert 0.93 < new.y.between(bounds[0], bounds[1]).mean() < 0.99
    assert (new.y > bounds[1]).mean() > 0.01


@EACH
def test_the_average_a_saved_fit_and_the_estimator_predict_like_the_fit(name):
    (family, data), file = sample(name, p=5), io.BytesIO()
    results = robpen.dpd("y ~ .", data, family=family).fit()
    expected, X = results.predict(data), data.drop(columns="y")
    assert abs(results.average().predict(data) - expected).mean() < 0.1 * expected.std()
    results.save(file)
    loaded = robpen.Results.load(io.BytesIO(file.getvalue()))
    assert_allclose(loaded.resid_pearson, results.resid_pearson)
    assert_allclose(
        DPDRegressor(model_params={"family": family}).fit(X, data.y).predict(X), expected
    )


def test_a_share_out_of_range_names_its_row():
    _, data = sample("shares")
    data.loc[7, "y"] = 1.2
    with pytest.raises(ValueError, match=r"from 0 to 1.*1\.2 in row 7"):
        robpen.dpd("y ~ .", data, family="binomial")
