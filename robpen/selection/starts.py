"""The starts. Each doubts the best fit so far in one way, and yields modes to improve."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from robpen.arrays import beyond, clip, quantile
from robpen.columns.bulk import FAR
from robpen.families import LocationScale, Rows
from robpen.kernels.cholesky import invert, least_squares
from robpen.selection.evidence import HOPELESS, Evidence
from robpen.selection.local_search import LocalSearch
from robpen.selection.mixture import Mixture
from robpen.selection.mode import Mode
from robpen.selection.subsets import FEW_COLUMNS, s_estimate
from robpen.selection.walk import stepwise
from robpen.selection.working_problem import WorkingProblem

Start = Callable[[LocalSearch], Iterator[Mode]]

# The share of the rows that a one-sided start sets aside.
_ONE_SIDED = 0.3
# A start reweights the rows at most this often.
_REWEIGHTINGS = 4
# Huber's weights keep every row's score, up to this many standard deviations.
_HUBER = 1.5
# Residuals are cut off here, where their squares still leave digits for the others.
_LARGEST_RESIDUAL = 1e5
# A start that needs only a rough fit takes about this many rows.
_ROUGH_FIT_ROWS = 1000
# The fit of all the columns is always made up to this many of them.
_CHEAP = 100
# If the best fit leaves much unexplained, it is asked which terms stand out up to this many.
_AFFORDABLE = 2000
# Up to this many, it is then a start of its own too.
_DENSE = 300


def linearized(local_search: LocalSearch) -> Mode:
    """A linear model of the response on the scale of eta.

    Far from the truth, most counts are impossible under a family with no free scale.
    """
    evidence = local_search.evidence
    rows = local_search.evidence.rows
    freq = rows.freq * evidence.family.located(rows)
    freq = freq if freq.any() else rows.freq
    linear = Rows.of(evidence.family.linearized(rows), rows.offset, freq, weight=rows.weight)
    linear = replace(linear, levels=rows.levels)
    mixture = Mixture(LocationScale(), linear, evidence.mixture.robust)
    mode = LocalSearch(replace(evidence, mixture=mixture), local_search.rng).from_empty_model()
    return local_search.score(mode.groups, mode.coef)


def one_sided(local_search: LocalSearch) -> Iterator[Mode]:
    """Outliers that all lie on one side drag the fit their way, and hide among the rest."""
    evidence = local_search.evidence
    best = local_search.best
    rows = evidence.rows
    at = local_search.at(best).rows
    Z = evidence.columns.take(best.groups) if at.Z is None else at.Z
    weights = rows.mass * (at.inlier_probability > 0.5)
    if not weights.any():
        return
    skew = 1 if weights @ clip(at.z, -3, 3) ** 3 > 0 else -1
    for side in (skew,) if local_search.explains else (skew, -skew):
        shift = np.zeros(len(Z))
        residual = at.residual
        for _ in range(_REWEIGHTINGS):
            kept = weights * (side * residual <= quantile(side * residual, weights, 1 - _ONE_SIDED))
            shift += least_squares(Z, kept, residual)
            residual = at.residual - shift @ Z
        scale = max(math.sqrt(kept @ residual**2 / kept.sum()), evidence.scale_range[0])
        yield local_search.score(best.groups, best.coef + shift, scale)
        if not local_search.explains:
            # Terms that those outliers obscure may show without them.
            rest = replace(
                at, eta=at.eta + shift @ Z, inlier_probability=np.sign(kept), residual=residual
            )
            rest = replace(rest, information=at.information * (best.scale / scale) ** 2)
            moved = replace(best, coef=best.coef + shift, scale=scale)
            problem = WorkingProblem.around(evidence, moved, rest, rigid=True)
            yield local_search.best_stepwise(problem)


def subsets(local_search: LocalSearch) -> Iterator[Mode]:
    """Rows that are far out in x can hold a fit without standing out. Small random sets of rows
    avoid them, on all the columns if those are few, and otherwise on the selected ones."""
    evidence = local_search.evidence
    best = local_search.best
    groups = evidence.columns.groups
    chosen = groups.open
    if groups.sizes[chosen].sum() > min(FEW_COLUMNS, evidence.rows.n / 3):
        chosen = best.groups
        if local_search.explains or not 0 < len(best.coef) <= 2 * FEW_COLUMNS:
            return
    sample = evidence.sample(_ROUGH_FIT_ROWS)
    Z = evidence.columns.take(chosen, rows=sample)
    rows = evidence.rows.take(sample)
    known = groups.carry(best.groups, best.coef, chosen)
    usable = np.abs(Z).max(axis=0) < FAR
    y = rows.y - local_search.at(best).rows.shift[sample]
    found = s_estimate(Z, y, known, usable, evidence.scale_range[0], local_search.rng)
    yield local_search.score(chosen, *found)


def far_rows(local_search: LocalSearch) -> Iterator[Mode]:
    """One far cell in a column of the model can pin its coefficient, and its row then fits."""
    evidence = local_search.evidence
    best = local_search.best
    far = beyond(evidence.columns.take(best.groups), 2 * FAR)
    if (
        far & (local_search.at(best).rows.inlier_probability > 0.5)
    ).any() and evidence.rows.share @ far < 0.5:
        rows = replace(evidence.rows, freq=evidence.rows.freq * ~far)
        without = replace(evidence, mixture=replace(evidence.mixture, rows=rows))
        mode = without.mode(best.groups, best.coef, best.scale)
        yield local_search.score(mode.groups, mode.coef, mode.scale)


def all_columns(local_search: LocalSearch) -> Iterator[Mode]:
    """Columns that matter only together come in by no single step, but show in the full model."""
    evidence = local_search.evidence
    best = local_search.best
    groups = evidence.columns.groups
    local = groups.take(groups.open)
    rows = evidence.rows
    width = len(local.order)
    if local.count > 1:
        return
    widest = _CHEAP if local_search.explains else _AFFORDABLE
    if not len(best.coef) < width <= min(0.9 * rows.n, widest):
        return
    at = local_search.at(best).rows
    sample = evidence.sample(max(_ROUGH_FIT_ROWS, 2 * width))
    root = weights = np.sqrt(
        at.inlier_probability * (at.inlier_probability > HOPELESS) * at.information
    )[sample]
    Z = evidence.columns.take(groups.open, True, sample)
    target = at.residual[sample]
    freedom = max(int(np.count_nonzero(root)) - width, 1)
    dense = evidence.family.linear and not local_search.explains and width <= _DENSE
    for _ in range(_REWEIGHTINGS * (dense and evidence.mixture.robust)):
        # Outliers that the missing columns hide come out under Huber's weights. The smallest
        # residuals are of the rows that the fit passes through, so they are not counted.
        residual = np.abs(target - least_squares(Z, weights**2, target) @ Z)
        typical = np.sort(residual * (root > 0))[-(freedom + 1) // 2] + 1e-300
        weights = root * typical / np.maximum(residual, typical)
    Z = Z * weights
    target = target * weights
    covariance = invert(Z @ Z.T, np.full(width, 1e-8 * weights @ weights))[0]
    step = covariance @ (Z @ target)
    left = np.sum((target - step @ Z) ** 2) / freedom + 1e-300
    if dense:
        coef = groups.carry(best.groups, best.coef, groups.open) + step
        yield local_search.score(groups.open, coef, best.scale * math.sqrt(left))
    # About one term of pure noise stands out as far as this.
    noise = local.sizes + np.sqrt(local.sizes) * 2 * math.log(len(local))
    shows = local.sums(step**2 / covariance.diagonal()) > left * noise
    chosen = np.union1d(groups.open[shows], best.groups)
    if len(chosen) > len(best.groups):
        aim = replace(at, eta=at.eta + at.residual * evidence.family.linear)
        yield local_search.score(chosen, evidence.near(chosen, aim))


def discarded_rows(local_search: LocalSearch) -> Iterator[Mode]:
    """Discarded rows have no say in the walk, yet a term may explain them: a dummy, or a column
    with far cells. Under Huber's weights they have a bounded influence."""
    evidence = local_search.evidence
    best = local_search.best
    mode = local_search.best
    at = local_search.at(mode).rows
    scale = mode.scale
    # A row that is discarded for a far cell would hold its column's coefficient at zero.
    gross = beyond(evidence.columns.take(mode.groups), FAR) & (at.inlier_probability < 0.5)
    if at.inlier_probability[~gross].min(initial=1.0) >= 0.5 or evidence.family.labelled(
        evidence.rows
    ):
        return
    for _ in range(_REWEIGHTINGS):
        z = clip(at.z, -_LARGEST_RESIDUAL, _LARGEST_RESIDUAL)
        weights = ~gross * _HUBER / np.maximum(np.abs(z), _HUBER)
        bounded = replace(at, inlier_probability=weights, residual=z / np.sqrt(at.information))
        problem = WorkingProblem.around(evidence, mode, bounded, trimmed=False, rigid=True)
        # The scale stays that of the sound rows, which the others would inflate.
        problem = replace(problem, arrays=problem.arrays._replace(observations=0.0))
        walk = stepwise(problem, mode.groups)
        if not np.isfinite(walk.scores).any():
            return
        chosen, coef, _ = walk.state(int(walk.scores.argmin()))
        before = at
        at = evidence.working(chosen, coef, scale)
        moves = np.abs(at.eta - before.eta) * np.sqrt(before.information)
        if moves[~gross].max(initial=0.0) < _HUBER:
            break
        mode = replace(mode, groups=chosen, coef=coef, precision=walk.precision(chosen))
    if mode is not best:
        yield local_search.rescore(walk)


def for_rows(evidence: Evidence) -> tuple[Start, ...]:
    """The starts that doubt which rows are wrong, and which a sample of the rows can settle."""
    if not evidence.mixture.robust:
        return ()
    return (one_sided, subsets) if evidence.family.linear else (far_rows,)
