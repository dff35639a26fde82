"""Tables with one row for each term."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.stats.contrast import WaldTestResults

from robpen.arrays import Index
from robpen.columns.groups import INTERCEPT
from robpen.inference.wald import JointTest
from robpen.inputs.arguments import checks
from robpen.inputs.messages import near_matches
from robpen.report.record import FitRecord
from robpen.results.hypotheses import run_test


def term_table(record: FitRecord) -> pd.DataFrame:
    """Each term's columns, whether any of them is selected, and the joint test of those."""
    terms = _terms(record)
    names = record.all_names.to_numpy(dtype=object)
    table = pd.DataFrame(_tests(record, terms), pd.Index([name for name, _ in terms], name="term"))
    table.insert(0, "selected", table["df"] > 0)
    table["columns"] = [names[at + record.design.intercept].tolist() for _, at in terms]
    return table


def wald_test_terms(
    record: FitRecord,
    skip_single: bool,
    extra_constraints: Sequence[tuple[str, Any]] | None,
    combine_terms: Sequence[str] | None,
) -> WaldTestResults:
    """The joint tests as statsmodels gives them."""
    terms = _terms(record)
    skip = checks.flag("skip_single", skip_single)
    chosen = [(name, columns) for name, columns in terms if len(columns) > 1 or not skip]
    for part in [combine_terms] if isinstance(combine_terms, str) else combine_terms or ():
        found = [columns for name, columns in terms if part in name]
        if not found:
            near = near_matches(part, [name for name, _ in terms])
            raise ValueError(f"combine_terms has {part!r}, which is in no term's name.{near}")
        chosen.append((part, np.concatenate(found)))
    names = [name for name, _ in chosen]
    tests = _tests(record, chosen)
    for name, hypothesis in extra_constraints or ():
        test = run_test(record, "wald_test", hypothesis, scalar=True)
        df = test.df_num if record.use_t else test.df_denom
        names.append(name)
        tests.append(JointTest(float(test.statistic), float(test.pvalue), int(df)))
    table = pd.DataFrame(tests, names, ["statistic", "pvalue", "df_constraint"])
    if record.use_t:
        table["df_denom"] = record.freedom
    return WaldTestResults(None, "F" if record.use_t else "chi2", None, table=table)


def _terms(record: FitRecord) -> list[tuple[str, Index]]:
    terms = record.terms
    intercept = [("Intercept", np.array([INTERCEPT]))] * record.design.intercept
    return intercept + [(terms.name(term), terms.columns(term)) for term in terms.all.tolist()]


def _tests(record: FitRecord, terms: list[tuple[str, Index]]) -> list[JointTest]:
    # The intercept has the place after the last column.
    position = np.full((len(record.design.names) + 1, record.design.predictors), -1)
    count = record.design.predictors
    position[record.used[::count]] = np.arange(len(record.used)).reshape(-1, count)
    return [record.joint_test(at[at >= 0]) for at in (position[columns] for _, columns in terms)]
