"""Held-out predictions without refitting from the start, for convex penalties.

Given the rows' weights, such a fit is penalized least squares with a unique solution. So a fold
needs no search: the fit to all the rows tells it the scales, and which rows are outliers.
"""

from robpen.penalties import ElasticNet, Lasso
from robpen.selection.cross_validation import CrossValidation
from robpen.selection.shortcuts.left_out import LeaveOneOut, Linearized
from robpen.selection.shortcuts.one_step import BY_NAME
from robpen.selection.shortcuts.squares import is_squares
from robpen.solver.specification import Specification

# The lasso's folds hold a copy of the columns, of at most this many cells.
_COPIED_CELLS = 20_000_000


def shortcut(spec: Specification, criterion: str, one_out: bool) -> type[CrossValidation] | None:
    """The quick form of a cross-validation of shrunken fits, if there is one.

    With ``one_out``, single rows may be left out in place of the folds.
    """
    loss = spec.loss
    penalty = spec.penalty
    whole = spec.missing_cells is None and not spec.factors and loss.normalize
    if not whole or not isinstance(penalty, Lasso | ElasticNet):
        return None
    if penalty.ridge == 1:
        kind = LeaveOneOut if is_squares(loss) else Linearized
        return kind if one_out and loss.family.smooth and spec.groups.count == 1 else None
    small = spec.X.shape[0] * len(spec.groups.order) <= _COPIED_CELLS
    return BY_NAME[criterion] if is_squares(loss) and small else None
