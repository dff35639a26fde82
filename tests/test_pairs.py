"""Squares whose pairs are too many to build."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import robpen
from robpen import dpd
from robpen.selection import pairs
from robpen.sklearn import DPDRegressor


def sample(p=40, n=300):
    rng = np.random.default_rng(1)
    data = pd.DataFrame(rng.normal(size=(n, p))).add_prefix("x")
    data["f"] = rng.choice(list("uvw"), n)
    mean = data.x0 + data.x1 * data.x2 + data.x3 * (data.f == "v")
    return data.assign(y=mean + 0.5 * rng.normal(size=n) + 20 * (np.arange(n) < n // 20))


def selected(results):
    terms = results.terms()
    return {frozenset(name.split(":")) for name in terms.index[terms["selected"]]}


TERMS = ["Intercept", "x0", "x1", "x2", "x3", "f", "x1:x2", "x3:f"]
TRUTH = {frozenset(term.split(":")) for term in TERMS}


def test_few_pairs_are_built_and_the_fit_is_that_of_all():
    data = sample()
    results = dpd("y ~ .**2", data).fit()
    every = dpd("y ~ .**2", data, penalty_weights={}).fit()
    assert len(results.params) < 200 < len(every.params)
    assert selected(results) == selected(every) == TRUTH
    assert_allclose(results.predict(data), every.predict(data), atol=1e-6)
    assert results.model.exog_names == results.params.index.tolist()
    assert results.inclusion["x1:x2"] > 0.99


def test_a_pair_without_main_effects_is_found_when_not_all_can_be_tested(monkeypatch):
    monkeypatch.setattr(pairs, "_BUDGET", 300 * 200 * 20)
    assert selected(dpd("y ~ .**2", sample(200)).fit()) == TRUTH


def test_pairs_cost_the_main_effects_nothing():
    data = sample(6).drop(columns="f")
    data["y"] = data.y - data.x1 * data.x2 + 0.13 * data.x4
    assert selected(dpd("y ~ s(.) + .**2", data).fit()) == selected(dpd("y ~ .", data).fit())


@pytest.mark.parametrize(
    ("formula", "arguments"),
    [
        ("y ~ .**2", {"penalty": "ridge"}),
        ("y ~ .**2", {"unpenalized": "x8:x9"}),
        ("y ~ .**2 - x0:x1", {}),
        ("y ~ .**2 - 1", {}),
    ],
)
def test_every_pair_is_built_if_anything_depends_on_that(formula, arguments):
    assert "x8:x9" in dpd(formula, sample(20), **arguments).exog_names


def test_a_pair_that_is_also_written_out_stands_once():
    assert selected(dpd("y ~ .**2 + x2:x1", sample()).fit()) == TRUTH


def test_missing_cells_a_kept_term_and_a_saved_file():
    data = sample()
    data.loc[100:104, "x1"] = np.nan
    data.loc[200:260, "x9"] = np.nan
    results = dpd("y ~ .**2", data, unpenalized="x0").fit()
    assert selected(results) >= TRUTH
    file = io.BytesIO()
    results.save(file)
    file.seek(0)
    assert_allclose(robpen.Results.load(file).predict(data), results.predict(data))
    assert results.predict(data)[100:105].isna().all()


@pytest.mark.parametrize("family", ["binomial", "multinomial"])
def test_labels_find_their_pair(family):
    data = sample(20, 600)
    latent = 3 * data.x1 * data.x2 + np.random.default_rng(2).logistic(size=600)
    data["y"] = np.digitize(latent, [0] if family == "binomial" else [-1, 1])
    assert set(dpd("y ~ .**2", data, family=family).fit().support) == {"x1", "x2", "x1:x2"}


def test_an_estimator_builds_the_pairs_that_it_needs():
    data = sample().drop(columns="f")
    X = data.drop(columns="y")
    estimator = DPDRegressor(pairs=True).fit(X, data.y)
    assert_allclose(estimator.predict(X), dpd("y ~ .**2", data).fit().fittedvalues)
    assert "x1:x2" in estimator.results_.support
