"""One contract for every source of rows: the same rows, the same fit and the same errors."""

from decimal import Decimal

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from datasets import Dataset
from numpy.testing import assert_allclose, assert_array_equal
from reference import least_squares, regression
from scipy import sparse

from skgd import GDRegressor
from skgd._data import schema, stream
from skgd._data.inputs import read_dataset, read_rows

X, Y = regression(2500, 3)
X[:, 0] = np.arange(len(Y))  # tells the rows apart
WEIGHT = np.arange(len(Y)) % 4.0
NAMES = ["row", "a", "b"]
FRAME = pd.DataFrame(X, columns=NAMES).assign(y=Y, w=WEIGHT)
COUNTED = FRAME[WEIGHT > 0].to_numpy()


def columns(table):
    return table[NAMES], table["y"], table["w"]


def arrays(frame, wrap=np.asarray):
    return wrap(frame[NAMES].to_numpy()), frame["y"].to_numpy(), frame["w"].to_numpy()


def arrow(frame):
    table = pa.Table.from_pandas(frame)
    return table.select(NAMES), table.select(["y"]), table["w"]


def lazy(frame):
    with dask.config.set({"dataframe.convert-string": False}):
        return dd.from_pandas(frame, 3)


# Each makes the arguments of `fit` from a pandas frame, or else the dataset for `fit_dataset`.
FRAMES = {
    "pandas": columns,
    "polars": lambda frame: columns(pl.from_pandas(frame)),
    "Arrow": arrow,
    "Dask columns": lambda frame: columns(lazy(frame)),
    "Dask frame": lazy,
}
NAMED = FRAMES | {
    "Dataset": Dataset.from_pandas,
    "IterableDataset": lambda frame: Dataset.from_pandas(frame).to_iterable_dataset(2),
}
SOURCES = NAMED | {
    "dense": arrays,
    "sparse": lambda frame: arrays(frame, sparse.csr_array),
    "sparse pandas": lambda frame: columns(frame.astype(pd.SparseDtype(float, 0))),
    "Dask sparse frame": lambda frame: lazy(frame.astype(pd.SparseDtype(float, 0))),
    "Dask array": lambda frame: arrays(frame, lambda X: da.from_array(X, chunks=(900, 2))),
}


def over(sources):
    return pytest.mark.parametrize("source", sources.values(), ids=sources)


@pytest.fixture(autouse=True)
def in_pieces(monkeypatch):
    """So that a few thousand rows are read as a large table is."""
    monkeypatch.setattr(stream, "_VALUES_PER_BATCH", 2**12)
    monkeypatch.setattr(schema, "_CONVERT_AT_ONCE", 2**12)
    with dask.config.set(scheduler="threads"):
        yield


def read(data):
    if isinstance(data, tuple):
        return read_rows(*data)[0]
    return read_dataset(data, "y", None, "w", verbose=False)


def fit(data):
    if isinstance(data, tuple):
        return GDRegressor().fit(*data)
    return GDRegressor().fit_dataset(data, "y", weight="w")


def as_rows(block):
    return [np.c_[block.X.toarray(), block.y, block.weight]]


def in_order(pieces):
    rows = np.concatenate(pieces)
    return rows[rows[:, 0].argsort()]


@over(SOURCES)
def test_each_pass_sees_each_weighted_row_once_with_its_own_target(source):
    rows = read(source(FRAME))
    for _ in range(2):
        assert_array_equal(in_order(rows.reduce(as_rows)), COUNTED)


@over({name: source for name, source in SOURCES.items() if "Dask" not in name})
def test_a_shuffled_sequence_sees_the_same_rows(source):
    blocks = read(source(FRAME)).in_sequence(np.random.default_rng(0), 10)
    pieces = [as_rows(block)[0] for block in blocks]
    assert_array_equal(in_order(pieces), COUNTED)
    assert (np.diff(pieces[0][:, 0]) < 0).any()


@over(SOURCES)
def test_a_split_is_disjoint_complete_and_lasting(source):
    training, held_out = read(source(FRAME)).split(0.25, seed=0)
    held = in_order(held_out.reduce(as_rows))
    assert_array_equal(in_order([*training.reduce(as_rows), held]), COUNTED)
    assert_array_equal(in_order(held_out.reduce(as_rows)), held)
    assert len(held) == pytest.approx(len(COUNTED) / 4, rel=0.15)


@over(SOURCES)
def test_the_fit_is_the_same_whatever_weightless_rows_hold(source):
    model = fit(source(FRAME.assign(a=FRAME["a"].where(WEIGHT > 0))))
    assert_allclose(model.coef_.ravel(), least_squares(X, Y, WEIGHT)[0], rtol=1e-8)


@over(NAMED)
def test_every_kind_of_number_is_read_with_its_precision(source):
    frame = FRAME[:50].astype({"row": "Int32", "a": np.float32, "w": bool})
    frame["b"] = [Decimal(row) / 4 for row in range(50)]
    rows = read(source(frame))
    assert_array_equal(rows.precision, [np.finfo(kind).eps for kind in "dfd"])
    assert_array_equal(in_order(rows.reduce(as_rows)), frame[frame["w"]].to_numpy(float))


FAULTS = {
    "column 'b' holds numbers as text": {"b": ["1", "2", "4"]},
    "column 'y' holds datetime": {"y": pd.date_range("2020", periods=3)},
    "X contains NaN in column 'a'": {"a": pd.array([1, None, 2], "Int64")},
    "X contains NaN in column 'b'": {"b": pd.array([True, None, False], "boolean")},
    "X contains infinity in column 'b'": {"b": [1, np.inf, 2]},
    "y contains NaN in column 'y'": {"y": [1, None, 2]},
    "column 'y' holds text": {"y": ["1", "2", "4"]},
    "sample_weight contains NaN": {"w": [1, None, 2]},
    "Negative values in sample_weight": {"w": [1, -1, 2]},
    "very sample weight is zero": {"w": 0},
}


@over(NAMED)
@pytest.mark.parametrize(("message", "fault"), FAULTS.items(), ids=FAULTS)
def test_the_errors_are_the_same(source, message, fault):
    data = source(FRAME[:3].assign(**{"w": 1.0} | fault))
    with pytest.raises(ValueError, match=message):
        fit(data)


@over(FRAMES)
def test_categories_that_are_numbers_are_levels(source):
    frame = FRAME[:3].assign(b=pd.Categorical([10, 20, 70]))
    if source is FRAMES["polars"]:  # whose categories are always text
        frame["b"] = frame["b"].cat.rename_categories(str)
    names = fit(source(frame.assign(w=1.0))).coef_names_
    assert names.tolist() == ["row", "a", "b=10", "b=20", "b=70"]
