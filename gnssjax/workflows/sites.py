"""From the files of any number of receivers, in any order, to each site's errors and samples."""

import logging
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from gnssjax.autoencoder.samples import sample_table
from gnssjax.exceptions import InputError
from gnssjax.gnss.time import seconds_to_datetime
from gnssjax.io.detect import ORBIT_KINDS, as_paths, kind_of
from gnssjax.io.files import PathLike
from gnssjax.io.observations import header_identity, read_observations
from gnssjax.workflows.errors import error_table

_LONGEST_NAME = 30


class Site(NamedTuple):
    """One receiver's code minus carrier, and the samples made from it."""

    name: str
    errors: pd.DataFrame
    samples: pd.DataFrame


def read_sites(
    paths: PathLike | Iterable[PathLike],
    observables: Sequence[str] | None = None,
    *,
    progress: Callable[[str], None] | None = None,
) -> list[Site]:
    """A site for each marker and receiver that the logs name. Each uses those of the orbit files that cover it."""
    kinds = {path: kind_of(path) for path in as_paths(paths)}
    orbits = [path for path, kind in kinds.items() if kind in ORBIT_KINDS]
    logs = [path for path in kinds if path not in orbits]
    if not logs:
        raise InputError("No file holds observations. Add a RINEX observation file or a GnssLogger log.")
    sites: list[Site] = []
    for name, own in _by_receiver(logs):
        if progress:
            progress(f"Reading {name}")
        try:
            errors = _errors(name, own, orbits)
            samples = sample_table(errors, observables)
        except InputError as error:
            raise InputError(f"{own[0]}: {str(error).removeprefix(f'{own[0]}: ')}") from error
        taken, day = [site.name for site in sites], seconds_to_datetime(errors["gps_time_s"].min()).astype("M8[D]")
        name = next(each for each in (name, f"{name} {day}", f"{name} {day} ({len(sites) + 1})") if each not in taken)
        sites.append(Site(name, errors, samples))
    return sites


def _by_receiver(logs: Sequence[PathLike]) -> list[tuple[str, list[PathLike]]]:
    """Names and files, in order of name. Logs with no marker are one site if they share a folder and a receiver."""
    if len(logs) == 1:  # named by its file, which spares reading it twice
        return [(_shared_name(logs), list(logs))]
    groups: dict[tuple[str, ...], list[PathLike]] = {}
    for path in logs:
        table = read_observations(path)
        marker = header_identity(table, "marker")
        folder = "" if marker else str(Path(path).resolve().parent)
        groups.setdefault((marker, header_identity(table, "receiver"), folder), []).append(path)
    named = [(_shortened(marker) or _shared_name(own), own) for (marker, *_), own in sorted(groups.items())]
    return sorted(named, key=lambda each: each[0])


def _shortened(marker: str) -> str:
    """Some headers follow the site's name with its whole address."""
    return marker.split()[0] if len(marker) > _LONGEST_NAME else marker


def _shared_name(paths: Sequence[PathLike]) -> str:
    """The earliest file name, as far as it names the site: up to its first dot, or to the `_R_` of a RINEX name."""
    return re.split(r"\.|_[RSU]_\d", min(Path(path).name for path in paths))[0] or "site"


def _errors(name: str, logs: Sequence[PathLike], orbits: Sequence[PathLike]) -> pd.DataFrame:
    try:
        return error_table([*logs, *orbits])
    except InputError as error:
        if orbits and str(error).startswith("No orbits for"):
            logging.getLogger(__name__).warning("%s goes without elevations. %s", name, error)
            return _errors(name, logs, [])
        if "--truth" in str(error):  # that remedy does not apply here
            cause = str(error).rpartition(". ")[0]
            raise InputError(f"{cause}. Log carrier phase on two frequencies, for five minutes or more.") from error
        raise
