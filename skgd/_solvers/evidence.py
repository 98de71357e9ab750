"""The penalty in the data's units, and the choice of an L2 strength from the data.

A ridge penalty mu is a normal prior on the coefficients. With the noise at its likeliest, n rows
have the log marginal likelihood, or evidence (Bishop, 2006, section 3.5),

    -n / 2 log Q(mu) - 1 / 2 sum(log(1 + s / mu)),   Q(mu) = min |A w - b|^2 + mu |w|^2,

where s are the eigenvalues of A A'. A root has all that this needs. Where a root would cost too
much, held-out rows choose instead.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import eigvalsh_tridiagonal, lapack

from .._data.census import TALL, may_be_few
from .._data.columns import Columns
from .._data.folds import folds_by_value
from .._data.matrix import Array
from .._data.median import median
from .._data.moments import column_moments
from .._data.source import Block
from .._objective.links import ClassLoss, Tweedie
from .._objective.objective import Data, Objective
from .._objective.penalty import Penalty
from .._objective.scaling import Scaling
from .curvature import constant_hessian
from .least_squares import conjugate_steps, direct_steps
from .outliers import DOMINATED, typical_sizes
from .select import root_for_penalty
from .settings import Settings

# Strengths over the largest eigenvalue: from one that leaves nothing to one within its rounding.
_GRID = np.logspace(3, -13, 129)
_FOLDS, _HELD_OUT_ROWS = 5, 1000  # folds are used until they hold so many rows
_STRIDE, _MOST_STRIDES = 4.0, 16  # between the strengths that held-out rows try
# The numbers' share of the levels' strength, if they go nearly free: the least that each way of
# choosing can resolve. Held-out rows must show them to be better by more than chance.
_FREE_BY_EVIDENCE, _FREE_BY_VALIDATION, _CLEARLY_BETTER = 1e-6, 1e-12, 0.05
_DOMINANT = 1e3  # times the median variance: such a column would start the search on a plateau
_CG_STEPS, _ACCURACY = 30, 1e-3  # of a fit that has only to be scored
_FIRST_CLIP, _CLIP, _MOST_CLIPS = 8.0, 2.0, 10  # in median deviations of y; in noise deviations
_SPREAD = 0.1  # of ordinary values, beside their size: a low guess, since it only has to be above 0
_CLASSES = 3  # the commonest, which choose for all
_LEAST_FOR_CLASSES = 0.01  # over the number of rows
_SETTLED = 0.9  # the ratio of two noise levels, from which more clipping changes little


class _Choice(NamedTuple):
    """A ridge strength for squared error, and the noise's standard deviation in y's units.

    `misfit` is the log of the error that the strength was chosen by, to compare choices with.
    """

    strength: Any
    noise: float
    misfit: float = 0.0


def is_tall(data: Data) -> bool:
    """Whether least squares is safe without a penalty."""
    moments, d = data.moments, data.rows.n_features
    if not may_be_few(moments.n_rows, data.rows):
        return True
    in_use = int(np.count_nonzero(Scaling.standard(moments, d, 0, True).inverse_scale))
    return in_use <= TALL or moments.n_rows >= TALL * in_use


def resolve_penalty(
    data: Data, target: Any, settings: Settings, columns: Columns | None = None
) -> Penalty:
    """One target's penalty on all the user's columns, of which the data may have only some."""
    penalty = settings.penalty.map(lambda each: each[target] if each.ndim > 1 else each)
    l1, l2 = penalty[:2]
    is_needed = (
        not is_tall(data) or isinstance(settings.loss, ClassLoss) if settings.choose_l2 else False
    )
    choose = is_needed and not np.any(l1)
    if not choose and not settings.has_unitless_strength:
        return penalty
    scales: Any = column_scales(data) if any(settings.unitless) else 1.0
    if choose:
        l2 = _choose_l2(data, target, scales if settings.unitless[1] else 1.0, settings)
    if columns and np.ndim(scales):
        scales = columns.widen(scales, fill=1.0)
    l1_scale, l2_scale = (scales if each else 1.0 for each in settings.unitless)
    l1, l2 = l1 * l1_scale if np.any(l1) else 0.0, l2 * l2_scale**2 if np.any(l2) else 0.0
    return Penalty.of(l1, l2, penalty.lowest == 0)


def column_scales(data: Data) -> Any:
    """What a penalty without units measures each column by; just 1 if it is 1 for all."""
    if "scales" not in data.cache:
        scales = data.census.scales(data.moments)
        data.cache["scales"] = 1.0 if (scales == 1).all() else scales
    return data.cache["scales"]


def _choose_l2(data: Data, target: int, scales: Any, settings: Settings) -> float:
    """The strength for squared error, times the loss's curvature at the size of the noise."""
    has_root = data.moments.root is not None or root_for_penalty(data.rows)
    choose: Callable[..., _Choice] = _by_evidence if has_root else _by_validation
    if data.rows.groups:
        choose = partial(_for_frame, choose, _FREE_BY_EVIDENCE if has_root else _FREE_BY_VALIDATION)
    if isinstance(settings.loss, ClassLoss):
        return _for_classes(choose, data, target, scales, settings)
    if isinstance(settings.loss, Tweedie):
        return _for_counts(choose, data, target, scales, settings)
    if settings.loss.robust:
        strength, noise, _ = _without_outliers(choose, data, target, scales, settings.fit_intercept)
    else:
        strength, noise, _ = choose(data, target, scales, settings.fit_intercept)
    if settings.epsilon is None or not noise:  # Huber's automatic epsilon lies beyond the noise
        return strength
    return strength * settings.loss.typical_curvature(noise)


def _for_frame(
    choose: Callable[..., _Choice],
    share: float,
    data: Data,
    target: int,
    scales: Any,
    intercept: bool,
) -> _Choice:
    """One strength for all, or the numbers nearly free as in a mixed model, if they are few.

    Levels that tell nothing call for a strength that would erase the difference of two numbers.
    """
    shared, shares = choose(data, target, scales, intercept), np.full(data.rows.n_features, share)
    for group in data.rows.groups:
        shares[group] = 1.0
    if not 0 < TALL * np.count_nonzero(shares < 1) <= data.moments.n_rows:
        return shared
    apart = choose(data, target, scales * shares**0.5, intercept)
    is_better = apart.misfit < shared.misfit - _CLEARLY_BETTER
    return apart._replace(strength=apart.strength * shares) if is_better else shared


def _for_classes(
    choose: Callable[..., _Choice], data: Data, target: Any, scales: Any, settings: Settings
) -> float:
    """Never 0, so that classes that can be separated have a minimum."""
    moments, loss = data.moments, settings.loss
    if is_tall(data):
        # A few huge values must not bring a penalty on the ordinary ones.
        typical, ratios = typical_sizes(data)
        if not settings.unitless[1] or ratios.max() <= DOMINATED:
            return 1 / moments.n_rows
        return (
            np.where(ratios > DOMINATED, np.minimum(_SPREAD * typical / scales, 1) ** 2, 1)
            / moments.n_rows
        )
    shares = moments.mean[data.rows.n_features :]
    strengths = []
    for each in np.argsort(-shares, kind="stable")[:_CLASSES] if loss.joint else [target]:
        strength, noise, _ = choose(data, each, scales, settings.fit_intercept)
        # The curvature of the log loss is p (1 - p), which is also the variance of y about p.
        strengths.append(
            strength * (noise**2 if loss.needs_overlap else loss.typical_curvature(1.0))
        )
    middle = np.median(np.broadcast_arrays(*strengths), axis=0)
    return np.maximum(middle, _LEAST_FOR_CLASSES / data.census.distinct(moments.total))


def _for_counts(
    choose: Callable[..., _Choice], data: Data, target: int, scales: Any, settings: Settings
) -> float:
    """Near y's mean, the loss is the squared error of y over it, at the curvature there."""
    loss: Any = settings.loss

    def without_offset(block: Block) -> Block:
        y, factor = loss.without_offset(block.y[:, target], block.y[:, -1])
        return Block(block.X, y[:, None], block.weigh(factor))

    rows = data.rows.relabel(without_offset)
    moments, census = column_moments(rows), data.census
    census = census._replace(weights=census.weights * (moments.total / data.moments.total))
    strength = choose(Data(rows, moments, census), 0, scales, settings.fit_intercept).strength
    return strength * moments.mean[-1] ** (2 - loss.power) * moments.total / data.moments.total


def _ridge(data: Data, target: int, l2: Any, intercept: bool) -> Objective:
    return Objective.least_squares(data, target, Penalty.of(0.0, l2, False), intercept)


def _minimum(objective: Objective, theta: Array) -> Array:
    if objective.on_root:
        return deque(direct_steps(objective, theta, _ACCURACY), 1)[0].theta
    steps = conjugate_steps(objective, theta, _ACCURACY, None, None, False)
    return deque(islice(steps, _CG_STEPS), 1)[0].theta


def _by_evidence(data: Data, target: int, scales: Any, intercept: bool) -> _Choice:
    objective = _ridge(data.with_root(), target, scales**2, intercept)
    b, n = objective.response, data.census.distinct(data.moments.total) - intercept
    if not b.any() or n < 1:
        return _Choice(0.0, 0.0)
    # With b as the first Householder vector, A A' becomes a tridiagonal matrix T, and then
    # Q(mu) = mu |b|^2 inverse(T + mu)[0, 0]. That takes a third of the time of eigenvectors.
    hessian = constant_hessian(objective, factored=True).factored()
    kernel, bordered = hessian.kernel(), np.zeros((len(b) + 1,) * 2, order="F")
    bordered[1:, 0], bordered[1 : len(kernel) + 1, 1 : len(kernel) + 1] = b, kernel.T
    _, diagonal, beside, *_ = lapack.dsytrd(bordered, lower=1, lwork=64 * len(b), overwrite_a=1)
    diagonal, beside, first = diagonal[1:], beside[1:], np.eye(1, len(b))[0]
    values = eigvalsh_tridiagonal(diagonal, beside, lapack_driver="sterf")[::-1][: round(n)]
    grid = values[0] * _GRID
    # One block for each mu, in a single tridiagonal system.
    beside, first = np.tile(np.append(beside, 0), len(grid))[:-1], np.tile(first, len(grid))
    solution = lapack.dgtsv(beside, (diagonal + grid[:, None]).ravel(), beside, first)[3]
    Q = grid * (b @ b) * solution[:: len(b)]
    misfits = np.log(Q) + np.log1p(abs(values) / grid[:, None]).sum(axis=1) / n
    best = np.nanargmin(misfits)
    # Without a penalty, rows that are too few would leave the choice to another norm.
    is_exact = best == len(grid) - 1 and n > np.count_nonzero(values > grid[-1])
    noise = Q[best] ** 0.5 * objective.scaling.y_scale
    return _Choice(0.0 if is_exact else grid[best], noise, misfits[best])


def _by_validation(data: Data, target: int, scales: Any, intercept: bool) -> _Choice:
    """Weaken the penalty until the held-out error rises, and end on the parabola's vertex."""
    rows, moments, d = data.rows, data.moments, data.rows.n_features
    folds, fits = folds_by_value(rows, moments, _FOLDS, False, slice(target, target + 1)), []
    for train, test, *_ in folds[: -(-_HELD_OUT_ROWS * _FOLDS // moments.n_rows)]:
        unit = _ridge(Data(train, column_moments(train)), target, scales**2, intercept)
        fits.append((unit, test, np.zeros(d + 1)))

    def error_at(mu: float) -> float:
        sums = np.zeros(2)
        for unit, test, theta in fits:
            penalty = unit.penalty._replace(l2=mu * unit.penalty.l2)
            theta[:] = _minimum(replace(unit, penalty=penalty), theta)
            params = unit.scaling.to_user(theta)

            def of_block(block: Block, params: Array = params) -> Array:
                errors = block.X @ params[:-1] + params[-1] - block.y[:, target]
                return block.total(np.column_stack([errors**2, np.ones(len(errors))]))

            sums += test.reduce(of_block)
        return sums[0] / sums[1]

    # At this strength, all the columns together have the curvature to fit a few dozen rows.
    variances = (moments.std[:d] / scales) ** 2
    variances = np.minimum(variances, _DOMINANT * np.median(variances[variances > 0]))
    mu = variances.sum() / moments.n_rows * _STRIDE**2
    errors = [error_at(mu * _STRIDE), error_at(mu)]
    stride = _STRIDE if errors[1] <= errors[0] else 1 / _STRIDE
    if stride < 1:
        mu, errors = mu * _STRIDE, errors[::-1]
    while len(errors) < _MOST_STRIDES and errors[-1] < errors[-2] * (1 - _ACCURACY / 10):
        errors.append(error_at(mu := mu / stride))
    if len(errors) > 2 and errors[-1] > errors[-2]:
        before, least, after = errors[-3:]
        mu *= stride ** (1 + (after - before) / (2 * (before - 2 * least + after)))
    # The same prior weighs less against all the rows.
    return _Choice(mu * (1 - 1 / _FOLDS), min(errors) ** 0.5, np.log(min(errors)))


def _without_outliers(
    choose: Callable[..., _Choice], data: Data, target: int, scales: Any, intercept: bool
) -> _Choice:
    """Choose for a y that is clipped near the fit, in turns, as in Huber's pseudo-observations."""
    rows, d = data.rows, data.rows.n_features
    center = median(rows, lambda block: block.y[:, target])
    reach = _FIRST_CLIP * median(rows, lambda b: abs(b.y[:, target] - center), skip_zeros=True)
    params, before = np.append(np.zeros(d), center), np.inf
    for _ in range(_MOST_CLIPS):

        def clip(block: Block, params: Array = params, reach: float = reach) -> Array:
            fitted = block.X @ params[:-1] + params[-1]
            return block.y[:, target].clip(fitted - reach, fitted + reach)[:, None]

        clipped = rows.with_targets(clip)
        own = Data(clipped, column_moments(clipped), data.census)
        choice = choose(own, 0, scales, intercept)
        if not choice.noise < _SETTLED * before:
            break
        ridge = _ridge(own.cache.get("root", own), 0, choice.strength * scales**2, intercept)
        params = ridge.scaling.to_user(_minimum(ridge, np.zeros(d + 1)))
        before, reach = choice.noise, _CLIP * choice.noise
    return choice
