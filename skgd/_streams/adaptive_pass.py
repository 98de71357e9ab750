"""A call of `partial_fit` by the adaptive learner, with all that the settings ask of it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from math import inf
from typing import Any, cast

import numpy as np

from .._data.matrix import Array
from .._data.moments import Moments, require_finite
from .._data.plain import plain_block
from .._data.table import Table
from .._objective.objective import Data
from .._objective.penalty import Penalty
from .._solvers.record import require_room
from .._solvers.settings import Settings
from .._solvers.strengths import resolve_penalty
from . import layout as at
from .adaptive import Adaptive
from .state import OnlineState, with_rows


def ready_learner(
    table: Table, state: OnlineState, learner: Any, params: Any, settings: Settings
) -> tuple[Adaptive, OnlineState, list[Penalty]]:
    """The learner for these rows and settings, going on from an earlier one or from parameters."""
    # A single pass cannot fit the noise in its rows, so it is given no penalty unasked.
    settings = settings._replace(choose_l2=False)
    keeps_moments = bool(table.encoding) or settings.has_unitless_strength
    goes_on = learner and learner.serves(settings)
    if keeps_moments or not goes_on:
        state = state.with_moments_of(learner)
    if not goes_on:
        params = learner.params() if learner else params
        learner = _new_learner(table, state, params, settings)
    if keeps_moments:
        state = replace(with_rows(state, table, settings, False)[0], targets=())
    else:
        state = OnlineState(state.seed, calls=1)
    so_far = Data(table, cast(Moments, state.moments), state.census)
    penalties = [resolve_penalty(so_far, k, settings) for k in range(len(learner.strengths))]
    return learner.with_settings(settings, penalties), state, penalties


def _new_learner(table: Table, state: OnlineState, params: Any, settings: Settings) -> Adaptive:
    rows, n_targets = plain_block(table)[0], settings.loss.n_targets(table.n_targets)
    learner = Adaptive.blank(table.n_features, n_targets, rows, settings, state.seed)
    fitted = [each.epsilon for each in state.targets if each.epsilon_scale == inf]
    if settings.epsilon is None and fitted:
        learner.stream["epsilon_source"], learner.targets["epsilon"] = at.KEPT, fitted
    else:
        learner.targets["epsilon"] = settings.epsilon or 0.0
    return learner.resumed(params, state.moments, rows, settings.loss) if state.moments else learner


def learn_adaptively(
    table: Table, learner: Adaptive, settings: Settings, on_failure: Callable[[Any], None]
) -> tuple[Adaptive, Array | None, Array | None]:
    """The learner after a step on each row; and the path and the steps' costs, if asked for."""
    (rows, y, weight), by_step = plain_block(table), settings.store_path == "steps"
    parts = [(rows, y, weight)]
    if by_step:
        require_room(len(y), table.n_features, len(learner.strengths))
        order, stream = np.arange(len(y)), learner.stream
        if stream["shuffle"]:
            np.random.default_rng([int(stream["seed"]), int(stream["rows"])]).shuffle(order)
        parts = [(rows.row(i), y[[i]], weight[i : i + 1]) for i in order.tolist()]
    path, costs = [learner.params()] if settings.store_path else [], []
    for part in parts:
        journal = learner.new_journal(part[0])
        on_failure(partial(learner.undo, journal))
        if not (taught := learner.learn(*part, journal)):
            require_finite(table.block().X.peaks(), "X", table.names)
            raise ValueError("The coefficients overflow float64. Bring X and y to closer units.")
        learner = taught
        if by_step:
            penalty = Penalty.of(learner.strengths[..., 0], learner.strengths[..., 1], False)
            costs.append(learner.costs()[0] + np.sum(penalty.value(path[-1][:, :-1])))
        if path:
            path.append(learner.params())
    return learner, np.array(path) if path else None, np.array(costs) if by_step else None
