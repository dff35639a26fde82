"""Formulas: the dot, odd names, transforms, pickling and the size limit."""

import pickle
import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import patsy
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from robpen.inputs import from_arrays, from_formula


def build(formula, data, **options):
    return from_formula(formula, data, eval_env=patsy.EvalEnvironment.capture(1), **options)


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.uniform(1, 2, (30, 3)), columns=["a", "y", "b"])
    return frame.assign(g=list("uvw") * 10, k=[1, 2] * 15)


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ .",
        "y ~ . - k",
        "y ~ . - 1",
        "y ~ 0 + .",
        "np.log(y) ~ .",
        "y ~ . + a:b",
        "y ~ .:g",
        "y ~ .**2",
        "y ~ (. - g) * g",
        "y ~ g / (. - g)",
        "y ~ 1",
        "y ~ center(a) * g + bs(b, df=4):C(k) + I(a*0.5)",
        "y ~ C(g, Sum) * C(k, Treatment(2)) + C(g, levels=['w', 'v', 'u']):a",
        "y ~ I(a > 1.5) + g.str.upper() + cr(b, df=3)",
    ],
)
def test_equals_patsy_on_the_spelled_out_formula(data, formula):
    spelled = formula.replace(" .", " (a + b + g + k)").replace("(. ", "((a + b + g + k) ")
    y, x = patsy.dmatrices(spelled, data, return_type="dataframe")
    design = build(formula, data)
    assert design.intercept == ("Intercept" in x)
    x = x.drop(columns="Intercept", errors="ignore")
    assert design.names.tolist() == x.columns.tolist()
    assert design.endog_name == y.columns[0]
    assert_allclose(design.exog, x)
    assert_allclose(design.endog, y.iloc[:, 0])
    backwards = np.arange(x.shape[1])[::-1]
    assert_allclose(design.new_rows(data[5:8], backwards).exog, x.iloc[5:8, ::-1], atol=1e-12)


@pytest.mark.parametrize("start", ["", "0 + "])
@pytest.mark.parametrize("end", ["-1", "(-1)", "-0", "+0", "(0)", "+1", "(1)", "(b - 1)", "+b"])
@pytest.mark.parametrize("sign", "+-")
def test_signed_constants_mean_what_they_do_in_patsy(data, start, sign, end):
    formula = f"y ~ {start}g {sign} {end}"
    design, names = build(formula, data), patsy.dmatrices(formula, data)[1].design_info.column_names
    assert ["Intercept"] * design.intercept + design.names.tolist() == names


def test_terms_and_factors_leave_out_plain_columns(data):
    design = build("y ~ a + g + bs(b, df=3) + a:g", data)
    terms = {name: columns.tolist() for name, columns in design.terms.items()}
    assert terms == {"g": [0, 1], "a:g": [3, 4], "bs(b, df=3)": [5, 6, 7]}
    assert {name: list(f) for name, f in design.factors.items()} == {"g": data.g.tolist()}
    assert design.locate(["a", "a:g", "g[T.w]", "a"], "unpenalized").tolist() == [2, 3, 4, 1]
    with pytest.raises(ValueError, match=r"unpenalized names 'g\[w\]'.*'g\[T.w\]'"):
        design.locate("g[w]", "unpenalized")


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ . - aa", "'aa' is not a column.*Did you mean 'a'"),
        ("Y ~ .", "Did you mean 'y'"),
        ("y ~ . - id", "'id' is not a column"),
        ("y ~ np.log(bb)", "Did you mean 'b'"),
        ("y ~ nq.log(b)", "import it"),
        ("y ~ log(b)", "'log', which is not defined"),
        ("y ~ . + y", "both sides"),
        ("y ~ a b", "Join terms with"),
        ("y ~ a +", "its end"),
        ("y ~ (a + b", "closing bracket"),
        ("y ~ a + b)", r"'\)'"),
        ("y ~ -a", "subtracts from nothing"),
        ("y ~ a + -b", "subtracts from nothing"),
        ("y ~ None,y", "not with commas"),
        ("y ~ bs(a, df='3')", r"Cannot evaluate .bs\(a"),
        ("y ~ C(k, 3)", r"3 is not a contrast.*Treatment\(2\)"),
        ("y ~ C(g, 'u')", "'u' is not a contrast"),
        ("y ~ C(k, levels=3)", "levels must be a list"),
        ("y ~ C(k, levels=[1, 1, 2])", "different labels"),
        ("y ~ C(k, levels=[1, 3])", "level 2 in row 1.*Add it to levels="),
        ("y ~ np.c_[a, g]", "must be numeric.*'u'"),
        ("y ~ a + np.ones(29)", r"shape \(29,\), but data has 30 rows"),
        ("y ~ I(a * np.nothing(2))", "Cannot evaluate.*nothing"),
        ("a + b", "~"),
        (". ~ a", "'.'"),
        ("y + a ~ b", "2 columns"),
        ("y ~ k^2", "not a power"),
        ("y ~ (a + b)**0.5", "whole power"),
        ("y ~ 1:a", "intercept"),
        ("y ~ np.log(k - 1)", r"'np.log\(k - 1\)' must be finite.*-inf in row 0"),
        ("y ~ np.mean(a)", "one value for each"),
        ("y ~ np.log(g)", "Cannot evaluate"),
        ("y ~ bs(a)", r"Cannot evaluate 'bs\(a\)'.*df"),
        ("y ~ C(g, Treatment('z'))", "'z' not found"),
    ],
)
def test_mistakes_are_named(data, formula, message):
    with pytest.raises(ValueError, match=message):
        build(formula, data)


def test_the_callers_functions_and_vectors_are_usable(data):
    def twice(x):
        return 2 * x

    z = np.arange(30.0)
    data.loc[3, "a"] = np.nan
    design = build("y ~ twice(a) + z", data)
    assert_array_equal(design.exog, np.delete(np.c_[twice(data.a), z], 3, axis=0))
    assert "z" not in data


def test_odd_names_are_kept_and_never_evaluated():
    names = ["1B", "a b", "a.b", "HLA-A", "class", "C", "Q", "np", "größe", "\xb5", "1", 0, "1/0"]
    values = np.random.default_rng(0).uniform(1, 2, (9, len(names)))
    data = pd.DataFrame(values, columns=names)
    data["log.light"], data["g')"] = np.arange(9.0), ["1/0", "x", "quit()"] * 3
    design = build("log.light ~ .", data)
    assert design.names.tolist() == ["g')[T.quit()]", "g')[T.x]", *map(str, names)]
    assert_array_equal(design.exog[:, 2:], values)

    design = build("""Q(0) ~ C(Q("g')")) + Q('HLA-A'):C + np.log(a.b * \xb5) + class""", data)
    assert design.names[2:].tolist() == ["HLA-A:C", "np.log(a.b * \xb5)", "class"]
    assert_allclose(design.exog[:, 3], np.log(data["a.b"] * data["\xb5"]))


def test_a_column_named_like_a_dummy(data):
    with pytest.raises(ValueError, match=r"both named 'g\[T.v\]'"):
        build("y ~ .", data.rename(columns={"a": "g[T.v]"}))


@pytest.mark.parametrize(
    ("names", "clash"),
    [(["Intercept", "a"], "Intercept"), (["a", "a"], "a"), ([0, "0"], "0"), (["y", "a"], "y")],
)
def test_clashing_names(names, clash):
    with pytest.raises(ValueError, match=f"named '{clash}'"):
        build("y ~ .", pd.DataFrame(np.eye(3), columns=["y", *names]))


def test_thousands_of_columns_by_dot_by_sum_and_as_arrays():
    values = np.random.default_rng(0).normal(size=(10, 5001))
    expected = from_arrays(values[:, 0], values[:, 1:])
    data = pd.DataFrame(values, columns=["y", *expected.names])
    for right in (".", " + ".join(expected.names)):
        design = build(f"y ~ {right}", data)
        assert design.names.equals(expected.names)
        assert_array_equal(design.exog, expected.exog)


def test_a_thousand_factors():
    data = pd.DataFrame({f"g{j}": ["a", "b", "c"] * 2 for j in range(1000)} | {"y": range(6)})
    assert_array_equal(build("y ~ .", data).exog, np.tile([[0, 0], [1, 0], [0, 1]], (2, 1000)))


def test_pickles_into_a_new_process_after_the_frame_is_edited(data):
    def shift(x):
        return x + np.pi

    original = data.copy()
    design = build("y ~ center(a) + g + np.log(shift(b)) + b", data)
    pd.testing.assert_frame_equal(data, original)
    expected = design.exog.copy()
    data.iloc[:, :3] = 0.0
    assert_array_equal(design.exog, expected)
    assert_array_equal(design.endog, original.y)
    script = (
        "import pickle, sys; design, new = pickle.load(sys.stdin.buffer); "
        "pickle.dump(design.new_rows(new, range(5)).exog, sys.stdout.buffer)"
    )
    sent = pickle.dumps((design, original[:4]))
    done = subprocess.run([sys.executable, "-c", script], input=sent, capture_output=True)
    assert done.returncode == 0, done.stderr
    assert_array_equal(pickle.loads(done.stdout), expected[:4])


@pytest.mark.parametrize(
    ("formula", "size"),
    [("Q(0) ~ .**2", "199,990,000"), ("Q(0) ~ .:.", "400,000,000"), ("Q(0) ~ .**99", "199,9")],
)
def test_huge_expansions_are_refused_before_allocating(formula, size):
    data = pd.DataFrame(np.zeros((60, 20_001)))
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=f"{size}.*limit is 1,000,000,000"):
            build(formula, data)
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()


def test_crossed_factors_count_towards_the_limit():
    data = pd.DataFrame({name: np.arange(2000) for name in "yab"})
    with pytest.raises(ValueError, match="3,998,000 columns"):
        build("y ~ C(a):C(b)", data)
    data = pd.DataFrame({name: ["u", "v"] * 3 for name in "abcdefghijk"} | {"y": range(6)})
    with pytest.raises(ValueError, match="crosses 11 factors"):
        build("y ~ " + ":".join("abcdefghijk"), data)


def test_a_product_that_overflows_is_named(data):
    data.loc[2, ["a", "b"]] = 1e300
    assert build("y ~ a + b", data).exog.max() == 1e300
    with pytest.raises(ValueError, match=r"'a:b' must be finite.*row 2"):
        build("y ~ a * b", data)
