"""Turn the results of a descent into fitted attributes, and into a warning if it fell short."""

import warnings
from collections.abc import Sequence
from math import log, nan
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .._data.matrix import Array
from .._objective.penalty import Penalty
from .._solvers.fit import Result
from .._solvers.settings import Settings
from .steps import asks_for_steps

# With several targets, the reason reported is the first of these that any of them had.
_FAILURES = ("separable", "rounding", "stalled", "max_iter")
_SHORT_OF_THE_RULE = (*_FAILURES, "callback", "early_stopping")
_WORTH_WAITING = 100  # times max_iter; a descent that needs more is not helped by raising it


def coefficients(params: Array, flat: bool) -> dict[str, Any]:
    """``coef_`` and ``intercept_``, from a row of parameters for each target."""
    if flat:
        return {"coef_": params[0, :-1].copy(), "intercept_": params[0, -1]}
    return {"coef_": params[:, :-1].copy(), "intercept_": params[:, -1].copy()}


def fitted_attributes(results: Sequence[Result], flat: bool) -> dict[str, Any]:
    """All that a descent tells. Curves add up over the targets; one that is done stays put."""
    params, costs, reasons, gaps, epsilons, penalties, _, paths, held_out, *_ = zip(
        *results, strict=True
    )
    length, all_params = max(map(len, costs)), np.concatenate(params)
    if not np.isfinite(all_params).all():
        raise ValueError("The coefficients overflow float64. Bring X and y to closer units.")

    def padded(series: Sequence[Array]) -> list[Array]:
        most = max(map(len, series))
        return [s if len(s) == most else s[np.arange(most).clip(max=len(s) - 1)] for s in series]

    reason = next((reason for reason in _SHORT_OF_THE_RULE if reason in reasons), reasons[0])
    attributes = coefficients(all_params, flat) | {
        "alpha_": _rates(results),
        "n_iter_": length - 1,
        "loss_curve_": sum(padded(costs)),
        "converged_": reason not in _SHORT_OF_THE_RULE,
        "optimality_gap_": float(gaps[0] if flat else np.max(gaps)),
        "stop_reason_": reason,
        "epsilon_": float(epsilons[0]) if flat else np.repeat(epsilons, list(map(len, params))),
        "l1_": _strengths([penalty.l1 for penalty in penalties]),
        "l2_": _strengths([penalty.l2 for penalty in penalties]),
    }
    if paths[0] is not None:
        path = paths[0][:, 0] if flat else np.concatenate(padded(paths), axis=1)
        attributes |= {"coef_path_": path[..., :-1], "intercept_path_": path[..., -1]}
    # A target that is done has no batch of its own, so it adds its last J.
    curves = [np.append(r.step_costs, r.costs[-1]) for r in results if r.step_costs is not None]
    if curves:
        attributes["step_loss_curve_"] = np.sum(padded(curves), axis=0)[:-1]
    if held_out[0] is not None:
        attributes["validation_loss_curve_"] = sum(padded(held_out))
    return attributes


def pass_attributes(
    penalties: Sequence[Penalty], path: Array | None, step_costs: Array | None, flat: bool
) -> dict[str, Any]:
    """What a pass of the adaptive learner tells, but for what is worked out on demand."""
    attributes = {
        "alpha_": "auto",
        "n_iter_": 1,
        "converged_": False,
        "optimality_gap_": nan,
        "stop_reason_": "max_iter",
        "l1_": _strengths([penalty.l1 for penalty in penalties]),
        "l2_": _strengths([penalty.l2 for penalty in penalties]),
    }
    if path is not None:
        path = path[:, 0] if flat else path
        attributes |= {"coef_path_": path[..., :-1], "intercept_path_": path[..., -1]}
    return attributes if step_costs is None else attributes | {"step_loss_curve_": step_costs}


def _rates(results: Sequence[Result]) -> Any:
    """The rate of the steps, or one for each target if those differ; "auto" if they have none."""
    rates = [result.alpha for result in results]
    if len(set(rates)) > 1:
        return np.array(rates)
    return rates[0] or "auto"


def _strengths(by_target: list[Any]) -> Any:
    """A number, one for each column, or a row for each target: the least that tells all."""
    first = by_target[0]
    if all(np.array_equal(first, other) for other in by_target[1:]):
        return np.array(first) if np.ndim(first) else float(first)
    return np.array(np.broadcast_arrays(*by_target)).reshape(len(by_target), -1)


def warn_if_short(results: Sequence[Result], settings: Settings, alpha: float | None) -> None:
    """Say how far off a fit is that did not meet its rule, and what would help."""
    failed = [result for result in results if result.reason in _FAILURES]
    if not failed or settings.tol is None:
        return
    if any(result.reason == "separable" for result in failed):
        warnings.warn(
            "J has no minimum: some classes can be separated, so the cost falls for as long as the "
            "coefficients grow, and their size means nothing. Give l2 a value above 0, or use "
            "l2='auto' with alpha='auto'.",
            ConvergenceWarning,
            stacklevel=3,
        )
        return
    worst = max(failed, key=lambda result: result.gap)
    distance = f"with an estimated relative gap of {worst.gap:.2g} to the minimum"
    if worst.least_cost == 0:
        distance = f"and an exact fit exists; the residuals are {worst.gap:.2g} of y's spread"
        # The automatic solver also gives 0 for want of a bound. Its gap is then no share of y.
        if worst.alpha is None and worst.gap > 1:
            distance = "at an unknown distance from the minimum"
    advice = _advice(worst, settings)
    if alpha is not None:
        advice += f" Note that alpha={alpha:g} is the learning rate; the penalty is l2."
    warnings.warn(
        f"Gradient descent did not converge (stop={settings.stop!r}, tol={settings.tol:g}) in "
        f"{len(worst.costs) - 1} epoch(s): the cost is {worst.costs[-1]:.6g}, {distance}. {advice}",
        ConvergenceWarning,
        stacklevel=3,
    )


def _advice(result: Result, settings: Settings) -> str:
    tol, least = settings.tol or 0.0, result.least_cost
    if result.reason == "rounding":
        return (
            "Some columns differ from a constant, or from each other, only in the last digits of "
            "float64. Remove any huge placeholder values, or subtract what the columns share."
        )
    if settings.stop == "loss" and least > tol:
        return f"No descent can reach tol, since the least cost is {least:.6g}."
    if result.alpha is None:
        first = (
            "Rounding has stopped its progress. Raise"
            if result.reason == "stalled"
            else "Raise max_iter or"
        )
        return f"{first} tol, or add an l2 penalty if the columns are nearly dependent."
    # Go by the pace of the second half, as if J - min J fell geometrically.
    excess, half = result.costs - least, len(result.costs) // 2
    middle, end = excess[half - 1], excess[-1]
    # These steps may hover, and a lucky epoch is no progress.
    if settings.schedule == "constant" or settings.rule.adaptive:
        middle, end = excess[:half].min(), excess[-1 - half // 5 :].max()
    goal = {"optimum": tol * least, "loss": tol - least}.get(settings.stop, tol) or tol**4 * end
    fastest = "use alpha='auto'"
    if asks_for_steps(settings.rule, settings.schedule):
        fastest = "leave alpha, optimizer, momentum and schedule at their defaults"
    if 0 < end < middle and goal > 0 and log(end / goal) < _WORTH_WAITING * 2 * log(middle / end):
        return f"Raise max_iter, try another alpha, or {fastest}."
    return f"More epochs at this rate will hardly help. Try another alpha, or {fastest}."
