"""Update rules: what stands for `gradient` and `alpha` in theta -= alpha * gradient.

A formula takes arrays or, once compiled, numbers. It is given the gradient g, the learning rate,
its own memory (`mean` and `square`, which start at 0), the step's number t from 1, and its two
constants. It returns a direction, a rate, and its new memory.

The direction is a weighted mean of gradients, and the penalty's proximal step is taken at the
returned rate. So every rule is at rest at the minimum of J. The formulas and their default
constants are those of `torch.optim`.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._data.matrix import Array
from .schedules import SGDState

_ADAGRAD_EPS, _EPS = 1e-10, 1e-8  # PyTorch's; they keep a gradient of 0 from dividing by 0

type Formula = Callable[[Any, float, Any, Any, float, float, float], tuple[Any, Any, Any, Any]]


def plain(
    g: Any, alpha: float, mean: Any, square: Any, t: float, momentum: float, decay: float
) -> tuple[Any, Any, Any, Any]:
    """The gradient itself."""
    return g, alpha, mean, square


def nesterov(
    g: Any, alpha: float, mean: Any, square: Any, t: float, momentum: float, decay: float
) -> tuple[Any, Any, Any, Any]:
    """Step by alpha (g + momentum b), where b = momentum b + g (after Sutskever et al.)."""
    mean = momentum * mean + g
    weight = (1 - momentum ** (t + 1)) / (1 - momentum)  # of all the gradients in the step
    return (g + momentum * mean) / weight, alpha * weight, mean, square


def adagrad(
    g: Any, alpha: float, mean: Any, square: Any, t: float, momentum: float, decay: float
) -> tuple[Any, Any, Any, Any]:
    """Divide the rate by the root of the sum of the squared gradients (Duchi et al., 2011)."""
    square = square + g * g
    return g, alpha / (np.sqrt(square) + _ADAGRAD_EPS), mean, square


def rmsprop(
    g: Any, alpha: float, mean: Any, square: Any, t: float, momentum: float, decay: float
) -> tuple[Any, Any, Any, Any]:
    """Divide the rate by the root of a moving average of the squared gradients (Hinton)."""
    square = decay * square + (1 - decay) * g * g
    return g, alpha / (np.sqrt(square) + _EPS), mean, square


def adam(
    g: Any, alpha: float, mean: Any, square: Any, t: float, momentum: float, decay: float
) -> tuple[Any, Any, Any, Any]:
    """RMSProp on a moving average of g, both corrected for their start (Kingma and Ba, 2014)."""
    mean = momentum * mean + (1 - momentum) * g
    square = decay * square + (1 - decay) * g * g
    unbiased_mean = mean / (1 - momentum**t)
    unbiased_square = square / (1 - decay**t)
    return unbiased_mean, alpha / (np.sqrt(unbiased_square) + _EPS), mean, square


class UpdateRule(NamedTuple):
    """A formula, its constants and its traits.

    Attributes
    ----------
    momentum, decay : float
        How much of the past gradients, and of their squares, a step keeps.
    own_momentum : bool
        The formula uses `momentum`. Otherwise `update` adds that share of the last step.
    adaptive : bool
        The rate is divided by the gradients' size, so alpha is about the length of a step.
    """

    formula: Formula = plain
    momentum: float = 0.0
    decay: float = 0.0
    own_momentum: bool = False
    adaptive: bool = False

    @classmethod
    def named(cls, optimizer: str, momentum: float | str, decay: float | str) -> UpdateRule:
        """The rule for the parameters of these names, where "auto" is the rule's own constant."""
        rule = RULES[optimizer]
        if not isinstance(momentum, str):
            rule = rule._replace(momentum=float(momentum))
        if rule.decay and not isinstance(decay, str):
            rule = rule._replace(decay=float(decay))
        return rule

    @property
    def heavy_ball(self) -> float:
        """The share of the last step that `update` adds."""
        return 0.0 if self.own_momentum else self.momentum

    @property
    def hovers(self) -> bool:
        """Whether batch steps at a constant rate stay about alpha long, and so never settle."""
        return self.formula in (rmsprop, adam) and not self.momentum

    @property
    def skips_zeros(self) -> bool:
        """Whether a gradient of 0 changes nothing, so that a step needs only its rows' columns."""
        return self.formula in (plain, adagrad) and not self.momentum

    def resume(self, state: SGDState, size: int) -> None:
        """Give the state a memory that may be written to: a copy of this rule's, or zeros."""
        if state.rule != self.formula.__name__:
            state.rule = self.formula.__name__
            state.updates = 0.0
            state.memory = 0.0
        if self.formula is not plain:
            state.memory = state.memory + np.zeros((2, size))

    def apply(self, gradient: Array, alpha: float, state: SGDState, memory: Any) -> tuple[Any, Any]:
        """The direction and the rate of the next step. Updates these parameters' `memory`."""
        state.updates += 1
        direction, rate, memory[0], memory[1] = self.formula(
            gradient, alpha, memory[0], memory[1], state.updates, self.momentum, self.decay
        )
        return direction, rate

    def idle_factor(self, memory: Any) -> Any:
        """For a rule that skips zeros, the rate over alpha of parameters whose gradient is 0."""
        return self.formula(0.0, 1.0, memory[0], memory[1], 1.0, self.momentum, self.decay)[1]


RULES = {
    "plain": UpdateRule(),
    "nesterov": UpdateRule(nesterov, momentum=0.9, own_momentum=True),
    "adagrad": UpdateRule(adagrad, adaptive=True),
    "rmsprop": UpdateRule(rmsprop, decay=0.99, adaptive=True),
    "adam": UpdateRule(adam, momentum=0.9, decay=0.999, own_momentum=True, adaptive=True),
}
