"""Separation concerns only the coefficients that have no finite estimate."""

import numpy as np
import pytest
import statsmodels.formula.api as smf
from cases import draw, frame
from numpy.testing import assert_allclose
from statsmodels.iolib.summary2 import summary_col

import robpen
from robpen.exceptions import SeparationWarning

SMALL = "site[T.small]"


def with_a_small_site(family):
    """Four rows of one site have no event."""
    data = frame(*draw(family, n=300)).assign(site=np.resize(["a", "b"], 300))
    data.loc[:3, ["site", "y"]] = "small", 0.0
    return data


def fit(family, **options):
    model = robpen.dpd("y ~ x0 + x1 + site", with_a_small_site(family), family=family, **options)
    with pytest.warns(SeparationWarning, match=r"Separation: site\[T.small\] can") as caught:
        results = model.fit(cov_type="nonrobust")
    assert len(caught) == 1
    return results


@pytest.mark.parametrize(("family", "peer"), [("binomial", smf.logit), ("poisson", smf.poisson)])
def test_the_other_coefficients_are_those_without_the_separated_rows(family, peer):
    results = fit(family, alpha=0, penalty=None)
    expected = peer("y ~ x0 + x1 + site", with_a_small_site(family)[4:]).fit(disp=0)
    assert_allclose(results.params.drop(SMALL), expected.params, rtol=1e-4)
    assert_allclose(results.bse.drop(SMALL), expected.bse, rtol=1e-3)
    assert -20 < results.params[SMALL] < 0


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_every_test_agrees_with_the_pvalues(family):
    results = fit(family, penalty=None)
    pvalues = results.pvalues
    assert pvalues.index[pvalues.isna()].tolist() == [SMALL]
    assert_allclose(results.t_test(np.eye(5)).pvalue, pvalues)
    assert_allclose(results.selected.pvalues, pvalues)
    assert np.isnan(results.wald_test(f"x0 = 0, {SMALL} = 0").pvalue)
    terms = results.terms()["pvalue"]
    assert np.isnan(terms["site"])
    assert terms["x0"] == pytest.approx(pvalues["x0"])
    stars = summary_col([results.selected], stars=True).tables[0].iloc[:, 0]
    assert stars["x0"].endswith("***")
    assert "*" not in stars[SMALL]


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_a_level_of_zeros_in_a_large_factor_has_finite_predictions(family):
    data = frame(*draw(family, n=2100)).assign(unit=np.arange(2100) // 30)
    data.loc[data.unit == 5, "y"] = 0.0
    results = robpen.dpd("y ~ x0 + C(unit)", data, family=family, penalty=None).fit()
    predicted = results.get_prediction(data[data.unit == 5])
    assert predicted.linear.between(-20, 0).all()
    assert np.isfinite(predicted.conf_int()).all(axis=None)
    assert results.pvalues.index[results.pvalues.isna()].tolist() == ["C(unit)[T.5]"]
