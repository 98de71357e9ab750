"""A numeric rate: x -= alpha * gradient, by the estimators' update, and why a run of it failed."""

from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np

from .._data.matrix import Array
from .._objective.penalty import Penalty
from .._solvers.gradient import Optimizer, Path, batch_descent
from .._solvers.schedules import SGDState
from .._solvers.stability import BLOW_UP, DivergenceError, watch
from .differences import SIGNAL
from .objective import Objective
from .rate import TRIAL_STEPS, first_guess, pick_rate
from .stopping import OptimumTest

WRONG_JAC = "jac does not match the slope of fun: check its sign and its formula."
MAX_CUTS = 30  # tenfold cuts of alpha to try; those that are too large fail in a few steps


class Textbook:
    """Descents of one function from one start by one rule and schedule, at any rate."""

    def __init__(self, f: Objective, x0: Array, test: OptimumTest, optimizer: Optimizer) -> None:
        self.f, self.x0, self.test, self.optimizer = f, x0, test, optimizer
        self.start, self.first = f(x0)
        self.gradient = self.first  # at the latest point
        f.measure_noise(x0, self.start)
        # A start at the minimum has no slope, and a rise by rounding is no blow-up.
        self.scale = max(float(abs(self.first).max() * abs(x0).max(initial=1)), SIGNAL * f.noise)

    def picked_rate(self) -> float:
        n_steps = min(self.test.max_iter, TRIAL_STEPS)
        guess = first_guess(self.x0, self.first, self.optimizer.rule.adaptive)
        return pick_rate(lambda rate: self._trial(rate, n_steps), guess)

    def steps(self, alpha: float) -> Iterator[tuple[Array, float, float]]:
        """Yield x, its value and its gap."""
        points, test = list[Array](), self.test

        def error(curve: list[float]) -> DivergenceError:
            error = self._explain(alpha, curve)
            error.path = np.reshape(points, (-1, *self.f.shape))
            return error

        for x, value in self._path(alpha, test.max_iter, points, error):
            if len(points) == 1 or not test.tol >= 0:
                yield x, value, np.inf
                continue
            gradient = self.gradient
            step = x - points[-2] if self.optimizer.rule.adaptive else alpha * gradient
            yield x, value, test.gap(x, value, gradient, float(abs(step @ gradient)), share=1)

    def _path(
        self,
        alpha: float,
        n_steps: int,
        points: list[Array],
        error: Callable[[list[float]], DivergenceError],
    ) -> Path:
        """A guarded descent, which adds every point that it reaches to `points`."""

        def evaluate(x: Array) -> tuple[float, Array]:
            points.append(x)
            value, self.gradient = self.f(x)
            return value, self.gradient

        optimizer = self.optimizer._replace(schedule=self.optimizer.schedule._replace(alpha=alpha))
        path = batch_descent(evaluate, Penalty(), self.x0, optimizer, SGDState())
        blow_up = np.inf if optimizer.rule.adaptive else BLOW_UP
        return islice(watch(path, self.scale, n_steps, None, error, blow_up=blow_up), n_steps + 1)

    def _trial(self, alpha: float, n_steps: int) -> list[float] | None:
        """The values along a descent; None if it diverged, or left the function's domain."""
        path = self._path(alpha, n_steps, [], lambda curve: DivergenceError(""))
        try:
            return [value for _, value in path]
        except ArithmeticError, ValueError:
            return None

    def _is_stable(self, alpha: float) -> bool:
        values = self._trial(alpha, self.test.max_iter)
        return values is not None and values[-1] < (self.start + min(values)) / 2

    def _explain(self, alpha: float, curve: list[float]) -> DivergenceError:
        shown, start, end = self.f.sign * np.array(curve), self.start, curve[-1]
        story = f"fun went from {shown[0]:.4g} to {shown[-1]:.4g} in {len(curve) - 1} step(s)"
        self.test.newton_step(self.x0, start, self.first)
        if self.test.wrong_jac and not end < start:
            return DivergenceError(f"{WRONG_JAC} At alpha={alpha:g}, {story}.", shown)
        if end == -np.inf or (len(curve) > 2 and curve[-2] < start and not np.isfinite(end)):
            cause = "fun is unbounded, or a step left its domain"
        else:
            cause = "Gradient descent diverged"
        rates = (float(f"{alpha / 10**k:.2g}") for k in range(1, MAX_CUTS) if end != -np.inf)
        rate = next(filter(self._is_stable, rates), None)
        advice = f" alpha={rate} is stable for max_iter steps; or use alpha='auto'." if rate else ""
        return DivergenceError(f"{cause} at alpha={alpha:g}: {story}.{advice}", shown)
