"""How a parameter is declared, and what its value may be."""

from collections.abc import Callable, Mapping
from dataclasses import field, fields
from functools import cache
from math import inf
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_random_state


class Rule(NamedTuple):
    """A test of a value, and how to describe the values that pass."""

    allows: Callable[[Any], bool]
    description: str

    def __or__(self, other: Rule) -> Rule:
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


AUTO, NONE = one_of("auto"), one_of(None)
POSITIVE = number("a number above 0", lambda value: value > 0)
NOT_NEGATIVE = number("a number of 0 or more", lambda value: value >= 0)
FRACTION = number("a number between 0 and 1", lambda value: 0 < value < 1)
BELOW_ONE = number("a number from 0 up to, but not, 1", lambda value: 0 <= value < 1)
COUNT = number("an integer of 1 or more", lambda value: value >= 1, Integral)
WHOLE = number("an integer of 0 or more", lambda value: value >= 0, Integral)
STRENGTHS = NOT_NEGATIVE | Rule(
    lambda value: isinstance(value, Mapping | list | tuple) or getattr(value, "ndim", 0) > 0,
    "one for each column, in a list or in a dict by name",
)
COLUMNS = Rule(
    lambda value: isinstance(value, list | tuple) or getattr(value, "ndim", 0) == 1,
    "a list of column names or positions",
)
FLAG = Rule(lambda value: isinstance(value, bool | np.bool_), "True or False")
RANDOM_STATE = Rule(lambda value: isinstance(value, np.random.RandomState), "a RandomState")


def parameter(default: Any, rule: Rule) -> Any:
    """Declare an estimator's parameter, as a field of its dataclass."""
    return field(default=default, metadata={"rule": rule})


@cache
def rules_of(estimator: type) -> dict[str, Rule]:
    """The rule of each parameter that has one."""
    return {each.name: each.metadata["rule"] for each in fields(estimator) if each.metadata}


def check_parameters(values: Mapping[str, Any], rules: Mapping[str, Rule]) -> None:
    """Raise a ValueError that names the first parameter to break its rule."""
    for name, rule in rules.items():
        if name in values and not rule.allows(values[name]):
            hint = " alpha is the learning rate; the penalties are l1 and l2." * (name == "alpha")
            raise ValueError(
                f"The '{name}' parameter must be {rule.description}; got {values[name]!r}.{hint}"
            )


def read_strengths(name: str, value: Any, names: Any, shape: tuple[int, int], encoding: Any) -> Any:
    """A penalty's strengths, checked against the columns' names and the shape of ``coef_``."""
    if isinstance(value, Real):
        return float(value)
    if hasattr(value, "items"):  # a dict, or a pandas Series
        value = _by_name(name, dict(value.items()), names, shape[1], encoding)
    names = encoding.lazy_names if encoding else names
    values = np.array(value, dtype=None if isinstance(value, np.ndarray) else object)
    if values.shape not in (shape[1:], shape, (shape[0], 1)):
        raise ValueError(
            f"The '{name}' parameter has shape {values.shape}, but needs one strength for each of "
            f"the {shape[1]} columns."
        )
    is_plain = values.dtype.kind in "fiu" and ((values >= 0) & (values < inf)).all()
    for place, strength in () if is_plain else np.ndenumerate(values):
        if not NOT_NEGATIVE.allows(strength):
            column = place[-1] if names is None else repr(names[place[-1]])
            raise ValueError(
                f"The '{name}' parameter must be {NOT_NEGATIVE.description} for each column; got "
                f"{strength} for column {column}."
            )
    return np.broadcast_to(values.astype(float), shape[-values.ndim :])


def _by_name(name: str, strengths: dict[Any, Any], names: Any, width: int, encoding: Any) -> Any:
    """An input column's name stands for all its coefficients but those that are named too."""
    inputs = list(range(len(encoding.columns) if encoding else width) if names is None else names)
    own = encoding.names if encoding else inputs
    if unknown := strengths.keys() - inputs - set(own):
        hint = " X has no column names, so use positions." * (names is None)
        raise ValueError(
            f"The '{name}' parameter names columns that X lacks: {sorted(unknown, key=str)}.{hint}"
        )
    owners = [inputs[key[0]] for key in encoding.keys] if encoding else inputs
    return [strengths.get(a, strengths.get(b, 0.0)) for a, b in zip(own, owners, strict=True)]


def draw_seed(random_state: Any) -> int:
    """One integer from which all of a fit's randomness follows."""
    if isinstance(random_state, Integral):
        return int(random_state)
    return int(check_random_state(random_state).randint(2**31 - 1))
