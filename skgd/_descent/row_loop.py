"""`Sweeper`'s step for single rows, compiled: NumPy's calls would cost 200 times the arithmetic.

This is the only module that imports Numba, and only the stochastic solver imports it.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numba
import numpy as np

from .._data.blocks import Array, Block, is_sparse
from .._objective import losses, penalty

if TYPE_CHECKING:
    from .sweeps import Arrears, Sweeper

_OPTIONS = {"nogil": True, "fastmath": {"reassoc", "contract"}, "error_model": "numpy"}
for _formula in (losses.slope, penalty.shrink, penalty.shrink_repeatedly):
    numba.extending.register_jitable(error_model="numpy")(_formula)


def _compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    try:
        return numba.njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # no folder can be written to, so each process compiles for itself
        return numba.njit(**_OPTIONS)(function)


def step_through_rows(
    sweeper: "Sweeper", block: Block, rates: Array, theta: Array, arrears: "Arrears"
) -> None:
    """Take one step for each row of the block, changing theta in place."""
    frame, motion, cost = sweeper.frame, sweeper.motion, sweeper.cost
    weight = np.ones(len(rates)) if block.weight is None else block.weight
    rule = (tuple(map(float, cost.loss)), frame.bias, sweeper.cautious, cost.penalty.active)
    shared = (theta, frame.gain, *cost.penalty[:3], rule)

    def dense(X: Array, rows: slice) -> None:
        steps = (block.y[rows], weight[rows], rates[rows])
        _dense_rows(
            _plain(X), frame.center, *steps, float(motion.momentum), motion.velocity, *shared
        )

    X = block.X
    if not is_sparse(X):
        dense(X, slice(None))
    elif motion.momentum:  # every parameter moves in every step, so a row may as well be dense
        row = np.zeros((1, X.shape[1]))
        for i in range(len(rates)):
            stored = slice(X.indptr[i], X.indptr[i + 1])
            row[0, X.indices[stored]] = X.data[stored]
            dense(row, slice(i, i + 1))
            row[0, X.indices[stored]] = 0
    else:
        matrix = map(_plain, (X.data, X.indices, X.indptr))
        _sparse_rows(*matrix, block.y, weight, rates, arrears.now, arrears.paid, *shared)


def _plain(array: Array) -> Array:
    """Another layout, or read-only memory, would be compiled for anew."""
    return np.require(array, requirements="CWE")


@_compiled
def _push(
    residual: float, length: float, weight: float, rate: float, loss: Any, cautious: bool
) -> tuple[float, float]:
    """How far to move along a row of squared length `length`, and the rate that this used."""
    force = weight * losses.slope(residual, *loss)
    if cautious and rate * abs(force) * length > abs(residual):
        rate = residual / (force * length)
    return rate * force, rate


@_compiled
def _dense_rows(
    X: Array,
    center: Array,
    y: Array,
    weight: Array,
    rates: Array,
    momentum: float,
    velocity: Array,
    theta: Array,
    gain: Array,
    l1: Array,
    l2: Array,
    lowest: Array,
    rule: Any,
) -> None:
    loss, bias, cautious, penalised = rule
    n, d = X.shape
    z = np.empty(d + 1)
    z[d] = bias
    for i in range(n):
        prediction, length = bias * theta[d], bias
        for j in range(d):
            value = (X[i, j] - center[j]) * gain[j]
            prediction += value * theta[j]
            length += value * value
            z[j] = value
        push, rate = _push(y[i] - prediction, length, weight[i], rates[i], loss, cautious)
        if momentum:
            for j in range(d + 1):
                moved = theta[j] + push * z[j] + momentum * velocity[j]
                moved = penalty.shrink(moved, rate, l1[j], l2[j], lowest[j])
                velocity[j], theta[j] = moved - theta[j], moved
        elif penalised:
            for j in range(d + 1):
                theta[j] = penalty.shrink(theta[j] + push * z[j], rate, l1[j], l2[j], lowest[j])
        else:
            for j in range(d + 1):
                theta[j] += push * z[j]


@_compiled
def _sparse_rows(
    data: Array,
    indices: Array,
    indptr: Array,
    y: Array,
    weight: Array,
    rates: Array,
    now: Array,
    paid: Array,
    theta: Array,
    gain: Array,
    l1: Array,
    l2: Array,
    lowest: Array,
    rule: Any,
) -> None:
    loss, bias, cautious, penalised = rule
    for i in range(len(y)):
        prediction, length = bias * theta[-1], bias
        for k in range(indptr[i], indptr[i + 1]):
            j = np.uintp(indices[k])
            if penalised:
                steps = now[0] - paid[j, 0]
                mean_rate = (now[1] - paid[j, 1]) / max(steps, 1.0)
                theta[j] = penalty.shrink_repeatedly(
                    theta[j], steps, mean_rate, l1[j], l2[j], lowest[j]
                )
                paid[j, 0], paid[j, 1] = now[0], now[1]
            value = data[k] * gain[j]
            prediction += value * theta[j]
            length += value * value
        push, rate = _push(y[i] - prediction, length, weight[i], rates[i], loss, cautious)
        for k in range(indptr[i], indptr[i + 1]):
            j = np.uintp(indices[k])
            theta[j] += push * data[k] * gain[j]
        theta[-1] += push * bias
        if penalised:  # this step's own penalty joins the arrears
            now[0] += 1
            now[1] += rate
