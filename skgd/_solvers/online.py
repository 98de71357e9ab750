"""Learning from rows that come a few at a time and are then gone."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import inf
from typing import Any

import numpy as np

from .._data.census import Census, may_be_few, take_census
from .._data.columns import Columns
from .._data.encoding import Encoding
from .._data.matrix import Array, reciprocal
from .._data.moments import Moments, column_moments, column_norms
from .._data.root import merge_roots, triangular, with_root
from .._data.source import Block
from .._data.table import Table
from .._objective.links import Tweedie
from .._objective.objective import Data
from .fit import Result, descend
from .one_pass import History, TargetState, one_pass
from .problem import Problem, problems_of
from .select import choose_solver, is_mostly_empty, keeps_root
from .settings import Settings


@dataclass(frozen=True)
class OnlineState:
    """What `partial_fit` carries from call to call. It is stored with the model, and holds no row.

    Attributes
    ----------
    seed, calls : int
        Together they seed a call.
    moments : Moments or None
        Of all the rows so far.
    mean_error : array or 0
        What rounding has taken from their means, so that it cannot pile up.
    precision : float or array
        The coarsest that each column has come in.
    density, density_rows
        The share of each column's values that were stored, and the rows that this is of.
    census : Census or None
        Of the rows so far, for as long as the penalty depends on it.
    targets : tuple of TargetState
        Of the gradient steps, if any have been taken.
    peaks : array or 0
        Under a log link, each dense column's greatest distance from its mean.
    """

    seed: int
    calls: int = 0
    moments: Moments | None = None
    mean_error: Any = 0.0
    precision: Any = 0.0
    density: Any = 0.0
    density_rows: float = 0.0
    census: Census | None = None
    targets: tuple[TargetState, ...] = ()
    peaks: Any = 0.0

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
        own = mapped(self, "mean_error", "precision", "density", "peaks")
        census = self.census and self.census._replace(
            **mapped(self.census, "low", "high", "density", "squares")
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


def learn(
    table: Table, state: OnlineState, params: Array | None, settings: Settings, alpha: float | None
) -> tuple[list[Result], OnlineState]:
    """Learn from more rows, given the parameters so far, if any."""
    used = None if state.moments and state.moments.root is not None else table.stored_columns()
    if used is None or not is_mostly_empty(used):
        return _learn(table, state, params, settings, alpha)

    # All that is known of a column that the stream has never used is 0, and stays 0.
    def note(values: Array) -> Array:
        for row in np.atleast_2d(values):
            used[:] |= row[: len(used)] != 0
        return values

    state.map_columns(note)
    if params is not None:
        note(params)
    columns = Columns.where(used)
    narrow: Any = table.select(columns.positions)
    params = None if params is None else columns.narrow(params)
    results, state = _learn(
        narrow, state.map_columns(columns.narrow), params, settings, alpha, columns
    )
    for i, result in enumerate(results):
        path = None if result.path is None else columns.widen(result.path)
        results[i] = result._replace(params=columns.widen(result.params), path=path)
    return results, state.map_columns(columns.widen)


def _learn(
    table: Table,
    state: OnlineState,
    params: Array | None,
    settings: Settings,
    alpha: float | None,
    columns: Columns | None = None,
) -> tuple[list[Result], OnlineState]:
    past, half_life = state.moments, settings.half_life
    exact = keeps_root(table, settings, past and past.root is not None)
    forgetting = 0.5 ** (table.n_rows / half_life) if half_life else 1.0
    aged = _aged(table, half_life) if exact else table
    recent = with_root(aged) if exact else column_moments(table)
    if past and len(past.mean) != len(recent.mean):  # a log link keeps a column for the offset
        raise ValueError(
            "partial_fit cannot go on between a loss with a log link and one without, since their "
            "coefficients are in different units. Call fit, or start with a clone of the model."
        )
    whole, mean_error = _merged(state, recent, forgetting, table.n_features)
    table.precision = np.maximum(table.precision, state.precision)
    census, choosing = None, exact and settings.choose_l2 and may_be_few(whole.n_rows, table)
    if choosing or settings.has_unitless_strength:
        census = take_census(aged, whole.n_rows)
        census = state.census.merge(census, forgetting) if state.census else census
    state = replace(
        state,
        census=census,
        calls=state.calls + 1,
        moments=whole,
        mean_error=mean_error,
        precision=table.precision,
    )
    if exact:
        solver = choose_solver(table, settings, has_root=True).solver
        problems = problems_of(Data(table, whole, census), settings, solver)
        return descend(problems, None, state.seed, has_rows=False), state

    density = table.density()
    if table.sparse:  # one batch is too few rows to tell how rare a column is
        n_rows = state.density_rows * forgetting + table.n_rows
        density = state.density + table.n_rows / n_rows * (density - state.density)
        state = replace(state, density=density, density_rows=n_rows)
    if isinstance(settings.loss, Tweedie):
        peaks: Any = table.reduce(partial(_peaks, whole.mean), np.maximum)
        state = replace(state, peaks=np.maximum(peaks, state.peaks * forgetting))
    seed = state.seed, state.calls
    history = History(past, whole, census, columns, density, state.peaks, forgetting, seed)
    data, results = Data(table, recent), []
    own_targets = settings.loss.targets(data.n_targets)
    targets = tuple(map(replace, state.targets)) or tuple(
        TargetState(rows=past.n_rows if past else 0) for _ in own_targets
    )
    for target, own in zip(own_targets, targets, strict=True):
        start = None if params is None else params[target]
        results.append(one_pass(data, target, history, settings, alpha, own, start))
    return results, replace(state, targets=targets)


def _peaks(mean: Array, block: Block) -> Any:
    peaks, (places, values) = np.zeros(block.X.shape[1]), block.X.dense_part()
    peaks[places] = abs(values - mean[: len(peaks)][places]).max(axis=0)
    return peaks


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


def _aged(table: Table, half_life: float | None) -> Table:
    if not half_life:
        return table
    weight = 0.5 ** (np.arange(table.n_rows)[::-1] / half_life)
    return table.with_weight(
        weight * (1 if table.weight is None else table.weight)
    ).without_weightless()
