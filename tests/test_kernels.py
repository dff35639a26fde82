"""The compiled passes and products, against NumPy."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse

from robpen.arrays import MAD_TO_SD
from robpen.columns import passes
from robpen.columns.bulk import Bulk
from robpen.kernels.cholesky import aliased, least_squares
from robpen.kernels.gram import quadratic_forms, weighted_gram

quick = settings(derandomize=True, deadline=None, max_examples=30, database=None)
seeds = st.integers(0, 2**32 - 1)


@quick
@given(seeds, st.sampled_from([np.ascontiguousarray, np.asfortranarray, sparse.csc_array]))
def test_a_pass_equals_arithmetic_on_a_standardized_copy(seed, layout):
    rng = np.random.default_rng(seed)
    n, p = rng.integers(1, 300), rng.integers(1, 9)
    X, center, scale = rng.standard_normal((n, p)).round(), rng.random(p), 0.5 + rng.random(p)
    Z = ((X - center) / scale).T
    Z[np.abs(Z) > 2] = 0
    columns, some, vectors = rng.integers(p, size=4), rng.integers(n, size=7), rng.random((2, n))
    for rows in (slice(None), slice(1, 150), some):
        found = passes.standardized(layout(X), columns, center[columns], scale[columns], 2, rows)
        assert_allclose(found, Z[columns][:, rows])
    found = passes.products(layout(X), vectors, center, scale, (passes.SIGNED, passes.SQUARED), 2)
    assert_allclose(found, [Z @ vectors[0], Z**2 @ vectors[1]], atol=1e-10)


@quick
@given(seeds, st.integers(1, 60))
def test_a_bulk_is_the_median_and_that_of_the_nonzero_deviations(seed, n):
    rng = np.random.default_rng(seed)
    X = (rng.exponential(size=(n, 4)) * [0.3, 1, 10, 1000]).round()
    bulk = Bulk.of(X, np.ones(n), True)
    assert_allclose(bulk.center, np.median(X, axis=0))
    for column, center, spread in zip(X.T, bulk.center, bulk.spread, strict=True):
        deviations = np.sort(np.abs(column - center)[column != center])
        middle = deviations[(len(deviations) - 1) // 2] if len(deviations) else 0
        assert_allclose(spread, MAD_TO_SD * middle)


@quick
@given(seeds, st.sampled_from([1, 7, 50, 110]), st.sampled_from([300, 4500]))
def test_weighted_least_squares_at_any_width(seed, k, n):
    rng = np.random.default_rng(seed)
    Z, weights, y = rng.standard_normal((k, n)), rng.random(n), rng.standard_normal(n)
    gram, roots = weighted_gram(Z, weights), np.sqrt(weights)
    assert_allclose(gram, (Z * weights) @ Z.T, atol=1e-9)
    assert_allclose(quadratic_forms(gram, Z), np.sum(gram @ Z * Z, axis=0))
    coef = np.linalg.lstsq((Z * roots).T, y * roots, rcond=None)[0]
    assert_allclose(least_squares(Z, weights, y), coef, atol=1e-10)
    Z = np.vstack([Z, Z[0] - 2 * Z[-1]])
    assert np.flatnonzero(aliased(weighted_gram(Z, weights))).tolist() == [k]
    assert_allclose(least_squares(Z, weights, y), np.append(coef, 0), atol=1e-10)
