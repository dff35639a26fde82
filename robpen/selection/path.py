"""Solutions along lambda, each scored by an information criterion."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice, pairwise

import numpy as np

from robpen.arrays import Array, Index
from robpen.penalties import Penalty
from robpen.selection.grid import Grid
from robpen.solver.descent import LOOSE, TIGHT
from robpen.solver.objective import Fit, Status
from robpen.solver.problem import Problem

# Criteria this close are equal but for the tolerance of the fits.
_TIE = 1e-2
# The walk gives up on a direction once the criterion is this many columns' charge behind.
_BEHIND = 0.25
# A walk that has lost columns of the start, or gained this many, does not find its way back.
_SURPLUS = 8
# A bounded penalty may never empty the model from a start with huge coefficients.
_MOST_STEPS = 80
_MOST_HALVINGS, _BISECTIONS = 20, 3
# With this many rows for each column, no model on the path overfits.
_TALL = 10


@dataclass(frozen=True)
class Step:
    """The penalized solution at one lambda, and the score of the fit that it would report."""

    lam: float
    groups: Index
    coef: Array
    scale: float
    #: The number of penalized columns.
    size: int
    status: Status
    #: The criterion, whether or not the fit is eligible.
    score: float


@dataclass
class Path:
    """The steps taken so far for one penalty."""

    problem: Problem
    penalty: Penalty
    criterion: str
    refit: bool
    steps: dict[float, Step] = field(default_factory=dict)
    #: Whether the values of lambda come from the grid, which can then be filled in.
    automatic: bool = True
    _latest: tuple[float, Fit] | None = None

    @cached_property
    def grid(self) -> Grid:
        """The automatic values of lambda."""
        return Grid.of(self.problem, self.penalty)

    def _solve(self, lam: float) -> Fit:
        """The solution at ``lam``, roughly.

        Each is sought from the origin, not from its neighbour: at middling lambda, shrinkage
        inflates sigma and lets outliers back in, and they would stay for the rest of the path.
        """
        if self._latest is None or self._latest[0] != lam:
            # One leap to a dense model would fit the outliers before their weights fall.
            halvings = int(math.log2(self.grid.anchor / lam)) if lam else 0
            solution = self.problem.origin
            for stage in range(min(max(halvings, 0), _MOST_HALVINGS), -1, -1):
                solution = self.problem.solve(self.penalty, lam * 2**stage, solution, LOOSE)
                if solution.status is Status.SEPARATED:
                    break
            self._latest = lam, solution
        return self._latest[1]

    def fits(self, lam: float, final: bool = False) -> tuple[Fit, Fit]:
        """The penalized solution and the fit that is reported for it."""
        problem, solution = self.problem, self._solve(lam)
        if final and solution.status is not Status.SEPARATED:
            solution = problem.solve(self.penalty, lam, solution)
        if not self.refit or len(solution.coef) >= problem.objective.rows.n - 1 > 0:
            return solution, solution
        return solution, problem.refit(solution.groups, TIGHT if final else LOOSE)

    def score(self, fit: Fit) -> float:
        """The criterion of a fit."""
        problem, rows = self.problem, self.problem.objective.rows
        if self.criterion == "ebic":
            return problem.robust_ebic if fit is problem.robust else problem.ebic(fit)
        size = problem.size(fit)
        if 2 * size >= rows.n:
            return np.inf
        linear = problem.objective.loss.family.linear
        lack = 2 * math.log(fit.scale) if linear else problem.objective.deviance(fit) / rows.n
        return lack + self.column_charge * size

    @cached_property
    def column_charge(self) -> float:
        """What the criterion charges for one column."""
        groups, n = self.problem.columns.groups, self.problem.objective.rows.n
        if self.criterion == "ebic":
            return self.problem.charge.plain(1, 1)
        columns = max(int(groups.sizes[groups.free].sum()), 2)
        return math.log(math.log(max(n, 3))) * math.log(columns) / n

    def visit(self, lam: float) -> Step:
        """Solve and score at ``lam``, unless that has been done."""
        if lam not in self.steps:
            solution, reported = self.fits(lam)
            status = reported.status
            if self.criterion == "hbic" and (
                solution.status is Status.COLLAPSED or reported.scale < self.problem.floor
            ):
                status = Status.COLLAPSED
            if solution.status is Status.SEPARATED:
                status = solution.status
            self.record(lam, solution, status, self.score(reported))
        return self.steps[lam]

    def record(self, lam: float, solution: Fit, status: Status, score: float) -> None:
        """Keep what the results show of a solution."""
        size = self.problem.size(solution)
        self.steps[lam] = Step(
            lam, solution.groups, solution.coef, solution.scale, size, status, score
        )

    def eligible(self, step: Step) -> bool:
        """Whether a step may win: not separated, and not collapsed unless the start is."""
        if step.status is Status.COLLAPSED:
            return (
                self.problem.robust.status is Status.COLLAPSED
                and self.problem.objective.loss.normalize
            )
        return step.status is not Status.SEPARATED and step.score < np.inf

    def best(self) -> Step | None:
        """The eligible step with the lowest score; among equals, the one with least shrinkage."""
        steps = [step for step in self.steps.values() if self.eligible(step)]
        if not steps:
            return None
        winner = min(steps, key=lambda step: step.score)
        if not self.refit:
            return winner
        same = (step for step in steps if np.array_equal(step.groups, winner.groups))
        return min(same, key=lambda step: step.lam)

    @cached_property
    def _benchmark(self) -> float:
        return self.score(self.problem.robust) + _TIE

    def attained(self) -> bool:
        """Whether a step scores as well as the start, which no nearby support can beat."""
        best = self.best()
        return best is not None and best.score <= self._benchmark

    def walk(self, everything: bool = False) -> None:
        """Step away from the anchor in both directions, as far as a step could still win."""
        problem = self.problem
        brief, groups = not everything, problem.columns.groups
        # The start was chosen by the extended BIC, so only on that criterion is it a benchmark.
        trusted = brief and self.criterion == "ebic" and problem.origin is problem.robust
        # Other criteria may fall again among large models, unless rows far outnumber columns.
        brief &= self.criterion == "ebic" or _TALL * len(groups.order) <= problem.objective.rows.n
        self._walk_up(brief, trusted)
        step = self.steps[self.grid.anchor]
        # The start passes over separated fits, which only the path can bring to light.
        settled = trusted and not problem.objective.loss.family.discrete
        for lam in self.grid.downward():
            done = (settled and self.attained()) or self._hopeless(step, 1)
            if (brief and done) or self._exhausted(step):
                break
            step = self.visit(lam)

    def _walk_up(self, brief: bool, trusted: bool) -> None:
        step, wanted = self.visit(self.grid.anchor), self.problem.size(self.problem.robust)
        lams = islice(self.grid.upward(), _MOST_STEPS)
        # A convex penalty sheds its surplus columns slowly, so every other value is enough.
        leaps = trusted and self.refit and not self.penalty.sharper()
        for lam in lams:
            if not step.size or (trusted and self.attained()):
                break
            if brief and self._hopeless(step, -1):
                break
            step = self.visit(next(lams, lam) if leaps and step.size > wanted else lam)
            if step.size <= wanted:
                self.visit(lam)

    def bisect(self) -> None:
        """Look between two neighbours whose sizes leap over the start's, where it may be hiding."""
        wanted = self.problem.size(self.problem.robust)
        for _ in range(_BISECTIONS):
            steps = sorted(self.steps.values(), key=lambda step: step.lam)
            gaps = [(low, high) for low, high in pairwise(steps) if low.size > wanted > high.size]
            if self.attained() or not gaps:
                break
            self.visit(math.sqrt(gaps[0][0].lam * gaps[0][1].lam))

    def _hopeless(self, step: Step, growth: int) -> bool:
        """Whether ``step`` is far behind, with further ones only larger (1) or smaller (-1)."""
        best, start = self.best(), self.problem.robust
        if best is None or step.score <= best.score + _BEHIND * self.column_charge:
            return False
        complete = bool(np.isin(start.groups, step.groups).all())
        if not self.refit and growth > 0:
            complete = complete and step.lam < best.lam / 2
        return (complete or step.size > best.size + _SURPLUS) if growth > 0 else not complete

    def _exhausted(self, step: Step) -> bool:
        """Whether smaller values of lambda have nothing left to offer."""
        problem = self.problem
        if (
            step.status in (Status.SEPARATED, Status.COLLAPSED, Status.EXACT)
            or step.score == np.inf
        ):
            return True
        open_ = problem.shrinkage(self.penalty, step.lam).thresholds < np.inf
        return len(step.groups) == open_.sum() and (self.refit or step.lam < self.grid.anchor / 30)

    def cover(self, lams: Iterable[float]) -> None:
        """Visit the given values, and no others."""
        self.automatic = False
        for lam in lams:
            self.visit(lam)

    def complete(self) -> list[Step]:
        """All the steps from the empty model to where the path ends, by falling lambda."""
        if self.automatic:
            self.walk(everything=True)
        return [self.steps[lam] for lam in sorted(self.steps, reverse=True)]
