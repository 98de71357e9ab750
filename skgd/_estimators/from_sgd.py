"""The `GDRegressor` parameters that pose the same problem as an `SGDRegressor`."""

from typing import Any


def parameters_from_sgd(sgd: Any) -> dict[str, Any]:
    """Translate the objective, early stopping and seed. How to get there is left to "auto"."""
    from sklearn.linear_model import SGDRegressor

    if not isinstance(sgd, SGDRegressor):
        raise TypeError(f"from_sgd needs an SGDRegressor; got {type(sgd).__name__}.")
    l1_share = {"l1": 1.0, "elasticnet": sgd.l1_ratio}.get(sgd.penalty, 0.0)
    strength = 0.0 if sgd.penalty is None else sgd.alpha
    kept = (
        "loss",
        "fit_intercept",
        "early_stopping",
        "validation_fraction",
        "n_iter_no_change",
        "shuffle",
        "warm_start",
        "random_state",
        "verbose",
    )
    return {name: getattr(sgd, name) for name in kept} | {
        "l1": strength * l1_share,
        "l2": strength * (1 - l1_share),
        "epsilon": "auto" if sgd.loss == "squared_error" else sgd.epsilon,
    }
