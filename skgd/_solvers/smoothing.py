"""Continuation: Newton steps on a smoothed loss, which is sharpened in stages.

A kink is first replaced by a parabola over some width of residual (Madsen and Nielsen, 1993), and
the width shrinks whenever it has become the main error. That is fast unless many of the rows end up
at a kink, as on wide data. Rows in memory then go first to a method that keeps each row's slope.
On others a log barrier (Portnoy and Koenker, 1997), slower but sure, takes over. A loss that needs
no smoothing has one stage.
"""

from collections.abc import Generator, Iterator
from dataclasses import replace
from itertools import islice
from math import inf

import numpy as np

from .._data.matrix import EPS, Array
from .._objective.objective import Objective
from .gap import assess, exact_fit_floor
from .hessian import FactoredHessian, Hessian
from .interior import interior_steps
from .loop import Iterate
from .newton import Limits, State, newton_steps
from .outliers import further_descents, has_huge_rows
from .primal_dual import primal_dual_steps

_SHARPENING = 4  # per stage: more leaves the next stage's start too far from its minimum
_BARRIER_AFTER = 25  # steps, which suffice for most tall tables
_ROWS_PER_COLUMN = 100  # beyond which smoothing takes fewer steps than an interior-point method
# Of primal-dual gradient steps, before a method with a Hessian has a turn: as a matrix, or not.
_STEPS_BEFORE_MATRIX, _STEPS_BEFORE_PRODUCTS = 400, 3000
_RELAXED_STEPS = 60  # enough for a loss with a corner
_ROUNDING = 1e-14  # a relative rise of J that does not count as one


def smoothed_newton_steps(
    objective: Objective, theta: Array, accuracy: float, limits: Limits, width: float = 1.0
) -> Iterator[Iterate]:
    """Descend until the gap is under `accuracy`, leaving out the steps on which J rose."""
    best = None
    for count, now in enumerate(_checked_stages(objective, theta, accuracy, limits, width)):
        if best and now.theta is best.theta and now.gap > accuracy:
            continue  # one method's end, as the next one's start
        if best is None or now.cost <= best.cost * (1 + _ROUNDING):
            yield (best := now)
        elif now.gap <= accuracy:
            yield now._replace(theta=best.theta, cost=best.cost)
        if count and now.gap <= accuracy:
            return


def _checked_stages(
    objective: Objective, theta: Array, accuracy: float, limits: Limits, width: float
) -> Iterator[Iterate]:
    """Before a point passes for the last, look for a way down that huge rows may have hidden."""
    for now in _stages(objective, theta, accuracy, limits, width):
        is_last = now.gap <= accuracy or now.separable
        for other, aim in further_descents(objective, accuracy) if is_last else ():
            for end in islice(_stages(other, now.theta, aim, limits, width), _RELAXED_STEPS):
                if end.gap <= aim:
                    break
            if objective.value(end.theta) < now.cost * (1 - accuracy):
                yield assess(objective, now.theta, now.cost, now.cost)
                yield from _checked_stages(objective, end.theta, accuracy, limits, width)
                return
        yield now


def _steps_with_slopes(
    objective: Objective, theta: Array, accuracy: float, limits: Limits
) -> Generator[Iterate, None, Array]:
    """The methods that keep each row's slope, where they are the faster. Returns their end."""
    rows, in_use = objective.data.rows, objective.scaling.inverse_scale > 0
    has_products = limits.first is Hessian and (rows.sparse or not limits.explicit)
    if has_products and objective.penalty.l2[:-1][in_use].all():
        most = _STEPS_BEFORE_MATRIX if limits.explicit else _STEPS_BEFORE_PRODUCTS
        theta = yield from primal_dual_steps(objective, theta, accuracy, most)
    if limits.explicit and objective.data.moments.n_rows <= _ROWS_PER_COLUMN * rows.n_features:
        theta = yield from interior_steps(objective, theta, limits.explicit)
    return theta


def _stages(
    objective: Objective, theta: Array, accuracy: float, limits: Limits, width: float
) -> Iterator[Iterate]:
    if has_huge_rows(objective):  # a copy centred on their mean would round away the other rows
        objective = replace(objective, may_copy=False)
    loss, zeros = objective.loss, np.zeros_like(theta)
    # Far from the minimum, a loss with a link has too little curvature to steer by, or too much.
    if (
        not loss.of_residual
        and theta.any()
        and (cost := objective.value(theta)) > objective.value(zeros)
    ):
        yield assess(objective, theta, cost, cost)
        theta = zeros
    if not loss.smooth and objective.penalty.smooth and objective.in_memory:
        theta = yield from _steps_with_slopes(objective, theta, accuracy, limits)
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
