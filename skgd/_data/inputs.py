"""Turn what the user passes into a source of rows, without copying it."""

from typing import Any

import numpy as np
from sklearn.utils.validation import validate_data

from .encoding import Encoding, Rules, as_columns
from .matrix import EPS, Array
from .moments import require_finite
from .schema import Features, as_numbers, column_names, is_frame, read_features
from .source import Source
from .table import Table

# The rules to find an encoding by, an encoding to keep to, or None if X has to hold numbers.
type Reading = Rules | Encoding | None


def is_dask(data: Any) -> bool:
    """Whether this is a Dask collection."""
    return hasattr(type(data), "__dask_graph__")


def is_dataset(data: Any) -> bool:
    """Whether this comes from Hugging Face's `datasets`."""
    return type(data).__module__.startswith("datasets.")


def read_rows(X: Any, y: Any, sample_weight: Any, reading: Reading = None) -> tuple[Source, bool]:
    """The rows that carry weight, and whether y was one-dimensional."""
    if not is_dask(X):
        table, flat = read_table(X, y, sample_weight, reading)
        return require_weight(table.without_weightless()), flat
    from .cluster import Cluster

    _require_target(y)
    return Cluster(X, y, sample_weight, reading), len(np.shape(y)) == 1


def read_dataset(
    dataset: Any,
    target: Any,
    features: Any,
    weight: str | None,
    verbose: bool,
    reading: Reading = None,
) -> Source:
    """The named columns of a Dask frame or a Hugging Face dataset."""
    targets = [target] if isinstance(target, str) else list(target)
    if features is not None:
        features = [features] if isinstance(features, str) else list(features)
    if is_dask(dataset):
        from .cluster import Cluster

        return Cluster.from_frame(dataset, features, targets, weight, reading)
    try:
        from .stream import Stream
    except ModuleNotFoundError as error:
        raise ImportError(
            f"fit_dataset needs {error.name} for anything but a Dask frame. In a clone of skgd, "
            'run: pip install ".[datasets]". For data in memory, use fit.'
        ) from error
    return Stream(dataset, features, targets, weight, verbose, reading)


def read_table(X: Any, y: Any, sample_weight: Any, reading: Reading = None) -> tuple[Table, bool]:
    """All the rows, which must be in memory, and whether y was one-dimensional."""
    _require_target(y)
    if is_dask(X) or is_dask(y) or is_dask(sample_weight):
        raise TypeError(
            "Dask collections are not collected into memory. They work in fit, predict and score, "
            "where X is one too; partial_fit needs local rows."
        )
    if is_dataset(X):
        raise TypeError("X is a dataset. Use fit_dataset, with the name of the target's column.")
    is_raw = reading.apply_to(X) if isinstance(reading, Rules) else reading is not None
    features = Features(as_columns(X), EPS) if is_raw else read_features(X)
    n_rows, targets = features.values.shape[0], as_numbers(y, "y")
    if targets.ndim not in (1, 2) or not targets.size:
        raise ValueError(
            f"y must have one dimension, or a column for each target; got {targets.shape}."
        )
    require_same_length([n_rows, len(targets)])
    columns = targets.reshape(n_rows, -1)
    require_finite(columns, "y", _names(y))
    weight = read_weights(sample_weight, n_rows)
    encoding: Any = reading if is_raw else None
    if isinstance(encoding, Rules):
        if weight is not None and not weight.any():  # such rows have nothing to tell
            return Table(np.empty((n_rows, 1)), columns, weight), targets.ndim == 1
        encoding, features = encoding.fit(features.values, weight)
    elif encoding:
        features = encoding.read(features.values)
    values, precision, names = features
    return Table(values, columns, weight, precision, names, encoding), targets.ndim == 1


def check_columns(model: Any, X: Any, reset: bool) -> None:
    """Record the number and names of X's columns in the model, or compare them with its record."""
    if is_dask(X):
        X = X._meta if is_frame(X._meta) else np.empty((0, *X.shape[1:]))
    names = column_names(X) if is_frame(X) else None
    if names is not None and len(set(names)) < len(names):  # only their positions tell them apart
        X, names = np.empty((0, len(names))), None
    # scikit-learn's check costs more than predicting a few rows, so the plain cases skip it.
    known = vars(model).get("feature_names_in_")
    if known is not None:
        if not reset and names == known.tolist():
            return
    elif type(X) is np.ndarray or (names and str not in set(map(type, names))):
        if reset:
            model.n_features_in_ = X.shape[1]
        if X.shape[1:] == (model.n_features_in_,):
            return
    validate_data(model, X, reset=reset, skip_check_array=True)


def require_weight(table: Table) -> Table:
    """Refuse a table that dropping its weightless rows has emptied."""
    if not table.n_rows:
        raise ValueError("Every sample weight is zero, so there is nothing to fit.")
    return table


def require_same_length(lengths: list[int], hint: str = "") -> None:
    """Refuse features, targets and weights whose numbers of rows differ."""
    if len(set(lengths)) > 1:
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: {lengths}.{hint}"
        )


def _require_target(y: Any) -> None:
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")


def _names(values: Any) -> list[Any] | None:
    if is_frame(values):
        return column_names(values)
    return None if getattr(values, "name", None) in (None, "") else [values.name]


def read_weights(sample_weight: Any, n_rows: int) -> Array | None:
    """A weight for each row, if any were given."""
    if sample_weight is None:
        return None
    weight, names = as_numbers(sample_weight, "sample_weight"), _names(sample_weight)
    if not weight.ndim:
        weight = np.full(n_rows, weight)
    if weight.shape != (n_rows,):
        raise ValueError(
            f"sample_weight has shape {weight.shape}; expected one dimension, of length {n_rows}."
        )
    require_finite(weight[:, None], "sample_weight", names)
    if (weight < 0).any():
        where = "" if names is None else f", column '{names[0]}'"
        raise ValueError(f"Negative values in sample_weight{where}: weights must be 0 or more.")
    return weight
