"""From formulas, frames and arrays to the numbers that a model is fitted to."""

from robpen.design.build import from_arrays, from_formula
from robpen.design.record import Design, NewRows

__all__ = ["Design", "NewRows", "from_arrays", "from_formula"]
