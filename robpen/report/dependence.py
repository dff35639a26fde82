"""What a fit has to say about dependent rows: too few clusters, or a dependence that it ignores."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from robpen.columns.passes import dense
from robpen.dependence import FEW_CLUSTERS, Clusters, Dependence, autocorrelation
from robpen.inference.clusters import fewest_on_a_side
from robpen.inputs.messages import listing
from robpen.report.record import FitRecord

# With fewer degrees of freedom than this, an error is often off by a factor of three.
_LEAST_FREEDOM = 3
# With fewer treated clusters than this, the usual 95% interval covers in 90% of samples or less.
_FEW_ON_A_SIDE = 10
# An autocorrelation is named from this size, which can add half to a variance.
_AUTOCORRELATED = 0.2
# It must also reach this many standard errors.
_CLEAR_ERRORS = 3.3
# A score counts up to this many times the root mean square of them all.
_LARGEST = 3.0


def for_rare_dummies(record: FitRecord) -> Dependence | None:
    """The fit's dependence, with the jackknife if only a few clusters lie on one side of a dummy.
    For the variance of such a treatment, the many other clusters are of no help."""
    dependence = record.dependence
    sides = _clusters_on_a_side(record)
    if isinstance(dependence, Clusters) and min(sides.values(), default=np.inf) < _FEW_ON_A_SIDE:
        return replace(dependence, jackknife=True)
    return dependence


def _clusters_on_a_side(record: FitRecord) -> dict[str, float]:
    """For each column, the number of clusters that hold its rarer value if it is a dummy.

    Factors that have about as many levels as there are clusters are fixed effects, and left out.
    """
    clusters = record.dependence
    freq = record.rows.freq
    if not isinstance(clusters, Clusters) or not clusters.one_way or clusters.strata is not None:
        return {}
    of_column = record.terms.of_column
    widths = np.bincount(of_column)[of_column]
    own = np.intersect1d(record.slopes, record.coefficients.own)
    narrow = own[widths[own] <= clusters.counts(freq)[0] / 2]
    dummies = zip(record.design.names[narrow], dense(record.design.exog, narrow), strict=True)
    return {name: fewest_on_a_side(dummy, clusters.codes[:, 0], freq) for name, dummy in dummies}


def shortages(record: FitRecord) -> Iterator[str]:
    """Where the clusters are too few for any standard error to be trusted."""
    if not isinstance(record.dependence, Clusters):
        return
    if (freedom := record.dependence.freedom(record.rows.freq)) < _LEAST_FREEDOM:
        yield (
            f"Too few clusters: the standard errors rest on {freedom:g} degree"
            f"{'s' * (freedom != 1)} of freedom, and may be far too small or too large. If a "
            "survey numbers its units within strata, add cov_kwds['strata']."
        )
    # If the clusters are few in all, the degrees of freedom of the tests already allow for that.
    enough = 2 if freedom < FEW_CLUSTERS else _LEAST_FREEDOM + 1
    sides = _clusters_on_a_side(record)
    if thin := [f"{name} ({count})" for name, count in sides.items() if count < enough]:
        yield (
            f"Too few clusters lie on one side of {listing(thin)}. No standard error can tell such "
            "an effect from those clusters' own, so its interval is too narrow."
        )


def remarks(record: FitRecord) -> Iterator[str]:
    """How the errors allow for dependence, or that they should."""
    dependence = record.dependence
    if dependence is None:
        yield from _serial_correlation(record)
    if not isinstance(dependence, Clusters):
        return
    if dependence.jackknife:
        yield "The clusters are few, so the errors come from leaving out one at a time (CR3)."
    sizes = dependence.units_by_stratum(record.rows.freq)
    if dependence.strata is not None and (lone := np.count_nonzero(sizes == 1)):
        yield (
            f"Strata with one primary unit: {lone}. Each is compared with the overall mean, which "
            "overstates the errors."
        )


def _serial_correlation(record: FitRecord) -> Iterator[str]:
    rows = record.rows
    steps = np.diff(rows.y)
    # The order of a table that is sorted by its response says nothing about time.
    if record.obstacle or (steps >= 0).all() or (steps <= 0).all():
        return
    counted = (rows.mass > 0) & ~record.by_row.flags
    scores = record.fit.terms.score[..., counted]
    count = scores.shape[-1]
    if count < _CLEAR_ERRORS**2:
        return
    limit = _LARGEST * math.sqrt(np.mean(scores**2))
    found = autocorrelation(scores.clip(-limit, limit))
    # Fitting k coefficients to independent rows can itself give a correlation as low as -k / n.
    beyond_fitting = max(found, -found - len(record.slopes) / count)
    if beyond_fitting > max(_AUTOCORRELATED, _CLEAR_ERRORS / math.sqrt(count)):
        yield (
            f"The residuals of neighbouring rows are correlated ({found:.2f}). Use "
            'cov_type="HAC" if the rows follow in time, or "cluster" if they come in groups.'
        )
