"""Prediction on real data, against the non-robust lasso. Needs --data."""

import warnings
from argparse import Namespace
from typing import Any

import numpy as np
import pandas as pd
from common import has_r, in_r, quietly, replicate, run, trimmed_error
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LassoCV
from sklearn.model_selection import KFold, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import robpen

FORMULAS = {
    "eyedata.csv": "y ~ .",
    "riboflavin.csv.gz": "y ~ .",
    "nci60.csv.gz": "KRT18 ~ .",
    "topgear.csv": "MPG ~ . - Maker - Model - Type",
}


def lasso(y: np.ndarray, X: np.ndarray, scaled: bool) -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        grid = LassoCV(alphas=30, eps=1e-2 if X.shape[1] > len(y) else 1e-3, tol=1e-3)
        return make_pipeline(StandardScaler(with_std=scaled), grid).fit(X, y)


def one(rng: np.random.Generator, y: np.ndarray, X: np.ndarray) -> dict:
    """Five folds, with a tenth of the training responses shifted by ten standard deviations."""
    errors: dict = {}
    for train, test in KFold(5, shuffle=True, random_state=rng.integers(2**31)).split(X):
        spoiled = y[train] + 10 * y.std() * (rng.permutation(len(train)) < round(len(train) / 10))
        net = robpen.DPD(spoiled, X[train], penalty="elastic_net")
        fits = {
            "scaled": lasso(y[train], X[train], True),
            "unscaled": lasso(y[train], X[train], False),
            "LassoCV, spoiled": lasso(spoiled, X[train], True),
            "default": robpen.DPD(spoiled, X[train]).fit(),
            "elastic net, CV": net.fit(criterion="cv", refit=False, progress=False),
        }
        for name, fit in fits.items():
            errors.setdefault(name, []).extend(y[test] - fit.predict(X[test]))
    return {name: trimmed_error(np.array(values)) for name, values in errors.items()}


def spoiled(options: Namespace) -> pd.DataFrame:
    """Test error relative to LassoCV on the unspoiled responses, with scaled columns or without,
    whichever does better."""
    table = {}
    for file, formula in FORMULAS.items():
        model = robpen.dpd(formula, pd.read_csv(options.data / file))
        found = replicate(one, options, model.endog, model.exog).mean()
        reference = found[["scaled", "unscaled"]]
        table[file.split(".")[0]] = found.drop(reference.index) / reference.min()
    return pd.DataFrame(table).T


def colon(options: Namespace) -> pd.DataFrame:
    """The share of tissue samples misclassified, over repeated stratified five-fold splits."""
    data = pd.read_csv(options.data / "colon.csv.gz")
    y, X = data.Y.to_numpy(float), np.log(data.drop(columns="Y").to_numpy())
    splits = [
        split
        for seed in range(options.samples)
        for split in StratifiedKFold(5, shuffle=True, random_state=options.seed + seed).split(X, y)
    ]

    def fits(penalty: str, **how: Any) -> list:
        models = (
            robpen.DPD(y[train], X[train], family="binomial", penalty=penalty)
            for train, _ in splits
        )
        return [
            quietly(lambda m=model: m.fit(progress=False, **how)).params.to_numpy()
            for model in models
        ]

    coefs = {"default": fits("auto"), "lasso, CV": fits("lasso", criterion="cv", refit=False)}
    if has_r():
        coefs["cv.glmnet"] = in_r(
            "cv.glmnet.binomial", [(y[train], X[train]) for train, _ in splits]
        )[1]
    wrong = {
        name: np.concatenate(
            [
                (b[0] + X[test] @ b[1:] > 0) != y[test]
                for b, (_, test) in zip(found, splits, strict=True)
            ]
        )
        for name, found in coefs.items()
    }
    return pd.DataFrame({"error rate %": {name: 100 * rows.mean() for name, rows in wrong.items()}})


if __name__ == "__main__":
    run(__doc__, {"spoiled": spoiled, "colon": colon}, samples=4)
