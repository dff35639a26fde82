"""Frames as people have them: dtypes, missing cells, text, responses and new rows."""

import io
from decimal import Decimal

import numpy as np
import pandas as pd
import patsy
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from robpen.exceptions import MissingDataWarning
from robpen.inputs import from_arrays, from_formula

CARS = "MPG ~ . - Maker - Model - Type"


def build(formula, data, **options):
    return from_formula(formula, data, eval_env=patsy.EvalEnvironment.capture(), **options)


def assert_same(design, expected):
    assert design.names.tolist() == expected.names.tolist()
    assert_array_equal(design.exog, expected.exog)
    assert_array_equal(design.endog, expected.endog)


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "y": rng.normal(size=60),
            "x": rng.normal(size=60),
            "k": np.arange(60) % 7 + 1,
            "g": ["b", "a", "c"] * 20,
            "flag": [True, False] * 30,
        }
    )


@pytest.mark.parametrize("gap", [False, True])
@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        *[("g", dtype) for dtype in (object, "string", pd.ArrowDtype(pa.string()), "category")],
        ("g", pd.CategoricalDtype(["_unused", "a", "b", "c"], ordered=True)),
        *[("flag", dtype) for dtype in (object, "boolean", "bool[pyarrow]", "category")],
        *[("k", dtype) for dtype in (object, "Int64", "UInt8", "Float64", "float32")],
        ("k", "int64[pyarrow]"),
    ],
)
def test_dtypes_give_one_design(data, name, dtype, gap):
    formula = "y ~ . + I(k**3):flag + I(g == 'a'):x"
    other = data.astype({name: dtype})
    if gap:
        other.loc[4, name] = np.nan if dtype == "float32" else pd.NA
    expected = build(formula, data.drop(index=[4] * gap))
    assert_same(build(formula, other), expected)
    new = expected.new_rows(other, np.arange(len(expected.names))).exog
    assert_array_equal(new[~np.isnan(new).any(axis=1)], expected.exog)


@pytest.mark.parametrize(
    "convert",
    [
        pl.from_pandas,
        lambda data: pl.from_pandas(data).with_columns(pl.col("k").cast(pl.Decimal(9, 2))),
        lambda data: pl.from_pandas(data).with_columns(pl.col("g").cast(pl.Categorical)),
        pa.Table.from_pandas,
        lambda data: data.to_dict("list"),
        lambda data: data.to_records(index=False),
        lambda data: data.assign(k=[Decimal(k) for k in data.k]),
    ],
)
def test_other_containers(data, convert):
    expected = build("y ~ .", data)
    assert_same(build("y ~ .", convert(data)), expected)
    assert_same(from_arrays(data.y, convert(data.drop(columns="y"))), expected)


def test_one_level_factors_and_constants(data):
    design = build("y ~ x + c + one + x:c", data.assign(c="same", one=1))
    assert design.names.tolist() == ["x", "one"]
    assert design.terms == {}


def test_exactly_the_incomplete_rows_go(data):
    data = data.astype({"k": "Int64"}).assign(w=1.0, unused=np.nan)
    for row, name in enumerate(["y", "x", "k", "g", "w"]):
        data.loc[2 * row, name] = None
    data.index = np.arange(60) // 2
    complete = data.dropna(subset=["y", "x", "k", "g", "w"])
    design = build("y ~ center(x) + k + g", data, freq_weights="w")
    assert design.dropped.tolist() == [0, 1, 2, 3, 4]
    assert design.rows.equals(complete.index)
    assert_allclose(design.exog[:, 2], complete.x - data.x.mean())
    assert len(design.freq_weights) == 55
    new = design.new_rows(data[["x"]], design.locate("center(x)", "columns"))
    assert new.index.equals(data.index)
    assert_allclose(new.exog[:, 0], data.x - data.x.mean())
    with pytest.raises(ValueError, match=r"'k' \(1\).*row 0.*missing='drop'"):
        build("y ~ k", data, missing="raise")


@pytest.mark.parametrize("formula", ["y ~ .", "y ~ center(x)", "x ~ k", "y ~ x:g"])
def test_infinity_names_its_column(data, formula):
    data.loc[7, "x"] = -np.inf
    with pytest.raises(ValueError, match="'x' is -inf in row 7"):
        build(formula, data)


def test_a_mostly_missing_column(data):
    data.loc[12:, "x"] = np.nan
    with pytest.warns(MissingDataWarning, match=r"48 of 60 rows.*'x' \(48\)") as caught:
        assert len(build("y ~ .", data).rows) == 12
    assert caught[0].filename == __file__
    data.loc[2:, "x"] = np.nan
    with pytest.raises(ValueError, match=r"'x' \(58\).*Too few"):
        build("y ~ .", data)


def test_new_rows_in_any_arrangement(data):
    design = build("y ~ g * x + C(k) + flag", data)
    columns = np.arange(len(design.names))
    reordered = data.assign(g=pd.Categorical(data.g, ["c", "z", "b", "a"]), extra="?")
    assert_array_equal(design.new_rows(reordered.iloc[:, ::-1], columns).exog, design.exog)
    for row in (data[5:6], data.loc[5], data.loc[5].to_dict(), pl.from_pandas(data[5:6])):
        assert_array_equal(design.new_rows(row, columns).exog, design.exog[5:6])
    assert design.new_rows(data[:0], columns).exog.shape == (0, len(columns))
    assert design.new_rows(data[[]], columns[:0]).exog.shape == (60, 0)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"g": "z"}, "'g' has the level 'z' in row 0"),
        ({"k": 9}, r"'C\(k\)' has the level 9"),
        ({"x": "1,5"}, "'x'.*'1,5'"),
        ({"x": np.inf}, "'x' is inf"),
    ],
)
def test_bad_new_rows(data, change, message):
    design = build("y ~ g + x + C(k)", data)
    with pytest.raises(ValueError, match=message):
        design.new_rows(data.assign(**change), np.arange(len(design.names)))


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["1,5", "2,25", "3"] * 20, "'1,5'.*decimal=','"),
        ([f"{k % 10} kg" for k in range(60)], "'0 kg'.*strip"),
        ([f"${k % 3}.50" for k in range(60)], r"'\$0.50'.*strip"),
        (["?"] + [str(k % 4) for k in range(59)], r"na_values=\['\?'\]"),
        (["?"] + [k / 7 for k in range(59)], r"na_values=\['\?'\]"),
        (["1.5", "2"] * 30, "to_numeric"),
        (["1.5", "2", "#DIV/0!"] * 20, "na_values"),
        (["no", "no ", "yes"] * 20, "'no' and 'no '"),
        (["no", "Yes", "yes"] * 20, "'Yes' and 'yes'"),
        ([f"id{k}" for k in range(60)], "identifier.*'id0'"),
        (pd.Categorical([f"id{k}" for k in range(60)]), "identifier"),
        (pd.date_range("2020-01-01", periods=60), "dates.*2020-01-01"),
        (["2020-01-01", "2020-02-01"] * 30, "dates.*2020-01-01"),
        (pd.to_timedelta([1, 2] * 30, "D"), "dates or times"),
    ],
)
def test_columns_that_are_not_factors(data, values, message):
    data["odd one"] = values
    with pytest.raises(ValueError, match=rf"(?s)'odd one'.*{message}.*- Q\('odd one'\)"):
        build("y ~ .", data)
    with pytest.raises(ValueError, match=f"'odd one'.*{message}"):
        from_arrays(data.y, data.drop(columns="y"))
    assert len(build("y ~ . - Q('odd one')", data).names) == 5
    assert len(build("y ~ C(Q('odd one'))", data).names) == data["odd one"].nunique() - 1


@pytest.mark.parametrize(
    "levels",
    [
        [f"state {k}" for k in range(50)],
        ["AA", "Aa", "aa"],
        ["10 mg", "20 mg", "50 mg"],
        ["18-24", "25-34", "35-44", "45-54", "55-64", "65+"],
        ["1st", "2nd", "3rd", "4th", "5th", "6th", "7th", "8th"],
        ["1A", "1B", "2A", "2B", "3A", "3B"],
    ],
)
def test_ordinary_factors_are_accepted(levels):
    labels = np.append(np.random.default_rng(0).choice(levels[1:], 999), levels[0])
    assert len(build("y ~ .", {"y": np.arange(1000), "g": labels}).names) == len(levels) - 1


def test_binary_responses_agree(data):
    labels = data.flag.map({True: "yes", False: "no"})
    for y, success in [
        (data.flag * 1, None),
        (data.flag, "True"),
        (labels, "yes"),
        (data.flag + 1, "2"),
        (pd.Categorical(data.flag.map({True: "a", False: "b"}), ["b", "unused", "a"]), "a"),
    ]:
        for design in (
            build("y ~ x", data.assign(y=y), kind="binomial"),
            from_arrays(y, data.x, kind="binomial"),
        ):
            assert_array_equal(design.endog, data.flag)
            assert (design.success, design.trials) == (success, None)
    with pytest.raises(ValueError, match='family="binomial"'):
        from_arrays(labels, None)
    with pytest.raises(ValueError, match=r"'g' must have two labels.*'a', 'b', 'c'"):
        build("g ~ x", data, kind="binomial")
    with pytest.raises(ValueError, match=r"must be from 0 to 1.*2 in row 1"):
        build("k ~ x", data, kind="binomial")


def test_binomial_counts(data):
    data = data[["x", "k"]].assign(total=9)
    for design in (
        build("k + I(total - k) ~ .", data, kind="binomial"),
        from_arrays(np.c_[data.k, 9 - data.k], data.x, kind="binomial"),
    ):
        assert design.names.tolist() == ["x"]
        assert_array_equal(design.endog, data.k)
        assert_array_equal(design.trials, data.total)
    for counts, message in [([1, -1], "-1"), ([0.5, 1], "0.5"), ([0, 0], "no trials.*0")]:
        with pytest.raises(ValueError, match=f"{message} in row 1"):
            from_arrays([[1, 1], counts], None, kind="binomial")


def test_offsets_by_name_leave_the_dot_and_are_read_from_new_data(data):
    design = build("y ~ .", data, offset="x", exposure="k")
    assert design.names.tolist() == ["g[T.b]", "g[T.c]", "flag[T.True]"]
    assert_allclose(design.offset, data.x + np.log(data.k))
    assert_allclose(design.new_rows(data[:3], [0]).offset, design.offset[:3])
    assert_allclose(design.new_rows(data[:3], [0], exposure=1).offset, data.x[:3])
    with pytest.raises(ValueError, match="pass exposure="):
        build("y ~ x", data, exposure=data.k).new_rows(data, [0])


def test_per_row_aligns_with_the_kept_rows(data):
    data.loc[3, "y"] = np.nan
    data["site"] = data.g.where(data.index != 9)
    design = build("y ~ k", data)
    kept = data.k.drop(index=3)
    for values in ("k", data.k, kept, data.k.tolist(), kept.to_numpy()):
        assert_array_equal(design.per_row(values, "groups"), kept)
    data.loc[0, "g"] = "edited"
    assert design.per_row("g", "groups")[:4].tolist() == ["b", "a", "c", "a"]
    for values, message in [
        ("site", "groups is missing in row 9"),
        ("sight", "groups.*Did you mean 'site'"),
        ([1, 2], "groups has 2 values"),
        (data.k[::-1], "groups have different indexes"),
    ]:
        with pytest.raises(ValueError, match=message):
            design.per_row(values, "groups")


def test_indexes_must_agree(data):
    backwards = data.k[::-1]
    for call in (
        lambda: from_arrays(backwards, data[["x"]]),
        lambda: build("y ~ x", data, freq_weights=backwards),
        lambda: build("y ~ k", {"y": data.y, "k": backwards}),
    ):
        with pytest.raises(ValueError, match="different indexes"):
            call()


def test_files_read_with_the_wrong_options(data):
    def read(text, **options):
        return build("y ~ .", pd.read_csv(io.StringIO(text), **options))

    text = data.to_csv(index=False)
    assert_same(read(text + ",,,,\n" * 2), read(text))
    for wrong, options, message in [
        (data.to_csv(index=False, sep=";"), {}, "sep=';'"),
        (data.to_csv(index=False, sep=";", decimal=","), {"sep": ";"}, "decimal=','"),
        ("Results\n" + text, {}, "title"),
        ("Results,,,,\n,,,,\n" + text, {}, "title"),
    ]:
        with pytest.raises(ValueError, match=message):
            read(wrong, **options)


def test_topgear(real_data):
    cars = real_data("topgear.csv")
    with pytest.raises(ValueError, match=r"`\. - Model - Type`"):
        build("MPG ~ .", cars)
    design = build(CARS, cars)
    assert design.rows.equals(cars.dropna().index)
    assert len(design.dropped) == 55
    new = design.new_rows(cars, np.arange(len(design.names)))
    assert_array_equal(new.exog[design.rows], design.exog)
    assert "Maker" in build("MPG ~ . - Model - Type", cars).terms
