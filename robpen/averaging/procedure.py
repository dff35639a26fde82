"""From a search to the posterior: settle the rows' sites, then run the chains."""

import math

import numpy as np

from robpen import rowwise
from robpen.arrays import Array, Index, clip
from robpen.averaging import problem as grids
from robpen.averaging.background import Background
from robpen.averaging.posterior import Posterior, agree
from robpen.averaging.problem import Pool, Position, SamplingProblem
from robpen.averaging.sites import Sites
from robpen.columns.scaled import Columns
from robpen.kernels.sampler import Chain
from robpen.parallel import Workers
from robpen.selection.prior import ODDS
from robpen.selection.search import Search
from robpen.selection.working_problem import LARGEST, pool_of, term_priors

# The sites settle in this many steps.
_SITE_STEPS = 8
# Those of a linear model need fewer.
_LINEAR_SITE_STEPS = 3
# Each of those steps runs the chain for this many rounds.
_SHORT_RUN = 12
# The sites are updated from predictions that have about this many cells.
_PREDICTED_CELLS = 20_000
# Those come from at most this many states of the chain.
_MOST_STATES = 6
# The pool of terms has about this many cells.
_POOL_CELLS = 400_000
# It has at least this many columns.
_NARROWEST_POOL = 60
# It has this many, unless that takes over ten times the cells.
_USUAL_POOL = 600
# It never has more than this many.
_WIDEST_POOL = 5000
# A chain sets out with no background, and with columns of about the errors' size.
_FIRST_PLACES = (0, 4)
# So many chains must agree.
_CHAINS = 2
# They run for this many rounds, and as long again until they do.
_LONG_RUN = 60
# They give up after so many runs.
_EXTENSIONS = 8


def average(search: Search, seed: int, workers: Workers) -> Posterior:
    """The posterior over the supports and the background, around a search's best mode."""
    found = search.selection
    rng = np.random.default_rng(seed)
    evidence = found.evidence
    best = found.best
    sites, background, features, level = _setting(found)
    columns = evidence.columns
    position = Position(best.groups, np.array(_FIRST_PLACES))
    residual = found.rows.residual * sites.usable
    states = min(_PREDICTED_CELLS // len(evidence.rows.y) + 1, _MOST_STATES)
    steps = _LINEAR_SITE_STEPS if evidence.family.linear else _SITE_STEPS
    with workers.bar("averaging", steps + _EXTENSIONS) as bar:
        pool = _pool(found, sites, background, _screened(found, sites, best.groups, residual))
        for step in range(steps + 1):
            problem = SamplingProblem(sites, pool, features, level, best.effects_precision)
            chain, position = problem.run(position, _SHORT_RUN, int(rng.integers(2**31)))
            if step == steps:
                break
            cavity = problem.cavity(chain, states)
            sites = sites.updated(cavity)
            residual = (sites.target - cavity.mean.mean(axis=0)) * sites.usable
            if step == steps // 2 and len(pool.terms) < len(columns.groups.open):
                visited = pool.terms[chain.members.any(axis=0)]
                pool = _pool(found, sites, background, _screened(found, sites, visited, residual))
            bar.update()
        chains = [list[Chain]() for _ in range(_CHAINS)]
        ends = [position] * _CHAINS
        for _ in range(_EXTENSIONS):
            tasks = [(end, _LONG_RUN, int(rng.integers(2**31))) for end in ends]
            parts, ends = map(list, zip(*workers.in_threads(problem.run, tasks), strict=True))
            chains = [[*before, part] for before, part in zip(chains, parts, strict=True)]
            bar.update()
            if settled := agree(problem, chains):
                break
    *rounds, inclusions, moments = zip(*(part for parts in chains for part in parts), strict=True)
    chain = Chain._make([*map(np.concatenate, rounds), sum(inclusions), sum(moments)])
    return Posterior.of(found, problem, background, chain, residual, settled, rng)


def dense_beside(search: Search, seed: int) -> float:
    """The probability of a background, if no term outside the best support may stand out."""
    found = search.selection
    sites, background, features, level = _setting(found)
    best = found.best
    pool = _pool(found, sites, background, best.groups)
    problem = SamplingProblem(sites, pool, features, level, best.effects_precision)
    chain = problem.run(Position(best.groups, np.array(_FIRST_PLACES)), _LONG_RUN, seed)[0]
    return 1 - float(chain.scalars[_SHORT_RUN:, 3].mean())


def _setting(found: Search) -> tuple[Sites, Background, Array, Array]:
    """The sites at the best mode, the background with its features, and the target's level."""
    evidence = found.evidence
    best = found.best
    at = found.rows
    columns = evidence.columns
    rows = evidence.rows
    usable = np.all(np.abs(columns.take(best.groups) if at.Z is None else at.Z) < LARGEST, axis=0)
    usable |= not usable.any()
    counted = rows.mass * ((at.inlier_probability > 0.5) & ~at.wrong & usable)
    scaled = Columns(columns.X, columns.groups, counted if counted.any() else rows.mass)
    # The intercept is taken out, so that a large one costs no digits.
    level = rows.offset + columns.groups.level(best.coef)
    return Sites.of(evidence, at, best.scale, usable), *Background.of(scaled, evidence.prior), level


def _screened(found: Search, sites: Sites, kept: Index, residual: Array) -> Index:
    """The best mode's terms and those ``kept``; those that correlate most with the residuals; and
    those that correlate most with the response, which may stand in for the others."""
    evidence = found.evidence
    groups = found.evidence.columns.groups
    weights = sites.weights
    sizes = rowwise.size(weights)
    width = min(_POOL_CELLS // sites.target.size, _WIDEST_POOL)
    width = max(width, min(10 * width, _USUAL_POOL), _NARROWEST_POOL)
    if len(groups.order) <= width:
        return groups.open
    response = sites.target - found.rows.shift
    response -= np.average(response, -1, sizes, keepdims=True) * groups.intercept
    terms = pool_of(
        evidence, np.union1d(found.best.groups, kept), rowwise.times(weights, response), width // 3
    )
    return pool_of(evidence, terms, rowwise.times(weights, residual), 2 * width // 3)


def _pool(found: Search, sites: Sites, background: Background, terms: Index) -> Pool:
    """These terms with their priors."""
    evidence = found.evidence
    best = found.best
    at = found.rows
    columns = evidence.columns
    weights = sites.weights
    local = columns.groups.take(terms)
    inside = local.positions(np.searchsorted(terms, best.groups))
    # If the best support has wrong cells, the other columns are taken to have theirs.
    Z = columns.take(terms, trimmed=bool(at.wrong.any()))
    Z[inside[:: local.count] // local.count] = columns.take(best.groups) if at.Z is None else at.Z
    Z = clip(Z, -LARGEST, LARGEST) * sites.usable
    total = rowwise.size(weights).sum()
    scores = rowwise.times(weights, sites.target - at.eta)
    shown = (Z @ (scores * sites.usable).T).ravel() / total
    ridge, cost = term_priors(columns, local, inside, best, shown, sites.count, total)
    shared = (local.free & local.alone)[local.owner]
    parts = background.parts(local.order, columns.scale[local.order], shared)
    sizes = evidence.prior.sizes_among(terms)
    size_cost = evidence.prior.of_size(sizes) - 2 * sizes * math.log(ODDS / grids.ODDS)
    return Pool(
        terms, local, Z, ridge, shared, parts, cost + evidence.prior.extra[terms], size_cost
    )
