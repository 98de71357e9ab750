"""What a fitted model stores, and the migrations from earlier formats.

A model holds only plain values and arrays. The names of its attributes, and of the fields of
`OnlineState`, `Moments`, `Census`, `TargetState`, `Adaptive`, `Recursive` and `Column`, are the
format, as are the positions in those two learners' arrays.
"""

from collections.abc import Callable
from dataclasses import replace
from math import inf
from typing import Any

import numpy as np

from .._data.census import Census
from .._data.encoding import Encoding
from .._data.moments import Moments
from .._data.survey import Column
from .._streams.one_pass import TargetState
from .._streams.state import OnlineState

FORMAT_VERSION = 2


def to_plain(state: OnlineState) -> dict[str, Any]:
    """The state of `partial_fit`, with no class of skgd in it."""
    records = {"moments": state.moments, "census": state.census}
    plain = {name: record and record._asdict() for name, record in records.items()}
    return vars(state) | plain | {"targets": [vars(each) for each in state.targets]}


def from_plain(plain: dict[str, Any]) -> OnlineState:
    """The inverse of `to_plain`."""
    targets = tuple(TargetState(**each) for each in plain["targets"])
    moments = plain["moments"] and Moments(**plain["moments"])
    census = plain.get("census") and Census(**plain["census"])
    return replace(OnlineState(**plain), moments=moments, census=census, targets=targets)


def encoding_to_plain(encoding: Encoding | None, means: Any) -> dict[str, Any] | None:
    """An encoding, with the mean of each of its columns in the training rows."""
    if encoding is None:
        return None
    columns = [column._asdict() for column in encoding.columns]
    return {"columns": columns, "fills": encoding.fills, "means": means}


def encoding_from_plain(plain: dict[str, Any] | None) -> Encoding | None:
    """The encoding that `encoding_to_plain` was given."""
    if plain is None:
        return None
    return Encoding([Column(**column) for column in plain["columns"]], plain["fills"])


def with_levels_as(form: Callable[[Any], Any], attributes: dict[str, Any]) -> dict[str, Any]:
    """A model's attributes with each column's levels in another form: a list, or positions."""
    if not (plain := attributes.get("_encoding")):
        return attributes
    columns = [c | {"levels": c["levels"] and form(c["levels"])} for c in plain["columns"]]
    return attributes | {"_encoding": plain | {"columns": columns}}


def with_integer_labels(attributes: dict[str, Any]) -> dict[str, Any]:
    """A model's attributes with 0 and 1 for any booleans in `class_weight`, which they equal."""
    if not isinstance(factors := attributes.get("class_weight"), dict):
        return attributes
    labels = (int(label) if isinstance(label, bool | np.bool) else label for label in factors)
    return attributes | {"class_weight": dict(zip(labels, factors.values(), strict=True))}


def migrated(attributes: dict[str, Any]) -> dict[str, Any]:
    """A pickled model's attributes, in today's format."""
    # An unfitted model has no version, but its parameters tell.
    version = attributes.get("_format_version", 2 if "scale_penalty" in attributes else 1)
    if version > FORMAT_VERSION:
        raise ValueError(
            f"This model was stored in format {version} by a later release of skgd. This release "
            f"reads formats up to {FORMAT_VERSION}, so upgrade skgd to open it."
        )
    for old in range(version, FORMAT_VERSION):
        attributes = _MIGRATIONS[old](dict(attributes))
        if "_format_version" in attributes:
            attributes["_format_version"] = old + 1
    return attributes


def _from_format_1(attributes: dict[str, Any]) -> dict[str, Any]:
    attributes |= {"scale_penalty": "auto", "categorical": "auto", "missing": "error", "power": 1.5}
    attributes |= {"optimizer": "plain", "decay": "auto"}
    if attributes.get("alpha") == "auto":  # which ignored these two
        attributes |= {"momentum": "auto", "schedule": "auto"}
    attributes["momentum"] = attributes["momentum"] or "auto"
    if "alphas" in attributes:
        attributes |= {"l1s": None, "l2s": None}
    if "alpha_" in attributes:
        attributes["best_params_"] = {"alpha": attributes["alpha_"]}
    if "coef_" in attributes:
        attributes |= {"l1_": float(attributes["l1"]), "l2_": float(attributes["l2"])}
        attributes["_encoding"] = None
        attributes.setdefault("alpha_", attributes.get("alpha"))
    if (memory := attributes.pop("_memory", None)) is None:
        return attributes
    moments, targets = dict(memory["summary"]), []
    moments["std"] = moments.pop("spread")
    for old in memory.get("targets", {}).values():
        clock, average = dict(old["clock"]), old.get("average")
        clock["lowest"], clock["stalls"] = clock.pop("best"), clock.pop("strikes")
        names = {"lead": "margin"}
        kept = {"velocity", "epsilon", "last", *names} & old.keys()
        target = clock | {names.get(name, name): old[name] for name in kept}
        target["pending_cost"], target["pending_rows"] = map(float, old.get("review", (0, 0)))
        target["epsilon_scale"] = inf if "epsilon" in old else 0.0
        if average:
            target["sums"] = np.array(np.broadcast_arrays(average["older"], average["newer"]))
            target["counts"] = average["n_older"], average["n_newer"]
            target["n_averaged"] = average["seen"]
        targets.append(target)
    names = {"offset": "mean_error"}
    kept = {"seed", "calls", "precision", *names} & memory.keys()
    state = {names.get(name, name): memory[name] for name in kept}
    return attributes | {"_online_state": state | {"moments": moments, "targets": targets}}


_MIGRATIONS: dict[int, Callable[[dict[str, Any]], dict[str, Any]]] = {1: _from_format_1}
