"""patsy's B-splines, made to take new rows beyond their knots."""

from typing import Any

import numpy as np
from patsy.splines import BS


class LevelBeyondItsKnots(BS):
    """A basis that keeps the value of its nearest end. patsy's own refuses the whole batch."""

    def transform(self, x: Any, *arguments: Any, **options: Any) -> Any:
        inside = np.clip(x, self._all_knots.min(), self._all_knots.max())
        return super().transform(inside, *arguments, **options)
