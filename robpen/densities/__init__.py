"""Error densities for the linear model, each with mean 0 and variance 1."""

from robpen.densities.base import Density
from robpen.densities.laplace import Laplace
from robpen.densities.logistic import Logistic
from robpen.densities.normal import Normal
from robpen.densities.skewed import Skewed
from robpen.densities.student import StudentT

BY_NAME: dict[str, Density] = {
    "normal": Normal(),
    "laplace": Laplace(),
    "logistic": Logistic(),
    "t": StudentT(),
    "skewed": Skewed(),
}

__all__ = ["Density", "Laplace", "Logistic", "Normal", "Skewed", "StudentT"]
