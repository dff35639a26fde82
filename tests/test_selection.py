"""The default finds the terms that matter, on data unlike the papers' simulation too."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from cases import draw
from numpy.testing import assert_allclose

import robpen
from robpen.datasets import simulate
from robpen.exceptions import SeparationWarning


def chosen(results):
    return {int(name[1:]) - 1 for name in results.support}


def test_aliased_and_one_row_levels_leave_the_rest_of_the_fit_alone():
    rng = np.random.default_rng(0)
    zone = np.r_[["lone", "pair", "pair"], rng.choice(list("abc"), 197)]
    data = pd.DataFrame({"x": rng.standard_normal(200), "zone": zone, "twin": zone})
    data["roof"] = np.where(zone == "lone", "straw", rng.choice(["tile", "tin"], 200))
    effects = 3 * (zone == "a") + 2 * (data["roof"] == "tin") + 40 * (zone == "lone")
    data["y"] = data["x"] + effects + 0.3 * rng.standard_normal(200)
    results = robpen.dpd("y ~ .", data).fit()
    assert results.params["x"] == pytest.approx(1, abs=0.07)
    assert results.sigma == pytest.approx(0.3, abs=0.05)
    assert np.isfinite(results.bse).all()
    assert "nan" not in str(results.summary()).split()


@pytest.mark.parametrize(("levels", "rows"), [(40, 4), (60, 2), (12, 15)])
def test_a_large_factor_is_selected_and_a_sham_one_is_not(levels, rows):
    rng, code = np.random.default_rng(1), np.arange(levels * rows) % levels
    data = pd.DataFrame({"real": pd.Categorical(code), "a": rng.standard_normal(len(code))})
    data["sham"] = pd.Categorical(rng.permutation(code))
    data["y"] = data["a"] + 2 * rng.standard_normal(levels)[code] + rng.standard_normal(len(code))
    results = robpen.dpd("y ~ .", data).fit()
    assert {name.split("[")[0] for name in results.support} == {"real", "a"}


def test_person_effects_are_kept_when_they_confound_a_treatment():
    rng, person = np.random.default_rng(2), np.arange(400) // 8
    ability = rng.standard_normal(50)[person]
    treated = 1.0 * (ability + rng.standard_normal(400) > 0)
    data = pd.DataFrame({"treated": treated, "person": pd.Categorical(person)})
    data["y"] = 0.5 * treated + ability + rng.standard_normal(400)
    within = sm.OLS.from_formula("y ~ treated + person", data).fit().params["treated"]
    results = robpen.dpd("y ~ .", data, unpenalized="treated").fit()
    assert results.params["treated"] == pytest.approx(within, abs=0.08)


@pytest.mark.parametrize("outliers", [0, 8])
def test_every_column_may_matter(outliers):
    rng = np.random.default_rng(3)
    X = rng.standard_normal((100, 35))
    y = X.sum(axis=1) + rng.standard_normal(100) + 60 * (np.arange(100) < outliers)
    results, oracle = robpen.DPD(y, X).fit(), sm.OLS(y[outliers:], sm.add_constant(X[outliers:]))
    assert_allclose(results.params, oracle.fit().params, atol=0.1)
    # The divergence's own sigma would be far too small with so few rows for each coefficient.
    assert results.sigma == pytest.approx(oracle.fit().scale ** 0.5, rel=0.08)
    assert results.scale == pytest.approx(results.sigma**2)
    assert_allclose(results.bse.mean(), oracle.fit().bse.mean(), rtol=0.3)
    assert "sigma is fixed" in " ".join(str(results.summary()).split())
    assert results.check_optimality()


@pytest.mark.parametrize(("k", "scenario"), [(20, "B-clean"), (15, "B-y")])
def test_many_slopes_are_found_in_a_hundred_rows(k, scenario):
    rng, coef = np.random.default_rng(4), np.zeros(500)
    coef[rng.choice(500, k, replace=False)] = rng.choice([-1, 1], k)
    sample = simulate(scenario, coef=coef, random_state=rng)
    found = chosen(robpen.DPD(sample.y, sample.X).fit())
    assert found >= set(sample.support)
    assert len(found) <= k + 1


@pytest.mark.parametrize(("n", "p"), [(300, 100), (300, 600)])
def test_columns_that_matter_only_together(n, p):
    rng = np.random.default_rng(5)
    X = rng.standard_normal((n, p))
    X[:, 1] = 0.99 * X[:, 0] + 0.141 * X[:, 1]
    y = 10 * (X[:, 0] - X[:, 1]) + X[:, 2] + 0.5 * rng.standard_normal(n)
    assert chosen(robpen.DPD(y, X).fit()) == {0, 1, 2}


def test_counts_that_span_many_decades():
    rng = np.random.default_rng(6)
    X = rng.standard_normal((100, 100))
    results = robpen.DPD(rng.poisson(np.exp(X[:, :10].sum(axis=1))), X, family="poisson").fit()
    assert chosen(results) == set(range(10))


def test_separable_labels_keep_every_true_column():
    X = np.random.default_rng(7).standard_normal((700, 20))
    y = X[:, :3].sum(axis=1) > 0
    with pytest.warns(SeparationWarning):
        results = robpen.DPD(y[:200], X[:200], family="binomial").fit()
    assert chosen(results) == {0, 1, 2}
    assert np.mean((results.predict(X[200:]) > 0.5) == y[200:]) > 0.95


def test_penalty_weights_move_a_columns_own_threshold_alone():
    rng = np.random.default_rng(8)
    X, noise = np.linalg.qr(rng.standard_normal((100, 50)))[0] * 10, rng.standard_normal(100)
    # The second column has t = 3, and the third t = 5.
    y = X[:, :3] @ [2, 0.3, 0.5] + noise - X[:, :3] @ (noise @ X[:, :3]) / 100

    def found(**weights):
        return chosen(robpen.DPD(y, X, penalty_weights=weights or None).fit())

    assert found() == {0, 2}
    assert found(x2=0.01) == {0, 1, 2}
    assert found(x3=10) == {0}


@pytest.mark.parametrize("criterion", ["evidence", "ebic", "hbic"])
@pytest.mark.parametrize("penalty", ["l0", "scad", "lasso"])
@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
def test_the_chosen_fit_is_the_best_eligible_row_of_the_path(family, penalty, criterion):
    results = robpen.DPD(*draw(family, p=12), family=family, penalty=penalty).fit(
        criterion=criterion
    )
    before, table = results.params.copy(), results.path.table
    (row,) = table[table.chosen].itertuples()
    assert row.eligible
    assert row.criterion == table.criterion[table.eligible].min()
    assert (row.Index, row.size) == (results.lam, len(results.support))
    assert table["size"].iloc[0] == 0
    assert results.params.equals(before)
    assert f"({criterion})" in str(results.summary())


@pytest.mark.parametrize("penalty", ["l0", "lasso"])
@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_the_papers_criterion_skips_only_the_fits_that_cannot_win(family, penalty):
    model = robpen.DPD(*draw(family, n=400, p=60), family=family, penalty=penalty)
    short = model.fit(criterion="hbic")
    every = model.fit(criterion="hbic", lam=short.lam * np.geomspace(1, 1e-5, 60))
    assert short.path.table["size"].max() < 40 < every.path.table["size"].max()
    assert short.support.equals(every.support)


def test_the_summary_names_the_best_subset_and_scad_is_scad():
    y, X = draw()
    assert "L0 (best subset)" in str(robpen.DPD(y, X).fit().summary())
    assert robpen.DPD(y, X, penalty="scad").fit().penalty == robpen.penalties.SCAD(3.7)
    with pytest.raises(ValueError, match="above 2"):
        robpen.penalties.SCAD(2)


def test_ames_runs_on_every_column(real_data):
    data = real_data("ames.csv.gz")
    text = data.select_dtypes(exclude="number").columns
    data = data.fillna(dict.fromkeys(text, "none")).fillna(data.median(numeric_only=True))
    results = robpen.dpd("np.log(SalePrice) ~ . - Order - PID", data).fit()
    assert 0.06 < results.sigma < 0.12
    assert "Neighborhood" in str(results.summary())
