"""The columns that predict a kept term: the other half of double selection.

Leaving out a column x biases a term's coefficient by the slope of x times delta, the term's
coefficient in a regression of x on the model. The selection for y misses small slopes, so x must
stay wherever delta is not 0 (Belloni, Chernozhukov and Hansen, 2014). The response has no part in
this search, so it cannot bend the interval.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import special

from robpen.arrays import Array, Index, Mask
from robpen.columns.scaled import Columns
from robpen.dependence import Dependence
from robpen.families import Rows
from robpen.kernels.gram import weighted_gram
from robpen.levels import REFERENCE, Absorbed, Factor, Levels
from robpen.selection.cells import Cells
from robpen.selection.selection_model import robustly_scaled
from robpen.solver.specification import Adjustment, Specification

# The false discovery rate of the search. It is high, because a needless column widens an interval
# by a few percent, whereas a missed one moves it.
_FALSE_RATE = 0.4
# The confounders take at most this share of the rows' degrees of freedom.
_MOST_FREEDOM = 0.2
# However few the rows are, they may take this many columns.
_ALWAYS_ALLOWED = 10
# Each round examines this many of the terms that correlate most with each kept one.
_CANDIDATES = 60
# A column that leaves a kept term, or is itself left, under this share of its variance is a copy.
_COPY = 1e-8


class KeptTerms(NamedTuple):
    """The columns of each kept term; and those that share a variable with one, as its square or
    its interactions do. They would change what its coefficient means."""

    columns: Sequence[Index]
    related: Index


def with_confounders(spec: Specification, kept: KeptTerms) -> Specification:
    """The specification, in which the terms that predict the kept ones are kept too."""
    groups = spec.groups
    if not kept.columns or not (groups.free.any() or any(each.random for each in spec.factors)):
        return spec
    columns = robustly_scaled(spec)
    owner = columns.distinct.owner
    order = columns.distinct.order
    targets = [np.unique(owner[np.isin(order, term)]) for term in kept.columns]
    targets = [term for term in targets if len(term)]
    fixed = tuple(each for each in spec.factors if not each.random)
    search = ConfounderSearch(columns, spec.rows, fixed, spec.dependence, Cells(spec.missing_cells))

    factors = list(spec.factors)
    for at, factor in enumerate(spec.factors):
        if factor.random and search.is_predicted_by(factor, targets):
            factors[at] = replace(factor, random=False)
            search = replace(search, factors=(*search.factors, factors[at]))
    candidates = columns.groups.free.copy()
    candidates[owner[np.isin(order, kept.related)]] = False
    found = search.run(columns.groups.forced, targets, candidates)

    taken = [factor.columns for factor in search.factors[len(fixed) :]]
    added = np.unique(np.concatenate([groups.columns(found), *taken]))
    if not len(added):
        return spec
    weights = groups.factor.copy()
    weights[found] = 0.0
    adjustment = Adjustment(added[added != REFERENCE], groups, spec.factors)
    # Smoothing a confounder's curve would leave a part of the bias, so it is fitted in full.
    curved = groups.curves & ~np.isin(np.arange(len(groups)), found)
    adjusted = replace(groups, factor=weights, curved=curved if curved.any() else None)
    return replace(spec, groups=adjusted, factors=tuple(factors), adjustment=adjustment)


@dataclass(frozen=True)
class ConfounderSearch:
    """Forward selection of the groups that predict some *targets*, each a set of groups."""

    columns: Columns
    #: Their weights are those of the regressions.
    rows: Rows
    #: The absorbed factors of the model.
    factors: tuple[Factor, ...]
    dependence: Dependence | None
    cells: Cells

    def run(self, model: Index, targets: Sequence[Index], candidates: Mask) -> Index:
        """The candidates that predict a target, given the rest of a model that holds the targets.

        The k-th comes in while its p-value is below ``k q / m``, for m pairs of a target and a
        candidate: Benjamini and Hochberg's bound at the false discovery rate q.
        """
        groups = self.columns.distinct
        found = model[:0]
        candidates = np.setdiff1d(np.flatnonzero(candidates), model)
        pairs = len(candidates) * len(targets)
        freedom = self._freedom(model)
        room = min(max(_MOST_FREEDOM * freedom, _ALWAYS_ALLOWED), freedom / 2)
        before = -1
        while pairs and before < len(found) < len(candidates):
            before = len(found)
            given = np.union1d(model, found)
            pool = self._screened(given, targets, np.setdiff1d(candidates, found))
            among = self._associations(given, targets, pool)
            while (step := among.strongest(_FALSE_RATE * (len(found) + 1) / pairs)) is not None:
                wider = groups.with_parents(np.append(found, pool[step]))
                wider = np.setdiff1d(wider, model)
                columns = groups.columns(np.union1d(model, wider))
                if groups.sizes[wider].sum() <= room and self.cells.affords(columns, self.rows):
                    found = wider
                    among.take_in(step)
                among.open[step] = False
            if len(pool) + before >= len(candidates):
                break
        return found

    def is_predicted_by(self, factor: Factor, targets: Sequence[Index]) -> bool:
        """Whether an F test finds a large factor in a target, and it leaves each some variance."""
        model = self.columns.groups.forced
        pvalues = [1.0]
        wider = replace(self, factors=(*self.factors, replace(factor, random=False)))
        left = wider._freedom(model)
        taken = self._freedom(model) - wider._freedom(model)
        for target in targets:
            others = np.setdiff1d(model, target)
            before = self._residuals(target, others) ** 2 @ self.rows.mass
            after = wider._residuals(target, others) ** 2 @ self.rows.mass
            if min(left, taken) < 1 or np.any(after <= _COPY * before):
                return False
            statistic = (before.sum() / after.sum() - 1) * left / taken
            pvalues.append(special.fdtrc(taken * len(after), left * len(after), statistic))
        # It costs as many degrees of freedom as it has levels, so it pays as that many terms do.
        return min(pvalues) < _FALSE_RATE / max(taken, 1)

    def _freedom(self, model: Index) -> float:
        absorbed = Levels(self.factors).freedom(self.rows.mass)
        return self.rows.n - absorbed - self.columns.distinct.sizes[model].sum()

    def _residuals(self, chosen: Index, given: Index) -> Array:
        """What some groups and the levels leave of others, once the far cells are drawn in."""
        block, Z = (self._cells(each) for each in (chosen, given))
        if self.factors:
            absorbed = Absorbed(Levels(self.factors), self.rows.mass)
            block = absorbed.within(block)[0]
            Z = absorbed.within(Z)[0]
        inverse = np.linalg.pinv(weighted_gram(Z, self.rows.mass), _COPY, hermitian=True)
        return block - (block @ (Z * self.rows.mass).T) @ inverse @ Z

    def _cells(self, chosen: Index) -> Array:
        return self.columns.take(chosen, trimmed=True)

    def _screened(self, model: Index, targets: Sequence[Index], candidates: Index) -> Index:
        """The candidates that correlate most with what the model leaves of each target."""
        if len(candidates) <= _CANDIDATES:
            return candidates
        groups = self.columns.distinct
        pool = []
        for target in targets:
            left = self._residuals(target, np.setdiff1d(model, target))
            products = self.columns.products(left * self.rows.mass).reshape(-1, len(left))
            squares = groups.sums(np.sum(products**2, axis=1))[candidates]
            pool.append(np.argsort(-squares / groups.sizes[candidates])[:_CANDIDATES])
        return candidates[np.unique(pool)]

    def _associations(self, model: Index, targets: Sequence[Index], pool: Index) -> "_Associations":
        groups = self.columns.distinct
        own = np.concatenate(targets)
        block = self._residuals(np.append(own, pool), np.setdiff1d(model, own))
        bounds = np.cumsum([0, *(groups.sizes[target].sum() for target in targets)])
        local = groups.take(pool)
        effects = self._design_effects(block[: bounds[-1]], block[bounds[-1] :])
        effects = np.add.reduceat(effects, bounds[:-1], axis=0) / np.diff(bounds)[:, None]
        effects = np.add.reduceat(effects, local.bounds[:-1], axis=1) / local.sizes
        gram = weighted_gram(block, self.rows.share)
        members = bounds[-1] + local.bounds
        return _Associations(gram, bounds, members, np.maximum(effects, 1.0), self._freedom(model))

    def _design_effects(self, targets: Array, others: Array) -> Array:
        """For each pair of columns, the variance of their product's mean over what it would be for
        independent rows of equal weight."""
        rows = self.rows
        found = np.outer(targets**2 @ rows.share, others**2 @ rows.share) / rows.n + 1e-300
        for target, line in zip(targets, found, strict=True):
            products = others * target
            totals = (products - (products @ rows.share)[:, None]) * rows.share
            if self.dependence is None:
                line[:] = totals**2 @ (1 / np.maximum(rows.freq, 1.0)) / line
            else:
                line[:] = self.dependence.variances(totals, rows.freq) / line
        return found


class _Associations:
    """The covariances among the targets' columns and then the candidates', given the model."""

    def __init__(
        self, gram: Array, targets: Index, members: Index, effects: Array, freedom: float
    ) -> None:
        """``targets`` and ``members`` are the bounds of the terms' columns. ``effects`` holds the
        design effect of each target and candidate."""
        self._gram = gram
        self._targets = targets
        self._members = members
        self._effects = effects
        self._freedom = freedom
        #: The candidates that are still to be decided.
        self.open = np.ones(len(members) - 1, dtype=bool)

    def take_in(self, candidate: int) -> None:
        """Condition on one more candidate."""
        own = slice(*self._members[candidate : candidate + 2])
        gram = self._gram
        self._gram = gram - gram[:, own] @ np.linalg.solve(gram[own, own], gram[own])
        self._freedom -= own.stop - own.start

    def strongest(self, level: float) -> int | None:
        """Of the candidates that are significant at this level, the one that could bias a target's
        coefficients most."""
        best = None
        most = 0.0
        for candidates, statistics, df, width in self._tests():
            sizes = np.where(special.chdtrc(df, statistics) < level, statistics / width, 0.0)
            if sizes.max(initial=0.0) > most:
                best = int(candidates[sizes.argmax()])
                most = sizes.max()
        return best

    def _tests(self) -> Iterator[tuple[Index, Array, int, int]]:
        """Likelihood ratio tests of delta = 0, for each target and the candidates of each size.

        With E the candidate's residual covariance given all the targets, and H what one target adds
        to that by leaving, the statistic is ``freedom log(det(E + H) / det(E))``.
        """
        gram = self._gram
        count = self._targets[-1]
        sizes = np.diff(self._members)
        inverse = np.linalg.pinv(gram[:count, :count], _COPY, hermitian=True)
        for size in np.unique(sizes[self.open]).tolist():
            candidates = np.flatnonzero(self.open & (sizes == size))
            at = self._members[candidates, None] + np.arange(size)
            deltas = gram[at, :count] @ inverse
            E = gram[at[:, :, None], at[:, None]] - deltas @ gram[at, :count].swapaxes(1, 2)
            distinct = np.linalg.eigvalsh(E)[:, 0] > _COPY
            candidates = candidates[distinct]
            deltas = deltas[distinct]
            E = E[distinct]
            for target, (first, last) in enumerate(pairwise(self._targets.tolist())):
                own = deltas[..., first:last]
                H = own @ np.linalg.pinv(inverse[first:last, first:last]) @ own.swapaxes(1, 2)
                ratios = np.linalg.slogdet(E + H)[1] - np.linalg.slogdet(E)[1]
                freedom = self._freedom - (size + 1 - (last - first)) / 2
                statistics = freedom * ratios / self._effects[target, candidates]
                yield candidates, statistics, size * (last - first), last - first
