"""Quasi-likelihoods: a family's mean and variance function, at any dispersion (Wedderburn, 1974).

Dividing a log-likelihood by the dispersion phi leaves its maximum where it is, and makes every
term pay phi times as much to be selected. There is no density to raise to a power, so these
families serve at alpha = 0 only.
"""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from robpen.arrays import HUGE, Array, Mask
from robpen.densities.base import Moments
from robpen.families.base import Family, Likelihood, bounded_mean
from robpen.families.binomial import Binomial
from robpen.families.extended import Extended
from robpen.families.gamma import Gamma
from robpen.families.linked import base_of, linked_like
from robpen.families.poisson import Poisson
from robpen.families.rows import Rows
from robpen.families.zero_inflated import ZeroInflated


@dataclass(frozen=True)
class Quasi(Family):
    """Put before a family, this multiplies its variance by ``phi``."""

    phi: float = 1.0
    # A quasi-likelihood is taken only for responses that are known to stray from the model.
    long_tailed: ClassVar[bool] = True

    def likelihood(self, rows: Rows, eta: Array, scale: Any) -> Likelihood:
        at = super().likelihood(rows, eta, scale)  # type: ignore[safe-super]
        return Likelihood(at.log_f / self.phi, at.e / self.phi)

    def fisher(self, rows: Rows, eta: Array, scale: float) -> tuple[Any, Any]:
        return super().fisher(rows, eta, scale)[0] / self.phi, 0.0

    def moments(self, rows: Rows, eta: Array, scale: Any, power: float) -> Moments:
        return Moments(0.0, 0.0, self.fisher(rows, eta, scale)[0])

    def variance(self, mean: Array, scale: Any) -> Array:
        return self.phi * super().variance(mean, scale)  # type: ignore[safe-super]

    def variance_factor(self, scale: float) -> float:
        return self.phi


@dataclass(frozen=True)
class QuasiPoisson(Quasi, Poisson):
    """Counts with the variance ``phi * mean``."""

    name = "poisson"


@dataclass(frozen=True)
class QuasiBinomial(Quasi, Binomial):
    """Successes with ``phi`` times the binomial variance."""

    name = "binomial"


@dataclass(frozen=True)
class _WithZeros(Gamma):
    """The gamma likelihood has no value at 0. Sums of a Poisson number of gamma amounts have zeros,
    and a variance between ``mean`` and ``mean^2``. This takes ``mean^1.5``, whose quasi-likelihood
    is ``-2 (y / sqrt(mean) + sqrt(mean))``."""

    dispersion: float | None = 1.0
    scale_name = None  # type: ignore[assignment]

    def likelihood(self, rows: Rows, eta: Array, scale: Any) -> Likelihood:
        root = np.sqrt(bounded_mean(eta))
        ratio = np.minimum(rows.y, HUGE) / root
        precision = self.precision_of(rows)
        return Likelihood(-2 * precision * (ratio + root), precision * (ratio - root))

    def fisher(self, rows: Rows, eta: Array, scale: float) -> tuple[Any, Any]:
        return self.precision_of(rows) * np.sqrt(bounded_mean(eta)), 0.0

    def information(self, rows: Rows, eta: Array, scale: float) -> Any:
        return _WithZeros.fisher(self, rows, eta, scale)[0]

    def variance(self, mean: Array, scale: Any) -> Array:
        return mean**1.5

    def linearized(self, rows: Rows) -> Array:
        return ZeroInflated(Gamma()).linearized(rows)

    def contaminant(self, rows: Rows) -> tuple[Array, Mask]:
        return ZeroInflated(Gamma()).contaminant(rows)

    def log_jacobian(self, rows: Rows) -> Any:
        return 0.0

    def invalid(self, rows: Rows) -> tuple[Mask, str]:
        return rows.y < 0, "0 or more"


@dataclass(frozen=True)
class QuasiGamma(Quasi, _WithZeros):
    """Amounts of 0 or more, with the variance ``phi * mean^1.5``."""

    name = "gamma"


def quasi(family: Family, phi: float) -> Family:
    """The quasi-likelihood for Poisson or binomial counts, or for gamma amounts with zeros."""
    base = base_of(family)
    if isinstance(base, Binomial):
        return linked_like(family, QuasiBinomial(base.link_name, phi=phi))
    return linked_like(family, QuasiPoisson(phi=phi) if base.discrete else QuasiGamma(phi=phi))


def phi_of(family: Family) -> float:
    """The factor on the variance of such a quasi-likelihood; 1 for any other family."""
    base = base_of(family)
    return base.phi if isinstance(base, Quasi) else 1.0


def has_density(family: Family) -> bool:
    """Whether a family states more than a mean and a variance."""
    return not isinstance(base_of(family), Quasi | Extended)
