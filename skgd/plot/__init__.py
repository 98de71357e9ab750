"""Pictures of a descent, on matplotlib."""

try:
    import matplotlib.pyplot  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "skgd.plot needs matplotlib, which the 'plot' extra installs. In a clone of skgd, run: "
        'pip install ".[plot]"',
        name=error.name,
    ) from error

from ._animation import animate
from ._convergence import convergence
from ._line import fitted_line
from ._path import descent_path
from ._searches import learning_rates, penalty_path

__all__ = [
    "animate",
    "convergence",
    "descent_path",
    "fitted_line",
    "learning_rates",
    "penalty_path",
]
