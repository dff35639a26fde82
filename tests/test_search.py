"""The evidence is the integral that it claims to be, and each part of the search is needed."""

from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

import robpen
from robpen.datasets import simulate
from robpen.selection import judge, search, starts
from robpen.selection.prior import ODDS


def exact_score(y, X, support):
    """Minus twice the log of the prior times Zellner and Siow's marginal likelihood, up to a
    constant, for standardized columns. The coefficients are integrated in closed form, and their
    variance and the errors' on a grid."""
    (n, p), k, y = X.shape, len(support), y - y.mean()
    left, values, _ = np.linalg.svd(X[:, list(support)], full_matrices=False)
    along, g = left.T @ y, np.geomspace(1e-3, 1e6, 2000)
    inflation = 1 + g[:, None] * values**2
    squares = y @ y - along @ along + (along**2 / inflation).sum(axis=1)
    log_f = -np.log(inflation).sum(axis=1) / 2 - (n - 1) / 2 * np.log(squares)
    # The inverse gamma density of log g.
    weights = special.softmax(-np.log(g) / 2 - 1 / (2 * g))
    prior = k * np.log(ODDS) + np.log(special.comb(p, k))
    return 2 * (prior - special.logsumexp(log_f, b=weights))


@pytest.mark.parametrize("size", [0.3, 3])
def test_the_evidence_agrees_with_quadrature_and_the_search_with_enumeration(size):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((80, 7)) + 0.7 * rng.standard_normal((80, 1))
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    y = X[:, :3] @ [size, -size, 2 * size] + rng.standard_normal(80)
    found = judge.search(robpen.DPD(y, X, alpha=0).specification, 0)
    supports = [each for k in range(8) for each in combinations(range(7), k)]
    exact = np.array([exact_score(y, X, each) for each in supports])
    ours = np.array([found.mode(np.r_[0, np.array(each, int) + 1]).score for each in supports])
    best, near = exact.argmin(), exact < exact.min() + 15
    assert tuple(found.best.groups[1:] - 1) == supports[best]
    assert near.sum() >= 5
    assert_allclose((ours - ours[best])[near], (exact - exact[best])[near], atol=0.7)


def test_the_search_keeps_what_it_visits_and_is_reproducible():
    sample = simulate("B-y", p=60, coef=[1, 0.25, 0.2], random_state=0)
    one, other = (judge.search(robpen.DPD(sample.y, sample.X).specification, 3) for _ in "ab")
    assert list(one.modes) == list(other.modes)
    assert one.nearby.supports()[0] == set(one.best.groups)
    assert one.nearby.supports() == other.nearby.supports()
    assert len(one.nearby.supports()) == len(one.nearby.scores) > 50


def test_a_plain_answer_ends_the_search_at_once(monkeypatch):
    rambles, ramble = [], search.ramble
    monkeypatch.setattr(search, "ramble", lambda *given: rambles.append(given[0]) or ramble(*given))
    samples = (simulate(name, random_state=0) for name in ("B-y", "noise"))
    plain, open_ = (judge.search(robpen.DPD(s.y, s.X).specification, 0) for s in samples)
    assert (plain.plain, open_.plain) == (True, False)
    assert {len(terrain.mode.groups) for terrain in rambles} == {1}


# Each case draws the response, the columns, the true slopes and the model's options.


def near_outliers(rng):
    sample = simulate("B-near-20", random_state=rng)
    return sample.y, sample.X, sample.coef, {}


def leverage_cluster(rng):
    X = rng.standard_normal((80, 4))
    y = X[:, :2].sum(axis=1) + 0.5 * rng.standard_normal(80)
    X[:16], y[:16] = 3 + 0.3 * X[:16], 0.3 * y[:16] - 3
    return y, X, [1, 1], {}


def far_cells(rng):
    X = rng.standard_normal((200, 2))
    y = rng.poisson(np.exp(X.sum(axis=1)))
    X[:3, 0] = 9999
    return y, X, [1, 1], {"family": "poisson", "penalty": None}


def dense(rng):
    X = rng.standard_normal((200, 80))
    y = X.sum(axis=1) + rng.standard_normal(200) + 30 * (np.arange(200) < 20)
    return y, X, np.ones(80), {}


def rare_dummy(rng):
    X = rng.standard_normal((200, 50))
    X[:, 1] = np.arange(200) < 10
    return X[:, 0] + 15 * X[:, 1] + 0.3 * rng.standard_normal(200), X, [1, 15], {}


def decades(rng):
    X = rng.standard_normal((100, 200))
    y = rng.gamma(5, np.exp(X[:, :8].sum(axis=1)) / 5) * np.where(np.arange(100) < 10, 50, 1)
    return y, X, np.ones(8), {"family": "gamma"}


def suppressor(rng):
    X = rng.standard_normal((100, 500))
    X[:, 1] = 0.99 * X[:, 0] + 0.141 * X[:, 1]
    return 10 * (X[:, 0] - X[:, 1]) + X[:, 2] + 0.5 * rng.standard_normal(100), X, [10, -10, 1], {}


def many_slopes(rng):
    sample = simulate("B-y", coef=np.tile([1, 0, 0, 0, -1, 0, 0, 0], 7), random_state=rng)
    return sample.y, sample.X, sample.coef, {}


def nothing(climber):
    return []


@pytest.mark.filterwarnings("ignore::robpen.exceptions.RobpenWarning")
@pytest.mark.parametrize(
    ("module", "part", "instead", "case", "seeds"),
    [
        (starts, "one_sided", nothing, near_outliers, range(10)),
        (starts, "subsets", nothing, leverage_cluster, range(3)),
        (starts, "far_rows", nothing, far_cells, range(3)),
        (starts, "all_columns", nothing, dense, range(4)),
        (starts, "discarded_rows", nothing, rare_dummy, range(2)),
        (starts, "linearized", lambda climber: climber.set_out(), decades, range(2)),
        (search, "_STROLLS", 0, suppressor, (3, 6, 15, 16)),
        (search, "_PATIENCE", 0, many_slopes, range(2)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_part_of_the_search_is_needed(module, part, instead, case, seeds, monkeypatch):
    def right(seed):
        y, X, truth, options = case(np.random.default_rng(seed))
        slopes = robpen.DPD(y, X, **options).fit().params.to_numpy()[1 : 1 + len(truth)]
        return np.allclose(slopes, truth, rtol=0.2, atol=0.3)

    assert all(map(right, seeds))
    monkeypatch.setattr(module, part, instead)
    assert not all(map(right, seeds))
