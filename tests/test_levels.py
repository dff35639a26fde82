"""Large factors, which are absorbed, and clusters in the selection."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import signal, sparse

import robpen


def panel(levels=70, size=6, outliers=0.0, seed=0):
    rng = np.random.default_rng(seed)
    unit, effects = rng.permutation(levels * size) % levels, rng.normal(size=levels)
    data = pd.DataFrame(rng.normal(size=(len(unit), 3)), columns=list("abc"))
    data["a"] += effects[unit]
    data["unit"], data["sham"] = pd.Categorical(unit), pd.Categorical(rng.permutation(unit))
    data["count"] = rng.poisson(np.exp(3 + 0.3 * data.a + 0.3 * effects[unit]))
    data["label"] = 1 * (rng.logistic(size=len(unit)) < data.a + effects[unit])
    wrong = 20 * (rng.random(len(unit)) < outliers)
    return data.assign(
        y=data.a + 0.5 * data.b + 2 * effects[unit] + rng.normal(size=len(unit)) + wrong
    )


@pytest.mark.parametrize("formula", ["y ~ a + unit", "y ~ 0 + unit + a", "y ~ a + unit + sham"])
def test_absorbed_levels_give_least_squares_on_their_dummies(formula):
    data = panel()
    model, theirs = robpen.dpd(formula, data, alpha=0, penalty=None), smf.ols(formula, data)
    assert sparse.issparse(model.exog)
    assert model.fit().bse["a"] == pytest.approx(theirs.fit(cov_type="HC2").bse["a"], rel=5e-3)
    ours, theirs = model.fit(cov_type="nonrobust"), theirs.fit()
    for part in ("params", "bse", "llf", "df_resid", "scale"):
        assert_allclose(getattr(ours, part), getattr(theirs, part), rtol=1e-6)
    assert ours.sigma**2 == pytest.approx(theirs.scale)
    assert_allclose(ours.cov_params(), theirs.cov_params(), atol=1e-9)
    assert_allclose(ours.terms().statistic, theirs.wald_test_terms(scalar=True).table.statistic)
    assert_allclose(*(each.get_prediction(data[:5]).summary_frame() for each in (ours, theirs)))


@pytest.mark.parametrize(
    ("response", "family"), [("count", sm.families.Poisson()), ("label", sm.families.Binomial())]
)
def test_they_give_a_glms_slope_also_if_some_levels_run_off(response, family):
    data, formula = panel(), f"{response} ~ a + unit"
    ours = robpen.dpd(formula, data, family=family, alpha=0, penalty=None).fit(cov_type="HC0")
    theirs = smf.glm(formula, data, family=family).fit(cov_type="HC0")
    assert ours.converged
    assert_allclose([ours.params.a, ours.bse.a], [theirs.params.a, theirs.bse.a], rtol=1e-5)


def test_a_robust_fit_is_that_of_dense_dummies():
    data, options = panel(size=20, outliers=0.1), {"alpha": 0.3, "errors": "normal", "spread": None}
    absorbed, dense = (
        robpen.dpd(f"y ~ a + b + {term}", data, penalty=None, **options).fit()
        for term in ("unit", "C(unit, Treatment)")
    )
    assert_allclose(absorbed.params, dense.params, atol=1e-5)
    assert_allclose(absorbed.bse[-2:], dense.bse[-2:], rtol=0.05)
    assert absorbed.check_optimality()
    point = data.y[0] + 1, data[:1]
    found = (each.get_influence().function(*point)[["a", "b"]] for each in (absorbed, dense))
    assert_allclose(*found, rtol=0.25, atol=0.05)


def test_a_large_factor_is_selected_and_a_sham_one_is_not():
    results = robpen.dpd("y ~ a + b + c + unit + sham", panel(1000, 4, 0.1)).fit()
    assert results.terms().query("selected").index.tolist() == ["Intercept", "unit", "a", "b"]
    assert results.sigma == pytest.approx(1, abs=0.05)
    assert results.params.a == pytest.approx(1, abs=0.06)
    assert "Dropped: sham, c" in str(results.summary())


def test_the_other_tools_work_beside_absorbed_levels():
    data = panel(size=12, outliers=0.05).assign(constant=lambda d: np.sin(d.unit.astype(int)))
    data.loc[:20, "b"] = np.nan
    model = robpen.dpd("y ~ a + b + c + constant + unit", data, unpenalized="unit")
    results = model.fit()
    assert results.support[69:].tolist() == ["a", "b"]
    assert {"a", "b"} <= set(model.fit(criterion="cv", cv=3).support)
    assert results.debias("b").coef.item() == pytest.approx(0.5, abs=0.12)
    assert results.multi_split(4).query("pvalue < 0.05").index.tolist() == ["a", "b"]
    assert results.compare().index.tolist() == ["a", "b"]
    assert results.get_influence().summary_frame().leverage.sum() == pytest.approx(72, abs=0.1)
    new = data[30:31].assign(unit=999)
    each = data.loc[results.resid.index].assign(**new[["a", "b"]].iloc[0])
    assert results.predict(new, unseen="average").item() == pytest.approx(
        results.predict(each).mean(), abs=0.1
    )


def clustered(y, X, labels, **options):
    return robpen.DPD(y, X, **options).fit(cov_type="cluster", cov_kwds={"groups": labels})


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
def test_columns_that_vary_by_cluster_are_judged_by_the_clusters(family):
    rng, labels = np.random.default_rng(0), np.arange(2000) // 40
    X = rng.normal(size=(50, 20))[labels] + rng.normal(size=(2000, 20)) * (np.arange(20) % 2)
    eta = 1.5 * X[:, 0] + 0.3 * X[:, 1] + rng.normal(size=50)[labels]
    y = {
        "gaussian": eta + rng.normal(size=2000),
        "binomial": eta > rng.logistic(size=2000),
        "poisson": rng.poisson(np.exp(eta)),
    }[family]
    assert clustered(y, X, labels, family=family).support.tolist() == ["x1", "x2"]
    assert len(robpen.DPD(y, X, family=family).fit().support) > 2


def test_serial_dependence_within_clusters_raises_the_price():
    noise = np.random.default_rng(0).normal(size=(40, 60, 61))
    series = signal.lfilter([1], [1, -0.9], noise, axis=1).reshape(2400, 61)
    X, y = series[:, 1:], series[:, 0] + series[:, 1]
    assert clustered(y, X, np.arange(2400) // 60).support.tolist() == ["x1"]


@pytest.mark.parametrize("levels", [30, 100])
def test_the_clusters_own_factor_is_still_selected(levels):
    model = robpen.dpd("y ~ a + b + c + unit", panel(levels, 10))
    results = model.fit(cov_type="cluster", cov_kwds={"groups": "unit"})
    assert results.params.a == pytest.approx(1, abs=0.15)


@pytest.mark.filterwarnings("ignore:The design matrix is rank-deficient")
@pytest.mark.parametrize("cov_type", ["nonrobust", "HC1", "HC2"])
@pytest.mark.parametrize("layout", ["nested", "two separate panels"])
def test_large_factors_take_the_degrees_of_freedom_of_their_rank(layout, cov_type):
    rng = np.random.default_rng(0)
    row = np.arange(2048 if layout != "nested" else 512)
    data = pd.DataFrame({"x": rng.normal(size=len(row)), "a": row // 4, "b": row // 8})
    if layout != "nested":
        data = data.assign(a=row // 32, b=row % 32 + 32 * (row // 1024))
    data["y"] = data.x + rng.normal(size=len(row))
    formula = "y ~ x + C(b) + C(a)"
    ours = robpen.dpd(formula, data, alpha=0, penalty=None).fit(cov_type=cov_type)
    theirs = smf.ols(formula, data).fit(cov_type=cov_type)
    assert ours.df_resid == theirs.df_resid
    assert_allclose(ours.bse["x"], theirs.bse["x"], rtol=1e-6)
