"""`gnssjax demo`."""

from pathlib import Path
from typing import Annotated

import typer

from gnssjax.cli.common import keep_compilations, working_on


def demo(
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder to write to.")] = Path("gnssjax-demo"),
) -> None:
    """Fit a million simulated errors whose distribution is known, and draw the result."""
    keep_compilations()
    from gnssjax.workflows.demo import run_demo

    with working_on("Fitting the synthetic study"):
        accuracy, written = run_demo(output)
    print("The synthetic study of Dorahy et al. (2026): 1,000,000 simulated errors, 99% credible intervals")
    print(accuracy.reset_index().to_string(index=False, float_format="{:.4g}".format))
    print("Wrote " + " and ".join(map(str, written)))
