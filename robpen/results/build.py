"""From what the selection returns to the record of the fit."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from robpen.arrays import Array, Index
from robpen.averaging.on_demand import Averaging
from robpen.averaging.record import by_column
from robpen.columns.groups import INTERCEPT
from robpen.inference.alpha import ALPHAS, AlphaTable
from robpen.inference.held_out import eta_variance
from robpen.inference.procedure import Outcome, Procedure
from robpen.inputs import Design
from robpen.levels import REFERENCE
from robpen.report.choice import Choice
from robpen.report.coefficients import Coefficients
from robpen.report.dependence import for_rare_dummies
from robpen.report.estimates import Solution
from robpen.report.labels import coefficient_names
from robpen.report.record import FitRecord
from robpen.results.path import label_path
from robpen.selection.procedure import Estimate, Options
from robpen.solver.objective import Status
from robpen.solver.problem import Problem
from robpen.solver.specification import Specification


def build_record(
    design: Design, procedure: Procedure, outcome: Outcome, averaging: Averaging, cov_type: str
) -> FitRecord:
    """The record of the fit that is reported."""
    spec, estimate, alpha_table, verdict = outcome
    objective = estimate.problem.objective.at_shape(estimate.reported.shape)
    columns = estimate.problem.columns
    fit = estimate.reported
    find_divergence = None
    if verdict is not None and verdict.divergence is not None:
        fit = fit.without(verdict.wrong)
        find_divergence = partial(_divergence, verdict.divergence, fit.groups)
    design, keep = design.complete_in(estimate.needed)
    dependence = spec.dependence
    if keep is not None:
        objective = replace(objective, rows=objective.rows.take(keep))
        fit = fit.on_rows(keep)
        columns = columns.on_rows(keep)
        dependence = dependence and dependence.take(keep)
        verdict = verdict and replace(verdict, wrong=verdict.wrong[keep])
    record = FitRecord(
        design=design,
        objective=objective,
        columns=columns,
        fit=fit,
        choice=_choice(design, spec, procedure.options, estimate, averaging),
        cov_type=cov_type,
        dependence=dependence,
        alpha_table=None if alpha_table is None else _label_alphas(design, alpha_table),
        named=procedure.spec.loss,
        left_open=procedure.left_open,
        spread=spec.spread,
        penalty_derivatives=partial(estimate.penalty_derivatives, estimate.reported),
        verdict=verdict,
        find_divergence=find_divergence,
    )
    return replace(record, dependence=for_rare_dummies(record))


def _divergence(problem_on: Callable[[Index], Problem], chosen: Index) -> Solution:
    problem = problem_on(chosen)
    own = Coefficients(problem.columns, problem.objective.rows, problem.robust)
    return Solution(own.used, own.values, problem.robust.scale)


def _choice(
    design: Design, spec: Specification, options: Options, estimate: Estimate, averaging: Averaging
) -> Choice:
    problem = estimate.problem
    penalty = estimate.penalty
    path = estimate.path
    refitted = not estimate.is_shrunken(estimate.reported)
    dense = bool(options.splits) or (penalty is not None and penalty.ridge > 0)
    asked = spec.unadjusted()
    forced = asked.groups.columns(asked.groups.forced)[:: asked.groups.count]
    kept, selected = (
        np.concatenate([forced[:0], *(f.columns[f.columns != REFERENCE] for f in factors)])
        for factors in ([f for f in asked.factors if not f.random], estimate.search.factors)
    )
    chooses = spec.adjustment is not None or any(factor.random for factor in spec.factors)
    return Choice(
        penalty=spec.penalty if chooses else penalty,
        lam=estimate.lam,
        criterion=options.criterion if path is None else path.criterion.name,
        solution=estimate.solution,
        refitted=refitted,
        unpenalized=np.append(forced[forced != INTERCEPT], kept),
        selected=np.append(
            spec.groups.columns(spec.groups.with_parents(estimate.reported.groups)), selected
        ),
        needed=estimate.needed,
        scale_held=dense and not refitted and problem.robust.status is Status.CONVERGED,
        max_steps=spec.max_steps,
        confounders=None if spec.adjustment is None else spec.adjustment.columns,
        find_path=partial(label_path, design, path, options.workers),
        find_held_out_variance=partial(eta_variance, spec, options, estimate),
        find_inclusion=partial(_inclusion, design, spec, estimate, averaging),
        find_dense=partial(_dense, estimate, averaging),
    )


def _selects(estimate: Estimate) -> bool:
    """Whether the fit is a sound one on a support that was chosen."""
    sound = estimate.reported.status in (Status.CONVERGED, Status.HELD, Status.SEPARATED)
    return estimate.path is not None and sound and not estimate.is_shrunken(estimate.reported)


def _dense(estimate: Estimate, averaging: Averaging) -> bool:
    return _selects(estimate) and averaging.is_dense()


def _inclusion(
    design: Design, spec: Specification, estimate: Estimate, averaging: Averaging
) -> Array | None:
    if not (_selects(estimate) or spec.adjustment):
        return None
    found = averaging.at_a_glance(spec.groups.with_parents(estimate.reported.groups))
    if found is None:
        return None
    return by_column(spec.groups, averaging.search.factors, found, len(design.names))


def _label_alphas(design: Design, table: AlphaTable) -> pd.DataFrame:
    errors = {"squared_bias": table.squared_bias, "variance": table.variance}
    errors |= {"mse": table.squared_bias + table.variance, "scale": table.scales}
    index = pd.Index(ALPHAS, name="alpha")
    coefs = pd.DataFrame(table.coefs, index, coefficient_names(design, table.columns))
    return pd.concat([pd.DataFrame(errors, index), coefs.add_prefix("coef_")], axis=1)
