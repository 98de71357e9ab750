"""Dask collections, on a real cluster of two processes."""

import os
import pickle
import re
import signal

import cloudpickle
import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose
from reference import LOSSES, regression

from skgd import GDRegressor, GDRegressorCV

X, Y = regression(900, 4)
WEIGHT = np.arange(900.0) % 3
CHUNKS = (400, 0, 1, 499)


@pytest.fixture(scope="module", autouse=True)
def client():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        yield client


def spread(array):
    return da.from_array(array, chunks=(CHUNKS, *(2,) * (array.ndim - 1)))


@pytest.mark.parametrize(
    "options",
    [
        *(
            {"loss": loss, "epsilon": 0.5, "l1": 0.01 * (i % 2), "l2": 0.01}
            for i, loss in enumerate(LOSSES)
        ),
        {"loss": "huber", "positive": True},
        {"alpha": 0.1, "max_iter": 30, "tol": None},
    ],
    ids=str,
)
def test_gives_the_in_memory_answer(options, client):
    # Fits of a hundred passes skip the cluster, but their tasks must still be fit to travel.
    def in_process(graph, keys, **options):
        return dask.get(pickle.loads(cloudpickle.dumps(dict(graph.__dask_graph__()))), keys)

    with dask.config.set(scheduler=client if "alpha" in options else in_process):
        model = GDRegressor(**options).fit(spread(X), da.from_array(Y, chunks=250), WEIGHT)
    assert_allclose(
        model.predict(X), GDRegressor(**options).fit(X, Y, WEIGHT).predict(X), atol=1e-6
    )


def test_filtered_parquet_frames(tmp_path):
    frame = pd.DataFrame(X, columns=list("abcd")).assign(y=Y, flag=Y > 3, row=np.arange(900))
    dd.from_pandas(frame, npartitions=12).to_parquet(tmp_path)
    lazy = dd.read_parquet(tmp_path)
    lazy, frame = lazy[lazy["row"] > 200], frame[frame["row"] > 200]
    names, expected = ["a", "b", "flag"], GDRegressor()
    expected.fit(frame[names], frame["y"])
    for y in (lazy["y"], frame["y"], frame["y"].to_numpy()):
        model = GDRegressor().fit(lazy[names], y)
        assert model.feature_names_in_.tolist() == names
        assert_allclose(model.predict(lazy[names]).compute(), expected.predict(frame[names]))
        assert model.score(lazy[names], y) == pytest.approx(
            expected.score(frame[names], frame["y"])
        )


@pytest.mark.parametrize(
    "reordered",
    [
        lambda lazy: lazy.shuffle("row", shuffle_method="disk"),
        lambda lazy: lazy[["row", "y"]].merge(lazy.drop(columns="y"), shuffle_method="disk"),
        lambda lazy: lazy.map_partitions(lambda part: part.sample(frac=1)),
        lambda lazy: lazy.to_dask_array().map_blocks(
            lambda a: np.random.default_rng().permutation(a)
        ),
    ],
)
def test_rows_stay_paired_when_each_computation_reorders_them(reordered):
    frame = pd.DataFrame(X, columns=list("abcd")).assign(y=Y, w=WEIGHT, row=np.arange(900))
    lazy, expected = reordered(dd.from_pandas(frame, 4)), GDRegressor().fit(X, Y, WEIGHT)
    if isinstance(lazy, da.Array):
        parts = lazy[:, :4], lazy[:, 4], lazy[:, 5]
    else:
        parts = lazy[list("abcd")], lazy["y"], lazy["w"]
    with dask.config.set(scheduler="threads"):
        model = GDRegressor().fit(*parts)
        assert model.score(*parts) == pytest.approx(expected.score(X, Y, WEIGHT))
    assert_allclose(model.coef_, expected.coef_)


FRAME = pd.DataFrame(X, columns=list("abcd")).assign(y=Y, w=WEIGHT, row=np.arange(900))
NAMES, COEF = list("abcd"), GDRegressor().fit(X, Y, WEIGHT).coef_
REORDERINGS = {
    "shuffle": lambda f: f.shuffle("row"),
    "shuffle, reset_index": lambda f: f.shuffle("row").reset_index(drop=True),
    "sort": lambda f: f.sort_values("w"),
    "index with ties": lambda f: f.assign(key=f["row"] % 7).set_index("key"),
    "merge": lambda f: f[["row", "y"]].merge(f.drop(columns="y"), on="row"),
}
APART = {
    "persisted": lambda f: (f[NAMES].persist(), f["y"].persist()),
    "X persisted": lambda f: (f[NAMES].persist(), f["y"]),
    "y as values": lambda f: (f[NAMES], f["y"].values),
    "arrays": lambda f: (f[NAMES].to_dask_array(True), f["y"].to_dask_array(True)),
    "persisted arrays": lambda f: (f[NAMES].values.persist(), f["y"].values.persist()),
    "values of persisted": lambda f: (f[NAMES].persist().values, f["y"].persist().values),
    "array of persisted": lambda f: (f[NAMES].persist().to_dask_array(True), f["y"].persist()),
    "processed values of persisted": lambda f: (
        f[NAMES].persist().to_dask_array(True).rechunk(300) + 0,
        f["y"].persist().to_dask_array(True),
    ),
    "local array": lambda f: (f[NAMES], f["y"].compute().to_numpy()),
    "local series": lambda f: (f[NAMES], f["y"].compute()),
}


@pytest.fixture
def threads():
    with dask.config.set({"scheduler": "threads", "dataframe.shuffle.method": "disk"}):
        yield


@pytest.mark.parametrize("apart", APART.values(), ids=APART)
@pytest.mark.parametrize("reorder", REORDERINGS.values(), ids=REORDERINGS)
def test_rows_reordered_apart_are_paired_or_refused(reorder, apart, threads):
    parts = apart(reorder(dd.from_pandas(FRAME, 4)))
    try:
        model = GDRegressor().fit(*parts)
    except ValueError as error:
        assert re.search("order.*fit_dataset", str(error))
    else:
        assert_allclose(model.coef_, GDRegressor().fit(X, Y).coef_)


# Only a cluster remembers where these came from.
FORGETFUL = {
    "arrays": APART["persisted arrays"],
    "processed arrays": lambda f: tuple(
        f[name].to_dask_array(True).rechunk(300).persist() for name in (NAMES, "y")
    ),
    "local array": lambda f: (f[NAMES].persist(), f["y"].compute().to_numpy()),
    "values": APART["values of persisted"],
}


@pytest.mark.parametrize("apart", FORGETFUL.values(), ids=FORGETFUL)
@pytest.mark.parametrize("method", ["p2p", "tasks", "disk"])
@pytest.mark.parametrize("reorder", ["shuffle", "merge"])
def test_a_cluster_finds_the_shuffle_behind_persisted_rows(reorder, method, apart):
    with dask.config.set({"dataframe.shuffle.method": method}):
        parts = apart(REORDERINGS[reorder](dd.from_pandas(FRAME, 2)))
        with pytest.raises(ValueError, match=r"order.*fit_dataset"):
            GDRegressor().fit(*parts)


@pytest.mark.parametrize("apart", FORGETFUL.values(), ids=FORGETFUL)
def test_a_cluster_accepts_persisted_rows_with_no_shuffle_behind_them(apart):
    lazy = dd.from_pandas(FRAME, 4).reset_index(drop=True)
    parts = apart(lazy[lazy["row"] >= 0])
    assert_allclose(GDRegressor().fit(*parts, WEIGHT).coef_, COEF)


def test_the_index_of_persisted_frames_proves_the_pairing_of_their_values(threads):
    lazy = dd.from_pandas(FRAME, 4)
    for frame in (lazy[lazy["row"] >= 0], lazy.sort_values("a")):
        X, w = frame[NAMES].persist(), frame["w"].repartition(npartitions=2).persist()
        model = GDRegressor().fit(X.values, frame["y"].persist().values, w.values)
        assert_allclose(model.coef_, COEF)


@pytest.mark.parametrize("reorder", REORDERINGS.values(), ids=REORDERINGS)
def test_one_reordered_frame_is_paired(reorder):
    lazy = reorder(dd.from_pandas(FRAME, 4))
    model = GDRegressor().fit_dataset(lazy, "y", features=NAMES, weight="w")
    assert_allclose(model.coef_, COEF)
    held = lazy.persist()
    for y in (held["y"], held["y"].values):
        assert_allclose(model.fit(held[NAMES], y, held["w"]).coef_, COEF)
    with pytest.raises(ValueError, match="another order"):
        model.fit(lazy[NAMES], Y)


@pytest.mark.parametrize("apart", APART.values(), ids=APART)
@pytest.mark.parametrize("reader", ["pandas", "repeated index", "csv"])
def test_rows_in_their_own_order_are_never_refused(reader, apart, tmp_path, threads):
    lazy = dd.from_pandas(FRAME.set_axis(FRAME.index // 3) if "index" in reader else FRAME, 4)
    if reader == "csv":
        lazy = dd.read_csv(lazy.to_csv(tmp_path / "*.csv", index=False))
    assert_allclose(GDRegressor().fit(*apart(lazy)).coef_, GDRegressor().fit(X, Y).coef_)


def test_a_unique_index_proves_the_pairing():
    lazy = dd.from_pandas(FRAME, 4).sort_values("a")
    for y in (lazy["y"].persist(), FRAME.sort_values("a")["y"]):
        model = GDRegressor().fit(lazy[NAMES].persist(), y, lazy["w"])
        assert_allclose(model.coef_, COEF)


def test_rows_that_from_pandas_has_sorted_are_not_paired_with_an_array():
    shuffled = FRAME.sample(frac=1, random_state=0)
    lazy, y = dd.from_pandas(shuffled, 4), shuffled["y"]
    with pytest.raises(ValueError, match="from_pandas, which sorts"):
        GDRegressor().fit(lazy[NAMES], y.to_numpy())
    expected = GDRegressor().fit(X, Y).coef_
    for paired in (lazy["y"].values, dd.from_pandas(y, 4), y.sort_index()):
        assert_allclose(GDRegressor().fit(lazy[NAMES], paired).coef_, expected)
    unsorted = dd.from_pandas(shuffled[NAMES], 4, sort=False)
    assert_allclose(GDRegressor().fit(unsorted, y.to_numpy()).coef_, expected)


def test_unrelated_indexes_and_partitions_pair_by_position(threads):
    dated = dd.from_pandas(FRAME.set_axis(pd.date_range("2020", periods=900)), 4)
    model = GDRegressor().fit(dated[NAMES], dd.from_pandas(FRAME["y"], 7), FRAME["w"])
    assert_allclose(model.coef_, COEF)


@pytest.mark.parametrize("lazy", [True, False])
def test_the_same_index_in_another_order_is_refused_everywhere(lazy, threads):
    frame, mixed = dd.from_pandas(FRAME, 4), FRAME.sample(frac=1, random_state=0)
    mixed = dd.from_pandas(mixed, 4, sort=False) if lazy else mixed
    model = GDRegressor(early_stopping=True).fit(FRAME[NAMES], Y)
    for call in (
        lambda: model.fit(frame[NAMES], mixed["y"]),
        lambda: model.fit(frame[NAMES], frame["y"], mixed["w"]),
        lambda: model.fit(frame[NAMES], frame["y"], X_val=frame[NAMES], y_val=mixed["y"]),
        lambda: model.score(frame[NAMES], mixed["y"]),
    ):
        with pytest.raises(ValueError, match=r"same labels.*another order"):
            call()


@pytest.mark.parametrize("index", [True, False])
def test_predictions_line_up_with_many_parquet_files(index, tmp_path, threads):
    dd.from_pandas(FRAME, 12).to_parquet(tmp_path, write_index=index)
    lazy, model = dd.read_parquet(tmp_path), GDRegressor().fit(FRAME[["a"]], Y)
    expected = model.predict(FRAME[["a"]])
    assigned = lazy.assign(p=model.predict(lazy[["a"]]))
    assert_allclose(assigned.compute()["p"], expected)
    assert_allclose(assigned[["row", "p"]].compute(), np.c_[FRAME["row"], expected])
    assert_allclose(GDRegressor().fit(lazy[["a"]], lazy["y"].values).coef_, model.coef_)
    lazy["p"] = model.predict(lazy[["a"]])
    assert_allclose(lazy["p"].compute(), expected)


def test_several_targets():
    targets = np.c_[Y, Y**2]
    model = GDRegressor().fit(spread(X), spread(targets))
    assert_allclose(model.predict(spread(X)).compute(), GDRegressor().fit(X, targets).predict(X))
    assert model.score(spread(X), targets, WEIGHT) == pytest.approx(model.score(X, targets, WEIGHT))


def test_the_rows_never_reach_the_client(client):
    X = da.random.default_rng(0).standard_normal((6000, 5), chunks=(2000, 5))
    y, sizes = X.sum(axis=1) + X[:, 0] ** 2, []

    def measuring(graph, keys, **options):
        results = client.get(graph, keys, **options)
        sizes.append(len(pickle.dumps(results)))
        return results

    with dask.config.set(scheduler=measuring):
        model = GDRegressor(loss="huber", epsilon=1, early_stopping=True).fit(X, y)
        passes = len(sizes)
        assert isinstance(model.predict(X), da.Array)
        assert len(sizes) == passes
        assert model.score(X, y) > 0.6
    assert max(sizes) < 3000


def test_killing_a_worker_changes_nothing(client, tmp_path):
    marker = tmp_path / "killed"

    def sabotage(chunk):
        if len(chunk) == 499 and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return chunk

    rows = da.from_array(X, chunks=(CHUNKS, 4)).map_blocks(sabotage, meta=X[:0])
    model = GDRegressor().fit(rows, spread(Y))
    assert marker.exists()
    assert_allclose(model.coef_, GDRegressor().fit(X, Y).coef_, rtol=1e-12)
    client.wait_for_workers(2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: GDRegressor("stochastic").fit(spread(X), Y), "in sequence"),
        (lambda: GDRegressor(batch_size=5).fit(spread(X), Y), "in sequence"),
        (lambda: GDRegressor().partial_fit(spread(X), Y), "not collected"),
        (lambda: GDRegressorCV(scoring="max_error").fit(spread(X), Y), "not in memory"),
        (lambda: GDRegressor().fit(spread(X), Y[1:]), "inconsistent numbers"),
        (lambda: GDRegressor().fit(spread(X) * np.nan, Y), "X contains NaN"),
        (lambda: GDRegressor().fit(spread(X), Y, -WEIGHT), "Negative"),
        (lambda: GDRegressor().fit(spread(X), Y, spread(0 * WEIGHT)), "empty"),
        (lambda: GDRegressor().fit(spread(X), Y, 0), "weight is zero"),
        (lambda: GDRegressor().fit(spread(X), Y, -1.0), "Negative"),
        (lambda: GDRegressor().fit(spread(X), Y, WEIGHT[:, None]), "one dimension"),
        (lambda: GDRegressor().fit(da.ma.masked_less(spread(X), 0), Y), "X contains NaN"),
        (lambda: GDRegressor().fit(X, Y).score(spread(X), np.c_[Y, Y]), "y has 2 targets"),
        (lambda: GDRegressor().fit(dd.from_dict({"a": ["1", "2"]}, 1), Y[:2]), "'a' holds"),
        (lambda: GDRegressor().fit_dataset(spread(X), "y"), "Expected a Dask DataFrame"),
        (lambda: GDRegressor().fit_dataset(dd.from_pandas(FRAME), "z"), "'z' is missing"),
        (lambda: GDRegressor().fit(X, Y).predict(spread(X[:, :2])), "expecting 4 features"),
    ],
)
def test_what_cannot_be_done_is_said(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
