"""The working least squares problem at a fit, on a pool of the terms.

Near a fit, minus twice the log-likelihood is about ``sum_i w_i (z_i - eta_i)^2``, as in iteratively
reweighted least squares. The working response z is eta plus the step that the row asks for, and the
working weight w is the row's information times its probability of being sound. With normal priors
on the coefficients this is a ridge regression, whose evidence a walk can update term by term.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from robpen import rowwise
from robpen.arrays import HUGE, Array, Index, blocks, clip
from robpen.columns.groups import Groups
from robpen.columns.scaled import Columns
from robpen.kernels import ridge_walk as kernel
from robpen.kernels.gram import weigh, weighted_gram
from robpen.levels import Absorbed
from robpen.selection.evidence import HOPELESS, Evidence, Working
from robpen.selection.mode import Mode
from robpen.selection.variances import variance_cost

# A pool has about this many cells, so that it stays in the processor's cache. Other columns wait
# for a later walk, from a fit that they correlate with.
_CACHED_CELLS = 300_000
# It has at least this many columns.
_FEWEST_POOLED = 60
# It has at most this many, unless the fit has half as many itself.
_MOST_POOLED = 600
# So many steps bring a term's prior variance close enough to its estimate to propose the term.
_VARIANCE_STEPS = 4
# With up to this many rows, single ones sway the choice of columns, and so move in the walk too.
_FEW_ROWS = 400
# From this many rows on, they are condensed.
_MANY_ROWS = 16_000
#: Larger cells would cost the updates their accuracy.
LARGEST = 1e4
#: So would a weaker ridge for each unit of weight.
WEAKEST = 1e-10


@dataclass(frozen=True)
class WorkingProblem:
    """What a walk from a mode moves over. Its terms are numbered as in ``local``."""

    mode: Mode
    #: The terms' numbers in the design.
    pool: Index
    local: Groups
    arrays: kernel.RidgeProblem
    #: The movable rows that the mode sets aside.
    aside: Index
    #: The number of observations that take part, and their total weight.
    count: float
    weight: float

    @classmethod
    def around(
        cls, evidence: Evidence, mode: Mode, at: Working, trimmed: bool = True, rigid: bool = False
    ) -> "WorkingProblem":
        """The problem for the rows ``at``, which move in the walk unless they are ``rigid``.

        With ``trimmed``, a column that is not in is seen without its far cells.
        """
        columns = evidence.columns
        rows = evidence.rows
        family = evidence.family
        sound = (
            at.inlier_probability * (rows.mass > 0) * (rigid | (at.inlier_probability > HOPELESS))
        )
        # A fit that keeps no row at all can only be mended by all of them.
        sound = sound if sound.any() else np.sign(rows.mass)
        live: Index | slice = slice(None)
        movable = np.zeros(0, np.intp)
        # Squared residuals say little about the scale or the outliers of a skewed density.
        squares = family.linear and family.shape is None
        rigid = rigid or rows.levels is not None
        if squares and evidence.mixture.robust and not rigid and len(sound) <= _FEW_ROWS:
            sound = np.ceil(sound)
            live = movable = np.flatnonzero(sound)
        weights = sound * rows.mass * at.information
        width = max(
            min(_CACHED_CELLS // at.eta.size, _MOST_POOLED), _FEWEST_POOLED, 2 * len(mode.coef)
        )
        pool = pool_of(evidence, mode.groups, rowwise.times(weights, at.residual), width)
        local = columns.groups.take(pool)
        inside = local.positions(np.searchsorted(pool, mode.groups))

        def taken(part: Index | slice) -> Array:
            Z = columns.take(pool, trimmed, part)
            if trimmed or at.Z is not None:
                own = columns.take(mode.groups, rows=part) if at.Z is None else at.Z[:, part]
                Z[inside[:: local.count] // local.count] = own
            return Z

        root = rowwise.root(weights[..., live])
        count = float(sound @ rows.mass)
        if rows.censored is not None:
            # A limit that the fit respects says nothing, and makes no room for a column.
            count = float(sound * family.retained(rows, at.eta, mode.scale) @ rows.mass) + 1
        # The intercept is taken out, so that a large one costs no digits.
        level = rows.offset + local.level(mode.coef)
        weight = rowwise.size(weights).sum()
        target = (at.eta - level + at.residual)[..., live]
        residual = rowwise.times(root, at.residual[..., live]).ravel()
        columns_alone = local.count == 1 and rows.levels is None
        if columns_alone and len(root) > _MANY_ROWS and not sparse.issparse(columns.X):
            Z, target, residual = _condensed(
                taken, root, clip(target * root, -HUGE, HUGE), residual
            )
        elif columns_alone:
            Z = taken(live if len(root) < len(sound) else slice(None))
            weigh(Z, root, LARGEST)
            target = clip(target * root, -HUGE, HUGE)
        elif rows.levels is None:
            Z = rowwise.stacked(root, clip(taken(live), -LARGEST, LARGEST))
            target = clip(rowwise.times(root, target).ravel(), -HUGE, HUGE)
        else:
            block = np.vstack([clip(taken(live), -LARGEST, LARGEST), clip(target, -HUGE, HUGE)])
            block = whitened(Absorbed(rows.levels, weights, mode.effects_precision), block)
            Z = block[:-1]
            target = block[-1]
            count = max(count - rows.absorbed, count / 4)

        shown = Z[:, : len(residual)] @ (residual / weight)
        ridge, own = term_priors(columns, local, inside, mode, shown, count, weight)
        precision = ridge[local.bounds[:-1]]
        items = len(Z) + len(movable)
        # With many rows, all the inner products at once cost less than a few, one by one.
        known = np.full(items, len(sound) > _FEW_ROWS)
        gram = Z @ Z.T if len(sound) > _FEW_ROWS else np.empty((items, items))
        outlying = evidence.mixture.contaminant[0][movable]
        parent_bounds, parents = columns.groups.parents_among(pool)
        arrays = kernel.RidgeProblem(
            columns=Z,
            target=target,
            bounds=local.bounds,
            ridge=np.append(ridge, np.full(len(movable), WEAKEST)),
            term_cost=evidence.prior.extra[pool] - local.sizes * np.log(precision) + own,
            size_cost=evidence.prior.of_size(evidence.prior.sizes_among(pool)),
            main=evidence.prior.main[pool].astype(np.intp),
            counts=rows.mass[movable],
            row_cost=np.log(rowwise.size(at.information)[movable]) - 2 * outlying,
            gram=gram,
            known=known,
            observations=count * squares,
            parent_bounds=parent_bounds,
            parents=parents,
        )
        aside = np.flatnonzero(at.inlier_probability[movable] < 0.5)
        aside = aside if len(aside) < len(movable) else aside[:0]
        return cls(mode, pool, local, arrays, aside, count, weight)


def _condensed(
    taken: Callable[[slice], Array], root: Array, target: Array, residual: Array
) -> tuple[Array, Array, Array]:
    """A few rows with the same inner products as the weighted columns, the target and the
    residuals. The columns are taken a block of rows at a time."""
    gram: Any = 0.0
    for part in blocks(len(root)):
        Z = taken(part)
        weigh(Z, root[part], LARGEST)
        Z = np.vstack([Z, target[part], residual[part]])
        gram = gram + weighted_gram(Z, np.ones(Z.shape[1]))
    sizes = np.sqrt(gram.diagonal()) + 1e-150
    values, vectors = np.linalg.eigh(gram / sizes / sizes[:, None])
    Z = np.ascontiguousarray(sizes[:, None] * vectors * np.sqrt(np.maximum(values, 0.0)))
    return Z[:-2], Z[-2], Z[-1]


def whitened(absorbed: Absorbed, block: Array) -> Array:
    """Weighted columns, one in each row, with the levels integrated out. Their prior adds cells."""
    left, through = absorbed.within(block)
    block = np.hstack([left * np.sqrt(absorbed.weights), through * np.sqrt(absorbed.ridge)])
    return np.ascontiguousarray(block)


def term_priors(
    columns: Columns,
    local: Groups,
    inside: Index,
    mode: Mode,
    shown: Array,
    count: float,
    weight: float,
) -> tuple[Array, Array]:
    """Each column's prior precision, the mode's or the one that it would have if it came in; and
    what each term pays for a variance of its own.

    For a factor or a curve, that is estimated as in ``variances``, from the products with the
    residuals that are ``shown``. A column of variance d has the coefficient
    ``shown / (d + precision / weight)``, and spends ``d / (d + precision / weight)`` degrees of
    freedom.
    """
    d = columns.variances[local.order]
    unit = count / weight * local.count / local.sizes
    single = local.free & local.alone
    shown = shown * ~single[local.owner]
    ridge = ((local.sizes + 1) / unit)[local.owner]
    for _ in range(_VARIANCE_STEPS if not local.alone.all() else 0):
        freedom = 1 + local.sums(d / (d + ridge / weight))
        squares = local.sums((shown / (d + ridge / weight)) ** 2)
        ridge = np.where(local.alone[local.owner], ridge, (freedom / (squares + unit))[local.owner])
    shared = mode.precision[single[local.owner[inside]]]
    if len(shared):
        ridge[single[local.owner]] = shared[0]
    ridge[inside] = mode.precision
    ridge = np.maximum(ridge, WEAKEST * weight)
    freedom = 1 + local.sums(d / (d + ridge / weight))
    cost = variance_cost(1 / (unit * ridge[local.bounds[:-1]]), freedom)
    return ridge, cost * ~local.alone


def pool_of(evidence: Evidence, kept: Index, scores: Array, width: int) -> Index:
    """The terms ``kept``, and about ``width`` columns that correlate most with the rows' scores."""
    columns = evidence.columns
    groups = evidence.columns.groups
    rows = evidence.rows
    outside = groups.free.copy()
    outside[kept] = False
    count = max(
        int(width * outside.sum() / max(groups.sizes[outside].sum(), 1)), _FEWEST_POOLED // 4
    )
    if count >= outside.sum():
        return groups.open
    scores = scores / (np.abs(scores).max() + 1e-300)
    noise = np.sum(scores**2 / np.where(rows.mass > 0, rows.mass, np.inf)) / groups.count
    scores -= groups.intercept * scores.sum(axis=-1, keepdims=True) * columns.weights
    squares = groups.sums(columns.products(scores) ** 2) / (noise + 1e-300)
    standing = (squares / groups.sizes.clip(1) - 1) * np.sqrt(columns.dimensions)
    standing = np.where(outside, standing, -np.inf)
    return groups.with_parents(np.union1d(kept, np.argpartition(-standing, count)[:count]))
