"""How time and memory grow: each job beside itself at ten times one of its sizes."""

import numpy as np
import pandas as pd
from harness import Race
from in_memory import fit

from skgd import GDClassifier, GDRegressor


def growth(inputs):
    def frame(levels):
        X, y = inputs.dense(200_000, 3)
        rng = np.random.default_rng(inputs.seed)
        codes = rng.integers(levels, size=(2, len(y)))
        table = pd.DataFrame(X, columns=[*"xyz"]).assign(a=codes[0], b=codes[1])
        effects = rng.standard_normal(levels)[codes].sum(axis=0)
        return table.astype({"a": "category", "b": "category"}), y + effects

    jobs = {
        "least squares, {} rows of 40": (GDRegressor(), lambda n: inputs.dense(n, 40), 200_000),
        "least squares, 20k rows of {}": (GDRegressor(), lambda d: inputs.dense(20_000, d), 100),
        "{} targets, 100k x 50": (GDRegressor(), lambda k: inputs.dense(100_000, 50, k), 20),
        "2 categories of {} levels, 200k rows": (GDRegressor(), frame, 1000),
        "{} classes, 20k x 30": (GDClassifier(), lambda k: inputs.classes(20_000, 30, k), 5),
    }
    for loss in ("huber", "quantile"):
        model = GDRegressor(loss=loss)
        jobs[loss + ", {} rows of 20"] = model, lambda n: inputs.dense(n, 20), 50_000
        jobs[loss + ", 20k rows of {}"] = model, lambda d: inputs.dense(20_000, d), 100
    for job, (model, data, size) in jobs.items():
        peers = {f"skgd at {10 * size:,}": fit(model, *data(10 * size))}
        yield Race(job.format(f"{size:,}"), fit(model, *data(size)), peers)


GROUPS = [growth]
