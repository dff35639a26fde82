"""scikit-learn estimators. They need the ``sklearn`` extra."""

from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from robpen.arrays import Array
from robpen.models import DPD

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
    from sklearn.utils.multiclass import check_classification_targets, type_of_target
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError as error:
    raise ImportError(
        "robpen.sklearn needs scikit-learn 1.6 or later: run pip install scikit-learn, or "
        'pip install ".[sklearn]" in a clone of robpen.'
    ) from error

_MATRIX: dict[str, Any] = {"accept_sparse": ["csc", "csr"], "dtype": [np.float64, np.float32]}


class _Estimator(BaseEstimator):
    def __init__(
        self,
        alpha: Any = None,
        *,
        penalty: Any = "scad",
        lam: Any = None,
        criterion: str | None = None,
        refit: bool | None = None,
        cv: Any = None,
        fit_intercept: bool = True,
        standardize: bool = True,
        model_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.alpha = alpha
        self.penalty = penalty
        self.lam = lam
        self.criterion = criterion
        self.refit = refit
        self.cv = cv
        self.fit_intercept = fit_intercept
        self.standardize = standardize
        self.model_params = model_params
        self.n_jobs = n_jobs
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _fit(self, X: Any, y: Any, sample_weight: Any, **family: Any) -> tuple[Array, float]:
        """Fit, and return a coefficient for each column of X and the intercept."""
        if hasattr(self, "feature_names_in_") and not sparse.issparse(X):
            X = pd.DataFrame(X, columns=self.feature_names_in_, copy=False)
        model = DPD(
            y,
            X,
            alpha=self.alpha,
            penalty=self.penalty,
            intercept=self.fit_intercept,
            standardize=self.standardize,
            freq_weights=None if sample_weight is None else np.asarray(sample_weight),
            **(family | (self.model_params or {})),
        )
        criterion = "cv" if self.criterion is None and self.cv is not None else self.criterion
        tuning = {name: getattr(self, name) for name in ("refit", "cv", "n_jobs", "random_state")}
        self.results_ = model.fit(self.lam, criterion=criterion, progress=False, **tuning)
        params, ones = self.results_.params.to_numpy(), model.design.ones
        intercept, coef = float(params[: model.k_constant].sum()), params[model.k_constant :].copy()
        if ones is None:
            return coef, intercept
        # The model takes a column of ones for the intercept, but scikit-learn counts it in.
        return np.insert(
            coef, ones, intercept * (not self.fit_intercept)
        ), intercept * self.fit_intercept

    def _linear(self, X: Any) -> Array:
        check_is_fitted(self)
        X, coef = validate_data(self, X, reset=False, **_MATRIX), np.ravel(self.coef_)
        used = np.flatnonzero(coef)
        return X[:, used] @ coef[used] + self.intercept_


class DPDRegressor(RegressorMixin, _Estimator):
    """:class:`robpen.DPD` as a scikit-learn regressor.

    Parameters
    ----------
    alpha : float or "auto", optional
        Robustness, 0.3 by default. Unlike in scikit-learn's own models, not the penalty level.
    penalty, standardize
        As in :class:`robpen.PenalizedModel`.
    lam, criterion, refit, cv, n_jobs, random_state
        As in :meth:`robpen.PenalizedModel.fit`. Giving ``cv`` makes ``"cv"`` the default criterion.
    fit_intercept : bool
        Whether to fit an intercept.
    model_params : dict, optional
        Other arguments of the model, such as ``family``, ``groups`` or ``unpenalized``.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
    intercept_ : float
    results_ : robpen.Results
        The summary, intervals and diagnostics.

    Examples
    --------
    >>> from robpen.datasets import simulate
    >>> sample = simulate("B-y", random_state=0)
    >>> DPDRegressor().fit(sample.X, sample.y).coef_.nonzero()[0].tolist()
    [0, 1, 3, 6, 10]
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. ``sample_weight`` holds frequencies: 2 counts as the row twice."""
        X, y = validate_data(self, X, y, y_numeric=True, ensure_min_samples=2, **_MATRIX)
        self.coef_, self.intercept_ = self._fit(X, y, sample_weight)
        return self

    def predict(self, X: Any) -> Array:
        """The mean of the response."""
        linear = self._linear(X)
        return self.results_.model.family.mean(linear)


class DPDClassifier(ClassifierMixin, _Estimator):
    """:class:`robpen.DPD` with the binomial family as a scikit-learn classifier of two classes.

    It takes the parameters of :class:`DPDRegressor`; ``alpha`` defaults to the binomial family's.

    Attributes
    ----------
    classes_ : ndarray of shape (2,)
    coef_ : ndarray of shape (1, n_features)
    intercept_ : ndarray of shape (1,)
    results_ : robpen.Results
    """

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. ``sample_weight`` holds frequencies: 2 counts as the row twice."""
        X, y = validate_data(self, X, y, ensure_min_samples=2, **_MATRIX)
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        if len(self.classes_) != 2:
            raise ValueError(
                f"Only binary classification is supported. The type of the target is "
                f"{type_of_target(y)}, with {len(self.classes_)} class(es)."
            )
        coef, intercept = self._fit(X, codes, sample_weight, family="binomial")
        self.coef_, self.intercept_ = coef[None], np.array([intercept])
        return self

    def decision_function(self, X: Any) -> Array:
        """The linear predictor for the second class."""
        return self._linear(X)

    def predict_proba(self, X: Any) -> Array:
        """The probability of each class."""
        linear = self._linear(X)
        second = self.results_.model.family.mean(linear)
        return np.column_stack([1 - second, second])

    def predict(self, X: Any) -> np.ndarray:
        """The more probable class."""
        likelier = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likelier]
