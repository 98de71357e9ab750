"""The Hessian of a frame with many levels, from a table of counts instead of the rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import diags_array

from .._data.matrix import Array, reciprocal
from .._data.source import Block
from .hessian import SAFE_FOR_NEWTON, Hessian
from .linalg import (
    Preconditioner,
    cholesky,
    shifted_cholesky,
)

_LEAST_FOR_LEVELS = 1e-11  # an eigenvalue: counts of rows are either dependent, or far from it
_SCHUR_COLUMNS, _SCHUR_SHIFT = 600, 1e-8  # cheap to factor; keeps rounding out of null directions
_GRAM_VALUES, _GRAM_PER_VALUE = 2**26, 4  # at the very most: in all, and for each value of X


@dataclass(frozen=True)
class SparseHessian(Hessian):
    """H from the columns' products, which for levels are few: a count for each pair that occurs.

    Attributes
    ----------
    gram, offset : sparse matrix, array
        The loss's part of H is gram - offset offset'.
    inputs : array
        For each indicator, the input whose level it is; -1 for a number.
    on_rows : bool
        Whether products are still taken with the rows, and `gram` only preconditions.
    """

    gram: Any
    offset: Array
    inputs: Array
    on_rows: bool

    @classmethod
    def of(cls, hessian: Hessian) -> Hessian:
        """Take one pass, unless the products could outgrow the rows."""
        rows, (center, inverse_scale, *_) = hessian.rows, hessian.scaling
        sizes = np.diff(rows.encoding.starts)
        most = np.minimum(np.outer(sizes, sizes), hessian.n_rows).sum()
        if most > min(_GRAM_VALUES, _GRAM_PER_VALUE * hessian.n_rows * len(sizes)):
            return hessian
        origin = rows.affordable_center(center, inverse_scale)

        def of_block(block: Block) -> Any:
            X: Any = block.X.shifted(origin)
            return X.weighted_gram(block.weight), X.rmatvec(block.weigh(np.ones(len(block.y))))

        gram, sums = rows.reduce(of_block)
        factor = diags_array(inverse_scale * (hessian.mass / hessian.total) ** 0.5)
        gram, is_level = factor @ gram @ factor, np.repeat(sizes > 1, sizes)
        # The means come from the same sums, so that counts cancel exactly.
        offset = factor @ sums * (hessian.scaling.intercept / hessian.total**0.5)
        # Squaring would hide the difference between numbers that are nearly dependent.
        numeric = np.flatnonzero(~is_level)
        own = gram[numeric][:, numeric].toarray() + np.diag(hessian.l2[numeric])
        on_rows = cholesky(own, hessian.scale[numeric], SAFE_FOR_NEWTON) is None
        inputs = np.repeat(np.arange(len(sizes)), sizes)
        return cls(
            **hessian._parts(),
            gram=gram,
            offset=offset,
            inputs=np.where(is_level, inputs, -1),
            on_rows=on_rows,
        )

    @property
    def is_level(self) -> Array:
        return self.inputs >= 0

    @property
    def is_nearly_factored(self) -> bool:
        """Whether `strongest` covers every column, or the numbers are in need of it."""
        largest = int(np.bincount(self.inputs[self.is_level], minlength=1).max())
        return self.on_rows or len(self.inputs) - largest <= _SCHUR_COLUMNS

    def matvec(self, vector: Array) -> Array:
        if self.on_rows:
            return super().matvec(vector)
        return self.gram @ vector - self.offset * (self.offset @ vector) + self._shifted_l2 * vector

    def strongest(self, variance: float) -> Preconditioner:
        """Exact for the largest set of levels together with the numbers and the small sets.

        One set's products with itself are a diagonal, so only its Schur complement is factored.
        """
        sizes = np.append(np.bincount(self.inputs[self.is_level], minlength=1), 1)
        largest = np.flatnonzero(self.inputs == sizes[:-1].argmax())
        order = np.argsort(sizes[self.inputs], kind="stable")
        rest = np.setdiff1d(order, largest, assume_unique=True)[:_SCHUR_COLUMNS]
        diagonal = self.gram.diagonal() + self.l2
        inverse, rows = reciprocal(diagonal), self.gram[rest]
        cross = rows[:, largest]
        schur = (rows[:, rest] - cross @ diags_array(inverse[largest]) @ cross.T).toarray()
        solve = shifted_cholesky(schur + np.diag(self.l2[rest]), inverse[rest] ** 0.5, _SCHUR_SHIFT)
        jacobi = self.jacobi(variance)

        def precondition(gradient: Array) -> tuple[Array, float]:
            direction = gradient * inverse
            direction[rest] = solve(gradient[rest] - cross @ direction[largest])
            direction[largest] -= (direction[rest] @ cross) * inverse[largest]
            return direction, jacobi(gradient)[1]

        return precondition

    @property
    def is_exact(self) -> bool:
        return self.on_rows or np.array_equal(self._shifted_l2, self.l2)

    @cached_property
    def _shifted_l2(self) -> Array:
        """Levels are dependent, and rounding must not give such a direction negative curvature."""
        return np.maximum(self.l2, _LEAST_FOR_LEVELS / 10 * self.diagonal * self.is_level)

    @cached_property
    def _greatest_inverse(self) -> Array:
        least = np.where(self.is_level, _LEAST_FOR_LEVELS, self.least_curvature)
        return reciprocal(self.l2 + least * self.diagonal)

    def _narrowed(self, columns: Array) -> dict[str, Any]:
        rows, gram = self.rows.select(columns, copy=False), self.gram[columns][:, columns]
        return {
            "rows": rows,
            "gram": gram,
            "offset": self.offset[columns],
            "inputs": self.inputs[columns],
        }
