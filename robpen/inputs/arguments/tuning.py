"""The arguments of ``fit`` that say how lambda is chosen."""

from dataclasses import replace
from numbers import Integral
from typing import Any

from robpen.inputs import Design
from robpen.inputs.arguments import checks
from robpen.inputs.arguments.fitting import read_lams, read_splits
from robpen.penalties import Penalty
from robpen.selection.procedure import CRITERIA, Options
from robpen.solver.specification import Specification


def read_tuning(penalty: Penalty | None, lam: Any, criterion: Any, refit: Any) -> Options:
    """The values of lambda, the criterion and the refit, with the defaults that suit a penalty."""
    lams = read_lams(lam)
    ridge = penalty is not None and penalty.ridge == 1
    one_out = ridge and criterion is None
    criterion = ("cv" if ridge else "evidence") if criterion is None else criterion
    checks.choice("criterion", criterion, CRITERIA)
    refit = not ridge if refit is None else checks.flag("refit", refit)
    if penalty is None and lams is not None and lams.any():
        raise ValueError("lam needs a penalty, but penalty=None.")
    counts = not criterion.startswith("cv") and (lams is None or len(lams) > 1)
    if ridge and (refit or counts):
        raise ValueError(
            "ridge selects no columns, so it takes neither refit=True nor a criterion that "
            "counts them. Use criterion='cv', or give one lam."
        )
    return Options(lams, criterion, refit, leave_one_out=one_out)


def with_folds(
    options: Options, spec: Specification, design: Design, cv: Any, repeats: Any, groups: Any
) -> Options:
    """The options with their folds, if they need any. By default, dependent rows stay together."""
    asked = cv is not None or repeats != 1 or groups is not None
    if not options.criterion.startswith("cv"):
        if asked:
            raise ValueError(
                f"cv, cv_repeats and cv_groups need criterion='cv', not {options.criterion!r}."
            )
        return options
    if groups is None and spec.dependence is not None and (cv is None or isinstance(cv, Integral)):
        groups = spec.dependence.blocks(len(design.rows))
    splits = read_splits(cv, repeats, groups, design, spec.rows, spec.loss.family, options.seed)
    one_out = options.leave_one_out and not asked and spec.dependence is None
    return replace(options, splits=splits, leave_one_out=one_out)
