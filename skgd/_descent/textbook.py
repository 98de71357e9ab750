"""What a numeric ``alpha`` does: theta -= alpha * gradient, and nothing that was not asked for."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from .._data.blocks import Array
from .._objective.cost import Cost
from .._objective.penalty import Penalty
from .schedules import Schedule

Path: TypeAlias = Iterator[tuple[Array, float]]  # theta and J: at the start, then after each epoch


@dataclass
class Motion:
    """The update rule, and the last step that it took."""

    schedule: Schedule
    momentum: float
    velocity: Array

    def step(self, theta: Array, downhill: Array, rate: float, penalty: Penalty) -> Array:
        """One heavy-ball step along minus the gradient, then the penalty's proximal step."""
        moved = theta + rate * downhill
        if not self.momentum:
            return penalty.shrink(moved, rate)
        moved = penalty.shrink(moved + self.momentum * self.velocity, rate)
        self.velocity = moved - theta
        return moved


def gradient_steps(
    evaluate: Callable[[Array], tuple[float, Array]], penalty: Penalty, theta: Array, motion: Motion
) -> Path:
    """Full-gradient descent of any function."""
    while True:
        value, gradient = evaluate(theta)
        yield theta, value
        motion.schedule.observe(value)
        theta = motion.step(theta, -gradient, motion.schedule.rates(1)[0], penalty)


def batch_path(cost: Cost, theta: Array, motion: Motion) -> Path:
    """Batch descent of J."""
    linear = cost.condensed and cost.penalty.smooth and motion.schedule.kind == "constant"
    if linear and not motion.momentum and len(theta) <= 128:
        return _linear_steps(cost, theta, motion.schedule.alpha)
    return gradient_steps(cost.evaluate, cost.penalty, theta, motion)


def _linear_steps(cost: Cost, theta: Array, rate: float) -> Path:
    """The same iterates, many at a time: here an epoch is one fixed affine map of theta."""
    (A, b), size = cost.system, len(theta)
    advance = np.eye(size + 1)  # [theta, 1] @ advance is the next epoch's [theta, 1]
    advance[:, :-1] += rate * np.vstack([-A.T @ A, b @ A])
    advance[:, :-1] /= 1 + rate * cost.penalty.l2
    known = fresh = np.concatenate([theta, [1.0]])[None]
    while True:
        thetas = fresh[:, :-1]
        errors = thetas @ A.T - b
        values = (errors * errors).sum(axis=1) / 2 + cost.penalty.value(thetas)
        yield from zip(thetas, values.tolist(), strict=True)
        fresh = known @ advance
        if len(known) < 128:
            known, advance = np.concatenate([known, fresh]), advance @ advance
        else:
            known = fresh
