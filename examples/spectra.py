"""Calibrating a spectrometer: a dense signal, wrong reference values, and scikit-learn."""

import numpy as np
from sklearn.linear_model import ElasticNetCV
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import train_test_split

from robpen.datasets import simulate
from robpen.sklearn import DPDRegressor

# Two broad bands among 150 highly correlated wavelengths carry the signal.
wavelength = np.arange(150)
bands = np.exp(-(((wavelength - 40) / 8) ** 2)) - np.exp(-(((wavelength - 100) / 8) ** 2))
sample = simulate("B-clean", 400, 150, coef=0.2 * bands, correlation=0.9, random_state=0)
X, X_new, y, y_new = train_test_split(sample.X, sample.y, train_size=100, random_state=0)
y[:10] += 15

estimators = {
    "scikit-learn's elastic net": ElasticNetCV(max_iter=10_000),
    "robpen, default": DPDRegressor(),
    "robpen, tuned to predict": DPDRegressor(penalty="elastic_net", criterion="cv", refit=False),
}
print("The noise has a standard deviation of 0.5. On new samples:")
for name, estimator in estimators.items():
    error = root_mean_squared_error(y_new, estimator.fit(X, y).predict(X_new))
    print(f"{name:28} error {error:.2f}, {np.count_nonzero(estimator.coef_)} wavelengths")
