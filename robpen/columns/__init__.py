"""Scaled access to the design matrix and its groups of columns: arrays only."""
