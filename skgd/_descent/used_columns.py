"""Leave out of a sparse stream the columns that it has never used, as most hashed ones are.

All that is known of such a column is 0 and stays 0, so the model is the same without it.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._data.blocks import Array, select_columns
from .._data.table import Table
from .fitting import Outcome
from .lesson import Memory

# These arrays of a memory start with an entry for each column; y's or the intercept's follow.
_BY_COLUMN = {"mean", "spread", "offset", "filled", "precision"}
_BY_COLUMN |= {"velocity", "last", "older", "newer"}


class UsedColumns:
    """The columns that the new rows, the memory or the parameters have anything in."""

    def __init__(self, table: Table, memory: Memory, params: Array | None) -> None:
        self.width = table.n_features
        used = np.zeros(self.width, bool)
        used[table.X.indices] = used[0] = True  # a table needs a column, even if it is empty

        def note(values: Array) -> Array:
            used[:] |= values[: self.width] != 0
            return values

        _by_column(memory, note)
        for of_target in () if params is None else params:
            note(of_target)
        self.columns = np.flatnonzero(used)

    def narrow(
        self, table: Table, memory: Memory, params: Array | None
    ) -> tuple[Table, Memory, Array | None]:
        return (
            Table(select_columns(table.X, self.columns), table.y, table.weight, table.precision),
            _by_column(memory, self._narrowed),
            None if params is None else self._narrowed(params),
        )

    def widen(self, outcomes: list[Outcome], memory: Memory) -> tuple[list[Outcome], Memory]:
        outcomes = [
            each._replace(
                params=self._widened(each.params),
                path=None if each.path is None else self._widened(each.path),
            )
            for each in outcomes
        ]
        return outcomes, _by_column(memory, self._widened)

    def _narrowed(self, values: Array) -> Array:
        return np.concatenate([values.take(self.columns, -1), values[..., self.width :]], axis=-1)

    def _widened(self, values: Array) -> Array:
        own, rest = np.split(values, [len(self.columns)], axis=-1)
        wide = np.zeros((*values.shape[:-1], self.width + rest.shape[-1]))
        wide[..., self.columns], wide[..., self.width :] = own, rest
        return wide


def _by_column(value: Any, function: Callable[[Array], Array], key: Any = None) -> Any:
    """A copy of a memory, with the function applied to its arrays of columns."""
    if isinstance(value, dict):
        return {key: _by_column(part, function, key) for key, part in value.items()}
    return function(value) if key in _BY_COLUMN and np.ndim(value) else value
