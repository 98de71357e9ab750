"""What goes in: every container, without copies; and clear errors that lose nothing."""

import pickle
import tracemalloc
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import SOLVERS, least_squares, regression
from scipy import sparse

from skgd import DivergenceError, GDRegressor
from skgd._data.schema import read_features


def mixed_frame(X):
    frame = pd.DataFrame(X).rename(columns=str)
    return frame.astype({"0": bool, "1": np.int8, "2": "Int64", "3": np.float32})


CONTAINERS = {
    "fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "int8": lambda X: X.astype(np.int8),
    "float32": lambda X: X.astype(np.float32),
    "pandas": pd.DataFrame,
    "mixed pandas": mixed_frame,
    "polars": lambda X: pl.from_pandas(mixed_frame(X)),
    "sparse int8": lambda X: sparse.csr_array(X.astype(np.int8)),
}


def small_integers(n, d):
    rng = np.random.default_rng(0)
    X = rng.integers(0, 100, (n, d)).astype(float)
    X[:, 0] = X[:, 0] > 50
    return X, X @ rng.standard_normal(d) + 30 * rng.standard_normal(n)


@pytest.mark.parametrize("n", [50, 110_000])
@pytest.mark.parametrize("container", CONTAINERS.values(), ids=CONTAINERS)
@pytest.mark.parametrize("solver", SOLVERS)
def test_containers(solver, container, n):
    X, y = small_integers(n, 20)
    model, (coef, intercept) = GDRegressor(solver, l2=0), least_squares(X, y)
    prediction = model.fit(container(X), y).predict(container(X))
    assert_allclose(model.coef_, coef, rtol=1e-7)
    assert_allclose(prediction, X @ coef + intercept, atol=1e-3)
    assert model.coef_.dtype == np.float64
    assert prediction.dtype == (np.float32 if container is CONTAINERS["float32"] else np.float64)


@pytest.mark.parametrize("name", ["fortran", "mixed pandas", "float32", "int8"])
@pytest.mark.parametrize("solver", SOLVERS)
def test_large_input_is_not_copied(solver, name):
    X, y = small_integers(1_000_000 if name == "int8" else 250_000, 80)
    X = CONTAINERS[name](X)
    size = X.nbytes if isinstance(X, np.ndarray) else X.memory_usage().sum()
    GDRegressor(solver).fit(X[:99], y[:99])  # so that compiling is not counted
    tracemalloc.start()
    GDRegressor(solver, alpha=1e-3, max_iter=1, tol=None).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < size / 4


@pytest.mark.parametrize("solver", SOLVERS)
def test_read_only_memory_maps_and_lists(solver, tmp_path):
    X, y = regression()
    weight, mapped = np.linspace(0, 1, len(y)), []
    for name, array in (("X.npy", X), ("y.npy", y), ("weight.npy", weight)):
        np.save(tmp_path / name, array)
        mapped.append(np.load(tmp_path / name, mmap_mode="r"))
    for arguments in (mapped, [X.tolist(), y.tolist(), weight.tolist()]):
        assert_allclose(GDRegressor(solver).fit(*arguments).coef_, least_squares(X, y, weight)[0])


def test_duplicate_sparse_entries_add_up_and_stay():
    X = sparse.csr_array(([1.0, 2, 5, 1], [0, 0, 0, 0], [0, 2, 3, 4]))
    assert GDRegressor().fit(X, [6, 10, 2]).coef_ == pytest.approx([2])
    assert_array_equal(X.data, [1, 2, 5, 1])


@pytest.mark.parametrize("names", [[0, 1, 2], ["a", "a", "b"]])
def test_python_objects_and_odd_column_names(names):
    X, y = small_integers(50, 3)
    frame = pd.DataFrame(X).astype({0: "boolean", 1: object})
    frame[2] = frame[2].map(Decimal)
    frame.columns = names
    assert_allclose(GDRegressor().fit(frame, y).predict(frame), GDRegressor().fit(X, y).predict(X))


@pytest.mark.parametrize("dtype", [bool, np.uint8, float])
@pytest.mark.parametrize("n_dense", [0, 2, 30])
def test_sparse_dummies(dtype, n_dense):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(300, n_dense))).rename(columns=str)
    frame["level"] = pd.Categorical(rng.integers(0, 20, 300))
    frame = pd.get_dummies(frame, sparse=True, dtype=dtype, drop_first=True)
    frame["ones"] = pd.arrays.SparseArray(rng.integers(0, 3, 300), fill_value=1)
    X, y = frame.to_numpy(float), rng.normal(size=300)
    model, (coef, intercept) = GDRegressor(l2=0).fit(frame, y), least_squares(X, y)
    assert_allclose(model.predict(frame), X @ coef + intercept, atol=1e-9)
    assert sparse.issparse(read_features(frame).values) == (n_dense < 30)
    frame["ones"] = pd.arrays.SparseArray([np.nan, *y[1:]])
    for call in (model.predict, lambda frame: model.fit(frame, y)):
        with pytest.raises(ValueError, match="NaN in column 'ones'"):
            call(frame)


def test_shapes_follow_y():
    X, y = regression()
    flat, column = GDRegressor().fit(X, y), GDRegressor().fit(X, y[:, None])
    assert (flat.coef_.shape, np.shape(flat.intercept_), flat.predict(X).shape) == (
        (6,),
        (),
        (300,),
    )
    assert (column.coef_.shape, column.intercept_.shape, column.predict(X).shape) == (
        (1, 6),
        (1,),
        (300, 1),
    )


X, Y = regression(20, 2)
FRAME = pd.DataFrame(X, columns=["a", "b"])
HOLE = np.arange(40).reshape(20, 2) == 7
BAD_DATA = {
    "X contains NaN": {"X": np.where(HOLE, np.nan, X)},
    "X contains infinity": {"X": sparse.csr_array(np.where(HOLE, -np.inf, X))},
    "contains NaN. Drop": {"X": np.ma.masked_array(X, HOLE)},
    "NaN in column 'b'": {"X": FRAME.astype("Float64").mask(HOLE)},
    "NaN in column 'c'": {"X": pl.DataFrame({"a": Y, "c": [None, *Y[1:]]})},
    "y contains NaN": {"y": Y * np.nan},
    "column 'b' holds numbers as text": {"X": FRAME.assign(b="1,5")},
    "column 'c' holds records": {"X": pl.DataFrame({"a": Y, "c": [{"x": 1}] * 20})},
    "column 'b' holds lists of shapes": {"X": FRAME.assign(b=[[1], [1, 2]] * 10)},
    "strings": {"X": X.astype(str)},
    "y holds text": {"y": ["good"] * 20},
    "0 sample": {"X": X[:0], "y": Y[:0]},
    "Expected 2D": {"X": Y},
    r"inconsistent numbers of samples: \[20, 19\]": {"y": Y[1:]},
    "Negative values in sample_weight": {"sample_weight": -Y},
    "Every sample weight is zero": {"sample_weight": 0 * Y},
    "sample_weight has shape": {"sample_weight": [1, 2]},
    "coef_init has shape": {"coef_init": [1, 2, 3]},
    "intercept_init contains NaN": {"intercept_init": np.nan},
}
BAD_PARAMETERS = {
    "solver": "adam",
    "alpha": 0,
    "batch_size": 2.5,
    "tol": -1,
    "max_iter": True,
    "l2": np.nan,
    "momentum": 1,
    "quantile": 1,
    "positive": "yes",
    "categorical": "b",
    "missing": "mean",
    "random_state": "seed",
}


@pytest.mark.parametrize(("message", "bad"), BAD_DATA.items(), ids=BAD_DATA)
def test_bad_data_is_named_and_changes_nothing(message, bad):
    model = GDRegressor().fit(FRAME.assign(c=1), Y)
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=message):
        model.fit(**{"X": X, "y": Y} | bad)
    assert pickle.dumps(model) == before


@pytest.mark.parametrize(("name", "value"), BAD_PARAMETERS.items())
def test_bad_parameters_are_named(name, value):
    with pytest.raises(ValueError, match=f"'{name}' parameter"):
        GDRegressor(**{name: value}).fit(X, Y)


@pytest.mark.parametrize("container", [np.asarray, np.asfortranarray, sparse.csr_array])
def test_predict_refuses_nan_even_where_the_coefficient_is_zero(container):
    with pytest.raises(ValueError, match="NaN"):
        GDRegressor(l1=1e9).fit(X, Y).predict(container(np.where(HOLE, np.nan, X)))


def test_a_diverged_or_interrupted_fit_leaves_no_model():
    class Interrupting:
        def __array__(self, dtype=None, copy=None):
            raise KeyboardInterrupt

    model = GDRegressor(alpha=50)
    with pytest.raises(DivergenceError):
        model.fit(FRAME, Y)
    with pytest.raises(KeyboardInterrupt):
        model.fit(FRAME, Y, coef_init=Interrupting())
    assert vars(model) == model.get_params()
