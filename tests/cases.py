"""Data and model settings that several test files share."""

import numpy as np
import pandas as pd
from scipy import special

import robpen

SLOPES = np.array([0.9, -0.7])
FAMILIES = ["gaussian", "binomial", "poisson", "gamma", "negative_binomial"]

# Every model class with every family that it takes.
MODELS = [
    *((robpen.DPD, {"family": family}) for family in FAMILIES),
    *((robpen.LogDPD, {"family": family}) for family in FAMILIES),
    *((robpen.Bregman, {"family": family}) for family in FAMILIES),
    (robpen.Renyi, {}),
    (robpen.Renyi, {"family": "poisson"}),
    (robpen.MDLasso, {}),
    *((robpen.DPD, {"errors": errors}) for errors in ("laplace", "logistic", "t")),
]
ROBUST = [model for model in MODELS if model[0] is not robpen.Bregman]


def label(model):
    return "-".join([model[0].__name__, *map(str, model[1].values())])


def respond(eta, family, rng):
    """Draw a response of the family."""
    if family == "gaussian":
        return eta + 0.5 * rng.standard_normal(len(eta))
    if family == "binomial":
        return (rng.random(len(eta)) < special.expit(2 * (eta - 1))).astype(float)
    if family == "gamma":
        return rng.gamma(5, np.exp(eta) / 5)
    noise = rng.gamma(4, 1 / 4, len(eta)) if family == "negative_binomial" else 1
    return rng.poisson(np.exp(eta + 0.5) * noise).astype(float)


def draw(family="gaussian", n=200, p=6, seed=4):
    """A response that depends on the first two of p normal columns."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p))
    return respond(1 + X[:, :2] @ SLOPES, family, rng), X


def draw_for(model, **options):
    return draw(model[1].get("family", "gaussian"), **options)


def frame(y, X):
    return pd.DataFrame(X).add_prefix("x").assign(y=y)


def base(seed=0, n=60):
    """Ten normal columns and y = 1 + 3 x0 - 2 x1 + N(0, 0.5^2)."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, 10))
    return frame(1 + 3 * X[:, 0] - 2 * X[:, 1] + 0.5 * rng.standard_normal(n), X)
