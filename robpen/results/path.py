"""The solutions along lambda, labelled."""

import numpy as np
import pandas as pd

from robpen.inputs import Design
from robpen.parallel import Workers
from robpen.report.choice import PathResults
from robpen.report.labels import coefficient_names
from robpen.selection.path import Path


def label_path(design: Design, path: Path | None, workers: Workers) -> PathResults | None:
    """The whole path of a fit, if it has a penalty."""
    if path is None:
        return None
    with workers.watching("the path"):
        steps = path.complete()
        criterion = path.criterion
    columns = criterion.tracer.problem.columns
    lams = pd.Index([step.lam for step in steps], name="lam")
    ever = np.unique(np.concatenate([step.groups for step in steps]))
    coefs = np.array([columns.groups.carry(step.groups, step.coef, ever) for step in steps])
    names = coefficient_names(design, np.repeat(columns.reported_columns(ever), design.predictors))
    table = {
        "size": [step.size // design.predictors for step in steps],
        "scale": [step.scale for step in steps],
        "criterion": [step.score.value for step in steps],
        "std_err": [step.score.error for step in steps],
        "status": [step.score.status.value for step in steps],
        "eligible": [criterion.eligible(step) for step in steps],
        "chosen": lams == path.chosen.lam,
    }
    params = pd.DataFrame(columns.reported(ever, coefs.T).T, lams, names)
    return PathResults(lams.to_numpy(), params, pd.DataFrame(table, lams), criterion.name)
