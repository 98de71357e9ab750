"""The line moving onto the data, beside the descent that moves it."""

from numbers import Integral
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.animation import FuncAnimation
from matplotlib.artist import Artist
from matplotlib.figure import Figure

from ._descents import read_descents
from ._line import Scatter, spread_out
from ._path import draw_paths
from ._style import color
from ._surface import model_surface

_INTERVAL = 150  # milliseconds between frames


class _Animation(FuncAnimation):
    """An animation that a notebook plays without being asked to."""

    figure: Figure

    def _repr_html_(self) -> str:
        plt.close(self.figure)  # or the notebook would show a still copy as well
        return self.to_jshtml()


def animate(
    model: Any,
    X: Any,
    y: Any,
    *,
    sample_weight: Any = None,
    coordinates: str = "steps",
    max_frames: int = 40,
) -> FuncAnimation:
    """Animate the fitted line beside the descent, for one feature.

    Parameters
    ----------
    model : estimator or pipeline
        If it is fitted, it needs `store_path`. If not, it is copied and fitted.
    X : array-like of shape (n_samples, 1)
        The feature.
    y : array-like of shape (n_samples,) or (n_samples, 1)
        The target.
    sample_weight, coordinates
        As in `descent_path`.
    max_frames : int, default=40
        A longer path is shown in strides that grow, since a descent moves most at first.

    Returns
    -------
    matplotlib.animation.FuncAnimation
        It plays as the last value of a notebook's cell, or under ``plt.show()``.
        ``save("descent.gif", writer="pillow")`` writes a GIF.
    """
    if not isinstance(max_frames, Integral) or max_frames < 2:
        raise ValueError(
            f"The 'max_frames' parameter must be an integer of 2 or more; got {max_frames!r}."
        )
    descents = read_descents(model, (X, y, sample_weight))
    if len(descents) > 1:
        raise ValueError(f"animate shows one model; got {len(descents)}.")
    (descent,) = descents
    surface = model_surface(descents, X, y, sample_weight, coordinates)
    scatter = Scatter(X, y, sample_weight, descent.model)

    figure, (left, right) = plt.subplots(1, 2, figsize=(9.5, 4.4), layout="constrained")
    (path,) = draw_paths(right, surface, descents)
    points = path.get_xydata()
    last = len(points) - 1
    positions = spread_out(last, max_frames)
    lines = scatter.lines(descent, positions)
    scatter.draw(left, lines[0])
    (line,) = left.plot(scatter.grid, lines[0], color=color(0), linewidth=2.5)
    (head,) = right.plot([], [], "o", color=color(1), mec="black", ms=8, zorder=4)

    def show(frame: int) -> list[Artist]:
        position = positions[frame]
        line.set_ydata(lines[frame])
        path.set_data(*points[: position + 1].T)
        head.set_data(*points[position : position + 1].T)
        left.set_title(f"Fitted line at {descent.unit} {position} of {last}")
        return [line, path, head]

    show(0)
    # Laying out each frame afresh would double its cost, and make the axes jitter.
    figure.draw_without_rendering()
    figure.set_layout_engine("none")
    animation = _Animation(figure, show, frames=len(positions), interval=_INTERVAL)
    animation.figure = figure
    return animation
