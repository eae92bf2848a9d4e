"""From the files on a command line, in any order, to observations, orbits and measurements."""

from collections.abc import Iterable

import pandas as pd

from gnssjax.exceptions import InputError
from gnssjax.gnss.measurements import measure
from gnssjax.gnss.orbits import Orbits, join_orbits
from gnssjax.io.detect import as_paths, kind_of
from gnssjax.io.files import PathLike
from gnssjax.io.observations import read_observations
from gnssjax.io.rinex_nav import read_navigation
from gnssjax.io.sp3 import read_sp3

ORBIT_READERS = {"navigation": read_navigation, "sp3": read_sp3}


def read_inputs(paths: PathLike | Iterable[PathLike]) -> tuple[pd.DataFrame, Orbits | None]:
    """One receiver's observations, and the orbits if any file holds some. Files are told apart by their content."""
    kinds = {path: kind_of(path) for path in as_paths(paths)}
    logs = [path for path, kind in kinds.items() if kind not in ORBIT_READERS]
    if not logs:
        raise InputError("No file holds observations. Add a RINEX observation file, a GnssLogger log or a GSDC table.")
    parts = [ORBIT_READERS[kind](path) for path, kind in kinds.items() if kind in ORBIT_READERS]
    return read_observations(logs), join_orbits(parts) if parts else None


def read_drive(paths: PathLike | Iterable[PathLike]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The measurements in the files, and a snapshot fix for every epoch: see `gnssjax.gnss.measurements.measure`."""
    return measure(*read_inputs(paths))


def read_measurements(paths: PathLike | Iterable[PathLike]) -> pd.DataFrame:
    """The observations that have an orbit, with satellite states, look angles and corrected ranges."""
    return read_drive(paths)[0]
