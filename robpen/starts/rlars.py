"""Robust least angle regression (Khan, Van Aelst and Zamar, 2007): the source papers' start."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import stats

from robpen.arrays import Array, Index
from robpen.design.groups import Groups
from robpen.families import LocationScale, Rows
from robpen.losses import DensityPower
from robpen.solver.charge import Charge
from robpen.solver.objective import Objective
from robpen.starts.auto import Start, finish
from robpen.starts.pool import Pool
from robpen.starts.search import Search

# The longest sequence: beyond about this many columns in a hundred rows, the fits collapse.
_STEPS = 20
# The cut-offs of the univariate and of the bivariate winsorization, as in the source.
_CLIP, _ELLIPSE = 2.0, float(stats.chi2.ppf(0.95, 2))
# The models along the sequence are fitted at this alpha, which is about 84% efficient.
_ALPHA = 0.5


def rlars_start(X: Any, groups: Groups, rows: Rows) -> Start:
    """Sequence the columns by LARS on winsorized correlations, and stop by the robust BIC."""
    pool = Pool.of(X, groups, np.union1d(groups.forced, np.flatnonzero(groups.free)))
    objective = Objective(DensityPower(LocationScale(), _ALPHA), rows)
    search = Search(pool, objective, replace(Charge.of(groups, rows.n), candidates=1))
    fits = [search.empty(steps=10)]
    y = (rows.y - fits[0].eta).clip(-1e6 * fits[0].scale, 1e6 * fits[0].scale) / fits[0].scale
    lead, chosen = int(groups.intercept), pool.groups.forced
    steps = min(_STEPS, len(y) // 4, len(pool.Z) - lead)
    for column in [None, *sequence(pool.Z[lead:], y, steps)]:
        if column is not None:
            chosen = np.union1d(chosen, pool.groups.owner[column + lead])
        coef = pool.groups.carry(fits[-1].groups, fits[-1].coef, chosen)
        fits.append(search.settle(chosen, coef, steps=6))
    return finish(search, min(fits[1:], key=search.rank))


def winsorized_correlations(Z: Array, v: Array) -> Array:
    """The correlation of each robustly standardized row of ``Z`` with ``v``.

    Points are first pulled into squares, smaller in the two quadrants that hold fewer of them,
    and then onto the tolerance ellipse of the correlation that this gives.
    """
    signs = np.sign(Z * v)
    positive, negative = (signs > 0).sum(axis=1), (signs < 0).sum(axis=1)
    minor = signs * np.where(positive >= negative, 1, -1)[:, None] < 0
    fewer = np.minimum(positive, negative)
    limit = _CLIP * np.where(minor, np.sqrt(fewer / (len(v) - fewer))[:, None], 1.0)
    first = _correlations(np.clip(Z, -limit, limit), np.clip(v, -limit, limit))[:, None]
    distance = (Z * Z - 2 * first * Z * v + v * v) / np.maximum(1 - first**2, 1e-12)
    pull = np.sqrt(_ELLIPSE / np.maximum(distance, _ELLIPSE))
    return _correlations(Z * pull, v * pull)


def _correlations(A: Array, B: Array) -> Array:
    A, B = A - A.mean(axis=1, keepdims=True), B - B.mean(axis=1, keepdims=True)
    aa, ab, bb = (np.einsum("ij,ij->i", *pair) for pair in ((A, A), (A, B), (B, B)))
    return ab / np.sqrt(aa * bb + 1e-300)


def sequence(Z: Array, y: Array, steps: int) -> Index:
    """The order in which least angle regression takes the rows of ``Z``."""
    if not steps:
        return np.zeros(0, np.intp)
    current = winsorized_correlations(Z, y)
    active, with_active = [int(np.abs(current).argmax())], []
    while len(active) < steps:
        last = active[-1]
        with_active.append(np.sign(current[last]) * winsorized_correlations(Z, Z[last]))
        signed = np.array(with_active)
        among = signed[:, active] * np.sign(current[active])
        # Pairwise correlations need not form a positive definite matrix.
        values, vectors = np.linalg.eigh(among)
        weights = vectors @ (vectors.sum(axis=0) / np.maximum(np.abs(values), 1e-3))
        angle = 1 / np.sqrt(weights.sum())
        along, level = angle * weights @ signed, abs(current[last])
        with np.errstate(divide="ignore", invalid="ignore"):
            lengths = np.array([level - current, level + current]) / [angle - along, angle + along]
        lengths = np.where(lengths > 1e-12, lengths, np.inf).min(axis=0)
        lengths[active] = np.inf
        nearest = int(lengths.argmin())
        if not lengths[nearest] * angle < level:
            break
        kept = np.sign(current[active]) * (level - lengths[nearest] * angle)
        current = current - lengths[nearest] * along
        current[active] = kept
        active.append(nearest)
    return np.array(active)
