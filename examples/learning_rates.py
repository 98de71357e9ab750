"""Rates that are too small, right and too large, and a search among them."""

import matplotlib.pyplot as plt

from skgd import GDRegressor, GDRegressorCV, plot
from skgd.datasets import load_wine_quality

X, y = load_wine_quality("red", return_X_y=True, as_frame=True)

ax = plot.convergence(X=X, y=y, alphas=[0.003, 0.03, 0.3, 1.0])
ax.set_title("Too small, right and too large")
ax.figure.savefig("rates.png")

# With one parameter the cost is a curve, and the steps can be drawn on it.
one_weight = {"fit_intercept": False, "standardize": False, "max_iter": 6, "tol": None}
rates = {"Crawls": 0.001, "Overshoots, and settles": 0.015, "Diverges": 0.02}
figure, axes = plt.subplots(1, 3, figsize=(9, 3.2), layout="constrained")
for (title, alpha), ax in zip(rates.items(), axes, strict=True):
    plot.descent_path(GDRegressor(alpha=alpha, **one_weight), X[["alcohol"]], y, ax=ax)
    ax.set(title=f"{title}\nalpha = {alpha}", xlim=(-0.55, 1.65), ylim=(-3, 53))
    ax.get_legend().remove()
    ax.label_outer()
figure.savefig("overshoot.png")

search = GDRegressorCV(alphas=[0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3], max_iter=20, tol=None)
print(f"best alpha after 20 epochs: {search.fit(X, y).alpha_}")
plot.learning_rates(search).figure.savefig("search.png")
print("Saved rates.png, overshoot.png and search.png")
