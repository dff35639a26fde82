"""Fits of public data sets against an independent optimizer."""

import json

import numpy as np
import pandas as pd
import pytest
from conftest import REAL_DATA
from numpy.testing import assert_allclose
from scipy import stats

import robpen

DEFAULTS = {
    "starsCYG": ([-6.419071, 2.580416], 0.401077, [11, 20, 30, 34]),
    "hbk": ([-0.2092919, 0.09375466, 0.04302024, -0.05779281], 0.5954788, [*range(1, 11)]),
    "telef": ([-5.225694, 0.1095169], 0.1113794, [*range(14, 22)]),
    "salinity": ([18.26488, 0.716406, -0.184652, -0.6223223], 0.9430394, [16]),
    "newcomb": ([27.61778], 5.001444, [2, 54]),
}
MODELS = {
    "newcomb": ("newcomb ~ 1", "gaussian"),
    "starsCYG": ("log.light ~ .", "gaussian"),
    "telef": ("Calls ~ .", "gaussian"),
    "salinity": ("Y ~ .", "gaussian"),
    "aids": ("cases ~ np.log(4 * (year - 1984) + quarter)", "poisson"),
    "leuk": ("y ~ ag + I(wbc / 10000)", "binomial"),
    "vaso": ("Y ~ np.log(Volume) + np.log(Rate)", "binomial"),
    "carrots": (
        "success + I(total - success) ~ logdose + I(1 * (block == 'B2')) + I(1 * (block == 'B3'))",
        "binomial",
    ),
}
STRICT = {"dispersion": 0, "zero_inflation": False}


def references(name):
    fits = json.loads((REAL_DATA / "reference_fits.json").read_text())[name]["fits"]
    return {
        alpha: [fit for fit in fits if fit["alpha"] == alpha]
        for alpha in (fit["alpha"] for fit in fits)
    }


@pytest.mark.parametrize("name", DEFAULTS)
def test_default_fits(real_data, name):
    data = real_data(f"{name}.csv")
    results = robpen.dpd(f"{data.columns[0]} ~ .", data, penalty=None).fit()
    coef, sigma, rows = DEFAULTS[name]
    assert_allclose([*results.params, results.sigma], [*coef, sigma], atol=1e-5)
    assert (np.flatnonzero(results.outliers) + 1).tolist() == rows


@pytest.mark.parametrize("name", MODELS)
def test_fits_across_alpha(real_data, name):
    data, (formula, family) = real_data(f"{name}.csv"), MODELS[name]
    strict = {"errors": "normal", "spread": None} if family == "gaussian" else STRICT
    for alpha, fits in references(name).items():
        results = robpen.dpd(
            formula, data, family=family, alpha=alpha, penalty=None, **strict
        ).fit()
        lowest = min(fits, key=lambda fit: fit["objective"] or 0)
        allowed = [lowest] if lowest["start"] == "clean" else fits
        found = np.array([*results.params, results.sigma or 0])
        gaps = [np.abs(found - [*fit["coef"], fit.get("sigma", 0)]).max() for fit in allowed]
        assert min(gaps) < 1e-4, alpha


def test_epilepsy_reaches_one_of_the_two_lowest_minima(real_data):
    data, counts = real_data("epilepsy.csv"), np.arange(3000)[:, None]
    for alpha, fits in list(references("epilepsy").items())[1:]:
        model = robpen.dpd(
            "Ysum ~ Age10 + Base4 * Trt",
            data,
            family="poisson",
            alpha=alpha,
            penalty=None,
            **STRICT,
        )
        law = stats.poisson(model.fit().fittedvalues)
        each = (law.pmf(counts) ** (1 + alpha)).sum(axis=0) - (1 + 1 / alpha) * law.pmf(
            data.Ysum
        ) ** alpha
        assert each.mean() <= sorted(fit["objective"] for fit in fits)[1] + 1e-8, alpha


@pytest.mark.parametrize(
    "name", ["nci60.csv.gz", "riboflavin.csv.gz", "eyedata.csv", "glass_epxma.csv.gz"]
)
def test_wide_data_do_not_collapse(real_data, name):
    data = real_data(name)
    results = robpen.dpd(f"{data.columns[0]} ~ .", data).fit()
    assert 0 < len(results.support) < len(data) / 5
    assert results.sigma > 0.5 * results.resid.abs().median() / 0.6745
    assert np.isfinite(results.bse).all()
    assert len(str(results.summary()).splitlines()) < 60


def test_leverage_classes(real_data):
    hbk = robpen.dpd("Y ~ .", real_data("hbk.csv"), penalty=None).fit()
    classes = hbk.get_influence().summary_frame()["class"].tolist()
    assert classes == ["bad leverage"] * 10 + ["good leverage"] * 4 + ["regular"] * 61
    for penalty in (None, "scad"):
        stars = robpen.dpd("log.light ~ .", real_data("starsCYG.csv"), penalty=penalty).fit()
        classes = stars.get_influence().summary_frame()["class"]
        assert np.flatnonzero(classes == "bad leverage").tolist() == [10, 19, 29, 33]


def test_topgear_from_the_file(real_data):
    data = real_data("topgear.csv")
    results = robpen.dpd("MPG ~ . - Maker - Model - Type", data).fit()
    extreme = results.outliers[data.MPG[results.outliers.index] >= 235]
    assert len(extreme) and extreme.all()
    assert "Dropped (missing):" in str(results.summary())
    assert_allclose(results.predict(data)[results.fittedvalues.index], results.fittedvalues)


@pytest.mark.filterwarnings("ignore::robpen.exceptions.SeparationWarning")
def test_colon_fits_at_defaults(real_data):
    data = real_data("colon.csv.gz")
    data = pd.concat([data.Y, np.log(data.drop(columns="Y"))], axis=1)
    results = robpen.dpd("Y ~ .", data, family="binomial").fit()
    assert len(results.support)
    assert np.isfinite(results.bse).all() or "Separation" in str(results.summary())
