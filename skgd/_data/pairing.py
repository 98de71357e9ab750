"""Make sure that Dask pairs each row of X with its own target and weight.

Rows pair by position, as in memory. But a shuffle, sort or merge leaves the rows of a partition
in no fixed order, so two computations of it disagree. The task graphs show whether two collections
may come from different computations; if they may, their indexes have to prove the pairing.
"""

import re
from hashlib import sha256
from typing import Any, NamedTuple

import numpy as np
from narwhals.dependencies import get_pandas, is_pandas_dataframe, is_pandas_series

from .inputs import is_dask
from .matrix import Array

# Dask names a task after its operation, and fused tasks after the first of them.
_SHUFFLE = re.compile("(disk|p2p|simple|task)shuffle-|hashjoinp2p-|broadcastjoin-")
_READER = re.compile("read|from|array")

WAY_OUT = (
    "Keep the features, target and weights in one Dask frame, persist that frame whole if at all, "
    "and pass its columns as they are, or call fit_dataset(frame, target)."
)


class Origin(NamedTuple):
    """The tasks that decide the order of a collection's rows."""

    shuffles: set[str]
    persisted: dict[str, dict[int, Any]]  # local partitions of frames, whose past is forgotten
    is_sorted: bool  # whether `from_pandas` has moved its rows, to sort the index
    is_local: bool

    def may_differ(self, other: Origin) -> bool:
        """Whether the same rows can come in another order in the other collection."""
        if self.shuffles != other.shuffles or (self.is_sorted and other.is_local):
            return True
        ours, theirs = self.persisted, other.persisted
        if not ours or not theirs or ours.keys() == theirs.keys():
            return False
        # Persisted frames still have their indexes, even if only their values were passed.
        digests = set(map(_digest, (ours | theirs).values()))
        return None in digests or len(digests) > 1


def origin(part: Any) -> Origin:
    """Read the origin from the task graph. Data in memory has none."""
    found = Origin(set(), {}, _is_sorted(part), not is_dask(part))
    graph = dict(part.__dask_graph__()) if is_dask(part) else {}
    names = {key: str(key[0]) for key in graph if isinstance(key, tuple)}
    futures = []
    for key, name in names.items():
        data = graph[key]
        if _SHUFFLE.match(name):
            found.shuffles.add(name)
        elif type(data).__name__ == "Future":
            futures.append(data)
        elif not _READER.match(name) and (
            has_index(data) or (isinstance(data, np.ndarray) and "-values-" in name)
        ):
            found.persisted.setdefault(name, {})[key[1]] = data
    if futures:
        from distributed import wait

        wait(futures)  # or the scheduler may not have heard of them yet
        # Each is one particular computation of its shuffle, so it goes by its own name.
        keys = futures[0].client.run_on_scheduler(_after_shuffle, [each.key for each in futures])
        found.shuffles.update(str(key[0]) for key in keys)
    return found


def _is_sorted(part: Any) -> bool:
    steps = part.expr.walk() if is_dask(part) and has_index(part._meta) else ()
    readers = (step for step in steps if type(step).__name__ == "FromPandas" and step.sort)
    return any(not step.operand("frame").index.is_monotonic_increasing for step in readers)


def _after_shuffle(keys: list[Any], dask_scheduler: Any) -> list[Any]:
    """The results with a shuffle in their past, which a cluster keeps to survive a lost worker."""

    def walk(tasks: Any, link: str) -> set[Any]:
        seen = set(tasks)
        while tasks := {other for task in tasks for other in getattr(task, link)} - seen:
            seen |= tasks
        return seen

    past = walk([dask_scheduler.tasks[key] for key in keys], "dependencies")
    after = walk([task for task in past if _SHUFFLE.search(str(task.key))], "dependents")
    return list({task.key for task in after} & set(keys))


def _digest(partitions: dict[int, Any]) -> bytes | None:
    """A hash of a persisted frame's whole index, if that identifies its rows."""
    if not all(has_index(p) and _identifies_rows(p.index, i) for i, p in partitions.items()):
        return None
    digest = sha256()
    for _, partition in sorted(partitions.items()):
        digest.update(get_pandas().util.hash_pandas_object(partition.index).to_numpy())
    return digest.digest()


def has_index(data: Any) -> bool:
    """Whether this is a pandas frame or series."""
    return is_pandas_dataframe(data) or is_pandas_series(data)


def compare_indexes(number: int, X: Any, other: Any, needs_proof: bool) -> Array:
    """Compare one partition's indexes. Summed over all, the results go to `require_same_order`."""
    indexed = has_index(X) and has_index(other)
    equal = indexed and X.index.equals(other.index)
    if needs_proof and not (equal and _identifies_rows(X.index, number)):
        raise ValueError(
            "The rows of X may be in another order than those of y or the weights, and no shared, "
            "unique index shows otherwise. They were computed or persisted apart, and each "
            "computation of a shuffle, sort or merge can give another order; so can from_pandas, "
            f"which sorts the index. {WAY_OUT}"
        )
    if equal or not indexed:
        return np.zeros(2, np.uint64)
    hashed = get_pandas().util.hash_pandas_object
    return np.array([1, (hashed(X.index).to_numpy() - hashed(other.index).to_numpy()).sum()], "u8")


def require_same_order(comparison: Array) -> None:
    """Refuse the same labels in another order. Unrelated indexes say nothing, and are ignored."""
    n_unequal, difference_of_hashes = comparison
    if n_unequal and not difference_of_hashes:
        raise ValueError(
            "The index of X holds the same labels as that of y or the weights, but in another "
            f"order. {WAY_OUT}"
        )


def _identifies_rows(index: Any, number: int) -> bool:
    """`reset_index` and merges number every partition from 0, whatever its rows are."""
    renumbered = number and len(index) > 1 and index.equals(get_pandas().RangeIndex(len(index)))
    return index.is_unique and not renumbered
