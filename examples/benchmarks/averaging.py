"""The errors, probabilities and predictions of the average. The suite needs --data."""

import runpy
from argparse import Namespace
from typing import Any

import numpy as np
import pandas as pd
from common import coverage, oracle, quietly, replicate, run, squared_error
from joblib import Parallel, delayed

import robpen
from robpen.datasets import simulate

B = np.array([1.5, 0.5, 0, 1, 0, 0, 1.5, 0, 0, 0, 1])
SETTINGS: dict[str, dict] = {
    "as it is": {},
    "a quarter of the size": {"coef": B / 4},
    "correlation 0.9": {"correlation": 0.9},
    "no signal": {"coef": 0 * B},
}
MIXED = [
    ("B-y", {"coef": B / 4}),
    ("B-x", {"coef": B / 3}),
    ("B-near", {"coef": B / 2, "correlation": 0.9}),
    ("B-clean", {"coef": np.tile([0.25, 0, 0, -0.25, 0], 5), "n": 150, "p": 100}),
    ("B-t3", {"coef": B / 6, "n": 300, "p": 1000}),
    ("C-y", {}),
    ("noise", {}),
]


def one(rng: np.random.Generator, setting: dict) -> dict:
    sample = simulate("B-y", random_state=rng, **setting)
    results = robpen.DPD(sample.y, sample.X).fit()
    average = results.average(progress=False)
    true = sample.coef[average.inclusion.index.get_indexer(average.discoveries(0.1).index)] != 0
    return {
        "oracle": squared_error(oracle(sample), sample) or np.nan,
        "selected / oracle": squared_error(results.params, sample),
        "average / oracle": squared_error(average.params, sample),
        "coverage %": 100 * coverage(average, sample),
        "true discoveries at 10%": true.sum(),
        "false discovery rate %": 100 * (~true).sum() / max(len(true), 1),
    }


def errors(options: Namespace) -> pd.DataFrame:
    table = pd.DataFrame(
        {name: replicate(one, options, each).mean() for name, each in SETTINGS.items()}
    ).T
    table.iloc[:, 1:3] = table.iloc[:, 1:3].div(table["oracle"], axis=0)
    return table.drop(columns="oracle")


def probabilities(rng: np.random.Generator) -> dict:
    scenario, setting = MIXED[rng.integers(len(MIXED))]
    sample = simulate(scenario, random_state=rng, **setting)
    return {
        "inclusion": robpen.DPD(sample.y, sample.X).fit().inclusion.to_numpy(),
        "true": sample.coef != 0,
    }


def calibration(options: Namespace) -> pd.DataFrame:
    options = Namespace(**vars(options) | {"samples": 2 * options.samples})
    found = pd.DataFrame(
        dict(replicate(probabilities, options).apply(np.hstack, result_type="reduce"))
    )
    fifths = pd.cut(found["inclusion"], np.linspace(0, 1, 6).round(1), include_lowest=True)
    table = found.groupby(fifths, observed=False).agg(["mean", "size"]).iloc[:, [0, 2, 1]]
    labels = [f"{k / 5:g} to {(k + 1) / 5:g}" for k in range(5)]
    return pd.DataFrame(
        table.to_numpy().round(3), labels, ["mean probability", "share true", "columns"]
    )


def scored(script: Any, name: str, family: str, spoiled: bool, averaged: bool) -> float:
    tools = runpy.run_path(script)
    return quietly(tools["score"], *tools["load"](name), family, spoiled, averaged)


def suite(options: Namespace) -> pd.DataFrame:
    folder = options.data / "suite"
    sets = pd.read_csv(folder / "baselines.csv", index_col="name")
    table = pd.DataFrame(
        {
            f"{method}, {state}": Parallel(options.jobs)(
                delayed(scored)(
                    folder / "score.py", name, family, state == "spoiled", method == "average"
                )
                for name, family in sets["family"].items()
            )
            for method in ("selected", "average")
            for state in ("clean", "spoiled")
        },
        sets.index,
    ).div(sets["baseline"], axis=0)
    kinds = sets["family"].map({"gaussian": "13 linear", "binomial": "5 binary"})
    means, worst = np.exp(np.log(table).groupby(kinds).mean()), table.groupby(kinds).max()
    return pd.concat(
        [means.rename("{}: geometric mean".format), worst.rename("{}: worst".format)]
    ).sort_index()


if __name__ == "__main__":
    run(__doc__, {"errors": errors, "calibration": calibration, "suite": suite})
