"""Open a saved model of any kind."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from gnssjax.exceptions import InputError
from gnssjax.io.files import PathLike
from gnssjax.io.model_file import read_model_file

if TYPE_CHECKING:
    from gnssjax.regression.model import ErrorModel

# For each kind: the command that writes it, and the module with its `restore(file)`, imported only when needed.
_STORAGE = {
    "autoencoder": ("train-survey", "gnssjax.autoencoder.storage"),
    "regression": ("fit", "gnssjax.regression.storage"),
    "learned": ("train", "gnssjax.positioning.learned.model"),
    "network": ("train", "gnssjax.positioning.mohanty.model"),
}


def load(path: PathLike, *kinds: str) -> Any:
    """The model that `model.save(path)` or a command wrote. With `kinds`, any other kind is refused."""
    file = read_model_file(path)
    if file.kind not in _STORAGE:
        raise InputError(f"{path}: holds a model of the kind {file.kind!r}, which this gnssjax cannot use. Upgrade it.")
    if kinds and file.kind not in kinds:
        wanted = " or ".join(dict.fromkeys(f"`gnssjax {_STORAGE[kind][0]}`" for kind in kinds))
        raise InputError(f"{path}: holds a model of the kind {file.kind!r}. Give one from {wanted}.")
    return import_module(_STORAGE[file.kind][1]).restore(file)


def load_error_model(path: PathLike) -> "ErrorModel":
    return load(path, "regression")
