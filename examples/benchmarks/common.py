"""What the benchmarks share: options, replication, peers in R and tables."""

import argparse
import shutil
import subprocess
import tempfile
import time
import tracemalloc
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import stats
from tqdm.auto import tqdm

from robpen.datasets import Sample, simulate
from robpen.exceptions import RobpenWarning


def run(description: str, parts: dict[str, Callable[..., Any]], samples: int = 200) -> None:
    """Print the table of each part that the command line names, or of all."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("parts", nargs="*", metavar="part", help=f"any of {', '.join(parts)}")
    parser.add_argument("--samples", type=int, default=samples)
    parser.add_argument("--seed", type=int, default=2027)
    parser.add_argument("--jobs", type=int, default=-1)
    parser.add_argument("--data", type=Path, help="the folder that holds the real data sets")
    options = parser.parse_args()
    for name in options.parts or parts:
        table = parts[name](options)
        if table is not None:
            print(f"\n{name}\n\n{markdown(table)}", flush=True)


def replicate(one: Callable[..., dict], options: argparse.Namespace, *setting: Any) -> pd.DataFrame:
    """``one(rng, *setting)`` on fresh samples. Equal seeds give every method the same ones."""
    rows = Parallel(options.jobs, return_as="generator")(
        delayed(quietly)(one, rng, *setting) for rng in _generators(options)
    )
    return pd.DataFrame(tqdm(rows, total=options.samples, leave=False, delay=2, disable=None))


def redraw(options: argparse.Namespace, scenario: str, **arguments: Any) -> list[Sample]:
    """The samples that ``replicate`` draws, for the peers in R."""
    return [simulate(scenario, random_state=rng, **arguments) for rng in _generators(options)]


def _generators(options: argparse.Namespace) -> list[np.random.Generator]:
    return np.random.default_rng(options.seed).spawn(options.samples)


def quietly(function: Callable[..., Any], *arguments: Any) -> Any:
    """A call whose warnings would only repeat for every sample."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RobpenWarning)
        return function(*arguments)


def oracle(sample: Sample) -> np.ndarray:
    """Least squares on the true support and the clean rows: the intercept, then every slope."""
    clean, coef = ~sample.outliers, np.zeros(len(sample.coef) + 1)
    design = np.c_[np.ones(clean.sum()), sample.X[clean][:, sample.support]]
    coef[np.r_[0, sample.support + 1]] = np.linalg.lstsq(design, sample.y[clean], rcond=None)[0]
    return coef


def squared_error(coef: Any, sample: Sample) -> float:
    """The summed squared error of the slopes in ``coef``, which starts with the intercept."""
    return float(np.sum((np.asarray(coef)[1:] - sample.coef) ** 2))


def exact(coef: Any, sample: Sample) -> bool:
    """Whether the slopes in ``coef`` have the true support."""
    return np.array_equal(np.flatnonzero(np.asarray(coef)[1:]), sample.support)


def coverage(results: Any, sample: Sample) -> float:
    """The share of the true slopes inside their 95% intervals. An unselected one is a miss."""
    bounds = results.conf_int().reindex(results.params.index[sample.support + 1]).to_numpy()
    truth = sample.coef[sample.support]
    return (
        float(np.mean((bounds[:, 0] <= truth) & (truth <= bounds[:, 1]))) if len(truth) else np.nan
    )


def trimmed_error(errors: np.ndarray) -> float:
    """The root mean of the smallest 90% of the squared errors."""
    return float(np.sqrt(stats.trim1(np.square(errors), 0.1).mean()))


def seconds(work: Callable[[], Any], repeats: int = 5, budget: float = 6.0) -> float:
    """The median time of a warm call, over as many repeats as fit in the budget."""
    quietly(work)
    times: list[float] = []
    while len(times) < repeats and sum(times) < budget:
        start = time.perf_counter()
        quietly(work)
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def measured(work: Callable[[], Any]) -> dict:
    """The time of a call, and the most memory that it holds."""
    took = seconds(work, 3)
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return {"seconds": took, "extra MB": peak / 1e6}


def has_r() -> bool:
    """Whether the peers in R can run."""
    if shutil.which("Rscript") is None:
        print("Rscript is not on the PATH, so the peers in R are skipped.")
    return shutil.which("Rscript") is not None


def in_r(method: str, problems: list[tuple[Any, Any]], repeats: int = 1) -> tuple[Any, Any]:
    """A peer's median seconds and coefficients on each ``(y, X)``. See peers.R for the methods."""
    with tempfile.TemporaryDirectory() as folder:
        for number, (y, X) in enumerate(problems):
            np.r_[X.shape, y, np.ravel(X, order="F")].tofile(Path(folder, f"{number}.in"))
        script = Path(__file__).with_name("peers.R")
        subprocess.run(["Rscript", script, method, folder, str(repeats)], check=True)
        found = [np.fromfile(Path(folder, f"{number}.out")) for number in range(len(problems))]
    return np.array([row[0] for row in found]), [row[1:] for row in found]


def markdown(table: pd.DataFrame) -> str:
    """A table for the docs, with three significant digits."""
    cells = table.map(lambda value: value if isinstance(value, str) else _number(value))
    rows = [["", *cells.columns], ["---"] * (cells.shape[1] + 1), *cells.itertuples()]
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in rows)


def _number(value: float) -> str:
    return "" if np.isnan(value) else f"{value:.3g}" if abs(value) < 1000 else f"{value:,.0f}"
