"""Tune the learning rate on Wine Quality, and compare the solvers with scikit-learn's."""

import argparse
import time
import warnings

import numpy as np
import pandas as pd
from sklearn.linear_model import LinearRegression, SGDRegressor
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from skgd import GDRegressor, plot
from skgd.datasets import load_wine_quality

# Rates that converge all score alike, so a search compares them after a fixed number of epochs.
BUDGET = {"max_iter": 20, "tol": None, "random_state": 0}
RATES = [0.00001, 0.0001, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0]
SOLVERS = ["batch", "minibatch", "stochastic"]


def load_from_hub():
    import datasets

    splits = datasets.load_dataset("codesignal/wine-quality")
    frame = datasets.concatenate_datasets([splits["red"], splits["white"]]).to_pandas()
    return frame.drop(columns="quality").select_dtypes("number"), frame["quality"]


def tune(model, rate, X, y):
    """Search RATES for a scaler and a model. Returns the best pipeline and every rate's score."""
    pipeline = Pipeline([("scale", StandardScaler()), ("model", model)])
    search = GridSearchCV(pipeline, {f"model__{rate}": RATES})
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # a rate that diverges is a result, and is shown as one
        search.fit(X, y)
    return search.best_estimator_, search.cv_results_["mean_test_score"]


def show_score(score):
    if np.isnan(score):
        return "diverged"
    return f"{score:.4f}" if score > -10 else f"{score:.0e}"


def least_squares_error(X, y):
    Z = StandardScaler().fit_transform(X)
    return np.var(y - Z @ np.linalg.lstsq(Z, y - y.mean())[0])


def compare(models, X_train, X_test, y_train, y_test):
    least, rows = least_squares_error(X_train, y_train), {}
    for name, model in models.items():
        began = time.perf_counter()
        model.fit(X_train, y_train)
        seconds = time.perf_counter() - began
        error = np.mean((model.predict(X_train) - y_train) ** 2)
        rows[name] = {
            "test R²": show_score(model.score(X_test, y_test)),
            "above minimum": f"{max(error / least - 1, 0):.0e}",
            "epochs": getattr(model[-1] if isinstance(model, Pipeline) else model, "n_iter_", "-"),
            "time": f"{1000 * seconds:.1f} ms",
        }
    return pd.DataFrame(rows).T


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hub", action="store_true", help="load the data from Hugging Face")
    parser.add_argument("--plot", default="convergence.png", help="where to save the plot")
    options = parser.parse_args(arguments)
    X, y = load_from_hub() if options.hub else load_wine_quality("both", return_X_y=True)
    split = train_test_split(np.asarray(X, float), np.asarray(y, float), random_state=0)
    X_train, _, y_train, _ = split
    print(f"Wine Quality (Cortez et al., 2009): {X.shape[0]:,} wines, {X.shape[1]} measurements")

    tuned, scores = {}, {}
    for solver in SOLVERS:
        tuned[solver], scores[solver] = tune(
            GDRegressor(solver, **BUDGET), "alpha", X_train, y_train
        )
    sgd, scores["SGDRegressor"] = tune(
        SGDRegressor(penalty=None, **BUDGET), "eta0", X_train, y_train
    )
    print(f"\nCross-validated R² after {BUDGET['max_iter']} epochs, by learning rate\n")
    print(pd.DataFrame(scores, index=[f"{rate:g}" for rate in RATES]).map(show_score).to_string())

    # Now each runs until its own stopping rule is met, on the raw columns where it can.
    ours = {
        f"{solver}, alpha={best[-1].alpha:g}": GDRegressor(
            solver, alpha=best[-1].alpha, max_iter=5000, random_state=0
        )
        for solver, best in tuned.items()
    }
    models = (
        {"GDRegressor()": GDRegressor()}
        | ours
        | {
            "SGDRegressor(), raw": SGDRegressor(random_state=0),
            f"SGDRegressor, scaled, eta0={sgd[-1].eta0:g}": sgd.set_params(
                model__max_iter=5000, model__tol=1e-6
            ),
            "LinearRegression()": LinearRegression(),
        }
    )
    print("\nFinal fits ('above minimum' is the training error's relative excess)\n")
    print(compare(models, *split).to_string())

    ax = plot.convergence(ours)
    ax.set(xlim=(0, 30), title="Wine Quality: the first 30 epochs at the tuned rates")
    ax.figure.savefig(options.plot)
    print(f"\nSaved {options.plot}")


if __name__ == "__main__":
    main()
