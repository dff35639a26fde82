"""Classes, survival times and detection limits, beside glmnet. The real data need --data."""

from argparse import Namespace
from functools import partial

import numpy as np
import pandas as pd
from common import has_r, in_r, quietly, replicate, run, seconds
from joblib import Parallel, delayed
from sklearn.model_selection import StratifiedKFold, train_test_split

import robpen
from robpen.datasets import simulate
from robpen.inference.concordance import of_pairs

# Each true column raises the logit of one class, and lowers that of another.
LOGITS = 1.5 * np.array([[1, -1, 0, 0], [0, 1, -1, 0], [0, 0, 1, -1], [-1, 0, 0, 1], [1, 0, -1, 0]])


def labels(rng: np.random.Generator, wrong: float = 0.05) -> tuple:
    """400 rows and 1,000 columns; the surest labels are changed at random."""
    X, coef = simulate("B-clean", 400, 1000, random_state=rng).X, np.zeros((1000, 4))
    coef[[0, 1, 3, 6, 10]] = LOGITS
    logits = X @ coef
    y = np.argmax(logits + rng.gumbel(size=logits.shape), axis=1)
    sure = logits[np.arange(400), y] - np.logaddexp.reduce(logits, axis=1)
    changed = np.argsort(-sure)[: int(400 * wrong)]
    y[changed] = (y[changed] + rng.integers(1, 4, len(changed))) % 4
    return y, X, coef, {"family": "multinomial"}


def censored(rng: np.random.Generator, family: str, spoiled: bool = True) -> tuple:
    """250 rows and 500 columns, with 0.6 of Setting B's slopes and a sigma of 0.5."""
    sample = simulate("B-clean", 250, 500, random_state=rng)
    X, coef = sample.X, 0.6 * sample.coef
    if family == "tobit":
        y = X @ coef + 0.5 * rng.standard_normal(250)
        limit = np.quantile(y, 0.3)
        y[: 25 * spoiled] += 20
        return np.maximum(y, limit), X, coef, {"left_censored": y < limit}
    errors = np.log(rng.exponential(size=250)) if family == "weibull" else rng.normal(size=250)
    times, ends = np.exp(X @ coef + 0.5 * errors), rng.lognormal(0.8, 1.5, 250)
    y = np.minimum(times, ends)
    y[: 20 * spoiled] *= 365
    return y, X, coef, {"family": family, "status": times <= ends}


SCENARIOS = {
    "classes, clean": partial(labels, wrong=0),
    "classes, 5% wrong": labels,
    "Weibull, clean": partial(censored, family="weibull", spoiled=False),
    "Weibull, 8% in days": partial(censored, family="weibull"),
    "lognormal, 8% in days": partial(censored, family="lognormal"),
    "Tobit, clean": partial(censored, family="tobit", spoiled=False),
    "Tobit, 10% outliers": partial(censored, family="tobit"),
}


def centered_error(slopes: np.ndarray, coef: np.ndarray) -> float:
    gaps = slopes - coef
    return np.sum((gaps - gaps.mean(axis=1, keepdims=True) if gaps.ndim > 1 else gaps) ** 2)


def one(rng: np.random.Generator, name: str) -> dict:
    y, X, coef, given = SCENARIOS[name](rng)
    results = robpen.DPD(y, X, **given).fit()
    slopes, bounds = results.params.to_numpy()[1:], results.conf_int()
    true = np.flatnonzero(coef.reshape(len(coef), -1).any(axis=1))
    names = [f"x{j + 1}" for j in true]
    truth, index = coef[true], names
    if coef.ndim > 1:
        slopes, truth = np.insert(slopes, 0, 0, axis=1), (truth[:, 1:] - truth[:, :1]).T.ravel()
        index = pd.MultiIndex.from_product([[1, 2, 3], names])
    bounds = bounds.reindex(index)
    return {
        "exact support %": 100 * (results.support.tolist() == names),
        "coverage %": 100 * np.mean((bounds[0] <= truth) & (truth <= bounds[1])),
        "squared error": centered_error(slopes, coef),
    }


def accuracy(options: Namespace) -> pd.DataFrame:
    return pd.DataFrame({name: replicate(one, options, name).mean() for name in SCENARIOS}).T


def fitted(y: np.ndarray, X: np.ndarray, given: dict) -> robpen.Results:
    return robpen.DPD(y, X, **given).fit()


def peer(options: Namespace) -> pd.DataFrame:
    """Eight samples each, but one for Cox's model, which takes a minute.

    Tobit's peer takes the limits for values."""
    table = {}
    for name, method in [
        ("classes, 5% wrong", "cv.glmnet.multinomial"),
        ("Weibull, 8% in days", "cv.glmnet.cox"),
        ("Tobit, 10% outliers", "cv.glmnet"),
    ] * has_r():
        samples = [SCENARIOS[name](rng) for rng in np.random.default_rng(options.seed).spawn(8)]
        own = np.median([seconds(partial(fitted, y, X, given), 3) for y, X, _, given in samples])
        problems = [(y * (2 * given.get("status", 1) - 1), X) for y, X, _, given in samples]
        times, coefs = in_r(method, problems[: 1 if "cox" in method else None])
        table[name] = {"robpen, s": own, "cv.glmnet / robpen": np.median(times) / own}
        if "classes" in name:
            errors = [centered_error(c.reshape(4, -1).T[1:], samples[0][2]) for c in coefs]
            table[name]["cv.glmnet's squared error"] = np.mean(errors)
    return pd.DataFrame(table).T


def misclassified(y: np.ndarray, X: np.ndarray, seed: int) -> np.ndarray:
    wrong = np.zeros(2)
    for train, test in StratifiedKFold(5, shuffle=True, random_state=seed).split(X, y):
        results = quietly(fitted, y[train], X[train], {"family": "multinomial"})
        for k, model in enumerate((results, quietly(partial(results.average, progress=False)))):
            wrong[k] += np.sum(model.predict(X[test]).idxmax(axis=1) != y[test])
    return wrong


def srbct(options: Namespace) -> pd.DataFrame:
    """Tumours misclassified, of 83, in six runs of five-fold cross-validation."""
    data = pd.read_csv(options.data / "srbct.csv.gz")
    y, X = data.pop("y").to_numpy(), data.to_numpy()
    runs = Parallel(options.jobs)(delayed(misclassified)(y, X, options.seed + k) for k in range(6))
    return pd.DataFrame(runs, columns=["selected", "average"]).agg(["mean", "max"]).T


def predicted(y: np.ndarray, status: np.ndarray, X: np.ndarray, new: np.ndarray) -> list:
    results = quietly(fitted, y, X, {"family": "weibull", "status": status})
    models = results, quietly(partial(results.average, progress=False))
    return [model.predict(new, which="linear").to_numpy() for model in models]


def gse7390(options: Namespace) -> pd.DataFrame:
    """Concordance on a held-out third, over 40 splits. Only training times are spoiled."""
    data = pd.read_csv(options.data / "gse7390.csv.gz")
    y, status = data.pop("t.tdm").to_numpy(float), data.pop("e.tdm").to_numpy(float)
    X, table = pd.get_dummies(data, drop_first=True).to_numpy(float), {}
    splits = [
        train_test_split(range(len(y)), test_size=1 / 3, stratify=status, random_state=seed)
        for seed in options.seed + np.arange(40)
    ]
    for state, factor in (("clean", 1), ("a tenth times 365", 365), ("a tenth over 365", 1 / 365)):
        times = [y[at] * np.where(np.arange(len(at)) % 10, 1, factor) for at, _ in splits]
        given = [(t, status[at], X[at], X[new]) for t, (at, new) in zip(times, splits, strict=True)]
        etas = Parallel(options.jobs)(delayed(predicted)(*each) for each in given)
        if has_r():
            coefs = in_r("cv.glmnet.cox", [(t * (2 * s - 1), x) for t, s, x, _ in given])[1]
            etas = [[*own, -g[3] @ c] for own, g, c in zip(etas, given, coefs, strict=True)]
        scores = [
            [of_pairs(y[new], 1 - status[new], eta, np.ones(len(new))) for eta in each]
            for each, (_, new) in zip(etas, splits, strict=True)
        ]
        names = "selected", "average", "Cox cv.glmnet"
        table[state] = dict(zip(names, np.mean(scores, axis=0).round(3), strict=False))
    return pd.DataFrame(table).T


if __name__ == "__main__":
    run(__doc__, {part.__name__: part for part in (accuracy, peer, srbct, gse7390)})
