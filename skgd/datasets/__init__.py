"""The Wine Quality data, shipped with the package."""

from importlib.resources import files
from typing import Any

import numpy as np
from sklearn.utils import Bunch

__all__ = ["load_wine_quality"]

_COLORS = {"red": ["red"], "white": ["white"], "both": ["red", "white"]}


def load_wine_quality(
    color: str = "red", *, return_X_y: bool = False, as_frame: bool = False
) -> Any:
    """Load 11 laboratory measurements of Portuguese wines, and their tasters' scores.

    The data are by Cortez, Cerdeira, Almeida, Matos and Reis (2009), under CC BY 4.0.

    Parameters
    ----------
    color : {"red", "white", "both"}, default="red"
        The 1,599 red wines, the 4,898 white ones, or the red followed by the white.
    return_X_y : bool, default=False
        Return ``(data, target)`` instead of a bunch.
    as_frame : bool, default=False
        Return pandas objects instead of arrays.

    Returns
    -------
    sklearn.utils.Bunch or tuple
        With ``data``, ``target``, ``feature_names``, ``target_names``, ``DESCR`` and
        ``frame``, which is None unless `as_frame` is set.

    Examples
    --------
    >>> X, y = load_wine_quality("white", return_X_y=True)
    >>> X.shape
    (4898, 11)
    """
    if color not in _COLORS:
        raise ValueError(f"color must be 'red', 'white' or 'both'; got {color!r}.")
    folder = files(__name__)
    sheets = [
        (folder / f"winequality-{name}.csv").read_text("utf-8").splitlines()
        for name in _COLORS[color]
    ]
    *features, target = sheets[0][0].replace('"', "").split(";")
    values = np.loadtxt([line for sheet in sheets for line in sheet[1:]], delimiter=";")

    X, y, frame = values[:, :-1].copy(), values[:, -1].copy(), None
    if as_frame:
        import pandas as pd

        frame = pd.DataFrame(values, columns=[*features, target])
        X, y = frame[features], frame[target]
    if return_X_y:
        return X, y
    return Bunch(
        data=X,
        target=y,
        frame=frame,
        feature_names=features,
        target_names=[target],
        DESCR=(folder / "README.md").read_text("utf-8"),
    )
