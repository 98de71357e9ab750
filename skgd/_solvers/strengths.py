"""The penalty in the data's units, with an automatic L2 strength for each kind of loss."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .._data.census import TALL, is_table_of_counts, may_be_few
from .._data.coded import indicator_groups
from .._data.columns import Columns
from .._data.matrix import Array
from .._data.moments import column_moments, varies
from .._data.source import Block
from .._objective.links import ClassLoss, Tweedie
from .._objective.objective import Data
from .._objective.penalty import Penalty
from .._objective.scaling import Scaling
from .evidence import Choice, by_evidence, by_validation, without_outliers
from .outliers import DOMINATED, typical_sizes
from .select import root_for_penalty
from .settings import Settings

# The numbers' share of the levels' strength, if they go nearly free: the least that each way of
# choosing can resolve. Held-out rows must show them to be better by more than chance.
_FREE_BY_EVIDENCE, _FREE_BY_VALIDATION, _CLEARLY_BETTER = 1e-6, 1e-12, 0.05
_DOMINANT = 1e4  # times the median column's size; its square leaves the others eight digits
_SPREAD = 0.1  # of ordinary values, beside their size: a low guess, since it only has to be above 0
_MOST_DIGITS = 140  # of a scale's exponent, so that its square times a strength is a float
_CLASSES = 3  # the commonest, which choose for all
_LEAST_FOR_CLASSES = 0.01  # over the number of rows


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
    is_needed = settings.choose_l2 and (isinstance(settings.loss, ClassLoss) or not is_tall(data))
    choose = is_needed and not np.any(l1)
    if not choose and not settings.has_unitless_strength:
        return penalty
    scales: Any = column_scales(data) if any(settings.unitless) else 1.0
    if choose:
        l2 = _choose_l2(data, target, scales if settings.unitless[1] else 1.0, settings)
        if not settings.fit_intercept and (is_free := _own_intercept(data)).any():
            l2 = l2 * ~is_free
    if columns and np.ndim(scales):
        scales = columns.widen(scales, fill=1.0)
    if columns and choose and np.ndim(l2):
        l2 = columns.widen(l2, fill=np.max(l2))
    l1_scale, l2_scale = (scales if each else 1.0 for each in settings.unitless)
    l1, l2 = l1 * l1_scale if np.any(l1) else 0.0, l2 * l2_scale**2 if np.any(l2) else 0.0
    return Penalty.of(l1, l2, penalty.lowest == 0)


def column_scales(data: Data) -> Any:
    """What a penalty without units measures each column by; just 1 if it is 1 for all."""
    if "scales" not in data.cache:
        scales = data.census.scales(data.moments)
        if (is_extreme := abs(np.log10(scales)) > _MOST_DIGITS).any():
            raise ValueError(
                f"A column of X has a scale of {scales[is_extreme][0]:.0e}, so its penalty in the "
                "data's units is beyond float64. Bring it to other units, or pass l2=0."
            )
        data.cache["scales"] = 1.0 if (scales == 1).all() else scales
    return data.cache["scales"]


def _choose_l2(data: Data, target: int, scales: Any, settings: Settings) -> Any:
    """The strength for squared error, times the loss's curvature at the size of the noise."""
    has_root = data.moments.root is not None or root_for_penalty(data.rows)
    way = (by_evidence, _FREE_BY_EVIDENCE) if has_root else (by_validation, _FREE_BY_VALIDATION)
    choose = partial(_shared_or_apart, *way)
    scales, intercept = _without_dominance(data, scales, settings.fit_intercept)
    settings = settings._replace(fit_intercept=intercept)
    if isinstance(settings.loss, ClassLoss):
        return _for_classes(choose, data, target, scales, settings)
    if isinstance(settings.loss, Tweedie):
        return _for_counts(choose, data, target, scales, settings)
    if settings.loss.robust:
        strength, noise, _ = without_outliers(choose, data, target, scales, intercept)
    else:
        strength, noise, _ = choose(data, target, scales, intercept)
    if settings.epsilon is None or not noise:  # Huber's automatic epsilon lies beyond the noise
        return strength
    return strength * settings.loss.typical_curvature(noise)


def _own_intercept(data: Data) -> Array:
    """The columns that do an intercept's work: any constants, or else a few levels' full set."""
    mean, std = (each[: data.rows.n_features] for each in (data.moments.mean, data.moments.std))
    columns = ~varies(mean, std) & (mean != 0)
    if not columns.any() and (groups := data.rows.groups or indicator_groups(mean, std)):
        smallest = min(groups, key=lambda group: group.stop - group.start)
        columns[smallest] = TALL * (smallest.stop - smallest.start) <= data.moments.n_rows
    return columns


def _without_dominance(data: Data, scales: Any, intercept: bool) -> tuple[Any, bool]:
    """The scales to choose by, and whether with an intercept, so that no column hides the rest.

    A strength that suits the other columns leaves a dominant one free, whatever its exact size.
    Likewise a dominant mean is as good as an intercept.
    """
    mean, std = (each[: data.rows.n_features] for each in (data.moments.mean, data.moments.std))
    if not (in_use := varies(mean, std)).any():
        return scales, intercept
    most = _DOMINANT * np.median((std / scales)[in_use])
    intercept = intercept or bool(_own_intercept(data).any() or (abs(mean) / scales > most).any())
    return np.maximum(scales, std / most), intercept


def _shared_or_apart(
    choose: Callable[..., Choice],
    share: float,
    data: Data,
    target: int,
    scales: Any,
    intercept: bool,
) -> Choice:
    """One strength for all, or the numbers nearly free as in a mixed model, if they are few.

    Levels that tell nothing call for a strength that would erase the difference of two numbers.
    """
    shared, moments = choose(data, target, scales, intercept), data.moments
    is_number = ~data.census.indicators(moments) & (moments.std[: data.rows.n_features] > 0)
    if not 0 < TALL * np.count_nonzero(is_number) <= moments.n_rows:
        return shared
    shares = np.where(is_number, share, 1.0)
    apart = choose(data, target, scales * shares**0.5, intercept)
    is_better = apart.misfit < shared.misfit - _CLEARLY_BETTER
    return apart._replace(strength=apart.strength * shares) if is_better else shared


def _for_classes(
    choose: Callable[..., Choice], data: Data, target: Any, scales: Any, settings: Settings
) -> Any:
    """Never 0, so that classes that can be separated have a minimum."""
    moments, loss = data.moments, settings.loss
    n = moments.total if is_table_of_counts(data.rows, moments) else moments.n_rows
    if is_tall(data) or not may_be_few(n, data.rows):
        # A few huge values must not bring a penalty on the ordinary ones.
        typical, ratios = typical_sizes(data)
        if not settings.unitless[1] or ratios.max() <= DOMINATED:
            return 1 / n
        shares = np.minimum(_SPREAD * typical / scales, 1) ** 2
        return np.where(ratios > DOMINATED, shares, 1) / n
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
    choose: Callable[..., Choice], data: Data, target: int, scales: Any, settings: Settings
) -> float:
    """Near y's mean, the loss is the squared error of y over it, at the curvature there."""
    loss: Any = settings.loss

    def without_offset(block: Block) -> Block:
        y, factor = loss.without_offset(block.y[:, target], block.y[:, -1])
        return Block(block.X, y[:, None], block.weigh(factor))

    rows = data.rows.relabel(without_offset)
    moments, census = column_moments(rows), data.census.of_target(target)
    census = census._replace(weights=census.weights * (moments.total / data.moments.total))
    strength = choose(Data(rows, moments, census), 0, scales, settings.fit_intercept).strength
    return strength * moments.mean[-1] ** (2 - loss.power) * moments.total / data.moments.total
