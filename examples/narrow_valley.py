"""Plain steps, momentum and Adam in a valley that is 25 times as curved across as along."""

import matplotlib.pyplot as plt

from skgd import gradient_descent, plot


def valley(x):
    return (x[0] ** 2 + 25 * x[1] ** 2) / 2


start, budget = [-10, 1.5], {"max_iter": 25, "tol": None}
results = {
    "plain": gradient_descent(valley, start, alpha=0.075, **budget),
    "momentum": gradient_descent(valley, start, alpha=0.075, momentum=0.5, **budget),
    "Adam": gradient_descent(valley, start, alpha=0.5, optimizer="adam", **budget),
}

figure, axes = plt.subplots(3, figsize=(7, 7), layout="constrained")
for (name, result), ax in zip(results.items(), axes, strict=True):
    print(f"{name}: f = {result.fun:.2g} after {result.nit} steps")
    plot.descent_path(results, fun=valley, ax=ax)  # all of them, so that the views are the same
    for path in ax.lines[: len(results)]:
        path.set_visible(path.get_label() == name)
    ax.set_title(f"{name}, alpha = {result.alpha}: f = {result.fun:.2g} after {result.nit} steps")
    ax.get_legend().remove()
figure.savefig("valley.png")
print("Saved valley.png")
