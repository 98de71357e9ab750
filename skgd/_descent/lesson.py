"""One pass over the rows of one `partial_fit` call, for one target."""

from math import log, nan
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .._data.blocks import EPS, Array
from .._data.summary import Summary
from .._data.table import Table
from .._objective.cost import Cost
from .._objective.losses import Loss
from .average import TailAverage
from .coordinates import balanced_frame, numeric_frame, starting_point
from .fitting import Outcome
from .pilot import huber_epsilon
from .plan import default_batch_size, numeric_schedule, safe_schedule
from .problem import Problem
from .schedules import Clock, Schedule
from .settings import Settings
from .stability import BLOW_UP, Stability
from .sweeps import Sweeper
from .textbook import Motion

# What is carried from call to call, as plain values, arrays and dicts of them. It is pickled
# with the model, so its keys are a stored format. Each call makes a new one.
Memory: TypeAlias = dict[Any, Any]

_OPENING = 9  # targets that are kept until their median can be trusted
_ROWS_PER_REVIEW = 100  # of the adaptive schedule, which one row's cost would only confuse


class Call(NamedTuple):
    """The rows of one call, and what is known of the stream that they belong to.

    Attributes
    ----------
    table : Table
        The new rows.
    recent, past, whole : Summary
        Of those, of the earlier ones if any, and of both.
    filled : float or array
        For each column, the share of all its entries that were stored.
    fade : float
        What the past counts for, now that these rows have come.
    seed : tuple of int
        The model's, and the number of the call.
    """

    table: Table
    recent: Summary
    past: Summary | None
    whole: Summary
    filled: Any
    fade: float
    seed: tuple[int, int]


class Lesson:
    """Steps on the new rows, in coordinates that come from all the rows so far.

    Attributes
    ----------
    state : dict
        What the target's last lesson left, and after `take`, what this one leaves.
    """

    def __init__(self, call: Call, settings: Settings, target: int, state: Memory) -> None:
        self.call, self.settings, self.target, self.state = call, settings, target, dict(state)
        self.n_rows = n_rows = call.table.n_rows
        summary = call.whole._replace(total=call.recent.total, n_rows=n_rows)
        self.problem = Problem(call.table, settings, summary)
        self.epsilon = self._epsilon()
        self.cost = self._cost()

        self.batch_size = min(settings.batch_size or default_batch_size(call.table, n_rows), n_rows)
        if settings.solver == "stochastic":
            self.batch_size = 1
        elif settings.solver == "batch" and settings.alpha is not None:
            self.batch_size = n_rows
        step_rows = None if settings.solver == "batch" else self.batch_size
        self.stability = Stability(self.cost, step_rows, settings.momentum)

    def take(self, params: Array | None) -> Outcome:
        """Go on from the parameters so far, if any."""
        settings, cost, state = self.settings, self.cost, self.state
        rng = np.random.default_rng(self.call.seed)
        reported = starting_point(cost, params, rng if settings.init == "random" else None)
        if params is None and settings.alpha is None and cost.loss.robust:
            reported[-1] += cost.frame.target(self.problem.robust_frame(self.target).y_center)
            state["opening"] = np.empty(0)
        # Where an average was reported, the descent itself stands elsewhere.
        start = cost.frame.from_user(state.pop("last")) if "last" in state else reported
        start = self._restrained(start) if settings.alpha is None else start
        start = self._past_the_opening(start) if "opening" in state else start

        motion = self._motion(start)
        theta = self._sweep(start, motion, rng if settings.shuffle else None)
        before, after = cost.value(reported), cost.value(theta)
        if settings.alpha and not after <= max(BLOW_UP * self.stability.null_cost, before):
            raise self.stability.error(settings.alpha, [before, after])
        if motion.schedule.kind == "adaptive":
            self._review(motion.schedule, before * cost.unit)
        state["clock"] = vars(motion.schedule.clock)
        state["velocity"] = motion.velocity if motion.momentum else 0.0
        if settings.averages:
            theta = self._better_of_average(start, theta)
            after = cost.value(theta)

        path = cost.frame.to_user(np.array([reported, theta]))
        costs, kept = np.array([before, after]) * cost.unit, path if settings.store_path else None
        return Outcome(path[1], costs, "max_iter", nan, self.epsilon, kept)

    def _epsilon(self) -> float:
        settings, table = self.settings, self.call.table
        if settings.loss != "huber" or settings.epsilon is not None:
            return settings.epsilon or 0.0
        if "epsilon" not in self.state:
            # With fewer rows, a robust fit goes through half of them and leaves no scale.
            if table.n_rows < (needed := 3 * (table.n_features + 1)):
                raise ValueError(
                    f"n_samples={table.n_rows} is too few for partial_fit to choose Huber's "
                    "epsilon. Give it a number, in the units of y, or start with three rows for "
                    f"each parameter: {needed} or more."
                )
            self.state["epsilon"] = huber_epsilon(Problem(table, settings), self.target)
        return self.state["epsilon"]

    def _cost(self) -> Cost:
        problem, settings, target = self.problem, self.settings, self.target
        if settings.alpha is None:
            filled = np.maximum(self.call.filled, 1 / self.call.whole.n_rows)
            frame = balanced_frame(problem, problem.standard_frame(target), filled)
        else:
            frame = numeric_frame(problem, target, row_steps=settings.solver != "batch")
        loss = Loss.named(settings.loss, self.epsilon, settings.quantile)
        return problem.cost(target, frame, loss)

    def _restrained(self, theta: Array) -> Array:
        """Rein in coefficients that were learned while their columns looked far narrower."""
        if self.call.past is None:
            return theta
        coef, gain = theta[:-1], self.cost.frame.gain
        now, then = self.call.whole.spread[: len(coef)], self.call.past.spread[: len(coef)]
        grown = (now > 2 * then) & (then > 0)
        limit = np.maximum(abs(coef) * then / now, 1 / (now * gain))
        return np.append(np.where(grown, coef.clip(-limit, limit), coef), theta[-1])

    def _motion(self, theta: Array) -> Motion:
        """The update rule, where the last call left it."""
        settings, past = self.settings, self.call.past
        clock = Clock(**self.state.get("clock", {"rows": past.n_rows if past else 0}))
        velocity = np.zeros_like(theta) + self.state.get("velocity", 0.0)
        if settings.alpha is not None:
            clock.steps *= self.call.fade
            schedule = numeric_schedule(settings, self.stability, settings.alpha, clock)
            # There are always more rows to learn from, so the rate must never die out.
            schedule.floor = min(settings.alpha, 1 / (clock.steps + 1))
            return Motion(schedule, settings.momentum, velocity)
        residual = self._typical_residual(theta) if self.cost.loss.robust else 1.0
        schedule = safe_schedule(self.cost, clock, residual)
        if settings.half_life:
            # At this rate a row's mark on the model fades about as fast as was asked.
            fading = 2 * log(2) / settings.half_life / schedule.curvature
            schedule.floor = schedule.alpha * min(1.0, fading)
        return Motion(schedule, 0.0, velocity)

    def _sweep(self, theta: Array, motion: Motion, rng: np.random.Generator | None) -> Array:
        size = None if self.settings.solver == "stochastic" else self.batch_size
        sweeper = Sweeper(self.cost, motion, size, rng, cautious=self.settings.alpha is None)
        sweeper.mean_weight = self.call.whole.total / self.call.whole.n_rows
        return sweeper.sweep(theta)

    def _typical_residual(self, theta: Array) -> float:
        """A running geometric mean, which outliers barely move, as a standard deviation."""
        (rows, reader), unit, n_rows = self.cost.reading, self.cost.frame.y_unit, self.n_rows
        # A residual of 0 must not sink the mean.
        least = 1e-3 * np.exp(self.state.get("log_residual", log(unit))) / unit + EPS
        logs = rows.reduce(lambda b: b.total(np.log(abs(reader.residual(b, theta)) + least)))
        latest = float(logs / self.call.recent.total) + log(unit)
        share = n_rows / min(n_rows + 30, max(self.call.whole.n_rows, n_rows))
        running = share * latest + (1 - share) * self.state.get("log_residual", latest)
        self.state["log_residual"] = running
        return 1.9 * np.exp(running) / unit

    def _past_the_opening(self, theta: Array) -> Array:
        """Start afresh if the first few targets show that the descent began at an outlier.

        A bounded pull at a slowing rate would take for ever to come back from there.
        """
        y, frame = self.call.table.y[:, self.target], self.cost.frame
        opening = np.append(self.state.pop("opening"), y[:_OPENING])
        if len(opening) < _OPENING:
            self.state["opening"] = opening
            return theta
        targets, afresh = frame.target(opening), np.zeros_like(theta)
        afresh[-1] = middle = np.median(targets)
        if not frame.bias or abs(theta[-1] - middle) <= 10 * np.median(abs(targets - middle)):
            return theta
        self.state.pop("log_residual", None)
        return afresh

    def _review(self, schedule: Schedule, cost: float) -> None:
        """Show the schedule the mean cost of new rows, once there are enough of them."""
        total, count = self.state.get("review", (0.0, 0.0))
        total, count = total + cost * self.n_rows, count + self.n_rows
        if count >= _ROWS_PER_REVIEW:
            schedule.observe(float(total / count))
            total = count = 0.0
        self.state["review"] = np.array([total, count])

    def _better_of_average(self, before: Array, after: Array) -> Array:
        """Judge the two on rows that they had not yet seen, over the last few hundred of those."""
        cost, state, frame = self.cost, self.state, self.cost.frame
        tail, lead = TailAverage(**state.get("average", {})), 0.0
        if tail.seen:
            lead = (cost.value(before) - cost.value(frame.from_user(tail.mean))) * cost.unit
        keep = 0.5 ** (self.n_rows / 300)
        state["lead"] = float(keep * state.get("lead", 0.0) + (1 - keep) * lead)
        state["last"] = frame.to_user(after)
        tail = tail.including(state["last"])
        state["average"] = tail._asdict()
        return frame.from_user(tail.mean) if state["lead"] > 0 else after
