"""Numbers beside the codes of levels, whose indicators are never built, as in tabmat."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from .matrix import Array, Matrix, SparseMatrix, csr_view

_EXACT_SHARE = 1e-12  # of the weight: more than rounding, and too little to show in J
_NULL = 1e-13  # an eigenvalue within the rounding of correlations


class CodedMatrix(SparseMatrix):
    """A sparse matrix in which every row stores one value for each input column.

    Input column j owns the columns from ``starts[j]`` up to ``starts[j + 1]``. If that is one
    column, it holds numbers. If more, they are the indicators of a full set of levels, and a row
    stores a 1 in one of them; only a row that is to be predicted may store a 0, for a new level.

    Parameters
    ----------
    data, codes : arrays of shape (n_rows, n_input_columns)
        Each value, and the column that it is in.
    """

    __slots__ = ("codes", "data", "starts")

    def __init__(self, data: Array, codes: Array, starts: Array) -> None:
        self.data, self.codes, self.starts = data, codes, starts
        indptr = np.arange(0, data.size + 1, data.shape[1], dtype=codes.dtype)
        super().__init__(csr_view(data.ravel(), codes.ravel(), indptr, starts[-1]).values)

    def __getitem__(self, rows: slice | Array) -> Matrix:
        data, codes = (Matrix(each)[rows].values for each in (self.data, self.codes))
        return CodedMatrix(data, codes, self.starts)

    @classmethod
    def stack(cls, parts: Sequence) -> Matrix:
        data = np.concatenate([part.data for part in parts])
        return cls(data, np.concatenate([part.codes for part in parts]), parts[0].starts)

    def dense_part(self) -> tuple[Array, Array]:
        numeric = np.flatnonzero(np.diff(self.starts) == 1)
        return self.starts[numeric], self.data.T[numeric].T

    def shifted(self, origin: Array) -> Matrix:
        by_input = origin[self.starts[:-1]] * (np.diff(self.starts) == 1)
        if np.count_nonzero(by_input) < np.count_nonzero(origin):
            return super().shifted(origin)
        return CodedMatrix(self.data - by_input, self.codes, self.starts) if origin.any() else self

    def level_sums(self, values: Sequence[Array], weight: Array | None) -> tuple[Array, Array]:
        """With L the indicators alone: L' v for each v, and the upper half of L' diag(weight) L."""
        inputs, width = np.flatnonzero(np.diff(self.starts) > 1), self.shape[1]
        sums, pairs = np.zeros((width, len(values))), np.zeros((width, width))
        codes = self.codes.T[inputs]
        codes -= self.starts[inputs, None]
        coded = list(zip(codes.astype(np.intp), level_groups(self.starts), strict=True))
        for own, levels in coded:
            size = levels.stop - levels.start
            np.fill_diagonal(pairs[levels, levels], np.bincount(own, weight, size))
            for i, each in enumerate(values):
                sums[levels, i] = np.bincount(own, each, size)
        for (a, rows), (b, columns) in combinations(coded, 2):
            table = pairs[rows, columns]
            cells = a * table.shape[1]
            cells += b
            table[:] = np.bincount(cells, weight, table.size).reshape(table.shape)
        return sums, pairs


def level_groups(starts: Array | None) -> list[slice]:
    """The columns of each full set of levels."""
    if starts is None:
        return []
    return [slice(starts[j], starts[j + 1]) for j in np.flatnonzero(np.diff(starts) > 1)]


def indicator_groups(mean: Array, std: Array) -> list[slice]:
    """Runs of plain columns that look like a full set of levels, as after ``get_dummies``.

    Each has the variance of an indicator, and their means add up to 1. `null_projection` has the
    last word.
    """
    is_indicator = abs(std**2 - mean * (1 - mean)) <= _EXACT_SHARE * mean
    if np.count_nonzero(is_indicator) < 2:
        return []
    # Any other column counts for more than a whole set, so that no run spans it.
    sums = np.append(0, np.where(is_indicator, mean, 2).cumsum())
    stops = sums.searchsorted(sums + (1 - _EXACT_SHARE)).clip(max=len(mean))
    groups = [slice(0, 0)]
    for start in np.flatnonzero(abs(sums[stops] - sums - 1) <= _EXACT_SHARE).tolist():
        if start >= groups[-1].stop and std[start] > 0:
            groups.append(slice(start, stops[start]))
    return groups[1:]


def null_projection(matrix: Array, direction: Array, groups: list[slice]) -> Array | None:
    """The projection on the null directions that full sets of levels give a covariance matrix.

    The indicators of a set add up to 1, so raising all their effects changes only the intercept.
    Adding the projection makes the matrix invertible, and leaves the solutions of least norm. The
    matrix has a unit diagonal, and `direction` is a unit effect on each column in its coordinates.
    """
    if not groups:
        return None
    basis = np.zeros((len(groups), len(matrix)))
    for vector, group in zip(basis, groups, strict=True):
        vector[group] = direction[group] / (np.hypot.reduce(direction[group]) or 1)
    # Penalised levels have no such direction, and without an intercept only differences are null.
    values, vectors = np.linalg.eigh(basis @ matrix @ basis.T)
    null = vectors[:, values <= _NULL].T @ basis
    return null.T @ null if len(null) else None
