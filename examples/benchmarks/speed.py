"""Time and memory on one thread, beside peers in the same run."""

import os
import subprocess
import sys
import tempfile
import time
import warnings
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np
import pandas as pd
from common import has_r, in_r, measured, run, seconds
from matplotlib import pyplot
from scipy import sparse
from sklearn.linear_model import LassoCV
from threadpoolctl import threadpool_limits

import robpen
from robpen.datasets import simulate
from robpen.sklearn import DPDRegressor

SHAPES = [(100, 500), (200, 20_000), (5_000, 1_000), (200_000, 20)]
VARIANT_SHAPES = [(150, 300), (150, 10_000), (2_000, 500), (30_000, 30)]


def whole(data: pd.DataFrame, **options: Any) -> str:
    return str(robpen.dpd("y ~ .", data, **options).fit().summary())


def bare(y: Any, X: Any) -> robpen.Results:
    return robpen.DPD(y, X).fit()


def on_arrays(y: Any, X: Any) -> str:
    return str(bare(y, X).summary())


def multiple(work: Callable[[], Any], unit: Callable[[], Any]) -> float:
    """One time over another. The two take turns, since the machine's pace drifts."""
    return float(np.median([seconds(work, 1) / seconds(unit, 1) for _ in range(3)]))


def python_peers() -> dict[str, Callable[[Any, Any], Any]]:
    peers = {"LassoCV": lambda y, X: LassoCV(cv=10, eps=0.01).fit(X, y)}
    if find_spec("skglm"):
        from skglm import MCPRegression

        def path(y: Any, X: Any) -> Any:
            top = np.abs((y - y.mean()) @ X).max() / len(y)
            return MCPRegression().path(X, y, top * np.geomspace(1, 0.05, 30))

        peers["skglm MCP path"] = path
    return peers


def peers(options: Namespace) -> pd.DataFrame:
    """Seconds on B-y data: the median over samples, each timed warm."""
    table, r = {}, has_r()
    for n, p in SHAPES:
        count = 15 if n * p < 1e5 else 2
        samples = [simulate("B-y", n, p, random_state=options.seed + k) for k in range(count)]
        problems = [(sample.y, sample.X) for sample in samples]
        ours = {
            "formula": [partial(whole, sample.data) for sample in samples],
            "arrays": [partial(on_arrays, *problem) for problem in problems],
            "scikit-learn": [partial(DPDRegressor().fit, X, y) for y, X in problems],
        }
        row = {
            name: np.median([seconds(work, 3) for work in works]) for name, works in ours.items()
        }
        with warnings.catch_warnings(action="ignore"):
            row |= {
                name: seconds(partial(f, *problems[0]), 1) for name, f in python_peers().items()
            }
        for method in (["cv.glmnet"] + ["rlars"] * (n == 100) + ["lmrob"] * (p == 20)) * r:
            row[method] = np.median(in_r(method, problems)[0])
            row[f"{method} / formula"] = row[method] / row["formula"]
        table[f"{n:,} x {p:,}"] = row
    return pd.DataFrame(table)


def tasks(options: Namespace) -> pd.DataFrame:
    """Seconds for the other fits that have a peer in glmnet."""
    table = {}
    for name, scenario, family, fitting in [
        ("Poisson, 200 x 500", "poisson-y", "poisson", {}),
        ("logistic, 400 x 1,000", "logit-flip", "binomial", {}),
        ("ten-fold CV, 100 x 500", "B-y", "gaussian", {"criterion": "cv"}),
        (
            "ten-fold CV of the lasso, 100 x 500",
            "B-y",
            "gaussian",
            {"criterion": "cv", "refit": False},
        ),
    ]:
        samples = [simulate(scenario, random_state=options.seed + k) for k in range(15)]
        penalty = "lasso" if "lasso" in name else "auto"
        models = [
            partial(robpen.dpd, "y ~ .", s.data, family=family, penalty=penalty) for s in samples
        ]
        times = [seconds(lambda m=m, f=fitting: str(m().fit(**f).summary()), 3) for m in models]
        table[name] = {"robpen": np.median(times)}
        if has_r():
            method = "cv.glmnet" + f".{family}" * (family != "gaussian")
            table[name]["cv.glmnet"] = np.median(in_r(method, [(s.y, s.X) for s in samples], 2)[0])
    return pd.DataFrame(table).T


def best_subsets(options: Namespace) -> pd.DataFrame | None:
    """Seconds for abess on the clean response, and for robpen's fit with the outliers."""
    if not find_spec("abess"):
        return None
    from abess import LinearRegression

    table = {}
    for n, p in SHAPES:
        peer, times = LinearRegression(path_type="gs", s_min=0, s_max=min(p, 30)), []
        for seed in options.seed + np.arange(15 if n * p < 1e5 else 4):
            clean, spoiled = (
                simulate(name, n, p, random_state=seed) for name in ("B-clean", "B-y")
            )
            works = partial(peer.fit, clean.X, clean.y), partial(bare, spoiled.y, spoiled.X)
            times.append([seconds(work, 3, 2.0) for work in works])
        theirs, ours = np.median(times, axis=0)
        table[f"{n:,} x {p:,}"] = {"abess": theirs, "robpen": ours, "abess / robpen": theirs / ours}
    return pd.DataFrame(table)


def scattered(rng: np.random.Generator, n: int, p: int, cells: int) -> Any:
    places = tuple(rng.integers([[n], [p]], size=(2, cells)))
    return sparse.csc_array((rng.standard_normal(cells), places), (n, p))


def spoiled_response(rng: np.random.Generator, X: Any) -> np.ndarray:
    y = X[:, :5] @ np.array([3, 2, 2, 3, 2.0]) + 0.5 * rng.standard_normal(X.shape[0])
    return y + 20 * (np.arange(len(y)) % 10 == 0)


def drawn_path(results: robpen.Results) -> None:
    figure = results.plot_path()
    figure.canvas.draw()
    pyplot.close(figure)


def after_fit(y: Any, X: Any, work: Callable[[robpen.Results], Any]) -> float:
    """The time of some work on a new result, over that of its fit. The first round warms up."""
    ratios = []
    for _ in range(4):
        start, results, fitted = time.perf_counter(), bare(y, X), time.perf_counter()
        work(results)
        ratios.append((time.perf_counter() - fitted) / (fitted - start))
    return float(np.median(ratios[1:]))


def beyond(options: Namespace) -> pd.DataFrame:
    """Seconds for a fit by arrays, and the time of what follows it as a multiple of that."""
    rng, table = np.random.default_rng(options.seed), {}
    samples = {f"{n:,} x {p:,}": simulate("B-y", n, p, random_state=rng) for n, p in SHAPES}
    problems = {name: (sample.y, sample.X) for name, sample in samples.items()}
    for n, p in [(5_000, 20_000), (20_000, 100_000)]:
        X = scattered(rng, n, p, 20 * p)
        problems[f"{n:,} x {p:,}, sparse"] = spoiled_response(rng, X), X
    for name, (y, X) in problems.items():
        fit = partial(bare, y, X)
        row = table[name] = {"fit, s": seconds(fit)}
        row["path"] = after_fit(y, X, lambda results: results.path)
        row["plot_path, drawn"] = after_fit(y, X, drawn_path)
        if name in samples:
            row["all of formula, fit and summary"] = multiple(
                partial(whole, samples[name].data), fit
            )
            row["average"] = after_fit(y, X, lambda results: results.average(progress=False))
    return pd.DataFrame(table).T


def effort(options: Namespace) -> pd.DataFrame:
    """Milliseconds for a fit by arrays over 20 samples, and that of the textbook model as given."""
    strict = {
        "gaussian": {"errors": "normal", "spread": None, "alpha": 0.3},
        "poisson": {"dispersion": 0, "zero_inflation": False, "alpha": 0.3},
    }
    table = {}
    for name, scenario, arguments in [
        ("B-y", "B-y", {}),
        ("15 slopes, y", "B-y", {"coef": np.tile([1, 0, 0, 0, 0], 15)}),
        ("noise", "noise", {}),
        ("B-y, 5,000 x 100", "B-y", {"n": 5000, "p": 100}),
        ("poisson-y", "poisson-y", {}),
        ("skewed, with a spread", "B-clean", {"n": 500, "p": 100}),
    ]:
        family, times = "poisson" if "poisson" in name else "gaussian", []
        for rng in np.random.default_rng(options.seed).spawn(20):
            sample = simulate(scenario, random_state=rng, **arguments)
            y, X = sample.y, sample.X
            if "skewed" in name:
                y = X @ sample.coef + (rng.gamma(2, size=len(y)) - 2) * np.exp(X[:, 50] / 2)
            models = (robpen.DPD(y, X, family=family, **given) for given in ({}, strict[family]))
            times.append([1e3 * seconds(model.fit, 3, 0.3) for model in models])
        default, given = np.transpose(times)
        table[name] = {"median": np.median(default), "longest": default.max()}
        table[name]["mean / textbook model's"] = default.mean() / given.mean()
    return pd.DataFrame(table).T


def large(options: Namespace) -> pd.DataFrame:
    rng, table = np.random.default_rng(options.seed), {}
    matrices = {
        "500 x 500,000, float32": lambda: rng.standard_normal((500, 500_000), dtype=np.float32),
        "20,000 x 200,000, sparse": lambda: scattered(rng, 20_000, 200_000, 4_000_000),
    }
    for name, make in matrices.items():
        X = make()
        y = spoiled_response(rng, X)
        size = X.data.nbytes + X.indices.nbytes if sparse.issparse(X) else X.nbytes
        product = seconds(partial(X.T.__matmul__, y.astype(X.dtype)))
        row = measured(partial(on_arrays, y, X))
        found = robpen.DPD(y, X).fit().support.tolist() == ["x1", "x2", "x3", "x4", "x5"]
        table[name] = row | {"X, MB": size / 1e6, "time / (X.T @ r)": row["seconds"] / product}
        table[name]["exact support"] = "yes" if found else "no"
    return pd.DataFrame(table).T


def growth(options: Namespace) -> pd.DataFrame:
    table = {}
    for n, p in [
        (20_000, 20),
        (200_000, 20),
        (2_000_000, 20),
        (200, 2_000),
        (200, 20_000),
        (200, 200_000),
    ]:
        sample, row = simulate("B-y", n, p, random_state=options.seed), {}
        works = {"fit": partial(bare, sample.y, sample.X), "whole": partial(whole, sample.data)}
        for name, work in works.items():
            took, peak = measured(work).values()
            row |= {f"{name}, s": took, f"{name}, extra memory / X": 1e6 * peak / sample.X.nbytes}
        table[f"{n:,} x {p:,}"] = row
    return pd.DataFrame(table).T


def variants(options: Namespace) -> pd.DataFrame:
    """Time as a multiple of the default fit and its summary, by formula / by arrays."""
    models: dict[str, tuple] = {
        m.__name__: (m, {}, {}) for m in (robpen.Renyi, robpen.MDLasso, robpen.Bregman)
    }
    models |= {f"errors={e}": (robpen.DPD, {"errors": e}, {}) for e in ("laplace", "logistic", "t")}
    models |= {
        f"penalty={k}": (robpen.DPD, {"penalty": k}, {})
        for k in robpen.penalties.BY_NAME
        if k != "l0"
    }
    models |= {
        f"family={f}": (robpen.DPD, {"family": f}, {})
        for f in ("binomial", "poisson", "gamma", "negative_binomial")
    }
    models["binomial ridge"] = (robpen.DPD, {"family": "binomial", "penalty": "ridge"}, {})
    models["alpha=auto"] = (robpen.DPD, {"alpha": "auto"}, {})
    for name, value in [
        ("refit", False),
        ("start", "rlars"),
        ("criterion", "hbic"),
        ("criterion", "cv"),
    ]:
        models[f"{name}={value}"] = (robpen.DPD, {}, {name: value})
    table: dict = {}
    for n, p in VARIANT_SHAPES:
        shape = f"{n:,} x {p:,}"
        sample, rng = (
            simulate("B-y", n, p, random_state=options.seed),
            np.random.default_rng(options.seed),
        )
        X, data, eta = sample.X, sample.data, sample.X @ sample.coef
        mean = np.exp(1 + eta / 3) + 50 * sample.outliers
        responses = {
            "gaussian": sample.y,
            "binomial": 1.0 * (eta + rng.logistic(size=n) > 0),
            "poisson": rng.poisson(mean),
            "gamma": rng.gamma(5, mean / 5),
            "negative_binomial": rng.poisson(rng.gamma(5, mean / 5)),
        }
        units = partial(whole, data), partial(on_arrays, sample.y, X)
        took = " / ".join(f"{1e3 * seconds(unit):.0f}" for unit in units)
        column = table[shape] = {"default, ms": took}
        for name, (model, arguments, fitting) in models.items():
            y = responses[arguments.get("family", "gaussian")]
            builds = partial(model.from_formula, "y ~ .", data.assign(y=y)), partial(model, y, X)
            column[name] = _ratios([partial(_fit, b, arguments, fitting) for b in builds], units)
        fits = [(robpen.dpd("y ~ .", data).fit(), data), (robpen.DPD(sample.y, X).fit(), X)]
        for name, work in AFTER_THE_FIT.items():
            column[name] = _ratios([partial(work, *fit) for fit in fits], units)
    return pd.DataFrame(table)


AFTER_THE_FIT = {
    "predict": lambda results, rows: results.predict(rows),
    "get_influence": lambda results, rows: robpen.results.Influence(
        results._record
    ).summary_frame(),
    "debias, one term": lambda results, rows: results.debias("x3"),
    "multi_split, per split": lambda results, rows: results.multi_split(1, progress=False),
}


def _fit(build: Callable[..., Any], arguments: dict, fitting: dict) -> str:
    return str(build(**arguments).fit(progress=False, **fitting).summary())


def _ratios(works: Any, units: Any) -> str:
    return " / ".join(f"{multiple(*pair):.1f}" for pair in zip(works, units, strict=True))


def workers(options: Namespace) -> pd.DataFrame:
    """Seconds with one worker and with two."""
    table = {}
    for n, p in [(100, 500), (400, 5_000)]:
        model = robpen.dpd("y ~ .", simulate("B-y", n, p, random_state=options.seed).data)
        for name, work in [
            ("CV", partial(model.fit, criterion="cv")),
            ("multi_split", model.fit().multi_split),
        ]:
            one, two = (seconds(partial(work, n_jobs=jobs, progress=False)) for jobs in (1, 2))
            table[f"{name}, {n} x {p:,}"] = {
                "n_jobs=1": one,
                "n_jobs=2": two,
                "speed-up": one / two,
            }
    return pd.DataFrame(table).T


def startup(options: Namespace) -> pd.DataFrame:
    """Seconds for a new process."""
    fit = (
        "import robpen; print(robpen.dpd('y ~ .', robpen.datasets.simulate().data).fit().summary())"
    )
    with tempfile.TemporaryDirectory() as cache:

        def process(code: str) -> float:
            start = time.perf_counter()
            environment = os.environ | {"NUMBA_CACHE_DIR": cache}
            subprocess.run(
                [sys.executable, "-c", code], env=environment, check=True, capture_output=True
            )
            return time.perf_counter() - start

        table = {"import and first fit, compiling": process(fit)}
        table["import and first fit"] = np.median([process(fit) for _ in range(5)])
        table["import statsmodels.api"] = np.median(
            [process("import statsmodels.api") for _ in range(5)]
        )
    return pd.DataFrame({"seconds": table})


if __name__ == "__main__":
    os.environ |= dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")
    with threadpool_limits(1):
        parts = (
            peers,
            best_subsets,
            tasks,
            beyond,
            effort,
            large,
            growth,
            variants,
            workers,
            startup,
        )
        run(__doc__, {part.__name__: part for part in parts})
