"""The data, and the line of a model's predictions as it moves onto them."""

from typing import Any

import narwhals as nw
import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from scipy.special import expit
from sklearn.base import is_classifier

from .._data.inputs import read_table
from .._data.matrix import Array, Matrix
from .._data.schema import is_frame
from ._descents import Descent, as_seen_by, last_step, read_descents
from ._style import axes_or_new, color, legend_below
from ._surface import MOST_ROWS, column_names, models_of, points_on, read_one_target

_GRID = 200  # values of the feature, enough for a pipeline's curve
_EARLIER = 6  # lines of a descent that are shown before its last
_CROWD = 200  # rows, beyond which their dots are small and faint
_DASHES = ("-", "--", "-.", ":")
_MARGIN = 0.08  # of y's range, above and below


def fitted_line(
    models: Any, X: Any, y: Any, *, sample_weight: Any = None, ax: Axes | None = None
) -> Axes:
    """Plot the data and each model's predictions, for one feature.

    A single model that has a stored path also gets some of its earlier lines, from the start on.

    A line is drawn at an offset of 0, so divide counts by their exposure.

    Parameters
    ----------
    models : estimator or pipeline, or a list of them, or a dict from labels to them
        An unfitted one is copied and fitted. A pipeline may expand the feature, as
        ``PolynomialFeatures`` does, which gives a curve.
    X : array-like of shape (n_samples, 1)
        The feature. At most 10,000 rows are drawn.
    y : array-like of shape (n_samples,) or (n_samples, 1)
        The target.
    sample_weight : array-like of shape (n_samples,), optional
        The rows' weights, for models that are fitted here.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default, a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    descents = read_descents(models, (X, y, sample_weight))
    scatter = Scatter(X, y, sample_weight, models_of(descents)[0])
    lines = [scatter.last_line(descent) for descent in descents]
    ax = axes_or_new(ax)
    if len(descents) == 1 and descents[0].path is not None:
        scatter.draw(ax, scatter.lines(descents[0], [0]))
        _draw_earlier(ax, scatter, descents[0])
    else:
        scatter.draw(ax)
    for number, (descent, line) in enumerate(zip(descents, lines, strict=True)):
        dashes = _DASHES[number % len(_DASHES)]
        ax.plot(scatter.grid, line, dashes, color=color(number), linewidth=2.5, label=descent.label)
    ax.set_title("Fitted line")
    legend_below(ax, 3 if len(descents) == 1 else 2)
    return ax


class Scatter:
    """The rows of one feature, and an even grid of its values to predict for."""

    def __init__(self, X: Any, y: Any, sample_weight: Any, first_model: Any) -> None:
        table = read_one_target(last_step(first_model), X, y, sample_weight)
        if table.n_features != 1:
            raise ValueError(f"A line is drawn for one feature, but X has {table.n_features}.")
        rows = table.sample(MOST_ROWS).block()
        self.x, self.y = rows.X.as_float().toarray()[:, 0], rows.y[:, 0]
        self.names = column_names(table)[0], _target_name(y)
        if is_classifier(first_model):
            self.names = (
                self.names[0],
                f"{self.names[1]}: 1 is {np.unique(np.asarray(y)).tolist()[1]!r}",
            )
        self.first_model = first_model
        self.grid = np.linspace(self.x.min(), self.x.max(), _GRID)
        self.grid_as_X: Any = self.grid[:, None]
        if is_frame(X):  # a pipeline's steps may need the column's name
            frame = nw.from_native(X)
            columns = {frame.columns[0]: self.grid}
            self.grid_as_X = nw.from_dict(columns, backend=frame.implementation).to_native()

    def last_line(self, descent: Descent) -> Array:
        """The fitted model's predictions on the grid, or the last before a blow-up."""
        if descent.diverged:
            return self.lines(descent, [-1])[0]
        model = last_step(descent.model)
        return self._lines(descent.model, np.append(model.coef_, model.intercept_)[None])[0]

    def lines(self, descent: Descent, positions: Any) -> Array:
        """A row of predictions on the grid for each of some points of the path."""
        model = self.first_model if descent.model is None else descent.model
        return self._lines(model, points_on(descent, self._features(model).shape[1])[positions])

    def _features(self, model: Any) -> Matrix:
        return read_table(as_seen_by(model, self.grid_as_X), self.grid, None)[0].X

    def _lines(self, model: Any, params: Array) -> Array:
        features = self._features(model)
        if params.shape[1] != features.shape[1] + 1:
            raise ValueError(
                f"X has {features.shape[1]} feature(s), but a model has {params.shape[1] - 1} "
                "coefficients."
            )
        with np.errstate(all="ignore"):  # a path that diverged may have overflowed
            return _heights(model, features @ params[:, :-1].T + params[:, -1]).T

    def draw(self, ax: Axes, also_in_view: Any = ()) -> None:
        """Draw the rows, and fix the view, so that a wild line cannot squash them."""
        size, opacity = (10, 0.3) if len(self.x) > _CROWD else (22, 0.8)
        ax.scatter(self.x, self.y, size, color="0.35", alpha=opacity, linewidths=0, label="data")
        heights = np.append(self.y, also_in_view)
        margin = _MARGIN * (np.ptp(heights) or 1)
        ax.set_ylim(heights.min() - margin, heights.max() + margin)
        ax.set(xlabel=self.names[0], ylabel=self.names[1])


def _heights(model: Any, eta: Array) -> Array:
    """A regressor's mean, a probability, or a margin whose -1 and 1 are at the classes."""
    model = last_step(model)
    if is_classifier(model):
        return expit(eta) if model.loss == "log_loss" else (eta + 1) / 2
    return model._mean(eta) if model._mean else eta


def spread_out(last: int, count: int) -> Array:
    """Up to `count` positions from 0 to `last`, closer at first, when a descent moves most."""
    if last < count:
        return np.arange(last + 1)
    # Each is at least 1 past the one before.
    later = np.geomspace(1, last - count + 2, count - 1) + np.arange(count - 1)
    return np.append(0, later.round()).astype(int)


def _draw_earlier(ax: Axes, scatter: Scatter, descent: Descent) -> None:
    positions = spread_out(len(descent.points()) - 1, _EARLIER + 1)[:-1]
    shades = colormaps["YlOrBr"](np.linspace(0.35, 0.95, len(positions)))
    lines = scatter.lines(descent, positions)
    for position, line, shade in zip(positions, lines, shades, strict=True):
        label = f"{descent.unit} {position}" if position else "start"
        ax.plot(scatter.grid, line, color=shade, linewidth=1.3, label=label)


def _target_name(y: Any) -> str:
    name = nw.from_native(y).columns[0] if is_frame(y) else getattr(y, "name", None)
    return "y" if name in (None, "") else str(name)
