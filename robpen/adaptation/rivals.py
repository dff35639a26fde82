"""The wider models of the sound rows. Each is offered as a few trials, close to the current fit."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from robpen.adaptation.contest import residuals
from robpen.adaptation.joint import Candidate
from robpen.adaptation.spreads import spreads
from robpen.arrays import Array, median
from robpen.families import (
    BetaBinomial,
    Binomial,
    Family,
    NegativeBinomial,
    Poisson,
    Rows,
    ZeroInflated,
)
from robpen.families.base import trials_of
from robpen.kernels.cholesky import least_squares
from robpen.selection.search import Search


@dataclass(frozen=True)
class Freedom:
    """What the user has left to the data."""

    alpha: bool = False
    errors: bool = False
    spread: bool = False
    dispersion: bool = False
    zeros: bool = False


class Rival(NamedTuple):
    """A wider model: where to try it, its further parameters, and among how many it was picked."""

    trials: list[Candidate]
    parameters: int = 1
    among: int = 1
    #: Whether a test of its own has shown it to be worth a fit.
    screened: bool = False


def rivals(
    now: Candidate, freedom: Freedom, found: Search, scatter: Callable[[Array], Array]
) -> Iterator[Rival]:
    """The models that are one step wider. ``scatter`` lays a sample's values out over all rows."""
    family = now.family
    if freedom.errors and family.shape is None and (side := _side_of_skew(now)):
        trials = [replace(now, family=family.reshaped(side * size)) for size in (0.4, 1.2)]
        yield Rival(trials, screened=True)
    if freedom.spread:
        yield from (Rival(*each, screened=True) for each in spreads(now, found, scatter))
    if freedom.dispersion and (wider := _overdispersed(family, now.rows)) is not None:
        yield Rival([replace(now, family=wider, scale=each) for each in _dispersions(now)])
    if freedom.zeros and family.shape is None and now.rows.mass @ (now.rows.y == 0):
        yield Rival(list(_with_zeros(now)))


def _side_of_skew(now: Candidate) -> float:
    """The sign of the residuals' mean less their median, if that is 2.5 standard errors or more.

    Tails that are heavy on both sides must not pass for skew, though either one would gain by it.
    """
    z = residuals(now).clip(-7, 7)
    mass = now.rows.mass * (np.abs(z) < 7) + 1e-300
    deviations = z - median(z, mass)
    # For normal errors the ratio has the variance 0.9 / n, and about that for heavier tails.
    ratio = (mass @ deviations) / (mass @ np.abs(deviations) + 1e-300)
    return float(np.sign(ratio)) * (abs(ratio) * math.sqrt(mass.sum() / 0.9) > 2.5)


def _overdispersed(family: Family, rows: Rows) -> Family | None:
    """The family for counts that vary more than this one allows, if there is one."""
    if isinstance(family, ZeroInflated):
        base = _overdispersed(family.base, rows)
        return base and replace(family, base=base)
    if type(family) is Binomial and np.max(trials_of(rows)) > 1:
        return BetaBinomial(family.link_name)
    return NegativeBinomial() if isinstance(family, Poisson) else None


def _dispersions(now: Candidate) -> list[float]:
    """Those that add a little, and much, to the variance of a typical row; and a large one."""
    rows, family = now.rows, now.family
    size = median(trials_of(rows) - 1 if family.bounded else family.mean(now.eta), rows.mass)
    return [*np.clip(np.array([0.3, 3.0]) / max(size, 1e-3), 1e-4, 3.0).tolist(), 0.3]


def _with_zeros(now: Candidate) -> Iterator[Candidate]:
    """Small and large shares of zeros at the same mean, and a fit to the other rows alone."""
    rows, Z = now.rows, now.sample.Z
    zeros, positive = float(rows.share @ (rows.y == 0)), rows.mass * (rows.y > 0)
    level = least_squares(Z, positive, np.ones(len(rows.y)))
    for share in (0.1 * zeros, 0.5 * zeros):
        coef = now.coef - math.log1p(-share) * level
        scale = now.scale * max(1 - share, 0.1) ** (2 * now.family.free_scale)
        yield replace(now, family=ZeroInflated(now.family, share), coef=coef, scale=scale)
    family, (low, high) = ZeroInflated(now.family, min(zeros, 0.99)), now.family.scale_range(rows)
    coef = least_squares(Z, positive, now.family.linearized(rows) - rows.offset)
    scale = family.first_scale(rows, coef @ Z + rows.offset)
    yield replace(now, family=family, coef=coef, scale=min(max(scale, low), high))
