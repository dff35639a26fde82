"""The parts of the search, and data that need each. The tests use them too."""

import numpy as np

from robpen.datasets import Sample, simulate
from robpen.selection import search, starts


def nothing(*_: object) -> list:
    return []


# What to patch so that the search goes without a part.
WITHOUT = {
    "nothing": [],
    "linearized": [(starts, "linearized", lambda local_search: local_search.from_empty_model())],
    **{
        name: [(starts, name, nothing)]
        for name in ("one_sided", "subsets", "far_rows", "all_columns", "discarded_rows")
    },
    "gibbs_walks": [(search, "_GIBBS_WALKS", 0)],
    "tempered_swaps": [(search, "_PATIENCE", 0)],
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
    return 10 * (X[:, 0] - X[:, 1]) + X[:, 2] + 0.5 * rng.standard_normal(n), X, [10, -10, 1], {}


def dense(rng: np.random.Generator) -> tuple:
    X = rng.standard_normal((200, 80))
    return X.sum(axis=1) + rng.standard_normal(200) + 30 * (np.arange(200) < 20), X, np.ones(80), {}


def decades(rng: np.random.Generator) -> tuple:
    X = rng.standard_normal((100, 200))
    y = rng.gamma(5, np.exp(X[:, :8].sum(axis=1)) / 5) * np.where(np.arange(100) < 10, 50, 1)
    return y, X, np.ones(8), {"family": "gamma"}


def leverage(rng: np.random.Generator) -> tuple:
    X = rng.standard_normal((80, 4))
    y = X[:, :2].sum(axis=1) + 0.5 * rng.standard_normal(80)
    X[:16], y[:16] = 3 + 0.3 * X[:16], 0.3 * y[:16] - 3
    return y, X, [1, 1], {}


def far_cells(rng: np.random.Generator) -> tuple:
    X = rng.standard_normal((200, 2))
    y = rng.poisson(np.exp(X.sum(axis=1)))
    X[:3, 0] = 9999
    return y, X, [1, 1], {"family": "poisson", "penalty": None}


def rare_dummy(rng: np.random.Generator) -> tuple:
    X = rng.standard_normal((200, 50))
    X[:, 1] = np.arange(200) < 10
    return X[:, 0] + 15 * X[:, 1] + 0.5 * rng.standard_normal(200), X, [1, 15], {}


def leading(sample: Sample) -> tuple:
    order = np.argsort(sample.coef == 0, kind="stable")
    return sample.y, sample.X[:, order], sample.coef[sample.support], {}


# Each draws y, X, the slopes of the leading columns, and the model's options.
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
