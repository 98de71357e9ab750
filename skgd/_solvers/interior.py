"""Primal-dual interior-point steps for a loss with corners (Portnoy and Koenker, 1997).

Each error is split into its parts above and below 0, and each slope has a slack to either limit.
Newton steps drive every part times its slack to 0 together, by Mehrotra's predictor and corrector
(Nocedal and Wright, 2006, section 14.2). Each takes one Hessian, with the weights
1 / sum(part / slack), and their number hardly grows with the columns.
"""

from collections.abc import Generator
from typing import Any, NamedTuple

import numpy as np

from .._data.matrix import Array
from .._objective.objective import Objective
from .curvature import weighted_inverse
from .duality import CornerDual
from .hessian import Hessian
from .loop import Iterate

_MOST_STEPS = 50  # about three times the usual number
_TO_BOUNDARY = 0.99  # the share of the way there that a step may go
_LEAST_PART, _LEAST_SLACK = 0.5, 0.1  # at the start: in scales of y, and of the slopes' range
_GREATEST_PRODUCT = 5.0  # at the start, so that outliers do not set the aim for the other rows
_DIVERGED = 1e3  # a growth of the mean product; a corrector that overshoots by less can recover


class _Move(NamedTuple):
    """A Newton step, and the shares of it that keep the parts and the slacks above 0."""

    theta: Array
    parts: Array
    slacks: Array
    primal: float
    dual: float

    def reached(self, parts: Array, slacks: Array) -> tuple[Array, Array]:
        return parts + self.primal * self.parts, slacks + self.dual * self.slacks


def interior_steps(
    objective: Objective, theta: Array, form: type[Hessian]
) -> Generator[Iterate, None, Array]:
    """Returns the best theta if the Hessian is nearly singular, or the steps do not converge."""
    dual = CornerDual(objective)
    errors = dual.errors(theta)
    parts, slacks = _start(errors, dual.low, dual.high)
    highest = _DIVERGED * _mean_product(dual, parts, slacks)
    yield (best := dual.assess(theta, errors, None, None))
    for _ in range(_MOST_STEPS):
        system = _System(dual, theta, errors, parts, slacks, form)
        if not system.inverse:
            break
        move = system.corrected_move()
        theta = theta + move.primal * move.theta
        parts, slacks = move.reached(parts, slacks)
        if not _mean_product(dual, parts, slacks) <= highest:
            break
        errors = dual.errors(theta)
        yield (now := dual.assess(theta, errors, *system.feasible(theta, dual.low + slacks[1])))
        best = now if now.cost <= best.cost else best
    return best.theta


class _System:
    """The optimality conditions, linearised at a point.

    Parts and slacks have two entries on their first axis: the part above 0 goes with the slack to
    the high limit, and the part below 0 with that to the low one.
    """

    def __init__(
        self,
        dual: CornerDual,
        theta: Array,
        errors: Array,
        parts: Array,
        slacks: Array,
        form: type[Hessian],
    ) -> None:
        self.dual, self.theta, self.errors = dual, theta, errors
        self.parts, self.slacks = parts, slacks
        self.ratios = parts / slacks
        self.weights = 1 / (self.ratios[0] + self.ratios[1])
        self.inverse: Any = weighted_inverse(dual.objective, dual.per_row(self.weights), form)

    def corrected_move(self) -> _Move:
        """Aim at a mean product that is the smaller, the further a move towards 0 would get."""
        predictor = self._move(np.zeros((2, 1, 1)))
        now = _mean_product(self.dual, self.parts, self.slacks)
        ahead = _mean_product(self.dual, *predictor.reached(self.parts, self.slacks))
        products = now * (ahead / now) ** 3 - predictor.parts * predictor.slacks
        return self._move(products / self.slacks)

    def feasible(self, theta: Array, slopes: Array) -> tuple[Array | None, Array]:
        """The nearest slopes that bound min J, if those are allowed, and their gradient."""
        step, change = self._balance(theta, slopes)
        slopes = slopes + change
        return slopes if self.dual.allows(slopes) else None, -self.dual.l2 * (theta + step)

    def _move(self, aims: Array) -> _Move:
        """Towards the products that these parts would have with the present slacks."""
        own = self.weights * (self.errors - aims[0] + aims[1])
        step, change = self._balance(self.theta, self.dual.low + self.slacks[1] + own)
        change += own
        slacks = np.array([-change, change])
        parts = aims - self.parts - self.ratios * slacks
        return _Move(step, parts, slacks, _reach(self.parts, parts), _reach(self.slacks, slacks))

    def _balance(self, theta: Array, slopes: Array) -> tuple[Array, Array]:
        """The changes of theta and of the slopes after which J has no gradient."""
        step = -self.inverse(self.dual.gradient(slopes) + self.dual.l2 * theta)
        return step, self.weights * self.dual.rows.matvec(step)


def _start(errors: Array, low: Any, high: Any) -> tuple[Array, Array]:
    """The parts of these errors, and the slacks of slopes near 0, which have no gradient."""
    parts, width = _LEAST_PART + np.maximum([errors, -errors], 0), high - low
    above = np.clip(high, _LEAST_SLACK * width, (1 - _LEAST_SLACK) * width) + np.zeros_like(errors)
    slacks = np.minimum([above, width - above], _GREATEST_PRODUCT / parts)
    return parts, np.where(slacks < slacks[::-1], slacks, width - slacks[::-1])


def _mean_product(dual: CornerDual, parts: Array, slacks: Array) -> float:
    """The duality measure, which the steps drive to 0."""
    return (parts * slacks @ dual.share).mean()


def _reach(values: Array, step: Array) -> float:
    return _TO_BOUNDARY / max(-(step / values).min(), _TO_BOUNDARY)
