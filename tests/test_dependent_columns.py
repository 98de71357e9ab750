"""Columns that are dependent but for rounding, or that one huge row makes look so."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning
from untidy import exact_cost, untidy_case

from skgd import GDRegressor
from skgd._data import root

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")


def shares(small, seed):
    """Three shares that sum to 1, two of them small, and a column of another kind."""
    rng = np.random.default_rng(seed)
    parts = np.c_[np.ones(60), small * rng.uniform(1, 2, (60, 2))]
    X = np.c_[parts / parts.sum(axis=1, keepdims=True), rng.standard_normal(60)]
    return X, X[:, 3] - X[:, 1] / small + rng.standard_normal(60)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("small", [0.5, 1e-4, 1e-8, 1e-11])
@pytest.mark.parametrize("loss", ["squared_error", "huber", "quantile"])
@pytest.mark.parametrize("positive", [False, True])
def test_the_rounding_of_shares_is_not_a_direction(positive, loss, small, seed):
    X, y = shares(small, seed)
    options = {"loss": loss, "epsilon": 1.0, "l2": 0}
    model = GDRegressor(positive=positive, **options).fit(X, y)
    # The first share adds nothing, but it lets the others have either sign.
    least = GDRegressor(**options).fit(X[:, 1:], y).loss_curve_[-1]
    assert exact_cost(model, X, y, None) == pytest.approx(least, rel=1e-4)
    assert model.loss_curve_[-1] == pytest.approx(least, rel=1e-4)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_shares_beside_a_coefficient_that_is_held_at_zero(method, seed):
    X, y = shares(1e-11, seed)
    model = getattr(GDRegressor(positive=True, l2=0), method)(X * [1, 1, 1, -1], y)
    least = GDRegressor(l2=0).fit(X[:, 1:3], y).loss_curve_[-1]
    assert model.coef_[3] == 0
    assert model.loss_curve_[-1] == pytest.approx(least, rel=1e-4)


FURTHER_COLUMNS = {
    "constant": lambda X: np.ones(len(X)),
    "twin": lambda X: X[:, 3],
    "twin with the huge value": lambda X: -3.7 * X[:, 0],
    "sum with the huge value": lambda X: X[:, 0] + X[:, 4],
    "last dummy": lambda X: 1 - X[:, 5:].sum(axis=1),
    "repeated dummy": lambda X: X[:, 5],
}


def with_a_huge_row(value):
    rng = np.random.default_rng(1)
    X = np.c_[rng.standard_normal((200, 5)), np.eye(4)[rng.integers(4, size=200), 1:]]
    y = X[:, :5] @ [1, -2, 1, 1, 1] + 0.3 * rng.standard_normal(200)
    X[0, :3] = value
    return X, y


@pytest.mark.parametrize("value", [2**31 - 1, 1e11])
@pytest.mark.parametrize("further", FURTHER_COLUMNS)
def test_a_null_direction_beside_a_huge_row_is_no_miss(further, value):
    X, y = with_a_huge_row(value)
    model = GDRegressor(l2=0).fit(np.c_[X, FURTHER_COLUMNS[further](X)], y)
    X[:, 1:3] -= X[:, :1]  # the same span, with the huge value in one column
    assert model.loss_curve_[-1] == pytest.approx(GDRegressor(l2=0).fit(X, y).loss_curve_[-1], 1e-4)


@pytest.mark.parametrize("further", FURTHER_COLUMNS)
def test_a_null_direction_does_not_hide_a_miss(further):
    X, y = with_a_huge_row(1e20)
    with pytest.warns(ConvergenceWarning):
        GDRegressor(l2=0).fit(np.c_[X, FURTHER_COLUMNS[further](X)], y)


@pytest.mark.parametrize("value", [1e14, 1e20])
def test_a_row_that_drowns_the_others_is_reported(wine, value):
    X = np.array(wine[0])
    X[0] = value
    with pytest.warns(ConvergenceWarning):
        GDRegressor().fit(X, wine[1])


@pytest.mark.parametrize("seed", [14, 34, 112, 144, 216, 744])
def test_a_column_that_is_constant_but_for_rounding_is_no_miss(seed):
    X, y, weight, options, _ = untidy_case(seed)
    assert GDRegressor(**options).fit(X, y, weight).converged_


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("exception", [None, "a gap", "a rare flag"])
def test_full_sets_of_dummies_get_the_least_norm(exception, intercept):
    rng = np.random.default_rng(0)
    sets = [np.eye(k)[rng.integers(k, size=500)] for k in (2, 5, 3)]
    halves = np.column_stack([np.arange(500) % 2, np.arange(500) // 250])  # only look like a set
    X = np.column_stack([sets[0], rng.standard_normal(500), sets[1], halves, sets[2]])
    if exception:
        X[7, 3:8] = exception == "a rare flag"
    y = X @ rng.standard_normal(13) + rng.standard_normal(500) + 50 * (np.arange(500) == 7)
    Z = X - X.mean(axis=0) * intercept
    scale = np.linalg.norm(Z, axis=0)
    expected = np.linalg.lstsq(Z / scale, y, rcond=1e-10)[0] / scale
    assert_allclose(GDRegressor(fit_intercept=intercept).fit(X, y).coef_, expected, atol=1e-9)


def test_full_sets_of_dummies_take_no_second_pass(monkeypatch):
    monkeypatch.delattr(root, "_corrected_root")
    X = np.eye(4)[np.arange(40) % 4]
    y = np.cos(np.arange(40))
    assert_allclose(GDRegressor().fit(X, y).predict(X[:4]), y.reshape(10, 4).mean(axis=0))
