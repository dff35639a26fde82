"""Cross-validation, the choice of alpha, and inference that survives selection."""

import sys

import joblib
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from cases import FAMILIES, base, draw
from numpy.testing import assert_allclose
from sklearn.linear_model import LassoCV
from sklearn.model_selection import GroupKFold, KFold

import robpen
from robpen import parallel
from robpen.datasets import simulate


def test_the_curve_at_alpha_zero_is_that_of_lasso_cv():
    sample, lams = simulate("B-clean", p=40, random_state=0), np.geomspace(1, 0.01, 15)
    truth = LassoCV(alphas=lams, cv=KFold(5), tol=1e-10).fit(sample.X, sample.y)
    model = robpen.DPD(sample.y, sample.X, alpha=0, penalty="lasso", standardize=False)
    results = model.fit(lams, criterion="cv", refit=False, cv=KFold(5))
    assert results.lam == truth.alpha_
    assert_allclose(results.params[1:], truth.coef_, atol=1e-6)
    assert np.corrcoef(results.path.table.criterion, truth.mse_path_.mean(axis=1))[0, 1] > 0.9999


@pytest.mark.parametrize("penalty", ["lasso", "elastic_net", "ridge"])
def test_dense_models_predict_without_a_collapse(penalty):
    coef = np.full(60, 0.3)
    sample = simulate("B-y", n=80, p=120, coef=coef, random_state=0)
    new = simulate("B-clean", n=500, p=120, coef=coef, random_state=1)
    clean = LassoCV(cv=5, alphas=np.geomspace(2, 0.02, 10), max_iter=10_000).fit(
        sample.X[~sample.outliers], sample.y[~sample.outliers]
    )
    results = robpen.DPD(sample.y, sample.X, penalty=penalty).fit(criterion="cv", refit=False, cv=5)
    assert len(results.support) > 25
    assert (results.outliers == sample.outliers).mean() > 0.95
    assert np.std(new.y - results.predict(new.X)) < 1.3 * np.std(new.y - clean.predict(new.X))


def test_the_one_standard_error_rule():
    sample = simulate("B-y", p=60, random_state=0)
    model = robpen.DPD(sample.y, sample.X, penalty="lasso")
    best, sparse = (
        model.fit(criterion=c, refit=False, cv=4, cv_repeats=2) for c in ("cv", "cv_1se")
    )
    table = best.path.table
    assert best.lam == table.criterion.idxmin()
    assert (
        sparse.lam
        == table.index[table.criterion <= table.criterion.min() + table.std_err[best.lam]][0]
    )
    assert best.lam < sparse.lam
    assert {"x1", "x2", "x4", "x7", "x11"} <= set(sparse.support)


def test_folds_are_fitted_on_their_own_rows_alone():
    y, X = draw("poisson", n=90)
    rng, lams = np.random.default_rng(0), [0.05, 0.5]
    weights, offset = rng.integers(1, 3, 90), 0.2 * rng.standard_normal(90)
    train, test = np.arange(60), np.arange(60, 90)

    def model(rows):
        options = {"family": "poisson", "alpha": 0, "penalty": "adaptive_lasso"}
        return robpen.DPD(
            y[rows], X[rows], freq_weights=weights[rows], offset=offset[rows], **options
        )

    table = (
        model(np.arange(90)).fit(lams, criterion="cv", refit=False, cv=[(train, test)]).path.table
    )
    for lam in lams:
        mean = model(train).fit(lam, refit=False).predict(X[test], offset=offset[test])
        expected = -np.average(
            sm.families.Poisson().loglike_obs(y[test], mean), weights=weights[test]
        )
        assert table.criterion[lam] == pytest.approx(expected, rel=2e-3)


def test_groups_stay_together_and_rare_classes_are_spread():
    y, X = draw("binomial", n=60)
    sites = np.arange(60) // 6
    results = robpen.DPD(y, X, family="binomial", penalty="lasso").fit(
        criterion="cv", refit=False, cv=5, cv_groups=sites
    )
    assert all(
        not set(sites[train]) & set(sites[test])
        for train, test in results._run.procedure.options.splits
    )
    results = robpen.DPD(*draw(n=60)).fit(criterion="cv", cv=GroupKFold(2), cv_groups=sites)
    assert len(results._run.procedure.options.splits) == 2
    rare = np.arange(60) < 4
    results = robpen.DPD(rare, X, family="binomial", penalty="lasso").fit(
        criterion="cv", refit=False, cv=4
    )
    assert [rare[test].sum() for _, test in results._run.procedure.options.splits] == [1] * 4


def test_given_splits_count_the_rows_as_they_were_passed():
    data = base()
    data.loc[0, "x3"] = np.nan
    results = robpen.dpd("y ~ .", data).fit(criterion="cv", cv=[(np.arange(40), np.arange(40, 60))])
    assert results.fittedvalues.index[results._run.procedure.options.splits[0][1]].tolist() == list(
        range(40, 60)
    )


def test_results_do_not_depend_on_the_workers():
    distributed = pytest.importorskip("dask.distributed")
    model = robpen.dpd("y ~ .", simulate("B-y", p=40, random_state=0).data)

    def run(n_jobs):
        results = model.fit(criterion="cv", cv=4, n_jobs=n_jobs)
        return (
            results.path.table,
            results.multi_split(4, n_jobs=n_jobs),
            results.debias(["x1", "x3"], n_jobs=n_jobs),
            results.average(n_jobs=n_jobs).summary_frame(),
        )

    alone, local = run(1), run(2)
    cluster = distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    )
    with cluster, distributed.Client(cluster) as client, joblib.parallel_config(backend="dask"):
        with distributed.get_task_stream(client) as stream:
            remote = run(-1)
        names = " ".join(str(task["key"]) for task in stream.data)
        assert all(work in names for work in ("one_fold", "one_split", "of_group", "run"))
    for other in (local, remote):
        for one, two in zip(alone, other, strict=True):
            pd.testing.assert_frame_equal(one, two, check_exact=True)


def test_a_bar_shows_only_once_the_work_is_long(capsys, monkeypatch):
    model = robpen.dpd("y ~ .", base())
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setattr(parallel, "_PATIENCE", 1e6)
    model.fit(criterion="cv", cv=2)
    monkeypatch.setattr(parallel, "_PATIENCE", 0)
    model.fit(criterion="cv", cv=2, progress=False)
    assert not capsys.readouterr().err
    model.fit(criterion="cv", cv=2)
    assert "cross-validation" in capsys.readouterr().err


def test_alpha_follows_the_contamination():
    chosen = {}
    for scenario in ("B-clean", "B-near-20"):
        data = simulate(scenario, n=400, p=30, random_state=0).data
        results = robpen.dpd("y ~ .", data, alpha="auto").fit()
        table, chosen[scenario] = results.alpha_table, results.alpha
        assert table.mse.idxmin() == results.alpha
        assert_allclose(results.params, robpen.dpd("y ~ .", data, alpha=results.alpha).fit().params)
        assert table.coef_x7[results.alpha] == pytest.approx(results.params["x7"], abs=1e-3)
    assert chosen["B-clean"] < chosen["B-near-20"]


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_has_every_kind_of_tuning(family):
    y, X = draw(family, n=300, p=100)
    results = robpen.DPD(y, X, family=family, alpha="auto").fit(criterion="cv_1se", cv=3)
    assert results.support.tolist() == ["x1", "x2"]
    table = results.debias(["x1", "x50"])
    assert table.lower["x50"] < 0 < table.upper["x50"] < table.lower["x1"]
    table = results.multi_split(5)
    assert table.index[table.pvalue < 0.05].tolist() == ["x1", "x2"]
    assert table.frequency["x1"] == 1


def test_with_few_columns_debiasing_gives_the_full_least_squares_fit():
    y, X = draw()
    truth = sm.OLS(y, sm.add_constant(X)).fit(cov_type="HC2")
    table = robpen.DPD(y, X, alpha=0).fit().debias(["x5", "x1"])
    assert_allclose(table.coef, truth.params[[5, 1]])
    assert_allclose(table.std_err, truth.bse[[5, 1]], rtol=1e-6)


def test_debiasing_removes_the_bias_from_a_missed_neighbour():
    gaps = []
    for seed in range(12):
        sample = simulate("B-y", p=100, coef=[1, 0.15, 0, 1], correlation=0.7, random_state=seed)
        results = robpen.DPD(sample.y, sample.X).fit()
        gaps.append([results.params["x1"] - 1, results.debias("x1").coef.item() - 1])
    naive, debiased = np.mean(gaps, axis=0)
    assert abs(debiased) < 0.04 < naive


def test_debiasing_a_constant_is_refused():
    with pytest.raises(ValueError, match="'c' is constant"):
        robpen.dpd("y ~ .", base().assign(c=1.0)).fit().debias("c")


def test_a_collapsed_refit_does_not_win_cross_validation_by_chance():
    sample = simulate("B-y", random_state=0)
    lams = [0.21, 0.147, 0.11, 0.083, 0.062, 0.05]
    table = robpen.DPD(sample.y, sample.X).fit(lams, criterion="cv").path.table
    assert table.status.iloc[-1] == "collapsed"
    assert table.status[table.chosen].item() == "converged"
