"""The share of the average that goes to the background alone.

On real data no support is true, and the posterior is too sure of those that it prefers. So it is
stacked with the model in which no term stands out, by how well each predicts a row from the others
(Yao, Vehtari, Simpson and Gelman, 2018).
"""

import numpy as np

from robpen.arrays import Array
from robpen.averaging.problem import Problem
from robpen.averaging.sites import log_student
from robpen.kernels.gibbs import Chain
from robpen.selection.search import Search

# Where the rows cannot tell the two apart, they share evenly: that is the mean of a normal prior
# with this standard deviation.
_EVEN, _DOUBT = 0.5, 0.15
# The posterior is trusted if the answer is plain, or there are this many rows for each column.
_TALL = 2
# The predictions come from about this many cells, in at most so many states.
_CELLS, _STATES = 20_000, 40


def dense_share(found: Search, problem: Problem, chain: Chain, alone: Chain) -> float:
    """The share for the chain of the background ``alone``. It fades with the background itself."""
    groups = found.evidence.columns.groups
    if found.plain or groups.count > 1 or problem.sites.count > _TALL * len(groups.order):
        return 0.0
    states, weights = min(_CELLS // len(problem.weights) + 1, _STATES), problem.weights
    own = _left_out(problem, chain, states)
    errors, gaps = problem.sites.target - own, _left_out(problem, alone, 1 + states // 10) - own
    size = weights @ gaps**2 + 1e-100
    best = weights @ (errors * gaps) / size
    variance = np.sum((weights * gaps * (errors - best * gaps) / size) ** 2)
    share = (best * _DOUBT**2 + _EVEN * variance) / (_DOUBT**2 + variance)
    return float(np.clip(share, 0, _EVEN) * min(2 * (1 - chain.scalars[:, 3].mean()), 1))


def _left_out(problem: Problem, chain: Chain, states: int) -> Array:
    """Each row's prediction, with the states reweighted as if the row had not been seen."""
    cavity, sites = problem.cavity(chain, states), problem.sites
    variance = cavity.variance + cavity.inflation[:, None] / sites.information
    surprise = -log_student((sites.target - cavity.mean) ** 2 / variance, variance)
    weights = np.exp(surprise - surprise.max(axis=0))
    weights = np.minimum(weights, weights.mean(axis=0) * states**0.5)
    return np.average(cavity.mean, axis=0, weights=weights)
