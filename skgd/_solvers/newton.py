"""Proximal Newton steps for a smooth loss (Lee, Sun and Saunders, 2014).

Each step minimises g'p + p'Hp / 2 + penalty(theta + p), and a line search gives its length. Where
the loss has no curvature, Levenberg-Marquardt damping adds some (Nocedal and Wright, 2006, section
10.3). The model's decrease, half the squared Newton decrement, estimates J - min J (Boyd and
Vandenberghe, 2004, section 9.5).
"""

from collections.abc import Callable, Generator
from dataclasses import replace
from functools import partial
from math import inf
from typing import Any, NamedTuple

import numpy as np

from .._data.matrix import EPS, Array
from .._data.source import Block
from .._objective.losses import Loss
from .._objective.objective import Objective
from .._objective.standardised import StandardisedCopy, weighted_gram
from .class_curvature import class_curvature
from .curvature import LIGHT, hessian_at, light_rows, row_curvature, safe_inverse
from .gap import assess, drop_unresolved, exact_fit_floor, outlier_cost
from .hessian import FactoredHessian, Hessian, Step
from .joint import joint_hessian
from .lasso import lasso_step, needs_null_check
from .loop import Iterate
from .separation import has_pure_column, may_lack_minimum, recedes, separates

LEAST_DAMPING = 1e-10  # keeps the Hessian's weights within what its factors resolve
_PATIENCE = 30  # steps without progress, after which rounding is taken to have won
_PROGRESS = 1e-13  # a relative fall of J that is more than rounding
_CHEAP_STEPS = 10  # after which a slow descent gets the dearer, more accurate Hessian
_STEPS_IF_SEPARABLE = 5  # after which the predictions hardly change any more
_FLAT = 0.1  # a slope this small, relative to the first, ends a line search
_GOOD_ENOUGH = 0.3  # likewise for the whole Newton step, which spares the search
_RELEASE = 0.1  # lets go of a decade of light rows at a time, so of no more than the gap needs
_TRIALS = 40  # of a line search: enough for bisection to find any exponent, and then some digits


class Limits(NamedTuple):
    """What the size of the data allows.

    Attributes
    ----------
    first, explicit : type of Hessian
        The form to start with, and the one for when products are too slow, if any fits in memory.
    dense_columns : int
        The largest working set whose Hessian is worth forming from the start.
    """

    first: type[Hessian]
    explicit: type[Hessian] | None
    dense_columns: int


class State(NamedTuple):
    """What one Newton step hands to the next."""

    theta: Array
    form: type[Hessian]
    damping: float = 1.0
    steps: int = 0
    light: float = LIGHT  # the relative weight under which rows are held back


class Point(NamedTuple):
    """J at a point, and what the smooth stand-in for its loss says there."""

    cost: float
    gradient: Array  # of the stand-in and the L2 term
    variance: float  # of the stand-in's derivative
    smoothing_error: float  # the most that the stand-in's minimum can be off from J's
    truncated: float  # J, with no row counting for more than an outlier
    has_light_rows: bool = False
    costly_rows: float = 0.0  # the total weight over a costly row's, if rows have weights

    def safety(self, loss: Loss) -> float:
        """By how much the model's decrease can be too small.

        The curvature holds only for rows that stay where the loss is curved.
        """
        if loss.quadratic or not self.variance:
            return 1.0
        return max(1.0, self.truncated * loss.typical_curvature(0.0) / self.variance)


def newton_steps(
    objective: Objective,
    loss: Loss,
    state: State,
    accuracy: float,
    limits: Limits,
    barrier: bool = False,
    until: float = inf,
) -> Generator[Iterate, None, State | None]:
    """Descend with `loss` standing in for the objective's. The iterates' costs are the true J.

    Returns the state once the stand-in has become the main error, or at step number `until`. It
    returns None if the steps stall.
    """
    lowest, narrowest, idle = inf, inf, 0
    point, unbounded = None, may_lack_minimum(objective)
    # Huber's damping is under its secant, and `safety` allows for that much.
    flat = (loss.flat_bottom or not objective.loss.smooth) and not barrier
    held: tuple[float, Step] | None = None
    while state.steps < until:
        point = point or evaluate(objective, loss, state.theta)
        theta, hessian = state.theta, None
        # Under a barrier, the curvature holds for one row's share of J.
        n_rows = max(objective.data.moments.n_rows, point.costly_rows)
        safety = 10.0 * n_rows if barrier else point.safety(loss)
        goal = 0.3 * accuracy * (point.truncated + exact_fit_floor(objective))
        if state.form is Hessian or loss.quadratic or not objective.copy:
            hessian = hessian_of(objective, loss, state)
            step = _newton_step(objective, hessian, point, state, goal / safety, limits)
        elif plain := _step_on_copy(objective, objective.copy, loss, point, state):
            step = plain
        else:  # the copy's own rounding could hide a weak direction
            objective, point = replace(objective, may_copy=False), None
            continue
        excess = point.smoothing_error + safety * step.decrease + step.bound
        now = assess(objective, theta, point.cost, excess, point.truncated, step.ignored)

        done = now.gap <= accuracy
        if state.form is Hessian and idle >= _CHEAP_STEPS:
            step = step._replace(adequate=False)
        if stricter := _stricter(state, step, done, limits, flat):
            state = stricter
            continue
        # Holding light rows back understates the decrease, so only a step without that can certify
        # the gap. That step is not taken, since it would throw the lightest rows far off.
        if held:
            (light, step), held = held, None
            state = state._replace(light=light if done else light * _RELEASE)
            if not done:
                continue
        elif done and state.light and point.has_light_rows and not loss.joint:
            held, state = (state.light, step), state._replace(light=0.0)
            continue
        if done and hessian and not loss.joint and needs_null_check(objective.penalty.l1, hessian):
            now = now._replace(null=hessian.null_direction())
        if unbounded:
            # Products with the rows could take for ever to follow many receding columns.
            is_due = done or (state.form is Hessian and state.steps == _STEPS_IF_SEPARABLE)
            verdict: bool | None = separates(objective, theta, point.cost) or (
                is_due and has_pure_column(objective)
            )
            if done and not verdict:
                verdict = recedes(objective, step.direction)
            if verdict:
                yield now._replace(separable=True)
                return None
            if verdict is None and idle < _CHEAP_STEPS:
                now = now._replace(gap=2 * accuracy)
        yield now
        idle = 0 if now.cost < lowest * (1 - _PROGRESS) or now.gap < narrowest / 2 else idle + 1
        if idle >= _PATIENCE:
            # A barrier that is too heavy pushes J up, which is no sign of rounding.
            return state if barrier and point.smoothing_error > goal else None
        if not idle:
            lowest, narrowest = min(lowest, now.cost), min(narrowest, now.gap)

        # J cannot fall below 0, though on separable classes a barrier falls for ever.
        left = min(step.decrease / (0.01 if barrier else 0.3), point.cost)
        is_smoothed = goal < point.smoothing_error > left
        length, theta, point = _moved(objective, loss, state, step, point)
        damping = state.damping * (0.1 if length > 0.9 else 4 if length < 0.4 else 1)
        damping = min(max(damping, LEAST_DAMPING), 1.0)
        state = state._replace(theta=theta, damping=damping, steps=state.steps + 1)
        if is_smoothed:
            break
    return state


def hessian_of(objective: Objective, loss: Loss, state: State) -> Hessian:
    """The Hessian at the state's point, in its form."""
    if loss.joint:
        return joint_hessian(objective, state.theta, state.form)
    return hessian_at(objective, loss, state.theta, state.damping, state.light, state.form)


def _moved(
    objective: Objective, loss: Loss, state: State, step: Step, at: Point
) -> tuple[float, Array, Any]:
    """The step's length, the new theta, and its `Point` if that has been found on the way."""

    def along(length: float) -> Array:
        theta = state.theta + length * step.direction
        is_delicate = state.form is FactoredHessian or not objective.penalty.smooth
        return drop_unresolved(theta, at.truncated) if is_delicate else theta

    if loss.quadratic:
        return 1.0, along(1.0), None
    # The L1 term lies under its chord, which only holds as far as the whole step.
    chord = objective.penalty.l1 @ (abs(state.theta + step.direction) - abs(state.theta))
    first = at.gradient @ step.direction + chord
    if loss is objective.loss and (state.damping < 1 or not loss.of_residual):
        there = evaluate(objective, loss, theta := along(1.0))
        last = there.gradient @ step.direction + chord
        if abs(last) <= -_GOOD_ENOUGH * first and there.cost <= at.cost:
            return 1.0, theta, there
    length = _step_length(objective, loss, state.theta, step.direction, first, chord)
    return length, along(length), None


def _stricter(state: State, step: Step, done: bool, limits: Limits, flat: bool) -> State | None:
    """The state to take this step again with, if a shortcut may have misled it."""
    if not step.adequate and state.form is Hessian and limits.explicit:
        return state._replace(form=limits.explicit)
    if not step.adequate and state.form is not Hessian and (done or state.steps >= _CHEAP_STEPS):
        return state._replace(form=FactoredHessian)
    # Damping can hide a long way down, where it is the only curvature.
    if done and flat and state.damping > LEAST_DAMPING:
        return state._replace(damping=LEAST_DAMPING)
    return None


def evaluate(objective: Objective, stand_in: Loss, theta: Array) -> Point:
    """Take one pass."""
    loss, penalty = objective.loss, objective.penalty
    if loss.quadratic:
        cost, gradient = objective.evaluate(theta)
        variance = 2 * loss.typical_curvature(1.0) * cost
        return Point(cost, gradient + penalty.l2 * theta, variance, 0.0, cost)
    cap, scaling, total = outlier_cost(loss), objective.shifted[1], objective.data.moments.total

    def sums_and_slopes(block: Block, eta: Array, known: Any = None) -> tuple[Array, Array]:
        if stand_in is loss:
            (values, derivative), error = known or loss.evaluate(block.y, eta), 0.0
        else:
            derivative, values = stand_in.derivative(block.y, eta), loss.value(block.y, eta)
            error = block.total(values - loss.value(block.y, eta, derivative))  # Fenchel-Young gap
        value, weighted = block.total(values), block.weigh(derivative)
        truncated = block.total(np.minimum(values, cap)) if loss.robust else value
        variance = weighted.ravel("K") @ derivative.ravel("K")
        light = light_rows(objective, block, LIGHT) is not None
        by_share = 0.0 if block.weight is None else block.total(block.weight / total * values)
        return np.array([value, variance, error, truncated, light, by_share]), weighted

    def of_rows(block: Block, eta: Array) -> tuple[Array, Array]:
        sums, slopes = sums_and_slopes(block, eta)
        return sums, scaling.rmatvec(block.X, slopes)

    if copy := objective.copy:
        known = copy.evaluate(loss, theta) if stand_in is loss else None
        sums, slopes = sums_and_slopes(copy.block, copy.predictor(theta), known)
        sums, gradient = sums / copy.total, copy.rmatvec(slopes) / copy.total
    else:
        sums, gradient = objective.mean(of_rows, theta)
    value, variance, error, truncated, light, by_share = sums
    extra, gradient = penalty.value(theta), gradient + penalty.l2 * theta
    rows = value / max(by_share, EPS * value) if by_share > 0 else 0.0
    return Point(value + extra, gradient, variance, error, truncated + extra, light > 0, rows)


def _step_on_copy(
    objective: Objective, copy: StandardisedCopy, loss: Loss, point: Point, state: State
) -> Step | None:
    """The Newton step of a small table in few calls, unless it takes more care."""
    if state.form is FactoredHessian:
        return None
    if loss.joint:
        matrix = class_curvature(objective, state.theta).matrix()
    else:
        weights = row_curvature(objective, loss, state.damping, state.light)(
            copy.block, copy.predictor(state.theta)
        )
        matrix = weighted_gram(copy.columns, weights) / copy.total
    if not (inverse := safe_inverse(objective, matrix)):
        return None
    direction = -inverse(point.gradient)
    return Step(direction, -(direction @ point.gradient) / 2)


def _newton_step(
    objective: Objective, hessian: Hessian, point: Point, state: State, goal: float, limits: Limits
) -> Step:
    gradient, intercept_decrease = hessian.reduce(point.gradient)
    coef = state.theta[: len(hessian.l2)]
    if objective.penalty.smooth:
        step = hessian.solve(gradient, coef, point.variance, goal)
    else:
        penalty, rounding = objective.penalty.on(slice(len(coef))), objective.rounding(state.theta)
        columns = limits.dense_columns if state.steps < _CHEAP_STEPS else None
        step = lasso_step(
            hessian, penalty, coef, gradient, point.cost, point.variance, rounding, goal, columns
        )
    direction = hessian.complete(step.direction, point.gradient)
    return step._replace(direction=direction, decrease=step.decrease + intercept_decrease)


def _step_length(
    objective: Objective, loss: Loss, theta: Array, direction: Array, first: float, chord: float
) -> float:
    """Nearly minimise J along a step."""
    penalty, loss_slope = objective.penalty, _slope_along(objective, loss, theta, direction)

    def slope_at(length: float) -> float:
        ridge = (penalty.l2 * direction) @ (theta + length * direction)
        return chord + ridge + loss_slope(length) / objective.data.moments.total

    return line_search(slope_at, first, inf if penalty.smooth else 1.0)


def _slope_along(
    objective: Objective, loss: Loss, theta: Array, direction: Array
) -> Callable[[float], float]:
    """Of the total loss, at any length of a step. Eta and its change are computed only once."""

    def slope(length: float, block: Block, y: Array, eta: Array, change: Array) -> float:
        return float(np.vdot(block.weigh(loss.derivative(y, eta + length * change)).T, change.T))

    if copy := objective.copy:
        parts = copy.block, copy.block.y, copy.predictor(theta), copy.matvec(direction)
        return lambda length: slope(length, *parts)
    rows, scaling = objective.shifted

    def of_rows(block: Block, eta: Array) -> Array:
        return np.vstack([block.y.T, eta.T, scaling.matvec(block.X, direction).T]).T

    def of_block(length: float, block: Block) -> float:
        return slope(length, block, *(np.hsplit(block.y, 3) if loss.joint else block.y.T))

    line = rows.derive(objective.at(theta, of_rows))
    return lambda length: line.reduce(partial(of_block, length))


def line_search(slope_at: Callable[[float], float], first: float, longest: float) -> float:
    """A secant search of a convex function's slopes, which outliers do not drown.

    Where the slope saturates, secants hardly narrow the bracket, and bisection takes over.
    """
    if not first < 0:
        return 0.0
    low, low_slope, high, high_slope, length = 0.0, first, inf, 0.0, 1.0
    widths, bisecting = [inf, inf], False
    for _ in range(_TRIALS):
        slope = slope_at(length)
        if slope <= 0:
            if slope >= _FLAT * first or length >= longest:
                return length
            low, low_slope = length, slope
        else:
            # Past the bottom; still a gain if the first half fell faster than the second rose.
            if slope <= -_FLAT * first and slope_at((low + length) / 2) + slope < 0:
                return length
            high, high_slope = length, slope
        widths.append(high - low)
        bisecting = bisecting or widths[-1] > widths[-3] / 2
        if bisecting:  # in the exponent, since the bottom may be any number of decades away
            length = (low * high) ** 0.5 if low else high * min(high, 0.5)
        elif high < inf:
            length = low + (high - low) * min(max(low_slope / (low_slope - high_slope), 0.1), 0.9)
        else:
            length *= min(first / (first - slope), 8.0) if slope > first else 8.0
    return low
