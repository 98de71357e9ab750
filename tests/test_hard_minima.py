"""Minima that a Newton step can mistake or miss, against linear programs and naive Newton steps."""

from types import SimpleNamespace

import numpy as np
import pytest
from reference import excess
from scipy import integrate, special
from sklearn.datasets import load_breast_cancer
from sklearn.exceptions import ConvergenceWarning

from skgd import GDClassifier, GDRegressor
from skgd._solvers import newton

TOL = 1e-4


def naive_newton(value, derivatives, theta):
    """Whole steps, halved until they gain, for as long as any does."""
    for _ in range(200):
        gradient, hessian = derivatives(theta)
        scale = np.sqrt(hessian.diagonal())
        step = np.linalg.lstsq(hessian / np.outer(scale, scale), gradient / scale, 1e-14)[0] / scale
        trials, now = (theta - step / 2**halvings for halvings in range(60)), value(theta)
        if (better := next((trial for trial in trials if value(trial) < now), None)) is None:
            break
        theta = better
    return theta


def hinge_excess(model, X, y, weight):
    """Over the minimum of a hyperbola that closes in on the hinge."""
    Z, share = np.c_[X, np.ones(len(y))] * (2 * y - 1)[:, None], weight / weight.sum()
    l2, theta = np.append(np.broadcast_to(model.l2_, X.shape[1]), 0), np.zeros(Z.shape[1])

    def value(theta):
        short = 1 - Z @ theta
        return share @ (short + np.hypot(short, width)) / 2 + l2 @ theta**2 / 2

    def derivatives(theta):
        norm = np.hypot(short := 1 - Z @ theta, width)
        gradient = l2 * theta - share * (1 + short / norm) @ Z / 2
        return gradient, Z.T * (share * width**2 / norm**3 / 2) @ Z + np.diag(l2)

    for width in np.logspace(0, -9, 10):  # noqa: B007
        theta = naive_newton(value, derivatives, theta)
    width = 0
    return value(np.append(model.coef_, model.intercept_)) / value(theta) - 1


def multinomial_excess(model, X, y, weight=None):
    k, Z = y.max() + 1, np.c_[X, np.ones(len(y))]
    share = np.full(len(y), 1 / len(y)) if weight is None else weight / weight.sum()
    l2 = np.tile(np.append(np.full(X.shape[1], model.l2), 0), k)

    def value(theta):
        logs = special.log_softmax(Z @ theta.reshape(k, -1).T, axis=1)
        return l2 @ theta**2 / 2 - share @ logs[np.arange(len(y)), y]

    def derivatives(theta):
        p = special.softmax(Z @ theta.reshape(k, -1).T, axis=1)
        bends = p[:, :, None] * (np.eye(k) - p[:, None])
        hessian = np.einsum("i,ikl,ia,ib->kalb", share, bends, Z, Z).reshape(len(l2), -1)
        return ((p - np.eye(k)[y]).T * share @ Z).ravel() + l2 * theta, hessian + np.diag(l2)

    least = value(naive_newton(value, derivatives, np.zeros(len(l2))))
    return value(np.c_[model.coef_, model.intercept_].ravel()) / least - 1


def classes(rng, n, d, k):
    X = rng.standard_normal((n, d))
    return X, (X @ rng.standard_normal((d, k)) + rng.gumbel(size=(n, k))).argmax(axis=1)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(("decades", "l2"), [(8, 1e-4), (17, 1e-4), (17, "auto")])
def test_hinge_with_weights_over_many_decades(decades, l2, seed):
    X, y = load_breast_cancer(return_X_y=True)
    weight = 10 ** (-decades * np.random.default_rng(seed).random(len(y)))
    model = GDClassifier(loss="hinge", l2=l2).fit(X, y, weight)
    assert hinge_excess(model, X, y, weight) < TOL
    assert model.n_iter_ < 150


@pytest.mark.parametrize("seed", range(4))
def test_hinge_separates_classes_with_weights_over_many_decades(seed):
    X, y = load_breast_cancer(return_X_y=True)
    weight = 10 ** (-12 * np.random.default_rng(seed).random(len(y)))
    model = GDClassifier(loss="hinge", l2=0).fit(X, y, weight)
    short = np.maximum(1 - (2 * y - 1) * model.decision_function(X), 0)
    assert np.average(short, weights=weight) < 1e-8


@pytest.mark.parametrize("seed", [0, 2, 4, 24])
def test_hinge_with_one_heavy_row(seed):
    X, y = classes(np.random.default_rng(seed), 600, 10, 2)
    weight = np.r_[1e6, np.ones(599)]
    model = GDClassifier(loss="hinge", l2=0).fit(X, y, weight)
    assert hinge_excess(model, X, y, weight) < TOL


@pytest.mark.parametrize("seed", range(3))
def test_gap_is_not_understated_where_light_rows_bear_the_cost(seed):
    X, y = classes(np.random.default_rng(seed), 200, 5, 2)
    weight = np.r_[1e10, 1e10, np.ones(198)]
    model = GDClassifier(l2=1e-13).fit(X, y, weight)
    # The same model, with a row of parameters for each class.
    coef, intercept = (np.r_[-each, each] / 2 for each in (model.coef_, model.intercept_))
    twin = SimpleNamespace(coef_=coef, intercept_=intercept, l2=2 * model.l2)
    assert multinomial_excess(twin, X, y, weight) < max(2 * model.optimality_gap_, 1e-6)


@pytest.mark.parametrize("seed", [3, 4])
def test_certifying_the_gap_does_not_throw_light_rows_off(seed):
    rng = np.random.default_rng(seed)
    X = np.c_[rng.standard_normal((200, 4)), np.eye(6)[np.arange(200) * 6 // 200, :5]]
    model = GDClassifier(l2=0).fit(X, rng.random(200) < 0.5, np.logspace(-70, 0, 200))
    assert abs(model.coef_).max() < 1e4


@pytest.mark.parametrize("seed", [5, 10, 15])
def test_extreme_quantile_with_empty_rows(seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((8, 40))
    y = X @ rng.standard_normal(40)
    X[:4] = 0
    model = GDRegressor(loss="quantile", quantile=0.001, l2=0, fit_intercept=False).fit(X, y)
    assert excess(model, X, y) < TOL


@pytest.mark.parametrize("placeholder", [999999, 1e9])
@pytest.mark.parametrize("seed", range(2))
def test_placeholder_in_y_with_an_indicator_for_its_row(seed, placeholder):
    rng = np.random.default_rng(seed)
    X = np.c_[rng.standard_normal((100, 3)), np.arange(100) == 0]
    y = X.sum(axis=1) + rng.standard_normal(100)
    y[0] = placeholder
    model = GDRegressor(loss="epsilon_insensitive", epsilon=0.1, l2=0).fit(X, y)
    assert excess(model, X, y) < TOL


@pytest.mark.parametrize("bottom", [0.3, 1e-3, 1e-12, 1e-40])
def test_line_search_gains_before_a_saturated_slope(bottom):
    def slope(length):
        return min(length / bottom - 1, 1e-3)

    length = newton.line_search(slope, -1.0, np.inf)
    assert integrate.quad(slope, 0, length, points=[bottom], epsabs=0)[0] < -bottom / 4


@pytest.mark.parametrize("seed", [26, 91])
def test_multinomial_on_rows_of_many_sizes_and_weights(seed):
    rng = np.random.default_rng(seed)
    X, y = classes(rng, 30, 10, 4)
    X, weight = X * np.exp(3 * rng.standard_normal((30, 1))), 10 ** (-8 * rng.random(30))
    assert multinomial_excess(GDClassifier(l2=0.01).fit(X, y, weight), X, y, weight) < TOL


@pytest.mark.parametrize("seed", [0, 5])
def test_multinomial_with_a_placeholder(seed):
    X, y = classes(np.random.default_rng(seed), 200, 3, 3)
    X[0, 0] = 999999
    assert multinomial_excess(GDClassifier(l2=1e-7).fit(X, y), X, y) < TOL


def test_warning_claims_no_exact_fit_for_want_of_a_bound():
    X, y = classes(np.random.default_rng(0), 30, 10, 2)
    with pytest.warns(ConvergenceWarning, match="unknown distance"):
        GDClassifier(l2=1e-6, max_iter=4).fit(X, y)
