"""Columns of labels that are probably not factors: numbers as text, dates and identifiers."""

import re
import unicodedata
from collections import Counter
from collections.abc import Container, Iterable

import pandas as pd

from robpen.inputs.messages import MAX_LISTED, as_written, listing
from robpen.inputs.table import Table, level_counts

# Doses and durations ("10 mg", "36 months") are real factors, and have no more levels than this.
MAX_LEVELS_WITH_UNIT = 5
# Text with more levels than this, few rows for each and some seen only once, names things (makers,
# towns) rather than classifies them. Fifty states over 1,000 rows, or in a balanced panel, pass.
MANY_LEVELS = 20
MIN_ROWS_PER_LEVEL = 8
# Case carries meaning in labels as short as the genotypes "AA", "Aa" and "aa".
MAX_CASED_LENGTH = 2

_NUMBER = re.compile(
    r"[<>(]?[-+\u2212]?[$€£¥]?\s*[-+]?[.,]?\d[\d.,'\u2019\s]*(?:[eE][-+]?\d+)?[-)]?"
    r"(?P<unit>(?!st$|nd$|rd$|th$)[^\d\s+-]\D{0,11})?"
)
_DATE = re.compile(r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4})([ T].*)?")
_LABEL_TYPES = {"string", "bytes", "boolean", "mixed", "mixed-integer"}
# Words that people fill missing cells with. Beside a level of that name in another case, such a
# word is a level of its own, not a second spelling.
_ABSENT = {"none", "missing", "unknown", "other", "null", "nan", "n/a"}


def numbers_as_text(labels: pd.Categorical) -> str | None:
    """What is wrong and how to mend it, if most of the levels are spelled like numbers."""
    levels = [str(level).strip() for level in labels.categories.tolist()]
    matches = [match for match in map(_NUMBER.fullmatch, levels) if match]
    units = Counter(match["unit"] for match in matches if not _DATE.fullmatch(match[0]))
    count = units.pop(None, 0)
    if len(levels) > MAX_LEVELS_WITH_UNIT:
        count += max(units.values(), default=0)
    if 2 * count <= len(levels):
        return None
    unreadable = pd.isna(pd.to_numeric(levels, errors="coerce"))
    example = levels[unreadable.argmax()]
    if not unreadable.any():
        remedy = "convert it with pandas.to_numeric"
    elif "," in example:
        remedy = "read the file with decimal=',' or thousands=','"
    elif _NUMBER.fullmatch(example):
        remedy = "strip all but the number and convert it with pandas.to_numeric"
    else:
        remedy = f"read the file with na_values=[{example!r}], or correct that cell"
    return f"holds numbers as text, such as {example!r}: {remedy}"


def _respelled(levels: pd.Index) -> str | None:
    """What is wrong, if two levels differ only in spacing, case or the encoding of an accent."""
    seen: dict[str, object] = {}
    for level in levels.tolist():
        key = unicodedata.normalize("NFKC", str(level)).strip()
        caseless = len(key) > MAX_CASED_LENGTH and key.casefold() not in _ABSENT
        first = seen.setdefault(key.casefold() if caseless else key, level)
        if first is not level:
            return f"has both {first!a} and {level!a}: spell each level in one way"
    return None


def _fault(labels: pd.Categorical, declared: bool, named: bool) -> str | None:
    """Why `labels` is not taken as a factor. Holding it as a category or naming it shows intent."""
    levels = labels.categories
    if not len(levels):
        return None
    if not declared:
        if levels.inferred_type not in _LABEL_TYPES or (not named and _DATE.match(str(levels[0]))):
            kind = "complex numbers" if levels.inferred_type == "complex" else "dates or times"
            return f"holds {kind}, such as {str(levels[0])!r}: convert it to real numbers"
        if fault := numbers_as_text(labels):
            return fault
    counts = level_counts(labels)
    rows, alone = counts.sum(), (counts == 1).sum()
    thin = alone and len(levels) > MANY_LEVELS and rows < MIN_ROWS_PER_LEVEL * len(levels)
    identifies = alone == rows if declared else thin or 2 * alone > rows
    if identifies and not named and len(levels) > 2:
        return (
            f"looks like an identifier, with {len(levels)} different values in {rows} rows, "
            f"such as {levels.tolist()[0]!r}"
        )
    return None if declared else _respelled(levels)


def check_factors(table: Table, positions: Iterable[int], named: Container[int]) -> None:
    """Raise one error for all of these non-numeric columns that should not become dummies."""
    faults = {}
    for position in positions:
        declared = isinstance(table.series(position).dtype, pd.CategoricalDtype)
        if fault := _fault(table.column(position), declared, position in named):
            faults[table.names[position]] = fault
    if faults:
        lines = listing([f"{name!r} {fault}" for name, fault in faults.items()], "\n  ")
        written = [as_written(name) for name in faults][:MAX_LISTED]
        raise ValueError(
            f"Some columns of {table.what} cannot be used as they are:\n  {lines}\n"
            f"To leave them out, drop them or write `. - {' - '.join(written)}` in a formula. "
            f"To use one as a factor, write `C({written[0]})` in its place, or convert it with "
            ".astype('category')."
        )
