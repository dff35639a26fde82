"""Which cell, if any, is to blame for a flagged row."""

from typing import Any

import numpy as np
from scipy import special

from robpen.arrays import Array, Index, Mask
from robpen.columns.bulk import Bulk
from robpen.columns.expected import expected
from robpen.columns.groups import Groups
from robpen.columns.scaled import Columns
from robpen.families.bulk import broad_density, student
from robpen.selection.cells import with_error_in_eta
from robpen.solver.objective import Objective

# The cells of this many columns are examined: those that move the fit most.
_MOST_COLUMNS = 100
# A sound cell follows Student's t on these degrees of freedom, so that a long tail is no fault.
_FREEDOM = 30.0


def wrong_cells(
    X: Any,
    missing_cells: Any,
    used: Index,
    slopes: Array,
    objective: Objective,
    eta: Array,
    scale: float,
    flags: Mask,
) -> tuple[Index, Index, Array, Array]:
    """The rows, columns, values and expected values of the cells that are probably wrong.

    Each flagged row has one wrong value: its response, or else a cell of the columns ``used``,
    with even prior odds. A wrong value comes from a broad density, and a sound cell from its
    regression on the other columns. With several predictors, ``slopes`` has a column for each.
    """
    rows = objective.rows
    family = objective.loss.family.smoothed()
    index = np.flatnonzero(flags)
    p = X.shape[1]
    if not len(index) or not len(used):
        return index[:0], used[:0], np.zeros(0), np.zeros(0)
    groups = Groups.of(np.arange(p), np.ones(p), True)
    columns = Columns(X, groups, rows.freq, bulk=Bulk.of(X, rows.freq, True))
    varies = np.flatnonzero(columns.groups.sizes[used + 1])
    slopes = (slopes.T * columns.scale[used]).T
    sizes = np.abs(slopes).reshape(len(used), -1).sum(axis=1)
    order = varies[np.argsort(-sizes[varies])[:_MOST_COLUMNS]]
    used = used[order]
    slopes = slopes[order]
    flagged = rows.take(index)
    Z = columns.take(used + 1)
    rest = eta - slopes.T @ Z - rows.offset
    # Taking a gross cell out of eta leaves only its rounding error.
    gross = np.abs(slopes.T @ Z) > 1e9 * family.spread(rows)
    rest = np.where(gross, np.median(rest, axis=-1, keepdims=True), rest) + rows.offset
    rest = rest[..., index]
    Z = Z[:, index]
    odds = [family.contaminant(rows)[0][index]]
    values = [np.zeros(len(index))]
    for j, (column, slope) in enumerate(zip(used, slopes, strict=True)):
        mean, variance = (part[index] for part in expected(columns, missing_cells, column + 1))
        others = rest + np.delete(slopes, j, axis=0).T @ np.delete(Z, j, axis=0)
        at = with_error_in_eta(
            family,
            flagged,
            others + np.multiply.outer(slope, mean),
            scale,
            np.sum(slope**2) * variance,
        )
        sound = student((Z[j] - mean) ** 2 / variance, _FREEDOM) - np.log(variance) / 2
        odds.append(at.log_f + broad_density(Z[j])[0] - sound - np.log(len(used)))
        values.append(mean + variance * np.dot(slope, at.e))
    found = np.flatnonzero(special.softmax(odds, axis=0)[0] < 0.5)
    which = np.argmax(odds[1:] or [odds[0]], axis=0)[found]
    at_rows = index[found]
    at_columns = used[which]
    guess = (
        np.array(values)[which + 1, found] * columns.scale[at_columns] + columns.center[at_columns]
    )
    given = np.ravel(X[at_rows, at_columns]) if len(found) else guess
    return at_rows, at_columns, np.asarray(given, dtype=float), guess
