"""The one file format of every model: safetensors, with JSON settings, a format version and a checksum."""

import json
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors
import safetensors.numpy

from gnssjax.exceptions import InputError
from gnssjax.io.files import PathLike, atomic_path

FORMAT_VERSION = 2


class ModelFile(NamedTuple):
    kind: str
    settings: dict[str, Any]
    arrays: dict[str, np.ndarray]


def _checksum(description: str, arrays: dict[str, np.ndarray]) -> str:
    checksum = zlib.crc32(description.encode())
    for name, array in sorted(arrays.items()):
        checksum = zlib.crc32(f"{name} {array.dtype.name} {array.shape}".encode(), checksum)
        checksum = zlib.crc32(array.data, checksum)
    return str(checksum)


def write_model_file(file: ModelFile, path: PathLike) -> None:
    arrays = {name: np.asarray(array, order="C") for name, array in file.arrays.items()}
    description = json.dumps({"kind": file.kind, "settings": file.settings})
    metadata = {"gnssjax_format": str(FORMAT_VERSION), "model": description, "crc32": _checksum(description, arrays)}
    with atomic_path(path) as scratch:
        scratch.write_bytes(safetensors.numpy.save(arrays, metadata))


def _from_format_1(file: ModelFile) -> ModelFile:
    """In format 1 the bounds of a `learned` model had no slope on speed, and a fixed gain in outages."""
    if file.kind != "learned":
        return file
    slopes = {name: np.pad(array, (0, 1)) for name, array in file.arrays.items() if name.endswith("/slopes")}
    gains = {name.replace("slopes", "outage"): np.full(2, 12, np.float32) for name in slopes}
    return file._replace(arrays=file.arrays | slopes | gains)


def read_model_file(path: PathLike) -> ModelFile:
    if not Path(path).is_file():
        raise InputError(f"{path}: there is no such model file. Check the path.")
    damaged = InputError(f"{path}: is damaged or is not a gnssjax model. Copy it again, or fit the model again.")
    try:
        with safetensors.safe_open(path, "np") as stored:
            metadata = stored.metadata() or {}
            version = int(metadata["gnssjax_format"])
            arrays = {name: stored.get_tensor(name) for name in stored.keys()}  # noqa: SIM118
    except (safetensors.SafetensorError, OSError, KeyError, ValueError, TypeError) as error:
        raise damaged from error
    if version > FORMAT_VERSION:
        raise InputError(f"{path}: has format {version}, and this gnssjax reads up to {FORMAT_VERSION}. Upgrade it.")
    if metadata.get("crc32") != _checksum(metadata.get("model", ""), arrays):
        raise damaged
    file = ModelFile(**json.loads(metadata["model"]), arrays=arrays)
    return _from_format_1(file) if version == 1 else file
