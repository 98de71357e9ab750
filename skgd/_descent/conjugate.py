"""Conjugate directions: least squares where the exact preconditioner would cost too much."""

from collections.abc import Callable, Iterator

import numpy as np

from .._data.blocks import Array
from .._objective.cost import Cost
from .curvature import Curvature, Preconditioner
from .gap import assess
from .loop import Iterate


def conjugate_gradients(
    times: Callable[[Array], Array], precondition: Preconditioner, gradient: Array
) -> Iterator[tuple[Array, float, float]]:
    """Descend gradient . p + p' H p / 2 from p = 0, with one product by H a step.

    Yields p, what it has gained, and a bound on what is left to gain.
    """
    step, gained = np.zeros_like(gradient), 0.0
    downhill, left = precondition(gradient)
    direction, agreement = -downhill, downhill @ gradient
    while True:
        yield step, gained, left
        if not agreement > 0:
            return
        bend = times(direction)
        curvature = direction @ bend
        if not curvature > 0:
            return
        length = agreement / curvature
        step, gradient = step + length * direction, gradient + length * bend
        gained += length * agreement / 2
        downhill, left = precondition(gradient)
        previous, agreement = agreement, downhill @ gradient
        direction = agreement / previous * direction - downhill


def solve_roughly(
    times: Callable[[Array], Array],
    precondition: Preconditioner,
    gradient: Array,
    goal: float,
    budget: int,
) -> tuple[Array, float, float, bool]:
    """Take conjugate steps until `goal` is left, or 1e-4 of what was, or `budget` is spent.

    Returns the last result of `conjugate_gradients`, and whether the budget was enough.
    """
    steps = conjugate_gradients(times, precondition, gradient)
    for count, (step, gained, left) in enumerate(steps):
        goal = goal if count else max(goal, 1e-4 * left)
        if left <= goal or count == budget:
            return step, gained, left, left <= goal
    return step, gained, left, True


def conjugate_steps(
    cost: Cost, curvature: Curvature, precondition: Preconditioner, theta: Array
) -> Iterator[tuple[Iterate, float]]:
    """Descend a quadratic J, with one conjugate step for each epoch.

    With each iterate comes the bound on what is left, which shows the pace even while it is
    too large to tell anything else.
    """
    first = True
    while True:
        value, gradient = cost.evaluate(theta)
        gradient = gradient + cost.penalty.l2 * theta
        reduced, intercept_gain = curvature.reduce(gradient)
        steps = conjugate_gradients(curvature.times, precondition, reduced)
        start = theta
        for step, gained, left in steps:
            if first:
                yield assess(cost, theta, value, intercept_gain + left), left
                first = False
            theta = start + curvature.complete(step, gradient)
            remaining = value - intercept_gain - gained
            if remaining < 1e-9 * value:
                # That subtraction has lost its digits: measure afresh, and start again.
                remaining = cost.value(theta)
                yield assess(cost, theta, remaining, left), left
                break
            if gained or not left:
                yield assess(cost, theta, remaining, left), left
        else:
            return
