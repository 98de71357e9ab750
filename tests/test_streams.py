"""fit_dataset, on real Parquet files."""

import sys

import numpy as np
import pandas as pd
import pytest
from datasets import ClassLabel, Dataset, DatasetDict, IterableDataset
from numpy.testing import assert_allclose
from reference import LOSSES, SOLVERS, cost, excess, regression

from skgd import GDRegressor
from skgd._data import stream
from skgd._data.reading import Reading

NAMES = list("abcd")


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    """So that a few thousand rows make several batches, and more than one shuffle holds."""
    monkeypatch.setattr(stream, "_VALUES_PER_BATCH", 2**12)
    monkeypatch.setattr(stream, "_VALUES_PER_SHUFFLE", 2**13)
    monkeypatch.setattr(stream, "_ROWS_PER_SLICE", 16)


@pytest.fixture(scope="module")
def frame():
    X, y = regression(5000, 4, noise=2)
    weight = np.random.default_rng(0).integers(0, 4, len(y))
    return pd.DataFrame(X, columns=NAMES).assign(y=y, w=weight).sort_values("y", ignore_index=True)


@pytest.fixture(scope="module", params=[Dataset, IterableDataset], ids=lambda kind: kind.__name__)
def dataset(request, frame, tmp_path_factory):
    folder = tmp_path_factory.mktemp("parquet")
    files = [str(folder / f"{part}.parquet") for part in range(2)]
    frame[:3500].to_parquet(files[0], index=False, row_group_size=700)
    frame[3500:].to_parquet(files[1], index=False)
    return request.param.from_parquet(files, cache_dir=str(folder))


def generated(rows_of_pass):
    """A dataset whose nth pass yields rows_of_pass(n), and the list of its passes."""
    passes = []

    def rows():
        passes.append(None)
        yield from rows_of_pass(len(passes)).to_dict("records")

    return IterableDataset.from_generator(rows), passes


@pytest.mark.parametrize("penalty", [{}, {"l1": 0.2, "l2": 0.1, "positive": True}], ids=str)
@pytest.mark.parametrize("loss", LOSSES)
def test_batch_gives_the_in_memory_answer(dataset, frame, loss, penalty):
    X, y, weight = frame[NAMES], frame["y"], frame["w"]
    model = GDRegressor(loss=loss, **penalty).fit_dataset(dataset, "y", weight="w")
    expected = GDRegressor(loss=loss, **penalty).fit(X, y, weight)
    assert model.feature_names_in_.tolist() == NAMES
    assert_allclose(model.predict(X), expected.predict(X), atol=1e-5)


@pytest.mark.parametrize("alpha", ["auto", 0.02])
@pytest.mark.parametrize("solver", SOLVERS[1:])
def test_row_solvers_converge_on_a_sorted_file(dataset, frame, solver, alpha):
    model = GDRegressor(solver, alpha=alpha, batch_size=48, random_state=0)
    model.fit_dataset(dataset, "y", features=NAMES)
    assert excess(model, frame[NAMES], frame["y"]) < 1e-4


def test_batches_run_on_across_the_files(dataset, frame):
    model = GDRegressor(alpha=0.01, batch_size=300, shuffle=False, max_iter=2, tol=None)
    expected = model.fit(frame[NAMES], frame["y"], frame["w"]).coef_
    assert_allclose(model.fit_dataset(dataset, "y", weight="w").coef_, expected)


def test_several_targets_and_early_stopping(dataset, frame):
    model = GDRegressor(early_stopping=True, random_state=0).fit_dataset(dataset, ["y", "a"])
    assert model.coef_.shape == (2, 4)
    assert model.validation_loss_curve_[0] == pytest.approx(model.loss_curve_[0], rel=0.2)
    assert model.validation_loss_curve_[0] != model.loss_curve_[0]


def test_a_sample_is_drawn_from_all_over(dataset, frame):
    sample = stream.Stream(dataset, NAMES, ["y"], None, False, Reading(), None).sample(500)
    assert sample.n_rows == len(np.unique(sample.y)) == 500
    assert np.median(sample.y) == pytest.approx(frame["y"].median(), abs=0.5)


def test_least_squares_takes_one_pass_and_shows_it(frame, capsys):
    dataset, passes = generated(lambda _: frame)
    model = GDRegressor(verbose=1).fit_dataset(dataset, "y", features=NAMES)
    assert len(passes) == 1
    assert model.loss_curve_[-1] == pytest.approx(cost(model, frame[NAMES], frame["y"]))
    assert " rows" in capsys.readouterr().err


@pytest.mark.parametrize(
    "later",
    [
        lambda f: f[:0],
        lambda f: f[1:],
        lambda f: f.assign(a=f["a"] + 1),
        lambda f: f.assign(y=f["y"].to_numpy()[::-1]),
    ],
)
def test_rows_that_change_are_refused(frame, later):
    dataset, _ = generated(lambda n: frame[:99] if n == 1 else later(frame[:99]))
    with pytest.raises(ValueError, match="different rows"):
        GDRegressor(loss="huber").fit_dataset(dataset, "y")


def test_rows_may_change_order(frame):
    dataset, _ = generated(lambda n: frame[::20].sample(frac=1, random_state=n))
    model = GDRegressor(loss="huber").fit_dataset(dataset, "y", features=NAMES)
    assert excess(model, frame[NAMES][::20], frame["y"][::20]) < 1e-6


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"a": [1, 2]}, "'y' is missing"),
        ({"a": ["1", "2"], "y": [1, 2]}, "'a' holds numbers as text"),
        ({"a": [1, None], "y": [1, 2]}, "NaN in column 'a'"),
        ({"a": [1, np.nan], "y": [1, 2]}, "NaN in column 'a'"),
        ({"a": [1, 2], "y": [1, np.inf]}, "infinity in column 'y'"),
        ({"a": [], "y": []}, "empty"),
        ({"y": [1, 2]}, "no feature columns"),
    ],
)
def test_bad_columns_are_named(columns, message):
    model = GDRegressor()
    with pytest.raises(ValueError, match=message):
        model.fit_dataset(Dataset.from_dict(columns), "y")
    assert vars(model) == model.get_params()


def test_early_stopping_refuses_rows_that_would_change_sides(frame):
    dataset, _ = generated(lambda n: frame[::20].sample(frac=1, random_state=n))
    with pytest.raises(ValueError, match="in one order"):
        GDRegressor(early_stopping=True).fit_dataset(dataset, "y")


def test_a_transform_is_not_skipped_in_silence(frame):
    with pytest.raises(ValueError, match="has a transform"):
        GDRegressor().fit_dataset(Dataset.from_pandas(frame).with_transform(dict), "y")


def test_undeclared_columns(tmp_path):
    file = tmp_path / "rows.csv"
    file.write_text("a,late,y\n" + "1,1,3\n2,1,5\n" * 5000 + "3,text,7\n")
    dataset = IterableDataset.from_csv(str(file), cache_dir=str(tmp_path))
    assert_allclose(GDRegressor().fit_dataset(dataset, "y", features=["a"]).coef_, [2])
    with pytest.raises(ValueError, match="late"):
        GDRegressor().fit_dataset(dataset, "y")
    for source in (dataset, generated(lambda _: pd.DataFrame({"y": [1]}))[0]):
        with pytest.raises(ValueError, match="'b' is missing"):
            GDRegressor().fit_dataset(source, "y", features=["b"])


@pytest.mark.parametrize("kind", [Dataset, IterableDataset])
def test_a_stored_index_is_no_feature(kind, frame, tmp_path):
    rows = frame[["a", "y"]].sample(frac=0.1, random_state=0)
    rows.to_parquet(file := str(tmp_path / "rows.parquet"))
    for dataset in (kind.from_parquet(file, cache_dir=str(tmp_path)), Dataset.from_pandas(rows)):
        assert "__index_level_0__" in dataset.column_names
        model = GDRegressor().fit_dataset(dataset, "y")
        assert_allclose(model.coef_, GDRegressor().fit(rows[["a"]], rows["y"]).coef_)


def test_columns_that_a_format_hides_are_no_features(frame):
    def features(dataset, **options):
        return GDRegressor().fit_dataset(dataset, "y", **options).feature_names_in_.tolist()

    dataset = Dataset.from_pandas(frame)
    assert features(dataset.with_format("numpy", columns=["a", "y"])) == ["a"]
    assert features(dataset.with_format(columns=["b"]), weight="w") == ["b"]
    assert features(dataset.with_format(columns=["b"]), features=["c"]) == ["c"]
    assert features(dataset.with_format(columns=["b"], output_all_columns=True)) == [*NAMES, "w"]


@pytest.mark.parametrize("features", [None, ["a"]])
def test_the_epoch_is_kept(frame, features):
    dataset = Dataset.from_pandas(frame[["a", "y"]][:400]).to_iterable_dataset(4).shuffle(seed=0)
    dataset.set_epoch(3)
    rows = pd.DataFrame(list(dataset))
    model = GDRegressor(alpha=0.1, batch_size=20, shuffle=False, max_iter=1, tol=None)
    expected = model.fit(rows[["a"]], rows["y"]).coef_
    assert_allclose(model.fit_dataset(dataset, "y", features=features).coef_, expected)


def test_class_labels_are_categories():
    dataset = Dataset.from_dict({"a": [0, 1, 2], "y": [1, 3, 5]}).cast_column("a", ClassLabel(3))
    assert GDRegressor().fit_dataset(dataset, "y").coef_names_.tolist() == ["a=0", "a=1", "a=2"]
    assert_allclose(GDRegressor().fit_dataset(dataset, "a").coef_, [0.5])


def test_the_missing_extra_is_named(frame, monkeypatch):
    monkeypatch.delitem(sys.modules, stream.__name__)
    monkeypatch.setitem(sys.modules, "datasets", None)
    with pytest.raises(ImportError, match=r"\.\[datasets\]"):
        GDRegressor().fit_dataset(frame, "y")


def test_a_dict_of_splits_is_explained():
    with pytest.raises(TypeError, match="Choose a split"):
        GDRegressor().fit_dataset(DatasetDict(), "y")
