"""Figures of a fit. The modules that draw need matplotlib, so each is imported on first use."""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING, Any

from robpen.inputs.arguments import checks
from robpen.report.record import FitRecord

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def draw(record: FitRecord, module: str, function: str, *arguments: Any) -> Figure:
    """The figure that a function of one of the modules draws."""
    # The canvas goes first, because it explains a missing matplotlib.
    canvas = import_module("robpen.report.plots.canvas")
    panels = getattr(import_module(f"robpen.report.plots.{module}"), function)
    return canvas.finish(panels(record, *arguments))


class Plots:
    """The plotting methods of the results."""

    _record: FitRecord
    average: Callable[..., Any]

    def _draw(self, module: str, function: str, *arguments: Any) -> Figure:
        return draw(self._record, module, function, *arguments)

    def plot_path(self, ax: Axes | None = None, *, standardize: bool = True) -> Figure:
        """The penalized coefficients along lambda, with the chosen value marked.

        The twelve largest at that value are named. Other columns are gray.

        Parameters
        ----------
        ax : Axes, optional
            Where to draw. By default, a new figure.
        standardize : bool
            Multiply each coefficient by its column's robust standard deviation, so that columns
            in different units can share an axis.

        Returns
        -------
        Figure

        Raises
        ------
        ValueError
            If the fit has no penalty.
        """
        return self._draw("coefficients", "path", ax, standardize)

    def plot_criterion(self, ax: Axes | None = None) -> Figure:
        """The criterion along lambda, with bars of one standard error if it is cross-validated.

        Fits that could not be chosen are crosses, at the edge if their score is off the scale.

        Parameters
        ----------
        ax : Axes, optional
            Where to draw. By default, a new figure.

        Returns
        -------
        Figure

        Raises
        ------
        ValueError
            If the fit has no penalty, or was given one value of ``lam``.
        """
        return self._draw("coefficients", "criterion", ax)

    def plot_coefficients(
        self,
        ax: Axes | None = None,
        *,
        alpha: float = 0.05,
        standardize: bool | None = None,
        max_rows: int = 30,
        ratios: bool = False,
    ) -> Figure:
        """The selected coefficients with their intervals; the intercept only if there are none.

        Parameters
        ----------
        ax : Axes, optional
            Where to draw. By default, a new figure.
        alpha : float
            The intervals have the level ``1 - alpha``.
        standardize : bool, optional
            Multiply each coefficient by its column's robust standard deviation, and print the
            coefficient itself in the right margin. That is the default, except for ratios.
        max_rows : int
            The most coefficients to show, and no more than ``ax`` has room to name. Those
            largest per standard deviation are kept.
        ratios : bool
            Draw the odds, rate, mean or time ratios of ``ratios()``, on a logarithmic axis.

        Returns
        -------
        Figure
        """
        most = checks.count("max_rows", max_rows)
        if checks.flag("ratios", ratios):
            self._record.require_ratios()
        standardize = not ratios if standardize is None else standardize
        return self._draw("coefficients", "intervals", ax, alpha, standardize, most, ratios)

    def plot_effect(self, term: str, ax: Axes | None = None, *, alpha: float = 0.05) -> Figure:
        """The fitted effect of a term, with a pointwise band and the partial residuals.

        The line is the linear predictor, averaged over the other variables of the sound rows. An
        interaction has a line for each level of its second variable, or for its 10th, 50th and
        90th percentiles. Flagged rows are red, and a triangle stands for one beyond the panel.
        Labels and classes have a rug in place of their residuals.

        Parameters
        ----------
        term : str
            A column, a factor, a curve such as ``"s(age)"``, or a pair such as ``"age:sex"``.
        ax : Axes, optional
            Where to draw. By default, a new figure.
        alpha : float
            The band has the level ``1 - alpha``.

        Returns
        -------
        Figure
        """
        if not isinstance(term, str):
            raise TypeError(f"term must be the name of one term, not {term!r}.")
        return self._draw("effect", "lines", ax, term, checks.level(alpha))

    def plot_inclusion(
        self, ax: Axes | None = None, *, max_rows: int = 30, order: str = "probability"
    ) -> Figure:
        """Each term's probability of belonging in the model, and that of each set of stand-ins.

        Parameters
        ----------
        ax : Axes, optional
            Where to draw. By default, a new figure.
        max_rows : int
            The most terms to show, in the order of probability.
        order : {"probability", "columns"}
            Bars for the most probable terms; or a spike for every term in the order of the
            columns, as suits a spectrum or a genome.

        Returns
        -------
        Figure
        """
        most = checks.count("max_rows", max_rows)
        by_column = checks.choice("order", order, ("probability", "columns")) == "columns"
        average = self.average()
        if by_column:
            return self._draw("inclusion", "spikes", ax, average.inclusion)
        return self._draw("inclusion", "bars", ax, average.inclusion, average.stand_ins(), most)

    def plot_outlier_map(self, ax: Axes | None = None, *, max_labels: int = 15) -> Figure:
        """Each row's standardized residual against its robust distance, with their cut-offs.

        The colors are the classes of ``get_influence().summary_frame()``. For counts the residual
        at which a row is flagged depends on its mean, and the lines are those of the median row.
        An axis with far values is logarithmic beyond its cut-off, and a triangle stands for a row
        that is farther still.

        Parameters
        ----------
        ax : Axes, optional
            Where to draw. By default, a new figure.
        max_labels : int
            The most rows to label: the worst outliers, then the farthest good leverage points.

        Returns
        -------
        Figure
        """
        return self._draw("rows", "outlier_map", ax, checks.count("max_labels", max_labels, 0))

    def plot_diagnostics(self, *, max_labels: int = 5, random_state: Any = None) -> Figure:
        """Residuals against fitted values, a QQ plot, and each row's robustness weight.

        A linear model shows standardized residuals, against the quantiles of its error density.
        Other families show quantile residuals, which are standard normal under the model. A model
        for censored rows adds the Kaplan-Meier curve of its residuals. A binary response has the
        calibration plot of its fitted probabilities in place of the QQ plot.

        Parameters
        ----------
        max_labels : int
            The most outliers to label in each panel.
        random_state : int or numpy.random.Generator, optional
            Seeds the quantile residuals of a discrete response. Two default calls agree.

        Returns
        -------
        Figure
        """
        most = checks.count("max_labels", max_labels, 0)
        return self._draw("rows", "diagnostics", most, checks.seed(random_state))

    def plot_influence(self, kind: str = "curve") -> Figure:
        """The influence of one point on a coefficient and on the scale, under the fitted model.

        The model is taken at the row with the median linear predictor. In a linear model the
        influence is in units of sigma; that on a dispersion is relative to it.

        Parameters
        ----------
        kind : {"curve", "surface"}
            Curves over the response, for maximum likelihood, the fit's loss, and other values of
            its ``alpha`` or ``c``. Or surfaces over the response and one standardized predictor,
            for maximum likelihood and the fit's loss.

        Returns
        -------
        Figure
        """
        return self._draw("influence", checks.choice("kind", kind, ("curve", "surface")) + "s")

    def plot_alpha(self, *, standardize: bool = True) -> Figure:
        """The coefficients across alpha, and the estimated mean squared error that chose it.

        Parameters
        ----------
        standardize : bool
            Multiply each coefficient by its column's robust standard deviation.

        Returns
        -------
        Figure

        Raises
        ------
        ValueError
            Unless the model has ``alpha="auto"``.
        """
        return self._draw("coefficients", "across_alpha", standardize)
