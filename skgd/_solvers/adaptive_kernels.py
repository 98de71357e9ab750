"""The compiled loops of `adaptive.py`, which gives the method. `layout.py` describes the arrays.

Rows come as the three arrays of CSR. Dense rows have only the first.
"""

from typing import Any

import numba
import numpy as np

from .._data.matrix import Array
from .._objective import links, losses, penalty
from . import layout as at
from .jit import compiled, inlined, jitable, prefetch, prefetch_address, read, written
from .pilot import EFFICIENT
from .row_losses import row_loss

for _formula in (penalty.soft_threshold, penalty.shrink, penalty.prox):
    jitable(_formula)

# How far the first step may move a prediction: in standard deviations of y plus the residuals, in
# typical residuals of a robust loss, and in the units of each link. They suit the streams of the
# benchmark, whose scores change little for a factor of 2.
_REACH_OF_Y, _REACH_OF_RESIDUAL = 0.25, 1.0
_REACH_OF_LOG, _REACH_OF_LOGIT, _REACH_OF_MARGIN = 0.5, 1.0, 0.5
_FADING_MARGIN = 3.0  # on the rate for a half-life, since correlated columns forget more slowly
_LEAP = 4.0  # times all the squares so far: the most that a log link's exponential may add to them
_CLIP = 3.0  # typical distances, beyond which an outlier counts no further
_STD_PER_DISTANCE = 1.27  # for normal residuals, clipped so
_WIDENING = 4.0  # times the norm of a column so far: a value of which its rows have told nothing
_LEAST_VARIANCE = 1 / 16  # over the squared peak, as in a normal column; it caps a rare one's floor
_JOINS, _LEAVES = 0.5, 0.25  # likeness to the intercept, and density, that start and end centring
_REVIEW = 16  # rows between searches for columns to centre
_ROUNDING = 1e-13  # of a column's mean: a smaller deviation would take a coefficient to cancel
_TINY, _HUGE = 1e-300, 1e300

# `work` has the row's columns in runs, which become vector code: those of `columns`, and these.
_VALUE, _STEP = at.N_FIELDS, at.N_FIELDS + 1
# `terms` has these for each target.
_ETA, _SLOPE, _SECANT, _REACH = range(4)
_ZERO, _ONE = np.uintp(0), np.uintp(1)  # unsigned, to spare Numba's test for negative indices


def _learn(
    data: Array,
    indices: Array,
    indptr: Array,
    y: Array,
    weight: Array,
    columns: Array,
    centred: Array,
    totals: Array,
    options: Array,
    strengths: Array,
    seed: int,
    journal: Array,
) -> bool:
    """Take a step on each row. False if one repeats a column, or holds or gives what is not finite.

    The rows of `columns` are first saved in `journal`, each with its position last. The journal's
    own first entry counts them.
    """
    n, d, n_targets = len(y), len(columns), len(totals)
    longest = 0 if len(indptr) else d
    for i in range(len(indptr) - 1):
        if not 0 <= indptr[i] <= indptr[i + 1] <= min(len(data), len(indices)):
            return False
        longest = max(longest, indptr[i + 1] - indptr[i])
    room = longest + len(centred) + 1
    work, terms = np.empty((n_targets, _STEP + 1, room)), np.empty((n_targets, 4))
    used, order = np.empty(room, np.uintp), np.empty(n, np.intp)
    _draw_order(order, seed + int(totals[0, at.ROWS]), options[at.SHUFFLE])

    began, call_weight = totals[0, at.ROWS], 0.0
    for place in range(int(totals[0, at.N_CENTRED])):
        _save(columns, np.uintp(centred[place, at.COLUMN]), journal, np.uintp(place + 1))
    journal[0, 0] = totals[0, at.N_CENTRED]
    for position in range(n):
        i = order[position]
        start, stop = (indptr[i], indptr[i + 1]) if len(indptr) else (i * d, i * d + d)
        _prefetch_rows(data, indices, indptr, columns, order, position)
        totals[0, at.ROWS] = t = totals[0, at.ROWS] + 1
        count = _gather(
            data, indices, start, stop, columns, centred, totals, work, used, journal, began
        )
        if count < 0:
            return False
        count, own_weight = np.uintp(count), weight[i] if len(weight) else 1.0
        share = max(1 / t, options[at.FADING])
        totals[0, at.MEAN_WEIGHT] += share * (own_weight - totals[0, at.MEAN_WEIGHT])
        relative, call_weight = own_weight / totals[0, at.MEAN_WEIGHT], call_weight + own_weight
        if t == 1:  # so far, each of its columns is in every row
            _center_first(centred, totals, work, used, count)

        offset = y[i, n_targets] if y.shape[1] > n_targets else 0.0
        for k in range(n_targets):
            if options[at.IS_PENALISED]:
                _penalise(work, k, used, count, totals, options, strengths)
            terms[k, _ETA] = offset + _predictor(work, k, count, totals, options, y[i, k])
            if not np.isfinite(terms[k, _ETA] + y[i, k]):
                return False
        _differentiate(y, i, terms, totals, options, own_weight / call_weight)
        for k in range(n_targets):
            _track(y[i, k], terms, k, totals, options, min(share * relative, 1.0))
            if _starts(y[i, k], offset, k, totals, options):
                terms[k, _SLOPE] = 0.0
            _direction(work, k, count, terms, totals, options, relative)
        if not _step(work, used, count, terms, columns, totals, options, relative):
            return False
        _recenter(work, used, count, columns, centred, totals, options)
    return True


@inlined
def _draw_order(order: Array, seed: int, shuffle: float) -> None:
    """Fisher and Yates's shuffle, on a linear congruential generator with Knuth's constants."""
    state = np.uint64(seed)
    for i in range(len(order)):
        state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        other = np.intp((state >> np.uint64(32)) * np.uint64(i + 1) >> np.uint64(32))
        place = int(other) if shuffle else i
        order[i] = order[place]
        order[place] = i


@inlined
def _prefetch_rows(
    data: Array, indices: Array, indptr: Array, columns: Array, order: Array, position: int
) -> None:
    """Ask for a later row's values, and for what is known of the next one's columns."""
    last = len(order) - 1
    later, following = order[min(position + 3, last)], order[min(position + 1, last)]
    if not len(indptr):
        prefetch(data, later * len(columns), len(columns))
        return
    prefetch(data, indptr[later], indptr[later + 1] - indptr[later])
    prefetch(indices, indptr[later], indptr[later + 1] - indptr[later])
    first = np.intp(columns.ctypes.data)
    for entry in range(np.uintp(indptr[following]), np.uintp(indptr[following + 1])):
        prefetch_address(first + indices[entry] * columns.strides[0])


@inlined
def _save(columns: Array, j: Any, journal: Array, place: Any) -> None:
    for field in range(columns.shape[1]):
        journal[place, field] = columns[j, field]
    journal[place, columns.shape[1]] = j


@inlined
def _gather(
    data: Array,
    indices: Array,
    start: int,
    stop: int,
    columns: Array,
    centred: Array,
    totals: Array,
    work: Array,
    used: Array,
    journal: Array,
    began: float,
) -> Any:
    """Fill `work` and `used` with the centred columns, then the row's others. Returns how many."""
    t, n_centred = totals[0, at.ROWS], np.uintp(totals[0, at.N_CENTRED])
    place: Any
    for place in range(n_centred):
        used[place] = j = np.uintp(centred[place, at.COLUMN])
        work[0, _VALUE, place], work[0, _STEP, place], work[0, at.SEEN, place] = 0.0, 0.0, t - 1
        for field in (at.COEF, at.PEAK, at.SQUARES):
            work[0, field, place] = columns[j, field]
    count, saved = n_centred, np.uintp(journal[0, 0])
    for entry in range(np.uintp(start), np.uintp(stop)):
        j = np.uintp(indices[entry]) if len(indices) else entry - np.uintp(start)
        seen = columns[j, at.SEEN] if j < np.uintp(len(columns)) else t
        if seen == t:
            journal[0, 0] = saved
            return -1
        if seen < 0:
            work[0, _VALUE, int(-1 - seen)] += data[entry]
            work[0, _STEP, int(-1 - seen)] = 1.0
            continue
        # Written in any case and kept if new to this call, since a branch could not be foreseen.
        coef, peak, squares = columns[j, at.COEF], columns[j, at.PEAK], columns[j, at.SQUARES]
        place = saved + _ONE
        if len(totals) > 1:
            _save(columns, j, journal, place)
        else:
            journal[place, at.COEF], journal[place, at.PEAK] = coef, peak
            journal[place, at.SQUARES], journal[place, at.SEEN] = squares, seen
            journal[place, at.N_FIELDS] = np.intp(j)
        saved += np.uintp(seen <= began)
        work[0, at.COEF, count], work[0, at.PEAK, count] = coef, peak
        work[0, at.SQUARES, count], work[0, at.SEEN, count] = squares, seen
        used[count], work[0, _VALUE, count], columns[j, at.SEEN] = j, data[entry], t
        count += _ONE
    journal[0, 0] = saved

    for place in range(n_centred):
        center = centred[place, at.CENTER]
        centred[place, at.AGE] += 1
        stored = work[0, _STEP, place]
        centred[place, at.DENSITY] += (stored - centred[place, at.DENSITY]) / centred[place, at.AGE]
        value = work[0, _VALUE, place] - center
        work[0, _VALUE, place] = 0.0 if abs(value) <= _ROUNDING * abs(center) else value
    for k in range(1, len(totals)):
        for m in range(count):
            for field in (at.COEF, at.PEAK, at.SQUARES):
                work[k, field, m] = columns[used[m], k * at.N_FIELDS + field]
            work[k, at.SEEN, m], work[k, _VALUE, m] = work[0, at.SEEN, m], work[0, _VALUE, m]
    return np.intp(count)


@inlined
def _center_first(centred: Array, totals: Array, work: Array, used: Array, count: Any) -> None:
    for m in range(min(int(np.intp(count)), len(centred))):
        if np.isfinite(work[0, _VALUE, m]):  # or else the predictor will show it
            _enlist(centred, totals, used[m], work[0, _VALUE, m])
            for k in range(len(totals)):
                work[k, _VALUE, m] = 0.0


@inlined
def _enlist(centred: Array, totals: Array, j: Any, center: float) -> None:
    place = int(totals[0, at.N_CENTRED])
    centred[place, at.COLUMN], centred[place, at.CENTER] = j, center
    centred[place, at.DENSITY] = centred[place, at.AGE] = 1.0
    totals[0, at.N_CENTRED] += 1


@inlined
def _rate(squares: float, pace: float, floor: float, own_squares: float) -> float:
    """AdaGrad's rate for a column whose peak is 1; under a half-life, no less than it asks."""
    rate = pace / np.sqrt(squares + _TINY)
    if floor:
        return max(rate, floor * own_squares / max(squares, _LEAST_VARIANCE * own_squares))
    return rate


@inlined
def _rates_of(totals: Array, k: int) -> tuple[float, float, float]:
    return totals[k, at.PACE], totals[k, at.FLOOR], totals[k, at.OWN_SQUARES] + _TINY


@inlined
def _penalised(coef: float, peak: float, rate: float, l1: float, l2: float, lowest: float) -> float:
    """One proximal step, at a rate for a peak of 1."""
    return penalty.prox(coef, min(rate / max(peak * peak, _TINY), _HUGE), l1, l2, lowest)


@inlined
def _penalise(
    work: Array, k: int, used: Array, count: Any, totals: Array, options: Array, strengths: Array
) -> None:
    """Give the row's coefficients the penalty of the rows since they were last in one."""
    t, damping, lowest = totals[0, at.ROWS], totals[k, at.DAMPING], options[at.LOWEST]
    rates, l1, l2 = _rates_of(totals, k), strengths[k, 0, 0], strengths[k, 0, 1]
    for m in range(count):
        work[k, _STEP, m] = _rate(work[k, at.SQUARES, m], *rates) * damping
        work[k, _STEP, m] *= t - work[k, at.SEEN, m]
    coef, peak, rate = work[k, at.COEF], work[k, at.PEAK], work[k, _STEP]
    if strengths.shape[1] > 1:
        for m in range(count):
            l1, l2 = strengths[k, used[m], 0], strengths[k, used[m], 1]
            coef[m] = _penalised(coef[m], peak[m], rate[m], l1, l2, lowest)
    else:
        for m in range(count):
            coef[m] = _penalised(coef[m], peak[m], rate[m], l1, l2, lowest)


@inlined
def _predictor(work: Array, k: int, count: Any, totals: Array, options: Array, y: float) -> float:
    """X w + b, after shrinking any coefficient that was learned on far smaller values."""
    eta, n_wider = totals[k, at.INTERCEPT], 0
    for m in range(count):
        coef, value = work[k, at.COEF, m], work[k, _VALUE, m]
        eta += coef * value
        n_wider += (abs(value) > _WIDENING * work[k, at.PEAK, m]) & (coef != 0)
    if not n_wider:
        return eta
    shrunk, rows = totals[k, at.INTERCEPT], totals[0, at.ROWS] / (totals[k, at.OWN_SQUARES] + _TINY)
    for m in range(count):
        coef, peak, value = work[k, at.COEF, m], work[k, at.PEAK, m], work[k, _VALUE, m]
        norm = peak * np.sqrt(max(rows * work[k, at.SQUARES, m], 1.0))
        is_unknown = peak > 0 and abs(value) > _WIDENING * norm
        work[k, _STEP, m] = coef * (peak / abs(value)) if is_unknown else coef
        shrunk += work[k, _STEP, m] * value
    if options[at.FAMILY] == at.RESIDUAL and abs(eta - y) <= abs(shrunk - y):
        return eta  # the row bears the coefficients out
    for m in range(count):
        work[k, at.COEF, m] = work[k, _STEP, m]
    return shrunk


@inlined
def _differentiate(
    y: Array, i: int, terms: Array, totals: Array, options: Array, share: float
) -> None:
    """Find each target's derivative and secant, and give its loss this share in the call's."""
    log_total = 0.0
    if options[at.FAMILY] == at.MULTINOMIAL:
        largest, total = -np.inf, 0.0
        for k in range(len(terms)):
            largest = max(largest, terms[k, _ETA])
        for k in range(len(terms)):
            total += np.exp(terms[k, _ETA] - largest)
        log_total = largest + np.log(total)
    for k in range(len(terms)):
        eta = terms[k, _ETA]
        if options[at.FINDS_EPSILON] == at.TRACKED:
            distance = totals[k, at.DISTANCE] or abs(eta - y[i, k])
            totals[k, at.EPSILON] = EFFICIENT * _STD_PER_DISTANCE * distance
        value, slope, secant = row_loss(options, y[i, k], eta, totals[k, at.EPSILON], log_total)
        terms[k, _SLOPE], terms[k, _SECANT] = slope, secant
        totals[k, at.LOSS] = share * value + ((1 - share) * totals[k, at.LOSS] if share < 1 else 0)


@inlined
def _track(y: float, terms: Array, k: int, totals: Array, options: Array, share: float) -> None:
    """Update y's mean and standard deviation, and the typical distance and derivative."""
    gap, std = y - totals[k, at.Y_MEAN], totals[k, at.Y_STD]
    totals[k, at.Y_MEAN] += share * gap
    size = max(std, abs(gap), _TINY)
    totals[k, at.Y_STD] = size * np.sqrt(
        (1 - share) * ((std / size) ** 2 + share * (gap / size) ** 2)
    )
    slope = abs(terms[k, _SLOPE])
    if slope:
        # These shrink as the model learns, so they have a short memory.
        share = max(1 / np.sqrt(totals[0, at.ROWS]), options[at.FADING])
        for field, value in ((at.DISTANCE, slope / terms[k, _SECANT]), (at.SLOPE, slope)):
            known = totals[k, field] or value
            totals[k, field] = known + share * (min(value, _CLIP * known) - known)


@inlined
def _starts(y: float, offset: float, k: int, totals: Array, options: Array) -> bool:
    """Whether the row only places the intercept, which no step could do in unknown units."""
    t, family = totals[0, at.ROWS], options[at.FAMILY]
    if not options[at.HAS_INTERCEPT]:
        return False
    if family == at.TWEEDIE and not totals[k, at.UNIT] and totals[k, at.FIRST] < at.N_FIRST:
        totals[k, at.FIRST] += y > 0  # until there is one, the next y is taken to be a 1
        totals[k, at.INTERCEPT] = np.log(totals[k, at.Y_MEAN] or 1 / (t + 1)) - offset
        return True
    if family != at.RESIDUAL or t > (at.N_FIRST if options[at.IS_ROBUST] else 1):
        return False
    n = int(t)
    totals[k, at.FIRST + n - 1] = y
    totals[k, at.INTERCEPT] = middle = _median(totals, k, n)
    if t == at.N_FIRST or not options[at.IS_ROBUST]:
        for field in range(at.FIRST, at.FIRST + n):
            totals[k, field] = abs(totals[k, field] - middle)
        totals[k, at.DISTANCE], totals[k, at.SLOPE] = _median(totals, k, n), 0.0
        for field in range(at.FIRST, at.FIRST + n):
            totals[k, field] = 0.0
    return True


@inlined
def _median(totals: Array, k: int, n: int) -> float:
    """Of the first n values from FIRST on, which it sorts."""
    for end in range(at.FIRST + 1, at.FIRST + n):
        for i in range(end, at.FIRST, -1):
            a, b = totals[k, i - 1], totals[k, i]
            totals[k, i - 1], totals[k, i] = min(a, b), max(a, b)
    return totals[k, at.FIRST + n // 2]


@inlined
def _reach(totals: Array, k: int, options: Array) -> float:
    family = options[at.FAMILY]
    if family == at.TWEEDIE:
        return _REACH_OF_LOG
    if family != at.RESIDUAL:
        return _REACH_OF_MARGIN if family == at.MARGIN else _REACH_OF_LOGIT
    if options[at.IS_ROBUST]:
        return _REACH_OF_RESIDUAL * totals[k, at.DISTANCE]
    mean, std = totals[k, at.Y_MEAN], totals[k, at.Y_STD]
    std = std if options[at.HAS_INTERCEPT] else np.hypot(mean, std)
    return _REACH_OF_Y * (std + _STD_PER_DISTANCE * totals[k, at.DISTANCE])


@inlined
def _direction(
    work: Array, k: int, count: Any, terms: Array, totals: Array, options: Array, weight: float
) -> None:
    """Update the peaks and the squares. Find the gradient step for a derivative of -1."""
    totals[k, at.UNIT] = unit = totals[k, at.UNIT] or abs(terms[k, _SLOPE])
    square = (weight * terms[k, _SLOPE] / unit) ** 2 if unit else 0.0
    if options[at.FAMILY] == at.TWEEDIE:
        square = min(square, _LEAP * totals[k, at.OWN_SQUARES] or square)
    totals[k, at.OWN_SQUARES] += square
    norm = options[at.HAS_INTERCEPT]
    for m in range(count):
        value, old = work[k, _VALUE, m], work[k, at.PEAK, m]
        work[k, at.PEAK, m] = peak = max(old, abs(value))
        work[k, _STEP, m] = inverse = 1 / max(peak, _TINY)
        work[k, at.SEEN, m] = z = value * inverse
        work[k, at.SQUARES, m] = work[k, at.SQUARES, m] * (old * inverse) ** 2 + square * z * z
        norm += z * z
    if k == 0:
        totals[0, at.MEAN_NORM] += (norm - totals[0, at.MEAN_NORM]) / totals[0, at.ROWS]
    terms[k, _REACH] = 0.0
    if not (square and totals[0, at.MEAN_NORM]):
        terms[k, _SLOPE] = 0.0
        return
    totals[k, at.PACE] = _reach(totals, k, options) / unit / np.sqrt(totals[0, at.MEAN_NORM])
    if options[at.FADING]:  # at this rate, a row's mark fades about as fast as was asked
        curvature = totals[k, at.SLOPE] / totals[k, at.DISTANCE]
        totals[k, at.FLOOR] = (
            _FADING_MARGIN * options[at.FADING] / curvature if curvature > 0 else 0
        )
    rates = _rates_of(totals, k)
    reach = options[at.HAS_INTERCEPT] * _rate(rates[2], *rates)
    for m in range(count):
        z = work[k, at.SEEN, m]
        work[k, at.SEEN, m] = step = z * _rate(work[k, at.SQUARES, m], *rates) if z else 0.0
        reach += step * z
    terms[k, _REACH] = reach


@inlined
def _step(
    work: Array,
    used: Array,
    count: Any,
    terms: Array,
    columns: Array,
    totals: Array,
    options: Array,
    weight: float,
) -> bool:
    """Take the implicit step, and write the row's columns back. False if it overflows."""
    longest, check = 0.0, 0.0
    for k in range(len(terms)):
        longest = max(longest, terms[k, _REACH])
    for k in range(len(terms)):
        reach = longest if options[at.FAMILY] == at.MULTINOMIAL else terms[k, _REACH]
        if terms[k, _SLOPE]:
            damping = 1 / (1 + weight * terms[k, _SECANT] * reach)
            move, rates = -weight * terms[k, _SLOPE] * damping, _rates_of(totals, k)
            totals[k, at.DAMPING] += (damping - totals[k, at.DAMPING]) / np.sqrt(totals[0, at.ROWS])
            totals[k, at.INTERCEPT] += options[at.HAS_INTERCEPT] * move * _rate(rates[2], *rates)
            for m in range(count):
                work[k, at.COEF, m] += move * work[k, at.SEEN, m] * work[k, _STEP, m]
                check += 0 * work[k, at.COEF, m]
        check += 0 * totals[k, at.INTERCEPT] + 0 * totals[k, at.OWN_SQUARES]
        first = np.uintp(k * at.N_FIELDS)
        for m in range(count):
            j = used[m]
            coef, peak, squares = work[k, at.COEF, m], work[k, at.PEAK, m], work[k, at.SQUARES, m]
            columns[j, first + np.uintp(at.COEF)] = coef
            columns[j, first + np.uintp(at.PEAK)] = peak
            columns[j, first + np.uintp(at.SQUARES)] = squares
    return check == 0


@inlined
def _recenter(
    work: Array,
    used: Array,
    count: Any,
    columns: Array,
    centred: Array,
    totals: Array,
    options: Array,
) -> None:
    """Move the centers, and change which columns have one. No prediction changes."""
    t, n_centred = totals[0, at.ROWS], int(totals[0, at.N_CENTRED])
    for place in range(n_centred - 1, -1, -1):
        j, center = used[place], centred[place, at.CENTER]
        share = max(1 / centred[place, at.AGE], options[at.FADING])
        leaves = centred[place, at.DENSITY] < _LEAVES
        centred[place, at.CENTER] = 0.0 if leaves else center + share * work[0, _VALUE, place]
        for k in range(len(totals)):
            totals[k, at.INTERCEPT] += work[k, at.COEF, place] * (
                centred[place, at.CENTER] - center
            )
        columns[j, at.SEEN] = -1 - place
        if leaves:
            totals[0, at.N_CENTRED] -= 1
            last = int(totals[0, at.N_CENTRED])
            for field in range(centred.shape[1]):
                centred[place, field] = centred[last, field]
            columns[int(centred[place, at.COLUMN]), at.SEEN] = -1 - place
            columns[j, at.SEEN] = t
    if int(t) % _REVIEW:
        return
    for m in range(n_centred, np.intp(count)):
        is_like_intercept = work[0, at.SQUARES, m] > _JOINS * totals[0, at.OWN_SQUARES]
        if is_like_intercept and totals[0, at.N_CENTRED] < len(centred):
            j, value = used[m], work[0, _VALUE, m]
            _enlist(centred, totals, j, value)
            columns[j, at.SEEN] = -totals[0, at.N_CENTRED]
            for k in range(len(totals)):  # its deviations are yet to be seen
                totals[k, at.INTERCEPT] += work[k, at.COEF, m] * value
                columns[j, k * at.N_FIELDS + at.PEAK] = 0.0
                columns[j, k * at.N_FIELDS + at.SQUARES] = 0.0


@inlined
def _coefficient(
    j: int, k: int, columns: Array, totals: Array, options: Array, strengths: Array, t: float
) -> float:
    """A coefficient as the row t would find it."""
    first = k * at.N_FIELDS
    coef, seen = columns[j, first + at.COEF], columns[j, at.SEEN]
    if not (coef and options[at.IS_PENALISED]):
        return coef
    missed, own = t - (totals[0, at.ROWS] if seen < 0 else seen), min(j, strengths.shape[1] - 1)
    rate = _rate(columns[j, first + at.SQUARES], *_rates_of(totals, k)) * totals[k, at.DAMPING]
    l1, l2, peak = strengths[k, own, 0], strengths[k, own, 1], columns[j, first + at.PEAK]
    return _penalised(coef, peak, rate * missed, l1, l2, options[at.LOWEST])


def _coefficients(
    columns: Array, totals: Array, options: Array, strengths: Array, t: float, out: Array
) -> None:
    for j in range(len(columns)):
        for k in range(len(totals)):
            out[k, j] = _coefficient(j, k, columns, totals, options, strengths, t)


def _predict(
    data: Array,
    indices: Array,
    indptr: Array,
    columns: Array,
    centred: Array,
    totals: Array,
    options: Array,
    strengths: Array,
    out: Array,
) -> bool:
    """X w + b. False if that is not finite, or if X has an index out of range."""
    d, t, check = len(columns), totals[0, at.ROWS] + 1, 0.0
    for k in range(len(totals)):
        intercept = totals[k, at.INTERCEPT]
        for place in range(int(totals[0, at.N_CENTRED])):
            j = int(centred[place, at.COLUMN])
            coef = _coefficient(j, k, columns, totals, options, strengths, t)
            intercept -= coef * centred[place, at.CENTER]
        for i in range(len(out)):
            start, stop = (indptr[i], indptr[i + 1]) if len(indptr) else (i * d, i * d + d)
            if not 0 <= start <= stop <= len(data):
                return False
            eta = 0.0
            for entry in range(start, stop):
                j = indices[entry] if len(indptr) else entry - start
                if not 0 <= j < d:
                    return False
                eta += data[entry] * _coefficient(j, k, columns, totals, options, strengths, t)
            out[i, k] = eta + intercept
            check += 0 * out[i, k]
    return check == 0


_USES = (at, links, losses, penalty, row_loss)
_ROWS = (read(1), read(1, numba.int32), read(1, numba.int64))
_STATE = (written(2), written(2), written(2), written(1), written(3))
learn = compiled(_learn, _USES, (*_ROWS, read(2), read(1), *_STATE, numba.int64, written(2)))
predict = compiled(_predict, _USES, (*_ROWS, *_STATE, written(2)))
coefficients = compiled(_coefficients, _USES, (*_STATE[1:], numba.float64, written(2)))
