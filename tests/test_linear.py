"""The linear model against other programs, its own equations and its invariances."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from cases import base, draw
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import linear_model

import robpen
from robpen.datasets import simulate
from robpen.exceptions import CollapseError, ConvergenceWarning
from robpen.penalties import SCAD, AdaptiveLasso, ElasticNet

TRUTH = ["x1", "x2", "x4", "x7", "x11"]
SLOPES = {
    "lasso": lambda t, lam: lam + 0 * t,
    "scad": lambda t, lam: np.clip((3.7 * lam - t) / 2.7, 0, lam),
    "mcp": lambda t, lam: np.maximum(lam - t / 3, 0),
}


@pytest.mark.parametrize(
    "scenario", ["B-clean", "B-y-30", "B-x-20", "B-near-20", "B-lev", "A-x", "C-y", "noise"]
)
def test_the_default_finds_the_support_and_the_outliers(scenario):
    sample = simulate(scenario, random_state=11)
    results = robpen.dpd("y ~ .", sample.data).fit()
    assert np.flatnonzero(results.params[1:]).tolist() == sample.support.tolist()
    assert results.outliers[sample.outliers].all()
    assert results.outliers[~sample.outliers].sum() <= 2
    assert 0.35 < results.sigma < 0.65


@pytest.mark.parametrize("penalty", SLOPES)
@pytest.mark.parametrize("alpha", [0.0, 0.3, 1.0])
def test_solutions_satisfy_the_stationarity_conditions(penalty, alpha):
    sample, lam = simulate("B-y" if alpha else "B-clean", random_state=2), 0.2
    model = robpen.DPD(sample.y, sample.X, alpha=alpha, penalty=penalty, standardize=False)
    results = model.fit(lam=lam)
    b, sigma = results.params_penalized.to_numpy(), results.sigma_penalized
    r = sample.y - b[0] - sample.X @ b[1:]
    w, b = np.exp(-alpha * r**2 / (2 * sigma**2)), b[1:]
    pull = (1 + alpha) ** 1.5 * (w * r) @ sample.X / len(r)
    on = b != 0
    assert on.sum() >= 4
    assert_allclose(pull[on], SLOPES[penalty](np.abs(b[on]), lam) * np.sign(b[on]), atol=1e-8)
    assert np.abs(pull[~on]).max() <= lam
    assert np.mean(w * r) == pytest.approx(0, abs=1e-8)
    assert np.mean(w * (1 - r**2 / sigma**2)) == pytest.approx(alpha / (1 + alpha) ** 1.5, abs=1e-8)


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("lam", [0.5, 0.1, 0.02])
def test_the_lasso_equals_scikit_learn(lam, standardize):
    sample = simulate("B-clean", p=150, random_state=0)
    X = sample.X * np.linspace(0.5, 2, 150)
    scale = X.std(axis=0) if standardize else 1
    truth = linear_model.Lasso(lam, tol=1e-13, max_iter=100_000).fit(X / scale, sample.y)
    model = robpen.DPD(sample.y, X, alpha=0, penalty="lasso", standardize=standardize)
    results = model.fit(lam=lam, refit=False)
    assert_allclose(results.params, np.r_[truth.intercept_, truth.coef_ / scale], atol=1e-7)


@pytest.mark.parametrize("p", [20, 300])
@pytest.mark.parametrize("l1_ratio", [0.0, 0.3])
def test_the_elastic_net_and_ridge_equal_scikit_learn(p, l1_ratio):
    sample, lam = simulate("B-clean", n=61, p=p, random_state=0), 0.3
    deviations = np.abs(sample.y - np.median(sample.y))
    s = np.sort(deviations)[30] * 1.482602218505602
    l1, l2 = lam * l1_ratio, lam * (1 - l1_ratio) / s
    net = linear_model.ElasticNet(l1 + l2, l1_ratio=l1 / (l1 + l2), tol=1e-13, max_iter=100_000)
    truth = (net if l1 else linear_model.Ridge(61 * l2)).fit(sample.X, sample.y)
    model = robpen.DPD(sample.y, sample.X, alpha=0, penalty=ElasticNet(l1_ratio), standardize=False)
    results = model.fit(lam=lam, refit=False)
    assert_allclose(results.params, np.r_[truth.intercept_, truth.coef_], atol=1e-7)


@pytest.mark.parametrize("model", [robpen.DPD, robpen.Renyi, robpen.Bregman])
@pytest.mark.parametrize("cov_type", ["HC0", "HC2", "HC3", "cluster"])
def test_the_likelihood_fit_equals_ols(model, cov_type):
    y, X = draw(n=50)
    options = {"cov_kwds": {"groups": np.arange(50) // 4}} if cov_type == "cluster" else {}
    truth = sm.OLS(y, sm.add_constant(X)).fit(cov_type=cov_type, use_t=True, **options)
    alpha = {} if model is robpen.Bregman else {"alpha": 0}
    results = model(y, X, penalty=None, **alpha).fit(cov_type=cov_type, **options)
    assert_allclose(results.params, truth.params, rtol=1e-9)
    assert_allclose(results.cov_params(), truth.cov_params(), rtol=1e-6, atol=1e-11)
    assert_allclose(results.pvalues, truth.pvalues, rtol=1e-5)
    assert_allclose(results.conf_int(0.1), truth.conf_int(0.1), rtol=1e-6)
    assert results.rsquared == pytest.approx(truth.rsquared)


def test_the_model_based_covariance_has_its_closed_form():
    y, X = draw()
    results = robpen.DPD(y, X, penalty=None).fit(cov_type="model")
    design = sm.add_constant(X)
    expected = 1.3**3 / 1.6**1.5 * results.sigma**2 * np.linalg.inv(design.T @ design)
    assert_allclose(results.cov_params(), expected, rtol=1e-8, atol=1e-14)
    assert results.scale_bse == pytest.approx(results.sigma * (0.5847 / 200) ** 0.5, rel=1e-4)


def test_the_sandwich_equals_one_made_from_the_formulas():
    sample, a = simulate("B-y", random_state=4), 0.3
    results = robpen.DPD(sample.y, sample.X).fit()
    X = sm.add_constant(sample.X[:, sample.support])
    z = results.resid.to_numpy() / results.sigma
    w = np.exp(-a * z**2 / 2)
    first, second = -z * w, (1 - z**2) * w - a / (1 + a) ** 1.5
    j11 = (a * z**2 - 1) * w
    j12 = (1 + a) * first + z * j11
    j22 = (1 + a) * second + z * j12
    hessian = np.block([[(X.T * j11) @ X, (X.T @ j12)[:, None]], [X.T @ j12, j22.sum()]])
    hat = w * np.einsum("ij,ji->i", X, np.linalg.solve((X.T * w) @ X, X.T))
    scores = np.c_[X * first[:, None], second] / np.sqrt(1 - hat)[:, None]
    half = results.sigma * np.linalg.solve(hessian, scores.T)
    assert_allclose(results.cov_params(), (half @ half.T)[:-1, :-1], rtol=1e-6, atol=1e-11)
    assert results.scale_bse == pytest.approx(np.linalg.norm(half[-1]), rel=1e-6)
    inverse = np.linalg.inv(results.psi_n)
    assert_allclose(
        inverse @ results.omega_n.to_numpy() @ inverse, half @ half.T, rtol=1e-6, atol=1e-11
    )
    assert results.psi_n.index.tolist() == ["Intercept", *TRUTH, "sigma"]
    assert_allclose(results.robustness_weights, w, atol=1e-12)


@settings(max_examples=12, derandomize=True, deadline=None)
@given(
    st.integers(0, 1000),
    st.sampled_from(["scad", "lasso", "adaptive_lasso", "elastic_net"]),
    st.booleans(),
    st.sampled_from([1e-6, -3.0, 1e6]),
)
def test_fits_are_equivariant_to_units_and_order(seed, penalty, refit, factor):
    sample, rng = simulate("B-y", p=40, random_state=seed), np.random.default_rng(seed)
    units, rows, columns = (
        10.0 ** rng.integers(-8, 9, 40),
        rng.permutation(100),
        rng.permutation(40),
    )
    X = ((sample.X + 1e3 * rng.random(40)) * units)[rows][:, columns]
    # The robust scale of y in the elastic net's ridge part takes lower medians, which have a side.
    factor = abs(factor) if penalty == "elastic_net" else factor
    plain = robpen.DPD(sample.y, sample.X, penalty=penalty).fit(refit=refit)
    moved = robpen.DPD(factor * (sample.y[rows] + 1000), X, penalty=penalty).fit(refit=refit)
    slopes = plain.params.to_numpy()[1:] * factor / units
    assert_allclose(moved.params[1:], slopes[columns], rtol=1e-5)
    assert_allclose(moved.predict(X) / factor - 1000, plain.fittedvalues[rows], atol=1e-6)
    assert moved.outliers.tolist() == plain.outliers[rows].tolist()
    assert moved.sigma == pytest.approx(abs(factor) * plain.sigma, rel=1e-6)


@pytest.mark.parametrize(
    "penalty", ["scad", "mcp", "lasso", "adaptive_lasso", "scad_weighted_lasso"]
)
@pytest.mark.parametrize("criterion", ["ebic", "hbic"])
def test_the_tuned_penalty_and_lambda_reproduce_the_fit(penalty, criterion):
    sample = simulate("B-y", p=120, random_state=5)
    results = robpen.DPD(sample.y, sample.X, penalty=penalty).fit(criterion=criterion)
    again = robpen.DPD(sample.y, sample.X, penalty=results.penalty).fit(lam=results.lam)
    assert set(TRUTH) <= set(results.support)
    assert_allclose(again.params_penalized, results.params_penalized, atol=1e-9)
    assert_allclose(again.params, results.params, atol=1e-9)
    table = results.path.table
    assert table["size"].iloc[0] == 0
    assert table.criterion[table.chosen].item() <= table.criterion[table.eligible].min() + 1e-3
    chosen = results.path.params.loc[results.lam]
    assert_allclose(chosen, results.params_penalized[chosen.index], atol=1e-3)


def test_the_refit_is_the_unpenalized_fit_on_the_support():
    data = simulate("B-y", random_state=3).data
    results = robpen.dpd("y ~ .", data).fit()
    direct = robpen.dpd("y ~ " + " + ".join(results.support), data, penalty=None).fit()
    assert_allclose(results.summary_frame(), direct.summary_frame(), rtol=1e-6)


def test_unpenalized_columns_and_penalty_weights():
    data = base()
    results = robpen.dpd("y ~ .", data, unpenalized="x7", penalty_weights={"x1": np.inf}).fit()
    assert results.support.tolist() == ["x0", "x7"]
    weights = np.linspace(0.5, 2, 10)
    y, X, options = data.y, data.drop(columns="y"), {"alpha": 0, "standardize": False}
    truth = linear_model.Lasso(0.05, tol=1e-13).fit(X / weights, y).coef_ / weights
    for settings_ in (
        {"penalty": "lasso", "penalty_weights": weights},
        {"penalty": AdaptiveLasso(weights)},
    ):
        results = robpen.DPD(y, X, **settings_, **options).fit(lam=0.05, refit=False)
        assert_allclose(results.params[1:], truth, atol=1e-8)


def test_one_predictor_is_soft_thresholded():
    y, X = draw(p=2)
    x = X[:, 0]
    slope = np.cov(x, y, bias=True)[0, 1]
    for lam in (0.3, 2.0):
        model = robpen.DPD(y, x, alpha=0, penalty="lasso", standardize=False)
        assert model.fit(lam, refit=False).params["x1"] == pytest.approx(
            max(slope - lam, 0) / x.var()
        )


def test_without_an_intercept():
    y, X = draw()
    X += 1
    results = robpen.DPD(y, X, alpha=0, penalty=None, intercept=False).fit()
    assert_allclose(results.params, sm.OLS(y, X).fit().params)
    assert robpen.DPD(y - 0.8, X, intercept=False).fit().support.tolist() == ["x1", "x2"]
    noise = robpen.DPD(X[:, 0] - 1, X[:, 1:], intercept=False).fit()
    assert not noise.params.any()
    assert "0 of 5" in str(noise.summary())


def factors(seed, n=150, count=8):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({f"g{j}": rng.choice(list("abcd"), n) for j in range(count)})
    data["x"] = rng.standard_normal(n)
    effect = data.g0.map({"a": 0, "b": 0, "c": 1.5, "d": -1.0})
    return data.assign(y=effect + data.x + 0.5 * rng.standard_normal(n) + 15 * (np.arange(n) < 12))


@pytest.mark.parametrize("penalty", ["scad", "lasso", "elastic_net"])
def test_a_factor_is_one_group_whatever_its_reference_level(penalty):
    data = factors(0)
    relevelled = data.assign(g0=pd.Categorical(data.g0, list("dcba")))
    one, other = (
        robpen.dpd("y ~ .", d, penalty=penalty).fit(refit=False) for d in (data, relevelled)
    )
    assert {"g0[T.b]", "g0[T.c]", "g0[T.d]", "x"} <= set(one.support)
    assert_allclose(one.predict(data), other.predict(data), atol=1e-6)


def test_groups_can_be_switched_off_or_given():
    assert "g0[T.b]" not in robpen.dpd("y ~ .", factors(0), groups=False).fit().support
    y, X = draw()
    assert robpen.DPD(y, X, groups=list("abcade")).fit().support.tolist() == ["x1", "x2", "x4"]


def test_the_group_lasso_satisfies_its_conditions():
    y, X = draw(p=9)
    model = robpen.DPD(y, X, alpha=0, penalty="lasso", groups=np.arange(9) // 3, standardize=False)
    results = model.fit(lam=0.1, refit=False)
    pull, b = (
        (results.resid @ X / len(y)).reshape(3, 3),
        results.params.to_numpy()[1:].reshape(3, 3),
    )
    assert_allclose(pull[0], 0.1 * 3**0.5 * b[0] / np.linalg.norm(b[0]), atol=1e-9)
    assert not b[1:].any()
    assert np.linalg.norm(pull[1:], axis=1).max() < 0.1 * 3**0.5


@pytest.mark.parametrize("p", [60, 1500])
def test_every_layout_of_the_array_gives_the_same_fit(p, tmp_path):
    sample = simulate("B-y", p=p, random_state=6)
    X = (sample.X * (np.abs(sample.X) > 0.7)).astype(np.float32)
    y = X @ sample.coef + sample.y - sample.X @ sample.coef
    np.save(tmp_path / "X.npy", X)
    truth = robpen.DPD(y, X.astype(float)).fit()
    assert truth.support.tolist() == TRUTH
    mapped, padded = np.load(tmp_path / "X.npy", mmap_mode="r"), np.c_[np.ones(100), X]
    for other in (X, np.asfortranarray(X, float), sparse.csr_array(X), mapped, padded):
        results = robpen.DPD(y, other).fit()
        assert_allclose(results.summary_frame(), truth.summary_frame(), rtol=1e-6)
        assert results.lam == pytest.approx(truth.lam)
        assert_allclose(results.predict(other), truth.fittedvalues, atol=1e-8)


def test_many_rows_find_a_signal_too_weak_for_the_sample_that_the_start_uses():
    sample = simulate("B-y", n=20_000, p=20, coef=[1, 0, 0.03, 0, -1], random_state=0)
    assert robpen.DPD(sample.y, sample.X).fit().support.tolist() == ["x1", "x3", "x5"]


@pytest.mark.parametrize("model", [robpen.DPD, robpen.LogDPD, robpen.Renyi])
def test_the_literal_objective_is_minimized_jointly(model):
    sample, a = simulate("B-y", random_state=1), 0.5
    options = {"normalize_loss": False, "criterion": "hbic", "refit": False, "start": "rlars"}
    results = model(sample.y, sample.X, alpha=a, standardize=False).fit(**options)
    assert set(TRUTH) <= set(results.support)
    assert results.check_optimality()
    b, sigma = results.params.to_numpy()[1:], results.sigma
    w = np.exp(-a * results.resid**2 / (2 * sigma**2))
    factor = {
        robpen.DPD: (1 + a) * (2 * np.pi) ** (-a / 2) * sigma**-a,
        robpen.LogDPD: 1 / w.mean(),
        robpen.Renyi: a * sigma ** (-a / (1 + a)),
    }[model]
    pull = factor * (w * results.resid) @ sample.X / (100 * sigma**2)
    assert_allclose(
        pull[b != 0], (SLOPES["scad"](np.abs(b), results.lam) * np.sign(b))[b != 0], atol=1e-7
    )
    assert np.abs(pull[b == 0]).max() <= results.lam


def test_the_papers_procedure_recovers_from_an_empty_fit_on_its_path():
    sample = simulate("B-clean", random_state=0)
    papers = {"start": "rlars", "normalize_loss": False, "criterion": "hbic", "refit": False}
    results = robpen.DPD(sample.y, sample.X, alpha=0.2).fit(**papers)
    assert results.support.tolist() == ["x1", "x2", "x4", "x7", "x11"]


def test_a_collapse_of_the_literal_objective_is_an_error():
    sample = simulate("B-clean", random_state=1)
    with pytest.raises(CollapseError, match="sigma collapsed"):
        robpen.DPD(sample.y, sample.X, alpha=0.5).fit(lam=0.02, normalize_loss=False, refit=False)


def test_robust_lars_takes_the_order_of_plain_lars_on_tame_data():
    from robpen.selection.rlars import sequence

    sample = simulate("A-clean", n=2000, p=15, random_state=0)
    y = sample.y / sample.y.std()
    assert sequence(sample.X.T, y, 4).tolist() == linear_model.lars_path(sample.X, y)[1][:4]


def test_renyi_and_log_dpd_are_one_estimator():
    sample = simulate("B-y", p=30, random_state=0)
    one, other = (model(sample.y, sample.X).fit() for model in (robpen.Renyi, robpen.LogDPD))
    assert_allclose(one.summary_frame(), other.summary_frame())
    w, r = one.robustness_weights, one.resid
    assert one.sigma**2 == pytest.approx(1.3 * (w * r**2).sum() / w.sum())


def test_quasi_likelihood_equals_the_glm_with_that_variance():
    y, X = draw("gamma", p=2)
    y, X = y + 10, np.abs(X)
    with pytest.warns(Warning):
        family = sm.families.Gamma(sm.families.links.Identity())
        truth = sm.GLM(y, sm.add_constant(X), family).fit(tol=1e-13)
    for options in ({"variance": np.square}, {"q": np.log}):
        results = robpen.Bregman(y, X, penalty=None, **options).fit()
        assert_allclose(results.params, truth.params, rtol=1e-6)
    assert "does not resist outliers" in str(results.summary())


def test_a_start_picks_the_local_minimum():
    x = np.linspace(0, 1, 60)
    y = np.where(np.arange(60) % 5 < 3, x, 10 - x) + 0.05 * np.sin(37 * np.arange(60))
    model = robpen.DPD(y, x, alpha=1.0, penalty=None)
    robust = model.fit()
    assert_allclose(robust.params, [0, 1], atol=0.05)
    assert_allclose(model.fit(start=robust).params, robust.params, atol=1e-9)
    assert model.fit(start=[5, 0]).sigma > 1


def test_an_unfinished_fit_says_so_and_fails_the_check():
    sample = simulate("B-y", p=30, random_state=0)
    with pytest.warns(ConvergenceWarning, match="did not converge"):
        results = robpen.DPD(sample.y, sample.X, penalty=SCAD(3.0)).fit(lam=0.3, maxiter=1)
    assert not results.converged
    assert "did not converge" in str(results.summary())
    assert not results.check_optimality()
    assert "FAILS" in str(results.check_optimality())


def test_thirty_true_columns_do_not_hide_the_outliers():
    rng = np.random.default_rng(1)
    coef = np.zeros(500)
    coef[rng.choice(500, 30, replace=False)] = rng.choice([-1.2, 1.2], 30)
    sample = simulate("B-y", 200, coef=coef, random_state=rng)
    results = robpen.DPD(sample.y, sample.X).fit()
    assert np.flatnonzero(results.params.to_numpy()[1:]).tolist() == sample.support.tolist()


def test_columns_with_few_nonzeros_are_found_among_gross_outliers():
    rng = np.random.default_rng(3)
    cells = tuple(rng.integers([[5000], [20_000]], size=(2, 400_000)))
    X = sparse.csc_array((rng.standard_normal(400_000), cells), (5000, 20_000))
    y = X[:, :5] @ np.full(5, 2.0) + 0.5 * rng.standard_normal(5000)
    y[::10] += 20
    assert robpen.DPD(y, X).fit().support.tolist() == ["x1", "x2", "x3", "x4", "x5"]


def test_laplace_errors_match_the_spread_of_the_estimates_at_a_hundred_rows():
    rng = np.random.default_rng(0)
    fits = [
        robpen.DPD(
            rng.laplace(size=100), rng.standard_normal((100, 5)), errors="laplace", penalty=None
        ).fit()
        for _ in range(60)
    ]
    assert np.std([fit.tvalues for fit in fits]) == pytest.approx(1, abs=0.15)


def test_the_robust_lars_start_resists_a_cluster_of_leverage_points():
    sample = simulate("A-x", p=30, random_state=0)
    results = robpen.DPD(sample.y, sample.X).fit(start="rlars")
    assert_allclose(results.params.to_numpy()[1:], sample.coef, atol=0.25)
