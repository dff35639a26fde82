"""Files of every format open with the figures that the version which wrote them gave.

They hold fits of simulated data. Version 0.2.0 wrote those of format 1. Never write them anew.
"""

import gzip
import io
import json
import os
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import robpen

NEW = pd.DataFrame({"x0": [-1.0, 0.5], "x1": [0.0, 1.0], "x2": [0.3, 0.0]})
EXPECTED = {
    (folder, name): figures
    for folder in sorted(Path(__file__).parent.glob("format_*"))
    for name, figures in json.loads((folder / "expected.json").read_text()).items()
}
SAMPLES = pytest.mark.parametrize(
    ("folder", "name"), EXPECTED, ids=[f"{folder.name}-{name}" for folder, name in EXPECTED]
)
# Errors that a file lacks are computed anew, in part by finite differences.
CLOSE = {"rtol": 1e-5, "atol": 1e-12}


def load(folder, name):
    if (folder / f"{name}.robpen").exists():
        return robpen.Results.load(folder / f"{name}.robpen")
    with gzip.open(folder / f"{name}.pickle.gz") as file:
        return robpen.Results.load(file)


def saved_again(results):
    file = io.BytesIO()
    results.save(file)
    return robpen.Results.load(io.BytesIO(file.getvalue()))


@SAMPLES
def test_a_file_with_data_opens_whole(folder, name):
    expected, loaded = EXPECTED[folder, name], load(folder, name)
    for results in (loaded, saved_again(loaded)):
        assert_allclose(results.summary_frame(), expected["table"], **CLOSE)
        predictions = results.get_prediction(NEW).summary_frame()
        assert_allclose(predictions, expected["predictions"], **CLOSE)
        assert np.flatnonzero(results.outliers).tolist() == expected["outliers"]
        assert len(results.model.endog) == results.nobs
        assert "Selected:" in str(results.summary())
    assert_allclose(loaded.average().predict(NEW), loaded.predict(NEW), rtol=0.5, atol=0.5)


@SAMPLES
def test_a_file_without_data_predicts_and_prints(folder, name):
    whole, loaded = load(folder, name), load(folder, f"{name}_bare")
    for bare in (loaded, saved_again(loaded)):
        assert_allclose(bare.summary_frame(), EXPECTED[folder, name]["table"], **CLOSE)
        assert_allclose(bare.params, whole.params, **CLOSE)
        assert_allclose(bare.predict(NEW), whole.predict(NEW), **CLOSE)
        printed = (each.summary().tables[1].data for each in (bare, whole))
        assert [row[:7] for row in next(printed)] == [row[:7] for row in next(printed)]


@pytest.mark.parametrize(("folder", "name"), [key for key in EXPECTED if "3" in key[0].name])
def test_todays_format_keeps_the_summary_and_the_average(folder, name):
    expected, bare = EXPECTED[folder, name], load(folder, f"{name}_bare")
    assert str(bare.summary()) == expected["summary"]
    averaged = bare.average().get_prediction(NEW).summary_frame()
    assert_allclose(averaged, expected["averaged"], **CLOSE)
    assert_allclose(bare.get_prediction(NEW).summary_frame(), expected["predictions"], **CLOSE)


class Calls:
    """Its pickle calls a function when it is loaded."""

    def __init__(self, function, *arguments):
        self.call = function, arguments

    def __reduce__(self):
        return self.call


def test_nothing_that_a_pickle_names_is_run(tmp_path):
    marker = tmp_path / "made"
    calls = [
        Calls(os.mkdir, str(marker)),
        Calls(exec, f"open({str(marker)!r}, 'w')"),
        Calls(pickle.loads, pickle.dumps(Calls(os.mkdir, str(marker)))),
        Calls(pd.DataFrame.to_csv, NEW, str(marker)),
    ]
    for call in calls:
        with pytest.raises(TypeError, match="not robpen's results"):
            robpen.Results.load(io.BytesIO(pickle.dumps(call)))
    assert not marker.exists()
