"""An interaction comes only with its main effects, so the coding of a column changes nothing."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from cases import respond
from numpy.testing import assert_allclose

import robpen

FORMULA = "y ~ (g + a + b + c)**2"


def products(family="gaussian", seed=0, n=400):
    """Only the product a b and the slope of c in one level matter."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal(size=(n, 3)), columns=list("abc"))
    data["g"] = pd.Categorical(rng.choice(list("uvw"), n))
    eta = 1 + 0.6 * data.a * data.b + 0.8 * data.c * (data.g == "w")
    return data.assign(y=respond(eta.to_numpy(), family, rng))


@pytest.mark.parametrize("penalty", ["l0", "scad", "lasso"])
def test_an_interaction_brings_its_main_effects(penalty):
    selected = robpen.dpd(FORMULA, products(), penalty=penalty).fit().terms()["selected"]
    assert selected[["a:b", "g:c"]].all()
    assert selected[["a", "b", "c", "g"]].all()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
def test_neither_a_shift_nor_a_reference_level_changes_a_prediction(family, seed):
    data = products(family, seed)
    recoded = data.assign(a=data.a + 50, c=3 - data.c, g=data.g.cat.reorder_categories(list("wvu")))
    fitted = (
        robpen.dpd(FORMULA, each, family=family).fit().predict(each) for each in (data, recoded)
    )
    assert_allclose(*fitted, rtol=1e-4, atol=1e-6)


def test_coefficients_are_those_of_the_products_as_written():
    data = products().eval("a = a + 10")
    results = robpen.dpd(FORMULA, data, alpha=0).fit(cov_type="nonrobust")
    expected = smf.ols("y ~ a * b + g * c", data).fit()
    assert_allclose(results.params[expected.params.index], expected.params, rtol=1e-6)
    assert_allclose(results.bse[expected.params.index], expected.bse, rtol=1e-6)


def test_no_interaction_is_more_probable_than_its_parents():
    inclusion = robpen.dpd("y ~ (a + b + c)**2", products(n=50)).fit().inclusion
    for one, other in ("ab", "ac", "bc"):
        assert inclusion[f"{one}:{other}"] <= min(inclusion[one], inclusion[other])


def test_a_main_effect_that_the_formula_lacks_is_not_needed():
    assert robpen.dpd("y ~ a:b + c", products()).fit().support.tolist() == ["a:b", "c"]


def test_a_kept_interaction_keeps_its_parents():
    results = robpen.dpd("y ~ a * c + b", products(), unpenalized="a:c").fit(lam=100, refit=False)
    assert results.support.tolist() == ["a", "c", "a:c"]
