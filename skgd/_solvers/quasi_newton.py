"""L-BFGS steps that a sample of the rows starts and preconditions, for a smooth J on many rows.

Newton steps on the sample give the start, and its Hessian the initial matrix of the two-loop
recursion (Nocedal and Wright, 2006, algorithm 7.4). Each step then takes one pass, for the
gradient.

The other rows can only add curvature, so H is at least the sample's share of the weight times the
sample's Hessian. The stopping test goes by that, and so holds however bad the sample is. If the
steps gain too slowly, Newton steps on all the rows take over.
"""

from collections import deque
from collections.abc import Generator, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from .._data.matrix import Array
from .._objective.objective import Data, Objective
from .curvature import LIGHT
from .gap import assess
from .hessian import DenseHessian
from .linalg import Inverse, two_loop
from .loop import Iterate
from .newton import LEAST_DAMPING, Limits, State, evaluate, hessian_of
from .outliers import has_huge_rows
from .smoothing import smoothed_newton_steps

_SAMPLE_STEPS = 12  # a sample that needs more has no minimum, or is too unlike the rest
_MOST_STEPS = 15  # which cost about as much as the Newton steps that they stand in for
_LEAST_GAIN = 3  # the factor by which two steps must cut the decrease that is left


def quasi_newton_steps(
    objective: Objective, theta: Array, accuracy: float, limits: Limits, size: int
) -> Iterator[Iterate]:
    """Descend until the gap is under `accuracy`, with a sample of so many rows."""
    if (theta := (yield from _steps(objective, theta, accuracy, limits, size))) is not None:
        yield from islice(smoothed_newton_steps(objective, theta, accuracy, limits), 1, None)


def _steps(
    objective: Objective, theta: Array, accuracy: float, limits: Limits, size: int
) -> Generator[Iterate, None, Any]:
    """Returns the last theta, unless that is the minimum."""
    loss, cost = objective.loss, objective.value(theta)
    yield assess(objective, theta, cost, cost)
    if has_huge_rows(objective):
        return theta
    rows = objective.data.rows.sample(size).copied()
    total = rows.reduce(lambda block: block.weigh(np.ones(len(block.y))).sum())
    moments = objective.data.moments
    sample = replace(objective, data=Data(rows, moments._replace(total=total, n_rows=size)))

    moved = theta
    if not theta.any():  # any other start is likely to be better than the sample's minimum
        pilot = smoothed_newton_steps(sample, theta, len(theta) / size, limits)
        moved = deque(islice(pilot, _SAMPLE_STEPS), 1)[0].theta
    history: list[tuple[Array, Array]] = []
    inverse, gradient, left = _inverse(sample, moved), None, [np.inf, np.inf]
    while inverse and len(left) < _MOST_STEPS:
        point = evaluate(objective, loss, moved)
        if not point.cost <= cost:
            break
        if gradient is not None and (moved - theta) @ (point.gradient - gradient) > 0:
            history.append((moved - theta, point.gradient - gradient))
        theta, cost, gradient = moved, point.cost, point.gradient

        factor = point.safety(loss) * moments.total / total / 2
        judge = partial(assess, objective, theta, cost, truncated=point.truncated)
        now = judge(factor * gradient @ inverse(gradient))
        if now.gap <= accuracy:  # but the bound needs the curvature here, and not at the start
            if not (inverse := _inverse(sample, theta, light=0.0)):
                yield judge(cost)
                break
            now = judge(factor * gradient @ inverse(gradient))
        yield now
        if now.gap <= accuracy:
            return None
        direction = -two_loop(gradient, history, inverse)
        left.append(-float(direction @ gradient))
        if not left[-1] * _LEAST_GAIN < left[-3]:
            break
        moved = theta + direction
    return theta


def _inverse(sample: Objective, theta: Array, light: float = LIGHT) -> Inverse | None:
    """Of the sample's Hessian, unless that is singular, as when the sample lacks a level."""
    state = State(theta, DenseHessian, LEAST_DAMPING, light=light)
    hessian: Any = hessian_of(sample, sample.loss, state)
    in_use = sample.scaling.in_use()[: len(hessian.scale)]
    if hessian.inverse is None or not hessian.scale[in_use].all():
        return None
    return hessian.whole_inverse
