"""The record of a finished fit, from which the results, the summary and the plots all read."""

# A frozen record cannot take the assignments that its base's attributes would allow.
# mypy: disable-error-code="override"

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg

from robpen.adaptation import Freedom, Verdict
from robpen.arrays import Array, Index
from robpen.columns.groups import INTERCEPT
from robpen.columns.scaled import Columns
from robpen.columns.spread import Spread
from robpen.dependence import Dependence
from robpen.families import Rows, ZeroInflated
from robpen.families.linked import base_of
from robpen.families.shape import at_shape
from robpen.inference import scatter
from robpen.inference.comparison import Comparison
from robpen.inference.equations import Equations
from robpen.inference.errors import Errors
from robpen.inference.likelihood import LikelihoodStatistics
from robpen.inference.reach import Reach
from robpen.inference.sandwich import Sandwich
from robpen.inference.wald import pvalue
from robpen.inputs import Design
from robpen.inputs.arguments.response import counts_of, unit_weight
from robpen.losses import Loss
from robpen.report.choice import Choice, Selection
from robpen.report.coefficients import Coefficients
from robpen.report.estimates import Estimates, Solution
from robpen.report.figures import Figures
from robpen.report.rows import ByRow
from robpen.solver.objective import Fit, Objective, Status
from robpen.solver.problem import Solver

# The step of a central difference in the log of sigma.
_STEP = 1e-5


@dataclass(frozen=True, eq=False, repr=False)
class FitRecord(Estimates):
    """A fit with its data. Whatever takes time is computed on first use, and once."""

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
    #: If maximum likelihood on the sound rows is reported, this gives the divergence's fit.
    find_divergence: Callable[[], Solution] | None = None

    #: The parts of the summary, if they are not to be written anew.
    account = None

    def __getstate__(self) -> dict[str, Any]:
        """A pickle leaves out the sandwich, whose matrices may be larger than the data."""
        return {k: v for k, v in vars(self).items() if k not in ("sandwich", "uncertainty")}

    # The fit.

    @cached_property
    def scale(self) -> float:
        return self.fit.scale

    @cached_property
    def loss(self) -> Loss:
        return self.objective.loss

    @property
    def rows(self) -> Rows:
        return self.objective.rows

    @cached_property
    def n(self) -> float:
        return self.rows.n

    @cached_property
    def counts(self) -> Array:
        """The observations that each row stands for. In ``rows``, one set aside has none."""
        return counts_of(self.design)

    @property
    def nobs(self) -> float:
        return float(self.counts.sum())

    @property
    def converged(self) -> bool:
        return Status.UNFINISHED not in (self.fit.status, self.choice.solution.status)

    @cached_property
    def separated(self) -> bool:
        return self.fit.status is Status.SEPARATED

    @cached_property
    def coefficients(self) -> Coefficients:
        return Coefficients(self.columns, self.rows, self.fit)

    @cached_property
    def used(self) -> Index:
        return self.coefficients.used

    @cached_property
    def coef(self) -> Array:
        return self.coefficients.values

    @property
    def sizes(self) -> Array:
        """About how far each coefficient moves the fit."""
        return self.coefficients.sizes

    @cached_property
    def curve_freedom(self) -> dict[str, float]:
        own = self.coefficients.own
        spent = np.ones(len(own)) if self.fit.freedom is None else self.fit.freedom
        curves = self.design.layout.curves
        totals = {name: spent[np.isin(own, curves[name].columns)].sum() for name in self.curved}
        return {name: float(total) / self.design.predictors for name, total in totals.items()}

    @cached_property
    def redundant(self) -> int:
        levels = self.rows.levels
        # One direction that any two factors share is the constant, which has no second coefficient.
        return 0 if levels is None else int((levels.shared(self.rows.mass) - 1).clip(0).sum())

    @cached_property
    def unit_weight(self) -> float:
        return unit_weight(self.design, self.family)

    @property
    def shown_scale(self) -> float:
        """Sigma or the dispersion, as it is reported."""
        return self._scale_of(self.fit)

    def _scale_of(self, fit: Fit) -> float:
        """The solver keeps the scale of an exact fit just above zero."""
        if fit.status is Status.EXACT or not self.family.location:
            scale = at_shape(self.family, fit.shape).reported_scale(fit.scale)
            return scale * (fit.status is not Status.EXACT)
        # Beside the levels of a large factor, the residuals are far smaller than the errors.
        inflation = LikelihoodStatistics(self.objective, fit).inflation if self.rows.levels else 1.0
        return fit.scale * math.sqrt(self.unit_weight * inflation)

    # The selection.

    @property
    def selection(self) -> Selection:
        choice = self.choice
        return Selection(choice.penalty, choice.lam, choice.unpenalized, choice.confounders)

    @cached_property
    def penalized(self) -> Solution:
        """The penalized solution that selected the columns."""
        fit = self.choice.solution
        own = Coefficients(self.columns, self.rows, fit)
        return Solution(own.used, own.values, self._scale_of(fit))

    @property
    def inclusion(self) -> Array | None:
        return self.choice.inclusion

    @cached_property
    def held_out_variance(self) -> float:
        return self.choice.held_out_variance

    # The sound rows.

    @property
    def by_likelihood(self) -> bool:
        """Whether the default reports maximum likelihood on the sound rows."""
        return self.find_divergence is not None

    @property
    def alpha_adapted(self) -> bool:
        """Whether the data moved the default alpha."""
        return self.left_open.alpha and self.loss.robustness != self.named.robustness

    @cached_property
    def by_row(self) -> ByRow:
        parts = self.design, self.objective, self.fit, self.coefficients, self.terms
        return ByRow(*parts, self.slopes, None if self.verdict is None else self.verdict.wrong)

    @cached_property
    def reach(self) -> Reach | None:
        """The residuals within which a row counts, if rows are set aside by a fence."""
        if not self.by_likelihood or self.family.labelled(self.rows):
            return None
        return self.by_row.reach

    @cached_property
    def scatter(self) -> scatter.Scatter:
        family = self.family
        fit = self.fit
        verdict = self.verdict
        named = len(self.added) or family.censorable or family.labelled(self.rows)
        if verdict is None or named:
            return scatter.Scatter(family, spread=self.spread)
        rows = replace(self.rows, freq=self.rows.freq * ~verdict.wrong)
        if not family.linear:
            return scatter.of_counts(family, rows, fit.eta, fit.scale, self.left_open)
        if (spread := verdict.spread) is not None:
            relative_sigma = spread.relative_sigma(spread.standardized(self.design.exog, fit.eta))
            rows = replace(rows, relative_sigma=relative_sigma)
        return scatter.of_measurements(family, rows, fit.eta, fit.scale, spread)

    @cached_property
    def likelihood(self) -> LikelihoodStatistics:
        return LikelihoodStatistics(self.objective, self.fit, len(self.added), self.unit_weight)

    @cached_property
    def figures(self) -> Figures:
        own = self.likelihood
        return Figures(own.scale, own.inflation, own.llf, own.aic, own.bic, self.by_row.rsquared)

    @property
    def concordance(self) -> float:
        return self.by_row.concordance if self.design.predictors == 1 else np.nan

    # The errors.

    @cached_property
    def sandwich(self) -> Sandwich | None:
        """None with as many coefficients as rows, where its matrices could be huge."""
        if self.df_resid <= 0:
            return None
        groups = self.fit.groups
        take = partial(self.columns.take, groups)
        penalty = self.penalty_derivatives()
        spread = None
        if self.spread is not None:
            spread = self.spread.standardized(self.design.exog, self.fit.eta)
        equations = Equations(self.objective, take, self.fit, penalty, spread, self.reach)
        return Sandwich(equations, self.columns.groups.take(groups), self.cov_type, self.dependence)

    def require(self, what: str) -> Sandwich:
        """The sandwich, or an error that says why there is no ``what``."""
        if self.sandwich is None:
            raise ValueError(f"There is no {what}: {self.obstacle}.")
        return self.sandwich

    @cached_property
    def obstacle(self) -> str | None:
        if self.sandwich is None:
            return f"there are {len(self.used)} coefficients for {self.rows.n:g} rows"
        return self.sandwich.obstacle

    @cached_property
    def freedom(self) -> float:
        return np.inf if self.sandwich is None else self.sandwich.degrees_of_freedom

    @cached_property
    def uncertainty(self) -> Errors | None:
        return None if self.sandwich is None else self.coefficients.errors_by(self.sandwich)

    def is_unbounded(self, combinations: Any) -> Any:
        # A fit that is not separated can say so without its sandwich.
        if self.fit.separation is None:
            return np.full(combinations.shape[0], self.separated)
        return super().is_unbounded(combinations)

    @cached_property
    def _others(self) -> list[tuple[str, float]]:
        """The name and the unit of each parameter that solves an equation, but no coefficient."""
        equations = self.require("covariance").equations
        others = []
        if equations.with_scale:
            units = np.zeros(0) if self.spread is None else 1 / self.spread.scale
            others = [(str(self.family.scale_name), self.shown_scale)]
            others += zip(self.added.index, units, strict=False)
        names = () if self.family.shape is None else self.family.shape.names
        return others + [(names[j], 1.0) for j in equations.with_shape]

    @cached_property
    def other_errors(self) -> dict[str, float]:
        if self.sandwich is None:
            return {}
        errors = self.sandwich.errors(self.full_mapping[len(self.explicit) :])
        return {name: error for (name, _), error in zip(self._others, errors.tolist(), strict=True)}

    @cached_property
    def log_mean_slopes(self) -> Array | None:
        """The derivatives of the log of the mean in the parameters that are no coefficients.

        A share of structural zeros lowers the mean, and sigma raises that of a time. Elsewhere
        the coefficients alone give the mean, and this is None.
        """
        if self.sandwich is None:
            return None
        equations = self.sandwich.equations
        family = self.family
        if isinstance(base := base_of(family), ZeroInflated) and len(equations.with_shape):
            slopes = np.zeros(equations.size - len(self.fit.coef))
            slopes[-1] = -1 / (1 - base.share)
            return slopes
        if family.logged and equations.with_scale:
            scales = self.fit.scale * np.exp([-_STEP, _STEP])
            means = [family.response_mean(np.zeros(1), scale)[0] for scale in scales]
            return np.diff(np.log(means)) / (2 * _STEP)
        return None

    @cached_property
    def explicit(self) -> Index:
        """The positions of the coefficients that owe nothing to absorbed levels."""
        places = np.sort(self.coefficients.places)
        return places[self.used[places] != INTERCEPT] if self.rows.levels else places

    @cached_property
    def full_mapping(self) -> Array:
        """The map from all the standardized parameters to those coefficients and the others."""
        equations = self.require("covariance").equations
        shape = self.family.shape
        others = np.diag([unit for _, unit in self._others])
        if equations.with_scale and shape is not None:
            # The units of a scale may depend on the shape.
            for place, j in enumerate(
                equations.with_shape, len(others) - len(equations.with_shape)
            ):
                others[0, place] = shape.difference(lambda at: at.reported_scale(self.scale), j)
        return linalg.block_diag(self.coefficients.direct[self.explicit], others)

    @cached_property
    def full_names(self) -> pd.Index:
        """The names that go with that map."""
        others = [f"{name} (scale)" if name in self.names else name for name, _ in self._others]
        names = self.names[self.explicit]
        return names.append(pd.Index(others)) if others else names

    # Beside other fits.

    def comparison(self) -> pd.DataFrame:
        """Each coefficient beside maximum likelihood's, with a test of their difference."""
        solver = Solver(self.objective, self.columns, self.choice.max_steps)
        both = Comparison(self.require("comparison"), solver, self.named.family, self.counts)
        coef = self.coef[self.explicit]
        mapping = self.coefficients.direct[self.explicit]
        other = mapping @ both.maximum_likelihood.equations.fit.coef
        gap = coef - other
        errors = both.errors(mapping)
        # The same fit twice differs only by the solver's tolerance.
        same = np.abs(gap) <= 1e-6 * self.errors_at(self.explicit)
        with np.errstate(divide="ignore", invalid="ignore"):
            pvalues = pvalue(np.where(same, 0.0, gap / errors), self.freedom)
        pvalues[self.unbounded[self.explicit]] = np.nan
        columns = {"coef": coef, "ml": other, "ml_std_err": both.maximum_likelihood.errors(mapping)}
        columns |= {"difference": gap, "std_err": errors, "pvalue": pvalues}
        if self.by_likelihood:
            columns["dpd"] = self.divergence_coef[self.explicit]
        return pd.DataFrame(columns, self.names[self.explicit])

    @cached_property
    def divergence_coef(self) -> Array:
        """Beside maximum likelihood on the sound rows, the divergence's fit of the same columns."""
        assert self.find_divergence is not None
        other = self.find_divergence()
        return self.spread_out(other.used, other.coef)[self.places]
