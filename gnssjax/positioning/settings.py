"""The settings of the classical methods, as `python -m bench.tune_positioning` found them on the training drives."""

import json
from functools import partial
from importlib.resources import files
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Float

from gnssjax.compiling import outer_jit
from gnssjax.positioning.epochs import Epochs
from gnssjax.positioning.gaussian import GaussianSettings, solve_gaussian
from gnssjax.positioning.pieces import Result
from gnssjax.positioning.robust import RobustSettings, Round, run_rounds, solve_robust

KINDS = {"kalman": GaussianSettings, "robust": RobustSettings}
FILE = files(__package__) / "settings.json"


def from_json(kind: Any, values: Any) -> Any:
    """Settings of the given class from nested dictionaries of numbers."""
    if not isinstance(values, dict):
        return np.asarray(values, np.float32)
    return kind(**{name: from_json(kind.__annotations__[name], value) for name, value in values.items()})


def to_json(settings: Any) -> Any:
    """The inverse of `from_json`."""
    if hasattr(settings, "_asdict"):
        return {name: to_json(value) for name, value in settings._asdict().items()}
    return np.asarray(settings).tolist()


def entry(method: str, forward_only: bool) -> str:
    """The name of a method's settings in the file."""
    return f"{method}, {'forward-only' if forward_only else 'smoothed'}"


def tuned_settings(method: str, *, forward_only: bool = False) -> Any:
    """The settings that ship for `kalman` or `robust`."""
    return from_json(KINDS[method], json.loads(FILE.read_text())[entry(method, forward_only)])


@partial(jax.jit, static_argnames="forward_only")
def solve_offsets(
    settings: GaussianSettings | RobustSettings, epochs: Epochs, *, forward_only: bool = False
) -> Float[Array, "epoch 3"]:
    """East, north and up of the reference track, by the method that the settings belong to."""
    solve = solve_robust if isinstance(settings, RobustSettings) else solve_gaussian
    return solve(settings, epochs, forward_only=forward_only)[0][:, :3]


@partial(outer_jit, static_argnames=("forward_only", "wary"))
def last_round(settings: RobustSettings, epochs: Epochs, forward_only: bool, wary: bool) -> Round:
    """The last round of `robust`."""
    return run_rounds(settings, epochs, forward_only=forward_only, wary=wary)[0]


def solve_classical(settings: GaussianSettings | RobustSettings, epochs: Epochs, *, forward_only: bool) -> Result:
    """The result of the method that the settings belong to."""
    if isinstance(settings, RobustSettings):
        belief, weight = last_round(settings, epochs, forward_only, wary=False)[:2]
        state = belief.mean
    else:
        state, weight = solve_gaussian(settings, epochs, forward_only=forward_only)
    return Result(np.asarray(state)[:, :3], np.moveaxis(np.asarray(weight), 0, -1))
