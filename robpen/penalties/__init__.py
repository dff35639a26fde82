"""Sparsity penalties. ``groups`` turns any of them into its group form."""

from robpen.penalties.adaptive import AdaptiveLasso, SCADWeightedLasso
from robpen.penalties.base import Penalty
from robpen.penalties.concave import L0, MCP, SCAD
from robpen.penalties.convex import ElasticNet, Lasso, Ridge

BY_NAME: dict[str, Penalty] = {
    "l0": L0(),
    "lasso": Lasso(),
    "adaptive_lasso": AdaptiveLasso(),
    "scad": SCAD(),
    "scad_weighted_lasso": SCADWeightedLasso(),
    "mcp": MCP(),
    "ridge": Ridge(),
    "elastic_net": ElasticNet(),
}

__all__ = [
    "L0",
    "MCP",
    "SCAD",
    "AdaptiveLasso",
    "ElasticNet",
    "Lasso",
    "Penalty",
    "Ridge",
    "SCADWeightedLasso",
]
