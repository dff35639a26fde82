"""The scikit-learn estimators."""

import numpy as np
import pandas as pd
import pytest
from cases import draw
from numpy.testing import assert_allclose
from sklearn.feature_selection import SelectFromModel
from sklearn.linear_model import Lasso, LogisticRegression
from sklearn.model_selection import GridSearchCV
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
