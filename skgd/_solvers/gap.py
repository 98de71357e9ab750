"""The optimality gap, (J - min J) / min J, and the checks of a solver's claim on the rows."""

from math import inf
from typing import Any

import numpy as np

from .._data.matrix import EPS, Array, reciprocal
from .._data.moments import is_far
from .._data.root import with_root
from .._data.source import Block
from .._objective.losses import Loss
from .._objective.objective import Data, Objective
from .._objective.penalty import Penalty
from .curvature import constant_hessian
from .linalg import FAINT, NEARLY_NULL, Spectrum
from .loop import Iterate

_SAFE_ROUNDING = 1e-8  # of a prediction, relative to the residuals: it cannot show in J
_HARMLESS = 1e-5  # a change of a coefficient, relative to the residuals
_CLOSE_FIT = 1e-3  # a residual, relative to y's scale, beside which rounding is judged at least
_SMALL_ROW = 1e-9  # beside the rows' root mean square: only a huge row makes the others so small
_OUTLIER = 10.0  # a residual, in robust scales of y
_SIGNIFICANT = 4.0  # standard errors, which noise exceeds one time in 16,000


def exact_fit_floor(objective: Objective) -> float:
    """The J below which a fit counts as exact, where a gap relative to min J has no meaning."""
    return objective.loss.at_residual(EPS**0.5)


def outlier_cost(loss: Loss) -> float:
    """The most that one row counts for in a `truncated` J."""
    return loss.at_residual(_OUTLIER) if loss.robust else inf


def assess(
    objective: Objective,
    theta: Array,
    cost: Any,
    excess: Any,
    truncated: float | None = None,
    ignored: Any = 0.0,
) -> Iterate:
    """An iterate, from an estimate of J - min J. With several targets, its gap is the widest.

    `truncated` is J without the part that gross outliers add. They add the same to any sensible
    fit, and would make a poor one look close.
    """
    rounding = objective.loss.at_residual(objective.rounding(theta))
    floor = exact_fit_floor(objective)
    excess = np.maximum(np.minimum(excess, cost) - rounding, 0.0)
    least = np.maximum((cost if truncated is None else truncated) - excess, 0.0)
    gap, forgone = excess / (least + floor), ignored / (np.maximum(least - ignored, 0.0) + floor)
    if gap.ndim:
        gap, forgone = gap.max(), forgone.max()
    return Iterate(theta, cost, float(gap), least + floor, float(forgone))


def drop_unresolved(theta: Array, cost: Any) -> Array:
    """Set to 0 the coefficients that are no more than a factorisation's rounding.

    J cannot tell. But a column that only very light rows have is scaled up so far that the rounding
    would be a huge coefficient in the user's units.
    """
    rounding = 16 * EPS * (1 + abs(theta).sum(axis=-1))
    least = np.clip(_HARMLESS * np.sqrt(cost), rounding, 256 * rounding)[..., None]
    return np.where(abs(theta) > least, theta, 0.0)


def check_on_rows(objective: Objective, penalty: Penalty, now: Iterate) -> tuple[Any, float]:
    """J of the coefficients, and the gap that `predict`'s rounding and constant columns hide.

    It takes a pass, but only if columns were left out as constant, or the coefficients are large
    enough for their rounding to matter. `penalty` is in the user's units.
    """
    scaling, loss, moments = objective.scaling, objective.loss, objective.data.moments
    d, target = len(scaling.center), objective.target
    constant = np.flatnonzero((scaling.inverse_scale == 0) & (moments.std[:d] > 0))
    terms = abs(now.theta) @ scaling.per_parameter(
        1 + abs(scaling.center) * scaling.inverse_scale, 0
    )
    if np.all(loss.at_residual(EPS * terms / _SAFE_ROUNDING) <= now.cost) and not len(constant):
        return now.cost, 0.0

    params, inverse = scaling.to_user(now.theta), reciprocal(moments.std[constant])

    coef, origin = params[..., :-1].T, scaling.center * is_far(moments.mean[:d], moments.std[:d])

    def of_block(block: Block) -> tuple[Array, ...]:
        X, y = block.X.as_float(), scaling.target(block.y[:, target])
        offset = block.y[:, -1] if loss.has_offset else 0
        eta = scaling.predictor(X @ coef + params.T[-1]) + offset
        values, derivative = loss.evaluate(y, eta)
        predicted = value = block.total(values)
        if origin.any():  # whose products round away digits that the coefficients have
            eta = scaling.predictor(X.shifted(origin) @ coef + (params.T[-1] + origin @ coef))
            value = block.total(loss.value(y, eta + offset))
        Z = X.columns(constant).shifted(scaling.center[constant]).toarray() * inverse
        derivative = derivative.reshape(len(y), -1)
        weighted = block.weigh(derivative) / moments.total
        slopes, slope_variance = Z.T @ weighted, (Z**2).T @ weighted**2
        curvature, variance = block.total(Z**2) / moments.total, (weighted * derivative).sum(axis=0)
        return np.array([value, predicted]), slopes, slope_variance, curvature, variance

    values, slopes, slope_variance, curvature, variance = objective.data.rows.reduce(of_block)
    cost, predicted = values / moments.total + objective.penalty.value(now.theta)
    rise = (predicted - now.cost) / (now.normaliser + loss.at_residual(_CLOSE_FIT))

    # A score test of each constant column, against the penalty that its coefficient would meet.
    weakest = (
        np.min(np.atleast_2d(each), axis=0) / (scaling.cost_unit or 1) for each in penalty[:2]
    )
    l1, l2 = (np.broadcast_to(strength, d)[constant] for strength in weakest)
    slopes = abs(slopes) - (l1 * inverse)[:, None] / scaling.y_scale ** (loss.degree - 1)
    ridge = (l2 * inverse**2)[:, None] * scaling.y_scale ** (2 - loss.degree)
    is_real = (slopes > _SIGNIFICANT * np.sqrt(slope_variance)) & _is_inexact(objective, now)
    shares = slopes**2 * reciprocal((curvature[:, None] + ridge) * variance) * is_real
    return cost, max(float(np.max(rise)), _as_gap(shares.max(initial=0)))


def unresolved_gap(objective: Objective, penalty: Penalty, now: Iterate) -> float:
    """The gap that may hide along directions that were taken to change no prediction.

    One huge row can leave the others below the rounding of every sum. Scaling rows never changes
    the true rank, so if scaling the huge ones down raises it, the others might be fitted better: at
    best exactly. `penalty` is in the user's units.
    """
    if now.null is None or not np.any(_is_inexact(objective, now)):
        return 0.0
    data, null = objective.data, abs(now.null * objective.scaling.inverse_scale)
    mean, std = (each[: len(null)][null > 0] for each in (data.moments.mean, data.moments.std))
    if np.allclose(std**2, mean * (1 - mean), atol=0):  # indicators, which have no huge rows
        return 0.0

    def of_block(block: Block) -> Array:
        sizes = block.X.map(np.abs) @ null
        is_small = (sizes > 0) & (sizes < _SMALL_ROW)
        return block.total(np.column_stack([np.ones(len(sizes)), is_small, is_small * sizes]))

    total, small, size = data.rows.reduce(of_block)
    if not small:
        return 0.0

    def even_out(block: Block) -> Block:
        ratios = block.X.map(np.abs) @ null / (size / small)
        return block._replace(weight=block.weigh(np.maximum(ratios, 1) ** -2))

    rows = data.rows.map(even_out)
    own, even = (
        _spectrum(each, objective, penalty) for each in (data, Data(rows, with_root(rows)))
    )
    is_linear = objective.loss.quadratic and penalty.smooth
    resolved = ~own.is_null & (is_linear | (own.singular > NEARLY_NULL))
    real = ~(even.is_null | even.is_noisy) & (even.singular > FAINT)
    return _as_gap(small / total) if real.sum() > resolved.sum() else 0.0


def _spectrum(data: Data, like: Objective, penalty: Penalty) -> Spectrum:
    ridge = Objective.least_squares(data, 0, penalty, bool(like.scaling.intercept))
    return constant_hessian(ridge, factored=True).factored().spectrum


def _is_inexact(objective: Objective, now: Iterate) -> Any:
    return now.cost > objective.loss.at_residual(objective.rounding(now.theta)) + EPS


def _as_gap(share: float) -> float:
    """The gap, if this share of J could be gained."""
    return float(share / max(1 - share, EPS))
