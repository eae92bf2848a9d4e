"""What the commands share: output checks, progress and the compilation cache."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from gnssjax.exceptions import InputError

ErrorsTruth = Annotated[
    Path | None, typer.Option(help="The true track. Without it, errors are dual-frequency code minus carrier.")
]
Signals = Annotated[
    list[str] | None, typer.Option(help="Keep only this signal (G1C), band (5) or constellation (E). Repeatable.")
]


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path | None]) -> None:
    """Refuse, before any work, an output that has no folder or would replace an input, an output or a recording."""
    from gnssjax.io.files import check_writable

    taken = {_identity(path) for path in inputs if path}
    for output in filter(None, outputs):
        if _identity(output) in taken:
            raise InputError(f"{output}: is also an input or another output. Choose another name.")
        check_writable(output)
        if _is_recording(output):  # as after `-o *.obs`
            raise InputError(f"{output}: holds a receiver's log or orbits, which would be lost. Choose another name.")
        taken.add(_identity(output))


def _identity(path: Path) -> object:
    """What all names of one file share, even where the file system ignores case."""
    try:
        found = path.stat()
    except OSError:
        return os.path.realpath(path)
    return (found.st_dev, found.st_ino) if found.st_ino else os.path.realpath(path)


def _is_recording(path: Path) -> bool:
    from gnssjax.io.detect import kind_of

    try:
        return kind_of(path) != "table"
    except InputError:
        return False


def split_commas(values: Iterable[str] | None) -> list[str]:
    """The values of a repeatable option, each of which may be a list with commas."""
    return [name for names in values or () for name in names.split(",")]


def keep_compilations() -> None:
    """Turn on JAX's persistent compilation cache, unless the user has set it up. Call before importing JAX."""
    import platformdirs

    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", platformdirs.user_cache_dir("gnssjax"))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")


@contextmanager
def working_on(task: str) -> Iterator[Callable[[str], None]]:
    """Show a spinner on a terminal while the block runs. Yields a function that changes its text."""
    from rich.console import Console
    from rich.text import Text

    with Console(stderr=True).status(Text(task)) as status:
        yield lambda task: status.update(Text(task))


def print_left_out(counts: Mapping[str, int]) -> None:
    """Print a table's `attrs["left_out"]`: the number of rows dropped for each reason."""
    for reason, count in counts.items():
        if count:
            print(f"Left out {count:,} rows: {reason}")
