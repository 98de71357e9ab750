"""The automatic rate: x += t d, with d = -H g from L-BFGS and t from a weak Wolfe line search.

H is the two-loop recursion of Nocedal and Wright, Numerical Optimization (2006), algorithm 7.4.
The search is that of Lewis and Overton, "Nonsmooth optimization via quasi-Newton methods" (2013).
"""

from collections import deque
from collections.abc import Iterator

import numpy as np

from .._data.matrix import Array
from .._solvers.linalg import two_loop
from .objective import Objective
from .stopping import OptimumTest

MEMORY = 10  # pairs of steps and gradient changes, as in SciPy's L-BFGS-B
DECREASE, CURVATURE = 1e-4, 0.9  # the Wolfe constants, as in SciPy's BFGS
MAX_TRIALS = 60  # halvings enough to exhaust float64


def lbfgs_steps(f: Objective, x: Array, test: OptimumTest) -> Iterator[tuple[Array, float, float]]:
    """Yield x, its value and its gap, at the start and for as long as a step gains anything."""
    value, gradient = f(x)
    history: deque[tuple[Array, Array]] = deque(maxlen=MEMORY)
    yield x, value, np.inf
    test.rescale(x, value)
    while True:
        found = _line_search(f, x, value, gradient, _direction(x, gradient, history, test.scale))
        gain = 0.0
        if found:
            step, change = found[0] - x, found[2] - gradient
            if step @ change > 0:
                history.append((step, change))
            gain, (x, value, gradient) = abs(step @ gradient), found
        else:
            history.clear()
            test.due = 0
        gap = test.gap(x, value, gradient, gain, share=test.tol**2)
        # The test's own trials lead off saddles, and along valleys too narrow for the search.
        moves = not gap <= test.tol and -np.inf < test.lowest[0] < value and not test.wrong_jac
        if moves:
            x, (value, gradient) = test.lowest[1], f(test.lowest[1])
            test.trigger = np.inf
        if found or moves or gap <= test.tol:
            yield x, value, gap
        else:
            return


def _direction(x: Array, g: Array, history: deque[tuple[Array, Array]], scale: Array) -> Array:
    """The two-loop recursion, from an initial H that is a multiple of diag(scale ** 2)."""
    if not history:  # try changing no parameter by more than half
        d = -scale * (scale * g / abs(scale * g).max())
        return d / abs(d / np.where(x, np.maximum(abs(x), scale), np.maximum(scale, 1))).max() / 2
    s, y = history[-1]
    factor = s @ y / ((scale * y) @ (scale * y))
    return two_loop(-g, history, lambda d: scale * (scale * d) * factor)


def _line_search(
    f: Objective, x: Array, value: float, gradient: Array, d: Array
) -> tuple[Array, float, Array] | None:
    """Double or bisect until a step gains enough and has flattened out; None if none gains."""
    slope, low, high, length, found = gradient @ d, 0.0, np.inf, 1.0, None
    for _ in range(MAX_TRIALS if -np.inf < slope < 0 else 0):
        trial = x + length * d
        if high < np.inf and np.array_equal(trial, x + low * d):
            break
        enough = value + DECREASE * length * slope
        # Differences are dear, so without `jac` a trial must first pass on its value.
        new, new_gradient = f(trial) if f.jac or f.probe(trial) <= enough else (np.inf, gradient)
        new_slope = new_gradient @ d
        # Where rounding ties the values, the slope tells whether the step overshot.
        if -np.inf < new <= enough and new_slope < (np.inf if new < value else -slope):
            flat = new_slope >= CURVATURE * slope
            low, found = length, (trial, new, new_gradient) if flat or new < value else found
            if flat:
                break
        else:
            high = length
        length = (low + high) / 2 if high < np.inf else 2 * length
    return found
