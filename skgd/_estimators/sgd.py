"""The parameters of scikit-learn's SGD estimators, in skgd's terms."""

from typing import Any

_SHARED = "loss fit_intercept early_stopping validation_fraction n_iter_no_change shuffle"
_SHARED += " warm_start random_state verbose"


def parameters_of(sgd: Any, kind: str) -> dict[str, Any]:
    """The penalty and the parameters of the same name, from an estimator of this class."""
    from sklearn import linear_model

    if not isinstance(sgd, getattr(linear_model, kind)):
        raise TypeError(f"from_sgd needs an {kind}; got {type(sgd).__name__}.")
    l1_share = {"l1": 1.0, "elasticnet": sgd.l1_ratio}.get(sgd.penalty, 0.0)
    strength = 0.0 if sgd.penalty is None else sgd.alpha
    shared = {name: getattr(sgd, name) for name in _SHARED.split()}
    return shared | {"l1": strength * l1_share, "l2": strength * (1 - l1_share)}
