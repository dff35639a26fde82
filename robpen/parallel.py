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

    def bar(self, label: str, total: int | None = None) -> tqdm:
        """A progress bar that appears only if the work takes a while."""
        return tqdm(
            desc=label, total=total, leave=False, delay=_PATIENCE, disable=not self.progress
        )

    def map(self, function: Callable[..., Any], tasks: Sequence[tuple], label: str) -> list[Any]:
        """``function(*task)`` for every task, in order."""
        with self.bar(label, len(tasks)) as bar:
            return _Reporting(self.n_jobs, bar)(delayed(function)(*task) for task in tasks)

    def in_threads(self, function: Callable[..., Any], tasks: Sequence[tuple]) -> list[Any]:
        """The same for short tasks that release the GIL."""
        return Parallel(self.n_jobs, require="sharedmem")(
            delayed(function)(*task) for task in tasks
        )


class _Reporting(Parallel):
    """Moves a bar as tasks finish. Not every backend can yield its results one by one."""

    def __init__(self, n_jobs: int | None, bar: tqdm) -> None:
        super().__init__(n_jobs)
        self._bar = bar

    def print_progress(self) -> None:
        self._bar.update(self.n_completed_tasks - self._bar.n)
        super().print_progress()
