"""Rates that are too small, right and too large, and a search among them."""

from skgd import GDRegressorCV, plot
from skgd.datasets import load_wine_quality

X, y = load_wine_quality("red", return_X_y=True)

ax = plot.convergence(X=X, y=y, alphas=[0.003, 0.03, 0.3, 1.0])
ax.set_title("Too small, right and too large")
ax.figure.savefig("rates.png")

search = GDRegressorCV(alphas=[0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3], max_iter=20, tol=None)
print(f"best alpha after 20 epochs: {search.fit(X, y).alpha_}")
plot.learning_rates(search).figure.savefig("search.png")
