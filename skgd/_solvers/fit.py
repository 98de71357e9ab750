"""A fit: start each problem's solver, run it, and report in the user's units."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from math import nan
from typing import Any, NamedTuple

import numpy as np

from .._data.matrix import Array
from .._objective.objective import Objective
from .._objective.penalty import Penalty
from .class_curvature import centred
from .gap import check_on_rows, exact_fit_floor, unresolved_gap
from .gradient import Optimizer, Path, batch_descent, epochs, stochastic_descent
from .loop import Iterate, Run
from .problem import Problem, row_epochs, row_scaling, starting_point
from .record import Record
from .ridge_path import ridge_path
from .schedules import Schedule, SGDState
from .separation import may_lack_minimum
from .stability import DivergenceError, Stability

# Told the cost and given a way to get the parameters after each epoch. True stops the descent.
type Observer = Callable[[float, Callable[[], Array]], bool]

_ROUNDING_GAP = 1e-4  # that rounding may add to a converged fit's gap, unless tol is wider


class Result(NamedTuple):
    """One problem's descent, in the user's units. Parameters are a [coef, intercept] a target."""

    params: Array
    costs: Array
    reason: str
    gap: float
    epsilon: float
    penalty: Penalty
    state: SGDState
    path: Array | None = None
    held_out_costs: Array | None = None
    least_cost: float = nan
    alpha: float | None = None  # None for the automatic solver
    step_costs: Array | None = None


class Started(NamedTuple):
    """A problem's descent, from when it starts."""

    run: Run
    state: SGDState
    alpha: float | None
    record: Record | None


def descend(
    problems: Sequence[Problem],
    alpha: float | None,
    seed: int,
    starts: Array | None = None,
    observer: Observer | None = None,
    has_rows: bool = True,
) -> list[Result]:
    """Give each target the descent that it would get alone. None is the automatic rate.

    Unless the problems `has_rows`, and not only their root and the latest few, J is not checked.
    """
    descents = [_start(problem, alpha, seed, starts) for problem in problems]
    if observer:
        _run_in_step(problems, [descent.run for descent in descents], observer)
    return [_result(*pair, has_rows) for pair in zip(problems, descents, strict=True)]


def _start(problem: Problem, alpha: float | None, seed: int, starts: Array | None) -> Started:
    settings, objective = problem.settings, problem.objective
    random_start = settings.init == "random"
    rng = np.random.default_rng(seed) if random_start or problem.batch_size else None
    start = None if starts is None else starts[problem.target]
    if start is not None and problem.columns:
        start = problem.columns.narrow(start)
    theta = starting_point(objective, start, rng if random_start else None)
    rng = rng if settings.shuffle else None
    state, by_step = SGDState(), settings.store_path == "steps"
    record = Record(theta) if by_step else None
    if settings.textbook:
        schedule = problem.stability.schedule(alpha)
        alpha = schedule.alpha
        iterates = _textbook_steps(problem, theta, schedule, state, rng, record)
    else:
        iterates = _automatic_steps(problem, theta, rng, record)

    stop, tol, held_out = settings.stop, settings.tol, None
    if tol and stop != "optimum":
        tol = float(tol / objective.unit)
    if problem.held_out:
        held_out = replace(objective, data=problem.held_out, penalty=Penalty()).value
    keep_epochs = bool(settings.store_path) and not by_step
    if keep_epochs:
        iterates = _while_there_is_room(problem, iterates)
    limits = (settings.max_iter, keep_epochs, held_out, settings.n_iter_no_change)
    return Started(Run(iterates, stop, tol, *limits), state, alpha, record)


def _while_there_is_room(problem: Problem, iterates: Iterator[Iterate]) -> Iterator[Iterate]:
    for epoch, iterate in enumerate(iterates):
        problem.require_room(epoch)
        yield iterate


def _textbook_steps(
    problem: Problem,
    theta: Array,
    schedule: Schedule,
    state: SGDState,
    rng: np.random.Generator | None,
    record: Record | None,
) -> Iterator[Iterate]:
    """Gradient descent at a numeric rate, and nothing that was not asked for."""
    settings, objective = problem.settings, problem.objective
    compiled = settings.solver == "stochastic"
    optimizer = Optimizer(schedule, settings.rule, problem.batch_size, compiled, record=record)
    if problem.batch_size is None:
        path = batch_descent(objective.evaluate, objective.penalty, theta, optimizer, state)
    else:
        path = stochastic_descent(objective, theta, optimizer, state, rng, settings.max_iter)
    if settings.store_path:
        path = _guarded_with_path(problem, path, optimizer, record or Record(theta))
    else:
        path = problem.stability.guard(path, schedule)
    if settings.average:
        path = _averaged(path, objective.value)

    yield Iterate(*next(path))
    if settings.stop != "optimum" or settings.tol is None:
        yield from (Iterate(theta, cost) for theta, cost in path)
    least, normaliser = least_cost(problem)
    for theta, cost in path:
        yield Iterate(theta, cost, (cost - least) / normaliser)


def _guarded_with_path(problem: Problem, path: Path, optimizer: Optimizer, record: Record) -> Path:
    """`Stability.guard`, whose error also tells the way to the blow-up."""
    by_step = optimizer.record is not None
    if not (by_step and problem.batch_size):  # steps on a few rows are noted as they are taken
        path = record.follow(path)
    try:
        yield from problem.stability.guard(path, optimizer.schedule)
    except DivergenceError as error:
        step_costs = record.costs * problem.objective.unit if by_step else None
        error.keep_path(_in_user_units(problem, record.path)[:, 0], step_costs)
        raise


def _averaged(path: Path, cost_of: Callable[[Array], float]) -> Path:
    """After each epoch, the better of the iterate and the average. The descent is unaffected."""
    yield next(path)
    state = SGDState()
    for theta, cost in path:
        state.include(theta)
        average_cost = cost_of(average := state.average)
        yield (average, average_cost) if average_cost < cost else (theta, cost)


def _automatic_steps(
    problem: Problem, theta: Array, rng: np.random.Generator | None, record: Record | None
) -> Iterator[Iterate]:
    """Steps on a few rows, if asked for, while they pay; and then the automatic solver's."""
    objective, settings, repeated = problem.objective, problem.settings, 0
    if problem.batch_size:
        for now in _row_steps(problem, theta, rng, record):
            yield now
        theta, repeated = now.theta, 1
    if objective.loss.joint and theta.any():
        if not repeated:
            yield Iterate(theta, objective.value(theta))
        theta, repeated = centred(objective, theta), 1
    if problem.held_out:
        steps = ridge_path(objective, theta, problem.minimum, problem.solver)
    else:
        steps = problem.solver(objective, theta, settings.accuracy)
    yield from islice(record.follow(steps) if record else steps, repeated, None)


def _unexplained_cost(objective: Objective) -> float:
    """A lower bound on J: its part from any row of a root that no parameter reaches."""
    if not objective.on_root:
        return 0.0
    A, _, b = objective.system
    return 0.5 * (b[~A.any(axis=1)] ** 2).sum()


def _row_steps(
    problem: Problem, theta: Array, rng: np.random.Generator | None, record: Record | None
) -> Iterator[Iterate]:
    """Far from the minimum any few rows point the right way. Near it they disagree."""
    objective, settings, data = problem.objective, problem.settings, problem.data
    outer = objective.scaling
    inner = problem.objective_in(row_scaling(data.rows, data.moments, outer, data.rows.density()))
    schedule = Stability(inner, data.moments, problem.batch_size, settings).automatic_schedule()
    least_gain, most = row_epochs(early_stopping=problem.held_out is not None)
    floor = _unexplained_cost(objective)

    def in_outer(thetas: Array) -> Array:
        return np.maximum(outer.from_user(inner.scaling.to_user(thetas)), objective.penalty.lowest)

    yield Iterate(theta, cost := objective.value(theta))
    start = inner.scaling.from_user(outer.to_user(theta))
    own = record and Record(start)  # since an epoch that gains nothing is taken back
    compiled = settings.solver == "stochastic"
    optimizer = Optimizer(
        schedule, batch_size=problem.batch_size, compiled=compiled, clipped=True, record=own
    )
    for moved in islice(epochs(inner, start, optimizer, SGDState(), rng), most):
        theta = in_outer(moved)
        before, cost = cost, objective.value(theta)
        if cost < before:
            if record and own:
                record.extend(in_outer(own.path[1:]), own.costs)
                own.restart(moved)
            yield Iterate(theta, cost)
        if not (cost < (1 - least_gain) * before and floor < (1 - least_gain) * cost):
            return


def least_cost(problem: Problem) -> tuple[float, float]:
    """A lower estimate of min J, and what a gap is relative to, in the units of the iterates."""
    end, reference = problem.minimum, problem.automatic
    ratio = np.float64(reference.scaling.y_scale / problem.objective.scaling.y_scale)
    ratio **= reference.loss.degree
    ratio *= (reference.scaling.cost_unit or 1) / (problem.objective.scaling.cost_unit or 1)
    rounding = reference.loss.at_residual(reference.rounding(end.theta))
    least = end.cost - end.gap * end.normaliser + rounding
    return float(least * ratio), float(end.normaliser * ratio)


def _run_in_step(problems: Sequence[Problem], runs: Sequence[Run], observer: Observer) -> None:
    pairs = list(zip(problems, runs, strict=True))

    def params() -> Array:
        return np.concatenate([_in_user_units(problem, run.latest.theta) for problem, run in pairs])

    while running := [run for run in runs if run.reason is None]:
        for run in running:
            run.advance()
        if observer(sum(np.sum(run.latest.cost * p.objective.unit) for p, run in pairs), params):
            for run in running:
                run.reason = "callback" if run.reason in (None, "max_iter") else run.reason


def _in_user_units(problem: Problem, theta: Array) -> Array:
    """A row of parameters for each of the problem's targets, for one theta or for a path."""
    params = problem.objective.scaling.to_user(theta)
    params = problem.columns.widen(params) if problem.columns else params
    return params if isinstance(problem.target, slice) else params[..., None, :]


def _result(problem: Problem, descent: Started, has_rows: bool) -> Result:
    run, state, alpha, record = descent
    objective, settings, now = problem.objective, problem.settings, run.finish().result
    gap, least, hidden = nan, nan, 0.0
    if now.normaliser is not None:
        gap, least = now.gap + now.ignored, np.sum(now.cost - now.gap * now.normaliser)
        if has_rows:
            run.costs[run.result_epoch], hidden = check_on_rows(objective, problem.penalty, now)
        hidden += unresolved_gap(objective, problem.penalty, now)
    elif settings.tol is not None or objective.on_root:  # or else it would cost unwanted passes
        gap, least = _gap_by_reference(problem, now.cost)
        if run.reason == "optimum":
            hidden = check_on_rows(problem.automatic, problem.penalty, problem.minimum)[1]
            hidden += unresolved_gap(problem.automatic, problem.penalty, problem.minimum)
    is_false = run.reason == "optimum" and hidden > max(settings.tol or 0.0, _ROUNDING_GAP)
    reason = "rounding" if is_false else str(run.reason)
    if reason in ("optimum", "stalled", "max_iter") and may_lack_minimum(objective):
        end = now if now.normaliser is not None or settings.tol is None else problem.minimum
        reason = "separable" if end.separable else reason

    def total(costs: Any) -> Array:
        """A series of costs in the user's units, summed over the problem's targets."""
        costs = np.array(costs) * objective.unit
        return costs.sum(axis=1) if costs.ndim > 1 else costs

    path = record.path if record else np.array(run.path) if run.path else None
    return Result(
        _in_user_units(problem, now.theta),
        total(run.costs),
        reason,
        gap + hidden,
        problem.epsilon,
        problem.whole_penalty,
        state,
        None if path is None else _in_user_units(problem, path),
        np.array(run.held_out_costs) * objective.unit if run.held_out_costs else None,
        float(least * objective.unit) if np.ndim(now.cost) == 0 else nan,
        alpha,
        total(record.costs) if record else None,
    )


def _gap_by_reference(problem: Problem, cost: float) -> tuple[float, float]:
    """The gap of a point whose solver cannot tell it, and min J."""
    (least, normaliser), end = least_cost(problem), problem.minimum
    gap = max(cost - least, 0.0) / normaliser
    if end.cost > exact_fit_floor(problem.automatic):
        return gap + end.ignored, least
    # Nothing is relative to 0, so an exact fit is judged by its residuals, relative to y's spread.
    share = cost / (problem.stability.null_cost or 1.0)
    return min(gap, share ** (1 / (problem.loss.degree or 2))), 0.0
