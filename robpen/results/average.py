"""The model average, labelled in the user's names and units."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from robpen import rowwise
from robpen.arrays import Array, Index
from robpen.averaging import claims
from robpen.averaging.posterior import Posterior
from robpen.columns.gaps import filled
from robpen.columns.groups import Groups
from robpen.inference.effects import contrasts, placed
from robpen.inference.wald import interval
from robpen.inputs import Design
from robpen.inputs.arguments import checks
from robpen.inputs.arguments.response import counts_of
from robpen.levels import Factor
from robpen.report.labels import by_class, by_name
from robpen.report.record import FitRecord
from robpen.report.summary import Summary, summarize_average
from robpen.results.class_prediction import ClassPrediction
from robpen.results.prediction import Given, Prediction, Predicts

# The mean of a response that is not linear in eta is taken over this many values of eta.
_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(21)
# Under a log link, its error counts up to this size. The posterior of a log rate falls far faster
# on its upper side than the normal that stands in for it, whose mean of exp(eta) would explode.
_LOG_ERROR = 1.0
_HEADINGS = ["coef", "inclusion", "lower", "upper"]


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
        self._record = record
        self._design = design
        self._groups = groups.repeated(1)
        self._posterior = posterior
        self.settled, self.dense = posterior.settled, posterior.dense
        self.scale = posterior.scale * record.unit_weight**0.5

    @cached_property
    def _from_levels(self) -> Any:
        """What each coefficient takes from the levels of large factors; the intercept's is last."""
        levels, count = self._posterior.levels, len(self._design.names) + 1
        if levels is None:
            return sparse.csr_array((count, 0))
        columns, matrix = contrasts(levels, np.ones(len(self._design.rows)))
        return placed(matrix, columns % count, count)

    @cached_property
    def _centered_coef(self) -> Array:
        """The mean coefficients of the columns as they were fitted, with interactions centered."""
        return self._posterior.coef + self._from_levels @ self._posterior.draws.effects[:1].T

    @cached_property
    def _coef(self) -> Array:
        heredity, coef = self._groups.heredity, self._centered_coef
        return coef if heredity is None else heredity.reported(coef, np.arange(len(coef)))

    def _flat(self, values: Array) -> Array:
        """Values for the coefficients in the order of ``params``."""
        values = np.broadcast_to(values, self._coef.shape)
        return (np.roll(values, 1, axis=0) if self._design.intercept else values[:-1]).ravel()

    @cached_property
    def params(self) -> Any:
        """The mean coefficient of every column."""
        return by_name(self._design, self._flat(self._coef), self._record.all_names)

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
        return by_class(self._design, self._table(alpha)[:, 2:], self._record.all_names)

    def _table(self, alpha: float) -> Array:
        posterior, alpha = self._posterior, checks.level(alpha)
        mean, error = (part.copy() for part in posterior.coef_if_in)
        effects = posterior.draws.effects
        given = np.append(np.flatnonzero(np.diff(self._from_levels.indptr)), -1)
        mean[given] = self._coef[given]
        error[given] = np.std(self._from_levels[given] @ effects[1:].T, axis=1, keepdims=True)
        at_zero = self._eta_covariance(np.zeros((1, len(self._design.names))))
        error[-1] = np.sqrt(at_zero[..., 0].diagonal())
        inclusion = np.append(self.inclusion, 1.0)[:, None]
        if (heredity := self._groups.heredity) is not None:
            # A main effect also holds a part of its interactions, which is uncorrelated with it.
            variances = inclusion * (error**2 + (1 - inclusion) * mean**2)
            error = np.sqrt(error**2 + heredity.overlap.power(2) @ variances)
            mean += self._coef - self._centered_coef
        low, high = interval(mean, error, np.inf, alpha)
        held = np.where(inclusion >= 1 - alpha, self._coef, 0.0)
        bounds = np.min([low, self._coef, held], axis=0), np.max([high, self._coef, held], axis=0)
        table = np.column_stack([self._flat(part) for part in (self._coef, inclusion, *bounds)])
        record = self._record
        if record.choice.confounders is not None:
            # The average may leave out a confounder, so a kept term's interval holds the fit's too.
            kept = np.flatnonzero(np.isin(record.used, record.choice.unpenalized))
            lower, upper = record.table(alpha, kept)[4:]
            at = record.places[kept]
            table[at, 2], table[at, 3] = np.fmin(table[at, 2], lower), np.fmax(table[at, 3], upper)
        return table

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """For every column: ``coef``, ``inclusion``, and the interval's ``lower`` and ``upper``."""
        return by_class(self._design, self._table(alpha), self._record.all_names, _HEADINGS)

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
        coef = self.params.loc[names]
        coef = coef.rename("coef") if coef.ndim == 1 else coef.rename(columns="coef[{}]".format)
        return pd.DataFrame({"inclusion": self.inclusion[names], "fdr": rates}).join(coef)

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
        table = pd.DataFrame(self._table(alpha), self._record.all_coefficient_names, _HEADINGS)
        sets = self.stand_ins()
        counts = counts_of(self._design)
        return summarize_average(self._record, self._posterior, counts, table, sets, alpha, most)

    def __repr__(self) -> str:
        likely = int((self.inclusion > 0.5).sum())
        return f"<Model average: {likely} of {len(self.inclusion)} columns probably belong>"

    def _eta_covariance(self, X: Any) -> Array:
        levels, lead = self._from_levels, self._design.intercept
        dummies = None
        if levels.shape[1]:
            ones = np.full((X.shape[0], 1), float(lead))
            dummies = sparse.csr_array(sparse.hstack([sparse.csr_array(X), ones])) @ levels
        return self._posterior.eta_covariance(X, dummies)

    def _at(self, X: Any) -> tuple[Array, Any]:
        """eta in some rows, less the offset; and a function that gives its covariance."""
        columns, coef = self._posterior.columns, self._centered_coef[:-1]
        if self._groups.heredity is not None:
            X = self._groups.heredity.centered(X, np.arange(X.shape[1]))
        X, gaps = _at_their_means(X, columns.center[:-1])
        blur = 0.0 if gaps is None else gaps @ np.mean((coef.T * columns.scale[:-1]) ** 2, axis=0)
        with np.errstate(over="ignore"):
            eta = (X @ coef + self._coef[-1]).T
        return eta if len(eta) > 1 else eta[0], lambda: rowwise.plus(self._eta_covariance(X), blur)

    def get_prediction(
        self,
        exog: Any = None,
        *,
        offset: Any = None,
        exposure: Any = None,
        unseen: str = "raise",
        var_weights: Any = None,
    ) -> Prediction | ClassPrediction:
        """Predictions whose intervals allow for the selection.

        The arguments are those of :meth:`robpen.Results.get_prediction`, but every column is
        needed. A missing cell is taken at its column's mean, and widens the intervals.
        """
        given = Given(exog, offset, exposure, unseen, var_weights)
        return _Averaged(
            self._record, self._design, given, self._posterior, self._at
        ).for_response()


def _at_their_means(X: Any, means: Array) -> tuple[Any, Any]:
    if not np.isnan(X.data if sparse.issparse(X) else X).any():
        return X, None
    if not sparse.issparse(X):
        return np.where(np.isnan(X), means, X), np.isnan(X)
    X, gaps = filled(sparse.csc_array(X))
    return sparse.csc_array(X + gaps.multiply(means)), gaps


class _Averaged(Prediction):
    """Predictions from the posterior of eta."""

    _averaged = True

    def __init__(
        self,
        record: FitRecord,
        design: Design,
        given: Given,
        posterior: Posterior,
        at: Callable[[Any], tuple[Array, Any]],
    ) -> None:
        super().__init__(record, design, np.arange(len(design.names)), given)
        self._posterior = posterior
        self._part, self._variance = at(self._new.exog)

    @cached_property
    def _eta(self) -> Array:
        return self._part + self._new.offset

    def _covariance(self) -> Array:
        return self._variance()

    @cached_property
    def _error(self) -> Array:
        return np.sqrt(self._variance()[0, 0])

    def _error_at(self, y: Array) -> Array:
        """The draws hold no sigma, so its relative error is taken from the fit."""
        record = self._record
        if not record.family.location or np.isnan(record.scale_error):
            return self._error
        relative = record.scale_error / record.scale_of(record.fit)
        return np.hypot(self._error, (y - self._eta) * relative)

    @cached_property
    def _obs_error(self) -> Array:
        return np.sqrt(self._error**2 + self._posterior.between_clusters)

    @property
    def _scale(self) -> Any:
        return self._posterior.scale

    _obs_scale = _scale

    @property
    def _freedom(self) -> tuple[float, float]:
        return np.inf, max(float(self._posterior.sound.sum()) - 1, 1.0)

    @property
    def _mean(self) -> Array:
        family = self._record.family
        if family.location and not family.logged:
            return self._eta
        error = self._obs_error
        if not (family.location or family.bounded):
            known = np.minimum(self._error, _LOG_ERROR)
            error = np.sqrt(known**2 + self._posterior.between_clusters)
        etas = self._eta + np.outer(_NODES, error)
        return _WEIGHTS @ self._on_the_response(etas) / _WEIGHTS.sum()
