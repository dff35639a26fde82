"""How robpen spells what R and other packages write otherwise in a formula."""

_BY_NUMPY = ("log", "log2", "log10", "log1p", "exp", "sqrt", "sin", "cos")
_FUNCTIONS = {name: f"Write np.{name}(x), after import numpy as np." for name in _BY_NUMPY} | {
    "Surv": "Put the time alone on the left, and pass family='weibull' and status='the column "
    "that is 1 for an event'.",
    "cbind": "Write 'successes + failures ~ ...', with family='binomial'.",
    "ns": "For a natural spline, write cr(x, df=4, constraints='center').",
    "poly": "Write x + I(x**2), or bs(x, df=3).",
    "factor": "Write C(x).",
    "scale": "Write standardize(x).",
    "offset": "Pass it beside the formula, as offset= or exposure=.",
}


def undefined_function(name: str) -> ValueError:
    """The error for a call of a function that does not exist."""
    remedy = _FUNCTIONS.get(name, "Import it.")
    return ValueError(f"The formula calls {name!r}, which is not defined. {remedy}")


def bar_outside_a_call(code: str) -> ValueError:
    """The error for the bar of fixest and lme4, which Python would read as a bitwise or."""
    return ValueError(
        f"In {code!r}, | has no meaning outside a call. For fixed effects, add C(g) and pass "
        "unpenalized='C(g)'. For grouped rows, fit with cov_type='cluster'. For a logical or, "
        "write I(a | b)."
    )
