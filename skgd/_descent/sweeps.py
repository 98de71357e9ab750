"""An epoch of steps on a few rows each: the mini-batch and stochastic solvers."""

import numpy as np

from .._data.blocks import Array, Block, as_float, csr_view, transposed_product
from .._objective.cost import Cost
from .._objective.frame import Frame
from .._objective.penalty import Penalty, shrink_repeatedly
from .textbook import Motion, Path


class Sweeper:
    """Steps through the rows, in batches.

    Parameters
    ----------
    cost, motion
        What to descend, and the update rule.
    batch_size : int or None
        Rows in a NumPy step; None for single rows in the compiled loop.
    rng : Generator or None
        Shuffles the rows for each sweep.
    cautious : bool
        Shorten any step that would overshoot the minimum of its own rows.
    """

    def __init__(
        self,
        cost: Cost,
        motion: Motion,
        batch_size: int | None,
        rng: np.random.Generator | None,
        cautious: bool,
    ) -> None:
        self.cost, self.motion, self.batch_size = cost, motion, batch_size
        self.rng, self.cautious = rng, cautious
        self.mean_weight = cost.summary.total / cost.summary.n_rows
        self.rows, self.frame = cost.reading[0], cost.reading[1].frame
        if self.rows.sparse and self.frame.center.any():
            # Centring inside a step would touch every column.
            self.rows = self.rows.shift(self.frame.center)
            self.frame = self.frame._replace(center=np.zeros_like(self.frame.center))

    def path(self, theta: Array) -> Path:
        while True:
            value = self.cost.value(theta)
            yield theta, value
            self.motion.schedule.observe(value)
            theta = self.sweep(theta)

    def sweep(self, theta: Array) -> Array:
        """Use every row once."""
        cost, size, schedule = self.cost, self.batch_size or 1, self.motion.schedule
        theta, arrears = theta.copy(), Arrears(cost.penalty)
        for X, y, weight in self.rows.in_sequence(self.rng, size):
            weight = None if weight is None else weight / self.mean_weight
            block = Block(as_float(X), self.frame.target(y[:, cost.target]), weight)
            rates = schedule.rates(-(-len(y) // size), size)
            if self.batch_size is None:
                from .row_loop import step_through_rows

                step_through_rows(self, block, rates, theta, arrears)
                continue
            if schedule.shortens_last_step and len(y) % size:
                rates[-1] *= len(y) % size / size
            for start, rate in zip(range(0, len(y), size), rates.tolist(), strict=True):
                theta = self._step(block.cut(start, start + size), theta, rate, arrears)
        return arrears.settle(theta)

    def _step(self, batch: Block, theta: Array, rate: float, arrears: "Arrears") -> Array:
        X, penalty = batch.X, self.cost.penalty
        if not self.rows.sparse or self.motion.momentum or 8 * len(X.data) > len(theta):
            return self._update(batch, arrears.settle(theta), rate, self.frame, penalty)[0]

        # Work on a small problem with a column for each stored value; twins share the last one.
        slots = arrears.slots(X.indices)
        entries = np.append(X.indices, len(theta) - 1)
        narrow = batch._replace(X=csr_view(X.data, slots, X.indptr, len(slots)))
        local, penalty = theta[entries], penalty.on(entries)
        local = arrears.owed(local, entries, penalty)
        local, rate = self._update(narrow, local, rate, self.frame.on(X.indices), penalty)
        theta[X.indices], theta[-1] = local[slots], local[-1]
        arrears.tick(entries, rate)
        return theta

    def _update(
        self, batch: Block, theta: Array, rate: float, frame: Frame, penalty: Penalty
    ) -> tuple[Array, float]:
        loss, n = self.cost.loss, len(batch.y)
        residual = batch.y - frame.predict(batch.X, theta)
        force = loss.slope(residual)
        weighted = batch.weigh(force)
        downhill = frame.unfold(transposed_product(batch.X, weighted), weighted.sum())
        downhill /= n
        if self.cautious:
            # The loss lies under the parabola whose curvature is force / residual.
            secant = loss.stiffness if loss.quadratic else force / (residual + (residual == 0))
            bend = batch.total(secant * frame.predict(batch.X, downhill) ** 2) / n
            if rate * bend > downhill @ downhill:
                rate = downhill @ downhill / bend
        return self.motion.step(theta, downhill, rate, penalty), rate


class Arrears:
    """The penalty steps that each coefficient has missed while no row had its column.

    They are made up in one go, at their mean rate. That is exact for a constant rate or for
    L1 alone, and otherwise right to first order in the rate.

    Attributes
    ----------
    now : array
        The number of steps since all was settled, and the sum of their rates.
    paid : array of shape (n_parameters, 2)
        What `now` was when each parameter was last up to date.
    """

    def __init__(self, penalty: Penalty) -> None:
        self.penalty = penalty
        self.now, self.paid = np.zeros(2), np.zeros((len(penalty.l1), 2))
        self._slot = np.empty(len(penalty.l1), np.int32)

    def slots(self, columns: Array) -> Array:
        """For each entry, one position in `columns` that all entries equal to it agree on."""
        self._slot[columns] = np.arange(len(columns))
        return self._slot[columns]

    def owed(self, theta: Array, entries: Array | slice, penalty: Penalty) -> Array:
        """Some entries of theta, brought up to date."""
        if not penalty.active:
            return theta
        steps, rates = (self.now - self.paid[entries]).T
        return shrink_repeatedly(theta, steps, rates / np.maximum(steps, 1), *penalty[:3])

    def tick(self, entries: Array, rate: float) -> None:
        """Record a step that only these entries took."""
        if self.penalty.active:
            self.now += 1, rate
            self.paid[entries] = self.now

    def settle(self, theta: Array) -> Array:
        """All of theta, brought up to date."""
        if self.now[0]:
            theta = self.owed(theta, slice(None), self.penalty)
            self.now[:] = self.paid[:] = 0
        return theta
