"""`gnssjax position`."""

from pathlib import Path
from typing import Annotated

import typer

from gnssjax.cli.common import check_outputs, keep_compilations, print_left_out, working_on
from gnssjax.exceptions import InputError


def position(
    files: Annotated[list[Path], typer.Argument(help="One receiver's log and its orbit files, in any order.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The track: .csv, .csv.gz, .parquet or .gpx.")],
    method: Annotated[str | None, typer.Option(help="wls, kalman, robust or learned (the default).")] = None,
    model: Annotated[
        Path | None, typer.Option(help="A model from `gnssjax train`; or from `gnssjax fit`, as the ranges' noise.")
    ] = None,
    forward_only: Annotated[bool, typer.Option("--forward-only", help="Use no later epoch for any row.")] = False,
    level: Annotated[
        list[float] | None, typer.Option(help="Another bound besides bound95_m: 0.99 adds bound99_m. Repeatable.")
    ] = None,
    truth: Annotated[Path | None, typer.Option(help="A true track, to print the errors against.")] = None,
    report: Annotated[Path | None, typer.Option(help="Also write an HTML page of the track and its errors.")] = None,
    weights: Annotated[Path | None, typer.Option(help="Also write a table of each measurement's weight.")] = None,
    trip_id: Annotated[str | None, typer.Option(help="Write a Kaggle submission with this tripId.")] = None,
) -> None:
    """Find where the receiver was at every epoch, and how surely."""
    check_outputs([output, report, weights], [*files, model, truth])
    keep_compilations()
    from gnssjax.io.tables import check_table_name, write_table
    from gnssjax.io.tracks import check_track_name, write_track
    from gnssjax.io.truth import read_truth
    from gnssjax.positioning.metrics import coverage, gsdc_score_m, summarise, track_errors
    from gnssjax.workflows.position import find_solution

    check_track_name(output, trip_id=trip_id)
    if weights:
        check_table_name(weights)
    true_track = read_truth(truth) if truth else None
    with working_on("Positioning"):
        track, weight_table = find_solution(files, method, model=model, forward_only=forward_only, levels=level or ())
    if weights and weight_table is None:
        raise InputError("This method reports no weights. Choose kalman, robust or learned, or leave --weights out.")
    errors = None if true_track is None else track_errors(track, true_track)
    write_track(track, output, trip_id=trip_id)
    print_left_out(track.attrs["left_out"])
    print(f"Wrote {len(track):,} epochs to {output}")
    if weights:
        write_table(weight_table, weights)
        print(f"Wrote the weights to {weights}")
    if report:
        from gnssjax.report.track import track_page

        track_page(track, report, weights=weight_table, truth=true_track, name=", ".join(path.name for path in files))
        print(f"Wrote {report}")
    if errors is not None:
        print(f"\nAbsolute errors at {len(errors):,} epochs of the truth")
        print(summarise(errors).to_string(float_format="{:.2f}".format))
        if "bound95_m" in errors:
            print(f"bound95_m: median {errors['bound95_m'].median():.2f} m, covers {coverage(errors):.1%} of them")
        print(f"GSDC score: {gsdc_score_m(errors):.2f} m")
