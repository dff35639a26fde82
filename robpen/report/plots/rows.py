"""The rows: the outlier map and the residual panels."""

from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.ticker import FixedLocator
from scipy import special

from robpen.arrays import Array, Index
from robpen.families import LocationScale
from robpen.families.base import FLAG_PROBABILITY
from robpen.families.location import sigma_of, standardized
from robpen.inference.sensitivity import typical_rows
from robpen.inference.survival import kaplan_meier
from robpen.report.performance import apparent, judged_rows
from robpen.report.plots import calibration, canvas
from robpen.report.plots.labels import PointLabels
from robpen.report.record import FitRecord
from robpen.report.rows import CLASSES

_CLASSES = list(zip(CLASSES, (canvas.BLUE, canvas.RED, canvas.GREEN, canvas.PURPLE), strict=True))
_FLAGS = [("not flagged", canvas.BLUE), ("flagged", canvas.RED)]
# An axis is linear while all values lie within this multiple of its cut-off.
_LINEAR = 4.0
# Otherwise it is logarithmic from about the cut-off to this multiple, where values are pinned.
_PINNED = 1000.0
# From this many rows on, markers shrink and are stored as pixels, also in a PDF.
_CROWD = 1000
# A density gives one quantile at a time, so its quantiles are interpolated at these normal scores.
_SCORES = np.linspace(-6, 6, 241)
_ARROWS = {(1, 0): ">", (-1, 0): "<", (0, 1): "^", (0, -1): "v", (0, 0): "o"}


def _compress(ax: Any, axis: str, values: Array, cutoff: float) -> Array:
    """Scale an axis so that far values leave room for those within the cut-off, and pin them."""
    pinned = values.clip(-_PINNED * cutoff, _PINNED * cutoff)
    largest = np.abs(pinned).max()
    if largest > _LINEAR * cutoff:
        knee = float(np.ceil(cutoff - 0.01))
        getattr(ax, f"set_{axis}scale")("symlog", linthresh=knee, linscale=1.0)
        ladder = np.outer(10.0 ** np.arange(6), [1, 3] if largest < 100 * knee else [1]).ravel()
        ticks = np.append(knee, ladder[ladder > 2 * knee])
        ticker = getattr(ax, f"{axis}axis")
        ticker.set_major_locator(FixedLocator([*-ticks[::-1], 0, *ticks]))
        ticker.set_major_formatter("{x:g}")
        ticker.set_minor_locator(FixedLocator([]))
    return pinned


def _scatter(
    ax: Any,
    record: FitRecord,
    true: tuple[Array, Array],
    shown: tuple[Array, Array],
    kinds: Index,
    styles: list[tuple[str, str]],
    named: Index,
) -> None:
    """Each row in the style of its kind. One that is not at its true place points toward it."""
    points = np.column_stack(shown)
    beyond = np.sign(np.column_stack(true) - points)
    beyond[beyond[:, 1] != 0, 0] = 0
    for kind, (label, color) in enumerate(styles):
        for (right, up), marker in _ARROWS.items():
            at = (kinds == kind) & (beyond[:, 0] == right) & (beyond[:, 1] == up)
            if at.any():
                crowd = bool(at.sum() > _CROWD)
                size = 7 if marker != "o" else 1.5 if crowd else 4.5
                style = {"color": color, "alpha": 0.3 if crowd else 0.8, "markeredgewidth": 0}
                ax.plot(*points[at].T, marker, ms=size, rasterized=crowd, gid=label, **style)
        if (kinds == kind).any():
            ax.plot([], [], "o", color=color, markersize=4.5, label=label)
    ax.margins(0.07)
    PointLabels(ax, record.design.rows[named], points[named], points)


def _worst(record: FitRecord, most: int) -> Index:
    """The flagged rows, from the largest residual down."""
    flagged = np.flatnonzero(record.by_row.flags)
    return flagged[np.argsort(-np.abs(record.by_row.standardized[flagged]), kind="stable")[:most]]


def _cutoffs(record: FitRecord) -> Array:
    """The Pearson residuals at which the flags begin, for the median row."""
    if record.verdict is not None and not record.family.labelled(record.rows):
        return np.array(record.by_row.reach)
    row, eta = typical_rows(record.rows, record.fit, 1)
    return record.family.cutoffs(record.rows, row, eta, record.fit.scale)


def outlier_map(record: FitRecord, ax: Any, most: int) -> list[Any]:
    """Standardized residuals against robust distances."""
    ax = canvas.panel(ax, 4.6)
    residuals = record.by_row.standardized
    cutoffs = _cutoffs(record)
    x, reach = record.by_row.distances
    kinds = record.by_row.classes
    leverage = np.flatnonzero(kinds == 2)
    named = np.append(_worst(record, most), leverage[np.argsort(-x[leverage])][: most // 3])
    if reach < np.inf:
        shown = _compress(ax, "x", x, reach)
        ax.axvline(reach, **canvas.GUIDE)
        ax.set_xlabel("Robust distance in the selected columns")
    else:
        x = shown = np.arange(len(x), dtype=float)
        ax.set_xlabel("Row position (no continuous column is selected)")
    pinned = _compress(ax, "y", residuals, np.abs(cutoffs).max())
    for cutoff in cutoffs:
        ax.axhline(cutoff, **canvas.GUIDE)
    _scatter(ax, record, (x, residuals), (shown, pinned), kinds, _CLASSES, named[:most])
    ax.set_ylabel(record.family.residual_name)
    canvas.legend_above(ax)
    return [ax]


def quantile_residuals(record: FitRecord, seed: int) -> Array:
    """Dunn and Smyth's residuals, which are standard normal under the model even for counts."""
    scatter = record.scatter
    family = scatter.family
    at = record.rows, record.fit.eta + scatter.shift, scatter.scale(record.by_row.row_scale)
    below, above = family.tails(*at)
    mass = family.atom(*at)
    share = np.random.default_rng(seed).random(len(below))
    below, above = below - share * mass, above - (1 - share) * mass
    # The smaller tail keeps its digits where the larger rounds to 1.
    return np.sign(above - below) * special.ndtri(np.minimum(below, above).clip(1e-300, 0.5))


def diagnostics(record: FitRecord, most: int, seed: int) -> list[Any]:
    """Residuals against fitted values, a QQ or calibration plot, and the robustness weights."""
    shape = (2, 2, (8.5, 7.4)) if record.family.censorable else (1, 3, (11.5, 3.8))
    fitted, middle, weights, *more = canvas.panels(*shape)
    family = record.family
    flags = record.by_row.flags
    style = flags.astype(np.intp), _FLAGS, _worst(record, most)
    if isinstance(family, LocationScale) and not family.censorable:
        residuals = record.by_row.standardized
        quantile = family.density.quantile
        names = "Fitted value", "Standardized residual"
    else:
        residuals = quantile_residuals(record, seed)
        quantile = special.ndtri
        names = "Linear predictor", "Quantile residual"

    eta = record.by_row.eta
    if eta.ndim > 1:
        eta = family.mean(eta).max(axis=0)
        names = ("Probability of the likeliest class", names[1])
    across = eta.clip(*canvas.window(eta if flags.all() else eta[~flags]))
    cutoff = quantile(1 - FLAG_PROBABILITY / 2)
    pinned = _compress(fitted, "y", residuals, cutoff)
    _scatter(fitted, record, (eta, residuals), (across, pinned), *style)
    fitted.axhline(0, **canvas.GUIDE)
    if family.labelled(record.rows) and family.predictors == 1:
        calibration.groups(record, middle, apparent(record, judged_rows(record)), "Fitted")
    else:
        expected = _expected_quantiles(residuals, record.counts, quantile)
        pinned = _compress(middle, "y", residuals, cutoff)
        _scatter(middle, record, (expected, residuals), (expected, pinned), *style)
        diagonal = np.linspace(expected.min(), expected.max(), 100)
        middle.plot(diagonal, diagonal, **canvas.GUIDE)
        middle.set(xlabel="Quantile under the model", ylabel=names[1])
    by_row = np.arange(len(flags), dtype=float), record.by_row.weights
    _scatter(weights, record, by_row, by_row, *style)
    fitted.set(xlabel=names[0], ylabel=names[1])
    weights.set(xlabel="Row position", ylabel="Robustness weight", ylim=(-0.1, 1.05))
    for ax in (fitted, weights):
        ax.locator_params(axis="x", nbins=5)
    canvas.legend_above(fitted)
    for ax in more:
        _survival(record, ax)
    return [fitted, middle, weights, *more]


def _expected_quantiles(residuals: Array, counts: Array, quantile: Any) -> Array:
    """Where each residual would lie, at its rank, under the model."""
    order = np.argsort(residuals)
    expected = np.empty(len(residuals))
    scores = special.ndtri((np.cumsum(counts[order]) - counts[order] / 2) / counts.sum())
    expected[order] = np.interp(scores, _SCORES, [quantile(p) for p in special.ndtr(_SCORES)])
    return expected


def _survival(record: FitRecord, ax: Any) -> None:
    """The Kaplan-Meier curve of the residuals, beside the survival function of the errors."""
    family: Any = record.family
    rows = record.rows
    ends = [family.density.quantile(p) for p in (0.001, 0.999)]
    z = standardized(rows.y, record.fit.eta, sigma_of(rows, record.fit.scale))
    curves = [("Kaplan-Meier, all rows", replace(rows, freq=record.counts).mass, canvas.GRAY)]
    if record.by_row.flags.any():
        curves.append(("without the flagged", rows.mass * ~record.by_row.flags, canvas.BLUE))
    for label, mass, color in curves:
        if mass @ (record.rows.censoring == 0):
            ax.step(
                *kaplan_meier(z, record.rows.censoring, mass),
                where="post",
                color=color,
                label=label,
            )
    grid = np.linspace(ends[0], ends[1], 200)
    ax.plot(grid, 1 - family.density.cdf(grid), color=canvas.RED, linewidth=1, label="the fit")
    ax.set(xlim=ends, ylim=(0, 1.02), xlabel="Standardized residual", ylabel="Share above")
    ax.legend(frameon=False, fontsize="small")
