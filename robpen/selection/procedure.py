"""One whole fit: search the supports, solve the path from the best, and choose among its fits."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from robpen.arrays import Array, Index
from robpen.columns.groups import Groups
from robpen.columns.missing import lacking
from robpen.exceptions import CollapseError
from robpen.families import Rows
from robpen.parallel import Workers
from robpen.penalties import Penalty
from robpen.selection import criteria, cross_validation
from robpen.selection.cells import Cells
from robpen.selection.cross_validation import Split
from robpen.selection.path import Criterion, Path, Tracer
from robpen.selection.prepare import StartChoice, prepare
from robpen.selection.search import Search
from robpen.selection.selection_model import for_fit, search
from robpen.selection.shortcuts import shortcut
from robpen.solver.descent import TIGHT, rough_tolerance
from robpen.solver.objective import Fit, Status
from robpen.solver.problem import Problem
from robpen.solver.shrinkage import Shrinkage
from robpen.solver.specification import Specification

CRITERIA = (*criteria.BY_NAME, *cross_validation.BY_NAME)


@dataclass(frozen=True)
class Options:
    """How a model is fitted."""

    lams: Array | None = None
    criterion: str = "evidence"
    refit: bool = True
    start: StartChoice = "auto"
    splits: Sequence[Split] = ()
    seed: int = 0
    workers: Workers = field(default_factory=Workers)
    #: Whether single rows may be left out in place of the splits, which nobody asked for.
    leave_one_out: bool = False


@dataclass(frozen=True)
class Estimate:
    """The outcome of a fit, in standardized coefficients."""

    search: Search
    problem: Problem
    solution: Fit
    reported: Fit
    path: Path | None
    #: The columns that a row must have to be in the fit.
    needed: Index

    @property
    def penalty(self) -> Penalty | None:
        """The penalty, if there was anything for it to decide."""
        return None if self.path is None else self.path.criterion.tracer.penalty

    @property
    def lam(self) -> float:
        """The level of the penalty."""
        return 0.0 if self.path is None else self.path.chosen.lam

    @property
    def shrinkage(self) -> Shrinkage | None:
        """The penalty on all the groups."""
        return None if self.penalty is None else self.problem.shrinkage(self.penalty, self.lam)

    def is_shrunken(self, fit: Fit) -> bool:
        """Whether the penalty acts on the coefficients of the solution, or of the reported fit."""
        return fit is self.solution and self.penalty is not None and self.penalty.shrinks

    def penalty_derivatives(self, fit: Fit) -> tuple[Array, Array] | None:
        """The gradient and Hessian of whatever is added to the loss in that fit."""
        return penalty_derivatives(fit, self.shrinkage if self.is_shrunken(fit) else None)


def penalty_derivatives(fit: Fit, shrinkage: Shrinkage | None) -> tuple[Array, Array] | None:
    """The gradient and Hessian of a fit's restraint and smoothing, and of any shrinkage."""
    parts = []
    if shrinkage is not None:
        parts.append(shrinkage.take(fit.groups).derivatives(fit.coef))
    if fit.restraint is not None:
        parts.append((fit.restraint @ fit.coef, fit.restraint))
    if fit.smoothing is not None:
        parts.append((fit.smoothing * fit.coef, np.diag(fit.smoothing)))
    return (sum(p[0] for p in parts), sum(p[1] for p in parts)) if parts else None  # type: ignore[return-value]


def estimate(
    spec: Specification,
    options: Options,
    found: Search | None = None,
    problem: Problem | None = None,
) -> Estimate:
    """Fit the model. Its search and its problem may be known already."""
    found = found or search(spec, options.seed)
    problem = problem or prepare(spec, found, options.start)
    # A model has its path even if every term that it left open has turned out a confounder.
    selects = problem.columns.groups.free.any() or spec.adjustment is not None
    if spec.penalty is None or not selects:
        solution = reported = problem.refit(problem.columns.groups.forced)
        path = None
        chosen = found.best.groups
    else:
        path = _criterion(spec, spec.penalty, options, found, problem).path(options.lams)
        solution = path.solution(path.chosen)
        tracer = path.criterion.tracer
        chosen = solution.groups
        if spec.missing_cells is not None:
            tracer, solution = _on_complete_rows(spec, found, tracer, path.chosen.lam, solution)
        problem = tracer.problem
        reported = tracer.report(solution, TIGHT)
    if not spec.loss.normalize and Status.COLLAPSED in (solution.status, reported.status):
        raise CollapseError(
            "sigma collapsed: with normalize_loss=False the objective falls without bound as the "
            "fit closes in on a few rows. Raise lam, or use normalize_loss=True."
        )
    found.release()
    return Estimate(found, problem, solution, reported, path, spec.groups.columns(chosen))


def _on_complete_rows(
    spec: Specification, found: Search, tracer: Tracer, lam: float, solution: Fit
) -> tuple[Tracer, Fit]:
    """The solution on the rows that have its columns. The path has those of the best support."""
    columns = spec.groups.columns(solution.groups)
    rows = tracer.problem.objective.rows
    freq = spec.rows.freq * ~lacking(spec.missing_cells, columns)
    if np.array_equal(freq, rows.freq):
        return tracer, solution
    if not found.selection.evidence.cells.affords(columns, spec.rows):
        raise ValueError(
            f"Only {freq.sum():g} of {spec.rows.n:g} rows have all the {len(columns)} columns of "
            "this fit. Use the default penalty, and average() for a dense signal; or fill the "
            "missing cells."
        )
    factor = np.full(len(spec.groups), np.inf)
    factor[solution.groups] = spec.groups.factor[solution.groups]
    closed = replace(spec, groups=replace(spec.groups, factor=factor))
    problem = prepare(closed, for_fit(found.selection, solution.groups))
    tracer = replace(tracer, problem=problem)
    if not tracer.penalty.shrinks:
        return tracer, problem.robust
    return tracer, tracer.solve(lam, problem.robust, TIGHT)


def _affords(cells: Cells, groups: Groups, rows: Rows, chosen: Index) -> bool:
    return cells.affords(groups.columns(chosen), rows)


def _criterion(
    spec: Specification, penalty: Penalty, options: Options, found: Search, problem: Problem
) -> Criterion:
    refit = options.refit or not penalty.shrinks
    cells = found.selection.evidence.cells
    groups = problem.columns.groups
    tracer = Tracer(problem, penalty, refit, affords=partial(_affords, cells, groups, spec.rows))
    if options.lams is not None and len(options.lams) == 1:
        return criteria.GivenLambda(tracer, found)
    if options.criterion in criteria.BY_NAME:
        return criteria.BY_NAME[options.criterion](tracer, found)
    folding = spec, options.splits, options.start, options.seed, options.workers
    quick = None if refit else shortcut(spec, options.criterion, options.leave_one_out)
    kind = quick or cross_validation.BY_NAME[options.criterion]
    return kind(replace(tracer, tolerance=rough_tolerance(problem.objective)), *folding)
