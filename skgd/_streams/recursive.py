"""The exact mode on a few rows, in time d^2 for each: recursive least squares by Givens rotations.

A row is rotated into the triangular root of the rows so far, and into a factor F that also holds
the penalty as it stood at the last full solve (Gentleman, 1973). Back substitution on F gives the
minimum. Where the penalty has since grown by D beside the rows' sum of squares, it is iterated:

    theta = solve(F, c - solve(F', D theta)),    where c is F's column for y.

It serves least squares and ridge where the columns are well apart, and leaves all else to the
solvers of `fit`.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack

from .._data.matrix import Array, reciprocal
from .._data.moments import Moments, column_norms
from .._data.plain import Rows
from .._solvers.settings import Settings

FEW_ROWS = 64  # in a call, up to which rotations beat a QR factorisation by enough to load Numba
# The newer rows' share of the weight at which a chosen penalty is chosen again, and at which a
# given one is factored again.
CHOSEN_LIMIT, GIVEN_LIMIT = 0.05, 0.25
_BLOCK = 32  # columns, for LAPACK

TOTAL, N_ROWS, PRIOR, N_SUMS = range(4)  # PRIOR is the weight of the penalty in F
FORGETTING, LIMIT, GROWS, PRECISION, CURVATURE, EPSILON, N_CONSTANTS = range(7)


def parts(values: Array, d: int, width: int) -> tuple[Array, ...]:
    """What follows the sums, where `width` counts the columns of X and y.

    Each column's mean, its rounding error and its sum of squares; each target's [coef, intercept]
    and its theta; and the rows of the root and of F, from the diagonal on. Without a penalty those
    two are one.
    """
    k, size = width - d, (d + 1) * width - d * (d + 1) // 2
    first = N_SUMS + 3 * width
    middle, last = first + k * (d + 1), first + k * (2 * d + 1)
    by_column = values[N_SUMS:first].reshape(3, width)
    params, theta = values[first:middle].reshape(k, d + 1), values[middle:last].reshape(k, d)
    return by_column, params, theta, values[last : last + size], values[len(values) - size :]


def fixed_parts(fixed: Array, width: int) -> tuple[Array, Array, Array]:
    """What follows the constants: each column's unit, its reciprocal, and its L2 strength."""
    units = fixed[N_CONSTANTS:]
    return units[:width], units[width : 2 * width], units[2 * width :]


class Recursive(NamedTuple):
    """The rows so far, in the units of the last full solve. No array is ever changed.

    Attributes
    ----------
    values, fixed : array
        What a row changes and what it does not; see `parts` and `fixed_parts`.
    d, n_columns : int
        Of X and of y.
    """

    values: Array
    fixed: Array
    d: int
    n_columns: int

    @classmethod
    def of(cls, state: Any, d: int, l2: Any, limit: float, settings: Settings) -> Recursive:
        """From an `OnlineState` that has a root, and the strengths that were used on it."""
        moments = state.moments
        width, curvature = len(moments.mean), settings.loss.typical_curvature(0.0)
        inverse, is_upper = reciprocal(moments.std), _is_upper(d, width)
        # A constant column needs a pivot too, and keeps its coefficient of 0 under any penalty.
        strength = np.where(moments.std[:d], (np.sqrt(l2 / curvature) * inverse[:d]) ** 2, 1.0)
        root = np.zeros((d + 1, width))
        root[: len(moments.root)] = moments.root
        triangles = [root, _penalised(root, strength)] if strength.any() else [root]
        values: list[Any] = [
            (moments.total, moments.n_rows, moments.total),
            *np.broadcast_arrays(moments.mean, state.mean_error, moments.total * (moments.std > 0)),
            np.zeros((width - d) * (2 * d + 1)),
            *(each[is_upper] * moments.total**0.5 for each in triangles),
        ]
        forgetting, grows = settings.remaining(1), settings.penalty.active
        constants = (forgetting, limit, grows, np.max(state.precision), curvature, settings.epsilon)
        fixed = np.concatenate([constants, moments.std, inverse, strength])
        return cls(np.concatenate(values), fixed, d, width - d)

    def learn(self, rows: Rows, y: Array, weight: Array, journal: None) -> Recursive | None:
        """With a few more dense rows; None if those, or the result, need a full solve."""
        values, fixed, d, n_columns = self
        if rows[3] > FEW_ROWS or len(rows[2]):
            return None
        new = values.copy()
        if _kernels().learn(rows[0], rows[4], y, weight, fixed, new):
            return tuple.__new__(Recursive, (new, fixed, d, n_columns))
        return None

    def new_journal(self, rows: Rows) -> None:
        """There is nothing to undo."""

    def undo(self, journal: None) -> None:
        """Nothing has changed."""

    def predict(self, rows: Rows) -> Array | None:
        """X w + b, with each row's targets side by side; None unless dense rows give a number."""
        eta = np.empty(rows[3] * self[3])
        is_done = not len(rows[2]) and _kernels().predict(rows[0], self[0], self[2], self[3], eta)
        return eta if is_done else None

    def coef(self) -> Array:
        return self._parts[1][:, :-1].copy()

    def intercept(self) -> Array:
        return self._parts[1][:, -1].copy()

    def params(self) -> Array:
        return self._parts[1].copy()

    def epsilons(self) -> Array:
        return np.full(self.n_columns, self.fixed[EPSILON])

    def costs(self) -> Array:
        """J at y's mean, and at the minimum."""
        (by_column, _, theta, *_), root, d = self._parts, self._root(), self.d
        unit, _, strength = fixed_parts(self.fixed, root.shape[1])
        penalty = self.values[TOTAL if self.fixed[GROWS] else PRIOR] * theta**2 @ strength
        least = np.sum((root[:, :d] @ theta.T - root[:, d:]) ** 2, axis=0) + penalty
        sums = np.array([by_column[2, d:], least]) @ unit[d:] ** 2
        return self.fixed[CURVATURE] / 2 * sums / self.values[TOTAL]

    def moments(self) -> Moments:
        """Of the rows so far, with their root."""
        root, (total, n_rows) = self._root(), self.values[:PRIOR]
        norms, unit = column_norms(root), fixed_parts(self.fixed, root.shape[1])[0]
        std = norms / total**0.5 * unit
        return Moments(total, n_rows, self._parts[0][0].copy(), std, root=root * reciprocal(norms))

    @property
    def mean_error(self) -> Array:
        return self._parts[0][1].copy()

    @property
    def penalty_share(self) -> float:
        """Of a chosen strength, what is left now that more rows have come."""
        return 1.0 if self.fixed[GROWS] else self.values[PRIOR] / self.values[TOTAL]

    def to_plain(self) -> dict[str, Any]:
        return self._asdict()

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> Recursive:
        return cls(
            np.array(plain["values"]), np.array(plain["fixed"]), plain["d"], plain["n_columns"]
        )

    @property
    def _parts(self) -> tuple[Array, ...]:
        return parts(self.values, self.d, self.d + self.n_columns)

    def _root(self) -> Array:
        root = np.zeros((is_upper := _is_upper(self.d, self.d + self.n_columns)).shape)
        root[is_upper] = self._parts[3]
        return root


def _is_upper(d: int, width: int) -> Array:
    return np.arange(d + 1)[:, None] <= np.arange(width)


def _penalised(root: Array, strength: Array) -> Array:
    """The root with a row for each column's penalty, made triangular again."""
    d, width = len(strength), root.shape[1]
    square, prior = np.zeros((width, width), order="F"), np.eye(d, width, order="F")
    square[:d], prior = root[:d], prior * np.sqrt(strength)[:, None]
    return lapack.dtpqrt(d, min(_BLOCK, width), square, prior, True, True)[0][: d + 1]


@cache
def _kernels() -> Any:
    from . import recursive_kernels

    return recursive_kernels
