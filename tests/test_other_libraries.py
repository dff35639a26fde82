"""robpen beside numba, joblib and statsmodels' tables."""

import joblib
import numba
import numpy as np
import pytest
from cases import draw, frame
from numpy.testing import assert_array_equal
from statsmodels.iolib.summary2 import summary_col

import robpen


def test_the_users_numba_generator_is_left_alone():
    seed, uniform = numba.njit(lambda: np.random.seed(1)), numba.njit(lambda: np.random.random())
    seed()
    expected = uniform()
    seed()
    robpen.DPD(*draw()).fit().average()
    assert uniform() == expected


@pytest.mark.parametrize(
    "config",
    [
        {"prefer": "processes"},
        {"require": "sharedmem", "n_jobs": 2},
        {"backend": "loky", "n_jobs": 2},
        {"backend": "sequential"},
    ],
)
def test_any_joblib_configuration_gives_the_same_average(config):
    model = robpen.DPD(*draw())
    expected = model.fit().average(random_state=1).params
    with joblib.parallel_config(**config):
        assert_array_equal(model.fit().average(random_state=1).params, expected)


def test_summary_col_takes_the_results_as_they_are():
    data = frame(*draw())
    fits = [
        robpen.dpd("y ~ .", data).fit(),
        robpen.dpd("y ~ .", data.assign(y=np.digitize(data.y, [0, 2])), family="multinomial").fit(),
    ]
    table = summary_col(fits, stars=True).tables[0]
    assert table.equals(summary_col([fit.selected for fit in fits], stars=True).tables[0])
    assert table.loc["N"].tolist() == ["200", "200"]
    assert table.loc["x0"].iloc[0] == f"{fits[0].params['x0']:.4f}***"
    assert "x5" in fits[0].params and "x5" not in table.index
