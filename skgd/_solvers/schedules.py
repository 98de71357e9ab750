"""The learning rate of step t: alpha / (1 + decay * t) ** power, and the averaging of iterates.

For the decay as 1 / t, see Bottou, Curtis and Nocedal (2018). For the average of only the later
iterates, see Rakhlin, Shamir and Sridharan (2012).
"""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from .._data.matrix import Array

_CUT = 0.2  # of the rate on a plateau, as in scikit-learn's "adaptive"


@dataclass
class SGDState:
    """What gradient steps carry from one epoch, or one call of `partial_fit`, to the next.

    Attributes
    ----------
    steps, rows : float
        How many have been taken, and used.
    lowest, stalls, cuts
        The lowest cost, the epochs since, and how often a plateau has cut the rate.
    velocity : array or 0
        The last step, for momentum.
    n_averaged, sums, counts
        How many iterates `average` has seen, and two sums that cover the later ones.
    rule, updates, memory
        The update rule's name, how many steps it has taken, and its `mean` and `square` as rows.
    """

    steps: float = 0.0
    rows: float = 0.0
    lowest: float = inf
    stalls: int = 0
    cuts: int = 0
    velocity: Any = 0.0
    n_averaged: int = 0
    sums: Any = 0.0
    counts: tuple[int, int] = (0, 0)
    rule: str = "plain"
    updates: float = 0.0
    memory: Any = 0.0

    def include(self, theta: Array) -> None:
        """Add an iterate to the average, which covers the latest half to three quarters."""
        self.n_averaged += 1
        self.sums = self.sums + np.outer([0, 1], theta)
        self.counts = self.counts[0], self.counts[1] + 1
        if 2 * self.counts[1] >= self.n_averaged:
            self.sums, self.counts = np.outer([1, 0], self.sums[1]), (self.counts[1], 0)

    @property
    def average(self) -> Array:
        return self.sums.sum(axis=0) / sum(self.counts)


class Schedule(NamedTuple):
    """The rate of each step.

    Attributes
    ----------
    alpha, decay, power : float
        As in the formula above.
    hold : int
        Steps before t starts to count.
    patience : int or None
        Epochs without a new lowest cost, after which the rate is cut; None for never.
    floor : float
        The least that the rate comes down to.
    per_row : bool
        Let t count rows, and give a step the rates of all its rows together.
    proportional : bool
        Give a short last batch a short step, lest its rows count for more.
    factor : callable or None
        The user's function from the step's number, counted from 1, to a factor on alpha.
    """

    alpha: float
    decay: float = 0.0
    power: float = 1.0
    hold: int = 0
    patience: int | None = None
    floor: float = 0.0
    per_row: bool = False
    proportional: bool = False
    factor: Callable[[int], float] | None = None

    @classmethod
    def named(
        cls, name: str | Callable[[int], float], alpha: float, power_t: float, patience: int
    ) -> Schedule:
        """The schedule for a value of the `schedule` parameter; "auto" is constant."""
        if callable(name):
            return cls(alpha, factor=name)
        if name == "invscaling":
            return cls(alpha, decay=1.0, power=power_t)
        return cls(alpha, patience=patience if name == "adaptive" else None)

    def next_rate(self, state: SGDState, cost: float) -> float:
        """The rate of a step on all the rows, from a point of this cost."""
        t, state.steps = state.steps, state.steps + 1
        if not self.decay and self.patience is None and self.factor is None:
            return self.alpha
        self.observe(state, cost)
        return float(self._rate(state, t))

    def next_rates(self, state: SGDState, n_rows: int, batch_size: int) -> Array:
        """The rates of the steps that use some rows in batches."""
        t = np.arange(-(-n_rows // batch_size), dtype=float)
        if self.per_row:
            rates = batch_size * self._rate(state, state.rows + batch_size * t)
        else:
            rates = self._rate(state, state.steps + t)
        if self.proportional and n_rows % batch_size:
            rates[-1] *= n_rows % batch_size / batch_size
        state.steps, state.rows = state.steps + len(t), state.rows + len(t) * batch_size
        return rates

    def observe(self, state: SGDState, cost: float) -> None:
        """Take note of the cost after an epoch."""
        if self.patience is None:
            return
        state.stalls = 0 if cost < state.lowest else state.stalls + 1
        state.lowest = min(state.lowest, cost)
        if state.stalls >= self.patience:
            state.lowest, state.stalls, state.cuts = cost, 0, state.cuts + 1

    def _rate(self, state: SGDState, t: Any) -> Any:
        if self.factor is not None:
            factors = [_checked(self.factor, int(step) + 1) for step in np.ravel(t).tolist()]
            return self.alpha * np.reshape(factors, np.shape(t))
        alpha = self.alpha * _CUT**state.cuts
        if not self.decay:
            return np.full_like(t, max(alpha, self.floor))
        slowing = (1 + self.decay * np.maximum(t - self.hold, 0)) ** self.power
        return np.maximum(alpha / slowing, self.floor)


def _checked(schedule: Callable[[int], float], step: int) -> float:
    factor: Any = schedule(step)
    if isinstance(factor, np.ndarray) and not factor.ndim:  # as np.where returns
        factor = factor.item()
    if not (isinstance(factor, float | Real) and 0 <= float(factor) < inf):
        raise ValueError(
            "The 'schedule' function must return a factor on alpha, a finite number of 0 or more; "
            f"got {factor!r} for step {step}."
        )
    return float(factor)
