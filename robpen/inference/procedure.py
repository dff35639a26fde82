"""All that a fit does, from the model as the user named it to the estimate."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from robpen.adaptation import Freedom, Verdict, adapt, search_named, tuned, with_alpha
from robpen.arrays import Index
from robpen.inference.alpha import AlphaTable, choose_alpha
from robpen.parallel import Workers
from robpen.selection.confounders import KeptTerms, with_confounders
from robpen.selection.procedure import Estimate, Options, estimate
from robpen.solver.specification import Specification


class Outcome(NamedTuple):
    """The estimate, and the specification that the data led to."""

    spec: Specification
    estimate: Estimate
    alpha_table: AlphaTable | None
    verdict: Verdict | None


@dataclass(frozen=True)
class Procedure:
    """The model and the arguments of ``fit``, before the data have decided anything."""

    spec: Specification
    options: Options
    left_open: Freedom
    kept: KeptTerms
    #: The columns of a named spread, and whether alpha is chosen by its estimated error.
    spread: Index | None
    auto_alpha: bool

    def run(self) -> Outcome:
        """Find the confounders, the support and the sound rows, and then fit."""
        spec = self.spec
        options = self.options
        if options.refit:
            spec = with_confounders(spec, self.kept)
        spec, found = search_named(spec, self.spread, options.seed)
        table = choose_alpha(tuned(spec, found), found) if self.auto_alpha else None
        if table is not None:
            spec = with_alpha(spec, table.alpha)
        # The papers' objective is taken literally.
        freedom = self.left_open if spec.loss.normalize else Freedom()
        spec, found, problem, verdict = adapt(spec, found, freedom, options.start, options.seed)
        return Outcome(spec, estimate(spec, options, found, problem), table, verdict)

    def estimate_on(self, index: Index) -> Estimate:
        """The estimate from some of the rows. Any folds for lambda keep their share of those."""
        splits = [
            (np.flatnonzero(np.isin(index, train)), np.flatnonzero(np.isin(index, test)))
            for train, test in self.options.splits
        ]
        splits = [(train, test) for train, test in splits if len(train) > 1 and len(test)]
        options = replace(self.options, splits=splits, workers=Workers(1, progress=False))
        return replace(self, spec=self.spec.on_rows(index), options=options).run().estimate
