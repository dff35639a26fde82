"""Missing cells, wrong cells, survey weights, clusters and large factors."""

from argparse import Namespace
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from common import coverage, exact, measured, replicate, run
from scipy import signal

import robpen
from robpen.datasets import Sample, simulate


def scored(results: Any, sample: Sample) -> dict:
    return {"exact %": exact(results.params, sample), "coverage %": coverage(results, sample)}


def missing(rng: np.random.Generator, share: float) -> dict:
    sample = simulate("B-y", random_state=rng)
    X = np.where(rng.random(sample.X.shape) < share, np.nan, sample.X)
    return scored(robpen.DPD(sample.y, X, missing="available").fit(), sample)


def stray(rng: np.random.Generator, shape: tuple, share: float, shift: float) -> np.ndarray:
    return shift * (rng.random(shape) < share) * rng.choice([-1, 1], shape)


def wrong(rng: np.random.Generator, share: float, shift: float) -> dict:
    sample = simulate("B-clean", random_state=rng)
    X = sample.X + stray(rng, sample.X.shape, share, shift)
    return scored(robpen.DPD(sample.y, X).fit(), sample)


def surveyed(rng: np.random.Generator, width: float) -> dict:
    """About 300 rows, drawn with lognormal chances that rise with the error."""
    sample = simulate("B-clean", 6000, 50, random_state=rng)
    errors = (sample.y - sample.X @ sample.coef) / 0.5
    chance = np.exp(width * (0.6 * errors + 0.8 * rng.normal(size=6000)))
    chance = np.minimum(0.05 * chance / chance.mean(), 1)
    taken = rng.random(6000) < chance
    y = sample.y + 20 * (rng.random(6000) < 0.1)
    model = robpen.DPD(y[taken], sample.X[taken], sampling_weights=1 / chance[taken])
    return scored(model.fit(), sample)


def clustered(rng: np.random.Generator, size: int) -> dict:
    """50 clusters, which share half of the variance of the columns and of the errors."""
    rows = simulate("B-y", 50 * size, random_state=rng)
    shared, labels = simulate("B-clean", 50, random_state=rng), np.arange(50 * size) // size
    y, X = (rows.y + shared.y[labels]) / 2**0.5, (rows.X + shared.X[labels]) / 2**0.5
    return scored(robpen.DPD(y, X).fit(cov_type="cluster", cov_kwds={"groups": labels}), rows)


def serial(rng: np.random.Generator) -> dict:
    """50 series of 20 rows, in which the columns and the errors have the autocorrelation 0.8."""
    sample = simulate("B-clean", 1000, 50, random_state=rng)
    both = np.c_[sample.y, sample.X].reshape(50, 20, -1)
    both = 0.6 * signal.lfilter([1], [1, -0.8], both, axis=1).reshape(1000, -1)
    clusters = {"groups": np.arange(1000) // 20}
    return scored(
        robpen.DPD(both[:, 0], both[:, 1:]).fit(cov_type="cluster", cov_kwds=clusters), sample
    )


def panel(rng: np.random.Generator, levels: int, size: int, scenario: str = "B-y") -> Sample:
    """Setting B on 20 columns, plus effects that correlate with the first."""
    sample = simulate(scenario, levels * size, 20, random_state=rng)
    effects = rng.normal(size=levels)[np.arange(levels * size) % levels]
    X = sample.X + np.outer(effects, np.arange(20) == 0)
    return replace(sample, X=X, y=sample.y + (2 + sample.coef[0]) * effects)


def with_effects(sample: Sample, levels: int) -> Any:
    data = sample.data.assign(unit=pd.Categorical(np.arange(len(sample.y)) % levels))
    return robpen.dpd("y ~ .", data, unpenalized="unit")


def fixed_effects(rng: np.random.Generator, scenario: str) -> dict:
    sample = panel(rng, 500, 4, scenario)
    results, names = with_effects(sample, 500).fit(), [f"x{j + 1}" for j in sample.support]
    low, high = results.conf_int().reindex(names).to_numpy().T
    truth = sample.coef[sample.support]
    return {
        "exact %": results.support[499:].tolist() == names,
        "coverage %": np.mean((low <= truth) & (truth <= high)),
        "sigma, % of the truth": results.sigma / 0.5,
    }


SETTINGS = {
    "1% of the cells missing": (missing, 0.01),
    "5% missing": (missing, 0.05),
    "10% missing": (missing, 0.1),
    "5% of the cells off by 6": (wrong, 0.05, 6),
    "10% off by 6": (wrong, 0.1, 6),
    "5% off by 4": (wrong, 0.05, 4),
    "sampling weights, log SD 0.5": (surveyed, 0.5),
    "sampling weights, log SD 1": (surveyed, 1.0),
    "50 clusters of 6": (clustered, 6),
    "50 clusters of 30": (clustered, 30),
    "50 time series": (serial,),
    "500 fixed effects of 4 rows": (fixed_effects, "B-clean"),
    "the same with y-outliers": (fixed_effects, "B-y"),
}


def selection(options: Namespace) -> pd.DataFrame:
    """The share of exact supports, and the coverage of the true slopes' 95% intervals."""
    found = {name: replicate(one, options, *rest).mean() for name, (one, *rest) in SETTINGS.items()}
    return 100 * pd.DataFrame(found).T


def blamed(rng: np.random.Generator, shift: float) -> dict:
    sample = simulate("B-y", 200, 100, random_state=rng)
    moves = stray(rng, sample.X.shape, 0.02, shift)
    results, spoiled = robpen.DPD(sample.y, sample.X + moves).fit(), moves[:, sample.support] != 0
    named = results.bad_cells().set_index("row")["column"].reindex(range(200))
    one = (spoiled.sum(axis=1) == 1) & ~sample.outliers & results.outliers
    right = np.char.mod("x%d", sample.support[spoiled.argmax(axis=1)] + 1)
    return {
        "right cell named %": (named == right)[one].mean(),
        "none named for a y-outlier %": named[sample.outliers & ~spoiled.any(axis=1)].isna().mean(),
    }


def cells(options: Namespace) -> pd.DataFrame:
    """bad_cells() on the flagged rows of B-y at 200 x 100, with 2% of the cells wrong."""
    found = {f"off by {shift}": replicate(blamed, options, shift).mean() for shift in (4, 6, 20)}
    return 100 * pd.DataFrame(found).T


def factors(options: Namespace) -> pd.DataFrame:
    """Formula, fit and summary, with ten rows for each level of a kept factor."""

    def whole(build: Any) -> str:
        return str(build().fit().summary())

    table = {}
    for levels in (1000, 10_000):
        sample = panel(np.random.default_rng(options.seed), levels, 10)
        plain = partial(whole, partial(robpen.dpd, "y ~ .", sample.data))
        table[f"{10 * levels:,} rows"] = measured(plain)
        table[f"with {levels:,} levels"] = measured(
            partial(whole, partial(with_effects, sample, levels))
        )
    return pd.DataFrame(table).T


if __name__ == "__main__":
    run(__doc__, {"selection": selection, "cells": cells, "factors": factors})
