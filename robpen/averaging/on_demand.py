"""The average when it is asked for, and as much of it as a summary can afford."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np

from robpen.arrays import Array, Index
from robpen.averaging.posterior import Posterior
from robpen.averaging.procedure import average, dense_beside
from robpen.parallel import Workers
from robpen.selection import selection_model
from robpen.selection.search import Search
from robpen.solver.specification import Specification

# A term is beyond doubt if the odds against it among the supports beside the best are below these.
# They leave room for what the average's background may take from it.
_NEGLIGIBLE_ODDS = 1e-6
# The background can take less from a decisive fit to wide data.
_NEGLIGIBLE_IF_WIDE = 1e-3
# With this many rows for each column, no rival model can hide from the search.
_ROWS_FOR_NO_RIVAL = 10
# A summary averages if X has at most this many cells.
_AVERAGED_CELLS = 120_000
# It looks for a background only among more than this many columns.
_FEW_OTHERS = 20
# Nor does it look if that takes more work than this.
_MOST_MULTIPLICATIONS = 1e10
# Outside the linear model the rows take longer to settle, so there must also be this few columns.
_NARROW = 60
# From this probability, the signal is called dense.
_DENSE = 0.9


def _itself(found: Search) -> Search:
    return found


@dataclass(frozen=True)
class Averaging:
    """The averages around one search."""

    find_search: Callable[[], Search]
    seed: int
    _known: dict[int, Posterior] = field(default_factory=dict)

    @classmethod
    def of(cls, spec: Specification, found: Search, seed: int) -> "Averaging":
        """Those of a fit. Its confounders need not belong in the model for y, so here they are
        free again, which takes a search of its own."""
        if spec.adjustment is None:
            return cls(partial(_itself, found), seed)
        return cls(partial(selection_model.search, spec.unadjusted(), seed), seed)

    @cached_property
    def search(self) -> Search:
        """The search that the chains set out from."""
        return self.find_search()

    def posterior(self, seed: int | None, workers: Workers) -> Posterior:
        """The average for a seed, or for that of the fit."""
        seed = self.seed if seed is None else seed
        if seed not in self._known:
            self._known[seed] = average(self.search, seed, workers)
        return self._known[seed]

    @cached_property
    def _beyond_doubt(self) -> bool:
        """Whether the average is sure to give every term of the best support a probability of 1."""
        search = self.search.selection
        groups = search.evidence.columns.groups
        evidence = search.evidence
        visits = search.nearby
        selected = frozenset(search.best.groups.tolist())
        hidden = evidence.family.linear and evidence.rows.n < _ROWS_FOR_NO_RIVAL * len(groups.order)
        if visits is None or not groups.free[search.best.groups].any():
            return False
        if hidden and not search.decisive:
            return False
        holds_all = np.array([selected <= support for support in visits.supports()])
        rivals = visits.scores[~holds_all]
        odds = np.exp((visits.scores.min() - rivals) / 2)
        return bool(np.all(odds < (_NEGLIGIBLE_IF_WIDE if hidden else _NEGLIGIBLE_ODDS)))

    def at_a_glance(self, shown: Index) -> Array | None:
        """Each term's probability, if that costs about as little as the fit did.

        A table that is wide or long is spared the average if the terms that are ``shown`` are
        beyond doubt. The other terms then have NaN.
        """
        evidence = self.search.evidence
        best = self.search.selection.best
        groups = evidence.columns.groups
        n, p = len(evidence.rows.y), len(groups.order)
        small = n * p <= _AVERAGED_CELLS
        narrow = p <= _NARROW
        if not (small and narrow) and self._beyond_doubt and np.isin(shown, best.groups).all():
            return np.where(np.isin(np.arange(len(groups)), best.groups), 1.0, np.nan)
        if small and (narrow or evidence.family.linear):
            return self.posterior(None, Workers(1, progress=False)).inclusion
        return None

    def is_dense(self) -> bool:
        """Whether the evidence is for a background, beside the best support or in its place."""
        evidence = self.search.evidence
        best = self.search.best
        n, p = len(evidence.rows.y), len(evidence.columns.groups.order)
        settled = self._beyond_doubt and (self.search.decisive or not evidence.family.linear)
        if (
            settled
            or p - len(best.coef) <= _FEW_OTHERS
            or n * p * min(n, p) > _MOST_MULTIPLICATIONS
        ):
            return False
        return dense_beside(self.search, self.seed) >= _DENSE
