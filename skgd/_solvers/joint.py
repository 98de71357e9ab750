"""The Hessian of the multinomial loss, whose classes' parameters depend on each other.

With p a row's probabilities, its block for classes k and l is -p_k p_l z z', and a diagonal block
is minus the sum of the others in its row (Bishop, 2006, section 4.3.4). The solvers see one flat
vector of parameters, among which the intercepts are columns like any other.

Adding one number to a column's coefficient in every class changes no probability. Where no penalty
forbids that, the direction is given a curvature of its own. The gradient has no part along it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np

from .._data.matrix import Array, Matrix, reciprocal
from .._data.moments import cross_moments
from .._data.source import Block, Source, add
from .._objective.objective import Objective
from .._objective.scaling import Scaling
from .hessian import DenseHessian, Hessian

_MOST_PARAMETERS = 5800  # for a matrix of them: 270 MB
_SQUARED_PRECISION = 1e-8  # what is left of a column's digits in a factor of its products


def joint_hessian(objective: Objective, theta: Array, form: type[Hessian]) -> Hessian:
    """As products with the rows if `form` is `Hessian`, and otherwise as a matrix."""
    (rows, scaling), loss, moments = objective.shifted, objective.loss, objective.data.moments
    rows = rows.with_targets(
        objective.at(theta, lambda block, eta: loss.curvature(block.y, eta, 0))
    )
    l1, l2, lowest = (each.reshape(len(scaling.y_center), -1) for each in objective.penalty[:3])
    is_free = ~((l1 > 0) | (l2 > 0) | (lowest == 0)).any(axis=0)
    curvature = _Curvature(rows, scaling, moments.total, is_free)
    if form is Hessian:
        parts = _parts(curvature.diagonal(), l2.ravel(), moments.n_rows)
        return _Products(rows, **parts, curvature=curvature, entries=np.arange(len(theta)))
    hessian = _dense(curvature.matrix(), l2.ravel(), moments.n_rows)
    return hessian if form is DenseHessian else hessian.factored()


@dataclass(frozen=True)
class _Curvature:
    """The loss's part of H, from rows whose y holds the probabilities."""

    rows: Source
    scaling: Scaling
    total: float
    is_free: Array  # for each column, and the intercept

    @cached_property
    def _own_diagonal(self) -> Array:
        center, inverse_scale, intercept, *_ = self.scaling

        def of_block(block: Block) -> tuple[Array, ...]:
            X, weights = block.X.as_float(), block.weigh(block.y * (1 - block.y))
            return weights.sum(axis=0), X.rmatvec(weights).T, X.map(np.square).rmatvec(weights).T

        mass, sums, squares = self.rows.reduce(of_block)
        squares = np.maximum(squares - center * (2 * sums - center * mass[:, None]), 0)
        return np.column_stack([squares * inverse_scale**2, mass * intercept]) / self.total

    def diagonal(self) -> Array:
        own = self._own_diagonal
        return (own + self.is_free * own.mean(axis=0) / len(own)).ravel()

    def matvec(self, vector: Array) -> Array:
        scaling, own = self.scaling, self._own_diagonal

        def of_block(block: Block) -> Array:
            X, p = block.X.as_float(), block.y
            change = scaling.matvec(X, vector)
            change -= np.einsum("ij,ij->i", p, change)[:, None]
            return scaling.rmatvec(X, block.weigh(p * change))

        shared = self.is_free * own.mean(axis=0) * vector.reshape(own.shape).mean(axis=0)
        return self.rows.reduce(of_block) / self.total + np.tile(shared, len(own))

    def matrix(self) -> Array:
        center, inverse_scale, intercept, logs, *_ = self.scaling
        n_classes, width = len(logs), len(center) + 1
        pairs = list(combinations(range(n_classes), 2))

        def of_block(block: Block) -> Array:
            products, p = np.zeros((len(pairs), width, width)), np.ascontiguousarray(block.y.T)
            for own, (k, m) in zip(products, pairs, strict=True):
                moments: Any = cross_moments(
                    Block(block.X, block.y[:, :0], block.weigh(p[k] * p[m]))
                )
                mean = np.append((moments.mean - center) * inverse_scale, intercept)
                own[:-1, :-1] = moments.covariance * inverse_scale * inverse_scale[:, None]
                own += np.multiply.outer(mean, mean)
                own *= moments.total
            return products

        blocks = np.zeros((n_classes, width, n_classes, width))
        for own, (k, m) in zip(
            self.rows.coarse().reduce(of_block) / self.total, pairs, strict=True
        ):
            blocks[k, :, m] = blocks[m, :, k] = -own
            blocks[k, :, k] += own
            blocks[m, :, m] += own
        shared = self.is_free * np.einsum("kjkj->j", blocks) / n_classes**2
        blocks += np.diag(shared)[None, :, None, :]
        return blocks.reshape(n_classes * width, -1)

    def on(self, columns: Array) -> _Curvature:
        """For some columns, and the intercept."""
        rows = self.rows.select(columns) if len(columns) < self.rows.n_features else self.rows
        return _Curvature(rows, self.scaling.on(columns), self.total, self.is_free[[*columns, -1]])


@dataclass(frozen=True)
class _Products(Hessian):
    """H for some entries of the flat parameters, as products with the rows."""

    curvature: _Curvature
    entries: Array

    def matvec(self, vector: Array) -> Array:
        whole = np.zeros(self.curvature.scaling.n_parameters)
        whole[self.entries] = vector
        return self.curvature.matvec(whole)[self.entries] + self.l2 * vector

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
    return columns | {"total": 2.0 * size, "n_rows": n_rows, "scaling": scaling, "mass": 1.0}
