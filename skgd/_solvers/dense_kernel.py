"""Compiled steps on single dense rows."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from .._data.matrix import Array
from .._objective.objective import Objective
from .._objective.penalty import prox, shrink
from .._objective.scaling import Scaling
from .formulas import compiled_with
from .gradient import Optimizer, clip_rate, update
from .jit import LOOKAHEAD, prefetch
from .rules import plain
from .schedules import SGDState


class DenseSteps:
    """An epoch's steps, which change `theta` and `previous` in place."""

    def __init__(
        self,
        theta: Array,
        previous: Array,
        objective: Objective,
        scaling: Scaling,
        optimizer: Optimizer,
        state: SGDState,
        memory: Array,
    ) -> None:
        loss, penalty, rule = objective.loss, objective.penalty, optimizer.rule
        derivative, secant, constants = loss.formula()
        self.kernel = _kernel(derivative, secant, rule.formula, loss.joint)
        self.theta, self.objective, self.optimizer, self.state = theta, objective, optimizer, state
        traits = (constants, scaling.intercept, optimizer.clipped, penalty.active, penalty.smooth)
        self.shared = (theta, previous, rule.heavy_ball, *scaling[:2], *penalty[:3], traits, memory)

    def take(self, X: Array, order: Array, y: Array, weight: Array, rates: Array) -> None:
        """Step on these rows of X."""
        rule, record, start = self.optimizer.rule, self.optimizer.record, self.theta.copy()
        noted = len(y) if record else 0
        thetas, etas = np.empty((noted, len(start))), np.empty((noted, *y.shape[1:]))
        rule_constants = (self.state.updates, rule.momentum, rule.decay)
        self.kernel(X, order, y, weight, rates, *self.shared, rule_constants, thetas, etas)
        self.state.updates += len(y)
        if record:
            penalties = self.objective.penalty.value(np.vstack([start, thetas[:-1]]))
            record.extend(thetas, weight * self.objective.loss.value(y, etas) + penalties)


@cache
def _kernel(derivative: Any, secant: Any, formula: Any, joint: bool) -> Callable[..., Any]:
    """The loop over rows. These arguments are constants to it, so it holds no unused branch.

    If `thetas` and `etas` have rows, they get theta after each step, and the eta that it saw.
    """
    has_memory = formula is not plain

    def dense_rows(
        X: Array,
        order: Array,
        y: Array,
        weight: Array,
        rates: Array,
        theta: Array,
        previous: Array,
        momentum: float,
        center: Array,
        inverse_scale: Array,
        l1: Array,
        l2: Array,
        lowest: Array,
        traits: Any,
        memory: Array,
        rule_constants: tuple[float, float, float],
        thetas: Array,
        etas: Array,
    ) -> None:
        constants, intercept, clipped, penalised, smooth = traits
        updates, own_momentum, decay = rule_constants
        mean, square = memory[0], memory[1]
        n, d, n_predictors = len(order), X.shape[1], y.shape[1] if joint else 1
        z, of_classes = np.full(d + 1, intercept), np.empty(n_predictors)
        width = np.uintp(d + 1)  # unsigned, to spare Numba's test for negative indices
        for i in range(n):
            prefetch(X, order[min(i + LOOKAHEAD, n - 1)] * d, d)
            row, first, norm = order[i], intercept * theta[d], intercept
            for j in range(d):
                z[j] = value = (X[row, j] - center[j]) * inverse_scale[j]
                first += value * theta[j]
                norm += value * value
            if joint:
                of_classes[0] = first
                for predictor in range(1, n_predictors):
                    start, product = np.uintp(predictor) * width, 0.0
                    for k in range(width):
                        product += z[k] * theta[start + k]
                    of_classes[predictor] = product
            eta = of_classes if joint else first
            slopes, alpha = weight[i] * derivative(y[i], eta, *constants), rates[i]
            if clipped:
                bend = weight[i] * secant(y[i], eta, slopes / weight[i], *constants)
                alpha = clip_rate(alpha, 1.0, bend * norm)

            for predictor in range(n_predictors):
                start, slope = np.uintp(predictor) * width, slopes[predictor] if joint else slopes
                if has_memory:
                    t = updates + i + 1
                    for k in range(width):
                        p = start + k
                        g, rate, mean[p], square[p] = formula(
                            slope * z[k], alpha, mean[p], square[p], t, own_momentum, decay
                        )
                        theta[p], previous[p] = update(theta[p], g, rate, momentum, previous[p])
                        if penalised:
                            theta[p] = prox(theta[p], rate, l1[p], l2[p], lowest[p])
                elif momentum:
                    for k in range(width):
                        p, g = start + k, slope * z[k]
                        theta[p], previous[p] = update(theta[p], g, alpha, momentum, previous[p])
                else:
                    for k in range(width):
                        p, g = start + k, slope * z[k]
                        theta[p], _ = update(theta[p], g, alpha, 0.0, 0.0)
            if not has_memory:
                if not smooth:
                    for j in range(len(theta)):
                        theta[j] = prox(theta[j], alpha, l1[j], l2[j], lowest[j])
                elif penalised:
                    for j in range(len(theta)):
                        theta[j] = shrink(theta[j], alpha, l2[j])
            if len(thetas):
                for j in range(len(theta)):
                    thetas[i, j] = theta[j]
                etas[i] = eta

    return compiled_with(dense_rows, derivative, secant)
