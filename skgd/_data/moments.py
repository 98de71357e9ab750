"""Weighted means, standard deviations and correlations of the columns of [X, y], in one pass.

Blocks are merged through the difference of their means, where nothing cancels (Chan, Golub and
LeVeque, 1983): with shares a + b = 1, var = a var_a + b var_b + a b (mean_b - mean_a)^2.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .coded import CodedMatrix, level_groups
from .matrix import EPS, Array, Matrix, SparseMatrix, reciprocal
from .source import Block, Source

# A column whose mean is this many standard deviations from 0 is shifted before it is squared,
# which would cost it more than two and a half digits.
_FAR = 16
# A column that varies by less than this share of its mean is constant as far as float64 goes:
# the rounding of X w + b would be as large as any effect that the column could have.
_CONSTANT = 8 * EPS
_CANCELLED = 1e-13  # of a mean square: a variance under it is only the rounding of the sums
_TINY, _HUGE = 1e-125, 1e125  # magnitudes whose squares can be summed well within float64
_SUBNORMAL = 1e-290  # below this, a standard deviation has no usable reciprocal
_NARROW = 16  # columns, up to which NumPy is slow along a row
_CACHED_VALUES = 150_000  # that stay in the cache from one product to the next

GAP_ADVICE = (
    "Drop those rows, or pass missing='indicator' to give a dense column's gaps its mean and a "
    "coefficient of their own."
)


class Moments(NamedTuple):
    """Statistics of the columns of [X, y].

    Attributes
    ----------
    total : float
        The sum of the weights.
    n_rows : int
        The number of rows, which `half_life` fades to a fraction.
    mean, std : array
        Each column's weighted mean and standard deviation.
    covariance : array or None
        Of each column of X with every column. Only within a pass; see `correlate`.
    root : array or None
        A few rows on which least squares is the same as on all the standardised rows; see
        `with_root`.
    """

    total: float
    n_rows: Any
    mean: Array
    std: Array
    covariance: Array | None = None
    root: Array | None = None


def column_moments(rows: Source) -> Moments:
    """Each column's mean and standard deviation. Raises ValueError if a value is not finite."""
    moments, unit = _measure(rows, _column_moments)
    return Moments(moments.total, moments.n_rows, moments.mean * unit, moments.std * unit)


def correlate(rows: Source) -> tuple[Moments, Array]:
    """`column_moments`, and the correlation of each column of X with every column of [X, y]."""
    moments, unit = _measure(rows.coarse(), cross_moments)
    total, n_rows, mean, std, *_ = moments
    return Moments(total, n_rows, mean * unit, std * unit), correlation_of(moments)


def correlation_of(moments: Moments) -> Array:
    """The covariance over the standard deviations."""
    inverse = reciprocal(moments.std)
    correlation = moments.covariance * inverse
    correlation *= inverse[: len(correlation), None]
    return correlation


def can_be_squared(moments: Moments) -> bool:
    """Whether `cross_moments` of these columns stay within float64."""
    return bool(((moments.std < _HUGE) & ((moments.std > _TINY) | (moments.std == 0))).all())


def merge(a: Moments, b: Moments) -> Moments:
    """The moments of two sets of rows together, without a root."""
    total = a.total + b.total
    share_a, share_b, difference = a.total / total, b.total / total, b.mean - a.mean
    between = difference * (share_a * share_b) ** 0.5
    std = column_norms(np.array([a.std * share_a**0.5, b.std * share_b**0.5, between]))
    covariance = None
    if a.covariance is not None and b.covariance is not None:
        covariance = np.multiply.outer(between[: len(a.covariance)], between)
        covariance += share_a * a.covariance
        covariance += share_b * b.covariance
    mean = a.mean + share_b * difference if share_b < share_a else b.mean - share_a * difference
    return Moments(total, a.n_rows + b.n_rows, mean, std, covariance)


def column_norms(values: Array) -> Array:
    """Euclidean norms, even of columns whose squares leave float64."""
    norms = np.sqrt(np.einsum("ij,ij->j", values, values))
    if norms.min(initial=1) > _TINY and norms.max(initial=1) < _HUGE:
        return norms
    extreme = (norms > _HUGE) | ((norms < _TINY) & values.any(axis=0))
    if extreme.any():
        exact = np.hypot.reduce(values[:, extreme], axis=0, initial=0.0)
        norms[extreme] = exact * (exact > _SUBNORMAL)
    return norms


def varies(mean: Array, std: Array) -> Array:
    """Which columns differ by more than the rounding of their means."""
    return std > _CONSTANT * abs(mean)


def is_far(mean: Array, std: Array) -> Array:
    """Which columns have to be shifted before they are squared."""
    return abs(mean) > _FAR * std


def require_finite(values: Array, name: str, columns: Sequence[str] | None = None) -> None:
    """Raise a ValueError that says what is wrong and where, unless all values are finite."""
    if np.isfinite(values).all():
        return
    first = tuple(np.argwhere(~np.isfinite(values))[0])
    kind = "NaN" if np.isnan(values[first]) else "infinity"
    where = "" if columns is None else f" in column '{columns[first[-1]]}'"
    advice = GAP_ADVICE if (name, kind) == ("X", "NaN") else "Drop those rows or impute the values."
    raise ValueError(f"Input {name} contains {kind}{where}. {advice}")


def _measure(rows: Source, of_block: Any) -> tuple[Moments, Any]:
    """The moments in units that keep the squares within float64, and those units."""
    moments = rows.reduce(of_block, merge)
    std, d = moments.std, rows.n_features
    if std.min() > _TINY and std.max() < _HUGE:
        return moments, 1.0
    doubtful = ~(std < _HUGE) | ((std < _TINY) & (abs(moments.mean) < _TINY**0.8))
    if not doubtful.any():
        return moments, 1.0
    size = rows.reduce(partial(_magnitudes, doubtful[:d].any()), lambda a, b: np.maximum(a, b))
    require_finite(size[:d], "X", rows.names)
    require_finite(size[d:], "y")
    unit = np.exp2(np.floor(np.log2(np.where(doubtful & (size > _SUBNORMAL), size, 1))))
    if (unit == 1).all():
        return moments, 1.0
    rescaled = rows.map(lambda b: Block(b.X.scaled(1 / unit[:d]), b.y / unit[d:], b.weight))
    return rescaled.reduce(of_block, merge), unit


def _magnitudes(of_X: bool, block: Block) -> Array:
    """Each column's mean magnitude, which cannot overflow."""
    shares = np.full(len(block.y), 1 / len(block.y))
    in_X = block.X.map(np.abs).rmatvec(shares) if of_X else np.ones(block.X.shape[1])
    return np.append(in_X, shares @ abs(block.y))


def _shares(block: Block) -> tuple[float, Array]:
    n = len(block.y)
    if block.weight is None:
        return n, np.full(n, 1 / n)
    total = block.weight.sum()
    return total, block.weight / total


def _column_moments(block: Block) -> Moments:
    total, share = _shares(block)

    def about_zero(X: Matrix) -> tuple[Array, Array]:
        mean = X.rmatvec(share)
        if block.weight is None and not isinstance(X, SparseMatrix):
            return mean, _std(np.einsum("ij,ij->j", X.values, X.values) * share[0], mean)
        return mean, _std(X.map(np.square).rmatvec(share), mean)

    def of(X: Matrix) -> tuple[Array, Array]:
        mean, std = about_zero(X)
        origin = np.where(is_far(mean, std), mean, 0)
        if origin.any():
            mean, std = about_zero(X.shifted(origin))
        return origin + mean, std

    mean, std = map(np.append, of(block.X.as_float()), of(Matrix(block.y)), strict=False)
    return Moments(total, len(share), mean, std)


def _std(mean_square: Array, mean: Array) -> Array:
    """Exactly 0 for a constant, whose rounding would otherwise be scaled up to a column."""
    variance = mean_square - mean**2
    return np.sqrt(abs(variance) * (variance > _CANCELLED * mean_square))


def cross_moments(block: Block) -> Moments:
    """One block's moments, with a covariance."""
    if isinstance(block.X, CodedMatrix):
        return _coded_cross_moments(block, block.X)
    if isinstance(block.X, SparseMatrix):
        return _sparse_cross_moments(block)
    X, y, weight = block.X.values, block.y, block.weight
    # Any point near the mean will do for a shift, so a few rows are asked.
    probe = slice(None, None, max(1, len(y) // 16) if weight is None else 1)
    total, share = (len(y), None) if weight is None else _shares(block)
    near = np.full(len(y[probe]), 1 / len(y[probe])) if share is None else share
    x_origin, y_origin = near @ X[probe], near @ y[probe]

    def moments(x_origin: Array, sums: Array, y_squares: Array) -> Moments:
        """From the products of [1, X] with [1, X, y], all less their origins."""
        mean, covariance = sums[0, 1:] / sums[0, 0], sums[1:, 1:] / sums[0, 0]
        std = _std(np.concatenate([covariance.diagonal(), y_squares / sums[0, 0]]), mean)
        covariance -= np.multiply.outer(mean[: len(covariance)], mean)
        return Moments(total, len(y), np.concatenate([x_origin, y_origin]) + mean, std, covariance)

    copy_is_dear = (
        share is None and X.size > max(_CACHED_VALUES / 2, y.size) and X.flags.c_contiguous
    )
    if copy_is_dear and not is_far(x_origin, X[probe].std(axis=0, dtype=float)).any():
        unshifted = moments(0 * x_origin, *_sums_in_place(block.X, y - y_origin))
        if not is_far(unshifted.mean, unshifted.std)[: X.shape[1]].any():
            return unshifted
    return moments(x_origin, *_shifted_sums(X, x_origin, y - y_origin, share))


def _sums_in_place(X: Matrix, y: Array) -> tuple[Array, Array]:
    d = X.shape[1]
    length = max(_CACHED_VALUES // d, 2 * d)
    others = np.ones((len(y), 1 + y.shape[1]), order="F")
    others[:, 1:] = y
    gram, cross = np.zeros((d, d)), np.zeros((d, others.shape[1]))
    for start in range(0, len(y), length):
        rows = X[start : start + length].as_float()
        if y.shape[1] > 1:
            cross += rows.rmatvec(others[start : start + length])
        else:  # a matrix product would first copy the rows
            for total, column in zip(cross.T, others.T, strict=True):
                total += rows.rmatvec(column[start : start + length])
        gram += rows.gram()
    own, sums = Matrix(others).gram(), np.empty((1 + d, d + others.shape[1]))
    sums[0] = np.concatenate([own[0, :1], cross[:, 0], own[0, 1:]])
    sums[1:, 0], sums[1:, 1 : d + 1], sums[1:, d + 1 :] = cross[:, 0], gram, cross[:, 1:]
    return sums, own.diagonal()[1:]


def _shifted_sums(X: Array, origin: Array, y: Array, share: Array | None) -> tuple[Array, Array]:
    (n, d), n_targets = X.shape, y.shape[1]
    by_rows = (d > _NARROW and X.flags.c_contiguous) or n_targets > d + _NARROW
    columns = np.empty((n, 1 + d + n_targets), order="C" if by_rows else "F")
    features, targets = columns[:, 1 : d + 1], columns[:, d + 1 :]
    if d <= _NARROW or X.dtype != float:
        features[:] = X
        X = features
    np.subtract(X, origin, out=features)
    columns[:, 0], targets[:] = 1, y
    if share is not None:
        columns *= np.sqrt(share)[:, None]
    if n_targets > d:  # the targets' products with each other would be most of the work
        return columns[:, : d + 1].T @ columns, np.einsum("ij,ij->j", targets, targets)
    sums = Matrix(columns).gram()
    return sums[: d + 1], sums.diagonal()[d + 1 :]


def _sparse_cross_moments(block: Block) -> Moments:
    (_, share), d = _shares(block), block.X.shape[1]
    moments = _column_moments(block)
    mean, std = moments.mean, moments.std
    X: Any = block.X.as_float().shifted(np.where(is_far(mean, std), mean, 0)[:d])
    y = block.y - mean[d:]
    sums = np.hstack([X.weighted_gram(share).toarray(), X.rmatvec(share[:, None] * y)])
    rest = np.append(X.rmatvec(share), share @ y)
    return moments._replace(covariance=sums - np.multiply.outer(rest[:d], rest))


def _coded_cross_moments(block: Block, X: CodedMatrix) -> Moments:
    """Levels meet each other in tables of counts, and the numbers in sums by level."""
    (places, numbers), d, groups = X.dense_part(), X.shape[1], level_groups(X.starts)
    dense = cross_moments(Block(Matrix(numbers), block.y, block.weight))
    places, p, total = np.append(places, d + np.arange(block.y.shape[1])), len(places), dense.total
    columns = zip([*numbers.T, *block.y.T], dense.mean, strict=True)
    sums, pairs = X.level_sums([block.weigh(each - mean) for each, mean in columns], block.weight)

    mean, covariance = pairs.diagonal() / total, np.zeros((d, d + block.y.shape[1]))
    covariance[:, :d] = np.maximum(pairs, pairs.T) / total - np.outer(mean, mean)
    # What rounding has left of the numbers' means is taken out too.
    covariance[:, places] = (sums - np.outer(mean, sums[groups[0]].sum(axis=0))) / total
    covariance[places[:p], :d] = covariance[:, places[:p]].T
    covariance[np.ix_(places[:p], places)] = dense.covariance
    # A level that nearly every row has would lose its digits, but it is 1 less all the others.
    for group in groups:
        commonest = group.start + mean[group].argmax()
        for view in (covariance, covariance.T):
            view[commonest] = 0
            view[commonest] = -view[group].sum(axis=0)
    mean, std = np.append(mean, dense.mean[p:]), np.append(covariance.diagonal(), dense.std[p:])
    std[:d] = np.sqrt(np.maximum(std[:d], 0))
    mean[places] = dense.mean
    return Moments(total, dense.n_rows, mean, std, covariance)
