"""Whether a minimum-divergence fit agrees with maximum likelihood on the sound rows.

Both tests take the likelihood's score at the divergence's fit, so neither needs a second fit.
"""

import numpy as np
from scipy import special

from robpen import rowwise
from robpen.adaptation.fence import LEVEL, NEAREST
from robpen.arrays import Array, Mask
from robpen.solver.objective import Status
from robpen.solver.predictors import Curvature, Predictors
from robpen.solver.problem import Problem

# The divergence's fit must lie within the 90% confidence region of maximum likelihood.
_OUTSIDE = 0.1


def agrees(problem: Problem, wrong: Mask) -> bool:
    """Whether the problem's robust fit is close to maximum likelihood, and no test tells the two
    apart."""
    fit = problem.robust
    rows = problem.objective.rows
    family = problem.objective.loss.family
    Z = problem.columns.take(fit.groups)
    if not len(Z) or fit.status is Status.EXACT:
        return True
    scores = np.where(wrong, 0.0, family.likelihood(rows, fit.eta, fit.scale).e)
    information = rowwise.positive(family.fisher(rows, fit.eta, fit.scale)[0], len(wrong)) * ~wrong
    return _is_close(problem, Z, scores, information) and not _differs(
        problem, Z, scores, information
    )


def _is_close(problem: Problem, Z: Array, scores: Array, information: Array) -> bool:
    """Rao's statistic ``U' I^-1 U / phi``, which is the squared distance between the two fits in
    standard errors. The dispersion phi is what the sound rows show after that step."""
    rows = problem.objective.rows
    family = problem.objective.loss.family
    predictors = Predictors(Z, family.predictors, rows.levels)
    total_information = rows.mass @ rowwise.size(information) + 1e-300
    total = predictors.total(rows.mass * scores)
    ridge = np.full(len(total), 1e-8 * total_information)
    fit = problem.robust
    if fit.smoothing is not None:
        # Maximum likelihood smooths its curves in the same way.
        precision = fit.smoothing * rows.effective / family.variance_factor(fit.scale)
        total[: len(fit.coef)] -= precision * fit.coef
        ridge[: len(fit.coef)] += precision
    step = Curvature(predictors, rows.mass * information, ridge).solve(total)
    statistic = total @ step
    left = scores - rowwise.times(information, predictors.at(step))
    phi = np.mean(left**2 @ rows.mass) / total_information
    phi = max(phi, 1.0) if family.discrete else phi
    return bool(statistic <= phi * special.chdtri(fit.size + rows.absorbed, _OUTSIDE))


def _differs(problem: Problem, Z: Array, scores: Array, information: Array) -> bool:
    """Hausman's test along each column z, on the rows' own influences, which no few rows can win.

    With e and psi the two estimating functions, and c the ratio of their curvatures, the fits
    differ by a multiple of ``sum z (e - c psi)``, whose variance is ``sum z^2 (e - c psi)^2``.
    """
    rows = problem.objective.rows
    terms = problem.robust.terms
    if problem.objective.loss.family.linear:
        # The far end of a long tail would only add to the variance.
        limit = NEAREST * np.sqrt(information)
        information = information * (np.abs(scores) < limit)
        scores = scores.clip(-limit, limit)
    squares = Z**2
    curvature = squares @ (rows.mass * rowwise.size(information))
    own_curvature = squares @ (rows.mass * rowwise.size(terms.weight))
    # The divergence may have given up every row in which a column varies.
    c = (curvature / np.maximum(own_curvature, 1e-100 * curvature + 1e-300))[:, None]
    e = np.atleast_2d(scores)
    psi = np.atleast_2d(terms.score)

    def summed(products: Array) -> Array:
        return squares @ (rows.mass * rows.relative * products).T

    gaps = Z @ (rows.mass * e).T - c * (Z @ (rows.mass * psi).T)
    variances = summed(e * e) - 2 * c * summed(e * psi) + c**2 * summed(psi * psi)
    return bool(np.any(gaps**2 > np.abs(variances) * special.chdtri(1, LEVEL / gaps.size)))
