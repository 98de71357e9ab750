"""What `partial_fit` knows of the rows so far, and how more rows are merged into that."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import inf
from typing import Any

import numpy as np

from .._data.census import Census, may_be_few, take_census
from .._data.encoding import Encoding
from .._data.matrix import Array, reciprocal
from .._data.moments import Moments, column_moments, column_norms
from .._data.root import merge_roots, triangular, with_root
from .._data.table import Table
from .._solvers.fit import Result
from .._solvers.problem import Problem
from .._solvers.settings import Settings
from .one_pass import TargetState


@dataclass(frozen=True)
class OnlineState:
    """What `partial_fit` carries from call to call. It is stored with the model, and holds no row.

    Attributes
    ----------
    seed, calls : int
        Together they seed a call.
    moments : Moments or None
        Of all the rows so far. Beside a learner they are kept only for a frame's levels and gaps,
        or for a penalty without units.
    mean_error : array or 0
        What rounding has taken from their means, so that it cannot pile up.
    precision : float or array
        The coarsest that each column has come in.
    census : Census or None
        Of the rows so far, for as long as the penalty depends on it.
    targets : tuple of TargetState
        Of the gradient steps, if any have been taken.
    """

    seed: int
    calls: int = 0
    moments: Moments | None = None
    mean_error: Any = 0.0
    precision: Any = 0.0
    census: Census | None = None
    targets: tuple[TargetState, ...] = ()

    @classmethod
    def after_fit(
        cls, problems: Sequence[Problem], results: Sequence[Result], seed: int
    ) -> OnlineState:
        """The state from which to go on gently after a finished descent."""
        moments, columns = problems[0].data.moments._replace(root=None), problems[0].columns
        targets = []
        for problem, result in zip(problems, results, strict=True):
            steps, rows = result.state.steps, max(result.state.rows, moments.n_rows)
            target = TargetState(steps, rows, inf, result.state.stalls, result.state.cuts)
            for name in ("rule", "updates", "memory"):
                setattr(target, name, getattr(result.state, name))
            if problem.settings.epsilon is None:
                target.epsilon, target.epsilon_scale = result.epsilon, inf
            targets += [target] * (1 if problem.loss.joint else len(result.params))
        state = cls(seed, moments=moments, targets=tuple(targets))
        return state.map_columns(columns.widen) if columns else state

    def with_moments_of(self, learner: Any) -> OnlineState:
        """With the moments that a learner knows, if there is one and they have not been kept."""
        if self.moments or not learner:
            return self
        return replace(self, moments=learner.moments(), mean_error=learner.mean_error)

    def map_columns(self, function: Callable[[Array], Array]) -> OnlineState:
        """A copy, with the function applied to each array that has an entry for each column."""

        def mapped(record: Any, *names: str) -> dict[str, Any]:
            values = {name: getattr(record, name) for name in names}
            return {name: function(value) for name, value in values.items() if np.ndim(value)}

        moments = self.moments and self.moments._replace(
            **mapped(self.moments, "mean", "std", "root")
        )
        by_column = ("velocity", "memory", "sums", "last")
        targets = tuple(replace(t, **mapped(t, *by_column)) for t in self.targets)
        own = mapped(self, "mean_error", "precision")
        census = self.census and self.census._replace(
            **mapped(self.census, "low", "high", "density", "nonzero", "squares")
        )
        return replace(self, moments=moments, census=census, targets=targets, **own)


def reencoded(
    state: OnlineState, params: Array, old: Encoding, new: Encoding
) -> tuple[OnlineState, Array]:
    """The state and the parameters as if the earlier rows had had the new columns and means."""
    filled, _, fills = old.gap_columns()
    before = np.zeros(old.starts[-1])
    before[filled] = fills
    if not np.array_equal(old.starts, new.starts) or old.kinds != new.kinds:
        carry = new.carried(old)
        state, params, before = state.map_columns(carry), carry(params), carry(before)
    filled, indicators, fills = new.gap_columns()
    if not len(filled):
        return state, params

    # A new mean in the gaps adds a multiple of their indicator to the column.
    moments: Any = state.moments
    mean, std = moments.mean.copy(), moments.std.copy()
    change = np.where(mean[indicators] > 0, fills - before[filled], 0.0)  # none before a first gap
    covariance = mean[indicators] * (before[filled] - mean[filled])
    variance = std[filled] ** 2 + (change * std[indicators]) ** 2 + 2 * change * covariance
    mean[filled] += change * mean[indicators]
    std[filled] = np.sqrt(np.maximum(variance, 0))
    if (root := moments.root) is not None:
        root = root * moments.std
        root[:, filled] += change * root[:, indicators]
        std[filled] = column_norms(root[:, filled])
        root *= reciprocal(std)

    def same_predictions(values: Any) -> Any:
        if np.ndim(values):
            values = values.copy()
            values[..., indicators] -= change * values[..., filled]
        return values

    targets = tuple(
        replace(each, last=same_predictions(each.last), sums=same_predictions(each.sums))
        for each in state.targets
    )
    moments = moments._replace(mean=mean, std=std, root=root)
    return replace(state, moments=moments, targets=targets), same_predictions(params)


def with_rows(
    state: OnlineState, table: Table, settings: Settings, exact: bool
) -> tuple[OnlineState, Moments]:
    """The state with more rows in its statistics, and those rows' own moments."""
    aged = aged_rows(table, settings) if exact else table
    recent = with_root(aged) if exact else column_moments(table)
    whole, mean_error = _merged(state, recent, settings.remaining(table.n_rows), table.n_features)
    table.precision = np.maximum(table.precision, state.precision)
    choosing = exact and settings.choose_l2 and may_be_few(whole.n_rows, table)
    needs_census = choosing or settings.has_unitless_strength
    state = replace(
        state,
        census=census_with(state, aged, whole.n_rows, settings) if needs_census else None,
        calls=state.calls + 1,
        moments=whole,
        mean_error=mean_error,
        precision=table.precision,
    )
    return state, recent


def census_with(state: OnlineState, table: Table, n_rows: float, settings: Settings) -> Census:
    """The census of the rows so far and of these, which make so many."""
    census = take_census(table, n_rows)
    return state.census.merge(census, settings.remaining(table.n_rows)) if state.census else census


def _merged(state: OnlineState, recent: Moments, forgetting: float, d: int) -> tuple[Moments, Any]:
    """The moments of all the rows so far, and the rounding error of their means."""
    if (past := state.moments) is None:
        if recent.root is not None and len(recent.root):
            recent = recent._replace(root=triangular(recent.root, d))  # so that no row is kept
        return recent, 0.0
    faded = Moments(past.total * forgetting, past.n_rows * forgetting, state.mean_error, *past[3:])
    merged = merge_roots(faded, recent._replace(mean=recent.mean - past.mean), d)
    mean = past.mean + merged.mean
    return merged._replace(mean=mean), merged.mean - (mean - past.mean)


def aged_rows(table: Table, settings: Settings) -> Table:
    """With the weight that each row has left once the last has come."""
    if not settings.half_life:
        return table
    weight = settings.remaining(np.arange(table.n_rows)[::-1])
    if table.weight is not None:
        weight *= table.weight
    return table.with_weight(weight).without_weightless()
