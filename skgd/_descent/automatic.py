"""What ``alpha="auto"`` does: the fastest steps that are sure to be safe."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from .._data.blocks import Array
from .._objective.cost import Cost
from .conjugate import conjugate_steps
from .loop import Iterate
from .newton import newton_steps
from .problem import Problem
from .sweeps import Sweeper


def batch_steps(problem: Problem, cost: Cost, theta: Array, accuracy: float) -> Iterator[Iterate]:
    """Steps on all the rows. A cheap preconditioner gets a fair try before the exact one."""
    if problem.compact:
        yield from _compact_steps(*problem.compact, cost, theta, accuracy)
        return
    if problem.exact or not (cost.loss.quadratic and cost.penalty.smooth):
        yield from newton_steps(problem, cost, theta, accuracy)
        return
    curvature, size = problem.curvature(cost, cost.loss, theta), problem.sample_size
    sampled = curvature.sampled(size) if size else None
    # About as many steps as the exact preconditioner would cost.
    rank = min(problem.summary.n_rows, problem.rows.n_features)
    budget = 20 if sampled else 0 if size else 300 if problem.rows.sparse else 15 + rank // 30
    budget //= problem.n_targets  # it would serve every target
    steps, first = conjugate_steps(cost, curvature, sampled or curvature.jacobi, theta), 0.0
    for epoch, (now, left) in enumerate(steps):
        yield now
        if epoch and now.gap <= accuracy:
            return
        # Where the pace so far would land by the end of the budget. On sparse rows it picks up.
        first, foreseen = first or left, 0.0
        if epoch >= 5 and not problem.rows.sparse:
            foreseen = first * (left / first) ** (budget / epoch)
        too_slow = epoch == budget or foreseen > accuracy * now.cost
        if (too_slow or problem.exact) and problem.go_exact():
            cost = problem.cost(cost.target, cost.frame, cost.loss)
            yield from islice(newton_steps(problem, cost, now.theta, accuracy), 1, None)
            return


def _compact_steps(
    compact: Problem, columns: Array, cost: Cost, theta: Array, accuracy: float
) -> Iterator[Iterate]:
    loss = cost.loss.in_unit(1 / cost.frame.y_unit)
    cost, entries = compact.cost(cost.target, cost.frame.on(columns), loss), np.append(columns, -1)
    for now in batch_steps(compact, cost, theta[entries], accuracy):
        spread_out = np.zeros(len(theta))
        spread_out[entries] = now.theta
        yield now._replace(theta=spread_out)


def growing_batch_steps(
    problem: Problem, cost: Cost, theta: Array, sweeper: Sweeper
) -> Iterator[Iterate]:
    """Sweeps of small steps while they pay, and then batch steps, which have no noise.

    Far from the minimum any few rows point the right way, and a sweep gains much. Near it they
    disagree, and only a larger batch can tell where it is.
    """
    settings, inner = problem.settings, sweeper.cost.frame
    # Early stopping is a wish to approach the minimum slowly.
    worthwhile, most = (1e-3, 100) if settings.early_stopping else (0.1, 8)
    now = Iterate(theta, cost.value(theta))
    yield now
    for _ in range(most):
        moved = sweeper.sweep(inner.from_user(cost.frame.to_user(now.theta)))
        moved = np.maximum(cost.frame.from_user(inner.to_user(moved)), cost.penalty.lowest)
        before, value = now.cost, cost.value(moved)
        if value < before:
            now = Iterate(moved, value)
            yield now
        if not value < (1 - worthwhile) * before:
            break
    theta = now.theta
    if problem.rows.sparse and cost.condensed and not cost.penalty.active:
        # Uncentred steps stray into directions that no row sees, where dense ones never go.
        curvature = problem.curvature(cost, cost.loss, theta)
        theta = np.append(curvature.solve(curvature.matrix @ theta[:-1]), theta[-1])
    yield from islice(batch_steps(problem, cost, theta, settings.accuracy), 1, None)
