"""Figures, colors and axes that every plot shares. matplotlib is imported here first."""

from typing import Any

import numpy as np

from robpen.arrays import Array

try:
    from matplotlib import pyplot

    from robpen.report.plots.ticks import keep_clear
except ImportError as error:
    raise ImportError(
        'Plots need matplotlib, the "plot" extra of robpen. Run pip install ".[plot]" in a clone '
        "of robpen, or pip install matplotlib."
    ) from error

# Okabe and Ito's colors, which stay distinct under color blindness.
BLUE, RED, GREEN, PURPLE, ORANGE = "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00"
GRAY = "#8c8c8c"
GUIDE: dict[str, Any] = {"color": GRAY, "linewidth": 0.8, "linestyle": "--", "zorder": 1}
# An axis reaches this many times the width of the bulk beyond it, which leaves the bulk a
# visible part of the panel.
_REACH = 3.0


def panel(ax: Any, height: float = 4.2) -> Any:
    """The user's axes, or those of a new figure."""
    return panels(1, 1, (6.8, height))[0] if ax is None else ax


def panels(rows: int, columns: int, size: tuple[float, float], **options: Any) -> list[Any]:
    """The axes of a new figure, row by row."""
    grid = pyplot.subplots(
        rows, columns, figsize=size, layout="constrained", squeeze=False, **options
    )[1]
    return list(grid.flat)


def finish(axes: list[Any]) -> Any:
    """Keep the panels' tick labels apart, and give the whole figure, also from a subfigure."""
    for ax in axes:
        keep_clear(ax)
    return axes[0].figure.figure


def legend_above(ax: Any, **options: Any) -> None:
    """A legend in one line over the panel, where it hides nothing."""
    style = {"frameon": False, "fontsize": "small", "handletextpad": 0.4, "columnspacing": 1.0}
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=4, **style, **options)


def remark(ax: Any, text: str) -> None:
    """Say why a panel is bare."""
    ax.text(0.03, 0.9, text, transform=ax.transAxes, color=GRAY)


def window(bulk: Array) -> tuple[float, float]:
    """The range outside which a value would flatten the bulk of these values."""
    low, high = np.quantile(bulk, [0.1, 0.9], method="nearest")
    reach = _REACH * ((high - low) or abs(high) or 1.0)
    return low - reach, high + reach


def limits(values: Array) -> tuple[float, float]:
    """The range of the finite values, with a margin."""
    finite = values[np.isfinite(values)]
    low, high = (finite.min(), finite.max()) if finite.size else (0.0, 0.0)
    margin = 0.08 * ((high - low) or abs(high) or 1.0)
    return low - margin, high + margin
