"""Losses of generalised linear models, whose mean is a function of the linear predictor eta.

Each is half the unit deviance (McCullagh and Nelder, 1989). y is not scaled for them. Instead eta
is measured from that of y's mean, so that standardised zeros still predict the mean.
"""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._data.matrix import Array
from .._data.moments import Moments
from .losses import KINK, Formula, Loss, PiecewiseQuadratic
from .scaling import JointScaling, Scaling

_LARGEST = 200.0  # an exponent, whose powers can still be squared and summed
_LEAST_CURVATURE = (
    1e-18  # so that a row keeps some weight in the Hessian, however well it is fitted
)


class LinkLoss(Loss):
    """A loss that is no function of a residual."""

    of_residual, degree = False, 0

    @property
    def bounded(self) -> bool:
        return True

    def for_target(
        self, moments: Moments, d: int, target: Any, intercept: bool
    ) -> tuple[Loss, Scaling]:
        columns = Scaling.standard(moments, d, 0, intercept)
        column = slice(d, None) if self.joint else d + target
        loss = self.fitted(moments, column)
        return loss, loss.standard(columns, moments, column)

    def fitted(self, moments: Moments, column: Any) -> Any:
        """With what it needs to know of the y in this column of the moments."""
        return self

    @abstractmethod
    def standard(self, scaling: Scaling, moments: Moments, column: Any) -> Scaling:
        """The scaling, with the center and the unit that suit that y."""

    @abstractmethod
    def spread(self, moments: Moments, column: Any) -> float:
        """About how far eta is from where it should be, while the coefficients are 0."""

    def value(self, y: Array, eta: Array, derivative: Array | None = None) -> Array:
        return self.evaluate(y, eta)[0]

    @abstractmethod
    def evaluate(self, y: Array, eta: Array) -> tuple[Array, Array]: ...

    def derivative(self, y: Array, eta: Array) -> Array:
        derivative, _, constants = self.formula()
        return derivative(y, eta, *constants)

    def secant(self, y: Array, eta: Array, derivative: Array) -> Any:
        _, secant, constants = self.formula()
        return secant(y, eta, derivative, *constants)

    def at_residual(self, size: Any) -> Any:
        return self.typical_curvature(size) * size * size / 2


def capped_exp(eta: Array) -> Array:
    """exp, or nearly the largest number of eta's dtype."""
    return np.exp(np.minimum(eta, np.floor(np.log(np.finfo(eta.dtype).max))))


def tweedie_terms(y: Any, eta: Any, power: float, shift: float, factor: float) -> Any:
    """mu^(2 - power) and y mu^(1 - power), where mu = exp(eta)."""
    eta, largest = eta + shift, _LARGEST + abs(shift)
    rising = factor * np.exp(np.minimum((2 - power) * eta, largest))
    if power == 1:
        return rising, factor * y
    return rising, factor * y * np.exp(np.minimum((1 - power) * eta, largest))


def tweedie_derivative(y: Any, eta: Any, power: float, shift: float, factor: float) -> Any:
    """DL / d eta."""
    rising, falling = tweedie_terms(y, eta, power, shift, factor)
    return rising - falling


def tweedie_secant(y: Any, eta: Any, slope: Any, power: float, shift: float, factor: float) -> Any:
    """The greatest curvature between eta and log(y)."""
    rising, falling = tweedie_terms(y, eta, power, shift, factor)
    return np.maximum(rising, falling)


@dataclass(frozen=True)
class Tweedie(LinkLoss):
    """For a mean mu = exp(eta) and a variance that grows as mu^power: Poisson at 1, gamma at 2.

    L = y^(2-p) / ((1-p) (2-p)) - y mu^(1-p) / (1-p) + mu^(2-p) / (2-p), or its limit. It is taken
    at eta + `shift`, and multiplied by `factor`. `mean` is that of y, once it is known.
    """

    power: float
    shift: float = 0.0
    factor: float = 1.0
    mean: float = 1.0
    has_offset = True

    def evaluate(self, y: Array, eta: Array) -> tuple[Array, Array]:
        p = self.power
        rising, falling = tweedie_terms(y, eta, p, self.shift, self.factor)
        slope = rising - falling
        if p == 1:
            return slope - falling * (eta - np.log(y + (y == 0)) + self.shift), slope
        if p == 2:
            return rising * (eta - np.log(y) + self.shift) - slope, slope
        exact = self.factor * y ** (2 - p)
        return (rising - exact) / (2 - p) + (falling - exact) / (p - 1), slope

    def curvature(self, y: Array, eta: Array, damping: float) -> Array:
        rising, falling = tweedie_terms(y, eta, self.power, self.shift, self.factor)
        own = rising if self.power == 1 else (2 - self.power) * rising + (self.power - 1) * falling
        return own + _LEAST_CURVATURE * self.typical_curvature(0.0)

    def formula(self) -> Formula:
        return tweedie_derivative, tweedie_secant, (self.power, self.shift, self.factor)

    def typical_curvature(self, std: float) -> float:
        return self.factor * self.mean ** (2 - self.power)

    def peak_curvature(self, y: Array) -> Any:
        """Each row's greatest curvature on the way from the start to y, over the typical one."""
        start = np.exp(self.shift)
        return np.maximum(start, y) * start ** (1 - self.power) / self.mean ** (2 - self.power)

    def without_offset(self, y: Array, offset: Array) -> tuple[Array, Array]:
        """L(y, eta + offset) = weight L(other y, eta): that y, and the weight."""
        return y * capped_exp(-offset), capped_exp((2 - self.power) * offset)

    def fitted(self, moments: Moments, column: Any) -> Loss:
        # Only some rows of a stream may be all zeros, and then the next one is taken to be a 1.
        return replace(self, mean=float(moments.mean[column]) or 1 / (moments.n_rows + 1))

    def standard(self, scaling: Scaling, moments: Moments, column: Any) -> Scaling:
        offset = moments.mean[-1] + min(moments.std[-1], 2.0) ** 2 / 2  # log E exp, if it is normal
        center = (np.log(self.mean) - offset) * scaling.intercept
        return scaling._replace(y_center=center, y_scale=1.0, cost_unit=self.typical_curvature(0.0))

    def scaled(self, scaling: Scaling) -> Loss:
        return replace(self, shift=float(scaling.y_center), factor=1 / (scaling.cost_unit or 1.0))

    def spread(self, moments: Moments, column: Any) -> float:
        misplaced = abs(np.log(self.mean) - self.shift - moments.mean[-1])
        return float(np.hypot(moments.std[column] / self.mean, misplaced**0.5)) or 1.0


def logistic_derivative(y: Any, eta: Any, shift: float) -> Any:
    """The probability less y."""
    return 1 / (1 + np.exp(np.minimum(-eta - shift, _LARGEST))) - y


def logistic_secant(y: Any, eta: Any, slope: Any, shift: float) -> Any:
    """The greatest curvature."""
    return 0.25


def _shares(moments: Moments, columns: Any) -> Any:
    """The classes' shares of the rows, as if an absent class had half a row."""
    least = 0.5 / (moments.n_rows + 1)
    shares = moments.mean[columns]
    return np.where(shares <= 0, least, np.where(shares >= 1, 1 - least, shares))


class ClassLoss(LinkLoss):
    """A loss of a y that is 1 in a class and 0 outside it."""

    def spread(self, moments: Moments, column: Any) -> float:
        return 2.0  # so a model that knows nothing costs about a half


@dataclass(frozen=True)
class Logistic(ClassLoss):
    """L = log(1 + exp(eta)) - y eta, taken at eta + `shift`."""

    shift: float = 0.0
    needs_overlap = True

    def evaluate(self, y: Array, eta: Array) -> tuple[Array, Array]:
        eta = eta + self.shift
        size, is_positive = abs(eta), eta > 0
        total = 1 + np.exp(-size)
        value, slope = np.log(total), np.copysign(1 / total - 0.5, eta)
        value += size * (is_positive != y)
        slope += 0.5 - y
        return value, slope

    def curvature(self, y: Array, eta: Array, damping: float) -> Array:
        odds = np.exp(-abs(eta + self.shift))
        return odds / (1 + odds) ** 2 + _LEAST_CURVATURE

    def formula(self) -> Formula:
        return logistic_derivative, logistic_secant, (self.shift,)

    def typical_curvature(self, std: float) -> float:
        return 0.25

    def standard(self, scaling: Scaling, moments: Moments, column: Any) -> Scaling:
        share = _shares(moments, column)
        center = float(np.log(share / (1 - share))) * scaling.intercept
        return scaling._replace(y_center=center, y_scale=1.0, cost_unit=1.0)

    def scaled(self, scaling: Scaling) -> Loss:
        return replace(self, shift=float(scaling.y_center))


def multinomial_derivative(y: Array, eta: Array, shift: Any) -> Array:
    """The probabilities less y, for one row."""
    eta = eta + shift
    odds = np.exp(eta - eta.max())
    return odds / odds.sum() - y


def multinomial_secant(y: Array, eta: Array, slope: Array, shift: Any) -> float:
    """The greatest curvature."""
    return 0.5


@dataclass(frozen=True)
class Multinomial(ClassLoss):
    """L = log(sum(exp(eta))) - y'eta, where y and eta have a column for each class."""

    shift: Any = 0.0
    joint = needs_overlap = True

    def evaluate(self, y: Array, eta: Array) -> tuple[Array, Array]:
        logs, shares = _log_softmax(eta + self.shift)
        return -np.einsum("ij,ji->j", logs, y), shares.T - y

    def derivative(self, y: Array, eta: Array) -> Array:
        return softmax(eta + self.shift) - y

    def curvature(self, y: Array, eta: Array, damping: float) -> Array:
        """The probabilities p, of which the second derivative is diag(p) - p p'."""
        return softmax(eta + self.shift) + _LEAST_CURVATURE

    def probabilities(self, y: Array, derivative: Array) -> Array:
        """`curvature`, where the derivative is known."""
        return derivative + y + _LEAST_CURVATURE

    def formula(self) -> Formula:
        return multinomial_derivative, multinomial_secant, (self.shift,)

    def typical_curvature(self, std: float) -> float:
        return 0.5  # the greatest (Böhning, 1992)

    def standard(self, scaling: Scaling, moments: Moments, column: Any) -> Scaling:
        logs = np.log(_shares(moments, column))
        center = (logs - logs.mean()) * scaling.intercept
        return JointScaling(*scaling[:3], center, 1.0, 1.0)

    def scaled(self, scaling: Scaling) -> Loss:
        return replace(self, shift=scaling.y_center)


def softmax(eta: Array) -> Array:
    """Each row's probabilities."""
    return _log_softmax(eta)[1].T


def log_probabilities(eta: Array) -> Array:
    """Their logs. One column of eta stands for two classes, of which the first has an eta of 0."""
    return _log_softmax(eta if eta.shape[1] > 1 else np.hstack([np.zeros_like(eta), eta]))[0].T


def _log_softmax(eta: Array) -> tuple[Array, Array]:
    """The logs of the probabilities, and those, with a row for each class: NumPy's fast way."""
    logs = np.ascontiguousarray(eta.T)
    logs = logs - logs.max(axis=0)
    shares = np.exp(logs)
    total = shares.sum(axis=0)
    logs -= np.log(total)
    shares /= total
    return logs, shares


def margin_derivative(y: Any, eta: Any, peak: float, low: float) -> Any:
    """DL / d eta."""
    sign = 2 * y - 1
    return sign * np.minimum(np.maximum(peak * (sign * eta - 1), low), 0.0)


def margin_secant(y: Any, eta: Any, slope: Any, peak: float, low: float) -> Any:
    """The curvature with which a step ends at a margin of 1."""
    return abs(slope) / np.maximum(1 - (2 * y - 1) * eta, _LEAST_CURVATURE)


@dataclass(frozen=True)
class Margin(ClassLoss):
    """A loss of how far the margin, eta for a y of 1 and -eta for a y of 0, falls short of 1."""

    base: Any
    flat_bottom = True

    @classmethod
    def of(cls, peak: float, steepest: float, smooth: bool) -> Margin:
        return cls(
            PiecewiseQuadratic(peak, 0.0, -steepest, 0.0, smooth=smooth, robust=steepest < np.inf)
        )

    @property
    def smooth(self) -> bool:  # type: ignore[override]
        return self.base.smooth

    @property
    def bounded(self) -> bool:
        return self.base.robust

    def value(self, y: Array, eta: Array, derivative: Array | None = None) -> Array:
        sign = 2 * y - 1
        return self.base.value(1.0, sign * eta, None if derivative is None else sign * derivative)

    def evaluate(self, y: Array, eta: Array) -> tuple[Array, Array]:
        return Loss.evaluate(self, y, eta)

    def derivative(self, y: Array, eta: Array) -> Array:
        sign = 2 * y - 1
        return sign * self.base.derivative(1.0, sign * eta)

    def curvature(self, y: Array, eta: Array, damping: float) -> Array:
        return self.base.curvature(1.0, (2 * y - 1) * eta, damping)

    def formula(self) -> Formula:
        return margin_derivative, margin_secant, (self.base.peak, self.base.low)

    def at_residual(self, size: Any) -> Any:
        return self.base.at_residual(size)

    def typical_curvature(self, std: float) -> float:
        return self.base.typical_curvature(std)

    def spread(self, moments: Moments, column: Any) -> float:
        return 1.0

    def standard(self, scaling: Scaling, moments: Moments, column: Any) -> Scaling:
        return scaling._replace(y_center=0.0, y_scale=1.0, cost_unit=1.0)

    def scaled(self, scaling: Scaling) -> Loss:
        return self

    def smoothed(self, width: float) -> Loss:
        base = self.base if self.smooth else self.base.smoothed(width)
        return self if base is self.base else Margin(base)

    def with_barrier(self, weight: float) -> Loss:
        return Margin(self.base.with_barrier(weight))

    def corners(self, y: Array) -> tuple[Array, Any, Any]:
        return 2 * y[None] - 1, self.base.low * y, self.base.low * (y - 1)


# Each loss of one class against the rest, by name (Zhang, 2004, for the modified Huber loss).
CLASS_LOSSES: dict[str, Loss] = {
    "log_loss": Logistic(),
    "hinge": Margin.of(KINK, 1.0, smooth=False),
    "squared_hinge": Margin.of(2.0, np.inf, smooth=True),
    "modified_huber": Margin.of(2.0, 4.0, smooth=True),
}
