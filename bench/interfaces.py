"""Each job through Python and the command line, first and warm, on a short, a usual and a tenfold simulated log.

The first call runs in a new process, with an empty compilation cache.
"""

import logging
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from bench.common import best_seconds, in_new_process, show, timed
from gnssjax import simulate

DRIVE_S = {"1 min": 60, "30 min": 1800, "5 h": 18_000}
SITE_S = {"1 h": (3600, 30), "24 h": (86_400, 30), "24 h at 3 s": (86_400, 3)}


def in_python(job, files, cache):
    """Seconds for the first call, imports included, and for another."""
    os.environ |= {"JAX_COMPILATION_CACHE_DIR": cache, "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}
    logging.disable(logging.WARNING)
    import gnssjax

    call = {
        "info": lambda: gnssjax.io.read_observations(files[0]),
        "errors": lambda: gnssjax.workflows.error_table(files),
        "fit": lambda: gnssjax.regression.fit(gnssjax.workflows.error_table(files), key=0),
        "survey": lambda: gnssjax.workflows.survey_sites(files, Path(cache, "page.html")),
        "position": lambda: gnssjax.workflows.find_track(files),
    }[job]
    return timed(call)[1], timed(call)[1]


def command_seconds(*arguments, cache=""):
    command, env = [sys.executable, "-m", "gnssjax", *arguments], os.environ | {"JAX_COMPILATION_CACHE_DIR": cache}
    return timed(subprocess.run, command, env=env, check=True, capture_output=True)[1]


def measure(job, size, files, output):
    with tempfile.TemporaryDirectory() as cache:
        (first_s, warm_s), peak_mb = in_new_process(in_python, job, files, cache)
        again_s = command_seconds(job, *files, *(["-o", output] if output else []), cache=cache)
    return {"job": job, "log": size, "first_s": first_s, "warm_s": warm_s, "command_s": again_s, "peak_mb": peak_mb}


def main():
    rows = []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        outputs = {"info": None, "errors": folder / "e.csv", "fit": folder / "m", "survey": folder / "s.html"}
        for size, (duration_s, interval_s) in SITE_S.items():
            site = simulate.simulate_site(seed=77, duration_s=duration_s, interval_s=interval_s)
            files = list(simulate.write_recording(site, folder, "site")[:2])
            rows += [measure(job, size, files, output) for job, output in outputs.items()]
            seconds = command_seconds("predict", outputs["fit"], outputs["errors"], "-o", folder / "p.csv")
            rows.append({"job": "predict", "log": size, "command_s": seconds})
        for size, duration_s in DRIVE_S.items():
            drive = simulate.simulate_drive(seed=77, duration_s=duration_s)
            files = list(simulate.write_recording(drive, folder, "drive")[:2])
            rows.append(measure("position", size, files, folder / "track.csv"))
        rows.append({"job": "--help", "command_s": best_seconds(command_seconds, "--help")})
        with tempfile.TemporaryDirectory() as cache:
            rows.append({"job": "demo", "first_s": command_seconds("demo", "-o", folder / "demo", cache=cache)})
    show("Seconds; the command finds its programs compiled", sorted(rows, key=lambda row: row["job"]))


if __name__ == "__main__":
    main()
