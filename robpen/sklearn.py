"""scikit-learn estimators. They need the ``sklearn`` extra."""

from dataclasses import replace
from itertools import combinations
from math import comb
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import optimize, sparse, special

from robpen.arrays import Array, Mask
from robpen.families import Ordinal
from robpen.inference.concordance import of_pairs
from robpen.inputs.arguments import checks
from robpen.inputs.arguments.columns import needs_every_pair
from robpen.inputs.censoring import censoring
from robpen.inputs.derived import with_curves, with_pairs
from robpen.inputs.limit import check_size
from robpen.inputs.matrix import NamedMatrix
from robpen.inputs.rows import row_numbers
from robpen.inputs.weights import are_whole
from robpen.models import DPD
from robpen.selection.pairs import PAIR_COLUMNS

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
    from sklearn.metrics import accuracy_score, r2_score
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError as error:
    raise ImportError(
        "robpen.sklearn needs scikit-learn 1.7 or later: run pip install scikit-learn, or "
        'pip install ".[sklearn]" in a clone of robpen.'
    ) from error


def _by_position(**arguments: Any) -> dict[str, Any]:
    """The arguments that are given, less any index: scikit-learn matches rows by position."""
    return {
        name: values if np.isscalar(values) else np.asarray(values)
        for name, values in arguments.items()
        if values is not None
    }


def _filled(X: Any, means: Array) -> Any:
    """X with each missing cell at its column's mean."""
    if not sparse.issparse(X):
        return np.where(np.isnan(X), means, X)
    X = sparse.csr_array(X, copy=True)
    X.data = np.where(np.isnan(X.data), means[X.indices], X.data)
    return X


class _Estimator(BaseEstimator):
    def __init__(
        self,
        alpha: Any = None,
        *,
        penalty: Any = "auto",
        lam: Any = None,
        criterion: str | None = None,
        refit: bool | None = None,
        cv: Any = None,
        fit_intercept: bool = True,
        standardize: bool = True,
        missing: str = "raise",
        average: bool = False,
        curves: bool = False,
        pairs: bool = False,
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
        self.missing = missing
        self.average = average
        self.curves = curves
        self.pairs = pairs
        self.model_params = model_params
        self.n_jobs = n_jobs
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self._missing != "raise"
        return tags

    @property
    def _missing(self) -> Any:
        return (self.model_params or {}).get("missing", self.missing)

    @property
    def _ordinal(self) -> bool:
        family = (self.model_params or {}).get("family")
        return isinstance(family, Ordinal) or family == "ordinal"

    @property
    def _matrix(self) -> dict[str, Any]:
        finite = True if self._missing == "raise" else "allow-nan"
        formats = ["csc", "csr"]
        types = [np.float64, np.float32]
        return {"accept_sparse": formats, "dtype": types, "ensure_all_finite": finite}

    def _fit(self, X: Any, y: Any, weights: Any, groups: Any, **given: Any) -> tuple[Array, Any]:
        """Fit, and return a coefficient for each column of X and the intercept."""
        exog = X
        if hasattr(self, "feature_names_in_"):
            names = pd.Index(self.feature_names_in_, dtype=str)
            exog = (
                NamedMatrix(X, names)
                if sparse.issparse(X)
                else pd.DataFrame(X, None, names, copy=False)
            )
        if weights is not None:
            whole = are_whole(np.asarray(weights, dtype=float)).all()
            given["freq_weights" if whole else "sampling_weights"] = weights
        given = _by_position(**given)
        settings = self.model_params or {}
        for name in given.keys() & settings.keys() - {"family"}:
            raise ValueError(f"{name} is given both to fit and in model_params. Give it once.")
        model = DPD(
            y,
            exog,
            alpha=self.alpha,
            penalty=self.penalty,
            intercept=self.fit_intercept,
            standardize=self.standardize,
            **(given | settings | {"missing": self._missing}),
        )
        names = model.design.names
        model = self._with_curves_and_pairs(model, settings)
        folds = self.cv is not None or groups is not None
        criterion = "cv" if self.criterion is None and folds else self.criterion
        tuning = {name: getattr(self, name) for name in ("refit", "cv", "n_jobs", "random_state")}
        tuning |= _by_position(cv_groups=groups)
        self.results_ = model.fit(self.lam, criterion=criterion, progress=False, **tuning)
        self._predictor: Any = self.results_
        self._typical = self._typical_offsets(given | settings)
        if checks.flag("average", self.average):
            self._predictor = self.results_.average(n_jobs=self.n_jobs, progress=False)
        params = self._predictor.params.to_numpy()
        ones = model.design.ones
        intercept = params[: model.k_constant].sum(axis=0)
        coef = params[model.k_constant :][: len(names)].copy()
        self._means = None
        if self._missing != "raise" and not self.average:
            self._means = self._sound_means(X, np.isin(names, self.results_.support))
        if ones is None:
            return coef, intercept
        # The model takes a column of ones for the intercept, but scikit-learn counts it in.
        coef = np.insert(coef, ones, intercept * (not self.fit_intercept), axis=0)
        return coef, intercept * self.fit_intercept

    def _with_curves_and_pairs(self, model: DPD, settings: dict[str, Any]) -> DPD:
        """The model of the formula ``s(.) + .**2``, as far as those are asked for."""
        design = model.design
        names = design.names.tolist()
        if checks.flag("pairs", self.pairs):
            few = comb(len(names), 2) <= PAIR_COLUMNS
            if few or needs_every_pair(DPD.default_penalty, settings | {"penalty": self.penalty}):
                check_size(len(design.rows), comb(len(names), 2))
                design = with_pairs(design, combinations(names, 2))
            else:
                design = replace(design, paired=(tuple(names),))
        if checks.flag("curves", self.curves):
            design = with_curves(design, names)
        return model if design is model.design else model.on_wider(design)

    def _typical_offsets(self, given: dict[str, Any]) -> dict[str, float]:
        """The offset and the exposure for new rows that come with none, as a scorer's do."""
        found = {}
        for name in ("offset", "exposure"):
            if given.get(name) is not None:
                values = np.asarray(given[name], dtype=float)
                # Under a log link it is the mean of the response that is to be typical.
                is_log = name == "offset" and self.results_.family.link_name == "log"
                mean = np.log(np.nanmean(np.exp(values))) if is_log else np.nanmean(values)
                found[name] = float(mean)
        return found

    def _sound_means(self, X: Any, selected: Mask) -> Array:
        """The means of the selected columns over the sound rows of the fit, which have no gaps."""
        results = self.results_
        ones = self.results_.model.design.ones
        columns = np.flatnonzero(selected if ones is None else np.insert(selected, ones, False))
        rows = results.outliers.index[~results.outliers].to_numpy()
        means = np.zeros(X.shape[1])
        means[columns] = np.ravel(X[:, columns][rows].mean(axis=0))
        return means

    def _predict(self, X: Any, which: str, offset: Any, exposure: Any) -> Array:
        check_is_fitted(self)
        X = validate_data(self, X, reset=False, **self._matrix)
        X = X if self._means is None else _filled(X, self._means)
        given = self._typical | _by_position(offset=offset, exposure=exposure)
        found = self._predictor.predict(X, which=which, **given)
        # scikit-learn lists the classes as they sort.
        return np.array(found[sorted(found)] if self._ordinal and found.ndim > 1 else found)


class DPDRegressor(RegressorMixin, _Estimator):
    """:class:`robpen.DPD` as a scikit-learn regressor.

    Parameters
    ----------
    alpha : float or "auto", optional
        Robustness, 0.3 unless the data need another. Unlike in scikit-learn's own models,
        not the penalty level.
    penalty, standardize, missing
        As in :class:`robpen.PenalizedModel`.
    lam, criterion, refit, cv, n_jobs, random_state
        As in :meth:`robpen.PenalizedModel.fit`. Giving ``cv``, or ``groups`` to ``fit``, makes
        ``"cv"`` the default criterion.
    fit_intercept : bool
        Whether to fit an intercept.
    average : bool
        Predict with :meth:`robpen.Results.average`, whose coefficients ``coef_`` then holds.
    curves, pairs : bool
        Let each column bend, as ``s(.)`` does in a formula; let each pair interact, as ``.**2``
        does. ``coef_`` then holds only the straight main effects, and ``results_`` the rest.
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

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        offset: Any = None,
        exposure: Any = None,
        groups: Any = None,
        status: Any = None,
        left_censored: Any = None,
    ) -> Self:
        """Fit the model.

        Parameters
        ----------
        X, y : array_like
            The predictors and the response.
        sample_weight : array_like, optional
            Whole numbers are frequencies: 2 counts as the row twice. Others are sampling weights.
        offset, exposure : array_like, optional
            As in :class:`robpen.PenalizedModel`. New rows that come without their own, as those
            of a scorer do, are given the average one.
        groups : array_like, optional
            Labels of rows that must stay in one fold of ``cv``.
        status, left_censored : array_like, optional
            Which responses are censored, as in :class:`robpen.PenalizedModel`.
        """
        X, y = validate_data(self, X, y, y_numeric=True, ensure_min_samples=2, **self._matrix)
        rows = {"offset": offset, "exposure": exposure}
        rows |= {"status": status, "left_censored": left_censored}
        self.coef_, self.intercept_ = self._fit(X, y, sample_weight, groups, **rows)
        return self

    def predict(self, X: Any, *, offset: Any = None, exposure: Any = None) -> Array:
        """The mean of the response; for ordered classes, that of their numbers."""
        found = self._predict(X, "mean", offset, exposure)
        return (
            found @ self.results_.model.design.classes.to_numpy(float) if self._ordinal else found
        )

    def score(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        offset: Any = None,
        exposure: Any = None,
        status: Any = None,
        left_censored: Any = None,
    ) -> float:
        """The R-squared of the predictions; for times and censored responses, their concordance.

        Without ``status`` and ``left_censored``, every response counts as observed.
        """
        check_is_fitted(self)
        if not self.results_.family.censorable:
            predicted = self.predict(X, offset=offset, exposure=exposure)
            return float(r2_score(y, predicted, sample_weight=sample_weight))
        eta = self._predict(X, "linear", offset, exposure)
        given = _by_position(y=y, weights=sample_weight, status=status, left_censored=left_censored)
        rows = {name: row_numbers(values, name, len(eta)) for name, values in given.items()}
        sides = censoring(rows, pd.RangeIndex(len(eta)))
        sides = np.zeros(len(eta)) if sides is None else sides
        return of_pairs(rows["y"], sides, eta, rows.get("weights", np.ones(len(eta))))


class DPDClassifier(ClassifierMixin, _Estimator):
    """:class:`robpen.DPD` as a scikit-learn classifier: binomial, or multinomial for more classes.

    It takes the parameters of :class:`DPDRegressor`. For ordered classes, give numbers or an
    ordered categorical, and ``model_params={"family": "ordinal"}``.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
        With more than two unordered classes, they add up to zero over the classes.
    intercept_ : ndarray of shape (1,) or (n_classes,)
    results_ : robpen.Results
    """

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        offset: Any = None,
        exposure: Any = None,
        groups: Any = None,
    ) -> Self:
        """Fit the model. The arguments are those of :meth:`DPDRegressor.fit`."""
        given = getattr(y, "dtype", None)
        X, y = validate_data(self, X, y, ensure_min_samples=2, **self._matrix)
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("y has only one class, but a classifier needs two or more.")
        rows = {"offset": offset, "exposure": exposure}
        if self._ordinal or len(self.classes_) == 2:
            # Only an ordered categorical has the order of its labels, which validation has lost.
            ordered = pd.Categorical(y, dtype=given if getattr(given, "ordered", False) else None)
            y = ordered if self._ordinal else codes
            coef, intercept = self._fit(X, y, sample_weight, groups, family="binomial", **rows)
            self.coef_ = coef[None]
            self.intercept_ = np.array([intercept])
            return self
        labels = pd.Categorical.from_codes(codes, self.classes_)
        found = np.vstack(self._fit(X, labels, sample_weight, groups, family="multinomial", **rows))
        found = np.insert(found.T, 0, 0.0, axis=0)
        found -= found.mean(axis=0)
        self.coef_ = found[:, :-1]
        self.intercept_ = found[:, -1]
        return self

    def decision_function(self, X: Any, *, offset: Any = None, exposure: Any = None) -> Array:
        """The linear predictor, less its value at even odds: positive for the second class.

        That value is 0 for the logit and the probit link. With ``average=True``, the result is the
        log odds of the averaged probability. For more than two classes it is the log probability
        of each, less their mean.
        """
        check_is_fitted(self)
        if len(self.classes_) > 2:
            logs = np.log(self._predict(X, "mean", offset, exposure).clip(1e-300))
            return logs - logs.mean(axis=1, keepdims=True)
        if self.average or self._ordinal:
            second = self.predict_proba(X, offset=offset, exposure=exposure)[:, 1]
            return special.logit(second.clip(1e-300, 1 - 1e-16))
        linear = self._predict(X, "linear", offset, exposure)
        mean = self.results_.family.mean
        return linear - optimize.brentq(lambda eta: mean(np.array([eta]))[0] - 0.5, -2, 2)

    def predict_proba(self, X: Any, *, offset: Any = None, exposure: Any = None) -> Array:
        """The probability of each class."""
        found = self._predict(X, "mean", offset, exposure)
        return found if found.ndim > 1 else np.column_stack([1 - found, found])

    def predict(self, X: Any, *, offset: Any = None, exposure: Any = None) -> np.ndarray:
        """The most probable class."""
        scores = self.decision_function(X, offset=offset, exposure=exposure)
        return self.classes_[scores.argmax(axis=1) if scores.ndim > 1 else (scores > 0) * 1]

    def score(
        self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None, exposure: Any = None
    ) -> float:
        """The share of the rows whose class is predicted right."""
        predicted = self.predict(X, offset=offset, exposure=exposure)
        return float(accuracy_score(y, predicted, sample_weight=sample_weight))
