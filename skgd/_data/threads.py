"""Threads for passes over the rows, within the limit that threadpoolctl and joblib set."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

S = TypeVar("S")
T = TypeVar("T")


class _BlasLoan:
    """Takes BLAS's threads for our own use, and returns them when the last user leaves.

    Fits hold the loan throughout, since BLAS's threads spin after each call and would take the
    cores from ours. The limit is process-wide, so overlapping fits have to share one loan.
    """

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.limits = ExitStack()
        self.users = 0
        self.n_threads = 1

    @contextmanager
    def __call__(self) -> Iterator[int]:
        with self.lock:
            if not self.users:
                libraries = _controller()
                self.n_threads = min((each["num_threads"] for each in libraries.info()), default=1)
                self.limits.enter_context(libraries.limit(limits=1, user_api="blas"))
            self.users += 1
        try:
            yield self.n_threads
        finally:
            with self.lock:
                self.users -= 1
                if not self.users:
                    self.limits.close()


borrow_threads = _BlasLoan()
_controller = cache(ThreadpoolController)


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool for each process, since threads do not survive a fork."""
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="skgd")


def _submit(function: Callable[[S], T], item: S) -> Future[T]:
    # Overflow is found in the results, where its cause can be named.
    return _pool(os.getpid()).submit(np.errstate(all="ignore")(function), item)


def in_stripes(function: Callable[[Sequence[S]], T], items: Sequence[S]) -> list[T]:
    """Give each thread one stretch of the items, and return the results in order."""
    if len(items) == 1:
        return [function(items)]
    with borrow_threads() as n_threads:
        # Each thread holds a block, so a few items get few threads, to bound the memory.
        count = min(n_threads, max(2, len(items) // 8))
        edges = [len(items) * stripe // count for stripe in range(count + 1)]
        others = [_submit(function, items[edges[i] : edges[i + 1]]) for i in range(1, count)]
        return [function(items[: edges[1]]), *(other.result() for other in others)]


def ahead(function: Callable[[S], T], items: Iterable[S]) -> Iterator[T]:
    """Map in order, working on the next items while the caller uses this one."""
    with borrow_threads() as n_threads:
        if n_threads == 1:
            yield from map(function, items)
            return
        pending: deque[Future[T]] = deque()
        for item in items:
            pending.append(_submit(function, item))
            if len(pending) > 2:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
