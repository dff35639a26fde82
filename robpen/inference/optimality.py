"""The four conditions for a strict local minimum."""

from dataclasses import dataclass

import numpy as np

from robpen.arrays import Array
from robpen.inference.equations import Equations
from robpen.solver.objective import Status
from robpen.solver.problem import Problem
from robpen.solver.shrinkage import Shrinkage

# The equalities hold to this tolerance, relative to the typical size of a row's score.
TOLERANCE = 1e-6


@dataclass(frozen=True)
class Condition:
    """One condition. It holds when its margin is positive."""

    name: str
    #: What was measured, in words.
    measure: str
    value: float
    margin: float

    @property
    def holds(self) -> bool:
        """Whether the margin is positive."""
        return bool(self.margin > 0)


@dataclass(frozen=True, repr=False)
class Optimality:
    """The conditions, in the order: stationary, inactive, scale, curvature. True if all hold."""

    conditions: tuple[Condition, ...]

    def __bool__(self) -> bool:
        return all(condition.holds for condition in self.conditions)

    @property
    def margins(self) -> dict[str, float]:
        """Each condition's margin, by name."""
        return {condition.name: condition.margin for condition in self.conditions}

    def __repr__(self) -> str:
        lines = [
            f"{c.name:<11}{'holds' if c.holds else 'FAILS':<7}margin {c.margin:>10.3g}   "
            f"{c.measure} = {c.value:.3g}"
            for c in self.conditions
        ]
        verdict = "A strict local minimum" if self else "Not certified as a local minimum"
        return "\n".join([f"{verdict}:", *lines])


def check(problem: Problem, equations: Equations, shrinkage: Shrinkage | None) -> Optimality:
    """The conditions at a penalized solution."""
    loss = problem.objective.loss
    rows = problem.objective.rows
    fit = equations.fit
    k = len(fit.coef)
    terms = fit.terms
    divisor = fit.terms.divisor(rows)
    typical = (
        np.sqrt(np.mean(terms.score**2 @ rows.share)) + divisor * 1e-9 * problem.objective.spread
    )
    residual = equations.scores[:k] @ rows.share
    gradient = np.abs(residual).max(initial=0.0) / typical

    excess = 0.0
    if shrinkage is not None:
        outside = (shrinkage.thresholds > 0) & (shrinkage.thresholds < np.inf)
        outside[fit.groups] = False
        excess = (problem.gradient_norms(fit)[outside] / shrinkage.thresholds[outside]).max(
            initial=0.0
        )

    scale = 0.0
    excused = fit.status is Status.HELD or not (loss.family.exact_at_floor or equations.with_scale)
    if loss.family.free_scale and not excused:
        scores = np.atleast_2d(terms.nuisance_score)[0]
        scale = abs(rows.share @ scores) / np.sqrt(rows.share @ scores**2)

    # The normalized equations minimize no joint objective, only one in beta for the scale given.
    hessian = equations.jacobian(divisor_moves=False)
    if loss.normalize:
        hessian = hessian[:k, :k]
    elif equations.penalty is not None:
        hessian = equations.jacobian()
    least = _least_eigenvalue(hessian, equations.total(equations.expected[0]).diagonal())
    return Optimality(
        (
            Condition(
                "stationary", "largest gradient on the support", gradient, TOLERANCE - gradient
            ),
            Condition(
                "inactive", "largest gradient off it / threshold", excess, 1 + TOLERANCE - excess
            ),
            Condition("scale", "mean score of the scale", scale, TOLERANCE - scale),
            Condition("curvature", "least eigenvalue of the scaled Hessian", least, least),
        )
    )


def _least_eigenvalue(hessian: Array, diagonal: Array) -> float:
    norms = np.sqrt(np.abs(diagonal[: len(hessian)])) + 1e-150
    scaled = hessian / norms / norms[:, None]
    return float(np.linalg.eigvalsh((scaled + scaled.T) / 2).min(initial=np.inf))
