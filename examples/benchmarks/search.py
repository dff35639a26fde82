"""What each part of the search earns: how often the true terms are found, with it and without."""

from argparse import Namespace
from contextlib import ExitStack
from unittest.mock import patch

import numpy as np
import pandas as pd
from common import oracle, replicate, run, squared_error

import robpen
from robpen.datasets import Sample, simulate
from robpen.selection import search, starts


def nothing(*_: object) -> list:
    return []


WITHOUT = {
    "nothing": [],
    "linearized": [(starts, "linearized", lambda climber: climber.set_out())],
    **{
        name: [(starts, name, nothing)]
        for name in ("one_sided", "subsets", "far_rows", "all_columns", "discarded_rows")
    },
    "strolls": [(search, "_STROLLS", 0)],
    "rambles": [(search, "_PATIENCE", 0)],
}


def many_slopes(rng: np.random.Generator, k: int = 15, outliers: int = 10) -> Sample:
    """Setting B's columns, with k slopes of size 1 at random places."""
    sample, coef = simulate("noise", random_state=rng), np.zeros(500)
    coef[rng.choice(500, k, replace=False)] = rng.choice([-1, 1], k)
    wrong = np.arange(100) < outliers
    y = sample.X @ coef + 0.5 * rng.standard_normal(100) + 20 * wrong
    return Sample(y, sample.X, coef, 0.0, wrong)


def suppressor(rng: np.random.Generator, n: int, p: int) -> tuple:
    X = rng.standard_normal((n, p))
    X[:, 1] = 0.99 * X[:, 0] + 0.141 * X[:, 1]
    return 10 * (X[:, 0] - X[:, 1]) + X[:, 2] + 0.5 * rng.standard_normal(n), X, 3, {}


def dense(rng: np.random.Generator) -> tuple:
    X = rng.standard_normal((200, 80))
    return X.sum(axis=1) + rng.standard_normal(200) + 30 * (np.arange(200) < 20), X, 80, {}


def decades(rng: np.random.Generator) -> tuple:
    X = rng.standard_normal((100, 200))
    y = rng.gamma(5, np.exp(X[:, :8].sum(axis=1)) / 5) * np.where(np.arange(100) < 10, 50, 1)
    return y, X, 8, {"family": "gamma"}


def leverage(rng: np.random.Generator) -> tuple:
    X = rng.standard_normal((80, 4))
    y = X[:, :2].sum(axis=1) + 0.5 * rng.standard_normal(80)
    X[:16], y[:16] = 3 + 0.3 * X[:16], 0.3 * y[:16] - 3
    return y, X, 2, {}


def far_cells(rng: np.random.Generator) -> tuple:
    X = rng.standard_normal((200, 2))
    y = rng.poisson(np.exp(X.sum(axis=1)))
    X[:3, 0] = 9999
    return y, X, 2, {"family": "poisson", "penalty": None}


def rare_dummy(rng: np.random.Generator) -> tuple:
    X = rng.standard_normal((200, 50))
    X[:, 1] = np.arange(200) < 10
    return X[:, 0] + 15 * X[:, 1] + 0.5 * rng.standard_normal(200), X, 2, {}


def leading(sample: Sample) -> tuple:
    order = np.argsort(sample.coef == 0, kind="stable")
    return sample.y, sample.X[:, order], len(sample.support), {}


# Each draws y, X, the number of leading columns that matter, and the model's options.
CASES = {
    "B-near-20": lambda rng: leading(simulate("B-near-20", random_state=rng)),
    "15 slopes": lambda rng: leading(many_slopes(rng)),
    "suppressor, 100 x 500": lambda rng: suppressor(rng, 100, 500),
    "suppressor, 300 x 600": lambda rng: suppressor(rng, 300, 600),
    "80 of 80": dense,
    "gamma, 8 strong slopes": decades,
    "a fifth in a leverage cluster": leverage,
    "counts, far cells, no penalty": far_cells,
    "rare dummy": rare_dummy,
}


def one(rng: np.random.Generator, case: str, without: str) -> dict:
    y, X, k, options = CASES[case](rng)
    with ExitStack() as stack:
        for arguments in WITHOUT[without]:
            stack.enter_context(patch.object(*arguments))
        slopes = robpen.DPD(y, X, **options).fit().params.to_numpy()[1:]
    return {"found": np.abs(slopes[:k]).min() > 0.1 and np.count_nonzero(slopes[k:]) <= 1}


def ablation(options: Namespace) -> pd.DataFrame:
    """The percentage of samples with every true column and at most one other."""
    return pd.DataFrame(
        {
            without: {c: 100 * replicate(one, options, c, without).found.mean() for c in CASES}
            for without in WITHOUT
        }
    )


def one_of_many(rng: np.random.Generator, k: int, outliers: int) -> dict:
    sample = many_slopes(rng, k, outliers)
    fitted = robpen.DPD(sample.y, sample.X).fit().params
    return {"ours": squared_error(fitted, sample), "oracle": squared_error(oracle(sample), sample)}


def many(options: Namespace) -> pd.DataFrame:
    """The squared error over the oracle's, with many slopes in 100 rows."""
    table = {}
    for k, outliers in ((15, 10), (20, 0)):
        found = replicate(one_of_many, options, k, outliers)
        table[f"{k} slopes, {outliers}% outliers"] = {
            "mean / oracle's": found.ours.mean() / found.oracle.mean(),
            "median / oracle's": found.ours.median() / found.oracle.median(),
            "above 30 times, %": 100 * (found.ours > 30 * found.oracle.mean()).mean(),
        }
    return pd.DataFrame(table).T


if __name__ == "__main__":
    run(__doc__, {"ablation": ablation, "many": many})
