"""Which rows count as leverage points."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import robpen


def frame_of(formula, data, **options):
    return robpen.dpd(formula, data, penalty=None, **options).fit().get_influence().summary_frame()


def far(X):
    y = np.random.default_rng(9).standard_normal(len(X))
    influence = robpen.DPD(y, X, alpha=0, penalty=None).fit().get_influence()
    return influence.summary_frame()["distance"].to_numpy() > influence.distance_cutoff


def with_a_factor(n=200):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.standard_normal((n, 2)), columns=["a", "b"])
    data["g"] = rng.choice(list("pqrst"), n)
    return data.assign(y=data.a - data.b + 4 * (data.g == "q") + rng.standard_normal(n) / 2)


@pytest.mark.parametrize("term", ["g", "C(g, Sum)", "C(g, Poly)", "C(g, Helmert) * a"])
def test_a_factor_leaves_the_distances_as_they_are(term):
    data = with_a_factor()
    results = robpen.dpd(f"y ~ a + b + {term}", data).fit(lam=1e-3)
    assert results.df_model >= 6
    distance = results.get_influence().summary_frame()["distance"]
    assert_allclose(distance, frame_of("y ~ a + b", data)["distance"])


def test_distances_of_normal_columns_are_those_of_mahalanobis():
    rng = np.random.default_rng(1)
    z = rng.standard_normal((3000, 3))
    data = pd.DataFrame(z @ rng.standard_normal((3, 3)) + 50, columns=list("abc"))
    distance = frame_of("y ~ .", data.assign(y=rng.standard_normal(3000)))["distance"]
    assert_allclose(distance, np.linalg.norm(z, axis=1), rtol=0.08, atol=0.08)


def test_a_weight_counts_as_that_many_rows():
    data, weights = with_a_factor(90), np.arange(90) % 3
    data.loc[weights == 0, "a"] += 4
    weighted = frame_of("y ~ a + b", data, freq_weights=weights)["distance"]
    repeated = frame_of("y ~ a + b", data.loc[data.index.repeat(weights)])["distance"]
    assert_allclose(weighted[repeated.index], repeated)


def years(rng, n):
    """Most houses were never remodelled, so the two years agree."""
    built = rng.integers(1900, 2000, n)
    return np.c_[built, built + (rng.random(n) < 0.3) * rng.integers(1, 60, n)]


SOUND = {
    "lognormal": lambda rng, n: rng.lognormal(size=(n, 3)),
    "skewed to the left": lambda rng, n: -rng.exponential(size=(n, 3)),
    "counts": lambda rng, n: rng.poisson(1, (n, 3)),
    "many zeros": lambda rng, n: rng.exponential(size=(n, 1)) * (rng.random((n, 1)) > 0.4),
    "years": years,
}


@pytest.mark.parametrize("kind", SOUND)
def test_skewed_and_discrete_columns_hold_few_leverage_points_yet_show_gross_values(kind):
    X = SOUND[kind](np.random.default_rng(2), 1000).astype(float)
    assert far(X).mean() < 0.05
    X[:100, 0] *= 1e3
    X[:100, 0] += 1e3 * np.sign(X[:, 0].mean())
    assert far(X)[:100].all()
    assert far(X)[100:].mean() < 0.05


def test_a_third_of_the_rows_may_stand_apart_and_a_few_may_break_a_correlation():
    X = np.random.default_rng(3).standard_normal((500, 2))
    shifted = X + 12 * (np.arange(500) < 160)[:, None]
    assert far(shifted)[:160].all() and far(shifted)[160:].mean() < 0.02
    X[:15, 1] = 10
    X[:, 1] = X[:, 0] + 0.1 * X[:, 1]
    assert far(X)[:15].all() and far(X)[15:].mean() < 0.02


def test_few_houses_are_leverage_points(real_data):
    data = real_data("ames.csv.gz")[["SalePrice", "Gr Liv Area", "Year Built", "Year Remod/Add"]]
    assert frame_of("np.log(SalePrice) ~ .", data)["class"].str.endswith("leverage").mean() < 0.06


def test_the_stars_keep_their_leverage_points(real_data):
    classes = frame_of("log.light ~ .", real_data("starsCYG.csv"))["class"]
    assert np.flatnonzero(classes == "good leverage").tolist() == [6, 13]
