"""Linear regression by gradient descent that reaches the minimum on raw data."""

from importlib import import_module
from types import ModuleType

from . import datasets
from ._estimators.classifier import GDClassifier
from ._estimators.regressor import GDRegressor
from ._estimators.searches import GDClassifierCV, GDRegressorCV
from ._minimize.function import gradient_descent
from ._solvers.stability import DivergenceError

__version__ = "0.1.0"
__all__ = [
    "DivergenceError",
    "GDClassifier",
    "GDClassifierCV",
    "GDRegressor",
    "GDRegressorCV",
    "datasets",
    "gradient_descent",
]


def __getattr__(name: str) -> ModuleType:
    """Import `skgd.plot` on first use, since matplotlib is an extra."""
    if name == "plot":
        return import_module("skgd.plot")
    raise AttributeError(f"module 'skgd' has no attribute {name!r}")
