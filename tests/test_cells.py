"""Missing cells, wrong cells, and rows that are odd over all the columns."""

import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import integrate, sparse, stats

import robpen
from robpen.datasets import simulate
from robpen.exceptions import MissingDataWarning
from robpen.families import LocationScale, Poisson, Rows
from robpen.selection.cells import with_error_in_eta
from robpen.sklearn import DPDRegressor

TRUE = ["x1", "x2", "x4", "x7", "x11"]


def holed(seed=0, share=0.03, scenario="B-y", n=150, p=60):
    data = simulate(scenario, n, p, random_state=seed).data
    holes = np.random.default_rng(seed).random(data.shape) < share
    return data.mask(holes & (data.columns != "y"))


def text(results):
    return " ".join(str(results.summary()).split())


@settings(max_examples=12, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.sampled_from(["l0", "scad"]), st.sampled_from(["evidence", "ebic"]))
def test_the_fit_is_that_of_the_rows_that_have_the_selected_cells(seed, penalty, criterion):
    data = holed(seed, 0.02)
    before, options = data.copy(), {"alpha": 0.3, "errors": "normal", "spread": None}
    results = robpen.dpd("y ~ .", data, penalty=penalty, **options).fit(criterion=criterion)
    complete = data[["y", *results.support]].dropna()
    plain = robpen.dpd("y ~ .", complete, penalty=None, **options).fit()
    assert set(TRUE) <= set(results.support)
    assert_allclose(results.summary_frame(), plain.summary_frame(), rtol=1e-5, atol=1e-12)
    assert results.resid.index.equals(complete.index)
    assert data.equals(before)


@pytest.mark.parametrize(("family", "y"), [(LocationScale(), 2.5), (Poisson(), 9.0)])
def test_a_missing_cell_is_integrated_out(family, y):
    rows = Rows.of(np.array([y]))

    def joint(error):
        log_f = family.likelihood(rows, np.array([1 + error]), 0.5).log_f
        return np.exp(log_f[0]) * stats.norm.pdf(error, scale=0.8)

    found = with_error_in_eta(family, rows, np.ones(1), 0.5, np.array([0.64])).log_f
    assert_allclose(np.exp(found), integrate.quad(joint, -8, 8)[0], rtol=0.01)


def test_a_column_wins_neither_by_its_gaps_nor_by_having_none():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(400, 3)), columns=["true", "proxy", "noise"])
    data["proxy"] = 0.95 * data["true"] + 0.3 * data["proxy"]
    data["y"] = data["true"] + 0.5 * rng.normal(size=400) + 8 * (np.arange(400) < 20)
    data.loc[:39, "noise"], data.loc[310:, "true"] = np.nan, np.nan
    assert robpen.dpd("y ~ .", data).fit().support.tolist() == ["true"]


def test_the_summary_names_the_lost_rows_and_the_empty_columns():
    data = holed()
    data.loc[[0, 1], "y"] = np.nan
    file = io.StringIO(data.to_csv(index=False).replace("\n", ",\n"))
    results, clean = (robpen.dpd("y ~ .", each).fit() for each in (pd.read_csv(file), data))
    pd.testing.assert_series_equal(results.params, clean.params)
    assert f"Dropped (missing): {150 - len(data[['y', *TRUE]].dropna())}" in text(results)
    assert f"x4 ({data.x4[2:].isna().sum()})" in text(results)
    assert "y (2)" in text(results)
    assert "no value in any row: Unnamed: 61" in text(results)


def test_a_factors_missing_cells_are_a_level():
    data = holed(share=0, p=12)
    data["g"] = np.array(["a", "b", None], dtype=object)[np.arange(150) % 3]
    data["y"] += 3 * data.g.isna()
    results, named = (robpen.dpd("y ~ .", d).fit() for d in (data, data.fillna("missing")))
    pd.testing.assert_series_equal(results.params, named.params)
    assert results.params["g[T.missing]"] == pytest.approx(3, abs=0.3)
    assert_allclose(results.predict(data), results.fittedvalues)


def test_transforms_products_and_counts_take_gaps():
    data, rng = holed(n=400, p=12), np.random.default_rng(0)
    data["count"] = rng.poisson(np.exp(1 + 0.5 * (data.x1 * data.x3).fillna(0).clip(-4, 4)))
    formula = "count ~ x1:x3 + bs(x2, df=3) + np.exp(x4) + x5"
    results = robpen.dpd(formula, data, family="poisson").fit()
    assert results.support.tolist() == ["x1:x3"]
    assert results.nobs == len(data[["x1", "x3"]].dropna())


def test_arrays_sparse_matrices_and_estimators_agree_with_a_formula():
    data = holed()
    y, X = data.y.to_numpy(), data.drop(columns="y").to_numpy()
    expected = robpen.dpd("y ~ .", data).fit().params
    for form in (X, sparse.csr_array(X)):
        assert_allclose(robpen.DPD(y, form, missing="available").fit().params, expected, atol=1e-7)
    estimator = DPDRegressor(missing="available").fit(X, y)
    assert_allclose(estimator.coef_, expected[1:], atol=1e-7)
    sound = data.loc[estimator.results_.outliers.loc[lambda flags: ~flags].index]
    filled = data.fillna(sound.mean()).drop(columns="y").to_numpy()
    assert_allclose(estimator.predict(X), estimator.results_.predict(filled))
    assert_allclose(estimator.predict(sparse.csr_array(X)), estimator.predict(X))
    with pytest.raises(ValueError, match="missing='available'"):
        robpen.DPD(y, X)


def test_cross_validation_debiasing_and_splitting_take_gaps():
    model = robpen.dpd("y ~ .", holed(share=0.02, n=200))
    assert set(TRUE) <= set(model.fit(criterion="cv_1se", cv=5).support)
    results = model.fit()
    table = results.debias(["x1", "x3"])
    assert (table.lower < [1.5, 0]).all() and (table.upper > [1.5, 0]).all()
    assert (table.std_err < 0.1).all()
    assert results.multi_split(8).query("pvalue < 0.05").index.tolist() == TRUE


def test_a_large_loss_warns_and_a_dense_fit_without_rows_is_refused():
    with pytest.warns(MissingDataWarning, match="x7"):
        robpen.dpd("y ~ .", holed(share=0.1)).fit()
    with pytest.raises(ValueError, match="rows have all the 61 columns"):
        robpen.dpd("y ~ .", holed(share=0.1), penalty="ridge").fit(1.0)


@pytest.mark.parametrize(("share", "shift"), [(0.05, 5), (0.2, 8), (0.1, 1e8)])
def test_the_model_is_found_with_a_wrong_cell_in_every_row(share, shift):
    sample, rng = simulate("B-clean", 200, 200, random_state=1), np.random.default_rng(1)
    X = sample.X + shift * (rng.random((200, 200)) < share) * rng.choice([-1, 1], (200, 200))
    results = robpen.DPD(sample.y, X).fit()
    assert results.support.tolist() == TRUE
    assert_allclose(results.params[1:], sample.coef, atol=0.25)


@pytest.mark.parametrize("kind", ["heavy", "rare"])
def test_far_cells_that_are_sound_keep_their_signal(kind):
    rng = np.random.default_rng(0)
    X = rng.standard_t(2, (150, 200))
    if kind == "rare":
        X = 0.01 * rng.normal(size=(150, 200)) + 8 * (rng.random((150, 200)) < 0.05)
    y = X[:, :3] @ [0.4, 0.4, -0.4] + 0.5 * rng.normal(size=150)
    results = robpen.DPD(y, X).fit()
    assert results.support.tolist() == ["x1", "x2", "x3"]
    assert results.outliers.sum() <= 2


@pytest.mark.parametrize("error", [6, 1e20])
def test_bad_cells_blames_the_cell_and_not_the_response(error):
    sample = simulate("B-y", 200, 30, random_state=0)
    data = sample.data.set_axis([f"r{i}" for i in range(200)])
    rows, true = data.index[~sample.outliers][:3], []
    for row, column in zip(rows, ["x1", "x7", "x11"], strict=True):
        true.append(data.loc[row, column])
        data.loc[row, column] += error
    found = robpen.dpd("y ~ .", data).fit().bad_cells()
    assert found[["row", "column"]].to_numpy().T.tolist() == [list(rows), ["x1", "x7", "x11"]]
    assert_allclose(found.value, np.add(true, error))
    assert_allclose(found.expected, true, atol=1)
    assert robpen.dpd("y ~ .", sample.data).fit().bad_cells().empty


@pytest.mark.parametrize(
    ("n", "p", "penalty"), [(50, 400, "ridge"), (60, 300, "l0"), (700, 40, "l0")]
)
def test_odd_spectra_are_unusual_whatever_is_selected(n, p, penalty):
    rng, grid = np.random.default_rng(0), np.linspace(0, 1, p)
    amounts, peaks = rng.normal(size=(n, 3)), np.exp(-(((grid - [[0.1], [0.3], [0.5]]) / 0.1) ** 2))
    X = amounts @ peaks + 0.02 * rng.normal(size=(n, p))
    X[:5] += 0.3 * np.exp(-(((grid - 0.9) / 0.05) ** 2))
    y = amounts[:, 0] + 0.1 * rng.normal(size=n)
    results = robpen.DPD(y, X, penalty=penalty).fit(0.1 if penalty == "ridge" else None)
    frame = results.get_influence().summary_frame()
    assert frame.unusual_x[:5].all()
    assert frame.unusual_x[5:].sum() <= 1 + 0.01 * n
    assert frame.unusual_x.equals(frame.x_distance > 1)


@pytest.mark.parametrize("family", ["gaussian", "negative_binomial"])
@pytest.mark.parametrize("weighted", [False, True])
def test_the_order_of_many_rows_with_wrong_cells_changes_nothing(family, weighted):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 5))
    y = rng.negative_binomial(2, 2 / (2 + np.exp(1 + X[:, :2] @ [0.6, -0.4])))
    y = y if family == "negative_binomial" else X[:, 0] - X[:, 1] + rng.normal(size=3000)
    X += 8 * (rng.random(X.shape) < 0.03)
    weights = rng.uniform(1, 3, 3000)
    one, other = (
        robpen.DPD(y[at], X[at], family=family, sampling_weights=weights[at] if weighted else None)
        for at in (np.arange(3000), rng.permutation(3000))
    )
    one, other = one.fit(), other.fit()
    assert one.alpha == other.alpha
    assert_allclose(one.params, other.params, atol=1e-6)
    assert_allclose(one.bse, other.bse, rtol=1e-4)
