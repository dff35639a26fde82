"""The kinds of robpen's own values that a file can hold: their names there, and their fields.

This table is the format. A class may be renamed or rebuilt, as long as these kinds still load.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

from robpen import densities, families, losses, penalties
from robpen.adaptation import Freedom
from robpen.averaging.background import Axes
from robpen.averaging.errors import PredictorErrors
from robpen.averaging.record import AverageRecord, StandIns
from robpen.columns.spread import Spread
from robpen.densities import empirical, tails
from robpen.dependence import Clusters, Serial
from robpen.families import extended, other_links, quasi
from robpen.families.linked import Linked
from robpen.inference.effects import LevelErrors
from robpen.inference.errors import Errors
from robpen.inference.scatter import Scatter
from robpen.inputs import Design
from robpen.inputs.curves import Basis
from robpen.inputs.expression import Expression
from robpen.inputs.layout import Block, Layout, Part
from robpen.inputs.references import Reference
from robpen.inputs.source import Source
from robpen.inputs.subset import Subset
from robpen.inputs.variable import Variable
from robpen.levels import Absorbed, Factor, Levels
from robpen.models import PenalizedModel
from robpen.report.choice import Selection
from robpen.report.estimates import Solution
from robpen.report.figures import Figures
from robpen.report.summary import Account
from robpen.storage import plain

#: By kind: the class, and the names of its fields.
RECORDS: dict[str, tuple[type, str]] = {
    # The data, and the recipe for new rows.
    "design": (
        Design,
        "endog trials exog intercept names terms factors endog_name success rows dropped offset "
        "freq_weights sampling_weights var_weights gaps lost empty classes censored leaks "
        "ordered _layout _source",
    ),
    "layout": (Layout, "names blocks block_of"),
    "block": (Block, "start parts"),
    "part": (Part, "variable names first contrast basis"),
    "basis": (Basis, "knots values low high"),
    "variable": (Variable, "name expression width levels counts gap"),
    "expression": (Expression, "name code columns objects memory training"),
    "reference": (Reference, "module name"),
    "source": (Source, "index keep offsets spare inputs ones named subset"),
    "subset": (Subset, "whole positions"),
    # Families and the densities of their errors.
    "linear": (families.LocationScale, "density"),
    "censored": (families.Censored, "density logged"),
    "binomial": (families.Binomial, "link_name"),
    "beta_binomial": (families.BetaBinomial, "link_name dispersion"),
    "quasi_binomial": (quasi.QuasiBinomial, "link_name phi"),
    "multinomial": (families.Multinomial, "classes"),
    "ordinal": (families.Ordinal, "link_name gaps anchor"),
    "poisson": (families.Poisson, ""),
    "quasi_poisson": (quasi.QuasiPoisson, "phi"),
    "negative_binomial": (families.NegativeBinomial, "dispersion"),
    "gamma": (families.Gamma, "dispersion"),
    "quasi_gamma": (quasi.QuasiGamma, "dispersion phi"),
    "tweedie": (families.Tweedie, "dispersion power free_power typical"),
    "zero_inflated": (families.ZeroInflated, "base share"),
    "amounts": (extended.Amounts, ""),
    "shares": (extended.Shares, "link_name"),
    "linked": (Linked, "base link shift"),
    "power_link": (other_links.Power, "typical power"),
    "log_of_measurement": (other_links.LogOfMeasurement, "typical"),
    "log_of_chance": (other_links.LogOfChance, "typical"),
    "chance": (other_links.Chance, "typical"),
    "normal": (densities.Normal, ""),
    "laplace": (densities.Laplace, ""),
    "logistic": (densities.Logistic, ""),
    "student": (densities.StudentT, "df"),
    "skewed": (densities.Skewed, "skewness"),
    "censored_normal": (tails.TailedNormal, ""),
    "extreme_value": (tails.ExtremeValue, ""),
    "empirical": (empirical.Empirical, "probabilities values"),
    # Losses and penalties.
    "dpd": (losses.DensityPower, "family normalize alpha"),
    "log_dpd": (losses.LogDensityPower, "family normalize alpha"),
    "renyi": (losses.RenyiPseudodistance, "family normalize alpha"),
    "minimum_distance": (losses.MinimumDistance, "family normalize c bound"),
    "bregman": (losses.BregmanDivergence, "family normalize q variance"),
    "l0": (penalties.L0, ""),
    "scad": (penalties.SCAD, "a"),
    "mcp": (penalties.MCP, "gamma"),
    "lasso": (penalties.Lasso, ""),
    "adaptive_lasso": (penalties.AdaptiveLasso, "weights"),
    "scad_weighted_lasso": (penalties.SCADWeightedLasso, "a"),
    "elastic_net": (penalties.ElasticNet, "l1_ratio"),
    "ridge": (penalties.Ridge, ""),
    "left_open": (Freedom, "alpha spread dispersion zeros"),
    "clusters": (Clusters, "codes strata jackknife"),
    "serial": (Serial, "lags"),
    # The estimates.
    "solution": (Solution, "used coef scale"),
    "selection": (Selection, "penalty lam unpenalized confounders"),
    "figures": (Figures, "variance inflation llf aic bic rsquared"),
    "account": (Account, "title alerts model influence remarks table"),
    "spread": (Spread, "columns low high center scale coef"),
    "scatter": (Scatter, "family dispersion spread shift"),
    "errors": (
        Errors,
        "mapping parameters matrix freedom indefinite from_levels levels directions "
        "levels_at_bounds",
    ),
    "level_errors": (LevelErrors, "absorbed factor squares"),
    "absorbed": (Absorbed, "levels weights ridge"),
    "levels": (Levels, "factors"),
    "factor": (Factor, "codes columns random"),
    # The average.
    "average": (
        AverageRecord,
        "centered_coef overlap mean_if_in error_if_in inclusion term_of stand_ins center deviation "
        "errors scale between_clusters rows sound outliers dense settled shape",
    ),
    "stand_ins": (StandIns, "columns probability"),
    "predictor_errors": (
        PredictorErrors,
        "columns center digits unit background background_variance",
    ),
    "axes": (Axes, "columns center scale rotation basis"),
}
# The attributes that have other names than their fields.
_ATTRIBUTES = {("design", "gaps"): "missing_cells"}
_KIND_OF = {kind: name for name, (kind, _) in RECORDS.items()}
#: The classes that users extend. A file names such a class, and holds its attributes.
PLUG_INS = (families.Family, densities.Density, penalties.Penalty, losses.Loss, PenalizedModel)


class UnknownClass(Exception):
    """A plug-in's class has not been defined in this session."""


def fields_of(value: Any, name: str) -> tuple[str, dict[str, Any]]:
    """A value's kind and fields. Any other object is referred to, if need be by its ``name``."""
    if (kind := _KIND_OF.get(type(value))) is not None:
        return kind, {field: getattr(value, own) for field, own in _attributes_of(kind).items()}
    if isinstance(value, PLUG_INS):
        return "plug_in", {"name": type(value).__qualname__, "attributes": _attributes(value)}
    for kind, entry in plain.KINDS.items():
        if isinstance(value, entry.classes):
            return kind, entry.fields(value)
    return fields_of(Reference.of(value, name), name)


def _attributes_of(kind: str) -> dict[str, str]:
    """The attribute behind each field of a kind."""
    names = RECORDS[kind][1].split()
    return {name.lstrip("_"): _ATTRIBUTES.get((kind, name), name) for name in names}


def _attributes(plug_in: Any) -> dict[str, Any]:
    """Its attributes, but for those that it caches under the name of a property."""
    return {
        key: value
        for key, value in vars(plug_in).items()
        if not isinstance(getattr(type(plug_in), key, None), cached_property)
    }


def value_of(kind: str, fields: dict[str, Any]) -> Any:
    """The value of some kind that has these fields."""
    if kind == "plug_in":
        value: Any = object.__new__(defined_class(fields["name"]))
        vars(value).update(fields["attributes"])
        return value
    if kind in plain.KINDS:
        return plain.KINDS[kind].build(**fields)
    # A field that a file lacks has its default.
    given = {own: fields[field] for field, own in _attributes_of(kind).items() if field in fields}
    value = RECORDS[kind][0](**given)
    return _with_shared_variables(value) if kind == "layout" else value


def _with_shared_variables(layout: Layout) -> Layout:
    """A file repeats a variable in each block that has it. In a layout it is one object."""
    first: dict[str, Variable] = {}
    for block in layout.blocks:
        for at, part in enumerate(block.parts):
            variable = first.setdefault(part.variable.name, part.variable)
            block.parts[at] = part._replace(variable=variable)
    return layout


def defined_class(name: str) -> type:
    """The latest plug-in of this name. Nothing is imported, since that would run code."""
    found = [each for base in PLUG_INS for each in _subclasses(base) if each.__qualname__ == name]
    if not found:
        raise UnknownClass(name)
    return found[-1]


def _subclasses(base: type) -> Iterator[type]:
    each: type
    for each in base.__subclasses__():
        yield each
        yield from _subclasses(each)
