"""The record of every step, and of the way to a blow-up."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import SOLVERS, cost, regression, textbook_path
from scipy import sparse
from sklearn.base import clone
from test_textbook import path_of, stepper

from skgd import DivergenceError, GDRegressor, GDRegressorCV, gradient_descent

solvers = pytest.mark.parametrize("solver", SOLVERS)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("is_sparse", [False, True])
@solvers
def test_every_step_and_its_own_cost(solver, is_sparse, method):
    X, y = regression(20, 300, raw=False, density=0.005) if is_sparse else regression(20, 3)
    model = stepper(solver, store_path="steps", batch_size=8, standardize=not is_sparse, l2=0.1)
    model.set_params(max_iter=3 if method == "fit" else 1)
    weight = np.linspace(1, 3, 20)
    getattr(model, method)(sparse.csr_array(X) if is_sparse else X, y, weight)
    path = textbook_path(model, X, y, weight)
    assert_allclose(path_of(model), path, rtol=1e-9, atol=1e-12)

    size = {"batch": 20, "minibatch": 8, "stochastic": 1}[solver]
    batches = [slice(start, start + size) for start in range(0, 20, size)] * model.max_iter
    expected = []
    for rows, (*coef, intercept) in zip(batches, path[:-1], strict=True):
        squares = weight[rows] / weight.mean() * (y[rows] - X[rows] @ coef - intercept) ** 2
        expected.append(squares.mean() / 2 + 0.1 * np.dot(coef, coef) / 2)
    assert_allclose(model.step_loss_curve_, expected)


@pytest.mark.parametrize("options", [{}, {"alpha": 0.01}, {"optimizer": "adam"}], ids=str)
@solvers
def test_recording_does_not_change_the_descent(solver, options):
    X, y = regression(100, 3)
    by_epoch = GDRegressor(solver, store_path=True, stop="loss_change", tol=1e-3, random_state=0)
    by_step = clone(by_epoch.set_params(**options)).set_params(store_path="steps")
    assert_allclose(by_step.fit(X, y).loss_curve_, by_epoch.fit(X, y).loss_curve_)
    distances = abs(path_of(by_step)[:, None] - path_of(by_epoch)).max(axis=2)
    assert distances.min(axis=0).max() < 1e-9
    assert_allclose(by_step.coef_path_[-1], by_step.coef_)
    assert len(by_step.step_loss_curve_) == len(by_step.coef_path_) - 1
    assert (len(by_step.step_loss_curve_) > by_step.n_iter_) == (solver != "batch")
    assert not hasattr(by_step.set_params(store_path=True).fit(X, y), "step_loss_curve_")


@pytest.mark.parametrize("options", [{}, {"alpha": 0.1}, {"batch_size": 25}], ids=str)
def test_several_targets_stay_put_once_done(options):
    X, y = regression(100, 3)
    targets = np.c_[y, np.sin(y) + X[:, 0] / X[:, 0].std()]
    model = GDRegressor(store_path="steps", random_state=0, **options)
    alone = [clone(model).fit(X, target) for target in targets.T]
    model.fit(X, targets)
    expected = 0
    for k, each in enumerate(alone):
        assert_allclose(model.coef_path_[: len(each.coef_path_), k], each.coef_path_)
        idle = len(model.coef_path_) - len(each.coef_path_)
        expected += np.r_[each.step_loss_curve_, [each.loss_curve_[-1]] * idle]
    assert_allclose(model.coef_path_[-1], model.coef_)
    assert_allclose(model.step_loss_curve_, expected)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_a_record_that_cannot_fit_is_refused_before_any_step(method):
    def schedule(step):
        raise AssertionError("a step was taken")

    X = sparse.eye_array(10**5, 10**6, format="csr")
    model = GDRegressor("stochastic", alpha=0.1, schedule=schedule, max_iter=1, store_path="steps")
    with pytest.raises(ValueError, match=r"100,000 steps of 1,000,002 values, which is 800\.0 GB"):
        getattr(model, method)(X, np.arange(10**5))


def test_a_search_records_its_final_fit(wine):
    search = GDRegressorCV(alphas=[0.1], batch_size=400, max_iter=2, tol=None, store_path="steps")
    assert search.fit(*wine).coef_path_.shape == (9, 11)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("store_path", [True, "steps"])
@solvers
def test_the_way_to_a_blow_up(solver, store_path, method):
    X, y = regression(20, 3)
    model = stepper(solver, alpha=500, batch_size=8, store_path=store_path)
    with pytest.raises(DivergenceError) as caught:
        getattr(model, method)(X, y)
    error = pickle.loads(pickle.dumps(caught.value))
    model.max_iter, model.epsilon_ = len(error.loss_curve) - 1, 0.0
    path = np.c_[error.coef_path, error.intercept_path]
    assert_allclose(path, textbook_path(model, X, y), rtol=1e-7)
    assert error.loss_curve[-1] == pytest.approx(
        cost(model, X, y, at=(path[-1, :-1], path[-1, -1]))
    )
    if store_path == "steps":
        assert len(error.step_loss_curve) == len(path) - 1


def test_no_path_is_kept_unasked(wine):
    with pytest.raises(DivergenceError) as caught:
        GDRegressor(alpha=9).fit(*wine)
    assert caught.value.coef_path is None


def test_the_way_to_a_blow_up_of_any_function():
    with pytest.raises(DivergenceError) as caught:
        gradient_descent(lambda x: x @ x, [1.0], jac=lambda x: 2 * x, alpha=1.5)
    error = caught.value
    assert_array_equal(error.path[:, 0], (-2.0) ** np.arange(len(error.loss_curve)))
