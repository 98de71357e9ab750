"""A flexible curve overfits a few noisy points, unless its descent is stopped early."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import SplineTransformer

from skgd import GDRegressor, plot

rng = np.random.default_rng(0)


def noisy_wave(n_rows):
    x = np.linspace(0, 6, n_rows)
    return x[:, None], np.sin(x) + 0.5 * rng.standard_normal(n_rows)


X, y = noisy_wave(20)
X_val, y_val = noisy_wave(200)
splines = SplineTransformer(n_knots=18).fit(X)  # 20 columns for 20 rows

# So much patience lets the descent run on, to show what stopping saves it from.
descent = GDRegressor(alpha=1.0, standardize=False, max_iter=150, tol=None)
early = clone(descent).set_params(early_stopping=True, n_iter_no_change=150)
early.fit(splines.transform(X), y, X_val=splines.transform(X_val), y_val=y_val)
late = descent.fit(splines.transform(X), y)
best = early.validation_loss_curve_.argmin()
print(f"held-out loss {early.validation_loss_curve_[best]:.3f} at epoch {best}")
print(f"held-out loss {early.validation_loss_curve_[-1]:.3f} at epoch {early.n_iter_}")

figure, (left, right) = plt.subplots(1, 2, figsize=(9, 4), layout="constrained")
plot.convergence({"cost": early}, ax=left)
left.set(title="The held-out loss turns up", yscale="linear", ylim=(0, 0.4))
curves = {f"stopped at epoch {best}": early, f"after {late.n_iter_} epochs": late}
plot.fitted_line({name: make_pipeline(splines, m) for name, m in curves.items()}, X, y, ax=right)
right.set(title="The late curve follows the noise", xlabel="x")
figure.savefig("early_stopping.png")
print("Saved early_stopping.png")
