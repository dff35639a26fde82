"""Running independent fits through joblib, with a progress bar once they take a while."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from joblib import Parallel, delayed
from tqdm.auto import tqdm

# Seconds before the bar appears.
_PATIENCE = 1.5


class _Watch:
    """Counts the steps of work whose length is not known. A quick fit never pays for a bar."""

    def __init__(self, label: str) -> None:
        self._label = label
        self._due = time.monotonic() + _PATIENCE
        self.bar: tqdm | None = None

    def tick(self) -> None:
        if self.bar is not None:
            self.bar.update()
        elif time.monotonic() > self._due:
            self.bar = tqdm(desc=self._label, unit=" steps", leave=False, disable=None)


_WATCH: ContextVar[_Watch | None] = ContextVar("watch", default=None)


def tick() -> None:
    """Count a step of the work that is being watched, if any is."""
    if (watch := _WATCH.get()) is not None:
        watch.tick()


@dataclass(frozen=True)
class Workers:
    """How long work is run."""

    n_jobs: int | None = None
    progress: bool = True

    def bar(self, label: str, total: int | None = None) -> tqdm:
        """A progress bar that appears only if the work takes a while."""
        # With None, tqdm writes only to a terminal or a notebook.
        disable = None if self.progress else True
        return tqdm(desc=label, total=total, leave=False, delay=_PATIENCE, disable=disable)

    @contextmanager
    def watching(self, label: str | None) -> Iterator[None]:
        """Show the steps of the work inside, once it takes a while; with no label, hide them."""
        watch = _Watch(label) if label and self.progress else None
        token = _WATCH.set(watch)
        try:
            yield
        finally:
            _WATCH.reset(token)
            if watch is not None and watch.bar is not None:
                watch.bar.close()

    def map(self, function: Callable[..., Any], tasks: Sequence[tuple], label: str) -> list[Any]:
        """``function(*task)`` for every task, in order."""
        with self.bar(label, len(tasks)) as bar, self.watching(None):
            return _Reporting(self.n_jobs, bar)(delayed(function)(*task) for task in tasks)

    def in_threads(self, function: Callable[..., Any], tasks: Sequence[tuple]) -> list[Any]:
        """The same for short tasks that release the GIL, unless the user has chosen a backend."""
        return Parallel(self.n_jobs, prefer="threads")(delayed(function)(*task) for task in tasks)


class _Reporting(Parallel):
    """Moves a bar as tasks finish. Not every backend can yield its results one by one."""

    def __init__(self, n_jobs: int | None, bar: tqdm) -> None:
        super().__init__(n_jobs)
        self._bar = bar

    def print_progress(self) -> None:
        self._bar.update(self.n_completed_tasks - self._bar.n)
        super().print_progress()
