"""Time skgd beside its peers, and print the table."""

import time
import tracemalloc
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from math import inf

TURNS = 4
SLOW = 3  # seconds; such a call gets two turns, and is not traced
HEADER = (
    "| job | skgd | gap | MB | peer | time | gap | MB | ratio | target |\n"
    "|---|--:|--:|--:|---|--:|--:|--:|--:|--:|"
)


@dataclass
class Race:
    """One job for skgd and its peers.

    `peers` maps a name to a call and the ratio that skgd aims for. `cost` gives the J of what a
    call returns, and `minimum` a value of J to measure gaps from, unless a side gets lower.
    `share` is how many units of work (epochs, calls) one call stands for. `once` is for calls so
    long that a warm-up would not show: each is made and timed a single time.
    """

    job: str
    ours: Callable
    peers: dict[str, tuple[Callable, float]] = field(default_factory=dict)
    cost: Callable | None = None
    minimum: float = inf
    share: int = 1
    once: bool = False


@dataclass
class Limit:
    """A figure that has a bound and no peer."""

    job: str
    value: float
    most: float
    unit: str


def measure(calls):
    """For each call: its best time after a warm-up, its traced peak bytes, and its result.

    The calls take turns, so that a machine whose speed drifts favours none of them.
    """
    results, best = [call() for call in calls], [inf] * len(calls)
    for turn in range(TURNS):
        for side, call in enumerate(calls):
            if turn < 2 or best[side] < SLOW:
                best[side] = min(best[side], best_time(call))
    peaks = [peak_bytes(call) if t < SLOW else None for call, t in zip(calls, best, strict=True)]
    return list(zip(best, peaks, results, strict=True))


def measure_once(call):
    began = time.perf_counter()
    result = call()
    return time.perf_counter() - began, None, result


def best_time(call):
    time.sleep(0.2)  # BLAS and TBB threads spin for a while after the last side's work
    times = []
    while sum(times) < 0.3:
        began = time.perf_counter()
        call()
        times.append(time.perf_counter() - began)
    return min(times)


def peak_bytes(call):
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def duration(seconds):
    for unit, size in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds * 1e9:.3g} ns"


def report(entry):
    """Print the rows of a race or a limit, and return how many targets were missed."""
    if isinstance(entry, Race):
        return run(entry)
    missed = entry.value > entry.most
    target = f"{entry.most:g} {entry.unit}" + " **short**" * missed
    print(f"| {entry.job} | {entry.value:.3g} {entry.unit} |{' |' * 7} {target} |", flush=True)
    return missed


def run(race):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the gap column says who fell short
        calls = [race.ours, *(call for call, _ in race.peers.values())]
        sides = list(map(measure_once, calls)) if race.once else measure(calls)
    costs = [race.cost(result) if race.cost else None for _, _, result in sides]
    least = min(race.minimum, *costs) if race.cost else None
    cells = [
        " | ".join(
            [
                duration(seconds / race.share),
                "" if cost is None else f"{cost / least - 1:.0e}".replace("0e+00", "0"),
                "" if peak is None else f"{peak / 1e6:.0f}",
            ]
        )
        for (seconds, peak, _), cost in zip(sides, costs, strict=True)
    ]
    missed, ours = 0, f"{race.job} | {cells[0]}"
    for (name, (_, target)), side, cell in zip(
        race.peers.items(), sides[1:], cells[1:], strict=True
    ):
        ratio = side[0] / sides[0][0]
        missed += ratio < target
        verdict = f"{target:g}x" + " **short**" * (ratio < target) if target else ""
        print(f"| {ours} | {name} | {cell} | {ratio:.3g}x | {verdict} |", flush=True)
        ours = " | | |"
    return missed
