"""The ridge strength that the data calls for under squared error.

A ridge penalty mu is a normal prior on the coefficients. With the noise at its likeliest, n rows
have the log marginal likelihood, or evidence (Bishop, 2006, section 3.5),

    -n / 2 log Q(mu) - 1 / 2 sum(log(1 + s / mu)),   Q(mu) = min |A w - b|^2 + mu |w|^2,

where s are the eigenvalues of A A'. A root has all that this needs, and so has the dual's kernel.
Where they would cost too much, held-out rows choose instead.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import eigvalsh_tridiagonal, get_lapack_funcs, lapack

from .._data.folds import folds_by_value
from .._data.matrix import Array
from .._data.median import median
from .._data.moments import column_moments
from .._data.source import Block
from .._objective.objective import Data, Objective
from .._objective.penalty import Penalty
from .curvature import constant_hessian
from .dual import Dual, resolves
from .least_squares import conjugate_steps, direct_steps

# Strengths over the largest eigenvalue: from one that leaves nothing to one within its rounding.
_GRID = np.logspace(3, -13, 129)
_FOLDS, _HELD_OUT_ROWS = 5, 1000  # folds are used until they hold so many rows
_STRIDE, _MOST_STRIDES = 4.0, 16  # between the strengths that held-out rows try
_DOMINANT = 1e3  # times the median variance: such a column would start the search on a plateau
_CG_STEPS, _ACCURACY = 30, 1e-3  # of a fit that has only to be scored
_FIRST_CLIP, _CLIP, _MOST_CLIPS = 8.0, 2.0, 10  # in median deviations of y; in noise deviations
_SETTLED = 0.9  # the ratio of two noise levels, from which more clipping changes little


class Choice(NamedTuple):
    """A ridge strength for squared error, and the noise's standard deviation in y's units.

    `misfit` is the log of the error that the strength was chosen by, to compare choices with.
    """

    strength: Any
    noise: float
    misfit: float = 0.0


def _ridge(data: Data, target: int, l2: Any, intercept: bool) -> Objective:
    return Objective.least_squares(data, target, Penalty.of(0.0, l2, False), intercept)


def _minimum(objective: Objective, theta: Array) -> Array:
    if objective.on_root:
        return deque(direct_steps(objective, theta, _ACCURACY), 1)[0].theta
    if (dual := Dual.of(objective)) and (now := dual.minimum(_ACCURACY)):
        return now.theta
    steps = conjugate_steps(objective, theta, _ACCURACY, None, None, False)
    return deque(islice(steps, _CG_STEPS), 1)[0].theta


class _Tridiagonal:
    """A A' = U T U', with T tridiagonal, which takes a third of the time of eigenvectors."""

    def __init__(self, kernel: Array, factor: float = 1.0) -> None:
        reduce, self._multiply = get_lapack_funcs(("sytrd", "ormqr"), (kernel,))
        packed, *bands, self._tau, _ = reduce(kernel.T, lower=1, lwork=64 * len(kernel))
        self._reflectors = np.asfortranarray(packed[1:, :-1])
        self.diagonal, self.beside = (factor * band.astype(float) for band in bands)
        values = eigvalsh_tridiagonal(self.diagonal, self.beside, lapack_driver="sterf")
        self.values = values[::-1]

    def least_costs(self, b: Array, grid: Array) -> Array:
        """Q(mu) = mu c' inverse(T + mu) c, where c = U'b, for each mu."""
        rest = self._multiply("L", "T", self._reflectors, self._tau, b[1:, None], 1)[0]
        c = np.append(b[0], rest)
        # One block for each mu, in a single tridiagonal system.
        beside = np.tile(np.append(self.beside, 0), len(grid))[:-1]
        diagonal = (self.diagonal + grid[:, None]).ravel()
        solution = lapack.dgtsv(beside, diagonal, beside, np.tile(c, len(grid)))[3]
        return grid * (solution.reshape(len(grid), -1) @ c)


def _from_dual(dual: Dual) -> _Tridiagonal | None:
    """None if the columns' shares are too uneven for the dual's kernel."""
    for dtype in dual.precisions():
        if not np.isfinite((kernel := dual.kernel(dtype)).trace()):
            continue
        reduced = _Tridiagonal(kernel, dual.trace)
        values = reduced.values
        if dtype is np.float64 or resolves(dtype, values[-1], values[0]):
            if dual.constant.any():  # whose direction the kernel has raised from 0
                reduced.values = np.delete(values, abs(values - dual.trace / len(values)).argmin())
            return reduced
    return None


def _system(objective: Objective) -> tuple[_Tridiagonal, Array]:
    """A A' and b, from the rows if they are few, or else from a root. Targets share A A'."""
    data, dual = objective.data, Dual.of(objective)
    key = "evidence", objective.penalty.l2.tobytes(), objective.scaling.intercept
    is_wide = dual and dual.table.n_rows <= dual.table.n_features  # or else a root is smaller
    if dual and is_wide and (reduced := data.cache.get(key) or _from_dual(dual)):
        data.cache[key] = reduced
        return reduced, dual.response
    objective = replace(objective, data=data.with_root())
    b, cache = objective.response, objective.data.cache
    if key not in cache:
        kernel = constant_hessian(objective, factored=True).factored().kernel()
        cache[key] = _Tridiagonal(np.pad(kernel, (0, len(b) - len(kernel))))
    return cache[key], b


def by_evidence(data: Data, target: int, scales: Any, intercept: bool) -> Choice:
    objective = _ridge(data, target, scales**2, intercept)
    if (n := data.census.of_target(target).distinct(data.moments.total) - intercept) < 1:
        return Choice(0.0, 0.0)
    reduced, b = _system(objective)
    if not b.any():
        return Choice(0.0, 0.0)
    values = reduced.values[: round(n)]
    Q = reduced.least_costs(b, grid := values[0] * _GRID)
    misfits = np.log(Q) + np.log1p(abs(values) / grid[:, None]).sum(axis=1) / n
    best = np.nanargmin(misfits)
    # Without a penalty, rows that are too few would leave the choice to another norm.
    is_exact = best == len(grid) - 1 and n > np.count_nonzero(values > grid[-1])
    noise = Q[best] ** 0.5 * objective.scaling.y_scale
    return Choice(0.0 if is_exact else grid[best], noise, misfits[best])


def by_validation(data: Data, target: int, scales: Any, intercept: bool) -> Choice:
    """Weaken the penalty until the held-out error rises, and end on the parabola's vertex."""
    rows, moments, d = data.rows, data.moments, data.rows.n_features
    folds, fits = folds_by_value(rows, moments, _FOLDS, False, slice(target, target + 1)), []
    for train, test, *_ in folds[: -(-_HELD_OUT_ROWS * _FOLDS // moments.n_rows)]:
        unit = _ridge(Data(train, column_moments(train)), target, scales**2, intercept)
        fits.append((unit, test, np.zeros(d + 1)))

    def error_at(mu: float) -> float:
        sums = np.zeros(2)
        for unit, test, theta in fits:
            penalty = unit.penalty._replace(l2=mu * unit.penalty.l2)
            theta[:] = _minimum(replace(unit, penalty=penalty), theta)
            params = unit.scaling.to_user(theta)

            def of_block(block: Block, params: Array = params) -> Array:
                errors = block.X @ params[:-1] + params[-1] - block.y[:, target]
                return block.total(np.column_stack([errors**2, np.ones(len(errors))]))

            sums += test.reduce(of_block)
        return sums[0] / sums[1]

    # At this strength, all the columns together have the curvature to fit a few dozen rows.
    variances = (moments.std[:d] / scales) ** 2
    variances = np.minimum(variances, _DOMINANT * np.median(variances[variances > 0]))
    mu = variances.sum() / moments.n_rows * _STRIDE**2
    errors = [error_at(mu * _STRIDE), error_at(mu)]
    stride = _STRIDE if errors[1] <= errors[0] else 1 / _STRIDE
    if stride < 1:
        mu, errors = mu * _STRIDE, errors[::-1]
    while len(errors) < _MOST_STRIDES and errors[-1] < errors[-2] * (1 - _ACCURACY / 10):
        errors.append(error_at(mu := mu / stride))
    if len(errors) > 2 and errors[-1] > errors[-2]:
        before, least, after = errors[-3:]
        mu *= stride ** (1 + (after - before) / (2 * (before - 2 * least + after)))
    # The same prior weighs less against all the rows.
    return Choice(mu * (1 - 1 / _FOLDS), min(errors) ** 0.5, np.log(min(errors)))


def without_outliers(
    choose: Callable[..., Choice], data: Data, target: int, scales: Any, intercept: bool
) -> Choice:
    """Choose for a y that is clipped near the fit, in turns, as in Huber's pseudo-observations."""
    rows, d = data.rows, data.rows.n_features
    center = median(rows, lambda block: block.y[:, target])
    reach = _FIRST_CLIP * median(rows, lambda b: abs(b.y[:, target] - center), skip_zeros=True)
    params, before = np.append(np.zeros(d), center), np.inf
    for _ in range(_MOST_CLIPS):

        def clip(block: Block, params: Array = params, reach: float = reach) -> Array:
            fitted = block.X @ params[:-1] + params[-1]
            return block.y[:, target].clip(fitted - reach, fitted + reach)[:, None]

        clipped = rows.with_targets(clip)
        own = Data(clipped, column_moments(clipped), data.census.of_target(target))
        choice = choose(own, 0, scales, intercept)
        if not choice.noise < _SETTLED * before:
            break
        ridge = _ridge(own.cache.get("root", own), 0, choice.strength * scales**2, intercept)
        params = ridge.scaling.to_user(_minimum(ridge, np.zeros(d + 1)))
        before, reach = choice.noise, _CLIP * choice.noise
    return choice
