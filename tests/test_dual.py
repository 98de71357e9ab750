"""Ridge on few rows for each column, against a singular value decomposition."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from reference import cost, regression
from scipy import sparse

from skgd import GDRegressor
from skgd._data.root import with_root
from skgd._data.table import Table
from skgd._solvers import dual


def ridge(X, y, l2, weight=None, intercept=True):
    X, share = X.astype(float), np.ones(len(y)) if weight is None else weight
    share = share / share.sum()
    center, level = share @ X * intercept, share @ y * intercept
    U, s, Vt = np.linalg.svd((X - center) * share[:, None] ** 0.5 / l2**0.5, full_matrices=False)
    coef = ((y - level) * share**0.5 @ U * s / (s**2 + 1)) @ Vt / l2**0.5
    return coef, level - center @ coef


def smooth_curves(n, d):
    """Like spectra: the singular values fall to 1e-5 of the largest."""
    rng = np.random.default_rng(0)
    X = (rng.standard_normal((n, n)) * np.logspace(0, -5, n)) @ rng.standard_normal((n, d))
    return X, X @ rng.standard_normal(d) + 1e-3 * rng.standard_normal(n)


@pytest.fixture
def kernels(monkeypatch):
    """Gains the dtype of each kernel that is formed."""
    seen, kernel = [], dual.Dual.kernel

    def noting(self, dtype):
        seen.extend([dtype] * (dtype not in self.known))
        return kernel(self, dtype)

    monkeypatch.setattr(dual.Dual, "kernel", noting)
    return seen


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("weighted", [True, False])
@pytest.mark.parametrize(("n", "dtype"), [(40, np.float64), (300, np.float32)])
def test_the_dual_reaches_the_minimum(kernels, n, dtype, weighted, intercept):
    (X, y), rng = regression(n, 900), np.random.default_rng(0)
    X[:, 5] = 7.0 * intercept
    weight, l2 = rng.uniform(0.2, 3, n) if weighted else None, rng.uniform(0.5, 2, 900)
    l2 *= X.var(axis=0) + 1
    model = GDRegressor(l2=l2, fit_intercept=intercept).fit(X, y, weight)
    coef, level = ridge(X, y, l2, weight, intercept)
    assert kernels == [dtype]
    assert model.converged_
    assert_allclose(model.coef_ * l2**0.5, coef * l2**0.5, atol=1e-5)
    assert_allclose(model.predict(X), X @ coef + level, atol=1e-4)


@pytest.mark.parametrize("l2", [1e-12, 1e-6, 1e-2])
@pytest.mark.parametrize("n", [301, 450])
@pytest.mark.parametrize("kind", ["plain", "dependent", "exact"])
def test_a_few_more_rows_than_columns(kind, n, l2):
    X, y = regression(n, 300)
    if kind == "dependent":
        X[:, :20] = X[:, 20:40] + X[:, 40:60]
    y = X @ np.cos(np.arange(300)) if kind == "exact" else y
    model, (coef, level) = GDRegressor(l2=l2).fit(X, y), ridge(X, y, l2)
    assert model.converged_
    assert_allclose(model.predict(X), X @ coef + level, atol=1e-4 * y.std())


@pytest.mark.parametrize("l2", [1e-9, 1e-3, 1e4])
@pytest.mark.parametrize(
    "kind", ["far", "dominant", "twins", "smooth", "float32", "Fortran", "huge", "tiny"]
)
def test_awkward_wide_data(kind, l2):
    X, y = smooth_curves(280, 700) if kind == "smooth" else regression(280, 700)
    if kind == "far":
        X[:, :3] += 1e7
    elif kind == "dominant":
        X[:, 0] *= 1e7
    elif kind == "twins":
        X[:40] = X[40:80]
    elif unit := {"huge": 1e60, "tiny": 1e-60}.get(kind):
        X, l2 = X * unit, l2 * unit**2
    X = np.asarray(X, np.float32 if kind == "float32" else float, "F" if kind == "Fortran" else "C")
    model = GDRegressor(l2=l2).fit(X, y)
    assert model.converged_
    assert cost(model, X, y) <= cost(model, X, y, at=ridge(X, y, l2)) * (1 + 1e-6)
    assert_allclose(model.loss_curve_[-1], cost(model, X, y), rtol=1e-6)


def test_many_rows_try_conjugate_steps_first(monkeypatch, kernels):
    monkeypatch.setattr(dual, "_FEW_ROWS", 100)
    X, y = smooth_curves(280, 700)
    model = GDRegressor(l2=1e-2).fit(X, y)
    assert model.n_iter_ > 1
    assert kernels
    assert_allclose(cost(model, X, y), cost(model, X, y, at=ridge(X, y, 1e-2)), rtol=1e-9)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("kind", ["plain", "weighted", "smooth", "twins", "frame"])
def test_the_kernel_chooses_the_penalty_that_the_root_does(monkeypatch, kernels, kind, intercept):
    X, y = smooth_curves(280, 700) if kind == "smooth" else regression(280, 700, noise=15)
    weight = np.arange(280) % 3 + 1.0 if kind == "weighted" else None
    if kind == "twins":
        X[:40] = X[40:80]
    X = pd.DataFrame(X).rename(columns=str) if kind == "frame" else X
    model = GDRegressor(fit_intercept=intercept).fit(X, y, weight)
    assert kernels
    monkeypatch.setattr(dual.Dual, "of", lambda objective: None)
    expected = GDRegressor(fit_intercept=intercept).fit(X, y, weight)
    assert_allclose(model.l2_, expected.l2_, rtol=1e-5)
    assert_allclose(model.predict(X), expected.predict(X), atol=1e-4 * y.std())


@pytest.mark.parametrize("l2", ["auto", 0.5])
def test_targets_share_a_kernel_and_equal_single_fits(kernels, l2):
    (X, y), rng = regression(280, 700, raw=False), np.random.default_rng(1)
    targets = (y[:, None] + [1, 10, 30] * rng.standard_normal((280, 3))) * [1e-6, 1, 1e6]
    model = GDRegressor(l2=l2).fit(X, targets)
    assert len(kernels) == 1
    alone = [GDRegressor(l2=l2).fit(X, y).coef_ for y in targets.T]
    assert_allclose(model.coef_, alone, rtol=1e-9)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_few_rows_are_their_own_root_however_they_are_read(container):
    X = np.random.default_rng(0).standard_normal((10, 50))
    moments = with_root(Table(container(X), X[:, :1]).map(lambda block: block))
    assert moments.root.shape == (9, 51)
    assert_allclose(moments.root[:, :50].T @ moments.root[:, :50], np.corrcoef(X.T), atol=1e-12)
