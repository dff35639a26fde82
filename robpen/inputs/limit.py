"""The limit on the size of an expanded design."""

# 8 GB of doubles: four times a genome-wide study of 500 rows and 500,000 markers.
MAX_CELLS = 10**9
# A column's name and recipe cost about as much time as this many cells, however short it is.
MIN_CHARGED_ROWS = 1000


def check_size(n_rows: int, n_columns: int) -> None:
    """Refuse to build `n_columns` from factors, transforms and interactions if they cannot fit."""
    allowed = MAX_CELLS // max(n_rows, MIN_CHARGED_ROWS)
    if n_columns > allowed:
        raise ValueError(
            f"Factors and interactions expand to about {n_columns:,} columns of {n_rows:,} rows. "
            f"The limit is {MAX_CELLS:,} cells, with a column counted as at least "
            f"{MIN_CHARGED_ROWS:,} rows: {allowed:,} columns here. Use fewer terms or levels, "
            "or build the matrix yourself and pass it as exog, which may be sparse."
        )
