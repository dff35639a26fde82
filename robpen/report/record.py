"""The record of a finished fit, from which the results, the summary and the plots all read."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg, sparse

from robpen.adaptation import Freedom, Verdict
from robpen.arrays import Array, Index, Mask
from robpen.columns.groups import INTERCEPT
from robpen.columns.scaled import Columns
from robpen.columns.spread import FITTED, Spread
from robpen.dependence import Dependence
from robpen.families import Family, Rows, ZeroInflated
from robpen.inference import scatter
from robpen.inference.comparison import Comparison
from robpen.inference.equations import Equations
from robpen.inference.likelihood import Likelihood
from robpen.inference.reach import Reach
from robpen.inference.sandwich import Sandwich
from robpen.inference.wald import JointTest, interval, pvalue
from robpen.inputs import Design
from robpen.inputs.arguments import checks
from robpen.inputs.arguments.response import counts_of, unit_weight
from robpen.losses import Loss
from robpen.report.choice import Choice
from robpen.report.coefficients import Coefficients, Errors
from robpen.report.labels import by_class, by_name, class_order, coefficient_names, column_names
from robpen.report.rows import ByRow
from robpen.report.terms import Terms
from robpen.solver.objective import Fit, Objective, Status
from robpen.solver.problem import Solver

# The step of a central difference in the log of sigma.
_STEP = 1e-5


def places_of(design: Design, used: Index) -> Index:
    """The places among all the coefficients of those whose columns are ``used``."""
    count = design.predictors
    return (used + design.intercept) * count + np.arange(len(used)) % count


@dataclass(frozen=True, eq=False, repr=False)
class FitRecord:
    """A fit with its data. Whatever takes time is computed on first use, and once.

    Arrays over the coefficients follow ``used``, and are in the user's units.
    """

    design: Design
    objective: Objective
    columns: Columns
    fit: Fit
    choice: Choice
    cov_type: str
    dependence: Dependence | None
    #: With ``alpha="auto"``, the estimated error, the scale and the coefficients by alpha.
    alpha_table: pd.DataFrame | None
    #: The loss as the user named it, and what was left to the data.
    named: Loss
    left_open: Freedom
    spread: Spread | None
    #: Gives the gradient and the Hessian of the fit's penalty, if it has one.
    penalty_derivatives: Callable[[], tuple[Array, Array] | None]
    #: What the screening of the rows found; None if there was none, or the named model holds.
    verdict: Verdict | None = None

    def __getstate__(self) -> dict[str, Any]:
        """A pickle leaves out the sandwich, whose matrices may be larger than the data."""
        return {k: v for k, v in vars(self).items() if k not in ("sandwich", "_uncertainty")}

    @property
    def scale(self) -> float:
        return self.fit.scale

    @property
    def loss(self) -> Loss:
        return self.objective.loss

    @property
    def family(self) -> Family:
        return self.loss.family

    @property
    def rows(self) -> Rows:
        return self.objective.rows

    @cached_property
    def counts(self) -> Array:
        """The observations that each row stands for. In ``rows``, one set aside has none."""
        return counts_of(self.design)

    @property
    def nobs(self) -> float:
        return float(self.counts.sum())

    @property
    def by_likelihood(self) -> bool:
        """Whether the default reports maximum likelihood on the sound rows."""
        return self.verdict is not None and self.verdict.divergence is not None

    @cached_property
    def reach(self) -> Reach | None:
        """The residuals within which a row counts, if rows are set aside by a fence."""
        if not self.by_likelihood or self.family.labelled(self.rows):
            return None
        return self.by_row.reach

    @cached_property
    def scatter(self) -> scatter.Scatter:
        """The distribution of a sound response."""
        family, fit, verdict = self.family, self.fit, self.verdict
        named = len(self.added) or family.censorable or family.labelled(self.rows)
        if verdict is None or named:
            return scatter.Scatter(family, spread=self.spread)
        rows = replace(self.rows, freq=self.rows.freq * ~verdict.wrong)
        if not family.linear:
            return scatter.of_counts(family, rows, fit.eta, fit.scale, self.left_open)
        if (spread := verdict.spread) is not None:
            stretch = spread.stretch(spread.standardized(self.design.exog, fit.eta))
            rows = replace(rows, stretch=stretch)
        return scatter.of_measurements(family, rows, fit.eta, fit.scale, spread)

    @property
    def alpha(self) -> float | None:
        return getattr(self.loss, "alpha", None)

    @property
    def alpha_adapted(self) -> bool:
        """Whether the data moved the default alpha."""
        return self.left_open.alpha and self.loss.robustness != self.named.robustness

    @property
    def c(self) -> float | None:
        return getattr(self.loss, "c", None)

    @property
    def converged(self) -> bool:
        return Status.UNFINISHED not in (self.fit.status, self.choice.solution.status)

    @property
    def separated(self) -> bool:
        """Whether only a weak prior keeps some coefficients finite."""
        return self.fit.status is Status.SEPARATED

    @cached_property
    def unbounded(self) -> Mask:
        """Which those are. They have no tests."""
        return self.is_unbounded(sparse.csr_array(sparse.identity(len(self.used))))

    def is_unbounded(self, combinations: Any) -> Mask:
        """The same for combinations of the coefficients, one in each row."""
        separation = self.fit.separation
        if separation is None or self.sandwich is None:
            return np.full(combinations.shape[0], self.separated)
        found = self.fit.unbounded(combinations @ self.uncertainty("test").mapping)
        if separation.levels is not None:
            of_levels = self.coefficients.from_levels[:, np.flatnonzero(separation.levels)]
            found |= abs(combinations @ of_levels).sum(axis=1) > 0
        return found

    @cached_property
    def coefficients(self) -> Coefficients:
        return Coefficients(self.columns, self.rows, self.fit)

    @property
    def used(self) -> Index:
        """The column of each coefficient, in the order of the design, the intercept first."""
        return self.coefficients.used

    @property
    def slopes(self) -> Index:
        """The selected columns, without the intercept."""
        return self.used[self.columns.groups.lead :: self.design.predictors]

    @property
    def df_resid(self) -> float:
        return self.rows.n - len(self.used) / self.design.predictors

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
    def places(self) -> Index:
        """Where the coefficients stand among those of all the columns."""
        return places_of(self.design, self.used)

    @cached_property
    def all_coefficient_names(self) -> pd.Index:
        columns = np.arange(-self.design.intercept, len(self.design.names))
        return coefficient_names(self.design, np.repeat(columns, self.design.predictors))

    def lines(self, values: Array, headings: Any = None) -> pd.DataFrame:
        """A table with a line for each coefficient."""
        return by_class(self.design, values, self.used_names, headings)

    @cached_property
    def all_names(self) -> pd.Index:
        """The names of the intercept and of every column, selected or not."""
        names = self.design.names
        return names.insert(0, "Intercept") if self.design.intercept else names

    @cached_property
    def terms(self) -> Terms:
        return Terms(self.design)

    @cached_property
    def likelihood(self) -> Likelihood:
        return Likelihood(self.objective, self.fit, len(self.added), self.unit_weight)

    @cached_property
    def unit_weight(self) -> float:
        return unit_weight(self.design, self.family)

    def scale_of(self, fit: Fit) -> float:
        """A fit's sigma or dispersion. The solver keeps that of an exact fit just above zero."""
        if fit.status is Status.EXACT or not self.family.location:
            return fit.scale * (fit.status is not Status.EXACT)
        # Beside the levels of a large factor, the residuals are far smaller than the errors.
        inflation = Likelihood(self.objective, fit).inflation if self.rows.levels else 1.0
        return fit.scale * math.sqrt(self.unit_weight * inflation)

    def params_of(self, fit: Fit) -> Any:
        """A fit's coefficient for every column."""
        own = self.coefficients if fit is self.fit else Coefficients(self.columns, self.rows, fit)
        values = np.zeros(len(self.all_names) * self.design.predictors)
        values[places_of(self.design, own.used)] = own.values
        return by_name(self.design, values, self.all_names)

    @property
    def coef(self) -> Array:
        return self.coefficients.values

    @cached_property
    def sandwich(self) -> Sandwich | None:
        """None with as many coefficients as rows, where its matrices could be huge."""
        if self.df_resid <= 0:
            return None
        groups = self.fit.groups
        take, penalty = partial(self.columns.take, groups), self.penalty_derivatives()
        spread = None
        if self.spread is not None:
            spread = self.spread.standardized(self.design.exog, self.fit.eta)
        equations = Equations(self.objective, take, self.fit, penalty, spread, self.reach)
        return Sandwich(equations, self.columns.groups.take(groups), self.cov_type, self.dependence)

    @property
    def obstacle(self) -> str | None:
        """Why there are no standard errors, if there are none."""
        if self.sandwich is None:
            return f"there are {len(self.used)} coefficients for {self.rows.n:g} rows"
        return self.sandwich.obstacle

    def require(self, what: str) -> Sandwich:
        """The sandwich, or an error that says why there is no ``what``."""
        if self.sandwich is None:
            raise ValueError(f"There is no {what}: {self.obstacle}.")
        return self.sandwich

    def require_ratios(self) -> None:
        """Raise an error unless the exponential of a coefficient means something."""
        if self.family.ratio_name is None:
            raise ValueError(f"Ratios need the log or logit link, not {self.family.link_name}.")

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
        return pd.Series(values | dict([shape] if shape else []), dtype=float)

    @cached_property
    def _others(self) -> list[tuple[str, float]]:
        """The name and the unit of each parameter that solves an equation, but no coefficient."""
        equations, others = self.require("covariance").equations, []
        if equations.with_scale:
            units = np.zeros(0) if self.spread is None else 1 / self.spread.scale
            others = [(str(self.family.scale_name), self.scale_of(self.fit))]
            others += zip(self.added.index, units, strict=False)
        return others + [(self.added.index[-1], 1.0) for _ in range(equations.with_shape)]

    @cached_property
    def explicit(self) -> Index:
        """The positions of the coefficients that owe nothing to absorbed levels."""
        places = np.sort(self.coefficients.places)
        return places[self.used[places] != INTERCEPT] if self.rows.levels else places

    @cached_property
    def full_mapping(self) -> Array:
        """The map from all the standardized parameters to those coefficients and the others."""
        units = [unit for _, unit in self._others]
        return linalg.block_diag(self.coefficients.direct[self.explicit], np.diag(units))

    @cached_property
    def full_names(self) -> pd.Index:
        """The names that go with that map."""
        others = [f"{name} (scale)" if name in self.names else name for name, _ in self._others]
        names = self.names[self.explicit]
        return names.append(pd.Index(others)) if others else names

    @cached_property
    def _uncertainty(self) -> Errors | None:
        return None if self.sandwich is None else Errors(self.coefficients, self.sandwich)

    def uncertainty(self, what: str) -> Errors:
        """The coefficients' errors, or an error that says why there is no ``what``."""
        return self._uncertainty or Errors(self.coefficients, self.require(what))

    def covariance(self) -> pd.DataFrame:
        """The covariance of the coefficients, one class after another."""
        found = self.uncertainty("covariance").covariance(self.order)
        return pd.DataFrame(found, self.names[self.order], self.names[self.order])

    def errors_at(self, positions: Index) -> Array:
        """The standard errors of some of the coefficients."""
        return (
            np.full(len(positions), np.nan)
            if self._uncertainty is None
            else self._uncertainty.at(positions)
        )

    @cached_property
    def errors(self) -> Array:
        """The standard errors of the coefficients."""
        return self.errors_at(np.arange(len(self.used)))

    def error_of(self, name: str | None) -> float:
        """The standard error of the scale or of an added parameter; NaN if it has none."""
        names = [] if self.sandwich is None else [each for each, _ in self._others]
        if self.sandwich is None or name not in names:
            return np.nan
        return self.sandwich.errors(self.full_mapping[[names.index(name) - len(names)]]).item()

    @cached_property
    def log_mean_slopes(self) -> Array | None:
        """The derivatives of the log of the mean in the parameters that are no coefficients.

        A share of structural zeros lowers the mean, and sigma raises that of a time. Elsewhere
        the coefficients alone give the mean, and this is None.
        """
        equations, family = self.require("interval").equations, self.family
        if isinstance(family, ZeroInflated) and equations.with_shape:
            slopes = np.zeros(equations.size - len(self.fit.coef))
            slopes[-1] = -1 / (1 - family.share)
            return slopes
        if family.logged and equations.with_scale:
            scales = self.fit.scale * np.exp([-_STEP, _STEP])
            means = [family.response_mean(np.zeros(1), scale)[0] for scale in scales]
            return np.diff(np.log(means)) / (2 * _STEP)
        return None

    @property
    def scale_error(self) -> float:
        return self.error_of(self.family.scale_name)

    @property
    def freedom(self) -> float:
        """The degrees of freedom of tests and intervals; infinite where the normal is used."""
        return np.inf if self.sandwich is None else self.sandwich.degrees_of_freedom

    @property
    def use_t(self) -> bool:
        return bool(self.freedom < np.inf)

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

    def joint_test(self, positions: Index) -> JointTest:
        """Test that the coefficients at these positions are all zero."""
        if not len(positions) or self.obstacle or self.unbounded[positions].any():
            return JointTest(np.nan, np.nan, len(positions))
        return self.uncertainty("test").test(positions)

    def comparison(self) -> pd.DataFrame:
        """Each coefficient beside maximum likelihood's, with a test of their difference."""
        solver = Solver(self.objective, self.columns, self.choice.max_steps)
        both = Comparison(self.require("comparison"), solver, self.named.family, self.counts)
        coef, mapping = self.coef[self.explicit], self.coefficients.direct[self.explicit]
        other = mapping @ both.plain.equations.fit.coef
        gap, errors = coef - other, both.errors(mapping)
        # The same fit twice differs only by the solver's tolerance.
        same = np.abs(gap) <= 1e-6 * self.errors_at(self.explicit)
        with np.errstate(divide="ignore", invalid="ignore"):
            pvalues = pvalue(np.where(same, 0.0, gap / errors), self.freedom)
        pvalues[self.unbounded[self.explicit]] = np.nan
        columns = {"coef": coef, "ml": other, "ml_std_err": both.plain.errors(mapping)}
        columns |= {"difference": gap, "std_err": errors, "pvalue": pvalues}
        if self.by_likelihood:
            columns["dpd"] = self.divergence_coef[self.explicit]
        return pd.DataFrame(columns, self.names[self.explicit])

    @cached_property
    def divergence_coef(self) -> Array:
        """Beside maximum likelihood on the sound rows, the divergence's fit of the same columns."""
        assert self.verdict is not None and self.verdict.divergence is not None
        problem = self.verdict.divergence(self.fit.groups)
        other = Coefficients(problem.columns, problem.objective.rows, problem.robust)
        values = np.zeros(len(self.all_names) * self.design.predictors)
        values[places_of(self.design, other.used)] = other.values
        return values[self.places]

    def conf_int(self, alpha: float) -> pd.DataFrame:
        return self.lines(self.table(alpha)[4:].T)

    @cached_property
    def by_row(self) -> ByRow:
        parts = self.design, self.objective, self.fit, self.coefficients, self.terms
        return ByRow(*parts, self.slopes, None if self.verdict is None else self.verdict.wrong)
