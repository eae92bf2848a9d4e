"""`gnssjax errors`."""

from pathlib import Path
from typing import Annotated

import typer

from gnssjax.cli.common import ErrorsTruth, Signals, check_outputs, print_left_out, split_commas, working_on


def errors(
    files: Annotated[list[Path], typer.Argument(help="One receiver's logs and any orbit files, in any order.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The table to write: .csv, .csv.gz or .parquet.")],
    truth: ErrorsTruth = None,
    signal: Signals = None,
    min_elevation: Annotated[
        float | None, typer.Option(min=0, max=90, help="Keep only satellites this many degrees high. Needs orbits.")
    ] = None,
    min_arc: Annotated[
        float | None, typer.Option(min=0, help="The shortest arc of code minus carrier, in seconds (default 300).")
    ] = None,
    smooth: Annotated[bool, typer.Option("--smooth", help="Smooth pseudoranges over five epochs first.")] = False,
    select: Annotated[
        bool, typer.Option("--select", help="Keep only C/N0 ≥ 30 dB-Hz, speed ≥ 1 m/s and consistency ≤ 5 m.")
    ] = False,
) -> None:
    """Write the table of a receiver's pseudorange errors."""
    from gnssjax.gnss.cmc import MIN_ARC_S
    from gnssjax.io.tables import check_table_name, write_table
    from gnssjax.workflows.errors import error_table, summarise_errors

    check_outputs([output], [*files, truth])
    check_table_name(output)
    with working_on("Finding errors"):
        table = error_table(
            files,
            truth,
            signals=split_commas(signal),
            min_elevation_deg=min_elevation,
            min_arc_s=MIN_ARC_S if min_arc is None else min_arc,
            smooth=smooth,
            select=select,
        )
        write_table(table, output)
    print(summarise_errors(table).to_string(index=False, float_format="{:.3f}".format))
    print_left_out(table.attrs["left_out"])
    print(f"Wrote {len(table):,} errors ({table.attrs['method']}) to {output}")
