"""Marginal effects, against statsmodels and against differences of predictions."""

import itertools

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from cases import respond
from numpy.testing import assert_allclose
from scipy import sparse, special

import robpen

ML = {"alpha": 0, "penalty": None}


def trial(n=400, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(
        {
            "age": rng.uniform(20, 80, n),
            "dose": rng.lognormal(0, 1, n),
            "visits": rng.poisson(3, n),
            "treated": rng.integers(0, 2, n),
            "site": rng.choice(list("abc"), n),
        }
    )
    eta = 0.02 * data.age + 0.3 * np.log(data.dose) - 0.5 * data.treated + 0.4 * (data.site == "b")
    for family in ("gaussian", "binomial", "poisson", "gamma"):
        data[family] = respond(eta.to_numpy(), family, rng)
    data["multinomial"] = (np.outer(eta - 1, [0, 1, -1]) + rng.gumbel(size=(n, 3))).argmax(axis=1)
    return data


PEERS = {"binomial": smf.logit, "poisson": smf.poisson, "multinomial": smf.mnlogit}


def both(family):
    formula, data = f"{family} ~ age + dose + visits + treated", trial()
    ours = robpen.dpd(formula, data, family=family, **ML).fit(cov_type="nonrobust")
    return ours, PEERS[family](formula, data).fit(disp=0)


@pytest.mark.parametrize("at", ["overall", "mean", "median", "zero"])
@pytest.mark.parametrize(
    ("family", "method"),
    [
        *itertools.product(PEERS, ["dydx", "eydx"]),
        # statsmodels has no elasticities for classes.
        *itertools.product(["binomial", "poisson"], ["dyex", "eyex"]),
    ],
)
def test_derivatives_equal_statsmodels(family, at, method):
    ours, theirs = (each.get_margeff(at, method, dummy=False) for each in both(family))
    assert_allclose(ours.margeff, theirs.margeff, rtol=1e-4, atol=1e-9)
    assert_allclose(ours.margeff_se, theirs.margeff_se, rtol=1e-4, atol=1e-9)


@pytest.mark.parametrize("at", ["overall", "mean"])
@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_differences_equal_statsmodels(family, at):
    fits = both(family)
    ours, theirs = (each.get_margeff(at, dummy=True, count=True) for each in fits)
    pd.testing.assert_frame_equal(ours.summary_frame(), theirs.summary_frame(), rtol=1e-3)
    assert fits[0].get_margeff(at).margeff[-1] == pytest.approx(theirs.margeff[-1], rel=1e-5)


def test_rows_and_fixed_values_equal_statsmodels():
    fits = both("binomial")
    ours, theirs = (each.get_margeff("all", dummy=False) for each in fits)
    assert_allclose(ours.margeff, theirs.margeff, rtol=1e-4)
    with pytest.raises(ValueError, match="have no errors"):
        ours.summary()
    expected = fits[1].get_margeff(atexog={1: 50.0}).summary_frame()
    for atexog in ({1: 50.0}, {"age": 50}):
        found = fits[0].get_margeff(atexog=atexog, dummy=False).summary_frame()
        pd.testing.assert_frame_equal(found, expected, rtol=1e-3)


def test_the_frame_of_classes_goes_class_by_class():
    ours, theirs = (each.get_margeff(dummy=False) for each in both("multinomial"))
    frame = ours.summary_frame()
    assert frame.index.names == ["endog", "exog"]
    assert_allclose(frame.loc[2, "dy/dx"], theirs.margeff[:, 2], rtol=1e-4)
    assert_allclose(frame.loc[1, "Std. Err."], theirs.margeff_se[:, 1], rtol=1e-4)
    assert "dose[2]" in str(ours.summary())


def differences(results, data):
    """The effects, from the fit's own predictions."""

    def mean(**change):
        return results.predict(data.assign(**change)).to_numpy().mean(axis=0)

    found = {f"site[T.{level}]": mean(site=level) - mean(site="a") for level in "bc"} | {
        "treated": mean(treated=1) - mean(treated=0)
    }
    for name in ("age", "dose"):
        step = 1e-5 * data[name]
        upper, lower = (
            results.predict(data.assign(**{name: data[name] + s})) for s in (step, -step)
        )
        found[name] = (upper - lower).div(2 * step, axis=0).to_numpy().mean(axis=0)
    return found


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson", "gamma", "multinomial"])
def test_a_variable_has_one_row_however_many_terms_it_enters(family):
    formula = f"{family} ~ treated * (site + age) + I(age**2) + np.log(dose) + I(treated * dose)"
    results = robpen.dpd(formula, data := trial(), family=family, **ML).fit()
    found, expected = results.get_margeff(), differences(results, data)
    assert sorted(found.names) == sorted(expected)
    assert_allclose(found.margeff, [expected[name] for name in found.names], rtol=1e-4, atol=1e-8)


def test_the_error_of_a_slope_through_two_terms_is_that_of_their_combination():
    data = trial()
    results = robpen.dpd("gaussian ~ age + I(age**2)", data, **ML).fit()
    test = results.t_test([0, 1, 2 * data.age.mean()])
    found = results.get_margeff()
    assert_allclose([found.margeff, found.margeff_se], [test.effect, test.sd[0]], rtol=1e-5)
    assert_allclose(found.conf_int(), test.conf_int(), rtol=1e-5)


@pytest.mark.parametrize(
    "terms",
    [
        "I(age - age.mean()) + I((age - age.mean())**2) + treated",
        "bs(age, df=2, degree=2) + C(treated, Treatment(0))",
        "standardize(age) + I(age**2) + I(1 * (treated > 0))",
    ],
)
def test_the_spelling_of_a_model_changes_no_effect(terms):
    plain, other = (
        robpen.dpd(f"binomial ~ {each}", trial(), family="binomial", **ML).fit().get_margeff()
        for each in ("age + I(age**2) + treated", terms)
    )
    assert_allclose(np.sort(other.margeff), np.sort(plain.margeff), rtol=1e-4)
    assert_allclose(np.sort(other.margeff_se), np.sort(plain.margeff_se), rtol=1e-4)


def test_a_step_function_or_a_lag_is_a_variable_of_its_own():
    formula = "gaussian ~ visits + I(1 * (visits >= 3)) + I(age // 10) + visits.shift(1)"
    results = robpen.dpd(formula, trial(), **ML).fit()
    found = results.get_margeff().summary_frame()
    assert_allclose(found["dy/dx"], results.params[found.index], rtol=1e-6)
    assert len(found) == 4


def test_a_boolean_moves_the_products_that_it_is_in():
    data = trial()
    fits = (
        robpen.dpd("gaussian ~ treated + I(treated * age)", each, **ML).fit()
        for each in (data, data.astype({"treated": bool}))
    )
    assert_allclose(*(fit.get_margeff().margeff for fit in fits), rtol=1e-6)


def test_a_risk_difference_has_the_error_of_two_proportions():
    data = trial()
    rates = data.groupby("treated")["binomial"].agg(["mean", "size"])
    found = robpen.dpd("binomial ~ treated", data, family="binomial", **ML).fit(cov_type="HC0")
    found = found.get_margeff()
    assert found.margeff[0] == pytest.approx(rates["mean"].diff()[1])
    variance = (rates["mean"] * (1 - rates["mean"]) / rates["size"]).sum()
    assert found.margeff_se[0] == pytest.approx(variance**0.5)


def test_counts_of_successes_give_the_effects_of_their_single_trials():
    data = trial()
    table = data.groupby(["visits", "treated"])["binomial"].agg(yes="sum", n="size").reset_index()
    fits = (
        robpen.dpd(f"{left} ~ visits + treated", rows, family="binomial", **ML).fit()
        for left, rows in (("binomial", data), ("yes + I(n - yes)", table))
    )
    assert_allclose(*(fit.get_margeff().margeff for fit in fits), rtol=1e-5)


def test_the_effect_on_a_mean_time_allows_for_the_error_in_sigma():
    """With no censoring, the lognormal mean is exp(b0 + b1 treated + sigma^2 / 2)."""
    data = trial().eval("time = exp(3 * gaussian)")
    results = robpen.dpd("time ~ treated", data, family="lognormal", **ML).fit(cov_type="nonrobust")
    (b0, b1), sigma = results.params, results.sigma
    before, after = np.exp(b0 + sigma**2 / 2 + np.array([0, b1]))
    gradient = np.array([after - before, after])
    variance = gradient @ results.cov_params() @ gradient
    variance += ((after - before) * sigma * results.scale_bse) ** 2
    found = results.get_margeff()
    assert_allclose([found.margeff[0], found.margeff_se[0]], [after - before, variance**0.5], 1e-3)


def test_a_large_factor_has_no_rows_and_is_allowed_for():
    data = trial(1400).assign(unit=np.arange(1400) // 20)
    formula = "poisson ~ age + treated + C(unit)"
    ours = robpen.dpd(formula, data, family="poisson", **ML).fit(cov_type="nonrobust").get_margeff()
    theirs = smf.poisson(formula, data).fit(disp=0).get_margeff(dummy=True).summary_frame()
    pd.testing.assert_frame_equal(ours.summary_frame(), theirs.loc[["age", "treated"]], rtol=1e-3)


def test_wrong_rows_are_left_out_of_the_average():
    data = trial()
    spoiled = data.assign(age=data.age.mask(data.index < 5, 999.0))
    clean, found = (
        robpen.dpd("poisson ~ age + treated", each, family="poisson").fit().get_margeff()
        for each in (data, spoiled)
    )
    assert_allclose(found.margeff, clean.margeff, rtol=0.05)


def test_arrays_give_the_effects_of_the_formula():
    data = trial()
    X, y = data[["age", "treated"]].to_numpy(), data.binomial
    expected = sm.Probit(y, sm.add_constant(X)).fit(disp=0).get_margeff(dummy=True).margeff
    family = sm.families.Binomial(sm.families.links.Probit())
    for matrix in (X, sparse.csr_array(X)):
        found = robpen.DPD(y, matrix, family=family, **ML).fit().get_margeff()
        assert_allclose(found.margeff, expected, rtol=1e-4)


def test_only_a_separated_level_loses_its_test():
    data = trial()
    data.loc[:3, ["site", "binomial"]] = "d", 0.0
    with pytest.warns(robpen.exceptions.SeparationWarning):
        results = robpen.dpd("binomial ~ site + age", data, family="binomial", **ML).fit()
    pvalues = results.get_margeff().summary_frame()["Pr(>|z|)"]
    assert pvalues.index[pvalues.isna()].tolist() == ["site[T.d]"]


def test_a_level_can_be_held():
    results = robpen.dpd("binomial ~ site * treated", trial(), family="binomial", **ML).fit()
    b = results.params
    at_b = b["Intercept"] + b["site[T.b]"]
    expected = special.expit(at_b + b["treated"] + b["site[T.b]:treated"]) - special.expit(at_b)
    found = results.get_margeff(atexog={"site": "b"}).summary_frame()
    assert found.loc["treated", "dy/dx"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"at": "means"}, "'mean'"),
        ({"method": "eyex", "dummy": True}, "give differences"),
        ({"atexog": {"agee": 3}}, "'age'"),
        ({"atexog": {"age": "old"}}, "finite number"),
        ({"atexog": {"site": "z"}}, "one of 'a', 'b'"),
        ({"atexog": {0: 1.0}}, "position 0"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        robpen.dpd("gaussian ~ age + site", trial(), **ML).fit().get_margeff(**arguments)
