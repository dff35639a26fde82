"""The simulation of the source papers, and cases that are harder than theirs.

Every cell is a mean with its Monte Carlo standard error.
"""

from argparse import Namespace
from collections.abc import Callable
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from common import has_r, in_r, oracle, redraw, replicate, run
from sklearn.linear_model import QuantileRegressor

import robpen
from robpen.datasets import Sample, simulate
from robpen.exceptions import CollapseError

SIGMA = 0.5
ALPHAS = (0.2, 0.4, 0.6, 0.8, 1)
PAPERS = {"start": "rlars", "normalize_loss": False, "criterion": "hbic", "refit": False}
B = np.array([1.5, 0.5, 0, 1, 0, 0, 1.5, 0, 0, 0, 1])
HARD = {
    "t(3) errors": ("B-t3", {}),
    "slopes / 4, clean": ("B-clean", {"coef": B / 4}),
    "slopes / 4, y": ("B-y", {"coef": B / 4}),
    "correlation 0.9, y": ("B-y", {"correlation": 0.9}),
    "20 slopes, clean": ("B-clean", {"coef": np.tile([1, 0, 0, -1, 0, 0], 10)}),
    "20 slopes, y": ("B-y", {"coef": np.tile([1, 0, 0, -1, 0, 0], 10)}),
}

# A method returns the intercept and the slopes, and sigma.
Method = Callable[[Sample], tuple[np.ndarray, float]]


def ours(model: type, options: dict, fitting: dict, sample: Sample) -> tuple[np.ndarray, float]:
    results = model(sample.y, sample.X, **options).fit(progress=False, **fitting)
    return results.params.to_numpy(), results.sigma


def residual_scale(coef: np.ndarray, sample: Sample) -> float:
    """Sigma for the peers: the scaled median absolute residual."""
    return 1.4826 * np.median(np.abs(sample.y - coef[0] - sample.X @ coef[1:]))


def told(sample: Sample) -> tuple[np.ndarray, float]:
    coef = oracle(sample)
    residuals = (sample.y - coef[0] - sample.X @ coef[1:])[~sample.outliers]
    return coef, residuals.std(ddof=len(sample.support) + 1)


def lad_lasso(sample: Sample) -> tuple[np.ndarray, float]:
    """scikit-learn's median regression, with lambda by the high-dimensional BIC."""
    (n, p), fits = sample.X.shape, []
    for lam in np.geomspace(0.25, 0.05, 6):
        fit = QuantileRegressor(alpha=lam).fit(sample.X, sample.y)
        coef = np.r_[fit.intercept_, fit.coef_ * (np.abs(fit.coef_) > 1e-8)]
        lack = 2 * np.log(np.abs(sample.y - fit.predict(sample.X)).mean())
        fits.append((lack + np.log(np.log(n)) * np.log(p) * np.count_nonzero(coef) / n, coef))
    coef = min(fits, key=lambda pair: pair[0])[1]
    return coef, residual_scale(coef, sample)


def non_robust(penalty: str) -> Method:
    return partial(
        ours, robpen.DPD, {"alpha": 0, "penalty": penalty}, {"criterion": "cv", "refit": False}
    )


COMMON: dict[str, Method] = {"oracle": told, "default": partial(ours, robpen.DPD, {}, {})}
METHODS = COMMON | {
    **{
        f"{model.__name__}, {penalty}, {alpha}": partial(
            ours, model, {"alpha": alpha, "penalty": penalty}, PAPERS
        )
        for model, penalty, alpha in product(
            (robpen.DPD, robpen.LogDPD, robpen.Renyi), ("lasso", "adaptive_lasso", "scad"), ALPHAS
        )
    },
    "MD-LASSO": partial(ours, robpen.MDLasso, {}, PAPERS),
    **{penalty: non_robust(penalty) for penalty in ("lasso", "scad", "mcp")},
    "LAD-lasso": lad_lasso,
}
RIVALS = COMMON | {
    "robust lasso, CV": partial(
        ours, robpen.DPD, {"penalty": "lasso"}, {"criterion": "cv", "refit": False}
    ),
    "scad": non_robust("scad"),
}


def measures(coef: np.ndarray, sigma: float, sample: Sample, correlation: float = 0.5) -> dict:
    """The papers' measures. Predictions are scored on 100 clean rows with normal errors."""
    seed = int(abs(sample.y[0]) * 1e9)
    test = simulate("B-clean", coef=sample.coef, correlation=correlation, random_state=seed)
    misses, errors = test.y - coef[0] - test.X @ coef[1:], (coef[1:] - sample.coef) ** 2
    true, chosen = sample.coef != 0, coef[1:] != 0
    return {
        "MSEE x 1e4": 1e4 * errors.mean(),
        "on nonzeros x 1e2": 1e2 * errors[true].mean(),
        "on zeros x 1e5": 1e5 * errors[~true].mean(),
        "RMSPE": np.sqrt(np.mean(misses**2)),
        "prediction bias": abs(misses.mean()),
        "sigma error": abs(sigma - SIGMA),
        "TP": chosen[true].mean(),
        "TN": 1 - chosen[~true].mean(),
        "size": chosen.sum(),
    }


def one(rng: np.random.Generator, method: Method, scenario: str, arguments: dict) -> dict:
    sample = simulate(scenario, random_state=rng, **arguments)
    try:
        return measures(*method(sample), sample, arguments.get("correlation", 0.5))
    except CollapseError:
        return {}


def compare(
    options: Namespace, methods: dict, peers: list[str], scenario: str, **arguments: Any
) -> pd.DataFrame:
    found = {name: replicate(one, options, m, scenario, arguments) for name, m in methods.items()}
    samples = redraw(options, scenario, **arguments)
    for peer in peers:
        # Sparse LTS takes half a minute for each sample.
        some = samples[: max(len(samples) // 4, 2)] if peer == "sparseLTS" else samples
        coefs = in_r(peer, [(sample.y, sample.X) for sample in some])[1]
        found[peer] = pd.DataFrame(
            measures(coef, residual_scale(coef, sample), sample, arguments.get("correlation", 0.5))
            for coef, sample in zip(coefs, some, strict=True)
        )
    cells = {
        name: {key: f"{v.mean():.3g} ± {v.sem():.2g}" for key, v in rows.items()}
        | {"collapsed": len(rows) - len(rows.dropna())}
        for name, rows in found.items()
    }
    return pd.DataFrame(cells).T


def papers(scenario: str, options: Namespace) -> pd.DataFrame:
    return compare(options, METHODS, ["rlars", "sparseLTS"] * has_r(), scenario)


def hard(options: Namespace) -> pd.DataFrame:
    peers = ["rlars", "cv.glmnet"] * has_r()
    tables = {
        name: compare(options, RIVALS, peers, scenario, **arguments)["MSEE x 1e4"]
        for name, (scenario, arguments) in HARD.items()
    }
    return pd.DataFrame(tables).T


if __name__ == "__main__":
    scenarios = [f"{setting}-{kind}" for setting, kind in product("AB", ("clean", "y", "x"))]
    run(__doc__, {s: partial(papers, s) for s in scenarios} | {"hard": hard}, samples=40)
