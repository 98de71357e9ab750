"""Ridge on few rows for each column, by its dual (Saunders, Gammerman and Vovk, 1998).

With A and b the standardised rows and targets, each times the root of its share of the weight,

    theta = inverse(L) A'a,   (K + I) a = b,   K = A inverse(L) A',   L = diag(l2).

K is formed in single precision where that will do, and Newton steps on residuals in double
precision make up the digits (Langou et al., 2006). Whatever a is, J - min J is at most the duality
gap, |b - A theta - a|^2 / 2.
"""

from collections.abc import Iterator
from functools import cached_property, reduce
from itertools import chain, islice
from operator import iadd

import numpy as np
from scipy.linalg import get_lapack_funcs

from .._data.matrix import Array, Matrix, reciprocal
from .._data.source import Block, Source
from .._data.table import Table
from .._data.threads import in_stripes
from .._objective.objective import Objective
from .._objective.penalty import STRONGEST
from .gap import assess
from .least_squares import REFINED, conjugate_steps
from .linalg import Inverse
from .loop import Iterate, Solver

_MOST_ROWS = 5792  # whose kernel has 2^25 values
_ROWS_PER_COLUMN = 1.5  # up to which the kernel costs less than a root
_FEW_ROWS = 2048  # up to which the kernel costs less than conjugate steps on correlated columns
_SINGLE_ROWS = 256  # from which single precision saves more than the further steps cost
_RESOLVED = 100  # by which K's least eigenvalue has to exceed its rounding
_LEAST_GAIN = 30  # the fall of the duality gap in a step, under which more precision is the faster
_LEAST_WIDTH = 1024  # of a block of columns, whose product then dwarfs its n x n result
# The kernel and its steps cost as many passes as these, and one more for every so many rows.
_PASSES, _ROWS_PER_PASS = 4, 80


class Dual:
    """The dual of a ridge objective on a dense table. Its kernel serves all targets and strengths.

    Attributes
    ----------
    trace : float
        Of K, which `kernel` is divided by.
    shares : array
        Each column's part of the trace.
    """

    def __init__(self, objective: Objective, table: Table) -> None:
        self.objective, self.table = objective, table
        scaling, moments, d = objective.scaling, objective.data.moments, table.n_features
        self.mass = objective.loss.typical_curvature(1.0)
        self.inverse_l2 = self.mass * reciprocal(objective.penalty.l2[:-1])
        sizes = np.hypot(moments.mean[:d] - scaling.center, moments.std[:d]) * scaling.inverse_scale
        shares = sizes**2 * self.inverse_l2
        self.trace, self.shares = shares.sum(), shares / shares.sum()
        weight = np.ones(table.n_rows) if table.weight is None else table.weight
        self.root_share = np.sqrt(weight / moments.total)
        self.constant = self.root_share * scaling.intercept  # the intercept's column of A
        self.response = self.root_share * scaling.target(table.y[:, objective.target])

    @classmethod
    def of(cls, objective: Objective) -> Dual | None:
        """None unless every column has a penalty, and there is no root to use instead."""
        data, rows, l2 = objective.data, objective.data.rows, objective.penalty.l2[:-1]
        has_root = data.moments.root is not None or "root" in data.cache
        if has_root or not (isinstance(rows, Table) and suits_dual(rows)):
            return None
        used = l2[objective.scaling.inverse_scale > 0]
        is_ridge = _ROWS_PER_COLUMN * len(used) >= rows.n_rows and used.min() > 1 / STRONGEST
        return cls(objective, rows) if is_ridge else None

    @cached_property
    def known(self) -> dict:
        """The kernels so far by dtype, and the last factor. A common factor on l2 keeps them."""
        cache, key = self.objective.data.cache, self.shares.astype(np.float32).tobytes()
        if cache.get("dual key") != key:
            cache.update({"dual key": key, "dual": {}})
        return cache["dual"]

    def precisions(self) -> list[type]:
        """The dtypes to try in turn. One column's huge share would round the others away."""
        n, d = self.table.n_rows, self.table.n_features
        least = 1 / self.trace + np.median(self.shares[self.shares > 0]) * d / n * (n <= d)
        dtypes = [np.float32] if n >= _SINGLE_ROWS and np.float64 not in self.known else []
        return [t for t in (*dtypes, np.float64) if resolves(t, least, self.shares.max())]

    def kernel(self, dtype: type) -> Array:
        """K over its trace. Centring's null direction is given the mean eigenvalue, 1 / n."""
        if dtype in self.known:
            return self.known[dtype]
        scaling, X = self.objective.scaling, self.table.block().X.values
        factor = (scaling.inverse_scale * np.sqrt(self.inverse_l2 / self.trace)).astype(dtype)
        n, d = X.shape
        count = 2 * max(d // max(4 * n, 2 * _LEAST_WIDTH), 1)

        def of_columns(number: int) -> Array:
            columns = slice(d * number // count, d * (number + 1) // count)
            A: Array = np.empty_like(X[:, columns], dtype)
            np.subtract(X[:, columns], scaling.center[columns], out=A)
            A *= factor[columns]
            A *= self.root_share.astype(dtype)[:, None]
            return Matrix(A.T).gram()

        sums = in_stripes(lambda numbers: reduce(iadd, map(of_columns, numbers)), range(count))
        kernel, null = reduce(iadd, sums), (self.constant / n**0.5).astype(dtype)
        kernel += np.outer(null, null)
        self.known[dtype] = kernel
        return kernel

    def minimum(self, accuracy: float) -> Iterate | None:
        """None if rounding keeps the duality gap open."""
        iterates = chain.from_iterable(map(self._newton_steps, self.precisions()))
        return next((now for now in iterates if now.gap <= min(accuracy, REFINED)), None)

    def _newton_steps(self, dtype: type) -> Iterator[Iterate]:
        """Steps from a = 0 with the kernel in this precision, for as long as they gain much."""
        objective, inverse = self.objective, self._inverse(dtype)
        dual, slopes, gap = np.zeros_like(self.response), self.response, np.inf
        while inverse:
            dual += inverse(slopes)
            dual -= self.constant * (self.constant @ dual)  # as a free intercept requires
            theta, residuals = self._primal(dual)
            slopes = residuals - dual
            before, gap = gap, self.mass * (slopes @ slopes) / 2
            if not _LEAST_GAIN * gap < before:
                return
            cost = self.mass * (residuals @ residuals) / 2 + objective.penalty.value(theta)
            yield assess(objective, theta, cost, gap)

    def _inverse(self, dtype: type) -> Inverse | None:
        """Of K + I, unless that is singular in this precision."""
        kernel, key = self.kernel(dtype), (dtype, self.trace)
        factorize, solve = get_lapack_funcs(("potrf", "potrs"), dtype=dtype)
        if self.known.get("factor key") != key:
            matrix = kernel.copy()
            matrix.flat[:: len(matrix) + 1] += 1 / self.trace
            factor = factorize(matrix.T, lower=True, clean=False, overwrite_a=True)
            self.known.update({"factor key": key, "factor": factor})
        factor, failed = self.known["factor"]
        if failed:
            return None
        return lambda slopes: solve(factor, slopes, lower=True)[0].astype(float) / self.trace

    def _primal(self, dual: Array) -> tuple[Array, Array]:
        """Theta and b - A theta, in a pass each."""
        scaling = self.objective.shifted[1]
        origin = self.objective.scaling.center - scaling.center
        is_shifted = origin.any()

        def features(block: Block) -> Matrix:
            return block.X.shifted(origin) if is_shifted else block.X.as_float()

        rows = self.table.with_weight(None, (self.root_share * dual)[:, None])
        theta = rows.reduce(lambda block: scaling.rmatvec(features(block), block.y[:, 0]))
        theta *= np.append(self.inverse_l2, 0)
        fitted = rows.collect(lambda block: scaling.matvec(features(block), theta))
        return theta, self.response - self.root_share * fitted


def suits_dual(rows: Source) -> bool:
    """Whether these are dense rows in memory, and few enough."""
    is_few = rows.n_rows is not None and rows.n_rows <= _ROWS_PER_COLUMN * rows.n_features
    return is_few and not rows.sparse


def resolves(dtype: type, least: float, largest: float) -> bool:
    """Whether a matrix in this dtype keeps an eigenvalue that is so far under its largest."""
    return least >= _RESOLVED * float(np.finfo(dtype).eps) * largest


def dual_steps(
    objective: Objective, theta: Array, accuracy: float, otherwise: Solver
) -> Iterator[Iterate]:
    """Conjugate steps while they promise to be the cheaper, and then the dual's minimum."""
    dual = Dual.of(objective)
    if not dual or (dual.table.n_rows > _MOST_ROWS and not dual.known):
        return otherwise(objective, theta, accuracy)

    def direct(objective: Objective, theta: Array, accuracy: float) -> Iterator[Iterate]:
        yield Iterate(theta, objective.value(theta))
        if now := dual.minimum(accuracy):
            yield now
        else:
            yield from islice(otherwise(objective, theta, accuracy), 1, None)

    # Conjugate steps are few under a penalty that outweighs K's mean eigenvalue.
    n_rows = dual.table.n_rows
    if dual.known or n_rows <= min(dual.trace, _FEW_ROWS):
        return direct(objective, theta, accuracy)
    budget = (_PASSES + n_rows // _ROWS_PER_PASS) // objective.data.n_targets
    return conjugate_steps(objective, theta, accuracy, None, budget, True, direct)
