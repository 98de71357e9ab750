"""An epoch of steps on a few rows each: the mini-batch and stochastic solvers."""

import numpy as np

from .._data.blocks import Array, Block, as_float, csr_view
from .._objective.cost import Cost
from .._objective.frame import Frame
from .._objective.penalty import Penalty
from .arrears import Arrears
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
        if batch_size is None and not self.rows.sparse:
            self.rows, self.frame = cost.source, cost.frame  # the compiled loop centres each row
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
        if self.batch_size is None:
            from .row_loop import sweep_rows

            chunks = ((self._framed(block), at) for block, at in self.rows.one_by_one(self.rng))
            objective = (self.frame, self.cost.loss, self.cost.penalty)
            return sweep_rows(chunks, theta.copy(), *objective, self.motion, self.cautious)

        size, schedule = self.batch_size, self.motion.schedule
        theta, arrears = theta.copy(), Arrears(self.cost.penalty)
        for block in self.rows.in_sequence(self.rng, size):
            block, n = self._framed(block._replace(X=as_float(block.X))), len(block.y)
            rates = schedule.rates(-(-n // size), size)
            if schedule.shortens_last_step and n % size:
                rates[-1] *= n % size / size
            for start, rate in zip(range(0, n, size), rates.tolist(), strict=True):
                theta = self._step(block.cut(start, start + size), theta, rate, arrears)
        return arrears.settle(theta)

    def _framed(self, block: Block) -> Block:
        """The block with one target, in the frame's units, and weights that average 1."""
        weight = None if block.weight is None else block.weight / self.mean_weight
        return Block(block.X, self.frame.target(block.y[:, self.cost.target]), weight)

    def _step(self, batch: Block, theta: Array, rate: float, arrears: Arrears) -> Array:
        X, penalty = batch.X, self.cost.penalty
        if not self.rows.sparse or self.motion.momentum or 8 * len(X.data) > len(theta):
            return self._update(batch, arrears.settle(theta), rate, self.frame, penalty)[0]

        # Work on a small problem with a column for each stored value; twins share the last one.
        slots = arrears.slots(X.indices)
        entries = np.append(X.indices, len(theta) - 1)
        narrow = batch._replace(X=csr_view(X.data, slots, X.indptr, len(slots)))
        local, penalty = theta[entries], penalty.on(entries)
        local = arrears.caught_up(local, entries, penalty)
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
        downhill = frame.pull(batch.X, batch.weigh(force))
        downhill /= n
        if self.cautious:
            # The loss lies under the parabola whose curvature is force / residual.
            secant = loss.stiffness if loss.quadratic else force / (residual + (residual == 0))
            bend = batch.total(secant * frame.predict(batch.X, downhill) ** 2) / n
            if rate * bend > downhill @ downhill:
                rate = downhill @ downhill / bend
        return self.motion.step(theta, downhill, rate, penalty), rate
