"""A run of the procedure, with all that it found on the way."""

from typing import NamedTuple, Self

from robpen.averaging.on_demand import Averaging
from robpen.inference.procedure import Procedure
from robpen.inputs import Design
from robpen.report.record import FitRecord
from robpen.results.build import build_record
from robpen.selection.procedure import Estimate
from robpen.solver.specification import Specification


class Run(NamedTuple):
    """Whatever fits again sets out from here. A saved file holds none of it but the procedure."""

    procedure: Procedure
    #: The specification that the data led to.
    spec: Specification
    estimate: Estimate
    averaging: Averaging
    record: FitRecord

    @classmethod
    def of(cls, design: Design, procedure: Procedure, cov_type: str) -> Self:
        """Run the procedure."""
        with procedure.options.workers.watching("fitting"):
            outcome = procedure.run()
            spec = outcome.spec
            estimate = outcome.estimate
            averaging = Averaging.of(spec, estimate.search, procedure.options.seed)
            record = build_record(design, procedure, outcome, averaging, cov_type)
        return cls(procedure, spec, estimate, averaging, record)
