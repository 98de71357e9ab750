"""Why scaling matters: the same problem in raw units and in standardised ones."""

import matplotlib.pyplot as plt

from skgd import GDRegressor, plot
from skgd.datasets import load_wine_quality

X, y = load_wine_quality("red", return_X_y=True, as_frame=True)
X = X[["alcohol", "volatile acidity"]]
X, y = X - X.mean(), y - y.mean()  # centred, so that only the columns' spreads differ

figure, axes = plt.subplots(1, 2, figsize=(9, 4.4), layout="constrained")
cases = {"Raw units": (False, 1.6), "Standardised": (True, 0.5)}
for (title, (standardize, alpha)), ax in zip(cases.items(), axes, strict=True):
    model = GDRegressor(alpha=alpha, standardize=standardize, store_path=True).fit(X, y)
    print(f"{title}: {model.n_iter_} epochs")
    plot.descent_path({f"alpha = {alpha}": model}, X, y, ax=ax)
    ax.set_title(f"{title}: {model.n_iter_} epochs")
figure.savefig("scaling.png")
print("Saved scaling.png")
