"""Learning from rows that come a few at a time and are then gone."""

from collections.abc import Sequence
from math import inf, log, nan
from typing import Any, TypeAlias

import numpy as np

from .._data.blocks import Array
from .._data.summary import Summary, condense, pool, survey, triangular
from .._data.table import Table
from .._objective.cost import Cost
from .._objective.losses import Loss
from .average import TailAverage
from .fitting import Fitting, Outcome
from .pilot import huber_epsilon
from .plan import (
    balanced_frame,
    default_batch_size,
    filled_shares,
    numeric_frame,
    numeric_schedule,
    safe_schedule,
    starting_point,
)
from .problem import Problem
from .schedules import Clock, Schedule
from .settings import Settings
from .stability import BLOW_UP, Stability
from .sweeps import Sweeper
from .textbook import Motion

# What is carried from call to call, as plain values, arrays and dicts of them. It is pickled
# with the model, so its keys are a stored format. It is replaced, never changed in place.
Memory: TypeAlias = dict[Any, Any]

_MOST_EXACT_COLUMNS = 1000
_ROWS_PER_REVIEW = 100  # of the adaptive schedule, which one row's cost would only confuse


def memory_of(fitting: Fitting, seed: int) -> Memory:
    """What a later `learn` needs to go on gently from a finished descent."""
    summary = fitting.problem.summary
    targets = {}
    for target, clock in enumerate(fitting.clocks):
        rows = max(clock.rows, summary.n_rows)
        targets[target] = {"clock": {**vars(clock), "rows": rows, "best": inf}}
    return {"seed": seed, "summary": summary._replace(root=None)._asdict(), "targets": targets}


def learn(
    table: Table,
    settings: Settings,
    memory: Memory,
    params: Array | None,
    epsilons: Sequence[float] | None,
) -> tuple[list[Outcome], Memory]:
    """Learn from more rows, given the parameters and epsilons so far, if any."""
    past = Summary(**memory["summary"]) if "summary" in memory else None
    has_root = past.root is not None if past else not table.sparse
    plain = settings.solver == "batch" and settings.alpha is None and settings.quadratic
    exact = plain and has_root and table.n_features <= _MOST_EXACT_COLUMNS

    fade = 0.5 ** (table.n_rows / settings.half_life) if settings.half_life else 1.0
    recent = condense(_aged(table, settings.half_life)) if exact else survey(table)
    # Means are kept as offsets from the first, so that their rounding does not pile up.
    origin = memory.get("origin", past.mean if past else recent.mean)
    pooled = recent._replace(mean=recent.mean - origin)
    if past:
        offset = memory.get("offset", 0.0)
        pooled = pool(Summary(past.total * fade, past.n_rows * fade, offset, *past[3:]), pooled)
    elif pooled.root is not None and len(pooled.root):
        pooled = pooled._replace(root=triangular(pooled.root))  # so that no row is kept
    summary = pooled._replace(mean=origin + pooled.mean)
    table.precision = np.maximum(table.precision, memory.get("precision", 0.0))
    memory = memory | {
        "summary": summary._asdict(),
        "origin": origin,
        "offset": pooled.mean,
        "precision": table.precision,
        "calls": memory.get("calls", 0) + 1,
    }
    if exact:
        return Fitting(Problem(table, settings, summary)).descend(None, memory["seed"]), memory

    if table.sparse:
        before, rows = memory.get("filled", 0.0), memory.get("filled_rows", 0.0) * fade
        share = table.n_rows / (rows + table.n_rows)
        memory["filled"] = before + share * (filled_shares(table) - before)
        memory["filled_rows"] = rows + table.n_rows
    lesson = _Lesson(table, settings, summary, recent, past, memory, fade)
    outcomes, states = [], {}
    for target in range(table.y.shape[1]):
        start = None if params is None else params[target]
        outcome, states[target] = lesson.take(target, start, epsilons[target] if epsilons else None)
        outcomes.append(outcome)
    return outcomes, memory | {"targets": states}


def _aged(table: Table, half_life: float | None) -> Table:
    if not half_life:
        return table
    weight = 0.5 ** (np.arange(table.n_rows)[::-1] / half_life)
    weight *= 1 if table.weight is None else table.weight
    return Table(table.X, table.y, weight, table.precision, table.index).without_weightless()


class _Lesson:
    """One pass over one call's rows, in coordinates that come from all the rows so far."""

    def __init__(
        self,
        table: Table,
        settings: Settings,
        summary: Summary,
        recent: Summary,
        past: Summary | None,
        memory: Memory,
        fade: float,
    ) -> None:
        self.table, self.settings, self.recent, self.past = table, settings, recent, past
        self.memory, self.fade, self.summary = memory, fade, summary
        self.problem = Problem(
            table, settings, summary._replace(total=recent.total, n_rows=table.n_rows)
        )
        self.batch_size = min(
            settings.batch_size or default_batch_size(table, table.n_rows), table.n_rows
        )
        if settings.solver == "stochastic":
            self.batch_size = 1
        elif settings.solver == "batch" and settings.alpha is not None:
            self.batch_size = table.n_rows

    def take(
        self, target: int, start: Array | None, epsilon: float | None
    ) -> tuple[Outcome, Memory]:
        settings, memory = self.settings, self.memory
        state = dict(memory.get("targets", {}).get(target, {}))
        epsilon = self._epsilon(target, epsilon)
        cost = self._cost(target, Loss.named(settings.loss, epsilon, settings.quantile))
        frame, rng = cost.frame, np.random.default_rng([memory["seed"], memory["calls"]])
        before = starting_point(cost, start, rng if settings.init == "random" else None)
        if start is None and settings.alpha is None and cost.loss.robust:
            before[-1] += frame.target(self.problem.robust_frame(target).y_center)
        theta = frame.from_user(state["last"]) if "last" in state else before
        theta = self._restrained(cost, theta) if settings.alpha is None else theta

        clock = Clock(**state.get("clock", {"rows": self.past.n_rows if self.past else 0}))
        stability = Stability(
            cost, None if settings.solver == "batch" else self.batch_size, settings.momentum
        )
        schedule = self._schedule(cost, stability, clock, theta, state)
        momentum = settings.momentum if settings.alpha else 0.0
        motion = Motion(schedule, momentum, np.zeros_like(theta) + state.get("velocity", 0.0))
        size = None if settings.solver == "stochastic" else self.batch_size
        sweeper = Sweeper(cost, motion, size, rng if settings.shuffle else None, not settings.alpha)
        sweeper.mean_weight = self.summary.total / self.summary.n_rows
        start_of_sweep, theta = theta, sweeper.sweep(theta)

        values = [cost.value(before), cost.value(theta)]
        if settings.alpha and not values[1] <= max(BLOW_UP * stability.null_cost, values[0]):
            raise stability.error(settings.alpha, values)
        self._review(schedule, values[0] * cost.unit, state)
        state.pop("last", None)
        if settings.average and not settings.strengths[0]:
            theta = self._better_of_average(cost, start_of_sweep, theta, state)
            values[1] = cost.value(theta)
        state |= {"clock": vars(clock), "velocity": motion.velocity if momentum else 0.0}
        path = frame.to_user(np.array([before, theta]))
        costs = np.array(values) * cost.unit
        return Outcome(
            path[1], costs, "max_iter", nan, epsilon, path if settings.store_path else None
        ), state

    def _epsilon(self, target: int, known: float | None) -> float:
        settings, table = self.settings, self.table
        if settings.loss != "huber" or settings.epsilon is not None:
            return settings.epsilon or 0.0
        if known:
            return known
        if table.n_rows <= table.n_features + 1:
            raise ValueError(
                f"n_samples={table.n_rows} is too few to choose Huber's epsilon in partial_fit. "
                "Give epsilon a number, in the units of y, or start with more rows than columns."
            )
        return huber_epsilon(Problem(table, settings), target)

    def _cost(self, target: int, loss: Loss) -> Cost:
        problem = self.problem
        if self.settings.alpha is None:
            filled = np.maximum(self.memory.get("filled", 1.0), 1 / self.summary.n_rows)
            frame = balanced_frame(problem, problem.standard_frame(target), filled)
        else:
            frame = numeric_frame(problem, target, row_steps=self.settings.solver != "batch")
        return problem.cost(target, frame, loss)

    def _restrained(self, cost: Cost, theta: Array) -> Array:
        """Rein in coefficients that were learned while their columns looked far narrower."""
        if self.past is None:
            return theta
        d = self.table.n_features
        now, then = self.summary.spread[:d], self.past.spread[:d]
        grown = (now > 2 * then) & (then > 0)
        limit = np.maximum(abs(theta[:-1]) * then / now, 1 / (now * cost.frame.gain))
        return np.append(np.where(grown, theta[:-1].clip(-limit, limit), theta[:-1]), theta[-1])

    def _schedule(
        self, cost: Cost, stability: Stability, clock: Clock, theta: Array, state: Memory
    ) -> Schedule:
        alpha, half_life = self.settings.alpha, self.settings.half_life
        if alpha is not None:
            clock.steps *= self.fade
            schedule = numeric_schedule(self.problem, stability, alpha, clock)
            schedule.floor = min(
                alpha, 1 / (clock.steps + 1)
            )  # there are always more rows to learn
            return schedule
        residual = self._typical_residual(cost, theta, state) if cost.loss.robust else 1.0
        schedule = safe_schedule(cost, clock, residual)
        if half_life:
            # At this rate a row's mark on the model fades about as fast as was asked.
            schedule.floor = schedule.alpha * min(1.0, 2 * log(2) / half_life / schedule.curvature)
        return schedule

    def _typical_residual(self, cost: Cost, theta: Array, state: Memory) -> float:
        """A running geometric mean, which outliers barely move, as a standard deviation."""
        (rows, reader), unit = cost.reading, cost.frame.y_unit
        logs = rows.reduce(lambda b: b.total(np.log(abs(reader.residual(b, theta)) + 1e-3)))
        latest = float(logs / self.recent.total) + log(unit)
        share = self.table.n_rows / min(
            self.table.n_rows + 30, max(self.summary.n_rows, self.table.n_rows)
        )
        state["log_residual"] = share * latest + (1 - share) * state.get("log_residual", latest)
        return 1.9 * np.exp(state["log_residual"]) / unit

    def _review(self, schedule: Schedule, value: float, state: Memory) -> None:
        """Show the schedule the mean cost of new rows, once there are enough of them."""
        if schedule.kind == "adaptive":
            total, rows = state.get("review", np.zeros(2)) + self.table.n_rows * np.array(
                [value, 1]
            )
            if rows >= _ROWS_PER_REVIEW:
                schedule.observe(float(total / rows))
                total = rows = 0
            state["review"] = np.array([total, rows], dtype=float)

    def _better_of_average(self, cost: Cost, before: Array, after: Array, state: Memory) -> Array:
        """Judge the two on rows that they had not yet seen, over the last few hundred of those."""
        frame, tail, lead = cost.frame, TailAverage(**state.get("average", {})), 0.0
        if tail.seen:
            lead = (cost.value(before) - cost.value(frame.from_user(tail.mean))) * cost.unit
        keep = 0.5 ** (self.table.n_rows / 300)
        state["lead"] = float(keep * state.get("lead", 0.0) + (1 - keep) * lead)
        state["last"] = frame.to_user(after)
        tail = tail.including(state["last"])
        state["average"] = tail._asdict()
        return frame.from_user(tail.mean) if state["lead"] > 0 else after
