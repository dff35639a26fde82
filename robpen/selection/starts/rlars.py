"""Robust least angle regression (Khan, Van Aelst and Zamar, 2007): the source papers' start."""

from dataclasses import replace
from typing import Any

import numpy as np

from robpen.arrays import Array, Index
from robpen.columns.groups import Groups
from robpen.families import LocationScale, Rows
from robpen.kernels.winsorized import winsorized_correlations
from robpen.losses import DensityPower
from robpen.selection.starts.auto import Start, finish
from robpen.selection.starts.pool import Pool
from robpen.selection.starts.search import Search
from robpen.solver.charge import Charge
from robpen.solver.objective import Objective

# The longest sequence: beyond about this many columns in a hundred rows, the fits collapse.
_STEPS = 20
# The models along the sequence are fitted at this alpha, which is about 84% efficient.
_ALPHA = 0.5
# A normal column has a smaller share of suspect cells than this.
_CLUSTER = 0.035


def rlars_start(X: Any, groups: Groups, rows: Rows) -> Start:
    """Sequence the columns by LARS on winsorized correlations, and stop by the robust BIC."""
    pool = Pool.of(X, groups, np.union1d(groups.forced, np.flatnonzero(groups.free)))
    objective = Objective(DensityPower(LocationScale(), _ALPHA), rows)
    search = Search(pool, objective, replace(Charge.of(groups, rows.n), candidates=1))
    fits = [search.empty(steps=10)]
    y = (rows.y - fits[0].eta).clip(-1e6 * fits[0].scale, 1e6 * fits[0].scale) / fits[0].scale
    lead, chosen = int(groups.intercept), pool.groups.forced
    steps = min(_STEPS, len(y) // 4, len(pool.Z) - lead)
    order = sequence(pool.Z[lead:], y, steps) + lead
    # A cluster of leverage points would hold every fit that sets out from the one before.
    clustered = pool.suspect[order].mean(axis=1).max(initial=0.0) > _CLUSTER
    guide = replace(search, pool=pool.trimmed()) if clustered else search
    for column in [None, *order]:
        if column is not None:
            chosen = np.union1d(chosen, pool.groups.owner[column])
        coef = pool.groups.carry(fits[-1].groups, fits[-1].coef, chosen)
        fits.append(guide.settle(chosen, coef, steps=6))
    ends = map(search.adopt, fits[1:]) if clustered else fits[1:]
    return finish(search, min(ends, key=search.rank))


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
