"""What all the models share: reading the data and the arguments, and fitting."""

import copy
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import patsy
from statsmodels.base.model import Model

from robpen.adaptation import Freedom
from robpen.arrays import Array
from robpen.columns.groups import Groups
from robpen.columns.interactions import Interaction, with_heredity
from robpen.families import Binomial, Family, Poisson
from robpen.families.linked import base_of
from robpen.families.quasi import has_density
from robpen.inference.procedure import Procedure
from robpen.inference.sandwich import COV_TYPES
from robpen.inputs import Design, censoring, from_arrays, from_formula
from robpen.inputs.arguments import checks
from robpen.inputs.arguments.columns import (
    kept_terms,
    needs_every_pair,
    read_groups,
    read_penalty,
    with_absorbed,
    with_added_terms,
)
from robpen.inputs.arguments.dependence import read_dependence
from robpen.inputs.arguments.fitting import read_start
from robpen.inputs.arguments.response import (
    check_exposure,
    for_design,
    for_fractions,
    is_auto,
    read_family,
    read_rows,
    read_spread,
    read_zeros,
    response_kind,
)
from robpen.inputs.arguments.tuning import read_tuning, with_folds
from robpen.inputs.matrix import with_ones
from robpen.inputs.weights import KINDS, advice
from robpen.losses import Loss, MinimumDistance
from robpen.losses.power import PowerLoss
from robpen.models.pairs import with_needed_pairs
from robpen.parallel import Workers
from robpen.penalties import L0, SCAD
from robpen.results import Results
from robpen.results.run import Run
from robpen.selection.procedure import Options
from robpen.solver.descent import MAX_STEPS
from robpen.solver.specification import Specification

_ROW_ARGUMENTS = (*KINDS, *censoring.ARGUMENTS, "offset", "exposure")


class PenalizedModel(Model):
    """A loss plus a sparsity penalty. :class:`robpen.DPD` and its siblings supply the loss.

    Parameters
    ----------
    endog : array_like
        The response. For the binomial family: 0/1, bool, two labels, or two columns that hold
        the successes and the failures.
    exog : array_like, DataFrame or scipy.sparse matrix
        The predictors. An array is not copied, so leave it unchanged while you use the results.
    penalty : str, Penalty or None
        ``"l0"``, ``"scad"``, ``"mcp"``, ``"lasso"``, ``"adaptive_lasso"``,
        ``"scad_weighted_lasso"``, ``"elastic_net"``, ``"ridge"``, an object from
        :mod:`robpen.penalties`, or None.
        The default, ``"auto"``, is ``"l0"``: the best subset of the terms. That shrinks nothing,
        so it is ``"scad"`` if ``fit`` is given ``refit=False`` or ``normalize_loss=False``.
    family : str, statsmodels family or robpen.families.Family
        ``"gaussian"``, ``"binomial"``, ``"poisson"``, ``"gamma"``, ``"negative_binomial"``,
        ``"tweedie"``, ``"multinomial"``, ``"ordinal"``, ``"weibull"`` or ``"lognormal"``.
    status, left_censored : array_like, optional
        For times and the linear model: 1 for an observed response and 0 for a right-censored one;
        true for one that is below its value, a detection limit. Each may name a formula's column.
    dispersion : float, optional
        Fixes the dispersion. By default gamma, Tweedie and the negative binomial estimate it. For
        Poisson and binomial counts, the selection and the intervals allow for overdispersion where
        the evidence is clear, unless this is 0.
    errors : str or Density
        In the linear model: ``"normal"``, ``"skewed"``, ``"laplace"``, ``"logistic"``, ``"t"``, or
        an object from :mod:`robpen.densities`. The default, ``"auto"``, is normal.
    spread : "auto", None, str or list of str
        The columns or terms that the log of sigma depends on, by which the fit then weighs its
        rows. ``"fitted"`` names the fitted value. With ``"auto"``, a spread that the data clearly
        show enters only the flags, the selection and the prediction intervals.
    zero_inflation : "auto" or bool
        If True, a share of the counts or gamma responses are structural zeros: the coefficients
        describe the other rows, and ``predict`` gives the overall mean. With ``"auto"`` the
        coefficients describe the overall mean, and the prediction intervals allow for the zeros.
    unpenalized : str or list of str, optional
        Columns or terms that are always kept. So are the columns that predict them, which makes
        their intervals valid after the selection.
    penalty_weights : array_like or mapping, optional
        Factors on lambda, one for each column or by name. They also scale the prior odds.
    groups : array_like, mapping or False, optional
        Labels of the columns that enter or leave together. By default each term of a formula
        is one group.
    freq_weights, offset, exposure : array_like, optional
        As in statsmodels' GLM; frequencies are whole numbers. With a formula, each of these and
        of the next two may be the name of a column.
    sampling_weights : array_like, optional
        A survey's inverse probabilities of inclusion, at any scale. The errors are design-based,
        and the selection counts the effective sample size.
    var_weights : array_like, optional
        Inverse variances, as in statsmodels' WLS and GLM.
    intercept : bool
        Whether to fit an intercept. A column of ones in ``exog`` is taken as the intercept.
    standardize : bool
        Penalize the coefficients of robustly scaled columns. Results are in your units either way.
    missing : {"raise", "available", "drop"}
        What to do about missing cells. With ``"available"``, the default for a formula, a row is
        lost only if it lacks the response or a cell of the selected model.
    """

    #: The arguments that the loss takes, with their defaults.
    loss_arguments: ClassVar[dict[str, Any]] = {}
    default_penalty: ClassVar[str] = "l0"

    def __init__(
        self,
        endog: Any,
        exog: Any = None,
        *,
        penalty: Any = "auto",
        family: Any = "gaussian",
        dispersion: float | None = None,
        errors: Any = "auto",
        spread: Any = "auto",
        zero_inflation: Any = "auto",
        unpenalized: Any = None,
        penalty_weights: Any = None,
        groups: Any = None,
        freq_weights: Any = None,
        sampling_weights: Any = None,
        var_weights: Any = None,
        status: Any = None,
        left_censored: Any = None,
        offset: Any = None,
        exposure: Any = None,
        intercept: bool = True,
        standardize: bool = True,
        missing: str = "raise",
        **loss_arguments: Any,
    ) -> None:
        # statsmodels' own constructor is not called: it would copy, and densify, the design.
        if "weights" in loss_arguments:
            raise TypeError(f"weights could mean three things. {advice(*KINDS)}.")
        checks.no_others(
            loss_arguments, type(self).__name__, self.loss_arguments, PenalizedModel.__init__
        )
        settings = self.loss_arguments | loss_arguments
        self.family = read_family(family, errors, dispersion)
        check_exposure(self.family, exposure)
        self._auto_alpha = is_auto(settings.get("alpha"))
        self._auto_penalty = is_auto(penalty)
        self.penalty = read_penalty(self.default_penalty if self._auto_penalty else penalty)
        design = endog
        if not isinstance(design, Design):
            design = from_arrays(
                endog,
                exog,
                intercept=checks.flag("intercept", intercept),
                missing=missing,
                kind=response_kind(self.family),
                freq_weights=freq_weights,
                sampling_weights=sampling_weights,
                var_weights=var_weights,
                status=status,
                left_censored=left_censored,
                offset=offset,
                exposure=exposure,
            )
        self.family = for_design(self.family, design)
        loss = self._loss(
            self.family, **(settings | {"alpha": None} if self._auto_alpha else settings)
        )
        self._spread = read_spread(self.family, spread, design)
        kept, interactions = read_groups(design, self.penalty, groups, unpenalized, penalty_weights)
        self._kept = kept_terms(design, kept)
        # No model has a use for a row that lacks a column which all of them hold.
        needed = np.append(kept.columns(kept.forced), () if self._spread is None else self._spread)
        self.design = design = design.complete_in(needed[needed >= 0].astype(np.intp))[0]
        self.endog = design.endog
        self.k_constant = int(design.intercept)
        self.formula: str | None = None
        power = isinstance(loss, PowerLoss)
        adaptive = power and loss.robustness > 0
        # A family object is used as it stands.
        widens = adaptive and not isinstance(family, Family)
        if dispersion is None and not isinstance(family, Family):
            self.family = for_fractions(self.family, design, loss.robustness > 0)
        self.family = read_zeros(self.family, zero_inflation, design, widens)
        if design.var_weights is not None and isinstance(loss, MinimumDistance):
            raise ValueError(
                "MDLasso has one constant c for all rows, so no var_weights. Use LogDPD."
            )
        if not power and (self.family.shape is not None or self._spread is not None):
            raise ValueError(
                f"{type(self).__name__} takes neither a spread nor zero inflation, and estimates "
                "no Tweedie power. Use DPD."
            )
        counted = type(base_of(self.family)) in (Poisson, Binomial)
        may_have_zeros = self.family.inflatable or not has_density(self.family)
        #: What the data may settle.
        self.left_open = Freedom(
            alpha=adaptive and settings["alpha"] is None,
            spread=widens and self.family.linear and is_auto(spread),
            dispersion=widens and counted and dispersion is None,
            zeros=widens and may_have_zeros and is_auto(zero_inflation),
        )
        rows = read_rows(design, self.family, loss.robustness > 0)
        self.family = self.family.suited_to(rows)
        loss = replace(loss, family=self.family)
        self.specification = Specification(
            **self._columns(kept, interactions, rows.mass),
            rows=rows,
            loss=loss,
            penalty=self.penalty,
            standardize=checks.flag("standardize", standardize),
            sandwich_prices=not (has_density(self.family) or loss.robustness),
        )
        self._check_size(int(kept.sizes[kept.forced].sum()), "unpenalized")

    def _columns(
        self, groups: Groups, interactions: list[Interaction], mass: Array
    ) -> dict[str, Any]:
        """The parts of the specification that are about the design's columns."""
        X = self.design.exog
        missing_cells = self.design.missing_cells
        if missing_cells is not None and not missing_cells.nnz:
            missing_cells = None
        if interactions:
            raw = np.zeros(0, np.intp) if self._spread is None else self._spread
            X, groups = with_heredity(X, missing_cells, mass, groups, interactions, raw)
        groups = groups.repeated(self.family.predictors)
        return {"X": X, "groups": groups, "missing_cells": missing_cells}

    def _loss(self, family: Family, **settings: Any) -> Loss:
        raise NotImplementedError

    def _check_size(self, width: int, kind: str) -> None:
        n = self.specification.rows.n
        if not len(self.specification.groups):
            raise ValueError("The model has neither an intercept nor a predictor.")
        if n <= max(width, 1):
            raise ValueError(
                f"There are {width} {kind} coefficients but only {n:.15g} rows. Use a penalty, "
                "with fewer unpenalized columns, or bring more rows."
            )

    @classmethod
    def from_formula(  # type: ignore[override]
        cls,
        formula: str,
        data: Any = None,
        subset: Any = None,
        *,
        missing: str = "available",
        eval_env: Any = 0,
        **arguments: Any,
    ) -> Self:
        """The model for a patsy formula, in which ``.`` stands for all other columns.

        Parameters
        ----------
        formula : str
            Python code, as in patsy: do not pass text that you do not trust.
        data : DataFrame or mapping of columns, optional
            The variables. Their names are never evaluated. A name that is not among them is
            looked up in ``eval_env``.
        subset : array_like, optional
            The rows to use, as in ``data.loc[subset]``: a mask, or labels from the index.
        missing : {"available", "drop", "raise"}
            Lose only the rows that lack a cell of the selected model; those that lack any; or none.
            Dropped rows are counted in the summary.
        eval_env : int or patsy.EvalEnvironment
            Where the formula's functions and arrays are looked up: by default, where you call this.
        **arguments
            Those of the class.
        """
        if "intercept" in arguments:
            raise TypeError("intercept is for arrays. In a formula, write - 1 to leave it out.")
        family = read_family(arguments.get("family", "gaussian"), "normal", None)
        check_exposure(family, arguments.get("exposure"))
        design = from_formula(
            formula,
            data,
            eval_env=patsy.EvalEnvironment.capture(eval_env, reference=1),
            subset=subset,
            missing=missing,
            kind=response_kind(family),
            defer_pairs=not needs_every_pair(cls.default_penalty, arguments),
            **{name: arguments.pop(name, None) for name in _ROW_ARGUMENTS},
        )
        model = cls(design, **arguments)
        model.formula = formula
        return model

    @property
    def endog_names(self) -> str:
        """The name of the response."""
        return self.design.endog_name

    @property
    def exog(self) -> Any:
        """The columns that ``exog_names`` names. With an intercept, this is a new matrix."""
        return with_ones(self.design.exog) if self.k_constant else self.design.exog

    @property
    def exog_names(self) -> list[str]:
        """The names of the coefficients."""
        return ["Intercept"] * self.k_constant + self.design.names.tolist()

    def fit(
        self,
        lam: Any = None,
        *,
        criterion: str | None = None,
        refit: bool | None = None,
        start: Any = "auto",
        cov_type: str | None = None,
        cov_kwds: dict[str, Any] | None = None,
        normalize_loss: bool = True,
        cv: Any = None,
        cv_repeats: int = 1,
        cv_groups: Any = None,
        maxiter: int = MAX_STEPS,
        n_jobs: int | None = None,
        random_state: Any = None,
        progress: bool = True,
        **unknown: Any,
    ) -> Results:
        """Select the columns and estimate their coefficients.

        Parameters
        ----------
        lam : float or sequence of float, optional
            The penalty level, or the levels to choose from. By default, an automatic path.
        criterion : {"evidence", "ebic", "hbic", "cv", "cv_1se"}
            How lambda is chosen. The default is ``"evidence"``; for ridge it is ``"cv"``,
            which leaves out one row at a time where it can, unless folds are given.
        refit : bool
            Report the unpenalized fit on the selected columns. True by default, except for ridge.
        start : {"auto", "rlars"}, coefficients or Results
            Where the iterations set out.
        cov_type : {"HC2", "HC0", "HC1", "HC3", "model", "nonrobust", "cluster", "HAC"}
            The form of the sandwich: by default ``"HC2"``, or ``"HC1"`` with sampling weights.
        cov_kwds : dict, optional
            For ``"cluster"``: ``{"groups": labels}``, or a column's name with a formula. Two
            columns, or two names, cluster in two ways. A survey adds ``{"strata": labels}``.
            For ``"HAC"``, whose rows are in the order of time: ``{"maxlags": lags}``, by default
            about 1.3 times the root of their number. The selection allows for either dependence.
        normalize_loss : bool
            False minimizes the source papers' literal objective, in which lambda has odd units.
        cv : int, splitter or iterable of (train, test) positions
            The folds for cross-validation: by default ten, stratified for a binomial response.
            Positions count the rows as you passed them, before any were left out.
        cv_repeats : int
            How often the folds are drawn.
        cv_groups : array_like or str, optional
            Labels of rows that must stay in one fold. They go with a number of folds, or with a
            splitter that takes groups.
        maxiter : int
            The most reweighting steps for one solution.
        n_jobs : int, optional
            Workers for the folds, as in joblib. The result does not depend on it.
        random_state : int or numpy.random.Generator, optional
            Seeds the folds and the search. The default is a fixed seed.
        progress : bool
            Show the progress once the fit has run for a second or two.

        Returns
        -------
        Results
        """
        checks.no_others(unknown, "fit", (), PenalizedModel.fit)
        seed = checks.seed(random_state)
        model = self
        if self.design.paired:
            model = self.on_wider(with_needed_pairs(self.design, self.specification, seed))
        spec = model.specification
        design = model.design
        if design.layout.curves and not normalize_loss:
            raise ValueError("Curves need normalize_loss=True, the units of their smoothing.")
        loss = replace(spec.loss, normalize=checks.flag("normalize_loss", normalize_loss))
        spec = replace(spec, loss=loss, max_steps=checks.count("maxiter", maxiter))
        if cov_type is None:
            cov_type = "HC2" if design.sampling_weights is None else "HC1"
        cov_type = checks.choice("cov_type", cov_type, COV_TYPES)
        dependence = read_dependence(cov_type, cov_kwds, design)
        options = replace(
            read_tuning(self.penalty, lam, criterion, refit),
            start=read_start(start, design, self.family),
            seed=seed,
            workers=Workers(n_jobs, checks.flag("progress", progress)),
        )
        if options.lams is not None and not options.lams.all():
            model._check_size(len(model.exog_names), "unpenalized (lam=0)")
        if self._auto_penalty and spec.penalty == L0() and not (options.refit and loss.normalize):
            spec = replace(spec, penalty=SCAD())
        procedure = model.procedure(replace(spec, dependence=dependence), options)
        options = with_folds(options, procedure.spec, design, cv, cv_repeats, cv_groups)
        run = Run.of(design, replace(procedure, options=options), cov_type)
        results = Results(model, run.record, run)
        results.warn()
        return results

    def on_wider(self, design: Design) -> Self:
        """This model on a design that has more terms after the model's own.

        :meta private:
        """
        spec = self.specification
        groups, interactions = with_added_terms(spec.groups, design, self.penalty)
        model = copy.copy(self)
        model.design = design
        model._kept = kept_terms(design, groups)
        model.specification = replace(spec, **model._columns(groups, interactions, spec.rows.mass))
        return model

    def procedure(self, spec: Specification, options: Options) -> Procedure:
        """What ``fit`` runs, for the model's specification with the arguments of ``fit`` put in.

        :meta private:
        """
        spec = with_absorbed(spec, self.design, options.refit)
        return Procedure(spec, options, self.left_open, self._kept, self._spread, self._auto_alpha)
