"""The default on clean data from each family itself, against maximum likelihood."""

from argparse import Namespace
from typing import Any

import numpy as np
import pandas as pd
from common import replicate, run
from scipy import special

import robpen

ROWS, SLOPES = 500, np.array([0.7, 0.5, 0.0])
# The family, the mean or event rate at x = 0, the dispersion, and the factor on the slopes.
GRID = [
    ("gaussian", 0, 1, 1),
    *(("poisson", mean, 0, 1) for mean in (0.1, 1, 30, 1e5)),
    ("poisson", 10, 0, 3),
    *(("negative_binomial", mean, d, 1) for mean in (0.5, 10, 5000) for d in (0.1, 1, 10)),
    *(("gamma", 1, d, 1) for d in (0.01, 1, 4, 10)),
    ("gamma", 1e6, 0.5, 5),
    *(("binomial", rate, 0, 1) for rate in (0.02, 0.1, 0.5)),
    ("binomial", 0.5, 0, 4),
    *(("20 trials", rate, 0, 1) for rate in (0.02, 0.5)),
]


def draw(rng: np.random.Generator, kind: str, level: float, d: float, signal: np.ndarray) -> Any:
    if kind == "gaussian":
        return signal + rng.standard_normal(len(signal))
    if kind in ("binomial", "20 trials"):
        trials = 1 if kind == "binomial" else 20
        hits = rng.binomial(trials, special.expit(special.logit(level) + signal))
        return hits if trials == 1 else np.c_[hits, trials - hits]
    mean = level * np.exp(signal)
    mixed = rng.gamma(1 / d, d * mean) if d else mean
    return mixed if kind == "gamma" else rng.poisson(mixed)


def one(rng: np.random.Generator, kind: str, level: float, d: float, factor: float) -> dict:
    X, slopes = rng.standard_normal((ROWS, len(SLOPES))), factor * SLOPES
    y, family = draw(rng, kind, level, d, X @ slopes), kind.replace("20 trials", "binomial")
    ours, ml = (robpen.DPD(y, X, family=family, alpha=a, penalty=None).fit() for a in (None, 0))
    low, high = ours.conf_int().to_numpy()[1:].T
    return {
        "error": np.sum((ours.params.to_numpy()[1:] - slopes) ** 2),
        "ml": np.sum((ml.params.to_numpy()[1:] - slopes) ** 2),
        "coverage": np.mean((low <= slopes) & (slopes <= high)),
        "flagged": ours.outliers.mean(),
        "ml flagged": ml.outliers.mean(),
        "alpha": ours.alpha,
        "divergence": ours.alpha > 0,
    }


def grid(options: Namespace) -> pd.DataFrame:
    table = {}
    for kind, level, d, factor in GRID:
        found = replicate(one, options, kind, level, d, factor)
        parts = [kind, f"mean {level:g}", *[f"dispersion {d:g}"] * (d > 0 and kind != "gaussian")]
        table[", ".join(parts + [f"slopes x {factor}"] * (factor > 1))] = {
            "median error / ML's": found.error.median() / found.ml.median(),
            "coverage %": 100 * found.coverage.mean(),
            "flagged %": 100 * found.flagged.mean(),
            "by ML %": 100 * found["ml flagged"].mean(),
            "median alpha": found.alpha.median(),
            "DPD shown %": 100 * found.divergence.mean(),
        }
    return pd.DataFrame(table).T


def one_textbook(rng: np.random.Generator, scenario: str) -> dict:
    shift, family = 0, "poisson" if "poisson" in scenario else "gaussian"
    if "sigma" in scenario:
        scenario, shift = "B-clean", int(scenario.split()[-2])
    sample = robpen.datasets.simulate(scenario, random_state=rng)
    y = sample.y + 0.5 * shift * (np.arange(len(sample.y)) % 10 == 0)
    results = robpen.DPD(y, sample.X, family=family).fit()
    wrong = sample.outliers | (y != sample.y)
    flagged = results.outliers[wrong].mean() if wrong.any() else np.nan
    return {"DPD shown %": results.alpha > 0, "wrong rows flagged %": flagged}


def textbook(options: Namespace) -> pd.DataFrame:
    """How often the divergence is reported where its model holds."""
    scenarios = ["B-clean", "B-y", "B-x", "B-lev", "C-y", "B-near-20", "poisson-clean", "poisson-y"]
    scenarios += [f"a tenth shifted by {size} sigma" for size in (5, 6)]
    return pd.DataFrame({s: 100 * replicate(one_textbook, options, s).mean() for s in scenarios}).T


if __name__ == "__main__":
    run(__doc__, {"grid": grid, "textbook": textbook})
