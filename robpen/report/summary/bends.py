"""The columns along which the residuals clearly bend, though the model gives them no curve.

With z the standardized column and t = arcsinh(z), the test is the score test for t, t^2 and t^3
beside the fit's own columns and z. Its variance comes from the rows' own scores.
"""

from collections.abc import Iterator

import numpy as np
from scipy import special

from robpen import rowwise
from robpen.arrays import Array, Index
from robpen.columns import passes
from robpen.columns.bulk import FAR, GROSS
from robpen.dependence import Dependence
from robpen.families import Rows
from robpen.inputs.messages import listing
from robpen.kernels.gram import weighted_gram
from robpen.levels import Absorbed
from robpen.report.record import FitRecord

# A bend is named if chance would give one as clear, in any column, this rarely.
_SURPRISE = 1e-3
# It must also explain this share of what the fit leaves, since in a long table everything bends.
_LEAST_SHARE = 0.01
# So many of the selected columns are tested, the strongest first; and so many of the others.
_TESTED = 5
# So large a bend is clear on this many rows, so a longer table is sampled.
_MOST_ROWS = 10_000
# A longer formula is not repeated.
_LONGEST_FORMULA = 60
# What the fit leaves of a standardized column or its power is rounding below this variance.
_ROUNDING = 1e-8


def remarks(record: FitRecord) -> Iterator[str]:
    """The note that names them, with the formula to try."""
    if record.obstacle or record.separated or not record.choice.refitted:
        return
    design = record.design
    names = design.names[_bending(record)].tolist()
    if names:
        code = [
            name if name.isidentifier() or name in design.terms else f"Q({name!r})"
            for name in names
        ]
        curves = " + ".join(f"s({each})" for each in code)
        formula = design.formula or "y ~ ."
        advice = f"Try the formula {formula} + {curves}"
        advice = advice if len(formula) <= _LONGEST_FORMULA else f"Add {curves} to the formula"
        yield f"The response bends along {listing(names)}. {advice}, or s(.) for all columns."


def _bending(record: FitRecord) -> Index:
    """Those columns, the clearest first."""
    lines = [curve.line for curve in record.design.layout.curves.values()]
    numbers = np.intersect1d(record.terms.numbers, record.columns.distinct.order)
    products = [term.columns for term in record.design.interactions()]
    numbers = np.setdiff1d(numbers, np.concatenate([lines, *products])).astype(np.intp)
    if not len(numbers):
        return numbers
    scores = np.atleast_2d(record.fit.terms.score) * record.rows.mass
    columns = _candidates(record, numbers, scores)
    sample = np.flatnonzero(record.rows.freq)
    sample = sample[:: 1 + len(sample) // _MOST_ROWS]
    rows = record.rows.take(sample)
    dependence = record.dependence and record.dependence.take(sample)
    powers = _powers(record, columns, sample, rows)
    statistics, df = np.transpose(
        [_test(each, scores[:, sample], rows, dependence) for each in powers]
    )
    clear = special.chdtrc(df.clip(1), statistics) * len(numbers) < _SURPRISE
    clear &= statistics > _LEAST_SHARE * rows.n
    return columns[clear][np.argsort(-statistics[clear], kind="stable")]


def _candidates(record: FitRecord, numbers: Index, scores: Array) -> Index:
    """The strongest selected columns, and those whose squares go most with the residuals."""
    if len(numbers) <= 2 * _TESTED:
        return numbers
    columns = record.columns
    scaling = columns.center[:-1], columns.scale[:-1]
    limit = np.full(len(scaling[0]), FAR)
    centered = scores - scores.sum(axis=1, keepdims=True) * columns.weights
    with_squares = passes.products(columns.X, centered, *scaling, passes.SQUARED, limit)
    others = numbers[np.argsort(-np.sum(with_squares**2, axis=0)[numbers], kind="stable")]
    selected = record.used[np.argsort(-np.abs(record.sizes), kind="stable")]
    return np.union1d(selected[np.isin(selected, numbers)][:_TESTED], others[:_TESTED])


def _powers(record: FitRecord, chosen: Index, sample: Index, rows: Rows) -> Array:
    """For each column, what the fit and z leave of the three powers, in a sample of the rows."""
    columns = record.columns
    block = np.empty((len(chosen), 4, len(rows.y)))
    z = passes.standardized(
        columns.X, chosen, columns.center[chosen], columns.scale[chosen], rows=sample
    )
    block[:, 0] = z.clip(-GROSS, GROSS)
    block[:, 1] = np.arcsinh(z)
    block[:, 2] = block[:, 1] * block[:, 1]
    block[:, 3] = block[:, 2] * block[:, 1]
    flat = block.reshape(-1, len(rows.y))

    equations = record.require("test").equations
    weights = rowwise.size(equations.weights)[sample] * rows.mass
    weights /= weights.sum()
    Z = columns.take(record.fit.groups, rows=sample)
    if rows.levels is not None:
        absorbed = Absorbed(rows.levels, weights)
        flat[:] = absorbed.within(flat)[0]
        Z = absorbed.within(Z)[0]
    flat -= flat @ (Z * weights).T @ np.linalg.pinv(weighted_gram(Z, weights), hermitian=True) @ Z
    for each in block:
        line = each[0]
        if (variance := line**2 @ weights) > _ROUNDING:
            each[1:] -= np.outer(each[1:] @ (line * weights) / variance, line)
    return block[:, 1:]


def _test(
    powers: Array, scores: Array, rows: Rows, dependence: Dependence | None
) -> tuple[float, int]:
    """The statistic ``U' V^-1 U`` and its degrees of freedom."""
    variances, axes = np.linalg.eigh(weighted_gram(powers, rows.share))
    # A column of two values has no powers of its own, and one of three values has only one.
    axes = np.kron(axes[:, variances > _ROUNDING], np.eye(len(scores)))
    by_row = (powers[:, None] * scores).reshape(-1, len(rows.y))
    if dependence is None:
        variance = weighted_gram(by_row, 1 / np.maximum(rows.freq, 1.0))
    else:
        variance = dependence.covariance(by_row, rows.freq)
    total = by_row.sum(axis=1) @ axes
    inverse = np.linalg.pinv(axes.T @ variance @ axes, hermitian=True)
    return float(total @ inverse @ total), len(total)
