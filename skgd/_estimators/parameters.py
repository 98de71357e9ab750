"""What each parameter may be."""

from collections.abc import Callable, Mapping
from math import inf
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_random_state


class Rule(NamedTuple):
    """A test of a value, and how to describe the values that pass."""

    allows: Callable[[Any], bool]
    description: str

    def __or__(self, other: "Rule") -> "Rule":
        return Rule(
            lambda value: self.allows(value) or other.allows(value),
            f"{self.description} or {other.description}",
        )


def one_of(*options: str | None) -> Rule:
    """A rule for named options."""
    return Rule(
        lambda value: (value is None or isinstance(value, str)) and value in options,
        " or ".join(map(repr, options)),
    )


def number(description: str, holds: Callable[[Any], bool], kind: Any = Real) -> Rule:
    """A rule for finite numbers."""

    def allows(value: Any) -> bool:
        plain = type(value) is int or (type(value) is float and kind is Real)
        if not plain and (not isinstance(value, kind) or isinstance(value, bool)):
            return False
        return -inf < value < inf and holds(value)

    return Rule(allows, description)


POSITIVE = number("a number above 0", lambda value: value > 0)
_NOT_NEGATIVE = number("a number of 0 or more", lambda value: value >= 0)
_FRACTION = number("a number between 0 and 1", lambda value: 0 < value < 1)
COUNT = number("an integer of 1 or more", lambda value: value >= 1, Integral)
_WHOLE = number("an integer of 0 or more", lambda value: value >= 0, Integral)
_FLAG = Rule(lambda value: isinstance(value, bool | np.bool_), "True or False")
_STATE = Rule(lambda value: isinstance(value, np.random.RandomState), "a RandomState")

RULES = {
    "solver": one_of("auto", "batch", "minibatch", "stochastic"),
    "alpha": one_of("auto") | POSITIVE,
    "batch_size": one_of(None) | COUNT,
    "tol": one_of("auto", None) | _NOT_NEGATIVE,
    "stop": one_of("optimum", "loss_change", "loss"),
    "max_iter": COUNT,
    "loss": one_of(
        "squared_error", "huber", "epsilon_insensitive", "squared_epsilon_insensitive", "quantile"
    ),
    "epsilon": one_of("auto") | _NOT_NEGATIVE,
    "quantile": _FRACTION,
    "l1": _NOT_NEGATIVE,
    "l2": _NOT_NEGATIVE,
    "positive": _FLAG,
    "fit_intercept": _FLAG,
    "standardize": _FLAG,
    "momentum": number("a number from 0 up to, but not, 1", lambda value: 0 <= value < 1),
    "schedule": one_of("auto", "constant", "invscaling", "adaptive"),
    "power_t": _NOT_NEGATIVE,
    "average": _FLAG,
    "init": one_of("zeros", "random"),
    "half_life": one_of(None) | POSITIVE,
    "early_stopping": _FLAG,
    "validation_fraction": _FRACTION,
    "n_iter_no_change": COUNT,
    "shuffle": _FLAG,
    "warm_start": _FLAG,
    "random_state": one_of(None) | _WHOLE | _STATE,
    "store_path": _FLAG,
    "maximize": _FLAG,
    "verbose": _WHOLE | _FLAG,
}


def check_parameters(values: Mapping[str, Any], rules: Mapping[str, Rule] = RULES) -> None:
    """Raise a ValueError that names the first parameter to break its rule."""
    for name, rule in rules.items():
        if name in values and not rule.allows(values[name]):
            hint = " alpha is the learning rate; the penalties are l1 and l2." * (name == "alpha")
            raise ValueError(
                f"The '{name}' parameter must be {rule.description}; got {values[name]!r}.{hint}"
            )


def draw_seed(random_state: Any) -> int:
    """One integer from which all of a fit's randomness follows."""
    if isinstance(random_state, Integral):
        return int(random_state)
    return int(check_random_state(random_state).randint(2**31 - 1))
