"""The parameters that shape gradient steps, and the record of them."""

from dataclasses import dataclass
from typing import Any

from .parameters import BELOW_ONE, FLAG, NOT_NEGATIVE, one_of, parameter


@dataclass(eq=False, repr=False, kw_only=True)
class Steps:
    """How a learning rate becomes a step."""

    standardize: bool = parameter(True, FLAG)
    momentum: float = parameter(0.0, BELOW_ONE)
    schedule: str = parameter("auto", one_of("auto", "constant", "invscaling", "adaptive"))
    power_t: float = parameter(0.25, NOT_NEGATIVE)
    store_path: bool = parameter(False, FLAG)

    def _step_settings(self, has_rate: bool) -> dict[str, Any]:
        """The fields of `Settings` that follow from these parameters."""
        return {"textbook": has_rate}
