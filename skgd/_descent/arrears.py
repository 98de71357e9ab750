"""Bookkeeping that lets a step on sparse rows touch only their own columns."""

import numpy as np

from .._data.blocks import Array
from .._objective.penalty import Penalty, shrink_repeatedly


class Arrears:
    """The penalty steps that each coefficient has missed while no row had its column.

    They are made up in one go, as so many steps at the latest rate. That is exact for a
    constant rate or for L1 alone, and otherwise right to first order in the rate.

    Attributes
    ----------
    clock : float
        The sum of the rates since all was settled.
    paid : array
        What the clock showed when each parameter was last up to date.
    """

    def __init__(self, penalty: Penalty) -> None:
        self.penalty = penalty
        self.clock, self.rate, self.paid = 0.0, 0.0, np.zeros(len(penalty.l1))
        self._slot = np.empty(len(penalty.l1), np.int32)

    def slots(self, columns: Array) -> Array:
        """For each entry, one position in `columns` that all entries equal to it agree on."""
        self._slot[columns] = np.arange(len(columns))
        return self._slot[columns]

    def caught_up(self, theta: Array, entries: Array | slice, penalty: Penalty) -> Array:
        """Some entries of theta, given with their penalty, brought up to date."""
        if not self.clock:
            return theta
        return shrink_repeatedly(theta, self.clock - self.paid[entries], self.rate, *penalty[:3])

    def tick(self, entries: Array, rate: float) -> None:
        """Record a step that only these entries took."""
        if self.penalty.active:
            self.clock, self.rate = self.clock + rate, rate
            self.paid[entries] = self.clock

    def settle(self, theta: Array) -> Array:
        """All of theta, brought up to date."""
        if self.clock:
            theta = self.caught_up(theta, slice(None), self.penalty)
            self.clock = self.paid[:] = 0
        return theta
