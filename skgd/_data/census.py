"""What moments do not tell: which columns have only two values, and how many rows are distinct."""

from functools import partial
from typing import NamedTuple

import numpy as np

from .matrix import Array, Matrix
from .moments import Moments, varies
from .source import Block, Source

TALL = 10  # rows for each column, or columns at most, with which least squares is safe
_LIGHT, _FORGOTTEN = 1e-2, 1e-6  # of a typical weight: a row that hardly counts, or never will
_PROBE = 16  # rows, in which most columns show a third value
_TWO_VALUES = 1e-6  # by which such a column's variance may miss its bound
_SPARSE = 0.5  # the most of its rows in which a level or a word occurs
# A table of counts has so many rows with the same features, and beyond so many it is large anyway.
_ROWS_PER_CELL, _MOST_CELLS = 1.5, 10_000
# Word counts and TF-IDF stay under the first root mean square, and near the columns' median.
_LARGEST, _LEAST_SHARE, _TYPICAL = 10.0, 1 / 30, (0.01, 1.0)


class Census(NamedTuple):
    """Facts about some rows that a penalty without units is set by.

    Attributes
    ----------
    n_rows : float
        How many there are.
    low, high, density : array
        Each column's extremes, and the share of its values that are stored. A sparse column's
        extremes are taken to be 0 and 1, since no others would make it an indicator; and
        those of a column that has shown three values, to be infinite.
    nonzero : array
        The share of its values that are not 0, in any layout.
    squares : array
        A sparse column's mean square, without the rows' weights.
    fingerprints, weights : array
        Of each distinct row, if the rows are few. It has a complex fingerprint for each target,
        whose real part stands for its features.
    """

    n_rows: float
    low: Array
    high: Array
    density: Array
    nonzero: Array
    squares: Array
    fingerprints: Array
    weights: Array

    def merge(self, new: Census, forgetting: float = 1.0) -> Census:
        keys = np.concatenate([self.fingerprints, new.fingerprints])
        n_rows = forgetting * self.n_rows + new.n_rows
        share = new.n_rows / n_rows
        return Census(
            n_rows,
            np.minimum(self.low, new.low),
            np.maximum(self.high, new.high),
            self.density + share * (new.density - self.density),
            self.nonzero + share * (new.nonzero - self.nonzero),
            self.squares + share * (new.squares - self.squares),
            *_distinct(keys, np.append(forgetting * self.weights, new.weights)),
        )

    def of_target(self, target: int) -> Census:
        """As if y had no other column to tell the rows apart."""
        keys, weights = _distinct(self.fingerprints[:, [target]], self.weights)
        return self._replace(fingerprints=keys, weights=weights)

    def distinct(self, total: float) -> float:
        """The distinct rows that carry weight, among rows of this total weight."""
        weights = self.weights / self.weights.sum()
        # The census may have begun after the first rows, which are then taken to be alike.
        return np.count_nonzero(weights >= _LIGHT * weights @ weights) * total / self.weights.sum()

    def indicators(self, moments: Moments) -> Array:
        """Which columns have two values or are mostly 0, as levels and words are."""
        return self._has_two_values(moments) | (self.nonzero <= _SPARSE)

    def scales(self, moments: Moments) -> Array:
        """Each column's standard deviation; but an indicator's range, and 1 for a sparse column.

        Standardising a rare level or word would take away nearly all of its penalty. A sparse
        column in units of its own, such as an amount of money, is brought to the others' size.
        """
        mean, std = moments.mean[: len(self.low)], moments.std[: len(self.low)]
        scales = np.where(self._has_two_values(moments), self.high - self.low, std)
        scales = np.where(varies(mean, std), scales, abs(mean) + (mean == 0))
        is_sparse = self.density <= _SPARSE
        scales[is_sparse] = 1.0
        if (used := is_sparse & (self.squares > 0)).any():
            sizes = np.sqrt(self.squares[used] / self.density[used])
            typical = np.clip(np.median(sizes), *_TYPICAL)
            is_plain = (sizes <= _LARGEST) & (sizes >= _LEAST_SHARE * typical)
            scales[used] = np.where(is_plain, 1.0, sizes / typical)
        return scales

    def _has_two_values(self, moments: Moments) -> Array:
        """Only such a column has a variance of (mean - low) (high - mean)."""
        mean, std = moments.mean[: len(self.low)], moments.std[: len(self.low)]
        return abs((mean - self.low) / std * ((self.high - mean) / std) - 1) < _TWO_VALUES


def may_be_few(n_rows: float, rows: Source) -> bool:
    """Whether so many rows are too few for least squares, if all the columns are in use."""
    return rows.n_features > TALL and n_rows < TALL * rows.n_features


def is_table_of_counts(rows: Source, moments: Moments) -> bool:
    """Whether rows of labels are the cells of a contingency table, with counts for weights.

    Most then share their features with a row of another class, and none occurs twice. Rows that
    are single cases, as in a survey, would not do the one without the other.
    """
    if not moments.n_rows < moments.total or moments.n_rows > _MOST_CELLS:
        return False
    keys = np.concatenate(rows.reduce(lambda block: [_fingerprints(block)]))
    n_distinct, n_cells = (len(np.unique(each)) for each in (_of_rows(keys), keys[:, 0].real))
    return len(keys) == n_distinct >= _ROWS_PER_CELL * n_cells


def take_census(rows: Source, n_rows: float) -> Census:
    """Make a pass over some or all of `n_rows` rows."""
    return rows.reduce(partial(census_of, rows.sparse, may_be_few(n_rows, rows)), Census.merge)


def census_of(sparse: bool, few: bool, block: Block) -> Census:
    """One block's census, which tells rows apart if there are `few` in all."""
    X, (n, d) = block.X, block.X.shape
    low, high, squares = np.zeros(d), np.ones(d), np.zeros(d)
    if sparse:
        squares = X.map(np.square).rmatvec(np.full(n, 1 / n))
    places, values = X.dense_part()
    density = X.counts() / n
    nonzero = density.copy()
    nonzero[places] = np.count_nonzero(values, axis=0) / n
    first = values[:_PROBE]
    maybe = np.flatnonzero(((first == first.min(0)) | (first == first.max(0))).all(axis=0))
    values, low[places], high[places] = Matrix(values).columns(maybe).values, -np.inf, np.inf
    low[places[maybe]], high[places[maybe]] = values.min(axis=0), values.max(axis=0)
    keys = _fingerprints(block) if few else np.empty((0, block.y.shape[1]), complex)
    weights = block.weigh(np.ones(n))[: len(keys)]
    return Census(n, low, high, density, nonzero, squares, *_distinct(keys, weights))


def _fingerprints(block: Block) -> Array:
    return block.X.as_float().fingerprints()[:, None] + 1j * block.y


def _of_rows(keys: Array) -> Array:
    """One fingerprint for all of a row's targets."""
    return keys[:, 0].real + 1j * Matrix(keys.imag).fingerprints()


def _distinct(keys: Array, weights: Array) -> tuple[Array, Array]:
    _, first, groups = np.unique(_of_rows(keys), return_index=True, return_inverse=True)
    weights = np.bincount(groups, weights)
    kept = weights >= _FORGOTTEN * weights.max(initial=0)
    return keys[first[kept]], weights[kept]
