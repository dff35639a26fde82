"""What the user has left to the data."""

from dataclasses import dataclass

#: The default alpha. The linear model is then 92% efficient, and resists a third of far rows.
USUAL = 0.3


@dataclass(frozen=True)
class Freedom:
    """Each is true where the argument of that name was left at its default, and could matter."""

    #: Whether maximum likelihood on the sound rows may be reported in place of the divergence.
    alpha: bool = False
    #: What the selection and the prediction intervals may allow for, beyond the named model.
    spread: bool = False
    dispersion: bool = False
    zeros: bool = False
