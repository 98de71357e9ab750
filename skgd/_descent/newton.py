"""Preconditioned batch steps for every loss and penalty, with corners sharpened in stages."""

from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

import numpy as np

from .._data.blocks import EPS, Array, Block, as_float
from .._objective.cost import Cost
from .._objective.losses import Barrier, Loss
from .conjugate import solve_roughly
from .curvature import Curvature
from .gap import assess, exact_fit_floor
from .lasso import proximal_step
from .line_search import step_length
from .loop import Iterate
from .problem import Problem

_LEAST_DAMPING = 1e-10
_BARRIER_AFTER = 25  # steps
_PATIENCE = 30  # steps without progress, after which rounding is taken to have won


class _Point(NamedTuple):
    """J at a point, and what its softened stand-in says there."""

    value: float
    gradient: Array  # of the stand-in's smooth part
    softening: float = 0.0  # the most that the stand-in's minimum can be off from J's
    bulk: float | None = None  # see `assess`
    caution: float = 1.0  # by how much the stand-in's curvature may mislead


def newton_steps(
    problem: Problem, cost: Cost, theta: Array, accuracy: float, width: float = 1.0
) -> Iterator[Iterate]:
    """Descend until the relative gap is under `accuracy`. J never rises between epochs.

    A loss that bends sharply is replaced by one that bends over `width` of residual, and the
    width shrinks whenever it has become the main error. That is fast unless very many rows end up
    at a corner, as on wide data; a barrier, which is slower but sure, then takes over.
    """
    loss, damping, idle, moved, careful = cost.loss, 1.0, 0, False, False
    best: Iterate | None = None
    barrier = False
    for epoch in count():
        if epoch == _BARRIER_AFTER and best and loss.degree == 1 and problem.go_exact():
            barrier, careful, idle = True, True, 0
            width = 0.1 * min(best.cost, 1.0) + exact_fit_floor(cost)
        stage = Barrier(1 / width, *loss[1:]) if barrier else loss.softened(width)
        point = _inspect(cost, stage, theta)
        curvature = problem.curvature(cost, stage, theta, damping, careful)
        goal = 0.3 * accuracy * ((point.bulk or point.value) + exact_fit_floor(cost))
        step, gained, left = _direction(problem, cost, curvature, point, theta, goal, epoch)
        excess = point.softening + point.caution * gained + left
        now = assess(cost, theta, point.value, excess, point.bulk)
        # Damping lends curvature to rows within the slack, and jitter to weak directions. Either
        # can hide a long way down, so the verdict is checked without them.
        jittered = curvature.weak and curvature.summary.root is None
        doubtful = jittered or (loss.slack and damping > _LEAST_DAMPING and not barrier)
        careful |= jittered and epoch >= 10  # jitter also makes the way down them a crawl
        if doubtful and (now.gap <= accuracy or (idle > _PATIENCE / 2 and not careful)):
            damping, careful = _LEAST_DAMPING if loss.slack else damping, True
            continue

        if best is None or now.cost <= best.cost * (1 + 1e-14):
            progress = best is None or now.cost < best.cost * (1 - 1e-13) or now.gap < best.gap / 2
            idle, best = 0 if progress else idle + 1, now
            yield best
        else:
            idle += 1
            if now.gap <= accuracy:
                yield now._replace(theta=best.theta, cost=best.cost)
        if (moved and now.gap <= accuracy) or idle >= _PATIENCE:
            return

        length = 1.0 if loss.quadratic else step_length(cost, stage, theta, step, point.gradient)
        theta, moved = theta + length * step, True
        if cost.condensed and curvature.weak:
            # The step's rounding hardly shows in J, but is large in the coefficients.
            landed = _inspect(cost, stage, theta)
            theta += _direction(problem, cost, curvature, landed, theta, goal, epoch)[0]
        damping *= 0.1 if length > 0.9 else 4 if length < 0.4 else 1
        damping = min(max(damping, _LEAST_DAMPING), 1.0)
        if gained < (0.01 if barrier else 0.3) * point.softening and point.softening > goal:
            # J may have been at its minimum all along, and only the last stage can show it.
            width, idle = width / 4, 0 if width > EPS else idle


def _inspect(cost: Cost, stage: Loss, theta: Array) -> _Point:
    ridge = cost.penalty.l2 * theta
    if stage.quadratic:
        value, gradient = cost.evaluate(theta)
        return _Point(value, gradient + ridge)
    (rows, reader), loss = cost.reading, cost.loss
    cap = loss.height(10.0) if loss.robust else np.inf

    def of_block(block: Block) -> tuple[Array, Array]:
        block = block._replace(X=as_float(block.X))
        residual = reader.residual(block, theta)
        force, sharp = stage.slope(residual), loss.slope(residual)
        values = loss.value(residual, sharp)
        softening = values - loss.value(residual, force)
        terms = (values, softening, np.minimum(values, cap), force * force)
        return np.array([block.total(term) for term in terms]), reader.pull(block, force)

    sums, pull = rows.reduce(of_block)
    value, softening, bulk, power = sums / cost.summary.total
    penalty = cost.penalty.value(theta)
    # Curvature holds only within the bend, so gains are judged against the cost inside it.
    caution = max(1.0, (bulk + penalty) * stage.stiffness / power) if power else 1.0
    if isinstance(stage, Barrier):
        caution = 10.0 * cost.summary.n_rows  # its curvature holds for gains of one row's share
    gradient = ridge - pull / cost.summary.total
    return _Point(value + penalty, gradient, softening, bulk + penalty, caution)


def _direction(
    problem: Problem,
    cost: Cost,
    curvature: Curvature,
    point: _Point,
    theta: Array,
    goal: float,
    epoch: int,
) -> tuple[Array, float, float]:
    """The step to the minimum of the local model, its gain, and a bound on what it leaves."""
    gradient, intercept_gain = curvature.reduce(point.gradient)
    goal /= point.caution
    if not cost.penalty.smooth:
        penalty, noise = cost.penalty.on(slice(-1)), cost.rounding(theta) * curvature.mass**0.5
        # Products are cheap, above all with sparse rows, but slow progress calls for the matrix.
        most = 3000 if epoch >= 12 else 300 if problem.rows.sparse else 1500
        step, gained, left = proximal_step(
            curvature, gradient, theta[:-1], penalty, goal, noise, most
        )
    elif curvature.explicit:
        step = -curvature.solve(gradient)
        gained, left = -(step @ gradient) / 2, 0.0
    else:
        # Early stopping can only choose among the points that it is shown.
        budget = min(epoch + 1, 100) if problem.settings.early_stopping else 100
        step, gained, left, enough = solve_roughly(
            curvature.times, curvature.jacobi, gradient, goal, budget
        )
        if not enough and budget == 100:
            problem.go_exact()
    return curvature.complete(step, point.gradient), gained + intercept_gain, left
