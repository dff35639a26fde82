"""The average over supports, and the intervals for new rows."""

import itertools
import pickle

import matplotlib
import numpy as np
import pandas as pd
import pytest
from cases import draw
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse, special
from sklearn.linear_model import LogisticRegression

import robpen
from robpen.averaging import background, posterior, procedure
from robpen.datasets import simulate
from robpen.exceptions import ConvergenceWarning
from robpen.kernels import sampler
from robpen.kernels.ridge_walk import RidgeProblem, new_state
from robpen.sklearn import DPDClassifier, DPDRegressor

matplotlib.use("Agg")


@pytest.mark.parametrize("observations", [0.0, 25.0])
def test_the_sampler_agrees_with_enumeration(observations):
    rng, bounds, costs = np.random.default_rng(0), np.array([0, 1, 2, 3, 5, 7]), np.full(5, 0.5)
    Z, eigenvalues = rng.normal(size=(7, 25)), rng.exponential(size=25)
    Z[1] += 2 * Z[0]
    Z[5:] += Z[3:5]
    y, shared = 0.4 * (Z[0] + Z[3]) + rng.normal(size=25), np.arange(7) < 3
    sizes, variances, size_cost = np.array([0.0, 1.0]), np.array([0.1, 1.0]), np.arange(7.0)
    states, logs = list(itertools.product(*[[0, 1]] * 7)), []
    for *inside, size, variance in states:
        prior = np.repeat(inside, np.diff(bounds)) * np.where(shared, variances[variance], 0.2)
        covariance = np.diag(1 + sizes[size] * eigenvalues) + Z.T * prior @ Z
        squares = y @ np.linalg.solve(covariance, y)
        misfit = observations * np.log(squares) if observations else squares
        logs.append(-(np.linalg.slogdet(covariance)[1] + misfit + 1.5 * sum(inside)) / 2)
    expected = special.softmax(logs) @ np.array(states)

    priors = -np.log1p(np.outer(sizes, eigenvalues)).sum(axis=1) / 2
    model = sampler.Model(
        np.r_[Z, [y]], eigenvalues, shared, np.zeros(7), sizes, priors, variances, np.zeros((2, 2))
    )
    empty, unknown = np.zeros(0), np.zeros(7, bool)
    problem = RidgeProblem(
        Z * 0,
        y * 0,
        bounds,
        np.full(7, 5.0),
        costs,
        size_cost,
        np.ones(len(costs), np.intp),
        empty,
        empty,
        np.eye(7),
        unknown,
        observations,
        parent_bounds=np.zeros(len(bounds), np.intp),
        parents=np.zeros(0, np.intp),
    )
    chain = sampler.Chain(
        np.zeros((20_000 * sampler.SWEEPS, 5), bool),
        *np.zeros((2, 20_000, 7)),
        np.zeros((20_000, 4)),
        np.zeros(5),
        np.zeros((2, 7)),
    )
    sampler.sample(
        model, problem, new_state(problem, 7), chain, np.zeros(5, bool), np.zeros(2, np.intp), rng
    )
    assert_allclose(chain.members.mean(axis=0), expected[:5], atol=0.02)
    assert_allclose(chain.inclusion / len(chain.members), expected[:5], atol=0.02)
    assert 1 - chain.scalars[:, 3].mean() == pytest.approx(expected[5], abs=0.02)


@pytest.mark.parametrize(
    "family", ["gaussian", "binomial", "poisson", "gamma", "negative_binomial"]
)
def test_with_a_clear_signal_the_average_is_the_selected_fit(family):
    y, X = draw(family, n=1000, p=30)
    results = robpen.DPD(y, X, family=family).fit()
    average, frame = results.average(), results.summary_frame()
    assert results.discoveries(0.01).index.tolist() == results.support.tolist() == ["x1", "x2"]
    assert (abs(average.params[frame.index] - frame.coef) < frame.std_err).all()
    assert_allclose(
        average.conf_int().loc[frame.index].diff(axis=1)[1], frame.upper - frame.lower, rtol=0.35
    )
    assert average.conf_int().drop(frame.index).prod(axis=1).le(0).all()
    ours, theirs = (each.get_prediction(X[:20]).summary_frame() for each in (average, results))
    assert (abs(ours["mean"] - theirs["mean"]) < 2 * ours.mean_se).all()


def dense_sample(n, p, seed=0):
    rng = np.random.default_rng(seed)
    X = (
        rng.normal(size=(n + 1000, p))
        + rng.normal(size=(n + 1000, 8)) @ rng.normal(size=(8, p)) / 3
    )
    y = X @ rng.normal(size=p) / p**0.5 + 0.5 * rng.normal(size=n + 1000)
    return y[:n] + 20 * (np.arange(n) < n // 10), X[:n], y[n:], X[n:]


def covered(model, y, X):
    frame = model.get_prediction(X).summary_frame()
    return np.mean((frame.obs_ci_lower <= y) & (y <= frame.obs_ci_upper))


@pytest.mark.parametrize(("n", "p"), [(100, 150), (400, 100)])
def test_a_dense_signal_is_named_and_predicted_as_by_the_true_ridge(n, p):
    y, X, new_y, new_X = dense_sample(n, p, seed=2)
    results, clean = robpen.DPD(y, X).fit(), slice(n // 10, None)
    assert "The signal is dense" in str(results.summary())
    ridge = np.linalg.solve(X[clean].T @ X[clean] + 0.25 * p * np.eye(p), X[clean].T @ y[clean])
    average = results.average()
    assert np.mean((average.predict(new_X) - new_y) ** 2) < 1.12 * np.mean(
        (new_X @ ridge - new_y) ** 2
    )
    assert_allclose(average.predict(new_X), new_X @ average.params[1:] + average.params.iloc[0])
    assert 0.9 < covered(average, new_y, new_X) < 0.99


@pytest.mark.parametrize("penalty", ["l0", "ridge", "elastic_net"])
def test_intervals_for_new_rows_cover_on_wide_data(penalty):
    y, X, *new = dense_sample(80, 120, seed=5)
    fitting = {} if penalty == "l0" else {"lam": 0.05, "refit": False}
    assert 0.89 < covered(robpen.DPD(y, X, penalty=penalty).fit(**fitting), *new) < 0.995


def test_the_background_vanishes_under_a_sparse_truth():
    sample = simulate("B-x", 600, 60, random_state=0)
    results = robpen.DPD(sample.y, sample.X).fit()
    assert results.average().dense < 0.2
    assert np.abs(results.average().params[1:][sample.coef == 0]).max() < 0.01
    assert "dense" not in str(results.summary())


def twins():
    rng = np.random.default_rng(3)
    data = pd.DataFrame(rng.normal(size=(150, 30))).add_prefix("v")
    data["v1"] = data.v0 + 0.01 * data.v1
    return data.assign(y=data.v0 + data.v1 + data.v2 + rng.normal(size=150))


def test_twin_columns_share_their_probability_and_form_a_set():
    results = robpen.dpd("y ~ .", twins()).fit()
    assert_allclose(results.inclusion[:3], [0.5, 0.5, 1], atol=0.12)
    (names, chance), *others = results.stand_ins().to_numpy()
    assert (sorted(names), chance, others) == (["v0", "v1"], pytest.approx(1), [])
    assert results.discoveries(0.05).index.tolist() == ["v2"]
    assert len(results.discoveries(0.36)) == 3
    assert "Near misses" in str(results.summary())
    summary = results.average().summary()
    assert all(
        "belongs, with probability 1.00" in form
        for form in (str(summary), summary.as_html(), summary.as_csv())
    )
    ax = results.plot_inclusion().axes[0]
    assert {label.get_text() for label in ax.get_yticklabels()[:3]} == {"v0", "v1", "v2"}
    matplotlib.pyplot.close("all")


@settings(max_examples=5, deadline=None, derandomize=True)
@given(st.integers(0, 100), st.floats(-6, 6))
def test_units_change_no_probability(seed, power):
    sample, units = simulate("B-y", 80, 30, random_state=seed), 10 ** np.linspace(-power, power, 30)
    one = robpen.DPD(sample.y, sample.X).fit().average()
    other = robpen.DPD(7 + sample.y * 10**power, sample.X * units).fit().average()
    assert_allclose(other.inclusion, one.inclusion, atol=0.1)
    assert_allclose(other.params[1:] * units / 10**power, one.params[1:], atol=0.05)


def test_it_is_reproducible_whatever_the_workers_and_survives_a_pickle():
    model, state = robpen.dpd("y ~ .", twins()), np.random.get_state()[1].copy()
    results = model.fit()
    assert results.average(n_jobs=2).params.equals(model.fit().average().params)
    assert not results.average(random_state=1).params.equals(results.average().params)
    assert (
        pickle.loads(pickle.dumps(results)).average().predict().equals(results.average().predict())
    )
    assert (np.random.get_state()[1] == state).all()


def test_chains_that_disagree_are_reported(monkeypatch):
    monkeypatch.setattr(posterior, "_INCLUSIONS_APART", 0.0)
    with pytest.warns(ConvergenceWarning, match="not settled"):
        average = robpen.dpd("y ~ .", twins()).fit().average()
    assert "WARNING" in str(average.summary())


def test_factors_weights_gaps_and_clusters_go_together():
    rng, data = np.random.default_rng(0), simulate("B-y", 700, 15, random_state=0).data
    data["g"], data["sham"] = rng.choice(list("abc"), (2, 700))
    data["unit"] = pd.Categorical(np.arange(700) % 70)
    data["y"] += (data.g == "b") + np.sin(np.arange(700) % 70)
    holed = data.assign(x1=data.x1.mask(rng.random(700) < 0.1))
    model = robpen.dpd("y ~ .", holed, sampling_weights=rng.uniform(1, 3, 700))
    results = model.fit(cov_type="cluster", cov_kwds={"groups": np.arange(700) // 7})
    average = results.average()
    assert average.inclusion[["g[T.b]", "g[T.c]", "unit[T.5]", "x1"]].min() > 0.99
    assert average.inclusion["sham[T.b]"] < 0.5
    assert_allclose(average.params, results.params, atol=0.25)
    low, high = average.conf_int(0.001).loc[["g[T.b]", "x1", "unit[T.5]"]].to_numpy().T
    assert np.all((low < [1, 1.5, np.sin(5)]) & (high > [1, 1.5, np.sin(5)]))
    errors = average.get_prediction(holed).se_mean
    assert errors[holed.x1.isna()].min() > 1 > errors[holed.x1.notna()].max()


def test_a_sparse_matrix_on_landmarks_and_a_pool_gives_about_the_same(monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 500)) * (rng.random((400, 500)) < 0.1)
    y = X[:, :3].sum(axis=1) + 0.5 * rng.normal(size=400)
    whole = robpen.DPD(y, X).fit().average()
    monkeypatch.setattr(background, "_MOST_FEATURES", 100)
    monkeypatch.setattr(procedure, "_POOL_CELLS", 4000)
    thin = robpen.DPD(y, sparse.csr_array(X)).fit().average()
    assert_allclose(thin.inclusion, whole.inclusion, atol=0.15)
    assert_allclose(thin.conf_int()[1:], whole.conf_int()[1:], atol=0.2)
    found = thin.get_prediction(sparse.csr_array(X[:9])).summary_frame()
    assert_allclose(found["mean"], whole.predict(X[:9]), atol=0.2)
    assert found.mean_se.between(0.02, 0.5).all()


def test_the_estimators_can_predict_with_the_average():
    y, X, *_ = dense_sample(60, 40)
    average = robpen.DPD(y, X).fit().average()
    estimator = DPDRegressor(average=True).fit(X, y)
    assert_allclose(estimator.predict(X), average.predict())
    assert_allclose(estimator.coef_, average.params[1:])
    classifier = DPDClassifier(average=True).fit(X, y > 0)
    assert_allclose(classifier.predict_proba(X)[:, 1], classifier.results_.average().predict())
    assert (classifier.predict(X) == (classifier.predict_proba(X)[:, 1] > 0.5)).all()


def test_without_a_selection_the_average_is_the_fit():
    results = robpen.dpd("y ~ v0 + v2", twins(), penalty=None).fit()
    assert results.inclusion.tolist() == [1, 1]
    average = results.average()
    assert (np.abs(average.params - results.params) < results.bse).all()
    assert average.dense == 0
    with pytest.raises(ValueError, match="fdr must be between 0 and 1"):
        robpen.dpd("y ~ .", twins()).fit().discoveries(10)


@pytest.mark.filterwarnings("ignore::robpen.exceptions.RobpenWarning")
@pytest.mark.parametrize("noise", [0, 1e-6])
@pytest.mark.parametrize("seed", range(3))
def test_a_nearly_exact_fit_on_nearly_collinear_columns_has_an_average(seed, noise):
    rng = np.random.default_rng(seed)
    salary = rng.uniform(3e4, 7e4, 50)
    parts = np.outer(salary, [0.0765, 0.17, 1.2465]).round(2)
    y, X = salary * (1 + noise * rng.standard_normal(50)), np.c_[parts, rng.normal(size=(50, 3))]
    results = robpen.DPD(y, X).fit()
    assert "Selected:" in str(results.summary())
    assert_allclose(results.average().predict(), salary, rtol=1e-3)


@pytest.mark.filterwarnings("ignore::robpen.exceptions.RobpenWarning")
def test_a_constant_response_and_a_noiseless_spectrum_have_averages():
    rng = np.random.default_rng(4)
    bands = np.exp(-((np.linspace(0, 1, 150) - rng.random((8, 1))) ** 2) / 0.02)
    amounts = rng.random((60, 8))
    X = amounts @ bands + 1e-5 * rng.standard_normal((60, 150))
    assert_allclose(robpen.DPD(np.full(60, 7.0), X).fit().average().predict(), 7)
    assert_allclose(robpen.DPD(amounts[:, 0], X).fit().average().predict(), amounts[:, 0], atol=0.1)


@pytest.mark.parametrize("seed", range(4))
def test_a_dense_logistic_average_is_near_the_ridge_that_knows_the_prior(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(2200, 150))
    eta = X @ rng.normal(0, 0.25, 150)
    y = rng.logistic(size=200) < eta[:200]
    ours = robpen.DPD(y, X[:200], family="binomial").fit().average().predict(X[200:])
    oracle = LogisticRegression(C=0.25**2).fit(X[:200], y).predict_proba(X[200:])[:, 1]
    truth = 1 / (1 + np.exp(-eta[200:]))
    assert np.mean((ours - truth) ** 2) < 1.15 * np.mean((oracle - truth) ** 2)
