"""The exact mode on a few rows, in time d^2 for each: Givens rotations, then back substitution.

It serves least squares and ridge where the columns are well apart, and leaves all else to the
solvers of `fit`.
"""

import numba
import numpy as np

from .._data.matrix import Array
from .jit import compiled, inlined, read, written

# Clear of where the solvers of `fit` start to allow for rounding: the least pivot and the largest
# coefficient in standard units, and the least standard deviation over the mean.
_LEAST_PIVOT, _LARGEST_COEF, _LEAST_STD = 1e-3, 1e3, 1e-8
_TINY, _HUGE = 1e-140, 1e140  # magnitudes whose squares are safe


def _update(
    data: Array,
    y: Array,
    weight: Array,
    old_mean: Array,
    old_error: Array,
    old_std: Array,
    old_root: Array,
    total: float,
    forgetting: float,
    l2: float,
    root: Array,
    out: Array,
) -> float:
    """Returns the new total weight, or 0 if the rows or the result need more care.

    `out` gets the means, their rounding error, the standard deviations, J before and after the
    solve, and each target's [coef, intercept].
    """
    d, width = len(root) - 1, root.shape[1]
    mean, error, std = out[:width], out[width : 2 * width], out[2 * width : 3 * width]
    row, factor = np.empty(width), np.empty(width)
    for j in range(width):
        mean[j], error[j], std[j] = old_mean[j], old_error[j], old_std[j]
    for i in range(len(y)):
        own = weight[i] if len(weight) else 1.0
        past, total = total * forgetting, total * forgetting + own
        kept, share = np.sqrt(past / total), own / total
        for j in range(width):
            gap = (data[i * d + j] if j < d else y[i, j - d]) - mean[j] - error[j]
            move = error[j] + share * gap
            mean[j], error[j] = mean[j] + move, move - ((mean[j] + move) - mean[j])
            old, new = kept * std[j], kept * np.sqrt(share) * gap
            std[j] = np.sqrt(old * old + new * new)
            if (old or new) and not max(_TINY, _LEAST_STD * abs(mean[j])) < std[j] < _HUGE:
                return 0.0
            factor[j], row[j] = (old / std[j], new / std[j]) if std[j] else (0.0, 0.0)
        _rescale(old_root if i == 0 else root, factor, root)
        _absorb(root, row, 0)

    solved = root.copy()
    for j in range(d):
        if not std[j]:  # a constant column has no pivot, so its row belongs with the later ones
            row[:] = solved[j]
            solved[j] = 0.0
            _absorb(solved, row, j + 1)
    for j in range(d):
        if l2 and std[j]:
            row[:] = 0.0
            row[j] = np.sqrt(l2) / std[j]
            _absorb(solved, row, j)
    costs, results = out[3 * width : 3 * width + 2], out[3 * width + 2 :]
    costs[0] = costs[1] = 0.0
    for k in range(d, width):
        params = results[(k - d) * (d + 1) :]
        for j in range(d - 1, -1, -1):
            params[j] = 0.0
            if std[j]:
                params[j] = (solved[j, k] - _dot(solved[j], params, j + 1, d)) / solved[j, j]
                if not (
                    _LEAST_PIVOT < abs(solved[j, j]) < _HUGE and abs(params[j]) < _LARGEST_COEF
                ):
                    return 0.0
        for j in range(d):
            params[j] *= std[k] / std[j] if std[j] else 0.0
        params[d] = mean[k] - _dot(mean, params, 0, d)
        costs[0] += std[k] ** 2 / 2
        costs[1] += (solved[d, k] * std[k]) ** 2 / 2
    return total


@inlined
def _rescale(old: Array, factor: Array, new: Array) -> None:
    for i in range(len(old)):
        for j in range(old.shape[1]):
            new[i, j] = old[i, j] * factor[j]


@inlined
def _absorb(root: Array, row: Array, first: int) -> None:
    """Rotate a row, which is 0 before the column `first`, into a triangular root."""
    d, width = len(root) - 1, np.uintp(len(row))
    for i in range(first, d):
        if length := row[i] and np.sqrt(root[i, i] ** 2 + row[i] ** 2):
            cos, sin = root[i, i] / length, row[i] / length
            for j in range(np.uintp(i), width):
                root[i, j], row[j] = (
                    cos * root[i, j] + sin * row[j],
                    cos * row[j] - sin * root[i, j],
                )
    for k in range(d, len(row)):
        root[d, k] = np.sqrt(root[d, k] ** 2 + row[k] ** 2)


@inlined
def _dot(a: Array, b: Array, start: int, stop: int) -> float:
    total = 0.0
    for j in range(np.uintp(start), np.uintp(stop)):
        total += a[j] * b[j]
    return total


_GIVEN = (read(1), read(2), read(1), read(1), read(1), read(1), read(2), *[numba.float64] * 3)
# Reordered sums would lose the means' rounding error.
update = compiled(_update, (), (*_GIVEN, written(2), written(1)), fastmath=False)
