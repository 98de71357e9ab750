"""From input columns to the columns of X: a level or a gap becomes an indicator."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse
from sklearn.utils import check_array

from .coded import CodedMatrix, level_groups
from .matrix import EPS, Array, Matrix
from .moments import GAP_ADVICE
from .schema import Features, is_frame, is_numeric_frame
from .survey import Column, survey
from .text import require_categories
from .threads import in_stripes
from .values import (
    GAPS,
    LISTS,
    NUMBERS,
    TEXT,
    Values,
    input_names,
    level_name,
    plain_level,
    read_values,
)

_ROWS_OF_GAPS = 20  # from which a column of NaN is taken to be empty, and not unlucky
_BLOCK_VALUES = 2**18  # that are written column by column while they stay in the cache


@dataclass(frozen=True)
class Encoding:
    """The input columns, each of which becomes one or more columns of X, in the same order.

    Attributes
    ----------
    fills : bool
        Whether a gap among numbers gets the mean. Otherwise it stays NaN, which is an error.
    """

    columns: Sequence[Column]
    fills: bool

    @cached_property
    def keys(self) -> list[tuple[int, int | None, Any]]:
        """Each column of X, as its input's position, its place in a list and its level if any."""
        keys: list[Any] = []
        for j, column in enumerate(self.columns):
            if column.levels is not None:
                keys += [(j, 0, level) for level in column.levels]
            else:
                keys += [(j, i, ...) for i in range(len(column.mean))]
                keys += [(j, i, None) for i in np.flatnonzero(column.has_gaps).tolist()]
        return keys

    @cached_property
    def names(self) -> list[str]:
        """A name for each column of X."""

        def name(j: int, i: int | None, level: Any) -> str:
            column = self.columns[j]
            base = f"{column.name}[{i}]" if column.kind == LISTS else str(column.name)
            return (
                base
                if level is ...
                else f"{base}={'<missing>' if level is None else level_name(level)}"
            )

        return [name(*key) for key in self.keys]

    @property
    def kinds(self) -> list[str]:
        return [column.kind for column in self.columns]

    @property
    def lazy_names(self) -> Any:
        """`names`, to be spelled out only if a message needs one."""
        return _Names(self)

    @cached_property
    def starts(self) -> Array:
        """As in `CodedMatrix`, where a list counts as so many inputs, and a gap's indicator too."""
        sizes = [[1] * _width(c) if c.levels is None else [len(c.levels)] for c in self.columns]
        return np.cumsum(np.concatenate([[0], *sizes]))

    @cached_property
    def spans(self) -> list[tuple[Column, slice]]:
        """Each input column, with the columns of X that it becomes."""
        bounds = pairwise(accumulate(map(_width, self.columns), initial=0))
        return [(column, slice(*ends)) for column, ends in zip(self.columns, bounds, strict=True)]

    @cached_property
    def groups(self) -> list[slice]:
        """The columns of X of each full set of two or more levels."""
        return level_groups(self.starts)

    @cached_property
    def precision(self) -> Array:
        """That of a `Source`."""
        parts = []
        for column in self.columns:
            parts.append(np.full(_width(column), EPS))
            parts[-1][: 0 if column.levels else len(column.mean)] = column.precision
        return np.concatenate(parts)

    def values(self, X: Any, categorical: Iterable[int] = ()) -> list[Values]:
        """The columns of a frame or an array, which have to be of the kinds that they were."""
        known = {j for j, each in enumerate(self.columns) if each.levels and each.kind != GAPS}
        inputs = read_values(X, known.union(categorical))
        for j, (column, values) in enumerate(zip(self.columns, inputs, strict=True)):
            if column.labels and not any(isinstance(each, str) for each in values.levels or ()):
                labels = dict(enumerate(map(plain_level, column.labels))) | {-1: None}
                levels = [labels.get(level, level) for level in values.levels or ()]
                inputs[j] = values = values._replace(levels=levels)
            if not values.is_empty():
                width = values.array.shape[-1]
                column.require_like(values.kind, values.levels, width, values.example())
        return inputs

    def read(self, X: Any) -> Features:
        """Encode a frame or an array. A level that is unknown has no indicator."""
        return self.encode(self.values(as_columns(X)))

    def encode(self, inputs: Sequence[Values]) -> Features:
        """`read`, for values that have been read already."""
        n_rows, parts = len(inputs[0].array), []
        for (column, own), values in zip(self.spans, inputs, strict=True):
            if column.levels is None:
                parts += self._numbers(column, values, own.start)
            else:
                parts.append(_levels(column, values, own.start))
        return Features(_assemble(parts, n_rows, self.starts), self.precision, self.lazy_names)

    def centred(self, params: Array, means: Array) -> Array:
        """The same [coef, intercept], with each set's weighted mean effect moved to the intercept.

        A level that has no indicator, or no share in the training rows' `means`, then gets that.
        """
        params = params.copy()
        for column, own in self.spans:
            if column.levels is not None:
                effect = params[..., own] @ means[own]
                params[..., own] = (params[..., own] - effect[..., None]) * (means[own] > 0)
                params[..., -1] += effect
        return params

    def carried(self, earlier: Encoding) -> Callable[[Array], Array]:
        """From arrays for an earlier encoding's columns to arrays for these, with 0 for a new one.

        Any further entries, for y or the intercept, stay at the end.
        """
        old = {key: position for position, key in enumerate(earlier.keys)}
        empty = {j for j, column in enumerate(earlier.columns) if column.kind == GAPS}
        keys = [(j, 0 if j in empty else i, level) for j, i, level in self.keys]
        sources = np.array([old.get(key, -1) for key in keys])

        def carry(values: Array) -> Array:
            own = np.where(sources < 0, 0.0, values[..., sources])
            return np.concatenate([own, values[..., len(old) :]], axis=-1)

        return carry

    def gap_columns(self) -> tuple[Array, Array, Array]:
        """The columns of X that have gaps, those of their indicators, and the means in the gaps."""
        found = [np.zeros((3, 0))]
        for column, own in self.spans:
            if column.levels is None:
                places = np.flatnonzero(column.has_gaps)
                indicators = own.start + len(column.mean) + np.arange(len(places))
                found.append(np.array([own.start + places, indicators, column.mean[places]]))
        filled, indicators, means = np.hstack(found)
        return filled.astype(int), indicators.astype(int), means

    def _numbers(self, column: Column, values: Values, start: int) -> list[_Part]:
        numbers, width = values.array, len(column.mean)
        if values.kind != column.kind:  # it has only gaps, whose type says nothing
            numbers = np.full((len(numbers), width), np.nan)
        if not (self.fills and ((is_gap := np.isnan(numbers)).any() or column.has_gaps.any())):
            return [_Part(start, numbers)]
        filled = np.where(is_gap, column.mean, numbers)
        return [_Part(start, filled), _Part(start + width, is_gap[:, column.has_gaps])]


class Rules(NamedTuple):
    """The parameters that say how to encode, and the encoding of any earlier rows."""

    categorical: Any = "auto"
    missing: str = "error"
    earlier: Encoding | None = None

    def apply_to(self, X: Any) -> bool:
        """Whether X may be more than a table of numbers."""
        if issparse(X):
            if self.earlier or self._names_columns:
                raise TypeError("A sparse X has to hold numbers alone; categories need a frame.")
            return False
        asked = self.earlier or self._names_columns or self.missing != "error"
        return bool(asked) or (is_frame(X) and not is_numeric_frame(X))

    def fit(self, X: Any, weight: Array | None) -> tuple[Encoding, Features]:
        """Find the encoding of some rows in memory, and apply it."""
        inputs = self._read(X)
        columns = survey(input_names(X), inputs, weight)
        if self.missing == "error" and len(inputs[0].array) < _ROWS_OF_GAPS:
            for column, values in zip(columns, inputs, strict=True):
                if column.kind == GAPS and values.levels is None:
                    raise _gap_error(column)
        encoding = self.encoding(columns)
        return encoding, encoding.encode(inputs)

    def survey(self, X: Any, weight: Array | None) -> list[Column] | None:
        """Describe one chunk of rows; None if none of them counts."""
        if not X.shape[0] or (weight is not None and not weight.any()):
            return None
        return survey(input_names(X), self._read(X), weight)

    def encoding(self, columns: Sequence[Column] | None) -> Encoding:
        """The encoding of rows that have been surveyed, and of the earlier ones."""
        if columns is None:
            raise ValueError("Every sample weight is zero, so there is nothing to fit.")
        earlier = self.earlier.columns if self.earlier else [None] * len(columns)
        merged = [old.merge(new) if old else new for old, new in zip(earlier, columns, strict=True)]
        for old, column in zip(earlier, merged, strict=True):
            if column.kind == TEXT and not (old and old.levels is column.levels):
                require_categories(column.name, column.levels or (), column.n_rows)
            if self.missing == "error" and column.levels is None and column.has_gaps.any():
                raise _gap_error(column)
        return Encoding(merged, self.missing == "indicator")

    def _read(self, X: Any) -> list[Values]:
        positions = self._positions(input_names(X))
        return self.earlier.values(X, positions) if self.earlier else read_values(X, positions)

    @property
    def _names_columns(self) -> bool:
        return not isinstance(self.categorical, str) and len(self.categorical) > 0

    def _positions(self, names: list[Any]) -> set[int]:
        if self._names_columns and all(
            isinstance(each, bool | np.bool_) for each in self.categorical
        ):
            if len(self.categorical) != len(names):
                raise ValueError(
                    f"As a mask, 'categorical' needs an entry for each of the {len(names)} columns."
                )
            return set(np.flatnonzero(self.categorical).tolist())
        positions = set()
        for each in self.categorical if self._names_columns else ():
            if each in names:
                positions.add(names.index(each))
            elif isinstance(each, Integral) and -len(names) <= int(each) < len(names):
                positions.add(int(each) % len(names))
            else:
                raise ValueError(
                    f"The 'categorical' parameter names a column that X lacks: {each!r}. X has "
                    f"{len(names)} columns: {names[:20]}."
                )
        return positions


def _gap_error(column: Column) -> ValueError:
    return ValueError(f"Input X contains NaN in column '{column.name}'. {GAP_ADVICE}")


def of_numbers(names: Sequence[Any], means: Array, weight: float) -> Encoding:
    """The encoding of rows that were all numbers, and so had none."""
    rest = np.full(1, weight), np.zeros(1, bool)
    return Encoding(
        [Column(name, NUMBERS, None, 0, means[[j]], *rest) for j, name in enumerate(names)], False
    )


def as_columns(X: Any) -> Any:
    """A frame as it is, and anything else as an array of two dimensions, whatever it holds."""
    if isinstance(X, np.ma.MaskedArray):
        X = np.ma.filled(X.astype(object), np.nan)
    if not (is_frame(X) or isinstance(X, np.ndarray)):
        X = np.asarray(X, dtype=object)
    if len(X.shape) != 2 or not min(X.shape):
        check_array(np.empty(X.shape), input_name="X")  # raises, in scikit-learn's words
    return X if is_frame(X) else np.asarray(X)


class _Part(NamedTuple):
    """Some inputs of a `CodedMatrix`, from the column `start` on: numbers, or levels' codes."""

    start: int
    array: Array
    columns: Array | None = None  # for each code
    is_known: Array | None = None  # for each code, unless every row's level is known


@dataclass(frozen=True)
class _Names:
    encoding: Encoding

    def __getitem__(self, position: Any) -> Any:
        return self.encoding.names[position]


def _width(column: Column) -> int:
    if column.levels is not None:
        return len(column.levels)
    return len(column.mean) + int(column.has_gaps.sum())


def _levels(column: Column, values: Values, start: int) -> _Part:
    known, levels = column.levels or {}, values.levels
    if column.kind == GAPS or levels is None:  # whatever is there now was not there then
        return _Part(start, np.ones((len(values.array), 1)))
    positions = np.array([known.get(level, -1) for level in levels])
    is_known = positions >= 0
    # The last level is often a gap that no row has.
    is_whole = is_known[:-1].all() and (is_known[-1] or not values.rows_with(len(levels) - 1))
    columns = (start + positions * is_known).astype(np.int32)
    return _Part(start, values.array, columns, None if is_whole else is_known)


def _assemble(parts: list[_Part], n_rows: int, starts: Array) -> Matrix:
    width = len(starts) - 1
    is_coded = starts[-1] > width
    data = np.empty((n_rows, width))
    codes = np.empty((n_rows * is_coded, width), np.int32 if data.size < 2**31 else np.int64)
    length = max(_BLOCK_VALUES // width, 1)

    def fill(firsts: Sequence[int]) -> None:
        for rows in (slice(first, first + length) for first in firsts):
            data[rows] = 1
            for start, array, columns, is_known in parts:
                j, own = starts.searchsorted(start), array[rows]
                if columns is None:
                    inputs = slice(j, j + array.shape[1])
                    data[rows, inputs], codes[rows, inputs] = own, starts[inputs]
                    continue
                if is_known is not None:
                    data[rows, j] = is_known.take(own)
                if is_coded:
                    codes[rows, j] = columns.take(own)

    in_stripes(fill, range(0, n_rows, length))
    return CodedMatrix(data, codes, starts) if is_coded else Matrix(data)
