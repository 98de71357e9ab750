"""A block of rows, and the few operations that differ between dense and sparse ones."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csc_array, csr_array

Array: TypeAlias = NDArray[Any]
Matrix: TypeAlias = Any  # an array of any real dtype, or a canonical csr_array

EPS = float(np.finfo(np.float64).eps)


class Block(NamedTuple):
    """Some rows: their features, a column for each target, and their weights if any."""

    X: Matrix
    y: Array
    weight: Array | None

    def weigh(self, values: Array) -> Array:
        """Multiply one value per row by the row's weight."""
        return values if self.weight is None else values * self.weight

    def total(self, values: Array) -> Any:
        """The weighted sum of one value per row."""
        return values.sum() if self.weight is None else values @ self.weight

    def cut(self, start: int, stop: int) -> "Block":
        weight = None if self.weight is None else self.weight[start:stop]
        return Block(row_range(self.X, start, stop), self.y[start:stop], weight)


def is_sparse(X: Matrix) -> bool:
    """Whether a block's matrix is sparse."""
    return type(X) is csr_array


def csr_view(data: Array, indices: Array, indptr: Array, n_columns: int) -> Matrix:
    """Wrap CSR arrays as they are; SciPy's constructor copies slices of larger arrays."""
    view = csr_array((len(indptr) - 1, n_columns))
    view.data, view.indices, view.indptr = data, indices, indptr
    return view


def row_range(X: Matrix, start: int, stop: int) -> Matrix:
    """Consecutive rows, without a copy."""
    if not is_sparse(X):
        return X[start:stop]
    indptr = X.indptr[start : stop + 1]
    stored = slice(indptr[0], indptr[-1])
    return csr_view(X.data[stored], X.indices[stored], indptr - indptr[0], X.shape[1])


def as_float(X: Matrix) -> Matrix:
    """Convert to float64, if need be."""
    if X.dtype == np.float64:
        return X
    return with_values(X, X.data.astype(np.float64)) if is_sparse(X) else X.astype(np.float64)


def with_values(X: Matrix, data: Array) -> Matrix:
    """A sparse matrix with the pattern of X and other values."""
    return csr_view(data, X.indices, X.indptr, X.shape[1])


def gram(X: Array) -> Array:
    """X'X, for a dense X."""
    return transposed_product(X, X)


def transposed_product(X: Matrix, values: Array) -> Array:
    """X' values, for one value or several per row."""
    if not is_sparse(X):
        # `@` keeps the GIL if its result is small, but `dot` would copy a strided X.
        return np.dot(X.T, values) if X.flags.forc else X.T @ values
    # As in `csr_view`: ``X.T`` would copy the arrays of a view.
    flipped = csc_array(X.shape[::-1])
    flipped.data, flipped.indices, flipped.indptr = X.data, X.indices, X.indptr
    return flipped @ values


def shifted(X: Matrix, origin: Array) -> Matrix:
    """X - origin. A sparse X fills up only the columns whose origin is not 0."""
    if not is_sparse(X):
        return X - origin
    columns, n_rows = np.flatnonzero(origin), X.shape[0]
    if not len(columns):
        return X
    indptr = np.arange(n_rows + 1) * len(columns)
    repeated = (np.tile(origin[columns], n_rows), np.tile(columns, n_rows), indptr)
    return X - csr_array(repeated, shape=X.shape)


def scaled(X: Matrix, gain: Array) -> Matrix:
    """Multiply each column by its gain."""
    return with_values(X, X.data * gain[X.indices]) if is_sparse(X) else X * gain


def squared(X: Matrix) -> Matrix:
    """Square each entry."""
    return with_values(X, np.square(X.data, dtype=float)) if is_sparse(X) else as_float(X) ** 2


def select_columns(X: Matrix, columns: Array) -> Matrix:
    """A copy of some columns."""
    return X.take(columns, axis=1) if not is_sparse(X) and X.flags.c_contiguous else X[:, columns]


def reciprocal(values: Array) -> Array:
    """1 / values, with 0 for 0."""
    return 1 / np.where(values == 0, np.inf, values)
