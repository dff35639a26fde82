"""The one path engine: solutions along lambda, outward from the start in both directions."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np

from robpen.arrays import Array, Index
from robpen.penalties import Penalty
from robpen.selection.grid import Grid, unit_thresholds
from robpen.solver.descent import LOOSE, TIGHT
from robpen.solver.objective import Fit, Status
from robpen.solver.penalized import fill_in, solve, thin_out
from robpen.solver.problem import Problem

# No column enters or leaves a ridge, so it crosses a gap in strides of this many values.
_RIDGE_STRIDE = 5


@dataclass(frozen=True)
class Tracer:
    """Solves along lambda, each value from its neighbour on the side of the anchor.

    Coming from the empty model instead, shrinkage would inflate sigma and let the outliers in, and
    they would stay for the rest of the path.
    """

    problem: Problem
    penalty: Penalty
    refit: bool
    tolerance: float = 10 * LOOSE
    #: Whether enough rows have all the cells of a support.
    affords: Callable[[Index], bool] | None = None

    @cached_property
    def grid(self) -> Grid:
        """The automatic values of lambda."""
        return Grid.of(self.problem, self.thresholds)

    @cached_property
    def thresholds(self) -> Array:
        """The gradient at which each group enters, for each unit of lambda."""
        return unit_thresholds(self.problem, self.penalty)

    @property
    def unshrunk(self) -> bool:
        """Whether the reported fit leaves large coefficients as they are."""
        return self.refit or not self.penalty.shrinks_large

    @cached_property
    def _anchored(self) -> Fit:
        return self.solve(self.grid.anchor, self.problem.origin)

    def has_rows(self, step: "Step") -> bool:
        """Whether a step's support leaves enough complete rows."""
        return self.affords is None or self.affords(step.groups)

    def sides(self, lams: Array | None) -> tuple[Array, Array]:
        """The values up to the anchor, falling, and those above it, rising."""
        if lams is None:
            return self.grid.below, self.grid.above
        above = lams > self.grid.anchor * (1 + 1e-6)
        return np.sort(lams[~above])[::-1], np.sort(lams[above])

    def follow(self, lams: Array) -> Iterator[tuple[float, Fit]]:
        """The solutions on one side. A gap is crossed on the grid's own values.

        The papers' literal loss lets shrinkage and sigma feed each other, so that a neighbour may
        have run off to the empty model or to a collapse. Each solution then starts afresh.
        """
        if not self.problem.objective.loss.normalize:
            yield from ((lam, self.solve(lam, self.problem.origin)) for lam in lams.tolist())
            return
        few = 2 * len(self.problem.columns.groups.order) < self.problem.objective.rows.n
        if self.penalty.ridge == 1 and few:
            # A ridge on few columns is as near to the start as to any solution on the way.
            fit = self.problem.origin
            for lam in lams.tolist():
                yield lam, (fit := self.solve(lam, fit))
            return
        grid = np.concatenate([self.grid.below, self.grid.above])
        grid = np.sort(grid)[:: _RIDGE_STRIDE if self.penalty.ridge == 1 else 1]
        last = self.grid.anchor
        fit = self._anchored
        for lam in lams.tolist():
            if last == self.grid.anchor or not last / 2 < lam < 2 * last:
                between = grid[(grid - last) * (lam - grid) > 1e-6 * grid**2]
                for stone in between[np.argsort(np.abs(between - last))].tolist():
                    fit = self.solve(stone, fit)
            fit = fit if lam == last else self.solve(lam, fit)
            last = lam
            yield lam, fit

    def solve(self, lam: float, near: Fit, tolerance: float | None = None) -> Fit:
        """The solution at ``lam``, from one nearby."""
        problem = self.problem
        tolerance = tolerance or self.tolerance
        if self.penalty.shrinks:
            return solve(problem, self.penalty, lam, near, tolerance)
        near = problem.refit(near.groups, tolerance) if near is problem.given else near
        move = thin_out if lam > self.grid.anchor * (1 + 1e-6) else fill_in
        return move(problem, max(lam, 1e-300) * self.thresholds, near, tolerance)

    def report(self, solution: Fit, tolerance: float | None = None) -> Fit:
        """The fit that is reported for a solution."""
        columns = len(solution.coef) / self.problem.columns.groups.count
        saturated = columns >= self.problem.objective.rows.n - 1 > 0
        if not self.refit or not self.penalty.shrinks or saturated:
            return solution
        return self.problem.refit(solution.groups, tolerance or self.tolerance)


class Score(NamedTuple):
    """A criterion's verdict on a solution. Lower is better."""

    value: float
    status: Status
    #: No sparser fit can score below this.
    bound: float = -np.inf
    #: The standard error of an estimated value.
    error: float = np.nan

    def behind(self, best: "Score") -> bool:
        """Whether it is over a standard error worse than the best."""
        return self.value > best.value + best.error


@dataclass(frozen=True)
class Step:
    """The solution at one lambda, without its arrays over the rows, and its score."""

    lam: float
    groups: Index
    coef: Array
    scale: float
    #: The number of penalized columns.
    size: int
    score: Score

    @classmethod
    def of(cls, criterion: "Criterion", lam: float, fit: Fit, known: Score | None = None) -> "Step":
        """A solution's step, with its ``known`` score or else the criterion's."""
        size = criterion.tracer.problem.size(fit)
        score = known or criterion.score(fit, lam)
        return cls(float(lam), fit.groups, fit.coef, fit.scale, size, score)

    def scored(self, value: float, error: float) -> "Step":
        """The same step with an estimated score."""
        return replace(self, score=self.score._replace(value=value, error=error))


@dataclass(frozen=True)
class Criterion(ABC):
    """Chooses among the fits of a path."""

    tracer: Tracer
    name: ClassVar[str]
    #: The path ends once a larger model has fallen this far behind the best.
    window: ClassVar[float] = np.inf

    @abstractmethod
    def score(self, solution: Fit, lam: float) -> Score:
        """The score of the fit that would be reported for a solution."""

    def eligible(self, step: Step) -> bool:
        """Whether a step may win. A collapsed one may not, unless the start has collapsed too."""
        problem = self.tracer.problem
        if not self.tracer.has_rows(step):
            return False
        excused = problem.robust.status.floored and problem.objective.loss.normalize
        return step.score.value < np.inf and (excused or step.score.status is not Status.COLLAPSED)

    def ends(self, step: Step, solution: Fit, least: float) -> bool:
        """Whether smaller values of lambda have nothing left to offer."""
        tracer = self.tracer
        score = step.score
        complete = len(step.groups) >= np.count_nonzero(tracer.thresholds < np.inf)
        if complete and (tracer.refit or step.lam < tracer.grid.anchor / 100):
            return True
        degenerate = score.status in (Status.COLLAPSED, Status.EXACT) or score.value == np.inf
        # A shrunken path may lose some of the start's terms at first, and regain them later.
        larger = step.size > tracer.problem.size(tracer.problem.robust)
        return degenerate or (larger and score.value > least + self.window)

    def final(self, least: float) -> bool:
        """Whether no fit at all can be expected to score below ``least``."""
        return False

    def path(self, lams: Array | None, whole: bool = False) -> "Path":
        """The path over these values, or over the grid's, with its winner."""
        return Path.of(self, lams, whole)

    def rescore(self, steps: list[Step]) -> list[Step]:
        """The steps with any scores that need the whole path."""
        return steps

    def choose(self, steps: Sequence[Step]) -> Step:
        """The best eligible step; among equals, the one with the least shrinkage."""
        eligible = [step for step in steps if self.eligible(step)]
        # With no eligible step, the sparsest is the least degenerate.
        return min(eligible, key=lambda step: (step.score.value, step.lam), default=steps[0])


@dataclass(frozen=True)
class Path:
    """The steps that could win, by falling lambda, and the one that did."""

    criterion: Criterion
    steps: tuple[Step, ...]
    chosen: Step
    #: Whether the values of lambda that cannot win have been solved too.
    whole: bool
    #: All the values, if the criterion was able to rank them without their solutions.
    lams: Array | None = None

    @classmethod
    def of(cls, criterion: Criterion, lams: Array | None, whole: bool = False) -> "Path":
        """Solve and score the given values; or the grid's, all or as far as a fit could win."""
        tracer = criterion.tracer
        steps = list[Step]()
        least = np.inf
        below, above = tracer.sides(lams)
        skipped = False
        for step, solution in scored_steps(criterion, below):
            steps.append(step)
            least = min(least, step.score.value) if criterion.eligible(step) else least
            if lams is None and criterion.ends(step, solution, least):
                break
            # Among fits on one support, the last has the least shrinkage.
            passed = step.size > steps[0].size or not tracer.penalty.shrinks
            if lams is None and not whole and passed and criterion.final(least):
                return cls(criterion, tuple(steps), criterion.choose(steps), False)
        for step, _ in scored_steps(criterion, above) if lams is not None or steps[0].size else ():
            steps.insert(0, step)
            least = min(least, step.score.value) if criterion.eligible(step) else least
            # A ridge never empties the model.
            emptied = not step.size or (tracer.penalty.ridge == 1 and step.lam > tracer.grid.top)
            skipped = not (whole or emptied) and (
                step.score.bound > least or criterion.final(least)
            )
            if lams is None and (emptied or skipped):
                break
        steps = criterion.rescore(steps)
        return cls(
            criterion, tuple(steps), criterion.choose(steps), lams is not None or not skipped
        )

    def complete(self) -> tuple[Step, ...]:
        """All the steps, from the empty model on."""
        return self.steps if self.whole else self.criterion.path(self.lams, whole=True).steps

    def solution(self, step: Step, tolerance: float = TIGHT) -> Fit:
        """A step's solution in full."""
        tracer = self.criterion.tracer
        if not tracer.penalty.shrinks:
            return tracer.problem.refit(step.groups, tolerance)
        near = tracer.problem.solver.at(step.groups, step.coef, step.scale)
        return tracer.solve(step.lam, near, tolerance)


def scored_steps(criterion: Criterion, lams: Array) -> Iterator[tuple[Step, Fit]]:
    """The solutions on one side of the anchor, each with its step."""
    tracer = criterion.tracer
    scores = dict[tuple[bytes, Status], Score]()
    for lam, fit in tracer.follow(lams):
        # Solutions on one support share their refit, and so their score.
        key = fit.groups.tobytes(), fit.status
        step = Step.of(criterion, lam, fit, scores.get(key) if tracer.refit else None)
        scores[key] = step.score
        yield step, fit
