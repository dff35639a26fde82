"""Render the figures of the manual: ``python docs/make_figures.py [real data folder]``.

Without the folder, only the figures of simulated data are rendered.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib import pyplot
from matplotlib.figure import Figure
from PIL import Image

import robpen
from robpen.datasets import simulate

FOLDER = Path(__file__).parent / "figures"
# Sharp at the width of a page; with a palette of 256 colors, each figure stays under 150 kB.
DPI = 120


def simulated() -> Iterator[tuple[str, Figure]]:
    """The figures of simulated data, by name."""
    data = simulate("B-near-5", n=150, random_state=1).data
    # Three rows get a wrong x1, and two move far out along the true regression.
    data.loc[:4, "x1"] += [3.5, 4, -3.5, 6, -7]
    data.loc[3:4, "y"] += [9, -10.5]
    results = robpen.dpd("y ~ .", data).fit()
    figure, (left, right) = pyplot.subplots(1, 2, figsize=(11, 4), layout="constrained")
    results.plot_path(left)
    results.plot_outlier_map(right)
    yield "readme", figure
    yield "influence", results.plot_influence()
    yield "surfaces", results.plot_influence("surface")
    counts = simulate("poisson-y", random_state=0).data
    yield "diagnostics", robpen.dpd("y ~ .", counts, family="poisson").fit().plot_diagnostics()
    yield "effects", effects()


def effects() -> Figure:
    """A curve and an interaction, in data with a few wrong rows."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"age": rng.uniform(20, 80, 300), "dose": rng.uniform(0, 4, 300)})
    data["arm"] = rng.choice(["control", "treated"], 300)
    mean = 2 * np.sin(data.age / 12) + data.dose * (data.arm == "treated")
    data["response"] = mean + rng.normal(0, 0.7, 300) + 6 * (np.arange(300) < 12)
    results = robpen.dpd("response ~ s(.) + .**2", data).fit()
    figure, (left, right) = pyplot.subplots(1, 2, figsize=(11, 4), layout="constrained")
    results.plot_effect("age", left)
    results.plot_effect("dose:arm", right)
    return figure


def real(folder: Path) -> Iterator[tuple[str, Figure]]:
    """The figures of the public data sets, by name."""
    cars = pd.read_csv(folder / "topgear.csv")
    cars.index = cars["Maker"] + " " + cars["Model"]
    results = robpen.dpd("MPG ~ . - Maker - Model - Type", cars).fit()
    yield "topgear_path", results.plot_path()
    yield "topgear_coefficients", results.plot_coefficients()
    yield "topgear_outlier_map", results.plot_outlier_map(max_labels=10)
    cells = pd.read_csv(folder / "nci60.csv.gz")
    yield "nci60_criterion", robpen.dpd("KRT18 ~ .", cells).fit().plot_criterion()
    stars = pd.read_csv(folder / "starsCYG.csv").rename(index=lambda position: position + 1)
    results = robpen.DPD(stars["log.light"], stars[["log.Te"]], alpha="auto").fit()
    yield "stars_outlier_map", results.plot_outlier_map()
    yield "stars_alpha", results.plot_alpha()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path, help="the folder of the real data sets")
    folder = parser.parse_args().data
    for name, figure in [*simulated(), *(real(folder) if folder else ())]:
        file = FOLDER / f"{name}.png"
        figure.savefig(file, dpi=DPI)
        Image.open(file).convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE).save(file)
