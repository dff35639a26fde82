"""What each part of the search earns: how often the true terms are found, with it and without."""

from argparse import Namespace
from contextlib import ExitStack
from unittest.mock import patch

import numpy as np
import pandas as pd
from common import oracle, replicate, run, squared_error
from hard_cases import CASES, WITHOUT, many_slopes

import robpen


def one(rng: np.random.Generator, case: str, without: str) -> dict:
    y, X, truth, options = CASES[case](rng)
    with ExitStack() as stack:
        for arguments in WITHOUT[without]:
            stack.enter_context(patch.object(*arguments))
        slopes = robpen.DPD(y, X, **options).fit().params.to_numpy()[1:]
    k = len(truth)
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
