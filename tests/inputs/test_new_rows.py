"""New rows: how a frame meets a model of an array, and levels that the fit never saw."""

import numpy as np
import pandas as pd
import patsy
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from robpen.inputs import from_arrays, from_formula

X = np.random.default_rng(0).normal(size=(12, 3))
Y = np.arange(12.0)
ENV = patsy.EvalEnvironment([])
DATA = pd.DataFrame(
    {"y": Y, "x": X[:, 0], "g": list("aaaaaabbbbcc"), "k": [1, 2, 2] * 4, "w": np.arange(12) % 3}
)


@pytest.mark.parametrize("fitted", [X, X.astype(object)])
def test_a_frame_numbered_from_zero_is_read_by_position(fitted):
    design, frame = from_arrays(Y, fitted), pd.DataFrame(X).add_prefix("x")
    for new in (frame, frame.to_dict("list"), frame.iloc[0], frame.iloc[0].to_dict()):
        found = design.new_rows(new, [0, 1]).exog
        assert_array_equal(found, X[: len(found), :2])
    with pytest.raises(ValueError, match="4 columns, but the model was given 3"):
        design.new_rows(frame.assign(y=Y), [0])


@pytest.mark.parametrize("ones", [0, 3])
@pytest.mark.parametrize("first", [0, 1])
def test_a_frame_that_numbers_the_ones_too_is_read_by_position(ones, first):
    given = np.insert(X, ones, 1, axis=1)
    frame = pd.DataFrame(given, columns=[f"x{j + first}" for j in range(4)])
    assert_array_equal(from_arrays(Y, given).new_rows(frame, [0, 1, 2]).exog, X)


def test_a_frame_with_the_models_own_numbers_is_read_by_name():
    design, frame = from_arrays(Y, X), pd.DataFrame(X, columns=["x1", "x2", "x3"])
    for new in (frame.iloc[:, ::-1], frame[["x2"]], frame.assign(y=Y), frame.assign(x4=Y)):
        assert_array_equal(design.new_rows(new, [1]).exog, X[:, 1:2])
    with pytest.raises(ValueError, match="by name or by position"):
        design.new_rows(frame.set_axis(["age", "x1", "x2"], axis=1), [0])


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    "right", ["g + x", "0 + g", "g * x", "C(g, Poly) * C(k)", "g.str.upper():x", "C(g, Sum) + k"]
)
def test_the_average_level_is_the_mean_over_the_fitted_rows_levels(right, weighted):
    data = DATA.assign(y=np.where(Y == 1, np.nan, Y))
    design = from_formula(
        f"y ~ {right}", data, eval_env=ENV, freq_weights=data.w if weighted else None
    )
    fitted, columns = data.dropna(), np.arange(len(design.names))
    new = pd.DataFrame({"g": ["z", "b", None], "x": 3.0, "k": 2})
    found = design.new_rows(new, columns, unseen="average").exog

    def by_patsy(rows):
        coded = patsy.dmatrix(patsy.dmatrix(right, fitted).design_info, rows)
        return np.asarray(coded)[:, int(design.intercept) :]

    weights = fitted.w if weighted else None
    assert_allclose(
        found[0], np.average(by_patsy(fitted.assign(x=3.0, k=2)), 0, weights), atol=1e-12
    )
    assert_allclose(found[1:2], by_patsy(new[1:2]), atol=1e-12)
    assert np.isnan(found[2]).any()


def test_an_unseen_level_is_an_error_or_a_missing_cell():
    design = from_formula("y ~ g + C(k) + x", DATA, eval_env=ENV)
    new, columns = DATA[:3].assign(g=["z", "b", "c"], k=[1, 9, 2]), np.arange(4)
    found = design.new_rows(new, columns, unseen="nan").exog
    assert_array_equal(found[:, :3], [[np.nan, np.nan, 0], [1, 0, np.nan], [0, 1, 1]])
    assert_array_equal(design.new_rows(new, [3]).exog, X[:3, :1])
    with pytest.raises(ValueError, match=r"level 'z' in row 0.*unseen='nan'"):
        design.new_rows(new, columns)
    with pytest.raises(ValueError, match="unseen='mean' is not one of 'raise', 'nan', 'average'"):
        design.new_rows(DATA, columns, unseen="mean")
