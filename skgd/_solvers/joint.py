"""The Hessian of the multinomial loss, whose classes' parameters depend on each other.

The solvers see one flat vector of parameters, among which the intercepts are columns like any
other.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .._data.matrix import Array, Matrix, reciprocal
from .._data.source import Block, Source, add
from .._objective.objective import Objective
from .._objective.scaling import Scaling
from .class_blocks import rough_inverse
from .class_curvature import ClassCurvature, class_curvature
from .hessian import CG_STEPS, DenseHessian, Hessian, Step
from .linalg import Inverse, Preconditioner, truncated_cg

_MOST_PARAMETERS = 5800  # for a matrix of them: 270 MB
_FAR = 4  # a decrease over a step's goal, at which the gap is too wide for the fit to stop
_FORCING = 0.01  # of its decrease, which such a step may leave
_SQUARED_PRECISION = 1e-8  # what is left of a column's digits in a factor of its products


def joint_hessian(objective: Objective, theta: Array, form: type[Hessian]) -> Hessian:
    """As products with the rows if `form` is `Hessian`, and otherwise as a matrix."""
    curvature, l2 = class_curvature(objective, theta), objective.penalty.l2
    n_rows = objective.data.moments.n_rows
    if form is Hessian:
        parts = _parts(curvature.diagonal(), l2, n_rows)
        parts |= {"entries": np.arange(len(l2)), "cache": objective.data.cache}
        return _Products(curvature.rows, **parts, curvature=curvature)
    hessian = _dense(curvature.matrix(), l2, n_rows)
    return hessian if form is DenseHessian else hessian.factored()


@dataclass(frozen=True)
class _Products(Hessian):
    """H for some entries of the flat parameters, as products with the rows."""

    curvature: ClassCurvature
    entries: Array
    cache: dict[Any, Any]

    def matvec(self, vector: Array) -> Array:
        whole = np.zeros(self.curvature.scaling.n_parameters)
        whole[self.entries] = vector
        return self.curvature.matvec(whole)[self.entries] + self.l2 * vector

    def solve(self, gradient: Array, theta: Array, variance: Any, goal: float = 0.0) -> Step:
        """Only a step that may be the last needs a bound on what it leaves, and not an estimate."""
        inverse = self._rough_inverse

        def estimate(gradient: Array) -> tuple[Array, float]:
            direction = inverse(gradient)
            return direction, direction @ gradient / 2

        if (expected := estimate(gradient)[1]) > _FAR * goal:
            direction, decrease, left, enough = truncated_cg(
                self.matvec, estimate, gradient, _FORCING * expected, CG_STEPS
            )
            if decrease > _FAR * goal:
                return Step(direction, decrease, left, adequate=enough)
        return super().solve(gradient, theta, variance, goal)

    def strongest(self, variance: float) -> Preconditioner:
        jacobi = self.jacobi(variance)
        return lambda gradient: (self._rough_inverse(gradient), jacobi(gradient)[1])

    @cached_property
    def _rough_inverse(self) -> Inverse:
        """For all the entries, which is what a smooth penalty's step is on."""
        return rough_inverse(self.curvature, self.l2, self.cache)

    @cached_property
    def _greatest_inverse(self) -> Array:
        """The intercepts have no penalty, but cannot move far unless the coefficients do.

        With C the loss's part of H, and w and b a step's coefficients and intercepts,
        (w, b)'C(w, b) >= b'Cb / 2 - w'Cw, and w'Cw <= r w'diag(l2)w for r = sum(diag(C) / l2).
        So H is at least half of the penalty's curvature, and C / (2 + 4 r) on the intercepts.
        """
        inverse = super()._greatest_inverse
        is_intercept = (self.entries + 1) % len(self.curvature.is_centred) == 0
        if len(inverse) < self.curvature.scaling.n_parameters:
            return inverse
        ratio = self.std**2 @ (inverse * ~is_intercept)
        least = self.curvature.least_for_intercepts() / (2 + 4 * ratio)
        if least < self.least_curvature:
            return inverse
        return np.where(is_intercept, self.scale**2 / least, 2 * inverse)

    def dense(self) -> Any:
        """The matrix, or still the products if that would not fit in memory."""
        d = self.curvature.rows.n_features
        classes, columns = np.divmod(self.entries, d + 1)
        used = np.unique(np.append(columns, d))
        if len(used) * len(self.curvature.scaling.y_center) > _MOST_PARAMETERS:
            return self
        entries = classes * len(used) + used.searchsorted(columns)
        matrix = self.curvature.on(used[:-1]).matrix()
        return _dense(matrix[np.ix_(entries, entries)], self.l2, self.n_rows)

    def _narrowed(self, columns: Array) -> dict[str, Any]:
        return {"entries": self.entries[columns]}


class _Factor(Source):
    """Rows with a mean of 0 and a given covariance, for the solvers that need H's root."""

    def __init__(self, matrix: Array) -> None:
        self.matrix, self.n_features, self.n_targets = matrix, len(matrix), 0

    @cached_property
    def block(self) -> Block:
        std = np.sqrt(self.matrix.diagonal())
        values, vectors = np.linalg.eigh(self.matrix * reciprocal(np.outer(std, std)))
        root = vectors.T * np.sqrt(np.maximum(values, 0) * len(values))[:, None] * std
        return Block(Matrix(np.vstack([root, -root])), np.empty((2 * len(root), 0)), None)

    def reduce[T](self, function: Callable[[Block], T], merge: Callable[[T, T], T] = add) -> T:
        return function(self.block)


def _dense(matrix: Array, l2: Array, n_rows: float) -> DenseHessian:
    parts = _parts(matrix.diagonal(), l2, n_rows)
    inverse = reciprocal(parts["std"])
    return DenseHessian(_Factor(matrix), **parts, statistic=matrix * inverse * inverse[:, None])


def _parts(diagonal: Array, l2: Array, n_rows: float) -> dict[str, Any]:
    """The fields of a `Hessian` whose columns have no mean, and no intercept beside them."""
    size, std = len(l2), np.sqrt(diagonal)
    columns = {"mean": np.zeros(size), "std": std, "l2": l2, "magnitude": std}
    columns["precision"] = np.full(size, _SQUARED_PRECISION)
    scaling = Scaling.identity(size, intercept=False)
    return columns | {
        "groups": [],
        "total": 2.0 * size,
        "n_rows": n_rows,
        "scaling": scaling,
        "mass": 1.0,
    }
