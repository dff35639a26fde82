"""The conversions that the manual gives for glmnet's lambda and statsmodels' success level."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy.special import expit

import robpen

_rng = np.random.default_rng(0)
X = _rng.normal(size=(81, 5)) * [1, 2, 0.5, 1, 3] + [0, 1, 2, -1, 0]
ETA = X @ [0.8, -0.3, 0.5, 0, 0.05]
Y = 3 + 3 * ETA + _rng.normal(size=81)
TRIALS = _rng.integers(1, 9, 81)
SUCCESSES = _rng.binomial(TRIALS, expit(ETA))

# The slopes of glmnet 5.0, with lam = 0.1 converted as docs/coming-from.md says.
GLMNET = [
    ({}, [2.3658780591, -0.9327834647, 1.3043360603, 0, 0.0937168818]),
    (
        {"penalty_weights": [0, 2, 0.5, 1, 3]},
        [2.4969062097, -0.8816530681, 1.4148854223, 0, 0.0305361243],
    ),
    (
        {"unpenalized": ["x4", "x5"]},
        [2.3329695039, -0.9322558085, 1.2957674707, -0.0701172531, 0.1226117212],
    ),
    (
        {"family": "binomial"},
        [0.8347671635, -0.2803891275, 0.2943307531, -0.0003920176, 0.0227361101],
    ),
    (
        {"intercept": False},
        [2.2806263103, -0.8859263542, 2.7613915859, -0.1983189543, 0.0959410714],
    ),
    (
        {"penalty": "ridge"},
        [2.3992445423, -0.9590278123, 1.4796529892, -0.0504212513, 0.1188038155],
    ),
]


@pytest.mark.parametrize(("options", "slopes"), GLMNET)
def test_a_converted_lambda_gives_glmnets_slopes(options, slopes):
    y = np.c_[SUCCESSES, TRIALS - SUCCESSES] if "family" in options else Y
    model = robpen.DPD(y, X, alpha=0, **{"penalty": "lasso"} | options)
    assert_allclose(model.fit(0.1, refit=False).params.iloc[-5:], slopes, atol=1e-7)


@pytest.mark.parametrize(
    ("levels", "sign"), [([0, 1], 1), ([False, True], -1), (["no", "yes"], -1)]
)
def test_the_success_level_is_the_opposite_of_statsmodels(levels, sign):
    data = pd.DataFrame({"y": np.take(levels, 1 * (SUCCESSES > 2)), "a": X[:, 0]})
    ours = robpen.dpd("y ~ a", data, family="binomial", alpha=0, penalty=None).fit()
    theirs = smf.glm("y ~ a", data, family=sm.families.Binomial()).fit()
    assert_allclose(ours.params, sign * theirs.params, atol=1e-6)
