"""Checks that many arguments share."""

import inspect
import math
from collections.abc import Callable, Collection, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np

from robpen.inputs.messages import near_matches


def choice(what: str, value: Any, choices: Collection[str], other: str = "") -> str:
    """``value``, if it is one of ``choices``. ``other`` describes what else is accepted."""
    if isinstance(value, str) and value in choices:
        return value
    listed = ", ".join(map(repr, choices)) + (f", or {other}" if other else "")
    if not isinstance(value, str):
        raise TypeError(f"{what} must be one of {listed}; not {value!r}.")
    raise ValueError(f"{what}={value!r} is not one of {listed}.{near_matches(value, choices)}")


def number(what: str, value: Any, *, zero: bool = False, other: str = "") -> float:
    """A finite number above zero, or with ``zero`` also zero itself."""
    wanted = ("a number, 0 or more" if zero else "a number above 0") + (
        f", or {other}" if other else ""
    )
    if isinstance(value, bool) or not isinstance(value, Real):
        raise (ValueError if isinstance(value, str) else TypeError)(
            f"{what} must be {wanted}; not {value!r}."
        )
    found = float(value)
    if not math.isfinite(found) or found < 0 or (found == 0 and not zero):
        raise ValueError(f"{what} must be {wanted}; not {value!r}.")
    return found


def real(what: str, value: Any) -> float:
    """A finite number of either sign."""
    if not isinstance(value, Real) or not math.isfinite(value):
        raise ValueError(f"{what} must be a finite number, not {value!r}.")
    return float(value)


def count(what: str, value: Any, least: int = 1) -> int:
    """A whole number, at least ``least``."""
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{what} must be a whole number, not {value!r}.")
    if int(value) < least:
        raise ValueError(f"{what} must be at least {least}, not {value!r}.")
    return int(value)


def flag(what: str, value: Any) -> bool:
    """True or False."""
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{what} must be True or False, not {value!r}.")
    return bool(value)


def listed(names: Any) -> list[Any]:
    """One name, or several, as a list."""
    return [names] if np.ndim(names) == 0 and not isinstance(names, set) else list(names)


def level(alpha: Any, what: str = "alpha") -> float:
    """The share of samples that an interval may miss, or another rate of errors."""
    if number(what, alpha) >= 1:
        example = " (0.05 gives 95% intervals)" * (what == "alpha")
        raise ValueError(f"{what} must be between 0 and 1{example}, not {alpha!r}.")
    return float(alpha)


def seed(random_state: Any) -> int:
    """A seed from ``random_state``. None gives a fixed one, so that two fits agree."""
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**32))
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31))
    return 0 if random_state is None else count("random_state", random_state, 0)


def no_others(
    given: Mapping[str, Any], owner: str, accepted: Collection[str], taker: Callable[..., Any]
) -> None:
    """Refuse keywords that are not ``accepted``, and list those and the ones ``taker`` names."""
    for name in given.keys() - set(accepted):
        parameters = list(inspect.signature(taker).parameters.values())[1:]
        known = [*accepted, *(p.name for p in parameters if p.kind is not p.VAR_KEYWORD)]
        raise TypeError(
            f"{owner} takes no argument {name!r}.{near_matches(name, known)} "
            f"It takes {', '.join(known)}."
        )
