"""A learning rate for an update rule that was asked for without one, by short trial descents."""

from collections.abc import Callable
from functools import cache

import numpy as np

from .._data.matrix import Array

TRIAL_STEPS = 100  # ten times the memory of the usual momentum, so that an oscillation shows
FACTOR = 3.0  # between the rates that are tried
MAX_TRIALS = 60  # each way from the first guess, which so spans 28 decades
MARGIN = 2.0  # a rate just past the limit can look the best until long after a trial has ended


def pick_rate(values_at: Callable[[float], list[float] | None], guess: float) -> float:
    """Go from a guess to the nearest rate whose trial ends lower than its neighbours' do.

    `values_at` gives the values along a trial descent at a rate, or None if that failed.
    """

    @cache
    def height(rung: int) -> float:
        values = values_at(guess * FACTOR**rung)
        if values is None:
            return np.inf
        # The worst of the last quarter, since a descent that oscillates can end anywhere.
        end = max(values[-1 - len(values) // 4 :])
        return end if end <= values[0] else np.inf

    rung = 0
    while height(rung) == np.inf and rung > -MAX_TRIALS:
        rung -= 1
    if height(rung) == np.inf:  # the descent itself will say why no rate works
        return guess
    way = -1 if height(rung - 1) < height(rung) else 1
    while height(rung + way) < height(rung) and abs(rung) < MAX_TRIALS:
        rung += way
    return float(f"{guess * FACTOR**rung / MARGIN:.2g}")


def first_guess(x0: Array, gradient: Array, adaptive: bool) -> float:
    """The rate whose first step is a tenth as long as x0, or as 1 if that is more."""
    length = abs(x0).max(initial=1) / 10
    return float(length if adaptive else length / (abs(gradient).max() or 1))
