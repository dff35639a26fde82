"""Amounts with zeros, against statsmodels, SciPy's special functions and simulated sums."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import integrate

import robpen
from robpen.families import Rows, Tweedie
from robpen.sklearn import DPDRegressor

POWERS = [1.1, 1.5, 1.9]


def amounts(rng, mean, dispersion, power):
    """Poisson sums of gamma amounts."""
    count = rng.poisson(mean ** (2 - power) / (dispersion * (2 - power)))
    shape = (2 - power) / (power - 1)
    return rng.gamma(count * shape, dispersion * (power - 1) * mean ** (power - 1))


def claims(seed=0, n=600, dispersion=2.0, power=1.4):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal(size=(n, 12))).add_prefix("x")
    mean = np.exp(1 + 0.6 * data.x0 - 0.5 * data.x1)
    return data.assign(y=amounts(rng, mean, dispersion, power))


def at(family, y, eta, scale):
    y = np.atleast_1d(y).astype(float)
    return family.likelihood(Rows.of(y), np.full(len(y), eta), scale)


@pytest.mark.parametrize("power", POWERS)
def test_the_density_is_that_of_statsmodels(power):
    y, family = np.array([0, 0.01, 0.7, 3, 25]), Tweedie(power=power)
    ours = at(family, y, 1.0, 1.3).log_f + family.log_jacobian(Rows.of(y))
    theirs = sm.families.Tweedie(var_power=power).loglike_obs(y, np.full(5, np.e), scale=1.3)
    assert_allclose(ours, theirs, rtol=1e-8)


@pytest.mark.parametrize("power", POWERS)
@pytest.mark.parametrize("scale", [1e-6, 1e-3, 2.0])
def test_the_scores_are_the_derivatives_of_the_density(power, scale):
    family, step = Tweedie(power=power), 1e-5
    y = np.append(np.e * np.exp(np.sqrt(scale) * np.array([-2, 0.3, 2])), 0)
    along_eta = at(family, y, 1 + step, scale).log_f - at(family, y, 1 - step, scale).log_f
    wider, narrower = (at(family, y, 1, scale * np.exp(each)).log_f for each in (step, -step))
    assert_allclose(at(family, y, 1, scale).e, along_eta / (2 * step), rtol=1e-4)
    assert_allclose(
        at(family, y, 1, scale).t, (wider - narrower) / (2 * step), rtol=1e-4, atol=1e-5
    )


@pytest.mark.parametrize("power", POWERS)
@pytest.mark.parametrize("eta", [-3.0, 1.0, 4.0])
def test_the_moments_are_the_integrals(power, eta):
    family = Tweedie(power=power)

    def products(y):
        own = at(family, y, eta, 1.5)
        return np.exp(1.4 * own.log_f) * [
            1 + 0 * y,
            own.e,
            own.e**2,
            own.t,
            own.e * own.t,
            own.t**2,
        ]

    logs = np.arange(-300, 12, 0.01)
    sums = integrate.trapezoid(products(np.exp(logs)), logs) + products(np.zeros(1))[:, 0]
    found = family.moments(Rows.of(np.zeros(1)), np.array([eta]), 1.5, 1.4)
    assert_allclose(np.ravel(found), [np.log(sums[0]), *sums[1:] / sums[0]], atol=1e-5)


@pytest.mark.parametrize("power", POWERS)
def test_tails_and_quantiles_are_those_of_simulated_sums(power):
    sample = amounts(np.random.default_rng(0), np.full(200_000, 2.0), 3.0, power)
    family, y = Tweedie(power=power), np.array([0, 0.5, 2, 9])
    below, above = family.tails(Rows.of(y), np.full(4, np.log(2)), 3.0)
    assert_allclose(below, np.mean(sample[:, None] <= y, axis=0), atol=0.004)
    assert_allclose(above, np.mean(sample[:, None] >= y, axis=0), atol=0.004)
    for probability in (0.01, 0.7, 0.95):
        found = family.quantile(probability, Rows.of(y[:1]), np.log([2.0]), 3.0)
        assert_allclose(found, np.quantile(sample, probability), rtol=0.03)


def test_maximum_likelihood_equals_statsmodels():
    data = claims().assign(w=np.linspace(0.5, 2, 600))
    family, formula = sm.families.Tweedie(var_power=1.3), "y ~ x0 + x1 + x2"
    model = robpen.dpd(formula, data, family=family, alpha=0, penalty=None, var_weights="w")
    ours = model.fit(cov_type="HC0")
    theirs = smf.glm(formula, data, family=family, var_weights=data.w).fit(
        cov_type="HC0", tol=1e-12
    )
    assert_allclose(ours.params, theirs.params, rtol=1e-6)
    assert_allclose(ours.bse, theirs.bse, rtol=1e-4)
    assert_allclose([ours.scale, ours.llf], [theirs.scale, theirs.llf], rtol=1e-6)


@pytest.mark.parametrize("power", [1.2, 1.7])
def test_the_power_and_the_dispersion_are_estimated(power):
    results = robpen.dpd("y ~ .", claims(n=1500, power=power), family="tweedie").fit()
    assert list(results.support) == ["x0", "x1"]
    assert abs(results.var_power - power) < 3 * results.added_bse["power"] < 0.06
    assert results.dispersion == pytest.approx(2.0, rel=0.1)


@pytest.mark.parametrize("wrong", [30, 180])
def test_wrong_amounts_are_flagged_and_do_no_harm(wrong):
    data = claims()
    clean = robpen.dpd("y ~ .", data[wrong:], family="tweedie").fit()
    data.loc[: wrong - 1, "y"] = np.linspace(1e4, 2e4, wrong)
    results = robpen.dpd("y ~ .", data, family="tweedie").fit()
    assert results.outliers[:wrong].all()
    assert_allclose(results.params, clean.params, atol=0.04)


def test_rare_amounts_are_not_taken_for_outliers():
    for seed in range(4):
        data = claims(seed, n=3000, dispersion=30.0, power=1.5)
        assert list(robpen.dpd("y ~ .", data, family="tweedie").fit().support) == ["x0", "x1"]


@pytest.mark.parametrize("unit", [1e-9, 1e12])
def test_the_unit_moves_only_the_intercept_and_the_dispersion(unit):
    data = claims()
    one = robpen.dpd("y ~ .", data, family="tweedie").fit()
    other = robpen.dpd("y ~ .", data.assign(y=data.y * unit), family="tweedie").fit()
    assert_allclose(other.fittedvalues, one.fittedvalues * unit, rtol=1e-5)
    assert_allclose(other.bse, one.bse, rtol=1e-4)
    assert_allclose(other.dispersion, one.dispersion * unit ** (2 - one.var_power), rtol=1e-4)


def test_the_average_the_estimator_and_a_saved_model_predict_alike(tmp_path):
    data = claims()
    results = robpen.dpd("y ~ .", data, family="tweedie").fit()
    X = data.drop(columns="y")
    estimator = DPDRegressor(model_params={"family": "tweedie"}).fit(X, data.y)
    assert_allclose(estimator.predict(X), results.fittedvalues, rtol=1e-5)
    assert_allclose(results.average().predict(X), results.fittedvalues, rtol=0.25)
    results.save(tmp_path / "model")
    assert str(robpen.Results.load(tmp_path / "model").summary()) == str(results.summary())


def test_intervals_cover_new_amounts():
    results, new = robpen.dpd("y ~ .", claims(), family="tweedie").fit(), claims(1, n=400)
    low, high = results.get_prediction(new).conf_int(obs=True, alpha=0.2).to_numpy().T
    assert np.mean(new.y > high) == pytest.approx(0.1, abs=0.04)
    assert np.mean(new.y < low) < 0.14


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"family": sm.families.Tweedie(var_power=2.5)}, "between 1 and 2"),
        ({"family": "tweedie", "dispersion": 2}, "fix that too"),
        ({"family": "tweedie", "zero_inflation": True}, "not for 'tweedie'"),
    ],
)
def test_bad_arguments_are_named(options, words):
    with pytest.raises(ValueError, match=words):
        robpen.dpd("y ~ .", claims(), **options)


def test_common_zeros_are_sound_even_where_the_mean_is_large():
    data = claims(dispersion=0.1, power=1.8)
    data.loc[::8, "y"] = 0.0
    results = robpen.dpd("y ~ .", data, family="tweedie").fit()
    assert not results.outliers[data.y == 0].any()
    assert results.fittedvalues.mean() == pytest.approx(data.y.mean(), rel=0.05)


def test_a_long_tail_of_amounts_is_sound():
    flagged = []
    for seed in range(4):
        data = claims(seed)
        data["y"] *= np.random.default_rng(seed).lognormal(0, 1.2, len(data))
        flagged.append(robpen.dpd("y ~ .", data, family="tweedie").fit().outliers.mean())
    assert max(flagged) < 0.005
