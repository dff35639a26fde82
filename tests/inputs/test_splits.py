"""The user's own folds: which rows they count, and when they take groups."""

import numpy as np
import pytest
from cases import base
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    LeaveOneGroupOut,
    PredefinedSplit,
    RepeatedKFold,
    ShuffleSplit,
)

import robpen
from robpen.inputs.arguments.fitting import read_splits

FOLD = np.arange(60) % 3
SITES = np.arange(60) // 6


def labels_of_splits(model, cv, groups=None):
    design, rows = model.design, model.specification.rows
    splits = read_splits(cv, 1, groups, design, rows, model.family, 0)
    return [[design.rows[side].tolist() for side in split] for split in splits]


@pytest.mark.parametrize("subset", [None, np.arange(60) % 5 > 0, np.arange(50)[::-1], FOLD > 0])
def test_fixed_folds_follow_their_rows_when_others_are_left_out(subset):
    data = base()
    data.loc[[1, 7, 59], "y"] = np.nan
    model = robpen.dpd("y ~ .", data, subset=subset)
    rows = model.design.rows
    expected = [
        [rows[FOLD[rows] != k].tolist(), rows[FOLD[rows] == k].tolist()]
        for k in np.unique(FOLD[rows])
    ]
    whole = PredefinedSplit(FOLD)
    for cv in (whole, list(whole.split()), PredefinedSplit(FOLD[rows])):
        assert labels_of_splits(model, cv) == expected
    with pytest.raises(ValueError, match="PredefinedSplit has 70 values"):
        labels_of_splits(model, PredefinedSplit(np.arange(70) % 3))


class Halves:
    def split(self, X, y):
        first, second = np.array_split(np.arange(len(X)), 2)
        return [(first, second), (second, first)]


class Alternating:
    def split(self, X, y=None, groups=None):
        return [(np.arange(0, len(X), 2), np.arange(1, len(X), 2))]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "cv",
    [
        KFold(5),
        RepeatedKFold(n_splits=2, n_repeats=2, random_state=0),
        ShuffleSplit(2, random_state=0),
        PredefinedSplit(SITES),
        Halves(),
        Alternating(),
        [(np.arange(30), np.arange(30, 60))],
    ],
)
def test_groups_that_would_be_ignored_are_refused(cv):
    model = robpen.dpd("y ~ .", base())
    assert labels_of_splits(model, cv)
    with pytest.raises(ValueError, match="cv_groups has no effect"):
        model.fit(criterion="cv", cv=cv, cv_groups=SITES)


@pytest.mark.parametrize("cv", [GroupKFold(3), LeaveOneGroupOut()])
def test_a_group_splitter_needs_and_keeps_its_groups(cv):
    data = base()
    data.loc[2, "y"] = np.nan
    model = robpen.dpd("y ~ .", data)
    for train, test in labels_of_splits(model, cv, SITES):
        assert not set(SITES[train]) & set(SITES[test]) and len(train + test) == 59
    with pytest.raises(ValueError, match="as cv_groups"):
        model.fit(criterion="cv", cv=cv)
