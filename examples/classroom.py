"""Quality from alcohol alone: one weight, raw units, and a thousand small steps."""

from sklearn.model_selection import train_test_split

from skgd import DivergenceError, GDRegressor, plot
from skgd.datasets import load_wine_quality

X, y = load_wine_quality("red", return_X_y=True, as_frame=True)
X_train, _, y_train, _ = train_test_split(X[["alcohol"]], y, test_size=0.3, random_state=0)

model = GDRegressor(
    "batch", alpha=1e-4, max_iter=1000, tol=None, fit_intercept=False, standardize=False
)
model.fit(X_train, y_train)
print(f"cost {model.loss_curve_[0]:.4f} -> {model.loss_curve_[-1]:.4f}")
print(f"quality = {model.coef_[0]:.4f} x alcohol")
plot.convergence(model).figure.savefig("classroom.png")
print("Saved classroom.png")

try:
    model.set_params(alpha=0.02).fit(X_train, y_train)
except DivergenceError as error:
    print(error)
