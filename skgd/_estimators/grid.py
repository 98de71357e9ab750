"""The values that a search tries."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np

from .._data.matrix import Array
from .._solvers.problem import Problem
from .._solvers.trials import useful_range
from .parameters import COUNT, NOT_NEGATIVE, POSITIVE

_RATE_DECADES = 3
_EXTENSION = 2  # decades that a grid of strengths grows by


class Grid:
    """Every combination of some rates and strengths.

    Parameters
    ----------
    given : dict
        For each of "alpha", "l1" and "l2" that is searched: a list of values, or their number.
    whole : sequence of Problem
        Of all the rows, which set the range of the values that are not listed.
    """

    def __init__(self, given: dict[str, Any], whole: Sequence[Problem]) -> None:
        self.values = {name: _values(name, each, whole) for name, each in given.items()}
        self.open = [name for name in given if name != "alpha" and COUNT.allows(given[name])]

    def params(self) -> list[dict[str, float]]:
        combinations = product(*(values.tolist() for values in self.values.values()))
        return [dict(zip(self.values, each, strict=True)) for each in combinations]

    def extend(self, scores: Array, most_decades: int) -> bool:
        """Add strengths beyond an edge that has the best score, and tell whether any was."""
        shape = [len(values) for values in self.values.values()]
        scores, grown = np.nan_to_num(scores, nan=-np.inf).reshape(shape), False
        for axis, (name, values) in enumerate(self.values.items()):
            best = np.moveaxis(scores, axis, 0).reshape(len(values), -1).max(axis=1)
            if name not in self.open or len(values) < 2:
                continue
            ratio = values[0] / values[1]
            factors = ratio ** np.arange(1, max(round(_EXTENSION / np.log10(ratio)), 1) + 1)
            if np.log10(values[0] / values[-1] * factors[-1]).round() > most_decades:
                continue
            if best[0] > best[1:].max():
                self.values[name], grown = np.append(values[0] * factors[::-1], values), True
            elif best[-1] > best[:-1].max():
                self.values[name], grown = np.append(values, values[-1] / factors), True
        return grown


def _values(name: str, given: Any, whole: Sequence[Problem]) -> Array:
    if COUNT.allows(given) and name != "alpha":
        return np.geomspace(*useful_range(whole, name), given)
    if COUNT.allows(given):
        largest = min(problem.stability.boldest_rate() for problem in whole)
        return np.geomspace(largest, largest / 10**_RATE_DECADES, given)[::-1].copy()
    rule, kind = (POSITIVE, "learning rates") if name == "alpha" else (NOT_NEGATIVE, "strengths")
    if np.ndim(given) != 1 or not len(given) or not all(map(rule.allows, given)):
        raise ValueError(
            f"The '{name}s' parameter must be a count, or a list of {kind}, each "
            f"{rule.description}; got {given!r}."
        )
    return np.array(given, dtype=float)
