"""The cost as a function of one or two parameters, and the paths in the same coordinates."""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier
from sklearn.exceptions import ConvergenceWarning

from .._data.inputs import read_table
from .._data.matrix import Array
from .._data.moments import column_moments
from .._data.source import Block
from .._data.table import Table
from .._estimators.classifier import GDClassifier
from .._estimators.regressor import GDRegressor
from .._objective.penalty import Penalty
from .._objective.scaling import Scaling
from ._descents import Descent, as_seen_by, last_step

MOST_ROWS = 10_000  # that a picture is drawn from
_AT_ONCE = 100  # points whose costs are found together, so that their residuals stay in the cache
_SAME_COST = 1e-4  # of J at the start: more than single precision could explain
_OBJECTIVE = [
    "loss",
    "quantile",
    "power",
    "class_weight",
    "positive",
    "fit_intercept",
    "categorical",
    "missing",
]


class Surface(NamedTuple):
    """What `descent_path` draws.

    Attributes
    ----------
    costs : callable
        From a row for each point to the cost at each.
    paths : list of array
        A row for each point of each descent.
    names : list of str
        Of the parameters.
    minimum : array or None
        None for a function, whose minimum is not known, and for a J that has none.
    true_angles : bool
        Whether steps are taken in these coordinates, so that a gradient is normal to the contours.
    """

    costs: Callable[[Array], Array]
    paths: list[Array]
    names: list[str]
    minimum: Array | None
    true_angles: bool


def function_surface(descents: list[Descent], fun: Callable[..., Any]) -> Surface:
    """The surface of the function that `gradient_descent` was given."""
    if not all(descent.is_function for descent in descents):
        raise ValueError("fun goes with results of gradient_descent; for models, give X and y.")
    paths = [descent.points() for descent in descents]
    sizes = {path.shape[1] for path in paths}
    if sizes not in ({1}, {2}):
        raise ValueError(f"descent_path draws one or two parameters; x has {max(sizes)}.")
    shape = np.asarray(descents[0].path).shape[1:]

    def value(point: Array) -> float:
        try:
            output = fun(point.reshape(shape).copy())
        except ArithmeticError, ValueError:  # the picture may reach beyond the function's domain
            return np.nan
        return np.asarray(output[0] if isinstance(output, tuple) else output, float).item()

    def costs(points: Array) -> Array:
        with np.errstate(all="ignore"):
            return np.array([value(point) for point in points])

    fun(paths[0][0].reshape(shape).copy())  # an error at the start is no matter of the domain
    return Surface(costs, paths, ["x"] if sizes == {1} else ["x[0]", "x[1]"], None, True)


def model_surface(
    descents: list[Descent], X: Any, y: Any, sample_weight: Any, coordinates: str
) -> Surface:
    """The surface of the first model's J."""
    if coordinates not in ("steps", "data"):
        raise ValueError(
            f"The 'coordinates' parameter must be 'steps' or 'data'; got {coordinates!r}."
        )
    models = models_of(descents)
    first, seen = last_step(models[0]), as_seen_by(models[0], X)
    table = read_one_target(first, seen, y, sample_weight)
    rows, d = table.sample(MOST_ROWS).block(), table.n_features
    for model in models[1:]:
        other = (
            read_one_target(first, as_seen_by(model, X), y, sample_weight).sample(MOST_ROWS).block()
        )
        if not _same(other.X.values, rows.X.values):
            raise ValueError(
                "The models transform X differently, so their paths have different units."
            )
    if d > 2:
        raise ValueError(
            "descent_path draws one or two parameters: one feature, with or without the "
            f"intercept, or two features. X has {d}."
        )
    paths = [points_on(descent, d) for descent in descents]

    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        lowest = _minimum_of(first).fit(seen, y, sample_weight)
    is_standardized = first.standardize or str(vars(first).get("alpha_")) == "auto"
    if "epsilon_" in vars(lowest):
        lowest.set_params(epsilon=np.ravel(lowest.epsilon_)[0])
    scaling = lowest._loss()[0].for_target(column_moments(table), d, 0, first.fit_intercept)[1]
    names = [f"coefficient of {name}" for name in column_names(table)] + ["intercept"]
    if is_standardized and coordinates == "steps":
        names = [f"{name}, standardised" for name in names]
    else:
        scaling = Scaling.identity(d, first.fit_intercept)
    _require_same_cost(first, lowest, table)
    size = min(d + first.fit_intercept, 2)

    def costs(points: Array) -> Array:
        thetas = np.zeros((len(points), d + 1))
        thetas[:, :size] = points
        parts = np.array_split(scaling.to_user(thetas), 1 + len(points) // _AT_ONCE)
        return np.concatenate([_costs(lowest, rows, part) for part in parts])

    with np.errstate(all="ignore"):  # a path that diverged may have overflowed
        paths = [scaling.from_user(path)[:, :size] for path in paths]
    minimum = scaling.from_user(np.append(lowest.coef_, lowest.intercept_))[:size]
    true_angles = coordinates == "steps" or not is_standardized
    return Surface(costs, paths, names[:size], minimum if lowest.converged_ else None, true_angles)


def models_of(descents: list[Descent]) -> list[Any]:
    """The models behind some descents, of which an error has none."""
    if any(descent.is_function for descent in descents):
        raise ValueError("A result of gradient_descent is drawn by descent_path(result, fun=...).")
    models = [descent.model for descent in descents if descent.model is not None]
    if not models:
        raise ValueError(
            "A DivergenceError does not tell its model's cost. Give a fitted model beside it, or "
            "give the unfitted model in its place."
        )
    return models


def points_on(descent: Descent, n_features: int) -> Array:
    """A model's path, which must be for this many features."""
    points = descent.points()
    if points.shape[1] != n_features + 1:
        raise ValueError(
            f"X has {n_features} feature(s), but {descent.label!r} had {points.shape[1] - 1}."
        )
    return points


def read_one_target(model: Any, X: Any, y: Any, sample_weight: Any) -> Table:
    """The rows that carry weight, as the model reads them."""
    reading = model._reading()
    table = read_table(X, y, sample_weight, reading)[0].without_weightless()
    if is_classifier(model) and table.n_targets > 1:
        raise ValueError(f"A picture shows two classes, but y has {table.n_targets}.")
    if not is_classifier(model) and (count := table.n_targets - reading.targets.width(0)) > 1:
        raise ValueError(f"A picture shows one target, but y has {count}.")
    return table


def column_names(table: Table) -> list[str]:
    """The features' own names, or else their positions."""
    if table.names is None:
        return [f"x{j}" for j in range(table.n_features)]
    return [str(table.names[j]) for j in range(table.n_features)]


def _minimum_of(model: Any) -> Any:
    """An unfitted automatic model with the same J."""
    given = {name: value for name, value in model.get_params().items() if name in _OBJECTIVE}
    is_fitted = hasattr(model, "coef_")
    if is_fitted:
        given |= {"l1": model.l1_, "l2": model.l2_}
    else:
        l2 = 0.0 if isinstance(model.l2, str) else model.l2  # as at any numeric rate
        given |= {"l1": model.l1, "l2": l2, "scale_penalty": model.scale_penalty}
    if is_classifier(model):
        return GDClassifier(**given)
    return GDRegressor(epsilon=np.ravel(model.epsilon_)[0] if is_fitted else model.epsilon, **given)


def _require_same_cost(model: Any, lowest: Any, table: Table) -> None:
    """Refuse to draw a model's path over another J than the one that it went down."""
    state = vars(model).get("_online_state")
    if (
        not state
        or state["calls"]
        or model.early_stopping
        or state["moments"]["n_rows"] != table.n_rows
    ):
        return  # it saw other rows, and these can only stand in for them
    _, y, _ = rows = table.block()
    eta = rows.X @ np.ravel(model.coef_)[:, None] + model.intercept_
    cost = rows.total(lowest._loss()[0].value(y[:, :1], eta))[0] / rows.total(np.ones(len(y)))
    cost += Penalty.of(model.l1_, model.l2_, False).value(np.ravel(model.coef_))
    if abs(cost - model.loss_curve_[-1]) > _SAME_COST * model.loss_curve_[0]:
        raise ValueError(
            f"On these rows the model's cost is {cost:.4g}, but its fit ended at "
            f"{model.loss_curve_[-1]:.4g}. Give the X, y and sample_weight of the fit; a fit "
            "with an "
            "offset cannot be drawn."
        )


def _same(A: Any, B: Any) -> bool:
    return A.shape == B.shape and abs(A * 1.0 - B).max() <= 1e-6 * abs(A).max()


def _costs(model: Any, rows: Block, params: Array) -> Array:
    """A fitted model's J at other parameters. With two features, the intercept follows them."""
    X, y, _ = rows
    share = rows.weigh(np.ones(len(y))) / rows.total(np.ones(len(y)))
    coefs, intercepts = params[:, :-1], params[:, -1]
    if X.shape[1] == 2 and model.fit_intercept:
        intercepts = model.intercept_ + (np.ravel(model.coef_) - coefs) @ X.rmatvec(share)
    with np.errstate(over="ignore"):
        mean_loss = share @ model._loss()[0].value(y[:, :1], X @ coefs.T + intercepts)
    return mean_loss + Penalty.of(model.l1_, model.l2_, False).value(coefs)
