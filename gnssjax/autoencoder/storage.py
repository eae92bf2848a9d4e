"""An `AutoEncoder` to and from the model file."""

from dataclasses import asdict

from flax.traverse_util import unflatten_dict

from gnssjax.autoencoder.contexts import Normalisation
from gnssjax.autoencoder.model import AutoEncoder
from gnssjax.autoencoder.network import Recipe
from gnssjax.autoencoder.novelty import Calibration
from gnssjax.io.files import PathLike
from gnssjax.io.model_file import ModelFile, write_model_file
from gnssjax.training.checkpoint import to_arrays

KIND = "autoencoder"


def save(model: AutoEncoder, path: PathLike) -> None:
    settings = {name: getattr(model, name) for name in ("features", "stations", "calibrated_on", "observables")}
    write_model_file(ModelFile(KIND, settings | {"recipe": asdict(model.recipe)}, to_arrays(model)), path)


def restore(file: ModelFile) -> AutoEncoder:
    settings, arrays = file.settings, unflatten_dict(file.arrays, sep="/")
    return AutoEncoder(
        features=tuple(settings["features"]),
        normalisation=Normalisation(**arrays["normalisation"]),
        recipe=Recipe(**settings["recipe"]),
        params=arrays["params"],
        calibration=Calibration(**arrays["calibration"]),
        reference=arrays["reference"],
        stations=tuple(settings["stations"]),
        calibrated_on=settings["calibrated_on"],
        observables=tuple(map(tuple, settings["observables"])),
    )
