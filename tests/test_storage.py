"""What a result holds, in memory and in a pickle."""

import gzip
import io
import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cases import draw, frame
from numpy.testing import assert_allclose

import robpen
from robpen.report.record import FitRecord


@pytest.mark.parametrize("family", ["gaussian", "poisson", "weibull", "multinomial"])
def test_a_result_without_its_data_is_small_and_still_predicts(family, tmp_path):
    y, X = draw("poisson", n=6000)
    y = {"weibull": y + 0.5, "multinomial": y.clip(0, 2)}.get(family, y)
    data = frame(y, X).assign(kind=pd.cut(X[:, 1], 3, labels=list("abc")))
    results = robpen.dpd("y ~ np.tanh(x0) + kind + x2", data, family=family).fit()
    results.save(tmp_path / "small", remove_data=True)
    assert (tmp_path / "small").stat().st_size < 20_000
    small = robpen.Results.load(tmp_path / "small")
    assert_allclose(small.predict(data[:9]), results.predict()[:9])
    assert small.summary_frame().equals(results.summary_frame())
    assert small.bse.equals(results.bse)
    assert str(small.summary()) == str(results.summary())
    for work in (small.predict, small.average, small.plot_path, lambda: small.resid):
        with pytest.raises(ValueError, match="remove_data"):
            work()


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


FORMAT_1 = Path(__file__).with_name("format_1")


def format_1(name):
    with gzip.open(FORMAT_1 / f"{name}.pickle.gz") as file:
        return robpen.Results.load(file)


@pytest.mark.parametrize("name", ["textbook", "spread", "tied", "counts"])
def test_a_file_of_format_1_opens_with_the_figures_that_its_version_gave(name):
    """Version 0.2.0 wrote these fits of simulated data, and their figures."""
    expected = json.loads((FORMAT_1 / "expected.json").read_text())[name]
    new = pd.DataFrame({"x0": [-1.0, 0.5], "x1": [0.0, 1.0], "x2": [0.3, 0.0]})
    whole, bare = format_1(name), format_1(f"{name}_bare")
    assert_allclose(whole.summary_frame(), expected["table"], rtol=1e-6, atol=1e-20)
    assert_allclose(whole.get_prediction(new).summary_frame(), expected["predictions"], rtol=1e-6)
    assert np.flatnonzero(whole.outliers).tolist() == expected["outliers"]
    assert "Fit shown: minimum DPD" in str(whole.summary())
    assert np.isfinite(whole.average().params).all()
    assert whole.validate(cv=2).concordance > 0.5
    assert_allclose(bare.summary_frame(), expected["table"], rtol=1e-6)
    for which in ("mean", "median"):
        assert_allclose(bare.predict(new, which=which), whole.predict(new, which=which))
    assert "Selected:" in str(bare.summary())


@pytest.mark.parametrize("name", ["clustered", "separated", "sound_rows"])
def test_a_file_of_format_2_opens_with_the_figures_that_its_version_gave(name):
    folder = FORMAT_1.with_name("format_2")
    expected = json.loads((folder / "expected.json").read_text())[name]
    for suffix in ("", "_bare"):
        with gzip.open(folder / f"{name}{suffix}.pickle.gz") as file:
            results = robpen.Results.load(file)
        assert_allclose(results.summary_frame(), expected["table"], rtol=1e-6, atol=1e-20)
        assert "Selected:" in str(results.summary())


def test_a_fit_of_the_sound_rows_is_saved_whole():
    y, X = draw()
    results = robpen.DPD(np.exp(y) + 500 * (np.arange(200) < 6), X).fit()
    file = io.BytesIO()
    results.save(file)
    loaded = robpen.Results.load(io.BytesIO(file.getvalue()))
    assert "on the sound rows" in str(loaded.summary())
    assert str(loaded.summary()) == str(results.summary())
    assert loaded.family == results.family
