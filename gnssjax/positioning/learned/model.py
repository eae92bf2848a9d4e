"""A trained model of the `learned` method, and its file. `pretrained.md` is the card of the one that ships."""

from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Any

import jax
import pandas as pd

from gnssjax.compiling import outer_jit
from gnssjax.exceptions import InputError
from gnssjax.io.files import PathLike
from gnssjax.io.model_file import ModelFile, read_model_file, write_model_file
from gnssjax.positioning.bounds import Calibration
from gnssjax.positioning.epochs import Epochs
from gnssjax.positioning.learned.network import SHAPES
from gnssjax.positioning.learned.solver import Parameters, advised_round
from gnssjax.positioning.pieces import Result
from gnssjax.positioning.robust import RobustSettings
from gnssjax.positioning.settings import from_json, last_round, to_json

KIND = "learned"
PATH = Path(__file__).with_name("pretrained.safetensors")
DIRECTIONS = {"smoothed": False, "forward": True}  # and whether each is forward-only


@partial(outer_jit, static_argnames="forward_only")
def _advise(parameters: Parameters, epochs: Epochs, robust: Any, forward_only: bool) -> Result:
    return advised_round(parameters, epochs, robust, forward_only=forward_only)[0]


def solve_epochs(parameters: Parameters, epochs: Epochs, *, forward_only: bool) -> Result:
    """The result of `solve_learned`, from two compiled programs; training reuses the first."""
    epochs = jax.device_put(epochs)
    robust = last_round(parameters.settings, epochs, forward_only, wary=True)
    return _advise(parameters._replace(calibration=None), epochs, robust, forward_only)


@dataclass(frozen=True, eq=False, repr=False)
class LearnedModel:
    """Networks and calibrated bounds for each direction, and a record of their training."""

    smoothed: Parameters
    forward: Parameters
    record: dict[str, Any] = field(default_factory=dict)

    def parameters(self, forward_only: bool) -> Parameters:
        """One direction's."""
        return self.forward if forward_only else self.smoothed

    def solve(self, measurements: pd.DataFrame, fixes: pd.DataFrame, **options: Any) -> pd.DataFrame:
        """The track, as from `solve_track`, which takes the `options`."""
        from gnssjax.positioning.track import solve_track

        return solve_track(measurements, fixes, "learned", model=self, **options)

    def save(self, path: PathLike) -> None:
        """Write the file that `gnssjax.load` and `gnssjax position --model` read."""
        parts = {name: self.parameters(forward_only) for name, forward_only in DIRECTIONS.items()}
        settings = {name: to_json(part.settings) for name, part in parts.items()}
        arrays = {
            f"{name}/{key}": array
            for name, part in parts.items()
            for key, array in (part.members | part.calibration._asdict()).items()
        }
        write_model_file(ModelFile(KIND, settings | {"record": self.record}, arrays), path)

    def __repr__(self) -> str:
        members, weights = len(self.smoothed.members["own"]), sum(x[0].size for x in self.smoothed.members.values())
        return f"learned model: {members} networks of {weights:,} weights for each direction"


def restore(file: ModelFile) -> LearnedModel:
    """The model that `save` wrote."""

    def part(name: str) -> Parameters:
        members: Any = {key: file.arrays[f"{name}/{key}"] for key in SHAPES}
        if any(members[key].shape[1:] != (rows + 1, columns) for key, (rows, columns) in SHAPES.items()):
            raise KeyError(name)
        calibration = Calibration(*(file.arrays[f"{name}/{key}"] for key in Calibration._fields))
        return Parameters(from_json(RobustSettings, file.settings[name]), members, calibration)

    try:
        return LearnedModel(part("smoothed"), part("forward"), file.settings["record"])
    except (KeyError, TypeError) as error:
        raise InputError("The file's arrays do not fit this gnssjax's learned method. Train it again.") from error


@cache
def load_pretrained() -> LearnedModel:
    """The model that ships in the package."""
    return restore(read_model_file(PATH))
