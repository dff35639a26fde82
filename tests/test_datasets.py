"""The simulator draws what its scenarios define."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from robpen.datasets import simulate


def test_the_columns_have_the_stated_correlations():
    X = simulate("B-clean", 20_000, 11, correlation=0.7, random_state=0).X
    assert_allclose(np.cov(X.T), 0.7 ** np.abs(np.subtract.outer(*[np.arange(11)] * 2)), atol=0.04)


@pytest.mark.parametrize(
    ("scenario", "share", "shift"),
    [("B-y", 0.1, 20), ("A-y-30", 0.3, 20), ("C-near-20", 0.2, 4), ("B-x", 0.1, -20 * 4.5)],
)
def test_the_outliers_are_shifted_and_the_rest_follow_the_model(scenario, share, shift):
    sample = simulate(scenario, 5000, 20, random_state=0)
    residuals = sample.y - sample.X @ sample.coef
    assert sample.outliers.mean() == share
    errors = residuals - shift * sample.outliers
    assert_allclose([errors.mean(), errors.std()], [0, 0.5], atol=0.02)


def test_flips_fall_among_the_surest_labels():
    clean, flipped = (simulate(f"logit-{kind}", random_state=0) for kind in ("clean", "flip"))
    sureness = np.abs(clean.X @ clean.coef)
    assert np.array_equal(clean.y != flipped.y, flipped.outliers)
    assert flipped.outliers.sum() == 20
    assert sureness[flipped.outliers].min() >= np.quantile(sureness, 0.75)


def test_an_unknown_scenario_lists_the_known_ones():
    with pytest.raises(ValueError, match=r"'poisson-x' is not one of .*poisson-\(clean\|y\)"):
        simulate("poisson-x")
