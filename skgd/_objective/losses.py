"""The five losses, as one family of functions of the residual r = y - prediction."""

from collections.abc import Iterator
from math import inf
from typing import Any, NamedTuple

import numpy as np

from .._data.blocks import Array

CORNER = 1e300  # stands for an infinite stiffness, which would make 0 * inf of a zero residual


def slope(residual: Any, stiffness: float, slack: float, low: float, high: float) -> Any:
    """The derivative of every loss, for an array or, once compiled, for one number."""
    beyond = residual - np.minimum(np.maximum(residual, -slack), slack)
    return np.minimum(np.maximum(stiffness * beyond, low), high)


class Loss(NamedTuple):
    """The loss whose derivative is clip(stiffness * soft_threshold(r, slack), low, high)."""

    stiffness: float = 1.0
    slack: float = 0.0
    low: float = -inf
    high: float = inf

    @classmethod
    def named(cls, name: str, epsilon: float, quantile: float) -> "Loss":
        match name:
            case "huber":
                return cls(1.0, 0.0, -epsilon, epsilon)
            case "epsilon_insensitive":
                return cls(CORNER, epsilon, -1.0, 1.0)
            case "squared_epsilon_insensitive":
                return cls(2.0, epsilon)
            case "quantile":
                return cls(CORNER, 0.0, quantile - 1.0, quantile)
        return cls()

    @property
    def quadratic(self) -> bool:
        return self.slack == 0 and self.high == inf

    @property
    def robust(self) -> bool:
        """Whether a row's pull is bounded, however far off it is."""
        return self.high < inf

    @property
    def degree(self) -> int:
        """The power of y's unit that the loss is measured in."""
        return 1 if self.stiffness == CORNER else 2

    def in_unit(self, unit: float) -> "Loss":
        """The same loss, for residuals that are divided by `unit`."""
        force = unit ** (self.degree - 1)
        return Loss(self.stiffness, self.slack / unit, self.low / force, self.high / force)

    def softened(self, width: float) -> "Loss":
        """The same loss, with its bend spread over at least `width` of residual."""
        return self._replace(stiffness=min(self.stiffness, (self.high - self.low) / width))

    def typical_curvature(self, spread: float) -> float:
        """Roughly the mean second derivative over normal residuals with this spread."""
        return self.softened(2.5 * spread).stiffness

    def beyond_slack(self, residual: Array) -> Array:
        return residual - residual.clip(-self.slack, self.slack) if self.slack else residual

    def slope(self, residual: Array) -> Array:
        if self.quadratic:
            return residual if self.stiffness == 1 else self.stiffness * residual
        return slope(residual, *self)

    def value(self, residual: Array, force: Array) -> Array:
        """The loss if `force` is its slope there; for any other force, a lower bound."""
        reach = residual - self.slack * np.sign(force) if self.slack else residual
        return force * (reach - force * (0.5 / self.stiffness))

    def height(self, distance: float) -> float:
        """The loss at some distance past the slack, on its steeper side."""
        force = min(self.stiffness * float(distance), max(self.high, -self.low))
        return force * (distance - force * (0.5 / self.stiffness))

    def curvature(self, residual: Array, damping: float) -> Array:
        """The second derivative, raised where it is 0 the more, the nearer the bend is."""
        beyond = self.beyond_slack(residual)
        low, high = self.low / self.stiffness, self.high / self.stiffness
        distance = abs(beyond - beyond.clip(low, high))
        if self.slack:
            distance += np.maximum(self.slack - abs(residual), 0)
        reach = (high - low) / 2 if self.robust else self.slack
        nearness = damping * reach / (reach + distance)
        return self.stiffness * np.where(distance > 0, nearness, 1.0)


class Barrier(Loss):
    """A loss with corners, rounded off by a log barrier of weight 1 / stiffness.

    It is curved everywhere, so Newton steps foresee the corners that they are about to cross.
    """

    def slope(self, residual: Array) -> Any:
        return sum(side * (1 + z / (1 + root)) / 2 for side, z, root in self._hinges(residual))

    def curvature(self, residual: Array, damping: float) -> Any:
        bends = (side**2 / (root * (1 + root)) for side, _, root in self._hinges(residual))
        return self.stiffness / 4 * sum(bends)

    def _hinges(self, residual: Array) -> Iterator[tuple[float, Any, Any]]:
        for side in (self.high, self.low):
            z = (side * residual - abs(side) * self.slack) * (self.stiffness / 2)
            yield side, z, np.hypot(1, z)
