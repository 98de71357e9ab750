"""The average of the later iterates, whose noise cancels."""

from collections.abc import Callable
from typing import Any, NamedTuple

from .._data.blocks import Array
from .textbook import Path


class TailAverage(NamedTuple):
    """Sums over the latest half to three quarters of a sequence, in constant memory."""

    seen: int = 0
    older: Any = 0.0
    n_older: int = 0
    newer: Any = 0.0
    n_newer: int = 0

    def including(self, theta: Array) -> "TailAverage":
        seen, newer, n_newer = self.seen + 1, self.newer + theta, self.n_newer + 1
        if 2 * n_newer >= seen:
            return TailAverage(seen, newer, n_newer)
        return TailAverage(seen, self.older, self.n_older, newer, n_newer)

    @property
    def mean(self) -> Array:
        return (self.older + self.newer) / (self.n_older + self.n_newer)


def averaged(path: Path, value_of: Callable[[Array], float]) -> Path:
    """After each epoch, the better of the iterate and the average. The descent is unaffected."""
    yield next(path)
    tail = TailAverage()
    for theta, value in path:
        tail = tail.including(theta)
        mean_value = value_of(tail.mean)
        yield (tail.mean, mean_value) if mean_value < value else (theta, value)
