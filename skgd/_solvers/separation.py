"""Whether classes can be told apart without error, so that J falls for ever along some direction.

The likelihood has no maximum if a plane has the classes on its two sides, with some rows on it or
none (Albert and Anderson, 1984).
"""

from math import log

import numpy as np

from .._data.matrix import Array
from .._data.source import Block
from .._objective.objective import Objective

_SURE = log(2)  # a row that costs less is on its own class's side
_LONG = 0.1  # a change of eta; a Newton step near a minimum is far shorter, and else about 1
_ON_THE_PLANE = 1e-6  # of the longest change


def may_lack_minimum(objective: Objective) -> bool:
    """Whether the loss needs classes that overlap, and no penalty makes up for their lack."""
    penalty = objective.penalty
    return objective.loss.needs_overlap and not (penalty.l1.any() or penalty.l2.any())


def separates(objective: Objective, theta: Array, cost: float) -> bool:
    """Whether theta, which has this cost, puts every row on its own side."""
    if cost * objective.data.moments.n_rows >= _SURE:
        return False
    loss = objective.loss
    return not objective.mean(lambda b, eta: np.count_nonzero(loss.value(b.y, eta) >= _SURE), theta)


def recedes(objective: Objective, step: Array) -> bool | None:
    """Whether a last Newton step helps some rows and harms none. None if more steps must tell."""

    def of_rows(block: Block, change: Array) -> Array:
        if objective.loss.joint:
            gains = np.vecdot(block.y, change)[:, None] - change
        else:
            gains = (2 * block.y - 1) * change
        return np.array([gains.max(), -gains.min()])

    gain, harm = objective.shifted[0].reduce(
        objective.at(step, of_rows), lambda a, b: np.maximum(a, b)
    )
    if gain < _LONG:
        return False
    return True if harm <= _ON_THE_PLANE * gain else None
