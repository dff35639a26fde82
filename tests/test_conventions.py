"""statsmodels' attributes, tests and covariances, against statsmodels."""

import io
import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from cases import FAMILIES, base, draw
from numpy.testing import assert_allclose
from scipy import stats

import robpen

GLM = {
    "binomial": sm.families.Binomial(),
    "poisson": sm.families.Poisson(),
    "gamma": sm.families.Gamma(sm.families.links.Log()),
    "negative_binomial": sm.families.NegativeBinomial(alpha=0.3),
}


def plain(y, X, **options):
    return robpen.DPD(y, X, alpha=0, penalty=None, **options)


def assert_alike(results, truth):
    # An older GLM's bic is that of the deviance.
    assert results.bic == pytest.approx(truth.bic_llf if hasattr(truth, "bic_llf") else truth.bic)
    for name in ("llf", "aic", "scale", "resid_pearson", "bse"):
        assert_allclose(getattr(results, name), getattr(truth, name), 1e-5, 1e-6, err_msg=name)
    hypothesis = np.eye(4)[2:], [-0.6, 0]
    found, expected = results.f_test(hypothesis), truth.f_test(hypothesis)
    assert_allclose([found.fvalue, found.pvalue], [expected.fvalue, expected.pvalue], 1e-4)
    assert (found.df_num, found.df_denom) == (expected.df_num, expected.df_denom)


@pytest.mark.parametrize("model", [robpen.DPD, robpen.LogDPD])
def test_the_linear_model_equals_ols(model):
    y, X = draw(n=40, p=3)
    results = model(y, X, alpha=0, penalty=None).fit(cov_type="nonrobust")
    assert_alike(results, sm.OLS(y, sm.add_constant(X)).fit())


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("family", GLM)
def test_other_families_equal_glm(family, weighted):
    y, X = draw(family, n=90, p=3)
    options = {"freq_weights": np.arange(90) % 3, "offset": X[:, 0] ** 2 / 9} if weighted else {}
    truth = sm.GLM(y, sm.add_constant(X), GLM[family], **options).fit(tol=1e-13)
    assert_alike(plain(y, X, family=GLM[family], **options).fit(cov_type="nonrobust"), truth)


def test_binomial_counts_equal_glm():
    rng, X = np.random.default_rng(1), draw(n=50, p=3)[1]
    trials = rng.integers(3, 20, 50)
    y = rng.binomial(trials, stats.norm.cdf(X[:, 0]))
    y, family = np.c_[y, trials - y], sm.families.Binomial(sm.families.links.Probit())
    truth = sm.GLM(y, sm.add_constant(X), family).fit(tol=1e-13)
    assert_alike(plain(y, X, family=family).fit(cov_type="nonrobust"), truth)


def test_a_fixed_gamma_dispersion_is_the_scale():
    y, X = draw("gamma", p=3)
    truth = sm.GLM(y, sm.add_constant(X), GLM["gamma"]).fit(scale=0.4, tol=1e-13)
    assert_alike(plain(y, X, family="gamma", dispersion=0.4).fit(cov_type="nonrobust"), truth)


def test_an_estimated_negative_binomial_dispersion_counts_as_a_parameter():
    y, X = draw("negative_binomial", p=3)
    truth = sm.NegativeBinomial(y, sm.add_constant(X)).fit(method="newton", disp=0)
    results = plain(y, X, family="negative_binomial").fit()
    for name in ("llf", "aic", "bic", "scale"):
        assert getattr(results, name) == pytest.approx(getattr(truth, name))
    mean = truth.predict()
    pearson = (y - mean) / np.sqrt(mean + truth.params[-1] * mean**2)
    assert_allclose(results.resid_pearson, pearson, atol=1e-5)


@pytest.mark.parametrize(("family", "scale"), [("gaussian", 0.25), ("gamma", 0.2)])
def test_a_robust_scale_resists_outliers_and_the_likelihood_does_not(family, scale):
    y, X = draw(family, n=2000, p=2)
    y[:100] += 500
    results = robpen.DPD(y, X, family=family, penalty=None).fit()
    assert results.scale == pytest.approx(scale, rel=0.12)
    mean = results.fittedvalues
    if family == "gamma":
        law = stats.gamma(1 / results.scale, scale=mean * results.scale)
    else:
        law = stats.norm(mean, results.sigma)
    assert results.llf == pytest.approx(law.logpdf(y).sum())


def test_hc1_equals_that_of_ols():
    y, X = draw(n=30, p=3)
    truth = sm.OLS(y, sm.add_constant(X)).fit(cov_type="HC1", use_t=True)
    assert_allclose(plain(y, X).fit(cov_type="HC1").conf_int(), truth.conf_int(), 1e-6)


@pytest.mark.parametrize("family", GLM)
def test_hc1_allows_for_the_coefficients_in_every_family(family):
    y, X = draw(family, n=90, p=3)
    reference = sm.GLM(y, sm.add_constant(X), GLM[family])
    truth = reference.fit(reference.fit().params, method="newton", tol=1e-13, cov_type="HC0")
    results = plain(y, X, family=GLM[family]).fit(cov_type="HC1")
    assert_allclose(results.bse, truth.bse * np.sqrt(90 / 86), 1e-4)


def clustered(model, groups, **options):
    return model.fit(cov_type="cluster", cov_kwds={"groups": groups}, **options)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_two_way_clusters_equal_those_of_statsmodels(family):
    y, X = draw(family, n=300, p=3)
    groups, ones = np.c_[np.arange(300) // 10, np.arange(300) % 7], sm.add_constant(X)
    reference = sm.OLS(y, ones) if family == "gaussian" else sm.GLM(y, ones, GLM[family])
    truth = clustered(reference, groups, use_t=True)
    results = clustered(plain(y, X, family=family), groups)
    assert_allclose(results.cov_params(), truth.cov_params(), 1e-5, 1e-10)
    assert_allclose(results.conf_int(), truth.conf_int(), 1e-5)
    assert "No. Clusters: 30 and 7" in " ".join(str(results.summary()).split())


def panel():
    data = base(n=120).assign(firm=[f"f{i // 6}" for i in range(120)], year=np.arange(120) % 6)
    data.loc[5, "y"] = np.nan
    return data, robpen.dpd("y ~ x0 + x1", data, penalty=None)


def test_two_ways_may_be_names_a_frame_a_pair_or_rows():
    data, model = panel()
    both = data[["firm", "year"]]
    expected = clustered(model, np.c_[np.arange(120) // 6, data.year]).bse
    for groups in (["firm", "year"], both, (data.firm, "year"), both.to_numpy().tolist()):
        assert_allclose(clustered(model, groups).bse, expected)
    one = clustered(model, "firm").bse
    assert not np.allclose(one, expected)
    for groups in (["firm"], data[["firm"]], data.firm.tolist(), ["firm", "firm"]):
        assert_allclose(clustered(model, groups).bse, one)


def test_clusters_that_cannot_be_used_say_why():
    data, model = panel()
    for groups, reason in [
        (["firm", "year", "x3"], "3 sets of labels"),
        (("firm", np.zeros(120)), "second column .* in one group"),
        (("firm", np.arange(7)), "second column .* has 7 values"),
        (["firm", "yaer"], "Did you mean 'year'"),
        (data[["firm", "year"]][::-1], "index"),
    ]:
        with pytest.raises(ValueError, match=reason):
            clustered(model, groups)
    with pytest.raises(ValueError, match="two ways at once"):
        clustered(robpen.dpd("y ~ x0 + x1", data), ["firm", "year"]).multi_split()
    weighted = robpen.dpd("y ~ x0", data, freq_weights=1.0 * (data.firm == "f1"))
    with pytest.raises(ValueError, match="all rows that have weight in one group"):
        clustered(weighted, "firm")


def test_a_negative_two_way_variance_gives_no_standard_error():
    # The residuals cancel within every row and every column of a chessboard.
    first, second = np.divmod(np.arange(36), 6)
    results = clustered(plain((-1.0) ** (first + second), np.empty((36, 0))), (first, second))
    assert results.cov_params().iloc[0, 0] < 0
    assert results.bse.isna().all()
    assert "negative variance" in " ".join(str(results.summary()).split())


@pytest.mark.parametrize("ways", [1, 2])
def test_clusters_without_weight_are_not_counted(ways):
    y, X = draw(n=240, p=2)
    groups = np.c_[np.arange(240) // 12, np.arange(240) % 5][:, :ways]
    live = groups[:, 0] % 3 == 1
    weighted = clustered(robpen.DPD(y, X, penalty=None, freq_weights=1.0 * live), groups)
    dropped = clustered(robpen.DPD(y[live], X[live], penalty=None), groups[live])
    assert_allclose(weighted.conf_int(), dropped.conf_int(), 1e-6)
    assert_allclose(weighted.debias("x1"), dropped.debias("x1"), 1e-4)
    assert "No. Clusters: 7 " in " ".join(str(weighted.summary()).split())
    leaders = str(weighted.summary()).split("rows: ")[1].splitlines()[0].split(", ")
    assert live[list(map(int, leaders))].all()


def test_sample_splitting_ignores_clusters_without_weight():
    y, X = draw(n=400, p=3)
    groups = np.arange(400) // 5
    live = groups % 3 == 1
    weighted = clustered(robpen.DPD(y, X, freq_weights=1.0 * live), groups)
    dropped = clustered(robpen.DPD(y[live], X[live]), groups[live])
    assert_allclose(weighted.multi_split(4), dropped.multi_split(4), 1e-4)


def test_the_selected_view_tests_like_ols():
    data = base()
    truth = sm.OLS.from_formula("y ~ x0 + x1 + x2", data).fit()
    model = robpen.dpd("y ~ x0 + x1 + x2 + x3", data, alpha=0, unpenalized=["x0", "x1", "x2"])
    view = model.fit(lam=100, refit=False, cov_type="nonrobust").selected
    for hypothesis in ("x0 = 3", ["x0 = 3", "x2"], {"x1": -2}, (np.eye(4)[1:3], [3, -2])):
        for test in ("t_test", "f_test"):
            expected = getattr(truth, test)(hypothesis).pvalue
            assert_allclose(getattr(view, test)(hypothesis).pvalue, expected, 1e-5)
        assert view.wald_test(hypothesis).pvalue == pytest.approx(expected, 1e-5)
    for name in ("llf", "aic", "bic", "scale", "bse", "pvalues"):
        assert_allclose(getattr(view, name), getattr(truth, name), 1e-5, 1e-12)
    with pytest.raises(ValueError, match="'x3': not selected"):
        view.t_test("x3")


@pytest.mark.parametrize("test", ["t_test", "f_test", "wald_test"])
def test_a_hypothesis_that_says_nothing_is_refused(test):
    run = getattr(plain(*draw(p=2)).fit(), test)
    for hypothesis in ("", "  ", [], (), {}, ["x1", ""], np.empty((0, 3))):
        with pytest.raises(ValueError, match="hypothesis is empty"):
            run(hypothesis)
    for hypothesis, reason in [
        ([1, 0], "a column for each of the 3"),
        ([0, 0, 0], "not all zero"),
        ([0, np.nan, 1], "finite"),
        ("x1 = ", "Cannot read"),
    ]:
        with pytest.raises(ValueError, match=reason):
            run(hypothesis)
    for hypothesis in (None, 3, ["x1", 2]):
        with pytest.raises(TypeError, match="A hypothesis is text"):
            run(hypothesis)


@pytest.mark.parametrize("family", FAMILIES)
def test_saved_results_load_alike(family, tmp_path):
    y, X = draw(family)
    results = robpen.DPD(y, X, family=family).fit()
    results.save(tmp_path / "fresh")
    text, table, used = str(results.summary()), results.path.table, io.BytesIO()
    results.selected.t_test("Intercept")
    results.save(used)
    used.seek(0)
    for loaded in (robpen.Results.load(tmp_path / "fresh"), robpen.Results.load(used)):
        assert str(loaded.summary()) == text
        pd.testing.assert_frame_equal(loaded.path.table, table)
        assert_allclose(loaded.predict(X[:3]), results.fittedvalues[:3])


def test_loading_something_else_is_refused(tmp_path):
    (tmp_path / "list").write_bytes(pickle.dumps([]))
    with pytest.raises(TypeError, match="holds a list"):
        robpen.Results.load(tmp_path / "list")


def test_predict_can_be_told_what_to_do_with_a_level_that_it_never_saw():
    rng, levels = np.random.default_rng(0), np.repeat(["a", "b"], [30, 10])
    data = pd.DataFrame({"g": levels, "y": 4.0 * (levels == "b") + rng.standard_normal(40)})
    results, new = robpen.dpd("y ~ g", data).fit(), {"g": ["a", "b", "c"]}
    with pytest.raises(ValueError, match="level 'c'"):
        results.predict(new)
    assert results.predict(new, unseen="nan").isna().tolist() == [False, False, True]
    a, b, c = results.predict(new, unseen="average")
    assert c == pytest.approx(0.75 * a + 0.25 * b)


def test_a_word_that_fills_missing_cells_is_no_misspelt_level():
    rng, levels = np.random.default_rng(0), np.tile(["None", "none", "Brick"], 20)
    data = pd.DataFrame({"g": levels, "y": rng.standard_normal(60)})
    assert len(robpen.dpd("y ~ g", data, penalty=None).fit().params) == 3
    with pytest.raises(ValueError, match="spell each level in one way"):
        robpen.dpd("y ~ g", data.replace("none", "brick"))


def test_exog_has_a_column_for_each_of_its_names():
    model = robpen.dpd("y ~ x0 + x1", base())
    results = model.fit()
    assert model.exog.shape[1] == len(model.exog_names)
    assert_allclose(model.exog @ results.params, results.fittedvalues)
