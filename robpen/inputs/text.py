"""Columns of labels that are probably not factors: numbers as text, dates and identifiers."""

import re
import unicodedata
from collections import Counter
from collections.abc import Container, Iterable

import numpy as np
import pandas as pd

from robpen.arrays import Index
from robpen.inputs.messages import MAX_LISTED, as_written, listing
from robpen.inputs.table import Table, level_counts

# Doses and durations ("10 mg", "36 months") are real factors, and have no more levels than this.
MAX_LEVELS_WITH_UNIT = 5
# Scores, grades and months are a few repeated values. More numbers than this are a measurement.
FEW_NUMBERS = 12
# Text is an identifier if more than this share of the rows have a value of their own.
ALONE = 0.8
# Case carries meaning in labels as short as the genotypes "AA", "Aa" and "aa".
MAX_CASED_LENGTH = 2
# A level is common from this many rows on. Two rare ones may well be different names.
COMMON = 5

# A list, such as "4, 6", is no number.
_NUMBER = re.compile(
    r"(?!.*\d, \d)[<>(]?[-+\u2212]?[$€£¥]?\s*[-+]?[.,]?\d[\d.,'\u2019\s]*(?:[eE][-+]?\d+)?[-)]?"
    r"(?P<unit>(?!st$|nd$|rd$|th$)[^\d\s+-]\D{0,11})?"
)
# A whole number or an open class, as "4", "<6" and "65-" are; and a code such as "136A".
_WHOLE, _CODE = re.compile(r"[<>-]?\d+-?"), re.compile(r"\d+[A-Za-z]")
# What programs and people write in a cell that has no number: "?", ".", "#DIV/0!" or "n/a".
_NO_VALUE = re.compile(r"\W*|#.*|n/?a|nan|null|-?inf", re.IGNORECASE)
_DATE = re.compile(r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4})([ T].*)?")
_SHORT_DATE_OR_TIME = re.compile(r"\d\d?/\d\d?/\d\d( .*)?|\d\d?(:\d\d){1,2}")
# Punctuation that carries no meaning in a word. A sign does, as in "A+", and so does "1.5".
_STRAY = re.compile(r"(?<!\d)[.,;:!?'\"`\u2019_/\\]|[.,;:!?'\"`\u2019_/\\](?!\d)")
_LABEL_TYPES = {"string", "bytes", "boolean", "mixed", "mixed-integer"}
# Words that people fill missing cells with. Beside a level of that name in another case, such a
# word is a level of its own, not a second spelling.
_ABSENT = {"none", "missing", "unknown", "other", "null", "nan", "n/a"}


def _texts(labels: pd.Categorical) -> list[str]:
    return [str(level).strip() for level in labels.categories.tolist()]


def _numerals(levels: list[str]) -> set[str]:
    """The levels that are spelled like numbers, with their commonest unit if they are many."""
    matches = (match for match in map(_NUMBER.fullmatch, levels) if match)
    unit_of = {match[0]: match["unit"] for match in matches if not _DATE.fullmatch(match[0])}
    units = Counter(unit for unit in unit_of.values() if unit is not None)
    accepted: set[str | None] = {None}
    if len(levels) > MAX_LEVELS_WITH_UNIT:
        accepted.update(unit for unit, _ in units.most_common(1))
    return {level for level, unit in unit_of.items() if unit in accepted}


def numbers_as_text(labels: pd.Categorical) -> str | None:
    """What is wrong and how to mend it, if most of the levels are spelled like numbers."""
    levels = _texts(labels)
    if 2 * len(_numerals(levels)) <= len(set(levels)):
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


def _are_classes(levels: list[str], counts: Index) -> bool:
    """Whether levels that mostly read as numbers name classes, and measure nothing.

    They do if they are a few repeated values, either whole or beside a word: "0", "1", "2", "3+".
    Many whole numbers do if some rows share a code among them, as a family "136A" does.
    """
    numerals = _numerals(levels)
    words = [level for level in levels if level not in numerals]
    if any(map(_NO_VALUE.fullmatch, words)) or counts.sum() < 2 * len(levels):
        return False
    if len(numerals) <= FEW_NUMBERS:
        return bool(words) or all(map(_WHOLE.fullmatch, levels))
    is_code = np.array([bool(_CODE.fullmatch(level)) for level in levels])
    is_whole = np.array([level.isdigit() for level in levels])
    return bool((is_code | is_whole).all() and is_whole.any() and (counts[is_code] > 1).any())


def _respelled(levels: pd.Index, counts: Index) -> str | None:
    """What is wrong, if two levels differ only in spacing, case or the encoding of an accent; or if
    one differs from a common one only by stray punctuation."""
    spellings: dict[str, int] = {}
    words: dict[str, int] = {}
    order = np.argsort(-counts, kind="stable").tolist()
    labels = levels.tolist()
    for at in order:
        key = unicodedata.normalize("NFKC", str(labels[at])).strip()
        other = spellings.setdefault(_caseless(key), at)
        word = _caseless(_STRAY.sub("", key).strip())
        if other == at and len(word) > 1 and not word.isdigit():
            commonest = words.setdefault(word, at)
            other = commonest if counts[commonest] >= COMMON else at
        if other != at:
            first, second = (labels[each] for each in sorted([other, at]))
            return f"has both {first!a} and {second!a}: spell each level in one way"
    return None


def _caseless(text: str) -> str:
    folded = text.casefold()
    return folded if len(text) > MAX_CASED_LENGTH and folded not in _ABSENT else text


def _are_dates(levels: pd.Index) -> bool:
    """Whether text holds dates, or more times of day than a factor of shifts would."""
    if _DATE.match(str(levels[0])):
        return True
    short = sum(bool(_SHORT_DATE_OR_TIME.fullmatch(str(level))) for level in levels)
    return short > max(2 * FEW_NUMBERS, len(levels) / 2)


def _fault(labels: pd.Categorical, declared: bool, named: bool) -> str | None:
    """Why `labels` is not taken as a factor. Holding it as a category or naming it shows intent."""
    levels = labels.categories
    counts = level_counts(labels)
    if not len(levels):
        return None
    if not declared:
        if levels.inferred_type not in _LABEL_TYPES or (not named and _are_dates(levels)):
            kind = "complex numbers" if levels.inferred_type == "complex" else "dates or times"
            return f"holds {kind}, such as {str(levels[0])!r}: convert it to real numbers"
        if (fault := numbers_as_text(labels)) and not _are_classes(_texts(labels), counts):
            return fault
    rows = counts.sum()
    alone = (counts == 1).sum()
    identifies = alone == rows if declared else alone > ALONE * rows
    if identifies and not named and len(levels) > 2:
        return (
            f"looks like an identifier, with {len(levels)} different values in {rows} rows, "
            f"such as {levels.tolist()[0]!r}"
        )
    return None if declared else _respelled(levels, counts)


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
