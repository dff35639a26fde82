"""Influence functions under the fitted model, around its median row."""

from dataclasses import replace
from typing import Any

import numpy as np

from robpen.arrays import Array, class_basis
from robpen.families import Ordinal, Rows
from robpen.families.base import trials_of
from robpen.families.quasi import has_density
from robpen.inference.sensitivity import model_influence, typical_rows
from robpen.losses import DensityPower, Loss
from robpen.report.plots import canvas
from robpen.report.record import FitRecord

_ALPHAS = (0.1, 0.3, 0.5, 1.0)
# What a fit at alpha = 0 is compared with, as in Ghosh and Majumdar's surfaces.
_CONTRAST = 0.5
# Responses reach this many standard deviations, where influence has died out from alpha = 0.3.
_REACH = 8.0
# On a surface, x reaches this many standard deviations.
_X_REACH = 4.0
# Its slope is sigma in the linear model. This one keeps a mean with the log link within a factor of
# five.
_LOG_SLOPE = 0.4


class _Model:
    """The fitted distribution at the median row, and points that might contaminate it."""

    def __init__(self, record: FitRecord) -> None:
        self.loss = record.loss
        self.family = record.family
        self.scale = record.fit.scale
        #: The fit's own loss has no influence beyond this.
        self.reach = record.reach
        self.row, self.eta = typical_rows(record.rows, record.fit, 1)
        self.fitted = self.eta
        if self.eta.ndim > 1:
            # Among several classes, eta is the logit of the second over the rest, which are equal.
            self.eta, self._axis = np.zeros(1), class_basis(len(self.eta) + 1)[1]
        self.binary = self.family.bounded and np.all(trials_of(self.row) == 1)
        #: The label of a success, or the highest of ordered classes.
        self.top = self.family.classes - 1.0 if isinstance(self.family, Ordinal) else 1.0
        self.row_scale = float(np.ravel(self.loss.row_scale(self.eta, self.scale))[0])
        #: The unit of eta.
        self.unit = self.family.unit(self.row_scale)
        self.parameters = ["β", self.family.scale_name] if self.family.free_scale else ["β"]

    def responses(self, eta: Array, count: int) -> tuple[Array, Array]:
        """Responses that reach far into the tails at ``eta``, and where to draw them."""
        if self.family.location:
            z = np.linspace(-_REACH, _REACH, count)
            return eta + self.unit * z, z
        if self.binary:
            return np.array([0.0, self.top]), np.array([0.0, self.top])
        mean = self.family.mean(eta)
        trials = trials_of(self.row)
        deviation = np.sqrt(self.family.row_variance(self.row, mean, self.scale))
        top = trials * (mean + _REACH * deviation)
        y = np.linspace(0, top.item(), count)
        if self.family.discrete:
            y = np.linspace(0, top.item() + _REACH, count).round()
            y = np.unique(np.minimum(y, trials) if self.family.bounded else y)
        else:
            y = y[1:]
        return y, y

    def influence(self, loss: Loss, y: Any, eta: Any) -> Array:
        """The influence on eta, in its unit, and on the log of a free scale."""
        y, eta = np.broadcast_arrays(y, eta)
        # The curvature is that of the first row, so the median row goes first.
        rows = self.row.take(np.zeros(y.size + 1, np.intp))
        rows = Rows.of(np.append(self.row.y, y), trials=rows.trials)
        scale = self.scale if type(loss) is type(self.loss) else self.row_scale
        if self.fitted.ndim > 1:
            etas = np.hstack([self.fitted, np.outer(self._axis, eta)])
            found = self._axis[None] @ model_influence(loss, rows, etas, scale)[:, 1:]
            return found.reshape(1, *y.shape) / (self._axis @ self._axis)
        reach = self.reach if loss is self.loss else None
        found = model_influence(loss, rows, np.append(self.eta, eta), scale, reach)[:, 1:]
        found[0] /= self.unit
        return found[: len(self.parameters)].reshape(-1, *y.shape)


def _losses(record: FitRecord) -> tuple[dict[str, Loss], str]:
    """Maximum likelihood, then the fit's loss and its relatives; and which is the fit's."""
    loss: Any = record.loss
    if record.reach is not None:
        # A quasi-likelihood has no density for a divergence to take.
        family = record.named.family if not has_density(loss.family) else loss.family
        others = {f"alpha = {a:g}": replace(loss, family=family, alpha=a) for a in (0.0, *_ALPHAS)}
        return others | {"sound rows": loss}, "sound rows"
    if record.alpha is not None:
        alphas = sorted({0.0, *_ALPHAS, record.alpha})
        return {f"alpha = {a:g}": replace(loss, alpha=a) for a in alphas}, f"alpha = {loss.alpha:g}"
    losses: dict[str, Loss] = {"maximum likelihood": DensityPower(loss.family, 0.0)}
    if record.c is None:
        return losses | {loss.name: loss}, loss.name
    losses |= {f"c = {c:.3g}": replace(loss, c=c) for c in (4 * loss.c, loss.c, loss.c / 4)}
    return losses, f"c = {loss.c:.3g}"


def curves(record: FitRecord) -> list[Any]:
    """A panel for each parameter, with a curve for each loss."""
    model = _Model(record)
    losses, own = _losses(record)
    count = len(model.parameters)
    axes = canvas.panels(1, count, (2.6 + 3.9 * count, 3.8))
    if model.binary:
        # A label has only two values: what makes it wrong is its linear predictor.
        eta = x = np.linspace(-_REACH, _REACH, 201)
        y = np.full_like(x, model.top)
        which = "in the highest class" if record.design.ordered else "with y = 1"
        xlabel = f"Linear predictor of a row {which}"
    else:
        eta = model.eta
        y, x = model.responses(model.eta, 201)
        mean = (trials_of(model.row) * model.family.mean(eta)).item()
        xlabel = "Residual / sigma" if model.family.location else f"y, where the mean is {mean:.3g}"
    values = np.array([model.influence(loss, y, eta) for loss in losses.values()])
    colors = [canvas.GRAY, canvas.ORANGE, canvas.BLUE, canvas.GREEN, canvas.PURPLE, canvas.RED]
    for ax, name, lines in zip(axes, model.parameters, values.swapaxes(0, 1), strict=True):
        ax.axhline(0, color="0.85", linewidth=0.8)
        for label, line, color in zip(losses, lines, colors, strict=False):
            style = {"linewidth": 2.6, "zorder": 1.9} if label == own else {"linewidth": 1.2}
            ax.plot(x, line, color=color, label=label + " (this fit)" * (label == own), **style)
        # Maximum likelihood's curve may leave the panel, or it would flatten the others.
        reach = 1.5 * np.nanmax(np.abs(lines[1:]))
        ax.set(ylim=canvas.limits(lines.clip(-reach, reach)), xlabel=xlabel)
        ax.set_ylabel(f"Influence on {name}")
    axes[-1].legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize="small")
    return axes


def surfaces(record: FitRecord) -> list[Any]:
    """A row of panels for each parameter: maximum likelihood, then the robust loss."""
    model = _Model(record)
    losses, own = _losses(record)
    first = next(iter(losses))
    pair = first, f"alpha = {_CONTRAST:g}" if own == first else own
    count = len(model.parameters)
    linear = model.family.location
    axes = canvas.panels(count, 2, (9, 3.9 * count), subplot_kw={"projection": "3d"})
    x = np.linspace(-_X_REACH, _X_REACH, 41)
    slope = model.unit if linear else 2.0 if model.binary else _LOG_SLOPE
    y, places = model.responses(model.eta + (0 if linear else slope * _X_REACH / 2), 81)
    grid = np.meshgrid(places, x)
    for column, label in enumerate(pair):
        values = model.influence(losses[label], y, model.eta + slope * x[:, None])
        values[0] = np.abs(values[0] * x[:, None])
        for ax, name, heights in zip(axes[column::2], model.parameters, values, strict=True):
            if model.binary:
                for place, line in zip(places, heights.T, strict=True):
                    ax.plot(np.full_like(x, place), x, line, linewidth=2)
                ax.set_xticks(places)
            else:
                ax.plot_surface(*grid, heights, cmap="viridis", rstride=1, cstride=1, linewidth=0)
                ax.locator_params(axis="x", nbins=4)
            what = "Size of the influence" if name == "β" else "Influence"
            ax.set(xlabel="y / sigma" if linear else "y", ylabel="x", yticks=x[::10])
            ax.set_title(f"{what} on {name}, {label}", fontsize="medium")
            ax.locator_params(axis="z", nbins=5)
            ax.set_box_aspect(None, zoom=0.88)
    return axes
