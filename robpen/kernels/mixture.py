"""The shares of a mixture of a fit and a contaminant, by the EM algorithm."""

from robpen.arrays import Array, compiled

# The contaminant may take half of the rows at most, or it would be the model.
_MOST = 0.5
# The shares are carried from one call to the next, so each call need only come close.
_STEPS = 10


@compiled
def mix(ratio: Array, tail: Array, share: Array, shares: Array, density: Array) -> None:
    """Improve the ``shares`` of the fit, and of the contaminant's body and tail.

    ``ratio`` is the fit's density over the contaminant's, and ``tail`` is 1 in the tail and 0 in
    the body. ``density`` receives the mixture's density over the contaminant's.
    """
    fit = shares[0]
    body = shares[1]
    far = shares[2]
    for _ in range(_STEPS):
        inner = 0.0
        outer = 0.0
        for i in range(len(ratio)):
            own = far if tail[i] else body
            part = share[i] * own / (fit * ratio[i] + own)
            inner += part * (1 - tail[i])
            outer += part * tail[i]
        cut = min(_MOST / (inner + outer), 1.0)
        # A share of zero could never grow again.
        body = max(inner * cut, 1e-9)
        far = max(outer * cut, 1e-9)
        fit = 1 - body - far
    shares[0] = fit
    shares[1] = body
    shares[2] = far
    for i in range(len(ratio)):
        density[i] = fit * ratio[i] + (far if tail[i] else body)
