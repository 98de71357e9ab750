"""Time skgd beside its peers, and print the table's rows."""

import time
import tracemalloc
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from math import inf

TURNS = 4
SLOW = 2  # seconds; such a call gets one turn after its first call, and is not traced
HEADER = (
    "| job | skgd | gap | MB | fastest peer | time | gap | MB | ratio | other peers |\n"
    "|---|--:|--:|--:|---|--:|--:|--:|--:|---|"
)


@dataclass
class Race:
    """One job for skgd and its peers.

    `peers` maps a name to a call. `cost` gives the J of what a call returns, and `minimum` a value
    of J to measure gaps from, unless a side gets lower. `share` is how many units of work (epochs,
    calls) one call stands for. `once` is for calls so long that a warm-up would not show.
    """

    job: str
    ours: Callable
    peers: dict[str, Callable] = field(default_factory=dict)
    cost: Callable | None = None
    minimum: float = inf
    share: int = 1
    once: bool = False

    def __str__(self):
        """Run the race, and give its row."""
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # the gap column says who fell short
            sides = measure([self.ours, *self.peers.values()], 0 if self.once else TURNS)
        costs = [self.cost(result) if self.cost else inf for _, _, result in sides]
        least = min(self.minimum, *costs)
        gaps = [f"{cost / least - 1:.0e}".replace("0e+00", "0") for cost in costs]

        def cells(side):
            seconds, peak, _ = sides[side]
            memory = "" if peak is None else f"{peak / 1e6:.0f}"
            return duration(seconds / self.share), gaps[side] if self.cost else "", memory

        def ratio(side):
            return f"{float(f'{sides[side][0] / sides[0][0]:.2g}'):g}x"

        names = ["skgd", *self.peers]
        fastest, *others = sorted(range(1, len(sides)), key=lambda side: sides[side][0])
        rest = "; ".join(f"{names[side]} {ratio(side)}" for side in others)
        return row(self.job, *cells(0), names[fastest], *cells(fastest), ratio(fastest), rest)


@dataclass
class Figure:
    """A measure other than a race's time, and the peer's if there is one."""

    job: str
    value: float
    unit: str = ""
    peer: str = ""
    theirs: float | None = None

    def __str__(self):
        theirs = "" if self.theirs is None else f"{self.theirs:.3g}"
        return row(self.job, f"{self.value:.3g} {self.unit}".strip(), "", "", self.peer, theirs)


def row(*cells):
    return f"| {' | '.join(cells)} |"


def measure(calls, turns):
    """For each call: its best time, its traced peak bytes, and its result.

    The calls take turns, so that a machine whose speed drifts favours none of them.
    """
    best, results = map(list, zip(*map(timed, calls), strict=True))
    for turn in range(turns):
        for side, call in enumerate(calls):
            if turn == 0 or best[side] < SLOW:
                best[side] = min(best[side], best_time(call))
    peaks = [peak_bytes(call) if t < SLOW else None for call, t in zip(calls, best, strict=True)]
    return list(zip(best, peaks, results, strict=True))


def timed(call):
    began = time.perf_counter()
    result = call()
    return time.perf_counter() - began, result


def best_time(call):
    time.sleep(0.2)  # BLAS and TBB threads spin for a while after the last side's work
    times = []
    while sum(times) < 0.3:
        times.append(timed(call)[0])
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
