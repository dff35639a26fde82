"""What was observed against what was predicted."""

from typing import Any

import numpy as np

from robpen.inference.performance import Performance
from robpen.inference.wald import interval
from robpen.report.plots import canvas
from robpen.report.plots.labels import PLAIN, shorten
from robpen.report.record import FitRecord


def groups(record: FitRecord, ax: Any, parts: list[Performance], kind: str) -> list[Any]:
    """The means in tenths of the rows, with 95% intervals; for classes, a line for each."""
    ax = canvas.panel(ax)
    family = record.family
    classes = record.design.classes
    tables = [part.calibration() for part in parts]
    for number, (predicted, observed, error) in enumerate(tables):
        color = canvas.BLUE if len(parts) == 1 else f"C{number}"
        bounds = np.array(interval(observed, error, np.inf, 0.05))
        if family.bounded or family.censorable:
            bounds = bounds.clip(0, 1)
        ax.vlines(predicted, *bounds, color=color, linewidth=0.8)
        ax.plot(predicted, observed, "o-", color=color, markersize=4, linewidth=0.8, gid="groups")
    ends = canvas.limits(np.concatenate([table.predicted for table in tables]))
    ax.plot(ends, ends, **canvas.GUIDE)
    if classes is not None and len(parts) > 1:
        lines = [line for line in ax.lines if line.get_gid() == "groups"]
        legend = ax.legend(lines, ["" for _ in lines], frameon=False, fontsize="small")
        labels = [f"above {label}" for label in classes[:-1]] if record.design.ordered else classes
        for text, label in zip(legend.get_texts(), labels, strict=True):
            text.set(text=shorten(label), **PLAIN)
    if family.censorable:
        horizon = f"{family.as_response(np.array(parts[0].horizon)):.4g}"
        names = f"probability of exceeding {horizon}", "Kaplan-Meier estimate"
    elif family.bounded:
        names = "probability", "Observed share"
    else:
        names = "mean", "Observed mean"
    ax.set(xlabel=f"{kind} {names[0]}", ylabel=names[1])
    return [ax]
