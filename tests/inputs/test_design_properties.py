"""Properties over random frames and random formulas."""

import traceback
from pathlib import Path

import numpy as np
import pandas as pd
import patsy
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from robpen.inputs import from_formula

ENV = patsy.EvalEnvironment([{"np": np}])
SEEDED = settings(derandomize=True, deadline=None, database=None, max_examples=120)

_rng = np.random.default_rng(0)
DATA = pd.DataFrame(_rng.uniform(1, 2, (12, 3)), columns=["a", "y", "b"]).assign(
    g=list("uvw") * 4, k=[1, 2, 2, 3] * 3, h=[True, False] * 6
)
ATOMS = ["@", "@", "a", "b", "g", "h", "k", "C(k)", "np.log(a)", "C(g, Sum)", "bs(b, df=3)"]


def combine(parts):
    operators = st.sampled_from(["+", "+", "-", ":", "*", "/"])
    return st.one_of(
        st.tuples(parts, operators, parts).map(" ".join),
        st.tuples(parts, operators, parts).map(lambda pieces: f"({' '.join(pieces)})"),
        st.tuples(parts, st.integers(1, 3)).map(lambda pieces: "({})**{}".format(*pieces)),
    )


right_sides = st.tuples(
    st.sampled_from(["", "", "0 + ", "-1 + ", "1 + "]),
    st.recursive(st.sampled_from(ATOMS), combine, max_leaves=4),
    st.sampled_from(["", "", " - 1", " + 0", " + 1", " - 0"]),
).map("".join)


def check_against_patsy(right):
    expected = patsy.dmatrix(right.replace("@", "(a + b + g + k + h)"), DATA, ENV)
    names = expected.design_info.column_names
    design = from_formula("y ~ " + right.replace("@", "."), DATA, eval_env=ENV)
    assert ["Intercept"] * design.intercept + design.names.tolist() == names
    assert_allclose(design.exog, np.asarray(expected)[:, int(design.intercept) :])


@SEEDED
@given(right_sides)
def test_dot_expansion_equals_patsy(right):
    check_against_patsy(right)


KINDS = [
    (st.floats(), "float64"),
    (st.sampled_from([0, 1, -9999, 1e300, 0.5]), "float64"),
    (st.floats(-9, 9, width=32), "float32"),
    (st.sampled_from([0, 1, 2, 3, 4, None]), "Int64"),
    (st.sampled_from([True, False, True, None]), "boolean"),
    (st.sampled_from(["a", "b", "a", None]), "category"),
    (st.sampled_from(["a", "b", "", "1,5", None]), "string"),
    (st.sampled_from([1, 2.5, True, "?", None, pd.NA, pd.NaT, (1, 2), [3], b"x", 1j]), object),
    (st.sampled_from(["2020-01-01", None]), "datetime64[ns]"),
]
NAMES = st.sampled_from(["y", "C", "a b", "Intercept", 0, "0", ("t", 1), None]) | st.text(
    max_size=3
)


@st.composite
def frames(draw):
    n_rows = draw(st.integers(0, 12))
    kinds = [draw(st.sampled_from(KINDS[1:5])), *draw(st.lists(st.sampled_from(KINDS), max_size=3))]
    columns = [
        pd.Series(draw(st.lists(cells, min_size=n_rows, max_size=n_rows)), dtype=dtype)
        for cells, dtype in kinds
    ]
    names = pd.Index(["y", *(draw(NAMES) for _ in kinds[1:])], dtype=object)
    return pd.concat(columns, axis=1).set_axis(names, axis=1)


def check_frame(frame, formula, binomial):
    before = frame.copy()
    try:
        design = from_formula(formula, frame, eval_env=ENV, binomial=binomial)
    except (ValueError, TypeError) as error:
        origin = traceback.extract_tb(error.__traceback__)[-1]
        assert Path(origin.filename).parent.name == "inputs" and origin.line.startswith("raise")
        return
    assert frame.equals(before)
    assert np.isfinite(design.exog).all() and np.isfinite(design.endog).all()
    assert design.exog.shape == (len(frame) - len(design.dropped), len(set(design.names)))
    new = design.new_rows(frame.loc[design.rows], np.arange(len(design.names)))
    assert_array_equal(new.exog, design.exog)


frame_cases = frames(), st.sampled_from(["y ~ .", "y ~ . - 1", "y ~ .**2"]), st.booleans()


@pytest.mark.filterwarnings("ignore::robpen.exceptions.MissingDataWarning")
@SEEDED
@given(*frame_cases)
def test_any_frame_gives_a_finite_design_or_our_own_error(frame, formula, binomial):
    check_frame(frame, formula, binomial)
