"""Right values where rounding, the rank of X or weights over many decades could spoil a fit."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import LOSSES, cost, least_squares, minimum, regression, textbook_path
from scipy import optimize, sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_selection import SelectFromModel
from untidy import exact_cost

from skgd import GDRegressor
from skgd._data.moments import column_moments, correlate
from skgd._data.table import Table

containers = pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
routes = pytest.mark.parametrize(
    ("solver", "container"),
    [
        ("batch", np.asarray),
        ("batch", sparse.csr_array),
        ("minibatch", sparse.csr_array),
        ("stochastic", np.asarray),
    ],
)
losses = pytest.mark.parametrize("loss", LOSSES)


def model_of(solver, loss="squared_error", **options):
    return GDRegressor(solver, loss=loss, epsilon=0.2, quantile=0.7, random_state=0, **options)


def assert_minimal(model, X, y, least, weight=None):
    tol = 1e-4 if model.loss in ("epsilon_insensitive", "quantile") else 1e-6
    assert exact_cost(model, X, y, weight) == pytest.approx(least, rel=tol)
    assert model.loss_curve_[-1] == pytest.approx(least, rel=tol)


def with_rounded_constant():
    X, y = regression(150, 4, raw=False)
    tenth = (X[:, 0] + 0.1) - X[:, 0]
    assert 0 < np.ptp(tenth) < 1e-15
    return np.c_[X, tenth], y


@routes
@losses
def test_a_column_that_is_constant_but_for_rounding_gets_nothing(solver, loss, container):
    X, y = with_rounded_constant()
    model = model_of(solver, loss).fit(container(X), y)
    assert model.coef_[-1] == 0
    assert_minimal(model, X, y, minimum(model, X[:, :-1], y))


@containers
def test_a_rounded_constant_leaves_the_textbook_path_alone(container):
    X, y = with_rounded_constant()
    model = GDRegressor("batch", alpha=0.2, max_iter=30, tol=None).fit(container(X), y)
    assert_allclose(model.coef_, np.append(textbook_path(model, X[:, :-1], y)[-1, :-1], 0))


def with_sentinel(value, dtype):
    """The last row holds `value` in two columns. Also the same problem, in sane coordinates."""
    X, y = regression(200, 4, seed=1, raw=False)
    X[-1, :2] = value
    X = X.astype(dtype)
    sane = X.astype(float)
    sane[:, 1] -= sane[:, 0]
    return X, y, sane


@routes
@losses
def test_a_float32_row_of_sentinels(solver, loss, container):
    X, y, sane = with_sentinel(99_999_999, np.float32)
    model = model_of(solver, loss).fit(container(X), y)
    assert_minimal(model, X, y, minimum(model, sane, y))


@routes
@losses
def test_a_sentinel_beyond_float64_gives_the_minimum_or_a_warning(solver, loss, container):
    X, y, sane = with_sentinel(1e30, float)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ConvergenceWarning)
        model = model_of(solver, loss).fit(container(X), y)
    assert model.converged_ == (not caught)
    if model.converged_:
        assert_minimal(model, X, y, minimum(model, sane, y))


@routes
@losses
def test_two_close_odometers_in_float32(solver, loss, container):
    rng = np.random.default_rng(2)
    before, trip = rng.integers(6e6, 8e6, 200), rng.integers(1, 8, 200) / 2  # exact in float32
    y = 4 + 1.5 * trip + 0.3 * rng.standard_normal(200)
    X, sane = np.c_[before, before + trip].astype(np.float32), np.c_[before, trip]
    model = model_of(solver, loss).fit(container(X), y)
    assert_minimal(model, X, y, minimum(model, sane, y))


def requests():
    """When each began and ended, in milliseconds since 1970; and a target that follows the wait."""
    rng = np.random.default_rng(3)
    began, wait = 1.6e12 + rng.integers(0, 2e10, 250), rng.integers(20, 900, 250)
    return began, wait, 1 + wait / 100 + 0.4 * rng.standard_normal(250)


@routes
def test_positive_on_start_and_end_times(solver, container):
    began, wait, y = requests()
    X = np.c_[-began, began + wait, -(y > 5.0).astype(float)]
    coef, norm = optimize.nnls(X - X.mean(axis=0), y - y.mean())
    model = model_of(solver, positive=True).fit(container(X), y)
    assert_allclose(model.coef_, coef, rtol=1e-3)
    assert_minimal(model, X, y, norm**2 / 2 / len(y))


@routes
@losses
@pytest.mark.parametrize("penalty", [{"l1": 0.05}, {"positive": True}], ids=str)
def test_l1_and_positive_on_start_and_end_times(penalty, solver, loss, container):
    began, wait, y = requests()
    X, sane = np.c_[-began, began + wait], np.c_[began, wait]
    model = model_of(solver, loss, **penalty).fit(container(X), y)
    # Both coefficients are about w, so l1 costs 2 l1 w. The unit of `began` takes its penalty off.
    free = model_of("batch", loss, l1=2 * model.l1).fit(sane * [1e9, 1], y)
    assert_minimal(model, X, y, minimum(free, sane * [1e9, 1], y))


def shop_that_reopens(n=2400):
    """One-hot shops and weekdays. Shop 0 is shut after the first 60 rows."""
    rng = np.random.default_rng(4)
    shop, price = np.where(np.arange(n) < 60, 0, rng.integers(1, 5, n)), rng.uniform(1, 9, n)
    y = np.array([12.0, 3, 8, 5, 10])[shop] - 0.7 * price + 0.2 * rng.standard_normal(n)
    return np.c_[price, np.eye(5)[shop], np.eye(7)[np.arange(n) % 7]], y


@pytest.mark.parametrize("l2", [0.0, 1e-9])
@pytest.mark.parametrize("half_life", [10, 25, 60])
def test_a_level_that_returns_under_half_life(half_life, l2):
    X, y = shop_that_reopens()
    model = GDRegressor(half_life=half_life, l2=l2)
    weight = 0.5 ** (np.arange(len(y))[::-1] / half_life)
    for rows in np.split(np.arange(len(y)), 30):
        model.partial_fit(X[rows], y[rows])
    assert abs(model.predict(X[:60]) - y[:60]).max() < np.ptp(y)
    without_shop_0 = least_squares(X[60:], y[60:], weight[60:])
    assert_minimal(model, X, y, cost(model, X, y, weight, without_shop_0), weight)
    model.partial_fit(X[:30], y[:30])
    assert abs(model.predict(X[30:60]) - y[30:60]).max() < 1


@routes
@losses
def test_fit_with_weights_over_many_decades(solver, loss, container):
    X, y = shop_that_reopens(600)
    weight = np.r_[np.logspace(-70, -12, 450), np.logspace(-3, 0, 150)]
    model = model_of(solver, loss).fit(container(X), y, weight)
    assert abs(model.predict(X[:60]) - y[:60]).max() < np.ptp(y)
    recent = np.delete(X, [1, 2, 6], axis=1)[450:]  # of full rank, and all that weighs
    assert_minimal(model, X, y, minimum(model, recent, y[450:], weight[450:]), weight)


@routes
@pytest.mark.parametrize("loss", ["squared_error", "huber"])
def test_early_stopping_chooses_from_a_path(solver, loss, container):
    rng = np.random.default_rng(5)
    X = rng.standard_normal((1100, 80))
    y = X @ rng.choice([-0.15, 0.15], 80) + rng.standard_normal(1100)
    model = GDRegressor(
        solver, loss=loss, l2=0, early_stopping=True, store_path=True, random_state=0
    )
    model.fit(container(X[:100]), y[:100], X_val=container(X[100:200]), y_val=y[100:200])
    coef, intercept = least_squares(X[:100], y[:100])
    error, of_minimum = (
        np.mean((eta - y)[200:] ** 2) for eta in (model.predict(X), X @ coef + intercept)
    )
    assert error < 0.85 * min(y[200:].var(), of_minimum)
    best = model.validation_loss_curve_.argmin()
    assert 0 < best < model.n_iter_
    assert len(np.unique(model.loss_curve_)) > 4
    assert_array_equal(model.coef_, model.coef_path_[best])


@containers
@pytest.mark.parametrize("loss", ["squared_error", "huber", "quantile"])
def test_select_from_model_keeps_what_l1_keeps(loss, container):
    rng = np.random.default_rng(6)
    X, coef = rng.standard_normal((300, 6)), np.array([40, 0, -0.5, 0, 1, 0])
    y = X @ coef + 0.02 * rng.standard_normal(300)
    selector = SelectFromModel(model_of("auto", loss, l1=0.08)).fit(container(X), y)
    assert_array_equal(selector.get_support(), coef != 0)


@routes
@pytest.mark.parametrize("constant", [0.0, 7.3])
def test_huber_recovers_from_a_constant_first_batch(constant, solver, container):
    X, y = regression(4000, 3, raw=False, noise=0.5)
    model = GDRegressor(solver, loss="huber", random_state=0)
    model.partial_fit(container(X[:20]), np.full(20, constant))
    for rows in np.split(np.arange(4000), 20):
        model.partial_fit(container(X[rows]), y[rows])
    assert model.epsilon_ == pytest.approx(1.345 * 0.5, rel=0.25)
    assert_allclose(model.coef_, least_squares(X, y)[0], atol=0.1)


@pytest.mark.parametrize("columns", [slice(None), slice(3), slice(8, 10)], ids=str)
@pytest.mark.parametrize("options", [{}, {"l1": 1e-3}, {"loss": "quantile"}], ids=str)
@pytest.mark.parametrize("placeholder", [1e9, 3e11, 3e12, 1e14, 1e15, 1e20])
def test_a_fit_that_placeholders_spoil_says_so(wine, columns, options, placeholder):
    """From 1e8 up, a placeholder's size no longer changes min J."""

    def fitted(value):
        X = wine[0].copy()
        X[5, columns] = value
        return GDRegressor(**options).fit(X, wine[1])

    least = fitted(1e8).loss_curve_[-1]
    with warnings.catch_warnings(record=True, action="always") as caught:
        model = fitted(placeholder)
    if placeholder == 1e9 or model.converged_:
        assert model.converged_
        assert model.loss_curve_[-1] == pytest.approx(least, rel=2e-4)
    else:
        assert model.stop_reason_ == "rounding"
        assert "placeholder" in str(caught[0].message)


@pytest.mark.parametrize("options", [{}, {"l1": 1e-3}, {"loss": "quantile"}], ids=str)
def test_twins_that_share_a_placeholder_hide_nothing(wine, options):
    X = wine[0].copy()
    X[5, 0] = 1e20
    alone, twins = (GDRegressor(**options).fit(Z, wine[1]) for Z in (X, np.c_[X, X[:, 0]]))
    assert twins.converged_
    assert twins.loss_curve_[-1] == pytest.approx(alone.loss_curve_[-1], rel=2e-4)


@pytest.mark.parametrize("seed", range(20))
def test_a_constant_has_no_spread_under_any_weights(seed):
    rng = np.random.default_rng(seed)
    X = np.c_[rng.standard_normal(100), np.tile([1, 0.1, 1.7e9], (100, 1))]
    table = Table(X, X[:, :1], rng.random(100))
    for moments in (column_moments(table), correlate(table)[0]):
        assert moments.std[1:4].tolist() == [0, 0, 0]
