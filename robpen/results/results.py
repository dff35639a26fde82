"""The results of a fit."""

import copy
import warnings
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from statsmodels.iolib.smpickle import load_pickle, save_pickle

from robpen.arrays import against_first
from robpen.averaging.on_demand import Averaging
from robpen.exceptions import ConvergenceWarning
from robpen.inference import optimality
from robpen.inference.alpha import AlphaTable
from robpen.inference.debias import debias
from robpen.inference.equations import Equations
from robpen.inference.multi_split import multi_split
from robpen.inference.wald import interval, pvalue
from robpen.inference.wrong_cells import wrong_cells
from robpen.inputs.arguments import checks
from robpen.inputs.arguments.fitting import random_splits
from robpen.parallel import Workers
from robpen.report.bare import BareRecord
from robpen.report.choice import PathResults
from robpen.report.labels import by_class
from robpen.report.plots import Plots
from robpen.report.summary import UNSETTLED, Summary, summarize, troubles
from robpen.results.average import Average
from robpen.results.build import build_record
from robpen.results.class_prediction import ClassPrediction
from robpen.results.influence import Influence
from robpen.results.prediction import Prediction, Predicts
from robpen.results.selected import Selected
from robpen.results.statistics import Statistics
from robpen.results.terms import term_table
from robpen.results.wald_tests import WaldTests
from robpen.rowwise import columns_of
from robpen.selection.procedure import Estimate, Options
from robpen.solver.objective import Status
from robpen.solver.specification import Specification

_WITHOUT_DATA = ("params", "cov_type", "nobs", "converged", "penalty", "lam", "alpha", "c")
_NEED_DATA = ("_spec", "_options", "_estimate", "_averaging", "_influence")


class Results(WaldTests, Predicts, Statistics, Plots):  # type: ignore[misc]
    """A fitted model. A pickle of it opens only in the version of robpen that wrote it.

    Attributes
    ----------
    lam : float
        The penalty level that was chosen.
    penalty : Penalty or None
        The penalty that was used. Passing it with ``lam`` reproduces the fit.
    alpha, c : float or None
        The loss's robustness constant.
    converged : bool
        Whether the iterations met their tolerance.
    nobs : float
        The number of observations.
    """

    _summary: Summary

    def __init__(
        self,
        model: Any,
        spec: Specification,
        options: Options,
        estimate: Estimate,
        cov_type: str,
        alpha_table: AlphaTable | None,
    ) -> None:
        self._spec, self._options, self._estimate = spec, options, estimate
        self._averaging = Averaging(estimate.search, options.seed)
        record = build_record(
            model.design,
            model.specification.loss,
            model.left_open,
            spec,
            options,
            estimate,
            self._averaging,
            cov_type,
            alpha_table,
        )
        super().__init__(model, record)

    def warn(self) -> None:
        """Issue a warning for each reason not to take this fit at face value."""
        for category, text in troubles(self._record):
            warnings.warn(text, category, stacklevel=3)

    def summary(self, alpha: float = 0.05, max_rows: int | None = ...) -> Summary:  # type: ignore[assignment]
        """The fit as a table that prints as text, HTML, LaTeX or CSV.

        Parameters
        ----------
        alpha : float
            The intervals have the level ``1 - alpha``.
        max_rows : int or None
            The most lines of coefficients, or None for all. By default 30, or as many as fit in
            a summary of under 60 lines. A table that is longer starts with the unpenalized terms,
            and gives its widest terms one line each, with their joint tests.
        """
        if self.model is None and (alpha, max_rows) == (0.05, ...):
            return self._summary
        if max_rows is not ... and max_rows is not None:
            checks.count("max_rows", max_rows)
        return summarize(self._record, checks.level(alpha), max_rows)

    def __repr__(self) -> str:
        record, flagged = self._record, "no data"
        chosen = f"{self.df_model} of {len(record.design.names)} columns selected"
        if self.model is not None:
            flagged = f"{record.flags.sum()} of {len(record.flags)} rows flagged"
        return f"<{record.loss.name} results: {chosen}, {flagged}>"

    def _repr_html_(self) -> str:
        return self.summary().as_html()

    def get_prediction(
        self,
        exog: Any = None,
        *,
        offset: Any = None,
        exposure: Any = None,
        unseen: str = "raise",
        var_weights: Any = None,
    ) -> Prediction | ClassPrediction:
        """Predictions with confidence and prediction intervals. The arguments are ``predict``'s.

        The interval for an observation also needs the columns in ``spread_params``. It is for a
        new row of weight 1, unless ``var_weights`` are given.
        """
        record, given = self._record, (exog, offset, exposure, unseen)
        return Prediction(record, record.design, record.slopes, given, var_weights).for_response()

    def average(
        self, *, n_jobs: int | None = None, random_state: Any = None, progress: bool = True
    ) -> Average:
        """The average over the supports: what to predict with, and how sure each column is.

        It is computed on first use, by Gibbs sampling, and then kept. It does not depend on the
        penalty or the criterion. The arguments are those of ``fit``, whose seed is the default.

        Examples
        --------
        >>> import robpen
        >>> sample = robpen.datasets.simulate("B-y", p=50, random_state=0)
        >>> average = robpen.DPD(sample.y, sample.X).fit().average()
        >>> average.inclusion[["x1", "x2"]].round(2).tolist()
        [1.0, 1.0]
        """
        if not self._estimate.search.evidence.columns.groups.free.any():
            raise ValueError(
                "There is nothing to average over: every column is unpenalized, constant, or a "
                "level of a large factor."
            )
        seed = None if random_state is None else checks.seed(random_state)
        posterior = self._averaging.posterior(
            seed, Workers(n_jobs, checks.flag("progress", progress))
        )
        if not posterior.settled:
            warnings.warn(UNSETTLED, ConvergenceWarning, stacklevel=2)
        return Average(self._record, self.model.design, self._spec.groups, posterior)

    @cached_property
    def inclusion(self) -> pd.Series:
        """Each column's probability of belonging in the model, from ``average()``."""
        if self._estimate.search.evidence.columns.groups.free.any():
            return self.average().inclusion
        names = self._record.design.names
        return pd.Series(names.isin(self.support) * 1.0, names)

    def discoveries(self, fdr: float = 0.1) -> pd.DataFrame:
        """The longest list of columns whose estimated false discovery rate is at most ``fdr``.

        See :meth:`robpen.results.Average.discoveries`.
        """
        return self.average().discoveries(fdr)

    def stand_ins(self) -> pd.DataFrame:
        """Sets of columns that stand in for one another, and the probability that one belongs."""
        return self.average().stand_ins()

    @cached_property
    def _influence(self) -> Influence:
        return Influence(self._record)

    def get_influence(self) -> Influence:
        """Each row's influence, the influence function, and the gross-error sensitivity."""
        return self._influence

    def bad_cells(self) -> pd.DataFrame:
        """For each flagged row, the one selected cell that would explain its residual, if any does.

        A cell is named if it is more probably wrong than the response is: it must be odd for its
        row, and a usual value in its place must make the row fit.

        Returns
        -------
        DataFrame
            ``row``, ``column``, the cell's ``value``, and the value that is ``expected`` from the
            row's response and its other cells.
        """
        record, design = self._record, self._record.design
        used, coef = record.used[:: design.predictors], columns_of(record.coef, design.predictors)
        if design.predictors > 1:
            coef = coef @ np.linalg.inv(against_first(design.predictors)).T
        at = np.flatnonzero(np.isin(used, record.terms.numbers))
        fit = record.objective, record.eta, record.fit.scale, record.flags
        rows, columns, *cells = wrong_cells(design.exog, design.gaps, used[at], coef[at], *fit)
        parts = design.rows[rows], design.names[columns], *cells
        return pd.DataFrame(dict(zip(["row", "column", "value", "expected"], parts, strict=True)))

    def wrong_labels(self) -> pd.DataFrame:
        """The flagged rows of a multinomial fit, the least probable first.

        Returns
        -------
        DataFrame
            Each row's ``label`` and its ``probability``, and the class that it ``looks_like``.
        """
        record, design = self._record, self._record.design
        if design.classes is None:
            raise ValueError('wrong_labels is for family="multinomial". See outliers.')
        table = {
            "label": design.classes[record.rows.y.astype(np.intp)],
            "probability": np.exp(record.family.likelihood(record.rows, record.fit.eta, 1.0).log_f),
            "looks_like": record.looks_like,
        }
        return pd.DataFrame(table, design.rows)[record.flags].sort_values("probability")

    @property
    def path(self) -> PathResults | None:
        """The penalized solutions along lambda; None without a penalty.

        The fit skips the large values whose models are too small to win, so the first use of this
        solves for them.
        """
        return self._record.choice.path

    @property
    def alpha_table(self) -> pd.DataFrame | None:
        """With ``alpha="auto"``: the estimated error, the scale and the coefficients by alpha."""
        return self._record.alpha_table

    @cached_property
    def selected(self) -> Selected:
        """A statsmodels result over the intercept and the selected columns, for ``summary_col``."""
        return Selected(self._record)

    def terms(self) -> pd.DataFrame:
        """One row for each term: the intercept, a factor, an interaction or a plain column.

        Returns
        -------
        DataFrame
            ``selected``; ``columns``, the list of its columns' names; and Wald's test that its
            selected coefficients are all zero: ``statistic`` (F if ``use_t``, otherwise
            chi-squared), ``pvalue`` and ``df``, the number of those coefficients. The test takes
            the selection as given. It is NaN for a term that is not selected, and for one whose
            covariance is singular.
        """
        return term_table(self._record)

    def compare(self) -> pd.DataFrame:
        """Each coefficient beside its ``alpha=0`` estimate on the same columns.

        That is maximum likelihood in the family that you named, with one sigma for all rows.
        Structural zeros, if the fit has them, are kept.

        Returns
        -------
        DataFrame
            ``coef``; ``ml`` and ``ml_std_err``; and their ``difference``, with its ``std_err``
            and ``pvalue``.
        """
        return self._record.comparison()

    def remove_data(self) -> None:
        """Drop the data, and all that has a value for each row, so that a pickle is small.

        What stays is ``predict`` for new rows, ``params``, ``support``, the table of coefficients
        with its intervals, and the summary as it prints by default. A column under ``center``,
        ``bs`` or another transform that learns from the rows stays too.
        """
        if self.model is not None:
            kept = {"_summary": self.summary(), "_record": BareRecord(self._record), "model": None}
            kept |= {name: getattr(self, name) for name in _WITHOUT_DATA}
            self.__dict__ = kept | dict.fromkeys(_NEED_DATA, kept["_record"])

    def save(self, fname: Any, remove_data: bool = False) -> None:
        """Pickle the results to a path or an open binary file, with or without their data."""
        results = copy.copy(self)
        if checks.flag("remove_data", remove_data):
            results.remove_data()
        save_pickle(results, fname)

    @classmethod
    def load(cls, fname: Any) -> Self:
        """Read what ``save`` wrote. A pickle can run any code: load only one that you trust."""
        found = load_pickle(fname)
        if not isinstance(found, cls):
            raise TypeError(f"{fname!r} holds a {type(found).__name__}, not robpen's results.")
        return found

    def check_optimality(self) -> optimality.Optimality:
        """The four conditions for ``params_penalized`` to be a strict local minimum.

        The answer prints each with its margin, and is true when all hold.
        """
        estimate = self._estimate
        fit, problem = estimate.solution, estimate.problem
        if len(fit.coef) > max(2000, self.nobs):
            raise ValueError(
                f"The check needs a matrix over the {len(fit.coef)} selected columns: too many."
            )
        Z = problem.columns.take(fit.groups)
        equations = Equations(problem.objective, Z, fit, estimate.penalty_derivatives(fit))
        return optimality.check(problem, equations, estimate.shrinkage)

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
            ``coef``, ``std_err``, ``pvalue``, ``lower`` and ``upper`` for each column.
        """
        record, alpha = self._record, checks.level(alpha)
        wanted, problem = record.design.locate(terms, "terms"), self._estimate.problem
        groups = problem.columns.groups
        owner = np.full(len(record.design.names) + 1, -1)
        owner[groups.order] = groups.owner
        for factor in self._spec.factors:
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
        base = self._estimate.reported
        base = base if sound and 4 * len(base.coef) <= self.nobs else problem.robust
        if base is not problem.robust and not np.isin(problem.robust.groups, base.groups).all():
            base = problem.refit(np.union1d(base.groups, problem.robust.groups))
        chosen = pd.unique(owner[wanted])
        shared = self.cov_type, self._spec.clusters, self._estimate.search.judge.evidence.cells
        tasks = [(problem, base, group, *shared) for group in chosen]
        table = np.empty((5, len(owner), groups.count))
        for group, (coef, error, freedom) in zip(
            chosen, Workers(n_jobs, progress).map(debias, tasks, "debiasing"), strict=True
        ):
            bounds = interval(coef, error, freedom, alpha)
            found = np.array([coef, error, pvalue(coef / error, freedom), *bounds])
            own = groups.columns(np.array([group]))[:: groups.count]
            table[:, own] = found.reshape(5, len(own), -1)
        labels, names = ["coef", "std_err", "pvalue", "lower", "upper"], record.design.names[wanted]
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

        Each half is selected by the evidence. Clusters, if the fit has them, stay whole.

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
        seed, spec = (
            checks.seed(random_state),
            replace(self._spec, loss=replace(self._spec.loss, normalize=True)),
        )
        record, count = self._record, checks.count("n_splits", n_splits)
        if record.clusters is not None and record.clusters.shape[1] > 1:
            raise ValueError(
                "multi_split keeps clusters whole, which it cannot do for two ways at once. "
                "Fit with one way of clustering."
            )
        # Rows and clusters without weight take no place in either half.
        live = np.flatnonzero(spec.rows.freq)
        whole = None if spec.clusters is None else pd.factorize(spec.clusters[live, 0])[0]
        splits = random_splits(
            2, count, spec.rows.take(live), record.family, whole, seed, "multi_split"
        )
        halves = [(live[first], live[second]) for first, second in splits]
        found = multi_split(spec, halves[::2], seed, Workers(n_jobs, progress))
        return pd.DataFrame(np.transpose(found), record.design.names, ["pvalue", "frequency"])
