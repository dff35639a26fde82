"""How often the interval of a kept treatment covers, and those of dependent rows."""

from argparse import Namespace

import numpy as np
import pandas as pd
from common import replicate, run
from scipy import signal, special

import robpen

EFFECT = 0.5
SHAPES = [(200, 50), (1000, 20), (150, 500)]
# The slopes of three confounders, in the treatment and in y.
CONFOUNDING = {"weak in y": (1.0, 0.2), "strong in y": (1.0, 1.0), "weak in both": (0.3, 0.15)}


def trial(rng, n, p, in_treatment, in_y):
    """Columns, a treatment that three of them drive, and the linear predictor."""
    data = pd.DataFrame(rng.normal(size=(n, p))).add_prefix("x")
    common = data.x0 + data.x1 + data.x2
    treated = in_treatment * common + rng.normal(size=n)
    return data.assign(treated=treated), EFFECT * treated + in_y * common + 0.5 * data.x3


def interval(results, name, truth):
    lower, upper = results.conf_int().loc[name]
    return {"covered": lower <= truth <= upper, "width": upper - lower}


def one_linear(rng, n, p, slopes, outliers):
    data, eta = trial(rng, n, p, *slopes)
    data["y"] = eta + rng.normal(size=n) + 20 * (data.index < outliers * n)
    results = robpen.dpd("y ~ .", data, unpenalized="treated").fit(progress=False)
    return interval(results, "treated", EFFECT)


def linear(options: Namespace) -> pd.DataFrame:
    """Coverage % in the linear model, clean and with 5% outliers."""
    found = {
        f"{n} x {p}, {kind}": {
            name: 100 * replicate(one_linear, options, n, p, slopes, outliers).covered.mean()
            for name, slopes in CONFOUNDING.items()
        }
        for n, p in SHAPES
        for kind, outliers in (("clean", 0), ("outliers", 0.05))
    }
    return pd.DataFrame(found).T


def one_unconfounded(rng, n, p):
    data, eta = trial(rng, n, p, 0.0, 1.0)
    data["y"] = eta + rng.normal(size=n)
    kept = robpen.dpd("y ~ .", data, unpenalized="treated").fit(progress=False)
    oracle = robpen.dpd("y ~ treated + x0 + x1 + x2 + x3", data, penalty=None).fit()
    found = interval(kept, "treated", EFFECT)
    return found | {"oracle": interval(oracle, "treated", EFFECT)["width"]}


def unconfounded(options: Namespace) -> pd.DataFrame:
    """With a randomized treatment: coverage %, and the width over that on the true columns."""
    found = {}
    for n, p in SHAPES:
        means = replicate(one_unconfounded, options, n, p).mean()
        width = means["width"] / means["oracle"]
        found[f"{n} x {p}"] = {"coverage %": 100 * means["covered"], "relative width": width}
    return pd.DataFrame(found).T


def one_other(rng, family, slopes):
    data, eta = trial(rng, 400, 50, *slopes)
    # At half its size, the predictor gives odds and rates that are seen in practice.
    eta, arguments = eta / 2, {}
    if family == "binomial":
        data["y"] = rng.random(len(eta)) < special.expit(eta)
    elif family == "poisson":
        data["y"] = rng.poisson(np.exp(eta))
    else:
        life, end = np.exp(eta) * rng.weibull(1.5, len(eta)), rng.exponential(2, len(eta))
        data["y"], arguments = np.minimum(life, end), {"status": life <= end}
    model = robpen.dpd("y ~ .", data, family=family, unpenalized="treated", **arguments)
    return interval(model.fit(progress=False), "treated", EFFECT / 2)


def families(options: Namespace) -> pd.DataFrame:
    """Coverage % for binary, count and censored responses at 400 x 50."""
    found = {
        family: {
            name: 100 * replicate(one_other, options, family, slopes).covered.mean()
            for name, slopes in CONFOUNDING.items()
        }
        for family in ("binomial", "poisson", "weibull")
    }
    return pd.DataFrame(found).T


def one_series(rng):
    series = signal.lfilter([1], [1, -0.8], rng.normal(size=(400, 11)), axis=0)[100:]
    data = pd.DataFrame(series[:, :10]).add_prefix("x")
    model = robpen.dpd("y ~ .", data.assign(y=data.x0 + series[:, 10]), unpenalized="x0")
    return {
        "allowed for": interval(model.fit(cov_type="HAC"), "x0", 1.0)["covered"],
        "ignored": interval(model.fit(), "x0", 1.0)["covered"],
    }


def one_clustered(rng, count):
    site = np.arange(25 * count) // 25
    shared = rng.normal(size=(count, 11))[site]
    data = pd.DataFrame(shared[:, :10] + rng.normal(size=(len(site), 10))).add_prefix("x")
    data["y"] = data.x0 + shared[:, 10] + rng.normal(size=len(site))
    model = robpen.dpd("y ~ .", data, unpenalized="x0")
    clustered = model.fit(cov_type="cluster", cov_kwds={"groups": site})
    return {
        "allowed for": interval(clustered, "x0", 1.0)["covered"],
        "ignored": interval(model.fit(), "x0", 1.0)["covered"],
    }


def dependent(options: Namespace) -> pd.DataFrame:
    """Coverage % of a kept slope among ten columns that share the errors' dependence."""
    found = {"300 rows of AR(0.8) series": replicate(one_series, options).mean()}
    for count in (8, 20):
        found[f"{count} clusters of 25"] = replicate(one_clustered, options, count).mean()
    return 100 * pd.DataFrame(found).T


if __name__ == "__main__":
    parts = (linear, unconfounded, families, dependent)
    run(__doc__, {part.__name__: part for part in parts}, samples=400)
