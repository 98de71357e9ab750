"""The methods for corners, many classes and small tables, against SciPy and scikit-learn."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from reference import CORNER_LOSSES, cost, minimum, regression
from scipy import sparse, special
from sklearn import linear_model as lm
from sklearn import svm
from sklearn.datasets import load_digits
from sklearn.preprocessing import scale

from skgd import GDClassifier, GDRegressor
from skgd._data.table import Table
from skgd._objective import objective
from skgd._solvers import smoothing
from skgd._solvers.hessian import DenseHessian, Hessian
from skgd._solvers.joint import joint_hessian
from skgd._solvers.problem import prepare

containers = pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
intercepts = pytest.mark.parametrize("intercept", [True, False])


@pytest.fixture
def only(monkeypatch):
    """Call it with the name of the one method that a fit may use."""

    def allow(name):
        for other in {"newton_steps", "interior_steps", "primal_dual_steps"} - {name}:
            monkeypatch.setattr(smoothing, other, None)

    return allow


def words(n=300, d=400):
    """Sparse rows whose columns are used unevenly, a noisy score, and weights."""
    rng = np.random.default_rng(0)
    X = rng.random((n, d)) * (rng.random((n, d)) < 3 / np.arange(5, d + 5))
    score = X @ rng.standard_normal(d) + rng.standard_normal(n)
    return sparse.csr_array(X), score, rng.uniform(0.2, 3, n)


def assert_gap_is_a_bound(model, least):
    assert model.converged_
    assert model.loss_curve_[-1] <= least * (1 + model.optimality_gap_ + 1e-11)


@containers
@intercepts
@pytest.mark.parametrize("tol", [1e-2, 1e-8])
@pytest.mark.parametrize("loss", CORNER_LOSSES)
def test_interior_steps_end_at_the_linear_programs_minimum(only, loss, tol, intercept, container):
    only("interior_steps")
    (X, y), weight = regression(300, 20), np.linspace(0.1, 3, 300)
    X[:, 0] += 1e5 * intercept
    model = GDRegressor(loss=loss, epsilon=0.3, quantile=0.9, tol=tol, fit_intercept=intercept)
    model.fit(container(X), y, weight)
    assert model.loss_curve_[-1] == pytest.approx(cost(model, X, y, weight))
    assert_gap_is_a_bound(model, minimum(model, X, y, weight))


def test_outliers_do_not_move_or_slow_interior_steps(only):
    only("interior_steps")
    X, y = regression(400, 20)
    near, far = (
        GDRegressor(loss="quantile", tol=1e-8).fit(X, y + size * (np.arange(400) < 20))
        for size in (1e2, 1e10)
    )
    assert_allclose(far.predict(X), near.predict(X), atol=1e-3)
    assert far.n_iter_ < 25


@pytest.mark.parametrize("tol", [1e-2, 1e-6])
@pytest.mark.parametrize("method", ["primal_dual_steps", "interior_steps"])
def test_the_hinge_on_words_ends_at_libsvms_minimum(only, method, tol):
    only(method)
    (X, score, weight), l2 = words(), 0.01
    y, rows = np.where(score > 1, 1, -1), X if method == "primal_dual_steps" else X.toarray()
    model = GDClassifier(loss="hinge", l2=l2, tol=tol).fit(rows, y, weight)
    theirs = svm.SVC(kernel="linear", C=1 / (l2 * weight.sum()), tol=1e-9)
    theirs.fit(X.toarray(), y, weight)

    def cost_of(fitted):
        losses = np.maximum(1 - y * fitted.decision_function(X.toarray()), 0)
        return np.average(losses, weights=weight) + l2 / 2 * (fitted.coef_**2).sum()

    assert model.loss_curve_[-1] == pytest.approx(cost_of(model))
    assert_gap_is_a_bound(model, cost_of(theirs))


@pytest.mark.parametrize("epsilon", [0.0, 0.5])
def test_primal_dual_steps_end_at_liblinears_minimum(only, epsilon):
    only("primal_dual_steps")
    X, y, _ = words()
    shared = {"loss": "epsilon_insensitive", "epsilon": epsilon, "fit_intercept": False}
    model = GDRegressor(l2=0.01, **shared).fit(X, y)
    theirs = svm.LinearSVR(C=1 / (0.01 * len(y)), tol=1e-9, max_iter=10**6, **shared)
    assert_gap_is_a_bound(model, cost(model, X, y, at=(theirs.fit(X.toarray(), y).coef_, 0.0)))


def test_each_method_hands_an_unfinished_descent_to_the_next(monkeypatch):
    X, y, _ = words()
    model = GDRegressor(loss="quantile", l2=0.01)
    least = model.fit(X, y).loss_curve_[-1]
    monkeypatch.setattr(smoothing, "_STEPS_BEFORE_MATRIX", 8)
    monkeypatch.setattr("skgd._solvers.interior._MOST_STEPS", 2)
    assert_gap_is_a_bound(model.fit(X, y), least * (1 + 1e-4))
    assert (np.diff(model.loss_curve_) < 0)[:-1].all()


@pytest.mark.parametrize("layout", ["copy", "passes", "sparse"])
@intercepts
def test_many_classes_end_at_newton_choleskys_minimum(monkeypatch, layout, intercept):
    if layout == "passes":
        monkeypatch.setattr(objective, "_COPIED_VALUES", 0)
    X, y = (each[:400] for each in load_digits(return_X_y=True))
    X, weight, l2 = X[:, :30] * np.logspace(-2, 1, 30), np.linspace(0.2, 2, 400), 1e-3
    model = GDClassifier(l2=l2, fit_intercept=intercept)
    model.fit(sparse.csr_array(X) if layout == "sparse" else X, y, weight)
    options = {"solver": "newton-cholesky", "tol": 1e-10, "fit_intercept": intercept}
    theirs = lm.LogisticRegression(**options).fit(X, y, weight / (l2 * weight.sum()))
    losses = -special.log_softmax(theirs.decision_function(X), axis=1)[np.arange(400), y]
    least = np.average(losses, weights=weight) + l2 / 2 * (theirs.coef_**2).sum()
    assert model.converged_
    assert model.loss_curve_[-1] == pytest.approx(least, rel=1e-6)


@pytest.mark.parametrize("l2", [1e-6, 1e-2, 1e2])
def test_the_bound_on_the_classes_decrease_holds_in_every_direction(l2):
    rng, model = np.random.default_rng(0), GDClassifier(l2=l2)
    model.classes_ = np.arange(6)
    rows = Table(regression(80, 4)[0], np.eye(6)[np.arange(80) ** 2 % 11 % 6])
    problem, theta = prepare(rows, model._settings(False, rows))[0], 2 * rng.standard_normal(30)
    products, formed = (joint_hessian(problem.objective, theta, f) for f in (Hessian, DenseHessian))
    assert_allclose([products.matvec(axis) for axis in np.eye(30)], formed.matrix, atol=1e-12)
    root = np.sqrt([2 * products.bound(axis, 0.0) for axis in np.eye(30)])
    assert np.linalg.eigvalsh(formed.matrix * root * root[:, None])[0] >= 1


@pytest.mark.parametrize("twin", [False, True])
@pytest.mark.parametrize("loss", ["huber", "poisson", "log_loss"])
def test_a_copy_of_a_small_table_changes_no_step(monkeypatch, loss, twin):
    (X, y), weight = regression(), np.linspace(0.1, 3, 300)
    X, y = np.c_[X, X[:, 0]] if twin else X, np.digitize(y, np.quantile(y, [0.3, 0.7]))
    model = GDClassifier() if loss == "log_loss" else GDRegressor(loss=loss)
    expected = model.fit(X, y, weight).loss_curve_
    monkeypatch.setattr(objective, "_COPIED_VALUES", 0)
    assert_allclose(model.fit(X, y, weight).loss_curve_, expected, rtol=1e-8)


def test_newton_steps_by_products_reach_the_minimum_on_many_dense_columns():
    X, y = regression(900, 520)
    ours = GDClassifier(l2=1e-3).fit(X := scale(X), y := y > np.median(y))
    theirs = lm.LogisticRegression(alpha=0.9, solver="newton-cholesky", tol=1e-12).fit(X, y)
    assert ours.converged_
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=2e-3)
