"""The warnings and errors that robpen raises besides ``ValueError`` and ``TypeError``."""


class RobpenWarning(UserWarning):
    """Base of every warning from robpen."""


class MissingDataWarning(RobpenWarning):
    """Missing cells cost a large share of the rows."""


class ConvergenceWarning(RobpenWarning):
    """The iterations stopped before they met the tolerance."""


class ExactFitWarning(RobpenWarning):
    """Half of the rows or more lie exactly on the fit, so sigma is zero."""


class CollapseWarning(RobpenWarning):
    """The scale was held up, because the fit would otherwise shrink onto a few rows."""


class SeparationWarning(RobpenWarning):
    """Some columns predict the response perfectly, so their coefficients are infinite."""


class InferenceWarning(RobpenWarning):
    """Some standard errors cannot be computed for this fit, or cannot be trusted."""


class CollapseError(ValueError):
    """Sigma collapsed towards zero at every lambda, so there is no fit to return."""
