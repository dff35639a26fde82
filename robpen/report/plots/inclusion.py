"""How probable each column is, and which columns stand in for one another."""

from typing import Any

import numpy as np
import pandas as pd

from robpen.report.plots import canvas
from robpen.report.plots.labels import PLAIN, shorten
from robpen.report.record import FitRecord

# An unselected term is drawn from this probability on.
_SHOWN = 0.02


def bars(
    record: FitRecord, ax: Any, inclusion: pd.Series, sets: pd.DataFrame, most: int
) -> list[Any]:
    """A bar for each probable term. A set's columns stand together, before its own bar."""
    terms = record.terms
    chance = inclusion.to_numpy()
    selected = np.isin(np.arange(len(chance)), terms.of_column[record.slopes])
    blocks = [(inclusion.index.get_indexer(names), share) for names, share in sets.to_numpy()]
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
