"""`gnssjax demo`."""

from pathlib import Path
from typing import Annotated

import typer

from gnssjax.cli.common import keep_compilations, working_on


def demo(
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder to write to.")] = Path("gnssjax-demo"),
) -> None:
    """Run the three methods on a simulated drive and sites, and write one page."""
    print("Running the three methods on simulated data. This takes a minute or so.", flush=True)
    keep_compilations()
    from gnssjax.workflows.demo import run_demo

    with working_on("Starting") as say:
        page, findings = run_demo(output, progress=say)
    print(*(f"- {finding}" for finding in findings), f"Open {page}", sep="\n")
