"""Train the model that a survey compares sites with, on sites that are known to be good."""

from collections.abc import Callable, Iterable, Sequence

from jaxtyping import PRNGKeyArray

from gnssjax.autoencoder.contexts import join_stations
from gnssjax.autoencoder.fitting import FEWEST_STATIONS, Progress, calibrate, fit
from gnssjax.autoencoder.model import AutoEncoder
from gnssjax.autoencoder.network import Recipe
from gnssjax.io.files import PathLike
from gnssjax.workflows.sites import read_sites


def pretrain_autoencoder(
    paths: PathLike | Iterable[PathLike],
    observables: Sequence[str] | None = None,
    *,
    key: PRNGKeyArray | int,
    recipe: str | Recipe = "default",
    progress: Callable[[str], None] | None = None,
) -> AutoEncoder:
    """An auto-encoder of the sites in the files. With four or more, novelty is calibrated by leaving each out."""
    sites = read_sites(paths, observables, progress=progress)
    table = join_stations({site.name: site.samples for site in sites})

    def showing(task: str) -> Progress:
        return (lambda now: progress(f"{task}: step {now.step:,} of {now.steps:,}")) if progress else None

    model = fit(table, key=key, recipe=recipe, progress=showing("Training"))
    return model if len(sites) < FEWEST_STATIONS else calibrate(model, table, key=key, progress=showing("Calibrating"))
