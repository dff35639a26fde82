"""One model class and one formula function for each loss."""

import math
from typing import Any, ClassVar

from robpen import losses
from robpen.adaptation import USUAL
from robpen.families import Family, LocationScale
from robpen.families.classes import Classes
from robpen.inputs.arguments import checks
from robpen.losses.bregman import NAMED
from robpen.losses.power import PowerLoss
from robpen.models.base import PenalizedModel


class _PowerModel(PenalizedModel):
    loss_arguments: ClassVar[dict[str, Any]] = {"alpha": None}
    loss_class: ClassVar[type[PowerLoss]]

    def _loss(self, family: Family, **settings: Any) -> losses.Loss:
        alpha = settings["alpha"]
        if alpha is None:
            alpha = USUAL
        alpha = checks.number("alpha", alpha, zero=True, other="'auto'")
        return self.loss_class(family, alpha)


class DPD(_PowerModel):
    """Sparse regression by the density power divergence.

    Parameters
    ----------
    endog, exog : array_like
        The response and the predictors.
    alpha : float or "auto"
        Robustness: 0 is maximum likelihood, and more resists outliers better at some cost in
        efficiency. It is not the penalty level. A number always gives the minimum-DPD fit. By
        default that fit, usually at 0.3, is reported if it agrees with maximum likelihood on the
        sound rows; otherwise the latter is.
    **arguments
        Those of :class:`robpen.PenalizedModel`.

    Examples
    --------
    >>> import robpen
    >>> sample = robpen.datasets.simulate("B-y", random_state=0)
    >>> robpen.DPD(sample.y, sample.X).fit().support.tolist()
    ['x1', 'x2', 'x4', 'x7', 'x11']
    """

    loss_class = losses.DensityPower


class LogDPD(_PowerModel):
    """Sparse regression by the log-DPD, or gamma-divergence. It takes the arguments of `DPD`.

    Its estimate of sigma, unlike the DPD's, is not inflated by far outliers.
    """

    loss_class = losses.LogDensityPower


class Renyi(_PowerModel):
    """Sparse regression by the Renyi pseudodistance. It takes the arguments of `DPD`.

    It is the same estimator as `LogDPD`, unless ``fit`` is given ``normalize_loss=False``.
    """

    loss_class = losses.RenyiPseudodistance


class MDLasso(PenalizedModel):
    """The minimum-distance lasso, for the linear model. Its default penalty is the lasso.

    Parameters
    ----------
    endog, exog : array_like
        The response and the predictors.
    c : float, optional
        Rows get the weights ``exp(-r^2 / (2 c))``. By default, the start's sigma^2 / 0.2.
    norm_bound : float, optional
        The largest Euclidean norm that the slopes may have, in your units.
    **arguments
        Those of :class:`robpen.PenalizedModel`.
    """

    loss_arguments: ClassVar[dict[str, Any]] = {"c": None, "norm_bound": None}
    default_penalty = "lasso"

    def _loss(self, family: Family, **settings: Any) -> losses.Loss:
        if family != LocationScale():
            raise ValueError(
                "MDLasso takes only family='gaussian' with errors='normal'. Use LogDPD."
            )
        c, bound = (
            None if settings[name] is None else checks.number(name, settings[name], other="None")
            for name in ("c", "norm_bound")
        )
        return losses.MinimumDistance(family, math.nan if c is None else c, bound)


class Bregman(PenalizedModel):
    """Sparse regression by a Bregman divergence. These losses do not resist outliers.

    The exception is the quadratic loss for a binomial response, which is bounded.

    Parameters
    ----------
    endog, exog : array_like
        The response and the predictors.
    q : str or callable
        ``"quadratic"``, ``"deviance"``, ``"exponential"`` (binomial only), ``"quasi"``, or your
        own strictly concave function of an array of means. The default is ``"quasi"`` when a
        variance is given, ``"quadratic"`` in the linear model and ``"deviance"`` in the others.
    variance : callable, optional
        For ``"quasi"``: the variance as a function of the mean. By default, the family's.
    **arguments
        Those of :class:`robpen.PenalizedModel`.
    """

    loss_arguments: ClassVar[dict[str, Any]] = {"q": None, "variance": None}

    def _loss(self, family: Family, **settings: Any) -> losses.Loss:
        q = settings["q"]
        variance = settings["variance"]
        if family.censorable or isinstance(family, Classes):
            raise ValueError(f"Bregman losses do not take the {family.name} family. Use DPD.")
        if q is None:
            q = "quasi" if variance is not None else "quadratic" if family.linear else "deviance"
        if not callable(q):
            checks.choice("q", q, NAMED, "a concave function")
        if family != family.starting_family() or (family.linear and family.shape is not None):
            raise ValueError("Bregman losses have no error density, so they take no errors=.")
        if q == "exponential" and not family.bounded:
            raise ValueError(f"q='exponential' is for family='binomial', not {family.name!r}.")
        if variance is not None and (q != "quasi" or not callable(variance)):
            raise ValueError("variance must be a function of the mean, and goes with q='quasi'.")
        return losses.BregmanDivergence(family, q, variance)
