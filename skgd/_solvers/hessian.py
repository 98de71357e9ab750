"""The Hessian of J, H = Z' diag(L'') Z / n + diag(l2), in three forms of rising cost and accuracy.

The intercept is eliminated by its Schur complement, which centres Z on its weighted mean. What is
left is better conditioned, and is all that the solvers see.
"""

from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from .._data.coded import null_projection
from .._data.matrix import EPS, Array, reciprocal
from .._data.moments import correlate
from .._data.root import SAFE_EIGENVALUE, with_root
from .._data.source import Block, Source
from .._objective.scaling import Scaling
from .linalg import (
    Inverse,
    Preconditioner,
    Spectrum,
    cholesky,
    discount,
    from_factor,
    row_products,
    shifted_cholesky,
    truncated_cg,
    wide_inverse,
    wide_ridge_inverse,
)

SAFE_FOR_NEWTON = 1e-9  # an eigenvalue; further steps make up for the digits that it costs
_SAFE_IN_FLOAT32 = 3e-5  # an eigenvalue of a preconditioner
_COMPUTED = 64 * EPS  # the rounding of a float64 column that was computed from others
_HEAVY_TAIL = 100  # a root mean square over the geometric mean, beyond which outliers set it
_SHIFT = 1e-11  # of the diagonal: well above the rounding of the correlations
CG_STEPS = 100  # in one Newton step; if they are too few, a matrix is the faster
_MANY_COLUMNS = 512  # beyond which a wide root's singular values take too long


class Step(NamedTuple):
    """A Newton step.

    Attributes
    ----------
    direction, decrease
        The step, and how much it lowers the quadratic model of J.
    bound : float
        The most that it leaves of the model's decrease.
    ignored : float
        The decrease along directions that were taken for rounding.
    adequate : bool
        False if this form of the Hessian fell short, and the next would do better.
    """

    direction: Array
    decrease: Any
    bound: float = 0.0
    ignored: Any = 0.0
    adequate: bool = True


@dataclass(frozen=True)
class Hessian:
    """H as products with the rows, which take a pass each and no d x d matrix.

    Attributes
    ----------
    rows, total, n_rows
        The rows, each weighted by the loss's curvature there; the weights' sum; their number.
    scaling : Scaling
        Of those rows, centred on their mean.
    mass : float
        The mean curvature of the loss.
    mean, std, l2 : array
        Of each column of Z.
    magnitude, precision : array
        The size of each column's raw values, in Z's units, and their relative rounding error.
    groups : list of slice
        The columns of each full set of levels, whether skgd or the user has encoded them.
    """

    # The least eigenvalue that `bound` reckons with, relative to the diagonal: that of columns
    # which agree to nine digits.
    least_curvature: ClassVar[float] = 1e-18

    rows: Source
    total: float
    n_rows: float
    scaling: Scaling
    mass: float
    mean: Array
    std: Array
    l2: Array
    magnitude: Array
    precision: Array
    groups: list[slice]

    @cached_property
    def diagonal(self) -> Array:
        return self.mass * (self.std**2 + (1 - self.scaling.intercept) * self.mean**2) + self.l2

    @cached_property
    def scale(self) -> Array:
        """The factors that bring H to a unit diagonal."""
        return reciprocal(np.sqrt(self.diagonal))

    @cached_property
    def size(self) -> Array:
        """`magnitude`, beside a unit diagonal."""
        return self.magnitude * self.scale * self.mass**0.5

    @cached_property
    def noise(self) -> Array:
        """The rounding that each column may hold, beside a unit diagonal."""
        return np.maximum(self.precision, _COMPUTED) * self.size

    @cached_property
    def typical(self) -> Array:
        """The share of each column's magnitude that is not owed to a few huge values.

        Their rounding is in their own rows, and says nothing of the others'.
        """

        def of_block(block: Block) -> tuple[Array, Array]:
            X, weight = block.X, block.weigh(np.ones(len(block.y)))
            logs = X.map(lambda x: np.log(abs(x) + (x == 0)))
            return logs.rmatvec(weight), X.map(lambda x: abs(np.sign(x))).rmatvec(weight)

        logs, counts = self.rows.reduce(of_block)
        typical = _HEAVY_TAIL * np.exp(logs * reciprocal(counts)) * self.scaling.inverse_scale
        is_skewed = (typical < self.magnitude) & (self.magnitude < 2 * self.std) & (counts > 0)
        return np.where(is_skewed, typical * reciprocal(self.magnitude), 1.0)

    @property
    def is_exact(self) -> bool:
        """Whether `matvec` is as good as the rows, so that a gradient can be updated by it."""
        return True

    def reduce(self, gradient: Array) -> tuple[Array, Any]:
        """The coefficients' gradient once the intercept is at its best, and the decrease there."""
        if gradient.shape[-1] == len(self.l2):  # any intercepts are among the columns
            return gradient, 0.0
        last = gradient[..., -1:]
        return gradient[..., :-1] - last * self.mean, gradient.T[-1] ** 2 / (2 * self.mass)

    def complete(self, step: Array, gradient: Array) -> Array:
        """Add the intercept's step to a step of the coefficients."""
        if gradient.shape[-1] == len(self.l2):
            return step
        intercept = -self.scaling.intercept * (gradient.T[-1] / self.mass + step @ self.mean)
        return np.concatenate([step, intercept[..., None]], axis=-1)

    def matvec(self, vector: Array) -> Array:
        scaling, theta = self.scaling, np.append(vector, 0.0)

        def of_block(block: Block) -> Array:
            X = block.X.as_float()
            return scaling.rmatvec(X, block.weigh(scaling.matvec(X, theta)))

        return self.rows.reduce(of_block)[:-1] * (self.mass / self.total) + self.l2 * vector

    def restrict(self, columns: Array) -> Self:
        """The Hessian of some columns."""
        if len(columns) == len(self.l2):
            return self
        vectors = ("mean", "std", "l2", "magnitude", "precision")
        parts = {name: getattr(self, name)[columns] for name in vectors}
        parts |= {"scaling": self.scaling.on(columns), "groups": []}
        return replace(self, **parts, **self._narrowed(columns))

    def dense(self) -> DenseHessian:
        return DenseHessian(**self._parts(), statistic=correlate(self.rows)[1][:, : len(self.l2)])

    def factored(self) -> FactoredHessian:
        root: Any = with_root(self.rows).root
        return FactoredHessian(**self._parts(), statistic=root[:, : len(self.l2)])

    def solve(self, gradient: Array, theta: Array, variance: Any, goal: float = 0.0) -> Step:
        """The Newton step from coefficients theta, where the loss's derivative has this variance.

        It may leave a decrease of `goal`.
        """
        *step, enough = truncated_cg(
            self.matvec, self.strongest(variance), gradient, goal, CG_STEPS
        )
        return Step._make([*step, 0.0, enough])

    def null_direction(self) -> Array | None:
        """A direction in which H is about 0 as far as float64 goes, if one is known."""
        return None

    def bound(self, gradient: Array, rounding: Any) -> float:
        """The most that J can fall from a point with this gradient, give or take its rounding."""
        return np.maximum(abs(gradient) - rounding, 0) ** 2 @ self._greatest_inverse / 2

    def jacobi(self, variance: float) -> Preconditioner:
        """The diagonal preconditioner."""
        inverse, rounding = self.scale**2, 4 * EPS * variance**0.5 * self.magnitude
        return lambda gradient: (gradient * inverse, self.bound(gradient, rounding))

    def strongest(self, variance: float) -> Preconditioner:
        """The best preconditioner that takes no pass. It need not keep to the least norm."""
        return self.jacobi(variance)

    def sampled(self, size: int) -> Preconditioner | None:
        """A preconditioner from some rows (Avron, Maymounkov and Toledo, 2010), if they suffice.

        The other rows can only add curvature, so the bound holds however bad the sample is.
        """
        sample, scale, center = self.rows.sample(size).coarse(), self.scale, self.scaling.center
        factor = self.scaling.inverse_scale * scale * self.mass**0.5

        def of_block(dtype: type, block: Block) -> Array:
            Z = block.X.shifted(center).toarray()
            Z *= factor
            if block.weight is not None:
                Z *= np.sqrt(block.weight * (self.n_rows / self.total))[:, None]
            Z = Z.astype(dtype, copy=False)
            return Z.T @ Z

        # Single precision is twice as fast, and will do unless the columns are nearly dependent.
        for dtype, least in ((np.float32, _SAFE_IN_FLOAT32), (np.float64, SAFE_FOR_NEWTON)):
            matrix = sample.reduce(partial(of_block, dtype)).astype(float) / size
            matrix.flat[:: len(scale) + 1] += self.l2 * scale**2
            if inverse := cholesky(matrix, np.sign(scale), self._above_noise(least)):
                break
        else:
            return None

        def precondition(gradient: Array) -> tuple[Array, float]:
            direction = inverse(gradient * scale) * scale
            return direction, direction @ gradient / 2 * self.n_rows / size

        return precondition

    @cached_property
    def _greatest_inverse(self) -> Array:
        return reciprocal(self.l2 + self.least_curvature * self.diagonal)

    def _above_noise(self, eigenvalue: float) -> float:
        return max(eigenvalue, (2 * self.noise.max()) ** 2)

    def _narrowed(self, columns: Array) -> dict[str, Any]:
        return {"rows": self.rows.select(columns)}

    def _parts(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(Hessian)}


@dataclass(frozen=True)
class DenseHessian(Hessian):
    """H as a matrix, from the columns' correlations. Directions under 1e-8 are rounded away."""

    least_curvature: ClassVar[float] = 1e-24  # twelve digits, the most that a root can resolve

    statistic: Array

    @cached_property
    def matrix(self) -> Array:
        std = self.std * self.mass**0.5
        matrix = self.statistic * std
        matrix *= std[:, None]
        if not self.scaling.intercept:
            matrix += self.mass * np.outer(self.mean, self.mean)
        np.fill_diagonal(matrix, self.diagonal)
        return matrix

    @cached_property
    def inverse(self) -> Inverse | None:
        """None if H is too ill-conditioned for a Cholesky factor."""
        return self._cholesky(self._above_noise(SAFE_FOR_NEWTON))

    def whole_inverse(self, gradient: Array) -> Array:
        """`inverse`, which must exist, for all the parameters with the intercept."""
        inverse: Any = self.inverse
        return -self.complete(-inverse(self.reduce(gradient)[0]), gradient)

    @cached_property
    def has_rounded_null(self) -> bool:
        """Whether the rounding of columns far from 0 gives a null direction some curvature."""
        if _COMPUTED * self.size.max() <= SAFE_FOR_NEWTON or self.inverse:
            return False
        spectrum = self.factored().spectrum
        return bool((spectrum.singular[spectrum.is_null] > spectrum.error).any())

    def matvec(self, vector: Array) -> Array:
        return self.matrix.dot(vector)

    def dense(self) -> DenseHessian:
        return self

    def solve(self, gradient: Array, theta: Array, variance: Any, goal: float = 0.0) -> Step:
        # The shift would not keep a step out of directions that are only coarse rounding.
        if self.inverse is None and self.noise.max() > SAFE_FOR_NEWTON:
            return self.factored().solve(gradient, theta, variance)
        inverse = self.inverse or shifted_cholesky(self.matrix, self.scale, _SHIFT)
        direction = -inverse(gradient)
        return Step(direction, -(direction @ gradient) / 2, adequate=self.inverse is not None)

    def null_direction(self) -> Array | None:
        spread = reciprocal(self.scaling.inverse_scale)
        return None if self.inverse else self.factored().spectrum.null_direction(spread)

    def _cholesky(self, least: float) -> Inverse | None:
        matrix, scale = self.matrix, self.scale
        if groups := self.groups:
            unit_effect = reciprocal(self.scaling.inverse_scale * scale)
            null = null_projection(matrix * scale * scale[:, None], unit_effect, groups)
            matrix = matrix if null is None else matrix + null * reciprocal(np.outer(scale, scale))
        return cholesky(matrix, scale, least)

    def _narrowed(self, columns: Array) -> dict[str, Any]:
        statistic = self.statistic[np.ix_(columns, columns)]
        return {"rows": self.rows.select(columns, copy=False), "statistic": statistic}


@dataclass(frozen=True)
class FactoredHessian(DenseHessian):
    """H = R'R + diag(l2), from the root of the columns, which keeps directions down to 1e-13.

    `shared` holds the last kernel of any Hessian with the same rows and weights.
    """

    shared: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def root(self) -> Array:
        """R."""
        root = self.statistic * (self.std * self.mass**0.5)
        return root if self.scaling.intercept else np.vstack([root, self.mean * self.mass**0.5])

    @cached_property
    def whole_root(self) -> Array:
        """R, with a row for each L2 strength."""
        return np.vstack([self.root, np.diag(np.sqrt(self.l2))]) if self.l2.any() else self.root

    @cached_property
    def matrix(self) -> Array:
        matrix = self.root.T @ self.root
        np.fill_diagonal(matrix, self.diagonal)
        return matrix

    def kernel(self) -> Array:
        """R inverse(diag(l2)) R', which a common factor on the strengths only rescales."""
        inverse = reciprocal(self.l2)
        shares = (self.std**2 + self.mean**2 * (not self.scaling.intercept)) * self.mass * inverse
        shares /= (trace := shares.sum()) or 1
        if not (abs(self.shared.get("shares", np.nan) - shares) <= _COMPUTED * shares).all():
            kernel = row_products(self.root * np.sqrt(inverse / (trace or 1)))
            self.shared.update(shares=shares, kernel=kernel)
        return self.shared["kernel"] * trace

    @cached_property
    def is_wide(self) -> bool:
        return len(self.root) < len(self.l2)

    @cached_property
    def inverse(self) -> Inverse | None:
        """None if only the singular values can tell directions from rounding."""
        root, scale, l2 = self.root, self.scale, self.l2
        least = self._above_noise(SAFE_EIGENVALUE)
        is_safe = l2.any() and (l2 * scale**2 >= least)[scale > 0].all()  # bounds the eigenvalues
        if self.is_wide and (is_safe or len(l2) > _MANY_COLUMNS):
            if l2.any():
                return wide_ridge_inverse(root, l2, self.kernel(), scale, least)
            return wide_inverse(root, scale * discount(self.noise), SAFE_EIGENVALUE)
        is_triangular = self.scaling.intercept and scale.all() and not self.groups
        is_triangular = is_triangular and not np.tril(root, -1).any()
        if l2.any() or not (self.is_wide or is_triangular):
            return self._cholesky(least)
        return None if self.is_wide else from_factor(root[: len(l2)] * scale, scale, least)

    @cached_property
    def spectrum(self) -> Spectrum:
        parts = self.whole_root, self.scale, self.size, self.noise
        spectrum = Spectrum(*parts)
        # Before a direction is taken for rounding, see that outliers have not made it look so.
        if spectrum.is_doubtful and (self.magnitude < 2 * self.std).any():
            return Spectrum(*parts, self.typical)
        return spectrum

    def factored(self) -> FactoredHessian:
        return self

    def solve(self, gradient: Array, theta: Array, variance: Any, goal: float = 0.0) -> Step:
        if self.inverse:
            solution, ignored = self.inverse(gradient), 0.0
        else:
            variance = variance / self.mass
            solution, ignored = self.spectrum.solve(gradient, theta, variance, self.n_rows)
        return Step(-solution, np.vecdot(solution, gradient) / 2, ignored=ignored)

    def _narrowed(self, columns: Array) -> dict[str, Any]:
        return {
            "rows": self.rows.select(columns, copy=False),
            "statistic": self.statistic[:, columns],
            "shared": {},
        }
