"""Columns that a few huge values dominate, such as placeholders.

Under a loss with a link, such a row costs nothing once it is far enough on its own side. On the way
there it holds nearly all of its column's curvature, so Newton steps look finished long before they
are.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from .._data.matrix import Array, reciprocal
from .._data.source import Block
from .._objective.objective import Data, Objective

DOMINATED = 20  # a root mean square over the typical size; it is about 2 for normal values
_MISLEADING = 100  # the same, from which Newton steps need a check; and a huge value over that size
_MOST_COLUMNS = 10  # that get a descent of their own; on long tails, every column is dominated
_PROBE = 64  # rows of each block, which tell whether to look at the rest
_NO_WEIGHT = 1e-100  # for 0, which would leave a block of such rows without a mean


def typical_sizes(data: Data) -> tuple[Array, Array]:
    """Each column's geometric mean size, 0 aside, and its root mean square over that."""

    def of_block(count: int | None, block: Block) -> tuple[Array, Array]:
        X = block.X[slice(0, min(count or len(block.y), len(block.y)))]
        ones, logs = np.ones(X.shape[0]), X.map(lambda x: np.log(abs(x) + (x == 0)))
        return logs.rmatvec(ones), X.map(lambda x: abs(np.sign(x))).rmatvec(ones)

    if "typical sizes" not in data.cache:
        size = np.hypot(data.moments.mean, data.moments.std)[: data.rows.n_features]
        for count in (_PROBE, None):
            logs, counts = data.rows.reduce(partial(of_block, count))
            typical = np.exp(logs * reciprocal(counts))
            ratios = size * (counts > 0) / typical
            if ratios.max() < DOMINATED / 2:
                break
        data.cache["typical sizes"] = typical, ratios
    return data.cache["typical sizes"]


def has_huge_rows(objective: Objective) -> bool:
    """Whether some rows could mislead Newton steps on this loss."""
    return not objective.loss.of_residual and typical_sizes(objective.data)[1].max() > _MISLEADING


def further_descents(objective: Objective, accuracy: float) -> Iterator[tuple[Objective, float]]:
    """Objectives, each with a gap to reach, whose descents may find what huge rows hide.

    Among several classes, such a row may have to stay tied with some and leave the others, so that
    the minimum without it is no help. A Newton step moves its eta by about 1, and gains too little
    by as much as the row is too large. So the gap has to be that much narrower.
    """
    for relaxed in without_huge_rows(objective):
        yield relaxed, accuracy
    if objective.loss.joint and has_huge_rows(objective):
        ratio = typical_sizes(objective.data)[1].max()
        yield objective, accuracy / (ratio * objective.data.moments.n_rows**0.5)


def without_huge_rows(objective: Objective) -> Iterator[Objective]:
    """J without the rows that dominate a column: for each of the worst, and then for all."""
    if not has_huge_rows(objective):
        return
    typical, ratios = typical_sizes(objective.data)
    rows, moments = objective.data.rows, objective.data.moments
    dominated = np.flatnonzero(ratios > _MISLEADING)

    def lighten(columns: Array, block: Block) -> Block:
        sizes = abs(block.X.columns(columns).toarray())
        is_huge = (sizes > _MISLEADING * typical[columns]).any(axis=1)
        return block._replace(weight=block.weigh(np.where(is_huge, _NO_WEIGHT, 1.0)))

    worst = dominated[np.argsort(-ratios[dominated], kind="stable")[:_MOST_COLUMNS]]
    for columns in [*worst[:, None], dominated][len(dominated) == 1 :]:
        yield replace(objective, data=Data(rows.map(partial(lighten, columns)), moments))
