"""Learning from rows that come a few at a time and are then gone."""

from math import inf

import numpy as np

from .._data.blocks import Array
from .._data.summary import Summary, condense, pool, survey, triangular
from .._data.table import Table
from .coordinates import filled_shares
from .fitting import Fitting, Outcome
from .lesson import Call, Lesson, Memory
from .problem import Problem
from .settings import Settings
from .used_columns import UsedColumns

_MOST_EXACT_COLUMNS = 1000
_MANY_COLUMNS = 10_000


def memory_of(fitting: Fitting, seed: int) -> Memory:
    """What a later `learn` needs to go on gently from a finished descent."""
    summary = fitting.problem.summary
    targets: Memory = {}
    for plan, clock in zip(fitting.plans, fitting.clocks, strict=True):
        rows = max(clock.rows, summary.n_rows)
        targets[plan.target] = {"clock": {**vars(clock), "rows": rows, "best": inf}}
        if plan.settings.loss == "huber":
            targets[plan.target]["epsilon"] = plan.epsilon
    return {"seed": seed, "summary": summary._replace(root=None)._asdict(), "targets": targets}


def learn(
    table: Table, memory: Memory, params: Array | None, settings: Settings
) -> tuple[list[Outcome], Memory]:
    """Learn from more rows, given the parameters so far, if any."""
    if not table.sparse or table.n_features < _MANY_COLUMNS:
        return _learn(table, memory, params, settings)
    used = UsedColumns(table, memory, params)
    return used.widen(*_learn(*used.narrow(table, memory, params), settings))


def _learn(
    table: Table, memory: Memory, params: Array | None, settings: Settings
) -> tuple[list[Outcome], Memory]:
    past = Summary(**memory["summary"]) if "summary" in memory else None
    has_root = past.root is not None if past else not table.sparse
    plain = settings.solver == "batch" and settings.alpha is None and settings.quadratic
    exact = plain and has_root and table.n_features <= _MOST_EXACT_COLUMNS

    fade = 0.5 ** (table.n_rows / settings.half_life) if settings.half_life else 1.0
    recent = condense(_aged(table, settings.half_life)) if exact else survey(table)
    table.precision = np.maximum(table.precision, memory.get("precision", 0.0))
    memory = memory | {"precision": table.precision, "calls": memory.get("calls", 0) + 1}
    whole = _absorb(memory, past, recent, fade)
    if exact:
        return Fitting(Problem(table, settings, whole)).descend(None, memory["seed"]), memory

    if table.sparse:
        _count_stored(memory, table, fade)
    seed = (memory["seed"], memory["calls"])
    call = Call(table, recent, past, whole, memory.get("filled", 1.0), fade, seed)
    outcomes, states = [], {}
    for target in range(table.y.shape[1]):
        state = memory.get("targets", {}).get(target, {})
        lesson = Lesson(call, settings, target, state)
        outcomes.append(lesson.take(None if params is None else params[target]))
        states[target] = lesson.state
    return outcomes, memory | {"targets": states}


def _absorb(memory: Memory, past: Summary | None, recent: Summary, fade: float) -> Summary:
    """Summarise all the rows so far, and put that in the memory."""
    # A mean is kept as origin + offset, in twice the precision, so that rounding cannot pile up.
    origin = past.mean if past else recent.mean
    pooled = recent._replace(mean=recent.mean - origin)
    if past:
        offset = memory.get("offset", 0.0)
        pooled = pool(Summary(past.total * fade, past.n_rows * fade, offset, *past[3:]), pooled)
    elif pooled.root is not None and len(pooled.root):
        pooled = pooled._replace(root=triangular(pooled.root))  # so that no row is kept
    whole = pooled._replace(mean=origin + pooled.mean)
    memory.update(summary=whole._asdict(), offset=pooled.mean - (whole.mean - origin))
    return whole


def _count_stored(memory: Memory, table: Table, fade: float) -> None:
    before, n_rows = memory.get("filled", 0.0), memory.get("filled_rows", 0.0) * fade + table.n_rows
    filled = before + table.n_rows / n_rows * (filled_shares(table) - before)
    memory.update(filled=filled, filled_rows=n_rows)


def _aged(table: Table, half_life: float | None) -> Table:
    if not half_life:
        return table
    weight = 0.5 ** (np.arange(table.n_rows)[::-1] / half_life)
    weight *= 1 if table.weight is None else table.weight
    return Table(table.X, table.y, weight, table.precision, table.index).without_weightless()
