"""Awkward but ordinary data give the right result, for every model class and family."""

import pickle
import re
import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import pytest
from cases import MODELS, ROBUST, SLOPES, base, draw, draw_for, frame, label, respond
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import robpen
from robpen.datasets import simulate
from robpen.exceptions import (
    CollapseWarning,
    ExactFitWarning,
    InferenceWarning,
    MissingDataWarning,
    RobpenWarning,
)

LINEAR = [model for model in MODELS if model[1].get("family", "gaussian") == "gaussian"]


@pytest.mark.parametrize("model", LINEAR, ids=label)
@pytest.mark.parametrize("effect", [4, 400])
def test_the_rows_of_a_dummy_are_not_written_off(model, effect):
    data, rng = base(), np.random.default_rng(1)
    data["dummy"] = np.arange(60) % 5 == 0
    data["mostly_zero"] = rng.standard_normal(60) * (rng.random(60) > 0.7)
    data["y"] += effect * data.dummy
    results = model[0].from_formula("y ~ .", data, **model[1]).fit()
    assert results.params["dummy[T.True]"] == pytest.approx(effect, abs=0.5)
    assert results.outliers.sum() <= 1


@pytest.mark.parametrize("model", MODELS, ids=label)
@pytest.mark.parametrize("criterion", ["ebic", "cv"])
def test_constant_lone_and_copied_columns(model, criterion):
    y, X = draw_for(model)
    data = frame(y, X).assign(zero=0.0, tenth=0.1, lone=1.0 * (np.arange(200) == 5), twin=X[:, 0])
    options = {"cv": 3} if criterion == "cv" else {}
    results = model[0].from_formula("y ~ .", data, **model[1]).fit(criterion=criterion, **options)
    assert results.params[["zero", "tenth"]].tolist() == [0, 0]
    assert ("x0" in results.support) != ("twin" in results.support)
    assert np.isfinite(results.bse).all()
    assert "correlated above 0.95" in str(results.summary())
    assert not results.path.table.criterion.isna().any()


def test_unpenalized_columns_that_repeat_others_are_reported():
    data = base().assign(twin=lambda d: 2 * d.x0, one=1.0)
    with pytest.warns(InferenceWarning, match="Left out with coefficient 0: twin, one"):
        results = robpen.dpd("y ~ .", data, penalty=None).fit()
    assert_allclose(results.bse, robpen.dpd("y ~ .", base(), penalty=None).fit().bse, rtol=1e-6)


def exact_fit(model, *data, **options):
    with pytest.warns(ExactFitWarning) as caught:
        results = model[0](*data, **model[1], **options).fit()
    assert len(caught) == 1
    assert results.sigma == 0
    assert results.pvalues.isna().all()
    assert "Exact fit" in str(results.summary())
    return results


@pytest.mark.parametrize("model", [model for model in LINEAR if model in ROBUST], ids=label)
def test_exact_fits_are_named(model):
    x = np.arange(1.0, 21)
    for options in ({}, {"penalty": None}):
        results = exact_fit(model, np.r_[2 + 3 * x[:-1], 500], x, **options)
        assert_allclose(results.params, [2, 3])
        assert results.outliers.tolist() == [False] * 19 + [True]
    X = draw(n=30, p=200)[1]
    for constant in (0.0, 7.1):
        assert_allclose(exact_fit(model, np.full(30, constant), X).params, [constant] + [0] * 200)
    strict = (
        model[0],
        {"alpha": 0.3, "spread": None} | model[1] if "alpha" in model[0].loss_arguments else {},
    )
    results = exact_fit(strict, np.r_[np.zeros(18), np.exp(X[18:, 0])], X)
    assert "sets aside 40%" in str(results.summary())


@pytest.mark.parametrize("kind", ["zero-inflated", "rounded", "skewed"])
@pytest.mark.parametrize("share", [0.25, 0.35, 0.45])
@pytest.mark.parametrize("p", [5, 300])
def test_a_tied_or_skewed_response_never_collapses_silently(kind, share, p):
    y, X = draw(n=100, p=p)
    y = {
        "zero-inflated": np.exp(y) * (np.random.default_rng(1).random(100) > share),
        "rounded": np.round(y * (1.2 - 2 * share)),
        "skewed": np.exp(5 * share * y),
    }[kind]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", RobpenWarning)
        results = robpen.DPD(y, X).fit()
    text = str(results.summary())
    assert caught or results.get_influence().summary_frame()["std_resid"].abs().median() < 2
    assert ("WARNING" in text) == (bool(caught) or results.outliers.mean() > 0.25)


@pytest.mark.parametrize("model", MODELS, ids=label)
def test_no_predictor_and_no_signal(model):
    X = draw()[1]
    y = respond(np.ones(200), model[1].get("family", "gaussian"), np.random.default_rng(3))
    alone = model[0].from_formula("y ~ 1", {"y": y}, **model[1]).fit()
    noise = model[0](y, X[:, 2:], **model[1]).fit()
    assert noise.support.empty
    assert noise.params["Intercept"] == pytest.approx(alone.params["Intercept"], abs=1e-5)
    assert_allclose(noise.predict(X[:3, 2:]), alone.fittedvalues[:3], atol=1e-5)
    assert "0 of 4" in str(noise.summary())
    assert "0 of 0" in alone.summary().as_html()
    assert np.isfinite(noise.get_influence().summary_frame().cooks_d).all()


def test_few_rows_and_many_columns():
    sample = simulate("B-clean", n=40, p=100, random_state=0)
    assert len(robpen.DPD(sample.y, sample.X).fit(criterion="cv", cv=4).support) < 20
    with pytest.warns(CollapseWarning):
        dense = robpen.DPD(sample.y, sample.X, penalty="lasso").fit(lam=0.01)
    assert len(dense.support) > 20
    assert dense.bse.isna().all()
    assert "no standard errors: the scale is held" in str(dense.summary())
    ridge = robpen.DPD(sample.y, sample.X, penalty="ridge").fit(cv=4)
    assert "101 coefficients for 40 rows" in str(ridge.summary())
    with pytest.raises(ValueError, match="no covariance: there are 101 coefficients"):
        ridge.cov_params()
    with pytest.raises(ValueError, match="101 unpenalized coefficients but only 40 rows"):
        robpen.DPD(sample.y, sample.X, penalty=None)


@pytest.mark.parametrize("model", MODELS, ids=label)
def test_units_and_order_do_not_matter(model):
    y, X = draw_for(model)
    rows = np.random.default_rng(0).permutation(200)
    moved = (X * [1e8, 1e-8, 1, 1, 1, 1] + [0, 0, 1e6, 0, 0, 0])[rows, ::-1]
    plain, other = (
        model[0](*data, unpenalized=at, **model[1]).fit()
        for data, at in (((y, X), 2), ((y[rows], moved), 3))
    )
    assert other.support.tolist() == ["x4", "x5", "x6"]
    assert_allclose(other.predict(moved), plain.fittedvalues[rows], rtol=1e-6, atol=1e-6)
    assert other.outliers.tolist() == plain.outliers[rows].tolist()


@pytest.mark.parametrize("model", ROBUST, ids=label)
@pytest.mark.parametrize("sentinel", [-9999, 9999, 1e300, -1e300])
def test_sentinels_are_outliers_like_any_other(model, sentinel):
    y, X = draw_for(model)
    # A wrong label would raise the default alpha.
    model = model[0], model[1] | ({"alpha": 0.7} if "binomial" in model[1].values() else {})
    clean = model[0](y[3:], X[3:], **model[1]).fit()
    X[0, 0], X[1, 4] = sentinel, sentinel
    family = model[1].get("family", "gaussian")
    y[2] = y[2] if family == "binomial" else sentinel if family == "gaussian" else abs(sentinel)
    results = model[0](y, X, **model[1]).fit()
    assert results.support.tolist() == ["x1", "x2"]
    assert_allclose(results.params, clean.params, atol=0.1)
    assert_allclose(results.bse, clean.bse, rtol=0.2)
    assert family == "binomial" or results.outliers[2]
    assert results.outliers[0] or (sentinel > 0) == (y[0] > 0)
    assert "nan" not in str(results.summary()).split()
    assert not results.get_influence().summary_frame().isna().any().any()
    full = model[0](y, X, penalty=None, **model[1]).fit()
    assert_allclose(full.params[1:3], clean.params[1:3], atol=0.3)
    assert np.isfinite(full.bse).all()


@pytest.mark.parametrize("family", ["gaussian", "poisson", "gamma"])
def test_a_loss_that_does_not_resist_gives_a_finite_fit_or_says_why(family):
    y, X = draw(family)
    X[0, 0], X[1, 4], y[2] = 1e300, -9999, 9999
    assert np.isfinite(robpen.Bregman(y, X, family=family).fit().params).all()
    y[2] = 1e300
    with pytest.raises(ValueError, match=r"1e\+300 in row 2, which overflows"):
        robpen.Bregman(y, X, family=family)


def test_poisson_with_a_huge_count_and_a_huge_predictor():
    y, X = draw("poisson", n=60, p=10)
    clean = robpen.DPD(y[2:], X[2:], family="poisson").fit()
    y[0], X[1, 0] = 1e6, 800
    results = robpen.DPD(y, X, family="poisson").fit()
    assert_allclose(results.params, clean.params, atol=0.02)
    assert results.outliers[:2].all()


@pytest.mark.parametrize(
    "model", [m for m in MODELS if m[1].get("family") != "binomial"], ids=label
)
@pytest.mark.parametrize("rare", ["a", "z"])
@pytest.mark.parametrize("count", [1, 2])
def test_a_rare_level_has_an_honest_standard_error(model, rare, count):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.standard_normal(80), "g": rng.choice(["m", "n"], 80)})
    data.loc[: count - 1, ["x", "g"]] = [0.5, rare]
    eta = 1 + SLOPES[0] * data.x + (data.g == "n") + 3 * (data.g == rare)
    data["y"] = respond(eta.to_numpy(), model[1].get("family", "gaussian"), rng)
    data.loc[: count - 1, "y"] = data.y[0]
    fitted = model[0].from_formula("y ~ x + g", data, unpenalized="g", **model[1])
    results, by_model = fitted.fit(), fitted.fit(cov_type="model")
    assert not results.outliers[:count].any()
    assert (results.bse / by_model.bse).between(0.6, 1.6).all()


def test_a_written_sum_of_thousands_of_columns_equals_the_arrays():
    sample = simulate("B-y", n=60, p=5000, random_state=0)
    data, limit = sample.data, sys.getrecursionlimit()
    truth = robpen.DPD(sample.y, sample.X).fit().params
    for terms in (".", " + ".join(data.columns[1:])):
        pd.testing.assert_series_equal(robpen.dpd(f"y ~ {terms}", data).fit().params, truth)
    assert sys.getrecursionlimit() == limit


def test_a_pickle_predicts_alike_in_a_new_process_and_the_data_stay_unchanged(tmp_path):
    data = base().assign(g=list("abc") * 20)
    data["y"] += 2 * (data.g == "b")
    copy = data.copy()

    def fit():
        return robpen.dpd("y ~ center(x0) + x1 + g", data).fit()

    results = fit()
    pd.testing.assert_frame_equal(data, copy)
    expected = results.predict(copy)
    data.loc[:, ["x0", "x1"]] = 0.0
    (tmp_path / "fit").write_bytes(pickle.dumps((results, copy, expected, fit_params(copy))))
    script = (
        "import pickle, sys, robpen; r, d, e, p = pickle.load(open(sys.argv[1], 'rb'));"
        "assert r.predict(d).equals(e) and len(r.path) and str(r.summary());"
        "assert robpen.dpd('y ~ .', d).fit().params.equals(p)"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path / "fit"], check=True)


def fit_params(data):
    return robpen.dpd("y ~ .", data).fit().params


def test_missing_cells_are_counted_and_prediction_needs_only_the_support():
    data = base()
    data.loc[[3, 4], "x0"], data.loc[5, "x9"] = np.nan, np.nan
    results = robpen.dpd("y ~ .", data, missing="drop").fit()
    assert_allclose(results.params, fit_params(data.dropna()))
    assert "Dropped (missing): 3" in " ".join(str(results.summary()).split())
    assert results.predict(data[["x1", "x0"]]).isna().tolist() == data.x0.isna().tolist()
    data.loc[12:, "x8"] = np.nan
    with pytest.warns(MissingDataWarning, match="x8"):
        robpen.dpd("y ~ x0 + x8", data, missing="drop")


@pytest.mark.parametrize("labels", [(False, True), ("no", "yes")])
def test_binary_labels_are_coded_alike(labels):
    y, X = draw("binomial")
    results = robpen.dpd(
        "y ~ .", frame(np.array(labels)[y.astype(int)], X), family="binomial"
    ).fit()
    assert_allclose(results.params, robpen.DPD(y, X, family="binomial").fit().params)
    assert f"Success: {labels[1]}" in " ".join(str(results.summary()).split())


def test_bad_leverage_is_resisted_reproducibly_without_global_randomness():
    data, state = base(), np.random.get_state()[1].copy()
    data.loc[:8, ["x0", "x1", "y"]] += [6, 6, -15]
    one, other = (robpen.dpd("y ~ .", data).fit() for _ in range(2))
    assert one.params.equals(other.params)
    assert_allclose(one.params[:3], [1, 3, -2], atol=0.25)
    assert one.outliers[:9].all()
    # Only the folds go to workers.
    alone, shared = (one.model.fit(criterion="cv", cv=4, n_jobs=jobs) for jobs in (1, 2))
    assert alone.path.table.equals(shared.path.table)
    assert shared.outliers[:9].all()
    assert (np.random.get_state()[1] == state).all()


def test_the_order_of_the_grid_does_not_matter():
    model, lams = robpen.dpd("y ~ .", base()), np.geomspace(0.02, 2, 12)
    one, other = model.fit(lams), model.fit(np.random.default_rng(0).permutation(lams))
    assert one.params_penalized.equals(other.params_penalized)
    assert other.path.lams.tolist() == lams[::-1].tolist()


@pytest.mark.parametrize(
    ("options", "fitting", "words"),
    [
        ({"alpha": -1}, {}, "alpha must be a number, 0 or more, or 'auto'"),
        ({"alpha": np.nan}, {}, "alpha must be"),
        ({"penalty": "laso"}, {}, "penalty='laso' is not one of .*'scad'.* Did you mean 'lasso'"),
        ({"penalty": robpen.penalties.SCAD}, {}, "an instance of"),
        ({"family": "logit"}, {}, "family='logit' is not one of"),
        ({"alpah": 1}, {}, "no argument 'alpah'. Did you mean 'alpha'.*penalty"),
        ({"intercept": False}, {}, "write - 1"),
        ({"unpenalized": "x11"}, {}, "unpenalized names 'x11'"),
        ({"penalty_weights": [1, 2]}, {}, "each of the 10 columns"),
        ({"penalty_weights": {"x3": -1}}, {}, "'x3' has -1"),
        ({"groups": [None] * 10}, {}, "no label for 'x0'"),
        ({}, {"lam": [0.1, -0.1]}, "lam must be a number, 0 or more; not -0.1"),
        ({}, {"lam": []}, "lam is empty"),
        ({"penalty": None}, {"lam": 0.1}, "lam needs a penalty"),
        ({}, {"criterion": "aic"}, "criterion='aic' is not one of"),
        ({}, {"cov_type": "HC4"}, "cov_type='HC4' is not one of"),
        ({}, {"cov_type": "cluster"}, "needs cov_kwds"),
        ({}, {"lamda": 1}, "no argument 'lamda'. Did you mean 'lam'"),
        ({}, {"start": [1, 2]}, "start needs one value"),
        ({}, {"cv": 5}, "need criterion='cv'"),
        ({}, {"criterion": "cv", "cv": 100}, "cv needs 100 parts"),
        ({}, {"criterion": "cv", "cv": [([0, 1], [99])]}, "positions below 60"),
        ({"penalty": "ridge"}, {"criterion": "ebic"}, "ridge selects no columns"),
    ],
)
def test_bad_arguments_are_refused_by_name(options, fitting, words):
    with pytest.raises((ValueError, TypeError), match=words):
        robpen.dpd("y ~ .", base(), **options).fit(**fitting)


def random_frame(rng, family):
    """Tiny or small, with ties, gross values, factors, copies, gaps and odd names."""
    n = rng.choice([2, 3, 5, 8, 15, 40])
    makers = [
        lambda: rng.standard_normal(n) * 10.0 ** rng.integers(-6, 7),
        lambda: rng.integers(0, 3, n),
        lambda: rng.random(n) < 0.15,
        lambda: rng.choice(["a", "b", "<c>"], n, p=[0.6, 0.35, 0.05]),
        lambda: np.full(n, 0.1),
        lambda: np.where(rng.random(n) < 0.1, rng.choice([-9999, 1e300]), rng.standard_normal(n)),
        lambda: np.where(rng.random(n) < 0.1, np.nan, np.exp(3 * rng.standard_normal(n))),
        lambda: np.arange(n),
    ]
    names = ["x", "a b", "1B", "größe", "C", "=1+1", *(f"v{j}" for j in range(44))]
    width = rng.choice([0, 1, 2, 5, 50])
    data = pd.DataFrame({name: makers[rng.integers(8)]() for name in names[:width]}, range(n))
    y = respond(1 + rng.choice([0, 1, 4]) * np.linspace(-1, 1, n), family, rng)
    if family != "binomial":
        y = [y, np.ceil(y), np.full(n, 2.0), np.r_[rng.choice([1e6, 1e300]), y[1:]]][
            rng.integers(4)
        ]
    return data.assign(y=y)


def is_justified(refusal, data, penalty):
    """Whether a refusal names a fault that the frame really has."""
    complete, text = data.dropna(), data.select_dtypes(exclude=["number", "bool"])
    faults = {
        "Too few rows remain": len(complete) < min(len(data), 5),
        "unpenalized coefficients but only": len(complete) <= 1
        or (penalty is None and len(complete) <= data.shape[1] + text.shape[1]),
        "overflows a loss|too extreme to square": data["y"].max() == 1e300,
        "with one class|0 in every row": complete["y"].nunique() == 1,
        "looks like an identifier": (text.loc[complete.index].nunique() == len(complete)).any(),
    }
    return any(present and re.search(words, refusal) for words, present in faults.items())


def fit_random_frame(seed):
    """Fit and report on a random frame. Returns the results, or None after a refusal."""
    rng = np.random.default_rng(seed)
    model, options = MODELS[rng.integers(len(MODELS))]
    data = random_frame(rng, options.get("family", "gaussian"))
    penalty = rng.choice(["auto", "auto", "scad", None, "lasso", "adaptive_lasso", "elastic_net"])
    fitting = [{}, {}, {"refit": False}, {"criterion": "hbic"}, {"criterion": "cv", "cv": 2}]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RobpenWarning)
        try:
            built = model.from_formula("y ~ .", data, penalty=penalty, **options)
        except ValueError as error:
            assert is_justified(str(error), data, penalty), error
            return None
        results = built.fit(**fitting[rng.integers(5)])
    assert np.isfinite(results.params).all()
    assert not results.fittedvalues.isna().any()
    text = str(results.summary())
    assert np.isfinite(results.bse).all() or "no standard errors" in text
    return results


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.integers(0, 2**32))
def test_random_frames_give_finite_results_or_a_refusal(seed):
    fit_random_frame(seed)


def fit_untidy_frame(seed):
    """The same with gaps, weights, clusters and a large factor, each in half of the frames."""
    rng = np.random.default_rng(seed)
    family = rng.choice(["gaussian", "gaussian", "binomial", "poisson", "gamma"])
    y, X = draw(family, seed=seed, n=int(rng.choice([80, 200])), p=8)
    n, data, options, fitting = len(y), frame(y, X), {}, {}
    for name in data.columns[rng.random(9) < 0.3].drop("y", errors="ignore"):
        data.loc[rng.random(n) < rng.choice([0.02, 0.2, 0.9]), name] = rng.choice([np.nan, 7, 1e30])
    if rng.random() < 0.5:
        data["unit"] = pd.Categorical(rng.permutation(n) % rng.choice([5, 64]))
        options["unpenalized"] = "unit" if n > 100 and rng.random() < 0.5 else None
    if rng.random() < 0.5:
        options[rng.choice(["sampling_weights", "var_weights"])] = np.exp(rng.normal(size=n))
    if rng.random() < 0.5:
        fitting = {
            "cov_type": "cluster",
            "cov_kwds": {"groups": rng.integers([3, 50][seed % 2], size=n)},
        }
    options["penalty"] = rng.choice(["auto", "auto", "scad"])
    fitting |= [{}, {}, {"criterion": "ebic"}, {"criterion": "cv", "cv": 2}][rng.integers(4)]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RobpenWarning)
        results = robpen.dpd("y ~ .", data, family=family, **options).fit(**fitting)
    assert np.isfinite(results.params).all()
    assert not results.predict(data).loc[results.resid.index].isna().any()
    assert f"{results.nobs:g}" in str(results.summary())
    assert len(results.get_influence().summary_frame()) == results.nobs
    with warnings.catch_warnings(action="ignore", category=RobpenWarning):
        average = results.average(progress=False)
    assert np.isfinite(average.params).all()
    assert not average.get_prediction(data).summary_frame()["mean"].isna().any()
    assert "Model Average" in str(average.summary())
    assert results.outliers[results.bad_cells().row].all()
    return results


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.integers(0, 2**32))
def test_untidy_frames_give_finite_results(seed):
    fit_untidy_frame(seed)


@pytest.mark.filterwarnings("ignore::robpen.exceptions.RobpenWarning")
@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_a_rare_level_far_from_the_others_gets_its_effect_without_a_penalty(family):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=200), "f": rng.choice(["a", "b"], 200)})
    data.loc[:1, "f"] = "rare"
    effect = 40 if family == "gaussian" else 5
    eta = 1 + 0.3 * data.x + effect * (data.f == "rare")
    data["y"] = rng.normal(eta) if family == "gaussian" else rng.poisson(np.exp(eta))
    results = robpen.dpd("y ~ .", data, family=family, penalty=None, alpha=0.3).fit()
    assert results.params["f[T.rare]"] == pytest.approx(effect, rel=0.05)
