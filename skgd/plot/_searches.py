"""The scores of a search, against the learning rate or the penalty's strength."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from sklearn.utils.validation import check_is_fitted

from .._data.matrix import Array
from ._descents import last_step
from ._style import BEST, DIVERGED, N_COLORS, axes_or_new, color, legend_below, marker

_NAMED = N_COLORS - 1  # coefficients that get a colour and a name; black is the score's


def learning_rates(search: Any, *, ax: Axes | None = None) -> Axes:
    """Plot the cross-validated score against the learning rate, and what each rate cost.

    Parameters
    ----------
    search : GridSearchCV or GDRegressorCV
        A fitted search over ``alpha``. If it varied other parameters too, each of their
        settings gets a line.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default, a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The scores' axes. Fit times or epochs are on a twin of it.
    """
    search = _fitted_search(search)
    results = search.cv_results_
    metric = "score" if "mean_test_score" in results else search.refit
    if f"mean_test_{metric}" not in results:
        raise ValueError("A search with several scores must name one of them in refit.")
    score, spread = results[f"mean_test_{metric}"], results[f"std_test_{metric}"]
    rates, lines = _rates_and_lines(results["params"])
    by_epochs = "mean_epochs" in results
    effort = results["mean_epochs"] if by_epochs else 1000 * results["mean_fit_time"]
    effort_name = "epochs" if by_epochs else "fit time (ms)"

    ax = axes_or_new(ax)
    twin = ax.twinx()
    for number, (label, members) in enumerate(lines.items()):
        rows = np.array(sorted(members, key=lambda row: rates[row]))
        style: dict[str, Any] = {"color": color(number), "marker": marker(number), "linewidth": 2}
        (line,) = ax.plot(rates[rows], score[rows], label=label or "score ± 1 sd", **style)
        low, high = (score - spread)[rows], (score + spread)[rows]
        ax.fill_between(rates[rows], low, high, color=line.get_color(), alpha=0.12, linewidth=0)
        rows = rows[np.isfinite(score[rows])]
        twin.plot(rates[rows], effort[rows], ".:", color=line.get_color() if label else "grey")
    ax.plot([], [], ".:", color="grey", label=f"{effort_name}, right axis")

    best = results["params"].index(search.best_params_) if by_epochs else np.nanargmax(score)
    others = np.flatnonzero(np.isnan(rates) & np.isfinite(score))
    if len(others):
        automatic = others[score[others].argmax()]
        label = "best: " * int(automatic == best) + "alpha = auto"
        ax.axhline(score[automatic], color="0.3", linestyle="--", label=label)
    if not np.isnan(rates[best]):
        label = f"best: alpha = {rates[best]:.3g}"
        ax.plot(rates[best], score[best], **BEST, label=label)
    failed = rates[results.get("diverged", np.isnan(score))]
    if len(failed):
        floor = ax.get_xaxis_transform()
        ax.plot(failed, [0.04] * len(failed), **DIVERGED, transform=floor, label="diverged")
    ax.set(xscale="log", xlabel="learning rate alpha", ylabel=f"cross-validated {metric}")
    ax.set_title("Learning rates")
    twin.set(ylabel=effort_name, ylim=(0, 2.5 * effort[np.isfinite(score)].max()))
    legend_below(ax, 2)
    return ax


def penalty_path(search: Any, *, ax: Axes | None = None) -> Axes:
    """Plot the coefficients and the cross-validated score against the penalty's strength.

    Parameters
    ----------
    search : GDRegressorCV
        A fitted search over `l1s` or `l2s`. With both, L1 varies and L2 stays at its best.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default, a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The coefficients' axes. The score is on a twin of it.
    """
    search = _fitted_search(search)
    if not hasattr(search, "path_effects_"):
        raise ValueError("penalty_path needs a GDRegressorCV that has searched l1s or l2s.")
    results, best = search.cv_results_, search.best_params_
    name = "l1" if "l1" in best else "l2"
    strengths = results[f"param_{name}"].data
    rows = [i for i in np.argsort(strengths) if results["params"][i] | {name: best[name]} == best]
    strengths, score = strengths[rows], results["mean_test_score"][rows]
    names = search.coef_names_

    ax = axes_or_new(ax)
    for rank, column in enumerate(search.path_columns_):
        named: dict[str, Any] = {"label": names[column], "color": color(rank)}
        style = named if rank < _NAMED else {"color": "0.8", "zorder": 1}
        ax.plot(strengths, search.path_effects_[rows, rank], **style)
    twin, spread = ax.twinx(), results["std_test_score"][rows]
    twin.plot(strengths, score, "k--", linewidth=2)
    twin.fill_between(strengths, score - spread, score + spread, color="k", alpha=0.08, linewidth=0)
    ax.plot([], [], "k--", label="score ± 1 sd, right axis")
    ax.axvline(best[name], color="0.3", linestyle=":", label=f"best: {name} = {best[name]:.3g}")
    if strengths[0] > 0:
        ax.set_xscale("log")
    elif strengths.any():
        ax.set_xscale("symlog", linthresh=strengths[strengths > 0][0])
    ax.set(
        xlabel=f"strength {name}", ylabel="coefficient x standard deviation", title="Penalty path"
    )
    twin.set(ylabel="cross-validated score")
    legend_below(ax, 3)
    return ax


def _fitted_search(search: Any) -> Any:
    search = last_step(search)
    check_is_fitted(search, "cv_results_")
    return search


def _rates_and_lines(params: Sequence[Mapping[str, Any]]) -> tuple[Array, dict[str, list[int]]]:
    """Each candidate's rate, NaN if not a number; and the candidates by their other parameters."""
    rates, lines = np.full(len(params), np.nan), dict[str, list[int]]()
    for row, candidate in enumerate(params):
        others = {name.rpartition("__")[2]: value for name, value in candidate.items()}
        alpha = others.pop("alpha", "auto")
        if not isinstance(alpha, str):
            rates[row] = alpha
            lines.setdefault(", ".join(f"{k} = {v}" for k, v in others.items()), []).append(row)
    if not lines:
        raise ValueError("The search tried no numeric alpha.")
    return rates, lines
