"""What every estimator shares, whatever it predicts: parameters, storage, all-or-nothing fits."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._data.encoding import Encoding, Rules
from .._data.inputs import read_dataset
from .._data.matrix import Array
from .._data.memory import require_memory
from .._data.prediction import Predictor
from .._data.reading import Reading
from .._data.source import Source
from .._data.survey import positions_of
from .._objective.losses import Loss
from .._objective.penalty import Penalty
from .._solvers.problem import Problem, prepare
from .._solvers.settings import Settings
from .parameters import (
    AUTO,
    COLUMNS,
    COUNT,
    FLAG,
    FRACTION,
    NONE,
    NOT_NEGATIVE,
    POSITIVE,
    RANDOM_STATE,
    STRENGTHS,
    WHOLE,
    check_parameters,
    one_of,
    parameter,
    read_strengths,
    rules_of,
)
from .steps import Steps
from .stored import (
    FORMAT_VERSION,
    encoding_from_plain,
    encoding_to_plain,
    migrated,
    with_integer_labels,
    with_levels_as,
)

_TOL, _SLOW_TOL = 1e-6, 1e-4  # the second for descents that gain digits only slowly


@dataclass(eq=False, repr=False)
class LinearModel(Steps, BaseEstimator, ABC):
    """A linear model, with every parameter of its descent but the loss and the learning rate."""

    solver: str = parameter("auto", one_of("auto", "batch", "minibatch", "stochastic"))
    _: KW_ONLY
    batch_size: int | None = parameter(None, NONE | COUNT)
    tol: float | str | None = parameter("auto", AUTO | NONE | NOT_NEGATIVE)
    stop: str = parameter("optimum", one_of("optimum", "loss_change", "loss"))
    max_iter: int = parameter(1000, COUNT)
    l1: Any = parameter(0.0, STRENGTHS)
    l2: Any = parameter("auto", AUTO | STRENGTHS)
    scale_penalty: bool | str = parameter("auto", AUTO | FLAG)
    positive: bool = parameter(False, FLAG)
    fit_intercept: bool = parameter(True, FLAG)
    categorical: Any = parameter("auto", AUTO | COLUMNS)
    missing: str = parameter("error", one_of("error", "indicator"))
    average: bool = parameter(False, FLAG)
    init: str = parameter("zeros", one_of("zeros", "random"))
    half_life: float | None = parameter(None, NONE | POSITIVE)
    early_stopping: bool = parameter(False, FLAG)
    validation_fraction: float = parameter(0.1, FRACTION)
    n_iter_no_change: int = parameter(5, COUNT)
    shuffle: bool = parameter(True, FLAG)
    warm_start: bool = parameter(False, FLAG)
    random_state: int | np.random.RandomState | None = parameter(None, NONE | WHOLE | RANDOM_STATE)
    verbose: int = parameter(0, WHOLE | FLAG)

    @property
    def penalty(self) -> str:
        """The kind of penalty, by which ``SelectFromModel`` knows to keep what L1 has kept."""
        l1 = vars(self).get("l1_", self.l1)
        return "l1" if isinstance(l1, dict) or np.any(l1) else "l2"

    @property
    def _is_fitted(self) -> bool:
        return "coef_" in vars(self) or "_learner" in vars(self)

    @property
    def coef_names_(self) -> Array:
        """A name for each entry of ``coef_``, such as "city=Oslo"."""
        if not self._is_fitted:
            raise AttributeError("The model has no coef_names_ until it is fitted.")
        if encoding := self._fitted_encoding():
            return np.array(encoding.names, dtype=object)
        return np.array(self._input_names(), dtype=object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self.missing == "indicator"
        return tags

    def __getstate__(self) -> dict[str, Any]:
        # skops writes a dict as JSON, whose keys cannot be None, booleans or dates.
        return with_integer_labels(with_levels_as(list, super().__getstate__()))

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(with_levels_as(positions_of, migrated(state)))

    @abstractmethod
    def _loss(self) -> tuple[Loss, float | None]:
        """The loss and its epsilon, which is None if the data has to set it."""

    @abstractmethod
    def _targets(self, again: bool) -> Any:
        """How to read y: afresh, or `again` as before."""

    def _keep_targets(self, targets: Any, flat: bool) -> bool:
        """Take note of how y was read, and tell whether ``coef_`` has one dimension."""
        return flat

    def _solver(self) -> str:
        if self.solver != "auto":
            return self.solver
        return "batch" if self.batch_size is None else "minibatch"

    def _settings(self, has_rate: bool, rows: Source) -> Settings:
        """Check the parameters, also against the columns, and resolve those that say "auto"."""
        steps = self._step_settings(has_rate)
        textbook = steps["textbook"]
        (loss, epsilon), solver, tol = self._loss(), self._solver(), self.tol
        if isinstance(tol, str):
            slow = not loss.smooth or (solver != "batch" and textbook)
            tol = _SLOW_TOL if slow and self.stop == "optimum" else _TOL
        names = vars(self).get("feature_names_in_")
        shape = loss.n_targets(rows.n_targets), rows.n_features
        require_memory(*shape, "coef_ would hold {} x {} values", "Use fewer columns or targets.")
        automatic = isinstance(self.l2, str)
        l1 = read_strengths("l1", self.l1, names, shape, rows.encoding)
        l2 = read_strengths("l2", 0.0 if automatic else self.l2, names, shape, rows.encoding)
        has_l1 = np.count_nonzero(l1) > 0
        choose_l2, asked = automatic and not (textbook or has_l1), self.scale_penalty
        values = vars(self) | {
            "loss": loss,
            "epsilon": epsilon,
            "penalty": Penalty.of(l1, l2, self.positive),
            "choose_l2": choose_l2,
            "unitless": (False, choose_l2) if isinstance(asked, str) else (asked, asked),
            **steps,
            "solver": solver,
            "tol": tol and float(tol),
            "batch_size": int(self.batch_size)
            if solver == "minibatch" and self.batch_size
            else None,
            "average": self.average and not has_l1,  # it would blur the zeros that L1 is for
        }
        return Settings._make(map(values.__getitem__, Settings._fields))

    def _reading(self, again: bool = False, earlier: Encoding | None = None) -> Reading:
        """Check the parameters, and say how to read X and y."""
        check_parameters(vars(self), rules_of(type(self)))
        return Reading(Rules(self.categorical, self.missing, earlier), self._targets(again))

    def _input_names(self) -> list[Any]:
        names = vars(self).get("feature_names_in_")
        return [f"x{j}" for j in range(self.n_features_in_)] if names is None else names.tolist()

    def _fitted_encoding(self) -> Encoding | None:
        return encoding_from_plain(vars(self).get("_encoding"))

    def _keep_encoding(self, encoding: Encoding | None, moments: Any) -> None:
        """Record the encoding of the training rows, which have these moments."""
        means = encoding and moments.mean[: encoding.starts[-1]].copy()
        self._encoding = encoding_to_plain(encoding, means)

    def _coefficients(self) -> tuple[Array, Any]:
        """``coef_`` and ``intercept_``, read in a way that adds no attribute."""
        return self.coef_, self.intercept_

    def _linear_predictor(self, X: Any) -> Array | None:
        """X w + b, if the model has a faster way to it than by ``coef_``."""
        return None

    def _predictor(self) -> Predictor:
        if not self._is_fitted:
            check_is_fitted(self, "coef_")
        coef, intercept = self._coefficients()
        if not (plain := vars(self).get("_encoding")):
            return Predictor(coef, intercept, None)
        encoding: Any = encoding_from_plain(plain)
        params = encoding.centred(self._params(), plain["means"])
        params = params[0] if coef.ndim == 1 else params
        return Predictor(params[..., :-1], params.T[-1], encoding)

    def _read_dataset(
        self, dataset: Any, target: Any, features: Any, weight: Any, offset: Any
    ) -> Source:
        rows: Any = read_dataset(
            dataset, target, features, weight, bool(self.verbose), self._reading(), offset
        )
        self.n_features_in_ = len(rows.inputs)
        self.feature_names_in_ = np.array(rows.inputs, dtype=object)
        return rows

    def _prepare(
        self, rows: Source, settings: Settings, seed: int, held_out: Source | None = None
    ) -> list[Problem]:
        if self.early_stopping and held_out is None:
            rows, held_out = rows.split(self.validation_fraction, seed, is_classifier(self))
        return prepare(rows, settings, held_out)

    def _params(self) -> Array | None:
        """The fitted [coef, intercept] of each target."""
        if not self._is_fitted:
            return None
        coef, intercept = self._coefficients()
        coef = np.atleast_2d(coef)
        params = np.empty((len(coef), coef.shape[1] + 1))
        params[:, :-1], params[:, -1] = coef, intercept
        return params

    def _adopt(self, attributes: dict[str, Any]) -> None:
        """Replace what the last descent reported."""
        for name in ("coef_path_", "intercept_path_", "step_loss_curve_", "validation_loss_curve_"):
            self.__dict__.pop(name, None)
        self.__dict__.update(attributes, _format_version=FORMAT_VERSION)

    @contextmanager
    def _all_or_nothing(self) -> Iterator[Callable[[Callable[[], None]], None]]:
        """Leave the estimator as it was if anything fails or is interrupted.

        It gives a function to which to hand the undoing of any change to an array.
        """
        before = dict(vars(self))
        undoings: list[Callable[[], None]] = []
        try:
            # Overflow is found in the results, where its cause can be named.
            with np.errstate(all="ignore"):
                yield undoings.append
        except BaseException:
            for undo in reversed(undoings):
                undo()
            self.__dict__.clear()
            self.__dict__.update(before)
            raise
