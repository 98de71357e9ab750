"""What the solvers are told of an estimator's parameters."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._objective.losses import Loss
from .._objective.penalty import Penalty
from .rules import UpdateRule

_FINEST_GAP, _FINEST_GAP_WITH_KINK = 1e-14, 1e-10  # that float64 lets automatic steps certify


class Settings(NamedTuple):
    """The parameters of the same names, with every "auto" resolved that needs no data.

    Attributes
    ----------
    loss, penalty
        In the user's units, and with 0 for an L2 strength that `choose_l2` leaves to the data.
    unitless : (bool, bool)
        Whether the L1 and the L2 strength are for standardised columns.
    epsilon : float or None
        None if it is Huber's, and has to come from the data.
    textbook : bool
        Whether the steps are those of `rule`, at a rate that is given or that `Stability` picks.
    rule : UpdateRule
        From `optimizer`, `momentum` and `decay`.
    """

    loss: Loss
    epsilon: float | None
    penalty: Penalty
    choose_l2: bool
    unitless: tuple[bool, bool]
    textbook: bool
    solver: str
    batch_size: int | None
    tol: float | None
    stop: str
    max_iter: int
    fit_intercept: bool
    standardize: bool
    rule: UpdateRule
    schedule: str | Callable[[int], float]
    power_t: float
    average: bool
    init: str
    half_life: float | None
    early_stopping: bool
    n_iter_no_change: int
    shuffle: bool
    store_path: bool | str

    @property
    def has_unitless_strength(self) -> bool:
        """Whether a strength that is not 0 has yet to be brought to the columns' units."""
        pairs = zip(self.unitless, self.penalty[:2], strict=True)
        return self.penalty.active and any(unitless and np.any(each) for unitless, each in pairs)

    @property
    def ends_at_minimum(self) -> bool:
        """Whether a fit's result is the minimum, whatever its start and its steps."""
        return not (self.textbook or self.early_stopping) and self.stop == "optimum"

    @property
    def accuracy(self) -> float:
        """The gap at which automatic steps have nothing left to do."""
        finest = _FINEST_GAP if self.loss.smooth else _FINEST_GAP_WITH_KINK
        return max(self.tol, finest) if self.stop == "optimum" and self.tol else finest

    def remaining(self, age: Any) -> Any:
        """The share of its weight that a row has left once so many later rows have come."""
        return 0.5 ** (age / self.half_life) if self.half_life else 1.0
