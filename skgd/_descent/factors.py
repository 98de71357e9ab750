"""Ways to apply the inverse of a Hessian, given it or its root. Each returns a function."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from scipy.linalg import lapack

from .._data.blocks import Array, gram, reciprocal
from .._data.summary import least_eigenvalue
from .._data.table import Table

Solver: TypeAlias = Callable[[Array], Array]


def cholesky_solver(
    matrix: Array, gain: Array, least: float = 0.0, jitter: float = 0.0
) -> Solver | None:
    """Solve with a matrix that `gain` scales to a unit diagonal, if no eigenvalue is too small."""
    if not len(matrix):
        return np.zeros_like
    balanced = matrix * gain
    balanced *= gain[:, None]
    balanced.flat[:: len(gain) + 1] += np.where(gain == 0, 1, jitter)
    factor, failed = lapack.dpotrf(balanced.T, overwrite_a=True)
    return None if failed else triangular_solver(factor, gain, least)


def triangular_solver(factor: Array, gain: Array, least: float) -> Solver | None:
    """`cholesky_solver`, given the upper Cholesky factor of the scaled matrix."""
    if least and not least_eigenvalue(factor) >= least:
        return None
    return lambda gradient: lapack.dpotrs(factor, gradient * gain)[0] * gain


def jittered_solver(matrix: Array, gain: Array, jitter: float) -> Solver:
    """`cholesky_solver` for a matrix that may be singular, with its diagonal raised enough."""
    while (solve := cholesky_solver(matrix, gain, jitter=jitter)) is None and jitter < 1:
        jitter *= 1000
    return solve or np.zeros_like


def spectral_solver(root: Array, gain: Array, noise: Array) -> Solver:
    """The pseudo-inverse of root' root, without the directions that are only `noise`."""
    _, singular, directions = np.linalg.svd(root * gain, full_matrices=False)
    rounding = np.sqrt(directions**2 @ noise**2) + 1e-13 * singular.max(initial=0)
    real = singular > rounding
    basis = directions[real] / singular[real, None] * gain
    return lambda gradient: (basis @ gradient) @ basis


def wide_solver(root: Array, gain: Array, least: float) -> Solver | None:
    """`spectral_solver` at a fraction of its cost, if the root's rows are far from dependent."""
    rows = root * gain
    kernel = _kernel(rows)
    solve = cholesky_solver(kernel, reciprocal(np.sqrt(kernel.diagonal())), least)
    return solve and (lambda gradient: solve(solve(rows @ (gradient * gain))) @ rows * gain)


def wide_ridge_solver(root: Array, l2: Array) -> Solver:
    """Off the rows' span the Hessian is just the penalty, so no d x d matrix is needed."""
    gain = reciprocal(np.sqrt(l2))
    rows = root * gain
    kernel = _kernel(rows)
    if kernel.trace() < 1e13:  # or else the subtraction below would leave only rounding
        kernel.flat[:: len(kernel) + 1] += 1
        solve = jittered_solver(kernel, kernel.diagonal() ** -0.5, 1e-18)
        return lambda gradient: (gradient * gain - solve(rows @ (gradient * gain)) @ rows) * gain
    _, singular, directions = np.linalg.svd(rows, full_matrices=False)

    def solve_by_parts(gradient: Array) -> Array:
        along = directions @ (gradient * gain)
        across = gradient * gain - along @ directions
        across -= (directions @ across) @ directions  # what rounding left in the span
        return (across + along / (1 + singular**2) @ directions) * gain

    return solve_by_parts


def _kernel(rows: Array) -> Array:
    """The rows' products with each other, on all the threads."""
    columns = Table(rows.T, np.empty((rows.shape[1], 0)))
    return columns.coarse().reduce(lambda block: gram(block.X))
