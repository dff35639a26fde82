"""Links for the binomial family.

Each maps eta to log p, log q, d log p / d eta and -d log q / d eta, with q = 1 - p. In this form
nothing cancels far out in the tails.
"""

from collections.abc import Callable

import numpy as np
from scipy import special

from robpen.arrays import Array, clip
from robpen.densities import Normal

Link = tuple[Array, Array, Array, Array]


def logit(eta: Array) -> Link:
    """p = 1 / (1 + exp(-eta))."""
    eta = clip(eta, -300, 300)
    soft = np.log1p(np.exp(-np.abs(eta)))
    log_p, log_q = np.minimum(eta, 0) - soft, np.minimum(-eta, 0) - soft
    return log_p, log_q, np.exp(log_q), np.exp(log_p)


def probit(eta: Array) -> Link:
    """p = Phi(eta)."""
    eta = clip(eta, -25, 25)
    log_p, log_q, log_slope = special.log_ndtr(eta), special.log_ndtr(-eta), Normal().log_pdf(eta)
    return log_p, log_q, np.exp(log_slope - log_p), np.exp(log_slope - log_q)


def cloglog(eta: Array) -> Link:
    """p = 1 - exp(-exp(eta))."""
    rate = np.exp(clip(eta, -300, 5.7))
    p = -np.expm1(-rate)
    return np.log(p), -rate, rate * np.exp(-rate) / p, rate


BY_NAME: dict[str, Callable[[Array], Link]] = {"logit": logit, "probit": probit, "cloglog": cloglog}
