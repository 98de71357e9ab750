"""Huber's automatic epsilon."""

from collections import deque
from functools import partial
from itertools import islice

import numpy as np

from .._data.blocks import Array, Block
from .._data.median import median
from .._objective.cost import Reader
from .._objective.losses import Loss
from .newton import newton_steps
from .problem import Problem

_SIGMA_PER_MEDIAN = 1.4826  # for the absolute values of normal residuals


def huber_epsilon(problem: Problem, target: int) -> float:
    """1.35 robust standard deviations of the residuals of a robust pilot fit.

    The pilot is a Huber fit that bends at its own median residual, found by turns. It has the
    user's penalties, without which wide data would leave no residual at all.
    """
    problem = problem.compact[0] if problem.compact else problem
    sample = problem.rows.sample(max(20_000, 20 * problem.rows.n_features))
    if sample is not problem.rows:
        problem = Problem(sample, problem.settings)
    frame = problem.robust_frame(target)
    theta, typical = np.zeros(sample.n_features + 1), 1.0
    for _ in range(16):
        cost = problem.cost(target, frame, Loss.named("huber", typical * frame.y_unit, 0))
        steps = newton_steps(problem, cost, theta, accuracy=1e-3, width=typical)
        theta = deque(islice(steps, 10), maxlen=1)[0].theta
        rows, reader = cost.reading
        before, typical = typical, max(median(rows, partial(_miss, reader, theta)), 1e-7)
        if typical > 0.5 * before:
            break
    return 1.35 * _SIGMA_PER_MEDIAN * typical * frame.y_unit


def _miss(reader: Reader, theta: Array, block: Block) -> Array:
    return abs(reader.residual(block, theta))
