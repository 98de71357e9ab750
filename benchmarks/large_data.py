"""The races on Parquet files and on a Dask cluster."""

import logging
import subprocess
import sys
import tempfile
import threading
import time
from functools import partial
from pathlib import Path

import datasets
import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
from harness import Figure, Race, timed
from in_memory import fit, scaled_sgd, shape
from inputs import THOUSANDS, cost_of, cost_of_frame, flights_frame, least_squares_minimum

from skgd import GDRegressor

N_FILES, COPIES = 40, 64
BATCH_ROWS = 20_000


def stream_of(files):
    datasets.disable_progress_bars()
    return datasets.IterableDataset.from_parquet(files, cache_dir=str(Path(files[0]).parent))


def batches(files):
    return stream_of(files).with_format("arrow").iter(BATCH_ROWS)


def fit_stream(files):
    return GDRegressor().fit_dataset(stream_of(files), "y")


def fit_sgd(files):
    def arrays():
        for batch in batches(files):
            *X, y = (column.to_numpy() for column in batch.columns)
            yield np.array(X).T, y

    model = scaled_sgd()
    for X, _ in arrays():
        model[0].partial_fit(X)
    for X, y in arrays():
        model[1].partial_fit(model[0].transform(X), y)
    return model


def own_memory_of_fit(files):
    """The peak MB, mapped files aside, of a new process that fits the files."""
    return float(subprocess.check_output([sys.executable, __file__, *files]))


def parquet(inputs):
    X, y = inputs.dense(10_000_000, 49)
    cost, least = cost_of(X, y), least_squares_minimum(X, y)
    with tempfile.TemporaryDirectory() as folder:
        files = [f"{folder}/{number:02}.parquet" for number in range(N_FILES)]
        parts = zip(np.array_split(X, N_FILES), np.array_split(y, N_FILES), strict=True)
        for file, (rows, values) in zip(files, parts, strict=True):
            table = pa.table({f"x{j}": column for j, column in enumerate(rows.T)} | {"y": values})
            pq.write_table(table, file, row_group_size=50_000, use_dictionary=False)
        size = f"{sum(Path(file).stat().st_size for file in files) / 1e9:.2g} GB of Parquet"

        ours, job = partial(fit_stream, files), f"fit_dataset, {size}"
        peer = {"scaler + SGDRegressor.partial_fit": partial(fit_sgd, files)}
        yield Race(job, ours, peer, cost, least)
        reading = min(timed(lambda: sum(map(len, batches(files))))[0] for _ in range(2))
        yield Figure(f"reading alone, {size}", reading, "s")
        yield Figure(f"process memory, {size}", own_memory_of_fit(files), "MB")
        tenth = files[: N_FILES // 10]
        yield Figure("process memory, a tenth of that", own_memory_of_fit(tenth), "MB")


def parquet_of_levels(inputs):
    """The flights, many times over, with their categories as text."""
    from dask.dataframe import read_parquet

    frame, y = flights_frame(THOUSANDS, "str")
    frame["flight"] = "flight " + frame["flight"].astype(str)
    table, copies = pa.table(frame.assign(y=y)), int(COPIES * inputs.scale)
    cost = cost_of_frame(frame, y, 0)
    least = cost(GDRegressor(tol=1e-12).fit(frame, y))
    with tempfile.TemporaryDirectory() as folder:
        files = [f"{folder}/{number:03}.parquet" for number in range(copies)]
        for file in files:
            pq.write_table(table, file, compression="none", use_dictionary=False)
        size = sum(Path(file).stat().st_size for file in files) / 1e9
        job = f"7992 levels, {copies * len(y) / 1e6:.0f}M rows, {size:.2g} GB of Parquet"
        yield Figure(f"process memory, {job}", own_memory_of_fit(files), "MB")
        with two_workers():
            rows = read_parquet(files)
            yield Race(
                f"Dask, two workers, {job}",
                partial(GDRegressor().fit_dataset, rows, "y"),
                {"skgd on a stream": partial(fit_stream, files)},
                cost,
                least,
                once=True,
            )


def two_workers():
    from distributed import Client

    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": logging.ERROR}
    return Client(n_workers=2, threads_per_worker=1, **options)


def dask_cluster(inputs):
    import dask.array as da
    from dask_ml.linear_model import LinearRegression
    from dask_ml.preprocessing import StandardScaler
    from distributed import wait
    from sklearn.pipeline import make_pipeline

    X, y = inputs.dense(2_000_000, 50)
    cost, least = cost_of(X, y), least_squares_minimum(X, y)
    with two_workers() as client:

        def scattered(array):
            parts = np.array_split(array, 16)
            pairs = zip(client.scatter(parts), parts, strict=True)
            return da.concatenate([da.from_delayed(f, p.shape, float) for f, p in pairs]).persist()

        rows, values = scattered(X), scattered(y)
        wait([rows, values])
        # Its faster solver. "lbfgs" does not run on today's SciPy.
        peer = make_pipeline(StandardScaler(), LinearRegression(solver="newton", C=1e12))
        peers = {"scaler + dask-ml newton": fit(peer, rows, values)}
        ours = fit(GDRegressor(), rows, values)
        yield Race(f"Dask, two workers, {shape(X)}", ours, peers, cost, least)


GROUPS = [parquet, parquet_of_levels, dask_cluster]

if __name__ == "__main__":
    fitting, peak = threading.Thread(target=fit_stream, args=[sys.argv[1:]]), 0
    fitting.start()
    while fitting.is_alive():
        memory = psutil.Process().memory_info()
        peak = max(peak, memory.rss - getattr(memory, "shared", 0))
        time.sleep(0.005)
    print(peak / 1e6)
