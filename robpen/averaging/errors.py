"""The posterior covariance of the linear predictors in any rows, from draws of the coefficients."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

from robpen.arrays import HUGE, Array, Index, against_first, clip
from robpen.averaging.background import Axes, Background
from robpen.averaging.posterior import Posterior

# The draws are rounded to this many steps on either side of 0. That errs far less than the sampling
# does, and keeps a saved average small.
_STEPS = np.iinfo(np.int16).max
# Rows are taken this many at a time.
_ROWS = 10_000


@dataclass(frozen=True, eq=False)
class PredictorErrors:
    """With z = (x - center, 1, features), the covariance is that of ``z' R``, for a root R, plus
    the background's variance in the directions that the features lack."""

    #: The columns that have a line in R, and their centers.
    columns: Index
    center: Array
    #: R is ``digits * unit``, by line, linear predictor and direction.
    digits: Array
    unit: Array
    #: What gives the features of wide data. Elsewhere the background is in the columns' lines.
    background: Background | Axes | None
    background_variance: float

    @classmethod
    def of(cls, posterior: Posterior, from_levels: Any) -> Self:
        """``from_levels`` says what each coefficient takes from the levels of large factors."""
        draws = posterior.draws
        background = posterior.background
        deviations = [each[1:] - each[0] for each in (draws.columns, draws.features, draws.effects)]
        of_columns, of_features, of_effects = (each.T for each in deviations)
        narrow = background.is_narrow
        lines = [posterior.columns.distinct.columns(posterior.terms), *from_levels.nonzero()[:1]]
        columns = np.unique(np.concatenate([*lines, background.columns[: None if narrow else 0]]))
        columns = columns[(columns >= 0) & (columns < len(posterior.columns.center) - 1)]
        root = posterior.in_user_units(columns, of_columns, of_features if narrow else None)
        root += (from_levels[np.append(columns, -1)] @ of_effects)[:, None]
        center = posterior.columns.center[columns]
        root[-1] += np.tensordot(center, root[:-1], 1)
        if not narrow:
            root = np.concatenate([root, posterior.by_predictor(of_features)])
        # A triangular root has the same products in fewer numbers.
        count = root.shape[-1]
        flat = np.transpose(np.linalg.qr(root.reshape(-1, count).T / count**0.5, "r"))
        unit = np.abs(flat).max(axis=1, keepdims=True) / _STEPS + 1e-300
        digits = np.round(flat / unit).astype(np.int16)
        shape = *root.shape[:2], -1
        wide = None if narrow else background
        return cls(
            columns, center, digits.reshape(shape), unit.reshape(shape), wide, draws.background
        )

    def covariance(self, X: Any) -> Array:
        """That of the linear predictors in each row of X, with the rows last."""
        root = (self.digits * self.unit).transpose(1, 0, 2)
        count = len(root)
        m = len(self.columns)
        found = np.zeros((count, count, X.shape[0]))
        own = sparse.csr_array(X[:, self.columns]) if sparse.issparse(X) else X[:, self.columns]
        if self.background is not None:
            features, unseen = self.background.on_rows(X)
            basis = against_first(count) if count > 1 else np.ones((1, 1))
            found += np.multiply.outer(basis @ basis.T, unseen * self.background_variance)
        at_zero = root[:, m] - self.center @ root[:, :m]
        for first in range(0, X.shape[0], _ROWS // count):
            at = slice(first, first + _ROWS // count)
            with np.errstate(over="ignore", invalid="ignore"):
                etas = np.array([own[at] @ each[:m] for each in root]) + at_zero[:, None]
            if self.background is not None:
                etas += features[:, at].T @ root[:, m + 1 :]
            etas = clip(np.nan_to_num(etas, nan=HUGE), -HUGE, HUGE)
            found[..., at] += np.einsum("and,bnd->abn", etas, etas)
        return found
