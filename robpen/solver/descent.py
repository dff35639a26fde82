"""Reweighted least squares on a fixed set of columns, with the scale estimated alongside."""

import math

import numpy as np

from robpen.arrays import Array, Index
from robpen.kernels.cholesky import solve_gram
from robpen.kernels.lasso import weighted_lasso
from robpen.kernels.pace import HISTORY, advance, measure
from robpen.losses.base import Terms, mean
from robpen.solver.objective import Fit, Objective, Status
from robpen.solver.shrinkage import Shrinkage

#: Steps are measured as the root mean square change in eta, in units of sigma where it has units.
TIGHT, LOOSE = 1e-10, 1e-4
MAX_STEPS = 500
# Where eta has no units, or the density a kink, a row that moves farther than this outruns the
# quadratic approximation.
_TRUST = 3.0
# Steps along which the loss has this little curvature head for infinite coefficients.
_FLAT = 1e-8
# A concave penalty is linearized again at most this often before the rows are reweighted.
_LINEARIZATIONS = 10
# Far out in the tails of a link, eta can move a long way without moving the mean.
_FADE = 1 / 4
# A density with a kink is solved with the kink rounded, which limits the accuracy to this.
_KINKED = 1e-7


def descend(
    objective: Objective,
    Z: Array,
    groups: Index,
    coef: Array,
    scale: float,
    shrinkage: Shrinkage | None = None,
    *,
    quadratic: Array | None = None,
    floor: float = 0.0,
    tolerance: float = TIGHT,
    steps: int = MAX_STEPS,
) -> Fit:
    """Solve the estimating equations for the columns in the rows of ``Z``, from ``coef``.

    ``quadratic`` is the Hessian of a further, quadratic penalty. A free scale is held at
    ``floor`` if it would fall below it.
    """
    rows, family = objective.rows, objective.loss.family
    memory: dict = {"tolerance": tolerance}
    # The iterate holds the coefficients and then the log scale, both in the units of eta.
    unit, k = (scale if family.linear else 1.0), len(coef)
    history, state = np.zeros((2, HISTORY + 1, k + 1)), np.array([0.0, np.inf, 1.0, 1.0])
    fitted, signed = k * (shrinkage is None and quadratic is None), k * (shrinkage is not None)
    tolerance = max(tolerance, 0.0 if family.smooth else _KINKED)
    # If the loss is not defined at the start, the way back leads to the first column alone.
    sound = coef * (np.arange(k) == 0)
    status = Status.UNFINISHED
    for count in range(steps + 1):
        coef, eta, terms, gradient = _evaluate(objective, Z, coef, sound, scale, memory)
        if count == steps:
            break
        sound, weights = coef, terms.weight * rows.share
        # BLAS forms only half of a matrix times its own transpose.
        rooted = Z * np.sqrt(weights)
        gram = rooted @ rooted.T
        if shrinkage is not None or quadratic is not None:
            divisor = terms.divisor(rows)
            gram, gradient = gram / divisor, gradient / divisor
        if quadratic is not None:
            gram, gradient = gram + quadratic, gradient - quadratic @ coef
        if shrinkage is None:
            target = coef + solve_gram(gram, gradient)
        else:
            target = _shrink(gram, gradient, coef, shrinkage)
        new_scale, ending = _next_scale(objective, terms, eta, scale, floor, fitted)

        metric = (scale, 0.0) if family.linear else (1.0, _FADE)
        moved = (target - coef) @ Z
        length, largest, bend = measure(moved, eta, rows.share, terms.kept, weights, *metric)
        size = (length if family.linear else largest / 3) + abs(math.log(new_scale / scale))
        # Rounding in eta sets a limit to the accuracy.
        small = size < tolerance + 1e-15 * math.sqrt(coef @ coef) / metric[0]
        if small and memory.get("settled", True) and np.array_equal(target != 0, coef != 0):
            status = ending
            if not family.smooth:
                # At the kink, even so short a step changes a row's score: to its subgradient.
                terms = terms._replace(score=terms.score - terms.weight * moved)
            break
        bounded = family.linear or quadratic is not None
        if not bounded and length > 1e-3 and bend < _FLAT * length**2 * terms.divisor(rows):
            status = Status.SEPARATED
            break
        reach = 1.0 if family.linear and family.smooth else _TRUST / max(largest, _TRUST)
        if small or not family.smooth:
            coef, scale = target - (1 - reach) * (target - coef), new_scale
            continue
        point, goal = np.empty((2, k + 1))
        point[:k], point[k], goal[:k], goal[k] = (
            coef,
            unit * math.log(scale),
            target,
            unit * math.log(new_scale),
        )
        advance(point, goal, history, state, size, reach, signed)
        coef = point[:k]
        if family.free_scale:
            low, high = objective.scale_range
            scale = min(max(math.exp(point[k] / unit), low), high)
    return Fit(groups, coef, scale, eta, terms, status)


def _evaluate(
    objective: Objective, Z: Array, coef: Array, sound: Array, scale: float, memory: dict
) -> tuple[Array, Array, Terms, Array]:
    """The rows' terms at ``coef``, or as near to it from ``sound`` as the loss is defined."""
    rows = objective.rows
    for _ in range(60):
        eta = coef @ Z + rows.offset
        terms = objective.loss.terms(rows, eta, scale, memory)
        scores = terms.score * rows.share
        if math.isfinite(scores.sum()):
            return coef, eta, terms, Z @ scores
        coef = (coef + sound) / 2
    raise ValueError(
        "the loss is not defined at the fitted means: q must be strictly concave, and a variance "
        "function positive, over the range of the response"
    )


def _shrink(gram: Array, gradient: Array, coef: Array, shrinkage: Shrinkage) -> Array:
    """Minimize the quadratic approximation plus the penalty, as a series of weighted lassos."""
    coef, slopes, first = coef.copy(), shrinkage.slopes(coef), 0.0
    for _ in range(_LINEARIZATIONS):
        weighted_lasso(gram, gradient, coef, shrinkage.groups.bounds, slopes)
        before, slopes = slopes, shrinkage.slopes(coef)
        change = np.abs(slopes - before).sum()
        first = first or change
        if change <= 0.3 * first:
            break
    return coef


def _next_scale(
    objective: Objective, terms: Terms, eta: Array, scale: float, floor: float, fitted: int
) -> tuple[float, Status]:
    """One scoring step for the scale, and the status if the iterations end there."""
    if terms.scale_score is None:
        return scale, Status.CONVERGED
    rows, family = objective.rows, objective.loss.family
    step = mean(terms.scale_score, rows) / max(mean(terms.scale_weight, rows), 1e-100)
    # This form of the step lands on the solution at once in least squares.
    robust = objective.loss.robustness > 0
    new = scale * math.sqrt(
        min(max(1 + 2 * step, 0.1), 10 if robust or not family.linear else 1e100)
    )
    low, high = objective.scale_range
    if robust:
        floor = max(floor, family.supported_scale(rows, eta, fitted, new))
    if new < floor and floor > 1.001 * low:
        return min(floor, high), Status.COLLAPSED
    if new <= low:
        return low, Status.EXACT if family.name != "negative_binomial" else Status.CONVERGED
    return min(new, high), Status.CONVERGED
