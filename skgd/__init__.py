"""Linear models by gradient descent that reach the minimum on raw data."""

from importlib import import_module
from typing import Any

from . import datasets
from ._estimators.classifier import GDClassifier
from ._estimators.regressor import GDRegressor
from ._estimators.searches import GDClassifierCV, GDRegressorCV
from ._minimize.function import gradient_descent
from ._solvers.stability import DivergenceError

__version__ = "0.2.0"
__all__ = [
    "DivergenceError",
    "GDClassifier",
    "GDClassifierCV",
    "GDRegressor",
    "GDRegressorCV",
    "datasets",
    "gradient_descent",
]


def __getattr__(name: str) -> Any:
    """Import `plot` and `to_onnx` on first use, since they need extras."""
    if name == "plot":
        return import_module("skgd.plot")
    if name == "to_onnx":
        return import_module("skgd._onnx").to_onnx
    raise AttributeError(f"module 'skgd' has no attribute {name!r}")
