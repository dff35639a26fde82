"""A model and its call of ``fit``, as the arguments that make them again."""

from dataclasses import replace
from typing import Any

from robpen.columns.spread import FITTED
from robpen.inference.procedure import Procedure
from robpen.inputs import Design
from robpen.models import PenalizedModel
from robpen.penalties import AdaptiveLasso
from robpen.selection.procedure import Options
from robpen.storage.archive import Refusal
from robpen.storage.kinds import UnknownClass, defined_class

#: The arguments of ``fit`` that decide its result, as the options hold them.
OPTIONS = ("lams", "criterion", "refit", "start", "splits", "seed", "leave_one_out")


def model_state(model: Any) -> dict[str, Any]:
    """The arguments of a model. Each column has the number of its group, and its penalty weight."""
    spec = model.specification
    group_of = spec.groups.of_columns(len(model.design.names))
    return {
        "class": type(model).__qualname__,
        "formula": model.formula,
        "loss": spec.loss,
        "auto_alpha": model._auto_alpha,
        "penalty": model.penalty,
        "auto_penalty": model._auto_penalty,
        "groups": group_of,
        "penalty_weights": spec.groups.factor[group_of],
        "spread": model._spread,
        "standardize": spec.standardize,
        "left_open": model.left_open,
    }


def model_of(design: Design, state: dict[str, Any]) -> PenalizedModel:
    """The model that has these arguments."""
    try:
        kind: Any = defined_class(state["class"])
    except UnknownClass as unknown:
        raise Refusal(f"uses your class {unknown}. Import that before you call load.") from None
    loss = state["loss"]
    penalty = state["penalty"]
    spread = state["spread"]
    own = {name: getattr(loss, name.removeprefix("norm_")) for name in kind.loss_arguments}
    # MDLasso's loss marks a constant that is left to the data by NaN.
    arguments = {name: None if value != value else value for name, value in own.items()}
    if state["auto_alpha"]:
        arguments["alpha"] = "auto"
    if penalty is not None:
        arguments |= {"groups": state["groups"], "penalty_weights": state["penalty_weights"]}
    if spread is not None:
        arguments["spread"] = ["fitted" if j == FITTED else design.names[j] for j in spread]
    # An adaptive lasso's own weights are among the penalty weights already.
    penalty = AdaptiveLasso() if isinstance(penalty, AdaptiveLasso) else penalty
    model = kind(
        design,
        family=loss.family,
        penalty="auto" if state["auto_penalty"] else penalty,
        standardize=state["standardize"],
        **arguments,
    )
    model.formula = state["formula"]
    model.left_open = state["left_open"]
    return model


def procedure_state(procedure: Procedure) -> dict[str, Any]:
    """The arguments of ``fit``."""
    spec = procedure.spec
    options = procedure.options
    return {name: getattr(options, name) for name in OPTIONS} | {
        "penalty": spec.penalty,
        "normalize_loss": spec.loss.normalize,
        "maxiter": spec.max_steps,
        "dependence": spec.dependence,
    }


def procedure_of(model: PenalizedModel, state: dict[str, Any]) -> Procedure:
    """What ``fit`` runs under these arguments."""
    spec = replace(
        model.specification,
        loss=replace(model.specification.loss, normalize=state["normalize_loss"]),
        penalty=state["penalty"],
        max_steps=state["maxiter"],
        dependence=state["dependence"],
    )
    return model.procedure(spec, Options(**{name: state[name] for name in OPTIONS}))
