"""Figures of a fit."""


class Plots:
    """The plotting methods of the results."""
