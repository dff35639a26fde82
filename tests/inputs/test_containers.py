"""polars, Arrow and sparse containers give what the same data give in pandas or NumPy."""

import datetime
import subprocess
import sys

import numpy as np
import pandas as pd
import patsy
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import robpen
from robpen.inputs import from_arrays, from_formula

X = np.random.default_rng(0).normal(size=(12, 3))
Y = np.arange(12.0)
ENV = patsy.EvalEnvironment([])


def arrow_backed(frame):
    return pa.table(frame).to_pandas(types_mapper=pd.ArrowDtype)


def enums(frame):
    kinds = {name: pl.Enum(frame[name].cat.categories.tolist()) for name in ("y", "g")}
    return pl.from_pandas(frame).cast(pl.String).cast(kinds)


@pytest.mark.parametrize(
    ("convert", "ordered"),
    [
        (arrow_backed, True),
        (pa.table, True),
        (pa.table, False),
        (lambda frame: pa.table(frame).replace_schema_metadata(), True),
        (lambda frame: pa.concat_tables([pa.table(frame[:5]), pa.table(frame[5:])]), True),
        (lambda frame: {name: pa.array(column) for name, column in frame.items()}, True),
        (enums, True),
        (lambda frame: enums(frame).lazy(), True),
    ],
)
def test_categories_keep_their_order(convert, ordered):
    y = pd.Categorical(["case", "control"] * 6, ["control", "case"], ordered)
    g = pd.Categorical(["high", "mid", "low"] * 3 + ["low", None, "mid"], ["low", "mid", "high"])
    frame = pd.DataFrame({"y": y, "g": g.as_ordered() if ordered else g})
    for formula in ("y ~ g", "y ~ C(g, Poly)"):
        left, right = patsy.dmatrices(formula, frame, return_type="dataframe")
        design = from_formula(formula, convert(frame), eval_env=ENV, kind="binomial")
        assert design.success == "case"
        assert design.names.tolist() == right.columns[1:].tolist()
        assert_array_equal(design.endog, left["y[case]"])
        assert_array_equal(design.exog, right.iloc[:, 1:])


def test_a_response_alone_keeps_its_order_unless_that_is_the_order_of_appearance():
    labels = ["yes", "no"] * 6
    declared = pa.array(pd.Categorical(labels, ["yes", "no"], ordered=True))
    encoded = pa.array(labels).dictionary_encode()
    for y, success in [
        (declared, "no"),
        (pd.Series(declared, dtype=pd.ArrowDtype(declared.type)), "no"),
        (pl.Series(labels, dtype=pl.Enum(["yes", "no"])), "no"),
        (encoded, "yes"),
        (pd.Series(encoded, dtype=pd.ArrowDtype(encoded.type)), "yes"),
        (pl.Series(labels, dtype=pl.Categorical), "yes"),
    ]:
        assert from_arrays(y, X, kind="binomial").success == success


def test_an_arrow_tables_stored_index_is_no_predictor():
    frame = pd.DataFrame({"y": Y, "a": X[:, 0]}).sort_values("a")
    design = from_formula("y ~ .", pa.table(frame), eval_env=ENV)
    assert design.names.tolist() == ["a"] and design.rows.equals(frame.index)


def test_polars_columns_keep_their_names_order_and_integers():
    columns = {"y": Y, "^k.*$": [1, 2] * 6, "*": X[:, 0], "gap": [None, *range(11)], "z": X[:, 1]}
    formula = "y ~ . + C(Q('^k.*$'))"
    design = from_formula(formula, pl.DataFrame(columns), eval_env=ENV)
    expected = from_formula(formula, pd.DataFrame(columns), eval_env=ENV)
    assert design.names.tolist() == expected.names.tolist()
    assert_array_equal(design.exog, expected.exog)


def test_polars_needs_no_pyarrow():
    script = """
import sys
sys.modules["pyarrow"] = None
import patsy, polars as pl
from robpen.inputs import from_arrays, from_formula
table = pl.DataFrame({
    "y": [1.0, 2, 3, 4, 5],
    "big": pl.Series([2**100, 1, 2, None, 3], dtype=pl.Int128),
    "g": pl.Series(["b", "a", "b", "a", "a"], dtype=pl.Enum(["b", "a"])),
    "flag": [True, False, False, True, None],
    "text": ["u", "v", "v", "u", "u"],
})[[0, 1, 2] * 3 + [3, 4]]
expected = [[0, 1, 0, 2.0**100], [1, 0, 1, 1], [0, 0, 1, 2]]
for data in (table, table.lazy()):
    for design in (
        from_formula("y ~ .", data, eval_env=patsy.EvalEnvironment([]), offset=table["y"]),
        from_arrays(table["y"], data.drop("y"), missing="drop"),
    ):
        assert design.exog.tolist() == expected * 3
        assert design.new_rows(data.head(3), range(4), offset=0).exog.tolist() == expected
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([datetime.date(2020, 1, 1 + k % 2) for k in range(12)], "dates"),
        ([datetime.datetime(2020, 1, 1, k % 2) for k in range(12)], "dates"),
        ([[k, 1] for k in range(12)], "neither numbers nor labels"),
        ([{"a": k} for k in range(12)], "neither numbers nor labels"),
    ],
)
def test_odd_polars_columns_matter_only_if_used(values, message):
    table = pl.DataFrame({"y": Y, "a": X[:, 0], "odd": values})
    assert_array_equal(from_formula("y ~ . - odd", table, eval_env=ENV).exog, X[:, :1])
    with pytest.raises((ValueError, TypeError), match=f"'odd'.*{message}"):
        from_formula("y ~ .", table, eval_env=ENV)


@pytest.mark.parametrize("kind", ["array", "matrix"])
@pytest.mark.parametrize("layout", ["dok", "lil", "bsr", "dia", "coo"])
def test_every_sparse_format(layout, kind):
    container = getattr(sparse, f"{layout}_{kind}")
    design = from_arrays(container(Y[:, None]), container(X), offset=container(Y[:, None]))
    assert_array_equal(design.exog.toarray(), X)
    assert_array_equal([design.endog, design.offset], [Y, Y])
    assert_array_equal(design.new_rows(container(X[:2]), [2], offset=0).exog, X[:2, 2:])


def test_a_refused_number_is_shown_in_full():
    y = np.append(Y[1:], 1000000.5)
    with pytest.raises(ValueError, match=r"is 1000000\.5 in row 11"):
        robpen.DPD(y, X, family="negative_binomial")
    with pytest.raises(ValueError, match=r"is 1000000\.5 in row 11"):
        robpen.DPD(np.c_[y, y], X, family="binomial")
    assert from_arrays(1000001 + Y % 2, X, kind="binomial").success == "1000002"
