"""The L1 and L2 penalties and the sign constraint, with one strength for each parameter."""

from typing import Any, NamedTuple

import numpy as np

from .._data.blocks import Array


def pull_in(theta: Any, amount: Any, lowest: Any) -> Any:
    """Move towards 0 by at most `amount`, and not below `lowest`."""
    return np.maximum(theta - np.minimum(np.maximum(theta, -amount), amount), lowest)


def shrink(theta: Any, rate: Any, l1: Any, l2: Any, lowest: Any) -> Any:
    """One proximal step, for arrays or, once compiled, for numbers."""
    return pull_in(theta, rate * l1, lowest) / (1 + rate * l2)


def penalty_span(total: Any, rate: Any, l2: Any) -> Any:
    """The sum of the rates of repeated proximal steps, each discounted by the later shrinkage."""
    decay = rate * l2 + 1e-200  # keeps the limit as l2 tends to 0
    return rate * (-np.expm1(-total / rate * np.log1p(decay)) / decay)


def shrink_repeatedly(
    theta: Array, total: Array, rate: float, l1: Array, l2: Array, lowest: Array
) -> Array:
    """Proximal steps at one rate until their rates add up to `total`, in closed form."""
    span = penalty_span(total, rate, l2)
    return pull_in(theta * (1 - span * l2), span * l1, lowest)


class Penalty(NamedTuple):
    """sum(l1 |theta|) + sum(l2 theta^2) / 2, where theta is at least `lowest`.

    Attributes
    ----------
    l1, l2, lowest : array
        One entry for each parameter.
    active : bool
        Whether there is any penalty or constraint.
    smooth : bool
        Whether there is neither an L1 term nor a constraint.
    """

    l1: Array
    l2: Array
    lowest: Array
    active: bool
    smooth: bool

    @classmethod
    def none(cls, size: int) -> "Penalty":
        zeros = np.zeros(size)
        return cls(zeros, zeros, np.full(size, -np.inf), False, True)

    def on(self, entries: Array | slice) -> "Penalty":
        """The penalty on some of the parameters."""
        return Penalty(self.l1[entries], self.l2[entries], self.lowest[entries], *self[3:])

    def value(self, theta: Array) -> Any:
        """The penalty of one parameter vector, or of each row of a matrix of them."""
        return abs(theta) @ self.l1 + (theta * theta) @ self.l2 / 2 if self.active else 0.0

    def shrink(self, theta: Array, rate: float) -> Array:
        if not self.active:
            return theta
        return theta / (1 + rate * self.l2) if self.smooth else shrink(theta, rate, *self[:3])

    def steepest(self, theta: Array, gradient: Array) -> Array:
        """The shortest subgradient, given the gradient of all that is smooth."""
        if self.smooth:
            return gradient
        at_zero = gradient - gradient.clip(-self.l1, self.l1)
        at_zero = np.minimum(at_zero, -self.lowest)
        return np.where(theta == 0, at_zero, gradient + self.l1 * np.sign(theta))
