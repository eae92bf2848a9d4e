"""`gnssjax fit`."""

from pathlib import Path
from typing import Annotated

import typer

from gnssjax.cli.common import (
    ErrorsTruth,
    Signals,
    check_outputs,
    keep_compilations,
    print_left_out,
    split_commas,
    working_on,
)
from gnssjax.exceptions import InputError


def fit(
    files: Annotated[list[Path], typer.Argument(help="One receiver's logs and any orbit files, or tables of errors.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The model file to write.")],
    truth: ErrorsTruth = None,
    response: Annotated[str, typer.Option(help="The column to model.")] = "error_m",
    covariate: Annotated[
        list[str] | None,
        typer.Option(
            help="Up to three. Default: C/N0, with window consistency (1 Hz) or elevation if there are orbits."
        ),
    ] = None,
    family: Annotated[str, typer.Option(help="student_t, normal, skew_t or wrapped_t.")] = "student_t",
    period: Annotated[float | None, typer.Option(help="Of wrapped_t, in the response's units (default 1).")] = None,
    signal: Signals = None,
    knots: Annotated[int | None, typer.Option(help="B-splines on each covariate. Default: 13, or 7 for three.")] = None,
    seed: Annotated[int, typer.Option(min=0, help="Seeds every random draw.")] = 0,
    report: Annotated[Path | None, typer.Option(help="Also write the diagnostics to this HTML page.")] = None,
) -> None:
    """Fit the distribution of a receiver's errors as a function of signal quality."""
    check_outputs([output, report], [*files, truth])
    keep_compilations()
    from gnssjax import regression
    from gnssjax.regression.families import get_family
    from gnssjax.workflows.fitting import training_table

    chosen = get_family(family)
    if period is not None:
        if not isinstance(chosen, regression.WrappedT):
            raise InputError("--period belongs to --family wrapped_t.")
        chosen = regression.WrappedT(period)
    with working_on("Reading") as say:
        table = training_table(files, truth, columns=[response, *(covariate or ())], signals=split_commas(signal))
        model = regression.fit(
            table, response, covariate, chosen, key=seed, knots=knots, progress=lambda name: say(f"Fitting {name}")
        )
        model.save(output)
        if report:
            from gnssjax.report import regression_page

            say("Drawing the page")
            regression_page(model, table, report, key=seed)
    print(model)
    print_left_out(table.attrs.get("left_out", {}))
    print_left_out(model.left_out)
    print(f"Wrote {output}" + (f" and {report}" if report else ""))
