"""P-values from repeated sample splitting (Meinshausen, Meier and Buehlmann, 2009)."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from robpen.arrays import Array, Index
from robpen.columns.missing import lacking
from robpen.inference.equations import Equations
from robpen.inference.sandwich import Sandwich
from robpen.inference.wald import joint_test
from robpen.parallel import Workers
from robpen.selection.cross_validation import Split
from robpen.selection.procedure import Options, estimate
from robpen.solver.specification import Specification

# The smallest quantile of the splits' p-values that may be used, as in the source.
_LEAST_QUANTILE = 0.05


def multi_split(
    spec: Specification,
    splits: Sequence[Split],
    seed: int,
    workers: Workers,
) -> tuple[Array, Array]:
    """Each column's familywise-adjusted p-value, and the share of splits that selected it."""
    tasks = [(spec, split, seed) for split in splits]
    found = workers.map(_one_split, tasks, "sample splitting")
    used = np.unique(np.concatenate([columns for columns, _ in found]))
    table = np.ones((len(splits), len(used)))
    p = spec.X.shape[1]
    pvalues = np.ones(p)
    frequency = np.zeros(p)
    for row, (columns, values) in zip(table, found, strict=True):
        row[np.searchsorted(used, columns)] = values
        frequency[columns] += 1
    shares = np.arange(1, len(splits) + 1) / len(splits)
    scaled = (np.sort(table, axis=0) / shares[:, None])[shares >= _LEAST_QUANTILE]
    pvalues[used] = np.minimum((1 - math.log(_LEAST_QUANTILE)) * scaled.min(axis=0), 1.0)
    return pvalues, frequency / len(splits)


def _one_split(spec: Specification, split: Split, seed: int) -> tuple[Index, Array]:
    """The columns that one half selects, and their Bonferroni p-values on the other half."""
    first, second = split
    half = estimate(spec.on_rows(first), Options(seed=seed))
    local = spec.groups.take(half.reported.groups).repeated(1)
    count = spec.groups.count
    lead = int(local.intercept)
    selected = local.order[lead:]
    if not len(selected):
        return selected, np.zeros(0)
    if spec.missing_cells is not None:
        second = second[~lacking(spec.missing_cells, selected)[second]]
    if spec.rows.freq[second].sum() <= len(local.order):
        return selected, np.ones(len(selected))
    factors = tuple(
        replace(factor, random=False)
        for factor in spec.factors
        if any(factor.columns is taken.columns for taken in half.search.factors)
    )
    order = np.r_[local.order[:lead], np.arange(len(selected))]
    fixed = replace(local, order=order, factor=np.zeros(len(local))).repeated(count)
    small = replace(
        spec, X=spec.X[:, selected], groups=fixed, penalty=None, missing_cells=None, factors=factors
    )
    tested = estimate(small.on_rows(second), Options(seed=seed))
    columns = tested.problem.columns
    fit = tested.reported
    held = spec.dependence and spec.dependence.take(second)
    # Small p-values from half a sample need the conservative form of the sandwich.
    equations = Equations(
        tested.problem.objective,
        partial(columns.take, fit.groups),
        fit,
        tested.penalty_derivatives(fit),
    )
    sandwich = Sandwich(equations, columns.groups.take(fit.groups), "HC3", held)
    mapping = columns.to_user(fit.groups, np.eye(len(fit.coef)))
    freedom = sandwich.degrees_of_freedom
    pvalues = np.ones(len(selected))
    covariance = sandwich.covariance[: len(fit.coef), : len(fit.coef)]
    if sandwich.obstacle:
        return selected, pvalues
    each = mapping.reshape(-1, count, len(fit.coef))[lead:]
    tail = np.array([joint_test(own, fit.coef, covariance, freedom).pvalue for own in each])
    pvalues[columns.distinct.columns(fit.groups)[lead:]] = np.fmin(len(selected) * tail, 1.0)
    return selected, pvalues
