"""The Newton step under an L1 penalty or a sign constraint."""

from collections.abc import Callable

import numpy as np

from .._data.blocks import Array, reciprocal
from .._objective.penalty import Penalty, pull_in
from .conjugate import solve_roughly
from .curvature import Curvature
from .factors import jittered_solver

_FIRST_COLUMNS = 128


def proximal_step(
    curvature: Curvature,
    gradient: Array,
    theta: Array,
    penalty: Penalty,
    goal: float,
    noise: float,
    most_for_matrix: int,
) -> tuple[Array, float, float]:
    """Minimise J's quadratic model plus the penalty, over the columns that are likely to matter.

    Returns the step, what it gains, and a bound on what it leaves. Gradients under `noise`,
    relative to their column, are rounding. Past `most_for_matrix` columns the model is left
    implicit, as products with the rows.
    """
    size = np.sqrt(curvature.diagonal)
    left = _left_to_gain(curvature, penalty, theta, gradient, noise)
    step = np.zeros_like(theta)
    if left <= goal:
        return step, 0.0, left

    pull = np.where(penalty.lowest == 0, -gradient, abs(gradient))
    urgency = np.where(theta == 0, (pull - penalty.l1) * reciprocal(size), np.inf)
    urgency[size == 0] = -np.inf
    support, wanted = int(np.count_nonzero(theta)), int(np.count_nonzero(urgency > 0))
    count = support + max(_FIRST_COLUMNS, min(support, wanted - support))
    columns = np.arange(len(theta))
    if count < len(theta):
        columns = np.sort(np.argpartition(urgency, -count)[-count:])

    outside = gradient.copy()
    outside[columns] = (-penalty.l1 * np.sign(theta))[columns]
    neglected = _left_to_gain(curvature, penalty, theta, outside, noise)
    explicit = curvature.explicit or len(columns) <= most_for_matrix
    model = _Model(
        curvature.among(columns), explicit, penalty.on(columns), theta[columns], gradient[columns]
    )
    # There is no use in polishing a model that lacks columns.
    left = model.minimize(max(goal, 1e-3 * neglected), noise)
    step[columns] = model.theta - theta[columns]
    gained = -model.change(theta[columns], gradient[columns], model.theta, model.gradient)
    return step, max(gained, 0.0), left + neglected


def _left_to_gain(
    curvature: Curvature, penalty: Penalty, theta: Array, gradient: Array, noise: float
) -> float:
    steepness = abs(penalty.steepest(theta, gradient))
    return curvature.bound(np.maximum(steepness - noise * np.sqrt(curvature.diagonal), 0))


class _Model:
    """A quadratic plus the penalty, and a point on it.

    Accelerated proximal steps find which coefficients are 0. With those fixed the model is
    smooth, and a Newton step finishes it, however ill-conditioned it is.
    """

    def __init__(
        self, curvature: Curvature, explicit: bool, penalty: Penalty, theta: Array, gradient: Array
    ) -> None:
        self.curvature, self.penalty = curvature, penalty
        self.theta, self.gradient = theta, gradient
        self.explicit = explicit
        self.times: Callable[[Array], Array] = (
            curvature.matrix.dot if self.explicit else curvature.times
        )
        self.rate = 1.0
        self.effort = 1  # doubles whenever Newton steps find too many zeros left to them

    def minimize(self, goal: float, noise: float) -> float:
        """Descend until `goal` is left to gain, or for a while. Returns a bound on what is."""
        for _ in range(20 if self.explicit else 2):
            for phase in (self._accelerate, lambda: self._descend_face(goal)):
                phase()
                left = _left_to_gain(self.curvature, self.penalty, self.theta, self.gradient, noise)
                if left <= goal:
                    return left
        return left

    def change(self, start: Array, gradient: Array, end: Array, end_gradient: Array) -> float:
        smooth = (gradient + end_gradient) @ (end - start) / 2
        return smooth + self.penalty.l1 @ (abs(end) - abs(start))

    def _accelerate(self) -> None:
        """FISTA, with backtracking and restarts, until the signs have settled."""
        diagonal, (l1, _, lowest, *_) = self.curvature.diagonal, self.penalty
        reach = reciprocal(diagonal)
        theta = ahead = self.theta
        gradient = gradient_ahead = self.gradient
        age = settled = 0
        effort = min(self.effort, 8)
        for _ in range(200 * effort if self.explicit else 40):
            rates = self.rate * reach
            moved = pull_in(ahead - rates * gradient_ahead, rates * l1, lowest)
            step = moved - ahead
            bend = self.times(step)
            allowed, needed = (step * step) @ diagonal, step @ bend
            if self.rate * needed > 1.01 * allowed:
                self.rate = min(0.7 * self.rate, allowed / needed)
                continue
            progress, moved_gradient = moved - theta, gradient_ahead + bend
            age = age + 1 if (step * diagonal) @ progress > 0 else 0
            settled = settled + 1 if (np.sign(moved) == np.sign(theta)).all() else 0
            inertia = age / (age + 3)
            ahead = moved + inertia * progress
            gradient_ahead = moved_gradient + inertia * (moved_gradient - gradient)
            theta, gradient = moved, moved_gradient
            if settled == 3 * effort**2:
                break
        if self.change(self.theta, self.gradient, theta, gradient) <= 0:
            self.theta, self.gradient = theta, gradient

    def _descend_face(self, goal: float) -> None:
        """Newton steps on the non-zero coefficients; one that would change sign stops at 0."""
        has_kink = (self.penalty.l1 > 0) | (self.penalty.lowest == 0)
        # Each takes a factorisation, and a large one costs as much as many proximal steps.
        most = self.effort * max(3000 // len(self.theta), 2) if self.explicit else 1
        for _ in range(min(most, len(self.theta))):
            theta, sign = self.theta, np.sign(self.theta)
            step = self._face_step(sign != 0, self.gradient + self.penalty.l1 * sign, goal)
            crossing = has_kink & (sign * (theta + step) < 0)
            reached_at = np.where(crossing, -theta / step, np.inf)
            first = min(reached_at.min(), 1.0)
            # Going further drops more coefficients at once, but only `first` is sure to gain.
            for length in [t for t in (1.0, 0.5, 0.2, 0.05) if t > first] + [first]:
                moved = np.where(reached_at <= length, 0.0, theta + length * step)
                gradient = self.gradient + self.times(moved - theta)
                if self.change(theta, self.gradient, moved, gradient) <= 0:
                    break
            self.theta, self.gradient = moved, gradient
            if not crossing.any():
                return
        if self.explicit:
            self.effort *= 2

    def _face_step(self, free: Array, gradient: Array, goal: float) -> Array:
        curvature, step = self.curvature, np.zeros_like(gradient)
        if not self.explicit:
            times, downhill = curvature.times, curvature.jacobi
            return solve_roughly(lambda v: times(v) * free, downhill, gradient * free, goal, 60)[0]
        if free.any():
            matrix = curvature.matrix[free][:, free]
            gain = reciprocal(np.sqrt(curvature.diagonal[free]))
            # The jitter turns a flat direction into a long step, which ends at the first zero.
            step[free] = -jittered_solver(matrix, gain, 1e-13)(gradient[free])
        return step
