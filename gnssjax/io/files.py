"""Bytes in and out: decompression, and writes that land whole or not at all."""

import bz2
import codecs
import gzip
import io
import os
import secrets
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import hatanaka
import ncompress

from gnssjax.exceptions import InputError

PathLike = str | os.PathLike[str]

MAX_BYTES = 2 * 2**30
"""The largest file that is read, once decompressed. A day of every signal at 1 Hz is about half of it."""

# zipfile raises RuntimeError for a password or an unknown method.
_DAMAGE = (UserWarning, RuntimeError, ValueError, OSError, EOFError, zlib.error, zipfile.BadZipFile)


class _BoundedSink(io.BytesIO):
    """Stops a decompressor that can only write to a stream, once it has given `limit` bytes."""

    def __init__(self, limit: int) -> None:
        super().__init__()
        self.limit = limit

    def write(self, data: Any) -> int:
        if self.tell() >= self.limit:
            raise BufferError
        return super().write(data)


def _take(stream: IO[bytes] | io.BufferedIOBase, limit: int) -> bytes:
    pieces = []
    while limit > 0 and (piece := stream.read(min(limit, 2**26))):
        pieces.append(piece)
        limit -= len(piece)
    return b"".join(pieces)


def _unpack(file: io.BufferedReader, limit: int) -> bytes:
    """At most `limit` bytes from inside the file's container, if it has one."""
    magic = file.peek(4)
    if magic.startswith(b"\x1f\x8b"):
        return _take(gzip.GzipFile(fileobj=file), limit)
    if magic.startswith(b"BZh"):
        return _take(bz2.BZ2File(file), limit)
    if magic.startswith(b"\x1f\x9d"):
        sink = _BoundedSink(limit)
        with suppress(BufferError):
            ncompress.decompress(file, sink)
        return sink.getvalue()[:limit]
    if magic.startswith(b"PK\x03\x04"):
        with zipfile.ZipFile(file) as archive:
            names = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name]
            if len(names) != 1:
                raise InputError(f"{file.name}: is an archive of {len(names)} files. Unpack it and name the files.")
            with archive.open(names[0]) as member:
                return _take(member, limit)
    return _take(file, limit)


@contextmanager
def _blamed_on(path: PathLike) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (hatanaka.HatanakaException, *_DAMAGE) as error:
        reason = " ".join(str(error).split())
        raise InputError(f"{path}: is damaged ({reason}). Download or export it again.") from error


def read_head(path: PathLike, size: int = 2**14) -> bytes:
    """The first `size` bytes of a file, with .gz, .Z, .bz2 and .zip undone, less any UTF-8 byte-order mark."""
    try:
        with Path(path).open("rb") as file, _blamed_on(path):
            return _unpack(file, size).removeprefix(codecs.BOM_UTF8)
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}). Check the path.") from error


def read_bytes(path: PathLike) -> bytes:
    """The content of a file, as `read_head` gives it and with Hatanaka compression undone too."""
    content = read_head(path, MAX_BYTES + len(codecs.BOM_UTF8) + 1)
    if len(content) <= MAX_BYTES and b"COMPACT RINEX" in content[:80]:
        with _blamed_on(path), warnings.catch_warnings():
            warnings.simplefilter("error", UserWarning)  # the decoder only warns of the epochs that it drops
            content = hatanaka.crx2rnx(content)
    if len(content) > MAX_BYTES:
        raise InputError(f"{path}: is over {MAX_BYTES / 2**30:g} GiB once decompressed. Split it into shorter files.")
    if not content:
        raise InputError(f"{path}: is empty. Download or export it again.")
    return content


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
