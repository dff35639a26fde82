"""A kept term is adjusted for the columns that predict it."""

import numpy as np
import pandas as pd
import pytest
from cases import respond
from numpy.testing import assert_allclose

import robpen
from robpen.exceptions import InferenceWarning

CONFOUNDERS = {"x0", "x1", "x2"}


def confounded(seed=0, n=200, p=50, family="gaussian"):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal(size=(n, p))).add_prefix("x")
    common = data.x0 + data.x1 + data.x2
    data["treated"] = common + rng.normal(size=n)
    eta = 1 + 0.25 * data.treated + 0.1 * common
    return data.assign(y=respond(eta.to_numpy(), family, rng))


def words(results):
    return " ".join(str(results.summary()).split())


def test_the_interval_of_a_confounded_treatment_covers():
    fits = (
        robpen.dpd("y ~ .", confounded(seed), unpenalized="treated").fit() for seed in range(30)
    )
    bounds = np.array([fit.conf_int().loc["treated"] for fit in fits])
    assert np.mean((bounds[:, 0] < 0.25) & (bounds[:, 1] > 0.25)) >= 0.85


@pytest.mark.parametrize(
    ("family", "p"), [("gaussian", 400), ("binomial", 50), ("poisson", 50), ("gamma", 50)]
)
def test_the_confounders_are_in_the_model_and_named(family, p):
    data = confounded(p=p, family=family)
    results = robpen.dpd("y ~ .", data, family=family, unpenalized="treated").fit()
    assert set(results.support) >= CONFOUNDERS
    assert "Adjusted for what predicts the kept terms: x0, x1, x2" in words(results)


def test_a_kept_factor_is_adjusted_for_a_factor():
    data, rng = confounded(n=400, p=5), np.random.default_rng(1)
    data["region"] = rng.choice(list("nsew"), 400)
    data["arm"] = np.where(rng.random(400) < 0.2 + 0.6 * (data.region == "n"), "a", "b")
    results = robpen.dpd("y ~ . - treated", data, unpenalized="arm").fit()
    assert results.terms().loc["region", "selected"]


def test_the_response_has_no_say_in_who_is_a_confounder():
    data = confounded()
    notes = [
        words(robpen.dpd("y ~ .", data.assign(y=y), unpenalized="treated").fit())
        for y in (data.y, data.x7 + data.y)
    ]
    first, second = (note.split("kept terms:")[1].split(".")[0] for note in notes)
    assert first == second


def test_a_confounder_need_not_belong_in_the_model_for_y():
    data = confounded()
    data["y"] -= 0.1 * (data.x0 + data.x1 + data.x2)
    results = robpen.dpd("y ~ .", data, unpenalized="treated").fit()
    assert results.inclusion[list(CONFOUNDERS)].max() < 0.5
    printed = {row[0]: row[-1] for row in results.summary().tables[1].data[1:]}
    assert printed.pop("treated") == printed.pop("Intercept") == ""
    assert_allclose([*map(float, printed.values())], results.inclusion[[*printed]], atol=0.005)


def test_a_column_that_the_kept_terms_span_has_no_probability():
    data = confounded(n=1000, p=3).assign(unit=pd.Categorical(np.arange(1000) // 10))
    data["odd"] = data.unit.cat.codes % 2
    assert robpen.dpd("y ~ .", data, unpenalized="unit").fit().inclusion["odd"] == 0


def test_debias_says_why_it_has_no_test():
    data = confounded(p=5)
    data["rare"] = data.x3.where(data.index < 2)
    results = robpen.dpd("y ~ .", data).fit()
    with pytest.warns(InferenceWarning, match="no test for rare: only 2 rows have it"):
        assert results.debias("rare")["pvalue"].isna().all()


@pytest.mark.parametrize("penalty", ["l0", "scad", "lasso"])
@pytest.mark.parametrize("criterion", ["evidence", "cv"])
def test_there_is_a_path_even_if_every_column_is_a_confounder(penalty, criterion):
    model = robpen.dpd("y ~ .", confounded(p=3), unpenalized="treated", penalty=penalty)
    results = model.fit(criterion=criterion)
    assert_allclose(results.path.params.loc[results.lam], results.params, rtol=1e-3)
    assert_allclose(model.fit(results.lam).params, results.params, rtol=1e-6)
