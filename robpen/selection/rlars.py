"""Robust least angle regression (Khan, Van Aelst and Zamar, 2007): the source papers' start."""

import math

import numpy as np

from robpen.arrays import Array, Index
from robpen.columns.scaled import Columns
from robpen.families import LocationScale, Rows
from robpen.kernels.winsorized import winsorized_correlations
from robpen.losses import DensityPower
from robpen.selection.mixture import Mixture
from robpen.solver.descent import LOOSE, descend
from robpen.solver.objective import Fit, Objective

# The longest sequence: beyond about this many columns in a hundred rows, the fits collapse.
_STEPS = 20
# The models along the sequence are fitted at this alpha, which is about 84% efficient.
_ALPHA = 0.5


def rlars_start(columns: Columns, rows: Rows) -> tuple[Index, Array, float]:
    """Sequence the columns by LARS on winsorized correlations, and stop by the robust BIC.

    Returns the support, its linear predictor and its scale.
    """
    groups = columns.groups
    family = LocationScale()
    objective = Objective(DensityPower(family, _ALPHA), rows)
    mixture = Mixture(family, rows, True)

    def fit(chosen: Index, coef: Array, trimmed: bool) -> Fit:
        Z = columns.take(chosen, trimmed)
        scale = objective.first_scale(coef @ Z + rows.offset)
        return descend(objective, Z, chosen, coef, scale, tolerance=100 * LOOSE, steps=20)

    def bic(fit: Fit) -> float:
        deviance = mixture.weigh(objective.log_density(fit.eta, fit.scale)).deviance
        return deviance + len(fit.coef) * math.log(rows.n) / max(
            1 - 2 * len(fit.coef) / rows.n, 0.1
        )

    lead = int(groups.intercept)
    local = groups.take(groups.open)
    coef = np.zeros(groups.sizes[groups.forced].sum())
    coef[:lead] = family.center(rows)
    fits = [fit(groups.forced, coef, True)]
    y = (rows.y - fits[0].eta).clip(-1e6 * fits[0].scale, 1e6 * fits[0].scale) / fits[0].scale
    steps = min(_STEPS, len(y) // 4, len(local.order) - lead)
    for column in sequence(columns.take(groups.open)[lead:], y, steps) + lead:
        chosen = np.union1d(fits[-1].groups, groups.open[local.owner[column]])
        # A cluster of leverage points would hold every fit that sets out from the one before.
        fits.append(fit(chosen, groups.carry(fits[-1].groups, fits[-1].coef, chosen), True))
    best = min((fit(found.groups, found.coef, False) for found in fits), key=bic)
    return best.groups, best.eta, best.scale


def sequence(Z: Array, y: Array, steps: int) -> Index:
    """The order in which least angle regression takes the rows of ``Z``."""
    if not steps:
        return np.zeros(0, np.intp)
    current = winsorized_correlations(Z, y)
    active = [int(np.abs(current).argmax())]
    with_active = []
    while len(active) < steps:
        last = active[-1]
        with_active.append(np.sign(current[last]) * winsorized_correlations(Z, Z[last]))
        signed = np.array(with_active)
        among = signed[:, active] * np.sign(current[active])
        # Pairwise correlations need not form a positive definite matrix.
        values, vectors = np.linalg.eigh(among)
        weights = vectors @ (vectors.sum(axis=0) / np.maximum(np.abs(values), 1e-3))
        angle = 1 / np.sqrt(weights.sum())
        along = angle * weights @ signed
        level = abs(current[last])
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
