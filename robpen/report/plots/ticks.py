"""Ticks whose labels keep clear of each other. They are chosen at each draw, so at any size."""

from functools import lru_cache
from typing import Any

import numpy as np
from matplotlib.textpath import text_to_path
from matplotlib.ticker import Locator

from robpen.arrays import Array

# The least gap between labels side by side, in font sizes.
_GAP = 0.6
#: The height of a label, likewise.
LINE_HEIGHT = 1.15


def keep_clear(ax: Any) -> None:
    """Let a flat panel, and the axes along its sides, drop ticks whose labels would collide."""
    for panel in (ax, *ax.child_axes):
        if panel.name != "3d":
            for axis in (panel.xaxis, panel.yaxis):
                if not isinstance(axis.get_major_locator(), _Thinned):
                    axis.set_major_locator(_Thinned(axis.get_major_locator()))


class _Thinned(Locator):
    """Every tick of another locator, or every second, third, ...: as many as there is room for."""

    def __init__(self, base: Locator) -> None:
        self.base = base

    def nonsingular(self, v0: float, v1: float) -> tuple[float, float]:
        return self.base.nonsingular(v0, v1)

    def view_limits(self, vmin: float, vmax: float) -> tuple[float, float]:
        return self.base.view_limits(vmin, vmax)

    def set_params(self, **settings: Any) -> None:
        self.base.set_params(**settings)

    def tick_values(self, vmin: float, vmax: float) -> Any:
        return self.base.tick_values(vmin, vmax)

    def __call__(self) -> Any:
        axis: Any = self.axis
        ticks = np.asarray(self.base(), dtype=float)
        scale = axis.get_transform()
        start, end = scale.transform(axis.get_view_interval())
        places = (scale.transform(ticks) - start) / (end - start)
        seen = np.flatnonzero(np.abs(places - 0.5) < 0.5 + 1e-9)
        if len(seen) < 2:
            return ticks
        length = axis.axes.bbox.size[int(axis.axis_name == "y")] * 72 / axis.axes.figure.dpi
        # Zero is the tick that a reader looks for.
        anchor = int(np.abs(ticks[seen]).argmin())
        for step in range(1, len(seen) + 1):
            kept = seen[anchor % step :: step]
            sizes = self._sizes(ticks[kept])
            if (np.abs(np.diff(places[kept])) * length >= (sizes[1:] + sizes[:-1]) / 2).all():
                break
        return ticks if step == 1 else ticks[kept]

    def _sizes(self, ticks: Array) -> Array:
        """The room that each label needs along the axis, in points."""
        axis: Any = self.axis
        tick = axis.majorTicks[0]
        font = (tick.label1 if tick.label1.get_visible() else tick.label2).get_fontproperties()
        size = font.get_size_in_points()
        if axis.axis_name == "y":
            return np.full(len(ticks), LINE_HEIGHT * size)
        labels = axis.get_major_formatter().format_ticks(ticks)
        return np.array([_width(label, font.copy()) for label in labels]) + _GAP * size


@lru_cache(maxsize=256)
def _width(label: str, font: Any) -> float:
    return text_to_path.get_text_width_height_descent(label, font, label.startswith("$"))[0]
