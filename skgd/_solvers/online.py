"""Learning from rows that come a few at a time and are then gone."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from math import inf
from typing import Any, cast

import numpy as np

from .._data.census import TALL, Census, may_be_few, take_census
from .._data.columns import Columns
from .._data.encoding import Encoding
from .._data.matrix import EPS, Array, reciprocal
from .._data.moments import Moments, column_moments, column_norms, require_finite
from .._data.plain import Rows, plain_rows
from .._data.root import merge_roots, triangular, with_root
from .._data.table import Table
from .._objective.objective import Data
from .._objective.penalty import Penalty
from . import layout as at
from .adaptive import Learner, options_of
from .fit import Result, descend
from .one_pass import History, TargetState, one_pass
from .problem import Problem, problems_of
from .record import require_room
from .select import choose_solver, is_mostly_empty, keeps_root
from .settings import Settings
from .strengths import resolve_penalty

_FEW_ROWS = 16  # up to which rotations beat a QR factorisation, and are worth importing Numba for
_RIDGE_COLUMNS = 200  # up to which rotations also beat LAPACK at adding a penalty
_NARROW_SPARSE = 100  # columns, up to which a root costs so little that sparse rows get one too
_NO_WEIGHTS = np.empty(0)


@dataclass(frozen=True)
class OnlineState:
    """What `partial_fit` carries from call to call. It is stored with the model, and holds no row.

    Attributes
    ----------
    seed, calls : int
        Together they seed a call.
    moments : Moments or None
        Of all the rows so far. The adaptive learner keeps them only for a frame's levels and gaps,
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

    def with_moments_of(self, learner: Learner, table: Table) -> OnlineState:
        """With the learner's estimate of the moments, unless they have been kept."""
        return self if self.moments else replace(self, moments=learner.moments(table.n_targets))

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
    change, mean, std = fills - before[filled], moments.mean.copy(), moments.std.copy()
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
    past, exact = state.moments, _is_exact(table, state, settings)
    state, recent, forgetting = _with_rows(state, table, settings, exact)
    whole, census = cast(Moments, state.moments), state.census
    if exact:
        solver = choose_solver(table, settings, has_root=True).solver
        problems = problems_of(Data(table, whole, census), settings, solver)
        return descend(problems, None, state.seed, has_rows=False), state

    history = History(whole, census, columns, forgetting, (state.seed, state.calls))
    data, results = Data(table, recent), []
    own_targets = settings.loss.targets(data.n_targets)
    targets = tuple(map(replace, state.targets)) or tuple(
        TargetState(rows=past.n_rows if past else 0) for _ in own_targets
    )
    for target, own in zip(own_targets, targets, strict=True):
        start = None if params is None else params[target]
        results.append(one_pass(data, target, history, settings, alpha, own, start))
    return results, replace(state, targets=targets)


def _with_rows(
    state: OnlineState, table: Table, settings: Settings, exact: bool
) -> tuple[OnlineState, Moments, float]:
    """The state with more rows in its statistics, their moments, and what the past counts for."""
    half_life = settings.half_life
    forgetting = 0.5 ** (table.n_rows / half_life) if half_life else 1.0
    aged = _aged(table, half_life) if exact else table
    recent = with_root(aged) if exact else column_moments(table)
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
    return state, recent, forgetting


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


def exact_shortcut(state: OnlineState, settings: Settings) -> tuple[float, float, float] | None:
    """The constants of `few_exact_rows`, if it can serve the stream from now on."""
    moments, penalty, half_life = state.moments, settings.penalty, settings.half_life
    if not moments or moments.root is None or state.census or not np.ndim(state.mean_error):
        return None
    d, curvature = len(moments.root) - 1, settings.loss.typical_curvature(0.0)
    is_ridge = (
        penalty.smooth and not np.ndim(penalty.l2) and (not penalty.l2 or d <= _RIDGE_COLUMNS)
    )
    is_plain = settings.fit_intercept and settings.init == "zeros" and not settings.store_path
    forgetting = 0.5 ** (1 / half_life) if half_life else 1.0
    # A shorter half-life would bring the number of rows down again, to where l2 is chosen.
    stays_tall = not settings.choose_l2 or moments.n_rows * (1 - forgetting) <= 1 or d <= TALL
    if not (is_ridge and is_plain and stays_tall and np.all(state.precision == EPS)):
        return None
    return forgetting, penalty.l2 / curvature, curvature


def few_exact_rows(
    state: dict[str, Any],
    rows: Rows,
    y: Array,
    weight: Array | None,
    forgetting: float,
    l2: float,
    curvature: float,
) -> tuple[dict[str, Any], Array, Array] | None:
    """The exact mode on a stored state: the new one, J before and after, and the parameters."""
    moments, n = state["moments"], rows.n_rows
    old = moments["root"]
    height, width = old.shape
    if n > _FEW_ROWS or len(rows.indptr) or len(rows.data) != n * (height - 1):
        return None
    if not (rows.is_double and old.flags.c_contiguous):
        return None
    root, out = np.empty((height, width)), np.empty(3 * width + 2 + y.shape[1] * height)
    weight = _NO_WEIGHTS if weight is None else weight
    past = moments["mean"], state["mean_error"], moments["std"], old, moments["total"]
    if not (total := _exact_update()(rows.data, y, weight, *past, forgetting, l2, root, out)):
        return None
    kept = forgetting**n
    n_rows = moments["n_rows"] * kept + (n if kept == 1 else (1 - kept) / (1 - forgetting))
    mean, error, std = out[:width], out[width : 2 * width], out[2 * width : 3 * width]
    moments = {"total": total, "n_rows": n_rows, "mean": mean, "std": std, "root": root}
    costs = out[3 * width : 3 * width + 2]
    state = {**state, "moments": moments, "mean_error": error}
    return state, costs if curvature == 1 else curvature * costs, out[3 * width + 2 :]


@cache
def _exact_update() -> Callable[..., float]:
    from .exact_kernel import update

    return update


def is_adaptive(table: Table, state: OnlineState, settings: Settings) -> bool:
    """Whether these rows go to the adaptive learner."""
    return not (settings.textbook or _is_exact(table, state, settings))


def _is_exact(table: Table, state: OnlineState, settings: Settings) -> bool:
    if state.moments or state.calls:
        return keeps_root(table, settings, bool(state.moments and state.moments.root is not None))
    return keeps_root(table, settings, table.n_features <= _NARROW_SPARSE or None)


def ready_learner(
    table: Table, state: OnlineState, learner: Learner | None, params: Any, settings: Settings
) -> tuple[Learner, OnlineState, list[Penalty]]:
    """The learner for these rows and settings, going on from an earlier one or from parameters."""
    # A single pass cannot fit the noise in its rows, so it is given no penalty unasked.
    settings, loss = settings._replace(choose_l2=False), settings.loss
    n_targets = loss.n_targets(table.n_targets)
    fitted = [each.epsilon for each in state.targets if each.epsilon_scale == inf]
    is_kept = learner is not None and learner.options[at.FINDS_EPSILON] == at.KEPT
    epsilons = fitted if settings.epsilon is None and fitted else settings.epsilon
    options = options_of(settings, settings.penalty.active, is_kept or bool(fitted))

    keeps_moments = bool(table.encoding) or settings.has_unitless_strength
    if learner and (keeps_moments or not learner.serves(options)):
        state = state.with_moments_of(learner, table)
    if not (learner and learner.serves(options)):
        rows, params = _rows_of(table)[0], learner.params() if learner else params
        learner = Learner.blank(table.n_features, n_targets, rows, options, state.seed % 2**62)
        if state.moments:
            learner = learner.resumed(params, state.moments, rows, loss)
    if keeps_moments:
        state = replace(_with_rows(state, table, settings, False)[0], targets=())
    else:
        state = OnlineState(state.seed, calls=1)
    so_far = Data(table, cast(Moments, state.moments), state.census)
    penalties = [resolve_penalty(so_far, k, settings) for k in range(n_targets)]
    return learner.with_settings(options, epsilons, penalties), state, penalties


def learn_adaptively(
    table: Table, learner: Learner, settings: Settings, on_failure: Callable[[Any], None]
) -> tuple[Learner, Array | None, Array | None]:
    """The learner after a step on each row; and the path and the steps' costs, if asked for."""
    (rows, y, weight), by_step = _rows_of(table), settings.store_path == "steps"
    parts = [(rows, y, weight)]
    if by_step:
        require_room(len(y), table.n_features, len(learner.totals))
        order = np.arange(len(y))
        if learner.options[at.SHUFFLE]:
            np.random.default_rng([learner.seed, int(learner.totals[0, at.ROWS])]).shuffle(order)
        parts = [
            (rows.row(i), y[[i]], None if weight is None else weight[[i]]) for i in order.tolist()
        ]
    path, costs = [learner.params()] if settings.store_path else [], []
    for part in parts:
        journal = learner.new_journal(part[0])
        on_failure(partial(learner.undo, journal))
        if not (taught := learner.learn(*part, journal)):
            require_finite(table.block().X.peaks(), "X", table.names)
            raise ValueError("The coefficients overflow float64. Bring X and y to closer units.")
        learner = taught
        if by_step:
            size, l1, l2 = abs(path[-1][:, :-1]), *np.moveaxis(learner.strengths, -1, 0)
            costs.append(learner.totals[:, at.LOSS].sum() + np.sum(size * (l1 + l2 / 2 * size)))
        if path:
            path.append(learner.params())
    return learner, np.array(path) if path else None, np.array(costs) if by_step else None


def _rows_of(table: Table) -> tuple[Rows, Array, Array | None]:
    X, y, weight = table.block()
    rows: Any = plain_rows(X.values if table.sparse else np.asarray(X.values), table.n_features)
    return rows, np.ascontiguousarray(y), None if weight is None else weight.ravel()
