"""Inference that does not take the selected set as given."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from robpen.columns.missing import lacking
from robpen.dependence import Clusters
from robpen.exceptions import InferenceWarning
from robpen.inference.debias import Debiasing
from robpen.inference.held_out import out_of_fold
from robpen.inference.multi_split import multi_split
from robpen.inference.wald import interval, pvalue
from robpen.inputs.arguments import checks
from robpen.inputs.arguments.fitting import random_splits
from robpen.inputs.messages import listing
from robpen.parallel import Workers
from robpen.report.labels import by_class
from robpen.report.stored import RemovedData
from robpen.results.files import LoadedFile
from robpen.results.run import Run
from robpen.results.validation import Validation
from robpen.solver.objective import Status

_SEPARATES = "beside its confounders, it predicts the response perfectly in some rows"
_NEGATIVE = "two-way clustering gives it a negative variance"


class AfterSelection:
    """The part of :class:`robpen.Results` that fits again."""

    cov_type: str
    nobs: float
    penalty: Any
    _source: Run | LoadedFile | None

    @property
    def _run(self) -> Run:
        if self._source is None:
            raise RemovedData
        return self._source if isinstance(self._source, Run) else self._source.run

    def debias(
        self, terms: Any, alpha: float = 0.05, *, n_jobs: int | None = None, progress: bool = True
    ) -> pd.DataFrame:
        """Estimates and intervals for any columns, selected or not.

        Each comes from the robust score, decorrelated from the other columns, so it
        stays valid when the selection misses a weak coefficient.

        Parameters
        ----------
        terms : str or list of str
            Names of columns or terms.
        alpha : float
            The intervals have the level ``1 - alpha``.
        n_jobs, progress
            As in ``fit``.

        Returns
        -------
        DataFrame
            ``coef``, ``std_err``, ``pvalue``, ``lower`` and ``upper`` for each column. Where
            one is NaN, an ``InferenceWarning`` says why.
        """
        record = self._run.record
        alpha = checks.level(alpha)
        wanted = record.design.locate(terms, "terms")
        problem = self._run.estimate.problem
        groups = problem.columns.groups
        owner = groups.of_columns(len(record.design.names))
        for factor in self._run.spec.factors:
            for name in record.design.names[np.intersect1d(wanted, factor.columns)]:
                raise ValueError(
                    f"terms: {name!r} is a level of a large factor, which debias does not take. "
                    "Keep the factor with unpenalized=, and read conf_int()."
                )
        for name in record.design.names[wanted[owner[wanted] < 0]]:
            raise ValueError(
                f"terms: {name!r} is constant or repeats other columns: it has no own effect."
            )
        # A dense or shrunken fit leaves residuals that are too small; the start's refit does not.
        sound = record.choice.refitted and record.fit.status is Status.CONVERGED
        base = self._run.estimate.reported
        base = base if sound and 4 * len(base.coef) <= self.nobs else problem.robust
        if base is not problem.robust and not np.isin(problem.robust.groups, base.groups).all():
            base = problem.refit(np.union1d(base.groups, problem.robust.groups))
        chosen = pd.unique(owner[wanted])
        evidence = self._run.estimate.search.selection.evidence
        debiasing = Debiasing(
            problem,
            base,
            evidence.columns,
            evidence.cells,
            self.cov_type,
            self._run.spec.dependence,
        )
        tasks = [(debiasing, group) for group in chosen]
        each = Workers(n_jobs, progress).map(Debiasing.of_group, tasks, "debiasing")
        table = np.empty((5, len(owner), groups.count))
        for group, (coef, errors, freedom, unbounded, obstacle) in zip(chosen, each, strict=True):
            own = np.sort(groups.columns(np.array([group]))[:: groups.count])
            pvalues = pvalue(np.where(unbounded, np.nan, coef / errors), freedom)
            found = np.array([coef, errors, pvalues, *interval(coef, errors, freedom, alpha)])
            table[:, own] = found.reshape(5, len(own), -1)
            if np.isnan(pvalues).any():
                reason = obstacle or (_SEPARATES if unbounded.any() else _NEGATIVE)
                text = f"debias has no test for {listing(record.design.names[own].tolist())}"
                warnings.warn(f"{text}: {reason}.", InferenceWarning, stacklevel=2)
        labels = ["coef", "std_err", "pvalue", "lower", "upper"]
        names = record.design.names[wanted]
        return by_class(record.design, table[:, wanted].reshape(5, -1).T, names, labels)

    def multi_split(
        self,
        n_splits: int = 50,
        *,
        n_jobs: int | None = None,
        random_state: Any = None,
        progress: bool = True,
    ) -> pd.DataFrame:
        """P-values that survive selection: select on half of the rows, test on the rest, repeat.

        Each half is selected by the evidence. Clusters and stretches of time stay whole.

        Parameters
        ----------
        n_splits : int
            The number of random splits.
        n_jobs, random_state, progress
            As in ``fit``.

        Returns
        -------
        DataFrame
            For every column, ``pvalue``, adjusted for the familywise error over all of them, and
            ``frequency``, the share of the splits that selected it.
        """
        if self.penalty is None or self.penalty.ridge == 1:
            raise ValueError("multi_split needs a penalty that selects columns.")
        seed = checks.seed(random_state)
        spec = replace(self._run.spec, loss=replace(self._run.spec.loss, normalize=True))
        record = self._run.record
        count = checks.count("n_splits", n_splits)
        if isinstance(spec.dependence, Clusters) and not spec.dependence.one_way:
            raise ValueError(
                "multi_split keeps clusters whole, which it cannot do for two ways at once. "
                "Fit with one way of clustering."
            )
        # Rows and clusters without weight take no place in either half.
        live = np.flatnonzero(spec.rows.freq)
        whole = None if spec.dependence is None else spec.dependence.take(live).blocks(len(live))
        splits = random_splits(
            2, count, spec.rows.take(live), record.family, whole, seed, "multi_split"
        )
        halves = [(live[first], live[second]) for first, second in splits]
        found = multi_split(spec, halves[::2], seed, Workers(n_jobs, progress))
        return pd.DataFrame(np.transpose(found), record.design.names, ["pvalue", "frequency"])

    def validate(
        self,
        cv: int = 10,
        *,
        n_jobs: int | None = None,
        random_state: Any = None,
        progress: bool = True,
    ) -> Validation:
        """The held-out error, concordance and calibration slope, with a calibration plot.

        Each fold repeats the whole procedure, from the selection to the choice of the sound rows.
        Clusters and stretches of time stay whole; classes and events are spread evenly.

        Parameters
        ----------
        cv : int
            The number of folds, unless there are fewer rows or clusters.
        n_jobs, random_state, progress
            As in ``fit``.

        Examples
        --------
        >>> import robpen
        >>> sample = robpen.datasets.simulate("B-y", p=20, random_state=0)
        >>> robpen.DPD(sample.y, sample.X).fit().validate().concordance > 0.9
        True
        """
        procedure = self._run.procedure
        family = self._run.record.family
        spec = procedure.spec
        blocks = procedure.spec.blocks()
        count = min(checks.count("cv", cv, 2), blocks.max() + 1)
        splits = random_splits(count, 1, spec.rows, family, blocks, checks.seed(random_state), "cv")
        workers = Workers(n_jobs, checks.flag("progress", progress))
        eta, drift = out_of_fold(procedure.estimate_on, spec, splits, workers)
        if spec.missing_cells is not None:
            fitted = ~lacking(spec.missing_cells, self._run.estimate.needed)
            eta = eta[..., fitted]
            drift = drift[..., fitted]
        return Validation(self._run.record, eta, drift)
