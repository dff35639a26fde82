"""What a result holds, in memory and in a pickle."""

import io
import pickle

import numpy as np
import pytest
from cases import draw

import robpen
from robpen.report.record import FitRecord


def test_a_pickle_holds_the_columns_once():
    y, X = draw(n=400, p=300)
    results = robpen.DPD(y, X, penalty=None).fit()
    results.summary()
    assert len(pickle.dumps(results)) < 1.3 * X.nbytes + 3 * results.cov_params().size * 8


def arrays_in(value):
    """Every array that can be reached from a value."""
    found = []

    class Collector(pickle.Pickler):
        def reducer_override(self, each):
            if isinstance(each, np.ndarray):
                found.append(each)
                return int, ()
            # The record's own pickle would leave out its sandwich.
            return (dict, (vars(each),)) if isinstance(each, FitRecord) else NotImplemented

    Collector(io.BytesIO()).dump(value)
    return found


@pytest.mark.parametrize("penalty", ["l0", "lasso", "ridge", None])
@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_a_result_keeps_no_copy_of_its_columns(family, penalty):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((1500, 12))
    y = rng.poisson(np.exp(2 + X.sum(axis=1) / 5))
    results = robpen.DPD(y, X, family=family, penalty=penalty, spread=None).fit()
    assert results.df_model == 12
    results.summary()
    results.get_influence().summary_frame()
    if penalty:
        assert len(results.path) > 1
        results.average()
    large = [each for each in arrays_in(results) if len(y) in each.shape and each.size >= X.size]
    assert {np.shares_memory(each, X) for each in large} == {True}
