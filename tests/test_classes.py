"""Responses of several classes."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from cases import frame
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression

import robpen
from robpen.exceptions import SeparationWarning
from robpen.sklearn import DPDClassifier

LOGITS = np.array([[0, 2, -2, 0], [0, 0, 2, -2.0]])
LABELS = np.array(["ant", "bee", "cat", "dog"])


def draw(n=300, p=12, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p))
    return frame(LABELS[np.argmax(X[:, :2] @ LOGITS + rng.gumbel(size=(n, 4)), axis=1)], X)


def fit(data, formula="y ~ .", **options):
    return robpen.dpd(formula, data, family="multinomial", **options).fit()


@pytest.mark.parametrize(("ours", "theirs"), [("model", "nonrobust"), ("HC0", "HC0")])
def test_maximum_likelihood_equals_mnlogit(ours, theirs):
    data = draw(p=3)
    X = sm.add_constant(data.drop(columns="y"))
    expected = sm.MNLogit(data.y, X).fit(disp=False, cov_type=theirs, tol=1e-12)
    model = robpen.dpd("y ~ .", data, family="multinomial", alpha=0, penalty=None)
    found = model.fit(cov_type=ours)
    for name in ("params", "bse", "pvalues", "llf", "aic"):
        assert_allclose(getattr(found, name), getattr(expected, name), rtol=1e-5, atol=1e-9)
    assert_allclose(found.conf_int(), expected.conf_int(), rtol=1e-5)
    assert_allclose(found.predict(data), expected.predict(X), atol=1e-8)
    assert found.params.columns.tolist() == ["bee", "cat", "dog"]
    assert found.predict(data).columns.tolist() == LABELS.tolist()
    assert found.t_test("x1[cat] = 0").pvalue == pytest.approx(found.pvalues.loc["x1", "cat"])
    assert found.terms()["df"].tolist() == [3] * 4


def test_the_errors_of_probabilities_follow_from_those_of_the_coefficients():
    data = draw()
    results, x = fit(data), np.r_[1, data.iloc[0, :2].astype(float)]
    coef = results.params.iloc[:3].to_numpy().T.ravel()

    def chances(coef):
        odds = np.exp(np.r_[0, coef.reshape(3, 3) @ x])
        return odds / odds.sum()

    slopes = np.array([chances(coef + h) - chances(coef - h) for h in 1e-6 * np.eye(9)]) / 2e-6
    expected = np.sqrt(np.diag(slopes.T @ results.cov_params().to_numpy() @ slopes))
    table = results.get_prediction(data[:1]).summary_frame()
    assert_allclose(table["mean_se"].iloc[0], expected, rtol=1e-5)
    assert (table["mean_ci_lower"] < table["mean"]).all(axis=None)


@pytest.mark.parametrize("penalty", ["auto", "lasso"])
def test_the_reference_class_changes_neither_the_selection_nor_a_prediction(penalty):
    data = draw(seed=1)
    other = data.assign(y=pd.Categorical(data.y, ["cat", "dog", "ant", "bee"]))
    first, second = fit(data, penalty=penalty), fit(other, penalty=penalty)
    assert first.support.tolist() == second.support.tolist() == ["x0", "x1"]
    assert_allclose(first.predict(data), second.predict(data)[LABELS], atol=1e-6)


def test_wrong_labels_are_named_with_the_class_that_they_look_like():
    data = draw(400, seed=2)
    clean, surest = fit(data), np.argsort(data.x1.to_numpy())[:8]
    data.loc[surest, "y"] = "cat"
    results = fit(data)
    found = results.wrong_labels().loc[surest]
    assert (found["label"] == "cat").all()
    assert found["looks_like"].tolist() == clean.fittedvalues.loc[surest].idxmax(axis=1).tolist()
    assert_allclose(results.params, clean.params, atol=0.3)
    assert "is cat, but looks like" in " ".join(str(results.summary()).split())


def test_separation_and_a_rare_class_give_a_usable_fit():
    data = draw(150)
    data["y"] = np.where(data.x0 > 0.5, "high", np.where(data.x1 > 0, "up", "down"))
    with pytest.warns(SeparationWarning):
        results = fit(data)
    assert (results.predict(data).idxmax(axis=1) == data.y).mean() > 0.9
    data = draw()
    data.loc[[3, 4], "y"] = "elk"
    results = fit(data)
    assert results.support.tolist() == ["x0", "x1"]
    assert np.isfinite(results.conf_int()).all(axis=None)
    assert_allclose(results.predict(data).sum(axis=1), 1)


def test_two_classes_are_the_binomial_model():
    data = draw().assign(y=lambda each: np.where(each.y == "bee", "yes", "no"))
    found, expected = fit(data), robpen.dpd("y ~ .", data, family="binomial").fit()
    assert_allclose(found.params["yes"], expected.params)
    assert_allclose(found.predict(data)["yes"], expected.predict(data))


def test_a_factor_enters_whole_and_the_average_agrees_with_a_clear_selection():
    data = draw(500, 6).assign(x0=lambda each: pd.cut(each.x0, [-9, -0.5, 0.5, 9], labels=False))
    results = fit(data, "y ~ C(x0) + x1 + x2 + x3")
    average = results.average()
    assert average.discoveries(0.01).index.sort_values().equals(results.support.sort_values())
    assert len(results.support) == 3
    assert np.abs(average.predict(data) - results.predict(data)).mean(axis=None) < 0.015
    inside = average.conf_int().loc[("cat", "x1")]
    assert inside[0] < results.params.loc["x1", "cat"] < inside[1]


def test_the_influence_of_a_row_is_what_deleting_it_changes():
    data = draw(600, 2)
    results = fit(data, penalty=None, alpha=0.3)
    change = results.params - fit(data[1:], penalty=None, alpha=0.3).params
    influence = results.get_influence()
    assert_allclose(influence.influence.iloc[0] / 600, change.to_numpy().ravel(), atol=1e-3)
    assert_allclose(influence.function(data.y[:1], data[:1]), influence.influence[:1])


def test_the_classifier_equals_multinomial_logistic_regression():
    data = draw(p=3)
    y = data.pop("y")
    ours = DPDClassifier(0, penalty=None).fit(data, y)
    theirs = LogisticRegression(C=1e12, tol=1e-10, max_iter=1000).fit(data, y)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-4)
    assert_allclose(ours.decision_function(data), theirs.decision_function(data), atol=1e-3)
    assert ours.predict(data).tolist() == theirs.predict(data).tolist()


@pytest.mark.parametrize(
    ("change", "options", "words"),
    [
        ({"y": "ant"}, {}, "two classes or more"),
        ({"y": np.arange(300) / 7}, {}, "300 different values"),
        ({}, {"offset": np.ones(300)}, "neither an offset"),
    ],
)
def test_bad_input_is_named(change, options, words):
    with pytest.raises(ValueError, match=words):
        fit(draw().assign(**change), **options)


def test_every_plot_draws():
    pyplot = pytest.importorskip("matplotlib.pyplot")
    results = fit(draw())
    names = [label.get_text() for label in results.plot_coefficients().axes[0].get_yticklabels()]
    assert names[:3] == ["x0[bee]", "x0[cat]", "x0[dog]"]
    for name in ("path", "criterion", "outlier_map", "diagnostics", "influence", "inclusion"):
        assert getattr(results, f"plot_{name}")().axes
    pyplot.close("all")


def test_coefficients_stand_class_after_class_as_in_mnlogit():
    rng = np.random.default_rng(0)
    X = sm.add_constant(rng.normal(size=(300, 2)))
    y = (X @ rng.normal(size=(3, 3)) + rng.gumbel(size=(300, 3))).argmax(axis=1)
    ours = robpen.DPD(y, X, family="multinomial", alpha=0, penalty=None).fit(cov_type="nonrobust")
    theirs = sm.MNLogit(y, X).fit(disp=0)
    assert_allclose(ours.cov_params(), theirs.cov_params(), rtol=1e-4)
    assert_allclose(ours.selected.params, theirs.params.ravel("F"), rtol=1e-5)
    assert_allclose(ours.t_test(np.eye(6)).effect, theirs.t_test(np.eye(6)).effect, rtol=1e-5)


def test_the_average_stays_near_the_fit_among_skewed_near_copies():
    """A row far out in such columns can be surely misclassified by the other rows."""
    rng = np.random.default_rng(3)
    size = rng.normal(size=200)
    X = np.c_[
        np.exp(2 * size[:, None] + 0.05 * rng.normal(size=(200, 6))), rng.normal(size=(200, 3))
    ]
    y = np.digitize(size + 0.3 * rng.logistic(size=200), [-1.5, 0, 1])
    results = robpen.DPD(y, X, family="multinomial").fit()
    own, averaged = (
        each.predict().to_numpy()[range(200), y] for each in (results, results.average())
    )
    assert averaged.mean() == pytest.approx(own.mean(), abs=0.03)
