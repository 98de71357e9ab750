"""`partial_fit`, and the attributes of a model that a compiled learner is teaching.

A call is checked in full until one has passed with the parameters as they are. After that, rows
that need no conversion go straight to the learner, and only what it refuses is checked again.
"""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, Self, cast

import numpy as np

from .._data.encoding import Encoding, of_numbers
from .._data.inputs import check_columns, read_offset, read_table, read_weights
from .._data.matrix import Array
from .._data.plain import FLOAT, NO_WEIGHTS, is_other_sparse, plain_rows
from .._data.schema import is_single, read_features
from .._data.table import Table
from .._solvers.fit import Result
from .._solvers.settings import Settings
from .._streams.adaptive import Adaptive
from .._streams.adaptive_pass import learn_adaptively, ready_learner
from .._streams.online import is_exact, learn, rotated_in
from .._streams.recursive import Recursive
from .._streams.state import OnlineState, reencoded
from .base import LinearModel
from .parameters import draw_seed
from .report import fitted_attributes, pass_attributes, warn_if_short
from .stored import from_plain, to_plain

_ON_DEMAND = frozenset(("coef_", "intercept_", "loss_curve_", "epsilon_"))
_LEARNERS: dict[str, Any] = {"adaptive": Adaptive, "recursive": Recursive}
_FEW_VALUES = 4096  # of a dense X, whose product costs less than the checks before NumPy's


class Streaming(LinearModel):
    """A linear model that can learn from more rows.

    Attributes
    ----------
    _learner : Adaptive, Recursive or None
        While there is one, the attributes `_ON_DEMAND` are worked out when they are first read, and
        `_flat` tells whether ``coef_`` has one dimension.
    _shortcut : tuple or None
        None unless the parameters are those of the last call, so any assignment withdraws it. If
        the next call may skip the checks, it has y's columns, and whether those are y as it comes.
    """

    _learner: Any = None
    _shortcut: Any = None
    _flat: bool
    _rate: Any

    @cached_property
    def coef_(self) -> Array:
        return self._by_target(self._taught("coef_").coef())

    @cached_property
    def intercept_(self) -> Any:
        return self._by_target(self._taught("intercept_").intercept())

    @cached_property
    def loss_curve_(self) -> Array:
        return self._taught("loss_curve_").costs()

    @cached_property
    def epsilon_(self) -> Any:
        if "classes_" in vars(self):
            raise AttributeError("A classifier has no epsilon_.")
        return self._by_target(self._taught("epsilon_").epsilons())

    def __setattr__(self, name: str, value: Any) -> None:
        self.__dict__.pop("_shortcut", None)
        super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if isinstance(self._learner, Adaptive):  # whose coef_ would have every column
            state = {name: value for name, value in state.items() if name not in _ON_DEMAND}
        if self._learner:
            state["_learner"] = type(self._learner).__name__.lower(), self._with_edits().to_plain()
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if self._learner:
            kind, plain = self._learner
            self.__dict__["_learner"] = _LEARNERS[kind].from_plain(plain)

    def _partial_fit(self, X: Any, y: Any, weight: Any, offset: Any, classes: Any = None) -> Self:
        if self._shortcut and classes is None and self._took_shortcut(X, y, weight, offset):
            return self
        is_first, is_unchanged = not self._is_fitted, self._shortcut is not None
        with self._all_or_nothing() as on_failure:
            if classes is not None:
                self._set_classes(classes)
            if earlier := self._earlier_encoding(X):
                check_columns(self, X, reset=False)
            table, flat = read_table(X, y, weight, self._reading(True, earlier), offset)
            targets, table = table.targets, table.without_weightless()
            if not table.n_rows:
                return self
            flat = self._keep_targets(targets, flat)
            check_columns(self, X, reset=is_first)
            settings = self._settings(self._rate is not None, table)
            if not is_first:
                self._check_targets(table, settings)
                flat = self._flat if self._learner else self.coef_.ndim == 1
            results: list[Result] = []
            if not (is_unchanged and self._rotated_in(table, settings, flat)):
                results = self._learn(table, settings, earlier, flat, on_failure)
            self._shortcut = self._next_shortcut(table, settings)
        if self.stop_reason_ == "rounding":
            warn_if_short(results, settings, self._rate)
        return self

    def _set_classes(self, classes: Any) -> None:
        raise NotImplementedError

    def _check_targets(self, table: Table, settings: Settings) -> None:
        """Refuse a y that is not like the earlier ones."""
        if learner := self._learner:
            known, n_columns = len(learner.intercept()), learner.n_columns
        else:
            known, d = np.atleast_2d(self.coef_).shape
            n_columns = len(self._online_state["moments"]["mean"]) - d
        if (n_targets := settings.loss.n_targets(table.n_targets)) != known:
            raise ValueError(f"y has {n_targets} targets, but earlier had {known}.")
        if n_columns != table.n_targets:  # a log link keeps a column for the offset
            raise ValueError(
                "partial_fit cannot go on between a loss with a log link and one without, since "
                "their coefficients are in different units. Call fit, or start with a clone of the "
                "model."
            )

    def _rotated_in(self, table: Table, settings: Settings, flat: bool) -> bool:
        """Go on in the exact mode without a full solve, if that can be done."""
        if (self.stop_reason_, self.n_iter_) != ("optimum", 1) or self._encoding:
            return False
        state = from_plain(self._online_state)
        if not (found := rotated_in(table, state, self._learner, self.l2_, settings)):
            return False
        learner, state, l2 = found
        self._adopt(
            {"_learner": learner, "_flat": flat, "_online_state": to_plain(state), "l2_": l2}
        )
        return True

    def _learn(
        self,
        table: Table,
        settings: Settings,
        earlier: Encoding | None,
        flat: bool,
        on_failure: Callable[[Any], None],
    ) -> list[Result]:
        state, learner, params = self._so_far(table, earlier)
        results: list[Result] = []
        if settings.textbook or is_exact(table, state, settings):
            params = learner.params() if learner else params
            state = state.with_moments_of(learner)
            results, state = learn(table, state, params, settings, self._rate)
            attributes = fitted_attributes(results, flat)
        else:
            learner, state, penalties = ready_learner(table, state, learner, params, settings)
            learner, path, costs = learn_adaptively(table, learner, settings, on_failure)
            attributes = pass_attributes(penalties, path, costs, flat)
            attributes |= {"_learner": learner, "_flat": flat}
        self._keep_encoding(table.encoding, state.moments)
        self._adopt(attributes | {"_online_state": to_plain(state)})
        return results

    def _so_far(
        self, table: Table, earlier: Encoding | None
    ) -> tuple[OnlineState, Adaptive | None, Array | None]:
        """The state, and the adaptive learner or the parameters, for the columns of these rows."""
        if not self._is_fitted:
            return OnlineState(draw_seed(self.random_state)), None, None
        state = from_plain(self._online_state)
        if not isinstance(self._learner, Adaptive):
            state, params = state.with_moments_of(self._learner), self._params()
            if earlier:
                state, params = reencoded(state, cast(Array, params), earlier, table.encoding)
            return state, None, params
        learner = self._with_edits()
        if earlier:
            state = state.with_moments_of(learner)
            state, params = reencoded(state, learner.params(), earlier, table.encoding)
            learner = learner.carried(table.encoding.carried(earlier)).with_params(params)
        return state, learner, None

    def _earlier_encoding(self, X: Any) -> Encoding | None:
        """The encoding so far. Rows of plain numbers have had none, and get one once X needs it."""
        if not self._is_fitted or self._encoding or not self._reading(True).of(X).features:
            return self._fitted_encoding()
        moments: Any = from_plain(self._online_state).with_moments_of(self._learner).moments
        return of_numbers(self._input_names(), moments.mean, moments.total)

    def _next_shortcut(self, table: Table, settings: Settings) -> tuple[Any, ...] | None:
        if any(isinstance(each, Mapping) or np.ndim(each) for each in (self.l1, self.l2)):
            return None  # since those could be changed in place
        state = self._online_state
        is_alone = self._learner and not (
            state["moments"] or state["census"] or settings.store_path
        )
        is_plain = isinstance(self.categorical, str) and "feature_names_in_" not in vars(self)
        return (table.n_targets, settings.loss.of_residual) if is_alone and is_plain else ()

    def _took_shortcut(self, X: Any, y: Any, weight: Any, offset: Any) -> bool:
        """Learn without the checks. If that cannot be done, nothing has changed."""
        own = self.__dict__
        rows = plain_rows(X, own["n_features_in_"])
        if rows is None or (type(y) is not np.ndarray and type(y) is not list):
            return False
        y, (n_columns, is_numbers) = np.asarray(y), own["_shortcut"]
        if not 0 < y.ndim <= 1 + is_numbers or len(y) != rows[3]:
            return False
        if is_numbers and y.dtype is FLOAT and weight is None and offset is None:
            y, weight = y.ravel()[:, None] if y.ndim == 1 else np.ascontiguousarray(y), NO_WEIGHTS
        elif found := self._read_targets(y, weight, offset):
            y, weight = found
        else:
            return False
        if y.shape[1] != n_columns:
            return False

        before, is_read = own["_learner"], not _ON_DEMAND.isdisjoint(own)
        learner = self._with_edits() if is_read else before
        journal = learner.new_journal(rows)
        try:
            if (taught := learner.learn(rows, y, weight, journal)) is None:
                return False
            if is_read:
                kept = {name: value for name, value in own.items() if name not in _ON_DEMAND}
                object.__setattr__(self, "__dict__", kept)
            self.__dict__["_learner"] = taught
        except BaseException:
            learner.undo(journal)
            own["_learner"] = before
            object.__setattr__(self, "__dict__", own)
            raise
        return True

    def _read_targets(self, y: Array, weight: Any, offset: Any) -> tuple[Array, Array] | None:
        """The columns of y and the weights; None if they are wrong, or if a row has no weight."""
        try:
            given = read_offset(offset, len(y)), read_weights(weight, len(y))
            y, weight = self._targets(True).read(y, *given)
        except ValueError:  # the checks know more of the cause
            return None
        weight = NO_WEIGHTS if weight is None else weight.ravel()
        return (np.ascontiguousarray(y), weight) if weight.all() else None

    def _linear_predictor(self, X: Any) -> Array | None:
        own = self.__dict__
        is_taught = "_learner" in own and "coef_" not in own  # which the user may have edited
        if not is_taught or "feature_names_in_" in own or own["_encoding"]:
            return None
        if type(X) is np.ndarray:
            if X.size > _FEW_VALUES:
                return None
        elif is_other_sparse(X):
            X = read_features(X).values
        if (rows := plain_rows(X, own["n_features_in_"])) is None:
            return None
        learner = own["_learner"]
        if (eta := learner.predict(rows)) is None:
            return None
        if not own["_flat"]:
            eta = eta.reshape(rows[3], -1)
        if "intercept_" in own:
            eta += own["intercept_"] - learner.intercept()
        return eta.astype(np.float32) if is_single(rows[4]) else eta

    def _coefficients(self) -> tuple[Array, Any]:
        if not self._learner:
            return super()._coefficients()
        own, learner = vars(self), self._learner
        coef = own["coef_"] if "coef_" in own else self._by_target(learner.coef())
        return coef, own.get("intercept_", self._by_target(learner.intercept()))

    def _adopt(self, attributes: dict[str, Any]) -> None:
        for name in (*_ON_DEMAND, "_learner", "_flat", "_shortcut"):
            self.__dict__.pop(name, None)
        super()._adopt(attributes)

    def _taught(self, name: str) -> Any:
        if not self._learner:
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return self._learner

    def _by_target(self, values: Array) -> Any:
        return values[0] if self._flat else values

    def _with_edits(self) -> Any:
        """The learner, with whatever the user has done to ``coef_`` and ``intercept_``."""
        learner, own = self._learner, self.__dict__
        if isinstance(learner, Recursive):  # whose next minimum does not depend on them
            return learner
        if "coef_" in own or np.any(own.get("intercept_", own_b := learner.intercept()) != own_b):
            return learner.with_params(self._params())
        return learner
