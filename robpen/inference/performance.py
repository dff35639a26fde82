"""How well some linear predictors foretell their responses: error, concordance and calibration."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from robpen.arrays import HUGE, Array, Mask, median
from robpen.columns.groups import Groups
from robpen.columns.scaled import Columns
from robpen.families import Binomial, Family, Ordinal, Rows
from robpen.families.base import trials_of
from robpen.inference.concordance import concordance, tied_ranks
from robpen.inference.survival import kaplan_meier
from robpen.losses import DensityPower
from robpen.solver.objective import Fit, Objective
from robpen.solver.problem import Solver

# A calibration plot has the customary tenths.
_GROUPS = 10
# It has fewer groups if that leaves under this many rows in each.
_GROUP_ROWS = 10


class Calibration(NamedTuple):
    """The mean prediction in groups of similar rows, and what was observed there."""

    predicted: Array
    observed: Array
    error: Array


@dataclass(frozen=True)
class Performance:
    """Predictions for rows that have one linear predictor."""

    family: Family
    #: The power of the divergence that fits the calibration slope.
    alpha: float
    rows: Rows
    eta: Array
    scale: float
    #: What the folds' own levels add to eta. Left in, they would order the rows wrongly: a fold
    #: with high responses is predicted from the other, lower ones.
    drift: Array

    def parts(self) -> list["Performance"]:
        """Those by which it is judged. Classes are judged as binary responses: each against all
        the others, or if they are ordered, the two sides of each threshold."""
        family = self.family
        if isinstance(family, Ordinal):
            binomial = Binomial(family.link_name)
            return [
                self._as_binary(binomial, self.rows.y > k, self.eta - threshold, self.drift)
                for k, threshold in enumerate(family.thresholds)
            ]
        if self.eta.ndim == 1:
            return [self]

        def log_odds(eta: Array) -> Array:
            return special.logit(family.mean(eta).clip(1e-15, 1 - 1e-15))

        each = log_odds(self.eta)
        level = log_odds(self.eta - self.drift)
        return [
            self._as_binary(Binomial(), y, eta, eta - without)
            for y, eta, without in zip(family.observed(self.rows), each, level, strict=True)
        ]

    def _as_binary(self, family: Family, y: Mask, eta: Array, drift: Array) -> "Performance":
        rows = replace(self.rows, y=y.astype(float))
        return replace(self, family=family, rows=rows, eta=eta, drift=drift)

    @property
    def _weights(self) -> Array:
        return self.rows.mass * trials_of(self.rows) * self.family.precision_of(self.rows)

    @property
    def error(self) -> float:
        """The root mean squared error; for successes, the root of Brier's score.

        A censored row has no known error. There it is the standard deviation of the errors in a
        model that has the predictions as its offset.
        """
        family = self.family
        rows = self.rows
        if family.censorable:
            fit = self._refit(replace(rows, offset=self.eta), np.empty((len(rows.y), 0)))[0]
            return fit.scale * math.sqrt(family.density.variance)  # type: ignore[attr-defined]
        mean = family.moderate_mean(self.eta)
        observed = family.observed(rows)
        squares = np.minimum(np.abs(observed - mean), HUGE**2) ** 2
        if family.bounded and family.discrete:
            squares += observed * (1 - observed)
        return math.sqrt(np.average(squares, weights=self._weights))

    @property
    def concordance(self) -> float:
        """Harrell's share of the pairs of rows that the predictions order rightly."""
        return concordance(self.family, self.rows, self.eta - self.drift)

    @property
    def calibration_slope(self) -> float:
        """The slope of the response on the linear predictor: below 1 if that is too extreme."""
        predictor = self.eta - self.drift - self.rows.offset
        if not tied_ranks(predictor).any():
            return np.nan
        fit, columns = self._refit(self.rows, predictor[:, None])
        return float(columns.to_user(fit.groups, fit.coef)[1]) if len(fit.coef) > 1 else np.nan

    def _refit(self, rows: Rows, X: Array) -> tuple[Fit, Columns]:
        """The model with an intercept and these columns, fitted from the predictions onward."""
        groups = Groups.of(np.arange(X.shape[1]), np.zeros(X.shape[1]), intercept=True)
        columns = Columns(X, groups, rows.mass)
        solver = Solver(Objective(DensityPower(self.family, self.alpha), rows), columns)
        chosen = columns.groups.present(groups.forced)
        return solver.fit(chosen, *solver.project(chosen, self.eta)), columns

    @cached_property
    def horizon(self) -> float:
        """For a censored response, the value at which survival is checked: the median one."""
        return median(self.rows.y, self.rows.mass)

    def calibration(self) -> Calibration:
        """The means by tenths of the predictions; if censored, the shares beyond the horizon."""
        family = self.family
        rows = self.rows
        if family.censorable:
            at_horizon = replace(rows, y=np.full(len(rows.y), self.horizon), censored=None)
            predicted = 1 - family.tails(at_horizon, self.eta, self.scale)[0]
        else:
            predicted = family.moderate_mean(self.eta)
        ranks = tied_ranks(self.eta - self.drift)
        weights = self._weights
        totals = np.bincount(ranks, weights)
        middles = (np.cumsum(totals) - totals / 2) / totals.sum()
        count = np.clip(np.sum(rows.freq * trials_of(rows)) // _GROUP_ROWS, 2, _GROUPS)
        groups = np.floor(count * middles)[ranks]
        lines = [
            (np.average(predicted[own], weights=weights[own]), *self._observed(own))
            for own in groups == np.unique(groups)[:, None]
        ]
        return Calibration(*np.transpose(lines))

    def _observed(self, own: Mask) -> tuple[float, float]:
        """What a group of rows shows, and its standard error."""
        rows = self.rows.take(own)
        weights = self._weights[own]
        if self.family.censorable:
            values, above = kaplan_meier(rows.y, rows.censoring, rows.mass)
            first = 1 - rows.share @ (rows.censoring < 0)
            share = np.append(first, above)[np.searchsorted(values, self.horizon, "right")]
            # Peto's effective sample size is the number still at risk, over that share.
            at_risk = float(rows.mass @ (rows.y >= self.horizon))
            return share, _error_of_share(share, at_risk / share if at_risk * share else rows.n)
        observed = self.family.observed(rows)
        mean = float(np.average(observed, weights=weights))
        if self.family.bounded and self.family.discrete:
            return mean, _error_of_share(mean, weights.sum())
        variance = np.average((observed - mean) ** 2, weights=weights)
        return mean, math.sqrt(variance / rows.effective)


def _error_of_share(share: float, count: float) -> float:
    """Agresti and Coull's standard error, which adds two successes and two failures."""
    adjusted = (share * count + 2) / (count + 4)
    return math.sqrt(adjusted * (1 - adjusted) / (count + 4))
