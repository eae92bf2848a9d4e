"""An `ErrorModel` to and from the model file."""

from dataclasses import asdict, fields
from typing import Any

import numpy as np

from gnssjax.io.files import PathLike
from gnssjax.io.model_file import ModelFile, write_model_file
from gnssjax.regression.axes import Axis
from gnssjax.regression.families import get_family
from gnssjax.regression.model import ErrorModel
from gnssjax.regression.surface import Surface

KIND = "regression"


def save(model: ErrorModel, path: PathLike) -> None:
    arrays: dict[str, np.ndarray] = {}
    signals = []
    for number, (signal, surface) in enumerate(model.surfaces.items()):
        values: dict[str, Any] = {field.name: getattr(surface, field.name) for field in fields(surface)}
        values["axes"] = [asdict(axis) for axis in surface.axes]
        values["covariance"] = surface.covariance[np.tri(len(surface.covariance), dtype=bool)]
        arrays |= {f"{number}/{name}": value for name, value in values.items() if isinstance(value, np.ndarray)}
        signals.append([signal, {name: value for name, value in values.items() if not isinstance(value, np.ndarray)}])
    settings = {
        "response": model.response,
        "covariates": model.covariates,
        "family": {"family": model.family.name, **asdict(model.family)},
        "by": model.by,
        "left_out": model.left_out,
        "signals": signals,
    }
    write_model_file(ModelFile(KIND, settings, arrays), path)


def restore(file: ModelFile) -> ErrorModel:
    settings, surfaces = file.settings, {}
    for number, (signal, scalars) in enumerate(settings["signals"]):
        prefix = f"{number}/"
        arrays = {name.removeprefix(prefix): a for name, a in file.arrays.items() if name.startswith(prefix)}
        lower = np.tri(arrays["mean"].size, dtype=bool)
        covariance = np.empty(lower.shape)
        covariance[lower] = covariance.T[lower] = arrays["covariance"]
        axes = tuple(Axis(**axis) for axis in scalars["axes"])
        surfaces[signal] = Surface(**scalars | arrays | {"axes": axes, "covariance": covariance})
    family = get_family(**settings["family"])
    covariates, by = tuple(settings["covariates"]), tuple(settings["by"])
    return ErrorModel(settings["response"], covariates, family, by, surfaces, settings["left_out"])
