"""`gnssjax info`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from gnssjax.exceptions import InputError


def info(files: Annotated[list[Path], typer.Argument(help="Logs, orbit files or tables.")]) -> None:
    """Say what each file holds."""
    from gnssjax.workflows.info import describe

    failed = False
    for path in files:
        try:
            print(describe(path), flush=True)
        except InputError as error:
            print(f"gnssjax: {error}", file=sys.stderr)
            failed = True
    raise typer.Exit(int(failed))
