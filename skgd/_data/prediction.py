"""X @ coef + intercept, wherever X lives."""

from typing import Any, NamedTuple

import numpy as np

from .encoding import Encoding, as_columns
from .inputs import check_columns, is_dask, is_dataset, read_dataset, read_rows
from .matrix import Array, Matrix
from .moments import column_moments, require_finite
from .schema import Features, is_frame, is_single, read_features
from .source import Block, Source
from .table import SMALL, Table


class Predictor(NamedTuple):
    """A fitted model's parameters, and how to read the rows for them."""

    coef: Array
    intercept: Any
    encoding: Encoding | None

    def __call__(self, X: Any) -> Array:
        features = self.encoding.read(X) if self.encoding else read_features(X)
        return _predict_locally(features, self.coef, self.intercept)


def predict(model: Any, X: Any) -> Any:
    """A fitted linear model's predictions, which are lazy if X is a Dask collection."""
    predictor = model._predictor()
    if is_dask(X):
        check_columns(model, X, reset=False)
        return _predict_lazily(X, predictor)
    if is_dataset(X):
        rows: Any = read_dataset(X, [], _names(model), None, False, predictor.encoding)
        return np.concatenate([predictor(batch) for batch in rows.features()])
    if is_frame(X) or predictor.encoding:  # wrong names are the likelier cause of wrong contents
        X = as_columns(X)
        check_columns(model, X, reset=False)
        return predictor(X)
    features = read_features(X)
    check_columns(model, features.values, reset=False)
    return _predict_locally(features, predictor.coef, predictor.intercept)


def r_squared(model: Any, X: Any, y: Any, sample_weight: Any) -> float:
    """A fitted linear model's R squared, computed where X lives."""
    predictor = model._predictor()
    is_named = isinstance(y, str) or (isinstance(y, list) and all(isinstance(v, str) for v in y))
    if is_named and (is_dask(X) or is_dataset(X)):
        rows = read_dataset(X, y, _names(model), sample_weight, False, predictor.encoding)
        return _score_in_a_pass(rows, predictor)
    if is_dask(X):
        check_columns(model, X, reset=False)
        return _score_in_a_pass(read_rows(X, y, sample_weight, predictor.encoding)[0], predictor)
    from sklearn.metrics import r2_score

    return r2_score(y, model.predict(X), sample_weight=sample_weight)


def _names(model: Any) -> list[str]:
    if not hasattr(model, "feature_names_in_"):
        raise ValueError("The model was fitted without column names, so it cannot choose columns.")
    return model.feature_names_in_.tolist()


def _predict_locally(features: Features, coef: Array, intercept: Any) -> Array:
    X, precision, names = features
    dtype = np.float32 if is_single(precision) else np.float64

    def of_block(block: Block) -> Array:
        prediction = block.X @ coef.T
        prediction += intercept
        # Whatever is not finite in X shows in the prediction, which is much less to search.
        if not np.isfinite(prediction).all():
            require_finite(block.X.peaks(), "X", names)
        return prediction.astype(dtype, copy=False)

    no_targets = np.empty((X.shape[0], 0))
    with np.errstate(invalid="ignore"):
        if isinstance(X, np.ndarray) and (X.dtype == float or X.size <= SMALL):
            return of_block(Block(Matrix(X), no_targets, None))
        return Table(X, no_targets).collect(of_block)


def _predict_lazily(X: Any, predictor: Predictor) -> Any:
    from .cluster import lazy_precision, map_rows

    single = not predictor.encoding and is_single(lazy_precision(X))
    empty = np.empty((0, *predictor.coef.shape[:-1]), np.float32 if single else float)

    def of_chunk(chunk: Any) -> Array:
        if not chunk.shape[0]:
            return empty
        return predictor(chunk).astype(empty.dtype, copy=False)

    return map_rows(X, of_chunk, empty)


def _score_in_a_pass(rows: Source, predictor: Predictor) -> float:
    coef, intercept = np.atleast_2d(predictor.coef), predictor.intercept

    def residuals_as_features(block: Block) -> Block:
        if block.y.shape[1] != len(coef):
            raise ValueError(f"y has {block.y.shape[1]} targets, but the model has {len(coef)}.")
        return block._replace(X=Matrix(block.y - block.X @ coef.T - intercept))

    residuals = rows.map(residuals_as_features)
    residuals.n_features = len(coef)
    moments = column_moments(residuals)
    (bias, _), (noise, std) = np.split(moments.mean, 2), np.split(moments.std, 2)
    error = np.hypot(bias, noise)
    # As in scikit-learn, a constant target scores 1 if it is hit and 0 if not.
    unexplained = np.divide(error, std, out=np.sign(error), where=std > 0)
    return float(np.mean(1 - unexplained**2))
