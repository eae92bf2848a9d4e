"""Pytrees as named arrays, and checkpoints in the model file format."""

import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np

from gnssjax.exceptions import InputError
from gnssjax.io.files import PathLike
from gnssjax.io.model_file import ModelFile, read_model_file, write_model_file

KIND = "checkpoint"


def _name(path: tuple[Any, ...]) -> str:
    return jax.tree_util.keystr(path, simple=True, separator="/")


def to_arrays(tree: Any) -> dict[str, np.ndarray]:
    """Each leaf under the name of its path, as a model file holds them."""
    return {_name(path): np.asarray(leaf) for path, leaf in jax.tree.leaves_with_path(tree)}


def from_arrays(like: Any, arrays: Mapping[str, np.ndarray]) -> Any:
    """The inverse of `to_arrays`, given a tree of the same structure and shapes."""
    if {_name(p): x.shape for p, x in jax.tree.leaves_with_path(like)} != {n: x.shape for n, x in arrays.items()}:
        raise InputError("The file's arrays do not fit the network that it describes. Train it again.")
    return jax.tree.map_with_path(lambda path, _: arrays[_name(path)], like)


def fingerprint(tree: Any, description: str) -> int:
    """A checksum of what a run starts from, so that only the same run resumes from its checkpoint."""
    checksum = zlib.crc32(description.encode())
    for leaf in jax.tree.leaves(tree):
        checksum = zlib.crc32(np.ascontiguousarray(leaf).view(np.uint8).data, checksum)
    return checksum


def write_checkpoint(tree: Any, run: int, path: PathLike) -> None:
    """Replace the checkpoint, whole or not at all."""
    write_model_file(ModelFile(KIND, {"run": run}, to_arrays(tree)), path)


def read_checkpoint(start: Any, run: int, path: PathLike) -> Any:
    """The tree that this run last wrote, or `start` if there is no file yet."""
    if not Path(path).exists():
        return start
    file = read_model_file(path)
    if file.kind != KIND:
        raise InputError(f"{path}: holds a {file.kind} model, not a checkpoint. Choose another name.")
    if file.settings["run"] != run:
        raise InputError(f"{path}: is the checkpoint of a run with other data or settings. Delete it to start anew.")
    return from_arrays(start, file.arrays)
