"""One sigmoid neuron tells good red wine from bad: as a GDClassifier, and written out."""

import numpy as np
from scipy.special import expit
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler, add_dummy_feature

from skgd import GDClassifier, gradient_descent
from skgd.datasets import load_wine_quality

X, quality = load_wine_quality("red", return_X_y=True)
X_train, X_test, good_train, good_test = train_test_split(X, quality >= 6, random_state=0)

model = GDClassifier("batch", alpha=2.0).fit(X_train, good_train)
accuracy = model.score(X_test, good_test)
print(f"GDClassifier:     cost {model.loss_curve_[-1]:.4f}, test accuracy {accuracy:.1%}")

scaler = StandardScaler().fit(X_train)
Z_train, Z_test = (add_dummy_feature(scaler.transform(rows)) for rows in (X_train, X_test))


def cost_and_gradient(weights):
    """The mean log loss. Any other cost of the neuron's output would do here too."""
    eta = Z_train @ weights
    cost = np.mean(np.logaddexp(0, eta) - good_train * eta)
    return cost, (expit(eta) - good_train) @ Z_train / len(eta)


result = gradient_descent(cost_and_gradient, np.zeros(Z_train.shape[1]), jac=True, alpha=2.0)
accuracy = np.mean((Z_test @ result.x > 0) == good_test)
print(f"gradient_descent: cost {result.fun:.4f}, test accuracy {accuracy:.1%}")
