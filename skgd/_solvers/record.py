"""The record of a descent's steps, and whether it will fit in memory."""

import os
from collections.abc import Iterator
from typing import Any

import numpy as np

from .._data.matrix import Array

_COPIES = 4  # of a record that exist at once, while it is joined and put in the user's units
_ASSUMED_MEMORY = 8e9  # bytes, where the system does not tell


class Record:
    """The start and theta after each step, with the cost that each step saw on its own rows."""

    def __init__(self, start: Array) -> None:
        self.restart(start)

    def restart(self, start: Array) -> None:
        """Forget the steps so far."""
        self._thetas = [start[None].copy()]
        self._costs = [np.empty((0, *start.shape[:-1]))]

    @property
    def path(self) -> Array:
        return np.concatenate(self._thetas)

    @property
    def costs(self) -> Array:
        return np.concatenate(self._costs)

    def extend(self, thetas: Array, costs: Array) -> None:
        """Add some steps."""
        self._thetas.append(thetas)
        self._costs.append(costs)

    def follow[T: tuple[Any, ...]](self, points: Iterator[T]) -> Iterator[T]:
        """Pass on a descent whose points begin with theta and J, and note each as one step."""
        before = next(points)
        yield before
        for point in points:
            self.extend(point[0][None], np.array([before[1]]))
            before = point
            yield point


def require_room(n_steps: int, n_features: int, n_targets: int) -> None:
    """Refuse a record of this many steps if the machine could not hold it."""
    values = n_targets * (n_features + 2)  # with the intercept and the cost
    size = n_steps * values * np.dtype(float).itemsize
    room = _memory() / _COPIES
    if size > room:
        raise ValueError(
            f"store_path='steps' would record up to {n_steps:,} steps of {values:,} values, which "
            f"is {size / 1e9:,.1f} GB; this machine's memory has room for {room / 1e9:.1f} GB. "
            "Lower max_iter, use fewer rows or larger batches, or keep only the epochs with "
            "store_path=True."
        )


def _memory() -> float:
    try:
        return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    except AttributeError, ValueError:
        return _ASSUMED_MEMORY
