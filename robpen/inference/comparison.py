"""A fit beside maximum likelihood on the same columns."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from robpen.arrays import Array
from robpen.families import Family
from robpen.families.quasi import has_density
from robpen.inference.equations import Equations
from robpen.inference.sandwich import Sandwich
from robpen.losses import DensityPower
from robpen.selection.procedure import penalty_derivatives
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
    #: How many observations each row stands for, whether or not the fit has set it aside.
    counts: Array

    @cached_property
    def maximum_likelihood(self) -> Sandwich:
        """The sandwich of the maximum likelihood fit."""
        own = self.sandwich.equations
        family = own.objective.loss.family
        family = family if not has_density(family) or family.shape is not None else self.named
        rows = replace(own.objective.rows, freq=self.counts, relative_sigma=None, gross=None)
        objective = Objective(DensityPower(family, 0.0), rows)
        start = own.fit.groups, own.fit.coef, objective.first_scale(own.fit.eta)
        fit = replace(self.solver, objective=objective).fit(*start)
        smoothed = penalty_derivatives(replace(fit, restraint=None), None)
        return replace(self.sandwich, equations=Equations(objective, own.take, fit, smoothed))

    def errors(self, mapping: Array) -> Array:
        """The standard errors of the differences in these combinations of the coefficients."""
        k = mapping.shape[1]
        rows = self.maximum_likelihood.equations.objective.rows
        own = self.sandwich.influence[:k] / self.solver.objective.rows.effective
        gaps = mapping @ (own - self.maximum_likelihood.influence[:k] / rows.effective)
        sizes = np.abs(gaps).max(axis=1) + 1e-300
        gaps /= sizes[:, None]
        if (dependence := self.sandwich.dependence) is None:
            return sizes * np.sqrt(gaps**2 @ (rows.mass * rows.relative))
        return sizes * np.sqrt(np.abs(dependence.variances(gaps * rows.mass, rows.freq)))
