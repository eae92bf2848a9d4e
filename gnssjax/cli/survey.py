"""`gnssjax survey` and `gnssjax train-survey`."""

from pathlib import Path
from typing import Annotated

import typer

from gnssjax.cli.common import check_outputs, keep_compilations, print_left_out, working_on

Files = Annotated[list[Path], typer.Argument(help="Logs of one static receiver or many, and any orbit files.")]
Observables = Annotated[
    str | None, typer.Option(help="The two signals that the model is given, such as G1C,G2L. By default GPS L1 and L2.")
]


def survey(
    files: Files,
    output: Annotated[Path, typer.Option("--output", "-o", help="The HTML page to write.")],
    model: Annotated[Path | None, typer.Option(help="A model from train-survey, in place of the built-in one.")] = None,
    observables: Observables = None,
) -> None:
    """Judge an antenna's site: its multipath, where that comes from, and whether it is unusual."""
    check_outputs([output], [*files, model])
    keep_compilations()
    from gnssjax.report.survey_verdict import site_verdict
    from gnssjax.workflows.survey import survey_sites

    with working_on("Reading") as progress:
        sites = survey_sites(files, output, model=model, observables=observables, progress=progress)
    for site in sites:
        verdict = site_verdict(site)
        print(verdict.headline, *verdict.points, sep="\n  ")
        print_left_out(site.errors.attrs["left_out"])
    print(f"Wrote {output}")


def train_survey(
    files: Files,
    output: Annotated[Path, typer.Option("--output", "-o", help="The model file to write.")],
    observables: Observables = None,
    recipe: Annotated[str, typer.Option(help="default, or paper (hours on a CPU).")] = "default",
    steps: Annotated[int | None, typer.Option(min=1, help="Training steps, in place of the recipe's.")] = None,
    seed: Annotated[int, typer.Option(min=0, max=2**31 - 1, help="Seeds every random draw.")] = 0,
) -> None:
    """Train the auto-encoder that survey compares sites with, on sites that are known to be good."""
    check_outputs([output], files)
    keep_compilations()
    from dataclasses import replace

    from gnssjax.autoencoder.network import get_recipe
    from gnssjax.workflows.pretraining import pretrain_autoencoder

    chosen = get_recipe(recipe)
    chosen = replace(chosen, steps=steps or chosen.steps)
    with working_on("Reading") as progress:
        model = pretrain_autoencoder(files, observables, key=seed, recipe=chosen, progress=progress)
    model.save(output)
    errors = model.calibration.group_errors
    print(f"Trained on {', '.join(model.stations)}")
    print(f"Error on {len(errors)} left-out {model.calibrated_on}: {errors.min():.3f} to {errors.max():.3f}")
    print(f"Wrote {output}")
