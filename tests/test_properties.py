"""Invariants, and the promise itself, over random problems."""

import warnings

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from reference import CORNER_LOSSES, LOSSES, SMOOTH_LOSSES, SOLVERS, cost, minimum, regression
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from skgd import DivergenceError, GDRegressor

seeds = st.integers(0, 2**16)
tables = st.builds(regression, st.integers(40, 90), st.integers(1, 6), seeds, density=st.just(0.8))
# Problems with one minimum, solved tightly enough for their predictions to be compared.
models = st.builds(
    GDRegressor,
    st.sampled_from(SOLVERS),
    loss=st.sampled_from(SMOOTH_LOSSES),
    tol=st.just(1e-13),
    random_state=seeds,
)
penalties = st.fixed_dictionaries(
    {"l1": st.sampled_from([0, 0.05]), "l2": st.sampled_from([0, 0.1]), "positive": st.booleans()}
)
exponents = st.sampled_from([-150, -7, 0, 3, 150])


def assert_same(found, expected):
    assert_allclose(found, expected, atol=1e-5)


@given(tables, models, exponents, exponents)
def test_units(table, model, x_exponent, y_exponent):
    (X, y), x_unit, y_unit = table, 10.0**x_exponent, 10.0**y_exponent
    expected = model.fit(X, y).predict(X)
    assert_same(model.fit(X * x_unit, y * y_unit).predict(X * x_unit) / y_unit, expected)


@given(tables, models, penalties, st.floats(-1e6, 1e6), st.floats(-1e6, 1e6))
def test_shifts(table, model, penalty, x_shift, y_shift):
    X, y = table
    expected = model.set_params(**penalty).fit(X, y).predict(X)
    assert_same(model.fit(X + x_shift, y + y_shift).predict(X + x_shift) - y_shift, expected)


@given(tables, models, penalties, seeds)
def test_row_order(table, model, penalty, seed):
    X, y = table
    order = np.random.default_rng(seed).permutation(len(y))
    expected = model.set_params(**penalty).fit(X, y).predict(X)
    assert_same(model.fit(X[order], y[order]).predict(X), expected)


@given(tables, models, penalties, seeds)
def test_weights_against_repeats(table, model, penalty, seed):
    X, y = table
    counts = np.random.default_rng(seed).integers(0, 4, len(y))
    expected = model.set_params(**penalty).fit(X, y, counts).predict(X)
    assert_same(model.fit(X.repeat(counts, axis=0), y.repeat(counts)).predict(X), expected)


@given(tables, models, penalties, st.booleans())
def test_dense_against_sparse(table, model, penalty, intercept):
    X, y = table
    expected = model.set_params(fit_intercept=intercept, **penalty).fit(X, y).predict(X)
    assert_same(model.fit(sparse.csr_array(X), y).predict(X), expected)


@given(tables, penalties, st.sets(st.integers(1, 39), max_size=8))
def test_pieces_against_the_whole(table, penalty, cuts):
    (X, y), model = table, GDRegressor(**penalty)
    for rows in np.split(np.arange(len(y)), sorted(cuts)):
        model.partial_fit(X[rows], y[rows])
    assert_same(model.predict(X), clone(model).fit(X, y).predict(X))


@st.composite
def awkward_tables(draw):
    n, d = draw(st.sampled_from([1, 2, 8, 60])), draw(st.sampled_from([1, 3, 12]))
    rng = np.random.default_rng(draw(seeds))
    X = rng.standard_normal((n, d)) * np.geomspace(1, draw(st.sampled_from([1, 1e-2, 1e-5])), d)
    X = X @ np.linalg.qr(rng.standard_normal((d, d)))[0]
    if draw(st.booleans()):
        X[:, 0] = draw(st.sampled_from([0.0, 0.1, X[:, -1]]))
    y = X @ rng.standard_normal(d) + draw(st.sampled_from([0, 0.01, 1])) * rng.standard_t(2, n)
    return X * 10 ** rng.uniform(-2, 2, d), draw(st.sampled_from([1, 1, 1, 0])) * y + 2


@settings(max_examples=300)
@given(
    awkward_tables(),
    st.sampled_from(SOLVERS),
    st.sampled_from(LOSSES),
    penalties,
    st.sampled_from(["auto", "auto", 1e-6, 0.1, 5.0]),
    st.sampled_from(["auto", 0.2]),
    st.booleans(),
)
def test_at_the_minimum_or_says_not(table, solver, loss, penalty, alpha, epsilon, intercept):
    X, y = table
    model = GDRegressor(solver, loss=loss, alpha=alpha, epsilon=epsilon, fit_intercept=intercept)
    model.set_params(max_iter=150, random_state=0, quantile=0.3, **penalty)
    if loss in CORNER_LOSSES:
        model.set_params(l2=0)  # to leave a linear program
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            model.fit(X, y)
        except DivergenceError:
            assert alpha != "auto"
            return
    assert [each.category for each in caught] == [ConvergenceWarning] * (not model.converged_)
    assert model.converged_ or alpha != "auto"
    if model.converged_:
        tol = 1e-6 if loss in SMOOTH_LOSSES and (alpha == "auto" or solver == "batch") else 1e-4
        assert cost(model, X, y) <= minimum(model, X, y) * (1 + 1.1 * tol) + 1e-11
