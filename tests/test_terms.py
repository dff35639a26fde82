"""Terms: their table, their joint tests, and summaries that are shortened by them."""

import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from cases import base, draw
from numpy.testing import assert_allclose

import robpen


def with_factors(n=240):
    rng = np.random.default_rng(1)
    data = base(n=n).assign(g=rng.choice(list("abc"), n), h=rng.choice(list("uvwx"), n))
    return data.assign(y=data.y + (data.g == "b"), count=rng.poisson(np.exp(data.x0 / 3)))


def words(summary):
    return " ".join(str(summary).split())


def stubs(summary):
    return [row[0] for row in summary.tables[1].data[1:]]


@pytest.mark.parametrize("response", ["y", "count"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"skip_single": True},
        {"combine_terms": ["g"], "extra_constraints": [("mine", np.eye(10)[[1, 9]])]},
    ],
)
def test_joint_tests_equal_those_of_statsmodels(response, options):
    data, formula = with_factors(), f"{response} ~ g * x0 + h + x1"
    family = "gaussian" if response == "y" else "poisson"
    if family == "gaussian":
        truth = sm.OLS.from_formula(formula, data).fit(cov_type="HC0", use_t=True)
    else:
        truth = sm.GLM.from_formula(formula, data, family=sm.families.Poisson()).fit(cov_type="HC0")
    results = robpen.dpd(formula, data, family=family, alpha=0, penalty=None).fit(cov_type="HC0")
    expected, found = (fit.wald_test_terms(scalar=True, **options) for fit in (truth, results))
    pd.testing.assert_frame_equal(
        found.summary_frame(), expected.summary_frame(), check_dtype=False, atol=1e-12, rtol=1e-4
    )
    if not options:
        assert_allclose(results.terms()[["statistic", "pvalue", "df"]], found.table.iloc[:, :3])


def test_a_term_that_is_not_selected_has_its_columns_and_no_test():
    model = robpen.dpd("y ~ g + h + x0", with_factors(), unpenalized=["g", "x0"])
    results = model.fit(lam=100, refit=False)
    table = results.terms()
    assert table["selected"].to_dict() == {"Intercept": True, "g": True, "h": False, "x0": True}
    assert table.loc["h", "columns"] == ["h[T.v]", "h[T.w]", "h[T.x]"]
    assert table.loc["h", ["statistic", "pvalue"]].isna().all()
    assert table.loc["x0", "statistic"] == pytest.approx(results.tvalues["x0"] ** 2)
    with pytest.raises(ValueError, match="'z', which is in no term's name"):
        results.wald_test_terms(combine_terms=["z"])


def test_without_a_formula_each_column_is_a_term():
    results = robpen.DPD(*draw(p=3), intercept=False, penalty=None).fit()
    pd.testing.assert_series_equal(results.terms()["pvalue"], results.pvalues, check_names=False)


def test_a_joint_test_ignores_the_coding_and_the_units():
    data = with_factors()
    first = robpen.dpd("y ~ g + g:x0", data, penalty=None).fit().terms()
    data = with_factors().assign(x0=lambda d: d.x0 * 1e9)
    second = robpen.dpd("y ~ C(g, Sum) + C(g, Sum):x0", data, penalty=None).fit().terms()
    assert_allclose(second["statistic"][1:], first["statistic"][1:], 1e-4)


def people():
    rng, n = np.random.default_rng(2), 480
    data = base(n=n).assign(person=np.arange(n) // 8, arm=rng.choice(list("abc"), n))
    return data.assign(y=data.y + 3 * rng.standard_normal(60)[data.person])


def test_a_long_summary_shows_the_unpenalized_terms_first_and_folds_a_large_factor():
    kept = ["C(person)", "arm", "x5"]
    results = robpen.dpd("y ~ x0 + x1 + C(person) + arm + x5", people(), unpenalized=kept).fit()
    summary, test = results.summary(), results.wald_test(np.eye(65)[1:60])
    folded = "C(person) (59 columns)"
    assert stubs(summary) == ["Intercept", "arm[T.b]", "arm[T.c]", "x5", folded, "x0", "x1"]
    assert f"{folded} F: {test.statistic:.3f} 0.000" in words(summary)
    assert "see terms(), or summary(max_rows=None)" in words(summary)
    assert stubs(results.summary(max_rows=None)) == results.params.index.tolist()
    assert "Shortened" not in words(results.summary(max_rows=None))
    for most in range(1, 9):
        shown = stubs(results.summary(max_rows=most))
        assert len([stub for stub in shown if not re.match(r"\(\d+ more", stub)]) <= most
    assert stubs(results.summary(max_rows=4))[1:] == ["x5", folded, "arm (2 columns)", "(2 more)"]


def test_a_factor_that_is_also_the_clusters_has_no_joint_test():
    model = robpen.dpd("y ~ x0 + C(person)", people(), penalty=None)
    results = model.fit(cov_type="cluster", cov_kwds={"groups": "person"})
    assert results.terms()["pvalue"].isna().tolist() == [False, True, False]
    assert "C(person) (59 columns) no test" in words(results.summary())


def test_with_more_terms_than_lines_the_strongest_are_shown():
    rng = np.random.default_rng(3)
    data = pd.DataFrame(rng.choice(list("abcd"), (900, 40))).add_prefix("f")
    y = (data == "b") @ np.where(np.arange(40) < 20, 0.5, 3) + rng.standard_normal(900)
    data = data.rename(columns={"f39": "<b>"}).assign(y=y)
    summary = robpen.dpd("y ~ .", data, alpha=0, penalty=None).fit().summary()
    assert len(str(summary).splitlines()) < 60
    shown = stubs(summary)
    assert {f"f{j} (3 columns)" for j in range(20, 39)} <= set(shown)
    assert shown[-1] == f"({42 - len(shown)} more terms)"
    assert "&lt;b&gt; (3 columns)" in summary.as_html()


def test_dropped_terms_are_named_however_many_columns_they_have():
    data, formula = people(), "y ~ x0 + x5 + C(person)"
    results = robpen.dpd(formula, data, unpenalized="x0").fit(lam=100, refit=False)
    assert "Dropped: C(person), x5." in words(results.summary())
    kept = ["x0", "x5", "C(person)[T.7]"]
    results = robpen.dpd(formula, data, unpenalized=kept).fit(lam=100, refit=False)
    assert "Dropped: 58 of the 59 columns of C(person)." in words(results.summary())
    for p, named in ((20, True), (21, False)):
        results = robpen.DPD(*draw(p=p), unpenalized="x1").fit(lam=100, refit=False)
        assert ("Dropped: x2, x3" in words(results.summary())) == named
