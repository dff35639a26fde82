"""The fitted effect of a term, with its band and the partial residuals."""

from itertools import product
from typing import Any

import numpy as np

from robpen.arrays import Array
from robpen.inference.wald import interval
from robpen.report.effect import Effect
from robpen.report.plots import canvas
from robpen.report.plots.labels import PLAIN, shorten
from robpen.report.record import FitRecord

# Red is kept for the flagged rows.
_COLORS = (canvas.BLUE, canvas.ORANGE, canvas.GREEN, canvas.PURPLE, "#56b4e9", "black")
# From this many rows on, they are drawn smaller and stored as pixels.
_CROWD = 1000
# The lines and rows of a level take this share of the distance to the next level.
_LEVEL_WIDTH = 0.5


def lines(record: FitRecord, ax: Any, term: str, alpha: float) -> list[Any]:
    """A line with its band for each class and each value of a second variable."""
    effect = Effect.of(record, term)
    ax = canvas.panel(ax)
    along = effect.along
    estimates = effect.estimates.reshape(-1, len(along.values))
    lower, upper = interval(
        estimates, effect.errors.reshape(estimates.shape), record.freedom, alpha
    )
    shifts = ((np.arange(len(estimates)) + 0.5) / len(estimates) - 0.5) * _LEVEL_WIDTH
    handles = []
    for i, line in enumerate(estimates):
        color = _COLORS[i % len(_COLORS)]
        if along.labels is None:
            ax.fill_between(
                along.values, lower[i], upper[i], color=color, alpha=0.2, lw=0, zorder=3
            )
            handles += ax.plot(along.values, line, color=color, zorder=4, gid="effect")
        else:
            places = np.arange(len(line)) + shifts[i]
            ax.vlines(places, lower[i], upper[i], color=color, zorder=3)
            handles += ax.plot(places, line, "o", color=color, zorder=4, gid="effect")
    labels = _line_labels(record, effect)
    handles = handles[: len(labels)]

    drawn = np.ravel([estimates, lower, upper])
    ax.set_ylim(canvas.limits(drawn))
    if record.design.classes is None and not record.family.labelled(record.rows):
        flagged = _rows(ax, record, effect, shifts, drawn)
        handles += flagged
        labels += ["flagged"] * len(flagged)
    elif along.labels is None:
        _rug(ax, effect)
    _name_axes(ax, record, effect)
    if labels:
        canvas.legend_above(ax, handles=handles, labels=["-"] * len(labels))
        for text, label in zip(ax.get_legend().get_texts(), labels, strict=True):
            text.set(text=label, **PLAIN)
    if not effect.selected:
        canvas.remark(ax, "Not selected")
    return [ax]


def _line_labels(record: FitRecord, effect: Effect) -> list[str]:
    parts = []
    if (classes := record.design.contrasted) is not None:
        parts.append([shorten(label) for label in classes])
    if (by := effect.by) is not None:
        values = by.labels or [f"{value:.4g}" for value in by.values]
        parts.append([f"{shorten(by.name)} = {shorten(value)}" for value in values])
    return [", ".join(each) for each in product(*parts) if each]


def _rows(ax: Any, record: FitRecord, effect: Effect, shifts: Array, drawn: Array) -> list[Any]:
    """The partial residuals. A flagged row beyond the panel is a triangle at its edge.

    Returns the legend's handle for the flagged rows, if there are any.
    """
    along = effect.along
    y, line = effect.partial_residuals(record)
    x = along.observed
    if along.labels is not None:
        jitter = np.random.default_rng(0).uniform(-0.4, 0.4, len(x)) * _LEVEL_WIDTH / len(shifts)
        x = np.where(np.isin(x, along.values), np.searchsorted(along.values, x), np.nan)
        x = x + shifts[line] + jitter
    known = np.isfinite(x) & np.isfinite(y) & (record.counts > 0)
    flagged = known & record.by_row.flags
    sound = known & ~flagged
    crowd = bool(known.sum() > _CROWD)
    style = {"ms": 1.5 if crowd else 3.5, "markeredgewidth": 0, "rasterized": crowd}
    for i in range(len(shifts)):
        own = sound & (line == i)
        color = canvas.GRAY if effect.by is None else _COLORS[i]
        ax.plot(x[own], y[own], "o", color=color, alpha=0.4, gid="rows", **style)

    low, high = canvas.limits(np.append(drawn, y[sound].clip(*canvas.window(y[sound]))))
    margin = 0.03 * (high - low)
    ax.set_ylim(low - margin, high + margin)
    ax.set_xlim(ax.get_xlim())
    left, right = ax.get_xlim()
    sides = {"^": y > high, "v": y < low, ">": x >= right, "<": x <= left}
    marker_of = np.select(list(sides.values()), list(sides), "o")
    for marker in np.unique(marker_of[flagged]):
        own = flagged & (marker_of == marker)
        points = x[own].clip(left, right), y[own].clip(low, high)
        ax.plot(*points, marker, color=canvas.RED, ms=4, alpha=0.8, clip_on=False, gid="flagged")
    return ax.plot([], [], "o", color=canvas.RED, ms=4) if flagged.any() else []


def _rug(ax: Any, effect: Effect) -> None:
    """Where the rows lie. The residuals of labels would only form stripes."""
    x = effect.along.observed
    ax.set_xlim(ax.get_xlim())
    style = {"color": canvas.GRAY, "alpha": 0.4, "rasterized": len(x) > _CROWD, "gid": "rows"}
    ax.plot(x, np.full(len(x), 0.015), "|", transform=ax.get_xaxis_transform(), **style)


def _name_axes(ax: Any, record: FitRecord, effect: Effect) -> None:
    along = effect.along
    family = record.family
    if along.labels is not None:
        ax.set_xticks(range(len(along.labels)), map(shorten, along.labels), **PLAIN)
        ax.set_xlim(-0.5, len(along.labels) - 0.5)
    link = "log" if family.logged else family.link_name
    scale = "" if link == "identity" else f" ({link} scale)"
    plain = PLAIN | {"fontsize": "medium"}
    ax.set_xlabel(shorten(along.name), **plain)
    ax.set_ylabel(shorten(record.design.endog_name) + scale, **plain)
