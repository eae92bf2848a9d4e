"""Open a saved model of any kind."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from gnssjax.exceptions import InputError
from gnssjax.io.files import PathLike
from gnssjax.io.model_file import read_model_file

if TYPE_CHECKING:
    from gnssjax.regression.model import ErrorModel

# For each kind, the module with its `restore(file)`; imported only when such a file is opened.
_STORAGE = {
    "autoencoder": "gnssjax.autoencoder.storage",
    "regression": "gnssjax.regression.storage",
    "learned": "gnssjax.positioning.learned.model",
    "network": "gnssjax.positioning.mohanty.model",
}


def load(path: PathLike, *kinds: str) -> Any:
    """The model that `model.save(path)` or a command wrote. With `kinds`, any other kind is refused."""
    file = read_model_file(path)
    if file.kind not in _STORAGE:
        raise InputError(f"{path}: holds a {file.kind} model, which this gnssjax cannot use. Upgrade it.")
    if kinds and file.kind not in kinds:
        raise InputError(f"{path}: holds a {file.kind} model. Give a {' or '.join(kinds)} model.")
    return import_module(_STORAGE[file.kind]).restore(file)


def load_error_model(path: PathLike) -> "ErrorModel":
    return load(path, "regression")
