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
from robpen.columns.bulk import FAR
from robpen.inputs.messages import listing
from robpen.kernels.cholesky import least_squares
from robpen.levels import Absorbed
from robpen.report.record import FitRecord

# A bend is named if chance would give one as clear, in any column, this rarely.
_SURPRISE = 1e-3
# It must also explain this share of what the fit leaves, since in a long table everything bends.
_LEAST_SHARE = 0.01
# So many of the selected columns are tested, the strongest first; and so many of the others.
_TESTED = 5
# A longer formula is not repeated.
_LONGEST_FORMULA = 60
# What the fit leaves of a power is rounding if it has this small a share of the power's variance.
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
    tests = np.array([_test(record, block, scores) for block in _powers(record, columns)])
    statistics, df = tests.T
    clear = special.chdtrc(df.clip(1), statistics) * len(numbers) < _SURPRISE
    clear &= statistics > _LEAST_SHARE * record.rows.n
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


def _powers(record: FitRecord, chosen: Index) -> Array:
    """For each column, what the fit and z leave of the three powers, which had variance 1."""
    columns = record.columns
    rows = record.rows
    z = passes.standardized(columns.X, chosen, columns.center[chosen], columns.scale[chosen])
    t = np.arcsinh(z)
    block = np.stack([z.clip(-1e6, 1e6), t, t * t, t * t * t], axis=1).reshape(-1, len(rows.y))
    equations = record.require("test").equations
    weights = rowwise.size(equations.weights) * rows.mass
    weights /= weights.sum()
    block /= np.sqrt(block**2 @ weights + 1e-300)[:, None]
    Z = equations.within
    if rows.levels is not None:
        block = Absorbed(rows.levels, weights).within(block)[0]
    block -= least_squares(Z, weights, block).reshape(len(Z), len(block)).T @ Z
    line, powers = np.split(block.reshape(len(chosen), 4, -1), [1], axis=1)
    slopes = (powers * line) @ weights / (line**2 @ weights + _ROUNDING**2)
    return powers - slopes[..., None] * line


def _test(record: FitRecord, powers: Array, scores: Array) -> tuple[float, int]:
    """The statistic ``U' V^-1 U`` and its degrees of freedom."""
    rows = record.rows
    variances, axes = np.linalg.eigh((powers * record.columns.weights) @ powers.T)
    powers = axes[:, variances > _ROUNDING].T @ powers
    by_row = (powers[:, None] * scores).reshape(-1, len(rows.y))
    if record.dependence is None:
        variance = (by_row / np.maximum(rows.freq, 1.0)) @ by_row.T
    else:
        variance = record.dependence.covariance(by_row, rows.freq)
    total = by_row.sum(axis=1)
    return float(total @ np.linalg.pinv(variance, hermitian=True) @ total), len(total)
