"""Held-out predictions without refitting from the start, for convex penalties and normal errors.

Given the rows' robustness weights, such a fit is penalized least squares with a unique solution. So
a fold needs no search: the fit to all the rows tells it the scales, and which rows are outliers.
"""

from robpen.selection.shortcuts.left_out import LeaveOneOut
from robpen.selection.shortcuts.one_step import BY_NAME, OneStep
from robpen.selection.shortcuts.squares import applies

__all__ = ["BY_NAME", "LeaveOneOut", "OneStep", "applies"]
