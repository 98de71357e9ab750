"""One sigmoid neuron under squared error learns to tell good red wine from bad."""

import numpy as np
from scipy.special import expit
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler, add_dummy_feature

from skgd import gradient_descent
from skgd.datasets import load_wine_quality

X, quality = load_wine_quality("red", return_X_y=True)
X_train, X_test, good_train, good_test = train_test_split(X, quality >= 6, random_state=0)
scaler = StandardScaler().fit(X_train)
Z_train, Z_test = (add_dummy_feature(scaler.transform(rows)) for rows in (X_train, X_test))


def cost_and_gradient(weights):
    output = expit(Z_train @ weights)
    error = output - good_train
    return np.mean(error**2) / 2, (error * output * (1 - output)) @ Z_train / len(error)


start = np.random.default_rng(0).standard_normal(Z_train.shape[1])
result = gradient_descent(cost_and_gradient, start, jac=True, alpha=2.0, stop="loss", tol=0.09)
print(
    f"cost {result.loss_curve[0]:.3f} -> {result.fun:.3f} in {result.nit} steps. {result.message}"
)
print(f"test accuracy: {np.mean((Z_test @ result.x > 0) == good_test):.1%}")
