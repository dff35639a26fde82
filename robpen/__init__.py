"""Robust sparse regression with standard errors."""
