"""Estimation error, selection and coverage in the linear model, against the oracle."""

from argparse import Namespace
from dataclasses import replace

import numpy as np
import pandas as pd
from common import coverage, exact, oracle, replicate, run, squared_error

import robpen
from robpen.datasets import simulate

SCENARIOS = ["B-clean", "B-y", "B-x", "A-y", "A-x", "B-lev", "C-y"]
SCENARIOS += ["B-y-30", "B-x-20", "B-near-20", "noise"]
METHODS = {
    "Renyi": (robpen.Renyi, {}),
    "LogDPD": (robpen.LogDPD, {}),
    "MDLasso": (robpen.MDLasso, {}),
    **{
        f"DPD, {name}": (robpen.DPD, {"penalty": name})
        for name in ("scad", "mcp", "adaptive_lasso", "scad_weighted_lasso", "lasso")
    },
}
ERRORS = {
    "normal": lambda rng, n: rng.standard_normal(n),
    "laplace": lambda rng, n: rng.laplace(scale=2**-0.5, size=n),
    "logistic": lambda rng, n: rng.logistic(scale=3**0.5 / np.pi, size=n),
    "t": lambda rng, n: rng.standard_t(5, n) * 0.6**0.5,
}


def one(rng: np.random.Generator, scenario: str, model: type, options: dict) -> dict:
    sample = simulate(scenario, random_state=rng)
    if "errors" in options:
        y = sample.X @ sample.coef + 0.5 * ERRORS[options["errors"]](rng, len(sample.y))
        sample = replace(sample, y=y)
    results = model.from_formula("y ~ .", sample.data, **options).fit()
    return {
        "msee": squared_error(results.params, sample) / len(sample.coef),
        "oracle": squared_error(oracle(sample), sample) / len(sample.coef),
        "exact": exact(results.params, sample),
        "coverage": coverage(results, sample),
    }


def figures(found: pd.DataFrame) -> dict:
    signal = found.oracle.any()
    return {
        "mean MSEE x 1e4": 1e4 * found.msee.mean(),
        "mean / oracle's": found.msee.mean() / found.oracle.mean() if signal else np.nan,
        "median / oracle's": found.msee.median() / found.oracle.median() if signal else np.nan,
        "exact support %": 100 * found.exact.mean(),
        "coverage %": 100 * found.coverage.mean(),
    }


def defaults(options: Namespace) -> pd.DataFrame:
    return pd.DataFrame(
        {s: figures(replicate(one, options, s, robpen.DPD, {})) for s in SCENARIOS}
    ).T


def methods(options: Namespace) -> pd.DataFrame:
    return pd.DataFrame(
        {k: figures(replicate(one, options, "B-y", *m)) for k, m in METHODS.items()}
    ).T


def densities(options: Namespace) -> pd.DataFrame:
    """Coverage of each loss with each density, under that density's own errors."""
    table: dict = {}
    for model in (robpen.DPD, robpen.LogDPD, robpen.MDLasso, robpen.Bregman):
        for errors in ERRORS if model in (robpen.DPD, robpen.LogDPD) else ["normal"]:
            found = replicate(one, options, "B-clean", model, {"errors": errors})
            table.setdefault(errors, {})[model.__name__] = 100 * found.coverage.mean()
    return pd.DataFrame(table)


def one_with_factors(rng: np.random.Generator) -> dict:
    """Three of 100 five-level factors matter, with level effects from -1 to 1; n = 300."""
    codes = rng.integers(5, size=(100, 300))
    y = sum(rng.permutation(np.linspace(-1, 1, 5))[codes[j]] for j in (0, 30, 60))
    y = y + 0.5 * rng.standard_normal(300) + 20 * (rng.permutation(300) < 30)
    data = {f"g{j}": np.array(list("abcde"))[levels] for j, levels in enumerate(codes)}
    support = robpen.dpd("y ~ .", data | {"y": y}).fit().support
    return {"exact": {name.split("[")[0] for name in support} == {"g0", "g30", "g60"}}


def factors(options: Namespace) -> pd.DataFrame:
    share = 100 * replicate(one_with_factors, options).exact.mean()
    return pd.DataFrame({"right factors %": {"default": share}})


def alpha(options: Namespace) -> pd.DataFrame:
    """The mean MSEE x 1e4 at fixed values of alpha, and with alpha chosen from the data."""
    table = {
        f"{value}": {
            scenario: 1e4
            * replicate(one, options, scenario, robpen.DPD, {"alpha": value}).msee.mean()
            for scenario in ("B-clean", "B-near-20", "B-t3")
        }
        for value in (0, 0.1, 0.3, 0.5, 1, "auto")
    }
    frame = pd.DataFrame(table)
    return frame.assign(**{"auto / best": frame.auto / frame.drop(columns="auto").min(axis=1)})


if __name__ == "__main__":
    run(__doc__, {part.__name__: part for part in (defaults, methods, densities, factors, alpha)})
