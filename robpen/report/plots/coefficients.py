"""The coefficients: with their intervals, along lambda, and across alpha."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.font_manager import FontProperties
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from robpen.arrays import Array, Index, Mask
from robpen.report.choice import PathResults
from robpen.report.plots import canvas
from robpen.report.plots.labels import PLAIN, LineLabels, shorten
from robpen.report.plots.ticks import LINE_HEIGHT
from robpen.report.record import FitRecord

# As many lines are named as there are colors to tell them apart. Beyond a few hundred, the gray
# ones behind them add nothing but time.
_COLORS = [f"C{i}" for i in (0, 1, 2, 3, 4, 5, 6, 8, 9)] + ["navy", "darkgreen", "black"]
_MOST_LINES = 300
# The model's size is printed at this many places along lambda.
_SIZES = 8
# An axis cannot hold a ratio whose log is much beyond this.
_LARGEST_LOG = 100.0
_CRITERIA = {"evidence": "-2 log evidence", "ebic": "Extended BIC", "hbic": "Robust HBIC"}


def _slopes(record: FitRecord, table: pd.DataFrame, standardize: bool) -> pd.DataFrame:
    """A table with a column for each coefficient, less the intercept and the curves, in the plot's
    units."""
    table = table.iloc[:, record.columns.groups.lead :]
    design = record.design
    places = record.all_coefficient_names.get_indexer(table.columns)
    columns = places // design.predictors - design.intercept
    table = table * record.columns.scale[columns] if standardize else table
    return table.loc[:, ~record.terms.of_curves[columns]]


def _units(standardize: bool) -> str:
    return "Coefficient per SD of its column" if standardize else "Coefficient"


def _largest(values: Any, count: int) -> Index:
    return np.argsort(-np.abs(np.asarray(values)), kind="stable")[:count]


def _room(ax: Any) -> int:
    """How many names fit down the side of the user's axes."""
    line = LINE_HEIGHT * FontProperties(size=PLAIN["fontsize"]).get_size_in_points()
    # A layout engine may yet shrink the axes, to make room for the title and the labels.
    return max(int(0.8 * ax.bbox.height * 72 / ax.figure.dpi / line), 1)


def intervals(
    record: FitRecord, ax: Any, alpha: float, standardize: bool, most: int, ratios: bool
) -> list[Any]:
    """The largest slopes with their intervals; the intercept if there are none."""
    table = pd.DataFrame(record.table(alpha)[[0, 4, 5]], ["coef", "lower", "upper"], record.names)
    most = most if ax is None else min(most, _room(ax))
    standardize = standardize and len(record.slopes) > 0
    if len(record.slopes):
        kept = np.sort(_largest(_slopes(record, table, True).loc["coef"], most))
        shown = _slopes(record, table, standardize).iloc[:, kept]
    else:
        shown = table
    label = _units(standardize)
    if ratios:
        label = label.replace("Coefficient", str(record.family.ratio_name).capitalize())
        shown, table = (np.exp(each.clip(-_LARGEST_LOG, _LARGEST_LOG)) for each in (shown, table))
    coef, lower, upper = shown.to_numpy()
    places = np.arange(len(coef))
    ax = canvas.panel(ax, 1.6 + 0.22 * len(coef))
    ax.axvline(1 if ratios else 0, **canvas.GUIDE)
    ax.hlines(places, lower, upper, color=canvas.BLUE)
    ax.plot(coef, places, "o", color=canvas.BLUE, markersize=4, label="estimate")
    ax.set_yticks(places, [shorten(name) for name in shown.columns], **PLAIN)
    ax.set(ylim=(max(len(coef), 1) - 0.4, -0.6), xlabel=label)
    if ratios:
        _ratio_axis(ax)
    if standardize:
        side = ax.secondary_yaxis("right")
        side.set_ticks(places, [f"{value:.3g}" for value in table.loc["coef", shown.columns]])
        side.tick_params(length=0, labelsize="small")
        side.set_ylabel("Per unit", fontsize="small")
    title = "No intervals" if record.obstacle else f"{100 * (1 - alpha):g}% intervals"
    if not len(record.slopes):
        title = "No column is selected"
    elif len(coef) < (total := np.count_nonzero(~record.in_curves) - record.lead):
        title += f"; the {len(coef)} largest of {total:,} coefficients"
    ax.set_title(title, fontsize="medium")
    return [ax]


def _ratio_axis(ax: Any) -> None:
    """A logarithmic axis with plain numbers. Ratios near 1 get evenly spaced ones."""
    ax.set_xscale("log")
    low, high = ax.get_xlim()
    ax.xaxis.set_major_locator(MaxNLocator(6) if high < 5 * low else _log_ticks(low, high))
    ax.xaxis.set_major_formatter("{x:g}")
    ax.xaxis.set_minor_locator(NullLocator())


def _traces(ax: Any, table: pd.DataFrame, chosen: int, sound: Mask) -> None:
    """A line for each column. Those largest in the chosen row get a color and a name."""
    values = table.to_numpy()
    x = table.index.to_numpy()
    sound = sound | (np.arange(len(x)) == chosen)
    order = np.lexsort((-np.abs(values[sound]).max(axis=0), -np.abs(values[chosen])))
    count = min(np.count_nonzero(values[chosen]) or len(order), len(_COLORS))
    named = order[:count]
    others = order[count:_MOST_LINES]
    ax.axhline(0, **canvas.GUIDE | {"linestyle": "-"})
    ax.plot(x, values[:, others], color="0.8", linewidth=0.7, zorder=0.5)
    for j, color in zip(named, _COLORS, strict=False):
        style = {"marker": "o", "markersize": 3.5, "markevery": [chosen]}
        ax.plot(x, values[:, j], color=color, label=table.columns[j], **style)
    # The coefficients of a degenerate fit can be of any size, so they may leave the panel.
    ax.set_ylim(canvas.limits(np.append(values[sound], 0.0)))
    ax.margins(x=0.015)
    LineLabels(ax, table.columns[named], values[-1, named].clip(*ax.get_ylim()), _COLORS[:count])
    if not len(order):
        canvas.remark(ax, "No column is selected")


def _path_of(record: FitRecord) -> PathResults:
    if record.choice.path is None:
        raise ValueError("There is no path: this fit has penalty=None, or no penalized column.")
    return record.choice.path


def _log_ticks(low: float, high: float) -> LogLocator:
    """Enough major ticks for a short axis, whose minor ones would have labels that collide."""
    return LogLocator(subs=(1, 2, 5) if high < 100 * low else (1,))


def _lambda_axis(ax: Any, record: FitRecord, path: PathResults) -> None:
    """Lambda falling to the right, the chosen value, and the model's size along the top."""
    lams = path.lams
    if lams[-1] > 0:
        ax.set_xscale("log")
        ax.xaxis.set_major_locator(_log_ticks(lams[-1], lams[0]))
        ax.xaxis.set_major_formatter("{x:g}")
        ax.xaxis.set_minor_formatter("")
    else:
        ax.set_xscale("symlog", linthresh=min(lams[lams > 0], default=1.0))
    ax.axvline(record.choice.lam, **canvas.GUIDE | {"color": "black"}, label="chosen")
    ax.xaxis.set_inverted(True)
    ax.set_xlabel(f"λ (chosen: {record.choice.lam:.3g})")
    places = ax.xaxis.get_transform().transform(lams)
    steps = np.floor((places[0] - places) / (np.ptp(places) or 1.0) * _SIZES)
    at = np.unique(steps, return_index=True)[1]
    at = at[np.append(True, -np.diff(places[at]) > np.ptp(places) / (2 * _SIZES))]
    top = ax.secondary_xaxis("top")
    top.set_ticks(lams[at], [str(size) for size in path.table["size"].iloc[at]])
    top.tick_params(labelsize="small")
    top.tick_params(which="minor", top=False, labeltop=False)
    top.set_xlabel("Columns selected", fontsize="small")


def path(record: FitRecord, ax: Any, standardize: bool) -> list[Any]:
    """The penalized slopes along lambda."""
    found = _path_of(record)
    ax = canvas.panel(ax)
    table = found.table
    # A separated fit has no finite coefficients to draw.
    drawn = ((table["status"] != "separated") | table["chosen"]).to_numpy()
    slopes = _slopes(record, found.params[drawn], standardize)
    table = table[drawn]
    _lambda_axis(ax, record, found)
    _traces(ax, slopes, int(table["chosen"].argmax()), table["eligible"].to_numpy())
    ax.set_ylabel(_units(standardize))
    return [ax]


def criterion(record: FitRecord, ax: Any) -> list[Any]:
    """The criterion along lambda."""
    found = _path_of(record)
    if len(found) == 1 and found.table["criterion"].isna().all():
        raise ValueError("There is no criterion to plot: this fit was given one value of lam.")
    ax = canvas.panel(ax)
    lams = found.lams
    score, error, eligible, chosen = (
        found.table[name].to_numpy() for name in ("criterion", "std_err", "eligible", "chosen")
    )
    _lambda_axis(ax, record, found)
    sound = (eligible | chosen) & np.isfinite(score)
    if sound.any():
        sound &= chosen | (score <= _ceiling(score[sound]))
    bars = np.nan_to_num(error[sound])
    low, high = canvas.limits(np.append(score[sound] - bars, score[sound] + bars))
    ax.plot(lams, np.where(sound, score, np.nan), ".-", color=canvas.BLUE, label="criterion")
    if bars.any():
        ax.vlines(lams[sound], score[sound] - bars, score[sound] + bars, color=canvas.BLUE, lw=0.7)
    pinned = np.nan_to_num(score, nan=high).clip(low, high)
    ax.plot(lams[chosen], pinned[chosen], "o", color=canvas.RED, label="winner")
    style = {"color": canvas.GRAY, "markersize": 5, "clip_on": False}
    marks = [
        ax.plot(lams[at], pinned[at], marker, label=label, **style)[0]
        for at, marker, label in (
            (~eligible, "x", "not eligible"),
            (eligible & ~sound, "^", "off the scale"),
        )
        if at.any()
    ]
    if marks:
        ax.legend(handles=marks, fontsize="small")
    name = _CRITERIA.get(found.criterion, "Held-out divergence ± standard error")
    ax.set(ylim=(low, high), ylabel=name)
    return [ax]


def _ceiling(scores: Array) -> float:
    """The highest score that leaves the shape of the curve visible."""
    return canvas.window(scores)[1] if np.ptp(scores) and len(scores) > 5 else np.inf


def across_alpha(record: FitRecord, standardize: bool) -> list[Any]:
    """The slopes and their estimated error at each alpha that was tried."""
    table = record.alpha_table
    if table is None:
        raise ValueError('There is no table by alpha: build the model with alpha="auto".')
    left, right = canvas.panels(1, 2, (10, 3.8))
    coefs = table.filter(regex="^coef_").rename(columns=lambda name: name.removeprefix("coef_"))
    errors = table["mse"].to_numpy()
    chosen = table.index.get_loc(record.alpha)
    _traces(left, _slopes(record, coefs, standardize), chosen, np.isfinite(errors))
    left.set_ylabel(_units(standardize))
    right.plot(table.index, errors, ".-", color=canvas.BLUE, label="mean squared error")
    right.plot(table.index, table["variance"], ":", color=canvas.GREEN, label="variance alone")
    # A fit that the outliers have captured is worse by orders of magnitude.
    right.set(yscale="log" if (errors > 0).any() else "linear", ylabel="Estimated error")
    right.yaxis.set_minor_formatter("")
    if right.get_yscale() == "log":
        right.yaxis.set_major_locator(_log_ticks(*right.get_ylim()))
        right.yaxis.set_major_formatter("{x:g}")
    canvas.legend_above(right)
    for ax in (left, right):
        ax.axvline(record.alpha, **canvas.GUIDE | {"color": "black"}, label="chosen")
        ax.set(xlabel=f"alpha (chosen: {record.alpha:g})", xlim=(0, 1.02 * table.index[-1]))
    return [left, right]
