"""Arrays give the same numbers however they lie in memory, and whichever workers read them."""

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import robpen
from robpen import parallel
from robpen.columns import passes
from robpen.inputs import from_arrays
from robpen.parallel import Workers

X = np.random.default_rng(0).normal(size=(40, 5))
Y = 2 * X[:, 0] + np.random.default_rng(1).normal(size=40)


def field(values, lead):
    """`values` as a field of a record array, after a field of the dtype `lead`."""
    records = np.zeros(len(values), [("id", lead), ("x", values.dtype, values.shape[1:])])
    records["x"] = values
    return records["x"]


LAYOUTS = {
    "rows four bytes apart": lambda: field(X, "i4"),
    "columns four bytes apart": lambda: field(X.T, "i4").T,
    "float32 a byte apart": lambda: field(X.astype(np.float32), "i1"),
    "rows a cell apart": lambda: field(X, "i8"),
    "one column": lambda: field(X[:, :1], "i4"),
    "unaligned": lambda: np.frombuffer(b"\0" + X.tobytes(), offset=1).reshape(X.shape),
    "reversed": lambda: X[::-1, ::-1].copy()[::-1, ::-1],
    "every other cell": lambda: np.repeat(X, 2, axis=1)[:, ::2],
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_strides_give_least_squares(layout):
    given = LAYOUTS[layout]()
    plain = np.array(given, dtype=float)
    assert_allclose(passes.products(given, Y[None], 0.0, 1.0)[0], Y @ plain)
    params = robpen.DPD(Y, given, alpha=0, penalty=None).fit().params
    assert_allclose(params, np.linalg.lstsq(np.c_[np.ones(40), plain], Y, rcond=None)[0])


def test_workers_see_a_memory_map_as_the_caller_does(tmp_path):
    def mapped(name, values, mode):
        np.save(tmp_path / name, values)
        return np.load(tmp_path / f"{name}.npy", mmap_mode=mode)

    edited, cells = mapped("edited", 0 * X, "c"), mapped("cells", np.ones(X.size), "c")
    edited[:], cells[:] = X, X.ravel("F")
    pattern = sparse.csc_array(X)
    given = [
        mapped("transposed", X.T.copy(), "r").T,
        mapped("reversed", X[::-1].copy(), "r")[::-1],
        edited,
        sparse.csc_array((cells, pattern.indices, pattern.indptr)),
    ]
    tasks = [(from_arrays(Y, matrix).exog, np.arange(5)) for matrix in given]
    for seen in Workers(2).map(passes.dense, tasks, "reading"):
        assert_array_equal(seen.T, X)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("backend", ["multiprocessing", "threading"])
def test_cross_validation_under_other_backends(backend):
    model = robpen.DPD(Y, X, alpha=0, penalty="lasso")
    alone = model.fit(criterion="cv", cv=3, refit=False)
    with joblib.parallel_config(backend=backend):
        shared = model.fit(criterion="cv", cv=3, refit=False, n_jobs=2)
    assert_array_equal(shared.params, alone.params)


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_the_bar_counts_finished_tasks(monkeypatch, n_jobs):
    steps = []

    class Bar(parallel.tqdm):
        def update(self, n):
            steps.append(n)
            self.n += n

    monkeypatch.setattr(parallel, "tqdm", Bar)
    with joblib.parallel_config(backend="threading"):
        assert Workers(n_jobs).map(abs, [(-k,) for k in range(5)], "") == list(range(5))
    assert max(steps) == 1 and 4 <= sum(steps) <= 5
