"""Fixtures shared by all tests."""

from pathlib import Path

import pandas as pd
import pytest

REAL_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def real_data():
    """Read a public data set by file name. Their licences keep them out of the repository."""
    if not REAL_DATA.is_dir():
        pytest.skip("the real data sets are not in ../shared/data")
    return lambda name: pd.read_csv(REAL_DATA / name)
