"""What a fit has to say without its rows: the coefficients, their errors and their tests."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from robpen.arrays import Array, Index, Mask
from robpen.columns.spread import FITTED, Spread
from robpen.families import Family, Ordinal
from robpen.inference.errors import Errors
from robpen.inference.scatter import Scatter
from robpen.inference.wald import JointTest, interval, pvalue
from robpen.inputs import Design
from robpen.inputs.arguments import checks
from robpen.losses import Loss
from robpen.report.labels import (
    by_class,
    by_name,
    class_order,
    coefficient_names,
    column_names,
    threshold_names,
)
from robpen.report.terms import DesignTerms


class Solution(NamedTuple):
    """Coefficients in the user's units, the column of each, and sigma or the dispersion."""

    used: Index
    coef: Array
    scale: float


class Estimates:
    """A subclass supplies the attributes: from a fit with its data, or from a saved file.

    Arrays over the coefficients follow ``used``, and are in the user's units.
    """

    design: Design
    loss: Loss
    #: The column of each coefficient, in the order of the design, the intercept first.
    used: Index
    coef: Array
    #: The scale as the solver has it: that of a typical row.
    scale: float
    #: The observations that the fit counts.
    n: float
    #: Whether only a weak prior keeps some coefficients finite.
    separated: bool
    #: The covariance, if there are fewer coefficients than rows.
    uncertainty: Errors | None
    #: Why there are no standard errors, if there are none.
    obstacle: str | None
    #: The degrees of freedom of tests and intervals; infinite where the normal is used.
    freedom: float
    #: The spread by which the fit weighs its rows, and the distribution of a sound response.
    spread: Spread | None
    scatter: Scatter
    #: The standard errors of the scale and of the added parameters, by name.
    other_errors: dict[str, float]
    #: The effective degrees of freedom of each selected curve, by the name of its variable.
    curve_freedom: dict[str, float]
    #: How many levels of large factors have coefficients that other such levels could make up.
    redundant: int = 0

    @property
    def family(self) -> Family:
        return self.loss.family

    @property
    def alpha(self) -> float | None:
        return getattr(self.loss, "alpha", None)

    @property
    def c(self) -> float | None:
        return getattr(self.loss, "c", None)

    # Names and places.

    @property
    def lead(self) -> int:
        """The number of the intercept's coefficients."""
        return self.design.intercept * self.design.predictors

    @property
    def slopes(self) -> Index:
        """The selected columns, without the intercept."""
        return self.used[self.lead :: self.design.predictors]

    @cached_property
    def names(self) -> pd.Index:
        return coefficient_names(self.design, self.used)

    @cached_property
    def order(self) -> Index:
        """The positions of the coefficients in statsmodels' order: one class after another."""
        return class_order(self.design, len(self.used))

    @cached_property
    def used_names(self) -> pd.Index:
        """The names of the intercept and the selected columns."""
        return column_names(self.design, self.used[:: self.design.predictors])

    @cached_property
    def all_names(self) -> pd.Index:
        """The names of the intercept and of every column, selected or not."""
        names = self.design.names
        return names.insert(0, "Intercept") if self.design.intercept else names

    @cached_property
    def all_coefficient_names(self) -> pd.Index:
        columns = np.arange(-self.design.intercept, len(self.design.names))
        return coefficient_names(self.design, np.repeat(columns, self.design.predictors))

    @cached_property
    def terms(self) -> DesignTerms:
        return DesignTerms(self.design)

    @cached_property
    def places(self) -> Index:
        """Where the coefficients stand among those of all the columns."""
        return self._places_of(self.used)

    def _places_of(self, used: Index) -> Index:
        count = self.design.predictors
        return (used + self.design.intercept) * count + np.arange(len(used)) % count

    def spread_out(self, used: Index, coef: Array) -> Array:
        """Some coefficients among those of all the columns, of which the others are 0."""
        values = np.zeros(len(self.all_names) * self.design.predictors)
        values[self._places_of(used)] = coef
        return values

    def params_of(self, used: Index, coef: Array) -> Any:
        """The same under their names."""
        return by_name(self.design, self.spread_out(used, coef), self.all_names)

    def lines(self, values: Array, headings: Any = None) -> pd.DataFrame:
        """A table with a line for each coefficient."""
        return by_class(self.design, values, self.used_names, headings)

    # Curves.

    @cached_property
    def curved(self) -> list[str]:
        """The variables whose curves are selected."""
        used = set(self.used.tolist())
        curves = self.design.layout.curves
        return [name for name, curve in curves.items() if not used.isdisjoint(curve.columns)]

    @cached_property
    def in_curves(self) -> Mask:
        """Which of the coefficients are those of curves."""
        return np.append(self.terms.of_curves, False)[self.used]

    @property
    def selected_of(self) -> tuple[int, int]:
        """The number of selected columns, and of all. A curve counts as one."""
        columns = self.terms.listed[0]
        return int(np.isin(columns, self.used).sum()), len(columns)

    def shapes(self) -> pd.Series:
        """Whether each variable that may bend is out, linear or curved."""
        curves = self.design.layout.curves
        selected = np.isin([curve.line for curve in curves.values()], self.used)
        shapes = pd.Series(np.where(selected, "linear", "out"), list(curves), str, name="shape")
        shapes[self.curved] = "curved"
        return shapes

    def freedom_of(self, column: int) -> float | None:
        """The effective degrees of freedom of the selected curve that has this column, if any."""
        curves = self.design.layout.curves
        found = (self.curve_freedom[name] for name in self.curved if column in curves[name].columns)
        return next(found, None)

    # The parameters that are no coefficients.

    @cached_property
    def spread_params(self) -> pd.Series:
        """The slopes of the log of sigma, whether or not the fit weighs its rows by that."""
        return self._slopes_of(self.spread or self.scatter.spread)

    def _slopes_of(self, spread: Spread | None) -> pd.Series:
        if spread is None:
            return pd.Series([], pd.Index([], dtype=object), float)
        names = ["fitted" if j == FITTED else self.design.names[j] for j in spread.columns]
        return pd.Series(spread.coef / spread.scale, names)

    @cached_property
    def added(self) -> pd.Series:
        """The fit's parameters that the textbook model lacks: the spread's, then the shape."""
        shape = self.family.shape
        values = self._slopes_of(self.spread).add_prefix("log sigma: ").to_dict()
        if shape is not None:
            values |= zip(shape.names, shape.values, strict=True)
        return pd.Series(values, dtype=float)

    def thresholds(self) -> tuple[pd.Series, pd.Series]:
        """An ordinal model's thresholds, as they are without an intercept; and their errors."""
        family = self.family
        if not isinstance(family, Ordinal):
            raise AttributeError('There are thresholds only for family="ordinal".')
        names = threshold_names(self.design)
        errors = np.full(len(names), np.nan)
        if self.uncertainty is not None:
            points = np.zeros((len(names), len(self.used)))
            points[:, 0] = -1.0
            gaps = slice(0) if family.shape is None else family.shape.inside
            errors = self.uncertainty.of(points, family.by_gaps[:, gaps])
        return pd.Series(family.thresholds - self.coef[0], names), pd.Series(errors, names)

    def error_through_shape(self, points: Any, beyond: Any = 0.0) -> Any:
        """What an estimated shape adds to the errors of some combinations of the coefficients, and
        of the shape by the weights ``beyond``. The average, which holds the shape, lacks that."""
        shape = self.family.shape
        if shape is None or self.uncertainty is None or self.obstacle:
            return 0.0
        return self.uncertainty.through_last(int(shape.inside.sum()), points, beyond)

    def error_of(self, name: str | None) -> float:
        """The standard error of the scale or of an added parameter; NaN if it has none."""
        return self.other_errors.get(str(name), np.nan)

    @property
    def scale_error(self) -> float:
        return self.error_of(self.family.scale_name)

    # Errors and tests.

    @cached_property
    def df_resid(self) -> float:
        return self.n - self.design.intercept - self.df_model

    @cached_property
    def df_model(self) -> float:
        """The number of selected columns, with each curve at its effective degrees of freedom."""
        straight = int(np.count_nonzero(~self.terms.of_curves[self.slopes]))
        of_curves = sum(self.curve_freedom[name] for name in self.curved)
        return straight + of_curves - self.redundant

    @property
    def use_t(self) -> bool:
        return bool(self.freedom < np.inf)

    def require_errors(self, what: str) -> Errors:
        """The coefficients' errors, or an error that says why there is no ``what``."""
        if self.uncertainty is None:
            raise ValueError(f"There is no {what}: {self.obstacle}.")
        return self.uncertainty

    def require_ratios(self) -> None:
        """Raise an error unless the exponential of a coefficient means something."""
        if self.family.ratio_name is None:
            raise ValueError(f"Ratios need the log or logit link, not {self.family.link_name}.")

    def covariance(self) -> pd.DataFrame:
        """The covariance of the coefficients, one class after another."""
        found = self.require_errors("covariance").covariance(self.order)
        return pd.DataFrame(found, self.names[self.order], self.names[self.order])

    def errors_at(self, positions: Index) -> Array:
        """The standard errors of some of the coefficients."""
        if self.uncertainty is None:
            return np.full(len(positions), np.nan)
        return self.uncertainty.at(positions)

    @cached_property
    def errors(self) -> Array:
        """The standard errors of the coefficients."""
        return self.errors_at(np.arange(len(self.used)))

    @cached_property
    def unbounded(self) -> Mask:
        """The coefficients that have no finite estimate, and so no tests."""
        return self.is_unbounded(sparse.csr_array(sparse.identity(len(self.used))))

    def is_unbounded(self, combinations: Any) -> Mask:
        """The same for combinations of the coefficients, one in each row."""
        if self.uncertainty is None or self.uncertainty.directions is None:
            return np.full(combinations.shape[0], self.separated)
        return self.uncertainty.is_unbounded(combinations)

    def table(self, alpha: float = 0.05, at: Index | None = None) -> Array:
        """Coefficient, standard error, statistic, p-value and bounds, one row each."""
        coef, errors = (
            (self.coef, self.errors) if at is None else (self.coef[at], self.errors_at(at))
        )
        unbounded = self.unbounded if at is None else self.unbounded[at]
        with np.errstate(divide="ignore", invalid="ignore"):
            statistic = np.where(unbounded, np.nan, coef / errors)
        bounds = interval(coef, errors, self.freedom, checks.level(alpha))
        return np.array([coef, errors, statistic, pvalue(statistic, self.freedom), *bounds])

    def conf_int(self, alpha: float) -> pd.DataFrame:
        return self.lines(self.table(alpha)[4:].T)

    def joint_test(self, positions: Index) -> JointTest:
        """Test that the coefficients at these positions are all zero.

        A curve is tested in as many of its smoothest directions as it has degrees of freedom,
        since the others are shrunken to nothing (Wood, 2013).
        """
        columns = self.used[positions]
        one_term = len(np.unique(self.terms.of_column[columns[columns >= 0]])) == 1
        if one_term and (freedom := self.freedom_of(columns[0])) is not None:
            positions = positions[: max(round(freedom), 1) * self.design.predictors]
        if not len(positions) or self.obstacle or self.unbounded[positions].any():
            return JointTest(np.nan, np.nan, len(positions))
        return self.require_errors("test").test(positions, self.used, self.coef)
