"""Ways to solve H x = g on bare arrays: by Cholesky, by singular values, by conjugate gradients."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from scipy.linalg import lapack

from .._data.matrix import EPS, Array, reciprocal
from .._data.root import least_eigenvalue
from .._data.table import Table

# Maps a gradient, or a row for each target, to inverse(H) gradient.
type Inverse = Callable[[Array], Array]
# Maps a gradient g to a direction near inverse(H) g, and a bound on g' inverse(H) g / 2.
type Preconditioner = Callable[[Array], tuple[Array, float]]

ROOT_ERROR = 1e-13  # the most that a root is off, even after very many merges
NEARLY_NULL = 1e-11  # a singular value that only a linear system's exact solution can follow
_WEAK = 1e-6  # a singular value whose square is near that error
FAINT = 1e-9  # a singular value at which that error could hide a noticeable gain
_COARSE = 1e-4  # rounding, relative to a column's spread, that could hide other columns' directions
_NOISE_LIMIT = 3.3  # standard errors, which noise exceeds one time in a thousand


def cholesky(matrix: Array, scale: Array, least: float = 0.0, shift: float = 0.0) -> Inverse | None:
    """Invert a matrix that `scale` brings to a unit diagonal, if no eigenvalue is under `least`."""
    if not len(matrix):
        return np.zeros_like
    balanced = matrix * scale
    balanced *= scale[:, None]
    balanced.flat[:: len(scale) + 1] += np.where(scale == 0, 1, shift)
    factor, failed = lapack.dpotrf(balanced.T, overwrite_a=True)
    return None if failed else from_factor(factor, scale, least)


def from_factor(factor: Array, scale: Array, least: float) -> Inverse | None:
    """`cholesky`, given the upper Cholesky factor of the scaled matrix."""
    if least and not least_eigenvalue(factor) >= least:
        return None
    return lambda gradient: lapack.dpotrs(factor, (gradient * scale).T)[0].T * scale


def shifted_cholesky(matrix: Array, scale: Array, shift: float) -> Inverse:
    """`cholesky` with the diagonal raised enough (Nocedal and Wright, 2006, section 3.4)."""
    while (inverse := cholesky(matrix, scale, shift=shift)) is None and shift < 1:
        shift *= 1000
    return inverse or np.zeros_like


def wide_inverse(root: Array, scale: Array, least: float) -> Inverse | None:
    """The pseudo-inverse of root' root, if the root's few rows are far from dependent."""
    rows = root * scale
    kernel = row_products(rows)
    solve = cholesky(kernel, reciprocal(np.sqrt(kernel.diagonal())), least)
    return solve and (lambda gradient: solve(solve((gradient * scale) @ rows.T)) @ rows * scale)


def wide_ridge_inverse(
    root: Array, l2: Array, kernel: Array, scale: Array, least: float
) -> Inverse | None:
    """`cholesky` for root' root + diag(l2). Unpenalised columns go by their Schur complement."""
    penalised, free = _woodbury(root, l2, kernel), np.flatnonzero((l2 == 0) & (scale > 0))
    if not len(free):
        return penalised
    cross = root[:, free].T @ root
    basis = -penalised(cross)  # a free column's move, with the others' best response
    basis[np.arange(len(free)), free] = 1
    image = basis @ root.T
    schur = cholesky(image @ image.T + (basis * l2) @ basis.T, scale[free], least)
    return schur and (lambda gradient: penalised(gradient) + schur(gradient @ basis.T) @ basis)


def _woodbury(root: Array, l2: Array, kernel: Array) -> Inverse:
    """The inverse of root' root + diag(l2), on the columns with an l2 (Hager, 1989).

    The kernel is root inverse(diag(l2)) root', and is overwritten.
    """
    if kernel.trace() < 1 / ROOT_ERROR:  # or else the subtraction below would leave only rounding
        kernel.flat[:: len(kernel) + 1] += 1
        solve = shifted_cholesky(kernel, kernel.diagonal() ** -0.5, EPS**2)
        inverse = reciprocal(l2)
        return lambda g: (g - solve((g * inverse) @ root.T) @ root) * inverse
    scale = reciprocal(np.sqrt(l2))
    _, singular, vectors = np.linalg.svd(root * scale, full_matrices=False)

    def by_parts(gradient: Array) -> Array:
        along = (gradient * scale) @ vectors.T
        across = gradient * scale - along @ vectors
        across -= (across @ vectors.T) @ vectors  # what rounding left in the rows' span
        return (across + along / (1 + singular**2) @ vectors) * scale

    return by_parts


def row_products(rows: Array) -> Array:
    """The rows' products with each other, on all the threads."""
    columns = Table(rows.T, np.empty((rows.shape[1], 0)))
    return columns.coarse().reduce(lambda block: block.X.gram())


def discount(noise: Array) -> Array:
    """Factors that shrink coarsely rounded columns, so that their noise touches no other's rank."""
    return 1 / np.maximum(noise / _COARSE, 1)


class Spectrum:
    """The singular values of a root, each beside the rounding that it has to stand out from.

    Parameters
    ----------
    root, scale : array
        H = root' root, and the factors that give the root's columns a norm of 1.
    size, noise : array
        Relative to those norms: each column's magnitude, and the rounding that its input may hold.
    typical : array or 1
        The share of each column's magnitude that its ordinary rows have.
    """

    def __init__(
        self, root: Array, scale: Array, size: Array, noise: Array, typical: Any = 1.0
    ) -> None:
        noise = noise * typical
        shrink = discount(noise)
        self.scale = scale * shrink
        _, self.singular, self.vectors = np.linalg.svd(root * self.scale, full_matrices=False)
        shares = (self.vectors * shrink) ** 2
        self.error = ROOT_ERROR * self.singular.max(initial=0)
        self.floor = 8 * EPS * np.sqrt(shares @ size**2) + self.error
        self.is_null = self.singular <= self.floor  # beyond float64, whatever the input's dtype
        self.is_noisy = self.singular <= np.sqrt(shares @ noise**2)
        self.is_weak = self.singular < _WEAK * np.linalg.norm(self.vectors * typical, axis=1)
        self.is_doubtful = (~self.is_null & (self.is_noisy | (self.singular < FAINT))).any()

    def solve(
        self, gradient: Array, theta: Array, variance: Any, n_rows: float
    ) -> tuple[Array, Any]:
        """Inverse(H) gradient, and the decrease of J that is forgone by leaving out rounding.

        A direction may be rounding if it is as weak as the input's, or if its slope is as small as
        the root's error. It is left out unless it explains more of y than noise of this variance.
        """
        singular, variance = self.singular, np.asarray(variance)[..., None]
        slopes = (gradient * self.scale) @ self.vectors.T
        flat = self.is_weak & (abs(slopes) <= self.error * np.sqrt(variance))
        null = self.is_null & (abs(slopes) <= 10 * self.floor * np.sqrt(variance))
        inverse = ~null * reciprocal(np.maximum(singular, self.floor))
        moves, suspect = slopes * inverse, ~null & (self.is_noisy | flat)

        # A Wald test of each such direction's effect after the step, and one of them all together.
        effects = singular * ((theta * reciprocal(self.scale)) @ self.vectors.T) - moves
        residual = variance - (moves**2 * suspect).sum(axis=-1, keepdims=True)
        freedom = max(n_rows - np.count_nonzero(~self.is_null) - 1, 1)
        scores = effects**2 * freedom / np.maximum(residual, EPS * variance + EPS**4)
        omit = suspect & (scores <= _NOISE_LIMIT**2)
        count, total = (each.sum(axis=-1, keepdims=True) for each in (omit, scores * omit))
        omit &= np.sqrt(total) <= np.sqrt(count) + _NOISE_LIMIT
        solution = (moves * inverse * ~omit) @ self.vectors * self.scale
        return solution, (moves**2 * omit).sum(axis=-1) / 2

    def solve_unbounded(self, gradient: Array, variance: float) -> Array:
        """Inverse(H) gradient, where a slope along a null direction gives a very long step."""
        gradient = gradient * self.scale
        slopes = self.vectors @ gradient
        across = gradient - slopes @ self.vectors  # not 0 if the root is wide
        across -= (self.vectors @ across) @ self.vectors
        is_strong = (self.singular >= _WEAK) & ~self.is_null
        steep = is_strong | (abs(slopes) > self.floor * variance**0.5)
        solution = (slopes * steep / np.maximum(self.singular, self.floor) ** 2) @ self.vectors
        if across @ across > self.error**2 * variance:
            solution += across / self.error**2
        return solution * self.scale

    def null_direction(self, spread: Array) -> Array | None:
        """The main components of a mixture of the directions that are null or nearly so.

        It favours columns of a large `spread`, where a huge row may only feign a null direction.
        """
        null = self.vectors[self.is_null | (self.singular < NEARLY_NULL)]
        mixture = null @ (np.cos(np.arange(len(spread))) * spread) @ null
        mixture *= abs(mixture) > _WEAK * abs(mixture).max()
        return mixture * self.scale / abs(mixture).max() if mixture.any() else None


def two_loop(gradient: Array, history: Sequence[tuple[Array, Array]], initial: Inverse) -> Array:
    """L-BFGS's inverse(H) gradient, from steps and the gradient's changes along them.

    See Nocedal and Wright (2006), algorithm 7.4.
    """
    weights = []
    for step, change in reversed(history):
        weights.append(step @ gradient / (step @ change))
        gradient = gradient - weights[-1] * change
    result = initial(gradient)
    for (step, change), weight in zip(history, reversed(weights), strict=True):
        result = result + (weight - change @ result / (step @ change)) * step
    return result


def conjugate_gradients(
    matvec: Callable[[Array], Array], precondition: Preconditioner, gradient: Array
) -> Iterator[tuple[Array, float, float]]:
    """Minimise g'p + p'Hp / 2 from p = 0 (Nocedal and Wright, 2006, algorithm 5.3).

    Yields p, the decrease so far, and a bound on the decrease that is left.
    """
    step, decrease = np.zeros_like(gradient), 0.0
    preconditioned, bound = precondition(gradient)
    direction, norm = -preconditioned, preconditioned @ gradient
    while True:
        yield step, decrease, bound
        if not norm > 0:
            return
        product = matvec(direction)
        if not (curvature := direction @ product) > 0:
            return
        length = norm / curvature
        step, gradient = step + length * direction, gradient + length * product
        decrease += length * norm / 2
        preconditioned, bound = precondition(gradient)
        previous, norm = norm, preconditioned @ gradient
        direction = norm / previous * direction - preconditioned


def truncated_cg(
    matvec: Callable[[Array], Array],
    precondition: Preconditioner,
    gradient: Array,
    goal: float,
    budget: int,
) -> tuple[Array, float, float, bool]:
    """Take conjugate steps until `goal` is left, or the gradient has fallen a hundredfold.

    Returns the last result of `conjugate_gradients`, and whether `budget` steps were enough.
    """
    for count, result in enumerate(conjugate_gradients(matvec, precondition, gradient)):
        goal = goal if count else max(goal, 0.01**2 * result[2])
        if result[2] <= goal or count == budget:
            return *result, result[2] <= goal
    return *result, True
