"""Marginal effects, under the names of statsmodels' ``DiscreteMargins``."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from robpen.arrays import Array, Index
from robpen.families import Family
from robpen.inference.margins import Effect, Margins, Mean
from robpen.inference.wald import interval, pvalue
from robpen.inputs.arguments import checks
from robpen.inputs.matrix import with_ones
from robpen.inputs.variation import Jump, Variation
from robpen.report.record import FitRecord
from robpen.report.summary import Summary, summarize_margins

_PLACES = ("overall", "mean", "median", "zero", "all")
_HEADINGS = {"dydx": "dy/dx", "eyex": "d(lny)/d(lnx)", "dyex": "dy/d(lnx)", "eydx": "d(lny)/dx"}
# statsmodels' own spelling, so that code which reads its frame reads this one.
_COLUMNS = ["Std. Err.", "z", "Pr(>|z|)", "Conf. Int. Low", "Cont. Int. Hi."]


class MarginalEffects:
    """The effect of each selected variable on the mean, with delta-method errors.

    Attributes
    ----------
    names : list of str
        The variables, and each level of a factor but its reference.
    margeff : ndarray
        Their effects; for classes, with a column for each class. With ``at="all"`` there is a
        first axis for the rows that the fit keeps, and there are no errors.
    """

    def __init__(
        self,
        record: FitRecord,
        at: str,
        method: str,
        atexog: Mapping[Any, Any] | None,
        dummy: bool | None,
        count: bool,
    ) -> None:
        self._record = record
        self._at = checks.choice("at", at, _PLACES)
        self._method = checks.choice("method", method, tuple(_HEADINGS))
        elastic = method.endswith("ex")
        dummy = not elastic if dummy is None else checks.flag("dummy", dummy)
        if (checks.flag("count", count) or dummy) and elastic:
            raise ValueError(f"dummy and count give differences, which method={method!r} has not.")
        if not isinstance(atexog, Mapping | None):
            raise TypeError(f"atexog must be a dict such as {{'age': 50}}, not {atexog!r}.")
        if not len(record.slopes):
            raise ValueError("There are no marginal effects: no variable is selected.")
        self.names: list[str] = []
        effects = []
        gradients = []
        unbounded = []
        infinite = record.unbounded.reshape(-1, record.design.predictors)
        self._changes = atexog or {}, dummy, count
        for name, moved, effect in self._effects(record.family):
            self.names.append(name)
            effects.append(effect.by_row if at == "all" else effect.by_row @ self._shares)
            gradients.append(effect.gradient)
            unbounded.append(infinite[moved].any())
        if not self.names:
            raise ValueError("There are no marginal effects: only a large factor is selected.")
        self._gradients = np.reshape(gradients, (-1, len(record.used)))
        self._unbounded = np.repeat(unbounded, len(effects[0]))
        found = np.moveaxis(np.array(effects), -1, 0) if at == "all" else np.array(effects)
        self.margeff = found if record.design.classes is not None else found[..., 0]

    def _effects(self, family: Family) -> Iterator[tuple[str, Index, Effect]]:
        """Each variable's name, the coefficients' columns that it moves, and its effect."""
        record = self._record
        design = self._record.design
        atexog, dummy, count = self._changes
        weights = _weights(record)
        rows = np.flatnonzero(weights)
        shares = weights[rows] / weights.sum()
        variation = Variation(design, record.slopes, rows, weights[rows])
        setting = variation.setting(self._at, atexog)
        at_one_point = self._at not in ("overall", "all")

        def pooled(values: Any) -> Any:
            return np.asarray(shares @ values)[None] if at_one_point else values

        as_observed = not (at_one_point or atexog)
        X = design.exog[:, record.slopes][rows] if as_observed else variation.build(setting)
        self._shares = np.ones(1) if at_one_point else shares
        margins = Margins(
            Mean(family, record.scale, design.contrasted is not None, "ey" in self._method),
            pooled(with_ones(X) if design.intercept else X),
            record.coef.reshape(-1, design.predictors),
            pooled(record.rows.offset[rows]),
            self._shares,
        )
        for change in variation.changes(setting, dummy, count):
            at = change.positions + design.intercept
            if isinstance(change, Jump):
                moves = change.after != change.before
                whole = margins.of_jump(at, pooled(change.before), pooled(change.after))
                effect = Effect(whole.by_row / change.size, whole.gradient / change.size)
            else:
                moves = change.derivative != 0
                direction = pooled(change.derivative)
                if self._method.endswith("ex"):
                    direction = direction * pooled(change.value)[:, None]
                effect = margins.of_slope(at, direction)
            yield change.name, at[moves.any(axis=0)], effect

    @cached_property
    def margeff_cov(self) -> Array:
        """The covariance of the effects, in the order of ``summary_frame``."""
        if self._at == "all":
            raise ValueError('The effects in single rows, at="all", have no errors.')
        record = self._record
        beyond = None
        errors = record.require_errors("standard error")
        if (slopes := record.log_mean_slopes) is not None and "ey" not in self._method:
            beyond = np.outer(self.margeff, slopes)
        elif record.design.ordered and (shape := record.family.shape) is not None:
            in_gaps = [shape.difference(self._averages, j) for j in np.flatnonzero(shape.inside)]
            beyond = np.reshape(in_gaps, (-1, self.margeff.size)).T
        return errors.covariance_of(self._gradients, beyond)

    def _averages(self, family: Family) -> Array:
        """The effects if the family had another shape."""
        return np.array([effect.by_row @ self._shares for *_, effect in self._effects(family)])

    @cached_property
    def margeff_se(self) -> Array:
        """The standard errors."""
        with np.errstate(invalid="ignore"):
            return np.sqrt(self.margeff_cov.diagonal()).reshape(self.margeff.shape)

    @property
    def tvalues(self) -> Array:
        """Each effect over its standard error; NaN if its coefficient has no finite estimate."""
        errors = self.margeff_se
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.where(self._unbounded.reshape(errors.shape), np.nan, self.margeff / errors)

    @property
    def pvalues(self) -> Array:
        """Two-sided p-values, from the distribution that the fit's own tests use."""
        return pvalue(self.tvalues, self._record.freedom)

    def conf_int(self, alpha: float = 0.05) -> Array:
        """The lower and the upper bounds at the level ``1 - alpha``, along the second axis."""
        bounds = interval(self.margeff, self.margeff_se, self._record.freedom, checks.level(alpha))
        return np.stack(bounds, axis=1)

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """The effects with their errors, tests and intervals; for classes, class after class."""
        bounds = np.moveaxis(self.conf_int(alpha), 1, 0)
        parts = self.margeff, self.margeff_se, self.tvalues, self.pvalues, *bounds
        index = pd.Index(self.names)
        classes = self._record.design.classes
        if classes is not None:
            index = pd.MultiIndex.from_product([classes, self.names], names=["endog", "exog"])
        table = np.column_stack([part.T.ravel() for part in parts])
        return pd.DataFrame(table, index, [_HEADINGS[self._method], *_COLUMNS])

    def summary(self, alpha: float = 0.05) -> Summary:
        """The same as a table that prints as text, HTML, LaTeX or CSV."""
        table = self.summary_frame(alpha)
        return summarize_margins(self._record, table, self._method, self._at, alpha)

    def __repr__(self) -> str:
        return f"<Marginal effects of {len(self.names)} variables and levels; see summary()>"


def _weights(record: FitRecord) -> Array:
    """How many of the population each row stands for; none, if a robust fit takes it for wrong."""
    design = record.design
    weights = record.counts
    for factor in (design.sampling_weights, design.trials):
        weights = weights if factor is None else weights * factor
    return weights * ~record.by_row.flags if record.named.robustness else weights
