"""The multinomial loss's second derivatives, from the rows and their probabilities.

With p a row's probabilities, the block for classes k and l is -p_k p_l z z', and a diagonal block
is minus the sum of the others in its row (Bishop, 2006, section 4.3.4).

Adding one number to a column's coefficient in every class changes no probability. Where the classes
have the same L2 strength and no other penalty, a mean of 0 over them is a minimum. So the steps
start there, and the direction is given a curvature of its own. The gradient has no part along it.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np

from .._data.matrix import Array, reciprocal
from .._data.moments import cross_moments
from .._data.source import Block, Source
from .._objective.objective import Objective
from .._objective.scaling import Scaling
from .._objective.standardised import StandardisedCopy, standard_columns, weighted_gram


def class_curvature(objective: Objective, theta: Array) -> ClassCurvature:
    """At theta."""
    loss: Any = objective.loss
    (rows, scaling), total = objective.shifted, objective.data.moments.total
    parts = scaling, total, _centred_columns(objective), not theta.any()
    if copy := objective.copy:
        block = copy.block._replace(
            y=loss.probabilities(copy.block.y, copy.evaluate(loss, theta)[1])
        )
        return _OnCopy(copy.labelled(block.y, block.weight), *parts, copy, block)
    probabilities = objective.at(theta, lambda block, eta: loss.curvature(block.y, eta, 0))
    return ClassCurvature(rows.with_targets(probabilities), *parts)


def centred(objective: Objective, theta: Array) -> Array:
    """Theta with the same probabilities and no more penalty, and a mean of 0 over the classes."""
    is_centred = _centred_columns(objective)
    by_class = theta.reshape(-1, len(is_centred))
    return (by_class - is_centred * by_class.mean(axis=0)).ravel()


def _centred_columns(objective: Objective) -> Array:
    l1, l2, lowest = (each.reshape(objective.data.n_targets, -1) for each in objective.penalty[:3])
    return ((l1 == 0) & (l2 == l2[0]) & (lowest < 0)).all(axis=0)


@dataclass(frozen=True)
class ClassCurvature:
    """The loss's part of H, from rows whose y holds the probabilities."""

    rows: Source
    scaling: Scaling
    total: float
    is_centred: Array  # for each column, and the intercept
    is_uniform: bool  # whether all the rows have the same probabilities

    def diagonal(self) -> Array:
        return (self.own_diagonal + self.shared / len(self.own_diagonal)).ravel()

    def matvec(self, vector: Array) -> Array:
        shape = self.own_diagonal.shape
        product = self._product(vector).reshape(shape) / self.total
        return (product + self.shared * vector.reshape(shape).mean(axis=0)).ravel()

    def matrix(self) -> Array:
        n_classes, width = len(self.scaling.y_center), len(self.is_centred)
        pairs = list(combinations(range(n_classes), 2))
        blocks = np.zeros((n_classes, width, n_classes, width))
        grams = self.grams(lambda p: (p[k] * p[m] for k, m in pairs))
        for own, (k, m) in zip(grams, pairs, strict=True):
            blocks[k, :, m] = blocks[m, :, k] = -own
            blocks[k, :, k] += own
            blocks[m, :, m] += own
        shared = self.is_centred * np.einsum("kjkj->j", blocks) / n_classes**2
        blocks += np.diag(shared)[None, :, None, :]
        return blocks.reshape(n_classes * width, -1)

    def least_for_intercepts(self) -> float:
        """The least eigenvalue of the intercepts' part, beside a unit diagonal."""
        if not self.scaling.intercept:
            return 1.0
        cross = self.rows.reduce(lambda block: block.y.T @ block.weigh(block.y)) / self.total
        matrix = self.shared[-1] / len(cross) - cross
        np.fill_diagonal(matrix, self.own_diagonal[:, -1] + self.shared[-1] / len(cross))
        scale = reciprocal(np.sqrt(matrix.diagonal()))
        return float(np.linalg.eigvalsh(matrix * scale * scale[:, None])[0])

    def on(self, columns: Array) -> ClassCurvature:
        """For some columns, and the intercept."""
        rows = self.rows.select(columns) if len(columns) < self.rows.n_features else self.rows
        return ClassCurvature(
            rows,
            self.scaling.on(columns),
            self.total,
            self.is_centred[[*columns, -1]],
            self.is_uniform,
        )

    def _product(self, vector: Array) -> Array:
        scaling = self.scaling

        def of_block(block: Block) -> Array:
            X = block.X.as_float()
            return scaling.rmatvec(X, _change_of_slopes(block, scaling.matvec(X, vector)))

        return self.rows.reduce(of_block)

    @cached_property
    def own_diagonal(self) -> Array:
        """With a row for each class, and without `shared`."""
        center, inverse_scale, intercept, *_ = self.scaling

        def of_block(block: Block) -> tuple[Array, ...]:
            X, weights = block.X.as_float(), block.weigh(block.y * (1 - block.y))
            return weights.sum(axis=0), X.rmatvec(weights).T, X.map(np.square).rmatvec(weights).T

        mass, sums, squares = self.rows.reduce(of_block)
        squares = np.maximum(squares - center * (2 * sums - center * mass[:, None]), 0)
        return np.column_stack([squares * inverse_scale**2, mass * intercept]) / self.total

    @cached_property
    def shared(self) -> Array:
        """The curvature that is given to a change of a column in all the classes."""
        return self.is_centred * self.own_diagonal.mean(axis=0)

    def grams(self, weights: Callable[[Array], Iterable[Array]], rough: bool = False) -> Array:
        """Z' diag(w) Z / n for each w that the function makes of the classes' probabilities.

        `rough` is faster on dense rows, but loses digits where a few values are huge.
        """
        scaling = self.scaling

        def of_block(block: Block) -> Array:
            each = map(block.weigh, weights(np.ascontiguousarray(block.y.T)))
            if not rough:
                return np.array([_centred_gram(block, scaling, weight) for weight in each])
            columns = standard_columns(block.X, scaling)
            return np.array([weighted_gram(columns, weight) for weight in each])

        return self.rows.coarse().reduce(of_block) / self.total


@dataclass(frozen=True)
class _OnCopy(ClassCurvature):
    """The same from a copy of Z, and one block that has the probabilities."""

    copy: StandardisedCopy
    block: Block

    def _product(self, vector: Array) -> Array:
        return self.copy.rmatvec(_change_of_slopes(self.block, self.copy.matvec(vector)))

    @cached_property
    def own_diagonal(self) -> Array:
        p = self.block.y
        return (self.copy.squares @ self.block.weigh(p * (1 - p))).T / self.total

    def grams(self, weights: Callable[[Array], Iterable[Array]], rough: bool = False) -> Array:
        each = map(self.block.weigh, weights(self.block.y.T))
        return np.array([weighted_gram(self.copy.columns, weight) for weight in each]) / self.total


def _change_of_slopes(block: Block, change: Array) -> Array:
    """(diag(p) - p p') times each row's change of eta, which is overwritten."""
    change -= np.einsum("ij,ij->i", block.y, change)[:, None]
    change *= block.y
    return block.weigh(change)


def _centred_gram(block: Block, scaling: Scaling, weight: Array) -> Array:
    center, inverse_scale, intercept, *_ = scaling
    moments: Any = cross_moments(Block(block.X, block.y[:, :0], weight))
    mean = np.append((moments.mean - center) * inverse_scale, intercept)
    gram = np.multiply.outer(mean, mean)
    gram[:-1, :-1] += moments.covariance * inverse_scale * inverse_scale[:, None]
    return gram * moments.total
