"""Bytes in and out: decompression, and writes that land whole or not at all."""

import os
import secrets
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import hatanaka

from gnssjax.exceptions import InputError

PathLike = str | os.PathLike[str]


def read_bytes(path: PathLike) -> bytes:
    """The content of a file, with .gz, .Z, .bz2, .zip and Hatanaka compression undone."""
    try:
        content = Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}). Check the path.") from error
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", UserWarning)  # the decoder only warns of the epochs that it drops
            return hatanaka.decompress(content)
    except (
        hatanaka.HatanakaException,
        UserWarning,
        ValueError,
        OSError,
        EOFError,
        zlib.error,
        zipfile.BadZipFile,
    ) as error:
        reason = " ".join(str(error).split())
        raise InputError(f"{path}: is damaged ({reason}). Download or export it again.") from error


@contextmanager
def atomic_path(path: PathLike) -> Iterator[Path]:
    """A scratch path, with the same suffixes, that replaces `path` if the block ends without an error."""
    target = Path(path)
    scratch = target.with_name(f".{secrets.token_hex(4)}.{target.name}")
    try:
        yield scratch
        scratch.replace(target)
    except OSError as error:
        reason = error.strerror or error
        raise InputError(f"{path}: cannot be written ({reason}). Check the folder and the free space.") from error
    finally:
        scratch.unlink(missing_ok=True)
