"""What the adaptive learner measures of one target, and the rates that follow from it."""

from typing import Any

import numpy as np

from .._objective.losses import KINK
from .._solvers.jit import inlined
from .._solvers.pilot import EFFICIENT
from . import layout as at

# How far a first step moves the linear predictor, in the units that `set_rate` gives for each kind
# of loss. Held-out scores on real tables change little for a factor of 1.5.
_REACH, _ROBUST_REACH, _LOG_REACH, _LOGIT_REACH, _MARGIN_REACH = 0.45, 0.9, 0.45, 0.8, 0.4
_MOST_GAIN = 30.0  # on the rate of a model that fits well; beyond it, every step is a whole one
_CLIP = 3.0  # times a running mean: the most that one row counts for in it
_LONG_RUN = 3.0  # times a row's share of a plain mean, so that the first, poor fits fade
_TIE = 1e-12  # a relative difference that is only rounding
_STD_PER_DISTANCE = 1.27  # for normal residuals, clipped so
_INTERCEPT_RATE = 2.0  # times a column's, and at most times Newton's
_TINY = 1e-300


@inlined
def measure_y(stream: Any, target: Any, y: float, share: float, recent: float) -> None:
    """Update y's mean, standard deviation and spread."""
    gap, std = y - target.y_mean, target.y_std
    size = max(std, abs(gap), _TINY)
    target.y_mean += share * gap
    target.y_std = size * np.sqrt((1 - share) * ((std / size) ** 2 + share * (gap / size) ** 2))
    target.change, target.previous = abs(y - target.previous) if stream.rows > 1 else 0.0, y
    if not stream.is_robust:
        target.spread += recent * (target.change / np.sqrt(2) - target.spread)


@inlined
def starts(stream: Any, target: Any, y: float, offset: float) -> bool:
    """Whether the row is only measured, since no step could be taken in unknown units."""
    n = int(target.n_first)
    if n >= at.N_FIRST:
        return False
    places = stream.has_intercept and stream.rows == n + 1  # unless it goes on from a model
    if stream.is_robust:
        target.first[n], target.n_first = y - target.eta + target.intercept, n + 1
        _sort(target.first, n + 1)
        if places:
            target.intercept = target.first[(n + 1) // 2]
        if n + 1 == at.N_FIRST:
            size = _typical_size(target.first, target.intercept)
            target.distance = target.spread = min(size, target.spread or size)
        return True
    if stream.has_intercept and stream.family == at.TWEEDIE:
        target.n_first += y > 0
        target.first[0] += np.exp(offset)  # the exposure so far
        # Until there is a y above 0, the next one is taken to be a half.
        target.intercept = np.log((stream.rows * target.y_mean or 0.5) / target.first[0])
        return True
    target.n_first = at.N_FIRST
    if places and stream.family == at.RESIDUAL:
        target.intercept = y
        return True
    return False


@inlined
def set_epsilon(target: Any, y: float) -> None:
    """Huber's, for the size of the recent residuals."""
    target.epsilon = EFFICIENT * _STD_PER_DISTANCE * (target.distance or abs(target.eta - y))


@inlined
def measure_loss(
    stream: Any, target: Any, y: float, slope: float, distance: float, recent: float
) -> None:
    """Update the typical derivative and distance. A blown-up prediction hardly moves them."""
    if not stream.is_robust:
        miss = abs(y - target.y_mean)  # as large an error is y's doing, not the model's
        target.slope = _running(target.slope, abs(slope), recent, miss * _unit(stream, target))
        if slope:
            least = miss if stream.family == at.RESIDUAL else 1.0
            target.distance = _running(target.distance, distance, recent, least)
    elif slope:
        # The long-run mean ignores ties, and keeps a run of outliers from raising the recent one.
        if target.change or not target.spread:
            share = _LONG_RUN * max(1 / stream.rows, stream.fading)
            target.spread = _running(target.spread, distance, min(share, recent), 0.0)
        # However many rows are ties, another may count for as much as that.
        distance, least = min(distance, _CLIP * target.spread), target.spread / _CLIP
        target.distance = _running(target.distance, distance, recent, least)
        has_corner = stream.constants[0] >= KINK  # whose slopes do not depend on the residual
        target.slope = _running(target.slope, abs(slope), recent, has_corner * abs(slope))


@inlined
def set_rate(stream: Any, target: Any) -> None:
    """The rate, which is higher where the model fits y better than a constant does."""
    if stream.family == at.RESIDUAL:
        gain = min(max(target.spread / target.distance, 1.0), _MOST_GAIN)
        rate = (_ROBUST_REACH if stream.is_robust else _REACH * gain) * target.distance
        rate *= _balance(stream) / target.slope
    elif stream.family == at.TWEEDIE:
        rate = _LOG_REACH / (max(target.y_std, target.y_mean) * _unit(stream, target))
    else:
        gain = min(max(np.sqrt(2) * target.spread / target.slope, 1.0), _MOST_GAIN)
        std = max(target.y_std, 1 / np.sqrt(stream.rows + 3))  # as if a class had been seen once
        reach = _MARGIN_REACH if stream.family == at.MARGIN else _LOGIT_REACH
        rate = reach * gain / np.sqrt(std / 2)
    target.rate = rate / np.sqrt(stream.mean_count)


@inlined
def intercept_rate(stream: Any, target: Any, share: float) -> float:
    """Near Newton's, so that the intercept stands for all the rows even if they are sorted."""
    rate = min(target.rate * np.sqrt(share), share * target.distance / target.slope)
    return stream.has_intercept * _INTERCEPT_RATE * rate


@inlined
def longest_step(stream: Any, target: Any, distance: float) -> float:
    """The way to the target; but towards an outlier, little more than undoes the row's X w."""
    if not stream.is_robust:
        return distance
    return min(distance, abs(target.eta - target.intercept) + _CLIP * target.spread)


@inlined
def evenly_damped(stream: Any, target: Any, slope: float, damping: float, recent: float) -> float:
    """A step's damping, with the shallow side of a quantile damped as much as the steep one.

    Or else the rare, long steps would lose more, and draw the quantile towards the median.
    """
    low, high = -stream.constants[2], stream.constants[3]
    if not stream.is_robust or low == high:
        return damping
    share = min(recent * abs(slope) / target.slope, 0.5)
    if abs(slope) == max(low, high):
        target.steep_damping = _running(target.steep_damping, damping, share, 1.0)
        return damping
    target.shallow_damping = _running(target.shallow_damping, damping, share, 1.0)
    ratio = target.steep_damping / target.shallow_damping if target.steep_damping else 1.0
    return damping * min(max(ratio, min(low, high) / max(low, high)), 1.0)


@inlined
def scale_weight(stream: Any, target: Any, y: float, slope: float) -> float:
    """What a row counts for in its columns' scales: its derivative over the mean one, up to 1.

    Under a log link the curvature grows with y, so a y above the usual ones may count for more.
    """
    most = 1.0
    if stream.family == at.TWEEDIE and y and target.y_mean:
        usual = max(target.y_mean, target.y_std * (target.y_std / target.y_mean))
        most = max(y / usual, 1.0)
    return min(abs(slope) / target.slope, most)


@inlined
def _unit(stream: Any, target: Any) -> float:
    """The loss's derivative for an error of 1 at y's mean."""
    if stream.family != at.TWEEDIE or stream.constants[0] == 1:
        return 1.0
    return (target.y_mean or 1.0) ** (1 - stream.constants[0])


@inlined
def _running(mean: float, value: float, share: float, least: float) -> float:
    return mean + share * (min(value, _CLIP * max(mean, least)) - mean) if mean else value


@inlined
def _balance(stream: Any) -> float:
    """The derivative's mean size over its root mean square, at a quantile; otherwise 1."""
    low, high = -stream.constants[2], stream.constants[3]
    return 2 * np.sqrt(low * high) / (low + high) if low != high else 1.0


@inlined
def _typical_size(values: Any, center: float) -> float:
    """The lower median of the values' distances from a center, ties aside. It erases them."""
    n_ties = 0
    for i in range(len(values)):
        size = abs(values[i] - center)
        values[i] = size if size > _TIE * abs(center) else 0.0
        n_ties += not values[i]
    _sort(values, len(values))
    size = values[(n_ties + len(values) - 1) // 2]
    for i in range(len(values)):
        values[i] = 0.0
    return size


@inlined
def _sort(values: Any, n: int) -> None:
    for end in range(1, n):
        for i in range(end, 0, -1):
            a, b = values[i - 1], values[i]
            values[i - 1], values[i] = min(a, b), max(a, b)
