"""Train the model that a survey compares sites with, on sites that are known to be good."""

from collections.abc import Callable, Iterable, Sequence

import pandas as pd
from jaxtyping import PRNGKeyArray

from gnssjax.autoencoder.contexts import join_stations
from gnssjax.autoencoder.fitting import FEWEST_STATIONS, Progress, calibrate, fit
from gnssjax.autoencoder.model import AutoEncoder
from gnssjax.autoencoder.network import Recipe
from gnssjax.autoencoder.samples import sample_table, signal_names
from gnssjax.io.files import PathLike
from gnssjax.workflows.sites import Site, read_sites

# What receivers without the P(Y) codes track.
_CIVIL_PAIRS = [("G1C", second) for second in ("G2L", "G2X", "G2S", "G5Q", "G5X")]


def pretrain_autoencoder(
    paths: PathLike | Iterable[PathLike],
    observables: Sequence[str] | None = None,
    *,
    key: PRNGKeyArray | int,
    recipe: str | Recipe = "default",
    progress: Callable[[str], None] | None = None,
) -> AutoEncoder:
    """An auto-encoder of the sites in the files. With four or more, novelty is calibrated by leaving each out.

    Without `observables`, each site gives its usual pair and the pairs of civil GPS signals that it has.
    """
    sites = read_sites(paths, observables, progress=progress)
    table = join_stations({site.name: site.samples if observables else _with_civil_pairs(site) for site in sites})

    def showing(task: str) -> Progress:
        return (lambda now: progress(f"{task}: step {now.step:,} of {now.steps:,}")) if progress else None

    model = fit(table, key=key, recipe=recipe, progress=showing("Training"))
    return model if len(sites) < FEWEST_STATIONS else calibrate(model, table, key=key, progress=showing("Calibrating"))


def _with_civil_pairs(site: Site) -> pd.DataFrame:
    held, usual = set(signal_names(site.errors.dropna(subset="cn0_dbhz"))), tuple(site.samples.attrs["observables"])
    pairs = [pair for pair in _CIVIL_PAIRS if held.issuperset(pair) and pair != usual]
    table = pd.concat([site.samples, *(sample_table(site.errors, pair) for pair in pairs)], ignore_index=True)
    table.attrs = {"pairs": [usual, *pairs]}
    return table
