"""The wider models of the sound rows, against SciPy, statsmodels and numerical derivatives."""

import numpy as np
import pytest
import statsmodels.api as sm
from cases import draw
from numpy.testing import assert_allclose
from scipy import special, stats
from statsmodels.tools.numdiff import approx_fprime, approx_hess

import robpen
from robpen.densities import Skewed
from robpen.families import BetaBinomial, Gamma, NegativeBinomial, Poisson, Rows, ZeroInflated


def moments_of(log_pmf, y, eta, scale, power):
    """What ``Family.moments`` must give, from a log probability function alone."""
    h, mass = 1e-5, np.exp(power * log_pmf(y, eta, scale))
    e = (log_pmf(y, eta + h, scale) - log_pmf(y, eta - h, scale)) / (2 * h)
    t = (log_pmf(y, eta, scale * np.exp(h)) - log_pmf(y, eta, scale * np.exp(-h))) / (2 * h)
    return [np.log(mass.sum()), *(mass @ v / mass.sum() for v in (e, e * e, t, e * t, t * t))]


def beta_binomial(trials, eta, scale):
    return stats.betabinom(trials, special.expit(eta) / scale, special.expit(-eta) / scale)


@pytest.mark.parametrize("trials", [1, 7, 40, 300, 20_000])
@pytest.mark.parametrize(("eta", "scale"), [(-0.5, 0.002), (1.0, 0.1), (-4.0, 0.05), (0.3, 4.0)])
def test_the_beta_binomial_equals_scipy(trials, eta, scale):
    family, y, law = BetaBinomial(), np.arange(trials + 1.0), beta_binomial(trials, eta, scale)
    rows, etas = Rows.of(y, trials=np.full(len(y), 1.0 * trials)), np.full(len(y), eta)
    assert_allclose(family.likelihood(rows, etas, scale).log_f, law.logpmf(y), atol=1e-7)
    one = rows.take(slice(1)), etas[:1], scale
    expected = moments_of(lambda y, *at: beta_binomial(trials, *at).logpmf(y), y, eta, scale, 1.3)
    assert_allclose(np.ravel(family.moments(*one, 1.3)), expected, rtol=2e-4, atol=2e-5)
    some, below = np.unique(np.linspace(0, trials, 30).astype(int)), law.pmf(y).cumsum()
    found = family.tails(rows.take(some), etas[some], scale)
    assert_allclose(found, [below[some], 1 - (below - law.pmf(y))[some]], rtol=0.02, atol=1e-5)
    assert family.quantile(0.9, *one) == pytest.approx(np.searchsorted(below, 0.9), rel=0.01)
    assert_allclose(family.row_variance(one[0], family.mean(one[1]), scale), law.var() / trials**2)


@pytest.mark.parametrize("base", [Poisson(), NegativeBinomial()], ids=lambda base: base.name)
@pytest.mark.parametrize("eta", [-3.0, 0.5, 4.0])
def test_zero_inflated_counts_equal_their_definition(base, eta):
    def log_pmf(y, eta, scale):
        law = stats.nbinom(1 / scale, 1 / (1 + scale * np.exp(eta)))
        law = law if base.free_scale else stats.poisson(np.exp(eta))
        return np.logaddexp(np.log(0.75) + law.logpmf(y), np.where(y, -np.inf, np.log(0.25)))

    family, y = ZeroInflated(base, 0.25), np.arange(2000.0)
    rows, etas, pmf = Rows.of(y), np.full(len(y), eta), np.exp(log_pmf(y, eta, 0.5))
    assert_allclose(family.likelihood(rows, etas, 0.5).log_f, log_pmf(y, eta, 0.5))
    found = [np.ravel(part)[0] for part in family.moments(rows, etas, 0.5, 1.3)]
    assert_allclose(found, moments_of(log_pmf, y, eta, 0.5, 1.3), rtol=1e-5, atol=1e-7)
    assert_allclose(family.tails(rows, etas, 0.5)[0], pmf.cumsum())
    assert family.quantile(0.9, rows, etas, 0.5)[0] == np.searchsorted(pmf.cumsum(), 0.9)
    mean = family.mean(etas[:1])
    assert_allclose([*mean, *family.variance(mean, 0.5)], [pmf @ y, pmf @ (y - mean) ** 2])


@pytest.mark.parametrize("skewness", [0.01, 1.0, 1.97])
def test_the_skewed_density_has_the_moments_that_it_claims(skewness):
    z = np.linspace(-40, 40, 80_001)
    right, left = Skewed(skewness), Skewed(-skewness)
    mass = np.exp(right.log_pdf(z)) * 1e-3
    assert_allclose([mass @ z**k for k in range(4)], [1, 0, 1, skewness], atol=1e-8)
    assert_allclose(left.log_pdf(-z), right.log_pdf(z))
    assert_allclose(left.cdf(-z), 1 - right.cdf(z), atol=1e-12)
    assert right.mode == pytest.approx(z[mass.argmax()], abs=1e-3)


@pytest.mark.parametrize("family", ["poisson", "negative_binomial"])
def test_zero_inflation_at_alpha_zero_equals_statsmodels(family):
    y, X = draw(family, n=400, p=2)
    y *= np.random.default_rng(0).random(400) > 0.3
    ours = robpen.DPD(y, X, family=family, alpha=0, penalty=None, zero_inflation=True)
    ours = ours.fit(cov_type="HC0")
    kind = sm.ZeroInflatedPoisson if family == "poisson" else sm.ZeroInflatedNegativeBinomialP
    found = np.r_[
        special.logit(ours.zero_share), ours.params, [ours.dispersion] * (family[0] == "n")
    ]
    model = kind(y, sm.add_constant(X))
    assert_allclose(approx_fprime(found, model.loglike, centered=True), 0, atol=1e-3)
    errors = sandwich_errors(lambda theta: -model.loglikeobs(theta), found)
    assert_allclose(ours.bse, errors[1:4], rtol=1e-3)
    share = ours.zero_share
    assert ours.added_bse["zero share"] == pytest.approx(errors[0] * share * (1 - share), rel=1e-3)
    assert_allclose(ours.fittedvalues, model.predict(found))
    assert ours.llf == pytest.approx(model.loglike(found))
    assert ours.aic == pytest.approx(2 * len(found) - 2 * ours.llf)

    def mean(theta):
        return model.predict(theta)[:3]

    slopes, covariance = approx_fprime(found, mean), sandwich(lambda t: -model.loglikeobs(t), found)
    expected = np.sqrt(np.diag(slopes @ covariance @ slopes.T))
    assert_allclose(ours.get_prediction(X[:3]).se_mean, expected, rtol=1e-3)


def sandwich(each, theta):
    """The plain covariance of the minimum of a sum, by numerical derivatives."""
    scores = approx_fprime(theta, each, centered=True)
    bread = np.linalg.inv(approx_hess(theta, lambda at: each(at).sum()))
    return bread @ scores.T @ scores @ bread


def sandwich_errors(each, theta):
    return np.sqrt(sandwich(each, theta).diagonal())


def test_skewness_and_spread_minimize_the_divergence_and_share_the_sandwich():
    rng = np.random.default_rng(1)
    X = rng.uniform(-1, 1, (400, 2))
    X -= X.mean(axis=0)
    y = 1 + X[:, 0] + np.exp(0.7 * X[:, 1]) * (rng.gamma(3, size=400) - 3)
    model = robpen.DPD(y, X, alpha=0.4, errors="skewed", spread="x2", penalty=None)
    ours, z = model.fit(cov_type="HC0"), np.linspace(-10, 30, 4001)

    def each(theta):
        tail = (theta[5] / 2) ** (1 / 3)
        blur, sigma = (1 - tail**2) ** 0.5, theta[3] * np.exp(theta[4] * X[:, 1])
        law = stats.exponnorm(tail / blur, -tail, blur)
        own = law.pdf((y - theta[0] - X @ theta[1:3]) / sigma) ** 0.4
        return sigma**-0.4 * (0.01 * np.sum(law.pdf(z) ** 1.4) - 3.5 * own)

    found = np.r_[ours.params, ours.sigma, ours.spread_params["x2"], ours.skewness]
    assert_allclose(approx_fprime(found, each, centered=True).mean(axis=0), 0, atol=1e-5)
    errors = np.r_[ours.bse, ours.scale_bse, ours.added_bse]
    assert_allclose(errors, sandwich_errors(each, found), rtol=2e-3)
    influence = ours.get_influence()
    assert influence.influence.columns[-3:].tolist() == ["sigma", "log sigma: x2", "skewness"]
    assert_allclose(influence.function(y[:5], X[:5]), influence.influence[:5], atol=1e-8)


def test_a_spread_at_alpha_zero_is_weighted_least_squares_at_its_own_weights():
    y, X = draw(p=2)
    noisy = np.arange(200) < 60
    y, X = y + 2 * noisy * np.random.default_rng(2).standard_normal(200), np.c_[X, noisy]
    ours = robpen.DPD(y, X, alpha=0, spread="x3", penalty=None).fit()
    deviations = [np.sqrt(np.mean(ours.resid[rows] ** 2)) for rows in (~noisy, noisy)]
    assert np.exp(ours.spread_params["x3"]) == pytest.approx(deviations[1] / deviations[0])
    weights = np.where(noisy, *deviations[::-1]) ** -2
    assert_allclose(ours.params, sm.WLS(y, sm.add_constant(X), weights).fit().params, rtol=1e-5)


def test_a_gamma_fit_does_not_depend_on_the_units_of_a_response_with_zeros():
    y, X = draw("gamma")
    y[:50] = 0
    one, other = (robpen.DPD(unit * y, X, family="gamma").fit() for unit in (1, 1e6))
    assert one.family == ZeroInflated(Gamma(), one.zero_share)
    assert one.zero_share == pytest.approx(0.25, abs=0.02)
    assert_allclose(other.fittedvalues, 1e6 * one.fittedvalues, rtol=1e-4)
    assert not one.outliers[:50].any()
    bounds = one.get_prediction(X[:2]).conf_int(obs=True)
    assert (bounds[0] == 0).all()
    assert (bounds[1] > one.fittedvalues[:2]).all()
    for strict in ({"zero_inflation": False}, {"alpha": 0}):
        with pytest.raises(ValueError, match="needs it to be positive"):
            robpen.DPD(y, X, family="gamma", **strict)
