"""Measuring the solver's steps and choosing its next iterate."""

import math

import numpy as np

from robpen.arrays import Array, compiled
from robpen.kernels.cholesky import ALIASED, factorize, full_solve

#: Extrapolation uses this many earlier steps.
HISTORY = 3
# It starts once the steps are this short.
_NEAR = 0.2
# It goes at most this many steps ahead.
_STEPS_AHEAD = 20.0


# The entries of a state: the number of steps in the history, the size of the last one, the share of
# a step that is taken, and the most that this share may return to.
_COUNT, _LAST, _DAMPING, _CEILING = range(4)


def first_state(size: int) -> tuple[Array, Array]:
    """The empty history and the first state, for an iterate of this size."""
    return np.zeros((2, HISTORY + 1, size)), np.array([0.0, np.inf, 1.0, 1.0])


@compiled
def measure(
    moved: Array, eta: Array, share: Array, kept: Array, weights: Array, unit: float, fade: float
) -> tuple[float, float, float]:
    """A step's root mean square and largest move in eta, and the curvature along it.

    Rows count as far as they are kept and, with ``fade`` above zero, less the farther out they lie.
    """
    squares = 0.0
    largest = 0.0
    curvature = 0.0
    for i in range(len(moved)):
        step = min(abs(moved[i]) / unit, 1e60)
        counted = min(kept[i], 1.0) * (step / (1 + fade * abs(eta[i]))) ** 2
        squares += share[i] * counted
        largest = counted if counted > largest and share[i] > 0 else largest
        curvature += weights[i] * step * step
    return math.sqrt(squares), math.sqrt(largest), curvature


@compiled
def advance(
    point: Array, goal: Array, history: Array, state: Array, size: float, reach: float, signed: int
) -> None:
    """Move ``point`` to the next iterate, given the ``goal`` of a plain step of this ``size``.

    The step is damped when the iterates swing back and forth. It is extrapolated, by Anderson's
    method, only while the steps shrink and never backward, so that a saddle point cannot attract
    it. The first ``signed`` entries keep their zeros and signs. ``history`` holds the latest goals
    and steps.
    """
    goals = history[0]
    steps = history[1]
    count = int(state[_COUNT])
    last = state[_LAST]
    damping = state[_DAMPING]
    steady = size < last and size < _NEAR
    turn = 0.0
    own = 0.0
    for j in range(len(point)):
        for k in range(HISTORY, 0, -1):
            goals[k, j] = goals[k - 1, j]
            steps[k, j] = steps[k - 1, j]
        goals[0, j] = goal[j]
        steps[0, j] = goal[j] - point[j]
        turn += steps[0, j] * steps[1, j]
        own += steps[0, j] * steps[0, j]
        steady = steady and (j >= signed or (goal[j] == 0) == (point[j] == 0))
    if size > 0.8 * last and turn < 0:
        # Every swing lowers the ceiling for good, so that a cycle winds down to its center.
        damping = damping / 2
        state[_CEILING] = max(0.75 * state[_CEILING], 0.1)
    elif size < 0.5 * last or turn > 0:
        damping = min(state[_CEILING], 1.25 * damping)
    count = min(count, HISTORY) if steady else 0
    state[_COUNT] = count + 1
    state[_LAST] = size
    state[_DAMPING] = damping

    gram = np.zeros((HISTORY, HISTORY))
    shares = np.zeros(HISTORY)
    for a in range(count):
        for j in range(len(point)):
            change = steps[0, j] - steps[a + 1, j]
            shares[a] += change * steps[0, j]
            for b in range(a + 1):
                gram[a, b] += change * (steps[0, j] - steps[b + 1, j])
    factorize(gram, count, ALIASED)
    full_solve(gram, shares, count)
    safe = count > 0
    distance = 0.0
    against = 0.0
    for j in range(len(point)):
        jump = 0.0
        for a in range(count if j >= signed or goal[j] != 0 else 0):
            jump += shares[a] * (goal[j] - goals[a + 1, j])
        point[j] = goal[j] - jump
        distance += jump * jump
        against += jump * steps[0, j]
        safe = safe and (j >= signed or point[j] * goal[j] >= 0)
    if not (
        safe and against < own and distance <= _STEPS_AHEAD**2 * own and distance * size**2 <= own
    ):
        for j in range(len(point)):
            gone = j < signed and goal[j] == 0 and goals[1, j] == 0 and reach == 1
            point[j] = 0.0 if gone else goal[j] - (1 - reach * damping) * steps[0, j]
