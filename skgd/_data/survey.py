"""What some rows show of an input column: its kind, its levels, its gaps and its mean."""

from collections.abc import Collection, Iterable, Sequence
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from .matrix import EPS, Array, reciprocal
from .text import require_categories
from .values import CATEGORIES, GAPS, LISTS, TEXT, Values, level_kinds

_MANY_LEVELS = 10**6  # from which an id is refused at once, before its values fill the memory
_PROBE = 2**14  # rows, which show every level unless some are rare


class Column(NamedTuple):
    """An input column, in plain values. It has either `levels`, or an entry for each number.

    Attributes
    ----------
    kind : str
        See `Values`.
    levels : dict or None
        From each value, in order and with None last for a gap, to its position.
    n_rows : int
        The rows that have a level.
    mean, weight, has_gaps : array or None
        The weighted mean and the total weight of the values that are there, and whether any is not.
    labels : list or None
        The names of a ``ClassLabel``, which other libraries show only the numbers of.
    """

    name: Any
    kind: str
    levels: dict[Any, int] | None = None
    n_rows: int = 0
    mean: Any = None
    weight: Any = None
    has_gaps: Any = None
    precision: float = EPS
    labels: list[str] | None = None

    def merge(self, new: Column) -> Column:
        """The column over both sets of rows."""
        if self.kind == GAPS and new.kind != GAPS:
            return new.merge(self)
        if new.kind == GAPS and self.levels is None:
            return self._replace(has_gaps=np.ones_like(self.has_gaps))
        self.require_like(new.kind, new.levels, np.size(new.mean))
        if self.levels is None or new.levels is None:
            weight = self.weight + new.weight
            mean = self.mean + (new.mean - self.mean) * (new.weight * reciprocal(weight))
            gaps, precision = self.has_gaps | new.has_gaps, max(self.precision, new.precision)
            return self._replace(mean=mean, weight=weight, has_gaps=gaps, precision=precision)
        unchanged = new.levels.keys() <= self.levels.keys()
        levels = self.levels if unchanged else _in_order(self.levels | new.levels)
        merged = self._replace(levels=levels, n_rows=self.n_rows + new.n_rows)
        if merged.kind == TEXT and len(levels) > _MANY_LEVELS:
            require_categories(self.name, levels, merged.n_rows)
        return merged

    def require_like(self, kind: str, levels: Any, width: int, example: Any = None) -> None:
        """Refuse values of another kind than this column's."""
        if GAPS in (kind, self.kind):
            return
        before = _described(self.kind, self.levels, np.size(self.mean))
        now = _described(kind, levels, width)
        if before != now:
            shown = "" if example is None else f", such as {example!r}"
            raise ValueError(
                f"Input column '{self.name}' holds {now}{shown}, but it held {before} in the rows "
                "that came before. Convert it to the same kind."
            )


def survey(names: Sequence[Any], columns: Sequence[Values], weight: Array | None) -> list[Column]:
    """Describe each column by its rows that carry weight."""
    rows: Any = slice(None) if weight is None or weight.all() else weight > 0
    weight = None if weight is None else weight[rows]
    return [
        _survey(name, values._replace(array=values.array[rows]), weight)
        for name, values in zip(names, columns, strict=True)
    ]


def merge_surveys(a: list[Column], b: list[Column]) -> list[Column]:
    """The columns over both sets of rows."""
    return [old.merge(new) for old, new in zip(a, b, strict=True)]


def positions_of(levels: Collection[Any]) -> dict[Any, int]:
    """From each level to its position."""
    return dict(zip(levels, range(len(levels)), strict=True))


def _survey(name: Any, values: Values, weight: Array | None) -> Column:
    kind, array, levels, precision = values
    if levels is not None:
        is_gap, is_used = np.array([level is None for level in levels]), np.zeros(len(levels), bool)
        is_used[array[:: 1 + len(array) // _PROBE]] = True
        if not (is_used | is_gap).all():
            is_used[array] = True
        n_rows = len(array)
        for code in np.flatnonzero(is_gap).tolist():
            count = values.rows_with(code)
            is_used[code], n_rows = count > 0, n_rows - count
        used = _in_order(compress(levels, is_used.tolist()))
        return Column(name, kind if n_rows else GAPS, used, int(n_rows))

    def total(values: Array) -> Array:
        return values.sum(axis=0, dtype=float) if weight is None else weight @ values

    sums = total(array)
    totals = np.full(array.shape[1], len(array) if weight is None else weight.sum(), float)
    if (has_gaps := np.isnan(sums)).any():
        is_gap = np.isnan(array)
        sums, totals = total(np.where(is_gap, 0, array)), total(~is_gap)
        has_gaps = is_gap.any(axis=0)
    if not totals.any():
        return Column(name, GAPS, {None: 0})
    return Column(name, kind, None, 0, sums * reciprocal(totals), totals, has_gaps, precision)


def _in_order(levels: Iterable[Any]) -> dict[Any, int]:
    """Sorted, with the gap last: the same in whatever order the rows come."""
    distinct = set(levels)
    return positions_of([*sorted(distinct - {None}), *distinct & {None}])


def _described(kind: str, levels: Any, width: int) -> str:
    if kind not in (TEXT, CATEGORIES):
        return f"lists of {width}" if kind == LISTS else kind
    return min(level_kinds(levels), default=kind)
