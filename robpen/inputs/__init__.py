"""From formulas, frames and arrays to the numbers that a model is fitted to."""

from robpen.inputs.build import from_arrays, from_formula
from robpen.inputs.record import Design, NewRows

__all__ = ["Design", "NewRows", "from_arrays", "from_formula"]
