"""What can be claimed from the terms' probabilities: discoveries, and sets of stand-ins."""

import numpy as np

from robpen.arrays import Array, Index
from robpen.averaging.posterior import Posterior

# A term or a set is sure from this probability on.
_SURE = 0.95
# A set is reported from this probability on.
_REPORTED = 0.5
# A stand-in adds at least this probability to its set.
_LEAST_ADDED = 0.01
# It correlates at least so much with the set's first column.
_LEAST_CORRELATION = 0.5


def discoveries(inclusion: Array, fdr: float) -> tuple[Index, Array]:
    """The positions of the most probable terms, for as long as their mean chance of being false is
    within ``fdr``; and that mean up to each."""
    ranked = np.argsort(-inclusion, kind="stable")
    rates = np.cumsum(1 - inclusion[ranked]) / np.arange(1, len(ranked) + 1)
    return ranked[rates <= fdr], rates[rates <= fdr]


def stand_ins(posterior: Posterior) -> list[tuple[Index, float]]:
    """Sets of correlated single columns that take turns, each with the chance that one is in."""
    groups = posterior.columns.groups
    columns = posterior.columns
    shares = posterior.members.mean(axis=0)
    single = groups.free[posterior.terms] & groups.alone[posterior.terms]
    open_ = np.flatnonzero(single & (shares >= _LEAST_ADDED) & (shares < _SURE))
    open_ = open_[np.argsort(-shares[open_], kind="stable")]
    members = posterior.members[:, open_]
    Z = columns.take(posterior.terms[open_], trimmed=True)
    Z /= np.sqrt(Z**2 @ columns.weights + 1e-300)[:, None]
    left = np.ones(len(open_), dtype=bool)
    found = []
    for first in range(len(open_)):
        alike = (
            left & (np.abs(Z @ (Z[first] * columns.weights)) >= _LEAST_CORRELATION) & left[first]
        )
        chosen = [first]
        covered = members[:, first]
        while covered.mean() < _SURE and alike.any():
            adds = (members & ~covered[:, None]).mean(axis=0)
            # It must come in more often when the others are out than when one of them is in.
            adds *= alike & (adds > shares[open_] * (1 - covered.mean()))
            if adds.max() < _LEAST_ADDED:
                break
            chosen.append(int(adds.argmax()))
            covered = covered | members[:, chosen[-1]]
        if len(chosen) > 1 and covered.mean() >= _REPORTED:
            found.append((posterior.terms[open_[chosen]], float(covered.mean())))
            left[chosen] = False
    return sorted(found, key=lambda each: -each[1])
