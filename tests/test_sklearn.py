"""The scikit-learn estimators."""

import numpy as np
import pandas as pd
import pytest
import sklearn
import statsmodels.api as sm
from cases import draw
from numpy.testing import assert_allclose
from sklearn.feature_selection import SelectFromModel
from sklearn.linear_model import Lasso, LassoCV, LogisticRegression
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import robpen
from robpen.datasets import simulate
from robpen.sklearn import DPDClassifier, DPDRegressor


# The checks' tiny data sets are often separated or fitted exactly.
@pytest.mark.filterwarnings("ignore::robpen.exceptions.RobpenWarning")
@parametrize_with_checks([DPDRegressor(), DPDClassifier()])
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


def test_the_regressor_is_the_model_with_feature_names():
    data = simulate("B-y", random_state=3).data
    X = data.drop(columns="y")
    estimator, results = DPDRegressor().fit(X, data.y), robpen.dpd("y ~ .", data).fit()
    assert_allclose(np.r_[estimator.intercept_, estimator.coef_], results.params, atol=1e-8)
    assert_allclose(estimator.predict(X), results.fittedvalues, atol=1e-8)
    assert estimator.feature_names_in_[estimator.coef_ != 0].tolist() == results.support.tolist()
    pd.testing.assert_frame_equal(estimator.results_.conf_int(), results.conf_int())


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_at_alpha_zero_it_is_scikit_learns_lasso_even_with_a_column_of_ones(fit_intercept):
    y, X = draw()
    options = {"penalty": "lasso", "lam": 0.1, "refit": False, "standardize": False}
    X = np.insert(X, 2, 1.0, axis=1) if fit_intercept else X
    ours = DPDRegressor(0, fit_intercept=fit_intercept, **options).fit(X, y)
    theirs = Lasso(0.1, fit_intercept=fit_intercept, tol=1e-12).fit(X, y)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-7)
    assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-7)


def test_the_classifier_keeps_its_labels_and_matches_logistic_regression():
    y, X = draw("binomial")
    labels = np.where(y == 1, "ill", "well")
    ours = DPDClassifier(0, penalty=None).fit(X, labels)
    theirs = LogisticRegression(C=1e12, tol=1e-10).fit(X, labels)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-5)
    assert ours.predict(X).tolist() == theirs.predict(X).tolist()


def test_a_grid_search_over_a_pipeline_prefers_the_robust_fit():
    sample = simulate("B-y", p=40, random_state=1)
    search = GridSearchCV(
        make_pipeline(StandardScaler(), DPDRegressor()),
        {"dpdregressor__alpha": [0, 0.3]},
        scoring="neg_median_absolute_error",
        cv=3,
    ).fit(sample.X, sample.y)
    assert search.best_params_ == {"dpdregressor__alpha": 0.3}


def test_select_from_model_keeps_the_support():
    data = simulate("B-y", random_state=0).data
    selector = SelectFromModel(DPDRegressor()).fit(data.drop(columns="y"), data.y)
    assert selector.get_feature_names_out().tolist() == ["x1", "x2", "x4", "x7", "x11"]


@pytest.mark.parametrize("what", ["offset", "exposure"])
def test_predictions_take_the_offset_that_the_fit_had(what):
    y, X = draw("poisson")
    values = np.random.default_rng(0).uniform(0.5, 2, len(y))
    given = {what: values}
    expected = sm.GLM(y, sm.add_constant(X), sm.families.Poisson(), **given).fit().fittedvalues
    poisson, frame = {"family": "poisson"}, pd.DataFrame(X).add_prefix("c")
    labelled = {what: pd.Series(values, np.arange(len(y))[::-1])}
    for ours in (
        DPDRegressor(0, penalty=None, model_params=poisson).fit(frame, y, **labelled),
        DPDRegressor(0, penalty=None, model_params=poisson | given).fit(frame, y),
    ):
        assert_allclose(ours.predict(frame, **given), expected, rtol=1e-6)
        assert ours.score(frame, y, **given) == pytest.approx(r2_score(y, expected))
        rates = expected / (values if what == "exposure" else np.exp(values))
        assert_allclose(ours.predict(frame), rates * np.mean(expected / rates), rtol=1e-6)
    with pytest.raises(ValueError, match="both to fit and in model_params"):
        ours.fit(frame, y, **given)
    one_for_all = DPDRegressor(0, penalty=None, model_params=poisson | {what: 2.0}).fit(X, y)
    assert one_for_all.predict(X).sum() == pytest.approx(y.sum())


@pytest.mark.parametrize("link", ["Logit", "Probit", "CLogLog"])
def test_the_classifiers_three_answers_agree_under_any_link(link):
    y, X = draw("binomial")
    family, offset = sm.families.Binomial(getattr(sm.families.links, link)()), X[:, 0] / 2
    expected = sm.GLM(y, sm.add_constant(X[:, 1:]), family, offset).fit().fittedvalues
    ours = DPDClassifier(0, penalty=None, model_params={"family": family})
    ours.fit(X[:, 1:], y, offset=offset)
    assert_allclose(ours.predict_proba(X[:, 1:], offset=offset)[:, 1], expected, atol=1e-5)
    margin = family.link(expected) - family.link(np.array(0.5))
    assert_allclose(ours.decision_function(X[:, 1:], offset=offset), margin, atol=1e-4)
    assert ours.predict(X[:, 1:], offset=offset).tolist() == (expected > 0.5).tolist()
    assert ours.score(X[:, 1:], y, offset=offset) == np.mean((expected > 0.5) == y)


def test_a_group_splitter_gets_its_groups():
    y, X = draw(n=60, p=12)
    groups, lams = np.arange(60) % 6, [0.3, 0.05, 0.001]
    options = {"penalty": "lasso", "lam": lams, "refit": False, "standardize": False}
    ours = DPDRegressor(0, cv=GroupKFold(3), **options)
    theirs = LassoCV(alphas=lams, cv=list(GroupKFold(3).split(X, y, groups)), tol=1e-12).fit(X, y)
    assert_allclose(ours.fit(X, y, groups=groups).coef_, theirs.coef_, atol=1e-6)
    with pytest.raises(ValueError, match=r"in robpen\.sklearn as groups"):
        ours.fit(X, y)
    with sklearn.config_context(enable_metadata_routing=True):
        ours.set_fit_request(groups=True)
        scores = cross_val_score(
            ours, X, y, cv=GroupKFold(2), params={"groups": groups}, error_score="raise"
        )
    assert scores.min() > 0.5


@pytest.mark.parametrize("average", [False, True])
def test_gaps_that_are_accepted_get_finite_predictions(average):
    y, X = draw()
    X = pd.DataFrame(X).add_prefix("c").mask(np.random.default_rng(0).random(X.shape) < 0.05)
    X.insert(1, "const", 1.0)
    options = {"missing": "available", "average": average}
    assert cross_val_score(DPDRegressor(**options), X, y, cv=2).min() > 0.6
    classifier = DPDClassifier(**options).fit(X, y + X.c2.fillna(0) > 1)
    assert np.isfinite(classifier.predict_proba(X)).all()


def test_censored_times_are_scored_by_their_concordance():
    y, X = draw()
    time, status = np.exp(y.clip(max=2)), y < 2
    estimator = DPDRegressor(model_params={"family": "lognormal"}).fit(X, time, status=status)
    assert estimator.score(X, time, status=status) == estimator.results_.concordance
    search = GridSearchCV(estimator, {"lam": [100, 0.1]}, cv=2).fit(X, time, status=status)
    assert search.best_params_ == {"lam": 0.1}


def test_a_sparse_frame_keeps_its_names():
    y, X = draw()
    dense = pd.DataFrame(X * (np.abs(X) > 0.2), columns=list("abcdef"))
    estimator = DPDRegressor().fit(dense.astype(pd.SparseDtype(float, 0.0)), y)
    assert estimator.results_.support.tolist() == ["a", "b"]
    assert_allclose(estimator.results_.predict(dense[["b", "a"]]), estimator.predict(dense))


def test_an_exposure_works_under_any_scoring():
    rng, X = np.random.default_rng(0), draw()[1]
    years = rng.uniform(5, 15, len(X))
    claims = rng.poisson(years * np.exp(0.5 * X[:, 0]))
    estimator = DPDRegressor(model_params={"family": "poisson"})
    search = GridSearchCV(estimator, {"lam": [100, 0.5]}, cv=2, scoring="neg_mean_poisson_deviance")
    search.set_params(error_score="raise").fit(X, claims, exposure=years)
    assert search.best_params_ == {"lam": 0.5}
