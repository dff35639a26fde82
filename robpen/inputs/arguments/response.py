"""The arguments that describe the response: its family, errors, dispersion, zeros and spread."""

from dataclasses import replace
from typing import Any

import numpy as np
from statsmodels.genmod import families as sm

from robpen import densities
from robpen.arrays import Array, Index, Mask
from robpen.columns.spread import FITTED
from robpen.densities.tails import ExtremeValue
from robpen.families import (
    BetaBinomial,
    Binomial,
    Censored,
    Family,
    Gamma,
    LocationScale,
    Multinomial,
    NegativeBinomial,
    Ordinal,
    Poisson,
    Rows,
    Tweedie,
    ZeroInflated,
)
from robpen.families.base import trials_of
from robpen.families.classes import Classes
from robpen.families.extended import Amounts, Shares
from robpen.families.linked import base_of, linked_like
from robpen.inputs import Design
from robpen.inputs.arguments.checks import choice, flag, listed, number
from robpen.inputs.arguments.links import of_binomial, with_link
from robpen.inputs.messages import in_full, row_name

_FAMILIES = {
    "gaussian": sm.Gaussian,
    "binomial": sm.Binomial,
    "poisson": sm.Poisson,
    "gamma": sm.Gamma,
    "negative_binomial": sm.NegativeBinomial,
    "tweedie": sm.Tweedie,
}
_OWN: dict[str, Family] = {
    "multinomial": Multinomial(),
    "ordinal": Ordinal(),
    "weibull": Censored(ExtremeValue(), logged=True),
    "lognormal": Censored(logged=True),
}
# Squares of numbers beyond this overflow. A robust loss needs only the bulk of y to be within it.
_LARGEST = 1e100


def read_family(family: Any, errors: Any, dispersion: Any) -> Family:
    """The family that the three arguments describe, before the data have had their say."""
    errors = "normal" if is_auto(errors) else errors
    if isinstance(family, Family):
        if errors != "normal" or dispersion is not None:
            raise ValueError(
                f"family is a {type(family).__name__} object, which takes neither errors= nor "
                "dispersion=. Give those to its constructor."
            )
        if family.predictors > 1 and not isinstance(family, Multinomial):
            raise ValueError(f"family: {family.name} has several linear predictors; use one.")
        return family
    if isinstance(family, str) and family in _OWN:
        if errors != "normal" or dispersion is not None:
            raise ValueError(f"family={family!r} takes neither errors= nor dispersion=.")
        return _OWN[family]
    name = next((name for name, kind in _FAMILIES.items() if type(family) is kind), None)
    if name is None:
        other = "one of those from statsmodels, or an instance of a robpen.families.Family"
        name = choice("family", family, [*_FAMILIES, *_OWN], other)
    # statsmodels sets alpha to 1 when none is given.
    elif name == "negative_binomial" and dispersion is None and family.alpha != 1:
        dispersion = family.alpha
    link = getattr(family, "link", None)
    power = getattr(family, "var_power", None)
    return with_link(_named(name, of_binomial(link), errors, dispersion, power), link)


def _named(name: str, link: str, errors: Any, dispersion: Any, power: float | None) -> Family:
    """A family of the generalized linear model. The link is for a binomial one."""
    if name != "gaussian" and errors != "normal":
        raise ValueError(f"errors={errors!r} is for the linear model, not for family={name!r}.")
    if name in ("gamma", "negative_binomial", "tweedie"):
        fixed = None if dispersion is None else number("dispersion", dispersion, other="None")
        if name == "tweedie":
            return _tweedie(power, fixed)
        return (Gamma if name == "gamma" else NegativeBinomial)(fixed)
    if name == "gaussian":
        if dispersion is not None:
            raise ValueError("dispersion is not for the linear model, whose scale is sigma.")
        return LocationScale(_density(errors))
    if dispersion is None or not number("dispersion", dispersion, zero=True, other="None"):
        return Binomial(link) if name == "binomial" else Poisson()
    return BetaBinomial(link, dispersion) if name == "binomial" else NegativeBinomial(dispersion)


def _tweedie(power: float | None, dispersion: float | None) -> Tweedie:
    if power is not None:
        return Tweedie(dispersion, float(power))
    if dispersion is not None:
        raise ValueError(
            "A Tweedie dispersion has units that depend on the power, so fix that too: "
            "family=statsmodels.api.families.Tweedie(var_power=...)."
        )
    return Tweedie(free_power=True)


def response_kind(family: Family) -> str:
    """How the response of a family is read."""
    if isinstance(family, Classes):
        return "ordered" if isinstance(family, Ordinal) else "classes"
    return "binomial" if family.bounded else "numbers"


def for_design(family: Family, design: Design) -> Family:
    """The family for the design's classes, or its censoring."""
    if design.classes is not None and isinstance(family, Ordinal):
        return replace(family, gaps=(1.0,) * (len(design.classes) - 2), anchor=0)
    if design.classes is not None:
        if design.offset is not None:
            raise ValueError("A multinomial model takes neither an offset nor an exposure.")
        return Multinomial(len(design.classes)) if design.predictors > 1 else Binomial()
    if design.censored is None or family.censorable:
        return family
    if family != LocationScale():
        raise ValueError(
            "status and left_censored are for family='weibull' or 'lognormal', or for the linear "
            "model with normal errors."
        )
    return Censored()


def for_fractions(family: Family, design: Design, robust: bool) -> Family:
    """The quasi-likelihood in place of a Poisson or binomial family, if y is not whole."""
    base = base_of(family)
    if type(base) not in (Poisson, Binomial) or not (design.endog % 1).any():
        return family
    if isinstance(base, Binomial):
        return linked_like(family, Shares(base.link_name))
    # As in statsmodels, these are rates of counts. Only a divergence needs the counts themselves.
    rates = design.var_weights is not None and not robust
    return family if rates else linked_like(family, Amounts())


def check_exposure(family: Family, exposure: Any) -> None:
    """Refuse an exposure unless the link is the log, where the mean is proportional to it."""
    if exposure is not None and family.link_name != "log":
        raise ValueError(
            f"exposure needs the log link, but this model has the {family.link_name} link. For "
            "counts, use family='poisson'. To add a known term to the linear predictor, use offset."
        )


def is_auto(value: Any) -> bool:
    """Whether an argument leaves the choice to the data."""
    return isinstance(value, str) and value == "auto"


def read_zeros(family: Family, zero_inflation: Any, design: Design, adaptive: bool) -> Family:
    """The family with structural zeros, if they are asked for or nothing else can hold them."""
    possible = family.inflatable
    if is_auto(zero_inflation):
        needed = adaptive and possible and not family.discrete and (design.endog == 0).any()
    elif (needed := flag("zero_inflation", zero_inflation)) and not possible:
        raise ValueError(f"zero_inflation is for counts and gamma, not for {family.name!r}.")
    if not needed or family.shape is not None:
        return family
    share = np.average(design.endog == 0, weights=counts_of(design))
    share = float(np.clip(share / (1 + family.discrete), 1e-3, 0.99))
    return linked_like(family, ZeroInflated(base_of(family), share))


def read_spread(family: Family, spread: Any, design: Design) -> Index | None:
    """The columns that the log of sigma is to depend on, if the user names any."""
    if spread is None or is_auto(spread):
        return None
    if not family.linear:
        raise ValueError(
            f"spread is for the linear model without censoring, not for family={family.name!r}."
        )
    names = listed(spread)
    fitted = "fitted" in names and "fitted" not in design.names and "fitted" not in design.terms
    columns = design.locate([name for name in names if not fitted or name != "fitted"], "spread")
    return np.append(columns, np.full(int(fitted), FITTED)) if len(columns) or fitted else None


def _density(errors: Any) -> densities.Density:
    if not isinstance(errors, densities.Density):
        other = "'auto', or an instance of a robpen.densities.Density"
        return densities.BY_NAME[choice("errors", errors, densities.BY_NAME, other)]
    errors.check()
    return errors


def counts_of(design: Design) -> Array:
    """How many observations each row stands for: none, if it has no weight."""
    counts = np.ones(len(design.rows)) if design.freq_weights is None else design.freq_weights
    return counts if design.sampling_weights is None else counts * (design.sampling_weights > 0)


def _weighted(design: Design, family: Family) -> Rows:
    weight = design.sampling_weights
    precision = design.var_weights
    if precision is not None and family.discrete:
        weight = precision if weight is None else weight * precision
    rows = Rows.of(design.endog, design.offset, counts_of(design), design.trials, weight)
    if precision is None:
        return rows
    # Sigma is compared with the spread of y, so until it is reported it is the typical row's.
    return replace(rows, precision=precision / unit_weight(design, family))


def unit_weight(design: Design, family: Family) -> float:
    """The inverse variance of the row whose scale a fit holds."""
    weights = design.var_weights
    return float(np.median(weights)) if weights is not None and family.location else 1.0


def read_rows(design: Design, family: Family, robust: bool) -> Rows:
    """The rows of a design, if the family can describe their responses."""
    rows = _weighted(design, family)

    def refuse(wrong: Mask, problem: str) -> None:
        if wrong.any():
            at = int(wrong.argmax())
            raise ValueError(
                f"The response {design.endog_name!r} is {in_full(rows.y[at])} in "
                f"{row_name(design.rows, at)}, {problem}."
            )

    if family.logged:
        refuse(rows.y <= 0, f"but the {family.name} family needs a positive time")
        rows = replace(rows, y=np.log(rows.y))
    if design.censored is not None:
        rows = replace(rows, censored=design.censored)
        if not rows.freq @ (design.censored == 0):
            raise ValueError(
                f"Every value of {design.endog_name!r} is censored: with no event there is nothing "
                "to fit. status is 1 for an event, and 0 for a censored row."
            )
    wrong, allowed = family.invalid(rows)
    if rows.precision is not None and family.discrete and not family.bounded:
        # Only the density of a robust loss needs whole numbers.
        wrong = wrong if robust else rows.y < 0
        allowed += " (give a rate as its count, with exposure=)"
    refuse(wrong, f"but the {family.name} family needs it to be {allowed}")
    size = np.abs(rows.y)
    if not robust:
        refuse(size > _LARGEST, "which overflows a loss that does not resist outliers")
    if not 1 / _LARGEST < family.spread(rows) < _LARGEST:
        refuse(size == size.max(), "and its spread is too extreme to square: change its units")
    counted = rows.freq > 0
    if design.classes is not None:
        if len(np.unique(rows.y[counted])) < 2:
            raise ValueError(
                f"The response {design.endog_name!r} has one class in the rows that count."
            )
    elif family.bounded:
        if family.discrete and family.scale_name is not None and np.max(trials_of(rows)) < 2:
            raise ValueError("dispersion needs counts of successes: single trials cannot show one.")
        for kind, value in (("failures", 0), ("successes", trials_of(rows))):
            if np.all((rows.y == value)[counted]):
                raise ValueError(
                    f"The response {design.endog_name!r} has only {kind}: with one class there is "
                    "nothing to fit."
                )
    elif not family.location and not rows.y[counted].any():
        raise ValueError(
            f"The response {design.endog_name!r} is 0 in every row: there is nothing to fit."
        )
    return rows
