"""A fit on its rows, as the numbers that put it back there without a search.

So the residuals, the flags and the influences of a loaded fit are those of the saved coefficients,
whatever a later version would select.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from robpen.adaptation import Verdict
from robpen.arrays import Array, Index
from robpen.columns.groups import Groups
from robpen.columns.scaled import Columns
from robpen.families import Rows
from robpen.levels import Levels
from robpen.report.choice import Choice
from robpen.report.estimates import Solution
from robpen.report.record import FitRecord
from robpen.results.run import Run
from robpen.selection.procedure import penalty_derivatives
from robpen.solver.objective import Fit, Objective, Status
from robpen.solver.problem import Problem, Solver
from robpen.solver.shrinkage import Shrinkage
from robpen.storage.model import model_of, procedure_of

#: What the fit has made of the rows, by its name in a file.
ROWS = {"freq": "freq", "weight": "weight", "gross": "gross", "stretch": "relative_sigma"}
#: The groups of its columns.
GROUPS = ("order", "bounds", "factor", "curved")
#: What it has chosen.
CHOICE = (
    *("penalty", "lam", "criterion", "refitted", "unpenalized", "selected", "needed"),
    *("scale_held", "max_steps", "confounders"),
)


def fit_state(run: Run) -> dict[str, Any]:
    """The fit of a run. Its coefficients are in the units of the columns."""
    record = run.record
    estimate = run.estimate
    columns = record.columns
    rows = record.rows
    verdict = record.verdict
    problem = estimate.problem
    divergence = None
    if record.by_likelihood:
        divergence = Solution(record.used, record.divergence_coef, np.nan)
    fits = {"reported": record.fit, "penalized": estimate.solution, "start": problem.robust}
    return {
        "loss": record.loss,
        "named_loss": record.named,
        "cov_type": record.cov_type,
        "dependence": record.dependence,
        "alpha_table": record.alpha_table,
        "spread": record.spread,
        "rows": {stored: getattr(rows, name) for stored, name in ROWS.items()},
        "absorbed": rows.levels,
        "groups": {name: getattr(columns.distinct, name) for name in GROUPS},
        "smoothing": columns.smoothing,
        "scaling_weights": columns.weights,
        "centered": columns.groups.heredity is not None,
        "fits": {name: _solution(columns, fit) for name, fit in fits.items()},
        "given_start": problem.given and _solution(columns, problem.given),
        "floor": problem.floor,
        "least_scale": 0.0,
        "choice": {name: getattr(record.choice, name) for name in CHOICE},
        "wrong": verdict and verdict.wrong,
        "screened_spread": verdict and verdict.spread,
        "divergence": divergence,
    }


def _solution(columns: Columns, fit: Fit) -> dict[str, Any]:
    prior = None
    if fit.restraint is not None or fit.separation is not None:
        on_all = fit.status is Status.SEPARATED and fit.separation is None
        prior = "on all slopes" if on_all else "where needed"
    return {
        "groups": fit.groups,
        "coef": columns.to_user(fit.groups, fit.coef),
        "effects": fit.effects,
        "scale": fit.scale,
        "shape": fit.shape,
        "status": fit.status.value,
        "prior": prior,
    }


@dataclass(frozen=True)
class _Bounded(Objective):
    """An objective whose scale may have a further lower bound. On it, the scale has no error."""

    least_scale: float

    @cached_property
    def scale_range(self) -> tuple[float, float]:
        low, high = self.loss.family.scale_range(self.rows)
        return low + self.least_scale, high


class Fitted:
    """The model of a file that holds its data, and on demand its fit."""

    def __init__(self, state: dict[str, Any]) -> None:
        self.state = state
        self._fit = state["fit"]
        self.model = model_of(state["design"], state["model"])
        #: The design on the rows of the fit.
        self.design, keep = self.model.design.complete_in(self._fit["choice"]["needed"])
        self._keep = slice(None) if keep is None else keep

    @cached_property
    def run(self) -> Run:
        """The whole procedure, run again for what only its search can give."""
        procedure = procedure_of(self.model, self.state["procedure"])
        return Run.of(self.model.design, procedure, self._fit["cov_type"])

    def _of_the_run(self, name: str) -> Any:
        return getattr(self.run.record.choice, name)

    @cached_property
    def _solver(self) -> Solver:
        state = self._fit
        spec = self.model.specification
        made = {ROWS[stored]: values for stored, values in state["rows"].items()}
        rows = replace(spec.rows.take(self._keep), **made, levels=state["absorbed"])
        X = spec.X[self._keep] if state["centered"] else self.design.exog
        heredity = spec.groups.heredity if state["centered"] else None
        groups = Groups(**state["groups"], heredity=heredity).repeated(spec.groups.count)
        columns = Columns(X, groups, state["scaling_weights"], spec.standardize)
        columns.smoothing = state.get("smoothing")
        objective = _Bounded(state["loss"], rows, state["least_scale"])
        return Solver(objective, columns, state["choice"]["max_steps"])

    def _at(self, solution: dict[str, Any]) -> Fit:
        """The rows' state under a saved solution."""
        solver = self._solver
        chosen = solution["groups"]
        scale = solution["scale"]
        coef = solver.columns.from_user(chosen, solution["coef"])
        solver = replace(solver, objective=solver.objective.at_shape(solution.get("shape")))
        fit = _with_effects(solver, chosen, coef, scale, solution["effects"])
        return replace(fit, status=Status(solution["status"]))

    def _reported(self, solution: dict[str, Any], shrinkage: Shrinkage | None) -> Fit:
        """The same, with all that its errors need."""
        solver = self._solver
        fit = self._at(solution)
        chosen = fit.groups
        coef = fit.coef
        scale = fit.scale
        if solution["prior"] == "on all slopes":
            return replace(fit, restraint=solver.weak_prior(len(coef), scale))
        if solution["prior"] is None and solver.objective.loss.family.smooth:
            return fit
        # Solving from here finds where a prior or a bound acts, and the scores of rows at a kink.
        anchored = replace(solver.objective.rows, anchor=fit.eta)
        solver = replace(solver, objective=Objective(solver.objective.loss, anchored))
        held = scale * fit.status.floored
        found = solver.fit(chosen, coef, scale, shrinkage and shrinkage.take(chosen), held)
        return replace(found, status=fit.status)

    def record(self) -> FitRecord:
        """The record of the saved fit."""
        state = self._fit
        solver = self._solver
        fits = self._fit["fits"]
        choice = state["choice"]
        divergence = state["divergence"]
        shrinkage = None
        if not choice["refitted"]:
            given = state["given_start"] and self._at(state["given_start"])
            problem = Problem(solver, self._at(fits["start"]), state["floor"], given)
            shrinkage = problem.shrinkage(choice["penalty"], choice["lam"])
        fit = self._reported(fits["reported"], shrinkage)
        verdict = None
        penalized = self._at(fits["penalized"])
        if state["wrong"] is not None:
            verdict = Verdict(state["wrong"], state["screened_spread"])
            fit = fit if divergence is None else fit.without(verdict.wrong)
        found_again: dict[str, Any] = {
            f"find_{name}": partial(self._of_the_run, name)
            for name in ("path", "held_out_variance", "inclusion", "dense")
        }
        return FitRecord(
            design=self.design,
            objective=solver.objective,
            columns=solver.columns,
            fit=fit,
            choice=Choice(**choice, solution=penalized, **found_again),
            cov_type=state["cov_type"],
            dependence=state["dependence"],
            alpha_table=state["alpha_table"],
            named=state["named_loss"],
            left_open=self.model.left_open,
            spread=state["spread"],
            penalty_derivatives=partial(penalty_derivatives, fit, shrinkage),
            verdict=verdict,
            find_divergence=divergence and partial(Solution, *divergence),
        )


def _with_effects(
    solver: Solver, chosen: Index, coef: Array, scale: float, effects: Array | None
) -> Fit:
    """The rows' state under some coefficients, and those of any absorbed levels."""
    rows: Rows = solver.objective.rows
    levels: Levels | None = rows.levels
    if levels is None or effects is None:
        return solver.at(chosen, coef, scale)
    fixed = replace(rows, offset=rows.offset + levels.at(effects), levels=None)
    solver = replace(solver, objective=Objective(solver.objective.loss, fixed))
    return replace(solver.at(chosen, coef, scale), effects=np.asarray(effects))
