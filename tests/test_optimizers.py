"""Update rules, schedules that are functions, and the rates that skgd picks for them."""

import pickle
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import SOLVERS, excess, naive_rule, regression, textbook_path
from scipy import sparse
from scipy.optimize import rosen, rosen_der
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from test_textbook import path_of, stepper

from skgd import DivergenceError, GDRegressor, GDRegressorCV, gradient_descent

ADAPTIVE = ["adagrad", "rmsprop", "adam"]
OPTIMIZERS = ["nesterov", *ADAPTIVE]
ASKED = [{"momentum": 0.9}, *({"optimizer": name} for name in OPTIMIZERS)]

optimizers = pytest.mark.parametrize("optimizer", OPTIMIZERS)
solvers = pytest.mark.parametrize("solver", SOLVERS)


def warm_up(step):
    return min((step - 1) / 3, 1)


def short_stepper(solver, **options):
    """In raw units, since an adaptive rule magnifies the rounding of a gradient that is 0."""
    return stepper(solver, standardize=False, max_iter=3).set_params(**options)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"momentum": 0.5, "decay": 0.8, "schedule": warm_up},
        {"l1": 0.05, "l2": 0.1, "positive": True, "loss": "huber", "epsilon": 0.4},
        {"standardize": True, "fit_intercept": False},
    ],
    ids=["default", "constants", "penalty", "standardised"],
)
@optimizers
@solvers
def test_a_rule_follows_a_naive_loop(solver, optimizer, options):
    X, y = regression(40, 4, raw=False)
    weight = np.random.default_rng(0).uniform(1, 9, 40)
    model = short_stepper(solver, optimizer=optimizer, **options).fit(X, y, weight)
    assert_allclose(path_of(model), textbook_path(model, X, y, weight), rtol=1e-8, atol=1e-11)


@pytest.mark.parametrize("options", [{}, {"l2": 0.1}, {"l1": 0.01, "l2": 0.1}], ids=str)
@optimizers
@solvers
def test_a_rule_follows_a_naive_loop_on_sparse_rows(solver, optimizer, options):
    X, y = regression(40, 300, raw=False, density=0.02)
    model = short_stepper(solver, optimizer=optimizer, batch_size=4, **options)
    model.fit(sparse.csr_array(X), y)
    assert_allclose(path_of(model), textbook_path(model, X, y), rtol=1e-8, atol=1e-11)


@pytest.mark.parametrize("optimizer", ["plain", *OPTIMIZERS])
@solvers
def test_partial_fit_goes_on_with_a_rules_memory(solver, optimizer):
    """Also through a pickle, and on a few of many columns."""
    X, y = regression(32, 300, raw=False, density=0.005)
    model = short_stepper(solver, optimizer=optimizer, schedule=warm_up, l2=0)
    for _ in range(model.max_iter):
        model = pickle.loads(pickle.dumps(model.partial_fit(sparse.csr_array(X), y)))
    assert_allclose(path_of(model)[-1], textbook_path(model, X, y)[-1], rtol=1e-8, atol=1e-11)


def test_partial_fit_keeps_the_memory_of_fit_but_not_of_another_rule():
    X, y = regression(32, raw=False)
    model = short_stepper("minibatch", optimizer="adam", max_iter=2).fit(X, y).partial_fit(X, y)
    assert_allclose(path_of(model)[-1], textbook_path(model.set_params(max_iter=3), X, y)[-1])
    fresh = short_stepper("minibatch", optimizer="adagrad", max_iter=1)
    fresh.fit(X, y, coef_init=model.coef_, intercept_init=model.intercept_)
    assert_allclose(model.set_params(optimizer="adagrad").partial_fit(X, y).coef_, fresh.coef_)


def test_a_call_that_fails_leaves_the_memory_as_it_was():
    X, y = regression(raw=False)
    model = GDRegressor("minibatch", optimizer="adam", alpha=0.01).partial_fit(X, y)
    before = pickle.dumps(model.set_params(alpha=1e6))
    with pytest.raises(DivergenceError):
        model.partial_fit(X, y)
    assert pickle.dumps(model) == before


@pytest.mark.parametrize("penalty", [{}, {"l1": 0.05, "l2": 0.01}], ids=str)
@pytest.mark.parametrize("options", ASKED, ids=str)
@solvers
def test_a_picked_rate_reaches_the_minimum(solver, options, penalty):
    X, y = regression()
    model = GDRegressor(solver, random_state=0, **options, **penalty).fit(X, y)
    assert model.converged_
    assert excess(model, X, y) <= (1e-6 if solver == "batch" else 1e-4)


@pytest.mark.parametrize(
    "options", [{"momentum": 0.9}, {"optimizer": "adam"}, {"schedule": warm_up}], ids=list
)
def test_steps_that_are_asked_for_run_without_a_rate(options):
    X, y = regression(raw=False)
    model = GDRegressor("batch", fit_intercept=False, store_path=True, **options).fit(X, y)
    given = clone(model).set_params(alpha=model.alpha_, max_iter=model.n_iter_)
    given.epsilon_ = 0.0
    assert model.n_iter_ > 10
    assert_allclose(path_of(model), textbook_path(given, X, y), rtol=1e-7, atol=1e-10)


def test_alpha_tells_the_rate_that_was_used(wine):
    X, y = wine
    assert GDRegressor(alpha=0.25).fit(X, y).alpha_ == 0.25
    automatic = GDRegressor(momentum=0, decay=0.5).fit(X, y)
    assert (automatic.alpha_, automatic.n_iter_) == ("auto", 1)
    model = GDRegressor(optimizer="adam", standardize=False, max_iter=2, tol=None)
    alone = [model.fit(X, target).alpha_ for target in (y, 100 * y)]
    assert_array_equal(model.fit(X, np.c_[y, 100 * y]).alpha_, alone)
    search = GDRegressorCV(l2s=[0.1, 0.2], momentum=0.5).fit(X, y)
    assert search.alpha_ == GDRegressor(momentum=0.5).fit(X, y).alpha_


@pytest.mark.parametrize("options", ASKED, ids=str)
@pytest.mark.parametrize(("solver", "size"), [("batch", 5), ("stochastic", 100)])
def test_partial_fit_learns_at_a_picked_rate(solver, size, options):
    X, y = regression(1000, 3)
    model = GDRegressor(solver, random_state=0, **options)
    for rows in np.split(np.arange(1000), 1000 // size):
        model.partial_fit(X[rows], y[rows])
    assert model.alpha_ > 0
    assert model.score(X, y) > 0.95 * GDRegressor().fit(X, y).score(X, y)


@pytest.mark.parametrize("l2", [0, 0.01])
def test_nesterovs_stability_limit_is_exact(l2):
    X, y = regression(raw=False)
    model = GDRegressor(optimizer="nesterov", alpha=9, l2=l2, tol=None)
    with pytest.raises(DivergenceError) as caught:
        model.fit(X, y)
    limit = float(re.search(r"diverges above alpha=(\S+)\. ", str(caught.value))[1])
    assert excess(model.set_params(alpha=0.99 * limit).fit(X, y), X, y) < 1e-6
    model.set_params(solver="batch", alpha=1.01 * limit)
    assert abs(textbook_path(model, X, y)[-1]).max() > 1e4
    with pytest.raises(DivergenceError):
        model.fit(X, y)


@pytest.mark.parametrize("optimizer", ["adagrad", "adam"])
def test_an_adaptive_rule_may_leap_and_come_back(optimizer):
    X, y = regression()
    model = GDRegressor(optimizer=optimizer, alpha=300).fit(X, y)
    assert model.loss_curve_.max() > 1e5 * model.loss_curve_[0]
    assert model.converged_
    result = gradient_descent(lambda x: (x[0] - 1) ** 2, [0], optimizer=optimizer, alpha=1000)
    assert result.x == pytest.approx(1, abs=1e-3)


@optimizers
@solvers
def test_a_rule_that_ends_far_off_names_a_rate_that_is_stable(solver, optimizer):
    X, y = regression()
    model = GDRegressor(solver, optimizer=optimizer, alpha=1e30, schedule="constant", tol=None)
    with pytest.raises(DivergenceError) as caught:
        model.set_params(max_iter=1, batch_size=100, random_state=0).fit(X, y)
    assert ("diverges above" in str(caught.value)) == ((solver, optimizer) == ("batch", "nesterov"))
    stable = float(re.search(r"Use alpha=(\S+),", str(caught.value))[1])
    curve = model.set_params(alpha=stable, max_iter=50).fit(X, y).loss_curve_
    assert curve[-1] < curve[0] / 5


def test_a_schedule_may_pass_the_limit_for_a_while(wine):
    model = GDRegressor(alpha=0.8, schedule=lambda step: 1 if step < 6 else 0.5).fit(*wine)
    assert (np.diff(model.loss_curve_[:6]) > 0).sum() >= 3
    assert model.converged_
    with pytest.raises(DivergenceError, match="schedule's factors"):
        GDRegressor(alpha=0.1, schedule=lambda step: step).fit(*wine)


@pytest.mark.parametrize("solver", SOLVERS[1:])
def test_a_factor_of_zero_stops_sparse_steps_and_their_penalty(solver):
    X, y = regression(40, 300, raw=False, density=0.02)
    model = short_stepper(solver, batch_size=4, l1=0.01, schedule=lambda step: float(step <= 7))
    assert_allclose(path_of(model.fit(sparse.csr_array(X), y)), textbook_path(model, X, y))


@optimizers
def test_the_default_search_brackets_a_rules_good_rates(optimizer):
    X, y = regression()
    search = GDRegressorCV(optimizer=optimizer, max_iter=100, tol=None, cv=3).fit(X, y)
    assert excess(search, X, y) < 0.02
    assert search.alpha_ > search.alphas_[2]
    assert optimizer in ADAPTIVE or not search.cv_results_["diverged"].any()


def test_the_advice_does_not_promise_that_auto_alone_is_the_fast_way(wine):
    with pytest.warns(ConvergenceWarning, match="optimizer, momentum and schedule at their def"):
        GDRegressor(optimizer="adam", max_iter=3).fit(*wine)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"optimizer": "sgd"}, "'optimizer' parameter must be 'plain' or 'nesterov'"),
        ({"decay": 1}, "'decay' parameter"),
        ({"schedule": 0.5}, "'schedule' parameter .* or a function"),
        ({"schedule": lambda step: 2 - step}, "got -1 for step 3"),
        ({"schedule": lambda step: None}, "got None for step 1"),
        ({"schedule": lambda step: np.nan}, "got nan for step 1"),
    ],
)
def test_bad_parameters_are_named(wine, options, message):
    with pytest.raises(ValueError, match=message):
        GDRegressor(**options).fit(*wine)
    with pytest.raises(ValueError, match=message):
        gradient_descent(rosen, [0, 0], alpha=1e-3, **options)


@optimizers
def test_gradient_descent_follows_a_naive_loop(optimizer):
    options = {"optimizer": optimizer, "schedule": warm_up, "max_iter": 30, "tol": None}
    result = gradient_descent(rosen, [-1.2, 1], jac=rosen_der, alpha=1e-4, **options)
    rule, points = naive_rule(optimizer), [np.array([-1.2, 1])]
    for step in range(1, 31):
        points.append(points[-1] + rule(rosen_der(points[-1]), 1e-4 * warm_up(step), 0)[0])
    assert_allclose(result.path, points, rtol=1e-12)


@pytest.mark.parametrize("unit", [1e-4, 1e5])
@pytest.mark.parametrize("options", ASKED, ids=str)
def test_gradient_descent_picks_a_rate_in_any_units(options, unit):
    def valley(x):
        offset = x / unit - [1, 2]
        return offset**2 @ [1, 20], offset * [2, 40] / unit

    result = gradient_descent(valley, [0, 0], jac=True, **options)
    assert result.success
    assert_allclose(result.x / unit, [1, 2], rtol=1e-5)
    given = gradient_descent(valley, [0, 0], jac=True, alpha=result.alpha, max_iter=4, **options)
    assert_array_equal(result.path[:5], given.path)
