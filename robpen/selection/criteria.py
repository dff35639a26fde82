"""The criteria that score a fit on the rows that it was fitted to."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from robpen.selection.evidence import CLEAR
from robpen.selection.mixture import Mixture
from robpen.selection.path import Criterion, Score, Step
from robpen.selection.prior import log_choose
from robpen.selection.search import Search
from robpen.solver.objective import Fit, Status


@dataclass(frozen=True)
class InSample(Criterion):
    """A measure of misfit, plus a charge for the columns."""

    search: Search
    window: ClassVar[float] = CLEAR

    @cached_property
    def _mixture(self) -> Mixture:
        objective = self.tracer.problem.objective
        return Mixture(objective.loss.family, objective.rows, objective.loss.robustness > 0)

    def deviance(self, fit: Fit) -> float:
        """Minus twice the log-likelihood of the mixture."""
        objective = self.tracer.problem.objective.at_shape(fit.shape)
        log_f = objective.log_density(fit.eta, fit.scale)
        return self._mixture.weigh(log_f).deviance

    def crowded(self, fit: Fit) -> bool:
        """Whether a fit has half as many columns as rows, where a count no longer prices them."""
        return 2 * self.tracer.problem.size(fit) >= self.tracer.problem.objective.rows.n


@dataclass(frozen=True)
class MostEvidence(InSample):
    """The support's evidence; for a shrunken fit, less the likelihood that the shrinkage costs."""

    name: ClassVar[str] = "evidence"

    def score(self, solution: Fit, lam: float) -> Score:
        if len(solution.coef) >= self.tracer.problem.objective.rows.n:
            return Score(np.inf, solution.status)
        mode = self.search.selection.mode(solution.groups)
        empty = self.search.outset
        lost = 0.0
        if not self.tracer.refit:
            own = self.search.mode(solution.groups) if self.search.selected_by else mode
            lost = max(self.deviance(solution) - own.deviance, 0.0)
        bound = mode.deviance + lost + empty.score - empty.deviance
        return Score(mode.score + lost, solution.status, bound)

    def final(self, least: float) -> bool:
        # The path of best subsets holds only neighbours of the best, which the search has scored.
        known = self.search.decisive or (self.search.settled and not self.tracer.penalty.shrinks)
        return known and least <= self.search.selection.best.score


@dataclass(frozen=True)
class ExtendedBIC(InSample):
    """``deviance + k log n + 2 log C(G, g)`` for g of the G terms, with k columns in all (Chen
    and Chen, 2008)."""

    name: ClassVar[str] = "ebic"

    def score(self, solution: Fit, lam: float) -> Score:
        problem = self.tracer.problem
        fit = self.tracer.report(solution)
        if self.crowded(fit):
            return Score(np.inf, fit.status)
        free = problem.columns.groups.free
        deviance = self.deviance(fit)
        charge = problem.size(fit) * math.log(problem.objective.rows.effective)
        charge += 2 * float(log_choose(int(free.sum()), int(free[fit.groups].sum())))
        return Score(deviance + charge, fit.status, deviance)


@dataclass(frozen=True)
class RobustHBIC(InSample):
    """The source papers' ``log sigma^2 + k log(log n) log(p) / n``. It may fall again among large
    models, so the path goes on until they collapse, or until no misfit could pay for their size."""

    name: ClassVar[str] = "hbic"
    window: ClassVar[float] = np.inf

    def score(self, solution: Fit, lam: float) -> Score:
        problem = self.tracer.problem
        fit = self.tracer.report(solution)
        if self.crowded(fit):
            return Score(np.inf, fit.status)
        misfit = self._misfit(fit)
        collapsed = solution.status is Status.COLLAPSED or fit.scale < problem.floor
        status = Status.COLLAPSED if collapsed else fit.status
        return Score(misfit + self._charge(problem.size(fit)), status, misfit)

    def ends(self, step: Step, solution: Fit, least: float) -> bool:
        window = CLEAR / self.tracer.problem.objective.rows.n
        hopeless = self._least_misfit + self._charge(step.size) > least + window
        return hopeless or super().ends(step, solution, least)

    def _misfit(self, fit: Fit) -> float:
        objective = self.tracer.problem.objective
        if objective.loss.family.location:
            return 2 * math.log(fit.scale)
        return self.deviance(fit) / objective.rows.n

    @cached_property
    def _least_misfit(self) -> float:
        """That of all the columns together, if there are rows enough to know it."""
        problem = self.tracer.problem
        if 2 * self._columns >= problem.objective.rows.n:
            return -np.inf
        full = problem.refit(problem.columns.groups.open, self.tracer.tolerance)
        return self._misfit(full) if full.status is Status.CONVERGED else -np.inf

    @cached_property
    def _columns(self) -> int:
        groups = self.tracer.problem.columns.groups
        return max(int(groups.sizes[groups.free].sum()), 2)

    def _charge(self, size: int) -> float:
        n = self.tracer.problem.objective.rows.n
        return size * math.log(math.log(max(n, 3))) * math.log(self._columns) / n


@dataclass(frozen=True)
class GivenLambda(InSample):
    """No choice: the user gave one lambda."""

    name: ClassVar[str] = "given"

    def score(self, solution: Fit, lam: float) -> Score:
        return Score(np.nan, solution.status)


BY_NAME = {kind.name: kind for kind in (MostEvidence, ExtendedBIC, RobustHBIC)}
