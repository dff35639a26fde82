"""A family of the user's own; several linear predictors for a row; weight apart from count."""

from dataclasses import dataclass

import numpy as np
import pytest
import statsmodels.api as sm
from cases import draw
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import robpen
from robpen.columns.groups import Groups
from robpen.families import Family, Likelihood, LocationScale, Moments, Rows
from robpen.inference.equations import Equations
from robpen.inference.sandwich import Sandwich
from robpen.losses import DensityPower
from robpen.solver.descent import descend
from robpen.solver.objective import Objective


class Exponential(Family):
    discrete = False

    def likelihood(self, rows, eta, scale):
        ratio = rows.y / self.moderate_mean(eta)
        return Likelihood(np.log(rows.y) - eta - ratio, ratio - 1)

    def log_jacobian(self, rows):
        return -np.log(rows.y)

    def moments(self, rows, eta, scale, power):
        return Moments(special.gammaln(power) - power * np.log(power), 0.0, 1 / power)

    def variance(self, mean, scale):
        return mean**2

    def tails(self, rows, eta, scale):
        law = stats.expon(scale=self.mean(eta))
        return law.cdf(rows.y), law.sf(rows.y)

    def quantile(self, probability, rows, eta, scale):
        return -np.log1p(-probability) * self.mean(eta)

    def invalid(self, rows):
        return rows.y <= 0, "positive"


def test_a_plug_in_family_equals_the_built_in_one_that_it_restates():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((300, 20))
    y = rng.exponential(np.exp(X[:, 0] - 0.7 * X[:, 1])) * np.where(np.arange(300) < 15, 1e3, 1)
    own = robpen.DPD(y, X, family=Exponential()).fit()
    gamma = robpen.DPD(y, X, family="gamma", dispersion=1).fit()
    assert own.support.tolist() == ["x1", "x2"]
    assert_allclose(own.params, gamma.params, atol=1e-6)
    assert_allclose(own.bse, gamma.bse, rtol=1e-4)
    assert "Exponential (log)" in str(own.summary())
    with pytest.raises(ValueError, match="positive"):
        robpen.DPD(-y, X, family=Exponential())


@dataclass(frozen=True)
class ThreeClasses(Family):
    """Only what the solver and the sandwich ask of a family."""

    predictors = 2

    def _each(self, eta):
        """Each class's log probability, and the scores if it is the one observed."""
        log_p = special.log_softmax(np.vstack([0 * eta[0], eta]), axis=0)
        return log_p, np.eye(3)[:, 1:, None] - np.exp(log_p[1:])

    def likelihood(self, rows, eta, scale):
        (log_p, scores), y, at = self._each(eta), rows.y.astype(int), np.arange(len(rows.y))
        return Likelihood(log_p[y, at], scores[y, :, at].T)

    def moments(self, rows, eta, scale, power):
        log_p, e = self._each(eta)
        tilted = special.softmax(power * log_p, axis=0)
        first, second = (
            np.einsum("cn,can->an", tilted, e),
            np.einsum("cn,can,cbn->abn", tilted, e, e),
        )
        return Moments(special.logsumexp(power * log_p, axis=0), first, second)

    variance = tails = quantile = invalid = None


def fitted(objective, Z, scale=1.0):
    size = len(Z) * objective.loss.family.predictors
    fit = descend(objective, Z, np.arange(len(Z)), np.zeros(size), scale)
    return fit, Equations(objective, lambda: Z, fit)


def plain_sandwich(equations):
    bread = np.linalg.inv(equations.jacobian())
    return bread @ equations.scores @ equations.scores.T @ bread.T


def classes():
    rng = np.random.default_rng(1)
    Z = np.vstack([np.ones(400), rng.standard_normal((2, 400))])
    return Z, (np.vstack([0 * Z[0], Z[1], Z[2] - Z[1]]) + rng.gumbel(size=(3, 400))).argmax(axis=0)


def test_several_predictors_give_the_multinomial_logit():
    Z, y = classes()
    fit, equations = fitted(Objective(DensityPower(ThreeClasses(), 0), Rows.of(1.0 * y)), Z)
    truth = sm.MNLogit(y, Z.T).fit(disp=0, cov_type="HC0")
    assert_allclose(fit.coef.reshape(3, 2), truth.params, atol=1e-7)
    assert_allclose(np.sqrt(plain_sandwich(equations).diagonal()), truth.bse.ravel(), rtol=1e-5)


def test_several_predictors_minimize_the_divergence():
    Z, y = classes()

    def divergence(coef):
        p = special.softmax(np.vstack([0 * Z[0], coef.reshape(3, 2).T @ Z]), axis=0)
        return np.mean((p**1.5).sum(axis=0) - 3 * p[y, np.arange(400)] ** 0.5)

    fit, _ = fitted(Objective(DensityPower(ThreeClasses(), 0.5), Rows.of(1.0 * y)), Z)
    assert_allclose(fit.coef, optimize.minimize(divergence, np.zeros(6), tol=1e-9).x, atol=1e-4)


@pytest.mark.parametrize("unit", [1, 1000])
def test_a_weight_changes_the_estimate_but_not_the_sample_size(unit):
    y, X = draw(p=2)
    weight, Z = np.random.default_rng(3).uniform(0.2, 5, 200), sm.add_constant(X).T
    rows = Rows.of(y, weight=unit * weight)
    fit, equations = fitted(Objective(DensityPower(LocationScale(), 0), rows), Z)
    groups = Groups(np.arange(-1, 2), np.arange(4), np.zeros(3))
    truth = sm.WLS(y, Z.T, weight).fit(cov_type="HC0")
    assert rows.n == 200
    assert_allclose(fit.coef, truth.params)
    assert_allclose(Sandwich(equations, groups, "HC0").errors(np.eye(3)), truth.bse, rtol=1e-5)
