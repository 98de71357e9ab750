"""Continuation: Newton steps on a smoothed loss, which is sharpened in stages.

A kink is first replaced by a parabola over some width of residual (Madsen and Nielsen, 1993), and
the width shrinks whenever it has become the main error. That is fast unless very many rows end up
at a kink, as on wide data. A log barrier (Portnoy and Koenker, 1997), slower but sure, then takes
over. A loss that needs no smoothing has one stage.
"""

from collections.abc import Iterator
from itertools import islice
from math import inf

import numpy as np

from .._data.matrix import EPS, Array
from .._objective.objective import Objective
from .gap import assess, exact_fit_floor
from .hessian import FactoredHessian
from .loop import Iterate
from .newton import Limits, State, newton_steps
from .outliers import without_huge_rows

_SHARPENING = 4  # per stage: more leaves the next stage's start too far from its minimum
_BARRIER_AFTER = 25  # steps, which suffice for most tall tables
_RELAXED_STEPS = 60  # enough for a loss with a corner
_ROUNDING = 1e-14  # a relative rise of J that does not count as one


def smoothed_newton_steps(
    objective: Objective, theta: Array, accuracy: float, limits: Limits, width: float = 1.0
) -> Iterator[Iterate]:
    """Descend until the gap is under `accuracy`, leaving out the steps on which J rose."""
    best = None
    for count, now in enumerate(_checked_stages(objective, theta, accuracy, limits, width)):
        if best is None or now.cost <= best.cost * (1 + _ROUNDING):
            yield (best := now)
        elif now.gap <= accuracy:
            yield now._replace(theta=best.theta, cost=best.cost)
        if count and now.gap <= accuracy:
            return


def _checked_stages(
    objective: Objective, theta: Array, accuracy: float, limits: Limits, width: float
) -> Iterator[Iterate]:
    """Before a point passes for the last, try the minimum without any huge rows."""
    for now in _stages(objective, theta, accuracy, limits, width):
        for relaxed in without_huge_rows(objective) if now.gap <= accuracy or now.separable else ():
            for end in islice(_stages(relaxed, now.theta, accuracy, limits, width), _RELAXED_STEPS):
                if end.gap <= accuracy:
                    break
            if objective.value(end.theta) < now.cost * (1 - accuracy):
                yield assess(objective, now.theta, now.cost, now.cost)
                yield from _checked_stages(objective, end.theta, accuracy, limits, width)
                return
        yield now


def _stages(
    objective: Objective, theta: Array, accuracy: float, limits: Limits, width: float
) -> Iterator[Iterate]:
    loss, zeros = objective.loss, np.zeros_like(theta)
    # Far from the minimum, a loss with a link has too little curvature to steer by, or too much.
    if (
        not loss.of_residual
        and theta.any()
        and (cost := objective.value(theta)) > objective.value(zeros)
    ):
        yield assess(objective, theta, cost, cost)
        theta = zeros
    state = State(theta, limits.first)
    until = _BARRIER_AFTER if limits.explicit and not loss.smooth else inf
    while state.steps < until:
        stage = newton_steps(objective, loss.smoothed(width), state, accuracy, limits, until=until)
        if (after := (yield from stage)) is None or width < EPS**2:
            return
        state, width = after, width / _SHARPENING

    state = state._replace(form=FactoredHessian)
    weight = 0.1 * min(objective.value(state.theta), 1.0) + exact_fit_floor(objective)
    while weight > EPS**2:
        stage = newton_steps(objective, loss.with_barrier(weight), state, accuracy, limits, True)
        if (after := (yield from stage)) is None:
            return
        state, weight = after, weight / _SHARPENING
