"""Influence functions against refitting, and the rest of a statsmodels result."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from cases import MODELS, base, draw, draw_for, label
from numpy.testing import assert_allclose
from statsmodels.iolib.summary2 import summary_col

import robpen
from robpen.datasets import simulate

SMOOTH = [model for model in MODELS if model[1].get("errors") != "laplace"]


def parameters(results, names):
    scale = {"sigma": results.sigma, "dispersion": results.dispersion}
    return np.array([scale[name] if name in scale else results.params[name] for name in names])


@pytest.mark.parametrize("model", SMOOTH, ids=label)
@pytest.mark.parametrize("penalty", [None, "lasso", "scad", "group"])
def test_influence_is_the_effect_of_a_small_contamination(model, penalty):
    y, X = draw_for(model, p=4)
    options = model[1] | ({"c": 1.0} if model[0] is robpen.MDLasso else {}) | {"standardize": False}
    options |= (
        {"penalty": "lasso", "groups": [0, 0, 1, 1]} if penalty == "group" else {"penalty": penalty}
    )
    lam = 0.05 if model[1].get("family") in ("binomial", "poisson", "negative_binomial") else 0.25
    fitting = {"lam": lam, "refit": False} if penalty else {}
    point, value, epsilon = np.array([[0.8, -0.5, 0.2, 0.1]]), y[np.argsort(y)[150]], 1e-6

    def fit(weight):
        weights = np.r_[np.full(200, 1 - weight), 200 * weight]
        return model[0](np.r_[y, value], np.r_[X, point], sampling_weights=weights, **options).fit(
            **fitting
        )

    results = fit(0.0)
    found = results.get_influence().function(value, point).iloc[0]
    moved = (parameters(fit(epsilon), found.index) - parameters(results, found.index)) / epsilon
    assert_allclose(found, moved, rtol=2e-3, atol=2e-3)
    assert_allclose(results.get_influence().influence.iloc[-1], found[found != 0])


def test_laplace_influence_holds_for_a_contamination_that_passes_many_kinks():
    rng = np.random.default_rng(0)
    x = rng.standard_normal(40_000)
    y = x + rng.laplace(size=40_000)
    results = robpen.DPD(y, x, errors="laplace", penalty=None).fit()
    found = results.get_influence().function(2.0, [1.0]).iloc[0]
    weights = np.r_[np.full(40_000, 0.98), 800]
    moved = robpen.DPD(
        np.r_[y, 2], np.r_[x, 1], errors="laplace", penalty=None, sampling_weights=weights
    ).fit()
    assert_allclose((moved.params - results.params) / 0.02, found[:2], rtol=0.3)


@pytest.mark.parametrize("model", SMOOTH, ids=label)
def test_deleting_a_row_has_the_effect_that_its_influence_predicts(model):
    y, X = draw_for(model, n=1000, p=2)
    options = model[1] | ({"c": 1.0} if model[0] is robpen.MDLasso else {}) | {"penalty": None}
    results = model[0](y, X, **options).fit()
    influence = results.get_influence().influence
    without = model[0](y[1:], X[1:], **options).fit()
    effect = 1000 * (parameters(results, influence) - parameters(without, influence))
    assert np.linalg.norm(effect - influence.iloc[0]) < 0.1 * np.linalg.norm(effect)


def test_influence_is_unbounded_at_zero_and_redescends_above():
    y, X = draw(p=2)
    far = [2.0, 20.0, 2000.0]
    plain, robust = (robpen.DPD(y, X, alpha=alpha).fit().get_influence() for alpha in (0, 0.3))
    assert (np.diff(np.log10(plain.function(far, [0.0, 0.0]).Intercept)) > 1).all()
    assert np.isinf(plain.gross_error_sensitivity).all()
    curve = robust.function(np.linspace(-20, 20, 4001), [0.0, 0.0]).Intercept
    assert abs(curve.iloc[-1]) < 0.1 * curve.max()
    rows = [robust.function(np.linspace(-6, 8, 400), x).abs().max() for x in X]
    assert_allclose(robust.gross_error_sensitivity, np.max(rows, axis=0), rtol=2e-3)


@pytest.mark.parametrize(
    ("alpha", "efficiency", "beta", "dpd", "renyi"),
    [
        (0.1, 98.8, 2.213, 4.474, 4.461),
        (0.3, 92.1, 1.641, 2.133, 2.105),
        (1, 65.0, 1.716, 1.508, 1.621),
    ],
)
def test_sensitivities_equal_their_closed_forms(alpha, efficiency, beta, dpd, renyi):
    for model, sigma in ((robpen.DPD, dpd), (robpen.Renyi, renyi)):
        results = model(*draw(), alpha=alpha).fit()
        assert_allclose(results.get_influence().standardized_sensitivity, [beta, sigma], atol=1e-3)
        assert f"{efficiency}%" in str(results.summary())


def test_deletion_diagnostics_equal_those_of_ols():
    y, X = draw(n=80, p=3)
    truth = sm.OLS(y, sm.add_constant(X)).fit().get_influence()
    results = robpen.DPD(y, X, alpha=0, penalty=None).fit()
    found = results.get_influence().summary_frame()
    assert_allclose(found.leverage, truth.hat_matrix_diag)
    assert_allclose(found.cooks_d * 76 / 80, truth.cooks_distance[0], rtol=1e-5)
    assert_allclose(found.filter(like="dfb_") * results.bse.to_numpy(), truth.dfbeta, atol=1e-8)


def test_rows_are_classed_and_dummies_do_not_disturb_the_distances():
    data = base(n=100).assign(d=np.arange(100) > 90)
    data["y"] += 3 * data.d
    data.loc[0, "y"] += 10
    data.loc[1, ["x0", "y"]] += [9, 27]
    data.loc[2, "x1"] += 9
    classes = robpen.dpd("y ~ .", data).fit().get_influence().summary_frame()["class"]
    assert classes[:3].tolist() == ["vertical outlier", "good leverage", "bad leverage"]
    assert (classes[3:] != "regular").sum() <= 2


def test_predictions_and_tests_equal_those_of_ols():
    data = base()
    truth = sm.OLS.from_formula("y ~ x0 + x1 + x2", data).fit(cov_type="HC2", use_t=True)
    results = robpen.dpd("y ~ .", data, alpha=0, unpenalized="x2").fit()
    assert_allclose(
        results.get_prediction(data[:5]).summary_frame(0.1),
        truth.get_prediction(data[:5]).summary_frame(0.1),
        rtol=1e-6,
    )
    assert_allclose(
        results.t_test("x0 + x1 = 1").summary_frame(),
        truth.t_test("x0 + x1 = 1").summary_frame(),
        rtol=1e-6,
    )
    expected = truth.wald_test("x0 = 3, x2 = 0", scalar=True).pvalue
    assert results.wald_test("x0 = 3, x2 = 0").pvalue == pytest.approx(expected, rel=1e-5)
    assert results.wald_test((np.eye(11)[[1, 3]], [3, 0])).pvalue == pytest.approx(
        expected, rel=1e-5
    )
    for hypothesis in ("x0 = x7", np.eye(11)[8]):
        with pytest.raises(ValueError, match="'x7': not selected"):
            results.t_test(hypothesis)
    with pytest.raises(ValueError, match="Cannot read the hypothesis"):
        results.t_test("typo = 0")


@pytest.mark.parametrize("family", ["gaussian", "poisson", "gamma", "negative_binomial"])
def test_prediction_intervals_cover_new_rows(family):
    y, X = draw(family, n=3000)
    bounds = (
        robpen.DPD(y[:600], X[:600], family=family).fit().get_prediction(X[600:]).summary_frame()
    )
    covered = (bounds.obs_ci_lower <= y[600:]) & (y[600:] <= bounds.obs_ci_upper)
    strictly = (bounds.obs_ci_lower < y[600:]) & (y[600:] < bounds.obs_ci_upper)
    assert covered.mean() > 0.93
    assert strictly.mean() < 0.97


def test_summary_col_takes_the_selected_view():
    data = simulate("B-y", p=30, random_state=0).data
    results = robpen.dpd("y ~ .", data).fit()
    table = summary_col([results.selected, sm.OLS.from_formula("y ~ x1", data).fit()], stars=True)
    assert table.tables[0].loc["x7"].iloc[0] == f"{results.params['x7']:.4f}***"
    assert "x3" not in table.tables[0].index
    plain = robpen.dpd("y ~ x1", data, alpha=0, penalty=None).fit().selected
    assert plain.rsquared_adj == pytest.approx(
        sm.OLS.from_formula("y ~ x1", data).fit().rsquared_adj
    )


def test_clusters_may_be_a_column():
    data = base().assign(site=pd.Series(np.arange(60) // 3))
    by_name = robpen.dpd("y ~ . - site", data).fit(cov_type="cluster", cov_kwds={"groups": "site"})
    by_value = robpen.dpd("y ~ x0 + x1", data).fit(
        cov_type="cluster", cov_kwds={"groups": data.site}
    )
    assert_allclose(by_name.conf_int(), by_value.conf_int())
    assert "No. Clusters: 20" in " ".join(str(by_name.summary()).split())
