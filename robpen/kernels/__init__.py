"""Compiled linear algebra on small dense matrices.

numba's cache does not notice an edit to a helper in another file: after changing one, delete the
``__pycache__`` folders.
"""
