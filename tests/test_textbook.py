"""A numeric alpha is the textbook update, and nothing else."""

import pickle
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import LOSSES, SOLVERS, cost, excess, regression, textbook_path
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import train_test_split

from skgd import DivergenceError, GDRegressor

VARIANTS = [
    {},
    {"standardize": False},
    {"fit_intercept": False},
    {"momentum": 0.6},
    {"schedule": "invscaling", "power_t": 0.4},
    {"l2": 0.3},
    {"l1": 0.1, "l2": 0.1, "momentum": 0.5},
    {"positive": True},
    *({"loss": loss, "epsilon": 0.4, "quantile": 0.7, "l2": 0.01} for loss in LOSSES[1:]),
]


def stepper(solver, **options):
    fixed = {"alpha": 0.01, "batch_size": 16, "max_iter": 5, "tol": None, "schedule": "constant"}
    return GDRegressor(solver, shuffle=False, store_path=True).set_params(**fixed | options)


def path_of(model):
    return np.c_[model.coef_path_, model.intercept_path_]


@pytest.fixture
def classroom(wine):
    X, _, y, _ = train_test_split(wine[0][:, -1:], wine[1], test_size=0.3, random_state=0)
    options = {"max_iter": 1000, "tol": None, "fit_intercept": False, "standardize": False}
    return lambda alpha: GDRegressor("batch", alpha=alpha, **options).fit(X, y)


def test_classroom_example(classroom):
    model = classroom(1e-4)
    expected = [16.308310991957104, 15.959336124627473, 0.28554666817767455]
    assert_allclose(model.loss_curve_[[0, 1, 999]], expected, rtol=1e-13)
    assert_allclose(model.coef_, [0.5409673411678245], rtol=1e-13)
    assert (model.n_iter_, len(model.loss_curve_), model.stop_reason_) == (1000, 1001, "max_iter")


def test_classroom_stability_limit(classroom):
    assert classroom(0.01826).loss_curve_[-1] < 16
    with pytest.raises(DivergenceError, match=r"diverges above alpha=0\.018265"):
        classroom(0.018266)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("options", VARIANTS, ids=str)
@pytest.mark.parametrize("solver", SOLVERS)
def test_follows_a_naive_loop(solver, options, weighted):
    X, y = regression(70, 4, raw=options.get("standardize", True))
    weight = np.random.default_rng(0).uniform(1, 9, 70) if weighted else None
    model = stepper(solver, **options).fit(X, y, weight)
    expected = textbook_path(model, X, y, weight)
    assert_allclose(path_of(model), expected, rtol=1e-9, atol=1e-12)
    assert_allclose(
        model.loss_curve_, [cost(model, X, y, weight, (p[:-1], p[-1])) for p in expected]
    )


@pytest.mark.parametrize(("n", "d"), [(70, 4), (40, 300)])
def test_a_long_batch_descent_follows_a_naive_loop(n, d):
    X, y = regression(n, d)
    model = stepper("batch", max_iter=600, l2=0.1).fit(X, y)
    assert_allclose(path_of(model), textbook_path(model, X, y), rtol=1e-8, atol=1e-11)


@pytest.mark.parametrize("options", VARIANTS[3:], ids=str)
@pytest.mark.parametrize("solver", SOLVERS)
def test_sparse_steps_follow_a_naive_loop(solver, options):
    X, y = regression(60, 400, raw=False, density=0.01)
    model = stepper(solver, standardize=False, batch_size=4, **options).fit(sparse.csr_array(X), y)
    assert_allclose(path_of(model), textbook_path(model, X, y), rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("solver", SOLVERS[1:])
@pytest.mark.parametrize("l2", [1e-3, 1.0])
def test_sparse_steps_make_up_a_decaying_penalty(solver, l2):
    X, y = regression(60, 400, raw=False, density=0.01)
    model = stepper(solver, standardize=False, batch_size=4, schedule="invscaling", l1=1e-3, l2=l2)
    model.fit(sparse.csr_array(X), y)
    assert_allclose(path_of(model), textbook_path(model, X, y), atol=1e-4 * l2)


@pytest.mark.parametrize("alpha", [0.01, "auto"])
@pytest.mark.parametrize("container", [np.asarray, np.asfortranarray, sparse.csr_array])
def test_stochastic_is_minibatch_of_one(alpha, container):
    X, y = regression(120, 20, density=0.1)
    options = {"alpha": alpha, "shuffle": True, "random_state": 3, "batch_size": 1, "l1": 0.01}
    compiled, plain = (stepper(s, **options).fit(container(X), y) for s in SOLVERS[:0:-1])
    assert_allclose(path_of(compiled), path_of(plain), rtol=1e-7, atol=1e-9)


def test_one_batch_of_all_rows_is_the_batch_solver(wine):
    whole = GDRegressor(alpha=0.2, batch_size=10**6, tol=1e-6).fit(*wine)
    assert_array_equal(whole.loss_curve_, GDRegressor(alpha=0.2).fit(*wine).loss_curve_)


@pytest.mark.parametrize("batch_size", [1, 100, 2048])
def test_a_shuffled_epoch_uses_every_row_once(batch_size):
    """Each row has its own feature, and with one step for each a row's coefficient counts them."""
    n = 2048 * 25
    X, model = sparse.eye_array(n), stepper("minibatch" if batch_size > 1 else "stochastic")
    model.set_params(batch_size=batch_size, shuffle=True, max_iter=1, alpha=0.5)
    model.set_params(standardize=False, fit_intercept=False).fit(X, np.ones(n))
    assert_allclose(model.coef_, 0.5 / batch_size)


@pytest.mark.parametrize(
    ("solver", "alpha"), [("batch", 0.3), ("minibatch", 0.1), ("stochastic", 0.003)]
)
def test_a_good_rate_converges_on_raw_wine(wine, solver, alpha):
    model = GDRegressor(solver, alpha=alpha, random_state=0).fit(*wine)
    assert model.converged_
    assert excess(model, *wine) == pytest.approx(model.optimality_gap_, rel=1e-3)
    assert model.optimality_gap_ <= (1e-6 if solver == "batch" else 1e-4)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("solver", SOLVERS)
def test_a_tiny_rate_is_not_convergence(wine, solver, loss):
    model = GDRegressor(solver, alpha=1e-9, max_iter=20, loss=loss)
    with pytest.warns(
        ConvergenceWarning, match="relative gap of .*learning rate; the penalty is l2"
    ):
        model.fit(*wine)
    assert not model.converged_
    assert model.optimality_gap_ == pytest.approx(excess(model, *wine), rel=1e-2)


@pytest.mark.parametrize(
    "options", [{}, {"momentum": 0.9}, {"standardize": False}, {"schedule": "adaptive"}]
)
@pytest.mark.parametrize("shape", [(300, 6), (100, 300)])
@pytest.mark.parametrize("solver", SOLVERS)
def test_divergence_names_a_rate_that_is_stable(solver, shape, options):
    X, y = regression(*shape)
    model = GDRegressor(solver, alpha=20, tol=None, max_iter=50, random_state=0, **options)
    with pytest.raises(DivergenceError) as caught:
        model.fit(X, y)
    assert 2 <= len(caught.value.loss_curve) <= 5
    stable = float(re.search(r"Use alpha=(\S+),", str(caught.value))[1])
    curve = model.set_params(alpha=stable).fit(X, y).loss_curve_
    assert curve[-1] < curve[0]


@pytest.mark.parametrize("loss", ["huber", "quantile"])
def test_a_bounded_gradient_cannot_hide_a_wild_rate(wine, loss):
    with pytest.raises(DivergenceError):
        GDRegressor(loss=loss, alpha=300, schedule="constant", max_iter=9, tol=None).fit(*wine)


def test_divergence_error_pickles():
    error = pickle.loads(pickle.dumps(DivergenceError("too fast", [1.0, 9.0])))
    assert isinstance(error, ValueError)
    assert (str(error), error.loss_curve.tolist()) == ("too fast", [1.0, 9.0])


def test_classroom_stopping_rules(wine):
    by_change = GDRegressor(alpha=0.05, stop="loss_change", tol=1e-4).fit(*wine)
    changes = -np.diff(by_change.loss_curve_)
    assert changes[-1] <= 1e-4 < changes[:-1].min()
    by_loss = GDRegressor(alpha=0.05, stop="loss", tol=0.22).fit(*wine)
    assert by_loss.loss_curve_[-1] <= 0.22 < by_loss.loss_curve_[-2]
    assert (by_change.stop_reason_, by_loss.stop_reason_) == ("loss_change", "loss")


@pytest.mark.parametrize(
    "remedy", [{"schedule": "adaptive"}, {"schedule": "auto"}, {"average": True}]
)
def test_noise_of_a_constant_rate_is_removed(wine, remedy):
    noisy = stepper("stochastic", alpha=0.005, max_iter=80, shuffle=True, random_state=0)
    before = excess(noisy.fit(*wine), *wine)
    assert excess(noisy.set_params(**remedy).fit(*wine), *wine) < before / 5
    assert noisy.loss_curve_[-1] == pytest.approx(cost(noisy, *wine))


def test_starts(wine):
    X, y = wine
    assert stepper("batch").fit(X, y).intercept_path_[0] == pytest.approx(y.mean())
    first, again, other = (
        stepper("batch", init="random", random_state=s).fit(X, y) for s in (0, 0, 1)
    )
    assert_array_equal(first.coef_path_, again.coef_path_)
    assert (first.coef_path_[0] != other.coef_path_[0]).all()

    twice = stepper("batch", warm_start=True).fit(X, y).fit(X, y)
    assert_allclose(twice.coef_, stepper("batch", max_iter=10).fit(X, y).coef_)
