"""The coordinates of a descent, and the way to and from the user's units."""

from typing import Any, NamedTuple

import numpy as np

from .._data.blocks import EPS, Array, Matrix, reciprocal, transposed_product
from .._data.summary import Summary
from .penalty import Penalty


class Frame(NamedTuple):
    """Rows are seen as z = [(x - center) * gain, bias], and y as (y - y_center) / y_unit.

    Parameter vectors have the intercept last. X is never rewritten: the frame is folded into
    the parameters on the way in and into the gradient on the way out. A gain of 0 removes a
    column, and a bias of 0 the intercept.
    """

    center: Array
    gain: Array
    bias: float
    y_center: float = 0.0
    y_unit: float = 1.0

    @classmethod
    def raw(cls, n_features: int, intercept: bool) -> "Frame":
        return cls(np.zeros(n_features), np.ones(n_features), float(intercept))

    @classmethod
    def standard(
        cls, summary: Summary, n_features: int, target: int, intercept: bool, precision: Array
    ) -> "Frame":
        """Mean 0 and variance 1 with an intercept; root mean square 1 without."""
        mean, spread = summary.mean[:n_features], summary.spread[:n_features]
        y_mean, y_spread = summary.mean[n_features + target], summary.spread[n_features + target]
        if not intercept:
            gain = reciprocal(np.hypot(mean, spread))
            return cls(np.zeros(n_features), gain, 0.0, 0.0, np.hypot(y_mean, y_spread) or 1.0)
        gain = reciprocal(spread * (spread > precision / 2 * abs(mean)))
        return cls(mean, gain, 1.0, y_mean, y_spread or EPS * abs(y_mean) or 1.0)

    def predict(self, X: Matrix, theta: Array) -> Array:
        """Z theta."""
        coef = theta[:-1] * self.gain
        prediction = X @ coef
        prediction += self.bias * theta[-1] - self.center @ coef
        return prediction

    def pull(self, X: Matrix, force: Array) -> Array:
        """Z' force."""
        total_force, pull = force.sum(), np.empty(len(self.gain) + 1)
        np.multiply(
            transposed_product(X, force) - total_force * self.center, self.gain, out=pull[:-1]
        )
        pull[-1] = self.bias * total_force
        return pull

    def target(self, y: Any) -> Any:
        return (y - self.y_center) / self.y_unit

    def on(self, columns: Array) -> "Frame":
        """The frame of some of the columns."""
        return self._replace(center=self.center[columns], gain=self.gain[columns])

    def to_user(self, theta: Array) -> Array:
        """[coef, intercept] in the user's units, for one vector or for rows of them."""
        params = theta * self.y_unit
        params[..., :-1] *= self.gain
        params[..., -1] *= self.bias
        params[..., -1] += self.y_center - params[..., :-1] @ self.center
        return params

    def from_user(self, params: Array) -> Array:
        theta = params.copy()
        theta[:-1] *= reciprocal(self.gain)
        theta[-1] = self.bias * (params[-1] - self.y_center + params[:-1] @ self.center)
        return theta / self.y_unit

    def penalty(self, l1: float, l2: float, positive: bool, degree: int) -> Penalty:
        """The user's penalty in this frame, for a loss measured in y_unit ** degree."""
        if not (l1 or l2 or positive):
            return Penalty.none(len(self.gain) + 1)
        gain = np.append(self.gain, 0.0)
        l1_each = l1 * gain / self.y_unit ** (degree - 1)
        l2_each = (l2**0.5 * self.y_unit ** (1 - degree / 2) * gain) ** 2
        lowest = np.full(len(gain), 0.0 if positive else -np.inf)
        lowest[-1] = -np.inf
        # Anything this strong means "stay at 0", and has to stay finite when multiplied.
        return Penalty(
            np.minimum(l1_each, 1e150),
            np.minimum(l2_each, 1e150),
            lowest,
            True,
            not (l1 or positive),
        )
