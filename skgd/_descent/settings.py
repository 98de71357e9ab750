"""The user's choices, with every "auto" that does not depend on the data resolved."""

from typing import NamedTuple


class Settings(NamedTuple):
    """`GDRegressor`'s parameters of the same names; None stands for "auto" or "off"."""

    solver: str
    alpha: float | None
    batch_size: int | None
    tol: float | None
    stop: str
    max_iter: int
    loss: str
    epsilon: float | None
    quantile: float
    strengths: tuple[float, float, bool]  # l1, l2, positive
    fit_intercept: bool
    standardize: bool
    momentum: float
    schedule: str
    power_t: float
    average: bool
    init: str
    half_life: float | None
    early_stopping: bool
    n_iter_no_change: int
    shuffle: bool
    store_path: bool

    @property
    def has_corner(self) -> bool:
        return self.loss in ("epsilon_insensitive", "quantile")

    @property
    def quadratic(self) -> bool:
        insensitive = self.loss == "squared_epsilon_insensitive"
        return self.loss == "squared_error" or (insensitive and not self.epsilon)

    @property
    def averages(self) -> bool:
        """An average would blur the zeros that L1 is there to give."""
        return self.average and not self.strengths[0]

    @property
    def accuracy(self) -> float:
        """The relative gap at which automatic steps have nothing left to do."""
        finest = 1e-10 if self.has_corner else 1e-14
        return max(self.tol, finest) if self.stop == "optimum" and self.tol else finest
