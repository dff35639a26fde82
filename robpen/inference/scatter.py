"""How new responses scatter about their fitted means.

Where the sound rows do not follow the named model, a wider one describes them. It takes the fitted
means as given, so it sets the prediction intervals and changes no estimate.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import optimize

from robpen.adaptation import Freedom
from robpen.arrays import Array
from robpen.columns.spread import Spread
from robpen.densities.empirical import Empirical
from robpen.families import (
    BetaBinomial,
    Binomial,
    Family,
    Gamma,
    LocationScale,
    NegativeBinomial,
    Poisson,
    Rows,
    ZeroInflated,
)
from robpen.families.extended import Amounts
from robpen.families.linked import Linked
from robpen.families.quasi import QuasiGamma
from robpen.selection.evidence import CLEAR

# A dispersion and a share of zeros are sought within these bounds.
_DISPERSIONS, _SHARES = (1e-4, 100.0), (1e-4, 0.999)


@dataclass(frozen=True)
class Scatter:
    """The distribution of a sound response, given the fit's linear predictor."""

    family: Family
    #: Its dispersion, if that is not the fit's own.
    dispersion: float | None = None
    spread: Spread | None = None
    #: What takes the fit's linear predictor to this family's. With a share of zeros added, the
    #: other rows must have a larger mean.
    shift: float = 0.0

    def scale(self, of_fit: float) -> float:
        """The scale of this family, beside a fit with the given one."""
        return of_fit if self.dispersion is None else self.dispersion


def of_measurements(
    family: Family, rows: Rows, eta: Array, scale: float, spread: Spread | None
) -> Scatter:
    """The residuals' own distribution, in units of sigma. The rows hold their relative sigmas."""
    residuals = family.residuals(rows, eta, scale)
    return Scatter(LocationScale(Empirical.of(residuals, rows.mass)), spread=spread)


def of_counts(family: Family, rows: Rows, eta: Array, scale: float, freedom: Freedom) -> Scatter:
    """The family for counts or amounts, with overdispersion or structural zeros where the user
    allows them and they pay their price: log n each, and odds of 20 to 1."""
    if isinstance(family, Linked):
        found = of_counts(family.base, rows, family.usual(eta), scale, freedom)
        return replace(found, family=Linked(found.family, family.link, found.shift), shift=0.0)
    bases = [family]
    zeros_allowed = freedom.zeros
    if isinstance(family, QuasiGamma | Amounts):
        zeros_allowed = True
        bases = [Gamma()]
    elif freedom.dispersion and isinstance(family, Binomial):
        bases = [Binomial(family.link_name), BetaBinomial(family.link_name)]
    elif freedom.dispersion:
        bases = [Poisson(), NegativeBinomial()]
    elif family.bounded:
        return Scatter(family)
    inflated = zeros_allowed and bool(rows.mass @ (rows.y == 0))
    candidates = [(base, True) for base in bases if inflated]
    candidates += [(base, False) for base in bases if base.discrete or not inflated]

    price = math.log(rows.effective) + CLEAR
    scored = []
    for base, zeros in candidates:
        deviance, scatter = _most_likely(base, zeros, rows, eta, scale)
        scored.append((deviance + price * (zeros + base.free_scale), scatter))
    best = min(scored, key=lambda pair: pair[0])[1]
    return Scatter(family) if best.family == family else best


def _most_likely(
    base: Family, zeros: bool, rows: Rows, eta: Array, scale: float
) -> tuple[float, Scatter]:
    """The least deviance over the logs of a free dispersion and of a share of zeros."""
    counted = rows.mass > 0
    rows = rows.take(counted)
    eta = eta[counted]

    def scatter_at(logs: Array) -> Scatter:
        found = Scatter(base, math.exp(logs[0]) if base.free_scale else None)
        if not zeros:
            return found
        share = math.exp(logs[1])
        return replace(found, family=ZeroInflated(base, share), shift=-math.log1p(-share))

    def mean_deviance(logs: Array) -> float:
        at = scatter_at(logs)
        log_f = at.family.likelihood(rows, eta + at.shift, at.scale(scale)).log_f
        return -2 * float(rows.share @ log_f)

    bounds = np.log([_DISPERSIONS, _SHARES])
    start = np.log([0.5, max(rows.share @ (rows.y == 0) / 2, _SHARES[0])])
    best = optimize.minimize(mean_deviance, start, method="L-BFGS-B", bounds=bounds)
    return rows.effective * best.fun, scatter_at(best.x)
