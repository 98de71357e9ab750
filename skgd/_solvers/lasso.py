"""The Newton step under an L1 penalty or a sign constraint: min g'p + p'Hp / 2 + l1 |theta + p|.

It is solved on a working set of columns (Johnson and Guestrin, 2015). FISTA (Beck and Teboulle,
2009), with restarts (O'Donoghue and Candes, 2015), finds which coefficients are 0, and Newton
steps on the others finish (Wen, Yin, Goldfarb and Zhang, 2010). What those cannot resolve, since
columns are nearly dependent, is left to an active-set method on the root (Lawson and Hanson, 1974).
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from .._data.matrix import Array, reciprocal
from .._data.table import Table
from .._objective.penalty import Penalty, soft_threshold
from .hessian import DenseHessian, Hessian, Step
from .linalg import ROOT_ERROR, Spectrum, shifted_cholesky, truncated_cg

_FIRST_COLUMNS = 128  # whose Hessian costs about as much as one pass over many more
_MOST_DENSE_COLUMNS = 3000  # a Cholesky factor of that size takes a few tenths of a second
_LONG_ROW = 10  # values of a sparse row, from which their pairs cost more than a typical descent
_MOST_ROUNDING = 1e-12  # of a gradient: to overlook more could hide a direction
_NEARLY_STATIONARY = 1e-5  # a slope under which only a weak direction can still lower J
_ROUNDS, _FISTA_STEPS = 20, 200  # for a dense Hessian
_ROUNDS_OF_PASSES, _FISTA_PASSES, _CG_PASSES = 2, 40, 60  # where each product reads the rows


def lasso_step(
    hessian: Hessian,
    penalty: Penalty,
    theta: Array,
    gradient: Array,
    cost: float,
    variance: float,
    rounding: float,
    goal: float,
    dense_columns: int | None,
) -> Step:
    """A step from coefficients theta, which may leave a decrease of `goal`.

    `cost` is J there, `variance` that of the loss's derivative, and `rounding` that of a residual.
    The Hessian of up to `dense_columns` columns is formed; None means any that is affordable.
    """
    noise = min(8 * rounding, _MOST_ROUNDING) * hessian.mass**0.5
    whole, direction = _Model(hessian, penalty, theta, gradient, cost, noise), np.zeros_like(theta)
    if (bound := whole.bound(gradient)) <= goal:
        return Step(direction, 0.0, bound)

    columns = whole.working_set()
    outside = gradient.copy()
    outside[columns] = (-penalty.l1 * np.sign(theta))[columns]
    neglected, part = whole.bound(outside), hessian.restrict(columns)
    # There is no use in polishing a model that lacks columns.
    goal = max(goal, 0.03 * neglected)
    for form in _forms(part, dense_columns):
        model = _Model(form, penalty.on(columns), theta[columns], gradient[columns], cost, noise)
        if (bound := model.minimize(goal, variance / hessian.mass)) <= goal:
            break
    direction[columns] = model.theta - theta[columns]
    decrease = -model.change(theta[columns], gradient[columns], model.theta, model.gradient)
    return Step(direction, max(decrease, 0.0), bound + neglected)


def _forms(hessian: Hessian, dense_columns: int | None) -> Iterator[Hessian]:
    """The forms of a working set's Hessian to try in turn: products with the rows, or a matrix."""
    rows, fits = hessian.rows, len(hessian.l2) <= (dense_columns or _MOST_DENSE_COLUMNS)
    is_dear = isinstance(rows, Table) and rows.sparse and rows.X.size >= _LONG_ROW * rows.n_rows
    if not fits or (is_dear and dense_columns and type(hessian) is Hessian):
        yield hessian
    if fits:
        yield hessian.dense()


def needs_null_check(l1: Array, hessian: Hessian) -> bool:
    """Whether L1 is too weak to rule out a gain along directions that float64 cannot resolve."""
    return bool(((l1[:-1] < _MOST_ROUNDING) & (hessian.scale > 0)).any())


class _Model:
    """A quadratic plus the penalty, and a point on it."""

    def __init__(
        self,
        hessian: Hessian,
        penalty: Penalty,
        theta: Array,
        gradient: Array,
        cost: float,
        noise: float,
    ) -> None:
        self.hessian, self.penalty, self.theta, self.gradient = hessian, penalty, theta, gradient
        self.cost, self.rounding = cost, noise * reciprocal(hessian.scale)
        self.dense = hessian if isinstance(hessian, DenseHessian) else None
        self.rate = 1.0  # of FISTA, relative to the inverse of the diagonal
        self.effort = 1  # doubles whenever Newton steps find too many zeros left to them

    def bound(self, gradient: Array) -> Any:
        """The most that is left to gain: by the least curvature, or by the duality gap."""
        l1, theta = self.penalty.l1, self.theta
        bound = self.hessian.bound(self.penalty.subgradient(theta, gradient), self.rounding)
        steep = self.penalty.pressure(-gradient) > l1
        share = (l1[steep] / abs(gradient[steep])).min(initial=1.0)  # makes the dual feasible
        gap: Any = l1 @ abs(theta) + share * (theta @ gradient) + (1 - share) ** 2 * self.cost
        return min(bound, max(gap, 0.0) + self.rounding @ abs(theta)) if l1.any() else bound

    def working_set(self) -> Array:
        """The non-zero coefficients, and those that most violate the KKT conditions."""
        scale, theta = self.hessian.scale, self.theta
        violation = (self.penalty.pressure(-self.gradient) - self.penalty.l1) * scale
        violation[theta != 0], violation[scale == 0] = np.inf, -np.inf
        support, wanted = int(np.count_nonzero(theta)), int(np.count_nonzero(violation > 0))
        count = support + max(_FIRST_COLUMNS, min(support, wanted - support))
        if count >= len(theta):
            return np.arange(len(theta))
        return np.sort(np.argpartition(violation, -count)[-count:])

    def minimize(self, goal: float, variance: float) -> float:
        """Descend until `goal` is left to gain, or for a while. Returns a bound on what is."""
        start, start_gradient = self.theta, self.gradient
        if self.dense and self.dense.has_rounded_null:  # which the faster steps would follow
            return self._active_set(start, start_gradient, goal, variance)
        for count in range(_ROUNDS if self.dense else _ROUNDS_OF_PASSES):
            signs = np.sign(self.theta)
            self._fista()
            if (bound := self.bound(self.gradient)) <= goal:
                break
            self._newton_on_face(goal, variance)
            if (bound := self.bound(self.gradient)) <= goal:
                break
            slopes = self.penalty.subgradient(self.theta, self.gradient) * self.hessian.scale
            stationary = abs(slopes).max() < _NEARLY_STATIONARY * variance**0.5
            if self.dense and count and (stationary or (signs == np.sign(self.theta)).all()):
                return self._active_set(start, start_gradient, goal, variance)
        return bound

    def change(self, start: Array, gradient: Array, end: Array, end_gradient: Array) -> float:
        smooth = (gradient + end_gradient) @ (end - start) / 2
        return smooth + self.penalty.l1 @ (abs(end) - abs(start))

    def _zeros_along(self, step: Array, sign: Array) -> Array:
        """How far along a step each coefficient meets a kink at 0; infinity if it does not."""
        has_kink = (self.penalty.l1 > 0) | (self.penalty.lowest == 0)
        return np.where(has_kink & (sign * (self.theta + step) < 0), -self.theta / step, np.inf)

    def _fista(self) -> None:
        """Accelerated proximal steps, with backtracking, until the signs have settled."""
        diagonal, (l1, _, lowest, *_) = self.hessian.diagonal, self.penalty
        inverse, effort = reciprocal(diagonal), min(self.effort, 8)
        theta = ahead = self.theta
        gradient = gradient_ahead = self.gradient
        age = settled = 0
        for _ in range(_FISTA_STEPS * effort if self.dense else _FISTA_PASSES):
            rates = self.rate * inverse
            moved = soft_threshold(ahead - rates * gradient_ahead, rates * l1, lowest)
            step = moved - ahead
            product = self.hessian.matvec(step)
            allowed, needed = (step * step) @ diagonal, step @ product
            if self.rate * needed > 1.01 * allowed:
                self.rate = min(0.7 * self.rate, allowed / needed)
                continue
            progress, moved_gradient = moved - theta, gradient_ahead + product
            age = age + 1 if (step * diagonal) @ progress > 0 else 0
            settled = settled + 1 if (np.sign(moved) == np.sign(theta)).all() else 0
            momentum = age / (age + 3)
            ahead = moved + momentum * progress
            gradient_ahead = moved_gradient + momentum * (moved_gradient - gradient)
            theta, gradient = moved, moved_gradient
            if settled == 3 * effort**2:
                break
        if self.change(self.theta, self.gradient, theta, gradient) <= 0:
            self.theta, self.gradient = theta, gradient

    def _newton_on_face(self, goal: float, variance: float) -> None:
        """Newton steps on the non-zero coefficients; one that would change sign stops at 0."""
        # Each takes a factorisation, and a large one costs as much as many proximal steps.
        most = self.effort * max(_MOST_DENSE_COLUMNS // len(self.theta), 2) if self.dense else 1
        for _ in range(min(most, len(self.theta))):
            theta, sign = self.theta, np.sign(self.theta)
            step = self._face_step(
                sign != 0, self.gradient + self.penalty.l1 * sign, goal, variance
            )
            zeros = self._zeros_along(step, sign)
            first = min(zeros.min(), 1.0)
            # Going further drops more coefficients at once, but only `first` is sure to gain.
            for length in [t for t in (1.0, 0.5, 0.2, 0.05) if t > first] + [first]:
                moved = np.where(zeros <= length, 0.0, theta + length * step)
                gradient = self.gradient + self.hessian.matvec(moved - theta)
                if self.change(theta, self.gradient, moved, gradient) <= 0:
                    break
            self.theta, self.gradient = moved, gradient
            if zeros.min() == np.inf:
                return
        if self.dense:
            self.effort *= 2

    def _face_step(self, free: Array, gradient: Array, goal: float, variance: float) -> Array:
        hessian, step = self.hessian, np.zeros_like(gradient)
        if not self.dense:
            jacobi = hessian.jacobi(variance * hessian.mass)
            step, *_ = truncated_cg(
                lambda v: hessian.matvec(v) * free, jacobi, gradient * free, goal, _CG_PASSES
            )
            return step
        # The shift turns a flat direction into a long step, which ends at the first zero.
        inverse = shifted_cholesky(
            self.dense.matrix[free][:, free], hessian.scale[free], ROOT_ERROR
        )
        step[free] = -inverse(gradient[free])
        return step

    def _active_set(
        self, start: Array, start_gradient: Array, goal: float, variance: float
    ) -> float:
        """Solve exactly on the non-zero coefficients, free one more, and repeat."""
        hessian, l1 = self.hessian.factored(), self.penalty.l1
        root, sign = hessian.whole_root, np.sign(self.theta)
        self.gradient = start_gradient + (root @ (self.theta - start)) @ root
        refused = np.zeros(len(sign), bool)  # freed, but with a slope that was only rounding
        for _ in range(3 * len(sign) + 1):
            free, step = sign != 0, np.zeros_like(sign)
            face = Spectrum(
                root[:, free], *(v[free] for v in (hessian.scale, hessian.size, 0 * l1))
            )
            for _ in range(3):  # each repeat takes out the rounding of the last
                slopes = (self.gradient + l1 * sign)[free]
                step[free] = -face.solve_unbounded(slopes, variance)
                zeros = self._zeros_along(step, sign)
                length = min(zeros.min(), 1.0)
                self.theta = np.where(zeros <= length, 0.0, self.theta + length * step)
                self.gradient = self.gradient + (root @ (length * step)) @ root
                if length < 1:
                    refused, sign = refused | (zeros == 0), sign * (zeros > length)
                    break
            else:
                violation = (self.penalty.pressure(-self.gradient) - l1) * (~free & ~refused)
                rounding = ROOT_ERROR * variance**0.5 * reciprocal(hessian.scale)
                if (bound := hessian.bound(np.maximum(violation, 0), rounding)) <= goal:
                    return bound
                worst = (violation * hessian.scale).argmax()
                sign[worst] = -np.sign(self.gradient[worst])
        return self.bound(self.gradient)
