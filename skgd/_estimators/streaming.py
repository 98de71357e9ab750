"""`partial_fit`, and the attributes of a model that the adaptive learner is teaching.

A call is checked in full until one has passed with the parameters as they are. After that, rows
that need no conversion go straight to a compiled loop, and only what it refuses is checked again.
"""

from collections.abc import Mapping
from functools import cached_property
from math import isfinite
from typing import Any, Self

import numpy as np

from .._data.encoding import Encoding, of_numbers
from .._data.inputs import check_columns, read_offset, read_table, read_weights
from .._data.matrix import Array
from .._data.plain import FLOAT, Rows, is_other_sparse, plain_rows
from .._data.schema import read_features
from .._data.table import Table
from .._solvers import layout as at
from .._solvers.adaptive import Learner
from .._solvers.fit import Result
from .._solvers.online import (
    OnlineState,
    exact_shortcut,
    few_exact_rows,
    is_adaptive,
    learn,
    learn_adaptively,
    ready_learner,
    reencoded,
)
from .._solvers.settings import Settings
from .base import LinearModel
from .parameters import draw_seed
from .report import fitted_attributes, pass_attributes, warn_if_short
from .stored import from_plain, to_plain

_ON_DEMAND = ("coef_", "intercept_", "loss_curve_", "epsilon_")
_FEW_ROWS = 64  # whose product costs less than the checks before it


class Streaming(LinearModel):
    """A linear model that can learn from more rows.

    Attributes
    ----------
    _learner : tuple or None
        The fields of a `Learner`, and whether ``coef_`` has one dimension. While there is one, the
        attributes `_ON_DEMAND` are worked out when they are first read.
    _shortcut : tuple or None
        What the next call needs to skip the checks: the exact mode's constants if any, y's columns,
        and whether those are y as it comes. Any assignment to the model withdraws it.
    """

    _learner: Any = None
    _shortcut: Any = None
    _rate: Any

    @cached_property
    def coef_(self) -> Array:
        return self._by_target(self._taught("coef_").coef())

    @cached_property
    def intercept_(self) -> Any:
        return self._by_target(self._taught("intercept_").intercept())

    @cached_property
    def loss_curve_(self) -> Array:
        return self._taught("loss_curve_").totals[:, at.LOSS].sum(keepdims=True)

    @cached_property
    def epsilon_(self) -> Any:
        if "classes_" in vars(self):
            raise AttributeError("A classifier has no epsilon_.")
        return self._by_target(self._taught("epsilon_").totals[:, at.EPSILON].copy())

    def __setattr__(self, name: str, value: Any) -> None:
        self.__dict__.pop("_shortcut", None)
        super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if self._learner:
            state["_learner"] = self._with_edits().packed() | {"flat": self._learner[1]}
            state = {name: value for name, value in state.items() if name not in _ON_DEMAND}
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if packed := self._learner:
            self.__dict__["_learner"] = tuple(Learner.unpacked(packed)), packed["flat"]

    def _partial_fit(self, X: Any, y: Any, weight: Any, offset: Any, classes: Any = None) -> Self:
        if self._shortcut and classes is None and self._took_shortcut(X, y, weight, offset):
            return self
        with self._all_or_nothing() as on_failure:
            if classes is not None:
                self._set_classes(classes)
            is_first, earlier = not self._is_fitted, self._earlier_encoding(X)
            if earlier:
                check_columns(self, X, reset=False)
            table, flat = read_table(X, y, weight, self._reading(True, earlier), offset)
            targets, table = table.targets, table.without_weightless()
            if not table.n_rows:
                return self
            flat = self._keep_targets(targets, flat)
            check_columns(self, X, reset=is_first)
            settings = self._settings(self._rate is not None, table)
            state, learner, params = self._so_far(table, settings, earlier)
            if not is_first:
                flat = self._learner[1] if self._learner else self.coef_.ndim == 1

            results: list[Result] = []
            exact = None
            if is_adaptive(table, state, settings):
                learner, state, penalties = ready_learner(table, state, learner, params, settings)
                learner, path, costs = learn_adaptively(table, learner, settings, on_failure)
                attributes = pass_attributes(penalties, path, costs, flat)
                attributes["_learner"] = tuple(learner), flat
                is_simple = state.moments is None and not settings.store_path
            else:
                if learner:
                    state, params = state.with_moments_of(learner, table), learner.params()
                results, state = learn(table, state, params, settings, self._rate)
                attributes = fitted_attributes(results, flat)
                exact = exact_shortcut(state, settings)
                is_simple = bool(exact) and self._is_settled(attributes)
            self._keep_encoding(table.encoding, state.moments)
            self._adopt(attributes | {"_online_state": to_plain(state)})
            if is_simple and not table.encoding and self._can_skip_checks():
                self._shortcut = (exact, table.n_targets, settings.loss.of_residual)
        if self.stop_reason_ == "rounding":
            warn_if_short(results, settings, self._rate)
        return self

    def _set_classes(self, classes: Any) -> None:
        raise NotImplementedError

    def _so_far(
        self, table: Table, settings: Settings, earlier: Encoding | None
    ) -> tuple[OnlineState, Learner | None, Array | None]:
        """The state, and either the learner or the parameters, for the columns of these rows."""
        if not self._is_fitted:
            return OnlineState(draw_seed(self.random_state)), None, None
        state, n_targets = from_plain(self._online_state), settings.loss.n_targets(table.n_targets)
        learner: Any = self._with_edits() if self._learner else None
        params: Any = None if learner else self._params()
        if (known := len(learner.totals if learner else params)) != n_targets:
            raise ValueError(f"y has {n_targets} targets, but earlier had {known}.")
        if earlier and learner:
            state = state.with_moments_of(learner, table)
            state, params = reencoded(state, learner.params(), earlier, table.encoding)
            return state, learner.carried(table.encoding.carried(earlier)).with_params(params), None
        if earlier:
            state, params = reencoded(state, params, earlier, table.encoding)
        return state, learner, params

    def _earlier_encoding(self, X: Any) -> Encoding | None:
        """The encoding so far. Rows of plain numbers have had none, and get one once X needs it."""
        if not self._is_fitted or self._encoding or not self._reading(True).of(X).features:
            return self._fitted_encoding()
        moments = from_plain(self._online_state).moments or self._taught().moments(0)
        return of_numbers(self._input_names(), moments.mean, moments.total)

    def _can_skip_checks(self) -> bool:
        """Not if X's columns must have names, or if a strength could be changed in place."""
        is_mutable = any(isinstance(s, Mapping) or np.ndim(s) for s in (self.l1, self.l2))
        is_plain = self.missing == "error" and isinstance(self.categorical, str)
        return is_plain and not is_mutable and "feature_names_in_" not in vars(self)

    @staticmethod
    def _is_settled(attributes: dict[str, Any]) -> bool:
        return attributes["stop_reason_"] == "optimum" and attributes["n_iter_"] == 1

    def _took_shortcut(self, X: Any, y: Any, weight: Any, offset: Any) -> bool:
        """Learn without the checks. If that cannot be done, nothing has changed."""
        own = self.__dict__
        rows = plain_rows(X, own["n_features_in_"])
        if rows is None or type(y) not in (np.ndarray, list):
            return False
        y, (exact, n_columns, is_numbers) = np.asarray(y), own["_shortcut"]
        if y.shape[:1] != (rows.n_rows,) or y.ndim > 1 + is_numbers or not y.size:
            return False
        if is_numbers and y.dtype is FLOAT and weight is None and offset is None:
            y = y.ravel().reshape(rows.n_rows, -1)
        else:
            given = read_offset(offset, rows.n_rows), read_weights(weight, rows.n_rows)
            if given[1] is not None and not given[1].all():
                return False
            try:
                y, weight = self._targets(True).read(y, *given)
            except ValueError:  # the checks know more of the cause
                return False
            if weight is not None and not weight.all():
                return False
            y, weight = np.ascontiguousarray(y), weight if weight is None else weight.ravel()
        if y.shape[1] != n_columns:
            return False
        if exact:
            return self._learned_exactly(rows, y, weight, exact)

        before = own["_learner"]
        learner = self._with_edits()
        journal = learner.new_journal(rows)
        try:
            if taught := learner.learn(rows, y, weight, journal):
                own["_learner"] = tuple(taught), before[1]
                if not own.keys().isdisjoint(_ON_DEMAND):
                    kept = {name: value for name, value in own.items() if name not in _ON_DEMAND}
                    object.__setattr__(self, "__dict__", kept)
        except BaseException:
            learner.undo(journal)
            own["_learner"] = before
            object.__setattr__(self, "__dict__", own)
            raise
        return taught is not None

    def _learned_exactly(self, rows: Rows, y: Array, weight: Any, constants: Any) -> bool:
        own = self.__dict__
        if not (found := few_exact_rows(own["_online_state"], rows, y, weight, *constants)):
            return False
        state, costs, params = found
        if own["coef_"].ndim == 1:
            coef, intercept = params[:-1], params[-1]
        else:
            params = params.reshape(y.shape[1], -1)
            coef, intercept = params[:, :-1], params[:, -1]
        # One call, which no interrupt can split.
        own.update(coef_=coef, intercept_=intercept, loss_curve_=costs, _online_state=state)
        return True

    def _linear_predictor(self, X: Any) -> Array | None:
        own = self.__dict__
        if "coef_" in own:
            is_plain = self._shortcut and "intercept_" in own
            return _few_predictions(X, own["coef_"], own["intercept_"]) if is_plain else None
        if not self._learner or own["_encoding"]:
            return None
        X = read_features(X).values if type(X) is not np.ndarray and is_other_sparse(X) else X
        if "feature_names_in_" in own or not (rows := plain_rows(X, own["n_features_in_"])):
            return None
        eta, flat = self._with_edits().predict(rows), self._learner[1]
        if eta is not None and not rows.is_double:
            eta = eta.astype(np.float32)
        return eta.ravel() if flat and eta is not None else eta

    def _coefficients(self) -> tuple[Array, Any]:
        if not self._learner:
            return super()._coefficients()
        own, learner = vars(self), self._taught()
        coef = own["coef_"] if "coef_" in own else self._by_target(learner.coef())
        return coef, own.get("intercept_", self._by_target(learner.intercept()))

    def _adopt(self, attributes: dict[str, Any]) -> None:
        for name in (*_ON_DEMAND, "_learner", "_shortcut"):
            self.__dict__.pop(name, None)
        super()._adopt(attributes)

    def _taught(self, name: str = "") -> Learner:
        if not self._learner:
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return Learner._make(self._learner[0])

    def _by_target(self, values: Array) -> Any:
        return values[0] if self._learner[1] else values

    def _with_edits(self) -> Learner:
        """The learner, with whatever the user has done to ``coef_`` and ``intercept_``."""
        learner, own = tuple.__new__(Learner, self._learner[0]), self.__dict__
        if "coef_" not in own and (
            "intercept_" not in own or np.all(own["intercept_"] == learner.intercept())
        ):
            return learner
        params = learner.params()
        params[:, :-1] = own.get("coef_", params[:, :-1])
        params[:, -1] = own.get("intercept_", params[:, -1])
        return learner.with_params(params)


def _few_predictions(X: Any, coef: Array, intercept: float) -> Array | None:
    """X w + b, if X is a few rows that need no conversion and that gives finite numbers."""
    if type(X) is not np.ndarray or X.dtype is not FLOAT or X.ndim != 2 or len(X) > _FEW_ROWS:
        return None
    if X.shape[1:] != coef.shape or not len(X) or not isfinite(np.vdot(X, X)):
        return None
    return X.dot(coef) + intercept
