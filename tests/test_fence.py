"""Where the tail of the sound values ends."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from robpen.adaptation.fence import Resolution, screen

TAILS = {
    "exponential": stats.expon(),
    "gamma": stats.gamma(0.3),
    "lognormal": stats.lognorm(1.5),
    "pareto": stats.lomax(2),
    "t": stats.t(3),
}


def beyond(values, counts=None):
    counts = np.ones(len(values)) if counts is None else counts
    return screen(values, counts, counts, Resolution.of(values, counts))[0]


def typical(law, n):
    return law.ppf((np.arange(n) + 0.5) / n)


@pytest.mark.parametrize("n", [200, 20_000])
@pytest.mark.parametrize("name", TAILS)
def test_no_ordinary_tail_is_cut(name, n):
    assert not beyond(typical(TAILS[name], n)).any()


@pytest.mark.parametrize("name", TAILS)
def test_a_cluster_is_cut_from_any_tail(name):
    sound = typical(TAILS[name], 1000)
    found = beyond(np.append(sound, 5 * sound.max() + sound[::20]))
    assert found[1000:].all()
    assert found[:1000].sum() <= 1


def test_a_second_mode_is_cut_in_the_valley():
    values = np.append(typical(stats.norm(), 900), typical(stats.norm(5), 100))
    assert beyond(values)[900:].mean() > 0.9
    assert not beyond(values)[:900].any()


@pytest.mark.parametrize("shares", [(0.97, 0.03), (0.6, 0.1, 0.1, 0.1, 0.1), (0.05, 0.9, 0.05)])
def test_the_steps_of_a_discrete_response_are_no_gaps(shares):
    values, counts = np.arange(len(shares) + 1.0), 5000 * np.append(shares, 0.01)
    values[-1] = 999
    assert beyond(values, counts).tolist() == [False] * len(shares) + [True]


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.integers(0, 2**32), st.floats(1e-6, 1e6))
def test_the_fences_follow_the_units_the_order_and_the_counts(seed, unit):
    rng = np.random.default_rng(seed)
    values = rng.standard_t(3, 150) + 12 * (rng.random(150) < 0.1)
    counts, order = rng.integers(1, 4, 150), rng.permutation(150)
    found = beyond(values, 1.0 * counts)
    assert found[values > 9].mean() > 0.9
    assert np.array_equal(beyond(unit * (values[order] - 5), 1.0 * counts[order]), found[order])
    assert np.array_equal(beyond(np.repeat(values, counts)), np.repeat(found, counts))
