"""A call of `partial_fit` in the exact mode, or by textbook steps."""

from dataclasses import replace
from math import inf
from typing import Any, cast

import numpy as np

from .._data.census import TALL
from .._data.columns import Columns
from .._data.matrix import Array
from .._data.moments import Moments
from .._data.plain import plain_block
from .._data.table import Table
from .._objective.objective import Data
from .._solvers.fit import Result, descend
from .._solvers.problem import problems_of
from .._solvers.select import choose_solver, is_mostly_empty, keeps_root
from .._solvers.settings import Settings
from . import recursive
from .one_pass import History, TargetState, one_pass
from .recursive import Recursive
from .state import OnlineState, aged_rows, census_with, with_rows

_NARROW_SPARSE = 100  # columns, up to which a root costs so little that sparse rows get one too


def is_exact(table: Table, state: OnlineState, settings: Settings) -> bool:
    """Whether these rows are merged into a root, on which the minimum is found."""
    if state.moments or state.calls:
        return keeps_root(table, settings, bool(state.moments and state.moments.root is not None))
    return keeps_root(table, settings, table.n_features <= _NARROW_SPARSE or None)


def rotated_in(
    table: Table, state: OnlineState, learner: Recursive | None, l2: Any, settings: Settings
) -> tuple[Recursive, OnlineState, Any] | None:
    """The exact mode without a full solve, if it can do without one.

    It goes on from a learner, or from the state and the strength `l2` of a full solve with the same
    settings. It returns the new ones of all three.
    """
    is_plain = settings.fit_intercept and settings.init == "zeros" and not settings.store_path
    is_ridge = settings.penalty.smooth and np.ndim(l2) < 2 and not settings.has_unitless_strength
    if table.n_rows > recursive.FEW_ROWS or table.encoding or not (is_plain and is_ridge):
        return None
    if not learner:
        limit, moments = _limit(state, table, settings), cast(Moments, state.moments)
        if not is_exact(table, state, settings) or table.n_rows > limit * moments.n_rows:
            return None
        learner = Recursive.of(state, table.n_features, l2, limit, settings)
    if not (taught := learner.learn(*plain_block(table, dense=True), None)):
        return None
    n_rows = taught.values[recursive.N_ROWS]
    census = state.census and census_with(state, aged_rows(table, settings), n_rows, settings)
    state = replace(state, moments=None, mean_error=0.0, census=census)
    return taught, state, l2 * float(taught.penalty_share / learner.penalty_share)


def _limit(state: OnlineState, table: Table, settings: Settings) -> float:
    """The share of the weight that new rows may reach before the next full solve."""
    if settings.penalty.active:
        return recursive.GIVEN_LIMIT
    # A half-life can bring the number of rows down again, to where l2 is chosen.
    most_rows, d = (settings.half_life or inf) / np.log(2), table.n_features
    may_choose = state.census or (settings.choose_l2 and d > TALL and most_rows < TALL * d)
    return recursive.CHOSEN_LIMIT if may_choose else inf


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
    past, exact = state.moments, is_exact(table, state, settings)
    state, recent = with_rows(state, table, settings, exact)
    whole, census = cast(Moments, state.moments), state.census
    if exact:
        solver = choose_solver(table, settings, has_root=True).solver
        problems = problems_of(Data(table, whole, census), settings, solver)
        return descend(problems, None, state.seed, has_rows=False), state

    seed = state.seed, state.calls
    history = History(whole, census, columns, settings.remaining(table.n_rows), seed)
    data, results = Data(table, recent), []
    own_targets = settings.loss.targets(data.n_targets)
    targets = tuple(map(replace, state.targets)) or tuple(
        TargetState(rows=past.n_rows if past else 0) for _ in own_targets
    )
    for target, own in zip(own_targets, targets, strict=True):
        start = None if params is None else params[target]
        results.append(one_pass(data, target, history, settings, alpha, own, start))
    return results, replace(state, targets=targets)
