"""The finished design, and the look-ups that a fitted model makes in it."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from robpen.columns.interactions import Interaction
from robpen.columns.missing import lacking
from robpen.columns.passes import dense
from robpen.inputs.arguments.checks import choice
from robpen.inputs.frames import shared_index
from robpen.inputs.layout import MANY_LEVELS, Layout, is_large
from robpen.inputs.matrix import as_matrix
from robpen.inputs.messages import near_matches, row_name
from robpen.inputs.new_data import WHAT, new_table
from robpen.inputs.rows import as_series, check_loss, find_missing_cells, row_numbers, total_offset
from robpen.inputs.source import Source
from robpen.inputs.table import Table
from robpen.inputs.variable import UNSEEN
from robpen.levels import REFERENCE, Factor

_BY_ROW = (
    *("endog", "trials", "exog", "missing_cells", "rows", "offset", "censored"),
    *("freq_weights", "sampling_weights", "var_weights"),
)


def _proper_subsets(
    whole: frozenset[str], among: Collection[frozenset[str]]
) -> list[frozenset[str]]:
    """Those of some sets that lie within the whole, by whichever search is shorter."""
    if 2 ** len(whole) > len(among):
        return [each for each in among if each < whole]
    sizes = range(1, len(whole))
    subsets = (frozenset(each) for size in sizes for each in combinations(sorted(whole), size))
    return [each for each in subsets if each in among]


class NewRows(NamedTuple):
    """The chosen columns on new rows; `offset` is zero if the model has none."""

    exog: Any
    offset: NDArray[np.float64]
    index: pd.Index


@dataclass(frozen=True, eq=False, repr=False)
class Design:
    """A model's data as finite numbers, on the rows that are kept.

    Attributes
    ----------
    endog, trials : ndarray
        The response; for binomial counts, the successes and their totals.
    exog : ndarray or csc_array
        The predictors, without the intercept. An array may be the user's own: do not write to it.
    names : Index
        The name of each column of `exog`.
    terms : dict
        The columns of each factor, transform and interaction.
    factors : dict
        The categorical variables.
    success : str or None
        The label that counts as 1, if the response had labels.
    rows, dropped : Index
        The labels of the kept rows and of those with missing cells.
    offset : ndarray or None
        The offset plus the logarithm of the exposure.
    missing_cells : csc_array or None
        True where `exog` holds a placeholder for a missing cell.
    lost : Counter
        How many of the dropped rows lack each column.
    empty : list of str
        The columns that have no value at all.
    classes : Index or None
        In a multinomial or ordinal model, the labels that `endog` numbers from 0.
    censored : ndarray or None
        1 where the response lies above `endog`, and -1 where it lies below.
    leaks : tuple of str
        The columns that the dot leaves out, since the censoring status was made from them.
    ordered : bool
        Whether the classes are ordered, and so share their coefficients.
    paired : tuple of tuple of str
        Sets of main effects whose pairs are too many to build. A fit builds those that it needs.
    formula : str or None
        The formula that it was made from, if any.
    """

    endog: NDArray[np.float64]
    trials: NDArray[np.float64] | None
    exog: Any
    intercept: bool
    names: pd.Index
    terms: dict[str, NDArray[np.intp]]
    factors: dict[str, pd.Categorical]
    endog_name: str
    success: str | None
    rows: pd.Index
    dropped: pd.Index
    offset: NDArray[np.float64] | None
    freq_weights: NDArray[np.float64] | None
    sampling_weights: NDArray[np.float64] | None
    var_weights: NDArray[np.float64] | None
    missing_cells: Any
    lost: Counter[str]
    empty: list[str]
    classes: pd.Index | None
    censored: NDArray[np.float64] | None
    leaks: tuple[str, ...] = ()
    ordered: bool = False
    paired: tuple[tuple[str, ...], ...] = ()
    formula: str | None = None
    _layout: Layout = field(kw_only=True)
    _source: Source = field(kw_only=True)

    @property
    def layout(self) -> Layout:
        """The recipe for the columns."""
        return self._layout

    @property
    def ones(self) -> int | None:
        """Where the column of ones was, if the intercept was passed as one."""
        return self._source.ones

    @property
    def passed(self) -> tuple[NDArray[np.intp], int]:
        """Where the kept rows stand in the data as it was passed, and how many rows that had."""
        keep = self._source.keep
        subset = self._source.subset
        if subset is None:
            return np.flatnonzero(keep), len(keep)
        return subset.positions[keep], len(subset.whole)

    @property
    def predictors(self) -> int:
        """The number of coefficients for each column."""
        return 1 if self.contrasted is None else len(self.contrasted)

    @property
    def contrasted(self) -> pd.Index | None:
        """The classes that have coefficients of their own, against the first."""
        return None if self.classes is None or self.ordered else self.classes[1:]

    @property
    def large_factors(self) -> list[Factor]:
        """The terms that are the dummies of a factor with many levels, and have no gaps."""
        found = []
        for start, parts in self._layout.blocks:
            if (
                is_large(parts)
                and not (labels := self.factors[parts[0].variable.name]).isna().any()
            ):
                columns = np.arange(len(labels.categories)) + start - parts[0].first
                columns[: parts[0].first] = REFERENCE
                found.append(Factor(labels.codes.astype(np.intp), columns))
        return found

    def interactions(self) -> list[Interaction]:
        """The curves, and the interactions that have some of their parents in the design."""
        curves = self._layout.curves.values()
        found = [Interaction(own, np.array([line]), np.array([line])) for own, line, _ in curves]
        if all(len(block.parts) == 1 for block in self._layout.blocks):
            return found
        of_curves = {curve.columns[0] for curve in curves}
        plain = np.setdiff1d(np.arange(len(self.names)), np.concatenate([*self.terms.values()]))
        by_variables = {frozenset([self.names[j]]): np.array([j]) for j in plain}
        for columns in self.terms.values():
            if columns[0] not in of_curves:
                variables = frozenset(each.name for each in self._layout.variables(columns))
                by_variables[variables] = columns
        for variables, columns in by_variables.items():
            within = _proper_subsets(variables, by_variables)
            parents = [by_variables[each] for each in within]
            mains = [by_variables[each] for each in within if len(each) == 1]
            if parents:
                found.append(
                    Interaction(columns, np.hstack(parents), np.hstack([columns[:0], *mains]))
                )
        return found

    def main_effects(self, names: Iterable[str]) -> dict[str, int]:
        """The first column of each of these terms, as far as the design has them."""
        first = {name: j for j, name in enumerate(self.names.tolist())}
        first |= {name: int(columns[0]) for name, columns in self.terms.items()}
        return {name: first[name] for name in names if name in first}

    def sharing_inputs(self, columns: NDArray[np.intp]) -> NDArray[np.intp]:
        """The columns that are computed from any of the data that these are."""
        if not len(columns):
            return columns
        inputs = self._layout.inputs(columns)
        found = [np.flatnonzero(self.names.isin(inputs))]
        for own in self.terms.values():
            names = (name for variable in self._layout.variables(own) for name in variable.inputs)
            if any(name in inputs for name in names):
                found.append(own)
        return np.concatenate(found)

    def data_behind(self, columns: NDArray[np.intp]) -> pd.DataFrame:
        """The data that these columns are computed from, on the kept rows."""
        names = self._layout.inputs(columns)
        spare = self._source.spare
        table = Table(pd.DataFrame() if spare is None else spare.reset_index(drop=True), "the data")
        return pd.DataFrame({name: self._input(table, name) for name in names})

    def _input(self, spare: Table, name: str) -> pd.Series:
        """A column of the data: one that is ``spare``, or one that went into `exog` as it is."""
        if spare.find(name) is not None or name not in self.names:
            return spare.series(spare.require(name))
        column = np.array([self.names.get_loc(name)])
        series = pd.Series(dense(self.exog, column)[0])
        return (
            series
            if self.missing_cells is None
            else series.mask(lacking(self.missing_cells, column))
        )

    def complete_in(self, columns: NDArray[np.intp]) -> tuple["Design", NDArray[np.bool_] | None]:
        """The design on the rows that have these columns; and which they are, if not all."""
        if self.missing_cells is None or (keep := ~lacking(self.missing_cells, columns)).all():
            return self, None
        source = self._source
        names = self.names.to_numpy(dtype=object, copy=True)
        for term, at in self.terms.items():
            names[at] = term
        columns = columns[columns >= 0]
        counts = zip(
            names[columns], np.diff(self.missing_cells.indptr)[columns].tolist(), strict=True
        )
        lost = self.lost + Counter(dict(counts))
        kept = source.keep.copy()
        kept[kept] = keep
        check_loss(int((~kept).sum()), len(kept), lost)
        parts = {name: getattr(self, name) for name in _BY_ROW}
        spare = None if source.spare is None else source.spare[keep]
        return replace(
            self,
            **{name: part[keep] for name, part in parts.items() if part is not None},
            factors={name: labels[keep] for name, labels in self.factors.items()},
            dropped=source.labels[~kept],
            lost=lost,
            _source=replace(source, keep=kept, spare=spare),
        ), keep

    def without_rows(self) -> "Design":
        """A design that can still read new rows, but has none of its own."""
        none = np.zeros(0, np.intp)
        parts = {name: getattr(self, name) for name in _BY_ROW}
        source = replace(self._source, index=None, keep=none > 0, spare=None, subset=None)
        parts = {name: part[none] for name, part in parts.items() if part is not None}
        return replace(self, **parts, factors={}, dropped=self.dropped[none], _source=source)

    def new_rows(
        self,
        data: Any,
        columns: NDArray[np.intp],
        offset: Any = None,
        exposure: Any = None,
        unseen: str = "raise",
        held: Mapping[str, float] | None = None,
    ) -> NewRows:
        """These columns of `exog` for new data, with NaN where a cell they need is missing.

        A level that the fit never saw is an error. With ``unseen="nan"`` it is a missing cell, and
        with ``"average"`` its factor's columns take their averages over the fitted rows. For
        ``held``, see `Layout.build`.
        """
        choice("unseen", unseen, UNSEEN)
        columns = np.asarray(columns, dtype=np.intp)
        if self._is_own_kind(data):
            exog = as_matrix(data, WHAT)
            exog = exog if len(columns) == exog.shape[1] else exog[:, columns]
            index = pd.RangeIndex(exog.shape[0])
            find_missing_cells(exog, self.names[columns], index)
            exog = exog.toarray() if sparse.issparse(exog) and len(columns) < MANY_LEVELS else exog
            return NewRows(exog, self.new_offset(index, offset, exposure), index)
        table = new_table(data, self._source, self._layout.inputs(columns))
        given = {"offset": offset, "exposure": exposure}
        for what, values in given.items():
            values = self._source.offsets.get(what) if values is None else values
            if isinstance(values, str):
                given[what] = table.series(table.require(values))
            elif isinstance(data, pd.DataFrame):
                shared_index({table.what: data, what: values})
        total = self.new_offset(table.index, **given)
        return NewRows(self._layout.build(table, columns, unseen, held=held), total, table.index)

    def _is_own_kind(self, data: Any) -> bool:
        """Whether `data` is a matrix of numbers with just the columns of `exog`."""
        numbers = sparse.issparse(data) or (type(data) is np.ndarray and data.dtype.kind == "f")
        plain = self._source.inputs is not None and not self._layout.blocks
        return numbers and plain and data.shape[1:] == (len(self.names),)

    def new_offset(
        self, index: pd.Index, offset: Any = None, exposure: Any = None
    ) -> NDArray[np.float64]:
        """offset + log(exposure) for new rows, which need each of the two that the fit had."""
        given = {}
        for what, values in (("offset", offset), ("exposure", exposure)):
            if values is not None:
                given[what] = row_numbers(values, what, len(index))
                find_missing_cells(given[what], [what], index)
            elif what in self._source.offsets:
                raise ValueError(f"The model has an {what}, so pass {what}= for the new rows.")
        total = total_offset(given, index)
        return np.zeros(len(index)) if total is None else np.array(total)

    def per_row(self, values: Any, what: str) -> NDArray[Any]:
        """`values` on the kept rows, from all rows, the kept ones, or the name of a column."""
        source = self._source
        if isinstance(values, str):
            if source.spare is None:
                raise TypeError(f"{what} can be a column name only with a formula. Pass values.")
            series = self._input(Table(source.spare, f"the data, as {what} needs"), values)
        else:
            values = source.subset.take(values) if source.subset else values
            series = as_series(values, what)
            if len(series) not in (len(source.keep), len(self.rows)):
                kept = f" ({len(self.rows)} of them complete)" if len(self.dropped) else ""
                raise ValueError(
                    f"{what} has {len(series)} values, but the data has {len(source.keep)} "
                    f"rows{kept}."
                )
            whole = len(series) == len(source.keep)
            if source.index is not None:
                index = source.index if whole else self.rows
                shared_index({"The data": pd.DataFrame(index=index), what: values})
            series = series[source.keep] if whole else series
        if series.hasnans:
            row = row_name(self.rows, series.isna().to_numpy().argmax())
            raise ValueError(f"{what} is missing in {row}. Fill it, or leave out that row.")
        return series.to_numpy(copy=True)

    def locate(self, names: Any, what: str) -> NDArray[np.intp]:
        """The columns of `exog` behind column names, term names or positions, each once."""
        several = isinstance(names, Iterable) and not isinstance(names, str)
        found = [j for name in (names if several else [names]) for j in self._find(name, what)]
        return np.array(list(dict.fromkeys(found)), dtype=np.intp)

    def _find(self, key: Any, what: str) -> list[int]:
        inputs = self._source.inputs
        ones = self._source.ones
        name = str(key)
        if isinstance(key, bool | np.bool_):
            raise TypeError(f"{what} takes names or positions, not a mask of booleans.")
        if inputs is not None and isinstance(key, int | np.integer) and name not in inputs:
            width = len(inputs) + (ones is not None)
            if not -width <= key < width:
                raise ValueError(f"{what} has position {key}, but exog has {width} columns.")
            position = int(key) % width
            after_ones = ones is not None and position > ones
            name = "Intercept" if position == ones else inputs[position - after_ones]
        if name in self.names:
            return [self.names.get_loc(name)]
        if name in self.terms:
            return self.terms[name].tolist()
        if name in self.factors and not any(name in term for term in self.terms):
            return []
        if name == "Intercept":
            raise ValueError(f"{what} takes predictors, but {key!r} is the intercept. Remove it.")
        raise ValueError(
            f"{what} names {name!r}, which is not a column or a term of the model."
            + near_matches(name, [*self.names.tolist(), *self.terms])
        )
