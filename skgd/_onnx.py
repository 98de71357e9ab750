"""Export to ONNX: skl2onnx converts a scikit-learn model that has the same parameters."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from ._data.values import NUMBERS
from ._estimators.classifier import GDClassifier
from ._estimators.regressor import GDRegressor
from ._estimators.searches import GDClassifierCV, GDRegressorCV

try:
    from onnx import ModelProto, TensorProto
    from skl2onnx import convert_sklearn, update_registered_converter
    from skl2onnx.algebra import onnx_ops as ops
    from skl2onnx.algebra.onnx_operator import OnnxSubEstimator
    from skl2onnx.common import shape_calculator as shapes
    from skl2onnx.common.data_types import DoubleTensorType, Int64TensorType
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "skgd.to_onnx needs skl2onnx, from the 'onnx' extra. In a clone of skgd, run: "
        'pip install ".[onnx]"',
        name=error.name,
    ) from error

_ESTIMATORS = (GDRegressor, GDRegressorCV, GDClassifier, GDClassifierCV)
# What skl2onnx asks of a classifier inside a pipeline or a calibration. "zipmap" has no effect.
_OPTIONS = {"zipmap": [True, False], "nocl": [False], "raw_scores": [True, False]}
_OPSET = 18  # an old one, which most runtimes have


def to_onnx(model: Any) -> ModelProto:
    """Convert a fitted model of numeric columns to ONNX.

    The graph computes in float64, since float32 would round a timestamp to two minutes.

    Parameters
    ----------
    model : estimator
        One of skgd's, or a ``Pipeline`` or ``GridSearchCV`` that ends in one.

    Returns
    -------
    onnx.ModelProto
        Its input, "X", is a float64 matrix with the columns in the order of training. A regressor
        gives "prediction", with a column for each target and no offset. A classifier gives
        "label", and "probabilities" or, if its loss has none, "scores".

    Raises
    ------
    ValueError
        If the model encodes levels, gaps, dates or lists, or a step before it gives float32.
    TypeError
        For any other kind of model.

    Examples
    --------
    >>> from skgd import GDRegressor, to_onnx
    >>> exported = to_onnx(GDRegressor().fit([[1990], [2000], [2020]], [1, 3, 7]))
    >>> [output.name for output in exported.graph.output]
    ['prediction']
    """
    check_is_fitted(model)
    model = _exportable(model)
    inputs = [("X", DoubleTensorType([None, model.n_features_in_]))]
    options = {"zipmap": False} if is_classifier(model) else None  # ZipMap takes only float32
    return convert_sklearn(
        model, type(model).__name__, inputs, target_opset=_OPSET, options=options
    )


def _declare(scope: Any, model: Any, inputs: list[Any], custom_parsers: Any = None) -> Any:
    _require_numbers(model)
    outputs = {"prediction": DoubleTensorType()}
    if is_classifier(model):
        second = "probabilities" if hasattr(model, "predict_proba") else "scores"
        outputs = {"label": Int64TensorType(), second: DoubleTensorType()}
    operator = scope.declare_local_operator(type(model).__name__, model)
    operator.inputs = inputs
    operator.outputs.extend([scope.declare_local_variable(*each) for each in outputs.items()])
    return operator.outputs


def _set_shapes(operator: Any) -> None:
    if not isinstance(operator.inputs[0].type, DoubleTensorType):
        raise ValueError(
            f"What comes before {operator.type} in the ONNX graph does not give float64, so its "
            "columns may lose digits. Call skgd.to_onnx on that step alone, and give it the "
            "transformed rows."
        )
    if is_classifier(operator.raw_operator):
        shapes.calculate_linear_classifier_output_shapes(operator)
    else:
        shapes.calculate_linear_regressor_output_shapes(operator)


def _convert(scope: Any, operator: Any, container: Any) -> None:
    model, (X,) = operator.raw_operator, operator.inputs
    results = _classify(model, X, container) if is_classifier(model) else [_regress(model, X)]
    for result, output in zip(results, operator.outputs, strict=True):
        ops.OnnxIdentity(result, op_version=_OPSET, output_names=[output]).add_to(scope, container)


def _regress(model: Any, X: Any) -> Any:
    eta = OnnxSubEstimator(_twin(model, LinearRegression()), X, op_version=_OPSET)
    return ops.OnnxExp(eta, op_version=_OPSET) if model._mean else eta


def _classify(model: Any, X: Any, container: Any) -> list[Any]:
    """The labels, with the probabilities or else the scores."""
    wants_scores = container.get_options(model, {"raw_scores": False})["raw_scores"]
    loss = None if wants_scores else model.loss
    twin = _twin(model, LogisticRegression())
    twin.classes_ = model.classes_
    container.add_options(id(twin), {"raw_scores": loss != "log_loss"})
    both = OnnxSubEstimator(twin, X, op_version=_OPSET, options={"zipmap": False})
    return [both[0], _clipped_shares(both[1]) if loss == "modified_huber" else both[1]]


def _twin(model: Any, twin: Any) -> Any:
    twin.coef_, twin.intercept_ = model.coef_, np.atleast_1d(model.intercept_)
    return twin


def _clipped_shares(scores: Any) -> Any:
    """Modified Huber's probabilities. SGDClassifier's differ where no class claims a row."""
    one, by_row, version = np.ones(1), np.array([1]), {"op_version": _OPSET}
    shares = ops.OnnxAdd(ops.OnnxClip(scores, -one, one, **version), one, **version)
    is_best = ops.OnnxEqual(scores, ops.OnnxReduceMax(scores, by_row, **version), **version)
    is_claimed = ops.OnnxGreater(ops.OnnxReduceSum(shares, by_row, **version), 0 * one, **version)
    best = ops.OnnxCast(is_best, to=TensorProto.DOUBLE, **version)
    shares = ops.OnnxWhere(is_claimed, shares, best, **version)
    return ops.OnnxDiv(shares, ops.OnnxReduceSum(shares, by_row, **version), **version)


def _exportable(model: Any) -> Any:
    """The estimator or pipeline that predicts, without the steps that are switched off.

    Other wrappers are refused, since skl2onnx gets some wrong, such as a multinomial calibration.
    """
    if isinstance(model, Pipeline):
        *first, (name, last) = (
            step for step in model.steps if step[1] not in (None, "passthrough")
        )
        return Pipeline([*first, (name, _exportable(last))])
    if isinstance(model, GridSearchCV):
        if not model.refit:
            raise ValueError("A GridSearchCV with refit=False holds no model to export.")
        return _exportable(model.best_estimator_)
    if type(model) not in _ESTIMATORS:
        raise TypeError(
            "to_onnx takes an estimator of skgd, or a Pipeline or GridSearchCV that ends in one; "
            f"got {type(model).__name__}."
        )
    return model


def _require_numbers(model: Any) -> None:
    """Refuse a model whose `predict` does more to X than multiply it."""
    if not (encoding := model._predictor().encoding):
        return
    found = [f"column '{c.name}' holds {c.kind}" for c in encoding.columns if c.kind != NUMBERS]
    if found or encoding.fills:
        reason = found[0] if found else "missing='indicator' fills gaps"
        raise ValueError(
            f"Only a model of plain numbers exports to ONNX, but {reason}. Fit it on columns that "
            "are encoded already, or store it with pickle or skops."
        )


for _kind in _ESTIMATORS:
    update_registered_converter(
        _kind, _kind.__name__, _set_shapes, _convert, parser=_declare, options=_OPTIONS
    )
