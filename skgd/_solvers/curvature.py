"""From an objective and a point to the Hessian there, in one of its forms."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._data.coded import indicator_groups
from .._data.matrix import Array, reciprocal
from .._data.moments import column_moments, correlate
from .._data.root import SAFE_EIGENVALUE, with_root
from .._data.source import Block, Source
from .._objective.losses import Loss
from .._objective.objective import Objective, OfRows
from .._objective.standardised import weighted_gram
from .hessian import DenseHessian, FactoredHessian, Hessian
from .linalg import Inverse, cholesky
from .sparse_hessian import SparseHessian

LIGHT = 1e-6  # of the mean weight; a line search would not notice such a row being overshot
_NOISE_MARGIN = 128  # by which a direction stands out from rounding, to be beyond doubt


def constant_hessian(objective: Objective, factored: bool) -> Hessian:
    """The Hessian of a quadratic loss, which all the targets share."""
    data = objective.data.with_root() if factored else objective.data
    key = (factored, objective.penalty.l2.tobytes())
    if data.cache.get("hessian key") != key:
        (rows, scaling), moments = objective.shifted, data.moments
        mean = moments.mean[: rows.n_features] - (objective.scaling.center - scaling.center)
        mass = objective.loss.typical_curvature(1.0)
        hessian = _hessian(objective, rows, moments._replace(mean=mean), mass, factored, None)
        if isinstance(hessian, FactoredHessian):
            hessian = replace(hessian, shared=data.cache.setdefault("kernel", {}))
        data.cache.update({"hessian key": key, "hessian": hessian})
    return data.cache["hessian"]


def hessian_at(
    objective: Objective,
    loss: Loss,
    theta: Array,
    damping: float,
    light: float,
    form: type[Hessian],
) -> Hessian:
    """The Hessian of `loss`, which is the objective's or a smoothed stand-in for it."""
    if loss.quadratic:
        return constant_hessian(objective, form is not Hessian)
    curvature = objective.at(theta, row_curvature(objective, loss, damping, light))
    return _weighted_hessian(objective, objective.shifted[0].reweigh(curvature), form)


def light_rows(objective: Objective, block: Block, light: float) -> Array | None:
    """Which rows weigh less than `light` times the mean, if any do."""
    whole = objective.data.moments
    light *= whole.total / whole.n_rows
    return block.weight < light if block.weight is not None and block.weight.min() < light else None


def row_curvature(objective: Objective, loss: Loss, damping: float, light: float) -> OfRows:
    """Each row's weight in the Hessian. A light row's is at least its secant, to hold it back."""

    def curvature(block: Block, eta: Array) -> Array:
        values = loss.curvature(block.y, eta, damping)
        if (is_light := light_rows(objective, block, light)) is not None:
            secant = loss.secant(block.y, eta, loss.derivative(block.y, eta))
            # A barrier also gives a slope to rows that cost nothing, and have no way to go.
            is_held = is_light & (objective.loss.derivative(block.y, eta) != 0)
            values = np.maximum(values, secant * is_held)
        return block.weigh(values)

    return curvature


def weighted_inverse(objective: Objective, weights: Array, form: type[Hessian]) -> Inverse | None:
    """Of Z' diag(weights) Z + diag(l2), for rows in memory, unless that is nearly singular."""
    copy = objective.copy
    if copy and (inverse := safe_inverse(objective, weighted_gram(copy.columns, weights))):
        return inverse
    rows: Any = objective.in_memory
    hessian: Any = _weighted_hessian(objective, rows.labelled(None, weights * rows.total), form)
    return hessian.whole_inverse if hessian.inverse else None


def safe_inverse(objective: Objective, matrix: Array) -> Inverse | None:
    """Of the loss's part of H, to which the penalty's is added, if no direction is in doubt."""
    mass = matrix[-1, -1]
    matrix.flat[:: len(matrix) + 1] += objective.penalty.l2
    scale = reciprocal(np.sqrt(matrix.diagonal()))
    noise = (objective.input_rounding * scale).max() * mass**0.5
    return cholesky(matrix, scale, max(SAFE_EIGENVALUE, (_NOISE_MARGIN * noise) ** 2))


def _weighted_hessian(objective: Objective, rows: Source, form: type[Hessian]) -> Hessian:
    whole, correlation = objective.data.moments, None
    factored = form is FactoredHessian and objective.penalty.smooth
    if form is Hessian or factored:
        moments = with_root(rows) if factored else column_moments(rows)
    else:
        moments, correlation = correlate(rows)
    return _hessian(objective, rows, moments, moments.total / whole.total, factored, correlation)


def _hessian(
    objective: Objective, rows: Source, moments: Any, mass: float, factored: bool, correlation: Any
) -> Hessian:
    """From the moments of the objective's `shifted` rows, weighted by curvature."""
    scaling, d = objective.shifted[1], rows.n_features
    inverse, center = scaling.inverse_scale, moments.mean[:d] * scaling.intercept
    mean, std = (moments.mean[:d] - scaling.center) * inverse, moments.std[:d] * inverse
    magnitude = np.hypot(objective.scaling.center * inverse + mean, std)
    whole = objective.data.moments  # in which no row's weight has vanished with its curvature
    groups = rows.groups or indicator_groups(whole.mean[:d], whole.std[:d])
    columns = (mean, std, objective.penalty.l2[:-1], magnitude, np.full(d, rows.precision), groups)
    parts = (rows, moments.total, moments.n_rows, scaling._replace(center=center), mass, *columns)
    if factored:
        return FactoredHessian(*parts, moments.root[:, :d])
    if correlation is not None:
        return DenseHessian(*parts, correlation)
    return SparseHessian.of(Hessian(*parts)) if rows.groups else Hessian(*parts)
