"""Simulated data with a known truth, for examples, tests and benchmarks."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from robpen.arrays import Array, Index, Mask

_PLACES = [0, 1, 3, 6, 10]
_SLOPES: dict[str, list[float]] = {
    "A": [1, 2, 4, 7, 11],
    "B": [1.5, 0.5, 1, 1.5, 1],
    "noise": [0] * 5,
    "poisson": [0.5, 0.3, 0.4, 0.5, -0.4],
    "logit": [2, 1.5, -2, 2, -1.5],
}
_SHAPES = {"poisson": (200, 500), "logit": (400, 1000)}
_LINEAR = ("clean", "t3", "y", "near", "x", "lev")
_KINDS: dict[str, tuple[str, ...]] = dict.fromkeys(["A", "B", "C", "noise"], _LINEAR)
_KINDS |= {"poisson": ("clean", "y"), "logit": ("clean", "flip")}
_SIGMA = 0.5


@dataclass(frozen=True)
class Sample:
    """A simulated sample and the truth behind it."""

    y: Array
    X: Array
    #: The true slopes, one per column.
    coef: Array
    intercept: float
    #: True for the contaminated rows.
    outliers: Mask

    @property
    def support(self) -> Index:
        """The positions of the true predictors."""
        return np.flatnonzero(self.coef)

    @property
    def data(self) -> pd.DataFrame:
        """A frame with the columns ``y``, ``x1``, ``x2``, ..."""
        names = ["y", *(f"x{j + 1}" for j in range(self.X.shape[1]))]
        return pd.DataFrame(np.column_stack([self.y, self.X]), columns=names)


def simulate(
    scenario: str = "B-y",
    n: int | None = None,
    p: int | None = None,
    *,
    coef: Any = None,
    correlation: float = 0.5,
    random_state: Any = None,
) -> Sample:
    """Draw one sample of a scenario.

    Parameters
    ----------
    scenario : str
        ``setting-contamination``, then optionally the percentage of contaminated rows (10; for
        ``flip``, 5), as in ``"B-y-30"``. In the linear settings the errors are N(0, 0.5^2).
        Columns 1, 2, 4, 7 and 11 have the slopes (1, 2, 4, 7, 11) in ``A``, (1.5, 0.5, 1, 1.5, 1)
        in ``B`` and none in ``noise``; ``C`` has ten slopes of size 0.7 to 1.5 at random places.
        They take ``clean``, ``t3`` (errors 0.5 t(3)), ``y`` (y + 20), ``near`` (y + 4), ``x``
        (the first ten columns + 20) and ``lev`` (five noise columns + 5 carry a rival model).
        ``poisson`` takes ``clean`` and ``y`` (counts + 50). ``logit`` takes ``clean`` and
        ``flip`` (labels flipped among the quarter of rows with the surest labels).
    n, p : int, optional
        Rows and columns: 100 x 500, but 200 x 500 for ``poisson`` and 400 x 1000 for ``logit``.
    coef : array_like, optional
        Slopes of the first columns, in place of the setting's.
    correlation : float
        Columns i and j are standard normal with correlation ``correlation ** |i - j|``.
    random_state : int or numpy.random.Generator, optional
        The seed.

    Examples
    --------
    >>> sample = simulate("B-y", random_state=0)
    >>> sample.data.shape, int(sample.outliers.sum())
    ((100, 501), 10)
    """
    setting, kind, percent = _parse(scenario)
    rows, columns = _SHAPES.get(setting, (100, 500))
    n, p = rows if n is None else n, columns if p is None else p
    least = (16 if kind == "lev" else 11) if coef is None else len(coef)
    if p < least or n < 1:
        raise ValueError(f"{scenario} needs n >= 1 and p >= {least}, not n = {n} and p = {p}")
    rng = np.random.default_rng(random_state)
    X = rng.standard_normal((p, n))
    for j in range(1, p):
        X[j] = correlation * X[j - 1] + np.sqrt(1 - correlation**2) * X[j]
    X = np.ascontiguousarray(X.T)
    slopes = np.zeros(p)
    if coef is not None:
        slopes[: len(coef)] = coef
    elif setting == "C":
        sizes = rng.uniform(0.7, 1.5, 10) * rng.choice([-1, 1], 10)
        slopes[rng.choice(p, 10, replace=False)] = sizes
    else:
        slopes[_PLACES] = _SLOPES[setting]
    intercept = float(setting == "poisson")
    eta = intercept + X @ slopes
    if setting == "poisson":
        y = rng.poisson(np.exp(eta)).astype(float)
    elif setting == "logit":
        y = (rng.random(n) < special.expit(eta)).astype(float)
    else:
        y = eta + _SIGMA * (rng.standard_t(3, n) if kind == "t3" else rng.standard_normal(n))

    count = round(n * percent / 100)
    among = np.argsort(-np.abs(eta))[: max(n // 4, count)] if kind == "flip" else np.arange(n)
    bad = rng.choice(among, count, replace=False)
    if kind == "flip":
        y[bad] = 1 - y[bad]
    elif kind == "x":
        X[bad, :10] += 20
    elif kind == "lev":
        rival = np.ix_(bad, rng.choice(np.flatnonzero(slopes == 0), 5, replace=False))
        X[rival] += 5
        y[bad] = 0.6 * X[rival].sum(axis=1) + 0.1 * rng.standard_normal(count)
    else:
        y[bad] += 50 if setting == "poisson" else 4 if kind == "near" else 20
    return Sample(y, X, slopes, intercept, np.isin(np.arange(n), bad))


def _parse(scenario: str) -> tuple[str, str, int]:
    found = re.fullmatch(r"(\w+)(?:-([a-z]\w*))?(?:-(\d\d?))?", str(scenario))
    setting, kind, percent = found.groups() if found else ("", "", "")
    kind = kind or "clean"
    if kind not in _KINDS.get(setting, ()):
        choices = "; ".join(f"{name}-({'|'.join(kinds)})" for name, kinds in _KINDS.items())
        raise ValueError(f"scenario {scenario!r} is not one of {choices}")
    if kind in ("clean", "t3"):
        return setting, kind, 0
    return setting, kind, int(percent or (5 if kind == "flip" else 10))
