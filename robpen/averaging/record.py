"""What an average has to say, column by column. It holds none of the rows."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from robpen import rowwise
from robpen.arrays import Array, Index
from robpen.averaging import claims
from robpen.averaging.background import Background
from robpen.averaging.errors import PredictorErrors
from robpen.averaging.posterior import Posterior
from robpen.columns.groups import Groups
from robpen.columns.heredity import centered
from robpen.columns.missing import filled
from robpen.families.shape import values_of
from robpen.levels import Factor, contrasts, placed


class StandIns(NamedTuple):
    """Columns that take turns in the model, and the probability that one of them belongs."""

    columns: Index
    probability: float


def by_column(groups: Groups, factors: tuple[Factor, ...], values: Array, count: int) -> Array:
    """A value for so many columns, from their terms'. A large factor in the model has 1."""
    found = np.zeros(count + 1)
    found[groups.order] = values[groups.owner]
    for factor in factors:
        found[factor.columns] = 1.0
    return found[:-1]


@dataclass(frozen=True, eq=False, repr=False)
class AverageRecord:
    """Coefficients have a line for each column, the intercept's last, with an entry for each
    linear predictor. Interactions are fitted as ``X - X S``, centered on their parents."""

    #: The mean coefficients of the centered columns; and S, if there is any centering.
    centered_coef: Array
    overlap: Any
    #: The mean and the standard deviation of each coefficient, given that its column belongs.
    mean_if_in: Array
    error_if_in: Array
    #: Each column's probability of belonging, and its term; -1 if it cannot be a discovery.
    inclusion: Array
    term_of: Index
    stand_ins: list[StandIns]
    #: The columns' means and standard deviations, which stand in for a missing cell.
    center: Array
    deviation: Array
    errors: PredictorErrors
    #: The scale of the sound rows, and the variance of eta among any clusters.
    scale: float
    between_clusters: float
    #: The number of rows; the expected numbers of sound ones and of wrong observations.
    rows: int
    sound: float
    outliers: float
    #: The probability of a background, and whether the chains agreed.
    dense: float
    settled: bool
    #: The family's shape, if it has one.
    shape: Array | None = None

    @classmethod
    def of(cls, posterior: Posterior, groups: Groups, counts: Array) -> Self:
        """Each row stands for ``counts`` observations."""
        columns = posterior.columns
        levels = posterior.levels
        draws = posterior.draws
        groups = groups.repeated(1)
        p = len(columns.center) - 1
        from_levels = sparse.csr_array((p + 1, 0))
        if levels is not None:
            owners, matrix = contrasts(levels, np.ones(len(counts)))
            from_levels = placed(matrix, owners % (p + 1), p + 1)
        coef = posterior.coef + from_levels @ draws.effects[:1].T
        errors = PredictorErrors.of(posterior, from_levels)
        inclusion = by_column(groups, levels.factors if levels else (), posterior.inclusion, p)

        mean, error = (part.copy() for part in posterior.coef_if_in)
        given = np.append(np.flatnonzero(np.diff(from_levels.indptr)), -1)
        mean[given] = coef[given]
        error[given] = np.std(from_levels[given] @ draws.effects[1:].T, axis=1, keepdims=True)
        error[-1] = np.sqrt(errors.covariance(np.zeros((1, p)))[..., 0].diagonal())
        overlap = None if groups.heredity is None else groups.heredity.overlap
        if overlap is not None:
            # A main effect also holds a part of its interactions, which is uncorrelated with it.
            chance = np.append(inclusion, 1.0)[:, None]
            variances = chance * (error**2 + (1 - chance) * mean**2)
            error = np.sqrt(error**2 + overlap.power(2) @ variances)
            mean -= overlap @ coef

        term_of = np.full(p + 1, -1)
        term_of[groups.order] = np.where(columns.groups.free[groups.owner], groups.owner, -1)
        sets = [
            StandIns(groups.columns(terms), chance) for terms, chance in claims.stand_ins(posterior)
        ]
        return cls(
            centered_coef=coef,
            overlap=overlap,
            mean_if_in=mean,
            error_if_in=error,
            inclusion=inclusion,
            term_of=term_of[:-1],
            stand_ins=sets,
            center=columns.center[:-1],
            deviation=columns.deviation[:-1],
            errors=errors,
            scale=posterior.scale,
            between_clusters=posterior.between_clusters,
            rows=len(counts),
            sound=float(posterior.inlier_probability.sum()),
            outliers=float(counts @ (1 - posterior.inlier_probability)),
            dense=posterior.dense,
            settled=posterior.settled,
            shape=values_of(posterior.family),
        )

    def without_rows(self) -> Self:
        """The same, with a wide background's axes in place of the rows that span them."""
        if not isinstance(background := self.errors.background, Background):
            return self
        return replace(self, errors=replace(self.errors, background=background.axes()))

    @property
    def coef(self) -> Array:
        """The mean coefficients of the columns as the user wrote them."""
        coef = self.centered_coef
        return coef if self.overlap is None else coef - self.overlap @ coef

    @property
    def of_terms(self) -> tuple[Index, Array]:
        """The terms that the selection decides on, and their probabilities."""
        terms, first = np.unique(self.term_of, return_index=True)
        return terms[terms >= 0], self.inclusion[first[terms >= 0]]

    def at(self, X: Any) -> tuple[Array, Any]:
        """eta in some rows, less the offset; and a function that gives its covariance."""
        coef = self.centered_coef[:-1]
        X = X if self.overlap is None else centered(X, self.overlap[:-1, :-1])
        X, missing_cells = _at_their_means(X, self.center)
        imputation_variance = (
            0.0
            if missing_cells is None
            else missing_cells @ np.mean((coef.T * self.deviation) ** 2, axis=0)
        )
        with np.errstate(over="ignore"):
            eta = (X @ coef + self.coef[-1]).T
        return eta if len(eta) > 1 else eta[0], lambda: rowwise.plus(
            self.errors.covariance(X), imputation_variance
        )


def _at_their_means(X: Any, means: Array) -> tuple[Any, Any]:
    if not np.isnan(X.data if sparse.issparse(X) else X).any():
        return X, None
    if not sparse.issparse(X):
        return np.where(np.isnan(X), means, X), np.isnan(X)
    X, missing_cells = filled(sparse.csc_array(X))
    return sparse.csc_array(X + missing_cells.multiply(means)), missing_cells
