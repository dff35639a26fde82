"""The model average, labelled in the user's names and units."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from robpen.arrays import Array
from robpen.averaging import claims
from robpen.averaging.record import AverageRecord
from robpen.columns.passes import dense
from robpen.families import Family
from robpen.families.linked import Linked
from robpen.families.shape import at_shape
from robpen.inference.wald import interval
from robpen.inputs import Design
from robpen.inputs.arguments import checks
from robpen.inputs.matrix import with_ones
from robpen.report.labels import by_class, by_name
from robpen.report.record import FitRecord
from robpen.report.summary import Summary, summarize_average
from robpen.results.class_prediction import ClassPrediction
from robpen.results.files import load
from robpen.results.prediction import Given, Prediction, Predicts

# The mean of a response that is not linear in eta is taken over this many values of eta.
_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(21)
# Under a log link, its error counts up to this size. The posterior of a log rate falls far faster
# on its upper side than the normal that stands in for it, whose mean of exp(eta) would explode.
_LOG_ERROR = 1.0
_HEADINGS = ["coef", "inclusion", "lower", "upper"]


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
        self, record: FitRecord, design: Design, values: AverageRecord, save: Callable[..., None]
    ) -> None:
        self._record = record
        self._design = design
        self._values = values
        self._save = save
        self._coef = values.coef
        self.settled = values.settled
        self.dense = values.dense
        self.scale = record.family.reported_scale(values.scale) * record.unit_weight**0.5

    def save(self, fname: Any, remove_data: bool = False) -> None:
        """Write the average to a path or an open binary file, as ``Results.save`` writes a fit."""
        self._save(fname, checks.flag("remove_data", remove_data), self._values)

    load = staticmethod(load)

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
        """Each column's probability of belonging in the model; for a factor's, that of the term.

        A curve has one entry: the probability that its column bends.
        """
        columns, names = self._record.terms.listed
        return pd.Series(self._values.inclusion[columns], names)

    @property
    def thresholds(self) -> pd.Series:
        """An ordinal model's thresholds, which go with the slopes in ``params``."""
        names = self._record.thresholds()[0].index
        family: Any = at_shape(self._record.family, self._values.shape)
        return pd.Series(family.thresholds - self._coef[-1, 0], names)

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Intervals for every column, which allow for the doubt about the others.

        Each is the interval for the case that the column belongs. It is stretched to hold 0 unless
        that case has a probability of ``1 - alpha``.
        """
        return by_class(self._design, self._table(alpha)[:, 2:], self._record.all_names)

    def _table(self, alpha: float) -> Array:
        values = self._values
        alpha = checks.level(alpha)
        inclusion = np.append(values.inclusion, 1.0)[:, None]
        record = self._record
        errors = values.error_if_in.copy()
        if record.family.shape is not None:
            added = record.error_through_shape(sparse.identity(len(record.used), format="csr"))
            errors[record.used, 0] = np.hypot(errors[record.used, 0], added)
        low, high = interval(values.mean_if_in, errors, np.inf, alpha)
        held = np.where(inclusion >= 1 - alpha, self._coef, 0.0)
        bounds = np.min([low, self._coef, held], axis=0), np.max([high, self._coef, held], axis=0)
        table = np.column_stack([self._flat(part) for part in (self._coef, inclusion, *bounds)])
        if record.selection.confounders is not None:
            # The average may leave out a confounder, so a kept term's interval holds the fit's too.
            kept = np.flatnonzero(np.isin(record.used, record.selection.unpenalized))
            lower, upper = record.table(alpha, kept)[4:]
            at = record.places[kept]
            table[at, 2], table[at, 3] = np.fmin(table[at, 2], lower), np.fmax(table[at, 3], upper)
        return table

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """For every column: ``coef``, ``inclusion``, and the interval's ``lower`` and ``upper``."""
        return by_class(self._design, self._table(alpha), self._record.all_names, _HEADINGS)

    def discoveries(self, fdr: float = 0.1) -> pd.DataFrame:
        """The longest list of columns whose estimated false discovery rate is at most ``fdr``.

        Returns
        -------
        DataFrame
            The columns' ``inclusion``, the ``fdr`` of the list up to each, and their ``coef``. A
            term counts as one discovery. Unpenalized terms and large factors are not listed.
        """
        terms, chances = self._values.of_terms
        ranked, rates = claims.discoveries(chances, checks.level(fdr, "fdr"))
        columns, names = self._record.terms.listed
        places = [np.flatnonzero(self._values.term_of[columns] == term) for term in terms[ranked]]
        names = names[np.concatenate([terms[:0], *places])]
        rates = np.repeat(rates, [len(each) for each in places] or 0)
        # A curve has no one coefficient.
        coef = self.params.reindex(names)
        coef = coef.rename("coef") if coef.ndim == 1 else coef.rename(columns="coef[{}]".format)
        return pd.DataFrame({"inclusion": self.inclusion[names], "fdr": rates}).join(coef)

    def stand_ins(self) -> pd.DataFrame:
        """The sets of correlated ``columns`` that take turns in the model, each with the
        ``probability`` that one of them belongs."""
        names = self._design.names
        found = [(names[columns].tolist(), chance) for columns, chance in self._values.stand_ins]
        return pd.DataFrame(found, columns=["columns", "probability"])

    def summary(self, alpha: float = 0.05, max_rows: int | None = 20) -> Summary:
        """The most probable columns, as a table that prints as text, HTML, LaTeX or CSV."""
        most = None if max_rows is None else checks.count("max_rows", max_rows)
        table = pd.DataFrame(self._table(alpha), self._record.all_coefficient_names, _HEADINGS)
        table = self._with_curves_folded(table)
        return summarize_average(self._record, self._values, table, self.stand_ins(), alpha, most)

    def _with_curves_folded(self, table: pd.DataFrame) -> pd.DataFrame:
        """A table of the coefficients, with just the name and the probability of each curve."""
        terms = self._record.terms
        curves = self.inclusion[terms.of_curves[terms.listed[0]]]
        if curves.empty:
            return table
        straight = self._flat(np.append(~terms.of_curves, True)[:, None])
        return pd.concat([table[straight], curves.to_frame("inclusion")])

    def __repr__(self) -> str:
        likely = int((self.inclusion > 0.5).sum())
        return f"<Model average: {likely} of {len(self.inclusion)} columns probably belong>"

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
        return _Averaged(self._record, self._design, given, self._values).for_response()


class _Averaged(Prediction):
    """Predictions from the posterior of eta."""

    _averaged = True

    def __init__(
        self, record: FitRecord, design: Design, given: Given, values: AverageRecord
    ) -> None:
        self._values = values
        super().__init__(record, design, np.arange(len(design.names)), given)
        self._part, self._variance = values.at(self._new.exog)

    @property
    def _held(self) -> dict[str, float]:
        curves = self._design.layout.curves
        return {name: self._values.inclusion[curve.columns[0]] for name, curve in curves.items()}

    @cached_property
    def _eta(self) -> Array:
        return self._part + self._new.offset

    def _covariance(self) -> Array:
        return self._variance()

    @property
    def _family(self) -> Family:
        return at_shape(self._record.family, self._values.shape)

    def _error_of(self, in_eta: Array, in_shape: Array) -> Array:
        selected = np.nan_to_num(dense(self._new.exog, self._record.slopes)).T
        points = in_eta[:, None] * with_ones(selected)
        return np.hypot(in_eta * self._error, self._record.error_through_shape(points, in_shape.T))

    @cached_property
    def _error(self) -> Array:
        return np.sqrt(self._variance()[0, 0])

    def _error_at(self, y: Array) -> Array:
        """The draws hold no sigma, so its relative error is taken from the fit."""
        record = self._record
        if not record.family.location or np.isnan(record.scale_error):
            return self._error
        relative = record.scale_error / record.shown_scale
        return np.hypot(self._error, (y - self._eta) * relative)

    @cached_property
    def _obs_error(self) -> Array:
        return np.sqrt(self._error**2 + self._values.between_clusters)

    @property
    def _scale(self) -> Any:
        return self._values.scale

    _obs_scale = _scale

    @property
    def _freedom(self) -> tuple[float, float]:
        return np.inf, max(self._values.sound - 1, 1.0)

    @property
    def _mean(self) -> Array:
        family = self._record.family
        if family.location and not family.logged:
            return self._eta
        if isinstance(family, Linked):
            # A normal eta would reach beyond the link's range, where the posterior does not.
            return family.mean(self._eta)
        error = self._obs_error
        if not (family.location or family.bounded):
            known = np.minimum(self._error, _LOG_ERROR)
            error = np.sqrt(known**2 + self._values.between_clusters)
        etas = self._eta + np.outer(_NODES, error)
        return _WEIGHTS @ self._on_the_response(etas) / _WEIGHTS.sum()
