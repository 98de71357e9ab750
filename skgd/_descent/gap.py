"""How far a point is from the minimum, in terms that have no units."""

from .._data.blocks import EPS, Array
from .._objective.cost import Cost
from .loop import Iterate


def exact_fit_floor(cost: Cost) -> float:
    """The J below which a fit counts as exact, where a gap relative to min J has no meaning."""
    return cost.loss.height(EPS**0.5)


def assess(
    cost: Cost, theta: Array, value: float, excess: float, bulk: float | None = None
) -> Iterate:
    """Put an estimate of J - min J beside the yardstick that it is to be judged by.

    `bulk` is J without the part that gross outliers add. They add the same to any sensible
    fit, and would make a poor one look close.
    """
    excess = max(min(excess, value) - cost.loss.height(cost.rounding(theta)), 0.0)
    least = max((value if bulk is None else bulk) - excess, 0.0)
    return Iterate(theta, float(value), float(excess), float(least + exact_fit_floor(cost)))
