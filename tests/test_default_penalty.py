"""The default penalty on tables that could mislead its choice."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV

from skgd import GDClassifier, GDClassifierCV, GDRegressor


def table(n, d, seed=0):
    """So many rows to fit, and 500 to score. Five of the columns tell y, but not the first."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n + 500, d))
    return X, X[:, 1:6].sum(axis=1) + 0.3 * rng.standard_normal(n + 500)


DOMINANT = {
    "a year's timestamps": (lambda x: 1.7e9 + 1e7 * x, {"scale_penalty": False}),
    "revenue": (lambda x: 1e8 * np.exp(x), {"scale_penalty": False}),
    "a minute's timestamps": (lambda x: 1.7e9 + 20 * x, {"fit_intercept": False}),
    "rounding": (lambda x: np.where(x > 0, 0.3, 0.1 + 0.2), {"fit_intercept": False}),
}


@pytest.mark.parametrize("loss", ["squared_error", "huber"])
@pytest.mark.parametrize(("column", "options"), DOMINANT.values(), ids=DOMINANT)
def test_a_dominant_column_does_not_hide_the_others(column, options, loss):
    X, y = table(100, 20)
    X[:, 0] = column(X[:, 0])
    assert GDRegressor(loss=loss, **options).fit(X[:100], y[:100]).score(X[100:], y[100:]) > 0.97


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize(("n", "d"), [(300, 50), (40, 60)])
def test_a_column_of_ones_is_as_good_as_an_intercept(n, d, seed):
    X, y = table(n, d, seed)
    X[:, 0], weight = 1, np.random.default_rng(seed).integers(1, 4, n)
    own, usual = (
        GDRegressor(fit_intercept=b).fit(X[:n], y[:n] + 1e4, weight) for b in (False, True)
    )
    assert_allclose(own.predict(X) - 1e4, usual.predict(X) - 1e4, atol=1e-4)


def test_a_full_set_of_dummies_is_as_good_as_an_intercept():
    X, y = table(60, 40)
    X = np.c_[X, np.eye(3)[np.arange(len(y)) % 3]]
    y += 100 + np.random.default_rng(1).standard_normal(len(y))
    own, usual = (GDRegressor(fit_intercept=b).fit(X[:60], y[:60]) for b in (False, True))
    assert own.score(X[60:], y[60:]) > usual.score(X[60:], y[60:]) - 0.03
    assert own.l2_[0] == pytest.approx(usual.l2_[0])


def test_rows_that_repeat_for_one_target_count_so_beside_another():
    X, y = table(60, 60)
    rows = np.r_[:60, :15]
    both = GDRegressor().fit(X[rows], np.c_[y[rows], np.cos(np.arange(75))])
    assert_allclose(both.coef_[0], GDRegressor().fit(X[rows], y[rows]).coef_)


def test_numbers_go_free_beside_hashed_levels():
    rng = np.random.default_rng(0)
    start, y = 1000 * rng.standard_normal(2000), rng.standard_normal(2000)
    places = np.arange(2000), 50 * rng.integers(300, size=2000)
    levels = sparse.coo_array((np.ones(2000), places))
    X = sparse.hstack([np.c_[start, start + y], levels], format="csr")
    assert GDRegressor().fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.99


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_numbers_with_some_zeros_go_free_beside_words(container):
    rng = np.random.default_rng(0)
    present = rng.random(2000) < 0.7
    start, y = 1000 * rng.standard_normal(2000) * present, rng.standard_normal(2000) * present
    X = container(np.c_[start, start + y, rng.poisson(0.1, (2000, 200))])
    assert GDRegressor().fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.99


@pytest.mark.parametrize("n_levels", [(2, 3), (6, 8)])
def test_a_table_of_counts_gives_the_classifier_of_its_rows(n_levels):
    cells = pd.MultiIndex.from_product(map(range, (*n_levels, 2))).to_frame(index=False)
    X, y = cells[[0, 1]].astype("category"), cells[2]
    counts = np.random.default_rng(0).poisson(30 * (1 + y * cells[0]))
    rows = np.repeat(np.arange(len(y)), counts)
    weighted, repeated = GDClassifier().fit(X, y, counts), GDClassifier().fit(X.iloc[rows], y[rows])
    assert_allclose(weighted.predict_proba(X), repeated.predict_proba(X), atol=1e-3)


@pytest.mark.parametrize("scoring", [None, "neg_log_loss"])
@pytest.mark.parametrize("class_weight", [None, {0: 2, 1: 2}])
def test_a_search_shares_out_the_cases_of_a_table_of_counts(scoring, class_weight):
    X, y = np.eye(3).repeat(2, axis=0), np.tile([0, 1], 3)
    search = GDClassifierCV(scoring=scoring, class_weight=class_weight)
    search.fit(X, y, [900, 100, 500, 500, 300, 700])
    assert_allclose(search.predict_proba(np.eye(3))[:, 1], [0.1, 0.5, 0.7], atol=0.02)


def test_a_search_on_large_data_is_not_misled_by_rows_that_repeat():
    rng = np.random.default_rng(0)
    X = np.hstack([np.eye(5)[rng.integers(5, size=4000)] for _ in range(2)])
    y = X @ np.cos(np.arange(10)) + rng.logistic(size=4000) > 0
    search = GDClassifierCV().fit(da.from_array(X), da.from_array(y))
    assert_allclose(search.predict_proba(X), GDClassifier().fit(X, y).predict_proba(X), atol=0.05)


@pytest.mark.parametrize(
    ("n", "d", "as_levels"), [(60, 40, False), (500, 8, False), (100, 12, True)]
)
def test_survey_weights_leave_the_classifiers_penalty(n, d, as_levels):
    X, y = table(n, d)
    X, y = np.eye(d)[X[:n].argmax(axis=1)] if as_levels else X[:n], y[:n] > 0
    weighted, plain = (GDClassifier().fit(X, y, weight) for weight in (5000, None))
    assert_allclose(weighted.l2_, plain.l2_)


@pytest.mark.parametrize("init", ["zeros", "random"])
def test_a_faint_penalty_keeps_the_classes_coefficients_centred(init):
    X, y = load_iris(return_X_y=True)
    days = np.random.default_rng(0).standard_normal(150)
    model = GDClassifier(l2=0.01, init=init, random_state=0, tol=1e-10)
    model.fit(np.c_[X, 1.7e12 + 1e10 * days], y)
    # The days are as good as free in these units too.
    exact = LogisticRegression(alpha=1.5, solver="newton-cholesky", tol=1e-12)
    exact.fit(np.c_[X, 1e4 * days], y)
    assert_allclose(model.coef_ * [1, 1, 1, 1, 1e6], exact.coef_, rtol=1e-3)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_classifiers_search_is_of_l2_by_the_brier_score(n_classes):
    X, y = load_iris(return_X_y=True)
    search = GDClassifierCV(tol=1e-10).fit(X, y := y % n_classes)
    model = GDClassifier(scale_penalty=True, tol=1e-10)
    grid = GridSearchCV(model, {"l2": search.l2s_}, scoring="neg_brier_score").fit(X, y)
    scores = (each.cv_results_["mean_test_score"] for each in (search, grid))
    assert_allclose(*scores, rtol=1e-4)


@pytest.mark.filterwarnings("ignore:The least populated class")
def test_a_class_of_one_row_does_not_decide_the_search():
    X, y = load_iris(return_X_y=True)
    X, y = X[::5], np.append(3, y[5::5])
    assert GDClassifierCV().fit(X, y).score(X, y) > 0.9


def test_separable_classes_do_not_draw_the_search_to_no_penalty():
    X, y = load_iris(return_X_y=True)
    search = GDClassifierCV().fit(X, y == 0)
    assert search.converged_
    assert search.best_params_["l2"] > 1e-9
