"""Which rows are wrong: those that neither the model nor the rows like them can explain.

A row is a *suspect* if a robust fit makes it improbable. A suspect is *wrong* if it also lies
beyond a fence, where the tail of the other rows has ended. The robust fit gives the first fences,
which are doubted if it misfits. Maximum likelihood on the other rows then gives further ones. That
only ever adds wrong rows, so it ends, and a row that is known to be wrong cannot hide another.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from robpen.adaptation.fence import LEVEL, NEAREST, Resolution, exceeds_chance, screen
from robpen.adaptation.freedom import Freedom
from robpen.adaptation.residuals import Residuals
from robpen.adaptation.spreads import SpreadSearch, standardized_fit
from robpen.arrays import HUGE, Array, Mask
from robpen.columns.spread import Spread
from robpen.families import Family, Rows
from robpen.families.base import FLAG_PROBABILITY
from robpen.families.linked import direction_of
from robpen.families.quasi import quasi
from robpen.selection.evidence import Evidence
from robpen.selection.mode import Mode

# A fit that describes less than this share of the rows is no judge of the others.
_MAJORITY = 0.6
# The fit and the fences are revised in turn, at most this often.
_ROUNDS = 5


@dataclass(frozen=True)
class Screening:
    """The wrong rows, and the ways in which the sound ones depart from the named model."""

    #: The rows that the robust fit makes improbable; those of them that no spread or common limit
    #: explains; and those of these that are wrong.
    improbable: Mask
    suspects: Mask
    wrong: Mask
    spread: Spread | None = None
    #: Outside the linear model: the variance over the model's, and whether that is clearly above 1.
    phi: float = 1.0
    overdispersed: bool = False
    #: Whether more of the sound rows are improbable than chance allows.
    long_tailed: bool = False

    @property
    def wrong_variance(self) -> bool:
        """Whether the variance is not the model's, so that a divergence misjudges the rows."""
        return self.spread is not None or self.overdispersed

    @property
    def misfit(self) -> bool:
        """Whether the sound rows depart from the model in any way."""
        return self.wrong_variance or self.long_tailed

    def family(self, named: Family, freedom: Freedom) -> Family:
        """The family whose likelihood compares supports on the sound rows."""
        has_zeros = freedom.zeros and named.shape is not None
        return quasi(named, self.phi) if self.overdispersed or has_zeros else named

    def sound_rows(self, rows: Rows) -> Rows:
        """The rows, of which the wrong ones no longer count."""
        return replace(rows, freq=rows.freq * ~self.wrong)


def first_screening(residuals: Residuals, freedom: Freedom) -> Screening:
    """The rows as the robust fit sees them."""
    family = residuals.evidence.family
    rows = residuals.rows
    improbable = family.outliers(rows, residuals.eta, residuals.mode.scale)
    beyond, distances, found = _beyond_fences(residuals, residuals.counts, freedom)
    suspects = improbable & ~residuals.at_limit
    if found is not None:
        suspects &= np.abs(distances) > NEAREST
    first = Screening(improbable, suspects, (suspects & beyond) | residuals.wrong_cell, found)
    first = _with_signs_of_misfit(first, residuals, freedom)
    left = suspects & ~first.wrong & ~_overshot(residuals)
    if family.linear or first.misfit or rows.mass @ left >= rows.mass @ first.wrong:
        return first
    # The model holds and there are wrong rows, so its few other suspects are their near side. Where
    # the likelihood is steeper than least squares, one of those would outweigh all the sound rows.
    return replace(first, wrong=first.wrong | left)


def doubted(first: Screening, residuals: Residuals) -> Screening:
    """The first screening, less what may be due to the robust fit's own lack of fit.

    That fit describes the bulk, and leaves out the regions where the mean bends. So if the model
    misfits, and the wrong rows gather somewhere or their fence is not clear, they get the benefit
    of the doubt. Those that stand apart under any model do not: in the response itself, or as a
    cluster of leverage points.
    """
    counts = residuals.counts
    judged_by_a_minority = counts @ ~first.improbable < _MAJORITY * counts.sum()
    if not (first.misfit or judged_by_a_minority):
        return first
    in_y = _apart_in_y(residuals)
    in_x = _apart_in_x(residuals)
    wrong = first.suspects & (in_y * residuals.z > 0)
    # A row that is as far out in y as its columns say is no leverage point: it is only large.
    leverage = (in_x != 0) & (in_x != in_y)
    if counts @ (leverage & first.improbable) > counts @ leverage / 2:
        wrong |= leverage & first.improbable
    if not (judged_by_a_minority or _gather(first.wrong, residuals)):
        kept = counts * ~first.wrong
        clear = screen(residuals.z, counts, kept, residuals.resolution, long_tailed=True)[0]
        wrong |= first.wrong & clear
    return replace(first, wrong=wrong)


def revised(
    screening: Screening,
    evidence: Evidence,
    mode: Mode,
    rows: Rows,
    named: Family,
    freedom: Freedom,
) -> Screening:
    """Fit a mode's support to the sound rows by maximum likelihood, and set aside the suspects
    beyond the fences of its residuals, until there are no more."""
    for _ in range(_ROUNDS):
        before = screening.wrong
        family = screening.family(named, freedom)
        likelihood = evidence.under(family, screening.sound_rows(rows), robust=False)
        mode = likelihood.mode(mode.groups, mode.coef)
        residuals = Residuals.at(likelihood, mode, likelihood.at(mode), rows, ~before)
        beyond, _, found = _beyond_fences(residuals, residuals.counts * ~before, freedom)
        beyond &= ~_overshot(residuals)
        screening = replace(screening, wrong=before | (screening.suspects & beyond), spread=found)
        screening = _with_signs_of_misfit(screening, residuals, freedom)
        if np.array_equal(before, screening.wrong):
            break
    return screening


def _beyond_fences(
    residuals: Residuals, counted: Array, freedom: Freedom
) -> tuple[Mask, Array, Spread | None]:
    """The rows beyond the fences, both as their residuals are and over any spread that the
    ``counted`` rows show; their distances in scales; and that spread."""
    counts = residuals.counts
    resolution = residuals.resolution
    kept = counts * residuals.fitted
    kept = kept if kept.sum() > _MAJORITY * counts.sum() else counts
    long_tailed = residuals.evidence.family.long_tailed
    beyond, distances = screen(residuals.z, counts, kept, resolution, long_tailed)
    if not freedom.spread:
        return beyond, distances, None
    columns = residuals.evidence.columns
    eta = residuals.eta
    found = SpreadSearch(residuals.z, counted, ~beyond, columns, residuals.mode, eta).run()
    if found is None:
        return beyond, distances, None
    relative_sigma = found.relative_sigma(found.standardized(columns.X, eta))
    still, distances = screen(residuals.z / relative_sigma, counts, counts * ~beyond, resolution)
    return beyond & still, distances, found


def _overshot(residuals: Residuals) -> Mask:
    """The rows that lie below their means under a log or inverse link. That may be the link's own
    error, and without its row such a mean would only explode further."""
    family = residuals.evidence.family
    explodes = family.link_name == "log" or direction_of(family) < 0
    return (residuals.z < 0) & (explodes and not (family.location or family.bounded))


def _with_signs_of_misfit(
    screening: Screening, residuals: Residuals, freedom: Freedom
) -> Screening:
    """The screening with the length of the sound rows' tail, and their dispersion."""
    sound = ~screening.wrong
    mass = residuals.rows.mass * sound
    long_tailed = exceeds_chance(mass[screening.improbable].sum(), FLAG_PROBABILITY * mass.sum())
    if residuals.evidence.family.location:
        return replace(screening, long_tailed=long_tailed)
    # A few improbable rows are no overdispersion.
    phi, error = residuals.dispersion(sound if long_tailed else sound & ~screening.improbable)
    phi = max(phi, 1 / HUGE)
    overdispersed = freedom.dispersion and math.log(phi) > -special.ndtri(LEVEL) * error
    return replace(screening, long_tailed=long_tailed, phi=phi, overdispersed=bool(overdispersed))


def _apart(values: Array, counts: Array, long_tailed: bool = False) -> Array:
    """1 for a value above the fences of all the values, -1 for one below, and otherwise 0."""
    beyond, distances = screen(values, counts, counts, Resolution.of(values, counts), long_tailed)
    return np.sign(distances) * beyond


def _apart_in_y(residuals: Residuals) -> Array:
    """The same for the responses."""
    return _apart(residuals.evidence.family.net_of_offset(residuals.rows), residuals.counts)


def _apart_in_x(residuals: Residuals) -> Array:
    """The same for the fitted values, in the rows where a selected cell stands apart too."""
    rows = residuals.rows
    columns = residuals.evidence.columns
    chosen = residuals.mode.groups
    in_fit = _apart(residuals.eta - rows.offset, rows.mass, long_tailed=True)
    in_fit = in_fit * direction_of(residuals.evidence.family)
    in_a_column = np.zeros(len(in_fit), dtype=bool)
    if in_fit.any():
        for values in columns.take(chosen[columns.groups.sizes[chosen] == 1]):
            in_a_column |= _apart(values, rows.mass, long_tailed=True) != 0
    return in_fit * in_a_column


def _gather(wrong: Mask, residuals: Residuals) -> bool:
    """Whether a term, the fitted value or its size predicts which rows are wrong, by score tests
    with Bonferroni's correction."""
    rows = residuals.rows
    columns = residuals.evidence.columns
    scores = wrong - rows.share @ wrong
    scores = rows.mass * scores / math.sqrt(rows.mass @ scores**2 + 1e-300)
    fitted = standardized_fit(residuals.eta, rows.mass)
    along_fit = np.array([fitted, standardized_fit(np.abs(fitted), rows.mass)]) @ scores
    groups = columns.distinct
    squares = groups.sums(columns.products(scores) ** 2)
    statistics = np.append(squares * columns.dimensions / groups.sizes.clip(1), along_fit**2)
    pvalues = special.chdtrc(np.append(columns.dimensions.clip(1), [1, 1]), statistics)
    return bool(pvalues.min() * len(pvalues) < LEVEL)
