"""Steps for any smooth function: the textbook ones, or L-BFGS for the automatic rate."""

from collections import deque
from collections.abc import Callable, Iterator
from typing import TypeAlias

import numpy as np

from .._data.blocks import Array
from .._objective.penalty import Penalty
from .loop import Iterate
from .stability import DivergenceError, watch
from .textbook import Motion, gradient_steps

Evaluate: TypeAlias = Callable[[Array], tuple[float, Array]]  # a value and its gradient


def gradient_test(x: Array, value: float, gradient: Array, first_size: float) -> Iterate:
    """Judge a gradient against the first one, or against the function if that is stricter.

    The first gradient has the function's units, but is huge if the start is far off.
    """
    yardstick = min(first_size, max(abs(value), 1.0))
    return Iterate(x, value, float(abs(gradient).max()), yardstick or 1.0)


def textbook_steps(
    evaluate: Evaluate, x: Array, motion: Motion, max_iter: int, sign: float
) -> Iterator[Iterate]:
    """Descend at a numeric rate. `sign` turns values back into the user's, for an error."""
    gradient = first = evaluate(x)[1]
    first_size, alpha = float(abs(first).max()), motion.schedule.alpha

    def remembering(point: Array) -> tuple[float, Array]:
        nonlocal gradient
        value, gradient = evaluate(point)
        return value, gradient

    def error(curve: list[float]) -> DivergenceError:
        nudge = -1e-4 * max(abs(x).max(), 1) * first / first_size
        curvature = np.linalg.norm(evaluate(x + nudge)[1] - first) / np.linalg.norm(nudge)
        return DivergenceError(
            f"Gradient descent diverged at the learning rate alpha={alpha:g}. Near x0, alpha="
            f"{min(1 / curvature, alpha / 10):.2g} is stable; or use alpha='auto'.",
            sign * np.array(curve),
        )

    path = gradient_steps(remembering, Penalty.none(len(x)), x, motion)
    scale = first_size * max(abs(x).max(), 1)
    for point, value in watch(path, scale, max_iter, None, error):
        yield gradient_test(point, value, gradient, first_size)


def quasi_newton_steps(evaluate: Evaluate, x: Array) -> Iterator[Iterate]:
    """Descend along gradients that are preconditioned by the last few steps."""
    value, gradient = evaluate(x)
    first_size = float(abs(gradient).max())
    history: deque[tuple[Array, Array]] = deque(maxlen=10)
    yield gradient_test(x, value, gradient, first_size)
    while gradient.any():
        found = _wolfe_step(evaluate, x, value, gradient, _direction(gradient, history))
        if found is None and history:
            history.clear()
            continue
        if found is None:
            # Rounding hides any further gain, so the laxer of the yardsticks has to do.
            yield Iterate(x, value, float(abs(gradient).max()), max(first_size, 1.0))
            return
        step, change = found[0] - x, found[2] - gradient
        if step @ change > 0:
            history.append((step, change))
        x, value, gradient = found
        yield gradient_test(x, value, gradient, first_size)


def _direction(gradient: Array, history: deque[tuple[Array, Array]]) -> Array:
    if not history:
        return -gradient / abs(gradient).max() / len(gradient) ** 0.5
    direction, shares = -gradient, []
    for step, change in reversed(history):
        shares.append(step @ direction / (step @ change))
        direction = direction - shares[-1] * change
    step, change = history[-1]
    direction = direction * (step @ change / (change @ change))
    for (step, change), share in zip(history, reversed(shares), strict=True):
        direction = direction + (share - change @ direction / (step @ change)) * step
    return direction


def _wolfe_step(
    evaluate: Evaluate, x: Array, value: float, gradient: Array, direction: Array
) -> tuple[Array, float, Array] | None:
    """Bisect for a step that gains enough and has flattened out; None if none gains."""
    slope, low, high, length, found = gradient @ direction, 0.0, np.inf, 1.0, None
    for _ in range(60):
        trial = x + length * direction
        trial_value, trial_gradient = evaluate(trial)
        gains = -np.inf < trial_value < value and trial_value <= value + 1e-4 * length * slope
        if gains and np.isfinite(trial_gradient).all():
            found, low = (trial, trial_value, trial_gradient), length
            if trial_gradient @ direction >= 0.9 * slope:
                break
        else:
            high = length
        length = (low + high) / 2 if high < np.inf else 2 * length
    return found
