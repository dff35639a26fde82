"""Binary responses, and successes out of a number of trials."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy import stats

from robpen.arrays import Array, Mask, blocks
from robpen.densities.base import Moments, integrate
from robpen.families import counts, links
from robpen.families.base import Family, Likelihood, trials_of
from robpen.families.rows import Rows

# A binary row has no tails to speak of: it is flagged when its label is this improbable, or
# less so in proportion if under half of the rows have that label.
FLAG_LABEL_PROBABILITY = 0.025


@dataclass(frozen=True)
class Binomial(Family):
    """``y`` successes out of ``rows.trials``, or out of one."""

    link_name: str = "logit"
    bounded: ClassVar[bool] = True
    name = "binomial"

    @property
    def ratio_name(self) -> str | None:  # type: ignore[override]
        return "odds ratio" if self.link_name == "logit" else None

    def _link(self, eta: Array) -> links.Chances:
        return links.BY_NAME[self.link_name].chances(eta)

    def likelihood(self, rows: Rows, eta: Array, scale: Any) -> Likelihood:
        return _at(rows.y, rows.trials, self._link(eta))

    def moments(self, rows: Rows, eta: Array, scale: float, power: float) -> Moments:
        if rows.trials is None:
            log_p, log_q, up, down = self._link(eta)
            p, q = np.exp(power * log_p), np.exp(power * log_q)
            mass = p + q
            p, q = p * up / mass, q * down / mass
            return Moments(np.log(mass), p - q, p * up + q * down)
        return self._in_chunks(rows.trials, eta, scale, power)

    def _in_chunks(self, trials: Array, eta: Array, scale: float, power: float) -> Moments:
        """The sums over y for a block of rows at a time, which bounds their memory."""
        sums = [self._sums(trials[at], eta[at], scale, power) for at in blocks(len(eta))]
        return Moments(*np.hstack(sums))

    def _sums(self, trials: Array, eta: Array, scale: float, power: float) -> Array:
        p = self.mean(eta)
        y, weights = counts.window(trials * p, np.sqrt(trials * p * (1 - p)), trials)
        at = _at(y, trials[:, None], self._link(eta[:, None]))
        return integrate(weights, at.log_f, power, at.e).table()

    def mean(self, eta: Array) -> Array:
        return np.exp(self._link(eta)[0])

    def mean_slope(self, eta: Array) -> Array:
        log_p, _, up, _ = self._link(eta)
        return np.exp(log_p) * up

    def variance(self, mean: Array, scale: Any) -> Array:
        return mean * np.maximum(1 - mean, 1e-17)

    def room(self, mean: Array, scale: float) -> Array:
        return np.minimum(mean, 1 - mean)

    def fisher(self, rows: Rows, eta: Array, scale: float) -> tuple[Any, Any]:
        _, _, up, down = self._link(eta)
        return trials_of(rows) * up * down, 0.0

    def tails(self, rows: Rows, eta: Array, scale: Any) -> tuple[Array, Array]:
        trials = trials_of(rows)
        p = self.mean(eta)
        return stats.binom.cdf(rows.y, trials, p), stats.binom.sf(rows.y - 1, trials, p)

    def quantile(self, probability: float, rows: Rows, eta: Array, scale: Any) -> Array:
        return stats.binom.ppf(probability, trials_of(rows), self.mean(eta))

    def invalid(self, rows: Rows) -> tuple[Mask, str]:
        wrong = counts.not_counts(rows)[0] | (rows.y > trials_of(rows))
        if rows.trials is None:
            return wrong, "0 or 1"
        return wrong | (rows.trials != np.floor(rows.trials)), "whole numbers, 0 or more"

    def mode(self, rows: Rows, eta: Array, scale: float) -> Array:
        return np.minimum(np.floor((trials_of(rows) + 1) * self.mean(eta)), trials_of(rows))

    def linearized(self, rows: Rows) -> Array:
        return self._eta((rows.y + 0.5) / (trials_of(rows) + 1))

    def _eta(self, p: Any) -> Any:
        return links.BY_NAME[self.link_name].eta(p)

    def center(self, rows: Rows) -> float:
        rate = rows.mass @ (rows.y / np.maximum(trials_of(rows), 1))
        return float(self._eta((rate + 0.5) / (rows.effective + 1)) - rows.share @ rows.offset)

    def contaminant(self, rows: Rows) -> tuple[Array, Mask]:
        return -np.log(trials_of(rows) + np.ones(len(rows.y))), np.zeros(len(rows.y), dtype=bool)

    def outliers(self, rows: Rows, eta: Array, scale: Any) -> Mask:
        if rows.trials is not None:
            return super().outliers(rows, eta, scale)
        limits = _flag_limits(rows)
        return np.exp(self.likelihood(rows, eta, scale).log_f) < np.where(rows.y, *limits)

    def cutoffs(self, rows: Rows, row: Rows, eta: Array, scale: float) -> Array:
        if row.trials is not None:
            return super().cutoffs(rows, row, eta, scale)
        return np.array([-1, 1]) * np.sqrt(1 / _flag_limits(rows)[::-1] - 1)

    def chance_of_flag(self, rows: Rows, eta: Array, scale: Any) -> Any:
        if rows.trials is not None:
            return super().chance_of_flag(rows, eta, scale)
        chances = np.exp(self._link(eta)[:2])
        return (chances * (chances < _flag_limits(rows)[:, None])).sum(axis=0)


def flag_limits(rates: Array) -> Array:
    """The probabilities below which labels that have these shares of the rows are flagged."""
    return FLAG_LABEL_PROBABILITY * np.minimum(len(rates) * rates + 1e-300, 1.0)


def _flag_limits(rows: Rows) -> Array:
    """Those of a success and a failure."""
    rate = rows.share @ rows.y
    return flag_limits(np.array([rate, 1 - rate]))


def _at(y: Array, trials: Array | None, link: links.Chances) -> Likelihood:
    log_p, log_q, up, down = link
    if trials is None:
        return Likelihood(np.where(y, log_p, log_q), np.where(y, up, -down))
    failures = trials - y
    excess = counts.stirling_excess
    size = np.maximum(trials, 1e-100)
    log_f = excess(trials) - excess(y) - excess(failures)
    log_f -= counts.half_deviance(y, size * np.exp(log_p))
    log_f -= counts.half_deviance(failures, size * np.exp(log_q))
    return Likelihood(log_f, y * up - failures * down)
