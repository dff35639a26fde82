"""Selection, estimation error and coverage in logistic and Poisson regression."""

from argparse import Namespace

import numpy as np
import pandas as pd
from common import coverage, exact, has_r, in_r, redraw, replicate, run, squared_error

import robpen
from robpen.datasets import simulate

FAMILIES = {"poisson": "poisson", "logit": "binomial"}


def family_of(scenario: str) -> str:
    return FAMILIES[scenario.split("-")[0]]


def one(rng: np.random.Generator, scenario: str, alpha: float | None = None) -> dict:
    sample = simulate(scenario, random_state=rng)
    options = {"family": family_of(scenario), "alpha": alpha}
    results = robpen.dpd("y ~ .", sample.data, **options).fit()
    told = robpen.DPD(sample.y, sample.X[:, sample.support], penalty=None, **options).fit()
    return {
        "error": squared_error(results.params, sample),
        "told": np.sum((told.params.to_numpy()[1:] - sample.coef[sample.support]) ** 2),
        "exact": exact(results.params, sample),
        "coverage": coverage(results, sample),
    }


def figures(found: pd.DataFrame) -> dict:
    return {
        "exact support %": 100 * found.exact.mean(),
        "median squared error": found.error.median(),
        "/ on the true support": found.error.median() / found.told.median(),
        "coverage %": 100 * found.coverage.mean(),
    }


def defaults(options: Namespace) -> pd.DataFrame:
    table, r = {}, has_r()
    for scenario in ("poisson-clean", "poisson-y", "logit-clean", "logit-flip"):
        row = table[scenario] = figures(replicate(one, options, scenario))
        if r and "clean" not in scenario:
            samples = redraw(options, scenario)
            coefs = in_r(f"cv.glmnet.{family_of(scenario)}", [(s.y, s.X) for s in samples])[1]
            theirs = np.median([squared_error(*pair) for pair in zip(coefs, samples, strict=True)])
            row["/ cv.glmnet's"] = row["median squared error"] / theirs
    return pd.DataFrame(table).T


def alpha(options: Namespace) -> pd.DataFrame:
    """The grounds for raising alpha to 0.7 when labels are flipped."""
    table = {
        f"{scenario}, alpha = {value}": figures(replicate(one, options, scenario, value))
        for scenario in ("logit-clean", "logit-flip")
        for value in (0.3, 0.7, 1)
    }
    return pd.DataFrame(table).T


if __name__ == "__main__":
    run(__doc__, {"defaults": defaults, "alpha": alpha})
