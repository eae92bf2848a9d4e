"""The simulator: its errors in each kind of city, how RTKLIB positions it, and its speed."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pymap3d

from bench.common import show, timed
from gnssjax.io.truth import read_truth
from gnssjax.simulate.receivers import RECEIVERS
from gnssjax.simulate.recording import simulate_drive, write_recording
from gnssjax.simulate.streets import CITIES

# Single point, broadcast ionosphere, all five constellations, and a phone's code noise for the residual test.
OPTIONS = "pos1-ionoopt=brdc\npos1-tropopt=saas\npos1-navsys=61\npos1-elmask=10\nstats-eratio1=1000\n"


def rtklib_errors_m(recording):
    """East, north and up errors of rnx2rtkp at the epochs that it solves."""
    with tempfile.TemporaryDirectory() as folder:
        files, options, solution = write_recording(recording, folder), Path(folder, "conf"), Path(folder, "out.pos")
        options.write_text(OPTIONS)
        subprocess.run(["rnx2rtkp", "-k", options, "-o", solution, *files[:2]], check=True, capture_output=True)
        both = read_truth(solution).round({"gps_time_s": 1}).merge(recording.truth, on="gps_time_s")
    return np.column_stack(pymap3d.geodetic2enu(*both.to_numpy().T[1:]))


def main():
    rows = []
    for receiver in RECEIVERS:
        for city in CITIES:
            drive, seconds = timed(simulate_drive, seed=0, city=city, receiver=receiver)
            error_m, horizontal_m = drive.causes["error_m"].abs(), np.hypot(*rtklib_errors_m(drive).T[:2])
            rows.append(
                {
                    "receiver": receiver,
                    "city": city,
                    "signals": len(error_m) / len(drive.truth),
                    "blocked_%": 100 * (~drive.causes["line_of_sight"]).mean(),
                    "error_p50_m": error_m.median(),
                    "error_p95_m": error_m.quantile(0.95),
                    "rtklib_solved_%": 100 * len(horizontal_m) / len(drive.truth),
                    "rtklib_p50_m": np.median(horizontal_m),
                    "rtklib_p95_m": np.percentile(horizontal_m, 95),
                    "simulate_s": seconds,
                }
            )
    show("Ten-minute simulated drives", rows)


if __name__ == "__main__":
    main()
