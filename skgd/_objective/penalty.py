"""The L1 and L2 penalties and the sign constraint, and their proximal operator.

The proximal step at a rate alpha is soft_threshold(theta, alpha l1) / (1 + alpha l2); see Parikh
and Boyd (2014), Proximal Algorithms. The formulas take arrays or, once compiled, numbers.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._data.columns import Columns
from .._data.matrix import Array
from .scaling import Scaling

STRONGEST = 1e150  # anything stronger also means "stay at 0", and this can still be squared


def soft_threshold(theta: Any, amount: Any, lowest: Any) -> Any:
    """Move towards 0 by at most `amount`, and not below `lowest`."""
    return np.maximum(theta - np.minimum(np.maximum(theta, -amount), amount), lowest)


def shrink(theta: Any, alpha: Any, l2: Any) -> Any:
    """The proximal step of L2 alone."""
    return theta / (1 + alpha * l2)


def prox(theta: Any, alpha: Any, l1: Any, l2: Any, lowest: Any) -> Any:
    """One proximal step."""
    return shrink(soft_threshold(theta, alpha * l1, lowest), alpha, l2)


def discounted_rates(total: Any, alpha: Any, l2: Any) -> Any:
    """The sum of the rates of repeated proximal steps, each shrunk by the later ones' L2."""
    decay = alpha * l2 + 1e-200  # keeps the limit as l2 tends to 0
    return alpha * (-np.expm1(-total / alpha * np.log1p(decay)) / decay)


class Penalty(NamedTuple):
    """sum(l1 |theta|) + sum(l2 theta^2) / 2, where theta is at least `lowest`.

    Attributes
    ----------
    l1, l2, lowest : float or array
        In the user's units, a strength may be shaped as ``coef_``. After `scaled`, all have one
        entry for each parameter.
    active : bool
        Whether there is any penalty or constraint.
    smooth : bool
        Whether there is neither an L1 term nor a constraint.
    """

    l1: Any = 0.0
    l2: Any = 0.0
    lowest: Any = -np.inf
    active: bool = False
    smooth: bool = True

    @classmethod
    def of(cls, l1: Any, l2: Any, positive: bool) -> Penalty:
        has_l1, has_l2 = np.count_nonzero(l1) > 0, np.count_nonzero(l2) > 0
        lowest = 0.0 if positive else -np.inf
        return cls(l1, l2, lowest, bool(has_l1 or has_l2 or positive), not (has_l1 or positive))

    def map(self, function: Callable[[Array], Array]) -> Penalty:
        """A penalty in the user's units, with the function applied to strengths that are arrays."""
        if not self.active:
            return self
        l1, l2 = (function(each) if np.ndim(each) else each for each in self[:2])
        return Penalty.of(l1, l2, self.lowest == 0)

    def narrow(self, columns: Columns | None) -> Penalty:
        """A penalty in the user's units, on the columns in use."""
        return self.map(columns.narrow) if columns else self

    def scaled(self, scaling: Scaling, degree: int) -> Penalty:
        """The same penalty on scaled parameters, beside a loss in y's unit to this degree."""
        inverse, unit, cost_unit = scaling.inverse_scale, scaling.y_scale, scaling.cost_unit or 1.0
        l1 = l2 = 0.0
        if not self.smooth:
            l1 = np.minimum(self.l1 * inverse / unit ** (degree - 1) / cost_unit, STRONGEST)
        if self.active:
            factor = (1.0 if degree == 2 else unit ** (1 - degree / 2)) / cost_unit**0.5
            l2 = np.minimum((self.l2**0.5 * factor * inverse) ** 2, STRONGEST)
        each = scaling.per_parameter
        return Penalty(each(l1, 0), each(l2, 0), each(self.lowest, -np.inf), *self[3:])

    def on(self, entries: Array | slice) -> Penalty:
        """The penalty on some of the parameters."""
        return Penalty(self.l1[entries], self.l2[entries], self.lowest[entries], *self[3:])

    def value(self, theta: Array) -> Any:
        if not self.active:
            return 0.0
        return np.vecdot(abs(theta), self.l1 + self.l2 / 2 * abs(theta))

    def prox(self, theta: Array, alpha: float) -> Array:
        if not self.active:
            return theta
        return shrink(theta, alpha, self.l2) if self.smooth else prox(theta, alpha, *self[:3])

    def repeated_prox(self, theta: Array, total: Array, alpha: float) -> Array:
        """Proximal steps at one rate until their rates add up to `total`, in closed form."""
        rates = discounted_rates(total, alpha, self.l2)
        return soft_threshold(theta * (1 - rates * self.l2), rates * self.l1, self.lowest)

    def pressure(self, slopes: Array) -> Array:
        """How hard a negative gradient pushes each coefficient from 0, where L1 may hold it."""
        return np.where(self.lowest == 0, slopes, abs(slopes))

    def subgradient(self, theta: Array, gradient: Array) -> Array:
        """The subgradient of least norm, given the gradient of all that is smooth."""
        at_zero = np.minimum(gradient - gradient.clip(-self.l1, self.l1), -self.lowest)
        return np.where(theta == 0, at_zero, gradient + self.l1 * np.sign(theta))
