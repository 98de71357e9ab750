"""Tune the learning rate on Wine Quality, and compare the solvers with scikit-learn's."""

import argparse
import time
import warnings
from pathlib import Path

import matplotlib.pyplot as plt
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
STYLES = {  # the first colours and markers of skgd.plot
    "batch": {"color": "#0072B2", "marker": "o", "linewidth": 3.5},
    "minibatch": {"color": "#E69F00", "marker": "s"},
    "stochastic": {"color": "#009E73", "marker": "^"},
    "SGDRegressor": {"color": "black", "marker": "x", "linestyle": "--"},
}


def load_from_package():
    return load_wine_quality("both", return_X_y=True, as_frame=True)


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
            "above minimum": max(error / least - 1, 0),
            "epochs": getattr(model[-1] if isinstance(model, Pipeline) else model, "n_iter_", "-"),
            "time": f"{1000 * seconds:.1f} ms",
        }
    return pd.DataFrame.from_dict(rows, orient="index")


def draw_rates(X, y, ax):
    plot.convergence(X=X, y=y, alphas=[0.003, 0.03, 0.3, 1.0], ax=ax)
    ax.set_title("1. A rate crawls, converges or blows up")


def draw_solvers(X, y, ax):
    """Two columns and a few hundred wines, so that every step can be seen."""
    X, y = X[["alcohol", "density"]][:6400:16], y[:6400:16]
    options = {"schedule": "constant", "tol": None, "store_path": "steps", "random_state": 0}
    models = {
        "batch, 25 epochs": GDRegressor("batch", alpha=0.25, max_iter=25, **options),
        "minibatch, 8 epochs": GDRegressor(batch_size=50, alpha=0.15, max_iter=8, **options),
        "stochastic, 3 epochs": GDRegressor("stochastic", alpha=0.006, max_iter=3, **options),
    }
    plot.descent_path(models, X, y, ax=ax)
    ax.set_title("2. Fewer rows in a step: noisier, but fewer epochs")
    ax.legend(handles=ax.lines[: len(models)], loc="lower right", framealpha=1)


def draw_search(scores, ax):
    for name, row in scores.items():
        # A rate that diverged has no score, and leaves the picture by the bottom.
        ax.plot(RATES, np.fmax(row, -1), label=name, **STYLES[name])
    ax.set(xscale="log", xlabel="learning rate", ylim=(-0.02, 0.39))
    ax.set_ylabel(f"cross-validated R² after {BUDGET['max_iter']} epochs")
    ax.set_title("3. Each solver has its own range of good rates")
    ax.legend(loc="upper center", ncols=2)


def draw_comparison(table, ax):
    table, left, right = table.drop("LinearRegression()"), 1e-9, 1e3
    excess = table["above minimum"]
    colors = ["0.55" if name.startswith("SGD") else "#56B4E9" for name in table.index]
    ax.barh(range(len(table)), excess.clip(2 * left, right), height=0.35, color=colors)
    for place, (name, row) in enumerate(table.iterrows()):
        text = f"{name}: {row['above minimum']:.0e} after {row['epochs']} epoch(s)"
        ax.text(1.3 * left, place - 0.25, text.replace("0e+00", "0"))
    ax.set(xscale="log", xlim=(left, right), ylim=(len(table) - 0.6, -0.7), yticks=[])
    ax.set_xlabel("training error above its minimum, relative (shorter is better)")
    ax.set_title("4. Where each fit ends, beside SGDRegressor's")


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hub", action="store_true", help="load the data from Hugging Face")
    parser.add_argument("--plot", default="convergence.png", help="where to save the plot")
    options = parser.parse_args(arguments)
    X, y = load_from_hub() if options.hub else load_from_package()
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
    table = compare(models, *split)
    print(table.to_string(float_format="{:.0e}".format))

    figure, axes = plt.subplots(2, 2, figsize=(11, 8.5), layout="constrained")
    draw_rates(X_train, y_train, axes[0, 0])
    draw_solvers(X, y, axes[0, 1])
    draw_search(scores, axes[1, 0])
    draw_comparison(table, axes[1, 1])
    figure.savefig(options.plot)
    print(f"\nSaved the figure as {Path(options.plot).resolve()}")


if __name__ == "__main__":
    main()
