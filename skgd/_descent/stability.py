"""Which learning rates are stable, and what happens to those that are not."""

from collections.abc import Callable, Sequence
from functools import partial
from math import inf
from typing import Any

import numpy as np

from .._data.blocks import Array, Block, as_float, squared
from .._objective.cost import Cost
from .schedules import Schedule
from .textbook import Path

BLOW_UP = 1e4  # times the cost of knowing nothing


class DivergenceError(ValueError):
    """The learning rate is too large: the cost blew up.

    The message names a rate that would be stable.

    Attributes
    ----------
    loss_curve : ndarray
        The cost at the start and after each epoch, up to the one that gave it away.
    """

    __module__ = "skgd"

    def __init__(self, message: str, loss_curve: Sequence[float] | Array = ()) -> None:
        super().__init__(message)
        self.loss_curve = np.asarray(loss_curve, dtype=float)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.args[0], self.loss_curve)


class Stability:
    """The range of stable rates for one cost and one kind of step.

    Parameters
    ----------
    cost : Cost
        In the coordinates of the steps.
    batch_size : int or None
        Rows in the smallest full-length step; None for batch descent.
    momentum : float
        The heavy ball's.
    """

    def __init__(self, cost: Cost, batch_size: int | None, momentum: float) -> None:
        self.cost, self.batch_size, self.momentum = cost, batch_size, momentum
        d, frame = len(cost.frame.gain), cost.frame
        y_spread = cost.summary.spread[d + cost.target] / frame.y_unit or 1.0
        self.stiffness = cost.loss.typical_curvature(y_spread)
        y_mean = frame.target(cost.summary.mean[d + cost.target])
        self.null_cost = cost.loss.height(np.hypot(y_mean, y_spread))

    def least_curvature(self) -> float:
        """J's least curvature, leaving out directions too flat for any rate to matter in."""
        cost = self.cost
        if cost.summary.root is None:
            d = len(cost.frame.gain)
            variance = (cost.summary.spread[:d] * cost.frame.gain) ** 2
            return 0.1 * self.stiffness * np.median(variance[variance > 0] if variance.any() else 1)
        values = np.linalg.eigvalsh(self._hessian() + np.diag(cost.penalty.l2))
        return values[values >= 1e-4 * values[-1]][0]

    def largest_curvature(self) -> float:
        """The largest curvature of the loss's part of J."""
        if self.cost.summary.root is not None:
            return np.linalg.eigvalsh(self._hessian())[-1]
        (rows, reader), total = self.cost.reading, self.cost.summary.total

        def times(vector: Array) -> Array:
            return rows.reduce(lambda b: reader.pull(b, reader.frame.predict(b.X, vector))) / total

        vector = np.random.default_rng(0).standard_normal(rows.n_features + 1)
        for _ in range(10):
            vector = times(vector / (np.linalg.norm(vector) or 1))
        return self.stiffness * float(np.linalg.norm(vector))

    def batch_limit(self) -> float:
        """The rate above which batch descent of a quadratic diverges. Needs a root."""
        largest = np.linalg.eigvalsh(self._hessian() - np.diag(self.cost.penalty.l2))[-1]
        return 2 * (1 + self.momentum) / largest if largest > 0 else inf

    def stable_rate(self) -> float:
        """A rate that is stable with room to spare."""
        curvature = self.largest_curvature() or 1.0
        if self.batch_size is None:
            return 1 / curvature
        return (1 - self.momentum) / (
            curvature + self.stiffness * self._longest_row() / self.batch_size
        )

    def error(self, alpha: float, curve: Sequence[float]) -> DivergenceError:
        costs = np.array(curve) * self.cost.unit
        limit = ""
        if self.batch_size is None and self.cost.condensed:
            limit = f" On this data it diverges above alpha={self.batch_limit():.5g}."
        return DivergenceError(
            f"Gradient descent diverged at alpha={alpha:g}: the cost went from {costs[0]:.4g} to "
            f"{costs[-1]:.4g} in {len(costs) - 1} epoch(s). alpha is the learning rate, not a "
            f"penalty.{limit} Use alpha={self.stable_rate():.2g}, which is stable, or "
            "alpha='auto'.",
            costs,
        )

    def guard(self, path: Path, schedule: Schedule, max_iter: int) -> Path:
        """Pass a path on, or raise `DivergenceError`."""
        alpha, steady = schedule.alpha, schedule.kind in ("constant", "adaptive")
        cost = self.cost
        # Batch descent of a quadratic at a stable rate never climbs, except by momentum.
        must_fall = steady and self.batch_size is None and cost.loss.quadratic

        def is_unstable() -> bool:
            if not self.momentum:
                return True
            known = cost.summary.root is not None
            return alpha > (
                self.batch_limit() if known else 2 * (1 + self.momentum) * self.stable_rate()
            )

        # A bounded pull never blows up: the descent just thrashes, unless its rate gets cut.
        thrashes = cost.loss.robust and schedule.kind != "adaptive"
        climbing_is_fatal, error = is_unstable if must_fall else None, partial(self.error, alpha)
        return watch(
            path, self.null_cost, max_iter, climbing_is_fatal, error, 5 if thrashes else inf
        )

    def _hessian(self) -> Array:
        A = self.cost.design
        return self.stiffness * (A.T @ A)

    def _longest_row(self) -> float:
        (rows, reader), summary = self.cost.reading, self.cost.summary
        frame = reader.frame

        def of_block(block: Block) -> float:
            X, pull = as_float(block.X), frame.gain**2
            lengths = squared(X) @ pull - 2 * (X @ (frame.center * pull))
            return block.weigh(lengths + frame.center**2 @ pull + frame.bias).max()

        return rows.reduce(of_block, max) * summary.n_rows / summary.total


def watch(
    path: Path,
    scale: float,
    max_iter: int,
    climbing_is_fatal: Callable[[], bool] | None,
    error: Callable[[list[float]], DivergenceError],
    patience: float = inf,
) -> Path:
    """Pass a path on until its cost blows up, climbs for good, or is stuck far above its start.

    Stuck means at the last epoch, or for `patience` epochs on end.
    """
    start = next(path)
    yield start
    curve, climbs, astray = [start[1]], 0, 0
    scale = max(scale, abs(start[1]))
    ceiling = start[1] + BLOW_UP * scale
    for epoch, point in enumerate(path, 1):
        value = point[1]
        climbs = climbs + 1 if value > curve[-1] * (1 + 1e-9) + 1e-20 * scale else 0
        astray = astray + 1 if value > start[1] + 10 * scale else 0
        curve.append(value)
        last = epoch == max_iter
        if not -inf < value <= ceiling or (astray and (last or astray >= patience)):
            raise error(curve)
        if climbs and climbing_is_fatal and (climbs == 3 or last) and climbing_is_fatal():
            raise error(curve)
        yield point
