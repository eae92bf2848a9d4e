"""The survey's verdict on every station and on simulated walls, and the command's time on a full day."""

import logging
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from bench.autoencoder import STATIONS, station_files
from bench.common import show, timed
from gnssjax.simulate.recording import simulate_site, write_recording
from gnssjax.workflows.survey import survey_sites


def wall_towards(azimuth_deg, distance_m=8.0, half_length_m=15.0, height_m=10.0):
    east, north = np.sin(np.radians(azimuth_deg)), np.cos(np.radians(azimuth_deg))
    middle, along = distance_m * np.array([east, north]), half_length_m * np.array([north, -east])
    return (*(middle - along), *(middle + along), height_m)


def result(site):
    troubles = [f"{t.first_deg}-{t.last_deg}° x{t.ratio:.1f}{' weak' * t.obstructed}" for t in site.troubles]
    novelty = {"error": site.novelty.error, "p": site.novelty.p_value, "novel": site.novelty.novel}
    return {"rms_m": site.rms_m, "degraded": site.degraded, **novelty, "troubles": ", ".join(troubles)}


def main():
    logging.getLogger("gnssjax").setLevel(logging.ERROR)
    show("Stations", [{"station": name, **result(*survey_sites(station_files(name)))} for name in STATIONS])
    with tempfile.TemporaryDirectory() as folder:
        rows = []
        for seed, azimuth_deg in enumerate([None, 0, 90, 180, 270]):
            walls = [] if azimuth_deg is None else [wall_towards(azimuth_deg)]
            files = write_recording(simulate_site(seed=seed, walls=walls, duration_s=12 * 3600), folder)
            rows.append({"wall at": azimuth_deg, **result(*survey_sites(files[:2]))})
        show("A wall 10 m high, 8 m away, for 12 h", rows)

        rows, files = [], station_files("ESBC")
        for name, inputs in (("ESBC", files[:1]), ("ESBC with orbits", files)):
            command = [sys.executable, "-m", "gnssjax", "survey", *inputs, "-o", Path(folder, "page.html")]
            env = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(Path(folder, name))}
            rows.append(
                {"files": name, "seconds": timed(subprocess.run, command, env=env, check=True, capture_output=True)[1]}
            )
        show("gnssjax survey on 24 h, with an empty compilation cache", rows)


if __name__ == "__main__":
    main()
