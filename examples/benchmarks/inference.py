"""How often each kind of interval and test is right."""

from argparse import Namespace

import numpy as np
import pandas as pd
from common import coverage, replicate, run

import robpen
from robpen.datasets import simulate

# Setting B, and 0.15 for x12, which is beside the strong x11.
WEAK = pd.Series([1.5, 0.5, 0, 1, 0, 0, 1.5, 0, 0, 0, 1, 0.15], [f"x{j}" for j in range(1, 13)])
KINDS = {
    "0.15": ["x12"],
    "its strong neighbour": ["x11"],
    "zeros beside the signal": ["x3", "x10", "x13"],
    "other zeros": ["x100", "x300"],
}


def one_weak(rng: np.random.Generator) -> dict:
    results = robpen.dpd("y ~ .", simulate("B-y", coef=WEAK, random_state=rng).data).fit()
    names = [name for kind in KINDS.values() for name in kind]
    truth = WEAK.reindex(names, fill_value=0.0)
    # An unselected column's naive interval is the point zero.
    bounds = {
        "conf_int": results.conf_int().reindex(names, fill_value=0.0).to_numpy(),
        "debias": results.debias(names, progress=False)[["lower", "upper"]].to_numpy(),
    }
    return {
        (method, kind): truth.between(*limits.T)[columns].mean()
        for method, limits in bounds.items()
        for kind, columns in KINDS.items()
    }


def weak(options: Namespace) -> pd.DataFrame:
    """Coverage % of 95% intervals in B-y with one more coefficient, of 0.15."""
    found = 100 * replicate(one_weak, options).mean()
    return found.set_axis(pd.MultiIndex.from_tuples(found.index)).unstack(sort=False)


def one_split(rng: np.random.Generator) -> dict:
    sample = simulate("B-y", coef=WEAK, random_state=rng)
    table = robpen.dpd("y ~ .", sample.data).fit().multi_split(progress=False)
    found = table.pvalue.to_numpy() <= 0.05
    return {
        "any false finding": found[sample.coef == 0].any(),
        "all four of size 1 or more found": found[sample.coef >= 1].all(),
        "0.5 found": found[1],
    }


def splits(options: Namespace) -> pd.DataFrame:
    """multi_split at the 5% level, on the same data."""
    return (100 * replicate(one_split, options).mean()).to_frame("% of samples")


def one_ordinary(rng: np.random.Generator) -> dict:
    sample, new = simulate("B-y", random_state=rng), simulate("B-clean", random_state=rng)
    model = robpen.DPD(sample.y, sample.X)
    found = {k: coverage(model.fit(cov_type=k), sample) for k in ("HC0", "HC2", "HC3", "model")}
    frame = model.fit().get_prediction(new.X).summary_frame()
    inside = (frame.obs_ci_lower <= new.y) & (new.y <= frame.obs_ci_upper)
    return found | {"prediction interval, clean new rows": inside.mean()}


def ordinary(options: Namespace) -> pd.DataFrame:
    """Coverage of 95% intervals in B-y."""
    return (100 * replicate(one_ordinary, options).mean()).to_frame("coverage %")


if __name__ == "__main__":
    run(__doc__, {"ordinary": ordinary, "weak": weak, "splits": splits})
