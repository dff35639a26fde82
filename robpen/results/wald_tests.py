"""The tests that the results and their selected view share."""

from collections.abc import Sequence
from typing import Any

from statsmodels.stats.contrast import WaldTestResults

from robpen.report.record import FitRecord
from robpen.results import terms
from robpen.results.hypotheses import run_test


class WaldTests:
    """Tests of linear hypotheses. They use ``cov_params()``, and take the selection as given."""

    _record: FitRecord

    def t_test(self, r_matrix: Any, use_t: bool | None = None) -> Any:
        """Test linear hypotheses one by one, as in statsmodels: ``t_test("x1 = x2")``."""
        return run_test(self._record, "t_test", r_matrix, use_t=use_t)

    def wald_test(self, r_matrix: Any, use_f: bool | None = None, scalar: bool = True) -> Any:
        """Test linear hypotheses jointly, as in statsmodels: ``wald_test("x1 = 0, x2 = 0")``."""
        return run_test(self._record, "wald_test", r_matrix, use_f=use_f, scalar=scalar)

    def f_test(self, r_matrix: Any) -> Any:
        """``wald_test`` with the F distribution, in every family."""
        return self.wald_test(r_matrix, use_f=True)

    def wald_test_terms(
        self,
        skip_single: bool = False,
        extra_constraints: Sequence[tuple[str, Any]] | None = None,
        combine_terms: Sequence[str] | None = None,
        scalar: bool = True,
    ) -> WaldTestResults:
        """The joint tests of ``terms()`` as statsmodels gives them, in ``.table``.

        Parameters
        ----------
        skip_single : bool
            Leave out the terms that have one column.
        extra_constraints : list of (name, hypothesis), optional
            More rows, each for a hypothesis as ``wald_test`` takes it.
        combine_terms : list of str, optional
            More rows, each for all the terms whose names contain that text.
        scalar : bool
            statsmodels' switch. The table holds numbers either way.
        """
        return terms.wald_test_terms(self._record, skip_single, extra_constraints, combine_terms)
