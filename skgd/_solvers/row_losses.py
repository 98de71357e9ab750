"""The loss of one row, for compiled code that learns which loss it is only as it runs."""

import numpy as np

from .._data.matrix import Array
from .._objective import links, losses
from . import layout as at
from .jit import inlined, jitable

for _formula in (
    losses.clipped_derivative,
    losses.clipped_secant,
    links.tweedie_terms,
    links.tweedie_derivative,
    links.tweedie_secant,
    links.logistic_derivative,
    links.logistic_secant,
    links.margin_derivative,
    links.margin_secant,
):
    jitable(_formula)

_SOFTMAX_CURVATURE = links.Multinomial().typical_curvature(1.0)


@inlined
def row_loss(
    options: Array, y: float, eta: float, epsilon: float, log_total: float
) -> tuple[float, float, float]:
    """One target's loss, derivative and secant. `log_total` is log(sum(exp(eta))) of all."""
    family, a, b = options[at.FAMILY], options[at.CONSTANTS], options[at.CONSTANTS + 1]
    low, high = options[at.CONSTANTS + 2], options[at.CONSTANTS + 3]
    if family == at.RESIDUAL:
        if options[at.FINDS_EPSILON]:
            low, high = -epsilon, epsilon
        slope = losses.clipped_derivative(y, eta, a, b, low, high)
        value = abs(slope) * (abs(eta - y) - b - abs(slope) * (0.5 / a))
        return value, slope, losses.clipped_secant(y, eta, slope, a)
    if family == at.TWEEDIE:
        shift = np.log(y) if y else eta  # from which the exponents are capped, in any units of y
        slope = links.tweedie_derivative(y, eta - shift, a, shift, 1.0)
        secant = links.tweedie_secant(y, eta - shift, slope, a, shift, 1.0)
        return _half_deviance(y, eta - shift, a, shift), slope, secant
    if family == at.LOGISTIC:
        slope = links.logistic_derivative(y, eta, 0.0)
        value = np.log1p(np.exp(-abs(eta))) + max(eta, 0.0) - y * eta
        return value, slope, links.logistic_secant(y, eta, slope, 0.0)
    if family == at.MARGIN:
        slope = links.margin_derivative(y, eta, a, b)
        value = abs(slope) * (1 - (2 * y - 1) * eta - abs(slope) * (0.5 / a))
        return value, slope, links.margin_secant(y, eta, slope, a, b)
    return y * (log_total - eta), np.exp(eta - log_total) - y, _SOFTMAX_CURVATURE


@inlined
def _half_deviance(y: float, excess: float, power: float, shift: float) -> float:
    rising, falling = links.tweedie_terms(y, excess, power, shift, 1.0)
    if power == 1:
        return rising - y - y * excess
    if power == 2:
        return excess + falling - 1
    exact = y ** (2 - power)
    return (rising - exact) / (2 - power) + (falling - exact) / (power - 1)
