"""How the learning rate changes as a descent goes on."""

from dataclasses import dataclass
from math import inf

import numpy as np

from .._data.blocks import Array


@dataclass
class Clock:
    """What a schedule remembers. Plain values, so that `partial_fit` can store it."""

    steps: float = 0.0
    rows: float = 0.0
    best: float = inf
    strikes: int = 0
    cuts: int = 0


@dataclass
class Schedule:
    """The rate of each step.

    Parameters
    ----------
    kind : str
        With t the number of steps taken so far:

        - "constant": alpha.
        - "invscaling": alpha / (t + 1) ** power_t.
        - "adaptive": alpha, divided by 5 after `patience` epochs without a new best cost.
        - "harmonic": alpha / (1 + alpha * curvature * t / 2).
        - "safe": for each row in the step, alpha / sqrt(1 + 5 * curvature * rows seen).
    curvature : float
        For "harmonic", J's least curvature. For "safe", the share of an error that the first
        row removes.
    hold : int
        Steps before "harmonic" starts to count.
    floor : float
        The least that "adaptive" and "safe" come down to.
    """

    kind: str
    alpha: float
    clock: Clock
    power_t: float = 0.25
    patience: int = 5
    curvature: float = 0.0
    hold: int = 0
    floor: float = 0.0

    @property
    def shortens_last_step(self) -> bool:
        """Whether a short last batch gets a short step, lest its rows count for more."""
        return self.kind in ("harmonic", "safe")

    def rates(self, count: int, batch_size: int = 1) -> Array:
        """The rates of the next `count` steps."""
        clock = self.clock
        steps, rows = clock.steps, clock.rows
        clock.steps += count
        clock.rows += count * batch_size
        match self.kind:
            case "invscaling":
                return self.alpha / (steps + 1 + np.arange(count)) ** self.power_t
            case "harmonic":
                late = np.maximum(steps - self.hold + np.arange(count), 0)
                return 1 / (1 / self.alpha + self.curvature / 2 * late)
            case "safe":
                slowing = np.sqrt(1 + 5 * self.curvature * (rows + batch_size * np.arange(count)))
                return batch_size * np.maximum(self.alpha / slowing, self.floor)
        return np.full(count, max(self.alpha * 0.2**clock.cuts, self.floor))

    def observe(self, cost: float) -> None:
        """Take note of the cost after an epoch."""
        if self.kind != "adaptive":
            return
        clock = self.clock
        clock.strikes = 0 if cost < clock.best else clock.strikes + 1
        clock.best = min(clock.best, cost)
        if clock.strikes >= self.patience:
            clock.best, clock.strikes, clock.cuts = cost, 0, clock.cuts + 1
