"""Compiled linear algebra on small dense matrices.

numba's cache does not notice an edit to a helper in another file: after changing ``cholesky.py``,
delete this folder's ``__pycache__``.
"""
