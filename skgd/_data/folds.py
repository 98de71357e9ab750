"""Folds for cross-validation, and each one's moments from a single pass."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from .census import Census, census_of
from .inputs import require_weight
from .matrix import Array, Matrix, reciprocal, unrelated
from .moments import Moments, cross_moments, merge
from .source import Block, Source
from .table import Table

# Values are rounded on a grid of so many steps to a standard deviation. It is irrational, so that
# no round number falls between two steps, where the last digit would decide.
_STEPS = 10 * np.pi
_FINEST = 1e-6  # of a mean: a finer grid would leave the other columns below the sums' rounding
_MIXER = np.uint64(0x9E3779B97F4A7C15)  # 2^64 over the golden ratio, as in Fibonacci hashing


class Summary(NamedTuple):
    """All that a least-squares path needs of some rows. The moments have a covariance."""

    moments: Moments
    census: Census

    def merge(self, other: Summary) -> Summary:
        return Summary(merge(self.moments, other.moments), self.census.merge(other.census))


class Fold(NamedTuple):
    """Rows to train and to test on, their summaries if any, and where the test rows are in X.

    `shares` is how much of each row's weight is tested on, if the rows are split.
    """

    train: Source
    test: Source
    summaries: tuple[Summary, Summary] | None = None
    positions: Array | None = None
    shares: Any = 1.0


def folds_by_position(table: Table, splits: Iterable[tuple], summarised: bool) -> list[Fold]:
    """The folds of a scikit-learn splitter."""
    everything = np.arange(table.n_rows)
    pairs = [(everything[train], everything[test]) for train, test in splits]
    folds = []
    for train, test in pairs:
        rows = require_weight(table.subset(train))
        folds.append(Fold(rows, table.subset(test).without_weightless(), None, test))
    if not (summarised and folds and all(fold.test.n_rows for fold in folds)):
        return folds

    def summary(rows: Source) -> Summary:
        return rows.coarse().reduce(partial(_summary, rows.sparse), Summary.merge)

    def covers(parts: Sequence[Array]) -> bool:
        return bool((np.bincount(np.concatenate(parts), minlength=table.n_rows) == 1).all())

    tests = [summary(fold.test) for fold in folds]
    if covers([test for _, test in pairs]) and all(map(covers, pairs)):
        trains = _all_but_each(tests)
    else:
        trains = [summary(fold.train) for fold in folds]
    return [f._replace(summaries=(a, b)) for f, a, b in zip(folds, trains, tests, strict=True)]


def folds_by_count(table: Table, counts: Array, n_folds: int) -> list[Fold]:
    """Folds of a contingency table, as if each of the cases that a row counts were a row.

    Holding out a whole row would leave only the other classes to be learned for its features.
    """
    cases, positions = np.ceil(counts).astype(np.int64), np.arange(table.n_rows)
    drawn = np.random.default_rng(0).multinomial(cases, [1 / n_folds] * n_folds)

    def part(shares: Array) -> Table:
        return table.with_weight(table.weight * shares).without_weightless()

    all_shares = drawn.T / np.maximum(cases, 1)
    return [Fold(part(1 - each), part(each), None, positions, each) for each in all_shares]


def folds_by_value(
    rows: Source, moments: Moments, count: int, summarised: bool, target: slice = slice(None)
) -> list[Fold]:
    """Folds by a hash of each row's values. Order and units do not matter, and twins share one."""
    d, spread = rows.n_features, np.maximum(moments.std, _FINEST * abs(moments.mean))
    grid = _STEPS * reciprocal(spread)
    factors = np.rint(unrelated(d + len(grid[d:][target])) * 2**20)

    def fold_of(block: Block) -> Array:
        y = Matrix(np.rint(block.y * grid[d:])[:, target])
        keys = block.X.scaled(grid[:d]).map(np.rint) @ factors[:d] + y @ factors[d:]  # exact sums
        keys = (keys % 2**52).astype(np.uint64) * _MIXER
        return ((keys ^ keys >> 32) * _MIXER >> 32) % count

    folds = [Fold(*rows.partition(partial(_is_in, fold_of, fold))) for fold in range(count)]
    if not summarised:
        return folds
    found = rows.coarse().reduce(partial(_summaries, rows.sparse, fold_of), _merge_by_fold)
    if len(found) < count:
        return folds
    tests = [found[fold] for fold in range(count)]
    trains = _all_but_each(tests)
    return [f._replace(summaries=(a, b)) for f, a, b in zip(folds, trains, tests, strict=True)]


def _is_in(fold_of: Callable[[Block], Array], fold: int, block: Block) -> Array:
    return fold_of(block) == fold


def _summary(sparse: bool, block: Block) -> Summary:
    return Summary(cross_moments(block), census_of(sparse, False, block))


def _summaries(sparse: bool, fold_of: Callable[[Block], Array], block: Block) -> dict[int, Summary]:
    folds = fold_of(block)
    present = np.unique(folds).tolist()
    return {fold: _summary(sparse, block.take(np.flatnonzero(folds == fold))) for fold in present}


def _merge_by_fold(a: dict[int, Summary], b: dict[int, Summary]) -> dict[int, Summary]:
    return a | b | {fold: a[fold].merge(b[fold]) for fold in a.keys() & b.keys()}


def _all_but_each(parts: list[Summary]) -> list[Summary]:
    """By halves, so that even one fold for each row takes only n log n merges."""
    if len(parts) == 2:
        return parts[::-1]
    halves, result = (parts[: len(parts) // 2], parts[len(parts) // 2 :]), []
    for own, other in (halves, halves[::-1]):
        rest = reduce(Summary.merge, other)
        result += [rest.merge(each) for each in _all_but_each(own)] if len(own) > 1 else [rest]
    return result
