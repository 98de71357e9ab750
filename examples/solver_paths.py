"""The three solvers' ways down the same bowl."""

from skgd import GDRegressor, plot
from skgd.datasets import load_wine_quality

X, y = load_wine_quality("red", return_X_y=True, as_frame=True)
X, y = X[["alcohol", "density"]][::8], y[::8]

options = {"schedule": "constant", "max_iter": 25, "tol": None, "random_state": 0}
models = [
    GDRegressor("batch", alpha=0.15, **options),
    GDRegressor("minibatch", alpha=0.08, batch_size=40, **options),
    GDRegressor("stochastic", alpha=0.006, **options),
]
plot.descent_path(models, X, y).figure.savefig("paths.png")
