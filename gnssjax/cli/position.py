"""`gnssjax position`."""

from pathlib import Path
from typing import Annotated

import typer

from gnssjax.cli.common import check_outputs, keep_compilations, print_left_out, working_on


def position(
    files: Annotated[list[Path], typer.Argument(help="One receiver's log and its orbit files, in any order.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The track: .csv, .csv.gz, .parquet or .gpx.")],
    method: Annotated[str | None, typer.Option(help="wls, kalman or robust (the default).")] = None,
    model: Annotated[Path | None, typer.Option(help="A model from `gnssjax fit`, as robust's noise model.")] = None,
    forward_only: Annotated[bool, typer.Option("--forward-only", help="Use no later epoch for any row.")] = False,
    truth: Annotated[Path | None, typer.Option(help="A true track, to print the errors against.")] = None,
    trip_id: Annotated[str | None, typer.Option(help="Write a Kaggle submission with this tripId.")] = None,
) -> None:
    """Find where the receiver was at every epoch."""
    check_outputs([output], [*files, model, truth])
    keep_compilations()
    from gnssjax.io.tracks import check_track_name, write_track
    from gnssjax.io.truth import read_truth
    from gnssjax.positioning.metrics import gsdc_score_m, summarise, track_errors
    from gnssjax.workflows.position import find_track

    check_track_name(output, trip_id=trip_id)
    true_track = read_truth(truth) if truth else None
    with working_on("Positioning"):
        track = find_track(files, method, model=model, forward_only=forward_only)
    errors = None if true_track is None else track_errors(track, true_track)
    write_track(track, output, trip_id=trip_id)
    print_left_out(track.attrs["left_out"])
    print(f"Wrote {len(track):,} epochs to {output}")
    if errors is not None:
        print(f"\nAbsolute errors at {len(errors):,} epochs of the truth")
        print(summarise(errors).to_string(float_format="{:.2f}".format))
        print(f"GSDC score: {gsdc_score_m(errors):.2f} m")
