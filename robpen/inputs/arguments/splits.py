"""The user's own folds, from a list or a scikit-learn splitter, on the rows that the fit keeps."""

import inspect
import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np

from robpen.arrays import Array, Index
from robpen.inputs import Design
from robpen.selection.cross_validation import Split


def from_pairs(pairs: Iterable[Any], origin: Index, size: int) -> list[Split]:
    """Splits of the kept rows, from positions among `size` rows, where those stand at `origin`."""
    everyone = np.arange(size)
    kept = np.arange(len(origin))
    splits: list[Split] = []
    for number, pair in enumerate(pairs):
        try:
            sides = [np.bincount(everyone[np.asarray(side)], minlength=size) for side in pair]
            train, test = (np.repeat(kept, side[origin]) for side in sides)
        except (IndexError, TypeError, ValueError):
            raise ValueError(
                f"cv must yield (train, test) pairs of row positions below {size}."
            ) from None
        if len(train) < 2 or not sides[1].any():
            raise ValueError(f"cv: split {number} has no test rows, or under two training rows.")
        # A fold that tests only rows that were left out has nothing to say.
        if len(test):
            splits.append((train, test))
    if not splits:
        raise ValueError("cv holds no splits that test a row of the fit.")
    return splits


def from_splitter(splitter: Any, clusters: Index | None, design: Design, y: Array) -> list[Split]:
    """The splits that a splitter makes of the kept rows, with each cluster on one side."""
    name = type(splitter).__name__
    n = len(y)
    ignored = ValueError(
        f"cv_groups has no effect on {name}, which does not keep groups together. Leave it out, or "
        "give cv as a number of folds or as a splitter that takes groups, such as GroupKFold."
    )
    arguments: tuple[Any, ...] = np.zeros((n, 1)), y, clusters
    try:
        inspect.signature(splitter.split).bind(*arguments)
    except TypeError:
        if clusters is not None:
            raise ignored from None
        arguments = arguments[:2]
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "The groups parameter is ignored", UserWarning)
        try:
            pairs = list(splitter.split(*arguments))
        except UserWarning as warning:
            raise (ignored if "groups" in str(warning) else warning) from None
        except ValueError as error:
            lacks = clusters is None and "groups" in str(error)
            remedy = " Pass them to fit as cv_groups, or in robpen.sklearn as groups." * lacks
            raise ValueError(f"cv: {name} cannot split the {n} rows. {error}{remedy}") from error
    # A splitter with fixed folds, such as PredefinedSplit, counts the rows that were left out too.
    size = max([n, *(int(np.max(side, initial=0)) + 1 for pair in pairs for side in pair)])
    splits = from_pairs(pairs, design.per_row(np.arange(size), f"cv={name}"), size)
    if clusters is not None and any(np.isin(clusters[b], clusters[a]).any() for a, b in splits):
        raise ignored
    return splits
