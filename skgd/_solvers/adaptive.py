"""The automatic learner of a stream: one step on each row, in the time of its stored values.

With g the loss's derivative, x a row less the columns' centers, p each column's largest |x| so far
and G its sum of (g x)^2, a step is

    w -= g r x / (1 + c sum(r x^2)),   r = reach / (p sqrt(G N)).

The rates r are those of normalised AdaGrad (Ross, Mineiro and Langford, 2013), where N is the mean
of sum((x / p)^2), so the units of X cancel. `reach` is in the units of X w + b. The divisor makes
the step implicit on a parabola of curvature c, the loss's secant, so that it cannot overshoot.

Only columns that most rows store have a center. A coefficient gets the penalty of the rows that
lack its column when it is next read, as one proximal step.
"""

from collections.abc import Callable
from functools import cache
from math import ceil, expm1, log
from typing import Any, NamedTuple

import numpy as np

from .._data.matrix import Array, reciprocal
from .._data.moments import Moments
from .._data.plain import Rows
from .._objective.links import LinkLoss, Logistic, Margin, Multinomial, Tweedie
from .._objective.penalty import Penalty
from . import layout as at
from .settings import Settings

_LEAST_ROOM = 256  # for centred columns
_PEAK = 3.0  # standard deviations, for a column of which only the moments are known
_CACHE_LINE = 8  # floats
_FAMILIES = {
    Tweedie: at.TWEEDIE,
    Logistic: at.LOGISTIC,
    Margin: at.MARGIN,
    Multinomial: at.MULTINOMIAL,
}
_NO_WEIGHTS = np.empty(0)
_NO_VALUES = Rows(np.empty(0), np.empty(0, np.int32), np.zeros(2, np.int64), 1)


class Learner(NamedTuple):
    """All that the steps carry from row to row. See `layout.py`.

    Only `learn` writes to an array that it was given, which is `columns`.

    Attributes
    ----------
    strengths : array of shape (n_targets, 1 or n_features, 2)
        Of L1 and L2.
    """

    columns: Array
    centred: Array
    totals: Array
    options: Array
    strengths: Array
    seed: int

    @classmethod
    def blank(cls, d: int, n_targets: int, rows: Rows, options: Array, seed: int) -> Learner:
        """For a stream that starts with these rows."""
        longest = rows.indptr[1] - rows.indptr[0] if len(rows.indptr) else d
        room = min(max(2 * longest, _LEAST_ROOM), d) if options[at.HAS_INTERCEPT] else 0
        totals, strengths = np.zeros((n_targets, at.N_TOTALS)), np.zeros((n_targets, 1, 2))
        return cls(_zeros(d, n_targets), np.zeros((room, 4)), totals, options, strengths, seed)

    def resumed(self, params: Array, moments: Moments, rows: Rows, loss: Any) -> Learner:
        """A blank learner, as if it had come to `params` on rows that had these moments."""
        columns, centred, totals, d = *self[:3], len(self.columns)
        n, mean, std = max(ceil(moments.n_rows), at.N_FIRST), moments.mean[:d], moments.std[:d]
        is_full = abs(mean) > std if len(rows.indptr) else np.ones(d, bool)
        full = np.flatnonzero(is_full)[: len(centred)]
        size = np.hypot(mean, std)
        size[full] = std[full]
        used = np.flatnonzero(size)
        columns[used, at.PEAK :: at.N_FIELDS] = _PEAK * size[used, None]
        columns[used, at.SQUARES :: at.N_FIELDS] = n / _PEAK**2
        columns[used, at.SEEN], columns[full, at.SEEN] = n, -1 - np.arange(len(full))
        centred[: len(full)] = np.column_stack(np.broadcast_arrays(full, mean[full], 1.0, n))

        for k, own in enumerate(totals):
            own[at.Y_MEAN], own[at.Y_STD] = moments.mean[d + k], moments.std[d + k]
            own[at.OWN_SQUARES], own[at.DAMPING] = n, 1.0
            # The derivative's size before any learning, which makes the next steps gentle.
            if isinstance(loss, LinkLoss):
                fitted = loss.fitted(moments, d + k)
                own[at.UNIT] = fitted.typical_curvature(1.0) * min(fitted.spread(moments, d + k), 2)
            elif not loss.robust:
                own[at.UNIT] = loss.typical_curvature(0.0) * own[at.Y_STD]
        norm = 1 + len(rows.data) / rows.n_rows / (1 if len(rows.indptr) else _PEAK**2)
        totals[0, at.ROWS : at.FIRST] = n, moments.total / moments.n_rows, norm, len(full)
        return self.with_params(params)

    def learn(self, rows: Rows, y: Array, weight: Array | None, journal: Array) -> Learner | None:
        """Step on each row; None if one is unfit for that. `undo` takes the steps back."""
        state = (self.columns, self.centred.copy(), self.totals.copy(), *self[3:])
        weight = _NO_WEIGHTS if weight is None else weight
        if _kernels().learn(*rows[:3], y, weight, *state, journal):
            return tuple.__new__(Learner, state)
        self.undo(journal)
        return None

    def new_journal(self, rows: Rows) -> Array:
        """Room for what `learn` is about to overwrite."""
        d, width = self.columns.shape
        journal = np.empty((min(len(rows.data) + len(self.centred), d) + 2, width + 1))
        journal[0, 0] = 0
        return journal

    def undo(self, journal: Array) -> None:
        saved = journal[1 : 1 + int(journal[0, 0])]
        self.columns[saved[:, -1].astype(np.intp)] = saved[:, :-1]

    def predict(self, rows: Rows) -> Array | None:
        """X w + b, with a column for each target; None unless that is finite."""
        eta = np.empty((rows.n_rows, len(self.totals)))
        return eta if _kernels().predict(*rows[:3], *self[:5], eta) else None

    def coef(self, pending: int = 1) -> Array:
        """A row for each target; without the last row's penalty, if none is `pending`."""
        coef, t = np.empty((len(self.totals), len(self.columns))), self.totals[0, at.ROWS] + pending
        _kernels().coefficients(self.columns, *self[2:5], t, coef)
        return coef

    def intercept(self) -> Array:
        eta = np.empty((1, len(self.totals)))
        _kernels().predict(*_NO_VALUES[:3], *self[:5], eta)
        return eta[0]

    def params(self) -> Array:
        """A [coef, intercept] for each target."""
        return np.column_stack([self.coef(), self.intercept()])

    def moments(self, n_columns: int) -> Moments:
        """About those of the rows so far, whose y has so many columns."""
        columns, totals, d = self.columns, self.totals, len(self.columns)
        mean, std = np.zeros((2, d + max(n_columns, len(totals))))
        mean[self._centred_columns] = self.centred[: len(self._centred_columns), at.CENTER]
        shares = columns[:, at.SQUARES] * reciprocal(totals[0, at.OWN_SQUARES])
        std[:d] = columns[:, at.PEAK] * np.sqrt(shares)
        targets = slice(d, d + len(totals))
        mean[targets], std[targets] = totals[:, at.Y_MEAN], totals[:, at.Y_STD]
        n_rows = 1 / max(1 / totals[0, at.ROWS], self.options[at.FADING])
        return Moments(n_rows * totals[0, at.MEAN_WEIGHT], n_rows, mean, std)

    def with_params(self, params: Array) -> Learner:
        """With this [coef, intercept] for each target. What is the same keeps every digit."""
        coef, old = params[:, :-1], self.coef()
        changed = np.flatnonzero((coef != old).any(axis=0))
        if not len(changed) and np.array_equal(params[:, -1], self.intercept()):
            return self
        new, full = self._with_coef(changed, coef), self._centred_columns
        totals = self.totals.copy()
        centers = self.centred[: len(full), at.CENTER]
        totals[:, at.INTERCEPT] = params[:, -1] + coef[:, full] @ centers
        return new._replace(totals=totals)

    def with_settings(self, options: Array, epsilons: Any, penalties: list[Penalty]) -> Learner:
        """With other options for the same loss, and with each target's epsilon and penalty."""
        width = max(np.size(each) for penalty in penalties for each in penalty[:2])
        strengths, new = np.empty((len(penalties), width, 2)), self
        for own, penalty in zip(strengths, penalties, strict=True):
            own[:, 0], own[:, 1] = penalty[:2]
        is_same = np.array_equal(strengths, self.strengths)
        if self.totals[0, at.ROWS] and not (
            is_same and options[at.LOWEST] == self.options[at.LOWEST]
        ):
            # The rows so far have had the old penalty.
            new = self._with_coef(np.flatnonzero(self.columns[:, at.SEEN]), self.coef(pending=0))
        totals = self.totals.copy()
        if options[at.FINDS_EPSILON] != at.TRACKED and epsilons is not None:
            totals[:, at.EPSILON] = epsilons
        totals[:, at.FLOOR] *= options[at.FADING] > 0
        return new._replace(totals=totals, options=options, strengths=strengths)

    def serves(self, options: Array) -> bool:
        """Whether these are for the same loss and intercept, so that its sums still hold."""
        is_same = self.options == options
        return is_same[: at.FADING].all() and is_same[at.CONSTANTS :].all()

    def carried(self, carry: Callable[[Array], Array]) -> Learner:
        """For other columns, as by `Encoding.carried`. It needs `with_params` next."""
        sources = carry(np.arange(1.0, len(self.columns) + 1)).astype(np.intp) - 1
        columns, totals = _zeros(len(sources), len(self.totals)), self.totals.copy()
        columns[:] = carry(self.columns.T).T
        full = np.flatnonzero(columns[:, at.SEEN] < 0)
        room = len(sources) if self.options[at.HAS_INTERCEPT] else 0
        centred = np.zeros((room, 4))
        centred[: len(full)] = self.centred[-1 - columns[full, at.SEEN].astype(np.intp)]
        centred[: len(full), at.COLUMN], totals[0, at.N_CENTRED] = full, len(full)
        columns[full, at.SEEN] = -1 - np.arange(len(full))
        strengths = self.strengths
        if strengths.shape[1] > 1:
            strengths = np.ascontiguousarray(strengths[:, sources])
        return Learner(columns, centred, totals, self.options, strengths, self.seed)

    def packed(self) -> dict[str, Any]:
        """To be stored: a copy of the columns that have been used, and the rest as it is."""
        used = np.flatnonzero(self.columns[:, at.SEEN])
        return self._asdict() | {
            "columns": self.columns[used],
            "used": used,
            "d": len(self.columns),
        }

    @classmethod
    def unpacked(cls, packed: dict[str, Any]) -> Learner:
        columns = _zeros(packed["d"], len(packed["totals"]))
        columns[packed["used"]] = packed["columns"]
        centred, totals, options, strengths = (np.array(packed[name]) for name in cls._fields[1:5])
        return cls(columns, centred, totals, options, strengths, packed["seed"])

    @property
    def _centred_columns(self) -> Array:
        return self.centred[: int(self.totals[0, at.N_CENTRED]), at.COLUMN].astype(np.intp)

    def _with_coef(self, changed: Array, coef: Array) -> Learner:
        columns = Learner.unpacked(self.packed()).columns
        columns[changed, at.COEF :: at.N_FIELDS] = coef[:, changed].T
        columns[changed[columns[changed, at.SEEN] >= 0], at.SEEN] = self.totals[0, at.ROWS]
        return self._replace(columns=columns)


def options_of(settings: Settings, is_penalised: bool, keeps_epsilon: bool) -> Array:
    """The settings as the kernels take them."""
    loss, half_life, options = settings.loss, settings.half_life, np.zeros(at.N_OPTIONS)
    constants = () if loss.joint else loss.formula()[2]
    options[at.CONSTANTS :][: len(constants)] = constants
    options[at.FAMILY] = _FAMILIES.get(type(loss), at.RESIDUAL)
    options[at.HAS_INTERCEPT], options[at.IS_ROBUST] = settings.fit_intercept, loss.robust
    if settings.epsilon is None:
        options[at.FINDS_EPSILON] = at.KEPT if keeps_epsilon else at.TRACKED
    options[at.FADING] = -expm1(-log(2) / half_life) if half_life else 0.0
    options[at.SHUFFLE] = settings.shuffle and not half_life  # under which the order has a meaning
    options[at.IS_PENALISED], options[at.LOWEST] = is_penalised, settings.penalty.lowest
    return options


def _zeros(d: int, n_targets: int) -> Array:
    """Room for `columns`, in which no target's part straddles two cache lines."""
    size = d * n_targets * at.N_FIELDS
    memory = np.zeros(size + _CACHE_LINE)
    first = -(memory.ctypes.data // memory.itemsize) % _CACHE_LINE
    return memory[first : first + size].reshape(d, -1)


@cache
def _kernels() -> Any:
    from . import adaptive_kernels

    return adaptive_kernels
