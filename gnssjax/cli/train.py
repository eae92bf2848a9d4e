"""`gnssjax train`."""

import sys
from math import isfinite
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gnssjax.cli.common import check_outputs, keep_compilations, print_left_out, working_on
from gnssjax.exceptions import InputError

if TYPE_CHECKING:
    from gnssjax.training import Round


def _show(now: "Round") -> None:
    validation = f", validation {now.validation:.2f} m" if isfinite(now.validation) else ""
    print(f"Step {now.step:,} of {now.steps:,}: loss {now.loss:.3f}{validation}", file=sys.stderr, flush=True)


def train(
    source: Annotated[Path, typer.Argument(metavar="INDEX", help="An index CSV of recordings, or a GSDC folder.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The model file to write.")],
    split: Annotated[str | None, typer.Option(help="Default: train, or everything if there are no splits.")] = None,
    architecture: Annotated[str, typer.Option(help="graphsage, gin or attention.")] = "graphsage",
    steps: Annotated[int | None, typer.Option(min=1, help="Default: 11 passes over the data.")] = None,
    validate: Annotated[
        list[str] | None,
        typer.Option(help="Validate on this recording's drive; * matches. Repeatable. Default: one drive in five."),
    ] = None,
    width: Annotated[int | None, typer.Option(help="Default: 128, or 64 for attention.")] = None,
    layers: Annotated[int | None, typer.Option(help="Default: 8 for graphsage, 4 for gin, 2 for attention.")] = None,
    threshold: Annotated[float, typer.Option(help="The cosine similarity that links two satellites.")] = 0.5,
    neighbours: Annotated[int | None, typer.Option(help="Sample this many for each node. Default: all.")] = None,
    batch_size: Annotated[int, typer.Option(min=1, help="Windows of 32 epochs in a step, over all devices.")] = 16,
    learning_rate: Annotated[float, typer.Option()] = 1e-3,
    seed: Annotated[int, typer.Option(min=0, max=2**32 - 1)] = 0,
    checkpoint: Annotated[
        Path | None, typer.Option(help="Save to and resume from this file. Default: OUTPUT.checkpoint, until done.")
    ] = None,
    coordinator: Annotated[str | None, typer.Option(help="ADDRESS:PORT of host 0, to train on several.")] = None,
    hosts: Annotated[int, typer.Option(min=1, help="How many run this command.")] = 1,
    host: Annotated[int, typer.Option(min=0, help="Which of them this is, from 0.")] = 0,
) -> None:
    """Train a network on recordings with truth, for `gnssjax position --model`. Run it again to resume."""
    if (coordinator is None) != (hosts == 1) or host >= hosts:
        raise InputError("To train on several hosts, give each --coordinator, --hosts and its own --host, from 0.")
    saved = checkpoint or Path(f"{output}.checkpoint")
    keep_compilations()
    from gnssjax.positioning.mohanty import Architecture
    from gnssjax.training import join_hosts
    from gnssjax.workflows.drives import list_recordings
    from gnssjax.workflows.train import train_network

    chosen = Architecture(architecture.lower(), width, layers, threshold=threshold, neighbours=neighbours)
    recordings = list_recordings(source, split)
    if host == 0:
        check_outputs([output, saved], [source, *(path for one in recordings for path in (*one.files, one.truth))])
        if saved.exists():
            print(f"Resuming from {saved}", file=sys.stderr)
    if coordinator is not None:
        join_hosts(coordinator, hosts, host)
    with working_on("Reading") as say:
        model = train_network(
            recordings,
            chosen,
            validate=validate or (),
            reading=lambda name: say(f"Reading {name}" if name != recordings[-1].name else "Training"),
            key=seed,
            steps=steps,
            batch_size=batch_size,
            learning_rate=learning_rate,
            checkpoint=saved,
            progress=_show if host == 0 else None,
        )
    if host != 0:
        return
    model.save(output)
    if checkpoint is None:
        saved.unlink()
    record = model.record
    print(f"{model}\nTrained on {len(record['trained_on'])} of {len(recordings)} recordings")
    if record["validated_on"]:
        print(f"Validated on {', '.join(record['validated_on'])}")
        print(f"Kept step {record['best_step']:,}: mean horizontal error {record['validation_m']:.2f} m")
    print_left_out(record["left_out"])
    print(f"Wrote {output}")
