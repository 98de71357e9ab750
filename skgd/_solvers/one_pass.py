"""One epoch on the rows of one `partial_fit` call, in coordinates from all the rows so far."""

from dataclasses import dataclass
from math import log, nan
from typing import Any, NamedTuple

import numpy as np

from .._data.census import Census
from .._data.columns import Columns
from .._data.matrix import EPS, Array
from .._data.moments import Moments
from .._objective.losses import huber
from .._objective.objective import Data, Objective
from .fit import Result
from .gradient import Optimizer, epochs
from .pilot import EFFICIENT, LEAST_RESIDUAL, huber_epsilon, robust_scaling
from .problem import row_scaling, starting_point, textbook_scaling
from .record import Record, require_room
from .schedules import Schedule, SGDState
from .select import default_batch_size
from .settings import Settings
from .stability import BLOW_UP, Stability
from .strengths import resolve_penalty

_ROWS_PER_PARAMETER = 3  # with fewer, a robust fit goes through half of them and leaves no scale
_OUTGROWN = 10  # the growth of y's scale after which Huber's epsilon is measured again
_FIRST_TARGETS, _OUTLIER = 9, 10  # enough for a median; median deviations from it
_RESIDUAL_ROWS = 30  # that the running size of the residuals is a mean of
_STD_PER_GEOMETRIC_MEAN = 1.9  # for the absolute values of normal residuals
# The most that a column may reach in the steps' coordinates under a log link, whose exponential
# would magnify a coefficient's noise on a long tail. A normal column stays within it.
_PEAK = 4.0
_PLATEAU_ROWS = 100  # whose mean cost the adaptive schedule sees; one row's would confuse it
_VALIDATION_HALF_LIFE = 300  # rows, over which the average and the last iterate are compared


@dataclass
class TargetState(SGDState):
    """`SGDState`, and what else one target carries from call to call.

    Attributes
    ----------
    epsilon, epsilon_scale : float
        Huber's, and y's standard deviation when it was measured; 0 if it could not be.
    log_residual : float or None
        The running mean of log |residual|.
    first_targets : array or None
        The first few values of y, until they are enough to check the start by.
    pending_cost, pending_rows : float
        The sum of the costs that the schedule has not seen yet, and their number.
    last, margin
        With averaging: the last iterate, and by how much the average has predicted better.
    """

    epsilon: float | None = None
    epsilon_scale: float = 0.0
    log_residual: float | None = None
    first_targets: Array | None = None
    pending_cost: float = 0.0
    pending_rows: float = 0.0
    last: Array | None = None
    margin: float = 0.0


class History(NamedTuple):
    """What is known of the stream that a call's rows belong to."""

    past: Moments | None  # of the earlier rows
    whole: Moments  # of those and the new ones
    census: Census | None  # of the same, if the penalty needs it
    columns: Columns | None  # the user's that these are, if not all
    density: Any  # see `Source.density`
    peaks: Any  # see `OnlineState`
    forgetting: float  # what the past counts for, now that the new rows have come
    seed: tuple[int, int]


def one_pass(
    data: Data,
    target: int,
    history: History,
    settings: Settings,
    alpha: float | None,
    state: TargetState,
    params: Array | None,
) -> Result:
    """Go on from the parameters so far, if any, and bring `state` up to date."""
    rows, whole, n_rows = data.rows, history.whole, data.moments.n_rows
    # A single pass cannot fit the noise in its rows, so it is given no penalty unasked.
    so_far, settings = Data(rows, whole, history.census), settings._replace(choose_l2=False)
    penalty = resolve_penalty(so_far, target, settings, history.columns)
    settings = settings._replace(penalty=penalty.narrow(history.columns))
    epsilon, loss = settings.epsilon, settings.loss
    if epsilon is None:
        loss = huber(epsilon := _huber_epsilon(data, target, whole, settings, state))
    loss, scaling = loss.for_target(whole, rows.n_features, target, settings.fit_intercept)
    size = min(settings.batch_size or default_batch_size(rows, n_rows), n_rows)
    if not settings.textbook:
        scaling = row_scaling(rows, whole, scaling, np.maximum(history.density, 1 / whole.n_rows))
        excess = np.maximum(history.peaks * scaling.inverse_scale / _PEAK, 1)
        scaling = scaling._replace(inverse_scale=scaling.inverse_scale / excess)
    else:
        scaling = textbook_scaling(rows, scaling, settings, settings.solver != "batch")
        size = n_rows if settings.solver == "batch" else size
    size = 1 if settings.solver == "stochastic" else size
    objective = Objective.scaled(data, target, scaling, loss, settings.penalty)
    picks_rate = settings.textbook and alpha is None  # for a stream, in which every step is noisy
    is_batch = settings.solver == "batch" and not picks_rate
    stability = Stability(objective, whole, None if is_batch else size, settings)
    if picks_rate:
        alpha = stability.picked_rate()

    rng = np.random.default_rng(history.seed)
    reported = starting_point(objective, params, rng if settings.init == "random" else None)
    if params is None and alpha is None and loss.robust:
        reported[-1] += scaling.target(
            robust_scaling(data, target, settings.fit_intercept).y_center
        )
        state.first_targets = np.empty(0)
    # Where an average was reported, the descent itself stands elsewhere.
    start, state.last = reported if state.last is None else scaling.from_user(state.last), None
    if alpha is None:
        start = _checked_start(objective, _rescaled(objective, history, start), state)
        schedule = _automatic_schedule(stability, state, start)
    else:
        state.steps *= history.forgetting
        schedule = stability.schedule(alpha)
        if schedule.patience:  # there are always more rows, so the rate must never die out
            schedule = schedule._replace(floor=min(alpha, 1 / (state.steps + 1)))

    record = None
    if settings.store_path == "steps":
        width = history.columns.width if history.columns else rows.n_features
        require_room(int(-(-n_rows // size)), width, data.n_targets)
        record = Record(start)
    compiled = settings.solver == "stochastic"
    optimizer = Optimizer(schedule, settings.rule, size, compiled, alpha is None, record)
    order, mean_weight = rng if settings.shuffle else None, whole.total / whole.n_rows
    theta = next(epochs(objective, start, optimizer, state, order, mean_weight))
    before, after = objective.value(reported), objective.value(theta)
    step_costs = record.costs * objective.unit if record else None
    if alpha and not after <= max(BLOW_UP * stability.null_cost, before):
        error = stability.error(alpha, [before, after])
        if settings.store_path:
            path = scaling.to_user(record.path if record else np.array([reported, theta]))
            error.keep_path(history.columns.widen(path) if history.columns else path, step_costs)
        raise error
    if schedule.patience:
        _observe(schedule, state, before * objective.unit, n_rows)
    if settings.average:
        theta = _better_of_average(objective, state, start, theta)
        after = objective.value(theta)

    by_target = (-1, len(np.atleast_1d(scaling.y_center)), rows.n_features + 1)
    path = scaling.to_user(np.array([reported, theta])).reshape(by_target)
    costs, kept = np.array([before, after]) * objective.unit, path if settings.store_path else None
    if record:
        kept = scaling.to_user(record.path).reshape(by_target)
    result = Result(path[1], costs, "max_iter", nan, epsilon, penalty, state, kept)
    return result._replace(alpha=alpha, step_costs=step_costs)


def _huber_epsilon(
    data: Data, target: int, whole: Moments, settings: Settings, state: TargetState
) -> float:
    """Measure epsilon, and do so again if those rows have turned out to say little of y's noise."""
    n_rows, d = data.moments.n_rows, data.rows.n_features
    needed, y_std = _ROWS_PER_PARAMETER * (d + 1), whole.std[d + target]
    if state.epsilon is None and n_rows < needed:
        raise ValueError(
            f"n_samples={n_rows} is too few for partial_fit to choose Huber's epsilon. Give it a "
            f"number, in the units of y, or start with three rows for each parameter: {needed} or "
            "more."
        )
    if y_std >= _OUTGROWN * state.epsilon_scale and n_rows >= needed:
        state.epsilon = huber_epsilon(data, target, settings)
        y_scale = robust_scaling(data, target, settings.fit_intercept).y_scale
        state.epsilon_scale = y_std * (state.epsilon > 10 * LEAST_RESIDUAL * y_scale)
    if state.epsilon is None or not state.epsilon_scale:  # most of those rows were fitted exactly
        return max(EFFICIENT * y_std, state.epsilon or 0.0)
    return state.epsilon


def _rescaled(objective: Objective, history: History, theta: Array) -> Array:
    """Shrink coefficients that were learned while their columns looked far narrower."""
    if history.past is None or objective.loss.joint:
        return theta
    coef, inverse_scale = theta[:-1], objective.scaling.inverse_scale
    now, then = history.whole.std[: len(coef)], history.past.std[: len(coef)]
    limit = np.maximum(abs(coef) * then / now, 1 / (now * inverse_scale))
    shrunk = np.where((now > 2 * then) & (then > 0), coef.clip(-limit, limit), coef)
    # The intercept keeps the prediction for the mean of the earlier rows.
    past_mean = (history.past.mean[: len(coef)] - objective.scaling.center) * inverse_scale
    return np.append(shrunk, theta[-1] + objective.scaling.intercept * (coef - shrunk) @ past_mean)


def _checked_start(objective: Objective, theta: Array, state: TargetState) -> Array:
    """Start afresh if the first few targets show that the descent began at an outlier.

    With a bounded derivative and a falling rate it would take for ever to come back from there.
    """
    if state.first_targets is None:
        return theta
    rows: Any = objective.data.rows
    first = np.append(state.first_targets, rows.y[:_FIRST_TARGETS, objective.target])
    state.first_targets = first if len(first) < _FIRST_TARGETS else None
    targets, afresh = objective.scaling.target(first), np.zeros_like(theta)
    afresh[-1] = middle = np.median(targets)
    is_near = abs(theta[-1] - middle) <= _OUTLIER * np.median(abs(targets - middle))
    if len(first) < _FIRST_TARGETS or is_near or not objective.scaling.intercept:
        return theta
    state.log_residual = None
    return afresh


def _automatic_schedule(stability: Stability, state: TargetState, theta: Array) -> Schedule:
    objective, half_life, residual = stability.objective, stability.settings.half_life, 1.0
    if objective.loss.robust:
        # A running geometric mean of the residuals, which outliers barely move. One of 0 must not
        # sink it.
        log_unit, n_rows = log(objective.scaling.y_scale), objective.data.moments.n_rows
        known = state.log_residual
        least = 1e-3 * (1.0 if known is None else np.exp(known - log_unit)) + EPS
        logs = objective.mean(lambda b, eta: b.total(np.log(abs(b.y - eta) + least)), theta)
        share = n_rows / min(n_rows + _RESIDUAL_ROWS, max(stability.moments.n_rows, n_rows))
        latest = float(logs) + log_unit
        state.log_residual = latest if known is None else known + share * (latest - known)
        residual = _STD_PER_GEOMETRIC_MEAN * np.exp(state.log_residual - log_unit)
    schedule = stability.automatic_schedule(residual)
    if not half_life:
        return schedule
    # At this rate a row's mark on the model fades about as fast as was asked.
    fading = 2 * log(2) / half_life / objective.loss.typical_curvature(residual)
    return schedule._replace(floor=min(schedule.alpha, fading))


def _observe(schedule: Schedule, state: TargetState, cost: float, n_rows: int) -> None:
    """Show the schedule the mean cost of new rows, once there are enough of them."""
    state.pending_cost += float(cost) * n_rows
    state.pending_rows += n_rows
    if state.pending_rows >= _PLATEAU_ROWS:
        schedule.observe(state, state.pending_cost / state.pending_rows)
        state.pending_cost = state.pending_rows = 0.0


def _better_of_average(objective: Objective, state: TargetState, old: Array, new: Array) -> Array:
    """Choose between the average and the last iterate by progressive validation."""
    scaling, margin = objective.scaling, 0.0
    if state.n_averaged:
        margin = objective.value(old) - objective.value(scaling.from_user(state.average))
    kept = 0.5 ** (objective.data.moments.n_rows / _VALIDATION_HALF_LIFE)
    state.margin = float(kept * state.margin + (1 - kept) * margin * objective.unit)
    state.last = scaling.to_user(new)
    state.include(state.last)
    return scaling.from_user(state.average) if state.margin > 0 else new
