"""Rows as compiled loops take them, read in about a microsecond if they need no conversion."""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, csr_matrix, issparse

from .matrix import EPS, Array
from .table import Table

FLOAT = np.dtype(np.float64)
NO_WEIGHTS = np.empty(0)
_NO_INDICES, _NO_INDPTR = np.empty(0, np.int32), np.empty(0, np.int64)


class Rows(NamedTuple):
    """The arrays of a CSR matrix. Dense rows have only `data`, with one row after another."""

    data: Array
    indices: Array
    indptr: Array
    n_rows: int
    precision: float = EPS  # that the values came in

    def row(self, i: int) -> Rows:
        if not len(self.indptr):
            return self._replace(data=self.data.reshape(self.n_rows, -1)[i], n_rows=1)
        return self._replace(indptr=self.indptr[i : i + 2], n_rows=1)


def is_other_sparse(X: Any) -> bool:
    """Whether X is sparse, and has to be converted for `plain_rows`."""
    return type(X) is not csr_matrix and type(X) is not csr_array and issparse(X)


def plain_rows(X: Any, width: int) -> Rows | None:
    """The rows of an array or a CSR matrix of so many columns of real numbers; otherwise None."""
    kind = type(X)
    if kind is not np.ndarray and kind is not csr_array and kind is not csr_matrix:
        return None
    shape, data = X.shape, X if kind is np.ndarray else X.data
    if len(shape) != 2 or shape[1] != width or not shape[0]:
        return None
    precision = EPS
    if data.dtype is not FLOAT:
        if data.dtype.kind not in "fiub":
            return None
        if data.dtype.kind == "f":
            precision = max(float(np.finfo(data.dtype).eps), EPS)
        data = data.astype(FLOAT, order="C")
    if kind is np.ndarray:
        return tuple.__new__(Rows, (data.ravel(), _NO_INDICES, _NO_INDPTR, shape[0], precision))
    indices, indptr = np.ascontiguousarray(X.indices, np.int32), X.indptr.astype(np.int64)
    return Rows(data.ravel(), indices, indptr, shape[0], precision)


def plain_block(table: Table, dense: bool = False) -> tuple[Rows, Array, Array]:
    """A table's rows, targets and weights."""
    X, y, weight = table.block()
    values = X.toarray() if dense else X.values if table.sparse else np.asarray(X.values)
    rows: Any = plain_rows(values, table.n_features)
    rows = rows._replace(precision=float(np.max(table.precision)))
    return rows, np.ascontiguousarray(y), NO_WEIGHTS if weight is None else weight.ravel()
