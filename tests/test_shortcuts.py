"""The quick routes give what the slow ones do."""

import pickle
import signal

import numpy as np
import pandas as pd
import pytest
from cases import draw, frame
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge

import robpen
from robpen import parallel
from robpen.datasets import simulate
from robpen.selection import shortcuts, terrain


@pytest.mark.parametrize("p", [6, 70])
def test_the_ridges_criterion_is_the_error_of_leaving_out_each_row(p):
    y, X = draw(n=30, p=p)
    results = robpen.DPD(y, X, alpha=0, penalty="ridge", standardize=False).fit()
    table = results.path.table
    assert table["criterion"].idxmin() == results.lam
    ridge = results._estimate.problem.shrinkage(results.penalty, 1.0)
    unit = 30 * ridge.ridge[1] / ridge.unit[1] ** 2

    def squared_error(lam):
        fits = (Ridge(lam * unit).fit(np.delete(X, i, 0), np.delete(y, i)) for i in range(30))
        return np.mean([(y[i] - fit.predict(X[[i]])) ** 2 for i, fit in enumerate(fits)])

    some = table["criterion"].iloc[[0, len(table) // 2, -1]]
    ours, theirs = np.diff(some), np.diff([squared_error(lam) for lam in some.index])
    assert_allclose(ours * 2 * results._estimate.problem.robust.scale**2, theirs, rtol=1e-5)


def test_a_tuned_ridge_resists_outliers_and_its_lambda_reproduces_it():
    sample = simulate("B-y", 200, 40, random_state=1)
    model = robpen.DPD(sample.y, sample.X, penalty="ridge")
    results = model.fit()
    assert "(loo)" in str(results.summary())
    assert "(cv)" in str(model.fit(cv=5).summary())
    assert np.abs(results.params[1:] - sample.coef).max() < 0.2
    assert_allclose(model.fit(results.lam).params, results.params, atol=1e-8)


@pytest.mark.parametrize("penalty", ["lasso", "elastic_net"])
def test_folds_of_one_step_score_as_folds_that_are_refitted(penalty, monkeypatch):
    sample = simulate("B-y", 150, 60, random_state=2)
    model = robpen.DPD(sample.y, sample.X, penalty=penalty, groups=np.arange(60) // 2)
    quick = model.fit(criterion="cv", refit=False).path.table
    monkeypatch.setattr(shortcuts, "_CELLS", 0)
    slow = model.fit(criterion="cv", refit=False).path.table
    gaps = np.abs(quick["criterion"] - slow["criterion"]).dropna()
    assert len(gaps) > 10
    assert 0 < gaps.max() < slow["std_err"].min()
    assert slow["criterion"][quick["criterion"].idxmin()] < slow["criterion"].min() + 0.01


def test_condensed_rows_lead_to_the_same_fit(monkeypatch):
    sample = simulate("B-y", 5000, 15, random_state=3)
    whole = robpen.DPD(sample.y, sample.X).fit()
    monkeypatch.setattr(terrain, "_MANY_ROWS", 500)
    condensed = robpen.DPD(sample.y, sample.X).fit()
    assert_allclose(condensed.params, whole.params, atol=1e-8)
    scores = (each._estimate.search.nearby.scores for each in (condensed, whole))
    assert_allclose(*scores, rtol=1e-8)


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


@pytest.mark.parametrize("progress", [True, False])
def test_a_long_fit_shows_its_progress(progress, monkeypatch, capsys):
    monkeypatch.setattr(parallel, "_PATIENCE", 0.0)
    robpen.DPD(*draw()).fit(progress=progress)
    assert ("fitting" in capsys.readouterr().err) == progress


def test_an_interrupt_ends_a_fit_and_leaves_the_model_usable(monkeypatch):
    model = robpen.DPD(*draw())
    with monkeypatch.context() as patch:
        patch.setattr(parallel._Watch, "tick", lambda _: signal.default_int_handler(2, None))
        with pytest.raises(KeyboardInterrupt):
            model.fit()
    assert model.fit().support.tolist() == ["x1", "x2"]
