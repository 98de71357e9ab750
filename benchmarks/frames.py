"""The races on raw frames: the flights, with a few hundred levels and with thousands."""

import numpy as np
from harness import Race
from in_memory import fit
from inputs import HUNDREDS, THOUSANDS, cost_of_frame, flights_frame
from sklearn.compose import make_column_transformer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from skgd import GDRegressor

L2 = 1e-4


def encoder_and_ridge(frame, y, categories):
    """At the loosest tolerance that comes within 1e-6 of skgd's J."""
    cost, encoder = cost_of_frame(frame, y, L2), (OneHotEncoder(), categories)
    least = cost(GDRegressor(l2=L2).fit(frame, y))
    for tol in np.logspace(-4, -12, 9):
        columns = make_column_transformer(encoder, remainder="passthrough", sparse_threshold=1)
        peer = make_pipeline(columns, Ridge(L2 * len(y), tol=tol))
        if cost(peer.fit(frame, y)) <= least * (1 + 1e-6):
            break
    return peer


def raw_frames(inputs):
    from glum import GeneralizedLinearRegressor

    for categories in (HUNDREDS, THOUSANDS):
        for dtype in ("category", "str"):
            frame, y = flights_frame(categories, dtype)
            levels = sum(frame[name].nunique() for name in categories)
            as_glum_needs = dict.fromkeys(categories, "category")

            def glum(frame=frame, y=y, dtypes=as_glum_needs):
                model = GeneralizedLinearRegressor(alpha=L2, l1_ratio=0)
                return model.fit(frame.astype(dtypes), y)

            peers = {
                "encoder + Ridge": fit(encoder_and_ridge(frame, y, categories), frame, y),
                "glum": glum,
            }
            ours = fit(GDRegressor(l2=L2), frame, y)
            cost = cost_of_frame(frame.astype(as_glum_needs), y, L2)
            yield Race(f"flights as {dtype}, 327k rows, {levels} levels", ours, peers, cost)


GROUPS = [raw_frames]
