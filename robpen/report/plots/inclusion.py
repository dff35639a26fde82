"""How probable each column is, and which columns stand in for one another."""

from typing import Any

import numpy as np
import pandas as pd

from robpen.arrays import Array
from robpen.report.plots import canvas
from robpen.report.plots.labels import PLAIN, PointLabels, shorten
from robpen.report.record import FitRecord

# An unselected term is drawn from this probability on.
_SHOWN = 0.02
# Along the columns, up to this many terms are named on the axis.
_TICKS = 8
# So many of the spikes above one half are named.
_NAMED = 10


def _by_column(record: FitRecord, inclusion: pd.Series) -> Array:
    """The probabilities at the design's columns. A curve's stands at its first."""
    found = np.zeros(len(record.design.names))
    found[record.terms.listed[0]] = inclusion.to_numpy()
    return found


def spikes(record: FitRecord, ax: Any, inclusion: pd.Series) -> list[Any]:
    """A spike for each term, in the order of the columns."""
    terms = record.terms
    chance = _by_column(record, inclusion)[terms.all]
    selected = np.isin(terms.all, terms.of_column[record.slopes])
    places = np.arange(len(chance))
    ax = canvas.panel(ax, 3.2)
    ax.vlines(places[~selected], 0, chance[~selected], color=canvas.GRAY, label="not selected")
    ax.vlines(places[selected], 0, chance[selected], color=canvas.BLUE, label="selected")
    ticks = np.unique(np.linspace(0, len(places) - 1, _TICKS).round().astype(np.intp))
    ax.set_xticks(ticks, [shorten(terms.name(j)) for j in terms.all[ticks].tolist()], **PLAIN)
    ax.set(ylim=(0, 1.12), xlabel="Terms, in the order of the columns")
    ax.set_ylabel("Probability of belonging")
    highest = np.argsort(-chance, kind="stable")[:_NAMED]
    highest = highest[chance[highest] > 0.5]
    tips = np.column_stack([places, chance])
    names = pd.Index([terms.name(j) for j in terms.all[highest].tolist()])
    PointLabels(ax, names, tips[highest], tips[chance > _SHOWN])
    canvas.legend_above(ax)
    return [ax]


def bars(
    record: FitRecord, ax: Any, inclusion: pd.Series, sets: pd.DataFrame, most: int
) -> list[Any]:
    """A bar for each probable term. A set's columns stand together, before its own bar."""
    terms = record.terms
    chance = _by_column(record, inclusion)
    selected = np.isin(np.arange(len(chance)), terms.of_column[record.slopes])
    blocks = [(record.design.names.get_indexer(names), share) for names, share in sets.to_numpy()]
    alone = np.setdiff1d(terms.all, np.concatenate([terms.all[:0], *(at for at, _ in blocks)]))
    alone = alone[
        (chance[alone] >= min(_SHOWN, np.sort(chance[alone])[-5:].min(initial=1))) | selected[alone]
    ]
    blocks = sorted(blocks + [(np.array([j]), chance[j]) for j in alone], key=lambda each: -each[1])
    shown = np.concatenate([at for at, _ in blocks])[:most]
    ax = canvas.panel(ax, 1.6 + 0.22 * len(shown))
    places = np.arange(len(shown))
    start = 0
    label: str | None = "one of a set"
    for at, share in blocks:
        count = min(len(at), len(shown) - start)
        if len(at) > 1 and count > 0:
            ax.barh(
                start + (count - 1) / 2,
                share,
                count - 0.1,
                color=canvas.ORANGE,
                alpha=0.3,
                label=label,
            )
            label = None
        start += len(at)
    for own, color, label in (
        (True, canvas.BLUE, "selected"),
        (False, canvas.GRAY, "not selected"),
    ):
        if (at := selected[shown] == own).any():
            ax.barh(places[at], chance[shown[at]], 0.6, color=color, label=label)
    ax.set_yticks(places, [shorten(terms.name(j)) for j in shown.tolist()], **PLAIN)
    ax.set(
        xlim=(0, 1), ylim=(len(shown) - 0.4, -0.6), xlabel="Probability of belonging in the model"
    )
    canvas.legend_above(ax)
    return [ax]
