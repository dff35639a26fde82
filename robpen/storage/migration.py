"""From the pickles of formats 1 and 2 to the tree of values that today's format holds.

Format 1 is what version 0.2.0 saved. Its classes are never loaded: they arrive as inert stand-ins,
from which their numbers are read.
"""

import io
from collections.abc import Mapping
from typing import IO, Any

import numpy as np

from robpen.arrays import Array, against_first
from robpen.storage import archive, kinds
from robpen.storage.fitted import CHOICE, ROWS
from robpen.storage.model import OPTIONS
from robpen.storage.pickles import Inert, Reader

# The kind of today that each of the old classes became. Their attributes are its fields.
_OLD_NAMES = """
    Design design, Layout layout, Block block, Part part, Variable variable, Source source,
    Subset subset, LocationScale linear, Censored censored, Binomial binomial, Gamma gamma,
    BetaBinomial beta_binomial, Multinomial multinomial, Poisson poisson, Skewed skewed,
    NegativeBinomial negative_binomial, ZeroInflated zero_inflated, Normal normal, StudentT student,
    Laplace laplace, Logistic logistic, TailedNormal censored_normal, ExtremeValue extreme_value,
    QuasiBinomial quasi_binomial, QuasiPoisson quasi_poisson, QuasiGamma quasi_gamma,
    Empirical empirical, DensityPower dpd, LogDensityPower log_dpd, RenyiPseudodistance renyi,
    MinimumDistance minimum_distance, BregmanDivergence bregman, L0 l0, SCAD scad, MCP mcp,
    Lasso lasso, AdaptiveLasso adaptive_lasso, SCADWeightedLasso scad_weighted_lasso, Ridge ridge,
    ElasticNet elastic_net, Freedom left_open, Spread spread, Scatter scatter, Levels levels,
    Factor factor, Expression expression
"""
_KINDS = {old: new for old, new in map(str.split, _OLD_NAMES.split(","))}
# The fields that the old classes lack.
_ABSENT = {"leaks": (), "ordered": False, "memory": None, "confounders": None, "basis": None}


def read(file: IO[bytes], namespace: Mapping[str, Any]) -> dict[str, Any]:
    """The tree of values for a pickle of results."""
    old = Reader(file).load()
    if (getattr(old, "module", None), type(old).__name__) != ("robpen.results.results", "Results"):
        raise archive.Refusal(f"holds a {type(old).__name__}, not robpen's results.", TypeError)
    migration = _Migration(namespace)
    parts = migration.without_data(old) if old.model is None else migration.with_data(old)
    return {"holds": "results", "average": None} | parts


class _Migration:
    def __init__(self, namespace: Mapping[str, Any]) -> None:
        self._namespace = namespace

    def value(self, old: Any, name: str = "") -> Any:
        """Today's form of a stand-in that has a kind, or of a container of such."""
        if type(old) in (list, tuple):
            return type(old)(self.value(item, name) for item in old)
        if type(old) is dict:
            return {key: self.value(item, key) for key, item in old.items()}
        if isinstance(old, type) and issubclass(old, Inert):
            importable = old.module != "__main__"
            return self._reference(old.module if importable else None, old.__name__, name)
        if not isinstance(old, Inert):
            return old
        called = type(old).__name__
        if old.module.startswith("robpen.") and called in _KINDS:
            return archive.built(_KINDS[called], self._fields(old, _KINDS[called]), self._namespace)
        if called == "loads":
            # The objects of a formula's code are a pickle within the pickle.
            return self.value(Reader(io.BytesIO(old.arguments[0])).load())
        if called == "subimport":
            return self._reference(old.arguments[0], None, name)
        if name in ("family", "base", "density", "penalty"):
            return self._plug_in(old)
        return self._reference(None, None, name)

    def _fields(self, old: Inert, kind: str) -> dict[str, Any]:
        names = kinds.RECORDS[kind][1].split()
        given = _ABSENT | dict(zip(names, old.arguments, strict=False)) | vars(old)
        given["training"] = given.get("_training")
        return {name.lstrip("_"): self.value(given[name], name) for name in names}

    def _reference(self, module: str | None, own: str | None, name: str) -> Any:
        fields = {"module": module, "name": name if module is None else own}
        return archive.built("reference", fields, self._namespace)

    def _plug_in(self, old: Inert) -> Any:
        attributes = {key: value for key, value in vars(old).items() if key != "arguments"}
        fields = {"name": type(old).__name__, "attributes": self.value(attributes)}
        return archive.built("plug_in", fields, self._namespace)

    def without_data(self, old: Any) -> dict[str, Any]:
        """Such a pickle has the coefficients' errors and the printed summary, but no covariance."""
        record = old._record
        summary = old._summary
        names = "loss", "coef", "scale", "unit_weight", "spread", "errors", "freedom", "separated"
        kept = {name: self.value(getattr(record, name), name) for name in names}
        design = self.value(record.design)
        columns = np.append(np.full(int(design.intercept), -1), record.slopes)
        scatter = {"family": kept["loss"].family, "dispersion": None, "shift": 0.0}
        scatter = kinds.value_of("scatter", scatter | {"spread": kept["spread"]})
        selection = {"penalty": self.value(old.penalty, "penalty"), "lam": old.lam}
        selection |= {"unpenalized": columns[:0], "confounders": None}
        remarks = [note.partition("] ")[2] for note in summary.notes]
        account = vars(summary) | {"remarks": remarks, "table": summary.coefficients}
        kept |= {
            "used": np.repeat(columns, design.predictors),
            "n": record.df_resid + len(columns),
            "unbounded": np.full(len(record.coef), record.separated),
            "scatter": self.value(vars(record).get("scatter")) or scatter,
            "selection": kinds.value_of("selection", selection),
            "account": kinds.value_of("account", account),
            **{name: getattr(old, name) for name in ("cov_type", "nobs", "converged")},
        }
        return {"design": design, "estimates": kept}

    def with_data(self, old: Any) -> dict[str, Any]:
        """Such a pickle has no errors. They are computed at its coefficients, from its rows."""
        model = old.model
        spec = old._spec
        record = old._record
        groups = model.specification.groups
        group_of = np.zeros(len(model.design.names) + 1, np.intp)
        group_of[groups.order] = np.repeat(np.arange(len(groups.factor)), np.diff(groups.bounds))
        arguments = {
            "class": type(model).__name__,
            "formula": model.formula,
            "loss": model.specification.loss,
            "auto_alpha": model._auto_alpha,
            "penalty": model.penalty,
            "auto_penalty": model._auto_penalty,
            "groups": group_of[:-1],
            "penalty_weights": groups.factor[group_of[:-1]],
            "spread": model._spread,
            "standardize": spec.standardize,
            "left_open": model.left_open,
        }
        procedure = {name: getattr(old._options, name) for name in OPTIONS} | {
            "penalty": spec.penalty,
            "normalize_loss": spec.loss.normalize,
            "maxiter": spec.max_steps,
            "dependence": _clusters(spec.clusters),
        }
        # Whatever of these the fit had computed stands as it was.
        known = vars(record.choice).keys() & {"inclusion", "held_out_variance"}
        estimates = {name: getattr(record.choice, name) for name in known}
        parts = {"design": model.design, "model": arguments, "procedure": procedure}
        return self.value(parts | {"fit": _fit(old), "estimates": estimates})


def _clusters(codes: Array | None) -> Any:
    fields = {"codes": codes, "strata": None, "jackknife": False}
    return None if codes is None else kinds.value_of("clusters", fields)


def _fit(old: Any) -> dict[str, Any]:
    record = old._record
    estimate = old._estimate
    columns = record.columns
    rows = record.objective.rows
    problem = estimate.problem
    verdict = vars(record).get("verdict")
    fits = {"reported": record.fit, "penalized": estimate.solution, "start": problem.robust}
    choice = _ABSENT | vars(record.choice) | {"needed": estimate.needed}
    return {
        "loss": record.objective.loss,
        "named_loss": record.named,
        "cov_type": record.cov_type,
        "dependence": _clusters(record.clusters),
        "alpha_table": record.alpha_table,
        "spread": record.spread,
        "rows": {name: getattr(rows, name) for name in ROWS},
        "absorbed": rows.levels,
        "groups": {name: getattr(columns.distinct, name) for name in ("order", "bounds", "factor")},
        "scaling_weights": columns.weights,
        "centered": False,
        "fits": {name: _solution(columns, fit) for name, fit in fits.items()},
        "given_start": problem.given and _solution(columns, problem.given),
        "floor": problem.floor,
        # For tied responses, format 1 gave sigma a lower bound.
        "least_scale": vars(record.objective.loss.family).get("least", 0.0),
        "choice": {name: choice[name] for name in CHOICE},
        "wrong": verdict and verdict.wrong,
        "screened_spread": verdict and verdict.spread,
        "divergence": _divergence(record) if verdict and verdict.divergence else None,
    }


def _divergence(record: Any) -> Any:
    """Format 2 has the divergence's coefficients beside the fit's only if they had been shown."""
    used = record.coefficients.used
    coef = vars(record).get("divergence_coef", np.full(len(used), np.nan))
    return kinds.value_of("solution", {"used": used, "coef": coef, "scale": np.nan})


def _solution(columns: Any, fit: Any) -> dict[str, Any]:
    status = fit.status.arguments[0]
    prior = "on all slopes" if status == "separated" else "where needed"
    return {
        "groups": fit.groups,
        "coef": _in_user_units(columns, fit),
        "effects": fit.effects,
        "scale": fit.scale,
        "status": status,
        "prior": None if fit.restraint is None else prior,
    }


def _in_user_units(columns: Any, fit: Any) -> Array:
    """The old coefficients go with centered and scaled columns, rotated within their groups."""
    groups = columns.distinct
    count = columns.groups.count
    owner = np.repeat(np.arange(len(groups.factor)), np.diff(groups.bounds))
    positions = np.flatnonzero(np.isin(owner, fit.groups))
    own = groups.order[positions]
    coef = fit.coef.reshape(len(positions), count)
    if count > 1:
        coef = coef @ against_first(count).T
    if columns._rotation is not None:
        coef = columns._rotation[positions][:, positions].T @ coef
    coef = coef / columns.scale[own, None]
    if len(own) and own[0] == -1:
        coef[0] -= columns.center[own] @ coef
    return coef.ravel()
