"""Running independent fits through joblib, with a progress bar once they take a while."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from joblib import Parallel, delayed
from tqdm.auto import tqdm

# Seconds before the bar appears.
_PATIENCE = 1.5


@dataclass(frozen=True)
class Workers:
    """How long work is run."""

    n_jobs: int | None = None
    progress: bool = True

    def map(self, function: Callable[..., Any], tasks: Sequence[tuple], label: str) -> list[Any]:
        """``function(*task)`` for every task, in order."""
        results = Parallel(self.n_jobs, return_as="generator")(
            delayed(function)(*task) for task in tasks
        )
        bar = tqdm(
            results, label, len(tasks), leave=False, delay=_PATIENCE, disable=not self.progress
        )
        return list(bar)
