"""Bytes in and out: decompression, and writes that land whole or not at all."""

import bz2
import codecs
import gzip
import io
import logging
import os
import secrets
import subprocess
import zipfile
import zlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from importlib import resources
from pathlib import Path
from typing import Any

import ncompress

from gnssjax.exceptions import InputError

PathLike = str | os.PathLike[str]

MAX_BYTES = 2 * 2**30
"""The largest file that is read, once decompressed. A day of every signal at 1 Hz is about half of it."""

PARQUET = b"PAR1"  # how such a file begins

# zipfile raises RuntimeError for a password or an unknown method.
_DAMAGE = (RuntimeError, ValueError, OSError, EOFError, zlib.error, zipfile.BadZipFile)
_HEAD_BYTES, _PIECE_BYTES = 2**14, 2**18
_ENDS_EARLY = "its compressed data end early"


class _BoundedSink(io.BytesIO):
    """Stops a decompressor that can only write to a stream, once it has given `limit` bytes."""

    def __init__(self, limit: int) -> None:
        super().__init__()
        self.limit = limit

    def write(self, data: Any) -> int:
        if self.tell() >= self.limit:
            raise BufferError
        return super().write(data)


def _take(stream: Any, limit: int) -> tuple[bytes, bool]:
    """At most `limit` bytes of a stream, and whether it is cut off."""
    taken = io.BytesIO()  # grows in place, and gives up its bytes without a copy
    try:
        while (room := limit - taken.tell()) and (piece := stream.read1(min(room, _PIECE_BYTES))):
            taken.write(piece)
    except EOFError:
        if not taken.tell():
            raise
        return taken.getvalue(), True
    return taken.getvalue(), False


def _unpack(file: io.BufferedReader, limit: int) -> tuple[bytes, bool]:
    """As `_take`, from inside the file's container if it has one."""
    magic = file.peek(4)
    if magic.startswith(b"\x1f\x8b"):
        return _take(gzip.GzipFile(fileobj=file), limit)
    if magic.startswith(b"BZh"):
        return _take(bz2.BZ2File(file), limit)
    if magic.startswith(b"\x1f\x9d"):
        sink = _BoundedSink(limit)
        with suppress(BufferError):
            ncompress.decompress(file, sink)
        return sink.getvalue()[:limit], False
    if magic.startswith(b"PK\x03\x04"):
        with zipfile.ZipFile(file) as archive:
            names = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name]
            if len(names) != 1:
                raise InputError(f"{file.name}: is an archive of {len(names)} files. Unpack it and name the files.")
            with archive.open(names[0]) as member:
                return _take(member, limit)
    if size := os.fstat(file.fileno()).st_size:  # a pipe has none
        if min(size, limit) > MAX_BYTES:
            raise too_large(file.name)
        return file.read(min(size, limit)), False
    return _take(file, limit)


def _damaged(path: PathLike, reason: object) -> InputError:
    return InputError(f"{path}: is damaged ({' '.join(str(reason).split())}). Download or export it again.")


def too_large(path: PathLike) -> InputError:
    """The error for a file beyond `MAX_BYTES`."""
    return InputError(f"{path}: is over {MAX_BYTES / 2**30:g} GiB once decompressed. Split it into shorter files.")


def _read(path: PathLike, limit: int) -> tuple[bytes, bool]:
    try:
        file = Path(path).open("rb")  # noqa: SIM115
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}). Check the path.") from error
    try:
        with file:
            content, cut = _unpack(file, limit)
    except InputError:
        raise
    except _DAMAGE as error:
        raise _damaged(path, error) from error
    if b"\n" not in content and not content.startswith(PARQUET):  # old Mac line ends
        content = content.replace(b"\r", b"\n")
    return content.removeprefix(codecs.BOM_UTF8), cut


def _feed(stream: Any, content: bytes) -> None:
    with stream:
        stream.write(content)


def _expand(compact: bytes, path: PathLike) -> tuple[bytes, bytes]:
    """What Hatanaka's decoder writes, and its complaint if it has one."""
    # It is run directly, since `hatanaka.crx2rnx` has no limit and throws its output away when a file ends early.
    command = [str(resources.files("hatanaka.bin") / "crx2rnx"), "-"]
    pipes: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with ThreadPoolExecutor(1) as feeder, subprocess.Popen(command, **pipes) as decoder:
        feeder.submit(_feed, decoder.stdin, compact)
        content = _take(decoder.stdout, MAX_BYTES + 1)[0]
        if len(content) > MAX_BYTES:
            raise too_large(path)
        complaint = _take(decoder.stderr, _PIECE_BYTES)[0]
    return content, complaint or (b"the Hatanaka decoder failed" if decoder.returncode else b"")


def _undo_hatanaka(compact: bytes, path: PathLike) -> tuple[bytes, bool]:
    """The whole epochs of a Compact RINEX file, and whether it is cut off."""
    tidy = compact.rstrip(b" \t\r\n\x1a\0")
    # Blank last lines are usually strays, but they are also how satellites with no values are written.
    for attempt in (tidy + b"\n", compact) if b"\n" in compact[len(tidy) :] else (tidy,):
        content, complaint = _expand(attempt, path)
        if not complaint:
            return content, False
        if b"truncated" not in complaint or b"END OF HEADER" not in content:
            reason = complaint.decode("ascii", "replace").partition("\n")[0]
            raise _damaged(path, reason.removeprefix("ERROR").strip(" :.\r").replace(" :", ":"))
    return content, True


def read_head(path: PathLike) -> bytes:
    """The start of a file, with .gz, .Z, .bz2 and .zip undone, less any UTF-8 byte-order mark."""
    return _read(path, _HEAD_BYTES)[0]


def read_bytes(path: PathLike, *, may_be_cut: bool = False) -> bytes:
    """The content of a file, as `read_head` gives it and with Hatanaka compression undone too.

    Compressed data that end early are refused. With `may_be_cut`, for a reader that finds the last whole record
    itself, they are returned with a warning.
    """
    content, cut = _read(path, MAX_BYTES + len(codecs.BOM_UTF8) + 1)
    if len(content) > MAX_BYTES:
        raise too_large(path)
    if b"COMPACT RINEX" in content[:80]:
        content, cut_inside = _undo_hatanaka(content, path)
        cut |= cut_inside
    if not content:
        raise InputError(f"{path}: is empty. Download or export it again.")
    if cut and not may_be_cut:
        raise _damaged(path, _ENDS_EARLY)
    if cut:
        logging.getLogger(__name__).warning("%s: is cut off: %s. What is whole is kept.", path, _ENDS_EARLY)
    return content


def check_writable(path: PathLike) -> None:
    """Refuse a name that has no folder, or that is a folder, a pipe or a device, which a rename would destroy."""
    target = Path(path)
    if (target.exists() and not target.is_file()) or not target.parent.is_dir():
        raise InputError(f"{path}: cannot be written. Name a file in a folder that exists.")


def make_folder(path: PathLike) -> Path:
    """The folder, made with its parents if it is missing."""
    try:
        Path(path).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{path}: cannot be made ({error.strerror}). Choose another folder.") from error
    return Path(path)


@contextmanager
def atomic_path(path: PathLike) -> Iterator[Path]:
    """A scratch path, with the same suffixes, that replaces `path` if the block ends without an error."""
    check_writable(path)
    target = Path(path).resolve()  # a link stays a link
    scratch = target.with_name(f".{secrets.token_hex(4)}.{Path(path).name[-50:]}")
    try:
        yield scratch
        scratch.replace(target)
    except OSError as error:
        reason = error.strerror or error
        raise InputError(f"{path}: cannot be written ({reason}). Check the folder and the free space.") from error
    finally:
        with suppress(OSError):
            scratch.unlink()
