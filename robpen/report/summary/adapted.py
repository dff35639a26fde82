"""What the summary says about the choice between the divergence and maximum likelihood."""

from collections.abc import Iterator

import numpy as np

from robpen.columns.groups import INTERCEPT
from robpen.columns.spread import FITTED
from robpen.families import ZeroInflated
from robpen.families.extended import Extended
from robpen.families.linked import base_of
from robpen.families.quasi import phi_of
from robpen.inputs.messages import listing
from robpen.report.record import FitRecord

# So many kept coefficients are set beside the divergence's.
_KEPT_SHOWN = 5
# So many of the others are.
_OTHERS_SHOWN = 3


def fit_shown(record: FitRecord) -> str:
    """Which fit this is, and how many rows it has set aside."""
    if record.by_likelihood:
        name = f"{_likelihood_name(record)} on the sound rows"
    elif record.alpha == 0:
        name = _likelihood_name(record)
    else:
        name = f"minimum {record.loss.name}"
    count = record.counts @ record.by_row.flags if record.named.robustness else 0
    return f"{name}; {count:.10g} row{'s' * int(count != 1)} set aside"


def _likelihood_name(record: FitRecord) -> str:
    family = record.family
    textbook = family.linear and family == family.starting_family() and not len(record.added)
    if isinstance(base_of(family), Extended):
        return "quasi-likelihood"
    return "least squares" if textbook else "maximum likelihood"


def adaptations(record: FitRecord) -> Iterator[str]:
    """How the sound rows depart from the named model, and what the divergence would have given."""
    if (spread := record.scatter.spread) is not None and record.spread is None:
        terms = [
            "the fitted value" if j == FITTED else record.terms.name(record.terms.of_column[j])
            for j in spread.columns
        ]
        yield (
            f"Sigma varies with {listing(list(dict.fromkeys(terms)))}. The selection and the "
            "prediction intervals allow for that; spread=[...] would weigh the rows by it."
        )
    if record.family.discrete and (phi := phi_of(record.family)) != 1:
        yield (
            f"The counts have {phi:.3g} times the variance of the model. The selection and the "
            "intervals allow for that."
        )
    if isinstance(base_of(record.family), ZeroInflated):
        yield (
            "The coefficients describe the rows that are no structural zeros. Predictions are "
            "the overall mean."
        )
    if record.alpha_adapted and not record.by_likelihood:
        usual = record.named.robustness
        raised = record.loss.robustness > usual
        why = "more is needed to resist the wrong rows" if raised else "more would cost precision"
        yield f"alpha is {record.alpha:g} instead of {usual:g}: {why}."
    if record.by_likelihood and record.choice.refitted and not record.obstacle:
        yield from _both_fits(record)


def _both_fits(record: FitRecord) -> Iterator[str]:
    """The kept coefficients, and those that differ by the most standard errors, in both fits."""
    at = np.setdiff1d(record.explicit, np.flatnonzero(record.in_curves))
    own = record.coef[at]
    other = record.divergence_coef[at]
    gaps = np.nan_to_num(np.abs(own - other) / record.errors_at(at))
    order = np.argsort(-gaps, kind="stable")
    asked = record.choice.unpenalized if record.choice.penalty else record.used[:0]
    kept = np.isin(record.used[at], asked) & (record.used[at] != INTERCEPT)
    shown = [*order[kept[order]][:_KEPT_SHOWN], *order[~kept[order]][:_OTHERS_SHOWN]]
    pairs = [f"{own[j]:.3g} against {other[j]:.3g} for {record.names[at[j]]}" for j in shown]
    if pairs:
        yield (
            f"This fit is for the mean. The minimum-{record.named.name} fit, which is for the "
            f"typical row, differs: {'; '.join(pairs)}. See compare(); a number for alpha "
            "gives that fit."
        )
