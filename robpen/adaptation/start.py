"""The robust fit from which the rows are first screened."""

import math
from dataclasses import replace

import numpy as np

from robpen.adaptation.fence import NEAREST
from robpen.adaptation.residuals import Residuals
from robpen.arrays import MAD_TO_SD, Array
from robpen.columns.bulk import FAR
from robpen.families import Rows
from robpen.families.location import standardized
from robpen.selection.cells import see
from robpen.selection.evidence import Evidence, Working
from robpen.selection.mode import Mode
from robpen.selection.search import Search
from robpen.selection.subsets import FEW_COLUMNS, s_estimate
from robpen.solver.blocks import scale_step
from robpen.solver.objective import Fit

# Chance seldom takes the divergence's sigma below this share of the search's.
_SMALLER = 0.9
# From n rows, nor does it take an S-estimate's lower by this over the root of n, as a share.
_S_ERROR = 2.7
# An S-estimate is made on this many rows.
_S_ESTIMATE_ROWS = 500
# Normal errors within two sigma have this standard deviation.
_WITHIN_TWO = 0.88
# The residuals of a cluster scatter by at most this many sigma.
_CLUSTER_SCALE = 2.0
# It is then refitted this often by least squares, on the rows within two sigma.
_REFITS = 4


def robust_residuals(found: Search, divergence: Fit, rows: Rows, seed: int) -> Residuals:
    """The residuals at the search's best mode, with every cell read as it is given.

    A leverage point, or many rows a few sigma out, can drag that mode until they seem to fit. The
    ``divergence``'s fit or an S-estimate then has a clearly smaller sigma, and takes its place.
    """
    selection = found.selection
    evidence = selection.evidence
    mode = selection.best
    working = selection.rows
    if working.wrong.any():
        evidence = replace(evidence, cells=replace(evidence.cells, doubted=False))
        working = evidence.at(mode)
    if evidence.family.linear and divergence.scale < _SMALLER * mode.scale:
        coef = found.evidence.near(mode.groups, replace(found.rows, eta=divergence.eta))
        mode = replace(mode, coef=coef, scale=divergence.scale)
        working = evidence.at(mode)
    if evidence.family.linear and not selection.decisive and 0 < len(mode.coef) <= FEW_COLUMNS:
        other, left_out = _s_estimate(evidence, mode, working, seed)
        tighter = 1 - _S_ERROR / math.sqrt(min(rows.effective, _S_ESTIMATE_ROWS))
        if evidence.scale_range[0] < other.scale < tighter * mode.scale and _is_cluster(left_out):
            mode = _reweighted(evidence, other)
            working = evidence.at(mode)
    if evidence.family.linear:
        mode = _rescaled(evidence, mode, working)
    fitted = found.evidence.rows
    wrong_cell = (fitted.freq > 0) & (fitted.mass == 0)
    residuals = Residuals.at(
        evidence, mode, working, rows, (working.inlier_probability >= 0.5) & ~wrong_cell
    )
    return replace(residuals, wrong_cell=wrong_cell)


def _rescaled(evidence: Evidence, mode: Mode, working: Working) -> Mode:
    """The mode with the sigma of the rows that it does not flag, by one scoring step. The mixture's
    own is too small beside many outliers, whose broad density also takes the sound rows' tails."""
    family = evidence.family
    rows = evidence.rows
    at = see(family, rows, working.eta, mode.scale)
    mass = (
        rows.mass
        * (working.imputation_variance == 0)
        * ~family.outliers(rows, working.eta, mode.scale)
    )
    step = mass @ np.where(mass > 0, at.t, 0.0) / (np.sum(mass * at.tt) + 1e-300)
    return replace(mode, scale=scale_step(family, mode.scale, max(step, 0.0), robust=True))


def _s_estimate(evidence: Evidence, mode: Mode, working: Working, seed: int) -> tuple[Mode, Array]:
    """The estimate, and its standardized residuals beyond three sigma. Outliers inflate its own
    scale, so sigma is that of the rows within two such scales."""
    some = evidence.sample(_S_ESTIMATE_ROWS)
    Z = evidence.columns.take(mode.groups, rows=some) if working.Z is None else working.Z[:, some]
    y = (evidence.rows.y - working.shift)[some]
    usable = np.abs(Z).max(axis=0) < FAR
    rng = np.random.default_rng(seed)
    coef, scale = s_estimate(Z, y, mode.coef, usable, evidence.scale_range[0], rng)
    residuals = y - coef @ Z
    near = residuals[np.abs(residuals) <= 2 * scale]
    sigma = math.sqrt(near @ near / max(len(near), 1)) / _WITHIN_TWO
    far = residuals[np.abs(residuals) > NEAREST * sigma]
    return replace(mode, coef=coef, scale=sigma), standardized(far, 0.0, max(sigma, 1e-100))


def _is_cluster(z: Array) -> bool:
    """Whether some standardized residuals lie together. Only such rows does the search's broad
    contaminant undervalue. If they scatter, the fit that explains them has won fairly."""
    return len(z) > 0 and bool(MAD_TO_SD * np.median(np.abs(z - np.median(z))) < _CLUSTER_SCALE)


def _reweighted(evidence: Evidence, mode: Mode) -> Mode:
    """A cut at three sigma would admit the near side of a cluster, and be dragged by it again."""
    family = evidence.family
    rows = evidence.rows
    for _ in range(_REFITS):
        near = np.abs(family.residuals(rows, evidence.at(mode).eta, mode.scale)) <= 2
        likelihood = evidence.under(family, replace(rows, freq=rows.freq * near), robust=False)
        mode = likelihood.mode(mode.groups, mode.coef)
        mode = replace(mode, scale=mode.scale / _WITHIN_TWO)
    return mode
