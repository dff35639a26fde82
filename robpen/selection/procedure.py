"""One whole fit: the start, the choice of lambda, and the fit that is reported."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from robpen.arrays import Array, Index
from robpen.exceptions import CollapseError
from robpen.parallel import Workers
from robpen.penalties import Penalty
from robpen.selection.cross_validation import Curve, Split, cross_validate
from robpen.selection.path import Path, Step
from robpen.selection.prepare import StartChoice, prepare
from robpen.solver.objective import Fit, Status
from robpen.solver.problem import Problem
from robpen.solver.shrinkage import Shrinkage
from robpen.solver.specification import Specification

CRITERIA = ("ebic", "hbic", "cv", "cv_1se")


@dataclass(frozen=True)
class Options:
    """How a model is fitted."""

    lams: Array | None = None
    criterion: str = "ebic"
    refit: bool = True
    start: StartChoice = "auto"
    splits: Sequence[Split] = ()
    seed: int = 0
    workers: Workers = field(default_factory=Workers)


@dataclass(frozen=True)
class Estimate:
    """The outcome of a fit, in standardized coefficients."""

    problem: Problem
    solution: Fit
    reported: Fit
    penalty: Penalty | None = None
    lam: float = 0.0
    path: Path | None = None
    curve: Curve | None = None
    #: A support that would have won had it not separated the response.
    separating: Index | None = None

    @property
    def shrinkage(self) -> Shrinkage | None:
        """The penalty on all the groups."""
        return None if self.penalty is None else self.problem.shrinkage(self.penalty, self.lam)

    def penalty_derivatives(self, fit: Fit) -> tuple[Array, Array] | None:
        """The gradient and Hessian of whatever is added to the loss in that fit."""
        parts = []
        if fit is self.solution and (shrinkage := self.shrinkage) is not None:
            parts.append(shrinkage.take(fit.groups).derivatives(fit.coef))
        if fit.restraint is not None:
            parts.append((fit.restraint @ fit.coef, fit.restraint))
        return (sum(p[0] for p in parts), sum(p[1] for p in parts)) if parts else None  # type: ignore[return-value]


def estimate(spec: Specification, options: Options) -> Estimate:
    """Fit the model."""
    problem = prepare(spec, options.start, options.seed)
    if spec.penalty is None or not problem.columns.groups.free.any():
        fit = problem.refit(problem.columns.groups.forced)
        found = Estimate(problem, fit, fit)
    elif options.lams is not None and len(options.lams) == 1:
        path = Path(problem, spec.penalty, "ebic", options.refit, automatic=False)
        found = _finish(path, float(options.lams[0]))
        path.record(found.lam, found.solution, found.reported.status, np.nan)
    elif options.criterion.startswith("cv"):
        found = _by_prediction(spec, problem, spec.penalty, options)
    else:
        found = _by_information(spec, problem, spec.penalty, options)
    if not spec.loss.normalize and Status.COLLAPSED in (
        found.solution.status,
        found.reported.status,
    ):
        raise CollapseError(
            "sigma collapsed: with normalize_loss=False the objective falls without bound as the "
            "fit closes in on a few rows. Raise lam, or use normalize_loss=True."
        )
    return found


def _finish(path: Path, lam: float) -> Estimate:
    return Estimate(path.problem, *path.fits(lam, final=True), path.penalty, lam, path)


def _versions(spec: Specification, penalty: Penalty, options: Options) -> tuple[Penalty, ...]:
    sharpen = spec.sharpen and options.criterion != "hbic" and spec.loss.normalize
    return (penalty, *penalty.sharper()) if sharpen else (penalty,)


def _by_information(
    spec: Specification, problem: Problem, penalty: Penalty, options: Options
) -> Estimate:
    paths = []
    for version in _versions(spec, penalty, options):
        paths.append(path := Path(problem, version, options.criterion, options.refit))
        if options.lams is None:
            path.walk()
            path.bisect()
        else:
            path.cover(options.lams.tolist())
        if path.attained():
            break
    steps = [(step, path) for path in paths for step in path.steps.values()]
    winners = [(best, path) for path in paths if (best := path.best()) is not None]
    # With no eligible step, the sparsest is the least degenerate.
    best, path = min(
        winners or steps, key=lambda pair: round(pair[0].score, 3) if winners else -pair[0].lam
    )
    separated = [pair for pair in steps if _would_win(pair[0], best, path.column_charge)]
    if not separated:
        return _finish(path, best.lam)
    rival, rival_path = min(separated, key=lambda pair: pair[0].score)
    if not best.size:
        # The empty model would hide the plainest finding there is.
        return _finish(rival_path, rival.lam)
    return replace(_finish(path, best.lam), separating=rival.groups)


def _would_win(step: Step, best: Step, charge: float) -> bool:
    """Whether a separated step beats the best, paying twice for the many columns that can separate
    a strong signal by chance."""
    surplus = max(step.size - best.size - 1, 0) if best.size else 0
    return step.status is Status.SEPARATED and step.score + surplus * charge < best.score


def _by_prediction(
    spec: Specification, problem: Problem, penalty: Penalty, options: Options
) -> Estimate:
    versions = _versions(spec, penalty, options)
    paths = [Path(problem, version, "ebic", options.refit, automatic=False) for version in versions]
    path = paths[0]
    if len(paths) > 1:
        # The mildest version that can hold the start's support is the one that is validated.
        holds = (
            p
            for p in paths
            if np.array_equal(p.fits(p.grid.anchor)[0].groups, problem.robust.groups)
        )
        path = next(holds, path)
    curve = cross_validate(
        spec, problem, path.penalty, options.lams, options.refit,
        options.splits, options.start, options.seed, options.workers,
    )  # fmt: skip
    for lam, solution, status, score in zip(
        curve.lams, curve.solutions, curve.statuses, curve.score, strict=True
    ):
        path.record(float(lam), solution, status, float(score))
    chosen = curve.choose(options.criterion == "cv_1se")
    found = _finish(path, float(curve.lams[chosen]))
    path.record(found.lam, found.solution, found.reported.status, float(curve.score[chosen]))
    return replace(found, curve=replace(curve, solutions=[]))
