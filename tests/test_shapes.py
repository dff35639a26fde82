"""The parameters beside the mean and the scale: a skewness, a share of zeros, a power, and gaps."""

from dataclasses import replace

import numpy as np
import pytest
from cases import draw, frame
from numpy.testing import assert_allclose
from scipy import optimize, stats

import robpen
from robpen import densities, families, losses
from robpen.families import Rows
from robpen.families.linked import Linked
from robpen.families.other_links import Power

ETA, SCALE = 0.8, 0.4
GRID = np.linspace(-12, 14, 20_001)
STEP = GRID[1] - GRID[0]
# Responses and weights that integrate over what each family has a density of.
MEASUREMENTS = GRID, np.full(len(GRID), STEP)
COUNTS = np.arange(200.0), np.ones(200)
AMOUNTS = np.append(0.0, np.exp(2 * GRID - 22)), np.append(1.0, np.full(len(GRID), 2 * STEP))
CLASSES = np.arange(5.0), np.ones(5)
SHAPED = {
    "skewed": (families.LocationScale(densities.Skewed(1.2)), MEASUREMENTS),
    "zero-inflated Poisson": (families.ZeroInflated(families.Poisson(), 0.2), COUNTS),
    "zero-inflated negative binomial": (families.ZeroInflated(families.NegativeBinomial()), COUNTS),
    "zero-inflated gamma": (families.ZeroInflated(families.Gamma(), 0.3), AMOUNTS),
    "another link": (Linked(families.ZeroInflated(families.Poisson()), Power(0.5)), COUNTS),
    "Tweedie": (families.Tweedie(None, 1.4, True, typical=3.0), AMOUNTS),
    "logit": (families.Ordinal("logit", (0.5, 2.0, 1.0), anchor=2), CLASSES),
    "probit": (families.Ordinal("probit", (0.5, 2.0, 1.0), anchor=1), CLASSES),
}
EACH_SHAPE = pytest.mark.parametrize(("family", "rule"), SHAPED.values(), ids=SHAPED)
EACH_LOSS = pytest.mark.parametrize("kind", [losses.DensityPower, losses.LogDensityPower])


def derivatives(function, family, h=1e-5):
    """Those of function(family, eta, scale) in eta, the log of a free scale and the shape."""
    shape = family.shape

    def moved(step):
        other = shape.family_at(shape.values + step[2:])
        return function(other, ETA + step[0], SCALE * np.exp(step[1]))

    steps = h * np.eye(2 + len(shape.values))
    steps = steps if family.free_scale else np.delete(steps, 1, axis=0)
    return np.array([moved(step) - moved(-step) for step in steps]) / (2 * h)


@EACH_SHAPE
@EACH_LOSS
def test_the_scores_are_the_derivatives_of_the_loss(kind, family, rule):
    y, weights = rule
    chance = weights * np.exp(family.likelihood(Rows.of(y), 0 * y, SCALE).log_f)
    rows = Rows.of(np.random.default_rng(0).choice(y, 30, p=chance / chance.sum()))
    loss = kind(family, 0.4, normalize=False)

    def value(other, eta, scale):
        return replace(loss, family=other).value(rows, np.full(30, eta), scale)

    terms = loss.terms(rows, np.full(30, ETA), SCALE)
    found = -np.vstack([terms.score, terms.nuisance_score]).mean(axis=1) / terms.divisor(rows)
    assert_allclose(found, derivatives(value, family), rtol=1e-4, atol=1e-7)


@EACH_SHAPE
@EACH_LOSS
def test_the_scores_have_the_stated_moments_under_the_model(kind, family, rule):
    (y, weights), loss = rule, kind(family, 0.4)
    rows, eta = Rows.of(y), np.full(len(y), ETA)

    def log_density(other, at, scale):
        return other.likelihood(rows, np.full(len(y), at), scale).log_f

    chance = weights * np.exp(log_density(family, ETA, SCALE))
    terms = loss.terms(rows, eta, SCALE)
    scores = np.vstack([terms.score, terms.nuisance_score])
    curvature, variance = (part[..., 0] for part in loss.expected(rows, eta, SCALE))
    assert chance.sum() == pytest.approx(1)
    assert_allclose(scores @ chance, 0, atol=1e-6)
    assert_allclose((scores * chance) @ scores.T, variance, rtol=1e-4, atol=1e-6)
    of_likelihood = derivatives(log_density, family)
    assert_allclose((scores * chance) @ of_likelihood.T, curvature, rtol=1e-4, atol=1e-6)


def test_a_skewness_and_a_spread_together_maximize_the_likelihood():
    rng = np.random.default_rng(1)
    X = rng.standard_normal((300, 2))
    y = X[:, 0] + np.exp(X[:, 1] / 2) * stats.exponnorm.rvs(1.2, size=300, random_state=rng)
    options = {"errors": "skewed", "spread": "x1", "alpha": 0, "penalty": None}
    full = robpen.dpd("y ~ .", frame(y, X), **options).fit()

    def minus_log_likelihood(theta):
        tail, sigma = (theta[5] / 2) ** (1 / 3), np.exp(theta[3] + theta[4] * X[:, 1])
        normal, mean = np.sqrt(1 - tail**2), theta[0] + X @ theta[1:3]
        return -stats.exponnorm.logpdf(y, tail / normal, mean - tail * sigma, normal * sigma).sum()

    best = optimize.minimize(minus_log_likelihood, [1, 1, 0.5, 0.3, 0.5, 1.0], method="BFGS")
    found = [*full.params, full.spread_params["x1"], full.skewness]
    assert_allclose(found, np.delete(best.x, 3), atol=1e-4)
    assert full.llf == pytest.approx(-best.fun)


def test_a_shrunken_fit_estimates_its_own_shape():
    y, X = draw("poisson", n=400)
    y = y * (np.random.default_rng(0).random(400) > 0.3)
    model = robpen.DPD(y, X, family="poisson", zero_inflation=True, alpha=0, penalty="lasso")
    results = model.fit(lam=1.0, refit=False)
    chance_of_zero = np.exp(-np.exp(results.predict(which="linear")))

    def minus_log_likelihood(share):
        return -np.log(np.where(y == 0, share + (1 - share) * chance_of_zero, 1 - share)).sum()

    best = optimize.minimize_scalar(minus_log_likelihood, bounds=(0, 1), options={"xatol": 1e-9})
    assert results.zero_share == pytest.approx(best.x, abs=1e-6)
    assert abs(results.zero_share - model.fit().zero_share) > 1e-3


@pytest.mark.parametrize("seed", range(12))
def test_a_skewness_converges_where_the_errors_have_none(seed):
    y, X = draw(n=100, p=2, seed=seed)
    # With each row mirrored, the loss is least at its cusp or has two minima beside it.
    y, X = np.append(y, -y + 1e-3), np.vstack([X, -X])
    results = robpen.DPD(y, X, errors="skewed", penalty=None).fit(maxiter=100)
    assert results.converged
