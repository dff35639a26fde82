"""The share of the average that goes to the background alone.

On real data no support is true, and the posterior is too sure of those that it prefers. So it is
stacked with the model in which no term stands out, by how well each predicts a row from the others
(Yao, Vehtari, Simpson and Gelman, 2018).
"""

import numpy as np

from robpen import rowwise
from robpen.arrays import Array
from robpen.averaging.problem import SamplingProblem
from robpen.averaging.sites import log_student
from robpen.kernels.sampler import Chain
from robpen.selection.search import Search

# Where the rows cannot tell the two apart, they share evenly.
_EVEN = 0.5
# That is the mean of a normal prior for the share, with this standard deviation.
_PRIOR_DEVIATION = 0.15
# The posterior is trusted if the search was decisive, or there are this many rows for each column.
_ROWS_FOR_TRUST = 2
# The predictions have about this many cells.
_STACKED_CELLS = 20_000
# They come from at most this many states of the chain.
_STACKED_STATES = 40


def dense_share(found: Search, problem: SamplingProblem, chain: Chain, alone: Chain) -> float:
    """The share for the chain of the background ``alone``. It fades with the background itself."""
    groups = found.evidence.columns.groups
    if found.decisive or problem.sites.count > _ROWS_FOR_TRUST * len(groups.order):
        return 0.0
    states = min(_STACKED_CELLS // len(problem.weights) + 1, _STACKED_STATES)
    weights = problem.sites.weights
    own = _left_out(problem, chain, states)
    errors = problem.sites.target - own
    gaps = _left_out(problem, alone, 1 + states // 10) - own
    weighted_gaps = np.atleast_2d(rowwise.times(weights, gaps))
    size = np.sum(weighted_gaps * gaps) + 1e-100
    best = np.sum(weighted_gaps * errors) / size
    variance = np.sum(np.sum(weighted_gaps * (errors - best * gaps) / size, axis=0) ** 2)
    share = (best * _PRIOR_DEVIATION**2 + _EVEN * variance) / (_PRIOR_DEVIATION**2 + variance)
    return float(np.clip(share, 0, _EVEN) * min(2 * (1 - chain.scalars[:, 3].mean()), 1))


def _left_out(problem: SamplingProblem, chain: Chain, states: int) -> Array:
    """Each row's prediction, with the states reweighted as if the row had not been seen."""
    cavity = problem.cavity(chain, states)
    sites = problem.sites
    own = rowwise.inverse(sites.information)
    surprise = []
    for mean, variance, inflation in zip(*cavity, strict=True):
        variance = variance + inflation * own
        errors = sites.target - mean
        squares = np.atleast_2d(errors * rowwise.solve(variance, errors)).sum(axis=0)
        surprise.append(-log_student(squares, rowwise.size(variance)))
    weights = np.exp(surprise - np.max(surprise, axis=0))
    weights = np.minimum(weights, weights.mean(axis=0) * states**0.5)
    return np.einsum("s...n,sn->...n", cavity.mean, weights / weights.sum(axis=0))
