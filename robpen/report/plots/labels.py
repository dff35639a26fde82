"""Labels that keep clear of each other. They are placed at each draw, so at any figure size."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.transforms import Bbox

from robpen.arrays import Array

# Names are the user's text: a dollar sign or an underscore in one is not markup.
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False, "fontsize": "small"}
# A longer name would squeeze the panel.
_LONGEST = 30
# The distances that are tried between a point and its label, in points.
_GAPS = (4, 15, 26, 37, 48, 59)
# The room around a label.
_PAD = 1.0
# The distance from the panel to the names beside it.
_GUTTER = 14
_DIRECTIONS = np.array([(1, 0), (-1, 0), (0, 1), (0, -1), (1, 1), (1, -1), (-1, 1), (-1, -1)])
# Labels try to avoid about this many of the markers; more would only slow each draw.
_AVOIDED = 2000
# The line from a point to its label is checked at this many places, a few pixels apart.
_LEADER_POINTS = 30


def shorten(name: Any) -> str:
    """A name on one line, cut in the middle: a factor's level is at its end."""
    text = " ".join(str(name).split())
    half = _LONGEST // 2
    return text if len(text) <= _LONGEST else f"{text[: half - 1]}…{text[-half:]}"


class _Labels(Artist):
    """Draws nothing, but moves its annotations just before they are drawn."""

    def __init__(
        self,
        ax: Any,
        names: Iterable[Any],
        points: Array,
        leader_from: tuple[float, float],
        **options: Any,
    ) -> None:
        super().__init__()
        self.ax = ax
        self.texts = [
            ax.annotate(
                shorten(name),
                point,
                (_GUTTER, 0),
                textcoords="offset points",
                va="center",
                annotation_clip=False,
                arrowprops={
                    "arrowstyle": "-",
                    "lw": 0.5,
                    "color": "0.5",
                    "shrinkA": 0,
                    "relpos": leader_from,
                },
                **PLAIN,
                **options,
            )
            for name, point in zip(names, points, strict=True)
        ]
        self.set_in_layout(False)
        ax.add_artist(self)

    def size(self, text: Any, renderer: Any) -> Array:
        """The width and height of a label in pixels, with the room around it."""
        text.set_visible(True)
        # An annotation's own extent includes its leader line.
        box = super(type(text), text).get_window_extent(renderer)
        return box.size + 2 * renderer.points_to_pixels(_PAD)


class PointLabels(_Labels):
    """Labels next to their points, most important first. One that finds no room is hidden."""

    def __init__(self, ax: Any, names: Iterable[Any], points: Array, markers: Array) -> None:
        super().__init__(ax, names, points, (0.5, 0.5), ha="center", in_layout=False)
        self.markers = np.vstack([points, markers[:: 1 + len(markers) // _AVOIDED]])

    def draw(self, renderer: Any) -> None:
        unit = renderer.points_to_pixels(1.0)
        frame = self.ax.bbox
        markers = self.ax.transData.transform(self.markers)
        taken: list[Bbox] = []
        leaders = np.empty((0, 2))
        for text, point in zip(self.texts, markers, strict=False):
            half = self.size(text, renderer) / 2
            offsets = np.vstack([_DIRECTIONS * (half + gap * unit) for gap in _GAPS])
            boxes = [Bbox([center - half, center + half]) for center in point + offsets]
            lines = np.linspace(point, point + offsets, _LEADER_POINTS, axis=1)
            free = [
                frame.count_contains(box.corners()) == 4
                and not (box.count_overlaps(taken) or box.count_contains(leaders))
                and not any(other.count_contains(line) for other in taken)
                for box, line in zip(boxes, lines, strict=True)
            ]
            covered = [box.padded(2 * unit).count_contains(markers) for box in boxes]
            best = int(np.where(free, covered, np.inf).argmin())
            text.set_visible(bool(free[best] and frame.contains(*point)))
            text.xyann = offsets[best] / unit
            if text.get_visible():
                taken.append(boxes[best])
                leaders = np.vstack([leaders, lines[best]])


class LineLabels(_Labels):
    """Names to the right of the panel, each as level with its line's end as the others allow."""

    def __init__(self, ax: Any, names: Iterable[Any], ends: Array, colors: list[Any]) -> None:
        points = np.column_stack([np.ones(len(ends)), ends])
        super().__init__(ax, names, points, (0, 0.5), xycoords=ax.get_yaxis_transform())
        for text, color in zip(self.texts, colors, strict=True):
            text.set_color(color)
            text.arrow_patch.set_color(color)

    def draw(self, renderer: Any) -> None:
        if not self.texts:
            return
        frame = self.ax.bbox
        step = max(self.size(text, renderer)[1] for text in self.texts)
        room = int(frame.height // step)
        for text in self.texts[room:]:
            text.set_visible(False)
        texts = sorted(self.texts[:room], key=lambda text: text.xy[1])
        wanted = np.array([self.ax.get_yaxis_transform().transform(t.xy)[1] for t in texts])
        # Less the height of the labels below it, each position must be at least the one before.
        stack = step * np.arange(len(texts))
        slack = wanted - stack
        level = (np.maximum.accumulate(slack) + np.minimum.accumulate(slack[::-1])[::-1]) / 2
        placed = stack + level.clip(frame.y0 + step / 2, frame.y1 - step * (len(texts) - 0.5))
        for text, shift in zip(texts, placed - wanted, strict=True):
            text.xyann = (_GUTTER, shift / renderer.points_to_pixels(1.0))
