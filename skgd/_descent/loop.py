"""The loop: take epochs from any source of steps until a rule says stop."""

from collections.abc import Callable, Iterator
from math import inf, nan
from typing import NamedTuple

from .._data.blocks import Array


class Iterate(NamedTuple):
    """Where a descent stands after an epoch.

    The optimality gap is `excess`, an estimate of cost - minimum, over `yardstick`, which is
    about the minimum. It is NaN where the steps do not know it.
    """

    theta: Array
    cost: float
    excess: float = nan
    yardstick: float = 1.0

    @property
    def gap(self) -> float:
        return self.excess / self.yardstick


class Run:
    """A descent in progress.

    Parameters
    ----------
    iterates : iterator of Iterate
        The start, then one for each epoch. If it ends, the descent rests where it is.
    stop, tol, max_iter
        The stopping rule, as in `GDRegressor`, with `tol` in the units of the iterates.
    keep_path : bool
        Record every theta.
    held_out : callable, optional
        The validation loss of a theta. Turns on early stopping.
    patience : int
        Epochs without a better validation loss before stopping early.
    """

    def __init__(
        self,
        iterates: Iterator[Iterate],
        stop: str,
        tol: float | None,
        max_iter: int,
        keep_path: bool = False,
        held_out: Callable[[Array], float] | None = None,
        patience: int = 0,
    ) -> None:
        self.iterates, self.max_iter = iterates, max_iter
        self.stop, self.tol = stop, -inf if tol is None else tol
        self.keep_path, self.held_out, self.patience = keep_path, held_out, patience
        self.costs: list[float] = []
        self.path: list[Array] = []
        self.held_out_costs: list[float] = []
        self.reason: str | None = None
        self.best_epoch = 0
        self.latest = self.result = next(iterates)
        self._record(self.latest)

    def advance(self) -> None:
        """Run one epoch, and set `reason` if it is the last."""
        previous = self.latest
        now = self.latest = next(self.iterates, previous)
        self._record(now)
        epoch = len(self.costs) - 1

        if self.stop == "optimum":
            measure = now.excess / now.yardstick
        else:
            measure = now.cost if self.stop == "loss" else abs(now.cost - previous.cost)
        if measure <= self.tol:
            # An earlier epoch that did better on held-out rows did not meet the rule.
            self.reason = self.stop if self.result is now else "early_stopping"
        elif self.held_out and epoch - self.best_epoch >= self.patience:
            self.reason = "early_stopping"
        elif epoch >= self.max_iter:
            self.reason = "max_iter"

    def finish(self) -> "Run":
        while self.reason is None:
            self.advance()
        return self

    def _record(self, now: Iterate) -> None:
        self.costs.append(now.cost)
        if self.keep_path:
            self.path.append(now.theta)
        if self.held_out:
            scores = self.held_out_costs
            scores.append(self.held_out(now.theta))
            if not scores[-1] < scores[self.best_epoch]:
                if scores[-1] == scores[self.best_epoch]:
                    self.result = now
                return
            self.best_epoch = len(scores) - 1
        self.result = now
