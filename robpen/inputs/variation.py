"""How the columns of a design move when one variable of the data does.

Age may enter through ``age``, ``I(age**2)`` and ``sex:age``. A marginal effect changes the age in
the data, and then builds those columns again.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from robpen.arrays import Array, Index
from robpen.columns.passes import dense
from robpen.columns.samples import spaced_rows
from robpen.inputs.arguments import checks
from robpen.inputs.layout import MANY_LEVELS
from robpen.inputs.messages import listing, near_matches
from robpen.inputs.record import Design
from robpen.inputs.table import Table, normalize
from robpen.inputs.variable import Variable

#: What can be set: a column of the data, by its name; or a factor, a lag or a step function.
Key: TypeAlias = str | Variable
#: A value in each row, for some of those. A factor's values are the codes of its levels.
Setting: TypeAlias = dict[Key, pd.Series]

# The step of a numerical derivative, as a share of the variable's standard deviation.
_STEP = 1e-6
# A mean over the other variables is taken on this many rows.
_AVERAGED_ROWS = 500


class Slope(NamedTuple):
    """The derivative of some columns in a variable, which has this ``value`` in each row."""

    name: str
    positions: Index
    derivative: Array
    value: Array


class Jump(NamedTuple):
    """Some columns before and after a variable changes by ``size``."""

    name: str
    positions: Index
    before: Array
    after: Array
    size: float = 1.0


class Variation:
    """The variables behind some ``columns`` of a design, in the fitted ``rows``."""

    def __init__(self, design: Design, columns: Index, rows: Index, weights: Array) -> None:
        self._design = design
        self._columns = columns
        self._weights = weights
        data = design.data_behind(columns).iloc[rows].reset_index(drop=True)
        self.observed: Setting = {name: data[name] for name in data.columns}
        #: The column of the data that a factor merely relabels, as ``C(year)`` does.
        self._relabelled: dict[Variable, str] = {}
        for variable in design.layout.variables(columns):
            if variable.levels is not None:
                codes = pd.Series(design.factors[variable.name].codes[rows], dtype=np.intp)
                self.observed[variable] = codes
                first, *others = variable.inputs
                if not others and data[first].nunique(dropna=False) == codes.nunique():
                    self._relabelled[variable] = first
            elif variable.expression and variable.expression.lags:
                self.observed[variable] = pd.Series(self._as_fitted(variable)[rows])
            elif variable.width == 1 and variable.expression and self._is_step(variable):
                self.observed[variable] = pd.Series(self._read(variable, self.observed)[:, 0])

    # The variables.

    @cached_property
    def _positions(self) -> dict[Key, list[int]]:
        """For each variable, the positions of the columns that move with it."""
        found: dict[Key, list[int]] = {}
        factor_of: dict[Key, Key] = {name: factor for factor, name in self._relabelled.items()}
        for position, column in enumerate(self._columns):
            variables = self._design.layout.variables(np.array([column]))
            keys: list[Key] = [] if variables else [self._design.names[column]]
            for variable in variables:
                keys += [variable] if variable in self.observed else variable.inputs
            for key in dict.fromkeys(factor_of.get(key, key) for key in keys):
                if _is_factor(key) or self._numbers(key) is not None:
                    found.setdefault(key, []).append(position)
        return found

    def behind(self, columns: Index) -> list[Key]:
        """The variables that some of the columns move with."""
        own = set(np.flatnonzero(np.isin(self._columns, columns)).tolist())
        return [key for key, positions in self._positions.items() if own.intersection(positions)]

    def _numbers(self, key: Key) -> Array | None:
        """A variable's observed values, if they are numbers."""
        values = normalize(self.observed[key], _name(key))
        return values if isinstance(values, np.ndarray) else None

    def _as_fitted(self, lag: Variable) -> Array:
        """A lag's own column. It cannot be computed again, since the fit has lost some rows."""
        if len(columns := self._design.terms.get(lag.name, ())) != 1:
            raise ValueError(
                f"Marginal effects need {lag.name!r} as a term of its own. Add it to the formula, "
                "or make it a column of the data."
            )
        return dense(self._design.exog, np.asarray(columns))[0]

    def _is_step(self, variable: Variable) -> bool:
        """Whether an expression changes only in jumps, as ``I(1 * (age > 40))`` does."""
        for name in variable.inputs:
            if (values := self._numbers(name)) is None:
                continue
            if _is_binary(values):
                return False
            lower, upper = _around(values, values)
            settings = [self.observed | {name: pd.Series(each)} for each in (lower, values, upper)]
            below, at, above = np.split(self._read(variable, _stacked(settings)), 3)
            if np.any((below != at) & (above != at)):
                return False
        return not set(variable.inputs) & set(self._relabelled.values())

    # Where the effects are evaluated.

    def setting(self, at: str, fixed: Mapping[Any, Any]) -> Setting:
        """Every variable at its ``"mean"``, at its ``"median"``, at ``"zero"``, or else as it was
        observed; but for those that are ``fixed`` at a value, by name."""
        found = dict(self.observed)
        if at in ("mean", "median", "zero"):
            for key in self._positions:
                # A factor's mean is that of its dummies, which is taken later.
                if not (at == "mean" and _is_factor(key)):
                    found |= self._set(key, self._typical(key, at))
        for label, value in fixed.items():
            for key in self._named(label):
                found |= self._set(key, _checked(key, value))
        return found

    def _typical(self, key: Key, at: str) -> float:
        if isinstance(key, Variable) and key.levels is not None:
            shares = np.bincount(self.observed[key], self._weights) / self._weights.sum()
            has_majority = at == "median" and shares.max() > 0.5
            return int(shares.argmax()) if has_majority else self._reference(key)
        values = np.asarray(self._numbers(key))
        known = ~np.isnan(values)
        values = values[known]
        weights = self._weights[known]
        if at == "median":
            order = np.argsort(values)
            below = np.cumsum(weights[order])
            middle = [np.searchsorted(below, below[-1] / 2, side) for side in ("left", "right")]  # type: ignore[call-overload]
            return float(values[order[middle]].mean())
        return float(np.average(values, weights=weights)) if at == "mean" else 0.0

    def _named(self, label: Any) -> list[Key]:
        """The variable of this name, or at this position in ``exog_names``; none if unselected."""
        design = self._design
        if isinstance(label, int | np.integer):
            names = ["Intercept"] * design.intercept + design.names.tolist()
            if not design.intercept <= label < len(names):
                raise ValueError(f"atexog has position {label}, which is no predictor's.")
            label = names[label]
        found = [key for key in self._positions if label in (_name(key), self._relabelled.get(key))]  # type: ignore[arg-type]
        known = design.layout.inputs(np.arange(len(design.names))).union(list(design.factors))
        if not found and label not in known:
            raise ValueError(
                f"atexog names {label!r}, which is not a variable of the model."
                + near_matches(str(label), known.tolist())
            )
        return found

    def _set(self, key: Key, value: float) -> Setting:
        """One value in every row. A factor takes along the column that it relabels."""
        count = len(self._weights)
        found: Setting = {key: pd.Series(np.full(count, value))}
        if isinstance(key, Variable) and key in self._relabelled:
            name = self._relabelled[key]
            row = (self.observed[key] == value).argmax()
            found[name] = self.observed[name].iloc[np.full(count, row)].reset_index(drop=True)
        return found

    def _reference(self, factor: Variable) -> int:
        """The code of the level that the others are compared with."""
        present = np.unique(self.observed[factor])
        for block in self._design.layout.blocks:
            for part in block.parts:
                if part.variable is factor and part.contrast is not None:
                    return int(present[np.argmax(~part.contrast[present].any(axis=1))])
        return int(present[0])

    # The columns.

    def _read(self, variable: Variable, setting: Setting) -> Array:
        return variable.read(_table(setting, variable.inputs), "nan")

    def build(self, setting: Setting, positions: Index | slice = slice(None)) -> Any:
        """The columns at these positions, under a setting."""
        layout = self._design.layout
        columns = self._columns[positions]
        given = {}
        for variable in layout.variables(columns):
            if variable in setting:
                values = setting[variable].to_numpy()
                given[variable] = values if _is_factor(variable) else values[:, None]
        return layout.build(_table(setting, layout.inputs(columns)), columns, "nan", given)

    def averaged(self, places: Sequence[Mapping[Key, float]]) -> tuple[Index, Array]:
        """The columns that move with some variables; and for each place, which gives those
        variables a value, the columns' means over the other variables."""
        positions = np.unique(np.concatenate([self._positions[key] for key in places[0]]))
        columns = self._columns[positions]
        needed = {*self._design.layout.inputs(columns), *self._design.layout.variables(columns)}
        sample = spaced_rows(self._weights, _AVERAGED_ROWS)
        settings = []
        for place in places:
            setting = {key: values for key, values in self.observed.items() if key in needed}
            for key, value in place.items():
                setting |= self._set(key, value)
            settings.append({key: values.iloc[sample] for key, values in setting.items()})
        built = self.build(_stacked(settings), positions)
        means = sparse.kron(sparse.identity(len(places)), np.full(len(sample), 1 / len(sample)))
        found = sparse.csr_array(means) @ built
        return columns, found.toarray() if sparse.issparse(found) else found

    def _under(self, key: Key, setting: Setting, *changes: Setting) -> list[Array]:
        """A variable's columns under some changes of a setting.

        They are built in one go, so that code such as ``x - x.mean()`` keeps its mean.
        """
        positions = np.array(self._positions[key])
        needed = {*self._design.layout.inputs(self._columns[positions]), key}
        setting = {k: v for k, v in setting.items() if k in needed or isinstance(k, Variable)}
        built = self.build(_stacked([setting | change for change in changes]), positions)
        return np.split(built.toarray() if sparse.issparse(built) else built, len(changes))

    # The changes.

    def changes(self, setting: Setting, dummy: bool, count: bool) -> Iterator[Slope | Jump]:
        """The change that each marginal effect is about. A large factor has none.

        With ``dummy``, levels and 0/1 variables jump; with ``count``, whole numbers do too.
        """
        for key, at in self._positions.items():
            positions = np.array(at)
            if isinstance(key, Variable) and key.levels is not None:
                if key.width < MANY_LEVELS:
                    yield from self._of_levels(key, key.levels, setting, dummy)
                continue
            observed = np.asarray(self._numbers(key))
            values = setting[key].to_numpy(float)
            if dummy and _is_binary(observed):
                before, after = self._under(key, setting, self._set(key, 0), self._set(key, 1))
                yield Jump(_name(key), positions, before, after)
            elif count and not np.any(observed % 1 > 0) and not _is_binary(observed):
                changes = ({key: pd.Series(values + step)} for step in (-1, 1))
                before, after = self._under(key, setting, *changes)
                yield Jump(_name(key), positions, before, after, 2.0)
            else:
                derivative = self._derivative(key, setting, values, observed)
                yield Slope(_name(key), positions, derivative, np.nan_to_num(values))

    def _of_levels(
        self, factor: Variable, levels: list[Any], setting: Setting, dummy: bool
    ) -> Iterator[Slope | Jump]:
        """Each level against the reference."""
        positions = np.array(self._positions[factor])
        reference = self._reference(factor)
        for code in np.setdiff1d(self.observed[factor], [reference]):
            label = levels[code]
            name = f"{factor.name}[T.{label if isinstance(label, str) else repr(label)}]"
            changes = self._set(factor, reference), self._set(factor, code)
            before, after = self._under(factor, setting, *changes)
            if dummy:
                yield Jump(name, positions, before, after)
            else:
                yield Slope(
                    name, positions, after - before, (setting[factor] == code).to_numpy(float)
                )

    def _derivative(self, key: Key, setting: Setting, values: Array, observed: Array) -> Array:
        """The smaller of the two one-sided derivatives, so that a row on a jump adds nothing."""
        points = (*_around(values, observed), values)
        lower, upper, at = self._under(key, setting, *({key: pd.Series(each)} for each in points))
        with np.errstate(invalid="ignore"):
            left = (at - lower) / (values - points[0])[:, None]
            right = (upper - at) / (points[1] - values)[:, None]
        is_left = np.isnan(right) | (np.abs(left) < np.abs(right))
        return np.nan_to_num(np.where(is_left, left, right))


def _name(key: Key) -> str:
    return key if isinstance(key, str) else key.name


def _is_factor(key: Key) -> bool:
    return isinstance(key, Variable) and key.levels is not None


def _is_binary(values: Array) -> bool:
    return bool(np.isin(values[~np.isnan(values)], (0, 1)).all())


def _checked(key: Key, value: Any) -> float:
    """A value from ``atexog`` as a number, or as the code of a level."""
    if isinstance(key, str) or key.levels is None:
        return checks.real(f"In atexog, {_name(key)!r}", value)
    if value not in key.levels:
        levels = listing([repr(level) for level in key.levels])
        raise ValueError(f"In atexog, {key.name!r} must be one of {levels}; not {value!r}.")
    return key.levels.index(value)


def _around(values: Array, observed: Array) -> tuple[Array, Array]:
    """A small step to either side, but not out of the observed range, where a spline ends."""
    low, high = np.nanmin(observed), np.nanmax(observed)
    step = np.full(len(values), _STEP * np.nanstd(observed))
    if low > 0:
        # A logarithm bends on the scale of the value itself.
        step = np.where(values > 0, np.minimum(step, _STEP * values), step)
    lower = np.maximum(values - step, np.minimum(low, values))
    upper = np.minimum(values + step, np.maximum(high, values))
    return lower, upper


def _stacked(settings: list[Setting]) -> Setting:
    """The rows of several settings, one below the other."""
    return {
        key: pd.concat([each[key] for each in settings], ignore_index=True) for key in settings[0]
    }


def _table(setting: Setting, names: Any) -> Table:
    return Table(pd.DataFrame({name: setting[name] for name in names}), "the fitted rows")
