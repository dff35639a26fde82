"""Dense and sparse arrays: no copies, the column of ones, and the per-row arguments."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from robpen.inputs import from_arrays

X = np.random.default_rng(0).normal(size=(12, 3))
Y = np.arange(12.0)
CONTAINERS = [np.array, np.ndarray.tolist, sparse.csr_matrix, sparse.coo_array, pd.DataFrame]


def dense(matrix):
    return matrix.toarray() if sparse.issparse(matrix) else matrix


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("ones", [None, 0, -1])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_read_only_file_of_huge_values_is_not_copied(tmp_path, dtype, order, ones):
    values = np.full((2000, 500), np.finfo(dtype).max, dtype, order)
    if ones is not None:
        values[:, ones] = 1
    np.save(tmp_path / "x.npy", values)
    mapped = np.load(tmp_path / "x.npy", mmap_mode="r")
    tracemalloc.start()
    design = from_arrays(np.zeros(2000), mapped)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.shares_memory(design.exog, mapped)
    assert peak < values.size / 2


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("position", [0, 1, 3])
def test_a_column_of_ones_is_the_intercept(container, position):
    given = np.insert(X, position, 1, axis=1)
    design = from_arrays(Y, container(given), intercept=False)
    assert design.intercept
    assert sparse.issparse(design.exog) == sparse.issparse(container(given))
    assert_array_equal(dense(design.exog), X)
    assert design.locate([j for j in range(4) if j != position], "keep").tolist() == [0, 1, 2]
    with pytest.raises(ValueError, match="is the intercept"):
        design.locate(position, "keep")
    for new in (container(given), given, X, sparse.csr_array(X)):
        assert_array_equal(design.new_rows(new, [2, 0]).exog, X[:, [2, 0]])
    assert_array_equal(design.new_rows(X[4], [1]).exog, X[4:5, 1:2])
    with pytest.raises(ValueError, match="2 columns, but the model was given 3"):
        design.new_rows(X[:, :2], [0])


@pytest.mark.parametrize("container", CONTAINERS)
def test_nearly_all_ones_is_a_predictor(container):
    design = from_arrays(Y, container(1 * (Y < 11)[:, None]), intercept=False)
    assert (design.intercept, design.exog.shape) == (False, (12, 1))


@pytest.mark.parametrize("container", CONTAINERS)
def test_missing_and_infinite_cells(container):
    given = X.copy()
    given[[2, 5], 1] = np.nan
    with pytest.raises(ValueError, match=r"'(x2|1)' \(2\).*row 2"):
        from_arrays(Y, container(given))
    design = from_arrays(Y, container(given), missing="drop", offset=Y)
    assert design.dropped.tolist() == [2, 5]
    assert_array_equal(dense(design.exog), X[design.rows])
    assert_array_equal(design.offset, design.endog)
    given[7, 1:] = np.inf, -np.inf
    with pytest.raises(ValueError, match=r"'(x2|1)' is inf in row 7"):
        from_arrays(Y, container(given), missing="drop")


def test_masked_cells_are_missing():
    y, x = np.ma.masked_equal(Y, 3), np.ma.masked_equal(X, X[5, 1])
    assert from_arrays(y, x, missing="drop").dropped.tolist() == [3, 5]


def test_repeated_sparse_entries_are_summed_in_a_copy():
    given = sparse.csc_array(([2.0, 3.0], [0, 0], [0, 2]), shape=(12, 1))
    assert from_arrays(Y, given).exog.data.tolist() == [5]
    assert given.data.tolist() == [2, 3]


def test_one_predictor_and_none():
    design = from_arrays(Y, X[:, 0])
    assert design.names.tolist() == ["x1"]
    assert_array_equal(design.new_rows(X[:, 1], [0]).exog, X[:, 1:2])
    for exog in (None, X[:, :0], np.ones(12), pd.DataFrame(index=range(12))):
        design = from_arrays(Y, exog)
        assert design.exog.shape == design.new_rows(np.ones((12, 1)), []).exog.shape == (12, 0)


def test_frames_are_matched_by_name_and_arrays_by_position():
    frame = pd.DataFrame(X, columns=list("abc")).assign(g=["u", "v"] * 6)
    design = from_arrays(Y, frame)
    assert design.locate([3, "b"], "keep").tolist() == [0, 2]
    for new in (frame[["b", "g"]], frame.to_numpy()):
        assert_array_equal(design.new_rows(new, [0, 2]).exog, design.exog[:, [0, 2]])
    assert_array_equal(design.new_rows(frame.iloc[1], [0, 2]).exog, design.exog[1:2, [0, 2]])
    assert_array_equal(from_arrays(Y, X).new_rows(frame[list("abc")], [1]).exog, X[:, 1:2])


def test_the_per_row_arrays_are_private():
    design = from_arrays(Y, X, offset=Y, freq_weights=Y)
    for values in (design.endog, design.offset, design.freq_weights):
        assert_array_equal(values, Y)
        assert values.flags.writeable and not np.shares_memory(values, Y)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"endog": Y[:5]}, "endog has 5 rows, but exog has 12"),
        ({"endog": X}, "3 columns"),
        ({"endog": None}, "endog must hold"),
        ({"endog": [], "exog": None}, "no rows"),
        ({"exog": X[None]}, r"shape \(1, 12, 3\)"),
        ({"exog": X * 1j}, "real numbers"),
        ({"exog": [[1, 2], [3]]}, "same length"),
        ({"exog": X.astype(str)}, "numbers as text"),
        ({"freq_weights": Y - 1}, "freq_weights.*-1 in row 0"),
        ({"freq_weights": 0 * Y}, "freq_weights is zero"),
        ({"freq_weights": "w"}, "freq_weights"),
        ({"exposure": Y}, "exposure must be positive.*row 0"),
        ({"offset": Y[:3]}, "offset has 3 values"),
        ({"missing": "none"}, "'drop', 'raise'"),
    ],
)
def test_bad_arguments_are_named(change, message):
    with pytest.raises((ValueError, TypeError), match=message):
        from_arrays(**{"endog": Y, "exog": X} | change)
