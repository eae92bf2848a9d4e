"""Open a saved model of any kind."""

from gnssjax.exceptions import InputError
from gnssjax.io.files import PathLike
from gnssjax.io.model_file import read_model_file
from gnssjax.regression import storage
from gnssjax.regression.model import ErrorModel


def load(path: PathLike) -> ErrorModel:
    """The model that `model.save(path)` or a command wrote."""
    file = read_model_file(path)
    if file.kind != storage.KIND:
        raise InputError(f"{path}: holds a {file.kind} model, which this gnssjax cannot use. Upgrade it.")
    return storage.restore(file)
