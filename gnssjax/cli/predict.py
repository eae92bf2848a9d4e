"""`gnssjax predict` and `gnssjax export`."""

from pathlib import Path
from typing import Annotated

import typer

from gnssjax.cli.common import check_outputs, working_on

Model = Annotated[Path, typer.Argument(help="A model from `gnssjax fit`.")]


def predict(
    model: Model,
    table: Annotated[Path, typer.Argument(help="CSV or Parquet, with the model's covariates.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The table to write: .csv, .csv.gz or .parquet.")],
    level: Annotated[float, typer.Option(help="Of the credible intervals.")] = 0.99,
) -> None:
    """Add each row's error distribution, with credible intervals, to a table."""
    check_outputs([output], [model, table])
    from gnssjax.io.tables import check_table_name, write_table
    from gnssjax.workflows.fitting import predict_file
    from gnssjax.workflows.loading import load_error_model

    check_table_name(output)
    with working_on("Predicting"):
        predicted = predict_file(load_error_model(model), table, level)
        write_table(predicted, output)
    print(f"Wrote {len(predicted):,} rows to {output}")
    if unsupported := int((~predicted["supported"]).sum()):
        print(f"{unsupported:,} of them lie outside the model's data, and have its conservative distribution")


def export(
    model: Model,
    output: Annotated[Path, typer.Option("--output", "-o", help=".json for coefficients, .csv for a look-up table.")],
    points: Annotated[int, typer.Option(help="Of the look-up table, on each covariate.")] = 41,
) -> None:
    """Write an error model in a form that receiver firmware can evaluate."""
    check_outputs([output], [model])
    from gnssjax.regression.exporting import export as export_model
    from gnssjax.workflows.loading import load_error_model

    export_model(load_error_model(model), output, points=points)
    print(f"Wrote {output}")
