"""The quick routes give what the slow ones do."""

import numpy as np
import pytest
from cases import draw
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss
from sklearn.model_selection import LeaveOneOut, cross_val_predict

import robpen
from robpen.datasets import simulate
from robpen.selection import shortcuts, working_problem
from robpen.solver import steering


@pytest.mark.parametrize("p", [6, 70])
def test_the_ridges_criterion_is_the_error_of_leaving_out_each_row(p):
    y, X = draw(n=30, p=p)
    results = robpen.DPD(y, X, alpha=0, penalty="ridge", standardize=False).fit()
    table = results.path.table
    assert table["criterion"].idxmin() == results.lam
    ridge = results._run.estimate.problem.shrinkage(results.penalty, 1.0)
    unit = 30 * ridge.ridge[1] / ridge.unit[1] ** 2

    def squared_error(lam):
        fits = (Ridge(lam * unit).fit(np.delete(X, i, 0), np.delete(y, i)) for i in range(30))
        return np.mean([(y[i] - fit.predict(X[[i]])) ** 2 for i, fit in enumerate(fits)])

    some = table["criterion"].iloc[[0, len(table) // 2, -1]]
    ours, theirs = np.diff(some), np.diff([squared_error(lam) for lam in some.index])
    assert_allclose(ours * 2 * results._run.estimate.problem.robust.scale**2, theirs, rtol=1e-5)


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
    monkeypatch.setattr(shortcuts, "_COPIED_CELLS", 0)
    slow = model.fit(criterion="cv", refit=False).path.table
    gaps = np.abs(quick["criterion"] - slow["criterion"]).dropna()
    assert len(gaps) > 10
    assert 0 < gaps.max() < slow["std_err"].min()
    assert slow["criterion"][quick["criterion"].idxmin()] < slow["criterion"].min() + 0.01


def test_condensed_rows_lead_to_the_same_fit(monkeypatch):
    sample = simulate("B-y", 5000, 15, random_state=3)
    whole = robpen.DPD(sample.y, sample.X).fit()
    monkeypatch.setattr(working_problem, "_MANY_ROWS", 500)
    condensed = robpen.DPD(sample.y, sample.X).fit()
    assert_allclose(condensed.params, whole.params, atol=1e-8)
    scores = (each._run.estimate.search.nearby.scores for each in (condensed, whole))
    assert_allclose(*scores, rtol=1e-8)


def test_the_lassos_folds_stop_early_without_missing_the_best():
    sample = simulate("B-y", 100, 200, random_state=4)
    model = robpen.DPD(sample.y, sample.X, penalty="lasso")
    for criterion in ("cv", "cv_1se"):
        results = model.fit(criterion=criterion, refit=False)
        table = results.path.table
        assert len(results._run.estimate.path.steps) < len(table)
        assert table["size"].iloc[0] == 0
        assert model.fit(table.index, criterion=criterion, refit=False).lam == results.lam


def test_a_logistic_ridge_is_scored_by_about_the_loss_of_leaving_out_each_row():
    y, X = draw("binomial", n=80, p=12)
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    results = robpen.DPD(y, X, family="binomial", alpha=0, penalty="ridge").fit()
    scores = results.path.table["criterion"]
    assert scores.idxmin() == results.lam
    for lam in scores.index[scores.argmin() + np.array([-3, 0])]:
        peer, folds = LogisticRegression(C=1 / (80 * lam), tol=1e-8), LeaveOneOut()
        chances = cross_val_predict(peer, X, y, cv=folds, method="predict_proba")
        assert scores[lam] == pytest.approx(log_loss(y, chances), rel=0.01)


@pytest.mark.parametrize("seed", range(3, 5))
@pytest.mark.parametrize("family", ["binomial", "poisson", "gamma"])
def test_leaving_rows_out_tunes_a_robust_ridge_as_well_as_folds_do(family, seed):
    y, X = draw(family, n=300, p=40, seed=seed)
    y[:15] = 1 - y[:15] if family == "binomial" else y[:15] + 200
    model = robpen.DPD(y, X, family=family, penalty="ridge")
    quick, folds = model.fit(), model.fit(cv=10).path.table
    assert quick.path.criterion == "loo"
    assert (
        folds["criterion"][quick.lam] < folds["criterion"].min() + folds["std_err"][quick.lam] / 3
    )


@pytest.mark.parametrize(("family", "penalty"), [("gaussian", None), ("poisson", "ridge")])
def test_a_kept_gram_matrix_leads_to_the_same_fit(family, penalty, monkeypatch):
    y, X = draw(family, n=1500, p=120)
    y[:100] += 60
    model, lam = robpen.DPD(y, X, family=family, penalty=penalty), penalty and 0.1
    kept = model.fit(lam).params
    monkeypatch.setattr(steering, "_DRIFT", 0.0)
    assert_allclose(kept, model.fit(lam).params, atol=1e-8)
