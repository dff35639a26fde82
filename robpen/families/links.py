"""Links for the binomial family, between a probability p and the linear predictor eta."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
from scipy import special

from robpen.arrays import HUGE, Array, clip
from robpen.densities import Normal


class Chances(NamedTuple):
    """The chances p and q = 1 - p at some eta, in a form in which nothing cancels in the tails."""

    log_p: Array
    log_q: Array
    #: d log p / d eta, and -d log q / d eta.
    up: Array
    down: Array


class Link(ABC):
    """An increasing map from (0, 1) onto the whole line."""

    @abstractmethod
    def chances(self, eta: Array) -> Chances:
        """The inverse link, with its derivatives."""

    @abstractmethod
    def eta(self, p: Array) -> Array:
        """The link itself."""


class Logit(Link):
    """p = 1 / (1 + exp(-eta))."""

    def chances(self, eta: Array) -> Chances:
        eta = clip(eta, -300, 300)
        soft = np.log1p(np.exp(-np.abs(eta)))
        log_p, log_q = np.minimum(eta, 0) - soft, np.minimum(-eta, 0) - soft
        return Chances(log_p, log_q, np.exp(log_q), np.exp(log_p))

    def eta(self, p: Array) -> Array:
        return special.logit(p)


class Probit(Link):
    """p = Phi(eta)."""

    def chances(self, eta: Array) -> Chances:
        eta = clip(eta, -25, 25)
        log_p, log_q = special.log_ndtr(eta), special.log_ndtr(-eta)
        log_slope = Normal().log_pdf(eta)
        return Chances(log_p, log_q, np.exp(log_slope - log_p), np.exp(log_slope - log_q))

    def eta(self, p: Array) -> Array:
        return special.ndtri(p)


class CLogLog(Link):
    """p = 1 - exp(-exp(eta))."""

    def chances(self, eta: Array) -> Chances:
        rate = np.exp(clip(eta, -300, 5.7))
        p = -np.expm1(-rate)
        return Chances(np.log(p), -rate, rate * np.exp(-rate) / p, rate)

    def eta(self, p: Array) -> Array:
        return np.log(-np.log1p(-p))


class LogLog(Link):
    """p = exp(-exp(-eta)), which is the complementary log-log link for the failures."""

    def chances(self, eta: Array) -> Chances:
        failures = CLogLog().chances(-eta)
        return Chances(failures.log_q, failures.log_p, failures.down, failures.up)

    def eta(self, p: Array) -> Array:
        return -np.log(-np.log(p))


class Cauchit(Link):
    """p = 1/2 + arctan(eta) / pi."""

    def chances(self, eta: Array) -> Chances:
        eta = clip(eta, -HUGE, HUGE)
        p, q = np.arctan2(1, -eta) / np.pi, np.arctan2(1, eta) / np.pi
        slope = 1 / (np.pi * (1 + eta**2))
        return Chances(np.log(p), np.log(q), slope / p, slope / q)

    def eta(self, p: Array) -> Array:
        return -1 / np.tan(np.pi * p)


BY_NAME: dict[str, Link] = {
    "logit": Logit(),
    "probit": Probit(),
    "cloglog": CLogLog(),
    "loglog": LogLog(),
    "cauchy": Cauchit(),
}
