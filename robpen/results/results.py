"""The results of a fit."""

import warnings
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from robpen.arrays import against_first
from robpen.averaging.record import AverageRecord
from robpen.exceptions import ConvergenceWarning
from robpen.inference import optimality
from robpen.inference.equations import Equations
from robpen.inference.wrong_cells import wrong_cells
from robpen.inputs.arguments import checks
from robpen.inputs.arguments.response import counts_of
from robpen.parallel import Workers
from robpen.report.choice import PathResults
from robpen.report.plots import Plots
from robpen.report.stored import StoredRecord
from robpen.report.summary import UNSETTLED, Summary, summarize, troubles
from robpen.results.after_selection import AfterSelection
from robpen.results.average import Average
from robpen.results.class_prediction import ClassPrediction
from robpen.results.files import Contents, LoadedFile, kept_of, load, write
from robpen.results.influence import Influence
from robpen.results.margins import MarginalEffects
from robpen.results.prediction import Given, Prediction, Predicts
from robpen.results.run import Run
from robpen.results.selected import Selected, Tabulated
from robpen.results.statistics import Statistics
from robpen.results.terms import term_table
from robpen.results.wald_tests import WaldTests
from robpen.rowwise import columns_of


class Results(WaldTests, Predicts, AfterSelection, Tabulated, Statistics, Plots):  # type: ignore[misc]
    """A fitted model.

    Attributes
    ----------
    lam : float
        The penalty level that was chosen.
    penalty : Penalty or None
        The penalty that was used. Passing it with ``lam`` reproduces the fit.
    alpha, c : float or None
        The loss's robustness constant: 0 if the fit is maximum likelihood on the sound rows.
    converged : bool
        Whether the iterations met their tolerance.
    nobs : float
        The number of observations.
    """

    def __init__(
        self,
        model: Any,
        record: Any,
        source: Run | LoadedFile | None,
        average: AverageRecord | None = None,
    ) -> None:
        """The ``source`` is the run that gave the record, or the file that can repeat it."""
        super().__init__(model, record)
        self._source = source
        self._average = average

    @property
    def _contents(self) -> Contents:
        return Contents(self.model, self._record, self._source, self._average)

    def save(self, fname: Any, remove_data: bool = False) -> None:
        """Write the results to a path or an open binary file, with or without their data.

        The file is a zip archive of names and numbers. It holds the average too, if you have
        asked for that.
        """
        write(self._contents, fname, checks.flag("remove_data", remove_data))

    load = staticmethod(load)

    def remove_data(self) -> None:
        """Drop the data, and all that has a value for each row.

        What stays is what ``save`` keeps without the data: the estimates, the summary, the tests,
        predictions for new rows, and the average if you have asked for that.
        """
        record: Any = StoredRecord(self._record.design.without_rows(), kept_of(self._record))
        average = self._average and self._average.without_rows()
        self.__dict__ = {}
        Results.__init__(self, None, record, None, average)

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
        if max_rows is not ... and max_rows is not None:
            checks.count("max_rows", max_rows)
        return summarize(self._record, checks.level(alpha), max_rows)

    def __repr__(self) -> str:
        record = self._record
        flagged = "no data"
        chosen = "{} of {} columns selected".format(*record.selected_of)
        if self.model is not None:
            flagged = f"{record.by_row.flags.sum()} of {len(record.by_row.flags)} rows flagged"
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
        record = self._record
        given = Given(exog, offset, exposure, unseen, var_weights)
        return Prediction(record, record.design, record.slopes, given).for_response()

    def get_margeff(
        self,
        at: str = "overall",
        method: str = "dydx",
        atexog: dict[Any, Any] | None = None,
        dummy: bool | None = None,
        count: bool = False,
    ) -> MarginalEffects:
        """The effect of each selected variable on the mean, through all the terms that it enters.

        Parameters
        ----------
        at : {"overall", "mean", "median", "zero", "all"}
            The average effect over the sound rows; the effect with each variable at its mean, its
            median or zero; or the effect in each of those rows.
        method : {"dydx", "eyex", "dyex", "eydx"}
            The derivative, the elasticity, or a semi-elasticity.
        atexog : dict, optional
            Values at which to hold some variables, by name or by position in ``exog_names``.
        dummy : bool, optional
            Give the difference between a level and the reference, or between 1 and 0, and not a
            derivative. Unlike in statsmodels, that is the default for ``"dydx"`` and ``"eydx"``.
        count : bool
            For whole numbers, give half the difference between one more and one less.

        Examples
        --------
        >>> import robpen
        >>> data = {"cured": [1, 1, 1, 0, 1, 0, 0, 0], "treated": [1, 1, 1, 1, 0, 0, 0, 0]}
        >>> model = robpen.dpd("cured ~ treated", data, family="binomial", alpha=0, penalty=None)
        >>> model.fit().get_margeff().margeff.round(3).tolist()
        [0.5]
        """
        return MarginalEffects(self._record, at, method, atexog, dummy, count)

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
        seed = None if random_state is None else checks.seed(random_state)
        workers = Workers(n_jobs, checks.flag("progress", progress))
        fit = self._contents
        values = self._average if seed is None else None
        if values is None:
            run = self._run
            posterior = run.averaging.posterior(seed, workers)
            groups = run.spec.unadjusted().groups
            values = AverageRecord.of(posterior, groups, counts_of(self.model.design))
            if run.record is not self._record:
                # A loaded fit was run again for this, and the average goes with that run.
                fit = Contents(self.model, run.record, run)
            elif seed is None:
                self._average = values
        if not values.settled:
            warnings.warn(UNSETTLED, ConvergenceWarning, stacklevel=2)
        design = fit.record.design if fit.model is None else fit.model.design
        return Average(fit.record, design, values, partial(write, fit))

    @cached_property
    def inclusion(self) -> pd.Series:
        """Each column's probability of belonging in the model, from ``average()``."""
        if self._average or self._run.averaging.search.evidence.columns.groups.free.any():
            return self.average().inclusion
        columns, names = self._record.terms.listed
        return pd.Series(np.isin(columns, self._record.used) * 1.0, names)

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
        record = self._record
        design = self._record.design
        used = record.used[:: design.predictors]
        coef = columns_of(record.coef, design.predictors)
        if design.predictors > 1:
            coef = coef @ np.linalg.inv(against_first(design.predictors)).T
        at = np.flatnonzero(np.isin(used, record.terms.numbers))
        fit = record.objective, record.by_row.eta, record.fit.scale, record.by_row.flags
        rows, columns, *cells = wrong_cells(
            design.exog, design.missing_cells, used[at], coef[at], *fit
        )
        parts = design.rows[rows], design.names[columns], *cells
        return pd.DataFrame(dict(zip(["row", "column", "value", "expected"], parts, strict=True)))

    def wrong_labels(self) -> pd.DataFrame:
        """The flagged rows of a multinomial or ordinal fit, the least probable first.

        Returns
        -------
        DataFrame
            Each row's ``label`` and its ``probability``, and the class that it ``looks_like``.
        """
        record = self._record
        design = self._record.design
        if design.classes is None:
            raise ValueError('wrong_labels is for family="multinomial" or "ordinal". See outliers.')
        table = {
            "label": design.classes[record.rows.y.astype(np.intp)],
            "probability": np.exp(record.family.likelihood(record.rows, record.fit.eta, 1.0).log_f),
            "looks_like": record.by_row.looks_like,
        }
        return pd.DataFrame(table, design.rows)[record.by_row.flags].sort_values("probability")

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
        """A statsmodels result over the intercept and the selected columns."""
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

        That is maximum likelihood on all the rows, in the family that you named and with one sigma.
        Structural zeros, if the fit has them, are kept.

        Returns
        -------
        DataFrame
            ``coef``; ``ml`` and ``ml_std_err``; and their ``difference``, with its ``std_err``
            and ``pvalue``. If the fit is maximum likelihood on the sound rows, ``dpd`` holds the
            minimum-divergence estimates.
        """
        return self._record.comparison()

    def check_optimality(self) -> optimality.Optimality:
        """The four conditions for ``params_penalized`` to be a strict local minimum.

        The answer prints each with its margin, and is true when all hold.
        """
        estimate = self._run.estimate
        fit = estimate.solution
        problem = estimate.problem
        if len(fit.coef) > max(2000, self.nobs):
            raise ValueError(
                f"The check needs a matrix over the {len(fit.coef)} selected columns: too many."
            )
        Z = problem.columns.take(fit.groups)
        equations = Equations(problem.objective, lambda: Z, fit, estimate.penalty_derivatives(fit))
        return optimality.check(problem, equations, estimate.shrinkage)
