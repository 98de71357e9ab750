"""The three solvers' ways down the same bowl, and the cost that each of their steps sees."""

import matplotlib.pyplot as plt

from skgd import GDRegressor, plot
from skgd.datasets import load_wine_quality

X, y = load_wine_quality("red", return_X_y=True, as_frame=True)
X, y = X[["alcohol", "density"]][::8], y[::8]

options = {"schedule": "constant", "tol": None, "store_path": "steps", "random_state": 0}
models = [
    GDRegressor("batch", alpha=0.25, max_iter=25, **options),
    GDRegressor("minibatch", alpha=0.1, batch_size=20, max_iter=5, **options),
    GDRegressor("stochastic", alpha=0.015, max_iter=2, **options),
]
for model in models:
    model.fit(X, y, intercept_init=3.5)  # a poor start, so that the cost has far to fall
    steps, cost = len(model.step_loss_curve_), model.loss_curve_[1]
    print(f"{model.solver}: {steps // model.n_iter_} step(s) in an epoch, then J = {cost:.3f}")

paths = plot.descent_path(models, X, y)
paths.set_title("Batch, mini-batch and stochastic descent, step by step")
paths.figure.savefig("paths.png")

figure, axes = plt.subplots(1, 3, figsize=(9, 3), sharey=True, layout="constrained")
for model, path, ax in zip(models, paths.lines[:3], axes, strict=True):
    plot.convergence(model, by="step", ax=ax)
    ax.lines[0].set(color=path.get_color(), marker="")
    ax.set_title(f"{model.solver}, {model.n_iter_} epochs")
    ax.get_legend().remove()
    ax.label_outer()
figure.savefig("steps.png")
print("Saved paths.png and steps.png")
