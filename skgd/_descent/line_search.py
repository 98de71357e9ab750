"""How far to go along a direction."""

from collections.abc import Callable

import numpy as np

from .._data.blocks import Array, Block
from .._objective.cost import Cost
from .._objective.losses import Loss

_FLAT = 0.1  # a slope this small, relative to the first, is near enough to the bottom


def step_length(cost: Cost, loss: Loss, theta: Array, step: Array, gradient: Array) -> float:
    """Nearly minimise J along a step, given the gradient of its smooth part.

    The residuals and their rates of change are computed once, so a trial does not touch X.
    """
    (rows, reader), penalty = cost.reading, cost.penalty
    line = rows.derive(
        lambda b: np.array([reader.residual(b, theta), reader.frame.predict(b.X, step)]).T
    )
    # The L1 term lies under its chord, which only holds as far as the whole step.
    chord = penalty.l1 @ (abs(theta + step) - abs(theta))

    def slope_at(length: float) -> float:
        def of_block(block: Block) -> float:
            residual, change = block.y.T
            return block.weigh(loss.slope(residual - length * change)) @ change

        ridge = (penalty.l2 * step) @ (theta + length * step)
        return chord + ridge - line.reduce(of_block) / cost.summary.total

    return _find_bottom(slope_at, gradient @ step + chord, np.inf if penalty.smooth else 1.0)


def _find_bottom(slope_at: Callable[[float], float], first: float, longest: float) -> float:
    """Search a convex function by its slopes, which gross outliers do not drown in rounding."""
    if not first < 0:
        return 0.0
    low, low_slope, high, high_slope, length = 0.0, first, np.inf, 0.0, 1.0
    for _ in range(40):
        slope = slope_at(length)
        if slope <= 0:
            if slope >= _FLAT * first or length >= longest:
                return length
            low, low_slope = length, slope
        else:
            # Past the bottom; still a gain if the first half fell faster than the second rose.
            if slope <= -_FLAT * first and slope_at((low + length) / 2) + slope < 0:
                return length
            high, high_slope = length, slope
        if high < np.inf:
            length = low + (high - low) * min(max(low_slope / (low_slope - high_slope), 0.1), 0.9)
        else:
            length *= min(first / (first - slope), 8.0) if slope > first else 8.0
    return low
