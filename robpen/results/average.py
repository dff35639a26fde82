"""The model average, labelled in the user's names and units."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from robpen.arrays import Array, Index
from robpen.averaging import claims
from robpen.averaging.posterior import Posterior
from robpen.columns.gaps import filled
from robpen.columns.groups import Groups
from robpen.inference.effects import contrasts
from robpen.inference.wald import interval
from robpen.inputs import Design
from robpen.inputs.arguments import checks
from robpen.levels import Factor
from robpen.report.record import FitRecord
from robpen.report.summary import Summary, summarize_average
from robpen.results.prediction import Prediction, Predicts

# The mean of a response that is not linear in eta is taken over this many values of eta.
_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(21)


def by_column(design: Design, groups: Groups, factors: tuple[Factor, ...], values: Array) -> Array:
    """Each column's value from its term's. A large factor that is in the model has 1."""
    found = np.zeros(len(design.names) + 1)
    found[groups.order] = values[groups.owner]
    for factor in factors:
        found[factor.columns] = 1.0
    return found[:-1]


class Average(Predicts):
    """The average over the supports, with a small effect of every column where the data ask for it.

    Attributes
    ----------
    settled : bool
        Whether independent chains agreed.
    dense : float
        The probability that there is such a background.
    scale : float
        The sigma or the dispersion of the sound rows.
    """

    def __init__(
        self, record: FitRecord, design: Design, groups: Groups, posterior: Posterior
    ) -> None:
        self._record, self._design, self._groups, self._posterior = (
            record,
            design,
            groups,
            posterior,
        )
        self.settled, self.dense = posterior.settled, posterior.dense
        self.scale = posterior.scale * record.unit_weight**0.5

    @cached_property
    def _from_levels(self) -> Any:
        """What each coefficient takes from the levels of large factors; the intercept's is last."""
        levels, count = self._posterior.levels, len(self._design.names) + 1
        if levels is None:
            return sparse.csr_array((count, 0))
        columns, matrix = contrasts(levels, np.ones(len(self._design.rows)))
        places = columns % count, np.arange(len(columns))
        return sparse.csr_array((np.ones(len(columns)), places), (count, len(columns))) @ matrix

    @cached_property
    def _coef(self) -> Array:
        return self._posterior.coef + self._from_levels @ self._posterior.draws.effects[0]

    def _labelled(self, values: Array) -> pd.Series:
        return pd.Series(np.roll(values, 1)[1 - self._design.intercept :], self._record.all_names)

    @cached_property
    def params(self) -> pd.Series:
        """The mean coefficient of every column."""
        return self._labelled(self._coef)

    @cached_property
    def inclusion(self) -> pd.Series:
        """Each column's probability of belonging in the model; for a factor's, that of the term."""
        posterior, design = self._posterior, self._design
        factors = () if posterior.levels is None else posterior.levels.factors
        return pd.Series(
            by_column(design, self._groups, factors, posterior.inclusion), design.names
        )

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Intervals for every column, which allow for the doubt about the others.

        Each is the interval for the case that the column belongs. It is stretched to hold 0 unless
        that case has a probability of ``1 - alpha``.
        """
        posterior, alpha = self._posterior, checks.level(alpha)
        mean, error = (part.copy() for part in posterior.coef_if_in)
        effects = posterior.draws.effects
        given = np.append(np.flatnonzero(np.diff(self._from_levels.indptr)), -1)
        mean[given] = self._coef[given]
        error[given] = np.std(self._from_levels[given] @ effects[1:].T, axis=1)
        error[-1] = np.sqrt(self._eta_variance(np.zeros((1, len(self._design.names))))[0])
        low, high = interval(mean, error, np.inf, alpha)
        held = np.where(np.append(self.inclusion, 1.0) >= 1 - alpha, self._coef, 0.0)
        bounds = np.min([low, self._coef, held], axis=0), np.max([high, self._coef, held], axis=0)
        return pd.concat(map(self._labelled, bounds), axis=1)

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """For every column: ``coef``, ``inclusion``, and the interval's ``lower`` and ``upper``."""
        inclusion = self._labelled(np.append(self.inclusion, 1.0))
        frame = pd.concat([self.params, inclusion, self.conf_int(alpha)], axis=1)
        return frame.set_axis(["coef", "inclusion", "lower", "upper"], axis=1)

    def _names(self, terms: Index) -> pd.Index:
        return self._design.names[self._groups.columns(terms)]

    def discoveries(self, fdr: float = 0.1) -> pd.DataFrame:
        """The longest list of columns whose estimated false discovery rate is at most ``fdr``.

        Returns
        -------
        DataFrame
            The columns' ``inclusion``, the ``fdr`` of the list up to each, and their ``coef``. A
            term counts as one discovery. Unpenalized terms and large factors are not listed.
        """
        terms, rates = claims.discoveries(self._posterior, checks.level(fdr, "fdr"))
        names, rates = self._names(terms), np.repeat(rates, self._groups.sizes[terms])
        return pd.DataFrame(
            {"inclusion": self.inclusion[names], "fdr": rates, "coef": self.params[names]}
        )

    def stand_ins(self) -> pd.DataFrame:
        """The sets of correlated ``columns`` that take turns in the model, each with the
        ``probability`` that one of them belongs."""
        found = [
            (self._names(terms).tolist(), chance)
            for terms, chance in claims.stand_ins(self._posterior)
        ]
        return pd.DataFrame(found, columns=["columns", "probability"])

    def summary(self, alpha: float = 0.05, max_rows: int | None = 20) -> Summary:
        """The most probable columns, as a table that prints as text, HTML, LaTeX or CSV."""
        most = None if max_rows is None else checks.count("max_rows", max_rows)
        table, sets = self.summary_frame(alpha), self.stand_ins()
        return summarize_average(self._record, self._posterior, table, sets, alpha, most)

    def __repr__(self) -> str:
        likely = int((self.inclusion > 0.5).sum())
        return f"<Model average: {likely} of {len(self.inclusion)} columns probably belong>"

    def _eta_variance(self, X: Any) -> Array:
        levels, lead = self._from_levels, self._design.intercept
        dummies = None
        if levels.shape[1]:
            ones = np.full((X.shape[0], 1), float(lead))
            dummies = sparse.csr_array(sparse.hstack([sparse.csr_array(X), ones])) @ levels
        return self._posterior.eta_variance(X, dummies)

    def _at(self, X: Any) -> tuple[Array, Any]:
        """eta in some rows, less the offset; and a function that gives its variance."""
        columns, coef = self._posterior.columns, self._coef[:-1]
        X, gaps = _at_their_means(X, columns.center[:-1])
        blur = 0.0 if gaps is None else gaps @ (coef * columns.scale[:-1]) ** 2
        with np.errstate(over="ignore"):
            return X @ coef + self._coef[-1], lambda: self._eta_variance(X) + blur

    def get_prediction(
        self,
        exog: Any = None,
        *,
        offset: Any = None,
        exposure: Any = None,
        unseen: str = "raise",
        var_weights: Any = None,
    ) -> Prediction:
        """Predictions whose intervals allow for the selection.

        The arguments are those of :meth:`robpen.Results.get_prediction`, but every column is
        needed. A missing cell is taken at its column's mean, and widens the intervals.
        """
        design, columns = self._design, np.arange(len(self._design.names))
        given = exog, offset, exposure, unseen
        return _Averaged(
            self._record, design, columns, given, var_weights, self._posterior, self._at
        )


def _at_their_means(X: Any, means: Array) -> tuple[Any, Any]:
    if not np.isnan(X.data if sparse.issparse(X) else X).any():
        return X, None
    if not sparse.issparse(X):
        return np.where(np.isnan(X), means, X), np.isnan(X)
    X, gaps = filled(sparse.csc_array(X))
    return sparse.csc_array(X + gaps.multiply(means)), gaps


class _Averaged(Prediction):
    """Predictions from the posterior of eta."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments[:-2])
        self._posterior, at = arguments[-2:]
        self._part, self._variance = at(self._new.exog)

    @cached_property
    def _eta(self) -> Array:
        return self._part + self._new.offset

    @cached_property
    def _error(self) -> Array:
        return np.sqrt(self._variance())

    @cached_property
    def _obs_error(self) -> Array:
        return np.sqrt(self._error**2 + self._posterior.between_clusters)

    @property
    def _scale(self) -> Any:
        return self._posterior.scale

    @property
    def _freedom(self) -> tuple[float, float]:
        return np.inf, max(float(self._posterior.sound.sum()) - 1, 1.0)

    @property
    def _mean(self) -> Array:
        family = self._record.family
        if family.linear:
            return self._eta
        return (
            _WEIGHTS @ family.mean(self._eta + np.outer(_NODES, self._obs_error)) / _WEIGHTS.sum()
        )
