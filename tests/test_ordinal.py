"""Ordered classes."""

import io

import numpy as np
import pandas as pd
import pytest
from cases import frame
from numpy.testing import assert_allclose
from scipy import special
from sklearn.model_selection import cross_val_score
from statsmodels.miscmodels.ordinal_model import OrderedModel
from statsmodels.tools.numdiff import approx_fprime

import robpen
from robpen.exceptions import SeparationWarning
from robpen.families import Ordinal
from robpen.sklearn import DPDClassifier, DPDRegressor

SLOPES, CUTS = np.array([1.5, -1.2]), np.array([-2.5, -0.5, 0.5, 2.5])
GRADES = ["poor", "fair", "good", "very good", "excellent"]
ML = {"alpha": 0, "penalty": None}


def grades(n=400, p=2, seed=0, slopes=SLOPES):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p))
    return frame(np.digitize(X[:, : len(slopes)] @ slopes + rng.logistic(size=n), CUTS), X)


def labelled(data):
    return data.assign(y=pd.Categorical.from_codes(data.y, GRADES, ordered=True))


def fit(data, formula="y ~ .", **options):
    return robpen.dpd(formula, data, **{"family": "ordinal"} | options).fit()


def textbook(data, link="logit", **options):
    model = OrderedModel(data.y, data.drop(columns="y"), distr=link, **options)
    return model.fit(method="newton", disp=0)


def sandwich(theirs):
    scores, bread = theirs.model.score_obs(theirs.params.to_numpy()), theirs.cov_params().to_numpy()
    return bread @ scores.T @ scores @ bread


def delta_errors(function, theirs):
    gradients = approx_fprime(theirs.params.to_numpy(), function, centered=True)
    return np.sqrt(np.diag(gradients @ sandwich(theirs) @ gradients.T))


@pytest.mark.parametrize("link", ["logit", "probit"])
def test_maximum_likelihood_equals_statsmodels(link):
    data = grades()
    ours = robpen.dpd("y ~ .", data, family=Ordinal(link), **ML).fit(cov_type="HC0")
    theirs = textbook(data, link)

    def thresholds(params):
        return theirs.model.transform_threshold_params(params)[1:-1]

    def chances(params):
        return theirs.model.predict(params, data[["x0", "x1"]].to_numpy()[:3]).ravel()

    assert_allclose(ours.params[1:], theirs.params[:2], atol=1e-6)
    assert_allclose(ours.bse[1:], np.sqrt(sandwich(theirs).diagonal()[:2]), rtol=1e-4)
    assert_allclose(ours.thresholds, thresholds(theirs.params), atol=1e-6)
    assert_allclose(ours.thresholds_bse, delta_errors(thresholds, theirs), rtol=1e-4)
    assert_allclose([ours.llf, ours.aic], [theirs.llf, theirs.aic])
    prediction = ours.get_prediction(data[:3])
    assert_allclose(np.ravel(prediction.predicted_mean), chances(theirs.params), atol=1e-6)
    assert_allclose(np.ravel(prediction.se_mean), delta_errors(chances, theirs), rtol=1e-4)


def test_marginal_effects_allow_for_the_error_in_the_thresholds():
    data = grades()
    theirs, X = textbook(data), data[["x0", "x1"]].to_numpy()

    def effects(params):
        up, down = (theirs.model.predict(params, X + step * np.eye(2)[0]) for step in (1e-3, -1e-3))
        return (up - down).mean(axis=0) / 2e-3

    ours = robpen.dpd("y ~ .", data, family="ordinal", **ML).fit(cov_type="HC0").get_margeff()
    assert_allclose(ours.margeff[0], effects(theirs.params), atol=1e-6)
    assert_allclose(ours.margeff_se[0], delta_errors(effects, theirs), rtol=1e-3)


def test_two_classes_are_logistic_regression():
    data = grades().eval("y = y > 2")
    ours, binary = fit(data, alpha=0.3), fit(data, family="binomial", alpha=0.3)
    assert_allclose(ours.summary_frame(), binary.summary_frame(), rtol=1e-6)
    assert ours.thresholds.item() == pytest.approx(-binary.params["Intercept"])


def test_reversing_the_classes_reverses_the_fit():
    data = grades(p=10)
    ours, other = fit(data), fit(data.eval("y = -y"))
    assert_allclose(ours.params[1:], -other.params[1:], atol=1e-6)
    assert_allclose(ours.thresholds, -other.thresholds[::-1], atol=1e-6)


def test_the_order_comes_from_the_categories_or_the_numbers():
    data = grades()
    expected = fit(data).thresholds
    unused = pd.Categorical(labelled(data).y, ["none", *GRADES], ordered=True)
    shuffled = pd.Categorical(data.y, [3, 1, 0, 2, 4])
    for y in (unused, shuffled, data.y**2 / 7, data.y.astype("Int8")):
        assert_allclose(fit(data.assign(y=y)).thresholds, expected)
    assert_allclose(fit(data, "y ~ 0 + x0 + x1").thresholds, expected)
    assert_allclose(
        robpen.DPD(data.y, data[["x0", "x1"]], family="ordinal").fit().thresholds, expected
    )


def test_a_response_with_no_order_or_too_many_values_is_refused():
    data = grades()
    with pytest.raises(ValueError, match=r"no order.*ordered=True"):
        fit(data.assign(y=labelled(data).y.astype(str)))
    with pytest.raises(ValueError, match="400 different values"):
        fit(data.assign(y=data.x0))
    with pytest.raises(ValueError, match="logit or probit"):
        Ordinal("cloglog")


def test_the_summary_has_the_thresholds_in_place_of_an_intercept():
    results = fit(labelled(grades()))
    text = str(results.summary())
    assert "Intercept" not in text
    assert f"threshold good/very good {results.thresholds.iloc[2]:.4f}" in " ".join(text.split())


def test_frequencies_and_an_offset_mean_what_they_say():
    data, counts = grades(200), np.arange(200) % 3 + 1
    weighted = fit(data, freq_weights=counts, alpha=0.3)
    repeated = fit(data.loc[data.index.repeat(counts)], alpha=0.3)
    assert_allclose(weighted.summary_frame(), repeated.summary_frame(), rtol=1e-5)
    shifted = fit(data, offset=data.x0, **ML)
    assert_allclose(shifted.params[1:], fit(data, **ML).params[1:] - [1, 0], atol=1e-6)


def test_copies_of_a_row_in_one_cluster_add_no_information():
    data = grades(200)
    model = robpen.dpd("y ~ .", pd.concat([data] * 3), family="ordinal", alpha=0.3, penalty=None)
    thrice = model.fit(cov_type="cluster", cov_kwds={"groups": np.tile(np.arange(200), 3)})
    once = robpen.dpd("y ~ .", data, family="ordinal", alpha=0.3, penalty=None).fit(cov_type="HC0")
    assert_allclose(thrice.thresholds_bse, once.thresholds_bse, rtol=0.01)


@pytest.mark.parametrize("seed", range(3))
def test_wrong_ends_are_resisted_and_named(seed):
    data = grades(p=100, seed=seed)
    sure = (data[["x0", "x1"]] @ SLOPES).abs().nlargest(40).index[::2]
    clean = fit(data.drop(sure), "y ~ x0 + x1", **ML)
    data.loc[sure, "y"] = 4 * (data.loc[sure, ["x0", "x1"]] @ SLOPES < 0)
    results = fit(data)
    assert results.support.tolist() == ["x0", "x1"]
    unprotected = fit(data, "y ~ x0 + x1", **ML)
    biases = [abs(each.params["x0"] - clean.params["x0"]) for each in (results, unprotected)]
    assert biases[0] < biases[1] / 2
    assert results.wrong_labels().index[:3].isin(sure).all()


def test_a_column_that_separates_the_classes_is_named():
    data = grades()
    with pytest.warns(SeparationWarning, match="x0"):
        results = fit(data.assign(y=np.digitize(data.x0, [-1, 0, 1])))
    assert np.isnan(results.pvalues["x0"])


def test_the_thresholds_of_the_average_widen_with_a_dense_signal():
    slopes = np.full(100, 0.3)
    data = grades(1200, 100, slopes=slopes)
    results, new = fit(data[:200]), data[200:]
    average = results.average()
    assert np.ptp(average.thresholds) > 1.15 * np.ptp(results.thresholds)
    losses = [
        -np.log(each.predict(new).to_numpy()[np.arange(1000), new.y]) for each in (average, results)
    ]
    assert losses[0].mean() < losses[1].mean() - 0.05


def test_the_average_of_a_plain_signal_has_the_errors_of_the_fit():
    data = grades(1000, slopes=2 * SLOPES)
    results = robpen.dpd("y ~ .", data, family="ordinal", alpha=0).fit(cov_type="model")
    average = results.average()
    widths = [np.ptp(each.conf_int().loc[["x0", "x1"]], axis=1) for each in (average, results)]
    assert_allclose(*widths, rtol=0.1)
    errors = [each.get_prediction(data[:5]).se_mean for each in (average, results)]
    assert_allclose(*errors, rtol=0.2)


def test_validation_judges_each_threshold_as_a_binary_response():
    data = grades()
    results = fit(data)
    eta = data[["x0", "x1"]] @ results.params[1:]
    errors = [(data.y > k) - special.expit(eta - cut) for k, cut in enumerate(results.thresholds)]
    expected = np.mean(np.sqrt(np.mean(np.square(errors), axis=1)))
    assert results.validate(3).summary_frame().apparent["error"] == pytest.approx(expected)


@pytest.mark.parametrize("remove_data", [False, True])
def test_a_saved_fit_is_the_same(remove_data):
    data, file = labelled(grades()), io.BytesIO()
    results = fit(data)
    average = results.average().predict(data)
    results.save(file, remove_data)
    loaded = robpen.Results.load(io.BytesIO(file.getvalue()))
    assert str(loaded.summary(alpha=0.1)) == str(results.summary(alpha=0.1))
    assert_allclose(loaded.get_prediction(data).se_mean, results.get_prediction(data).se_mean)
    assert_allclose(loaded.average().predict(data), average)


def test_the_estimators_keep_the_order_of_the_labels():
    data, options = grades(), {"model_params": {"family": "ordinal"}}
    X, y = data[["x0", "x1"]], labelled(data).y
    classifier, expected = DPDClassifier(**options).fit(X, y), fit(labelled(data)).predict()
    assert_allclose(classifier.predict_proba(X), expected[classifier.classes_])
    assert (classifier.predict(X) == expected.idxmax(axis=1)).all()
    assert cross_val_score(classifier, X, y, cv=3).mean() > 0.35
    assert_allclose(DPDRegressor(**options).fit(X, data.y).predict(X), expected @ np.arange(5))
