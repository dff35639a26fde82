"""Code in a formula against patsy and statsmodels: row labels, gaps, arrays and subsets."""

import pickle

import numpy as np
import pandas as pd
import patsy
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose, assert_array_equal

import robpen
from robpen.inputs import from_formula

N = 40
PLAIN = {"alpha": 0, "penalty": None}


@pytest.fixture
def data():
    """A frame that was sorted, so its labels are not its positions."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.uniform(1, 2, (N, 3)), columns=["y", "a", "b"])
    return frame.assign(g=rng.choice(list("uvw"), N), k=np.arange(N) % 4).sort_values("a")


@pytest.fixture
def gappy(data):
    data.iloc[[3, 4, 9], 1] = np.nan
    data.iloc[[9, 20], 2] = np.nan
    data.iloc[[2, 30], 0] = np.nan
    data.iloc[[5, 6], 3] = None
    return data


def scope(**objects):
    return patsy.EvalEnvironment([{"np": np, "pd": pd} | objects])


def assert_equals_ols(formula, data, env, **options):
    ours = robpen.dpd(formula, data, eval_env=env, **PLAIN, **options).fit()
    if "subset" in options:
        data = data.loc[options["subset"]]
    y, x = patsy.dmatrices(formula, {} if data is None else data, env, return_type="dataframe")
    theirs = sm.OLS(y, x).fit()
    assert ours.model.endog_names == theirs.model.endog_names
    pd.testing.assert_series_equal(ours.params, theirs.params, check_index_type=False, atol=1e-7)
    assert_allclose(ours.fittedvalues, theirs.fittedvalues)
    assert ours.fittedvalues.index.tolist() == theirs.fittedvalues.index.tolist()
    return ours, theirs


@pytest.mark.parametrize("incomplete", [False, True])
@pytest.mark.parametrize(
    "formula",
    [
        "y ~ I(a * data['b'])",
        "y ~ I(a - data.groupby('k')['b'].transform('mean'))",
        "y ~ I(a / data.b.std()) + data.b:g",
        "y ~ a.mul(series) + C(data['k'])",
        "data.y ~ data['g'] + np.log(data.a)",
        "y ~ a + vector + np.log(listed)",
        "y ~ X + a",
        "y ~ X[:, 0] + X[:, 1:]:a",
        "y ~ np.sqrt(X) + X.T[0]",
        "y ~ I(X @ beta) + np.arange(40)",
        "y ~ frame + b",
        "y ~ data[['a', 'b']]",
        "y ~ labels * a",
        "y ~ I(table[k] * a)",
        "y ~ vector + vector[k] + X[k, 0] + vector[::-1]",
    ],
)
def test_the_callers_arrays_are_read_as_in_statsmodels(data, formula, incomplete):
    rng = np.random.default_rng(1)
    X, vector = rng.uniform(1, 2, (N, 3)), rng.normal(size=N)
    if incomplete:
        data.iloc[[0, 7], 0], X[11, 0], vector[12] = np.nan, np.nan, np.nan
    env = scope(
        data=data,
        X=X,
        vector=vector,
        series=pd.Series(vector, data.index),
        listed=X[:, 2].tolist(),
        frame=pd.DataFrame(X, data.index, list("pqr")),
        labels=pd.Categorical(["z", "m"] * (N // 2), ["z", "m"]),
        beta=np.array([1.0, -2.0, 3.0]),
        table=np.array([1.0, 5.0, 2.0, 7.0]),
    )
    before = data.copy()
    assert_equals_ols(formula, data, env)
    pd.testing.assert_frame_equal(data, before)


def test_a_formula_of_arrays_alone_fits_and_predicts():
    rng = np.random.default_rng(0)
    y, z, X = rng.normal(size=N), rng.uniform(1, 2, N), rng.normal(size=(N, 3))
    arrays, new = {"y": y, "z": z, "X": X}, {"z": z[:4] + 1, "X": X[4:8]}
    for formula in ("y ~ X + center(z)", "y ~ X[:, 2] + np.log(z)"):
        x = patsy.dmatrices(formula, arrays)[1]
        expected = sm.OLS(y, x).fit().predict(patsy.dmatrix(x.design_info, new))
        for data, env in ((None, scope(**arrays)), ({}, scope(**arrays)), (arrays, scope())):
            ours = assert_equals_ols(formula, data, env)[0]
            assert_allclose(pickle.loads(pickle.dumps(ours)).predict(new), expected)
    assert_equals_ols("y ~ I(z / z.std()) + X.std(axis=1)", None, scope(**arrays))
    design = from_formula("y ~ X - X[1]", arrays, eval_env=scope())
    assert (design.names.tolist(), design.terms) == (["X[0]", "X[2]"], {})


def test_new_rows_never_borrow_the_callers_arrays_but_keep_constants(data):
    env = scope(data=data)
    design = from_formula("y ~ I(a * data['b']) + I(a - data.a.mean())", data, eval_env=env)
    assert_allclose(design.new_rows({"a": [5.0]}, [1]).exog, [[5 - data.a.mean()]])
    with pytest.raises(ValueError, match=r"data\['b'\].* is not a column of the new data"):
        design.new_rows(data, [0])


def test_rows_in_another_order_are_refused(data):
    env = scope(other=data.sort_index(), fresh=lambda x: pd.Series(x.to_numpy()))
    for code in ("I(a * other['b'])", "other.b", "fresh(a)", "C(g.sort_index())"):
        with pytest.raises(ValueError, match=r"different indexes|another order"):
            from_formula(f"y ~ {code}", data, eval_env=env)
    ordered = data.sort_index()[3:]
    assert_array_equal(from_formula("y ~ fresh(a)", ordered, eval_env=env).exog[:, 0], ordered.a)


def fill(x):
    return x.fillna(x.median())


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ a.fillna(0) + a.isna()",
        "y ~ a.fillna(a.mean()) + b",
        "y ~ a.fillna(b)",
        "y ~ I(a.fillna(0) * b)",
        "y ~ np.nan_to_num(a) + pd.isna(b)",
        "y ~ np.where(np.isnan(a), 1, a)",
        "y ~ a.replace(np.nan, 0)",
        "y ~ a.ffill()",
        "y ~ center(a.fillna(0)) + bs(fill(b), df=3)",
        "y ~ g.fillna('none') + C(g.isna()):a",
        "y.fillna(1) ~ k",
    ],
)
def test_a_formula_fills_its_own_gaps_as_in_patsy(gappy, formula):
    ours = assert_equals_ols(formula, gappy, scope(fill=fill))[0]
    assert_allclose(ours.predict(gappy).loc[ours.fittedvalues.index], ours.fittedvalues)


@pytest.mark.parametrize("dtype", ["float64", "Float64", "Int64", "object"])
def test_filled_cells_are_not_missing(dtype):
    data = pd.DataFrame({"y": [1.0, 2, 3], "a": pd.Series([4, None, 6], dtype=dtype)})
    design = from_formula("y ~ a.fillna(0)", data, eval_env=scope(), missing="raise")
    assert design.exog[:, 0].tolist() == [4, 0, 6]
    assert design.new_rows({"a": None}, [0]).exog.tolist() == [[0]]


@pytest.mark.parametrize(
    "code", ["I(a > 1.5)", "np.digitize(a, [1.5])", "high(a)", "center(a).fillna(0)", "a + fill(a)"]
)
def test_code_that_does_not_mind_a_gap_loses_its_row(gappy, code):
    env = scope(high=lambda x: x > 1.5, fill=fill)
    design = from_formula(f"k ~ {code}", gappy, eval_env=env)
    assert design.rows.equals(gappy.dropna(subset="a").index)
    assert design.exog.std(axis=0).min() > 0


@pytest.mark.parametrize("dtype", ["float32", "Float32", "float16"])
def test_code_sees_single_precision_as_patsy_does(dtype):
    q = pd.Series([0.1, 0.3, 0.05, 0.7] * 2).astype(dtype.lower())
    data, formula = pd.DataFrame({"y": range(8), "q": q}), "y ~ I(q > 0.1) + I(q == 0.3)"
    expected = np.asarray(patsy.dmatrices(formula, data)[1])[:, 1:]
    design = from_formula(formula, data.astype({"q": dtype}), eval_env=scope())
    assert_array_equal(design.exog, expected)
    assert_array_equal(design.new_rows(data, [0, 1]).exog, expected)


@pytest.mark.parametrize(
    "choose",
    [
        lambda data: data.k > 0,
        lambda data: (data.k > 0).sort_index(),
        lambda data: (data.g != "u").to_numpy(),
        lambda data: list(range(25)),
        lambda data: lambda frame: frame.k < 3,
        lambda data: np.random.default_rng(0).integers(N, size=N),
    ],
)
def test_subset_is_statsmodels(data, choose):
    data.loc[5, "y"] = np.nan
    formula, subset = "y ~ center(a) + g", choose(data)
    ours = robpen.dpd(formula, data, subset, **PLAIN).fit()
    complete = data.loc[subset].dropna()
    assert_allclose(ours.params, smf.ols(formula, data.loc[subset].reset_index()).fit().params)
    assert ours.fittedvalues.index.equals(complete.index)
    assert set(ours.model.design.dropped) <= {5}


def test_values_for_each_row_may_cover_the_data_or_the_subset(data):
    subset = data.k > 0
    part = data[subset]
    expected = smf.glm("y ~ a + b", part, freq_weights=part.k, offset=part.a**2).fit().params
    for rows in (data, part):
        for form in (pd.Series, np.asarray, list):
            model = robpen.dpd(
                "y ~ a + z",
                data,
                subset=subset,
                eval_env=scope(z=form(rows.b)),
                freq_weights=form(rows.k),
                offset=form(rows.a**2),
                **PLAIN,
            )
            assert_allclose(model.fit().params, expected)
            assert model.design.per_row(form(rows.g), "groups").tolist() == part.g.tolist()
    columns = data.to_dict("list")
    design = from_formula("y ~ a", columns, eval_env=scope(), subset=subset.to_numpy())
    assert design.rows.tolist() == np.flatnonzero(subset).tolist()


@pytest.mark.parametrize(
    ("subset", "message"),
    [
        ([True, False], "each of the 40 rows"),
        ([1, 99], "99"),
        ("a > 1", "True or False"),
        ([False] * N, "no rows"),
        ([0, 1] * (N // 2), r"astype\(bool\)"),
    ],
)
def test_a_bad_subset_is_named(data, subset, message):
    with pytest.raises(ValueError, match=f"subset.*{message}"):
        robpen.dpd("y ~ a", data, subset=subset)
