"""A few rows that stand for all the rows in least squares: the R of a QR factorisation.

With Z the standardised X and t one standardised target, the root's columns satisfy
[R, r]'[R, r] = [Z, t]'[Z, t] / n. Each target has a column, and their products with each other
are not kept. R is upper triangular unless it has fewer rows than columns, or X has levels.

R is the Cholesky factor of the correlations. Where squaring has cost too many digits, a second
pass corrects it, as in CholeskyQR2 (Fukaya, Nakatsukasa, Yanagisawa and Yamamoto, 2014). Two
roots merge by a QR factorisation of both (Demmel, Grigori, Hoemmen and Langou, 2012).
"""

from functools import reduce

import numpy as np
from scipy.linalg import blas, lapack

from .coded import indicator_groups, null_projection
from .matrix import Array, reciprocal
from .moments import Moments, column_norms, correlate, merge, require_finite
from .source import Block, Source, add

# Correlations are right to about 1e-16, so these keep eight digits of the weakest direction,
# and six of the residual's variance.
SAFE_EIGENVALUE, _SAFE_RESIDUAL = 1e-7, 1e-9
_WEAK_EIGENVALUE = 1e-4  # directions under it are measured again, which leaves the rest 12 digits
_ROUNDED_EIGENVALUE = 1e-14  # of a matrix with a unit diagonal: as good as 0
_ROWS_PER_PROJECTION = 2**14  # a sparse block can have very many rows, and its projection is dense


def with_root(rows: Source) -> Moments:
    """The moments and a root, in one pass, or two if some columns are nearly dependent."""
    if rows.n_rows is not None and rows.n_rows <= rows.n_features:
        return _own_root(rows)
    return root_from(rows, *correlate(rows))


def root_from(rows: Source, moments: Moments, correlation: Array) -> Moments:
    """`with_root`, given the result of the first pass."""
    d, moments = rows.n_features, moments._replace(covariance=None)
    np.fill_diagonal(correlation, 1)
    groups = rows.groups or indicator_groups(moments.mean[:d], moments.std[:d])
    null = null_projection(correlation[:, :d], moments.std[:d], groups)
    factor, failed = lapack.dpotrf(correlation[:, :d] + (0 if null is None else null))
    if not failed and least_eigenvalue(factor) >= SAFE_EIGENVALUE:
        explained = lapack.dtrtrs(factor, correlation[:, d:], trans=1)[0]
        coef = lapack.dtrtrs(factor, explained)[0]
        residual = 1 - (explained**2).sum(axis=0)
        if (residual >= _SAFE_RESIDUAL * (1 + (coef**2).sum(axis=0))).all():
            factor = factor if null is None else factor - factor @ null
            root = np.zeros((d + 1, correlation.shape[1]))
            root[:d, :d], root[:d, d:], root[d, d:] = factor, explained, np.sqrt(residual)
            return moments._replace(root=root * (moments.std > 0))
    return moments._replace(root=_corrected_root(rows, moments, correlation) * (moments.std > 0))


def merge_roots(a: Moments, b: Moments, n_features: int) -> Moments:
    """`merge`, with a root if both have one."""
    both = merge(a, b)
    if a.root is None or b.root is None:
        return both
    share_a, share_b = a.total / both.total, b.total / both.total
    between = (b.mean - a.mean) * (share_a * share_b) ** 0.5
    parts = [a.root * (a.std * share_a**0.5), b.root * (b.std * share_b**0.5), between[None]]
    return both._replace(root=triangular(np.concatenate(parts) * reciprocal(both.std), n_features))


def triangular(root: Array, d: int) -> Array:
    """The same root in at most d + 1 rows, of which the last holds the residuals' norms."""
    packed, tau, *_ = lapack.dgeqrf(root[:, :d], lwork=64 * d)
    result = np.zeros((min(len(root), d + 1), root.shape[1]))
    result[:d, :d] = packed[:d] * (np.arange(len(tau))[:, None] <= np.arange(d))
    if root.shape[1] > d:
        reflectors, targets = packed[:, : len(tau)], root[:, d:]
        targets = lapack.dormqr("L", "T", reflectors, tau, targets, 64 * targets.shape[1])[0]
        result[:d, d:], result[d:, d:] = targets[:d], np.sqrt((targets[d:] ** 2).sum(axis=0))
    return result


def least_eigenvalue(cholesky: Array) -> float:
    """Estimate the least eigenvalue of a matrix from its upper Cholesky factor."""
    return lapack.dpocon(cholesky, 1.0)[0]


def _own_root(rows: Source) -> Moments:
    """With fewer rows than columns, the standardised rows are the smallest root."""
    blocks, d = rows.reduce(lambda block: [block]), rows.n_features
    weight = np.concatenate([block.weigh(np.ones(len(block.y))) for block in blocks])
    columns = np.empty((len(weight), d + blocks[0].y.shape[1]))  # in C order, for `dger`
    np.concatenate([block.X.toarray() for block in blocks], out=columns[:, :d])
    np.concatenate([block.y for block in blocks], out=columns[:, d:])
    require_finite(columns[:, :d], "X", rows.names)
    total, heaviest = weight.sum(), weight.argmax()
    if len(columns) == 1:
        return Moments(total, 1, columns[0], np.zeros(columns.shape[1]), root=columns[:0])
    origin, share = columns[heaviest].copy(), np.sqrt(weight / total)
    columns -= origin
    mean = share**2 @ columns
    columns -= mean
    columns *= share[:, None]
    std = column_norms(columns)
    # Centred rows are dependent. A reflection folds the first into the others.
    blas.dger(-1 / (1 + share[0]), columns[0], share[1:], a=columns[1:].T, overwrite_a=True)
    columns *= reciprocal(std)
    return Moments(total, len(columns), origin + mean, std, root=columns[1:])


def _corrected_root(rows: Source, moments: Moments, correlation: Array) -> Array:
    """Project the rows on the weak eigenvectors and the residuals first, and square only then."""
    d = rows.n_features
    values, vectors = np.linalg.eigh(correlation[:, :d])
    is_weak = values < _WEAK_EIGENVALUE
    weak, strong, singular = vectors[:, is_weak], vectors[:, ~is_weak], np.sqrt(values[~is_weak])
    k, whitening = weak.shape[1], strong / singular
    explained = whitening.T @ correlation[:, d:]
    directions = np.hstack([weak, -whitening @ explained])
    cross, gram, squares = _projected_moments(rows, moments, directions, k)

    # Take out what rounding has left of the strong directions, and factor the remainder.
    overlap = whitening.T @ cross
    inverse = reciprocal(np.sqrt(abs(squares[:k])))
    gram = (gram - overlap[:, :k].T @ overlap) * inverse[:, None]
    values, vectors = np.linalg.eigh(gram[:, :k] * inverse)
    real = values > _ROUNDED_EIGENVALUE
    tail = (vectors[:, real] / np.sqrt(values[real])).T @ gram
    residual = squares - (overlap**2).sum(axis=0) - (tail**2).sum(axis=0)
    root = [
        [(strong * singular).T + overlap[:, :k] @ weak.T, explained + overlap[:, k:]],
        [tail[:, :k] @ weak.T, tail[:, k:]],
        [np.zeros((1 + k - len(tail), d)), np.zeros((1 + k - len(tail), len(squares) - k))],
    ]
    root[-1][1][0] = np.sqrt(np.maximum(residual[k:], 0))
    return triangular(np.block(root), d)


def _projected_moments(
    rows: Source, moments: Moments, directions: Array, k: int
) -> tuple[Array, Array, Array]:
    """For U = Z directions, plus the targets after k columns: Z'U, U[:, :k]'U and diag(U'U)."""
    d, total, mean, inverse = rows.n_features, moments.total, moments.mean, reciprocal(moments.std)
    directions = directions * inverse[:d, None]
    origin = rows.affordable_center(mean[:d], inverse[:d])
    offset = mean[:d] - origin

    def sums_of(part: Block) -> tuple[Array, ...]:
        U = part.X @ directions - offset @ directions
        U[:, k:] += (part.y - mean[d:]) * inverse[d:]
        share = part.weigh(np.full(len(U), 1 / total))
        weighted = U * share[:, None]
        products = part.X.rmatvec(weighted), U[:, :k].T @ weighted
        return part.X.rmatvec(share), share @ U, *products, np.einsum("ij,ij->j", U, weighted)

    def of_block(block: Block) -> tuple[Array, ...]:
        block = block._replace(X=block.X.shifted(origin).as_float())
        starts = range(0, len(block.y), _ROWS_PER_PROJECTION)
        return reduce(add, (sums_of(block.cut(i, i + _ROWS_PER_PROJECTION)) for i in starts))

    # The means are measured again, since a column may vary by little more than their rounding.
    x_mean, first, cross, gram, squares = rows.reduce(of_block)
    cross = (cross - np.outer(x_mean, first)) * inverse[:d, None]
    return cross, gram - np.outer(first[:k], first), squares - first**2
