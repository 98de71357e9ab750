import dask.array as da
import datasets
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import linear_model as lm
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, ShuffleSplit, TimeSeriesSplit

from skgd import GDRegressor, GDRegressorCV, plot
from skgd._data.folds import folds_by_value
from skgd._data.moments import column_moments
from skgd._data.root import with_root
from skgd._data.table import Table
from skgd._objective.objective import Data
from skgd._solvers import trials
from skgd._solvers.path import least_squares_path

L1S, L2S = [0.01, 1.0, 0.1], [0.003, 0.1, 3.0]


def table(n, d, seed=0, noise=1.0):
    """Correlated columns in mixed units, of which two are indicators."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, d)) + rng.standard_normal((n, 1))
    X[:, 3:5] = X[:, 3:5] > 1
    y = X[:, :5] @ [2, -1, 0.5, 1, -2] + noise * rng.standard_normal(n)
    return X * np.r_[10, 0.1, np.ones(d - 2)] + np.r_[500, np.zeros(d - 1)], y


@pytest.mark.parametrize("shape", [(150, 12), (40, 70)])
@pytest.mark.parametrize(
    "grid", [{"l1": L1S}, {"l2": L2S}, {"l1": L1S[:2], "l2": L2S[:2]}], ids=str
)
@pytest.mark.parametrize(
    ("options", "search", "container", "weighted"),
    [
        ({}, {}, np.asarray, False),
        ({"scale_penalty": True}, {"cv": GroupKFold(3)}, pd.DataFrame, True),
        ({"positive": True}, {"cv": TimeSeriesSplit(2)}, np.asarray, False),
        ({"fit_intercept": False}, {"scoring": "neg_mean_squared_error"}, sparse.csr_array, True),
        ({"loss": "squared_epsilon_insensitive"}, {"scoring": "neg_max_error"}, np.asarray, False),
        (
            {"loss": "huber", "epsilon": 1},
            {"cv": ShuffleSplit(2, random_state=0)},
            np.asarray,
            True,
        ),
    ],
)
def test_scores_equal_grid_searchs(shape, grid, options, search, container, weighted):
    X, y = table(*shape)
    X, index, search = container(X), np.arange(len(y)), {"cv": 3} | search
    extras = {"groups": index % 7} if isinstance(search["cv"], GroupKFold) else {}
    extras |= {"sample_weight": index % 4} if weighted else {}
    model = GDRegressor(l2=0, tol=1e-12, **options)
    theirs = GridSearchCV(model, grid, **search).fit(X, y, **extras)
    lists = {f"{name}s": values for name, values in grid.items()}
    ours = GDRegressorCV(tol=1e-12, **lists, **options, **search).fit(X, y, **extras)
    assert ours.cv_results_["params"] == theirs.cv_results_["params"]
    for key in (key for key in theirs.cv_results_ if key.startswith("split")):
        assert_allclose(ours.cv_results_[key], theirs.cv_results_[key], rtol=1e-5, atol=1e-6)
    assert (ours.best_params_, ours.alpha_) == (theirs.best_params_, "auto")
    assert_allclose(ours.coef_, theirs.best_estimator_.coef_, atol=1e-7)


@pytest.mark.parametrize("shape", [(400, 90), (60, 300)])
def test_the_lasso_path_is_scikit_learns_and_needs_no_descent(shape, monkeypatch):
    X, y = table(*shape, seed=1)
    X[:, 0] /= 10
    levels, descents = np.geomspace(3, 0.01, 15), []
    descend = trials.descend
    monkeypatch.setattr(trials, "descend", lambda *args: descents.append(1) or descend(*args))
    ours = GDRegressorCV(l1s=levels, scoring="neg_mean_squared_error").fit(X, y)
    theirs = lm.LassoCV(alphas=levels, tol=1e-12, max_iter=10**6).fit(X, y)
    assert_allclose(-ours.cv_results_["mean_test_score"], theirs.mse_path_.mean(axis=1), rtol=1e-6)
    assert len(descents) == 1  # the final fit


@pytest.mark.parametrize("seed", range(24))
def test_the_lasso_path_finds_the_minimum_among_dependent_columns(seed):
    """Full sets of levels, twins and sums; with few rows, the active columns come to span all."""
    rng = np.random.default_rng(seed)
    n, positive, l2 = (25, 200)[seed % 2], seed % 3 == 0, 0.01 * (seed % 5 == 0)
    X, y = table(n, 12, seed)
    levels = np.hstack([np.eye(k)[rng.integers(k, size=n)] for k in (2, 3, 9, 20)])
    X = np.c_[X, levels, levels[:, 3:9], -X[:, 2], X[:, 2] + X[:, 5]]
    y, l1s = y + levels @ rng.standard_normal(levels.shape[1]), np.geomspace(3, 0.003, 12)
    rows = Table(X, y[:, None])
    settings = GDRegressor(l1=1, l2=l2, positive=positive)._settings(False, rows)
    factors = np.c_[l1s, np.ones(12)]
    data = Data(rows, with_root(rows))
    params, solved = least_squares_path(data, 0, settings, settings.penalty, factors)
    assert solved.all()
    for l1, (*coef, intercept) in zip(l1s, params, strict=True):
        slopes = (X - X.mean(axis=0)).T @ (y - X @ coef - intercept) / n - l2 * np.array(coef)
        assert (slopes if positive else abs(slopes)).max() <= l1 * (1 + 1e-6)
        assert_allclose(slopes * abs(np.sign(coef)), l1 * np.sign(coef), rtol=1e-6)


@pytest.mark.parametrize("name", ["l1", "l2"])
def test_nearly_dependent_columns_are_left_to_the_descent(name):
    X, y = table(200, 6)
    start = 1.7e9 + np.random.default_rng(2).uniform(0, 3e7, 200)
    X = np.c_[X, start, start + y + np.sin(np.arange(200))]
    strengths = [0, 1e-6, 1e-2]
    ours = GDRegressorCV(**{f"{name}s": strengths}).fit(X, y)
    theirs = GridSearchCV(GDRegressor(), {name: strengths}).fit(X, y)
    assert_allclose(*(s.cv_results_["mean_test_score"] for s in (ours, theirs)), rtol=1e-5)


@pytest.mark.parametrize("name", ["l1s", "l2s"])
@pytest.mark.parametrize("loss", ["squared_error", "huber", "quantile"])
def test_a_grid_that_skgd_makes_has_no_units(name, loss):
    X, y = table(80, 12)
    units, search = np.geomspace(1e-3, 1e3, 12), GDRegressorCV(loss=loss, cv=3, **{name: 6})
    plain = search.fit(X, y).predict(X)
    assert search.score(*table(500, 12, seed=5)) > 0.7
    assert_allclose(search.fit(X * units, 50 * y).predict(X * units) / 50, plain, atol=0.02)
    again = GDRegressor(loss=loss, l1=search.l1_, l2=search.l2_).fit(X * units, 50 * y)
    assert_allclose(again.coef_, search.coef_)


@pytest.mark.parametrize("name", ["l1", "l2"])
def test_a_best_strength_at_the_edge_extends_the_grid(name):
    search = GDRegressorCV(**{f"{name}s": 10}).fit(*table(60, 30, noise=1e-3))
    tried = getattr(search, f"{name}s_")
    assert len(tried) > 10
    assert tried.min() < search.best_params_[name] < tried.max()


def test_rates_and_strengths_together(wine):
    budget = {"max_iter": 30, "tol": None}
    ours = GDRegressorCV(alphas=[0.01, 0.2], l2s=[0.01, 1], **budget).fit(*wine)
    theirs = GridSearchCV(GDRegressor(**budget), {"alpha": [0.01, 0.2], "l2": [0.01, 1]}).fit(*wine)
    assert_allclose(*(s.cv_results_["mean_test_score"] for s in (ours, theirs)))
    assert ours.best_params_ == theirs.best_params_


def test_several_targets_share_a_strength():
    X, y = table(100, 8)
    Y = np.c_[y, X[:, 5] - y]
    for grid in ({"l1s": 5}, {"l2s": 5}):
        ours = GDRegressorCV(**grid).fit(X, Y)
        tried = {name[:2]: getattr(ours, f"{name}_") for name in grid}
        theirs = GridSearchCV(GDRegressor(l2=0, scale_penalty=True), tried).fit(X, Y)
        assert_allclose(*(s.cv_results_["mean_test_score"] for s in (ours, theirs)), atol=1e-5)


@pytest.mark.parametrize("options", [{"l1s": L1S}, {"l2s": 5}, {"l2s": L2S, "loss": "huber"}])
def test_a_dataset_and_dask_score_as_memory_does_on_the_same_folds(options):
    X, y = table(600, 6)
    rows, marks = Table(X, y[:, None]), []
    for fold in folds_by_value(rows, column_moments(rows), 2, False):
        marks.append(np.isin(y, fold.test.y))
    assert 250 < marks[0].sum() < 350
    expected = GDRegressorCV(cv=[(~m, m) for m in marks], **options).fit(X, y)
    frame = pd.DataFrame(X).rename(columns=str).assign(y=y)
    searches = [
        GDRegressorCV(cv=2, **options).fit_dataset(datasets.Dataset.from_pandas(frame), "y")
    ]
    if "loss" not in options:
        lazy = da.from_array(X, (250, 6)), da.from_array(y, 250)
        searches.append(GDRegressorCV(cv=2, **options).fit(*lazy))
    for search in searches:
        assert_allclose(*(s.cv_results_["mean_test_score"] for s in (search, expected)), rtol=1e-5)
        assert_allclose(search.coef_, expected.coef_, rtol=1e-5)


def test_bad_searches(wine):
    for bad in ([], [0.1, -1], "auto", 0.1, 0):
        with pytest.raises(ValueError, match="'l1s' parameter"):
            GDRegressorCV(l1s=bad).fit(*wine)
    with pytest.raises(ValueError, match="Give cv as a number"):
        GDRegressorCV(l2s=3, cv=KFold()).fit(*map(da.from_array, wine))


def test_progress_and_the_plot(capsys):
    X, y = table(100, 12)
    search = GDRegressorCV(l1s=[1, 0, 0.1], l2s=[0.01, 0.1], verbose=1).fit(X, y)
    assert "30/30" in capsys.readouterr().err
    ax = plot.penalty_path(search)
    x, effects = ax.lines[0].get_data()
    weakest = GDRegressor(l2=search.best_params_["l2"]).fit(X, y)
    assert x.tolist() == [0, 0.1, 1]
    assert effects[0] == pytest.approx(weakest.coef_[0] * X[:, 0].std(), rel=0.05)
    with pytest.raises(ValueError, match="l1s or l2s"):
        plot.penalty_path(GDRegressorCV(alphas=[0.01], tol=None).fit(X, y))


@pytest.mark.parametrize("grid", [{"l1": [0, 0.2]}, {"l1": [0, 0.2], "l2": [0, 0.1]}], ids=str)
def test_a_strength_of_zero_means_what_it_does_to_the_estimator(grid):
    X, y = table(40, 70)
    ours = GDRegressorCV(**{f"{name}s": values for name, values in grid.items()}).fit(X, y)
    theirs = GridSearchCV(GDRegressor(), grid).fit(X, y)
    assert_allclose(*(s.cv_results_["mean_test_score"] for s in (ours, theirs)), atol=1e-3)


def test_a_penalty_path_names_a_frames_levels():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"city": rng.choice(["Oslo", "Rome"], 200), "size": rng.normal(size=200)})
    y = 5 * frame["size"] + (frame["city"] == "Oslo") + rng.normal(size=200)
    labels = plot.penalty_path(GDRegressorCV(l2s=5).fit(frame, y)).get_legend_handles_labels()[1]
    assert labels[0] == "size"
    assert set(labels[1:3]) == {"city=Oslo", "city=Rome"}
