"""Which solver a problem gets. The size and the layout of the data decide that here alone."""

from functools import partial
from typing import NamedTuple

import numpy as np

from .._data.census import may_be_few
from .._data.matrix import Array
from .._data.source import Source
from .._objective.links import ClassLoss
from .dual import dual_steps, suits_dual
from .hessian import DenseHessian, FactoredHessian, Hessian
from .least_squares import conjugate_steps, direct_steps
from .loop import Solver
from .newton import Limits
from .quasi_newton import quasi_newton_steps
from .settings import Settings
from .smoothing import smoothed_newton_steps

NARROW = 256  # columns up to which a d x d matrix costs only a few passes
_WIDE = 2048  # columns beyond which it costs more than a typical descent without it
_WIDE_WITH_RIDGE = 512  # the same for a smooth loss whose Hessian a penalty bounds from below
_MATRIX_VALUES = 2**25  # the largest factor of a Hessian: 270 MB
_SPARSE_ROOT_COLUMNS = 1000  # up to which a root costs less than cross-validation
_ONLINE_ROOT_COLUMNS = 1000  # up to which partial_fit keeps a root: 8 MB
_SAMPLED_COLUMNS = 400  # from which a preconditioner from a sample is cheaper than the root
_SAMPLE_PER_COLUMN, _LEAST_SAMPLE_PER_COLUMN = 12, 5  # rows; fewer precondition badly
_SAMPLED_STEPS, _SPARSE_STEPS = 20, 300  # of conjugate gradients, which cost as much as the root
_JOINT_MATRIX = 800  # parameters of all the classes, up to which their Hessian is worth forming
_MANY_CLASSES = 5  # from which a block of the Hessian for each pair of them is too dear
_ROWS_PER_PARAMETER, _LEAST_SAMPLE = 40, 4000  # with which an L-BFGS step gains over a digit
_LEAST_SKIPPED, _MOST_SKIPPED = 4, 60  # rows for each in a sample
_MOST_STEPS = 950  # which leaves the root an epoch of the default max_iter
_DENSE_WORKING_SET, _SPARSE_WORKING_SET = 1500, 300  # columns; beyond them, products are cheaper
_LEAST_BATCH, _DENSE_BATCH, _SPARSE_BATCH = 32, 2048, 8192  # rows that hide NumPy's overhead
_BATCH_VALUES, _LEAST_STEPS = 2**18, 16  # a batch stays in the cache, and an epoch has some steps


class Route(NamedTuple):
    """Whether the first pass takes a root, and the automatic solver."""

    root: bool
    solver: Solver


def choose_solver(rows: Source, settings: Settings, has_root: bool = False) -> Route:
    """The fastest way to the minimum that the shape of the data allows. It reads no row."""
    quadratic, explicit = settings.loss.quadratic, has_root or _matrix_pays(rows, settings)
    root = explicit and (quadratic or settings.textbook)
    if not (quadratic and settings.penalty.smooth):
        limits = newton_limits(rows, settings, has_root)
        is_small = limits.first is DenseHessian or _joint_matrix_pays(rows, settings)
        if settings.loss.smooth and settings.penalty.smooth and is_small:
            size = _curvature_sample(rows, settings)
            if size:
                return Route(root, partial(quasi_newton_steps, limits=limits, size=size))
        return Route(root, partial(smoothed_newton_steps, limits=limits))
    if explicit:
        return Route(root, direct_steps)
    size, rank = _sample_size(rows), min(rows.n_rows or rows.n_features, rows.n_features)
    steps = _SAMPLED_STEPS if size else _SPARSE_STEPS if rows.sparse else 15 + rank // 30
    if rows.groups:  # whose steps take no pass, while the root's cost grows as d cubed
        steps = min(max(steps, rows.n_features), _MOST_STEPS) * rows.n_targets
    budget = steps // rows.n_targets if _matrix_fits(rows) else None  # a root serves every target
    # On sparse rows, the pace of conjugate gradients picks up.
    solver = partial(conjugate_steps, sample_size=size, budget=budget, steady=not rows.sparse)
    if suits_dual(rows):
        return Route(root, partial(dual_steps, otherwise=solver))
    return Route(root, solver)


def newton_limits(rows: Source, settings: Settings, has_root: bool = False) -> Limits:
    """The forms of the Hessian that Newton steps may use."""
    columns = _SPARSE_WORKING_SET if rows.sparse else _DENSE_WORKING_SET
    if settings.loss.joint:
        matrix = DenseHessian if _n_parameters(rows, settings) <= _WIDE else None
        is_formed = _joint_matrix_pays(rows, settings) and not _has_many_classes(rows, settings)
        return Limits(DenseHessian if is_formed else Hessian, matrix, columns)
    few_rows = rows.n_rows is not None and rows.n_rows < rows.n_features / 4
    explicit = FactoredHessian if few_rows else DenseHessian  # a wide root is the smaller matrix
    first = explicit if has_root or _matrix_pays(rows, settings) else Hessian
    # On many sparse columns, a matrix pays only for a residual's corner, and not even then on
    # levels.
    is_many = rows.sparse and rows.n_features > _SPARSE_ROOT_COLUMNS
    fits = _matrix_fits(rows) and not (is_many and (rows.groups or not settings.loss.of_residual))
    return Limits(first, explicit if fits else None, columns)


def keeps_root(rows: Source, settings: Settings, had_root: bool | None) -> bool:
    """Whether `partial_fit` is exact. `had_root` is None for the first rows."""
    plain = settings.solver == "batch" and not settings.textbook and settings.loss.quadratic
    possible = bool(rows.groups or not rows.sparse) if had_root is None else had_root
    return plain and possible and rows.n_features <= _ONLINE_ROOT_COLUMNS


def root_for_penalty(rows: Source) -> bool:
    """Whether a penalty is chosen from a root, and not by cross-validation."""
    if rows.sparse:
        return rows.n_features <= _SPARSE_ROOT_COLUMNS
    return rows.n_rows is not None or rows.n_features <= _WIDE


def path_route(rows: Source, settings: Settings) -> str | None:
    """What a search's least-squares path runs on: "covariance", "root", or None for plain fits."""
    if not (settings.ends_at_minimum and settings.loss.quadratic and root_for_penalty(rows)):
        return None
    if rows.sparse or rows.n_rows is None or rows.n_rows > rows.n_features:
        return "covariance" if rows.n_features <= _WIDE else None
    return "root" if _matrix_fits(rows) else None


def default_batch_size(rows: Source, n_rows: int) -> int:
    """The rows in a mini-batch, if the user has not said."""
    most = _SPARSE_BATCH if rows.sparse else min(_BATCH_VALUES // rows.n_features, _DENSE_BATCH)
    return max(min(n_rows // _LEAST_STEPS, most), _LEAST_BATCH)


def is_mostly_empty(used: Array | None) -> bool:
    """Whether it pays to leave out the columns that are not in use, as most hashed ones are."""
    return used is not None and len(used) > NARROW and 2 * used.sum() < len(used)


def _matrix_pays(rows: Source, settings: Settings) -> bool:
    d, quadratic = rows.n_features, settings.loss.quadratic
    if d <= NARROW:
        return True
    if rows.sparse or d > _WIDE:
        return False
    if rows.n_rows is None:
        return True  # a pass over a stream or a cluster costs more than its arithmetic
    if rows.n_rows <= d:
        return False
    if settings.textbook:
        return quadratic and settings.max_iter > d / 16  # the root costs about that many epochs
    if quadratic:
        is_dual = suits_dual(rows) and np.all(settings.penalty.l2)
        return settings.penalty.smooth and not (is_dual or _sample_size(rows))
    if settings.loss.smooth and d > _WIDE_WITH_RIDGE and _is_ridge(rows, settings):
        return bool(_curvature_sample(rows, settings))
    return settings.penalty.smooth


def _is_ridge(rows: Source, settings: Settings) -> bool:
    """Whether rows in memory will have an L2 penalty on every column, and no other."""
    if rows.n_rows is None or not settings.penalty.smooth:
        return False
    if settings.choose_l2:
        return isinstance(settings.loss, ClassLoss) or may_be_few(rows.n_rows, rows)
    return bool(np.all(settings.penalty.l2))


def _joint_matrix_pays(rows: Source, settings: Settings) -> bool:
    return settings.loss.joint and _n_parameters(rows, settings) <= _JOINT_MATRIX


def _has_many_classes(rows: Source, settings: Settings) -> bool:
    """Whether a block for each class and a few passes cost less than a block for each pair."""
    return _is_ridge(rows, settings) and rows.n_targets >= _MANY_CLASSES


def _matrix_fits(rows: Source) -> bool:
    height = rows.n_features if rows.sparse or rows.n_rows is None else rows.n_rows
    return min(height, rows.n_features) * rows.n_features <= _MATRIX_VALUES


def _sample_size(rows: Source) -> int | None:
    """How many rows make a preconditioner that is cheaper than the root, if any do."""
    d = rows.n_features
    if rows.n_rows is None or rows.sparse or rows.n_targets > 1 or d < _SAMPLED_COLUMNS:
        return None
    size = min(_SAMPLE_PER_COLUMN * d, rows.n_rows // 3)
    return size if size >= _LEAST_SAMPLE_PER_COLUMN * d else None


def _n_parameters(rows: Source, settings: Settings) -> int:
    return (rows.n_features + 1) * (rows.n_targets if settings.loss.joint else 1)


def _curvature_sample(rows: Source, settings: Settings) -> int | None:
    """How many rows tell a smooth loss's Hessian well enough, if that is a small part of them."""
    n_rows = rows.n_rows or 0
    size = max(
        _ROWS_PER_PARAMETER * _n_parameters(rows, settings), _LEAST_SAMPLE, n_rows // _MOST_SKIPPED
    )
    return size if _LEAST_SKIPPED * size <= n_rows else None
