"""Searches for a support that alternate stepwise selection with robust reweighting."""

from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from robpen.arrays import HUGE, Array, Index, clip, quantile
from robpen.families import Binomial
from robpen.losses.base import DISCARDED
from robpen.selection.starts.ladder import Ladder, Stepwise
from robpen.selection.starts.lenient import lenient_views
from robpen.selection.starts.pool import Pool
from robpen.solver.charge import Charge
from robpen.solver.descent import descend
from robpen.solver.objective import Fit, Objective, Status

# A fit is good enough to compare once its steps are this short: the deviance is then off by
# about n times the square of it.
_ROUGH = 3e-3
# The link's tangent is no guide to a working residual longer than this.
_LONG = 2.0
# Rungs whose approximate criterion is within this many charges of the best one are refitted.
_CLOSE = 0.3
# A gain below the first is no gain; two fits on one support within the second are one minimum.
_TIE, _SAME = 1e-2, 0.5
_MAX_CLIMB = 12
# A forward pass adds at least this many columns, so that it recovers from early wrong picks.
_DEPTH = 12
# The share of the rows that a one-sided search sets aside.
_ONE_SIDED = 0.3


@dataclass
class Search:
    """One objective on one pool."""

    pool: Pool
    objective: Objective
    charge: Charge

    @property
    def linear(self) -> bool:
        """Whether the scale is that of eta."""
        return self.objective.loss.family.linear

    @property
    def binary(self) -> bool:
        """Whether each response is a single trial, which leaves no room for extra dispersion."""
        family = self.objective.loss.family
        return isinstance(family, Binomial) and self.objective.rows.trials is None

    def settle(
        self, chosen: Index, coef: Array, scale: float | None = None, steps: int = 40
    ) -> Fit:
        """Reweight on the chosen groups, from ``coef``."""
        Z = self.pool.block(chosen)
        if scale is None:
            scale = self.objective.first_scale(coef @ Z + self.objective.rows.offset)
        tolerance = _ROUGH * min(1.0, 20 / self.objective.rows.n**0.5)
        return descend(self.objective, Z, chosen, coef, scale, tolerance=tolerance, steps=steps)

    def empty(self, steps: int = 2) -> Fit:
        """The fit that has no slopes, as a place to start from."""
        chosen = np.zeros(int(self.pool.groups.intercept), np.intp)
        center = self.objective.loss.family.center(self.objective.rows)
        return self.settle(chosen, np.full(len(chosen), center), steps=steps)

    def adopt(self, fit: Fit) -> Fit:
        """Settle on the support of a fit from another search."""
        return self.settle(fit.groups, fit.coef, fit.scale if self.linear else None)

    def rank(self, fit: Fit) -> float:
        """The extended BIC of a fit. One that may be heading for separation ranks last."""
        unsettled = fit.status is Status.UNFINISHED and self.objective.loss.family.discrete
        if unsettled or fit.status is Status.SEPARATED:
            return np.inf
        return self.objective.deviance(fit) + self.charge.total(self.pool.groups, fit.groups)

    def _stepwise(self, fit: Fit, weights: Array, residuals: Array) -> tuple[Stepwise, float]:
        """The least squares problem at a fit, and the intercept that is taken out of it."""
        rows = self.objective.rows
        level = fit.coef[0] if self.pool.groups.intercept else 0.0
        response = fit.eta - rows.offset - level + residuals
        stepwise = Stepwise(
            self.pool.Z, self.pool.groups, self.charge, weights * rows.freq, response
        )
        return stepwise, level

    def _working(self, fit: Fit) -> tuple[Array, Array]:
        """Weights and residuals whose least squares fit is the next reweighting step."""
        rows, family, terms = self.objective.rows, self.objective.loss.family, fit.terms
        weights = terms.weight / terms.divisor(rows)
        typical = rows.share @ weights
        live = (terms.kept > DISCARDED) & (terms.weight > 1e-200)
        residuals = np.divide(terms.score, terms.weight, out=np.zeros(len(live)), where=live)
        if not self.linear:
            # A long step in eta is shortened, and weighted up so that it pulls as hard.
            stretch = np.maximum(np.abs(residuals) / _LONG, 1.0)
            stretch /= 1 + np.log(stretch)
            weights, residuals = weights * stretch, residuals / stretch
        if not live.all():
            # Discarded rows keep a trace of weight. It decides only what no other row does, such
            # as the effect of a rare level whose rows would otherwise all stay discarded.
            unit = fit.scale if self.linear else 1.0
            lost = clip(family.linearized(rows) - fit.eta, -HUGE * unit, HUGE * unit)
            trace = DISCARDED * typical / (1 + (lost / unit) ** 2)
            trace *= np.abs(lost) < 1e8 * unit
            weights, residuals = np.where(live, weights, trace), np.where(live, residuals, lost)
        return weights, residuals

    def _scores(self, ladder: Ladder, kept: float, discount: float) -> Array:
        """The approximate criterion of each rung."""
        if self.binary:
            deviance = ladder.squares
        else:
            floor = 1e-14 * ladder.squares[-1] + 1e-300
            deviance = kept * np.log(np.maximum(ladder.squares, floor))
        return deviance + discount * self.charge(ladder.count, ladder.width)

    def _more(self, chosen: Index) -> int:
        """How many columns a forward pass adds: enough to overshoot, and fewer than the rows."""
        groups = self.pool.groups
        width = int(groups.sizes[chosen].sum())
        limit = int(0.45 * (self.objective.rows.n + groups.sizes[groups.forced].sum())) + 1
        return max(min(max(_DEPTH + 2 * int(groups.sizes.max(initial=1)), width), limit - width), 0)

    def _proposal(self, fit: Fit, discount: float, side: int = 0) -> tuple[Ladder, Array, float]:
        weights, residuals = self._working(fit)
        kept = self.objective.rows.freq * np.minimum(2 * fit.terms.kept, 1.0)
        if side:
            inside = side * residuals <= quantile(
                side * residuals, self.objective.rows.freq, 1 - _ONE_SIDED
            )
            weights, kept = weights * np.where(inside, 1.0, DISCARDED), kept * inside
        stepwise, level = self._stepwise(fit, weights, residuals)
        chosen = self._with_forced(fit)
        ladder = stepwise.ladder(chosen, self._more(chosen))
        return ladder, self._scores(ladder, kept.sum(), discount), level

    def _with_forced(self, fit: Fit) -> Index:
        forced = self.pool.groups.forced
        return (
            fit.groups
            if len(forced) <= self.pool.groups.intercept
            else np.union1d(fit.groups, forced)
        )

    def _settle_rung(self, ladder: Ladder, number: int, level: float, steps: int = 40) -> Fit:
        chosen, coef = ladder.rung(number)
        coef[: self.pool.groups.intercept] += level
        return self.settle(chosen, coef, steps=steps)

    def select(
        self,
        fit: Fit,
        discount: float = 1.0,
        *,
        size: int | None = None,
        side: int = 0,
        steps: int = 3,
    ) -> Fit:
        """Choose a support at the weights of ``fit``, then reweight on it for some steps.

        A ``discount`` on the charge lets in true columns that the outliers still obscure, and a
        ``size`` fixes the number of groups instead. With ``side`` 1 or -1, the rows with the
        highest or lowest residuals are set aside.
        """
        ladder, scores, level = self._proposal(fit, discount, side)
        number = int(scores.argmin()) if size is None else max(len(scores) - 1 - size, 0)
        return self._settle_rung(ladder, number, level, steps)

    def on_rows(self, index: Index) -> "Search":
        """The same search on some of the rows."""
        objective = Objective(self.objective.loss, self.objective.rows.take(index))
        return Search(self.pool.rows(index), objective, replace(self.charge, n=objective.rows.n))

    def rescue(self, fit: Fit) -> Fit:
        """Refit on the same support, so that no coefficient rests on discarded rows alone."""
        if fit.terms.kept.min() > DISCARDED or fit.status is Status.SEPARATED:
            return fit
        stepwise, level = self._stepwise(fit, *self._working(fit))
        chosen, coef = stepwise.ladder(fit.groups, 0).rung(0)
        coef[: self.pool.groups.intercept] += level
        return self.settle(chosen, coef, fit.scale)

    def explain_outliers(self, fit: Fit) -> Fit:
        """Add the columns, if any, that explain discarded rows well enough to pay for themselves.

        Those rows' weights hide them from the search, yet they may be the ones of a dummy.
        """
        for _ in range(_MAX_CLIMB):
            if fit.terms.kept.min() > 0.2 or self.binary or not self.pool.groups.free.any():
                break
            views = islice(lenient_views(self.objective, fit), 1 + self.pool.has_rare_values)
            better = next(filter(None, (self._explaining(fit, *view) for view in views)), None)
            if better is None:
                break
            fit = self.climb(better, [])[1]
        return fit

    def _explaining(self, fit: Fit, weights: Array, residuals: Array) -> Fit | None:
        """The fit with the one group that these weights favour, if that is an improvement."""
        stepwise, level = self._stepwise(fit, weights, residuals)
        ladder = stepwise.ladder(fit.groups, int(self.pool.groups.sizes.max()))
        trial = self._settle_rung(ladder, 0, level, steps=0)
        # The step alone shows whether any discarded row comes back.
        moves = np.abs(trial.eta - fit.eta)[fit.terms.kept < 0.2]
        if not np.any(moves > (2 * fit.scale if self.linear else 0.5)):
            return None
        trial = self.adopt(trial)
        return trial if self.rank(trial) < self.rank(fit) - _TIE else None

    def climb(self, fit: Fit, ends: list[tuple[float, Fit]]) -> tuple[float, Fit]:
        """Move to better supports nearby, by the exact criterion, until there is none.

        It stops early on reaching one of the ``ends`` of other climbs.
        """
        tried, best = {fit.groups.tobytes()}, self.rank(fit)
        for _ in range(_MAX_CLIMB):
            for end in ends:
                if np.array_equal(end[1].groups, fit.groups) and abs(end[0] - best) < _SAME:
                    return end
            ladder, scores, level = self._proposal(fit, 1.0)
            before = best
            for number in self._promising(fit, ladder, scores):
                key = ladder.rung(number)[0].tobytes()
                if key not in tried:
                    tried.add(key)
                    trial = self._settle_rung(ladder, number, level)
                    if (rank := self.rank(trial)) < best - _TIE:
                        best, fit = rank, trial
            if best == before:
                break
        return best, fit

    def _promising(self, fit: Fit, ladder: Ladder, scores: Array) -> Index:
        """The rungs that are worth an exact refit."""
        close = np.argsort(scores)[:3]
        close = close[scores[close] <= scores.min() + _CLOSE * self.charge.plain(1, 1)]
        if self.linear:
            return close
        # Least squares overrates a column that makes discarded rows of the awkward ones.
        count = np.count_nonzero(self.pool.groups.free[fit.groups])
        return np.r_[close, np.flatnonzero(ladder.count == count - 1)]

    def refine(self, fit: Fit) -> Fit:
        """The best fit that local moves reach."""
        return self.explain_outliers(self.climb(fit, [])[1])
