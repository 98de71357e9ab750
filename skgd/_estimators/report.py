"""Turn the outcomes of a descent into fitted attributes, and into a warning if it fell short."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .._data.blocks import Array
from .._descent.fitting import Outcome
from .._descent.settings import Settings

# With several targets, the reason reported is the first of these that any of them had.
_SHORT_OF_THE_RULE = ("max_iter", "callback", "early_stopping")


def coefficients(params: Array, flat: bool) -> dict[str, Any]:
    """``coef_`` and ``intercept_``, from a row of parameters for each target."""
    if flat:
        return {"coef_": params[0, :-1].copy(), "intercept_": params[0, -1]}
    return {"coef_": params[:, :-1].copy(), "intercept_": params[:, -1].copy()}


def fitted_attributes(outcomes: Sequence[Outcome], flat: bool) -> dict[str, Any]:
    """All that a descent tells. Curves add up over the targets; one that is done stays put."""
    params, costs, reasons, gaps, epsilons, paths, held_out = zip(*outcomes, strict=True)
    length, all_params = max(map(len, costs)), np.array(params)
    if not np.isfinite(all_params).all():
        raise ValueError("The coefficients overflow float64. Bring X and y to closer units.")

    def padded(series: Sequence[Array]) -> list[Array]:
        return [
            s if len(s) == length else s[np.arange(length).clip(max=len(s) - 1)] for s in series
        ]

    reason = next((reason for reason in _SHORT_OF_THE_RULE if reason in reasons), reasons[0])
    attributes = coefficients(all_params, flat) | {
        "n_iter_": length - 1,
        "loss_curve_": sum(padded(costs)),
        "converged_": reason not in _SHORT_OF_THE_RULE,
        "optimality_gap_": float(gaps[0] if flat else np.max(gaps)),
        "stop_reason_": reason,
        "epsilon_": float(epsilons[0]) if flat else np.array(epsilons),
    }
    if paths[0] is not None:
        path = paths[0] if flat else np.stack(padded(paths), axis=1)
        attributes |= {"coef_path_": path[..., :-1], "intercept_path_": path[..., -1]}
    if held_out[0] is not None:
        attributes["validation_loss_curve_"] = sum(padded(held_out))
    return attributes


def warn_if_short(model: Any, settings: Settings, stacklevel: int) -> None:
    """Say how far off a fit is that ran out of epochs, and what to change."""
    if model.stop_reason_ != "max_iter" or settings.tol is None:
        return
    advice = "Raise max_iter or tol, or add an l2 penalty if the columns are nearly dependent."
    if settings.alpha is not None:
        advice = (
            f"Raise max_iter, try another alpha, or use alpha='auto'. Note that alpha="
            f"{settings.alpha:g} is the learning rate; the penalty is l2."
        )
    warnings.warn(
        f"Gradient descent did not converge (stop={settings.stop!r}, tol={settings.tol:g}) in "
        f"max_iter={settings.max_iter} epochs: the cost is {model.loss_curve_[-1]:.6g}, with an "
        f"estimated relative gap of {model.optimality_gap_:.2g} to the minimum. {advice}",
        ConvergenceWarning,
        stacklevel=stacklevel + 1,
    )
