"""The races on counts and classes. Every side has the same J, and a peer's scaler is counted."""

from platform import machine
from unittest.mock import patch

import numpy as np
from harness import Race
from in_memory import fit, shape
from inputs import coefficients, wine
from scipy.special import logsumexp, xlogy
from sklearn import linear_model as lm
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

from skgd import GDClassifier, GDRegressor

LARGE = (1_000_000, 12), (400_000, 100)


class IntelLogistic(lm.LogisticRegression):
    """The solver of scikit-learn-intelex, whose own estimator fails on scikit-learn 1.10."""

    def fit(self, X, y):
        from daal4py.sklearn.linear_model import logistic_path

        options = {"Cs": [1.0], "tol": self.tol, "max_iter": self.max_iter}
        with patch.object(logistic_path, "_check_solver", return_value="lbfgs"):
            path = logistic_path.logistic_regression_path_d4p(X, y, **options)[0]
        params = np.atleast_2d(path[0])
        self.coef_, self.intercept_ = params[:, :-1], params[:, -1]
        return self


def cost_of(X, y, l2, poisson=False):
    def cost(model):
        coef, intercept = coefficients(model)
        eta = (X @ coef.T + intercept).reshape(len(y), -1)
        if poisson:
            losses = xlogy(y, y) - y * eta[:, 0] - y + np.exp(eta[:, 0])
        else:
            eta = np.c_[0 * eta, eta] if eta.shape[1] == 1 else eta
            losses = logsumexp(eta, axis=1) - eta[np.arange(len(y)), y]
        return losses.mean() + (l2 * coef**2).sum() / 2

    return cost


def as_good(peer, ours, X, y, cost):
    """The peer at the loosest tolerance, from its default down, that is within 1e-6 of skgd."""
    least = cost(clone(ours).fit(X, y))
    last = peer[-1] if hasattr(peer, "steps") else peer
    for tol in np.logspace(-4, -10, 7):
        last.set_params(tol=tol, max_iter=10_000)
        if cost(peer.fit(X, y)) <= least * (1 + 1e-6):
            break
    return fit(peer, X, y)


def scaled(model):
    return make_pipeline(StandardScaler(), model)


def classifier_race(label, X, y, glum=False):
    """Skgd's default penalty on a tall table is that of a scaler and LogisticRegression."""
    ours, cost = GDClassifier(), cost_of(X, y, X.var(axis=0) / len(y))
    peers = {
        f"scaler + {solver}": scaled(lm.LogisticRegression(solver=solver))
        for solver in ("lbfgs", "newton-cholesky", "newton-cg")
    }
    if y.max() * X.shape[1] > 2000:  # its Hessian has so many rows that a fit takes minutes
        del peers["scaler + newton-cholesky"]
    if machine() == "x86_64":
        peers["scaler + intelex"] = scaled(IntelLogistic())
    calls = {name: as_good(peer, ours, X, y, cost) for name, peer in peers.items()}
    if glum:
        from glum import GeneralizedLinearRegressor

        options = {"alpha": 1 / len(y), "l1_ratio": 0, "scale_predictors": True}
        calls["glum"] = fit(GeneralizedLinearRegressor(family="binomial", **options), X, y)
    return Race(f"{label}, {shape(X)}", fit(ours, X, y), calls, cost)


def logistic(inputs):
    for n, d in LARGE:
        yield classifier_race("logistic", *inputs.classes(n, d, 2), glum=True)
    X, quality = wine()
    yield classifier_race("logistic, wine", X, (quality > 5).astype(int))
    yield classifier_race("logistic, breast cancer", *load_breast_cancer(return_X_y=True))


def multinomial(inputs):
    yield classifier_race("5 classes", *inputs.classes(200_000, 50, 5))
    X, quality = wine()
    yield classifier_race("3 classes, wine", X, quality.clip(5, 7).astype(int) - 5)
    X, digit = load_digits(return_X_y=True)
    varied = [len(np.unique(column)) > 2 for column in X.T]
    yield classifier_race("10 classes, digits", X[:, varied], digit)
    yield classifier_race("up to 100 classes", *inputs.classes(10_000, 58, 100))


def text_classes(inputs):
    X, score = inputs.text(200_000, 100_000)
    y, l2 = (score > np.median(score)).astype(int), 1 / len(score)
    ours, cost = GDClassifier(l2=l2), cost_of(X, y, l2)
    peers = {
        solver: as_good(lm.LogisticRegression(solver=solver), ours, X, y, cost)
        for solver in ("lbfgs", "newton-cg")
    }
    # It penalises the intercept, so no tolerance brings it to the same minimum.
    peers["liblinear"] = fit(lm.LogisticRegression(solver="liblinear"), X, y)
    yield Race(f"logistic, text {shape(X)}", fit(ours, X, y), peers, cost)


def hinge(inputs):
    """LinearSVC penalises the intercept, which on balanced classes is near 0."""

    def race(label, n, **options):
        X, score = inputs.text(n, 100_000)
        y, l2 = (score > np.median(score)).astype(int), 1 / len(score)

        def cost(model):
            losses = np.maximum(1 - (2 * y - 1) * model.decision_function(X), 0)
            return losses.mean() + l2 * (model.coef_**2).sum() / 2

        ours, peer = GDClassifier(loss="hinge", l2=l2, **options), LinearSVC(loss="hinge")
        job = f"{label}, text {shape(X)}"
        return Race(job, fit(ours, X, y), {"LinearSVC": fit(peer, X, y)}, cost)

    yield race("hinge", 5000)
    yield race("hinge", 50_000)
    yield race("hinge to 1e-6", 50_000, tol=1e-6)


def poisson(inputs):
    from glum import GeneralizedLinearRegressor

    for n, d in LARGE:
        X, score = inputs.dense(n, d)
        y = np.random.default_rng(inputs.seed).poisson(np.exp((score - score.mean()) / 2)) * 1.0
        ours, cost = GDRegressor(loss="poisson"), cost_of(X, y, 0, poisson=True)
        peers = {
            "scaler + lbfgs": scaled(lm.PoissonRegressor(alpha=0)),
            "newton-cholesky": lm.PoissonRegressor(alpha=0, solver="newton-cholesky"),
        }
        calls = {name: as_good(peer, ours, X, y, cost) for name, peer in peers.items()}
        calls["glum"] = fit(GeneralizedLinearRegressor(family="poisson", alpha=0), X, y)
        yield Race(f"Poisson, {shape(X)}", fit(ours, X, y), calls, cost)


GROUPS = [logistic, multinomial, text_classes, hinge, poisson]
