"""The automatic learner of a stream: one step on each row, in the time of its stored values.

With g the loss's derivative, x a row less the columns' centers and s each column's scale, it is

    w -= g r x / (1 + |g| sum(r x^2) / distance),    r = rate / s^2.

The divisor makes the step implicit (Cheng et al., 2006), so the linear predictor moves by
less than the `distance` to its target. Each scale starts at the column's first |x|, and then

    s /= 1 - min(h x^2 / s^2, 1)^2 / 4,    h = min(|g| / mean(|g|), 1).

To first order that adds (h x^2)^2 to s^4. So r falls as 1 / sqrt(rows), as in AdaGrad (Duchi, Hazan
and Singer, 2011), but as 1 / sum(x^2) on a long tail, as in Newton's method; and X's units cancel.
Since a step comes before its row widens the scales, and widens them by a third at most, a
coefficient that proves far too large is put right at once, and an outlier freezes no column.

Only columns that most rows have a value in get a center. A coefficient gets the penalty of the rows
that lack its column when it is next read, as one proximal step.
"""

from collections.abc import Callable
from functools import cache
from math import ceil
from typing import Any, NamedTuple

import numpy as np

from .._data.matrix import Array, reciprocal
from .._data.moments import Moments
from .._data.plain import Rows
from .._objective.links import Logistic, Margin, Multinomial, Tweedie
from .._objective.penalty import Penalty
from .._solvers.settings import Settings
from . import layout as at

_LEAST_ROOM = 256  # for centred columns
_FOURTH_MOMENT = 2.0  # the mean of (h x^2)^2, for a standard normal column
_CACHE_LINE = 8  # floats
_FAMILIES = {
    Tweedie: at.TWEEDIE,
    Logistic: at.LOGISTIC,
    Margin: at.MARGIN,
    Multinomial: at.MULTINOMIAL,
}
_NO_VALUES = Rows(np.empty(0), np.empty(0, np.int32), np.zeros(2, np.int64), 1)


class Adaptive(NamedTuple):
    """All that the steps carry from row to row. Only `learn` changes an array, which is `table`.

    Attributes
    ----------
    table : array with a row for each column of X
        A `layout.COLUMN` for each target.
    totals : array
        The other records; see `layout.records`.
    strengths : array of shape (n_targets, 1 or n_features, 2)
        Of L1 and L2.
    """

    table: Array
    totals: Array
    strengths: Array

    @classmethod
    def blank(cls, d: int, n_targets: int, rows: Rows, settings: Settings, seed: int) -> Adaptive:
        """For a stream that starts with these rows."""
        longest = np.diff(rows.indptr).max() if len(rows.indptr) else d
        room = min(max(2 * longest, _LEAST_ROOM), d) * settings.fit_intercept
        totals = np.zeros(at.STREAM_SIZE + n_targets * at.TARGET_SIZE + room * at.CENTRED_SIZE)
        learner = cls(_zeros(d, n_targets), totals, np.zeros((n_targets, 1, 2)))
        for name, value in (_loss_fields(settings) | {"seed": seed % 2**32}).items():
            learner.stream[name] = value
        return learner

    def resumed(self, params: Array, moments: Moments, rows: Rows, loss: Any) -> Adaptive:
        """A blank learner, as if it had come to `params` on rows that had these moments."""
        (stream, targets, centred), columns, d = self._records, self._columns, len(self.table)
        n, mean, std = ceil(moments.n_rows), moments.mean[:d], moments.std[:d]
        size = np.hypot(mean, std)
        # The share of rows with a value is taken to be what it would be if those were all equal.
        density = np.maximum((mean * reciprocal(size)) ** 2 if len(rows.indptr) else 1.0, 1 / n)
        density = np.where(size > 0, density, 0.0)
        full = np.flatnonzero(density > 0.5)[: len(centred)]
        size[full] = std[full]
        used = np.flatnonzero(density)
        scale = size[used] * (_FOURTH_MOMENT * n / density[used]) ** 0.25
        columns["inverse_scale"][used] = reciprocal(scale)[:, None]
        columns["count"][used, 0], columns["seen"][used, 0] = n * density[used], n
        columns["seen"][full, 0] = -1 - np.arange(len(full))
        centred["column"][: len(full)], centred["center"][: len(full)] = full, mean[full]

        stream["rows"], stream["mean_weight"] = n, moments.total / moments.n_rows
        stream["mean_count"], stream["n_centred"] = 1 + density.sum(), len(full)
        targets["y_mean"] = targets["previous"] = moments.mean[d : d + len(targets)]
        targets["y_std"], targets["damping"] = moments.std[d : d + len(targets)], 1.0
        targets["spread"] = targets["y_std"]
        if not loss.robust:  # as before any learning, which makes the next steps gentle
            for k, own in enumerate(targets):
                fitted = loss.fitted(moments, d + k) if loss.has_offset else None
                unit = fitted.typical_curvature(0.0) / fitted.mean if fitted else 1.0
                own["slope"] = unit * own["y_std"]
            targets["distance"] = targets["y_std"] if loss.of_residual else 1.0
            targets["n_first"] = at.N_FIRST
        return self.with_params(params)

    def learn(self, rows: Rows, y: Array, weight: Array, journal: Array) -> Adaptive | None:
        """Step on each row; None if one is unfit for that. `undo` takes the steps back."""
        state = (self[0], self[1].copy(), self[2])
        if _kernels().learn(rows[0], rows[1], rows[2], y, weight, *state, journal):
            return tuple.__new__(Adaptive, state)
        self.undo(journal)
        return None

    def new_journal(self, rows: Rows) -> Array:
        """Room for what `learn` is about to overwrite."""
        d, width = self[0].shape
        journal = np.empty(1 + min(len(rows[0]) + len(self[1]), d) * (width + 1))
        journal[0] = 0
        return journal

    def undo(self, journal: Array) -> None:
        positions, saved = at.journal_parts(journal, self.table.shape[1])
        self.table[positions[: int(journal[0])].astype(np.intp)] = saved[: int(journal[0])]

    def predict(self, rows: Rows) -> Array | None:
        """X w + b, with each row's targets side by side; None unless that is finite."""
        eta = np.empty(rows[3] * len(self[2]))
        return eta if _kernels().predict(rows[0], rows[1], rows[2], *self, eta) else None

    def coef(self, pending: int = 1) -> Array:
        """A row for each target; without the last row's penalty, if none is `pending`."""
        coef = np.empty((len(self.strengths), len(self.table)))
        _kernels().coefficients(*self, self.stream["rows"] + pending, coef)
        return coef

    def intercept(self) -> Array:
        eta = np.empty(len(self.strengths))
        _kernels().predict(*_NO_VALUES[:3], *self, eta)
        return eta

    def params(self) -> Array:
        """A [coef, intercept] for each target."""
        return np.column_stack([self.coef(), self.intercept()])

    def costs(self) -> Array:
        """The mean loss of the last call's rows, each before its own step."""
        return self.targets["loss"].sum(keepdims=True)

    def epsilons(self) -> Array:
        return self.targets["epsilon"].copy()

    def moments(self) -> Moments:
        """About those of the rows so far."""
        (stream, targets, _), columns, d = self._records, self._columns[:, 0], len(self.table)
        n_rows = 1 / max(1 / stream["rows"], stream["fading"])
        mean, std = np.zeros((2, d + self.n_columns))
        mean[self._centred_columns] = self._centers
        density = columns["count"] / stream["rows"]
        std[:d] = reciprocal(columns["inverse_scale"]) * (density / _FOURTH_MOMENT / n_rows) ** 0.25
        mean[d : d + len(targets)], std[d : d + len(targets)] = targets["y_mean"], targets["y_std"]
        return Moments(n_rows * stream["mean_weight"], n_rows, mean, std)

    def with_params(self, params: Array) -> Adaptive:
        """With this [coef, intercept] for each target. What is the same keeps every digit."""
        coef = params[:, :-1]
        changed = np.flatnonzero((coef != self.coef()).any(axis=0))
        if not len(changed) and np.array_equal(params[:, -1], self.intercept()):
            return self
        new = self._with_coef(changed, coef)
        new.targets["intercept"] = params[:, -1] + coef[:, self._centred_columns] @ self._centers
        return new

    def with_settings(self, settings: Settings, penalties: list[Penalty]) -> Adaptive:
        """With other settings for the same loss, and with each target's penalty."""
        width = max(np.size(each) for penalty in penalties for each in penalty[:2])
        strengths = np.empty((len(penalties), width, 2))
        for own, penalty in zip(strengths, penalties, strict=True):
            own[:, 0], own[:, 1] = penalty[:2]
        lowest = settings.penalty.lowest
        is_same = np.array_equal(strengths, self.strengths) and lowest == self.stream["lowest"]
        if self.stream["is_penalised"] and not is_same:  # the rows so far have had the old one
            new = self._with_coef(np.flatnonzero(self._columns["seen"][:, 0]), self.coef(pending=0))
        else:
            new = self._replace(totals=self.totals.copy())
        stream = new.stream
        stream["is_penalised"], stream["lowest"] = settings.penalty.active, lowest
        stream["fading"] = 1 - settings.remaining(1)
        stream["shuffle"] = settings.shuffle and not settings.half_life  # or else order matters
        return new._replace(strengths=strengths)

    def serves(self, settings: Settings) -> bool:
        """Whether these have the same loss and intercept, so that its sums still hold."""
        fields = _loss_fields(settings)
        if settings.epsilon is None and self.stream["epsilon_source"] == at.KEPT:
            fields["epsilon_source"] = at.KEPT
        return all(np.all(self.stream[name] == value) for name, value in fields.items())

    def carried(self, carry: Callable[[Array], Array]) -> Adaptive:
        """For other columns, as by `Encoding.carried`. It needs `with_params` next."""
        sources = carry(np.arange(1.0, len(self.table) + 1)).astype(np.intp) - 1
        table, strengths = _zeros(len(sources), len(self.strengths)), self.strengths
        table[:] = carry(self.table.T).T
        end = len(self.totals) - len(self._records[2]) * at.CENTRED_SIZE
        room = np.zeros(len(sources) * at.CENTRED_SIZE * int(self.stream["has_intercept"]))
        if strengths.shape[1] > 1:
            strengths = np.ascontiguousarray(strengths[:, sources])
        new = Adaptive(table, np.append(self.totals[:end], room), strengths)
        (stream, _, centred), seen = new._records, new._columns["seen"][:, 0]
        full = np.flatnonzero(seen < 0)
        centred["center"][: len(full)] = self._centers[-1 - seen[full].astype(np.intp)]
        centred["column"][: len(full)], stream["n_centred"] = full, len(full)
        seen[full] = -1 - np.arange(len(full))
        return new

    def to_plain(self) -> dict[str, Any]:
        """To be stored: a copy of the columns that have been used, and the rest as it is."""
        used = np.flatnonzero(self._columns["seen"][:, 0])
        return self._asdict() | {"table": self.table[used], "used": used, "d": len(self.table)}

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> Adaptive:
        table = _zeros(plain["d"], len(plain["strengths"]))
        table[plain["used"]] = plain["table"]
        return cls(table, np.array(plain["totals"]), np.array(plain["strengths"]))

    @property
    def mean_error(self) -> float:
        """None is kept, since `moments` are only estimates."""
        return 0.0

    @property
    def stream(self) -> Any:
        return self._records[0]

    @property
    def targets(self) -> Array:
        return self._records[1]

    @property
    def n_columns(self) -> int:
        """Of y, where a log link has one for the offset."""
        return len(self.strengths) + int(self.stream["family"] == at.TWEEDIE)

    @property
    def _records(self) -> tuple[Any, Array, Array]:
        streams, targets, centred = at.records(self.totals, len(self.strengths))
        return streams[0], targets, centred

    @property
    def _columns(self) -> Array:
        return self.table.view(at.COLUMN)

    @property
    def _centred_columns(self) -> Array:
        return self._records[2]["column"][: int(self.stream["n_centred"])].astype(np.intp)

    @property
    def _centers(self) -> Array:
        return self._records[2]["center"][: int(self.stream["n_centred"])]

    def _with_coef(self, changed: Array, coef: Array) -> Adaptive:
        new = Adaptive.from_plain(self.to_plain())
        new._columns["coef"][changed], seen = coef[:, changed].T, new._columns["seen"][:, 0]
        seen[changed[seen[changed] >= 0]] = self.stream["rows"]
        return new


def _loss_fields(settings: Settings) -> dict[str, Any]:
    """The fields of `layout.STREAM` that cannot change while a learner lasts."""
    loss, constants = settings.loss, np.zeros(at.STREAM["constants"].shape)
    own = () if loss.joint else loss.formula()[2]
    constants[: len(own)] = own
    return {
        "has_intercept": settings.fit_intercept,
        "family": _FAMILIES.get(type(loss), at.RESIDUAL),
        "is_robust": loss.robust,
        "epsilon_source": at.TRACKED if settings.epsilon is None else at.GIVEN,
        "constants": constants,
    }


def _zeros(d: int, n_targets: int) -> Array:
    """Room for a `table`, in which no record straddles two cache lines."""
    size = d * n_targets * at.COLUMN_SIZE
    memory = np.zeros(size + _CACHE_LINE)
    first = -(memory.ctypes.data // memory.itemsize) % _CACHE_LINE
    return memory[first : first + size].reshape(d, -1)


@cache
def _kernels() -> Any:
    from . import adaptive_kernels

    return adaptive_kernels
