"""What streams and Dask collections share: they are read as a series of tables."""

import copy
import re
from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from .encoding import Encoding
from .reading import Reading
from .source import Block, Source
from .table import Table

# The columns in which Arrow and Dask store a pandas index that has no name.
_STORED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")


class Share(NamedTuple):
    """One side of a random split, drawn for each chunk by itself."""

    fraction: float
    seed: int
    held_out: bool


class Chunked(Source):
    """Rows that come in numbered chunks, any of which may turn out to be empty."""

    share: Share | None = None
    inputs: list[str]  # the names of the columns that were chosen as features

    def split(self, fraction: float, seed: int, by_class: bool = False) -> tuple[Source, Source]:
        training, held_out = copy.copy(self), copy.copy(self)
        training.share, held_out.share = Share(fraction, seed, False), Share(fraction, seed, True)
        return training, held_out

    def _read_as(self, reading: Reading, n_columns: int) -> None:
        """Take note of how X is read, if it needs encoding, and how a y of so many columns is."""
        self.reading, self.targets = reading, reading.targets
        self.n_targets = self.targets.width(n_columns)
        if not isinstance(encoding := reading.features, Encoding):
            return
        self.encoding, self.names = encoding, encoding.lazy_names
        self.precision = encoding.precision
        self.n_features, self.sparse = int(encoding.starts[-1]), bool(encoding.groups)


def choose_features(
    columns: Sequence[str], features: list[str] | None, used: list[str]
) -> list[str]:
    """The features that were asked for, or else all the columns that have no other use."""
    require_columns([*(features or []), *used], columns)
    if features is None:
        features = [c for c in columns if c not in used and not _STORED_INDEX.fullmatch(str(c))]
    if not all(isinstance(name, str) for name in features):
        raise TypeError(f"fit_dataset needs column names that are strings; got {features}.")
    if not features:
        raise ValueError("There are no feature columns: at least one is needed.")
    return features


def require_columns(names: Iterable[str], columns: Sequence[str]) -> None:
    """Raise a ValueError unless every name is among the columns."""
    present = set(columns)
    for name in names:
        if name not in present:
            raise ValueError(f"Column '{name}' is missing; the dataset has {columns}.")


def rows_that_count(chunk: Table, number: int, share: Share | None) -> Table:
    """A chunk without its rows of weight 0, or those on the other side of a split."""
    if share is not None:
        held = np.random.default_rng([share.seed, number]).random(chunk.n_rows) < share.fraction
        chunk = chunk.subset(np.flatnonzero(held == share.held_out))
    return chunk.without_weightless()


def reduce_chunk[T](
    chunk: Table, function: Callable[[Block], T], merge: Callable[[T, T], T]
) -> T | None:
    """One chunk's part of a pass; None if it has no rows."""
    with np.errstate(all="ignore"):
        return chunk.reduce_serially(function, merge) if chunk.n_rows else None


def merge_chunks[T](merge: Callable[[T, T], T], results: Iterable[T | None]) -> T | None:
    """Merge the results of `reduce_chunk`."""
    present = (result for result in results if result is not None)
    first = next(present, None)
    return None if first is None else reduce(merge, present, first)


def require_rows[T](result: T | None) -> T:
    """The result of a pass, which must have found rows."""
    if result is None:
        raise ValueError("The data is empty: it has no rows, or every sample weight is zero.")
    return result
