"""What every loss, family, density and penalty must satisfy."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from cases import draw
from numpy.testing import assert_allclose
from scipy import integrate, optimize, special, stats

import robpen
from robpen import densities, families, losses, penalties
from robpen.densities.tails import ExtremeValue
from robpen.families import Rows


@dataclass(frozen=True)
class Secant(densities.Density):
    def log_pdf(self, z):
        return -np.log(2 * np.cosh(np.pi * z / 2))


DENSITIES = {
    densities.Normal(): stats.norm(),
    densities.Laplace(): stats.laplace(scale=2**-0.5),
    densities.Logistic(): stats.logistic(scale=3**0.5 / np.pi),
    densities.StudentT(): stats.t(5, scale=0.6**0.5),
    densities.Skewed(2 * 0.8**3): stats.exponnorm(0.8 / 0.6, loc=-0.8, scale=0.6),
    Secant(): stats.hypsecant(scale=2 / np.pi),
}
INVERSE_LINKS = {
    "logit": special.expit,
    "probit": special.ndtr,
    "cloglog": lambda eta: -np.expm1(-np.exp(eta)),
    "loglog": lambda eta: np.exp(-np.exp(-eta)),
}
GLMS = [
    *map(families.Binomial, INVERSE_LINKS),
    families.Poisson(),
    families.Gamma(),
    families.NegativeBinomial(),
]
ALL_FAMILIES = [*map(families.LocationScale, DENSITIES), *GLMS]
GAUSSIAN = families.LocationScale()
POWER = [losses.DensityPower, losses.LogDensityPower, losses.RenyiPseudodistance]
LOSSES = [
    *(kind(family, 0.4) for kind in POWER for family in ALL_FAMILIES),
    losses.MinimumDistance(GAUSSIAN, 0.7),
    *(losses.BregmanDivergence(f, q) for f in [GAUSSIAN, *GLMS] for q in ("quadratic", "deviance")),
    losses.BregmanDivergence(families.Binomial(), "exponential"),
    losses.BregmanDivergence(families.Poisson(), "quasi", lambda mean: mean**1.5),
    losses.BregmanDivergence(GAUSSIAN, lambda mean: -np.cosh(mean)),
]
SCALE = 0.4


def name(item):
    family = getattr(item, "family", item)
    detail = family.density.name if family.linear else f"{family.name}-{family.link_name}"
    q = getattr(item, "q", "")
    return f"{type(item).__name__}-{detail}-{q if isinstance(q, str) else 'own'}"


def law(family, eta, scale=SCALE, trials=1):
    """SciPy's version of the distribution."""
    if family.linear:
        unit = DENSITIES[family.density]
        loc = eta + scale * unit.kwds.get("loc", 0)
        return unit.dist(*unit.args, loc=loc, scale=scale * unit.kwds.get("scale", 1))
    if family.name == "binomial":
        return stats.binom(trials, INVERSE_LINKS[family.link_name](eta))
    if family.name == "poisson":
        return stats.poisson(np.exp(eta))
    if family.name == "gamma":
        return stats.gamma(1 / scale, scale=scale * np.exp(eta))
    return stats.nbinom(1 / scale, 1 / (1 + scale * np.exp(eta)))


def log_density(distribution, y):
    return (distribution.logpmf if hasattr(distribution, "pmf") else distribution.logpdf)(y)


def own_density(family, distribution, y):
    """The log density that a divergence sees. For gamma it is that of log y."""
    return log_density(distribution, y) + (np.log(y) if family.name == "gamma" else 0)


def own_rule(family, eta, trials=1):
    """A rule that integrates over what that is a density of."""
    y, w = rule(family, eta, trials)
    return y, w / y if family.name == "gamma" else w


def rule(family, eta, trials=1):
    """Nodes and weights that integrate over y, apart from the package's own rules."""
    if family.discrete:
        y = np.arange(trials + 1.0 if family.name == "binomial" else 600.0)
        return y, np.ones(len(y))
    x, w = np.polynomial.legendre.leggauss(300)
    u, w = 60 * ((x + 1) / 2) ** 3, 90 * w * ((x + 1) / 2) ** 2
    return (eta + np.r_[-u, u], np.r_[w, w]) if family.linear else (u, w)


def some_rows(family, n=40):
    eta = np.linspace(-0.5, 1.5, n)
    return Rows.of(law(family, eta).rvs(random_state=1).astype(float)), eta


@pytest.mark.parametrize("family", ALL_FAMILIES, ids=name)
def test_densities_and_tails_equal_scipy(family):
    rows, eta = some_rows(family)
    truth = law(family, eta)
    assert_allclose(family.likelihood(rows, eta, SCALE).log_f, own_density(family, truth, rows.y))
    below, above = family.tails(rows, eta, SCALE)
    assert_allclose(below, truth.cdf(rows.y), atol=1e-3)
    assert_allclose(above, truth.sf(rows.y - family.discrete), atol=1e-3)
    assert_allclose(family.quantile(0.9, rows, eta, SCALE), truth.ppf(0.9), rtol=1e-3, atol=1e-3)
    assert_allclose(family.variance(family.mean(eta), SCALE), truth.var())


@pytest.mark.parametrize("family", ALL_FAMILIES, ids=name)
@pytest.mark.parametrize("power", [1.0, 1.3, 3.0])
def test_moments_equal_quadrature(family, power):
    trials = 30 if family.name == "binomial" else 1
    y, w = own_rule(family, 0.8, trials)

    def at(eta=0.8, scale=SCALE):
        return own_density(family, law(family, eta, scale, trials), y)

    h = 1e-6
    e = (at(0.8 + h) - at(0.8 - h)) / (2 * h)
    if family.linear:
        e = family.likelihood(Rows.of(y), np.full(len(y), 0.8), SCALE).e
    t = (at(scale=SCALE * np.exp(h)) - at(scale=SCALE * np.exp(-h))) / (2 * h)
    mass = w * np.exp(power * at())
    expected = [np.log(mass.sum()), *(mass @ v / mass.sum() for v in (e, e * e, t, e * t, t * t))]
    rows = Rows.of(np.ones(1), trials=np.full(1, 30.0) if trials > 1 else None)
    found = [np.ravel(part)[0] for part in family.moments(rows, np.full(1, 0.8), SCALE, power)]
    assert_allclose(found, expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("power", [1.05, 1.5, 3.0])
def test_normal_and_laplace_masses_equal_their_closed_forms(power):
    a = power - 1
    assert np.exp(densities.Normal().moments(power).log_mass) == pytest.approx(
        (2 * np.pi) ** (-a / 2) / power**0.5, rel=1e-12
    )
    assert np.exp(densities.Laplace().moments(power).log_mass) == pytest.approx(
        2 ** (-a / 2) / power, rel=1e-12
    )


@pytest.mark.parametrize("mean", [1e-3, 0.37, 9.0, 250.0, 4e3, 1e7])
@pytest.mark.parametrize("power", [1.3, 2.0])
def test_poisson_sums_hold_at_any_mean(mean, power):
    found = families.Poisson().moments(Rows.of(np.ones(1)), np.log([mean]), 1.0, power)
    if mean < 1e5:
        y = np.arange(2 * mean + 200)
        mass = stats.poisson.pmf(y, mean) ** power
        expected = np.log(mass.sum()), *(mass @ (y - mean) ** k / mass.sum() for k in (1, 2))
    else:
        log_mass = -(power - 1) / 2 * np.log(2 * np.pi * mean) - np.log(power) / 2
        expected = log_mass, -(power - 1) / (2 * power), mean / power
    assert_allclose(np.ravel(found[:3]), expected, rtol=1e-6)


@pytest.mark.parametrize(("mean", "dispersion"), [(0.02, 3.0), (40.0, 2e-4), (3e3, 0.5)])
def test_negative_binomial_sums_hold_far_and_wide(mean, dispersion):
    family, y = families.NegativeBinomial(), np.arange(100_000.0)
    mass = law(family, np.log(mean), dispersion).pmf(y) ** 1.3
    score = (y - mean) / (1 + dispersion * mean)
    expected = np.log(mass.sum()), mass @ score / mass.sum(), mass @ score**2 / mass.sum()
    found = family.moments(Rows.of(np.ones(1)), np.log([mean]), dispersion, 1.3)
    assert_allclose(np.ravel(found[:3]), expected, rtol=1e-6)


@pytest.mark.parametrize("loss", LOSSES, ids=name)
def test_scores_are_the_derivatives_of_the_value(loss):
    loss = replace(loss, normalize=False)
    rows, eta = some_rows(loss.family)
    direction, h = np.cos(np.arange(len(eta))), 1e-5
    terms = loss.terms(rows, eta, SCALE)
    slope = loss.value(rows, eta + h * direction, SCALE) - loss.value(
        rows, eta - h * direction, SCALE
    )
    found = -np.mean(terms.score * direction) / terms.divisor(rows)
    assert found == pytest.approx(slope / (2 * h), rel=1e-5)
    if isinstance(loss, tuple(POWER)) and loss.family.free_scale:
        slope = loss.value(rows, eta, SCALE * np.exp(h)) - loss.value(rows, eta, SCALE * np.exp(-h))
        found = -np.mean(np.atleast_2d(terms.nuisance_score)[0]) / terms.divisor(rows)
        assert found == pytest.approx(slope / (2 * h), rel=1e-5)


@pytest.mark.parametrize("loss", LOSSES, ids=name)
def test_estimating_functions_have_the_stated_moments_at_the_model(loss):
    y, w = rule(loss.family, 0.8)
    rows, eta = Rows.of(y), np.full(len(y), 0.8)
    probability = w * np.exp(log_density(law(loss.family, 0.8), y))
    terms, likelihood = loss.terms(rows, eta, SCALE), loss.family.likelihood(rows, eta, SCALE)
    size = 1 + loss.family.free_scale
    scores = np.vstack([terms.score, terms.nuisance_score][:size])[:size]
    curvature, variance = (part[:size, :size, 0] for part in loss.expected(rows, eta, SCALE))
    assert_allclose(scores @ probability, 0, atol=1e-6)
    assert_allclose((scores * probability) @ scores.T, variance, rtol=1e-4, atol=1e-6)
    # The mean curvature of an unbiased estimating function is its covariance with the score.
    both = np.array([likelihood.e, likelihood.t][:size])
    assert_allclose((scores * probability) @ both.T, curvature, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("kind", POWER[:2])
@pytest.mark.parametrize("family", ALL_FAMILIES, ids=name)
def test_the_limit_in_alpha_is_the_likelihood(kind, family):
    rows, eta = some_rows(family)
    tiny, zero = (kind(family, alpha).terms(rows, eta, SCALE) for alpha in (1e-12, 0.0))
    assert_allclose(tiny.score, zero.score, atol=1e-8)
    assert_allclose(zero.score, family.likelihood(rows, eta, SCALE).e, atol=1e-8)
    likelihood = -own_density(family, law(family, eta), rows.y).mean()
    assert kind(family, 1e-12).value(rows, eta, SCALE) == pytest.approx(likelihood, abs=1e-7)


@pytest.mark.parametrize("model", [robpen.DPD, robpen.LogDPD, robpen.Renyi])
@pytest.mark.parametrize("density", [d for d in DENSITIES if not d.mode], ids=lambda d: d.name)
def test_unpenalized_fits_minimize_the_textbook_objective(model, density):
    y, X = draw(n=80, p=2, seed=3)
    y[:6] += 8
    a, unit = 0.4, DENSITIES[density]
    mass = 2 * integrate.quad(lambda z: unit.pdf(z) ** (1 + a), 0, 60)[0]

    def objective(theta):
        weight = np.mean(unit.pdf((y - theta[0] - X @ theta[1:3]) / theta[3]) ** a)
        if model is robpen.DPD:
            return theta[3] ** -a * (mass - (1 + 1 / a) * weight)
        return -(theta[3] ** (-a / (1 + a))) * weight

    results = model(y, X, alpha=a, errors=density, penalty=None).fit()
    found = np.r_[results.params, results.sigma]
    start = found + (0.02 if density.smooth else 1e-4)
    options = {"xatol": 1e-6, "fatol": 1e-12}
    best = optimize.minimize(objective, start, method="Nelder-Mead", options=options)
    assert results.converged
    assert objective(found) <= best.fun + 1e-8
    assert_allclose(found, best.x, atol=1e-4 if density.smooth else 1e-3)


@pytest.mark.parametrize("family", ["poisson", "gamma", "negative_binomial", "binomial"])
@pytest.mark.parametrize("model", [robpen.DPD, robpen.LogDPD])
def test_unpenalized_glm_fits_are_stationary_for_the_textbook_objective(model, family):
    y, X = draw(family, n=60, p=2, seed=1)
    fitted = model(y, X, alpha=0.4, family=family, penalty=None)
    results, (nodes, weights) = fitted.fit(), own_rule(fitted.family, 0)
    nodes = nodes * (5 if family == "gamma" else 1)

    def objective(theta):
        distribution = law(fitted.family, theta[0] + X @ theta[1:3], theta[3])
        mass = weights @ np.exp(1.4 * own_density(fitted.family, distribution, nodes[:, None]))
        own = np.exp(0.4 * own_density(fitted.family, distribution, y))
        return np.mean(mass - 3.5 * own if model is robpen.DPD else -own * mass ** (-0.4 / 1.4))

    theta = np.r_[results.params, results.dispersion or 1.0]
    slopes = [objective(theta + step) - objective(theta - step) for step in 1e-5 * np.eye(4)]
    assert_allclose(np.array(slopes) / 2e-5, 0, atol=1e-6)


def test_the_minimum_distance_fit_minimizes_its_objective_within_the_bound():
    y, X = draw(n=80, p=3)
    y[:6] += 8

    def objective(b):
        return -2 * special.logsumexp(-((y - b[0] - X @ b[1:]) ** 2) / 4)

    for bound in (None, 0.8):
        results = robpen.MDLasso(y, X, c=2.0, norm_bound=bound, penalty=None).fit()
        within = {"type": "ineq", "fun": lambda b, r=bound or 99: r**2 - b[1:] @ b[1:]}
        best = optimize.minimize(objective, [1, 0.5, -0.5, 0], constraints=within, tol=1e-13)
        assert_allclose(results.params, best.x, atol=1e-5)
    assert np.linalg.norm(results.params[1:]) == pytest.approx(0.8)


def scad(t, lam, a=3.7):
    middle = (2 * a * lam * t - t**2 - lam**2) / (2 * (a - 1))
    return np.select([t <= lam, t <= a * lam], [lam * t, middle], (a + 1) * lam**2 / 2)


VALUES = {
    "lasso": lambda t, lam: lam * t,
    "adaptive_lasso": lambda t, lam: lam * t,
    "scad_weighted_lasso": lambda t, lam: lam * t,
    "elastic_net": lambda t, lam: lam * t / 2,
    "ridge": lambda t, lam: 0 * t,
    "l0": lambda t, lam: lam**2 / 2 * (t > 0),
    "scad": scad,
    "mcp": lambda t, lam: np.where(t <= 3 * lam, lam * t - t**2 / 6, 1.5 * lam**2),
}


@pytest.mark.parametrize("key", penalties.BY_NAME)
def test_slopes_and_curvatures_are_the_derivatives_of_the_penalty(key):
    penalty, value = penalties.BY_NAME[key], VALUES[key]
    t, lam, h = np.linspace(0.013, 3, 50), np.full(50, 0.5), 1e-4
    assert_allclose(
        penalty.slope(t, lam), (value(t + h, lam) - value(t - h, lam)) / (2 * h), atol=1e-8
    )
    bend = (value(t + h, lam) - 2 * value(t, lam) + value(t - h, lam)) / h**2
    assert_allclose(penalty.curvature(t, lam), bend, atol=1e-6)


@pytest.mark.parametrize("key", penalties.BY_NAME)
@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize(
    ("model", "options"),
    [
        (robpen.DPD, {}),
        (robpen.Renyi, {"errors": "t"}),
        (robpen.LogDPD, {"errors": "laplace"}),
        (robpen.MDLasso, {}),
        (robpen.Bregman, {}),
        (robpen.DPD, {"family": "poisson"}),
        (robpen.LogDPD, {"family": "binomial"}),
    ],
)
def test_every_penalty_gives_a_local_minimum_with_every_kind_of_loss(model, options, grouped, key):
    y, X = draw(options.get("family", "gaussian"), n=150, p=8)
    groups = np.arange(8) // 2 if grouped else None
    results = model(y, X, penalty=key, groups=groups, **options).fit(lam=0.04, refit=False)
    assert {"x1", "x2"} <= set(results.support)
    assert results.check_optimality(), results.check_optimality()


@pytest.mark.parametrize(
    ("model", "options", "words"),
    [
        (robpen.MDLasso, {"family": "poisson"}, "MDLasso takes only"),
        (robpen.MDLasso, {"errors": "t"}, "MDLasso takes only"),
        (robpen.Bregman, {"errors": "laplace"}, "no error density"),
        (robpen.Bregman, {"q": "exponential"}, "exponential.*binomial"),
        (robpen.Bregman, {"q": "quadratic", "variance": np.abs}, "goes with q='quasi'"),
        (robpen.Bregman, {"q": np.square}, "strictly concave"),
        (robpen.DPD, {"family": "poisson", "errors": "t"}, "errors='t'.*poisson"),
        (robpen.DPD, {"dispersion": 2}, "dispersion is not for"),
        (robpen.DPD, {"family": "gamma", "dispersion": 0}, "dispersion must be a number"),
        (robpen.DPD, {"zero_inflation": True}, "zero_inflation is for counts"),
        (robpen.DPD, {"family": "poisson", "spread": "x1"}, "spread is for the linear model"),
        (robpen.DPD, {"spread": "x11"}, "spread names 'x11'"),
        (robpen.MDLasso, {"spread": "x1"}, "neither a spread"),
        (robpen.Bregman, {"family": "poisson", "zero_inflation": True}, "nor zero inflation"),
        (robpen.DPD, {"errors": densities.Skewed(3)}, "skewness must be within"),
        (robpen.DPD, {"errors": densities.StudentT(2)}, "df must be above 2"),
    ],
)
def test_senseless_combinations_are_refused_by_name(model, options, words):
    y, X = draw("poisson")
    with pytest.raises(ValueError, match=words):
        model(y + 1, X, **options).fit()


def test_a_density_must_be_standardized():
    class Wide(densities.Density):
        def log_pdf(self, z):
            return stats.norm.logpdf(z, scale=2)

    with pytest.raises(ValueError, match=r"Wide must have .* variance 1; it has 1, .* and 4"):
        robpen.DPD(*draw(), errors=Wide())


@pytest.mark.parametrize("kind", POWER)
def test_multinomial_scores_are_derivatives_and_have_the_stated_moments(kind):
    loss = kind(families.Multinomial(4), 0.4, normalize=False)
    rows, eta = Rows.of(np.arange(4.0)), np.tile([[0.7], [-1.1], [0.2]], 4)
    terms, chance = loss.terms(rows, eta, 1.0), loss.family.mean(eta)[:, 0]
    assert_allclose(terms.score @ chance, 0, atol=1e-12)
    variance = loss.expected(rows, eta, 1.0)[1][..., 0]
    assert_allclose(terms.score * chance @ terms.score.T, variance, atol=1e-12)
    step = 1e-6 * np.cos(np.arange(12.0)).reshape(3, 4)
    slope = loss.value(rows, eta + step, 1.0) - loss.value(rows, eta - step, 1.0)
    found = -np.sum(terms.score * step) / 4 / terms.divisor(rows)
    assert found == pytest.approx(slope / 2, rel=1e-5)


@pytest.mark.parametrize("kind", POWER)
@pytest.mark.parametrize("side", [1.0, -1.0])
@pytest.mark.parametrize("limit", [-0.3, 0.9, 1.4])
@pytest.mark.parametrize(
    ("family", "errors"),
    [(families.Censored(), stats.norm), (families.Censored(ExtremeValue(), True), stats.gumbel_l)],
)
def test_estimating_functions_have_mean_zero_under_censoring(kind, side, limit, family, errors):
    truth, (x, w) = errors(0.8, SCALE), np.polynomial.legendre.leggauss(400)
    y = np.append(limit - side * 7 * (x + 1), limit)
    chance = np.append(7 * w * truth.pdf(y[:-1]), (truth.sf if side > 0 else truth.cdf)(limit))
    rows = replace(Rows.of(y), censored=side * (y == limit))
    terms = kind(family, 0.4).terms(rows, np.full(len(y), 0.8), SCALE)
    assert chance.sum() == pytest.approx(1)
    assert_allclose([terms.score @ chance, terms.nuisance_score @ chance], 0, atol=1e-7)
