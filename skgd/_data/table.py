"""Rows in memory: an array, a sparse matrix or a data frame, converted block by block."""

import copy
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from .matrix import EPS, Array, Matrix, SparseMatrix, as_matrix
from .source import Block, Chunks, Source, add
from .threads import ahead, in_stripes, one_ahead

SMALL = 2**17  # values that are not worth splitting into blocks
# A dense block stays in the cache. Its length is no power of two, since columns of such a length
# would compete for the same cache lines.
_DENSE_VALUES, _DENSE_ROWS = 600_000, 25_000
_SPARSE_VALUES = 2**20  # for a pair of blocks, whose results have an entry for every column
_SPARSE_DEPTH = 8  # values in a column, under which a second block's results cost what it saves
_LEAST_BLOCKS = 24  # of a large dense table, which bounds the memory that copies of them take
_ROWS_PER_CALL = 2**14  # of a compiled loop, so that it can be interrupted
# Memory is read much faster in runs of neighbours, and a batch of many runs is still well mixed.
_LONGEST_RUN, _LEAST_RUNS = 16, 128


class Table(Source):
    """Rows with random access.

    Parameters
    ----------
    X : Matrix, or what `as_matrix` takes
        The features.
    y : array of shape (n_rows, n_targets)
        Float64 targets.
    weight : array of shape (n_rows,) or None
        Float64 weights.
    precision, names, encoding
        See `Source`.
    index : array of shape (n_rows,) or None
        The rows of X that belong to the table, if not all do.
    """

    n_rows: int
    _least_block = 1

    def __init__(
        self,
        X: Any,
        y: Array,
        weight: Array | None = None,
        precision: Any = EPS,
        names: Any = None,
        encoding: Any = None,
        index: Array | None = None,
    ) -> None:
        self.X, self.y, self.weight, self.index = as_matrix(X), y, weight, index
        self.precision, self.names, self.encoding = precision, names, encoding
        (self.n_rows, self.n_targets), self.n_features = y.shape, X.shape[1]
        self.sparse = isinstance(self.X, SparseMatrix)
        self._views: dict[tuple[int, int], Matrix] = {}

    def block(self, rows: slice | Array | None = None) -> Block:
        """Read a range of rows, the rows at some positions, or all."""
        rows = slice(0, self.n_rows) if rows is None else rows
        return Block(self.X[rows if self.index is None else self.index[rows]], *self._labels(rows))

    def subset(self, rows: Array) -> Table:
        """The rows at some positions. A large dense X is not copied."""
        if self.sparse or len(rows) * self.n_features <= SMALL:
            return Table(*self.block(rows), *self._schema)
        index = rows if self.index is None else self.index[rows]
        return Table(self.X, *self._labels(rows), *self._schema, index)

    def with_weight(self, weight: Array | None, y: Array | None = None) -> Table:
        """These features with other weights, and other targets if given."""
        y = self.y if y is None else y
        table = Table(self.X, y, weight, *self._schema, self.index)
        table._views = self._views
        return table

    def without_weightless(self) -> Table:
        """Drop the rows of weight 0, so that nothing in them can count."""
        if self.weight is None or self.weight.all():
            return self
        return self.subset(np.flatnonzero(self.weight))

    def reduce[T](self, function: Callable[[Block], T], merge: Callable[[T, T], T] = add) -> T:
        return functools.reduce(merge, in_stripes(self._folder(function, merge), self._spans()))

    def reduce_serially[T](self, function: Callable[[Block], T], merge: Callable[[T, T], T]) -> T:
        """`reduce`, for a chunk of larger data, whose other chunks have the other threads."""
        return self._folder(function, merge)(self._spans(least=1))

    def collect(self, function: Callable[[Block], Array]) -> Array:
        """Stack the function's results, which have one entry for each row."""
        first, *rest = self._spans()
        head = function(self.block(first))
        if not rest:
            return head
        stacked = np.empty_like(head, shape=(self.n_rows, *head.shape[1:]))
        stacked[first] = head

        def fill(spans: Sequence[slice]) -> None:
            for span in spans:
                stacked[span] = function(self.block(span))

        in_stripes(fill, rest)
        return stacked

    def in_sequence(self, rng: np.random.Generator | None, batch_size: int) -> Iterator[Block]:
        width = self.X.size / self.X.shape[0] + 8  # with the vectors that a step makes
        spans = _cut(self.n_rows, batch_size * max(1, round(2 * SMALL / width / batch_size)))
        pieces: list[Any] = spans
        if rng is not None:
            run = min(max(batch_size // _LEAST_RUNS, 1), _LONGEST_RUN)
            order = np.arange(self.n_rows)
            rng.shuffle(order[: self.n_rows - self.n_rows % run].view(f"V{order.itemsize * run}"))
            pieces = [order[span] for span in spans]
        if len(spans) == 1:
            return map(self.block, pieces)
        # More threads that gather dense rows would only take the steps' core and their cache.
        return ahead(self.block, pieces) if self.sparse else one_ahead(map(self.block, pieces))

    def one_by_one(self, rng: np.random.Generator | None) -> Iterator[Chunks]:
        X = self.X.values
        in_rows = self.sparse or (isinstance(X, np.ndarray) and X.flags.c_contiguous)
        if not (in_rows and X.dtype in (np.float64, np.float32)):
            return super().one_by_one(rng)
        spans = _cut(self.n_rows, _ROWS_PER_CALL)

        def epoch() -> Chunks:
            order = np.arange(self.n_rows) if rng is None else rng.permutation(self.n_rows)
            blocks = [Block(self.X, *self._labels(order[span])) for span in spans]
            positions = order if self.index is None else self.index[order]
            return zip(blocks, (positions[span] for span in spans), strict=True)

        epochs = iter(epoch, None)
        return epochs if len(spans) == 1 else one_ahead(epochs)

    def coarse(self) -> Source:
        coarse = copy.copy(self)
        coarse._least_block = min(2 * self.n_features, 4096, -(-self.n_rows // 2))
        return coarse

    def sample(self, size: int) -> Table:
        if size >= self.n_rows:
            return self
        rows = np.random.default_rng(0).choice(self.n_rows, size, replace=False, shuffle=False)
        return self.subset(np.sort(rows))

    def split(self, fraction: float, seed: int, by_class: bool = False) -> tuple[Source, Source]:
        keys = np.random.default_rng(seed).permutation(self.n_rows)
        held = keys < fraction * self.n_rows
        classes = self.y @ np.arange(1, self.n_targets + 1) if by_class else np.empty(0)
        for each in np.unique(classes):
            rows = np.flatnonzero(classes == each)
            count = min(np.ceil(fraction * len(rows)), len(rows) - 1)
            held[rows] = keys[rows].argsort().argsort() < count
        if held.all() or not held.any():
            raise ValueError(
                f"early_stopping cannot hold out validation_fraction={fraction} of "
                f"n_samples={self.n_rows} and leave rows to train on."
            )
        return self.subset(np.flatnonzero(~held)), self.subset(np.flatnonzero(held))

    def derive(self, function: Callable[[Block], Array]) -> Source:
        return Table(np.empty((self.n_rows, 0)), self.collect(function), self.weight)

    def with_targets(self, function: Callable[[Block], Array]) -> Source:
        return self.with_weight(self.weight, self.collect(function))

    def relabel(self, function: Callable[[Block], Block]) -> Source:
        _, y, weight = function(Block(self.X, self.y, self.weight))
        return self.with_weight(weight, y)

    def copied(self) -> Source:
        return Table(*self.block(), *self._schema)

    def partition(self, held: Callable[[Block], Array]) -> tuple[Source, Source]:
        mask = self.collect(held)
        if mask.all() or not mask.any():
            return super().partition(held)
        return self.subset(np.flatnonzero(~mask)), self.subset(np.flatnonzero(mask))

    def reweigh(self, function: Callable[[Block], Array]) -> Source:
        return self.with_weight(self.collect(function), self.y[:, :0])

    def select(self, columns: Array, copy: bool = True) -> Source:
        if copy and self.sparse:
            narrow = SparseMatrix.stack(self.reduce(lambda block: [block.X.columns(columns)]))
        elif copy and self.index is None and len(columns) <= self.n_features / 8:  # a small copy
            narrow = Matrix(self.collect(lambda block: block.X.columns(columns).values))
        else:
            return super().select(columns)
        return Table(narrow, self.y, self.weight, self._precision_of(columns))

    def shift(self, origin: Array) -> Source:
        if not self.sparse:
            return super().shift(origin)
        return Table(self.X.shifted(origin), self.y, self.weight, *self._schema)

    def stored_columns(self) -> Array | None:
        if not self.sparse or self.encoding:  # which has a column only for what some row holds
            return None
        stored = np.zeros(self.n_features, bool)
        stored[self.X.values.indices] = True
        return stored

    @property
    def _schema(self) -> tuple[Any, Any, Any]:
        return self.precision, self.names, self.encoding

    def _labels(self, rows: slice | Array) -> tuple[Array, Array | None]:
        return Matrix(self.y)[rows].values, None if self.weight is None else self.weight[rows]

    def _folder[T](
        self, function: Callable[[Block], T], merge: Callable[[T, T], T]
    ) -> Callable[[Sequence[slice]], T]:
        return lambda spans: functools.reduce(merge, (function(self._view(s)) for s in spans))

    def _view(self, span: slice) -> Block:
        """`block`. Sparse features are kept for the next pass, since SciPy is slow to wrap them."""
        if not self.sparse:
            return self.block(span)
        if (key := (span.start, span.stop)) not in self._views:
            self._views[key] = self.block(span).X
        return Block(self._views[key], *self._labels(span))

    def _spans(self, least: int = _LEAST_BLOCKS) -> list[slice]:
        """Cut the rows into blocks that fit the cache, yet dwarf each block's results."""
        n, d = self.n_rows, max(self.n_features, self.y.shape[1], 1)
        size = self.X.size if self.sparse else n * d
        if size <= max(SMALL, _SPARSE_DEPTH * d * self.sparse):
            return [slice(0, n)]
        if self.sparse:
            # The results may also be a table of counts, for each pair of levels that occurs.
            results = min(d * d, _SPARSE_VALUES) * 4 if self.groups else 8 * d
            return _cut(n, -(-n // (2 * max(1, size // max(_SPARSE_VALUES, results)))))
        length = min(_DENSE_VALUES // d, _DENSE_ROWS, max(n // least, SMALL // d, 50))
        return _cut(n, max(length, self._least_block))


def _cut(n_rows: int, length: int) -> list[slice]:
    return [slice(start, min(start + length, n_rows)) for start in range(0, n_rows, length)]
