"""Rows in Dask collections. A pass is a tree reduction, and the rows stay where they are."""

from collections.abc import Callable
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np
from scipy.sparse import csr_array, issparse

from .blocks import Array, Block
from .chunks import (
    Chunked,
    Share,
    check_weights,
    merge_chunks,
    reduce_chunk,
    require_rows,
    rows_that_count,
)
from .moments import require_finite
from .rows import T, add
from .table import Table

_FAN_IN = 8


class Cluster(Chunked):
    """Features, targets and weights as Dask arrays; `y` and `weight` may be local too."""

    def __init__(self, X: da.Array, y: Any, weight: Any, precision: Any) -> None:
        self.n_features, self.precision = X.shape[1], precision
        arrays = _aligned([X, *(as_array(part) for part in (y, weight) if part is not None)])
        self.chunks = list(zip(*(array.to_delayed().ravel() for array in arrays), strict=True))

    def reduce(self, function: Callable[[Block], T], merge: Callable[[T, T], T] = add) -> T:
        leaf = dask.delayed(partial(_reduce_chunk, function, merge, self.share), name="skgd-rows")
        branch = dask.delayed(partial(merge_chunks, merge), name="skgd-merge")
        level = [leaf(number, *chunk) for number, chunk in enumerate(self.chunks)]
        while len(level) > 1:
            level = [branch(level[i : i + _FAN_IN]) for i in range(0, len(level), _FAN_IN)]
        return require_rows(level[0].compute())


def as_array(collection: Any) -> da.Array:
    """A Dask array whose chunks are whole rows."""
    if hasattr(collection, "to_dask_array"):
        return collection.astype("float64").to_dask_array()
    array = da.asarray(collection)
    return array.rechunk({1: -1}) if array.ndim == 2 and array.numblocks[1] > 1 else array


def _aligned(arrays: list[da.Array]) -> list[da.Array]:
    """Cut all at the same rows. Chunks of unknown size are trusted to match if their counts do."""
    unknown = [np.isnan(array.shape[0]) for array in arrays]
    if all(unknown) and len({array.numblocks[0] for array in arrays}) == 1:
        return arrays
    arrays = [
        a.copy().compute_chunk_sizes() if u else a for a, u in zip(arrays, unknown, strict=True)
    ]
    _require_same_length([array.shape[0] for array in arrays])
    return [array.rechunk({0: arrays[0].chunks[0]}) for array in arrays]


def _require_same_length(lengths: list[int]) -> None:
    if len(set(lengths)) > 1:
        raise ValueError(f"Found input variables with inconsistent numbers of samples: {lengths}")


def _reduce_chunk(
    function: Callable[[Block], T],
    merge: Callable[[T, T], T],
    share: Share | None,
    number: int,
    X: Any,
    y: Array,
    weight: Array | None = None,
) -> T | None:
    _require_same_length([part.shape[0] for part in (X, y, weight) if part is not None])
    y = np.asarray(y if y.ndim == 2 else y[:, None], dtype=np.float64)
    require_finite(y, "y")
    if weight is not None:
        weight = np.asarray(weight, dtype=np.float64)
        check_weights(weight)
    if issparse(X):
        X = csr_array(X, copy=True)
        X.sum_duplicates()
    return reduce_chunk(rows_that_count(Table(X, y, weight), number, share), function, merge)
