"""One model on one data set: its solutions at any lambda, and the refits on their supports."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy import optimize

from robpen.arrays import Array, Index, Mask
from robpen.columns.scaled import Columns
from robpen.families.location import standardized
from robpen.kernels.cholesky import aliased
from robpen.losses.base import mean
from robpen.penalties import Penalty
from robpen.solver.charge import Charge
from robpen.solver.descent import TIGHT, descend
from robpen.solver.objective import Fit, Objective, Status
from robpen.solver.row_space import RowSpace
from robpen.solver.shrinkage import Shrinkage

#: Columns that fit noise can lower sigma by some tens of percent before the fit starts to shed
#: good rows. This share of an honest scale is beyond what a sound larger model achieves.
FLOOR = 0.5
# Groups whose gradient is this close to their threshold join the working set in advance.
_LIKELY = 0.9
# A round adds at least this many groups to the working set, or as many as it holds.
_GROWTH = 20
# The working set's Gram matrix may have this many columns, or as many as there are rows.
_WIDEST = 5000


@dataclass
class Problem:
    """The standardized columns, the loss, and the robust start that anchors every solution."""

    objective: Objective
    columns: Columns
    #: The robust start, and the point from which solutions are sought: the same unless the user
    #: gives a start.
    robust: Fit
    origin: Fit
    #: A scale below this, on a larger support than the start's, is taken for a collapse.
    floor: float
    max_steps: int
    _refits: dict[tuple[bytes, float], Fit] = field(default_factory=dict)
    _pulls: list[tuple[Array, Array]] = field(default_factory=list)
    _block: tuple[Index, Array] | None = None

    @cached_property
    def charge(self) -> Charge:
        """What the extended BIC charges for columns."""
        return Charge.of(self.columns.groups, self.objective.rows.n)

    def size(self, fit: Fit) -> int:
        """The number of penalized columns in a fit."""
        groups = self.columns.groups
        return int(groups.sizes[fit.groups] @ groups.free[fit.groups])

    def crowded(self, fit: Fit) -> bool:
        """Whether a fit has half as many columns as rows, so that a refit would mean nothing."""
        return bool(self.charge.total(self.columns.groups, fit.groups) == np.inf)

    def ebic(self, fit: Fit) -> float:
        """The robust extended BIC."""
        return self.objective.deviance(fit) + self.charge.total(self.columns.groups, fit.groups)

    @cached_property
    def robust_ebic(self) -> float:
        """The start's extended BIC."""
        return self.ebic(self.robust)

    @cached_property
    def _stretch(self) -> float:
        # Large counts make the loss so steep that every coefficient would lie below lambda, where
        # a concave penalty is a lasso. Its knots are therefore set against the curvature.
        loss, rows, terms = self.objective.loss, self.objective.rows, self.robust.terms
        if loss.family.linear or not loss.normalize:
            return 1.0
        # A power of two, which small changes in the data leave as it is.
        return 2.0 ** max(round(math.log2(mean(terms.bottom, rows) + 1e-300)), 0)

    @cached_property
    def _pilot(self) -> Array:
        """Each group's size in a robust fit: of all columns if they are few, else the start."""
        groups, fit = self.columns.groups, self.origin
        if len(groups.order) <= min(self.objective.rows.n / 5, 200) and fit is self.robust:
            full = self.refit(np.union1d(groups.forced, np.flatnonzero(groups.free)))
            fit = full if full.status is Status.CONVERGED else fit
        sizes = np.zeros(len(groups))
        sizes[fit.groups] = groups.take(fit.groups).norms(fit.coef)
        return sizes * self.columns.unit * self._stretch

    def shrinkage(self, penalty: Penalty, lam: float) -> Shrinkage:
        """The penalty at ``lam`` on all the groups."""
        groups, unit, spread = self.columns.groups, self.columns.unit, self.objective.spread
        factor = lam * np.where(groups.free, groups.factor, 0.0)
        pilot = self._pilot if penalty.adaptive else factor
        level = penalty.level(factor * np.sqrt(groups.sizes), pilot, spread)
        level = np.where(groups.free, level, np.inf)
        level[groups.forced] = 0.0
        ridge = factor * (penalty.ridge / spread) * unit**2
        return Shrinkage(penalty, groups, level, ridge, unit, self._stretch)

    def pull(self, fit: Fit) -> Array:
        """The norm of the loss's gradient in each group."""
        for eta, known in self._pulls:
            if eta is fit.eta or np.array_equal(eta, fit.eta):
                return known
        rows = self.objective.rows
        scores = fit.terms.score * rows.share / fit.terms.divisor(rows)
        found = self.columns.groups.norms(self.columns.products(scores))
        # The first is the origin's, to which every solution returns.
        self._pulls[1:] = [(fit.eta, found)]
        return found

    def solve(
        self, penalty: Penalty, lam: float, warm: Fit | None = None, tolerance: float = TIGHT
    ) -> Fit:
        """The penalized solution, on a working set that grows until no other group would enter."""
        fit, groups = warm or self.origin, self.columns.groups
        shrinkage = self.shrinkage(penalty, lam)
        if penalty.ridge == 1 and len(groups.order) > len(fit.eta):
            floor = self._dense_floor(fit, self._row_space.freedom(lam))
            return self._row_space.solve(self.objective, lam, fit, floor, tolerance)
        floor = self._dense_floor(fit, self._freedom(fit, shrinkage))
        thresholds = shrinkage.thresholds
        working = shrinkage.level == 0
        working[fit.groups] = True
        # Twins can only come in with new groups.
        known = working.copy() if warm or self.origin is self.robust else shrinkage.level == 0
        allowed, enough = (thresholds < np.inf) & (groups.sizes > 0), _LIKELY
        while True:
            with np.errstate(divide="ignore", invalid="ignore"):
                excess = np.where(working | ~allowed, 0.0, self.pull(fit) / thresholds)
            entering = np.flatnonzero(excess > enough)
            if enough != _LIKELY and not len(entering):
                twins = entering if penalty.ridge or known[fit.groups].all() else self._twins(fit)
                if not len(twins):
                    return fit
                allowed[twins] = False
            room = max(_GROWTH, len(fit.groups))
            working[entering[np.argsort(-excess[entering], kind="stable")[:room]]] = True
            working &= allowed
            fit = self._solve_on(working, shrinkage, fit, floor, tolerance)
            enough = 1 + 1e-9
            if fit.status is Status.SEPARATED:
                return fit

    def _freedom(self, fit: Fit, shrinkage: Shrinkage) -> float:
        """The degrees of freedom that a fit uses: its columns, less what a ridge takes back."""
        if not shrinkage.penalty.ridge or 2 * len(fit.coef) < self.objective.rows.n:
            return len(fit.coef)
        Z, local = self.columns.take(fit.groups), shrinkage.take(fit.groups)
        Z *= np.sqrt(self.columns.weights / np.maximum(local.ridge, 1e-9)[local.groups.owner, None])
        gram = Z @ Z.T if len(Z) < Z.shape[1] else Z.T @ Z
        return len(gram) - float(np.trace(np.linalg.inv(gram + np.eye(len(gram)))))

    def _dense_floor(self, fit: Fit, freedom: float) -> float:
        """The floor for a solution near ``fit``, which is higher if that is dense.

        A dense fit lies much closer to its rows than to new ones. Were sigma to follow, a row
        that lost some weight would look like a new one, and be shed.
        """
        objective = self.objective
        left = 1 - freedom / objective.rows.n
        if left > 0.5 or not (self.floor and objective.loss.family.linear):
            return self.floor
        residuals = standardized(objective.rows.y, fit.eta, objective.spread).clip(-3, 3)
        unseen = math.sqrt(self.columns.weights @ residuals**2) / max(left, 0.05)
        return max(self.floor, FLOOR * objective.spread * min(unseen, 1.0))

    def _solve_on(
        self, working: Mask, shrinkage: Shrinkage, fit: Fit, floor: float, tolerance: float
    ) -> Fit:
        groups, chosen = self.columns.groups, np.flatnonzero(working)
        local = shrinkage.take(chosen)
        if len(local.groups.order) > max(_WIDEST, len(fit.eta)):
            raise ValueError(
                f"lam is so small that over {_WIDEST} columns enter the model. Raise lam or "
                "l1_ratio, or use penalty='ridge'."
            )
        coef = groups.carry(fit.groups, fit.coef, chosen)
        found = self._descend(chosen, coef, fit.scale, local, floor, tolerance)
        nonzero = (local.groups.norms(found.coef) > 0) | (local.groups.factor == 0)
        keep = nonzero[local.groups.owner]
        restraint = None if found.restraint is None else found.restraint[np.ix_(keep, keep)]
        return replace(found, groups=chosen[nonzero], coef=found.coef[keep], restraint=restraint)

    def _twins(self, fit: Fit) -> Index:
        """Selected groups that repeat earlier ones: a penalty with no ridge has no use for both."""
        if not 1 < len(fit.coef) < len(fit.eta) / 2:
            return fit.groups[:0]
        local = self.columns.groups.take(fit.groups)
        order = np.argsort(local.free[local.owner], kind="stable")
        Z, repeats = self.columns.take(fit.groups)[order], np.zeros(len(order))
        repeats[order] = aliased((Z * self.columns.weights) @ Z.T)
        return fit.groups[local.free & (local.sums(repeats) == local.sizes)]

    @cached_property
    def _row_space(self) -> RowSpace:
        return RowSpace(self.columns, self.objective.spread)

    def refit(self, chosen: Index, tolerance: float = TIGHT) -> Fit:
        """The unpenalized fit on a support. It starts from the origin, whatever led to it."""
        if self.origin is self.robust and np.array_equal(chosen, self.robust.groups):
            return self.robust
        key = chosen.tobytes(), tolerance
        if key not in self._refits:
            fit = self._descend(chosen, *self._project(chosen), None, self.floor, tolerance)
            if fit.status is Status.COLLAPSED and not self.crowded(fit):
                # The start may have missed columns, and the smaller scale be real.
                free = self._descend(chosen, fit.coef, fit.scale, None, 0.0, tolerance)
                fit = free if self.ebic(free) < self.robust_ebic else fit
            # Only the latest are kept, since each holds several arrays over the rows.
            self._refits = dict(list(self._refits.items())[-3:]) | {key: fit}
        return self._refits[key]

    def settle_start(self, tolerance: float) -> None:
        """Move the start, which was found with a stand-in, to the minimum of the loss itself."""
        start = self.robust
        settled = self._descend(start.groups, start.coef, start.scale, None, 0.0, tolerance)
        self.robust = self.origin = settled

    def _project(self, chosen: Index) -> tuple[Array, float]:
        """The coefficients on a support that come closest to the origin's fit."""
        origin, rows = self.origin, self.objective.rows
        coef = self.columns.groups.carry(origin.groups, origin.coef, chosen)
        if np.count_nonzero(coef) == np.count_nonzero(origin.coef):
            return coef, origin.scale
        Z = self.columns.take(chosen)
        coef = self.columns.project(Z, origin.eta - rows.offset)
        return coef, self.objective.first_scale(coef @ Z + rows.offset)

    def _descend(
        self,
        chosen: Index,
        coef: Array,
        scale: float,
        shrinkage: Shrinkage | None,
        floor: float,
        tolerance: float,
    ) -> Fit:
        if self._block is None or not np.array_equal(self._block[0], chosen):
            self._block = chosen, self.columns.take(chosen)
        Z, ridge = self._block[1], None
        if shrinkage is not None and shrinkage.penalty.ridge:
            ridge = np.diag(shrinkage.ridge[shrinkage.groups.owner])

        def run(quadratic: Array | None) -> Fit:
            return descend(
                self.objective, Z, chosen, coef, scale, shrinkage,
                quadratic=quadratic, floor=floor, tolerance=tolerance, steps=self.max_steps,
            )  # fmt: skip

        fit, bound = run(ridge), self.objective.loss.norm_bound
        if bound is None:
            return fit
        slopes = self.columns.to_user(chosen, np.eye(len(coef)))[self.columns.groups.intercept :]
        if np.linalg.norm(slopes @ fit.coef) <= bound:
            return fit
        # On the boundary, the bound acts as a ridge penalty whose weight is found by root finding.
        form = slopes.T @ slopes / np.sum(slopes**2)

        def restrained(log_weight: float) -> Fit:
            restraint = math.exp(log_weight) * form
            return replace(
                run(restraint if ridge is None else restraint + ridge), restraint=restraint
            )

        def excess(log_weight: float) -> float:
            return float(np.linalg.norm(slopes @ restrained(log_weight).coef)) - bound

        root = optimize.brentq(excess, -60, 60, xtol=tolerance)
        return restrained(root + 2 * tolerance)
