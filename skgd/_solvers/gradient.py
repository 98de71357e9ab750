"""Gradient descent on all the rows, on a mini-batch or on one row: theta -= alpha * gradient.

Steps on a few rows are Robbins and Monro's (1951). Momentum is Polyak's heavy ball (1964). The
other rules of `rules.py` first rework the gradient and the rate. The penalty is applied after each
step by its proximal operator.
"""

from collections.abc import Callable, Iterator
from copy import deepcopy
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._data.matrix import Array
from .._data.source import Block, Source
from .._data.table import SMALL, Table
from .._data.threads import borrow_threads, together
from .._objective.objective import Objective
from .._objective.penalty import Penalty
from .._objective.scaling import Scaling
from .record import Record
from .rules import UpdateRule, plain
from .schedules import Schedule, SGDState
from .small_table import standardized

type Path = Iterator[tuple[Array, float]]  # theta and J: at the start, then after each epoch

LEAST_RATE = 1e-100  # stands for a rate of 0 where missed steps are counted, by dividing by it


def update(theta: Any, gradient: Any, alpha: Any, momentum: float, previous: Any) -> Any:
    """A step, for arrays or, once compiled, for numbers. Returns theta and momentum's state."""
    if momentum:
        theta, previous = theta + momentum * (theta - previous), theta
    theta -= alpha * gradient
    return theta, previous


class Optimizer(NamedTuple):
    """How to take gradient steps.

    Attributes
    ----------
    schedule, rule
        The learning rate of each step, and how that and the gradient become the step.
    batch_size : int or None
        Rows in a step; None for all.
    compiled : bool
        Take steps on single rows in the compiled loop.
    clipped : bool
        Shorten any step that would pass the minimum of its own rows, as passive-aggressive
        learners do (Crammer et al., 2006).
    record : Record or None
        Where to note each step on a few rows.
    """

    schedule: Schedule
    rule: UpdateRule = UpdateRule()
    batch_size: int | None = None
    compiled: bool = False
    clipped: bool = False
    record: Record | None = None

    @property
    def skips_zeros(self) -> bool:
        """Whether a step on sparse rows may leave the other columns for later."""
        return self.rule.skips_zeros and self.record is None


def batch_descent(
    evaluate: Callable[[Array], tuple[float, Array]],
    penalty: Penalty,
    theta: Array,
    optimizer: Optimizer,
    state: SGDState,
) -> Path:
    """Descend any function, with its whole gradient in each step."""
    schedule, rule = optimizer.schedule, optimizer.rule
    momentum, previous = rule.heavy_ball, theta
    is_plain = rule.formula is plain
    rule.resume(state, len(theta))
    while True:
        cost, gradient = evaluate(theta)
        yield theta, cost
        alpha = schedule.next_rate(state, cost)
        if not is_plain:
            gradient, alpha = rule.apply(gradient, alpha, state, state.memory)
        theta, previous = update(theta.copy(), gradient, alpha, momentum, previous)
        theta = penalty.prox(theta, alpha)


def stochastic_descent(
    objective: Objective,
    theta: Array,
    optimizer: Optimizer,
    state: SGDState,
    rng: np.random.Generator | None,
    n_epochs: int,
) -> Path:
    """Descend J with a few rows in each step, for at most so many epochs."""
    # An epoch that begins before its start's J is known may turn out not to be wanted. So the steps
    # have a state of their own, and `state` stays that of the point that was yielded.
    overlaps = _overlaps(objective, optimizer)
    own = deepcopy(state) if overlaps else state
    later = epochs(objective, theta, optimizer, own, rng)
    for _ in range(n_epochs):
        if overlaps:
            following, cost = together(partial(next, later), partial(objective.value, theta))
            yield theta, cost
            theta = following
            vars(state).update(deepcopy(vars(own)))
        else:
            yield theta, (cost := objective.value(theta))
            optimizer.schedule.observe(state, cost)
            theta = next(later)
    yield theta, objective.value(theta)


def _overlaps(objective: Objective, optimizer: Optimizer) -> bool:
    """Whether to evaluate J while the next epoch runs, on a core that the compiled loop leaves."""
    rows, schedule = objective.data.rows, optimizer.schedule
    is_long_pass = not objective.on_root and (rows.n_rows or 0) * rows.n_features > SMALL
    # These need J first, or would show that an epoch too many was taken.
    must_wait = schedule.patience or schedule.factor or optimizer.record
    with borrow_threads() as n_threads:
        return optimizer.compiled and is_long_pass and not must_wait and n_threads > 1


def epochs(
    objective: Objective,
    theta: Array,
    optimizer: Optimizer,
    state: SGDState,
    rng: np.random.Generator | None,
    mean_weight: float | None = None,
) -> Iterator[Array]:
    """Theta after each use of every row, in an order that `rng` shuffles if it is given.

    Weights count relative to `mean_weight`, which by default is that of these rows.
    """
    moments = objective.data.moments
    mean_weight = mean_weight or moments.total / moments.n_rows
    rows, scaling = _rows_for_steps(objective, optimizer.compiled)

    def scaled(block: Block) -> Block:
        X, y, weight = objective.for_steps(block)
        return Block(X, y, None if weight is None else weight / mean_weight)

    optimizer.rule.resume(state, len(theta))
    single_rows = rows.one_by_one(rng)
    while True:
        theta, previous = theta.copy(), theta - state.velocity
        if optimizer.compiled:
            from .kernels import compiled_epoch

            chunks = ((scaled(block), order) for block, order in next(single_rows))
            theta = compiled_epoch(chunks, objective, scaling, optimizer, state, theta, previous)
        else:
            blocks = map(scaled, rows.in_sequence(rng, optimizer.batch_size or 1))
            theta, previous = _epoch(blocks, objective, scaling, optimizer, state, theta, previous)
        state.velocity = theta - previous if optimizer.rule.heavy_ball else 0.0
        yield theta


def _rows_for_steps(objective: Objective, compiled: bool) -> tuple[Source, Scaling]:
    """The rows in the form on which a step is cheapest, and the scaling that is left to apply."""
    rows, scaling = objective.data.rows, objective.scaling
    if not compiled:  # that loop centres each value by itself, so it loses no digits far from 0
        if isinstance(rows, Table) and not rows.sparse and rows.n_rows * rows.n_features <= SMALL:
            return standardized(rows, scaling)
        rows, scaling = objective.shifted
    rows, center = rows.for_row_steps(scaling.center)
    return rows, scaling._replace(center=center)


def _epoch(
    blocks: Iterator[Block],
    objective: Objective,
    scaling: Scaling,
    optimizer: Optimizer,
    state: SGDState,
    theta: Array,
    previous: Array,
) -> tuple[Array, Array]:
    """One step for each mini-batch."""
    loss, penalty, size = objective.loss, objective.penalty, optimizer.batch_size or 1
    rule, record = optimizer.rule, optimizer.record
    skips_zeros = optimizer.skips_zeros and not loss.joint
    momentum, is_plain = rule.heavy_ball, rule.formula is plain
    lazy, scratch = LazyPenalty(penalty, rule, state), np.empty(len(theta), np.int32)
    thetas, costs = [], []

    def step(
        batch: Block, scaling: Scaling, theta: Array, alpha: float, memory: Any
    ) -> tuple[Array, float]:
        nonlocal previous
        eta = scaling.matvec(batch.X, theta)
        if record:
            costs.append(batch.total(loss.value(batch.y, eta)) / len(eta) + penalty.value(theta))
        derivative = loss.derivative(batch.y, eta)
        gradient = scaling.rmatvec(batch.X, batch.weigh(derivative))
        gradient /= len(eta)
        if optimizer.clipped:
            bends = loss.secant(batch.y, eta, derivative) * scaling.matvec(batch.X, gradient) ** 2
            alpha = clip_rate(alpha, gradient @ gradient, batch.total(bends).sum() / len(eta))
        if not is_plain:
            gradient, alpha = rule.apply(gradient, alpha, state, memory)
        theta, previous = update(theta, gradient, alpha, momentum, previous)
        return theta, alpha

    for block in blocks:
        block, n_rows = block._replace(X=block.X.as_float()), len(block.y)
        rates = optimizer.schedule.next_rates(state, n_rows, size).tolist()
        for start, alpha in zip(range(0, n_rows, size), rates, strict=True):
            batch = block.cut(start, start + size)
            packed = batch.X.packed(scratch) if skips_zeros else None
            if packed is None:
                theta = lazy.applied(theta)
                theta = penalty.prox(*step(batch, scaling, theta, alpha, state.memory))
                if record:
                    thetas.append(theta.copy())
                continue
            X, columns, positions = packed
            entries = np.append(columns, len(theta) - 1)
            local_penalty = penalty.on(entries)
            local = lazy.caught_up(theta[entries], entries, local_penalty)
            memory = None if is_plain else state.memory[:, entries]
            local, rate = step(batch._replace(X=X), scaling.on(columns), local, alpha, memory)
            local = local_penalty.prox(local, rate)
            theta[columns], theta[-1] = local[positions], local[-1]
            if memory is not None:
                state.memory[:, entries] = memory[:, np.append(positions, -1)]
            lazy.record(entries, rate if is_plain else alpha)
    if record:
        record.extend(np.array(thetas), np.array(costs))
    return lazy.applied(theta), previous


def clip_rate(alpha: float, slope: Any, curvature: float) -> float:
    """The rate, but at most that which reaches the bottom of a parabola."""
    return slope / curvature if alpha * curvature > slope else alpha


class LazyPenalty:
    """The proximal steps that coefficients miss while no row has their column.

    They are made up later (Langford, Li and Zhang, 2009), as so many steps at the latest rate.
    That is exact for a constant rate or for L1 alone, and otherwise right to first order.
    AdaGrad's factor on a coefficient's rate stays the same while its column is absent.

    Attributes
    ----------
    total : float
        The sum of the rates since all coefficients were up to date.
    seen : array
        What `total` was when each coefficient was last up to date.
    """

    def __init__(self, penalty: Penalty, rule: UpdateRule, state: SGDState) -> None:
        self.penalty, self.total, self.alpha = penalty, 0.0, 0.0
        self.rule, self.state = rule, state
        self.seen = np.zeros(len(penalty.l1))

    def record(self, entries: Array, alpha: float) -> None:
        """Take note of a step that only these entries took."""
        if self.penalty.active:
            self.total, self.alpha = self.total + alpha, max(alpha, LEAST_RATE)
            self.seen[entries] = self.total

    def caught_up(self, theta: Array, entries: Array | slice, penalty: Penalty) -> Array:
        """Some entries of theta, given with their penalty, brought up to date."""
        if not self.total:
            return theta
        missed, alpha = self.total - self.seen[entries], self.alpha
        if self.rule.adaptive:
            factor = self.rule.idle_factor(self.state.memory[:, entries])
            missed, alpha = missed * factor, alpha * factor
        return penalty.repeated_prox(theta, missed, alpha)

    def applied(self, theta: Array) -> Array:
        """All of theta, brought up to date."""
        if self.total:
            theta = self.caught_up(theta, slice(None), self.penalty)
            self.total = self.seen[:] = 0
        return theta
