"""The parameters that shape gradient steps, and the record of them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from .._solvers.rules import RULES, UpdateRule
from .parameters import AUTO, BELOW_ONE, FLAG, NOT_NEGATIVE, Rule, one_of, parameter

_SCHEDULES = one_of("auto", "constant", "invscaling", "adaptive")
_FUNCTION = Rule(callable, "a function from the step's number to a factor on alpha")


@dataclass(eq=False, repr=False, kw_only=True)
class Steps:
    """How a learning rate becomes a step."""

    standardize: bool = parameter(True, FLAG)
    optimizer: str = parameter("plain", one_of(*RULES))
    momentum: float | str = parameter("auto", AUTO | BELOW_ONE)
    decay: float | str = parameter("auto", AUTO | BELOW_ONE)
    schedule: str | Callable[[int], float] = parameter("auto", _SCHEDULES | _FUNCTION)
    power_t: float = parameter(0.25, NOT_NEGATIVE)
    store_path: bool | str = parameter(False, FLAG | one_of("steps"))

    def _step_settings(self, has_rate: bool) -> dict[str, Any]:
        """The fields of `Settings` that follow from these parameters."""
        rule = UpdateRule.named(self.optimizer, self.momentum, self.decay)
        return {"rule": rule, "textbook": has_rate or asks_for_steps(rule, self.schedule)}


def asks_for_steps(rule: UpdateRule, schedule: Any) -> bool:
    """Whether the user has described steps, which must then run even without a rate."""
    return rule != RULES["plain"] or schedule != "auto"
