"""What the commands share: output checks, progress and the compilation cache."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from gnssjax.exceptions import InputError


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path | None]) -> None:
    """Refuse, before any work, an output that has no folder or would replace an input or another output."""
    taken = {path.resolve() for path in inputs if path}
    for output in filter(None, outputs):
        if output.resolve() in taken:
            raise InputError(f"{output}: is also an input or another output. Choose another name.")
        if output.is_dir() or not output.resolve().parent.is_dir():
            raise InputError(f"{output}: cannot be written. Name a file in a folder that exists.")
        taken.add(output.resolve())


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
