"""The likelihood of rows in which a cell of the support is missing, or may be wrong.

A missing cell is integrated out, which adds an error to its row's linear predictor. Every row then
counts under every support, so none can win by shedding rows. A far cell is either sound, or wrong
and as good as missing; the share of wrong ones is estimated, and costs nothing where it is zero.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from robpen.arrays import Array, Index, Mask, clip
from robpen.columns.expected import Expected, expected
from robpen.columns.missing import FEWEST_ROWS, lacking
from robpen.columns.scaled import Columns
from robpen.families import Family, Rows
from robpen.selection.mixture import OUTLYING
from robpen.solver.predictors import Predictors

# The most steps toward the most probable eta of a row whose eta has an error.
_LAPLACE_STEPS = 8


class Seen(NamedTuple):
    """Each row's log density, its scores for eta (e) and the log scale (t), and its information
    about those."""

    log_f: Array
    e: Array
    t: Any
    ee: Any
    tt: Any
    #: The most probable linear predictor, given the response too.
    closest: Array


def see(family: Family, rows: Rows, eta: Array, scale: float) -> Seen:
    """The rows at a linear predictor that is known exactly."""
    log_f, e, t = family.likelihood(rows, eta, scale)[:3]
    return Seen(log_f, e, t, *family.fisher(rows, eta, scale), eta)


def with_error_in_eta(
    family: Family, rows: Rows, eta: Array, scale: float, variance: Array
) -> Seen:
    """The rows when eta has a normal error, by Laplace's approximation.

    With several predictors the error is left out, which makes a row less telling than it could be.
    """
    error = np.zeros(eta.shape)
    at = see(family, rows, eta, scale)
    if family.predictors > 1:
        return at
    trust = family.trust * family.unit(scale)
    for _ in range(_LAPLACE_STEPS):
        step = (variance * at.e - error) / (1 + at.ee * variance)
        if np.max(np.abs(step) * np.sqrt(at.ee)) < 0.01:
            break
        error += clip(step, -trust, trust)
        at = see(family, rows, eta + error, scale)
    left = 1 / (1 + at.ee * variance)
    log_f = at.log_f - error**2 / (2 * variance + 1e-300) + np.log(left) / 2
    t = None if at.t is None else at.t + (1 - left) * np.sqrt(at.tt / 2)
    return Seen(log_f, at.e, t, at.ee * left, at.tt * left**2, at.closest)


@dataclass(frozen=True)
class Doubts:
    """The readings of the rows that are in doubt: each as given, then again those that have far
    cells, without those. Missing cells hold their expected values."""

    #: The row of each reading, and the readings as given that have a second one.
    index: Index
    far: Index
    rows: Rows
    #: The cells of each reading, and their variances.
    Z: Array
    variances: Array

    def revise(
        self, family: Family, seen: Seen, coef: Array, shift: Array, scale: float, log_g: Array
    ) -> tuple[Seen, Index]:
        """``seen`` with these rows read anew, and the more probable reading of each."""
        eta = Predictors(self.Z, family.predictors).at(coef) + shift[self.index]
        variance = Predictors(self.variances, family.predictors).at(coef**2)
        at = with_error_in_eta(family, self.rows, eta, scale, np.minimum(variance, 1e200))
        count = len(self.index) - len(self.far)
        taken = np.arange(count)
        log_f = at.log_f[:count].copy()
        if len(self.far):
            readings = np.array([at.log_f[self.far], at.log_f[count:]])
            # A row that neither reading explains is an outlier, and has no say in which is right.
            outlying = log_g[self.index[count:]] + np.log(OUTLYING)
            share = _wrong_share(special.softmax([*readings, outlying], axis=0))
            sound, wrong = readings + np.log([[1 - share], [share]])
            log_f[self.far] = np.logaddexp(sound, wrong)
            taken[self.far[wrong > sound]] = count + np.flatnonzero(wrong > sound)
        parts = [None if part is None else part + np.zeros(len(shift)) for part in seen]
        for part, own in zip(parts, at, strict=True):
            if part is not None:
                part[..., self.index[:count]] = own if np.ndim(own) == 0 else own[..., taken]
        parts[0][self.index[:count]] = log_f  # type: ignore[index]
        return Seen(*parts), taken  # type: ignore[arg-type]


def _wrong_share(densities: Array) -> float:
    """The share of wrong cells, from each row's densities as given, without them, and as an
    outlier. It is the best of a grid, on which both ends cost next to nothing."""
    shares = special.expit(np.arange(-9.0, 10.0))[:, None]
    sound, wrong, outlying = densities
    return float(
        shares[np.log(sound + shares * (wrong - sound) + outlying).sum(axis=1).argmax(), 0]
    )


@dataclass(frozen=True)
class Cells:
    """The missing cells of a design, and whether its far ones are doubted."""

    missing_cells: Any = None
    doubted: bool = False
    _expected: dict[int, Expected] = field(default_factory=dict)

    def complete(self, columns: Index) -> Mask | None:
        """The rows that have all these columns, unless that is all of them."""
        lost = None if self.missing_cells is None else lacking(self.missing_cells, columns)
        return ~lost if lost is not None and lost.any() else None

    def affords(self, columns: Index, rows: Rows) -> bool:
        """Whether these columns leave half of the rows, or two for each, to be fitted on."""
        complete = self.complete(columns)
        if complete is None:
            return True
        left = rows.freq @ complete
        if rows.levels is not None:
            left -= rows.levels.freedom(rows.freq * complete)
        return bool(
            left >= max(min(2 * len(np.unique(columns)), (rows.n - rows.absorbed) / 2), FEWEST_ROWS)
        )

    def doubts(self, columns: Columns, chosen: Index, Z: Array, rows: Rows) -> Doubts | None:
        """The doubts about the columns ``Z`` of a support, if there are any."""
        complete = self.complete(columns.distinct.columns(chosen))
        far = self._far(columns, chosen, Z)
        if complete is None and far is None:
            return None
        far = np.zeros(Z.shape, dtype=bool) if far is None else far
        index = np.flatnonzero(far.any(axis=0) if complete is None else far.any(axis=0) | ~complete)
        Z = Z[:, index]
        far = far[:, index]
        local = columns.distinct.take(chosen)
        variances = np.zeros(Z.shape)
        for g, group in enumerate(chosen.tolist() if complete is not None else ()):
            own = slice(*local.bounds[g : g + 2])
            if (lost := lacking(self.missing_cells, local.order[own])[index]).any():
                # The columns of a term are orthonormal, and go missing together.
                cells: Any = (0.0, columns.variances[local.order[own], None])
                if local.alone[g]:
                    cells = [part[index[lost]] for part in self._expect(columns, group)]
                Z[own, lost], variances[own, lost] = cells
        again = np.flatnonzero(far.any(axis=0))
        index = np.append(index, index[again])
        far = far[:, again]
        Z = np.hstack([Z, Z[:, again] * ~far])
        variances = np.hstack([variances, variances[:, again] + far])
        return Doubts(index, again, rows.take(index), Z, variances)

    def _far(self, columns: Columns, chosen: Index, Z: Array) -> Mask | None:
        # The contaminant copes with a few far cells.
        doubted = columns.doubted[columns.distinct.columns(chosen)]
        if not self.doubted or not doubted.any():
            return None
        # A row that is in doubt for one cell is read without its far cells in other columns too.
        far = columns.far(chosen, Z)
        far &= far[doubted].any(axis=0)
        return far if far.any() else None

    def _expect(self, columns: Columns, group: int) -> Expected:
        if group not in self._expected:
            self._expected[group] = expected(columns, self.missing_cells, group)
        return self._expected[group]
