"""The arguments that describe the columns: the penalty, its weights and its groups."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from robpen import penalties
from robpen.arrays import Array, Index
from robpen.columns.groups import Groups
from robpen.columns.interactions import Interaction, merged_where_mutual
from robpen.inputs import Design
from robpen.inputs.arguments.checks import choice, listed
from robpen.inputs.layout import MANY_LEVELS
from robpen.levels import REFERENCE
from robpen.penalties import AdaptiveLasso, Penalty
from robpen.selection.confounders import KeptTerms
from robpen.solver.specification import Specification


def read_penalty(penalty: Any) -> Penalty | None:
    """The penalty of that name, or the object itself."""
    if penalty is None or isinstance(penalty, Penalty):
        return penalty
    other = "None, or an instance of a robpen.penalties.Penalty"
    return penalties.BY_NAME[choice("penalty", penalty, penalties.BY_NAME, other)]


def needs_every_pair(default_penalty: str, arguments: Mapping[str, Any]) -> bool:
    """Whether a model's arguments act on all of its pairs, or may name one."""
    penalty = arguments.get("penalty", "auto")
    if read_penalty(default_penalty if penalty == "auto" else penalty) != penalties.L0():
        return True
    if any(arguments.get(name) is not None for name in ("groups", "penalty_weights")):
        return True
    named = [*listed(arguments.get("unpenalized", [])), *listed(arguments.get("spread", []))]
    return any(":" in str(name) for name in named)


def read_groups(
    design: Design, penalty: Penalty | None, groups: Any, unpenalized: Any, weights: Any
) -> tuple[Groups, list[Interaction]]:
    """The groups of columns, each with its factor on lambda; and the interactions that the penalty
    decides on. The parents of one that is kept are kept too."""
    p = len(design.names)
    factors = _weights(design, weights, "penalty_weights")
    if isinstance(penalty, AdaptiveLasso):
        own = _weights(design, penalty.weights, "AdaptiveLasso's weights")
        factors = np.multiply(factors, own, out=np.zeros(p), where=(factors > 0) & (own > 0))
    if unpenalized is not None:
        names = [name for name in listed(unpenalized) if name != "Intercept"]
        factors[design.locate(names, "unpenalized")] = 0.0
    first = _first_of_group(design, groups)
    if penalty is None:
        if weights is not None:
            raise ValueError("penalty_weights need a penalty, but penalty=None.")
        factors[:] = 0.0
    curves = design.layout.curves.values()
    for curve in curves:
        # A curve is one term, and is never offered without its line.
        has_line = factors[curve.line] < np.inf
        factors[curve.columns] = factors[curve.columns].mean() if has_line else np.inf
    interactions = design.interactions() if factors.any() else []
    offered = factors < np.inf
    for term in interactions:
        if not factors[term.columns].all():
            factors[term.parents[offered[term.parents]]] = 0.0
    free = (factors > 0) & offered
    interactions = [
        Interaction(own[free[own]], parents[offered[parents]], mains)
        for own, parents, mains in interactions
        if free[own].any() and offered[parents].any()
    ]
    # A column that is always or never kept has no need of a group.
    labels = np.where(free, first, -1 - np.arange(p))
    curved = np.zeros(p, bool)
    for number, curve in enumerate(curves):
        labels[curve.columns] = p + number
        curved[curve.columns] = True
    labels = pd.factorize(labels)[0]
    if interactions:
        labels = pd.factorize(merged_where_mutual(labels, interactions))[0]
    return Groups.of(labels, factors, design.intercept, curved), interactions


def with_added_terms(
    groups: Groups, design: Design, penalty: Penalty | None
) -> tuple[Groups, list[Interaction]]:
    """The same for a design that has more terms after those of some groups."""
    count = len(groups.order) // groups.count - groups.intercept
    labels = len(groups) + _first_of_group(design, None)
    labels[:count] = groups.of_columns(count)
    weights = np.ones(len(labels))
    weights[:count] = groups.factor[labels[:count]]
    if penalty is None:
        return read_groups(design, None, labels, None, None)
    # An adaptive lasso's own weights are among those already.
    return read_groups(design, penalties.L0(), labels, None, weights)


def kept_terms(design: Design, groups: Groups) -> KeptTerms:
    """The terms that are always kept. One with many levels is a fixed effect, and none of them."""
    if not groups.free.any():
        return KeptTerms((), np.zeros(0, np.intp))
    kept = groups.columns(groups.forced)[groups.intercept :]
    of_column = _first_of_group(design, None)[kept]
    terms = [kept[of_column == term] for term in np.unique(of_column)]
    terms = [columns for columns in terms if len(columns) < MANY_LEVELS - 1]
    return KeptTerms(terms, design.sharing_inputs(np.concatenate([kept[:0], *terms])))


def with_absorbed(spec: Specification, design: Design, refit: bool) -> Specification:
    """The specification with its large factors taken out of the groups, to be absorbed.

    Those are the ones that are kept whole, or selected whole and then not shrunken. The parent of
    an interaction that may be selected stays among the groups.
    """
    groups = spec.groups
    factors = []
    owner = groups.of_columns(len(design.names))
    gone = np.zeros(len(design.names) + 1, bool)
    parents = groups.columns(groups.parents_of(np.arange(len(groups))))
    for factor in design.large_factors if spec.loss.family.predictors == 1 else ():
        columns = factor.columns[factor.columns != REFERENCE]
        if np.isin(columns, parents).any():
            continue
        own = owner[columns]
        referenced = REFERENCE in factor.columns
        kept = not groups.factor[own].any()
        whole = np.ptp(own) == 0 and groups.sizes[own[0]] == len(own)
        if (kept or (refit and whole and groups.free[own[0]])) and design.intercept == referenced:
            factors.append(replace(factor, random=not kept))
            gone[columns] = True
    return replace(spec, groups=groups.without(gone[groups.order]), factors=tuple(factors))


def per_column(design: Design, values: Any, what: str) -> tuple[Index, np.ndarray]:
    """The columns that ``values`` refers to, and its value for each.

    It is a mapping or a Series by column or term name, or a sequence with one value a column.
    """
    p = len(design.names)
    if isinstance(values, pd.Series) and not isinstance(values.index, pd.RangeIndex):
        values = values.drop("Intercept", errors="ignore")
        if values.index.equals(design.names):
            return np.arange(p), values.to_numpy()
    elif not isinstance(values, Mapping):
        values = np.asarray(values)
        if values.shape == (p + 1,) and design.ones is not None:
            values = np.delete(values, design.ones)
        if values.shape != (p,):
            raise ValueError(
                f"{what} needs one value for each of the {p} columns, or a mapping by name; "
                f"it has the shape {values.shape}."
            )
        return np.arange(p), values
    pairs = [(j, value) for name, value in values.items() for j in design.locate(name, what)]
    return np.array([j for j, _ in pairs], np.intp), np.array([value for _, value in pairs])


def as_numbers(values: np.ndarray, what: str) -> Array:
    """``values`` as floats."""
    try:
        return np.asarray(values, dtype=float)
    except (TypeError, ValueError):
        raise TypeError(f"{what} must hold numbers, not {values!r}.") from None


def _weights(design: Design, values: Any, what: str) -> Array:
    weights = np.ones(len(design.names))
    if values is not None:
        columns, given = per_column(design, values, what)
        weights[columns] = as_numbers(given, what)
    wrong = np.flatnonzero(~(weights >= 0))
    if len(wrong):
        name = design.names[wrong[0]]
        raise ValueError(f"{what} must be 0 or more, but {name!r} has {weights[wrong[0]]:g}.")
    return weights


def _first_of_group(design: Design, groups: Any) -> Index:
    """For each column, the first column of its group."""
    first = np.arange(len(design.names))
    if groups is False:
        return first
    for columns in design.terms.values():
        first[columns] = columns[0]
    if groups is not None and groups is not True:
        columns, labels = per_column(design, groups, "groups")
        codes = pd.factorize(labels)[0]
        if (codes < 0).any():
            raise ValueError(f"groups has no label for {design.names[columns[codes.argmin()]]!r}.")
        first[columns] = columns[np.unique(codes, return_index=True)[1]][codes]
    return first
