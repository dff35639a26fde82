"""Linear models for a response that may be known only to lie beyond a limit, or for its log."""

from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np

from robpen.arrays import Array, Mask, clip, median
from robpen.densities.base import Kink
from robpen.densities.tails import ExtremeValue, Tailed, TailedNormal
from robpen.families.base import FLAG_PROBABILITY, Coupling, Family, Likelihood
from robpen.families.bulk import broad_density, broad_tail, least_spread
from robpen.families.kaplan_meier import survival, uncensored_location
from robpen.families.location import LocationScale, sigma_of, standardized
from robpen.families.rows import Rows

# A few columns can pass through every event and respect every limit, where the likelihood has no
# bound. So sigma stays above this share of the response's spread.
_LEAST_SIGMA = 1e-4


@dataclass(frozen=True)
class Censored(LocationScale):
    """Tobit's model; or, if the rows hold ``logged`` times, an accelerated failure time model.

    A censored row contributes the expectation of its estimating function beyond its limit. That is
    unbiased under any independent censoring, and fades as the limit becomes improbable.
    """

    density: Tailed = field(default_factory=TailedNormal)
    logged: bool = False
    linear: ClassVar[bool] = False
    censorable: ClassVar[bool] = True
    weak_precision: ClassVar[float] = Family.weak_precision

    def __post_init__(self) -> None:
        timed = "weibull" if isinstance(self.density, ExtremeValue) else "lognormal"
        object.__setattr__(self, "name", timed if self.logged else "tobit")
        if self.logged:
            object.__setattr__(self, "ratio_name", "time ratio")
            object.__setattr__(self, "link_name", "log")

    @property
    def heading(self) -> tuple[str, str]:
        return "Family:", self.name

    def starting_family(self) -> Family:
        return self

    def _limits(self, rows: Rows, eta: Array, scale: Any) -> tuple[Mask, Array, Array, Any]:
        """Which rows are censored; and of those the side, the standardized limit and sigma."""
        side = rows.censoring
        which = side != 0
        sigma = sigma_of(rows, scale)
        sigma = sigma[which] if np.ndim(sigma) else sigma
        z = clip(standardized(rows.y[which], eta[which], sigma), *self.density.reach)
        return which, side[which], z, sigma

    def _beyond(self, z: Array, side: Array, power: float) -> tuple[Array, Array]:
        """The log of the integral of the density's power beyond z, and the mean score there."""
        log_mass = self.density.moments(power).log_mass + self.density.log_beyond(z, side, power)
        return log_mass, side * np.exp(power * self.density.log_pdf(z) - log_mass) / power

    def _curvature(self, z: Array, score: Array) -> Array:
        """A censored row's information about eta, over that of an observed one."""
        return np.maximum(score * (score - self.density.score(z)), 0.0)

    def likelihood(self, rows: Rows, eta: Array, scale: Any) -> Likelihood:
        at = super().likelihood(rows, eta, scale)
        which, side, z, sigma = self._limits(rows, eta, scale)
        at.log_f[which], score = self._beyond(z, side, 1.0)
        at.e[which] = score / sigma
        at.t[which] = z * score
        return at

    def working(
        self, rows: Rows, eta: Array, scale: Any, power: float, kink: Kink | None
    ) -> Likelihood:
        # For a censored row, the density is the one whose weight is the mean weight beyond the
        # limit, and the scores are the means under those weights.
        at = super().working(rows, eta, scale, power, kink)
        which, side, z, sigma = self._limits(rows, eta, scale)
        log_tail = self._beyond(z, side, 1.0)[0]
        log_mass, score = self._beyond(z, side, power)
        at.log_f[which] = (
            log_tail if power == 1 else (log_mass - log_tail) / (power - 1) - np.log(sigma)
        )
        at.e[which] = score / sigma
        at.t[which] = z * score + 1 / power - 1
        stiffness = at.stiffness + np.zeros(len(which))
        # The curvature fades as fast as the score where a limit is almost sure to hold, so that a
        # level whose rows are all censored runs off in a few steps.
        stiffness[which] = power * self._curvature(z, score)
        return at._replace(stiffness=stiffness)

    def coupling(self, rows: Rows, eta: Array, scale: float, power: float) -> Coupling | None:
        """A censored row depends only on z = (y - eta) / sigma, which a unit step in log sigma
        moves as a step of y - eta in eta does. An observed row also has the term -log sigma.

        Under heavy censoring all the z are alike, so eta and sigma can hardly be told apart. The
        observed rows then lie in one tail, where the expected curvature is no guide to their own.
        """
        if rows.censored is None:
            return None
        sigma = sigma_of(rows, scale)
        z = clip(standardized(rows.y, eta, sigma), *self.density.reach)
        observed = rows.censored == 0
        own = observed / self.density.moments(1.0).tt
        return Coupling(sigma * z, own, np.where(observed, self.density.curvature(z), 1.0))

    def retained(self, rows: Rows, eta: Array, scale: Any) -> Any:
        found = np.ones(len(rows.y))
        which, side, z, _ = self._limits(rows, eta, scale)
        found[which] = self._curvature(z, self._beyond(z, side, 1.0)[1])
        return found

    def fisher(self, rows: Rows, eta: Array, scale: float) -> tuple[Any, Any]:
        ee, tt = super().fisher(rows, eta, scale)
        share = self.retained(rows, eta, scale)
        which, _, z, _ = self._limits(rows, eta, scale)
        tt = np.full(len(share), tt)
        tt[which] = share[which] * (1 + np.minimum(z, 3.0) ** 2)
        return ee * share, tt

    def log_jacobian(self, rows: Rows) -> Any:
        return -rows.y * self.located(rows) * self.logged

    def located(self, rows: Rows) -> Any:
        return True if rows.censored is None else rows.censored == 0

    def tails(self, rows: Rows, eta: Array, scale: Any) -> tuple[Array, Array]:
        below, above = super().tails(rows, eta, scale)
        return np.where(rows.censoring > 0, 1, below), np.where(rows.censoring < 0, 1, above)

    def atom(self, rows: Rows, eta: Array, scale: Any) -> Any:
        return np.minimum(*self.tails(rows, eta, scale)) * np.logical_not(self.located(rows))

    def residuals(self, rows: Rows, eta: Array, scale: Any) -> Array:
        """A censored row's is the median of those beyond its limit."""
        found = super().residuals(rows, eta, scale)
        which, side, z, _ = self._limits(rows, eta, scale)
        found[which] = side * np.maximum(
            side * self.density.median_beyond(z, side), side * found[which]
        )
        return found

    def response_mean(self, eta: Array, scale: Any) -> Array:
        return self.as_response(eta + self.density.log_mean_exp(scale)) if self.logged else eta

    def as_response(self, values: Array) -> Array:
        return np.exp(np.minimum(values, 700.0)) if self.logged else values

    def chance_of_flag(self, rows: Rows, eta: Array, scale: Any) -> Any:
        """A response beyond a cut-off is flagged only if neither limit hides that it is there.

        So each tail's probability is multiplied by that of the cut-off lying between the limits.
        Kaplan and Meier's estimate gives that, with the limits as its events.
        """
        if rows.censored is None:
            return FLAG_PROBABILITY
        chance = np.zeros(len(eta))
        for tail in (FLAG_PROBABILITY / 2, 1 - FLAG_PROBABILITY / 2):
            cutoff = self.quantile(tail, rows, eta, scale)
            below_upper = survival(cutoff, rows.y, rows.censored > 0, rows.mass)
            above_lower = survival(-cutoff, -rows.y, rows.censored < 0, rows.mass)
            chance += FLAG_PROBABILITY / 2 * below_upper * above_lower
        return chance

    def contaminant(self, rows: Rows) -> tuple[Array, Mask]:
        if rows.censored is None:
            return super().contaminant(rows)
        center, scale = uncensored_location(rows)
        z = standardized(rows.y, rows.offset + center, scale)
        log_g, tail = broad_density(z)
        outward = rows.censored * z
        log_g = np.where(rows.censored != 0, broad_tail(outward), log_g - np.log(scale))
        return log_g, tail & (outward >= 0)

    def supported_scale(self, rows: Rows, eta: Array, fitted: int, scale: float) -> float:
        residuals = (rows.y - eta) / sigma_of(rows, 1.0)
        if rows.censored is not None:
            # A limit that the fit respects says nothing about how close the fit is.
            telling = rows.censored * residuals >= 0
            if not rows.freq @ telling:
                return scale
            rows = replace(rows, freq=rows.freq * telling)
            # Under heavy censoring the other rows all lie in one tail, so only their spread counts.
            residuals = residuals - median(residuals, rows.mass)
        return least_spread(residuals, rows, fitted, scale)

    def scale_range(self, rows: Rows) -> tuple[float, float]:
        low, high = super().scale_range(rows)
        return low if rows.censored is None else max(low, _LEAST_SIGMA * rows.location[1]), high

    def scale_ceiling(self, rows: Rows, centered: bool) -> float:
        # The limits may lie much closer together than the responses would.
        return np.inf if rows.censored is not None else super().scale_ceiling(rows, centered)

    def unexplained(self, rows: Rows, mean: Array, scale: Any) -> Array:
        return super().unexplained(rows, mean, scale) * self.density.variance

    def test_freedom(self, left: float) -> float:
        return np.inf
