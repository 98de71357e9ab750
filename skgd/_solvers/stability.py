"""Which learning rates are stable, and what happens to those that are not.

Gradient descent with momentum m on a quadratic is stable for alpha < 2 (1 + m) / L, where L is the
Hessian's largest eigenvalue (Polyak, 1964). Nesterov's limit is that over 1 + 2 m. Both are where
the descent flips the sign of its error in each step without shrinking it.

An adaptive rule has no such limit: its steps are about alpha long, however steep J is. Its cost can
leap and come back, so it has diverged only if it ends far above its start.
"""

from collections.abc import Callable, Sequence
from functools import partial
from math import inf
from sys import float_info

import numpy as np

from .._data.matrix import Array
from .._data.moments import Moments
from .._data.source import Block, Source
from .._objective.links import LinkLoss, Tweedie
from .._objective.objective import Objective
from .gradient import Path
from .rules import adagrad, nesterov
from .schedules import Schedule
from .settings import Settings

BLOW_UP, _FAR_OFF = 1e4, 10  # costs, in units of that of knowing nothing
_FATAL_RISES = 3  # on end, where J should only fall
_THRASHING = 5  # epochs far off, for a loss that cannot blow up
_POWER_STEPS = 10  # find the largest curvature to well within the margin of a stable rate
_IRRELEVANT = 1e-4  # a curvature, relative to the largest, too slight for any rate to matter
_HOLD = 100  # steps; decay from the very first would quietly tame a rate that is far too large
_NEAR_THE_LIMIT = 0.9  # the share of the greatest stable rate that a search goes up to
_BOLD_ROW_STEPS = 4  # times the stable rate, which allows for the longest row in every step
_BOLD_ADAPTIVE_STEPS = 30  # times the stable rate, which is then mid-way in a search's range
_ADAM_SHARE = 0.3  # of the longest safe step, since Adam goes on that far for several steps


class DivergenceError(ValueError):
    """The learning rate is too large: the cost blew up.

    The message names a rate that would be stable.

    Attributes
    ----------
    loss_curve : ndarray
        The cost at the start and after each epoch, up to the one that gave it away.
    coef_path, intercept_path : ndarray or None
        With `store_path`, the way to the blow-up, for the target that diverged.
    step_loss_curve : ndarray or None
        With ``store_path="steps"``, each step's cost on its own rows.
    path : ndarray or None
        From `gradient_descent`, the point at the start and after each step.
    """

    __module__ = "skgd"

    def __init__(self, message: str, loss_curve: Sequence[float] | Array = ()) -> None:
        super().__init__(message)
        self.loss_curve = np.asarray(loss_curve, dtype=float)
        self.coef_path: Array | None = None
        self.intercept_path: Array | None = None
        self.step_loss_curve: Array | None = None
        self.path: Array | None = None

    def keep_path(self, params: Array, step_costs: Array | None) -> None:
        """Take note of [coef, intercept] along the way, and of the steps' costs if known."""
        self.coef_path, self.intercept_path = params[:, :-1], params[:, -1]
        self.step_loss_curve = step_costs


class Stability:
    """The rates that suit one objective and one size of step.

    Parameters
    ----------
    objective : Objective
        In the coordinates of the steps.
    moments : Moments
        Of all the rows so far, which in `partial_fit` are more than the objective's.
    batch_size : int or None
        Rows in the smallest full-length step; None for batch descent.
    """

    def __init__(
        self, objective: Objective, moments: Moments, batch_size: int | None, settings: Settings
    ) -> None:
        self.objective, self.moments, self.settings = objective, moments, settings
        self.batch_size, self.rule = batch_size, settings.rule
        scaling, loss, d = objective.scaling, objective.loss, len(objective.scaling.center)
        y = slice(d, None) if loss.joint else d + objective.target
        if isinstance(loss, LinkLoss):
            self.y_size = y_std = loss.spread(moments, y)
        else:
            y_std = moments.std[y] / scaling.y_scale or 1.0
            self.y_size = np.hypot(scaling.target(moments.mean[y]), y_std)
        self.curvature = loss.typical_curvature(y_std)
        self.null_cost = objective.loss.at_residual(self.y_size)

    def schedule(self, given: float | None) -> Schedule:
        """The schedule that the settings ask for, at the given rate or else at `picked_rate`."""
        alpha = given or self.picked_rate()
        settings, noisy, name = self.settings, self.batch_size is not None, self.settings.schedule
        if name != "auto" or (settings.loss.smooth and not noisy):
            if name == "auto" and not given and self.rule.hovers:
                name = "adaptive"
            return Schedule.named(name, alpha, settings.power_t, settings.n_iter_no_change)
        decay, power = alpha * self._gain() * self._least_curvature() / 2, 1.0
        if self.rule.formula is adagrad:  # its own rate falls as 1 / sqrt(t)
            decay, power = decay**2, 0.5
        return Schedule(alpha, decay, power, hold=_HOLD * noisy, proportional=True)

    def automatic_schedule(self) -> Schedule:
        """A rate at which a typical row removes half its residual, decaying as 1 / sqrt(rows)."""
        scaling, sizes = self.objective.scaling, self._column_sizes()
        share = 0.5 / max(sizes @ sizes + scaling.intercept, 1.0)
        alpha = share / self.objective.loss.typical_curvature(1.0)
        return Schedule(alpha, 5 * share, power=0.5, per_row=True, proportional=True)

    def stable_rate(self) -> float:
        """A rate that is stable with room to spare."""
        rule, largest = self.rule, self._largest_curvature() or 1.0
        if self.batch_size is not None:
            largest += self.curvature * self._longest_row() / self.batch_size
        if not rule.adaptive:
            return 1 / largest if self.batch_size is None else (1 - rule.momentum) / largest
        # A step this long in every parameter changes the predictions by at most y's own size.
        n_parameters = self.objective.scaling.n_parameters
        length = self.y_size / np.sqrt(n_parameters * largest / self.curvature)
        if rule.own_momentum:
            return _ADAM_SHARE * length
        return length * np.sqrt(1 - rule.decay) * (1 - rule.momentum)

    def picked_rate(self) -> float:
        """The rate for an update rule or a schedule that was asked for without one."""
        loss, rate = self.objective.loss, self.stable_rate()
        if loss.smooth and not self.rule.adaptive:
            # Near the minimum the residuals are small, and a robust loss is at its most curved.
            rate *= self.curvature / loss.typical_curvature(0.0)
        return float(f"{rate:.2g}")

    def boldest_rate(self) -> float:
        """The largest rate that is worth a place in a search."""
        if self.rule.adaptive:
            return _BOLD_ADAPTIVE_STEPS * self.stable_rate()
        if self.batch_size is not None:
            return _BOLD_ROW_STEPS * self.stable_rate()
        return _NEAR_THE_LIMIT * min(self._edge(), 2) * self.stable_rate()

    def error(self, alpha: float, curve: Sequence[float]) -> DivergenceError:
        costs = np.array(curve) * self.objective.unit
        lowest, limit = int(np.argmin(costs[:-1])), ""
        if callable(self.settings.schedule):
            limit = " The schedule's factors multiply it, and this advice is for factors up to 1."
        elif self.batch_size is None and self.objective.on_root and not self.rule.adaptive:
            limit = f" On this data it diverges above alpha={self._batch_limit():.5g}."
        rise = f"by {costs[-1] - costs[lowest]:.2g}" if np.isfinite(costs[-1]) else "without bound"
        return DivergenceError(
            f"Gradient descent diverged at alpha={alpha:g}: from {costs[lowest]:.4g} at epoch "
            f"{lowest}, the cost rose {rise} in {len(costs) - 1 - lowest} epoch(s). alpha is the "
            f"learning rate, not a penalty.{limit} Use alpha={self.stable_rate():.2g}, which is "
            "stable, or alpha='auto'.",
            costs,
        )

    def guard(self, path: Path, schedule: Schedule) -> Path:
        """Pass a path on, or raise `DivergenceError`."""
        alpha, loss = schedule.alpha, self.objective.loss
        max_iter, error = self.settings.max_iter, partial(self.error, alpha)
        if self.rule.adaptive:
            return watch(path, self.null_cost, max_iter, None, error, blow_up=inf)

        def is_unstable() -> bool:
            if self.moments.root is not None:
                return alpha > self._batch_limit()
            return not self.rule.momentum or alpha > self._edge() * self.stable_rate()

        # Batch descent of a quadratic at a stable rate never climbs, except by momentum.
        steady = not schedule.decay and schedule.factor is None
        must_fall = steady and self.batch_size is None and loss.quadratic
        # With a bounded derivative the descent just thrashes, unless its rate gets cut.
        may_be_cut = schedule.patience is not None or schedule.factor is not None
        patience = _THRASHING if loss.bounded and not may_be_cut else inf
        fatal = is_unstable if must_fall else None
        return watch(path, self.null_cost, max_iter, fatal, error, patience)

    def _edge(self) -> float:
        """The greatest stable alpha L of batch descent."""
        m = self.rule.momentum
        return 2 * (1 + m) / (1 + 2 * m) if self.rule.formula is nesterov else 2 * (1 + m)

    def _gain(self) -> float:
        """About what the rule's formula multiplies alpha by, once only noise is left."""
        rule = self.rule
        if not rule.adaptive:
            return 1 / (1 - rule.momentum) if rule.own_momentum else 1.0
        column_size = max(self._column_sizes().max(), self.objective.scaling.intercept) or 1.0
        slope = self.curvature * self.y_size
        noise = slope * column_size / np.sqrt(self.batch_size or self.moments.n_rows)
        return 1 / (noise * (1 - rule.heavy_ball))

    def _column_sizes(self) -> Array:
        """The root mean square of each column of Z."""
        scaling, moments = self.objective.scaling, self.moments
        d = len(scaling.center)
        return np.hypot(moments.mean[:d] - scaling.center, moments.std[:d]) * scaling.inverse_scale

    def _eigenvalues(self, l2_share: float) -> Array:
        A, l2 = self.objective.design, self.objective.penalty.l2
        return np.linalg.eigvalsh(self.curvature * (A.T @ A) + np.diag(l2_share * l2[: A.shape[1]]))

    def _batch_limit(self) -> float:
        # The proximal step of L2 adds to the stability. Nesterov's is at the rate alpha / (1 - m).
        m = self.rule.momentum
        share = self._edge() / (2 * (1 - m)) if self.rule.formula is nesterov else 1.0
        largest = self._eigenvalues(-share)[-1]
        return self._edge() / largest if largest > 0 else inf

    def _least_curvature(self) -> float:
        if self.moments.root is not None:
            values = self._eigenvalues(1)
            return values[values >= _IRRELEVANT * values[-1]][0]
        inverse = self.objective.scaling.inverse_scale
        variance = (self.moments.std[: len(inverse)] * inverse) ** 2
        return 0.1 * self.curvature * np.median(variance[variance > 0] if variance.any() else 1)

    def _largest_curvature(self) -> float:
        objective = self.objective
        if self.moments.root is not None and not isinstance(objective.loss, Tweedie):
            return self._eigenvalues(0)[-1]
        rows, scaling = self._steepest_rows(), objective.shifted[1]
        vector = np.random.default_rng(0).standard_normal(scaling.n_parameters)

        def product(vector: Array, block: Block) -> Array:
            X = block.X.as_float()
            return scaling.rmatvec(X, block.weigh(scaling.matvec(X, vector)))

        for _ in range(_POWER_STEPS):
            unit = vector / (np.linalg.norm(vector) or 1)
            vector = rows.reduce(partial(product, unit)) / objective.data.moments.total
        return self.curvature * float(np.linalg.norm(vector))

    def _steepest_rows(self) -> Source:
        """The rows, weighted by how far their curvature can exceed the typical one."""
        loss, rows, target = self.objective.loss, self.objective.shifted[0], self.objective.target
        if not isinstance(loss, Tweedie):
            return rows

        def weight(block: Block) -> Array:
            y, factor = loss.without_offset(block.y[:, target], block.y[:, -1])
            return block.weigh(factor * loss.peak_curvature(y))

        return rows.reweigh(weight)

    def _longest_row(self) -> float:
        """The largest weighted squared norm of a row of Z."""
        rows, scaling = self._steepest_rows(), self.objective.shifted[1]
        moments = self.objective.data.moments
        center, weights = scaling.center, scaling.inverse_scale**2

        def of_block(block: Block) -> float:
            norms = block.X.map(np.square) @ weights - 2 * (block.X @ (center * weights))
            return block.weigh(norms + center**2 @ weights + scaling.intercept).max()

        return rows.reduce(of_block, max) * moments.n_rows / moments.total


def watch(
    path: Path,
    scale: float,
    max_iter: int,
    rising_is_fatal: Callable[[], bool] | None,
    error: Callable[[list[float]], Exception],
    patience: float = inf,
    blow_up: float = BLOW_UP,
) -> Path:
    """Pass a path on until its cost blows up, rises for good, or is stuck far above its start.

    Stuck means at the last epoch, or for `patience` epochs on end.
    """
    theta, start = next(path)
    yield theta, start
    curve, rises, far, scale = [start], 0, 0, max(scale, abs(start))
    ceiling, far_off, rounding = start + blow_up * scale, start + _FAR_OFF * scale, 1e-20 * scale
    ceiling = min(ceiling, float_info.max)
    for epoch, point in enumerate(path, 1):
        previous, cost = curve[-1], point[1]
        curve.append(cost)
        if -inf < cost <= previous and not far:
            rises = 0
        else:
            rises = rises + 1 if cost > previous * (1 + 1e-9) + rounding else 0
            far, last = far + 1 if cost > far_off else 0, epoch == max_iter
            if not -inf < cost <= ceiling or (far and (last or far >= patience)):
                raise error(curve)
            if rises and rising_is_fatal and (rises == _FATAL_RISES or last) and rising_is_fatal():
                raise error(curve)
        yield point
