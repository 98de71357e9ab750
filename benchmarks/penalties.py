"""The races in which a penalty is chosen. Gaps are those of the held-out error."""

import os
import tempfile
from contextlib import contextmanager
from pathlib import Path
from subprocess import PIPE, Popen

import numpy as np
from harness import Race
from in_memory import fit, shape
from inputs import ames, tate
from sklearn import linear_model as lm
from sklearn.feature_extraction.text import HashingVectorizer, TfidfVectorizer
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale

from skgd import GDRegressor, GDRegressorCV

MSE = "neg_mean_squared_error"


def default_penalty(inputs):
    def race(label, X, y, n, peers):
        train, test = (X[:n], y[:n]), (X[n:], y[n:])
        return Race(
            f"default fit, {label}{shape(train[0])}",
            fit(GDRegressor(), *train),
            {name: fit(peer, *train) for name, peer in peers.items()},
            lambda fitted: 1 - fitted.score(*test),
        )

    ridge = make_pipeline(StandardScaler(), lm.RidgeCV(np.geomspace(1e-3, 1e5, 33)))
    for n, d in ((100, 300), (500, 10_000), (2000, 5000), (4000, 1000)):
        X, y = inputs.dense(2 * n, d)
        yield race("", X, y, len(y) // 2, {"scaler + RidgeCV": ridge})
    text, y = tate()
    for label, vectorizer in (("TF-IDF", TfidfVectorizer()), ("hashed", HashingVectorizer())):
        X = vectorizer.fit_transform(text)
        peers = {"Ridge": lm.Ridge(), "RidgeCV": lm.RidgeCV()}
        yield race(f"Tate {label} ", X, y, 3 * len(y) // 4, peers)


def ridge_search(inputs):
    """50 strengths. RidgeCV's leave-one-out is far faster than its five folds."""
    l2s = np.geomspace(1e-6, 1e2, 50)
    for X, y in (inputs.dense(200_000, 100), ames()):
        X = scale(X)

        def cost(fitted, X=X, y=y):
            l2 = fitted.l2_ if isinstance(fitted, GDRegressorCV) else fitted.alpha_ / len(y)
            return -cross_val_score(lm.Ridge(l2 * 0.8 * len(y)), X, y, scoring=MSE).mean()

        ours = fit(GDRegressorCV(l2s=l2s, scoring=MSE), X, y)
        peers = {"RidgeCV": fit(lm.RidgeCV(l2s * len(y)), X, y)}
        yield Race(f"ridge search, {shape(X)}", ours, peers, cost)


def lasso_search(inputs):
    """The same strengths and five folds on every side."""

    def cost(fitted):
        if isinstance(fitted, GDRegressorCV):
            return -fitted.cv_results_["mean_test_score"].max()
        return fitted if isinstance(fitted, float) else fitted.mse_path_.mean(axis=1).min()

    for (X, y), count, decades in (
        (inputs.dense(200_000, 100, informative=0.2), 100, 3),
        (ames(), 100, 3),
        (inputs.dense(600, 5000, informative=0.005), 30, 2),
    ):
        X, y = scale(X), scale(y)
        l1s = abs(X.T @ y).max() / len(y) * np.logspace(0, -decades, count)
        with adelie_search(X, y, l1s) as adelie:
            peers = {"LassoCV": fit(lm.LassoCV(alphas=l1s), X, y)}
            peers |= {"adelie": adelie} if adelie else {}
            ours = fit(GDRegressorCV(l1s=l1s, scoring=MSE), X, y)
            yield Race(f"lasso search, {shape(X)}", ours, peers, cost)


@contextmanager
def adelie_search(X, y, strengths):
    """A call that has another Python run the search; None unless ADELIE_PYTHON names one."""
    if "ADELIE_PYTHON" not in os.environ:
        yield None
        return
    with tempfile.TemporaryDirectory() as folder:
        np.savez(file := Path(folder, "data.npz"), X=X, y=y, strengths=strengths)
        command = [os.environ["ADELIE_PYTHON"], Path(__file__).with_name("adelie_server.py"), file]
        with Popen(command, stdin=PIPE, stdout=PIPE, text=True, bufsize=1) as server:

            def call():
                server.stdin.write("\n")
                return float(server.stdout.readline())

            yield call


GROUPS = [default_penalty, ridge_search, lasso_search]
