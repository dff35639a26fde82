"""A fit beside maximum likelihood on the same columns."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from robpen.arrays import Array, Mask
from robpen.families import Family, ZeroInflated
from robpen.families.base import FLAG_PROBABILITY
from robpen.inference.clusters import clustered
from robpen.inference.equations import Equations
from robpen.inference.sandwich import Sandwich
from robpen.losses import DensityPower
from robpen.solver.objective import Objective
from robpen.solver.problem import Solver


@dataclass(frozen=True)
class Comparison:
    """The two fits share their rows, so the error of their difference comes from that of their
    influence functions. All is in standardized coefficients."""

    sandwich: Sandwich
    solver: Solver
    #: The family that the user named.
    named: Family

    @cached_property
    def plain(self) -> Sandwich:
        """The sandwich of the maximum likelihood fit."""
        own = self.sandwich.equations
        family, rows = own.objective.loss.family, replace(own.objective.rows, stretch=None)
        # Only beside the same zeros does the intercept mean the same.
        family = family if isinstance(family, ZeroInflated) else self.named
        objective = Objective(DensityPower(family, 0.0), replace(rows, gross=None))
        start = own.fit.groups, own.fit.coef, objective.first_scale(own.fit.eta)
        fit = replace(self.solver, objective=objective).fit(*start)
        return replace(self.sandwich, equations=_Unshaped(objective, own.take, fit))

    def errors(self, mapping: Array) -> Array:
        """The standard errors of the differences in these combinations of the coefficients."""
        k, rows = mapping.shape[1], self.solver.objective.rows
        gaps = mapping @ (self.sandwich.influence[:k] - self.plain.influence[:k]) / rows.effective
        sizes = np.abs(gaps).max(axis=1) + 1e-300
        gaps /= sizes[:, None]
        if self.sandwich.clusters is None:
            return sizes * np.sqrt(gaps**2 @ (rows.mass * rows.relative))
        return sizes * np.sqrt(
            np.abs(clustered(gaps, rows.mass, self.sandwich.clusters).diagonal())
        )


class _Unshaped(Equations):
    """Equations that take the family's shape as given."""

    with_shape = False


def stand_apart(tails: tuple[Array, Array], flags: Mask, mass: Array) -> bool:
    """Whether the flagged rows are more than chance gives, and do not run on from the rest.

    A tail that runs on thins out: more of its rows lie 3 to 4 sigma out than 4 to 5.
    """
    scores = -special.ndtri(np.minimum(*tails).clip(1e-300, 0.5))
    near, far = (mass @ (flags & (scores > edge) & (scores <= edge + 1)) for edge in (3, 4))
    chance = FLAG_PROBABILITY * mass.sum()
    many = special.gammainc(np.array([mass @ flags, near]) + 1e-9, chance) < 0.01
    return bool(many[0] and not (many[1] and near > far))
