"""`gnssjax train`."""

import sys
from math import isfinite
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gnssjax.cli.common import check_outputs, keep_compilations, print_left_out, working_on
from gnssjax.exceptions import InputError

if TYPE_CHECKING:
    from gnssjax.training import Round

_ARCHITECTURES = ("learned", "graphsage", "gin", "attention")


def _show(now: "Round") -> None:
    validation = f", validation {now.validation:.2f} m" if isfinite(now.validation) else ""
    print(f"Step {now.step:,} of {now.steps:,}: loss {now.loss:.3f}{validation}", file=sys.stderr, flush=True)


def _paper(text: str) -> Any:
    return typer.Option(help=text, rich_help_panel="For graphsage, gin and attention")


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _summarise(record: dict[str, Any], recordings: int) -> None:
    import pandas as pd

    print(f"Trained on {len(record['trained_on'])} of {recordings} recordings")
    if record.get("validated_on"):
        print(f"Validated on {', '.join(record['validated_on'])}")
        print(f"Kept step {record['best_step']:,}: mean horizontal error {record['validation_m']:.2f} m")
    if record.get("smoothed"):
        print("Each recording, smoothed by the network that did not train on its drive")
        table = pd.DataFrame(record["smoothed"]).drop(columns=["epochs", "fold"])
        print(table.to_string(index=False, float_format="{:.2f}".format))
    print_left_out(record["left_out"])


def train(
    source: Annotated[Path, typer.Argument(metavar="INDEX", help="An index CSV of recordings, or a GSDC folder.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The model file to write.")],
    split: Annotated[str | None, typer.Option(help="Default: train, or everything if there are no splits.")] = None,
    architecture: Annotated[str, typer.Option(help="learned; or the paper's graphsage, gin or attention.")] = "learned",
    fine_tune: Annotated[
        str | None, typer.Option(metavar="MODEL", help="Start from this learned model's file, or from `shipped`.")
    ] = None,
    simulated: Annotated[
        int | None, typer.Option(min=0, help="Simulated drives for learned. Default: steps / 10, or 0 to fine-tune.")
    ] = None,
    steps: Annotated[
        int | None, typer.Option(min=1, help="Default: 600, 100 to fine-tune, or the paper's 11 passes.")
    ] = None,
    validate: Annotated[
        list[str] | None,
        _paper("Validate on this recording's drive; * matches. Repeatable. Default: one drive in five."),
    ] = None,
    width: Annotated[int | None, _paper("Default: 128, or 64 for attention.")] = None,
    layers: Annotated[int | None, _paper("Default: 8 for graphsage, 4 for gin, 2 for attention.")] = None,
    threshold: Annotated[float | None, _paper("The cosine similarity that links two satellites. Default: 0.5.")] = None,
    neighbours: Annotated[int | None, _paper("Sample this many for each node. Default: all.")] = None,
    batch_size: Annotated[
        int | None, typer.Option(min=1, help="Stretches in a step, over all devices. Default: 4, or the paper's 16.")
    ] = None,
    learning_rate: Annotated[
        float | None, typer.Option(help="Default: 0.02, 0.003 to fine-tune, or the paper's 0.001.")
    ] = None,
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
    name, shape = architecture.lower(), _given(width=width, layers=layers, threshold=threshold, neighbours=neighbours)
    if name not in _ARCHITECTURES:
        raise InputError(f"There is no architecture {architecture!r}. Choose one of {', '.join(_ARCHITECTURES)}.")
    if name == "learned" and (wrong := [*shape, *_given(validate=validate or None)]):
        raise InputError(f"--{wrong[0]} is for the paper's networks. Add --architecture graphsage, or leave it out.")
    if name != "learned" and _given(fine_tune=fine_tune, simulated=simulated):
        raise InputError("--fine-tune and --simulated are for the architecture learned. Leave them out, or choose it.")
    saved = [checkpoint or Path(f"{output}.checkpoint")]
    saved += [Path(f"{saved[0]}.forward")] * (name == "learned")
    keep_compilations()
    from gnssjax.positioning.learned.model import PATH
    from gnssjax.positioning.mohanty import Architecture
    from gnssjax.training import join_hosts
    from gnssjax.workflows.drives import list_recordings
    from gnssjax.workflows.loading import load
    from gnssjax.workflows.train import train_learned, train_network

    chosen = None if name == "learned" else Architecture(name, **shape)
    start = None if fine_tune is None else PATH if fine_tune == "shipped" else Path(fine_tune)
    recordings = list_recordings(source, split)
    if host == 0:
        files = [path for one in recordings for path in (*one.files, one.truth)]
        check_outputs([output, *saved], [source, start, *files])
        if saved[0].exists():
            print(f"Resuming from {saved[0]}", file=sys.stderr)
    if coordinator is not None:
        join_hosts(coordinator, hosts, host)
    options = _given(key=seed, steps=steps, batch_size=batch_size, learning_rate=learning_rate)
    options["progress"] = _show if host == 0 else None
    model: Any
    with working_on("Reading") as say:
        if chosen is None:
            options |= {"start": start and load(start, "learned"), "simulated": simulated}
            model = train_learned(recordings, checkpoints=saved, stage=say, **options)
        else:
            options["reading"] = lambda one: say(f"Reading {one}" if one != recordings[-1].name else "Training")
            model = train_network(recordings, chosen, validate=validate or (), checkpoint=saved[0], **options)
    if host != 0:
        return
    model.save(output)
    for path in saved if checkpoint is None else ():
        path.unlink()
    print(model)
    _summarise(model.record, len(recordings))
    print(f"Wrote {output}")
