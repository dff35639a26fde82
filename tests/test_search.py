"""The evidence is the integral that it claims to be, and each part of the search is needed."""

from itertools import combinations

import numpy as np
import pytest
from hard_cases import CASES, WITHOUT
from numpy.testing import assert_allclose
from scipy import special

import robpen
from robpen.datasets import simulate
from robpen.selection import search, selection_model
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
    found = selection_model.search(robpen.DPD(y, X, alpha=0).specification, 0)
    supports = [each for k in range(8) for each in combinations(range(7), k)]
    exact = np.array([exact_score(y, X, each) for each in supports])
    ours = np.array([found.mode(np.r_[0, np.array(each, int) + 1]).score for each in supports])
    best, near = exact.argmin(), exact < exact.min() + 15
    assert tuple(found.best.groups[1:] - 1) == supports[best]
    assert near.sum() >= 5
    assert_allclose((ours - ours[best])[near], (exact - exact[best])[near], atol=0.7)


def test_the_search_keeps_what_it_visits_and_is_reproducible():
    sample = simulate("B-y", p=60, coef=[1, 0.25, 0.2], random_state=0)
    one, other = (
        selection_model.search(robpen.DPD(sample.y, sample.X).specification, 3) for _ in "ab"
    )
    assert list(one.modes) == list(other.modes)
    assert one.nearby.supports()[0] == set(one.best.groups)
    assert one.nearby.supports() == other.nearby.supports()
    assert len(one.nearby.supports()) == len(one.nearby.scores) > 50


def test_a_decisive_answer_ends_the_search_at_once(monkeypatch):
    runs, tempered_swaps = [], search.tempered_swaps
    monkeypatch.setattr(
        search, "tempered_swaps", lambda *given: runs.append(given[0]) or tempered_swaps(*given)
    )
    samples = (simulate(name, random_state=0) for name in ("B-y", "noise"))
    plain, open_ = (selection_model.search(robpen.DPD(s.y, s.X).specification, 0) for s in samples)
    assert (plain.decisive, open_.decisive) == (True, False)
    assert {len(problem.mode.groups) for problem in runs} == {1}


@pytest.mark.filterwarnings("ignore::robpen.exceptions.RobpenWarning")
@pytest.mark.parametrize(
    ("part", "case", "seeds"),
    [
        ("one_sided", "B-near-20", range(10)),
        ("subsets", "a fifth in a leverage cluster", range(3)),
        ("far_rows", "counts, far cells, no penalty", range(3)),
        ("all_columns", "80 of 80", range(4)),
        ("discarded_rows", "rare dummy", range(2)),
        ("linearized", "gamma, 8 strong slopes", range(2)),
        ("gibbs_walks", "suppressor, 100 x 500", (3, 6, 15, 16)),
        ("tempered_swaps", "15 slopes", range(2)),
    ],
)
def test_each_part_of_the_search_is_needed(part, case, seeds, monkeypatch):
    def right(seed):
        y, X, truth, options = CASES[case](np.random.default_rng(seed))
        slopes = robpen.DPD(y, X, **options).fit().params.to_numpy()[1 : 1 + len(truth)]
        return np.allclose(slopes, truth, rtol=0.2, atol=0.3)

    assert all(map(right, seeds))
    monkeypatch.setattr(*WITHOUT[part][0])
    assert not all(map(right, seeds))


@pytest.mark.parametrize("index", [6, 49, 61, 86])
def test_columns_that_pay_only_together_are_found_under_flipped_labels(index):
    sample = simulate("logit-flip", random_state=np.random.default_rng(2027).spawn(100)[index])
    slopes = robpen.DPD(sample.y, sample.X, family="binomial").fit().params.to_numpy()[1:]
    assert np.flatnonzero(slopes).tolist() == sample.support.tolist()
