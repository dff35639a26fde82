"""The notes on what was adapted to the data, and on what the fit then estimates."""

from collections.abc import Iterator

import numpy as np

from robpen.adaptation import USUAL
from robpen.columns.spread import FITTED
from robpen.families import LocationScale, ZeroInflated
from robpen.inference.comparison import stand_apart
from robpen.inputs.messages import listing
from robpen.report.record import FitRecord

# Two estimates differ beyond chance at this level, over all the coefficients.
_LEVEL = 0.01
# So many of those that differ are named, which keeps the note to a few lines.
_SHOWN = 3


def adaptations(record: FitRecord) -> Iterator[str]:
    """One sentence for the model of the sound rows, and one for alpha, where the data set them."""
    family, named, taken = record.family, record.named.family, []
    if record.spread is not None and record.left_open.spread:
        terms = [
            "the fitted value" if j == FITTED else record.terms.name(record.terms.of_column[j])
            for j in record.spread.columns
        ]
        varies = f"a sigma that varies with {listing(list(dict.fromkeys(terms)))}"
        taken.append((varies, "spread=None"))
    if isinstance(family, LocationScale) and family.least:
        taken.append((f"a sigma of {family.least:.3g} or more, for the ties", "errors='normal'"))
    if family.linear and family.shape and record.left_open.errors:
        taken.append(("skewed errors", "errors='normal'"))
    if family.scale_name != named.scale_name:
        taken.append(("overdispersion", "dispersion=0"))
    if isinstance(family, ZeroInflated) and record.left_open.zeros and not named.shape:
        taken.append(("structural zeros", "zero_inflation=False"))
    if taken:
        models, arguments = zip(*taken, strict=True)
        yield (
            f"The data clearly call for {', and for '.join(models)}. For the textbook model, pass "
            f"{', '.join(arguments)}."
        )
    if isinstance(family, ZeroInflated):
        yield (
            "The coefficients describe the rows that are no structural zeros. Predictions are "
            "the overall mean."
        )
    if record.alpha_adapted:
        why = (
            "more is needed to resist the wrong rows"
            if record.loss.robustness > USUAL
            else "more would discount sound rows"
        )
        yield f"alpha is {record.alpha:g} instead of {USUAL:g}: {why}."


def estimand(record: FitRecord) -> Iterator[str]:
    """Both estimates, if the fit discounts a tail of the data and that changes the answer."""
    family, rows, fit = record.family, record.rows, record.fit
    if not record.loss.robustness or not record.choice.refitted or family.labelled(rows):
        return
    unusual = len(record.added) or family != record.named.family or record.alpha_adapted
    many = (
        rows.mass @ record.by_row.flags
        > 2 * rows.n * family.chance_of_flag(rows, fit.eta, fit.scale) + 2
    )
    if record.obstacle or record.separated or not (unusual or many):
        return
    if many and stand_apart(family.tails(rows, fit.eta, fit.scale), record.by_row.flags, rows.mass):
        return
    table = record.comparison()
    # A sure difference may still be too small to change a conclusion.
    large = table["difference"].abs() > record.errors_at(record.explicit)
    differ = table[large & (table["pvalue"] * len(table) < _LEVEL)].sort_values(
        "pvalue", kind="stable"
    )
    asked = record.design.names[record.choice.unpenalized] if record.choice.penalty else []
    order = np.argsort((differ.index == "Intercept") * 1 - differ.index.isin(asked), kind="stable")
    if len(differ):
        shown = differ.iloc[order[:_SHOWN]]
        pairs = (f"{name} {row.coef:.3g} against {row.ml:.3g}" for name, row in shown.iterrows())
        yield (
            f"This fit and {'least squares' if family.linear else 'maximum likelihood'} differ: "
            f"{'; '.join(pairs)}. The rows that it discounts run on from the rest, so they may "
            "well be sound. The first figure is for the typical row; the second is for the mean, "
            "tail included. See compare()."
        )
